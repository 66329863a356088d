//! Reviews a pull request: finds what it gets wrong, writes the comments, and brings the forge's in line with them.
//!
//! The head commit is analysed from git's objects, and not from the work tree, which in CI is often a merge with the
//! target branch. So lines and bytes are those that the forge has.

mod comments;
mod publish;

pub use comments::Comments;
pub use publish::{Published, publish};

use crate::error::Result;
use crate::git::{Export, Repository, ShownDiff};
use crate::report::{self, Diagnostic, fingerprint};
use crate::run::{self, Changed, Options, Report};
use crate::temporary::while_intact;
use git2::Oid;
use std::collections::BTreeSet;

pub struct Review {
    pub report: Report,
    diff: ShownDiff,
    /// The file and the code of each diagnostic that the base has too, in a model that is not edited.
    inherited: BTreeSet<(String, &'static str)>,
    /// Tells this job's comments from those of a job for other models.
    scope: String,
    /// The report's paths are from its top.
    export: Export,
}

impl Review {
    /// With `takes_all`, old findings in the affected models are reported too.
    pub fn of(repository: &Repository, base: Oid, head: Oid, options: &Options, takes_all: bool) -> Result<Self> {
        let export = Export::of(repository, head)?;
        let options = &Options { copied: Some(export.copied()), ..options.clone() };
        let mut diff = repository.shown_diff(base, head, &export.root)?;
        let changed = Some(Changed { files: std::mem::take(&mut diff.changed), reaches_downstream: true });
        let paths = options.paths.iter().map(|path| export.path_of(path)).collect::<Result<_>>()?;
        let mut report = run::examine(&Options { paths, changed, ..options.clone() })
            .map_err(|error| export.restate_error(error))?;
        report.reword(|text| export.restate(text));
        let names = options.paths.iter().map(|path| repository.name_of(path)).collect::<Result<Vec<_>>>()?;
        let mut scope = fingerprint(&[&names[..], &options.select].concat().join("\n"));
        scope.truncate(8);
        let mut review = Self { report, diff, inherited: BTreeSet::new(), scope, export };
        if !takes_all {
            review.inherited = review.found_at(repository, base, options)?;
        }
        // What was read while an interruption removed the files must not be posted.
        while_intact(|| Ok(review))
    }

    /// What is to be reported.
    pub fn diagnostics(&self) -> Vec<Diagnostic<'_>> {
        let mut all = report::diagnostics(&self.report);
        all.retain(|found| !self.inherited.contains(&(found.path(), found.code)));
        all
    }

    /// The diagnostics of unedited models that an older commit has too.
    fn found_at(
        &mut self,
        repository: &Repository,
        base: Oid,
        options: &Options,
    ) -> Result<BTreeSet<(String, &'static str)>> {
        let old_name = |name: &String| match self.diff.files.get(name) {
            Some(file) => (!file.is_edited).then(|| file.old_name.clone()),
            None => Some(name.clone()),
        };
        let found = self.diagnostics().into_iter().map(|found| (found.path(), found.code));
        let unedited: Vec<_> = found.filter_map(|(name, code)| Some((old_name(&name)?, name, code))).collect();
        if unedited.is_empty() {
            return Ok(BTreeSet::new());
        }
        self.export.switch(repository, base)?;
        let paths: BTreeSet<_> = unedited.iter().map(|(old, ..)| self.export.root.join(old)).collect();
        let paths = paths.into_iter().filter(|path| path.exists()).collect();
        // Where the base cannot be read, all is new.
        let before = run::examine(&Options { paths, ..options.clone() }).unwrap_or_default();
        let before: BTreeSet<_> = report::diagnostics(&before).iter().map(|found| (found.path(), found.code)).collect();
        let kept = unedited.into_iter().filter(|(old, _, code)| before.contains(&(old.clone(), *code)));
        Ok(kept.map(|(_, name, code)| (name, code)).collect())
    }
}
