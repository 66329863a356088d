//! Models that are one file, through symbolic links. It is edited only if all of them need the same edit.

use super::{ModelReport, Report};
use crate::plan::Cause;
use crate::project::Project;
use crate::source::{real_path, shown};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// The models of each file that a link leads to.
#[derive(Default)]
pub(super) struct Links(BTreeMap<PathBuf, BTreeSet<PathBuf>>);

impl Links {
    pub fn add(&mut self, project: &Project) {
        for link in project.models.iter().filter(|model| model.path.is_symlink()) {
            let real = real_path(&link.path);
            let target = project.models.iter().find(|model| model.path == real);
            self.0.entry(real).or_default().extend(target.into_iter().chain([link]).map(|model| model.path.clone()));
        }
    }

    pub fn hold_back_disputed(mut self, report: &mut Report) {
        for model in &report.models {
            self.0.get_mut(&model.source.path).map(|models| models.insert(model.source.path.clone()));
        }
        let edits = |path: &PathBuf| {
            let fix = report.models.iter().find(|model| model.source.path == *path)?.fix.as_ref()?;
            fix.files.iter().find(|file| file.file.path == *path).map(|file| &file.edits)
        };
        let mut disputed = BTreeMap::new();
        for models in self.0.values() {
            for path in models.iter().filter(|path| edits(path).is_some()) {
                let other = models.iter().find(|other| edits(other) != edits(path));
                disputed.extend(other.map(|other| (path.clone(), shown(other))));
            }
        }
        let reason = |model: &ModelReport| {
            let other = disputed.get(&model.source.path)?;
            Some(format!("`{other}` is the same file, and is not selected or needs another edit"))
        };
        if !disputed.is_empty() {
            report.hold_back_tied(Cause::Unwritable, reason);
        }
    }
}
