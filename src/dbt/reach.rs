//! Finds, before anything runs, what a node's Jinja could do besides reading.
//!
//! The guard judges each statement that goes through dbt's `statement` macro. This makes sure that there is no other way
//! out, by reading the text of all that the node can reach: every branch, dbt's own macros, variables and ephemeral
//! parents. It also applies the allow-list to the SQL that is known already, so that `--dry-run` tells the truth.

use super::manifest::{Manifest, Node};
use super::{Invocation, Workspace};
use crate::jinja::{HOLE_END, HOLE_START, TagKind, tags};
use crate::model::{Mode, Model, Placeholder};
use crate::run::ModelReport;
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::LazyLock;

/// The adapter's methods that change nothing, and send no SQL that they are given.
pub(super) static READERS: LazyLock<Regex> = LazyLock::new(|| {
    let starts = "already_exists|check_|compare_|convert_|get_|is_|list_|parse_|quote|supports";
    Regex::new(&format!("^(?:{starts}|(?:commit|type|Relation|Column|behavior|config)$)")).expect("a valid pattern")
});
/// The readers that do send it.
pub(super) const SENDERS: [&str; 2] = ["get_column_schema_from_query", "get_columns_in_select_sql"];
/// Through these, Jinja gets at a name that its text does not have.
const OPAQUE: [&str; 3] = ["context", "render", "submit_python_job"];
/// `guard.sql` stands in for these.
const GUARDED: [&str; 4] = ["statement", "run_hooks", "apply_grants", "create_schema"];

/// Stands among the names for a setting of the profile, such as its user, or for a config from the environment.
const PROFILE: &str = "target.*";

/// Those that some Jinja can reach.
pub struct Names(FxHashSet<String>);

impl Names {
    /// Whether the SQL that it prints, and so its rows, may hold values of the environment or the profile, in any form.
    pub fn may_give_environment(&self) -> bool {
        ["env_var", PROFILE, "invocation_args_dict"].into_iter().any(|name| self.0.contains(name))
    }

    /// Whether the SQL that it prints may hold values of the environment, the profile, the command line or a row.
    pub fn may_give_secrets(&self, invocation: &Invocation) -> bool {
        let of_vars = invocation.vars.as_ref().map(|_| "var");
        self.may_give_environment()
            || ["run_query", "statement"].into_iter().chain(of_vars).any(|name| self.0.contains(name))
    }
}

pub struct Reach<'r> {
    pub(super) workspace: &'r Workspace<'r>,
    pub(super) manifest: &'r Manifest,
    /// The Jinja behind each name, in any package and for any adapter, and whether it is dbt's own.
    definitions: FxHashMap<&'r str, Vec<(String, bool)>>,
    packages: FxHashSet<&'r str>,
}

impl<'r> Reach<'r> {
    pub fn new(workspace: &'r Workspace<'r>, manifest: &'r Manifest) -> Self {
        let project = &workspace.project;
        let mut definitions = FxHashMap::<_, Vec<_>>::default();
        for found in manifest.macros.values() {
            let name = found.name.split_once("__").map_or(&*found.name, |(_, dispatched)| dispatched);
            let is_dbts = found.is_dbts(project);
            let has_stand_in =
                project.macros.find(name, Err(if is_dbts { "dbt" } else { &found.package_name })).is_some();
            if !has_stand_in && !name.starts_with("dbt_idem_") && !GUARDED.contains(&&*found.name) {
                for name in FxHashSet::from_iter([name, &found.name]) {
                    definitions.entry(name).or_default().push((found.macro_sql.clone(), is_dbts));
                }
            }
        }
        // dbt renders a variable's text as Jinja.
        let own = crate::project::yaml::read(&project.root().root.join("vars.yml")).unwrap_or_default();
        let mut values = vec![own, project.variables.clone().into()];
        values.extend(project.packages.iter().map(|package| package.manifest["vars"].clone()));
        while let Some(value) = values.pop() {
            match value {
                serde_json::Value::String(text) => definitions.entry("var").or_default().push((text, false)),
                serde_json::Value::Object(entries) => values.extend(entries.into_values()),
                _ => {}
            }
        }
        let packages = project.packages.iter().map(|package| &*package.name).chain(["dbt", "builtins"]).collect();
        Self { workspace, manifest, definitions, packages }
    }

    /// `nodes` are the model, or copies of it. The error is why they must not run.
    pub fn check(&self, model: &ModelReport, nodes: impl IntoIterator<Item = &'r Node>) -> Result<Names, String> {
        let objection =
            |subject: &str, sql: &str| self.workspace.reads.objection(sql).map(|what| format!("{subject} {what}"));
        let (mut parents, mut seen) = (Vec::<&Node>::new(), FxHashSet::default());
        for node in nodes {
            objection("its sql_header has", node.config["sql_header"].as_str().unwrap_or_default())
                .map_or(Ok(()), Err)?;
            self.check_sources(node)?;
            parents.extend(self.manifest.ephemeral_parents(node));
        }
        let mut followed = FxHashSet::from_iter(self.has_config_of_environment(model).then(|| PROFILE.to_owned()));
        self.follow(&model.source.text, &mut followed)
            .map_err(|name| format!("its Jinja uses `{name}`, which may write"))?;
        while let Some(parent) = parents.pop() {
            if seen.insert(&parent.unique_id) {
                self.check_sources(parent)?;
                self.follow(&self.text_of(parent), &mut followed)
                    .map_err(|name| format!("its ephemeral parent `{}` uses `{name}`, which may write", parent.name))?;
                parents.extend(self.manifest.ephemeral_parents(parent));
            }
        }
        self.known_statements(model)
            .iter()
            .find_map(|sql| objection("its Jinja runs", sql))
            .map_or(Ok(Names(followed)), Err)
    }

    fn check_sources(&self, node: &Node) -> Result<(), String> {
        let loaded = self.manifest.loaded_source(node).filter(|_| self.workspace.warehouse.name == "duckdb");
        loaded.map_or(Ok(()), |source| Err(format!("a plugin would load its source `{}` into a table", source.name)))
    }

    /// Jinja can read any config. Those that only name the table are shown with `${NAME}`.
    fn has_config_of_environment(&self, report: &ModelReport) -> bool {
        let Some(config) = report.trial.as_ref().map(|trial| &trial.config) else { return true };
        let is_of_environment = |key: &str| {
            Placeholder::all_in(&config.get(key).to_string()).any(|hole| matches!(hole, Placeholder::Environment(_)))
        };
        config
            .keys()
            .filter(|key| !["database", "project", "schema", "dataset", "alias"].contains(key))
            .any(is_of_environment)
    }

    /// dbt 2's manifest does not hold it.
    fn text_of(&self, node: &Node) -> String {
        let Workspace { project, mirror, .. } = self.workspace;
        let is_it = |file: &&crate::project::ModelFile| {
            project.packages[file.package].name == node.package_name
                && mirror.path_of(&file.path).ends_with(&node.original_file_path)
        };
        // What cannot be found cannot be vouched for.
        project.models.iter().find(is_it).map_or("{{ render }}", |file| file.text()).to_owned()
    }

    /// What evaluation sees the model send, with a plain name for each unknown value. The guard sees the rest.
    fn known_statements(&self, report: &ModelReport) -> Vec<String> {
        let model = Model::new(&self.workspace.project, report.id, self.workspace.warehouse);
        let Some((template, configured)) = model.as_saved() else { return Vec::new() };
        let runs =
            [Mode::FullRefresh, Mode::Incremental].map(|mode| model.variants(&template, &configured.config, mode));
        let sent = runs.into_iter().flatten().flatten().flat_map(|run| run.queries).map(|query| query.string);
        let plain = |sql: String| {
            let pieces = sql.split([HOLE_START, HOLE_END]).enumerate();
            pieces.map(|(place, piece)| if place % 2 == 0 { piece } else { "unknown" }).collect()
        };
        sent.filter(|sql| !sql.trim_start().starts_with(HOLE_START)).map(plain).collect()
    }

    /// The error is a name that may write whatever it is given.
    fn follow(&self, jinja: &str, followed: &mut FxHashSet<String>) -> Result<(), String> {
        let tokens = tokens(jinja);
        for (place, token) in tokens.iter().copied().enumerate() {
            let at = |offset: isize| {
                place.checked_add_signed(offset).and_then(|place| tokens.get(place)).copied().unwrap_or("")
            };
            let (is_attribute, is_bound) = (at(-1) == ".", at(1) == "=" && at(2) != "=");
            let name = token.trim_matches(['\'', '"']);
            let is_variable = name == token && !is_attribute && !is_bound;
            let is_known = match name {
                "adapter" if is_variable && at(1) == "." && at(2) == "dispatch" => {
                    // The macro that is dispatched must be named by a whole string.
                    let argument = if at(5) == "=" { 6 } else { 4 };
                    at(argument).starts_with(['\'', '"']) && matches!(at(argument + 1), "," | ")")
                }
                "adapter" if is_variable => at(1) == "." && READERS.is_match(at(2)) && !SENDERS.contains(&at(2)),
                "adapter" => !is_attribute || !self.packages.contains(at(-2)),
                _ if OPAQUE.contains(&name) => !is_variable,
                _ if GUARDED.contains(&name) => !is_attribute || !self.packages.contains(at(-2)),
                _ if is_variable && self.packages.contains(name) => {
                    at(1) != "[" && !matches!((at(1), at(2)), ("|", "attr") | (".", "get" | "values" | "items"))
                }
                _ => true,
            };
            if !is_known {
                return Err(if at(1) == "." { format!("{name}.{}", at(2)) } else { name.to_owned() });
            }
            if name == "target" && !matches!((at(1), at(2)), (".", "name" | "type" | "schema" | "database")) {
                followed.insert(PROFILE.to_owned());
            }
            let is_foreign = is_attribute && !self.packages.contains(at(-2));
            if is_bound || is_foreign || name != token && at(-2) != "dispatch" && at(-4) != "dispatch" {
                continue;
            }
            if followed.insert(name.to_owned()) {
                for (text, is_dbts) in self.definitions.get(name).into_iter().flatten() {
                    self.follow(text, followed).map_err(|inner| if *is_dbts { name.to_owned() } else { inner })?;
                }
            }
        }
        Ok(())
    }
}

/// The names, strings and signs in a template's tags. A hook is one string.
pub(super) fn tokens(jinja: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?s)"(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\w+|\S"#).expect("a valid pattern"));
    let code = tags(jinja).filter(|tag| tag.kind != TagKind::Comment && tag.keyword(jinja) != "raw");
    let inside = code.map(|tag| match tag.keyword(jinja) {
        // Only the defaults of its arguments are run.
        "macro" => tag.inside(jinja).split_once('=').map_or("", |(_, defaults)| defaults),
        _ => tag.inside(jinja),
    });
    inside.flat_map(|text| TOKEN.find_iter(text).map(|token| token.as_str()).chain([";"])).collect()
}
