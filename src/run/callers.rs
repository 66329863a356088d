//! Who may call a macro, and whether an edit of it changes what a model runs.

use super::Run;
use crate::edit::{Edit, apply};
use crate::jinja::{FileId, Site, Template, named_argument};
use crate::model::{Hook, Mode, Model, hooks};
use crate::project::{self, MacroFile, ModelId, Project};
use crate::source::{SourceFile, has_word, shown};

/// A macro's file, and its place there.
pub type Macro = (FileId, usize);

/// A model with more outcomes of its Jinja conditions than this is taken to be changed.
const MOST_OUTCOMES: usize = 64;

impl Run<'_> {
    /// The project's models that may call a macro, or else what other thing may.
    pub(super) fn callers(&self, (file, place): Macro) -> Result<Vec<ModelId>, String> {
        let (project, file) = (self.project, self.project.macros.file(file).ok_or("it is in no file")?);
        if self.excluded_files.contains(&&*file.source.path) {
            return Err(format!("{} is excluded", shown(&file.source.path)));
        }
        let name = &file.definitions[place].name;
        let names_in = |project: &Project| {
            let own = std::iter::once(name.as_str()).chain(name.split_once("__").map(|(_, dispatched)| dispatched));
            own.flat_map(|name| project.macros_with(name).into_iter().chain([name.to_owned()])).collect::<Vec<_>>()
        };
        let models_in = |project: &Project| {
            names_in(project).iter().flat_map(|name| project.mentions().models_with(name).to_vec()).collect::<Vec<_>>()
        };
        let (root, names) = (&project.root().root, names_in(project));
        let manifest = SourceFile { path: root.join("dbt_project.yml"), text: project.root().manifest.to_string() };
        // A macro's own documentation is no call.
        let calls_it = |other: &&SourceFile| {
            crate::jinja::tags(&other.text)
                .any(|tag| names.iter().any(|name| has_word(tag.range.of(&other.text), name)))
        };
        let mut others = project.other_sql().iter().chain(project.properties.files()).chain([&manifest]);
        let mut models = models_in(project);
        models.sort_unstable();
        models.dedup();
        let in_package = models.iter().map(|id| project.model(*id)).find(|model| model.package != 0);
        let in_neighbour = |other: Project| {
            other.macros.files.iter().find(|theirs| theirs.source.path == file.source.path)?;
            models_in(&other).iter().map(|id| other.model(*id).path.clone()).find(|path| !path.starts_with(root))
        };
        let neighbours = project::discover(&[self.boundary.to_owned()])
            .map_err(|_| "the repository's other projects cannot be listed")?;
        let mut neighbours = (neighbours.into_iter().filter(|found| found.root != *root))
            .filter_map(|found| Project::load(&found.root, project.variables.clone()).ok());
        let stranger =
            others.find(calls_it).map(|other| other.path.clone()).or(in_package.map(|model| model.path.clone()));
        match stranger.or_else(|| neighbours.find_map(in_neighbour)) {
            Some(path) => Err(format!("{}, which cannot be fixed with it, may call it too", shown(&path))),
            None => Ok(models),
        }
    }
}

/// Whether a model with this text may run other SQL once a macro has the edit, under any outcome of its conditions.
pub fn is_changed_by(run: &Run, id: ModelId, text: &str, file: FileId, edit: &Edit) -> bool {
    let is_same = || {
        let (old, template) = (run.project.macros.file(file)?, Template::parse(text).ok()?);
        let source = SourceFile {
            path: old.source.path.clone(),
            text: apply(&old.source.text, std::slice::from_ref(edit)).ok()?,
        };
        let edited = [(file, MacroFile::new(source, old.owner))];
        // A table whose materialization Jinja chooses may be incremental in another run.
        let is_chosen = named_argument(text, "config", |name| name == "materialized")
            .is_some_and(|found| found.value.of(text).contains('('))
            || run.project.root().manifest.to_string().contains(r#"materialized":"{"#);
        run.warehouses.iter().try_for_each(|warehouse| {
            let model = Model::new(run.project, id, warehouse);
            runs_alike([model, Model { edited_macros: &edited, ..model }], &template, is_chosen)
        })
    };
    run.project.model(id).source().is_err() || is_same().is_none()
}

/// Nothing if the two differ, or cannot be compared.
fn runs_alike(models: [Model; 2], template: &Template, is_chosen: bool) -> Option<()> {
    let (mut waiting, mut seen) = (vec![[Vec::new(), Vec::new()]], Vec::new());
    for _ in 0..MOST_OUTCOMES {
        let Some(flipped) = waiting.pop() else { return Some(()) };
        let ((old, old_sites), (new, new_sites)) =
            match [0, 1].map(|side| statements(models[side], template, &flipped[side], is_chosen)) {
                [Some(old), Some(new)] => (old, new),
                // An outcome in which Jinja fails is none that a real run has.
                [None, None] if !flipped[0].is_empty() => continue,
                _ => return None,
            };
        (old == new && old_sites.len() == new_sites.len()).then_some(())?;
        for (old, new) in old_sites.into_iter().zip(new_sites) {
            if !seen.contains(&old) {
                seen.push(old);
                waiting.push([[&flipped[0][..], &[old]].concat(), [&flipped[1][..], &[new]].concat()]);
            }
        }
    }
    None
}

/// All that a model sends to the warehouse, without whitespace, and the conditions that it meets.
fn statements(model: Model, template: &Template, flipped: &[Site], is_chosen: bool) -> Option<(String, Vec<Site>)> {
    let config = model.configure(template, model.inherited_config().ok()?, flipped).ok()?.config;
    let is_plain = ["table", "view", "ephemeral", ""].contains(&config.text("materialized"));
    let is_never_incremental = is_plain && !is_chosen && !config.has_yaml_conditions && config.doubt("**").is_none();
    let (mut texts, mut sites) = (Vec::new(), Vec::new());
    for mode in [Mode::FullRefresh, Mode::Incremental].into_iter().take(if is_never_incremental { 1 } else { 2 }) {
        let evaluation = model.evaluate(template, &config, mode, flipped).ok()?;
        texts.extend(evaluation.queries.into_iter().chain([evaluation.sql]).map(|text| text.string));
        sites.extend(evaluation.sites);
    }
    texts.extend(config.keys().map(|key| config.get(key).to_string()));
    texts.extend(hooks(model, &config).into_iter().map(|(Hook::Sql(text) | Hook::Failed(text))| text));
    Some((texts.iter().flat_map(|text| text.split_whitespace()).collect(), sites))
}
