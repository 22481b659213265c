//! `similar`: how often it is right, and how its time grows.
//!
//! `pairs FILE` takes lines of a score from 0 to 5 and two titles, with tabs between, as SemEval's STS data has them.
//! Their two addresses may follow.
//! `titles FILE` takes lines of an address and a title, all of different pages, and prints each drop.

mod support;

use std::time::Instant;

use serde_json::{Value as Json, json};
use support::Project;

fn main() {
    let lines = |file: &str| -> Vec<Vec<String>> {
        let text = std::fs::read_to_string(file).unwrap();
        text.lines().map(|line| line.split('\t').map(Into::into).collect()).collect()
    };
    match &support::arguments()[..] {
        [part, file] if part == "pairs" => score_pairs(&lines(file)),
        [part, file] if part == "titles" => list_drops(&lines(file)),
        [part] if part == "scale" => grow(),
        _ => support::usage("similar pairs FILE | titles FILE | scale"),
    }
}

/// Runs `dedupe` on each list with a memory of its own, and gives the ids that each has kept.
fn kept(project: &Project, lists: &Json) -> Vec<Vec<u64>> {
    project.write("lists.json", lists.to_string());
    project.write(
        "flow.yaml",
        "steps:\n  - {id: lists, read: lists.json}\n  \
         - {id: fresh, for_each: steps.lists, dedupe: {items: '{{ item }}', key: id, similar: title, scope: '{{ index }}'}}\n\
         outputs: {kept: '{{ steps.fresh }}'}",
    );
    let ids = |list: &Json| list.as_array().unwrap().iter().map(|item| item["id"].as_u64().unwrap()).collect();
    project.outputs()["kept"].as_array().unwrap().iter().map(ids).collect()
}

fn score_pairs(lines: &[Vec<String>]) {
    let scored: Vec<(f64, &[String])> =
        lines.iter().filter_map(|line| Some((line[0].parse().ok()?, &line[1..]))).collect();
    let item = |pair: &[String], id: usize| json!({"id": id, "title": pair[id], "url": pair.get(id + 2)});
    let lists = scored.iter().map(|(_, pair)| json!([item(pair, 0), item(pair, 1)]));
    let kept = kept(&Project::new(), &lists.collect());
    println!("| Pairs | Count | Dropped |\n|---|---|---|");
    for (name, scores) in
        [("different, below 3", 0.0..3.0), ("unclear, 3 to 4", 3.0..4.0), ("the same, 4 and up", 4.0..6.0)]
    {
        let pairs: Vec<_> = scored.iter().zip(&kept).filter(|((score, _), _)| scores.contains(score)).collect();
        let dropped: Vec<_> = pairs.iter().filter(|(_, kept)| kept.len() == 1).collect();
        println!("| {name} | {} | {} |", pairs.len(), dropped.len());
        dropped.iter().filter(|_| scores.start < 4.0).for_each(|(pair, _)| eprintln!("dropped: {pair:?}"));
    }
}

fn list_drops(lines: &[Vec<String>]) {
    let items = lines.iter().enumerate().map(|(id, line)| json!({"id": id, "url": line[0], "title": line[1]}));
    let kept = kept(&Project::new(), &json!([items.collect::<Json>()])).remove(0);
    let dropped = lines.iter().zip(0..).filter(|(_, id)| kept.binary_search(id).is_err());
    dropped.for_each(|(line, _)| println!("dropped: {line:?}"));
    println!("{} of {} dropped", lines.len() - kept.len(), lines.len());
}

/// The titles share all words but one, which is the worst case for an index of words.
fn grow() {
    println!("| New titles | Seconds | Microseconds each |\n|---|---|---|");
    for count in [1_000, 10_000, 100_000] {
        let item = |id| json!({"id": id, "url": format!("https://town.example/{id}"), "title": format!("Council approves plan {id} for the long harbour bridge project")});
        let (lists, began) = (json!([(0..count).map(item).collect::<Json>()]), Instant::now());
        assert_eq!(kept(&Project::new(), &lists)[0].len(), count);
        let seconds = began.elapsed().as_secs_f64();
        println!("| {count} | {seconds:.2} | {:.0} |", seconds * 1e6 / count as f64);
    }
}
