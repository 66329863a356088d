//! The verdicts, for people and for programs.

use super::{Check, Outcome, Verdict, Verified};
use crate::report::{BAD, BOLD, DIM, GOOD, WARNING, columns, count};

pub fn json(models: &[Verified]) -> String {
    format!("{:#}\n", serde_json::json!({"version": 1, "models": models}))
}

pub fn text(models: &[Verified]) -> String {
    let details: Vec<String> = models.iter().filter_map(details).collect();
    [table(models)].into_iter().chain(details).chain([summary(models)]).collect::<Vec<_>>().join("\n")
}

fn word(verdict: Verdict) -> String {
    match verdict {
        Verdict::Passed => format!("{GOOD}pass{GOOD:#}"),
        Verdict::Failed => format!("{BAD}FAIL{BAD:#}"),
        Verdict::Skipped => format!("{WARNING}skip{WARNING:#}"),
    }
}

fn heading(check: Check) -> String {
    check.name().replace('_', " ")
}

fn table(models: &[Verified]) -> String {
    let has_fixes = models.iter().any(|model| model.fixed.is_some());
    let checks = || Check::ALL.into_iter().filter(|check| has_fixes || !check.is_of_fix());
    let row = |model: &Verified| {
        let cell = |check: Check| {
            let outcomes = model.checks.iter().chain(model.fixed.iter().flatten()).filter(|one| one.check == check);
            outcomes.map(|outcome| word(outcome.verdict)).collect::<Vec<_>>().join(" -> ")
        };
        let rows = model.rows.map_or(String::new(), |rows| rows.to_string());
        [model.name.clone(), rows].into_iter().chain(checks().map(cell)).collect::<Vec<_>>()
    };
    let headings = ["model", "rows"].map(str::to_owned).into_iter().chain(checks().map(heading));
    columns(&Vec::from_iter(headings), models.iter().map(row).collect())
}

fn details(model: &Verified) -> Option<String> {
    let mut lines = Vec::new();
    let fixed = model.fixed.iter().map(|outcomes| ("fixed, ", outcomes));
    for (version, outcomes) in [("", &model.checks)].into_iter().chain(fixed) {
        let is_said = |outcome: &&Outcome| {
            !version.is_empty()
                && outcome.verdict != Verdict::Failed
                && model.checks.iter().any(|before| before.check == outcome.check && before.detail == outcome.detail)
        };
        let told: Vec<&Outcome> =
            outcomes.iter().filter(|outcome| outcome.detail.is_some() && !is_said(outcome)).collect();
        for alike in told.chunk_by(|a, b| a.verdict == Verdict::Skipped && a.detail == b.detail) {
            let checks = alike.iter().map(|outcome| heading(outcome.check)).collect::<Vec<_>>().join(", ");
            let detail = alike[0].detail.as_deref().unwrap_or_default();
            lines.push(format!("{} {version}{checks}: {detail}{}", word(alike[0].verdict), keys(alike[0])));
        }
    }
    if !model.stamps.is_empty() {
        lines
            .push(format!("note stamped by the run, so not compared with a full refresh: {}", model.stamps.join(", ")));
    }
    lines.extend(model.advice.iter().map(|advice| format!("note {advice}")));
    let body: String = lines.iter().map(|line| format!("  {line}\n")).collect();
    (!lines.is_empty()).then(|| format!("{BOLD}{}{BOLD:#} {DIM}{}{DIM:#}\n{body}", model.name, model.path))
}

/// ` (id = 1; 2)`. The values are data, so what could steer a terminal is left out.
fn keys(outcome: &Outcome) -> String {
    let Some(first) = outcome.keys.first() else { return String::new() };
    let value = |value: &serde_json::Value| {
        value.as_str().unwrap_or("NULL").chars().filter(|c| !c.is_control()).take(40).collect::<String>()
    };
    let samples = outcome.keys.iter().map(|key| key.values().map(value).collect::<Vec<_>>().join(", "));
    let columns = first.keys().map(String::as_str).collect::<Vec<_>>().join(", ");
    format!(" {DIM}({columns} = {}){DIM:#}", samples.collect::<Vec<_>>().join("; "))
}

fn summary(models: &[Verified]) -> String {
    let number = |test: &dyn Fn(&Verified) -> bool| models.iter().filter(|model| test(model)).count();
    let failed = number(&|model| model.has(Verdict::Failed));
    let unchecked = number(&|model| !model.has(Verdict::Failed) && !model.has(Verdict::Passed));
    let partly = number(&|model| !model.has(Verdict::Failed) && model.has(Verdict::Skipped)) - unchecked;
    let tallies = [
        (models.len() - failed - unchecked - partly, "passed"),
        (partly, "passed with checks skipped"),
        (failed, "failed"),
        (unchecked, "skipped"),
    ];
    let tallies = tallies.iter().filter(|(number, _)| *number > 0).map(|(number, word)| format!("{number} {word}"));
    let with_fixes = if models.iter().any(|model| model.fixed.is_some()) { ", with fixes" } else { "" };
    format!("{}{with_fixes}: {}.\n", count(models.len(), "model"), tallies.collect::<Vec<_>>().join(", "))
}
