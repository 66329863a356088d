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
use crate::plan::Severity;
use crate::report::{self, Diagnostic, by_model, fingerprint};
use crate::run::{self, BaselineChoice, Changed, Options, Report};
use crate::temporary::while_intact;
use git2::Oid;
use std::collections::BTreeSet;

/// What is reported besides the errors and warnings that a change brings in or touches.
#[derive(Clone, Copy)]
pub struct Wanted {
    pub old: bool,
    pub notes: bool,
}

pub struct Review {
    pub report: Report,
    wanted: Wanted,
    diff: ShownDiff,
    /// The file and the code of each diagnostic that the base has too, on lines that the change leaves alone.
    inherited: BTreeSet<(String, &'static str)>,
    /// Tells this job's comments from those of a job for other models.
    scope: String,
    /// The report's paths are from its top.
    export: Export,
}

impl Review {
    pub fn of(repository: &Repository, base: Oid, head: Oid, options: &Options, wanted: Wanted) -> Result<Self> {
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
        let mut review = Self { report, wanted, diff, inherited: BTreeSet::new(), scope, export };
        if !wanted.old {
            review.inherited = review.found_at(repository, base, options)?;
        }
        // What was read while an interruption removed the files must not be posted.
        while_intact(|| Ok(review))
    }

    /// What is to be reported. A fix is a whole, so all that it is for comes along with a finding that it fixes.
    pub fn diagnostics(&self) -> Vec<Diagnostic<'_>> {
        let is_due = |found: &Diagnostic| {
            (self.wanted.notes || found.severity != Severity::Note)
                && !self.inherited.contains(&(found.path(), found.code))
        };
        let is_fixed = |found: &Diagnostic| found.finding.is_some_and(|finding| finding.is_fixed);
        let mut due = Vec::new();
        for found in by_model(&report::diagnostics(&self.report)) {
            let offers_fix = found.iter().any(|found| is_due(found) && is_fixed(found));
            due.extend(found.iter().filter(|found| is_due(found) || offers_fix && is_fixed(found)));
        }
        due
    }

    /// The diagnostics on untouched lines that an older commit has too.
    fn found_at(
        &mut self,
        repository: &Repository,
        base: Oid,
        options: &Options,
    ) -> Result<BTreeSet<(String, &'static str)>> {
        let untouched = |found: Diagnostic| {
            let (name, [(first, _), (last, _)]) = (found.path(), found.span());
            let old_name = match self.diff.files.get(&name) {
                Some(file) => (!file.touches(first, last)).then(|| file.old_name.clone())?,
                None => name.clone(),
            };
            Some((old_name, name, found.code))
        };
        let unedited: Vec<_> = self.diagnostics().into_iter().filter_map(untouched).collect();
        if unedited.is_empty() {
            return Ok(BTreeSet::new());
        }
        self.export.switch(repository, base)?;
        let paths: BTreeSet<_> = unedited.iter().map(|(old, ..)| self.export.root.join(old)).collect();
        let paths = paths.into_iter().filter(|path| path.exists()).collect();
        // Where the base cannot be read, all is new.
        let before =
            run::examine(&Options { paths, baseline: BaselineChoice::None, ..options.clone() }).unwrap_or_default();
        let before: BTreeSet<_> = report::diagnostics(&before).iter().map(|found| (found.path(), found.code)).collect();
        let kept = unedited.into_iter().filter(|(old, _, code)| before.contains(&(old.clone(), *code)));
        Ok(kept.map(|(_, name, code)| (name, code)).collect())
    }
}
