//! Generated flows under faults: `cargo bench --bench flows -- [COUNT [FIRST_SEED]]`.
//! `OPENCLAW_BIN` names another binary to judge. What happened in each wrong one is left in `target/tmp`.

mod support;

use support::scenario::{self, Judgement};

fn main() {
    let numbers: Result<Vec<u64>, _> = support::arguments().iter().map(|number| number.parse()).collect();
    let (count, first) = match numbers.as_deref() {
        Ok([]) => (5000, 0),
        Ok([count]) => (*count, 0),
        Ok([count, first]) => (*count, *first),
        _ => support::usage("flows [COUNT [FIRST_SEED]]"),
    };
    let mut all = Vec::new();
    scenario::play_all(first..first + count, 2 * std::thread::available_parallelism().unwrap().get(), |mut one| {
        let diary = std::mem::take(&mut one.diary);
        if one.is_wrong() || count == 1 {
            println!("{}", one.summary());
            std::fs::write(format!("{}/flow-{}.txt", env!("CARGO_TARGET_TMPDIR"), one.seed), diary).unwrap();
        }
        all.push(one);
    });
    let sum = |figure: fn(&Judgement) -> usize| all.iter().map(figure).sum::<usize>();
    println!(
        "{count} flows: {} runs, {} kills, {} deliveries",
        sum(|it| it.runs),
        sum(|it| it.kills),
        sum(|it| it.posts)
    );
    println!("{} were refused as invalid", sum(|it| it.is_refused.into()));
    println!("{} sent a story twice", sum(|it| (!it.is_refused && !it.twice.is_empty()).into()));
    println!("{} left a healthy story undelivered", sum(|it| (!it.is_refused && !it.missing.is_empty()).into()));
    assert!(!all.iter().any(Judgement::is_wrong));
}
