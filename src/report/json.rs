//! `--format json`, a stable interface that `docs/json.md` describes.

use crate::edit::{Edit, FileEdits};
use crate::plan::Rule;
use crate::run::{FactLine, ModelReport, Report, Reported};
use crate::source::{SourceRange, line_and_column, shown};
use rayon::prelude::*;
use serde_json::{Value, json};

pub fn json(report: &Report) -> String {
    document("models", report.models.par_iter().map(model).collect())
}

/// For `explain`.
pub fn json_of_rules(rules: &[Rule]) -> String {
    let rule = |rule: &Rule| json!({"name": rule.name(), "severity": rule.severity().name(), "summary": rule.summary(), "page": rule.page()});
    document("rules", rules.iter().map(rule).collect())
}

fn document(key: &str, items: Vec<Value>) -> String {
    format!("{:#}\n", json!({"version": 1, key: items}))
}

/// The fields of two objects, in order.
fn joined(mut first: Value, second: Value) -> Value {
    if let (Value::Object(first), Value::Object(second)) = (&mut first, second) {
        first.extend(second);
    }
    first
}

fn place(text: &str, range: SourceRange) -> Value {
    let [(line, column), (end_line, end_column)] = [range.start, range.end].map(|offset| line_and_column(text, offset));
    json!({"line": line, "column": column, "end_line": end_line, "end_column": end_column})
}

fn model(model: &ModelReport) -> Value {
    let text = &model.source.text;
    let error = model.unanalysed.as_ref().map(|unanalysed| {
        let (line, column) = line_and_column(text, unanalysed.offset);
        json!({"message": unanalysed.cause, "line": line, "column": column})
    });
    let open = model
        .open
        .as_ref()
        .map(|open| joined(json!({"message": open.reason, "help": open.help}), place(text, open.range)));
    let known = json!({
        "name": model.name,
        "path": shown(&model.source.path),
        "project": shown(&model.project),
        "warehouse": model.warehouse,
        "strategy": model.strategy,
        "unique_key": model.unique_key,
        "verdict": model.verdict.name(),
        "undecided": open,
        "analysed": model.unanalysed.is_none(),
        "error": error,
        "findings": model.findings.iter().map(|found| finding(text, found)).collect::<Value>(),
        "edits": model.fix.iter().flat_map(|fix| &fix.files).flat_map(edits).collect::<Value>(),
    });
    let Some(explanation) = model.explanation.as_ref().filter(|_| model.unanalysed.is_none()) else { return known };
    let fact = |fact: &FactLine| json!({"claim": fact.claim, "status": fact.status.name(), "evidence": fact.evidence, "line": fact.line});
    let facts: Value = explanation.facts.iter().map(fact).collect();
    joined(known, json!({"filters": explanation.filters, "order": explanation.order, "facts": facts}))
}

fn finding(text: &str, finding: &Reported) -> Value {
    let what = json!({
        "rule": finding.rule.name(),
        "severity": finding.severity.name(),
        "message": finding.message,
        "help": finding.help,
    });
    let fix = json!({
        "fix": finding.grade.name(),
        "held_back": finding.hold.as_ref().map(ToString::to_string),
        "release": finding.hold.as_ref().map(|hold| hold.release()),
    });
    joined(joined(what, place(text, finding.range)), fix)
}

/// In the order of the file.
fn edits(file: &FileEdits) -> Vec<Value> {
    let edit = |Edit { range, text }: Edit| {
        let what =
            json!({"path": shown(&file.file.path), "creates": file.is_new, "start": range.start, "end": range.end});
        joined(joined(what, place(&file.file.text, range)), json!({"text": text}))
    };
    crate::edit::sorted(file.edits.clone()).unwrap_or_default().into_iter().map(edit).collect()
}
