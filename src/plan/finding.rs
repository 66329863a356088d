//! A defect in a model.

use super::{Hold, Rule};
use crate::source::SourceRange;
use crate::sql::Span;

/// How far a finding's fix can be trusted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Grade {
    /// It keeps the rows of a full refresh, converges, and runs on the existing table. `fix` applies it.
    Safe,
    /// It does so if a stated fact is true, or it is costly and may be needless. `--unsafe-fixes` applies it.
    Unsafe,
    None,
}

impl Grade {
    pub fn name(self) -> &'static str {
        match self {
            Self::Safe => "safe",
            Self::Unsafe => "unsafe",
            Self::None => "none",
        }
    }
}

/// Ordered from the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    /// Ordinary runs give wrong rows.
    Error,
    /// Rows are wrong once one is repeated, late or changed, or a run is missed.
    Warning,
    /// It takes an unusual event, or nothing speaks for it.
    Note,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Note => "note",
        }
    }
}

/// What is known of a model as a whole.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    /// It has an error or a warning.
    Defective,
    /// A step could not be followed.
    Undecided,
    /// Every obligation is met. Notes may remain.
    Idempotent,
}

impl Verdict {
    pub fn name(self) -> &'static str {
        match self {
            Self::Defective => "defective",
            Self::Undecided => "undecided",
            Self::Idempotent => "idempotent",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Anchor {
    /// In the incremental run's SQL.
    Sql(Span),
    /// A key of the model's config.
    Config(&'static str),
    Source(SourceRange),
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub rule: Rule,
    pub severity: Severity,
    /// Names the harm.
    pub message: String,
    /// Names the remedy.
    pub help: String,
    pub anchor: Anchor,
    /// Why it is not fixed.
    pub hold: Option<Hold>,
}

impl Finding {
    pub(super) fn new(rule: Rule, anchor: Anchor, message: impl Into<String>, help: impl Into<String>) -> Self {
        Self { rule, severity: rule.severity(), message: message.into(), help: help.into(), anchor, hold: None }
    }

    pub(super) fn with_severity(self, severity: Severity) -> Self {
        Self { severity, ..self }
    }

    /// One for which the tool has no rewrite, for this reason.
    pub fn by_hand(self, reason: &str) -> Self {
        Self { hold: Some(Hold::sure(super::Cause::ByHand, reason)), ..self }
    }
}
