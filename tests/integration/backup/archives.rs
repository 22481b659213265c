//! What a backup holds, and what a restore refuses.

use std::os::unix::fs::PermissionsExt;

use axum::response::{Html, IntoResponse};

use super::RELAY;
use crate::support::{Blog, Project, Site, Treatment};

fn store_files(project: &Project) -> Vec<String> {
    let names = project.path("state/flow").read_dir().unwrap().map(|entry| entry.unwrap().file_name());
    names.map(|name| name.into_string().unwrap()).filter(|name| name.starts_with("store.db")).collect()
}

#[test]
fn once_nobody_has_the_store_open_its_file_alone_is_whole() {
    let blog = Blog::start();
    let project = blog.project(RELAY);
    blog.list(["a"]);
    project.run().exits(0);
    assert_eq!(store_files(&project), ["store.db"]);
    let copy = std::fs::read(project.path("state/flow/store.db")).unwrap();

    for command in
        [&["runs", "list"][..], &["state", "list"], &["mcp", "."], &["flow", "run", "flow.yaml", "--dry-run"]]
    {
        project.openclaw(command);
        assert_eq!(store_files(&project), ["store.db"], "after {command:?}");
    }
    let served = project.serve(&[]);
    served.ended(&served.start("flow"));
    served.terminate();
    assert_eq!(store_files(&project), ["store.db"], "after serve");
    for _ in 0..5 {
        let together: Vec<_> = (0..6).map(|_| project.spawn(&["runs", "list"])).collect();
        together.into_iter().for_each(|process| drop(process.wait().exits(0)));
        assert_eq!(store_files(&project), ["store.db"], "after processes that end together");
    }
    blog.list(["a", "b"]);
    blog.treat(|_| Treatment::StoreAndStall);
    let running = project.start();
    blog.wait_for_post("b");
    running.signal(libc::SIGINT);
    running.wait();
    assert_eq!(store_files(&project), ["store.db"], "after Ctrl-C");

    blog.list(["a"]);
    project.write("state/flow/store.db", copy);
    project.run().exits(0);
    assert_eq!((blog.posts(), project.runs().len()), (vec!["a".into(), "b".into()], 2));
}

#[test]
fn a_backup_made_while_the_server_posts_is_consistent() {
    let blog = Blog::start();
    let project = blog.project(RELAY);
    blog.list(0..40);
    blog.treat_only("20", Treatment::StoreAndHold);
    let served = project.serve(&[]);
    let run = served.start("flow");
    blog.wait_for_post("20");
    project.back_up();
    project.openclaw(&["restore", "backup.zip"]).exits(1).says("has the store open");
    blog.let_go();
    served.ended(&run);
    served.terminate();

    project.lose_and_restore();
    project.run().exits(3);
    project.on_last_run("resolve", &["--all", "--done"]).exits(0);
    project.run().exits(0);
    assert_eq!(blog.posts(), (0..40).map(|id| id.to_string()).collect::<Vec<_>>());
}

#[test]
fn a_move_to_another_path_keeps_memory_sealed_secrets_and_waiting_runs() {
    let blog = Blog::start();
    let flow = "
steps:
  - {id: fresh, dedupe: [a]}
  - {id: text, set: 'with {{ secrets.TOKEN }}'}
  - {id: ok, approve: 'Send {{ steps.fresh }}?', when: steps.fresh}
  - {for_each: steps.fresh, needs: [ok], http: {url: BLOG/posts, body: '{{ item }} {{ steps.text }}'}}
";
    let old = blog.project(flow).env("TOKEN", "a-long-enough-secret");
    old.run().exits(3);
    old.back_up();
    assert_eq!(old.path("backup.zip").metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let new = blog.project(flow).env("TOKEN", "a-long-enough-secret");
    std::fs::rename(old.path("backup.zip"), new.path("backup.zip")).unwrap();
    drop(old);

    new.openclaw(&["restore", "backup.zip"]).exits(0).never_says("is kept in");
    new.openclaw(&["restore", "--finish"]).exits(0);
    new.on_last_run("resume", &[]).exits(2).says("state move flow --file");
    new.openclaw(&["state", "move", "flow", "--file", "flow.yaml"]).exits(0);
    new.on_last_run("approve", &[]).exits(0);
    new.run().exits(0);
    assert_eq!(blog.posts(), ["a with a-long-enough-secret"]);
}

#[test]
fn browser_logins_come_along() {
    let site =
        Site::answering(|request| match request.path.as_str() {
            "/login" => ([("set-cookie", "sid=crumbs")], Html("<script>localStorage.token = 'stored'</script>In"))
                .into_response(),
            _ => Html("<body><script>document.write(document.cookie, ' and ', localStorage.token)</script>")
                .into_response(),
        });
    let flow = |path: &str, last: &str| format!("steps: [{{browser: [{{open: {}{path}}}, {last}]}}]", site.url);
    let project = Project::with_flow(&flow("/login", "{wait: {text: In}}"));
    project.run().exits(0);
    project.back_up();
    project.lose_and_restore();
    project.write("flow.yaml", flow("/me", "{wait: {text: sid=crumbs and stored}, timeout: 20s}"));
    project.run().exits(0);
}

#[test]
fn a_restore_keeps_what_it_replaces_even_a_damaged_store() {
    let project = Project::with_flow("steps: [{set: 1}]");
    project.run().exits(0);
    project.back_up();
    project.write("state/flow/store.db", "damaged, and long enough to be taken for a database");
    project.write("state/flow/runs/old/page.png", "a screenshot");
    let said = project.openclaw(&["restore", "backup.zip"]).exits(0).stdout;
    let aside = said.lines().find_map(|line| line.split_once("is kept in ")).unwrap().1;
    assert!(project.read(&format!("{aside}/store.db")).starts_with("damaged"));
    assert_eq!(project.read(&format!("{aside}/runs/old/page.png")), "a screenshot");
    assert_eq!((project.runs().len(), project.path("state").read_dir().unwrap().count()), (1, 1));
}

#[test]
fn a_damaged_archive_is_refused_and_changes_nothing() {
    let project = Project::with_flow("steps: [{set: '{{ secrets.TOKEN }}'}]").env("TOKEN", "a-long-enough-secret");
    project.run().exits(0);
    project.back_up();
    project.run().exits(0);
    let (sound, store) =
        ["backup.zip", "state/flow/store.db"].map(|file| std::fs::read(project.path(file)).unwrap()).into();
    let refuses = |bytes: &[u8]| {
        project.write("damaged.zip", bytes);
        project
            .openclaw(&["restore", "damaged.zip"])
            .exits(2)
            .says("damaged.zip is damaged")
            .says("nothing was changed");
        assert!(std::fs::read(project.path("state/flow/store.db")).unwrap() == store);
        assert_eq!(project.path("state").read_dir().unwrap().count(), 1);
    };
    refuses(b"");
    refuses(&store);
    let mut random = fastrand::Rng::with_seed(18);
    let last_name = sound.windows(8).rposition(|name| name == b"seal.key").unwrap();
    for at in (0..8).map(|_| random.usize(200..sound.len() / 2)).chain([last_name]) {
        refuses(&sound[..at]);
        let mut flipped = sound.clone();
        flipped[at] ^= 0x55;
        refuses(&flipped);
    }
}

#[test]
fn a_backup_replaces_only_a_backup() {
    let project = Project::with_flow("steps: [{set: 1}]");
    project.openclaw(&["backup", "backup.zip"]).exits(2).says("there is no store");
    project.run().exits(0);
    project.back_up();
    project.back_up();
    project.openclaw(&["backup", "flow.yaml"]).exits(2).says("is not a backup");
    project.openclaw(&["backup", "state/flow/backup.zip"]).exits(2).says("inside the folder");
    project.openclaw(&["backup", "nowhere/backup.zip"]).exits(2).says("there is no folder nowhere");
    assert_eq!(project.read("flow.yaml"), "steps: [{set: 1}]");
}
