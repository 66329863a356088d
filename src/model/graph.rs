//! Every model's config and the models that it reads. It evaluates them all, so it is built only when needed.

use super::{Config, Model};
use crate::project::{ModelId, Project, Warehouse, yaml};
use rayon::prelude::*;
use regex::Regex;
use std::sync::LazyLock;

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
                let named = named_in(project.model(model.id).text());
                let parents = named.filter_map(|name| project.model_named(&name)).collect();
                Node { is_enabled: config.is_enabled(), config, parents }
            }
        }
    };
    (0..project.models.len()).into_par_iter().map(node).collect()
}

/// The parents of each model, and then of each snapshot, whose ids follow those of the models.
pub(super) fn parents_with_snapshots(project: &Project, models: &[Node]) -> Vec<Vec<ModelId>> {
    let snapshots = snapshots(project);
    let snapshot = |name: &str| Some(ModelId(models.len() + snapshots.iter().position(|(own, _)| own == name)?));
    let of_models = models.iter().zip(&project.models).map(|(node, file)| {
        let text = if snapshots.is_empty() { "" } else { file.text() };
        node.parents.iter().copied().chain(named_in(text).filter_map(|name| snapshot(&name))).collect()
    });
    let of_snapshots = snapshots.iter().map(|(_, text)| {
        named_in(text).filter_map(|name| project.model_named(&name).or_else(|| snapshot(&name))).collect()
    });
    of_models.chain(of_snapshots).collect()
}

/// The name of each in lower case, and the text that has its `ref`s.
fn snapshots(project: &Project) -> Vec<(String, String)> {
    let block = Regex::new(r"(?s)\{%[-+]?\s*snapshot\s+(\w+)(.*?)endsnapshot").expect("a valid pattern");
    let blocks = project.other_sql().iter().flat_map(|file| block.captures_iter(&file.text));
    let mut all: Vec<_> = blocks.map(|found| (found[1].to_lowercase(), found[2].to_owned())).collect();
    let files = project.properties.files().filter(|file| file.text.contains("snapshots"));
    for document in files.filter_map(|file| yaml::parse(&file.text).ok()) {
        let defined = yaml::list(&document["snapshots"]).iter().filter(|entry| entry["relation"].is_string());
        all.extend(defined.map(|entry| (yaml::text(&entry["name"]).to_lowercase(), yaml::text(&entry["relation"]))));
    }
    all
}

/// The names, in lower case, that a text which is not evaluated gives to `ref`.
fn named_in(text: &str) -> impl Iterator<Item = String> {
    static CALL: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"\bref\s*\(\s*(?:['"]\w+['"]\s*,\s*)?['"]([^'"]+)['"]"#).expect("a valid pattern")
    });
    CALL.captures_iter(text).map(|found| found[1].to_lowercase())
}
