//! Ties each count of wrong rows to the finding that most likely explains it.

use super::Audited;
use crate::project::RowsOfAKey;
use crate::run::ModelReport;
use serde::Serialize;

#[derive(Serialize)]
pub struct Cause {
    /// `duplicates`, `missing`, `stale` or `extra`.
    pub count: &'static str,
    pub rows: u64,
    pub rule: Option<&'static str>,
    pub reason: String,
    pub remedy: String,
}

/// The rules that can explain each count, the likeliest first.
const DUPLICATES: &str = "append-rereads ignored-key narrow-predicate volatile-key narrow-key missing-dedup";
const MISSING: &str =
    "partial-partition missing-lookback clock-watermark shared-watermark clock-window unstable-choice";
const STALE: &str = "partial-aggregate partial-partition missing-lookback clock-watermark shared-watermark clock-window \
                     missed-updates missing-dedup unstable-choice";
const EXTRA: &str = "volatile-key missed-deletes";

pub fn of(model: &ModelReport, audited: &Audited) -> Vec<Cause> {
    let Some(counts) = audited.counts.filter(|_| audited.wrong > 0) else { return Vec::new() };
    let is_merged = model.strategy.as_deref() == Some("merge");
    let is_narrow = is_merged && audited.key.as_ref().is_some_and(|key| key.rows_of_a_key == RowsOfAKey::Different);
    let extra = audited.by_day.iter().map(|day| day.extra).sum();
    let all = [
        ("duplicates", counts.duplicates, (counts.null_keys > 0).then_some("nullable-key"), DUPLICATES),
        ("missing", counts.missing.unwrap_or(0), (counts.rows == 0).then_some("empty-target"), MISSING),
        ("stale", counts.stale.unwrap_or(0), None, STALE),
        ("extra", extra, None, EXTRA),
    ];
    let cause = |(count, rows, first, rules): (&'static str, u64, Option<&str>, &str)| {
        let named = |name| model.findings.iter().find(|finding| finding.rule.name() == name);
        let finding = first.into_iter().chain(rules.split_whitespace()).find_map(named);
        let (rule, reason, remedy) = match (count, finding) {
            ("missing" | "stale", _) if audited.future_rows > 0 => (
                Some(crate::plan::Rule::FutureWatermark.name()),
                "the table's watermark lies in the future, so no run loads a row before it",
                "correct or leave out the rows from the future, delete them from the table, then `dbt-idem repair`"
                    .to_owned(),
            ),
            ("missing" | "stale", _) if is_narrow => (
                None,
                "different rows share a key, so one replaces another",
                "add the column that tells them apart to `unique_key`, then `dbt-idem repair`".to_owned(),
            ),
            (_, Some(finding)) => {
                let first = match &finding.hold {
                    None => "`dbt-idem fix`".to_owned(),
                    Some(hold) if hold.cause == crate::plan::Cause::ByHand => finding.help.clone(),
                    Some(hold) => format!("{}; `dbt-idem fix`", hold.release()),
                };
                (Some(finding.rule.name()), &*finding.message, format!("{first}, then `dbt-idem repair`"))
            }
            ("extra", None) => (
                None,
                "the query no longer gives them",
                "a full refresh removes them; if they are history, set `full_refresh: false`".to_owned(),
            ),
            (_, None) => {
                (None, "no finding explains them, so they may date from before a fix", "`dbt-idem repair`".to_owned())
            }
        };
        Cause { count, rows, rule, reason: reason.to_owned(), remedy }
    };
    all.into_iter().filter(|(_, rows, ..)| *rows > 0).map(cause).collect()
}
