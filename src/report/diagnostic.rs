//! All that `check` reports, as one type. The formats for CI are made from it.

use crate::plan::{Cause, Grade, Rule, Severity, Verdict};
use crate::project::repository_root;
use crate::run::{self, Change, ModelReport, NOT_ANALYSED, Origin, Report, Reported, UNDECIDED};
use crate::source::{SourceRange, line_and_column, relative, shown};
use std::path::Path;

#[derive(Clone, Copy)]
pub struct Diagnostic<'r> {
    pub model: &'r ModelReport,
    /// A rule's name, `undecided`, `not-analysed`, or the fault of a suppression comment.
    pub code: &'static str,
    pub severity: Severity,
    pub message: &'r str,
    pub help: &'r str,
    pub range: SourceRange,
    pub finding: Option<&'r Reported>,
    /// It is the worst that the model's plan fixes. A plan is offered once, so that it is applied once.
    pub carries_fix: bool,
}

/// All but those that the baseline lists.
pub fn diagnostics(report: &Report) -> Vec<Diagnostic<'_>> {
    report
        .models
        .iter()
        .flat_map(Diagnostic::all_of)
        .filter(|found| !found.model.accepted.contains(&found.code))
        .collect()
}

/// The diagnostics of each model.
pub fn by_model<'d, 'r>(found: &'d [Diagnostic<'r>]) -> impl Iterator<Item = &'d [Diagnostic<'r>]> {
    found.chunk_by(|a, b| std::ptr::eq(a.model, b.model))
}

impl<'r> Diagnostic<'r> {
    fn all_of(model: &'r ModelReport) -> Vec<Self> {
        let severity = Severity::Warning;
        let plain = |code, message, help, range| Self {
            model,
            code,
            severity,
            message,
            help,
            range,
            finding: None,
            carries_fix: false,
        };
        let worst_fixed = model.fixed().min_by_key(|finding| finding.severity);
        let findings = model.findings.iter().map(|finding| Self {
            severity: finding.severity,
            finding: Some(finding),
            carries_fix: worst_fixed.is_some_and(|worst| std::ptr::eq(worst, finding)),
            ..plain(finding.rule.name(), &finding.message, &finding.help, finding.range)
        });
        let help = "nothing is known about this model, so check it by hand";
        let unanalysed =
            model.unanalysed.iter().map(|why| plain(NOT_ANALYSED, &why.cause, help, SourceRange::empty(why.offset)));
        let open = model.open.iter().filter(|_| model.verdict == Verdict::Undecided && model.unanalysed.is_none());
        let open = open
            .map(|open| Self { severity: Severity::Note, ..plain(UNDECIDED, &open.reason, &open.help, open.range) });
        let comments = model.bad_suppressions.iter().map(|bad| plain(bad.code, &bad.message, &bad.help, bad.range));
        findings.chain(unanalysed).chain(open).chain(comments).collect()
    }

    /// It says that the tool could not judge the model, and not that something is wrong.
    pub fn is_open(&self) -> bool {
        matches!(self.code, UNDECIDED | NOT_ANALYSED)
    }

    /// It is about a suppression comment.
    pub fn is_comment(&self) -> bool {
        self.finding.is_none() && !self.is_open()
    }

    /// The macro that it comes from.
    pub fn origin(&self) -> Option<&'r Origin> {
        let (_, origin) = self.model.origins.iter().find(|(offset, _)| *offset == self.range.start)?;
        Some(origin).filter(|origin| self.is_open() || self.finding.is_some() && matches!(origin, Origin::Macro { .. }))
    }

    /// Errors come first, and the models that could not be judged last.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.is_open(), self.severity)
    }

    pub fn grade(&self) -> Grade {
        self.finding.map_or(Grade::None, |finding| finding.grade)
    }

    pub fn path(&self) -> String {
        repository_path(&self.model.source.path)
    }

    /// The line and the column, in characters, of its start and of its end.
    pub fn span(&self) -> [(usize, usize); 2] {
        [self.range.start, self.range.end].map(|offset| line_and_column(&self.model.source.text, offset))
    }

    /// The same for as long as the file has this kind of finding, wherever its lines move.
    pub fn fingerprint(&self) -> String {
        let detail = if self.finding.is_some() || self.code == UNDECIDED { "" } else { self.message };
        fingerprint(&format!("{}\n{}\n{detail}", self.path(), self.code))
    }

    /// What follows the message: the remedy, and why there is no safe fix. Each is a label and its text.
    pub fn notes(&self) -> Vec<(&'static str, String)> {
        [("help", self.help.to_owned())].into_iter().chain(self.finding.into_iter().flat_map(fix_notes)).collect()
    }

    /// The message and its notes, a line each.
    pub fn full_text(&self) -> String {
        self.notes().iter().fold(self.message.to_owned(), |text, (label, note)| format!("{text}\n{label}: {note}"))
    }

    /// Its model's whole plan, where that changes the model's file alone and depends on no other model's.
    pub fn standalone_change(&self) -> Option<Change> {
        let fix = self.model.fix.as_ref().filter(|fix| self.carries_fix && fix.macros.is_empty())?;
        let [change] = <[Change; 1]>::try_from(run::changes([fix]).ok()?).ok()?;
        Some(change).filter(|change| change.before.path == self.model.source.path)
    }
}

/// That a finding's fix is safe, or why it is not. Each is a label and its text.
pub(super) fn fix_notes(finding: &Reported) -> Vec<(&'static str, String)> {
    match &finding.hold {
        None => vec![("fix", "safe; `dbt-idem fix` applies it".to_owned())],
        Some(hold) if hold.cause == Cause::ByHand => vec![("no fix", hold.reason.clone())],
        Some(hold) => vec![
            (if finding.grade == Grade::Unsafe { "unsafe fix" } else { "no fix" }, hold.to_string()),
            ("to release it", hold.release().to_owned()),
        ],
    }
}

/// Whether the model's fix is for a defect that made duplicates, which stay in its table.
pub fn leaves_duplicates(model: &ModelReport) -> bool {
    model.findings.iter().any(|found| found.is_fixed && matches!(found.rule, Rule::MissingDedup | Rule::NullableKey))
}

/// A path from the root of its repository, as forges want it. Outside one, from the working directory.
pub fn repository_path(path: &Path) -> String {
    repository_root(path).map_or_else(|| shown(path), |root| relative(path, root))
}

/// A hash that is the same in every release and on every machine.
pub fn fingerprint(text: &str) -> String {
    git2::Oid::hash_object(git2::ObjectType::Blob, text.as_bytes()).map(|hash| hash.to_string()).unwrap_or_default()
}
