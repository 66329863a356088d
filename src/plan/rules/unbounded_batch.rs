//! A microbatch model's input has no `event_time`, so each batch reads all of it.

use crate::facts::Batches;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn unbounded_batch(context: Context) -> Option<Finding> {
    let Some(Batches::Unbounded(table, at)) = &context.facts.batches else { return None };
    let message = format!("`{table}` has no `event_time`, so each batch reads all of its rows and inserts them again");
    let finding = Finding::new(
        Rule::UnboundedBatch,
        Anchor::Sql(*at),
        message,
        format!("set `event_time` in the config of `{table}`"),
    );
    Some(finding.by_hand("`event_time` also changes what the input's other readers get"))
}
