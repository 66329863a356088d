//! The model's output columns, as a rewrite needs to know them, and whether they stay the same when a row is read again.

use super::{Reading, Subject, Upstream, modes, names};
use crate::model::{Placeholder, Strategy};
use crate::project::{Assertion, yaml};
use crate::properties::choice::{self, Choice};
use crate::properties::volatility::{Volatility, volatility};
use crate::properties::{Evidence, Fact, Query, lineage, types};
use crate::relational::{Rel, Term, Type};
use crate::sql::{Name, Span};

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Name,
    /// Where the query writes its name.
    pub written: Option<Span>,
    pub volatility: Volatility,
    /// Known only for the key's parts, and for a geography.
    pub kind: Option<Type>,
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    /// Those that are known, in order.
    pub columns: Vec<Column>,
    /// There are others.
    pub open: bool,
    /// Others that were asked for by name.
    pub named: Vec<Column>,
    /// All are known, and are written out in the model's file, so a list of them stays right.
    pub is_fixed: bool,
    pub limit: Option<Span>,
}

impl Output {
    pub fn column(&self, name: &Name) -> Option<&Column> {
        self.columns.iter().chain(&self.named).find(|column| column.name == *name)
    }
}

/// `wanted` are columns that are needed even if a star hides them.
pub(super) fn output(
    subject: &Subject,
    query: &Query,
    upstream: &Upstream,
    reading: &Reading,
    wanted: &[Name],
    key: &[Name],
) -> Output {
    let (plan, schema) = (query.plan, &query.plan.output);
    let may_have_shapes = plan.scalars().any(|(_, scalar)| {
        scalar.function().and_then(|function| function.entry()?.gives)
            == Some(crate::relational::Gives::Fixed(Type::Geography))
            || matches!(scalar.op, crate::relational::Op::Cast { to: Type::Geography, .. })
    });
    let column = |name: Name, term: Term, written| {
        let typed = || {
            types::type_of(query, term)
                .or_else(|| upstream.declared_type(subject.name(), subject.declared, name))
                .map(|typed| typed.kind)
        };
        let kind = if names::is_shape(&name) {
            Some(Type::Geography)
        } else {
            (may_have_shapes || key.contains(&name)).then(typed).flatten()
        };
        // A scheduler passes the date of its run as a var.
        let is_run_date = || {
            (names::is_period(&name) || names::is_load_time(&name))
                && plan.scalar(term).is_some_and(|value| {
                    lineage::is_constant(query, term) && super::narrowing::is_chosen(reading, value.span)
                })
        };
        let volatility = match volatility(query, term) {
            Volatility::Steady if is_run_date() => Volatility::Stamp,
            found => found,
        };
        Column { name, written, volatility, kind }
    };
    // The columns that an upstream model's star brings count too, since one of them may be a stamp.
    let starred = schema.rest.map(|_| upstream.known_columns(query).names).unwrap_or_default();
    let starred = starred
        .into_iter()
        .filter(|name| schema.place(*name).is_none())
        .filter_map(|name| Some(column(name, query.column(name)?, None)));
    let listed = schema
        .named
        .iter()
        .filter(|named| !named.is_anonymous())
        .map(|named| column(named.name, named.term, named.written));
    let columns: Vec<Column> = starred.chain(listed).collect();
    let is_known = |name: &Name| columns.iter().any(|column| column.name == *name);
    let open = schema.rest.is_some() || schema.named.iter().any(|named| named.is_anonymous());
    let root = plan.node(plan.root());
    Output {
        named: wanted
            .iter()
            .filter(|name| !is_known(name))
            .filter_map(|name| Some(column(*name, query.column(*name)?, None)))
            .collect(),
        is_fixed: !open
            && schema.named.iter().all(|named| named.written.is_some_and(|span| reading.is_literal(span)))
            && schema.lists.iter().all(|list| reading.is_unconditional(*list)),
        limit: matches!(root.rel, Rel::Limit { .. }).then_some(root.span),
        columns,
        open,
    }
}

/// Whether a row that is read again comes out the same but for its stamps, and those stamps.
pub(super) fn reread(subject: &Subject, query: &Query, output: &Output, strategy: &Strategy) -> (Fact, Vec<Name>) {
    if matches!(subject.settings.assertions.get(&Assertion::RereadIsHarmless), Some((true, _))) {
        return (Fact::proved(Evidence::Asserted(Assertion::RereadIsHarmless.key())), Vec::new());
    }
    let plan = query.plan;
    let listed = |key: &str| yaml::strings(subject.config.get(key)).into_iter().map(Name::new).collect::<Vec<_>>();
    let (updated, excluded) = (listed("merge_update_columns"), listed("merge_exclude_columns"));
    let is_updated = |name: &Name| {
        *strategy != Strategy::Merge || !excluded.contains(name) && (updated.is_empty() || updated.contains(name))
    };
    let columns = || output.columns.iter().filter(|column| is_updated(&column.name));
    let stamps: Vec<Name> = columns().filter(|column| column.volatility.changes()).map(|column| column.name).collect();
    let unknown = |volatility: Volatility, at: Option<Span>| {
        let Volatility::Unknown(what) = volatility else { return None };
        let missing = at.and_then(|span| {
            Placeholder::all_in(plan.text(span))
                .find_map(|hole| if let Placeholder::MissingMacro(name) = hole { Some(name) } else { None })
        });
        Some(
            Fact::unknown(
                missing.map_or(Evidence::UnknownFunction(what), |name| Evidence::MissingMacro(name.to_owned())),
            )
            .at(at),
        )
    };
    let span_of = |name: Name| Some(plan.scalar(query.column(name)?)?.span);
    let in_columns = columns().find_map(|column| unknown(column.volatility, span_of(column.name)));
    // `day < current_date as is_complete` is meant to change, and is no stamp that a loaded row may keep.
    let ages = || {
        let is_of_row =
            |term: Term| lineage::input(query, term).is_some() && volatility(query, term) == Volatility::Steady;
        let has_both = |name: &&Name| {
            query.column(**name).is_some_and(|term| {
                volatility(query, term) == Volatility::Stamp
                    && lineage::sources(query, [term]).into_iter().any(is_of_row)
            })
        };
        stamps.iter().find(has_both).map(|name| Fact::unknown(Evidence::Ages(*name)).at(span_of(*name)))
    };
    let in_rest = || {
        let rest =
            plan.output.rest.filter(|rest| matches!(plan.source(*rest), crate::relational::Source::Unknown(_)))?;
        unknown(volatility(query, Term::Column(rest, Name::default())), None)
    };
    let in_conditions = || {
        modes::conditions_below(plan, plan.root()).find_map(|condition| match volatility(query, condition.term) {
            Volatility::Random
                if plan.has_part(condition.term, &mut |_, part| {
                    part.function().is_some_and(|function| {
                        function.entry().is_some_and(|entry| entry.volatility == crate::relational::Varies::Random)
                    })
                }) =>
            {
                Some(Fact::unknown(Evidence::Unordered(plan.quote(condition.span))).at(condition.span))
            }
            found => unknown(found, Some(condition.span)),
        })
    };
    let by_chance = || {
        let fact = |choice| match choice {
            Choice::Value(span) => Some(Fact::unknown(Evidence::Unordered(plan.quote(span))).at(span)),
            Choice::Any(span) => Some(Fact::assumed(Evidence::SharedValue(plan.quote(span))).at(span)),
            Choice::Ranking(_) | Choice::Limit(_) => None,
        };
        choice::choices(query).filter_map(fact).reduce(Fact::and)
    };
    let known = || Fact::proved(stamps.first().map_or(Evidence::SourceAlone, |stamp| Evidence::Stamped(*stamp)));
    (
        subject.asserted(
            Assertion::RereadIsHarmless,
            in_columns.or_else(ages).or_else(in_rest).or_else(in_conditions).or_else(by_chance).unwrap_or_else(known),
        ),
        stamps,
    )
}
