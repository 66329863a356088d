//! What tells the versions of a row apart: its own time of update, then the watermark, then its other times.

use super::conditions::Sorted;
use super::upstream::is_run_stamp;
use super::{Reading, Subject, Upstream, names, spelling, watermark};
use crate::properties::bounds::Test;
use crate::properties::volatility::{Volatility, volatility};
use crate::properties::{Query, keys, lineage, nullability, types};
use crate::relational::{Definition, RelId, Term, Unit};
use crate::sql::Name;

#[derive(Clone, Debug, Default)]
pub struct VersionOrder {
    /// Output columns with their names as written; the greatest is the latest.
    pub columns: Vec<(Name, String)>,
    pub basis: Basis,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Basis {
    Setting,
    Watermark,
    VersionColumn,
    /// A time of update beside a load time. A later version may lack it, as the record of a deletion can.
    MayBeNull,
    /// A time that is not known to be a version's.
    Guess,
    #[default]
    Nothing,
}

/// More of a row's other times than this only break ties, like its values.
const MOST_OTHER_TIMES: usize = 2;

type Column = (Name, Term);

pub(super) fn version_order(
    subject: &Subject,
    query: &Query,
    upstream: &Upstream,
    reading: &Reading,
    conditions: &[Sorted],
    key: &[Term],
) -> VersionOrder {
    if !subject.settings.order_by.is_empty() {
        let column = |written: &String| {
            let written = written.strip_suffix(" desc").or(written.strip_suffix(" DESC")).unwrap_or(written).trim();
            (Name::new(written), written.to_owned())
        };
        return VersionOrder { columns: subject.settings.order_by.iter().map(column).collect(), basis: Basis::Setting };
    }
    let known = upstream.known_columns(query);
    let in_key = keys::settled_by(query, key);
    let scans_of = |term: Term| {
        lineage::sources(query, [term]).into_iter().filter_map(|part| Some(lineage::input(query, part)?.0))
    };
    let own_scans: Vec<RelId> = key.iter().flat_map(|term| scans_of(*term)).collect();
    let is_whole = |term: Term| lineage::deep_origins(query, term).iter().all(|origin| origin.unit <= Unit::Second);
    let is_own = |term: Term| {
        let is_copy = |origin: &lineage::Origin| matches!(query.definition(origin.term), Definition::Input(scan, ..) if own_scans.contains(&scan));
        lineage::origins(query, term).iter().all(is_copy) && volatility(query, term) == Volatility::Steady
    };
    let can_spell = |name: &Name| {
        query.plan.output.get(*name).is_some()
            || !subject.model.warehouse.names_keep_case
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let columns =
        known.names.iter().filter(|name| can_spell(name)).filter_map(|name| Some((*name, query.column(*name)?)));
    let own: Vec<Column> =
        columns.filter(|(_, term)| !in_key(*term) && is_own(*term) && !is_run_stamp(query, upstream, *term)).collect();
    let all_names = |(name, term): &Column| {
        [Some(*name), lineage::origins(query, *term).first().and_then(|origin| lineage::name(query, origin.term))]
            .into_iter()
            .flatten()
    };
    let tables: Vec<&str> =
        query.plan.scans().filter(|(scan, _)| own_scans.contains(scan)).map(|(_, table)| table.table_name()).collect();
    let first = |test: &dyn Fn(&Name) -> bool| {
        own.iter().find(|column| all_names(column).any(|name| test(&name)) && is_whole(column.1)).copied()
    };
    let watermarks = carriers(query, conditions);
    let is_update = |column: &Column| all_names(column).any(|name| names::is_update_time(&name, &tables));
    let update = watermarks
        .iter()
        .copied()
        .find(|column| is_update(column) && is_own(column.1) && is_whole(column.1))
        .or_else(|| first(&|name| names::is_update_time(name, &tables)));
    let watermark = watermarks.first().copied();

    // `greatest(updated_at, ...)` grows with the row's own time.
    let holds_update = |watermark: &Column| {
        update.is_some_and(|(_, update)| lineage::sources(query, [watermark.1]).contains(&query.plan.bare(update)))
    };
    let loaded = first(&names::is_load_time);
    let (leading, basis) = match (update, watermark) {
        (_, Some(watermark)) if holds_update(&watermark) => (vec![watermark], Basis::Watermark),
        (Some(update), Some(watermark))
            if watermark.0 != update.0
                && (all_names(&watermark).any(|name| names::is_load_time(&name))
                    || known.names.iter().any(names::is_change_marker))
                && !subject.declared.is_some_and(|declared| declared.not_null.contains(&update.0))
                && !nullability::never_null(query, update.1).is_proved() =>
        {
            (vec![update], Basis::MayBeNull)
        }
        (Some(update), _) => (vec![update], Basis::VersionColumn),
        (None, Some(watermark)) => {
            let hides_versions = lineage::deep_origins(query, watermark.1).iter().any(|origin| {
                origin.unit > Unit::Second
                    && lineage::name(query, origin.term)
                        .into_iter()
                        .chain([watermark.0])
                        .any(|name| names::is_change_word(&name))
            });
            let is_shared = in_key(watermark.1) || all_names(&watermark).any(|name| names::is_creation_time(&name));
            (
                vec![watermark],
                if hides_versions || is_shared && !known.is_complete { Basis::Guess } else { Basis::Watermark },
            )
        }
        (None, None) => (Vec::from_iter(loaded), if loaded.is_some() { Basis::VersionColumn } else { Basis::Guess }),
    };
    let is_time = |(name, term): &&Column| {
        types::type_of(query, *term).map_or_else(|| names::suggests_time(name), |typed| typed.kind.is_time())
    };
    let counter = own.iter().find(|(name, _)| names::is_version_counter(name)).copied();
    // Once the row's own time of update is there, the others only break ties.
    let has_version = update.is_some()
        || watermark.is_some_and(|watermark| all_names(&watermark).any(|name| names::is_load_time(&name)));
    let others = own
        .iter()
        .filter(is_time)
        .filter(|(name, _)| !has_version && !names::is_creation_time(name))
        .copied()
        .take(MOST_OTHER_TIMES);
    let mut order: Vec<Column> = Vec::new();
    for column in leading
        .into_iter()
        .chain(update)
        .chain(watermarks.into_iter().filter(|column| !in_key(column.1)))
        .chain(counter)
        .chain(loaded.filter(|_| !has_version))
        .chain(others)
    {
        order.extend(
            order.iter().all(|(_, used)| query.plan.value(*used) != query.plan.value(column.1)).then_some(column),
        );
    }
    if order.len() > 1 && in_key(order[0].1) {
        order.remove(0);
    }
    // Versions that the filter told apart by a time which is not stored would tie.
    let is_unstored = |test: &Test| {
        test.bound.max().is_some()
            && carriers_of(query, test).is_empty()
            && scans_of(test.subject).any(|scan| own_scans.contains(&scan))
    };
    let basis = match () {
        _ if order.is_empty() => Basis::Nothing,
        _ if conditions.iter().flat_map(|sorted| &sorted.tests).any(is_unstored) => Basis::Guess,
        _ => basis,
    };
    VersionOrder {
        columns: order.into_iter().map(|(name, _)| (name, spelling::name(query, &reading.statement, name))).collect(),
        basis,
    }
}

/// The output columns that hold what the first filter compares, and the row's own times in a choice of them.
fn carriers(query: &Query, conditions: &[Sorted]) -> Vec<Column> {
    let first = conditions.iter().filter(|sorted| sorted.is_filter()).min_by_key(|sorted| !sorted.has_maximum());
    first.into_iter().flat_map(|sorted| &sorted.tests).flat_map(|test| carriers_of(query, test)).collect()
}

fn carriers_of(query: &Query, test: &Test) -> Vec<Column> {
    let stored = test.bound.max().map(|max| max.stored);
    let choices = query
        .plan
        .scalar(test.subject)
        .filter(|call| call.function().is_some())
        .map_or(Vec::new(), |call| call.args.clone());
    let exact = watermark::carrier(query, stored, test.subject);
    // A finer time than the one that is compared tells more versions apart.
    let finer =
        lineage::origins(query, test.subject).first().and_then(|origin| watermark::carrier(query, None, origin.term));
    let names = finer.or(exact).into_iter().chain(
        choices.into_iter().filter(|_| exact.is_none()).filter_map(|choice| watermark::carrier(query, None, choice)),
    );
    names.filter_map(|name| Some((name, query.column(name)?))).collect()
}
