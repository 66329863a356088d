//! What dbt made of the temporary project. Projects choose their own table names, so only this shows what a run touches.

use crate::error::{Error, Result};
use crate::project::Project;
use serde::Deserialize;
use serde_json::Value as Json;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

/// Each map is by dbt's unique id.
#[derive(Deserialize)]
pub struct Manifest {
    pub nodes: BTreeMap<String, Node>,
    pub sources: BTreeMap<String, Node>,
    #[serde(default)]
    pub exposures: BTreeMap<String, Node>,
    pub macros: BTreeMap<String, Macro>,
    #[serde(skip)]
    pub children: BTreeMap<String, Vec<String>>,
}

#[derive(Deserialize)]
pub struct Macro {
    pub name: String,
    pub package_name: String,
    #[serde(default)]
    pub macro_sql: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Node {
    pub unique_id: String,
    pub name: String,
    pub package_name: String,
    pub resource_type: String,
    pub original_file_path: PathBuf,
    pub database: Option<String>,
    pub schema: Option<String>,
    #[serde(alias = "identifier")]
    pub alias: String,
    pub config: Json,
    pub meta: Json,
    pub source_meta: Json,
    pub columns: Json,
    pub depends_on: DependsOn,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct DependsOn {
    pub nodes: Vec<String>,
}

impl Macro {
    /// It comes with dbt or with the adapter.
    pub fn is_dbts(&self, project: &Project) -> bool {
        project.packages.iter().all(|package| package.name != self.package_name)
    }
}

impl Node {
    pub fn relation(&self) -> String {
        let parts = [self.database.as_deref(), self.schema.as_deref(), Some(&self.alias)];
        parts.into_iter().flatten().collect::<Vec<_>>().join(".")
    }

    pub fn is_materialized(&self, how: &str) -> bool {
        self.config["materialized"] == how
    }
}

impl Manifest {
    /// The root project's model in this file of the mirror. Nothing if it is disabled.
    pub fn model(&self, project: &Project, file: &Path) -> Option<&Node> {
        let is_own = |node: &&Node| node.resource_type == "model" && node.package_name == project.root().name;
        self.nodes.values().filter(is_own).find(|node| node.original_file_path == file)
    }

    pub fn nodes_named(&self, prefix: &str) -> impl Iterator<Item = &Node> {
        self.nodes.values().filter(move |node| node.name.starts_with(prefix))
    }

    /// dbt runs their Jinja as it compiles the node.
    pub fn ephemeral_parents(&self, node: &Node) -> impl Iterator<Item = &Node> {
        node.depends_on
            .nodes
            .iter()
            .filter_map(|id| self.nodes.get(id))
            .filter(|parent| parent.is_materialized("ephemeral"))
    }

    /// A source of the node's that dbt-duckdb loads into a table each time that `source()` names it.
    pub fn loaded_source(&self, node: &Node) -> Option<&Node> {
        let mut sources = node.depends_on.nodes.iter().filter_map(|id| self.sources.get(id));
        sources.find(|source| {
            let layers = [&source.meta, &source.source_meta, &source.config, &source.config["meta"]];
            layers.iter().any(|layer| !layer["plugin"].is_null())
        })
    }

    pub(super) fn with_children(mut self) -> Self {
        for (id, node) in self.nodes.iter().chain(&self.exposures) {
            node.depends_on
                .nodes
                .iter()
                .for_each(|parent| self.children.entry(parent.clone()).or_default().push(id.clone()));
        }
        self
    }

    pub(super) fn require_no_hooks(&self) -> Result<()> {
        match self.nodes.values().find(|node| node.resource_type == "operation") {
            Some(hook) => Err(Error::new(format!("the hook `{}` cannot be turned off, so nothing was run", hook.name))),
            None => Ok(()),
        }
    }
}
