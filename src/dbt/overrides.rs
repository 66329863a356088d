//! The project's own macros that dbt calls by itself: materializations, strategies, and versions of dbt's macros.
//!
//! The guard judges what they send through `statement`. This makes sure that they send nothing another way.

use super::manifest::Macro;
use super::reach::{READERS, SENDERS, tokens};
use super::{Access, Reach};
use crate::model::Strategy;
use regex::Regex;
use rustc_hash::FxHashSet;
use std::sync::LazyLock;

/// Besides the readers, the adapter's methods that send nothing, or only through `statement`.
static BUILDERS: LazyLock<Regex> = LazyLock::new(|| {
    let names = "dispatch|(?:drop|rename|truncate)_relation|expand_target_column_types|standardize_grants_dict";
    Regex::new(&format!("^(?:(?:{names})$|valid_|builtin_|batch_id_|catalog_|cache_|render_)"))
        .expect("a valid pattern")
});
/// dbt calls these only to name things, or through a model's own Jinja.
static NAMING: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^(?:generate_|test_|(?:ref|source|config|is_incremental)$)").expect("a valid pattern")
});

fn dispatched(found: &Macro) -> &str {
    found.name.split_once("__").map_or(&found.name, |(_, name)| name)
}

impl Reach<'_> {
    /// The error is why no model with this strategy may run. Otherwise the guard is told whether there are any.
    pub fn check_overrides(&self, access: Access, strategy: Option<&Strategy>) -> Result<(), String> {
        let project = &self.workspace.project;
        let (of_dbt, own): (Vec<&Macro>, Vec<&Macro>) =
            self.manifest.macros.values().partition(|found| found.is_dbts(project));
        let own: Vec<&Macro> = own.into_iter().filter(|found| !found.macro_sql.contains("dbt_idem_")).collect();
        let of_dbt: FxHashSet<&str> = of_dbt.into_iter().map(dispatched).collect();
        let searched = project.root().manifest["dispatch"].to_string();
        let strategy = strategy.map(|strategy| format!("get_incremental_{}_sql", strategy.name().replace('+', "_")));
        let is_materialization = |found: &Macro| {
            let kinds = ["materialization_incremental_", "materialization_table_"];
            access == Access::Scratch && kinds.iter().any(|start| found.name.starts_with(start))
        };
        let is_called = |found: &&&Macro| {
            let (name, package) = (dispatched(found), &found.package_name);
            let replaces = of_dbt.contains(name) && !name.starts_with("materialization_") && !NAMING.is_match(name);
            is_materialization(found)
                || (replaces || strategy.as_deref() == Some(name))
                    && (*package == project.root().name || crate::source::has_word(&searched, package))
        };
        for found in own.iter().filter(is_called) {
            let failed = |what: String| format!("the project's own `{}` {what}", found.name);
            let names = names_in(found, &own).map_err(|name| failed(format!("uses `{name}`, which may write")))?;
            // Through these the guard checks the model's query, and makes the copy private.
            let delegates = names.iter().any(|name| name.starts_with("materialization_"));
            let lacking = ["run_hooks", "apply_grants"].into_iter().find(|name| !names.contains(name));
            if let Some(name) = lacking.filter(|_| is_materialization(found) && !delegates) {
                return Err(failed(format!("does not call `{name}`, without which a copy is not kept safe")));
            }
            self.workspace.dbt.has_overrides.set(true);
        }
        Ok(())
    }
}

/// The names in a macro, and in those of `own` that it may call. The error is one that may write.
fn names_in<'m>(start: &'m Macro, own: &[&'m Macro]) -> Result<FxHashSet<&'m str>, String> {
    let (mut waiting, mut names) = (vec![start], FxHashSet::default());
    while let Some(found) = waiting.pop() {
        let tokens = tokens(&found.macro_sql);
        for (place, token) in tokens.iter().enumerate() {
            let at = |offset: usize| tokens.get(place + offset).copied().unwrap_or_default();
            let method = if at(1) == "." { at(2) } else { "" };
            // A materialization's own tag has `adapter=`.
            if *token == "adapter"
                && at(1) != "="
                && !BUILDERS.is_match(method)
                && (!READERS.is_match(method) || SENDERS.contains(&method))
            {
                return Err(format!("adapter.{method}").trim_end_matches('.').to_owned());
            }
            let name = token.trim_matches(['\'', '"']);
            if names.insert(name) {
                waiting.extend(own.iter().filter(|other| other.name == name || dispatched(other) == name));
            }
        }
    }
    Ok(names)
}
