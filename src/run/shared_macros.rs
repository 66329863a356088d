//! A macro is edited only if every caller in the repository needs that same edit.

use super::{ModelReport, Run};
use crate::edit::Edit;
use crate::error::Result;
use crate::jinja::FileId;
use crate::project::{self, ModelId, Project};
use crate::source::has_word;
use rayon::prelude::*;
use rustc_hash::{FxHashMap, FxHashSet};

type Macro = (FileId, usize);

impl Run<'_> {
    /// Brings in the callers that were not selected, or plans again without the macros on which callers disagree.
    pub(super) fn agree_on_macros(&self, reports: &mut Vec<ModelReport>, excluded: &FxHashSet<ModelId>) -> Result<()> {
        let edited = |report: &ModelReport| report.fix.iter().flat_map(|fix| fix.macros.clone()).collect::<Vec<_>>();
        let mut waiting: Vec<Macro> = reports.iter().flat_map(edited).collect();
        let mut known: FxHashMap<ModelId, Option<ModelReport>> = FxHashMap::default();
        let mut callers: FxHashMap<Macro, Option<Vec<ModelId>>> = FxHashMap::default();
        if !waiting.is_empty() {
            known.extend(reports.iter().map(|report| (report.id, Some(report.clone()))));
        }
        while let Some(edited_macro) = waiting.pop() {
            let found = callers.entry(edited_macro).or_insert_with(|| {
                self.callers(edited_macro).filter(|all| all.iter().all(|id| !excluded.contains(id)))
            });
            let new: Vec<ModelId> = found.iter().flatten().copied().filter(|id| !known.contains_key(id)).collect();
            let examined: Vec<Option<ModelReport>> =
                new.par_iter().map(|id| self.examine(*id, true)).collect::<Result<_>>()?;
            waiting.extend(examined.iter().flatten().flat_map(edited));
            known.extend(new.into_iter().zip(examined));
        }

        let edits_of = |id: &ModelId, edited_macro: Macro| Some(self.edits_in(known.get(id)?.as_ref()?, edited_macro));
        let is_agreed = |edited_macro: &Macro| {
            callers[edited_macro].as_ref().is_some_and(|all| {
                all.iter().all(|id| {
                    edits_of(id, *edited_macro)
                        .is_some_and(|edits| !edits.is_empty() && Some(edits) == edits_of(&all[0], *edited_macro))
                })
            })
        };
        let mut refused: FxHashSet<Macro> =
            callers.keys().copied().filter(|edited_macro| !is_agreed(edited_macro)).collect();
        // A plan is whole, so one that loses a macro loses its others too.
        while let Some(more) = known
            .values()
            .flatten()
            .map(edited)
            .find(|all| all.iter().any(|one| refused.contains(one)) && !all.iter().all(|one| refused.contains(one)))
        {
            refused.extend(more);
        }
        let loses_macro = |report: &ModelReport| edited(report).iter().any(|one| refused.contains(one));
        reports.par_iter_mut().filter(|report| loses_macro(report)).try_for_each(|report| {
            self.examine(report.id, false).map(|again| *report = again.unwrap_or_else(|| report.clone()))
        })?;
        let selected: FxHashSet<ModelId> = reports.iter().map(|report| report.id).collect();
        reports.extend(
            known
                .into_values()
                .flatten()
                .filter(|report| !selected.contains(&report.id) && !edited(report).is_empty() && !loses_macro(report)),
        );
        Ok(())
    }

    fn edits_in(&self, report: &ModelReport, (file, place): Macro) -> Vec<Edit> {
        let Some(file) = self.project.macros.file(file) else { return Vec::new() };
        let edits = report
            .fix
            .iter()
            .flat_map(|fix| &fix.files)
            .filter(|edits| edits.file.path == file.source.path)
            .flat_map(|edits| &edits.edits);
        edits.filter(|edit| file.definitions[place].range.contains(edit.range)).cloned().collect()
    }

    /// The models that may call a macro. Nothing if anything else may.
    fn callers(&self, (file, place): Macro) -> Option<Vec<ModelId>> {
        let (project, file) = (self.project, self.project.macros.file(file)?);
        let name = &file.definitions[place].name;
        let names_in = |project: &Project| {
            let own = std::iter::once(name.as_str()).chain(name.split_once("__").map(|(_, dispatched)| dispatched));
            own.flat_map(|name| project.macros_with(name).into_iter().chain([name.to_owned()])).collect::<Vec<_>>()
        };
        let models_in = |project: &Project| {
            names_in(project).iter().flat_map(|name| project.mentions().models_with(name).to_vec()).collect::<Vec<_>>()
        };
        let (names, manifest) = (names_in(project), project.root().manifest.to_string());
        // A macro's own documentation is no call.
        let is_called_in = |text: &str| {
            names.iter().any(|name| crate::jinja::tags(text).any(|tag| has_word(tag.range.of(text), name)))
        };
        let others = project.other_sql().iter().chain(project.properties.files()).map(|file| file.text.as_str());
        if others.chain([manifest.as_str()]).any(is_called_in) {
            return None;
        }
        let neighbours = project::discover(&[self.boundary.to_owned()])
            .ok()?
            .into_iter()
            .filter(|found| found.root != project.root().root);
        let mut neighbours = neighbours.filter_map(|found| Project::load(&found.root, project.variables.clone()).ok());
        let calls_it = |other: Project| {
            other.macros.files.iter().any(|theirs| theirs.source.path == file.source.path)
                && models_in(&other).iter().any(|id| !other.model(*id).path.starts_with(&project.root().root))
        };
        let mut models = models_in(project);
        models.sort_unstable();
        models.dedup();
        (!neighbours.any(calls_it) && models.iter().all(|id| project.model(*id).package == 0)).then_some(models)
    }
}
