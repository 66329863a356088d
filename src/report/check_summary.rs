//! The counts that open and close `check`.

use super::summary::none_incremental;
use super::{BAD, BOLD, Diagnostic, GOOD, WARNING, count};
use crate::plan::{Grade, Severity, Verdict};
use crate::run::Report;

/// `12 incremental models: 3 defective, 1 undecided, 8 idempotent.`
pub fn verdicts(report: &Report) -> String {
    let unanalysed = report.unanalysed().count();
    let part = |(verdict, style): (Verdict, anstyle::Style)| {
        let number = report.models.iter().filter(|model| model.verdict == verdict).count();
        let of_those =
            (verdict == Verdict::Undecided && unanalysed > 0).then(|| format!(" ({unanalysed} not analysed)"));
        (number > 0).then(|| format!("{style}{number} {}{style:#}{}", verdict.name(), of_those.unwrap_or_default()))
    };
    let all = [(Verdict::Defective, BAD), (Verdict::Undecided, WARNING), (Verdict::Idempotent, GOOD)];
    match all.into_iter().filter_map(part).collect::<Vec<_>>().join(", ") {
        none if none.is_empty() => none,
        parts => format!("{BOLD}{}{BOLD:#}: {parts}.\n", count(report.models.len(), "incremental model")),
    }
}

pub fn check_summary(report: &Report, found: &[Diagnostic], shows_notes: bool) -> String {
    if report.models.is_empty() {
        return none_incremental(report) + "\n";
    }
    let findings = || found.iter().filter(|found| found.finding.is_some());
    let of = |severity: Severity| findings().filter(|found| found.severity == severity).count();
    let graded = |grade| findings().filter(|found| found.severity != Severity::Note && found.grade() == grade).count();
    let mut out = match (of(Severity::Error), of(Severity::Warning)) {
        (0, 0) => format!("{GOOD}No errors or warnings.{GOOD:#}\n"),
        (errors, warnings) => format!(
            "{BOLD}{} and {}{BOLD:#}: {} with a safe fix (`dbt-idem fix`), {} with an unsafe one, {} with none.\n",
            count(errors, "error"),
            count(warnings, "warning"),
            graded(Grade::Safe),
            graded(Grade::Unsafe),
            graded(Grade::None)
        ),
    };
    let (notes, comments) = (of(Severity::Note), found.iter().filter(|found| found.is_comment()).count());
    let on_request = if shows_notes { "" } else { ", which --notes shows" };
    out.extend((notes > 0).then(|| format!("{}{on_request}.\n", count(notes, "note"))));
    out.extend((comments > 0).then(|| format!("{} to correct or remove.\n", count(comments, "suppression comment"))));
    out.extend(hidden(report));
    out
}

pub(super) fn hidden(report: &Report) -> Option<String> {
    let hidden: usize = report.models.iter().map(|model| model.accepted.len()).sum();
    (hidden > 0).then(|| format!("The baseline hides {}; --no-baseline leaves it aside.\n", count(hidden, "finding")))
}
