//! `check --format json`, a stable interface that `docs/json.md` describes.

use crate::run::{ModelReport, Report, Reported};
use crate::source::{line_and_column, shown};
use serde_json::{Value, json};

pub fn json(report: &Report) -> String {
    let models: Vec<Value> = report.models.iter().map(model).collect();
    format!("{:#}\n", json!({"version": 1, "models": models}))
}

fn model(model: &ModelReport) -> Value {
    let error = model.unanalysed.as_ref().map(|unanalysed| {
        let (line, column) = line_and_column(&model.source.text, unanalysed.offset);
        json!({"message": unanalysed.cause, "line": line, "column": column})
    });
    json!({
        "name": model.name,
        "path": shown(&model.source.path),
        "project": shown(&model.project),
        "warehouse": model.warehouse,
        "strategy": model.strategy,
        "unique_key": model.unique_key,
        "analysed": model.unanalysed.is_none(),
        "error": error,
        "findings": model.findings.iter().map(|found| finding(model, found)).collect::<Vec<_>>(),
    })
}

fn finding(model: &ModelReport, finding: &Reported) -> Value {
    let [(line, column), (end_line, end_column)] =
        [finding.range.start, finding.range.end].map(|offset| line_and_column(&model.source.text, offset));
    json!({
        "rule": finding.rule.name(),
        "message": finding.message,
        "help": finding.help,
        "line": line,
        "column": column,
        "end_line": end_line,
        "end_column": end_column,
        "fix": finding.grade.name(),
        "held_back": finding.hold.as_ref().map(ToString::to_string),
        "release": finding.hold.as_ref().map(|hold| hold.release()),
    })
}
