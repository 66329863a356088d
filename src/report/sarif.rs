//! SARIF 2.1.0.

use super::Diagnostic;
use crate::plan::Rule;
use crate::source::{SourceRange, line_and_column};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use std::collections::BTreeSet;

pub fn sarif(diagnostics: &[Diagnostic]) -> String {
    let rule = |rule: &Rule| {
        json!({
            "id": rule.name(),
            "shortDescription": {"text": rule.summary()},
            "defaultConfiguration": {"level": rule.severity().name()},
            "help": {"text": rule.page(), "markdown": rule.page()},
        })
    };
    let others: BTreeSet<&str> =
        diagnostics.iter().filter(|found| found.finding.is_none()).map(|found| found.code).collect();
    let rules: Value = Rule::ALL.iter().map(rule).chain(others.iter().map(|code| json!({"id": code}))).collect();
    let run = json!({
        "tool": {"driver": {"name": "dbt-idem", "version": env!("CARGO_PKG_VERSION"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": diagnostics.iter().map(result).collect::<Value>(),
    });
    let schema = "https://json.schemastore.org/sarif-2.1.0.json";
    format!("{:#}\n", json!({"$schema": schema, "version": "2.1.0", "runs": [run]}))
}

fn result(found: &Diagnostic) -> Value {
    let (text, artifact) = (&found.model.source.text, json!({"uri": uri(&found.path())}));
    let mut result = json!({
        "ruleId": found.code,
        "level": found.severity.name(),
        "properties": {"verdict": found.model.verdict.name()},
        // Brackets would start a link.
        "message": {"text": found.full_text().replace('[', "\\[").replace(']', "\\]")},
        "locations": [{"physicalLocation": {"artifactLocation": artifact, "region": region(text, found.range)}}],
        "partialFingerprints": {"dbtIdem/v1": found.fingerprint()},
    });
    if let Some(new) = found.standalone_change().map(|change| change.replacement()) {
        let replacement = json!({"deletedRegion": region(text, new.range), "insertedContent": {"text": new.text}});
        result["fixes"] = json!([{
            "description": {"text": format!("Apply every safe fix to `{}`", found.model.name)},
            "artifactChanges": [{"artifactLocation": artifact, "replacements": [replacement]}],
        }]);
    }
    result
}

fn region(text: &str, range: SourceRange) -> Value {
    let [(line, column), (end_line, end_column)] = [range.start, range.end].map(|at| line_and_column(text, at));
    json!({"startLine": line, "startColumn": column, "endLine": end_line, "endColumn": end_column})
}

fn uri(path: &str) -> String {
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(path, RESERVED).to_string()
}
