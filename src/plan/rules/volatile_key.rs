//! The key differs each time a row is read.

use crate::analysis::Evidence;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn volatile_key(context: Context) -> Option<Finding> {
    let facts = context.facts;
    let Evidence::VolatileKey(column, source) = &facts.replaces.evidence else { return None };
    // A model that numbers its rows on from its own table keeps its keys, and one row for each run is a log of runs.
    if facts.own_use.is_some() || source.contains("clock") && facts.unique.incremental.is_some() {
        return None;
    }
    let message =
        format!("the key `{column}` comes from {source}, so a row that is read again does not match its copy");
    let anchor = facts.replaces.at.map_or(Anchor::Config("unique_key"), Anchor::Sql);
    let finding = Finding::new(
        Rule::VolatileKey,
        anchor,
        message,
        "build the key from the columns that identify a row in the source",
    );
    Some(finding.by_hand("only the model's owner knows what identifies a row"))
}
