//! GitLab's Code Quality report.

use super::Diagnostic;
use crate::plan::Severity;
use serde_json::{Value, json};

pub fn gitlab(diagnostics: &[Diagnostic]) -> String {
    format!("{:#}\n", diagnostics.iter().map(issue).collect::<Value>())
}

fn issue(found: &Diagnostic) -> Value {
    let [(begin, _), (end, _)] = found.span();
    let severity = match found.severity {
        Severity::Error => "critical",
        Severity::Warning if found.finding.is_some() => "major",
        Severity::Warning => "minor",
        Severity::Note => "info",
    };
    json!({
        "description": format!("{}; {}", found.message, found.help),
        "check_name": found.code,
        "fingerprint": found.fingerprint(),
        "severity": severity,
        "location": {"path": found.path(), "lines": {"begin": begin, "end": end}},
    })
}
