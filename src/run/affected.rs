//! The models that changed files bear on.

use super::Options;
use crate::error::Result;
use crate::jinja::cut_macros;
use crate::limits;
use crate::model::{Candidates, Selector};
use crate::project::{self, Found, ModelId, Project, Warehouse, yaml};
use crate::source::{SourceFile, has_extension, has_word, is_sql};
use rustc_hash::FxHashSet;
use serde_json::Value as Json;
use std::path::{Path, PathBuf};

/// Files whose settings can reach any model of the projects at or below them.
const PROJECT_WIDE: [&str; 7] = [
    "dbt_project.yml",
    "vars.yml",
    "dbt-idem.yml",
    "dbt-idem.yaml",
    "packages.yml",
    "dependencies.yml",
    "package-lock.yml",
];

/// A file that was edited, added or deleted.
#[derive(Clone, Debug)]
pub struct ChangedFile {
    /// Absolute.
    pub path: PathBuf,
    /// Empty if the file is new, or if its old text is not known. All of it then counts as changed.
    pub before: String,
}

#[derive(Clone, Debug, Default)]
pub struct Changed {
    pub files: Vec<ChangedFile>,
    /// Also take all that reads an affected model, since facts follow `ref()`.
    pub reaches_downstream: bool,
}

/// Whether a path is a file such as a pre-commit hook is given. These may well affect no model.
pub(super) fn is_source_file(path: &Path) -> bool {
    (is_sql(path) || has_extension(path, &["yml", "yaml"])) && path.is_file()
}

/// The projects of the paths, and the others in the repository that share a macro or YAML file among them.
pub(super) fn projects_of(options: &Options) -> Result<Vec<Found>> {
    let mut projects = project::discover(&options.paths)?;
    let is_shared = |path: &PathBuf| {
        let text = SourceFile::read(path, limits::YAML_FILE_BYTES).map(|file| file.text).unwrap_or_default();
        match is_sql(path) {
            true => !cut_macros(&text).is_empty(),
            false if path.ends_with("dbt_project.yml") => false,
            false => path.with_extension("").ends_with("dbt-idem") || !entries_in(&text).is_empty(),
        }
    };
    let files = options.paths.iter().filter(|path| is_source_file(path)).filter_map(|path| path.canonicalize().ok());
    let shared: Vec<PathBuf> = files.filter(is_shared).collect();
    let Some(repository) = shared.iter().find_map(|path| project::repository_root(path)) else { return Ok(projects) };
    for Found { root, .. } in project::discover(&[repository.to_owned()])? {
        // A project that was not named and cannot be read does not stop the others.
        let is_affected = || {
            let project = Project::load(&root, options.variables.clone());
            project.is_ok_and(|project| !Changed::of_paths(&project, &shared).models(&project).is_empty())
        };
        match projects.iter_mut().find(|found| found.root == root) {
            Some(found) => found.paths.extend(shared.iter().cloned()),
            None => projects.extend(is_affected().then(|| Found { root: root.clone(), paths: shared.clone() })),
        }
    }
    projects.retain(|found| !shared.contains(&found.root));
    Ok(projects)
}

impl Changed {
    /// The macro and YAML files among the paths on the command line.
    pub(super) fn of_paths(project: &Project, paths: &[PathBuf]) -> Self {
        let others = paths.iter().filter(|path| is_source_file(path) && model_at(project, path).is_none());
        let files = others.map(|path| ChangedFile { path: path.clone(), before: String::new() });
        Self { files: files.collect(), reaches_downstream: false }
    }

    pub(super) fn models(&self, project: &Project) -> FxHashSet<ModelId> {
        let mut affected = FxHashSet::default();
        for file in &self.files {
            match file.models(project) {
                Some(models) => affected.extend(models),
                None => return project.model_ids().collect(),
            }
        }
        if self.reaches_downstream {
            // `?` stands for each character that a selector would take as syntax.
            let pattern =
                |id: &ModelId| project.model(*id).name.replace(|c: char| !c.is_alphanumeric() && c != '_', "?");
            let below: Vec<String> = affected.iter().map(|id| format!("file:{}+", pattern(id))).collect();
            // The warehouse is not known until there is a model to examine, and seldom bears on `ref()`.
            affected.extend(Selector::parse(&below).unwrap_or_default().models(&Candidates::new(
                project,
                &Warehouse::all()[0],
                None,
            )));
        }
        affected
    }
}

impl ChangedFile {
    /// Nothing if it may affect them all.
    fn models(&self, project: &Project) -> Option<Vec<ModelId>> {
        let (path, root) = (&self.path, &project.root().root);
        if let Some(id) = model_at(project, path) {
            return Some(vec![id]);
        }
        let is_deleted = !path.exists() && project.packages.iter().any(|package| path.starts_with(&package.root));
        let now = || SourceFile::read(path, limits::YAML_FILE_BYTES).map(|file| file.text).unwrap_or_default();
        if PROJECT_WIDE.iter().any(|name| path.ends_with(name)) {
            let is_ours = path.parent().is_some_and(|folder| root.starts_with(folder));
            return (!is_ours || yaml::parse(&self.before) == yaml::parse(&now())).then(Vec::new);
        }
        if is_sql(path) && (is_deleted || project.macros.files.iter().any(|file| file.source.path == *path)) {
            return callers_of(project, differing(macros_in(&self.before), macros_in(&now())));
        }
        if has_extension(path, &["yml", "yaml"])
            && (is_deleted || project.properties.files().any(|file| file.path == *path))
        {
            let entries = differing(entries_in(&self.before), entries_in(&now()));
            return Some(entries.iter().flat_map(|name| described_by(project, name)).collect());
        }
        Some(Vec::new())
    }
}

fn model_at(project: &Project, path: &Path) -> Option<ModelId> {
    project.model_ids().find(|id| project.model(*id).path.as_os_str() == path.as_os_str())
}

/// The names of the items that only one of the two lists has as they are.
fn differing<T: PartialEq>(before: Vec<(String, T)>, after: Vec<(String, T)>) -> Vec<String> {
    let gone = before.iter().filter(|item| !after.contains(item));
    let new = after.iter().filter(|item| !before.contains(item));
    gone.chain(new).map(|(name, _)| name.clone()).collect()
}

/// Each macro's text, by the name that it is called by.
fn macros_in(text: &str) -> Vec<(String, String)> {
    let mut macros = Vec::new();
    for definition in cut_macros(text) {
        let dispatched = definition.name.split_once("__").map(|(_, name)| name);
        let names = dispatched.into_iter().chain([definition.name.as_str()]);
        macros.extend(names.map(|name| (name.to_owned(), definition.range.of(text).replace('\r', ""))));
    }
    macros
}

/// Each entry of a properties file, by the name of its model, seed, snapshot or source table.
fn entries_in(text: &str) -> Vec<(String, Json)> {
    let document = yaml::parse(text).unwrap_or_default();
    let mut entries = Vec::new();
    for entry in ["models", "seeds", "snapshots"].iter().flat_map(|kind| yaml::list(&document[kind])) {
        let files = yaml::list(&entry["versions"]).iter().filter_map(|version| version.get("defined_in"));
        entries.extend(files.chain([&entry["name"]]).map(|name| (yaml::text(name), entry.clone())));
    }
    for source in yaml::list(&document["sources"]) {
        let shared = || source.as_object().into_iter().flatten().filter(|(key, _)| *key != "tables");
        let entry = |table: &Json| shared().map(|(_, value)| value).chain([table]).cloned().collect();
        entries.extend(yaml::list(&source["tables"]).iter().map(|table| (yaml::text(&table["name"]), entry(table))));
    }
    entries
}

/// `orders` for `orders_v2`.
fn unversioned(name: &str) -> &str {
    let parts = name.rsplit_once("_v").filter(|(_, version)| version.starts_with(|c: char| c.is_ascii_digit()));
    parts.map_or(name, |(base, _)| base)
}

/// The models of this name, or those that read the table of this name.
fn described_by(project: &Project, name: &str) -> Vec<ModelId> {
    let is_named = |own: &str| own.eq_ignore_ascii_case(name) || unversioned(own).eq_ignore_ascii_case(name);
    let named: Vec<ModelId> = project.model_ids().filter(|id| is_named(&project.model(*id).name)).collect();
    if named.is_empty() && !name.is_empty() { users_of(project, name) } else { named }
}

/// The models with the word in their Jinja, or in a macro that they call.
fn users_of(project: &Project, word: &str) -> Vec<ModelId> {
    let words = project.macros_with(word).into_iter().chain([word.to_owned()]);
    words.flat_map(|word| project.mentions().models_with(&word)).copied().collect()
}

/// Nothing if `dbt_project.yml` gives one of the macros to models, as a hook or a config.
fn callers_of(project: &Project, macros: Vec<String>) -> Option<Vec<ModelId>> {
    let configs = project.root().manifest["models"].to_string();
    let names: FxHashSet<String> = macros.iter().flat_map(|name| project.macros_with(name)).collect();
    let mut callers = Vec::new();
    for name in names.iter().chain(&macros) {
        if has_word(&configs, name) {
            return None;
        }
        callers.extend(project.mentions().models_with(name));
        for file in project.properties.files().filter(|file| has_word(&file.text, name)) {
            let hooked = entries_in(&file.text)
                .into_iter()
                .filter(|(_, entry)| entry.get("config").is_some_and(|config| has_word(&config.to_string(), name)));
            callers.extend(hooked.flat_map(|(model, _)| described_by(project, &model)));
        }
    }
    Some(callers)
}
