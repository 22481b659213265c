//! What mending adds to a run that needs none. The other flow has its selector in a template, which turns mending off.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use axum::response::Html;
use serde_json::{Map, json};

use crate::cases::{self, Subject};
use crate::corpus;
use crate::support::{Project, Site};

pub fn compare(folder: &Path) -> Result<()> {
    let pages = corpus::read(folder, "pagetypes")?;
    let listing = |page: &corpus::Page| {
        let subject = cases::subjects(&page.html, &page.url()).into_iter().find(|it| it.recipe.each.is_some());
        subject.filter(|it| it.recipe.fields.len() >= 4).map(|subject| (page.html.clone(), subject))
    };
    let mut usual = pages.iter().filter(|page| (80_000..160_000).contains(&page.html.len()));
    let (html, subject) = usual.find_map(listing).context("no page has a list")?;
    let site = Site::answering(move |_| Html(html.clone()));
    println!("| Run | Without, ms | With, ms | Added |\n|---|---|---|---|");
    for (name, count, runs, is_first) in
        [("One page", 1, 201, false), ("200 pages", 200, 21, false), ("One page, the first time", 1, 41, true)]
    {
        let start = || [false, true].map(|mends| project(&site, &subject, count, mends));
        let (known, mut times) = (start(), [Vec::new(), Vec::new()]);
        known.iter().for_each(|project| _ = time_a_run(project));
        // The two take turns, so that both meet the same machine.
        for _ in 0..runs {
            let fresh = is_first.then(start);
            times.iter_mut().zip(fresh.as_ref().unwrap_or(&known)).for_each(|(times, it)| times.push(time_a_run(it)));
        }
        times.iter_mut().for_each(|times| times.sort_by(f64::total_cmp));
        let [without, with] = times.map(|times| times[runs / 2]);
        println!("| {name} | {without:.1} | {with:.1} | {:.1}% |", 100.0 * (with / without - 1.0));
    }
    Ok(())
}

fn project(site: &Site, Subject { recipe, .. }: &Subject, pages: usize, mends: bool) -> Project {
    let each = recipe.each.iter().map(|each| each.written()).collect::<String>();
    let each = if mends { each } else { each + "{{ '' }}" };
    let fields: Map<_, _> = recipe.fields.iter().map(|it| (it.name.clone(), it.selector.written().into())).collect();
    let scrape = json!({ "url": format!("{}/{{{{ item }}}}", site.url), "each": each, "fields": fields });
    Project::with_flow(&json!({ "steps": [{ "for_each": format!("range({pages})"), "scrape": scrape }] }).to_string())
}

fn time_a_run(project: &Project) -> f64 {
    let mut command = project.command(&["flow", "run", "flow.yaml", "--allow-host", "127.0.0.1"]);
    let began = Instant::now();
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    began.elapsed().as_secs_f64() * 1000.0
}
