//! The rewrite that makes filters read a window again, in whole groups. Five rules share it.

use super::rules;
use super::{
    Cause, Context, Earlier, Finding, Hold, Needs, OuterGuard, Proposal, Reach, Rekey, Skip, Surrogate, Widen,
};
use crate::facts::{Base, Comparison, Evidence, Facts, Filter, Narrowing, Scope, Type, Unit};
use crate::model::Strategy;
use crate::project::{Lookback, yaml};
use crate::sql::Name;

const RULES: [fn(Context) -> Option<Finding>; 5] = [
    rules::missing_lookback,
    rules::clock_watermark,
    rules::partial_aggregate,
    rules::partial_partition,
    rules::tagged_feeds,
];

/// What is settled before the key is.
pub(super) struct Widening {
    filters: Vec<Option<Option<Lookback>>>,
    /// It reads rows again that the model did not.
    pub rereads_more: bool,
    pub periods: Option<Rekey>,
    splits_feeds: bool,
}

impl Context<'_> {
    /// The window for a filter, in whole days unless its time is sure to have hours.
    pub(super) fn window(&self, filter: &Filter) -> Lookback {
        let is_on_arrival = filter.comparisons.iter().all(|test| test.is_on_arrival);
        let window = self.subject.settings.window(if is_on_arrival { Lookback::LOADER } else { Lookback::DEFAULT });
        if filter.maxima().all(|test| self.takes_hours(test)) { window } else { window.in_whole_days() }
    }

    pub(super) fn takes_hours(&self, test: &Comparison) -> bool {
        match test.kind {
            Some(kind) if kind.has_hours() => true,
            Some(Type::Date) => false,
            _ => {
                test.base_unit < Unit::Day
                    && (test.is_on_arrival || self.warehouses.iter().all(|warehouse| warehouse.hours_from_date))
            }
        }
    }

    /// Whether late rows are lost. The author's own lookback stands unless the user asks for a longer one.
    pub(super) fn lacks_lookback(&self, filter: &Filter) -> bool {
        let is_short = |test: &Comparison| {
            test.bound.shifts().count() == 1
                && !test.bound.or_clock
                && test
                    .bound
                    .seconds_back()
                    .zip(self.subject.settings.least_seconds())
                    .is_some_and(|(has, wanted)| has < wanted)
        };
        filter.maxima().any(Comparison::can_be_late)
            && (!filter.looks_back()
                || filter.comparisons.iter().all(|test| test.bound.max().is_some() && is_short(test)))
    }
}

pub(super) fn proposal(context: Context, earlier: &Earlier) -> Option<Proposal<Widening>> {
    let facts = context.facts;
    let findings: Vec<Finding> = RULES.iter().filter_map(|rule| rule(context)).collect();
    if findings.is_empty() {
        return None;
    }
    let change = |filter: &Filter| match context.lacks_lookback(filter) {
        _ if !filter.has_watermark() && facts.has_watermark() => None,
        true => Some(Some(context.window(filter))),
        false => (filter.groups.entity.is_some()
            || !filter.comparisons.iter().all(|test| test.is_aligned(filter.groups.unit)))
        .then_some(None),
    };
    let filters: Vec<_> = facts.filters.iter().map(change).collect();
    let (mut needs, periods) = needs_of_rereading(context, earlier);
    needs.holds(Cause::NotTime, &facts.is_time());
    if let Some(span) = facts.odd_filter {
        needs.block(
            Cause::Placement,
            format!("the filter `{}` is not a plain comparison with a maximum", context.quote(span)),
        );
    }
    for (filter, _) in facts.filters.iter().zip(&filters).filter(|(_, change)| change.is_some()) {
        needs_of_filter(filter, &mut needs);
    }
    // Rows that were read again on every run already are no worse off.
    let rereads_more = facts
        .filters
        .iter()
        .zip(&filters)
        .any(|(filter, change)| change.is_some_and(|window| window.is_some() || filter.groups.entity.is_some()));
    let splits_feeds = findings.iter().any(|finding| finding.rule == super::Rule::SharedWatermark);
    Some(Proposal { findings, needs, rewrite: Widening { filters, rereads_more, periods, splits_feeds } })
}

/// What any rewrite needs that makes a run read more rows again. With the new key, where periods must be replaced.
pub(super) fn needs_of_rereading(context: Context, earlier: &Earlier) -> (Needs, Option<Rekey>) {
    let (facts, mut needs) = (context.facts, Needs::default());
    let periods = whole_periods(context, &mut needs);
    needs.proved(Cause::Appends, periods.is_none().then_some(&facts.replaces));
    needs.holds(Cause::MergeMisses, &facts.merge_limit);
    needs.holds(Cause::ReadsItself, &facts.own_use);
    needs.holds(Cause::SideEffect, &facts.side_effect);
    needs.holds(Cause::ModesDiffer, &facts.modes_differ);
    needs.proved(Cause::CutsGroups, [&facts.window]);
    needs.holds(Cause::MovingGroups, &facts.displacement);
    let has_groups = facts.replaces_groups || facts.filters.iter().any(|filter| filter.groups.combines_rows);
    if let Some(end) = facts.narrowing.to_an_end.filter(|_| has_groups) {
        needs.doubt(
            Cause::CutsGroups,
            format!("a run with an earlier end in `{}` would store a part of a group", context.quote(end)),
        );
    }
    if facts.replaces_groups && facts.filters.iter().any(Filter::has_bound_of_each_group) {
        needs.doubt(Cause::CutsGroups, "rows that are replaced together may be compared with different maxima");
    }
    needs.holds(Cause::History, &facts.history);
    needs.proved(Cause::Unpredictable, [&facts.reread]);
    let is_stamped =
        |column: &&Name| facts.output.incremental.column(column).is_some_and(|column| column.volatility.changes());
    if let Some(column) =
        facts.key.iter().flat_map(|part| &part.columns).find(is_stamped).filter(|_| facts.matches_on_key())
    {
        needs.block(
            Cause::Appends,
            format!("`{column}` is in the key and changes with the run, so a re-read row has no copy to replace"),
        );
    }
    if let Some(column) = facts.aggregated_part.filter(|_| periods.is_none()) {
        needs.doubt(Cause::MovingKey, format!("`{column}` is made from several rows"));
    }
    match &earlier.dedup_hold {
        Some(hold) => needs.add(hold.clone()),
        None if earlier.has_dedup || periods.is_some() && facts.strategy == Strategy::Append => {}
        // Each run reads the same window as before, and the test would have shown a second row in it.
        None if facts.has_uniqueness_test && !facts.has_watermark() => needs.holds(Cause::NotGrain, [&facts.grain]),
        None => needs.holds(Cause::NotGrain, [&facts.one_row_a_key()]),
    }
    (needs, periods)
}

/// The config that replaces whole periods, if the model needs that and can have it.
fn whole_periods(context: Context, needs: &mut Needs) -> Option<Rekey> {
    let (facts, config) = (context.facts, context.subject.config);
    let periods = facts.periods.as_ref()?;
    let is_partition = |column: &Name| matches!(&config.partitions()[..], [(only, _)] if Name::new(only) == *column);
    let rekey = periods.column.as_ref().and_then(|(column, written)| {
        let key = vec![written.clone()];
        match facts.strategy {
            Strategy::DeleteInsert => Some(Rekey { key, strategy: None, is_period: true }),
            _ if context.warehouses.iter().all(|warehouse| warehouse.has_delete_insert) => {
                Some(Rekey { key, strategy: Some("delete+insert"), is_period: true })
            }
            _ => {
                let is_whole = config
                    .partitions()
                    .first()?
                    .1
                    .as_deref()
                    .is_none_or(|granularity| granularity == periods.unit.max(Unit::Day).name());
                (is_partition(column)
                    && is_whole
                    && context.warehouses.iter().all(|warehouse| warehouse.always_overwrites))
                .then_some(Rekey { key: Vec::new(), strategy: Some("insert_overwrite"), is_period: true })
            }
        }
    });
    let Some(term) = &periods.moving_term else {
        let reason = format!(
            "{}, and the fix makes it replace all rows of each `{}`",
            facts.replaces.evidence,
            periods.column.as_ref()?.1
        );
        return rekey.filter(|_| facts.stamps.is_empty()).inspect(|_| needs.doubt(Cause::NewKey, reason));
    };
    let keeps_columns = ["merge_update_columns", "merge_exclude_columns"].iter().any(|key| !config.get(key).is_null());
    let obstacle = match facts.stamps.first() {
        _ if rekey.is_none() => "whole periods cannot be replaced here".to_owned(),
        Some(stamp) => format!("replacing whole periods would give `{stamp}` a new value on every run"),
        _ if keeps_columns || facts.reads_own_key || facts.skips_loaded => "the model depends on its merge".to_owned(),
        _ if yaml::boolean(config.get("full_refresh")) == Some(false) => {
            "replacing whole periods would delete the groups that the input has lost".to_owned()
        }
        None => return rekey,
    };
    needs.doubt(Cause::MovingGroups, format!("if a row's `{term}` changes, its old group stays; {obstacle}"));
    None
}

fn needs_of_filter(filter: &Filter, needs: &mut Needs) {
    if let Some(entity) =
        filter.groups.entity.as_ref().filter(|entity| !entity.is_key || filter.groups.partial.is_none())
    {
        needs.doubt(
            Cause::Costly,
            format!("all history of each `{}` with a new row would be read again on every run", entity.text),
        );
    }
    for test in &filter.comparisons {
        if test.is_on_odd_period {
            needs.block(
                Cause::CutsGroups,
                "the filter is on a shifted period, and a window could not be made to start with one",
            );
        }
        let reason = match test.bound.max() {
            _ if test.is_exact => "the filter picks single values, and has no start to move",
            _ if matches!(test.bound.base, Base::Fixed | Base::Rolling) => {
                "the filter also compares with a time that is not the table's"
            }
            _ if test.stores_future => {
                "the stored watermark lies ahead of its rows, so a window before it would miss them"
            }
            Some(_) if test.bound.shifts().any(|(shift, _)| !shift.backward) => {
                "the filter starts after the maximum, on purpose"
            }
            Some(max) if max.scan.is_none() && test.kind != Some(Type::Date) && filter.groups.unit > Unit::Day => {
                "`_dbt_max_partition` cannot be cut to this unit"
            }
            _ => "",
        };
        if !reason.is_empty() {
            needs.block(Cause::Placement, reason);
        }
        if test.bound.max().is_some_and(|max| matches!(max.scope, Scope::Part(_)) && !max.guarded) {
            needs.doubt(Cause::Costly, "the maximum is taken over a part of the table, and all history would be read whenever that part is empty");
        }
    }
}

/// The parts of the key that can keep a re-read row from matching its copy.
pub(super) fn nullable_parts(facts: &Facts, surrogate: Option<&Surrogate>) -> Vec<usize> {
    let never_null = &facts.never_null.incremental;
    let matches_nulls = never_null.len() > 1 && facts.matches_nulls;
    let is_in_key = |part: &usize| surrogate.is_none_or(|surrogate| surrogate.kept_parts.contains(part));
    (0..never_null.len()).filter(|part| !matches_nulls && !never_null[*part].is_proved()).filter(is_in_key).collect()
}

impl Widening {
    pub(super) fn rewrite(
        self,
        context: Context,
        earlier: &Earlier,
        surrogate: Option<&Surrogate>,
        reach: Option<&Reach>,
    ) -> Result<Widen, Hold> {
        let (facts, mut filters) = (context.facts, self.filters);
        // A window that is made to reach the maximum is aligned on the way.
        reach.iter().flat_map(|reach| &reach.filters).for_each(|(place, ..)| filters[*place] = None);
        let changed = || facts.filters.iter().zip(&filters).filter_map(|(filter, change)| Some((filter, (*change)?)));
        let nullable =
            if self.rereads_more && self.periods.is_none() { nullable_parts(facts, surrogate) } else { Vec::new() };
        let can_test = |part: &usize| {
            changed().all(|(filter, _)| {
                filter.key[*part]
                    .as_ref()
                    .is_some_and(|text| filter.groups.entity.as_ref().is_none_or(|entity| entity.text == *text))
            })
        };
        let (guarded_parts, not_null_parts) =
            if nullable.iter().all(can_test) { (nullable, Vec::new()) } else { (Vec::new(), nullable) };

        let tests: Vec<&Comparison> = changed().flat_map(|(filter, _)| filter.maxima()).collect();
        let is_alike = |test: &&Comparison| {
            test.in_output == tests[0].in_output
                && test.is_strict == tests[0].is_strict
                && test.bound.max().is_some_and(|max| {
                    max.standalone.is_some() && Some(&max.stored) == tests[0].bound.max().map(|max| &max.stored)
                })
        };
        let carrier = tests
            .first()
            .and_then(|test| test.in_output.as_ref())
            .filter(|_| tests.iter().all(is_alike))
            .map(|(_, written)| written.clone());
        let stores_clock = tests.iter().any(|test| test.stores_clock);
        if stores_clock && (carrier.is_none() || changed().any(|(filter, _)| filter.groups.entity.is_some())) {
            return Err(Hold::sure(
                Cause::Stamped,
                "the stored watermark is the run's time, and the output has no column with the source's",
            ));
        }
        // Where the window differs between feeds, groups or runs, it may hold an old version without the newest.
        let Narrowing { to_a_part, to_an_end } = &facts.narrowing;
        let is_uneven = self.splits_feeds
            || to_a_part.or(*to_an_end).is_some()
            || changed().any(|(filter, _)| filter.has_bound_of_each_group());
        let has_versions = earlier.has_dedup || changed().any(|(filter, _)| filter.groups.keeps_latest);
        let version = facts.order.columns.first().or(tests.first().and_then(|test| test.in_output.as_ref()));
        let uneven = match (is_uneven && has_versions && self.rereads_more && !facts.skips_loaded, version) {
            (false, _) => None,
            (true, Some(version)) if !facts.replaces_groups && self.periods.is_none() => Some(version),
            (true, _) => return Err(Hold::sure(Cause::CutsGroups, Evidence::SeesOldVersion)),
        };
        let superseded = changed()
            .filter(|(_, window)| window.is_some())
            .find_map(|(filter, _)| filter.groups.superseded_by.as_ref())
            .or(uneven)
            .map(|(_, written)| written);
        let has_new_window = changed().any(|(filter, window)| window.is_some() && !filter.looks_back());
        let skip = match facts.stamps.first().filter(|_| has_new_window && !facts.skips_loaded) {
            None => superseded.filter(|_| !facts.skips_loaded).cloned().map(Skip::Superseded),
            Some(stamp) => {
                let skip = skip(facts, superseded, carrier.as_ref(), earlier.has_dedup || superseded.is_some());
                Some(skip.ok_or_else(|| Hold::sure(Cause::Stamped, Evidence::StampedWithoutVersion(*stamp)))?)
            }
        };
        // A version says nothing of a row that changed in place, which `>=` or a clock watermark did load.
        let skips_too_much =
            matches!(skip, Some(Skip::Version(..))) && (stores_clock || tests.iter().any(|test| !test.reads_once()));
        let as_before = match (skips_too_much || !not_null_parts.is_empty(), carrier) {
            (false, _) => None,
            (true, Some(carrier))
                if tests.iter().all(|test| test.bound.shifts().next().is_none()) && !self.splits_feeds =>
            {
                Some(carrier)
            }
            (true, _) if skips_too_much => {
                return Err(Hold::sure(
                    Cause::Stamped,
                    "the output lacks the watermark, by which the rows that load today could be kept",
                ));
            }
            (true, _) => {
                return Err(Hold::sure(
                    Cause::NullKey,
                    "the key is not known where the filter is, nor the watermark where the key is",
                ));
            }
        };
        if (skip.is_some() || as_before.is_some()) && context.subject.config.requires_partition_filter() {
            return Err(Hold::sure(Cause::Placement, "`require_partition_filter` refuses the search for loaded rows"));
        }
        let outer = (skip.is_some() || as_before.is_some()).then_some(OuterGuard { as_before, not_null_parts, skip });
        let reads_entities = changed().any(|(filter, _)| filter.groups.entity.is_some());
        Ok(Widen { filters, guarded_parts, outer, reads_entities, splits_feeds: self.splits_feeds })
    }
}

/// Comparing more columns than this makes a condition that nobody would want to read.
const MOST_COMPARED: usize = 8;

/// How a row with a run stamp can be known as loaded already. With `has_versions`, the input may have several of a row.
fn skip(facts: &Facts, own_time: Option<&String>, watermark: Option<&String>, has_versions: bool) -> Option<Skip> {
    let version = own_time.or(watermark);
    let in_order = facts.order.columns.iter().map(|(_, written)| written);
    let next = watermark.into_iter().chain(in_order).find(|column| Some(*column) != version);
    let output = &facts.output.incremental;
    let is_key = |name: &Name| facts.key.iter().any(|part| part.column() == Some(name));
    let others = output.columns.iter().filter(|column| !column.volatility.changes() && !is_key(&column.name));
    let others: Vec<Name> = others.map(|column| column.name).collect();
    let is_combined = facts.filters.iter().any(|filter| filter.groups.combines_rows);
    let has_unfiltered = facts.filters.iter().any(|filter| filter.is_beside_unfiltered);
    let is_strict = facts.maxima().all(Comparison::reads_once) && !has_unfiltered;
    let can_compare = output.is_fixed
        && !has_versions
        && (is_combined || (!is_strict || version.is_none()) && others.len() <= MOST_COMPARED);
    match version {
        // Leaving out a row of a replaced group would delete it.
        _ if facts.replaces_groups
            || !facts.matches_on_key()
            || !facts.key.iter().all(|part| part.columns.len() == 1) =>
        {
            None
        }
        _ if can_compare => Some(Skip::Content(others)),
        // A row that changed without a new time of its own shows only in the watermark.
        Some(version) if !is_combined && !has_unfiltered && watermark.is_some() => {
            Some(Skip::Version(version.clone(), next.cloned()))
        }
        _ => None,
    }
}
