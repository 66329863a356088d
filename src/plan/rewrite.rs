//! What is to be written, and the rewrite that widens filters, which four rules share.

use super::{Cause, Context, Hold, Obstacles};
use crate::analysis::{Base, Comparison, Evidence, Facts, Filter, Type, Unit};
use crate::project::Lookback;
use crate::sql::Name;
use std::path::PathBuf;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Rewrites {
    pub dedup: Option<Dedup>,
    pub widen: Option<Widen>,
    pub guard: Option<EmptyGuard>,
    pub surrogate: Option<Surrogate>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Dedup,
    Widen,
    Guard,
    Surrogate,
}

impl Rewrites {
    /// Those that are made, the ones that depend on others first.
    pub fn parts(&self) -> Vec<Part> {
        let made = [self.surrogate.is_some(), self.widen.is_some(), self.guard.is_some(), self.dedup.is_some()];
        [Part::Surrogate, Part::Widen, Part::Guard, Part::Dedup]
            .into_iter()
            .zip(made)
            .filter_map(|(part, is_made)| is_made.then_some(part))
            .collect()
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }
}

/// Keeps the latest row of each key.
#[derive(Clone, Debug, PartialEq)]
pub struct Dedup {
    /// A lone key that may be NULL names no row then, so those rows all stay.
    pub keeps_null_keys: bool,
}

/// Makes the filters re-read a window, in whole groups.
#[derive(Clone, Debug, PartialEq)]
pub struct Widen {
    /// For each filter: nothing if it stays as it is, or else the window, if it is to get one.
    pub filters: Vec<Option<Option<Lookback>>>,
    /// The parts of the key that each filter tests for NULL before it re-reads a row.
    pub guarded_parts: Vec<usize>,
    pub outer: Option<OuterGuard>,
}

impl Widen {
    pub fn window(&self) -> Option<Lookback> {
        self.filters.iter().flatten().flatten().copied().max()
    }
}

/// A condition on the output that leaves out the rows which must not be loaded again.
#[derive(Clone, Debug, PartialEq)]
pub struct OuterGuard {
    /// Lets through what the first filter did before, by this output column.
    pub as_before: Option<String>,
    pub not_null_parts: Vec<usize>,
    pub skip: Option<Skip>,
}

/// Which rows count as loaded already.
#[derive(Clone, Debug, PartialEq)]
pub enum Skip {
    /// The table has the key, with this column at least as great.
    Version(String),
    /// The table has the key, with a greater value in this column, or with a value where the row has NULL.
    Superseded(String),
    /// The table has the key, with the same values in these columns.
    Content(Vec<Name>),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EmptyGuard {
    /// `coalesce(max(...), floor)`
    Floor,
    /// `or not exists (select 1 from {{ this }})`
    NotExists,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Surrogate {
    pub column: String,
    /// The output has the column already.
    pub exists: bool,
    /// The parts of the old key that stay beside it.
    pub kept_parts: Vec<usize>,
    /// The file in which to list dbt_utils.
    pub add_dbt_utils: Option<PathBuf>,
}

impl Context<'_> {
    /// The window for a filter, in whole days unless its time is sure to have hours.
    pub(super) fn window(&self, filter: &Filter) -> Lookback {
        let is_on_arrival = filter.maxima().all(|test| test.is_on_arrival);
        let window =
            self.subject.settings.lookback.unwrap_or(if is_on_arrival { Lookback::LOADER } else { Lookback::DEFAULT });
        let takes_hours = |test: &Comparison| match test.kind {
            Some(Type::Timestamp) => true,
            Some(Type::Date) => false,
            _ => {
                test.base_unit < Unit::Day
                    && (test.is_on_arrival || self.warehouses.iter().all(|warehouse| warehouse.hours_from_date))
            }
        };
        if filter.maxima().all(takes_hours) { window } else { window.in_whole_days() }
    }

    /// Whether late rows are lost. The author's own lookback stands unless the user asks for a longer one.
    pub(super) fn lacks_lookback(&self, filter: &Filter) -> bool {
        let is_short = |test: &Comparison| {
            test.bound.shifts().count() == 1
                && test
                    .bound
                    .seconds_back()
                    .zip(self.subject.settings.lookback)
                    .is_some_and(|(has, wanted)| has < wanted.seconds())
        };
        // One dbt run ends before the next one reads it, so between two run stamps nothing is late.
        let can_be_late =
            filter.maxima().any(|test| !(test.stores_clock && test.is_on_upstream_run || test.is_always_new));
        can_be_late
            && (!filter.looks_back()
                || filter.comparisons.iter().all(|test| test.bound.max().is_some() && is_short(test)))
    }
}

pub(super) fn obstacles_to_widening(context: Context) -> Obstacles {
    let facts = context.facts;
    let mut obstacles = Obstacles::default();
    obstacles.require(Cause::Appends, &facts.replaces);
    facts.merge_limit.iter().for_each(|limit| obstacles.require(Cause::MergeMisses, limit));
    facts.is_time().iter().for_each(|is_time| obstacles.require(Cause::NotTime, is_time));
    if let Some(span) = facts.odd_filter {
        obstacles
            .block(Hold::sure(Cause::Placement, Evidence::OddFilter(crate::analysis::shorten(span.of(context.sql)))));
    }
    obstacles.require(Cause::CutsGroups, &facts.window);
    obstacles.require(Cause::Stamped, &facts.reread);
    let is_stamped =
        |column: &&Name| facts.output.incremental.column(column).is_some_and(|column| column.volatility.changes());
    if let Some(column) =
        facts.key.iter().flat_map(|part| &part.columns).find(is_stamped).filter(|_| facts.matches_on_key())
    {
        obstacles.block(Hold::sure(
            Cause::Appends,
            format!("`{column}` is in the key and changes with the run, so a re-read row has no copy to replace"),
        ));
    }
    if let Some(column) = facts.aggregated_part {
        obstacles.add(Hold::doubt(Cause::MovingKey, format!("`{column}` is an aggregate")));
    }
    for filter in &facts.filters {
        // An assertion can vouch for the groups where no alignment is known, and the filter is then only widened.
        let is_costly = |entity: &&crate::analysis::Entity| {
            entity.is_for_replacement
                || filter.comparisons.iter().any(|test| test.is_on_arrival) && filter.groups.partial.is_none()
        };
        if let Some(entity) = filter.groups.entity.as_ref().filter(is_costly) {
            obstacles.add(Hold::doubt(
                Cause::Costly,
                format!(
                    "all rows of each `{}` would be read again, though they may always arrive together",
                    entity.text
                ),
            ));
        }
        if let Some(entity) = filter.groups.entity.as_ref().filter(|entity| entity.is_coarse) {
            obstacles.add(Hold::doubt(
                Cause::Costly,
                format!("all history of each `{}` would be read again on every run", entity.text),
            ));
        }
        for test in &filter.comparisons {
            if test.is_on_odd_period {
                obstacles.block(Hold::sure(
                    Cause::CutsGroups,
                    "the filter is on a shifted period, and a window could not be made to start with one",
                ));
            }
            if test.stores_future {
                obstacles.block(Hold::sure(
                    Cause::Placement,
                    "the stored watermark lies ahead of its rows, so a window before it would miss them",
                ));
            }
            if test.bound.shifts().any(|(shift, _)| !shift.backward) && test.bound.max().is_some() {
                obstacles.block(Hold::sure(Cause::Placement, "the filter starts after the maximum, on purpose"));
            }
            if test
                .bound
                .max()
                .is_some_and(|max| max.scope.as_ref().is_some_and(|(_, picks_branch)| !picks_branch && !max.guarded))
            {
                obstacles.add(Hold::doubt(Cause::Costly, "the maximum is taken over a part of the table, and all history would be read whenever that part is empty"));
            }
        }
    }
    obstacles
}

/// The parts of the key that can keep a re-read row from matching its copy.
fn nullable_parts(facts: &Facts, surrogate: Option<&Surrogate>) -> Vec<usize> {
    let never_null = &facts.never_null.incremental;
    let matches_nulls = never_null.len() > 1 && facts.matches_nulls;
    let is_in_key = |part: &usize| surrogate.is_none_or(|surrogate| surrogate.kept_parts.contains(part));
    (0..never_null.len()).filter(|part| !matches_nulls && !never_null[*part].is_proved()).filter(is_in_key).collect()
}

pub(super) fn widen(context: Context, has_dedup: bool, surrogate: Option<&Surrogate>) -> Result<Widen, Hold> {
    let facts = context.facts;
    let change = |filter: &Filter| match context.lacks_lookback(filter) {
        true => Some(Some(context.window(filter))),
        false => (filter.groups.entity.is_some()
            || !filter.comparisons.iter().all(|test| test.is_aligned(filter.groups.unit)))
        .then_some(None),
    };
    let filters: Vec<_> = facts
        .filters
        .iter()
        .map(|filter| change(filter).filter(|_| filter.has_watermark() || facts.watermarks().next().is_none()))
        .collect();
    let changed = || facts.filters.iter().zip(&filters).filter_map(|(filter, change)| Some((filter, (*change)?)));
    if changed().any(|(filter, _)| filter.comparisons.iter().any(|test| matches!(test.bound.base, Base::Fixed))) {
        return Err(Hold::sure(Cause::Placement, "the filter also compares with a fixed time"));
    }
    // Rows that were read again on every run already are no worse off.
    let rereads_more = changed().any(|(filter, window)| window.is_some() || filter.groups.entity.is_some());
    let nullable = if rereads_more { nullable_parts(facts, surrogate) } else { Vec::new() };
    let can_test = |part: &usize| {
        changed().all(|(filter, _)| {
            filter.key[*part]
                .as_ref()
                .is_some_and(|text| filter.groups.entity.as_ref().is_none_or(|entity| entity.text == *text))
        })
    };
    let (guarded_parts, not_null_parts) = match nullable.iter().all(can_test) {
        true => (nullable, Vec::new()),
        false => (Vec::new(), nullable),
    };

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
    let has_new_window = changed().any(|(filter, window)| window.is_some() && !filter.looks_back());
    let stores_clock = tests.iter().any(|test| test.stores_clock);
    if stores_clock && (carrier.is_none() || changed().any(|(filter, _)| filter.groups.entity.is_some())) {
        return Err(Hold::sure(
            Cause::Stamped,
            "the stored watermark is the run's time, and the output has no column with the source's",
        ));
    }
    let skip = match facts.stamps.first().filter(|_| has_new_window) {
        None => None,
        Some(stamp) => Some(
            skip(facts, carrier.as_ref(), has_dedup)
                .ok_or_else(|| Hold::sure(Cause::Stamped, Evidence::StampedWithoutVersion(*stamp)))?,
        ),
    };
    // A version says nothing of a change on the same day, which `>=` on a date or a clock watermark did load.
    let skips_too_much =
        matches!(skip, Some(Skip::Version(_))) && (stores_clock || tests.iter().any(|test| test.rereads_a_period()));
    let as_before = match (skips_too_much || !not_null_parts.is_empty(), carrier) {
        (false, _) => None,
        (true, Some(carrier)) if tests.iter().all(|test| test.bound.shifts().next().is_none()) => Some(carrier),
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
    Ok(Widen { filters, guarded_parts, outer })
}

/// Comparing more columns than this makes a condition that nobody would want to read.
const MOST_COMPARED: usize = 8;

/// How a row with a run stamp can be known as loaded already.
fn skip(facts: &Facts, version: Option<&String>, has_dedup: bool) -> Option<Skip> {
    let output = &facts.output.incremental;
    let is_key = |name: &Name| facts.key.iter().any(|part| part.column() == Some(name));
    let others = output.columns.iter().filter(|column| !column.volatility.changes() && !is_key(&column.name));
    let others: Vec<Name> = others.map(|column| column.name).collect();
    let is_combined = facts.filters.iter().any(|filter| filter.groups.combines_rows);
    let is_strict = !facts.maxima().any(Comparison::rereads_a_period);
    let can_compare = output.is_fixed
        && !has_dedup
        && (is_combined || (!is_strict || version.is_none()) && others.len() <= MOST_COMPARED);
    match version {
        // Leaving out a row of a replaced group would delete it.
        _ if facts.replaces_groups || !facts.key.iter().all(|part| part.columns.len() == 1) => None,
        _ if can_compare => Some(Skip::Content(others)),
        Some(version) if !is_combined => Some(Skip::Version(version.clone())),
        _ => None,
    }
}
