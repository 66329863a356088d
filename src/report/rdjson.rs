//! reviewdog's diagnostic format.

use super::Diagnostic;
use crate::plan::Severity;
use crate::source::{SourceRange, line_and_column, line_start, shown};
use serde_json::{Value, json};

pub fn rdjson(diagnostics: &[Diagnostic]) -> String {
    let diagnostics: Value = diagnostics.iter().map(diagnostic).collect();
    format!("{:#}\n", json!({"source": {"name": "dbt-idem"}, "severity": "WARNING", "diagnostics": diagnostics}))
}

fn diagnostic(found: &Diagnostic) -> Value {
    let source = &found.model.source;
    let suggestion = found.standalone_change().map(|change| change.replacement());
    let suggestion = suggestion.map(|new| json!({"range": range(&source.text, new.range), "text": new.text}));
    json!({
        "message": found.full_text(),
        "location": {"path": shown(&source.path), "range": range(&source.text, found.range)},
        "severity": if found.severity == Severity::Note { "INFO".to_owned() } else { found.severity.name().to_uppercase() },
        "code": {"value": found.code},
        "suggestions": Vec::from_iter(suggestion),
    })
}

/// Columns count bytes.
fn range(text: &str, range: SourceRange) -> Value {
    let position = |offset: usize| {
        let offset = text.floor_char_boundary(offset);
        json!({"line": line_and_column(text, offset).0, "column": offset - line_start(text, offset) + 1})
    };
    json!({"start": position(range.start), "end": position(range.end)})
}
