//! The page keeps its token and the reader's place, and says where and when things stand.

use jiff::{SignedDuration, Timestamp};

use super::{texts, visit, visit_from};
use crate::support::{Project, Site};

#[test]
fn an_old_link_keeps_the_good_token_and_a_frozen_server_reads_as_offline() {
    let project = Project::with_flow("name: tides\nsteps: [{set: 1}]");
    let server = project.serve(&[]);
    let id = server.process.id() as i32;
    let switch = Site::answering(move |request| {
        // SAFETY: the server outlives this site, so the id is still its own.
        unsafe { libc::kill(id, if request.path == "/freeze" { libc::SIGSTOP } else { libc::SIGCONT }) }.to_string()
    });
    let steps = "- open: LINK
        - wait: { text: tides }
        - open: PAGE?token=the-token-of-last-year
        - wait: { text: tides }
        - open: PAGE?again
        - wait: { text: tides }
        - http: SWITCH/freeze
        - { wait: { text: Offline }, timeout: 15s }
        - wait: { text: tides }
        - http: SWITCH/thaw
        - wait: { text_gone: Offline }";
    visit(&server, &steps.replace("SWITCH", &switch.url));
}

#[test]
fn back_leads_to_the_same_place_in_history() {
    let project = Project::new();
    project.invent_runs(20_000, 3);
    let server = project.serve(&[]);
    let place =
        "[document.querySelector('[data-key=status]').value, document.querySelector('td .id').innerText, scrollY]";
    let steps = format!(
        r#"- open: LINK#/runs
        - select: {{ Status: Failed }}
        - wait: {{ text: r000019885 }}
        - click: Older
        - wait: {{ text: Newer }}
        - scroll: r000010379
        - {{ id: before, evaluate: "{place}" }}
        - click: r000010379
        - wait: {{ text: No step has started }}
        - evaluate: history.back()
        - wait: {{ text: Newer }}
        - {{ id: after, evaluate: "{place}" }}
        - click: Newer
        - wait: {{ text: r000019885 }}"#
    );
    let seen = visit(&server, &steps);
    assert_eq!(seen["before"], seen["after"]);
    assert!(seen["after"][0] == "failed" && seen["after"][2].as_f64() > Some(0.0), "{seen}");
}

#[test]
fn a_phone_shows_the_day_time_and_zone_of_a_slot() {
    let slot = (Timestamp::now() + SignedDuration::from_hours(47)).in_tz("Asia/Tokyo").unwrap();
    let cron = slot.strftime("%-M %-H %-d %-m *");
    let project = Project::with_flow(&format!("on: {{cron: {cron}, timezone: Asia/Tokyo}}\nsteps: [{{set: 1}}]"));
    let server = project.serve(&[]);
    let phone = Project::new();
    phone.write("state/openclaw.json", "{browser: {extraArgs: ['--window-size=390,800']}}");
    let steps = [
        "- open: LINK\n- wait: { text: Asia/Tokyo }".into(),
        texts("list", ".flows td:nth-child(5)"),
        "- { id: width, evaluate: document.documentElement.scrollWidth }".into(),
        "- click: { role: link, name: flow }\n- wait: { text: Catch up }".into(),
        texts("flow", "dd:has(.slot)"),
    ];
    let seen = visit_from(phone, &server, &steps.join("\n"));
    let written = slot.strftime("%a, %b %-d, %H:%M GMT+9").to_string();
    for text in [&seen["list"][0], &seen["flow"][0]].map(|text| text.as_str().unwrap()) {
        assert!(text.contains(&written) && text.contains("in 1d 22h"), "{text}");
    }
    assert!(seen["width"].as_u64() <= Some(500), "{seen}");
}
