//! A quick share of the generated flows. `benches/flows.rs` plays thousands.

use crate::support::scenario;

#[test]
fn generated_flows_send_every_healthy_story_everywhere_once() {
    // On a cluster, each scenario has a worker and a database of its own.
    let count = if std::env::var_os("OPENCLAW_TEST_CLUSTER").is_some() { 6 } else { 40 };
    let mut judgements = Vec::new();
    scenario::play_all(0..count, 2, |judgement| judgements.push(judgement));
    if let Some(wrong) = judgements.iter().find(|judgement| judgement.is_wrong()) {
        panic!("{}\n{}", wrong.diary, wrong.summary());
    }
    assert!(judgements.iter().any(|judgement| judgement.kills > 0 && judgement.posts > 0));
}
