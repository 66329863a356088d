//! The window follows the clock alone, so rows are lost after a pause that is longer than it.

use crate::facts::{Base, Filter};
use crate::model::Strategy;
use crate::plan::widening::{needs_of_rereading, nullable_parts};
use crate::plan::{Anchor, Cause, Context, Earlier, Finding, Needs, Proposal, Reach, Rekey, Rule};
use crate::project::Lookback;

pub(in crate::plan) fn clock_window(context: Context, earlier: &Earlier) -> Option<Proposal<(Reach, Option<Rekey>)>> {
    let facts = context.facts;
    let is_whole_table = facts.strategy == Strategy::InsertOverwrite && facts.replaces.is_contradicted();
    if facts.has_watermark() || facts.own_use.is_some() || facts.strategy == Strategy::Microbatch || is_whole_table {
        return None;
    }
    let on_clock = || facts.filters.iter().enumerate().filter(|(_, filter)| filter.follows_clock());
    let test = on_clock().next()?.1.comparisons.iter().find(|test| matches!(test.bound.base, Base::Clock(_)))?;
    let message = format!(
        "the filter on `{}` follows the clock alone, so after a pause longer than its window, rows are never loaded",
        context.quote(test.subject)
    );
    let finding =
        Finding::new(Rule::ClockWindow, Anchor::Sql(test.span), message, "also reach back to the table's maximum");

    let (mut needs, periods) = needs_of_rereading(context, earlier);
    if context.warehouses.iter().any(|warehouse| warehouse.prunes_on_constants) {
        needs.doubt(
            Cause::Unbounded,
            "this warehouse skips partitions only for a constant, and the table's maximum is none",
        );
    }
    // A table that gets no new rows has its last ones read on every run.
    if let Some(stamp) = facts.stamps.first() {
        needs.doubt(
            Cause::Stamped,
            format!("`{stamp}` would change in the table's last rows on every run, however old they are"),
        );
    }
    if let Some(part) = nullable_parts(facts, earlier.surrogate.as_ref()).first().filter(|_| periods.is_none()) {
        needs.doubt(Cause::NullKey, &facts.never_null.incremental[*part].evidence);
    }
    let filters = on_clock().filter_map(|(place, filter)| reach(context, place, filter, &mut needs)).collect();
    Some(Proposal { findings: vec![finding], needs, rewrite: (Reach { filters }, periods) })
}

fn reach(context: Context, place: usize, filter: &Filter, needs: &mut Needs) -> Option<(usize, String, Lookback)> {
    let reason = match &filter.comparisons[..] {
        _ if filter.is_shared => "a full refresh has the same window, so older rows may be left out on purpose",
        _ if filter.start.is_some() || filter.groups.picks_entities || filter.groups.superseded_by.is_some() => {
            "the filter does more than bound the rows' time"
        }
        [test] if test.is_exact => "the filter picks single days, and has no start to move",
        [test] => match &test.in_output {
            Some((_, stored)) => {
                let own =
                    test.bound.seconds_back().and_then(Lookback::of_seconds).unwrap_or_else(|| context.window(filter));
                return Some((
                    place,
                    stored.clone(),
                    if context.takes_hours(test) { own } else { own.in_whole_days() },
                ));
            }
            None => "the output has no column with the filtered time, so the table has no maximum of it",
        },
        _ => "the filter has several alternatives",
    };
    needs.block(Cause::Placement, reason);
    None
}
