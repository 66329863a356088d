//! Whether a copy of a model's table could be easier to read than the table.

use super::{ParsedNode, Traits, Workspace};
use crate::model::{Hook, Model, hooks};
use crate::project::{ModelId, yaml};
use regex::Regex;
use std::sync::LazyLock;

impl Workspace<'_> {
    /// `dbt_idem_make_private` leaves a table to its owner. Elsewhere a schema's readers can read each table in it.
    pub fn has_private_copies(&self) -> bool {
        ["duckdb", "postgres", "redshift", "snowflake"].contains(&&*self.warehouse.name)
    }

    /// The error is why no copy may be made, even in the table's own schema.
    pub fn check_privacy(&self, model: ModelId, traits: &Traits, original: &ParsedNode) -> Result<(), String> {
        static PROTECTING: LazyLock<Regex> = LazyLock::new(|| {
            Regex::new(r"(?i)polic(?:y|ies)|mask|security|row[ _]filter|revoke|\bdeny\b|\bset tags?\b")
                .expect("a valid pattern")
        });
        if self.has_private_copies() {
            return Ok(());
        }
        let own = hooks(Model::new(&self.project, model, self.warehouse), &traits.config);
        let mut of_run =
            self.project.packages.iter().flat_map(|package| yaml::strings(&package.manifest["on-run-end"]));
        let columns = original.columns.as_object().into_iter().flatten().filter_map(|(_, column)| column.as_object());
        let mut settings = columns.chain(original.config.as_object()).flatten();
        let is_protected = own.iter().any(|hook| !matches!(hook, Hook::Sql(sql) if !PROTECTING.is_match(sql)))
            || of_run.any(|hook| PROTECTING.is_match(hook))
            || settings.any(|(key, value)| PROTECTING.is_match(key) && !yaml::list(value).is_empty());
        match is_protected {
            true => Err("a hook or a policy hides some of its data, and may not hide a copy's".to_owned()),
            false => Ok(()),
        }
    }
}
