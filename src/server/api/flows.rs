//! The flows, and what needs a person.

use std::collections::BTreeSet;

use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value as Json, json};

use super::{brief, show};
use crate::failure::Result;
use crate::flow::Input;
use crate::graph::Picture;
use crate::server::State;
use crate::server::refusal::{Answer, Refusal};
use crate::store::{Run, RunFilter};
use crate::triggers::{Catalog, Listing, Service};

const LARGEST_SOURCE: u64 = 16 << 20;
const RECENT_RUNS: u32 = 20;
const MOST_NEEDING_A_PERSON: u32 = 50;

#[derive(Deserialize)]
pub struct Search {
    /// Part of a flow's name or description.
    #[serde(default)]
    text: String,
    most: Option<usize>,
}

pub async fn overview(app: State, Query(search): Query<Search>) -> Answer {
    show(&app, move |service| {
        let (catalog, text) = (service.catalog(), search.text.to_lowercase());
        let matches = |name: &&str| {
            let description = catalog.flows.get(*name).and_then(|plan| plan.description.as_deref());
            description.into_iter().chain([*name]).any(|own| own.to_lowercase().contains(&text))
        };
        let names = catalog.names();
        let found: Vec<_> = names.iter().copied().filter(matches).collect();
        let listed = found.iter().take(search.most.unwrap_or(usize::MAX)).map(|name| listed(service, &catalog, name));
        let open = service.store.open_run_counts()?;
        let count =
            |wanted: &str| open.iter().filter(|(_, status, _)| status == wanted).map(|(.., count)| count).sum::<u32>();
        let mut coming: Vec<_> = catalog
            .flows
            .values()
            .filter_map(|plan| {
                let schedule = plan.triggers.schedule.as_ref()?;
                Some((schedule.after(service.now()).next()?, &plan.name, schedule.zone_name()))
            })
            .collect();
        coming.sort_unstable();
        let next = coming.into_iter().find(|(_, flow, _)| !matches!(service.store.paused_since(flow), Ok(Some(_))));
        Ok(json!({
            "folder": service.settings.path.canonicalize().ok().map(|path| path.display().to_string()),
            "problems": service.problems(),
            "attention": attention(service)?,
            "flows": listed.collect::<Result<Vec<_>>>()?,
            "found": found.len(),
            "total": names.len(),
            "running": count("running"),
            "needing_a_person": count("in_doubt") + count("waiting"),
            "queued": service.store.queued_slots()?.iter().map(|(_, count)| count).sum::<u32>(),
            "next": next.map(|(at, flow, zone)| json!({"at": at, "flow": flow, "timezone": zone})),
        }))
    })
    .await
}

/// The flows that are served, or that the store knows.
pub async fn names(app: State) -> Answer {
    show(&app, |service| {
        let (catalog, known) = (service.catalog(), service.store.flow_names()?);
        let names: BTreeSet<&str> = catalog.names().into_iter().chain(known.iter().map(String::as_str)).collect();
        Ok(json!({"flows": names}))
    })
    .await
}

pub async fn flow(app: State, Path(name): Path<String>) -> Answer {
    show(&app, move |service| {
        let plan = service.current_flow(&name);
        let catalog = service.catalog();
        let mut flow = listing(service, &catalog, &name);
        flow["passed"] = json!(service.store.passed_slots(&name)?);
        flow["items"] = json!(service.store.items_left(&name, None)?);
        if let Some((file, _)) = catalog.breakage(&name) {
            flow["source"] = json!(crate::text_file::read(file, LARGEST_SOURCE).ok());
            return Ok(flow);
        }
        let plan = plan.map_err(Refusal::not_found)?;
        let coming = plan.triggers.schedule.iter().flat_map(|schedule| schedule.after(service.now()).take(5));
        flow["coming"] = json!(coming.collect::<Vec<_>>());
        flow["inputs"] = plan.inputs.iter().map(input).collect();
        flow["picture"] = json!(Picture::of(&plan.steps));
        flow["source"] = plan.source.text.as_str().into();
        Ok(flow)
    })
    .await
}

/// Of a flow whose file is broken, only the name, the file and the problem are known.
fn listing(service: &Service, catalog: &Catalog, name: &str) -> Json {
    let mut flow = match catalog.flows.get(name) {
        Some(plan) => json!(Listing::of(plan, service.now())),
        None => {
            let file = catalog.breakage(name).map(|(file, _)| file.display().to_string());
            json!({"flow": name, "file": file, "is_broken": true})
        }
    };
    flow["problem"] = json!(service.problem_of(name));
    flow["paused_since"] = json!(service.store.paused_since(name).ok().flatten());
    flow
}

fn listed(service: &Service, catalog: &Catalog, name: &str) -> Result<Json> {
    let filter = RunFilter { flow: Some(name.to_owned()), limit: Some(RECENT_RUNS), ..RunFilter::default() };
    let mut flow = listing(service, catalog, name);
    flow["recent"] = service.store.runs(&filter)?.iter().map(brief).collect();
    Ok(flow)
}

fn input(input: &Input) -> Json {
    let Input { name, kind, default, description, choices, .. } = input;
    json!({
        "name": name, "type": kind, "default": default, "required": default.is_none(),
        "description": description, "choices": choices,
    })
}

/// The runs that are in doubt or waiting, then each flow's failures that nobody has dismissed.
fn attention(service: &Service) -> Result<Vec<Json>> {
    let store = &service.store;
    let stuck = store.runs_needing_a_person(MOST_NEEDING_A_PERSON)?.into_iter().map(|run| {
        let open = store.open_steps(run.seq)?;
        Ok(json!({"run": brief(&run), "count": open.len(), "step": open.first()}))
    });
    let failed = store.unseen_failures()?.into_iter().map(|(run, count): (Run, u32)| {
        let has_recovered = store.last_success_at(&run.flow)?.is_some_and(|success| success > run.started_at);
        Ok(json!({"run": brief(&run), "count": count, "has_recovered": has_recovered}))
    });
    stuck.chain(failed).collect()
}
