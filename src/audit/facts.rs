//! Saves what an audit observed, for the commands that have no warehouse.

use super::{Audited, Session};
use crate::dbt::Results;
use crate::error::{Error, Result};
use crate::model::Model;
use crate::project::{FACTS_FILE, Observed};
use serde::Deserialize;
use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;

#[derive(Deserialize)]
struct Input {
    source: String,
    name: String,
    types: BTreeMap<String, String>,
}

/// The entries of models that were not audited stay, while those models do. Gives the file, and how many were written.
pub fn write_facts(session: &Session, results: &Results, audited: &[Audited]) -> Result<(PathBuf, usize)> {
    let project = &session.workspace.project;
    let mut observations = project.observations.clone();
    observations.models.retain(|name, _| project.model_named(&name.to_lowercase()).is_some());
    let mut written = 0;
    for (model, job) in session.jobs() {
        let found = audited.iter().find(|audited| audited.name == model.name && audited.error.is_none());
        let (Ok(job), Some(found)) = (job, found) else { continue };
        let (Some(traits), Some(counts)) = (&job.traits, found.counts) else { continue };
        let mut input_columns = BTreeMap::<_, BTreeMap<_, _>>::new();
        for Input { source, name, types } in results.said(&job.node, "input").flat_map(Input::deserialize) {
            let input = if source.is_empty() { format!("ref:{name}") } else { format!("source:{source}.{name}") };
            input_columns.entry(input.to_lowercase()).or_default().extend(types.into_iter().map(without_values));
        }
        let columns: BTreeMap<String, String> = results.first(&job.node, "types").unwrap_or_default();
        let saved = Model::new(project, model.id, session.workspace.warehouse).as_saved();
        let observed = Observed {
            unique_key: traits.key.iter().map(|part| part.to_lowercase()).collect(),
            inputs: saved.map(|(_, configured)| Observed::inputs_in(&configured.parsed.sql.string)).unwrap_or_default(),
            since: found.since.clone(),
            columns: columns.into_iter().map(without_values).collect(),
            input_columns,
            key: found.key.clone().filter(|_| job.plan.key == traits.key),
            late_minutes: found.lateness.as_ref().filter(|late| late.arrival.is_some()).map(|late| late.minutes),
            future_rows: found.future_rows,
            counts,
        };
        observations.models.insert(model.name.clone(), observed);
        written += 1;
    }
    let (root, text) = (&project.root().root, format!("{:#}\n", serde_json::json!(observations)));
    let path = root.join(FACTS_FILE);
    let save = || -> std::io::Result<()> {
        let mut file = tempfile::Builder::new().make_in(root, |path| std::fs::File::create_new(path))?;
        file.write_all(text.as_bytes())?;
        file.persist(path.canonicalize().unwrap_or_else(|_| path.clone())).map(drop).map_err(|error| error.error)
    };
    save().map_err(|error| Error::in_file(&path, error))?;
    Ok((path, written))
}

/// The type of an enum lists its values.
fn without_values((column, kind): (String, String)) -> (String, String) {
    let name = kind.split('(').next().filter(|_| kind.contains('\'')).unwrap_or(&kind);
    (column, name.to_owned())
}
