//! Which models read which, and the dbt group of each. It evaluates every model, so it is read only when needed.

use crate::error::Result;
use crate::model::nodes;
use crate::project::{Project, Variables, Warehouse};
use crate::run::ModelReport;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// By each model's file.
#[derive(Default)]
pub struct Lineage(FxHashMap<PathBuf, Node>);

#[derive(Default)]
struct Node {
    group: String,
    children: BTreeSet<PathBuf>,
}

impl Lineage {
    /// Of the projects that these models are in.
    pub fn read(models: &[ModelReport], variables: &Variables) -> Result<Self> {
        let projects: FxHashMap<&Path, &str> =
            models.iter().map(|model| (&*model.project, &*model.warehouse)).collect();
        let mut lineage = Self::default();
        for (root, warehouses) in projects.into_iter().filter(|(root, _)| root.join("dbt_project.yml").is_file()) {
            let project = Project::load(root, variables.clone())?;
            let warehouse = Warehouse::named(warehouses.split(',').next().unwrap_or_default())?;
            for (file, node) in
                project.models.iter().zip(nodes(&project, warehouse)).filter(|(_, node)| node.is_enabled)
            {
                let path = &file.path;
                lineage.0.entry(path.clone()).or_default().group = node.config.text("group").to_owned();
                for parent in node.parents {
                    lineage.0.entry(project.model(parent).path.clone()).or_default().children.insert(path.clone());
                }
            }
        }
        Ok(lineage)
    }

    pub fn group(&self, model: &Path) -> Option<&str> {
        self.0.get(model).map(|node| node.group.as_str()).filter(|group| !group.is_empty())
    }

    pub fn children(&self, model: &Path) -> impl Iterator<Item = &Path> {
        self.0.get(model).into_iter().flat_map(|node| &node.children).map(PathBuf::as_path)
    }
}
