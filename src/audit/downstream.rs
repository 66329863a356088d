//! What reads a table, by dbt's manifest.

use crate::dbt::Manifest;
use serde::Serialize;
use std::collections::BTreeSet;

#[derive(Default, Serialize)]
pub struct Downstream {
    /// With snapshots.
    pub models: Vec<String>,
    pub exposures: Vec<String>,
}

/// The ids of all that depends on a node.
pub fn reached<'m>(manifest: &'m Manifest, id: &str) -> BTreeSet<&'m str> {
    let children = |id: &str| manifest.children.get(id).into_iter().flatten().map(String::as_str);
    let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(children(id)));
    while let Some(id) = next.pop() {
        if reached.insert(id) {
            next.extend(children(id));
        }
    }
    reached
}

impl Downstream {
    pub fn of(manifest: &Manifest, id: &str) -> Self {
        let reached = reached(manifest, id);
        let nodes = reached.iter().filter_map(|id| manifest.nodes.get(*id));
        let models = nodes.filter(|node| matches!(&*node.resource_type, "model" | "snapshot"));
        Self {
            models: models.map(|node| node.name.clone()).collect(),
            exposures: reached.iter().filter_map(|id| Some(manifest.exposures.get(*id)?.name.clone())).collect(),
        }
    }
}
