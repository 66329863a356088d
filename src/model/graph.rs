//! Every model's config and the models that it reads. It evaluates them all, so it is built only when needed.

use super::{Config, Model};
use crate::project::{ModelId, Project, Warehouse};
use rayon::prelude::*;

pub struct Node {
    /// Only what it inherits, if its file cannot be evaluated.
    pub config: Config,
    pub is_enabled: bool,
    pub parents: Vec<ModelId>,
}

/// In the order of the project's models.
pub fn nodes(project: &Project, warehouse: &'static Warehouse) -> Vec<Node> {
    let node = |place| {
        let model = Model::new(project, ModelId(place), warehouse);
        match model.as_saved() {
            Some((_, saved)) => Node { config: saved.config, is_enabled: saved.is_enabled, parents: saved.parsed.refs },
            None => {
                let config = model.inherited_config().unwrap_or_default();
                Node { is_enabled: config.is_enabled(), config, parents: Vec::new() }
            }
        }
    };
    (0..project.models.len()).into_par_iter().map(node).collect()
}
