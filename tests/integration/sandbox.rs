//! Commands under the real bubblewrap, and `elevated`.

use serde_json::json;

use crate::policy::project;
use crate::support::{Project, Site, eventually};

/// The agent's workspace is `work/`, and `step` is the flow's only one.
fn sandboxed(access: &str, more: &str, step: &str) -> Project {
    let agent = format!("{{workspace: '~/work', sandbox: {{mode: 'all', workspaceAccess: '{access}'}}}}");
    let flow = format!("agent: boxed\nsteps: [{{id: it, {step}}}]\noutputs: {{said: '{{{{ steps.it.stdout }}}}'}}");
    let project = project(&format!("{{agents: {{entries: {{boxed: {agent}}}}}, {more}}}"), &flow);
    project.write("work/note", "inside");
    project
}

#[test]
fn the_workspace_is_as_open_as_the_setting_says() {
    let step = "exec: 'set +e; cat note; touch made; touch ../escaped; cat ../flow.yaml /etc/shadow; true'";
    for (access, said, writes) in [("none", "", false), ("ro", "inside", false), ("rw", "inside", true)] {
        let project = sandboxed(access, "", step);
        assert_eq!(project.outputs()["said"], said);
        assert_eq!(project.path("work/made").exists(), writes);
        assert!(!project.path("escaped").exists());
    }
}

#[test]
fn there_is_no_network_and_none_of_our_environment() {
    let site = Site::answering(|_| "hello");
    let port = site.url.trim_end_matches('/').rsplit(':').next().unwrap();
    let script = format!("true 3<>/dev/tcp/127.0.0.1/{port} && echo connected; echo $OUR_KEY $GIVEN");
    let step = |elevated| format!("exec: {{run: [bash, -c, '{script}'], env: {{GIVEN: given}}, elevated: {elevated}}}");
    let said = |elevated| sandboxed("rw", ELEVATION, &step(elevated)).env("OUR_KEY", "ours").outputs();
    assert_eq!(said(false), json!({"said": "given\n"}));
    assert_eq!(said(true), json!({"said": "connected\nours given\n"}));
}

#[test]
fn a_wide_workspace_does_not_expose_the_state() {
    let settings = "{agents: {defaults: {workspace: '~', sandbox: {mode: 'non-main', workspaceAccess: 'rw'}}}}";
    let project = project(settings, "steps: [{exec: 'ls -A state > seen; echo x > state/openclaw.json; true'}]");
    project.run().exits(0);
    assert_eq!((project.read("seen").as_str(), project.read("state/openclaw.json").as_str()), ("", settings));
}

#[test]
fn without_a_working_bubblewrap_nothing_runs() {
    let project = sandboxed("rw", "", "exec: [/bin/sh, -c, ': > ran']");
    let bin = project.path("bin");
    let project = project.env("PATH", bin.to_str().unwrap());
    project.run().exits(1).says("`bwrap` is not on PATH");
    project.write("bin/bwrap", "#!/bin/sh\necho 'bwrap: no permission to create a namespace' >&2; exit 1");
    std::fs::set_permissions(bin.join("bwrap"), std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    project.run().exits(1).says("no permission");
    assert!(!project.path("ran").exists() && !project.path("work/ran").exists());
}

#[test]
fn a_subflow_cannot_leave_the_sandbox() {
    let project = sandboxed("rw", "", "set: 1");
    project.write("flow.yaml", "agent: boxed\nsteps: [{flow: sub.yaml}]");
    project.write("sub.yaml", "agent: main\nsteps: [{exec: [touch, ran]}]");
    project.run().exits(0);
    assert!(!project.path("ran").exists() && project.path("work/ran").exists());
}

#[test]
fn a_confined_command_dies_with_us() {
    let project = sandboxed("rw", "", "exec: 'exec 9> lock; flock 9; touch started; sleep 600'");
    let running = project.start();
    eventually("the command has started", || project.path("work/started").exists());
    let lock = std::fs::File::open(project.path("work/lock")).unwrap();
    assert!(lock.try_lock().is_err());
    running.kill();
    eventually("the command is dead", || lock.try_lock().is_ok());
    sandboxed("rw", "", "exec: 'kill -9 $$'").run().exits(3).says("signal 9");
}

const ELEVATION: &str = "tools: {elevated: {enabled: true}}";

#[test]
fn elevation_needs_the_settings_and_an_agent_can_only_narrow_them() {
    let step = "exec: {run: [touch, ran], elevated: true}";
    sandboxed("rw", "", step).run().exits(2).says("flow.yaml:2").says("`tools.elevated.enabled` is not true");
    let allowed = sandboxed("rw", ELEVATION, step);
    allowed.run().exits(0).says("elevated: touch ran");
    assert!(allowed.path("ran").exists());

    for (everyone, own) in [(true, false), (false, true)] {
        let switch = |on| format!("tools: {{elevated: {{enabled: {on}}}}}");
        let settings = format!("{{{}, agents: {{entries: {{main: {{{}}}}}}}}}", switch(everyone), switch(own));
        project(&settings, &format!("steps: [{{{step}}}]")).run().exits(2).says("elevated.enabled");
    }
}

#[test]
fn only_full_elevation_skips_approvals_and_none_undoes_a_deny() {
    for (level, security, code) in [("on", "allowlist", 3), ("full", "allowlist", 0), ("full", "deny", 2)] {
        let project = sandboxed("rw", ELEVATION, &format!("exec: {{run: [touch, ran], elevated: {level}}}"));
        project.write(
            "state/exec-approvals.json",
            json!({"defaults": {"security": security, "ask": "on-miss"}}).to_string(),
        );
        project.run().exits(code);
        assert_eq!(project.path("ran").exists(), code == 0);
    }
}
