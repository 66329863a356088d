//! GitLab's Code Quality report.

use super::Diagnostic;
use serde_json::{Value, json};

pub fn gitlab(diagnostics: &[Diagnostic]) -> String {
    format!("{:#}\n", diagnostics.iter().map(issue).collect::<Value>())
}

fn issue(found: &Diagnostic) -> Value {
    let [(begin, _), (end, _)] = found.span();
    json!({
        "description": format!("{}; {}", found.message, found.help),
        "check_name": found.code,
        "fingerprint": found.fingerprint(),
        "severity": if found.finding.is_some() { "major" } else { "minor" },
        "location": {"path": found.path(), "lines": {"begin": begin, "end": end}},
    })
}
