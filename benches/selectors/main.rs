//! How many broken `scrape` selectors are found again on real pages, beside Scrapling, and what remembering costs.
//! docs/selectors.md has the method.

mod cases;
#[allow(dead_code, reason = "only its pages are needed here")]
#[path = "../corpus/mod.rs"]
mod corpus;
mod cost;
mod redesign;
#[path = "../support/mod.rs"]
mod support;

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use cases::{Case, Score};
use redesign::Redesign;
use serde_json::json;

const USAGE: &str = "selectors CORPUS tuned|untuned [EVERY_NTH_PAGE [PYTHON_WITH_SCRAPLING]], or selectors CORPUS cost";

fn main() -> Result<()> {
    let arguments = support::arguments();
    let [folder, part, rest @ ..] = arguments.as_slice() else { support::usage(USAGE) };
    let is_held_out = match part.as_str() {
        "cost" => return cost::compare(Path::new(folder)),
        "tuned" => false,
        "untuned" => true,
        _ => support::usage(USAGE),
    };
    let every = rest.first().map_or(Ok(1), |number| number.parse())?;
    let mut peer = rest.get(1).map(|python| Peer::start(python)).transpose()?;
    let mut scores = BTreeMap::<Redesign, [Score; 2]>::new();
    for set in corpus::SETS {
        let pages = corpus::read(Path::new(folder), set)?;
        for page in pages.iter().filter(|page| page.is_held_out() == is_held_out).step_by(every) {
            let subjects = cases::subjects(&page.html, &page.url());
            for case in subjects.iter().flat_map(|subject| subject.cases(&page.id)) {
                let Some((score, _)) = case.judge() else { continue };
                let [ours, theirs] = scores.entry(case.redesign).or_default();
                *ours += score;
                *theirs += peer.as_mut().map_or(Ok(Score::default()), |peer| peer.judge(&case))?;
            }
        }
    }
    println!(
        "| Change | Cases | Broken selectors | Went on | Proposed | Wrong proposal | Cases with wrong data | Scrapling: found | Scrapling: cases with wrong data |"
    );
    println!("|---|---|---|---|---|---|---|---|---|");
    let mut total = [Score::default(); 2];
    for (redesign, [ours, theirs]) in scores {
        print_row(&format!("{redesign:?}"), [ours, theirs]);
        total[0] += ours;
        total[1] += theirs;
    }
    print_row("All", total);
    Ok(())
}

fn print_row(name: &str, [ours, theirs]: [Score; 2]) {
    let share = |count: usize| match ours.broken {
        0 => String::new(),
        broken => format!("{:.1}%", 100.0 * count as f64 / broken as f64),
    };
    let peer =
        if theirs.cases > 0 { format!("{} | {}", share(theirs.went_on), theirs.wrong_data) } else { " | ".into() };
    let shares = [ours.went_on, ours.proposed, ours.misproposed].map(share).join(" | ");
    println!("| {name} | {} | {} | {shares} | {} | {peer} |", ours.cases, ours.broken, ours.wrong_data);
}

/// Scrapling, which is given one case a line. It ends when its input does.
struct Peer(Child);

impl Peer {
    fn start(python: &str) -> Result<Self> {
        let mut command = Command::new(python);
        command.args(["-c", include_str!("scrapling_peer.py")]).stdin(Stdio::piped()).stdout(Stdio::piped());
        Ok(Self(command.spawn().with_context(|| format!("cannot run {python}"))?))
    }

    fn judge(&mut self, case: &Case) -> Result<Score> {
        let broken = case.broken();
        let question = json!({ "before": case.subject.before, "unchanged": case.subject.later, "after": case.after, "broken": broken });
        writeln!(self.0.stdin.as_mut().context("no pipe")?, "{question}")?;
        let mut answer = String::new();
        BufReader::new(self.0.stdout.as_mut().context("no pipe")?).read_line(&mut answer)?;
        let verdicts: Vec<String> = serde_json::from_str(&answer).context("Scrapling gave no answer")?;
        let count = |verdict: &str| verdicts.iter().filter(|it| *it == verdict).count();
        let went_on = if Redesign::KEEPING.contains(&case.redesign) { count("right") } else { 0 };
        Ok(Score { cases: 1, went_on, wrong_data: count("wrong").min(1), ..Score::default() })
    }
}
