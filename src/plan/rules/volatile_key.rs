//! The key differs each time a row is read.

use crate::facts::KeyFault;
use crate::plan::{Anchor, Context, Finding, Rule};

pub fn volatile_key(context: Context) -> Option<Finding> {
    let facts = context.facts;
    let Some(KeyFault::Volatile { column, source, at }) = &facts.key_fault else { return None };
    // A model that numbers its rows on from its own table keeps its keys.
    if facts.own_use.is_some() {
        return None;
    }
    let message =
        format!("the key `{column}` comes from {source}, so a row that is read again does not match its copy");
    let finding = Finding::new(
        Rule::VolatileKey,
        at.map_or(Anchor::Config("unique_key"), Anchor::Sql),
        message,
        "build the key from the columns that identify a row in the source",
    );
    Some(finding.by_hand("nothing shows what identifies a row"))
}
