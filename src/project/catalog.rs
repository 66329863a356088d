//! Column types from `target/catalog.json`, where `dbt docs generate` left one.

use crate::sql::Name;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::path::PathBuf;
use std::sync::OnceLock;

pub struct Catalog {
    path: PathBuf,
    /// By the model's name, or `source.table`.
    types: OnceLock<FxHashMap<Name, FxHashMap<Name, String>>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Document {
    nodes: FxHashMap<String, Relation>,
    sources: FxHashMap<String, Relation>,
}

#[derive(Deserialize)]
struct Relation {
    columns: FxHashMap<String, Column>,
}

#[derive(Deserialize)]
struct Column {
    r#type: String,
}

impl Catalog {
    pub(super) fn at(path: PathBuf) -> Self {
        Self { path, types: OnceLock::new() }
    }

    pub fn column_type(&self, relation: &Name, column: &Name) -> Option<&str> {
        let types = self.types.get_or_init(|| {
            let bytes = std::fs::read(&self.path).unwrap_or_default();
            let document: Document = serde_json::from_slice(&bytes).unwrap_or_default();
            let entry = |(id, relation): (String, Relation)| {
                let columns = relation.columns.into_iter().map(|(name, column)| (Name::new(&name), column.r#type));
                Some((Name::new(id.splitn(3, '.').nth(2)?), columns.collect()))
            };
            document.nodes.into_iter().chain(document.sources).filter_map(entry).collect()
        });
        types.get(relation)?.get(column).map(String::as_str)
    }
}
