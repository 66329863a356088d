//! What a run found. Every output format is made from these types.

use super::Explanation;
use crate::edit::FileEdits;
use crate::jinja::FileId;
use crate::plan::{Cause, Grade, Hold, Rule, Severity, Verdict};
use crate::project::{Lookback, ModelId};
use crate::source::{SourceFile, SourceRange};
use std::path::PathBuf;
use std::sync::Arc;

#[derive(Debug, Default)]
pub struct Report {
    /// The incremental ones, in order of path.
    pub models: Vec<ModelReport>,
    /// How many models of any kind were selected.
    pub models_seen: usize,
    /// How many more were, and then excluded.
    pub models_excluded: usize,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct ModelReport {
    pub id: ModelId,
    pub name: String,
    /// Its text is empty if it cannot be read.
    pub source: Arc<SourceFile>,
    /// The folder of its `dbt_project.yml`.
    pub project: PathBuf,
    /// Several are joined with commas.
    pub warehouse: String,
    pub strategy: Option<String>,
    pub unique_key: Vec<String>,
    pub unanalysed: Option<Unanalysed>,
    /// It stays as it is when a baseline hides findings.
    pub verdict: Verdict,
    /// The first step that could not be followed. An undecided model has one, unless it is not analysed.
    pub open: Option<OpenStep>,
    pub findings: Vec<Reported>,
    pub bad_suppressions: Vec<super::BadSuppression>,
    /// What the baseline lists for it and hides: rules, `undecided` or `not-analysed`.
    pub accepted: Vec<&'static str>,
    /// For the offsets of its findings and open steps that lie in a macro's call, that macro.
    pub origins: Vec<(usize, super::Origin)>,
    /// What `fix` writes, with the options of this run.
    pub fix: Option<Fix>,
    pub explanation: Option<Explanation>,
    pub trial: Option<Box<super::Trial>>,
    /// What an audit saw of it, unless that has lapsed.
    pub observed: Option<Box<crate::project::Observed>>,
}

#[derive(Clone, Debug)]
pub struct Unanalysed {
    pub cause: String,
    pub offset: usize,
}

#[derive(Clone, Debug)]
pub struct OpenStep {
    /// What could not be followed.
    pub reason: String,
    /// What would settle it.
    pub help: String,
    /// In the model's file.
    pub range: SourceRange,
}

#[derive(Clone, Debug)]
pub struct Reported {
    pub rule: Rule,
    pub severity: Severity,
    /// Names the harm.
    pub message: String,
    /// Names the remedy.
    pub help: String,
    /// In the model's file.
    pub range: SourceRange,
    pub grade: Grade,
    /// Why its fix is not safe.
    pub hold: Option<Hold>,
    /// [`ModelReport::fix`] fixes it.
    pub is_fixed: bool,
}

/// A whole plan. No part of it is safe alone.
#[derive(Clone, Debug, Default)]
pub struct Fix {
    pub files: Vec<FileEdits>,
    /// The macros that it edits, each as its file and its place there. All their callers' fixes go together.
    pub macros: Vec<(FileId, usize)>,
    /// How far back each run will read.
    pub window: Option<Lookback>,
    /// Each run will read all history of the entities that have a row in the window.
    pub reads_entities: bool,
    /// The column that the table gains.
    pub new_column: Option<String>,
    /// The model's key changes.
    pub is_rekeyed: bool,
    /// It lists dbt_utils, which `dbt deps` must then install.
    pub adds_package: bool,
}

/// What a fix does for its model.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Achievement {
    /// No error or warning is left.
    Cured,
    /// Some are fixed, and some are left.
    Improved,
    /// It only lets a run fill an empty table.
    FloorOnly,
}

impl Report {
    /// Passes every message through a function.
    pub fn reword(&mut self, reworded: impl Fn(&str) -> String) {
        for model in &mut self.models {
            let texts = model.findings.iter_mut().flat_map(|finding| {
                let reason = finding.hold.as_mut().map(|hold| &mut hold.reason);
                [&mut finding.message, &mut finding.help].into_iter().chain(reason)
            });
            let cause = model.unanalysed.as_mut().map(|unanalysed| &mut unanalysed.cause);
            let open = model.open.iter_mut().flat_map(|open| [&mut open.reason, &mut open.help]);
            texts.chain(cause).chain(open).for_each(|text| *text = reworded(text));
        }
    }

    pub fn findings(&self) -> impl Iterator<Item = (&ModelReport, &Reported)> {
        self.models.iter().flat_map(|model| model.findings.iter().map(move |finding| (model, finding)))
    }

    pub fn fixes(&self) -> impl Iterator<Item = &Fix> {
        self.models.iter().filter_map(|model| model.fix.as_ref())
    }

    pub fn unanalysed(&self) -> impl Iterator<Item = (&ModelReport, &Unanalysed)> {
        self.models.iter().filter_map(|model| Some((model, model.unanalysed.as_ref()?)))
    }
}

impl ModelReport {
    /// The findings that its fix is for.
    pub fn fixed(&self) -> impl Iterator<Item = &Reported> {
        self.findings.iter().filter(|finding| finding.is_fixed)
    }

    /// The errors and warnings that its fix leaves.
    pub fn left(&self) -> impl Iterator<Item = &Reported> {
        self.findings.iter().filter(|finding| !finding.is_fixed && finding.severity != Severity::Note)
    }

    pub fn achievement(&self) -> Option<Achievement> {
        self.fix.as_ref().map(|_| match self.left().next() {
            _ if self.fixed().all(|finding| finding.rule == Rule::EmptyTarget) => Achievement::FloorOnly,
            Some(_) => Achievement::Improved,
            None => Achievement::Cured,
        })
    }

    /// Drops the fix.
    pub(crate) fn hold_back(&mut self, cause: Cause, reason: &str) {
        self.fix = None;
        for finding in self.findings.iter_mut().filter(|finding| finding.is_fixed) {
            (finding.grade, finding.is_fixed, finding.hold) = (Grade::None, false, Some(Hold::sure(cause, reason)));
        }
    }

    /// `path:line:column`, from the working directory.
    pub fn place(&self, offset: usize) -> String {
        let (line, column) = crate::source::line_and_column(&self.source.text, offset);
        format!("{}:{line}:{column}", crate::source::shown(&self.source.path))
    }
}
