//! What a fix costs and takes for granted, in the same words wherever it is told.

use crate::facts::Status;
use crate::plan::Rule;
use crate::run::ModelReport;

/// How the assumption of an unsafe fix starts.
pub const UNSAFE: &str = "The fix is unsafe, since";

/// What each run will read that it did not before.
pub fn rereads(model: &ModelReport) -> Option<String> {
    let fix = model.fix.as_ref()?;
    match (fix.window, fix.reads_entities) {
        (Some(window), false) => Some(format!("{window} of rows")),
        (Some(window), true) => Some(format!("all rows, however old, of each group with a row in the last {window}")),
        (None, true) => Some("all rows, however old, of each group with a new row".to_owned()),
        (None, false) => {
            let is_aligned =
                model.fixed().any(|found| matches!(found.rule, Rule::PartialAggregate | Rule::PartialPartition));
            is_aligned.then(|| "the first period of its window from the start".to_owned())
        }
    }
}

/// What must be true for the fix to be right and enough, and that the project's files do not prove.
pub fn assumptions(model: &ModelReport) -> Vec<String> {
    let risks = model.fixed().filter_map(|finding| finding.hold.as_ref());
    let risks = risks.map(|hold| format!("{UNSAFE} {hold}"));
    let facts = model.explanation.iter().flat_map(|explanation| &explanation.facts);
    let guesses = facts.filter(|fact| fact.status == Status::Assumed).map(|fact| capitalised(&fact.claim));
    let dedups = model.fixed().any(|finding| finding.rule == Rule::MissingDedup);
    let dedup =
        dedups.then(|| "Rows with the same key are versions of one row, and only the latest is wanted".to_owned());
    let window =
        model.fix.as_ref().and_then(|fix| fix.window).map(|window| format!("No row is more than {window} late"));
    let is_floor = model.achievement() == Some(crate::run::Achievement::FloorOnly);
    let mut all: Vec<String> = risks.chain(dedup).chain(window).chain(guesses.filter(|_| !is_floor)).collect();
    all.dedup();
    all
}

pub fn capitalised(text: &str) -> String {
    let mut letters = text.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
