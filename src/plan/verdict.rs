//! The obligations of an idempotent model. One that fails is a finding; this gives the first that stays open.

use super::{Anchor, Context, Rule};
use crate::facts::{Batches, Deleted, Evidence, Fact, Facts};
use crate::model::Strategy;

/// A step that could not be followed.
#[derive(Clone, Debug)]
pub struct Open {
    pub reason: String,
    /// What would settle it.
    pub help: &'static str,
    pub anchor: Anchor,
}

impl Open {
    pub(super) fn silenced(rule: Rule) -> Self {
        Self {
            reason: format!("`{rule}` finds something here, and is turned off"),
            help: "turn the rule on to see it",
            anchor: Anchor::Config("materialized"),
        }
    }
}

const VOUCH: &str = "if the model is right as it is, set `window_holds_groups: true` in its meta";

/// The fact that it rests on, and what would settle that.
type Obligation = (fn(&Facts) -> Option<Fact>, &'static str);

const OBLIGATIONS: [Obligation; 11] = [
    // The incremental query is the full one on a slice.
    (|facts| facts.not_stored.clone(), "add the column to the output, or name another in the filter"),
    (|facts| facts.own_use.clone(), VOUCH),
    (|facts| facts.modes_differ.clone(), "make the two differ only in a filter, or set `window_holds_groups: true`"),
    (
        |facts| Some(facts.window.clone()),
        "put the filter after that step, or set `window_holds_groups: true` if its groups always arrive together",
    ),
    (
        |facts| if let Some(Batches::Unknown(fact)) = &facts.batches { Some(fact.clone()) } else { None },
        "keep each step within one batch",
    ),
    // The slice holds every new and changed row.
    (|facts| facts.unread_filter.clone(), "`dbt-idem audit` shows whether rows are missing"),
    // What is written replaces its copy and nothing else.
    (replaces_its_copy, "if each row that is read again replaces its copy, set `rereads_replace: true`"),
    (
        |facts| facts.hidden_copies.clone(),
        "if the merge sees the copy of every row that a run reads, set `rereads_replace: true`",
    ),
    (
        |facts| facts.side_effect.clone().filter(|_| !reloads(facts) && !drops_deleted(facts)),
        "run `dbt deps` if a macro is missing; if the statement does no harm, set `window_holds_groups: true`",
    ),
    // The output has one row a key.
    (one_row_a_key, "add a uniqueness test on the key, or set `key_is_grain: true`"),
    // Nothing depends on chance.
    (
        |facts| facts.rereads().then(|| facts.reread.clone()),
        "list a function of the project's own under `functions` in dbt-idem.yml, or set `reread_is_harmless: true`",
    ),
];

/// A hook empties the table, and each run fills it whole.
fn reloads(facts: &Facts) -> bool {
    facts.cleanup == Some(Deleted::All) && !facts.is_restricted
}

/// The deleted version of a row replaces its copy, and a hook then takes it out.
fn drops_deleted(facts: &Facts) -> bool {
    facts.cleanup == Some(Deleted::Flagged) && facts.matches_on_key() && facts.is_unique()
}

fn replaces_its_copy(facts: &Facts) -> Option<Fact> {
    let overwrites_all = facts.strategy == Strategy::InsertOverwrite && !facts.is_restricted;
    let adds_only_new = facts.strategy == Strategy::Append && facts.has_watermark() && !facts.rereads();
    (!overwrites_all && !adds_only_new && !reloads(facts)).then(|| facts.replaces.clone())
}

fn one_row_a_key(facts: &Facts) -> Option<Fact> {
    // A test would show a second row.
    let is_watched = facts.has_uniqueness_test && !facts.grain.is_contradicted();
    let is_in_both = facts.is_unique() || facts.unique.incremental.is_none();
    match is_in_both {
        true => Some(facts.one_row_a_key()).filter(|_| !is_watched),
        false => Some(Fact::unknown(Evidence::MayNameSeveral(
            facts.key.iter().map(|part| crate::jinja::shorten(&part.written)).collect::<Vec<_>>().join(", "),
        )))
        .filter(|_| !is_watched),
    }
}

pub(super) fn open(context: Context) -> Option<Open> {
    OBLIGATIONS.iter().find_map(|(obligation, help)| {
        let fact = obligation(context.facts).filter(|fact| !fact.holds())?;
        Some(Open {
            reason: fact.evidence.to_string(),
            help,
            anchor: fact.at.map_or(Anchor::Config("materialized"), Anchor::Sql),
        })
    })
}
