//! One line for each diagnostic, and their counts.

use super::{BOLD, DIM, Diagnostic, style_of};
use crate::plan::{Grade, Severity};
use crate::source::shown;
use std::collections::BTreeMap;
use std::fmt::Write;

pub fn concise(diagnostics: &[Diagnostic]) -> String {
    lines(diagnostics, |found| shown(&found.model.source.path))
}

/// With paths from the top of the repository.
pub fn concise_from_top(diagnostics: &[Diagnostic]) -> String {
    lines(diagnostics, |found| found.path())
}

fn lines(diagnostics: &[Diagnostic], path_of: fn(&Diagnostic) -> String) -> String {
    let line = |found: &Diagnostic| {
        let [(line, column), _] = found.span();
        let (place, message) = (one_line(&format!("{}:{line}:{column}", path_of(found))), one_line(found.message));
        let help = if found.finding.is_none() { format!("; {}", one_line(found.help)) } else { String::new() };
        let fix = if found.grade() == Grade::None { String::new() } else { format!(" [{} fix]", found.grade().name()) };
        let (style, code, severity) = (style_of(found.severity), found.code, found.severity.name());
        format!("{BOLD}{place}{BOLD:#}: {style}{code}{style:#}: {message}{help} {DIM}[{severity}]{fix}{DIM:#}\n")
    };
    let mut worst_first = diagnostics.to_vec();
    worst_first.sort_by_key(Diagnostic::rank);
    worst_first.iter().map(line).collect()
}

/// Text from a model that can neither start a line of a CI log nor be a command within one.
pub fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ").replace("##[", "## [")
}

/// A table of how often each rule was found, the most frequent first.
pub fn statistics(diagnostics: &[Diagnostic]) -> String {
    let mut by_code = BTreeMap::<(&str, Severity), Vec<Grade>>::new();
    diagnostics.iter().for_each(|found| by_code.entry((found.code, found.severity)).or_default().push(found.grade()));
    let mut rows: Vec<_> = by_code.into_iter().collect();
    rows.sort_by_key(|(_, grades)| std::cmp::Reverse(grades.len()));
    let mut out = String::new();
    if !rows.is_empty() {
        _ = writeln!(out, "{BOLD}count  {:<24} safe fix  unsafe fix  no fix  severity{BOLD:#}", "rule");
    }
    for ((code, severity), grades) in rows {
        let [safe, risky, none] =
            [Grade::Safe, Grade::Unsafe, Grade::None].map(|grade| grades.iter().filter(|one| **one == grade).count());
        _ = writeln!(out, "{:>5}  {code:<24} {safe:>8}  {risky:>10}  {none:>6}  {}", grades.len(), severity.name());
    }
    out
}
