//! `explain MODEL` and `explain RULE`.

use super::diagnostic::fix_notes;
use super::{BAD, BOLD, DIM, GOOD, WARNING};
use crate::facts::Status;
use crate::plan::{Rule, Verdict};
use crate::run::{Explanation, ModelReport};
use crate::source::shown;
use std::fmt::Write;

pub fn explain_rule(rule: Rule) -> String {
    let style =
        |line: &str| if line.starts_with('#') { format!("{BOLD}{line}{BOLD:#}\n") } else { format!("{line}\n") };
    rule.page().lines().map(style).collect()
}

pub fn explain_model(model: &ModelReport) -> String {
    let mut out = format!("{BOLD}{}{BOLD:#}  {}\n", model.name, shown(&model.source.path));
    let key = if model.unique_key.is_empty() { "none".to_owned() } else { model.unique_key.join(", ") };
    _ = writeln!(
        out,
        "  warehouse  {}\n  strategy   {}\n  key        {key}",
        model.warehouse,
        model.strategy.as_deref().unwrap_or("unknown")
    );
    if let Some(unanalysed) = &model.unanalysed {
        _ = writeln!(out, "\n{BAD}Not analysed{BAD:#}\n  {}: {}", model.place(unanalysed.offset), unanalysed.cause);
    }
    let Some(explanation) = model.explanation.as_ref().filter(|_| model.unanalysed.is_none()) else { return out };
    explanation.filters.iter().for_each(|filter| _ = writeln!(out, "  filter     {filter}"));
    explanation.order.iter().for_each(|order| _ = writeln!(out, "  order      {order}"));

    _ = writeln!(out, "  verdict    {}", model.verdict.name());
    if let Some(open) = model.open.as_ref().filter(|_| model.verdict == Verdict::Undecided) {
        _ = writeln!(
            out,
            "\n{BOLD}Open step{BOLD:#}\n  {}: {}\n    help: {}",
            model.place(open.range.start),
            open.reason,
            open.help
        );
    }
    if let Some(plan) = &explanation.plan {
        _ = writeln!(out, "\n{BOLD}Plan{BOLD:#}");
        plan.lines().for_each(|line| _ = writeln!(out, "  {line}"));
    }

    _ = writeln!(out, "\n{BOLD}Facts{BOLD:#}");
    for fact in &explanation.facts {
        let style = match fact.status {
            Status::Proved => GOOD,
            Status::Assumed | Status::Unknown => WARNING,
            Status::Contradicted => BAD,
        };
        let status = fact.status.name();
        let line = fact.line.map_or(String::new(), |line| format!(" (line {line})"));
        _ = writeln!(out, "  {style}{status:<13}{style:#}{}\n{:15}{DIM}{}{line}{DIM:#}", fact.claim, "", fact.evidence);
    }

    _ = writeln!(out, "\n{BOLD}Findings{BOLD:#}{}", if model.findings.is_empty() { "\n  none" } else { "" });
    for finding in &model.findings {
        _ = writeln!(out, "  {BOLD}{}{BOLD:#}: {}\n    help: {}", finding.rule, finding.message, finding.help);
        fix_notes(finding).iter().for_each(|(label, note)| _ = writeln!(out, "    {label}: {note}"));
    }
    if let Some(query) = &explanation.duplicates_query {
        _ = writeln!(
            out,
            "\n{BOLD}Old duplicates{BOLD:#}\n  No fix removes rows that are in the table already. To count them, with `dbt show --inline`:\n"
        );
        _ = writeln!(out, "    {}\n\n  {}", query.replace('\n', "\n    "), explanation.removal(&model.name));
    }
    out
}

impl Explanation {
    /// How to remove the duplicates that a table has.
    pub fn removal(&self, model: &str) -> String {
        let model = super::selector_word(model);
        let by_hand = "copy the table, keeping the latest row of each key, and swap the copy in";
        match self.forbids_full_refresh {
            true => format!("The model forbids a full refresh, so to remove them, {by_hand}."),
            false => format!(
                "To remove them, run `dbt run --full-refresh --select {model}` once the model is fixed. If the source no longer has all history, {by_hand}."
            ),
        }
    }
}
