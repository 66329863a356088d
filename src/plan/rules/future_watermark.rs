//! The table's greatest time lies in the future.

use crate::facts::Scope;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn future_watermark(context: Context) -> Option<Finding> {
    context.subject.settings.observed.as_ref().filter(|seen| seen.future_rows > 0)?;
    // A period's end is meant to lie ahead, and a bound that falls back on the clock or leaves rows out may be guarded.
    let test = context.facts.maxima().find(|test| {
        !test.stores_future
            && !test.stores_clock
            && !test.bound.or_clock
            && test.bound.max().is_some_and(|max| matches!(max.scope, Scope::Table))
    })?;
    let stored = &test.bound.max()?.stored_text;
    let finding = Finding::new(
        Rule::FutureWatermark,
        Anchor::Sql(test.bound_span),
        format!("an audit found a `{stored}` in the future, so no run loads a row from before then"),
        "correct or delete those rows, in the source and in the table, and run `dbt-idem audit --write-facts` again",
    );
    Some(finding.by_hand("only the model's owner knows what those rows should be"))
}
