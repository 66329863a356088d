//! GitHub Actions' workflow commands, which become annotations.

use super::Diagnostic;
use crate::plan::Severity;

pub fn github(diagnostics: &[Diagnostic]) -> String {
    // GitHub shows only the first few of a step.
    let mut worst_first = diagnostics.to_vec();
    worst_first.sort_by_key(Diagnostic::rank);
    worst_first.iter().map(annotation).collect()
}

fn annotation(found: &Diagnostic) -> String {
    let [(line, column), (end_line, end_column)] = found.span();
    // GitHub takes columns only within one line.
    let columns = if line == end_line { format!(",col={column},endColumn={end_column}") } else { String::new() };
    format!(
        "::{} file={},line={line},endLine={end_line}{columns},title=dbt-idem ({})::{}\n",
        if found.severity == Severity::Note { "notice" } else { found.severity.name() },
        escaped(&found.path()).replace(':', "%3A").replace(',', "%2C"),
        found.code,
        escaped(&found.full_text())
    )
}

fn escaped(text: &str) -> String {
    text.replace('%', "%25").replace('\r', "%0D").replace('\n', "%0A")
}
