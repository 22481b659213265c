//! The edits that a flow's runs have proposed.

use std::path::PathBuf;

use axum::Json;
use axum::extract::{Path, Query};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use serde::Deserialize;
use serde_json::json;

use crate::authoring::{Mend, mends};
use crate::failure::Failure;
use crate::server::refusal::{Answer, Refusal};
use crate::server::{State, blocking};

#[derive(Deserialize)]
pub struct Wanted {
    screenshot: PathBuf,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Apply {
    /// The diff that the person was shown.
    diff: String,
}

async fn proposed(app: &State, flow: String) -> Answer<Vec<Mend>> {
    blocking(app, move |service| mends(&*service.current_flow(&flow)?, &service.store))
        .await
        .map_err(Refusal::not_found)
}

pub async fn list(app: State, Path(flow): Path<String>) -> Answer {
    Ok(Json(proposed(&app, flow).await?).into_response())
}

/// Only a file that a proposal names is served.
pub async fn image(app: State, Path(flow): Path<String>, Query(wanted): Query<Wanted>) -> Answer {
    let gone = || Refusal::not_found(Failure::usage("the image is no longer there"));
    let changes = proposed(&app, flow).await?.into_iter().flat_map(|mend| mend.changes);
    let file =
        changes.filter_map(|change| change.screenshot).find(|file| *file == wanted.screenshot).ok_or_else(gone)?;
    let bytes = blocking(&app, move |_| Ok(std::fs::read(file).ok())).await?.ok_or_else(gone)?;
    Ok(([(header::CONTENT_TYPE, "image/png")], bytes).into_response())
}

pub async fn apply(app: State, Path(flow): Path<String>, Json(Apply { diff }): Json<Apply>) -> Answer {
    let stale =
        || Refusal(StatusCode::CONFLICT, "the file or the proposals have changed, so nothing was written".into());
    let mend = proposed(&app, flow).await?.into_iter().find(|mend| mend.diff == diff).ok_or_else(stale)?;
    Ok(Json(json!({"written": mend.write(&app.service.store).await?})).into_response())
}
