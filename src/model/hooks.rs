//! The statements that a model's hooks run.

use super::{Config, Mode, Model};
use crate::jinja::Template;
use crate::project::yaml;

pub enum Hook {
    Sql(String),
    /// It cannot be evaluated, for this reason.
    Failed(String),
}

impl Hook {
    /// Whether it may read all columns of the table that this hole stands for.
    pub fn has_star_on(&self, table: &str) -> bool {
        matches!(self, Self::Sql(text) if text.contains(table) && text.replace("(*)", "").contains('*'))
    }
}

/// What the hooks print, and what they send to the warehouse themselves, in any incremental run.
pub fn hooks(model: Model, config: &Config) -> Vec<Hook> {
    hooks_of(model, config, &["pre_hook", "post_hook"])
}

/// Those under some keys of the config.
pub fn hooks_of(model: Model, config: &Config, keys: &[&str]) -> Vec<Hook> {
    let written = keys.iter().flat_map(|key| yaml::list(config.get(key)));
    let mut hooks = Vec::new();
    for hook in written {
        // `before_begin` and the like give JSON.
        let text = yaml::text(hook.get("sql").unwrap_or(hook));
        let text = serde_json::from_str::<serde_json::Value>(&text)
            .ok()
            .and_then(|json| json.get("sql").map(yaml::text))
            .unwrap_or(text);
        match Template::shared(&text).and_then(|template| model.variants(&template, config, Mode::Incremental)) {
            Ok(runs) => {
                let statements = runs.into_iter().flat_map(|ran| ran.queries.into_iter().chain([ran.sql]));
                hooks.extend(statements.map(|sql| Hook::Sql(sql.string)));
            }
            Err(error) => hooks.push(Hook::Failed(error.message)),
        }
    }
    hooks
}
