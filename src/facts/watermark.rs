//! One comparison of a filter: what it compares, whether that is a time, and where the output has it.

use super::upstream::is_run_stamp;
use super::{Subject, Upstream, names, spelling};
use crate::project::Assertion;
use crate::properties::bounds::{Base, Bound, Max, Step, Test};
use crate::properties::lineage::{self, Origin};
use crate::properties::types::{self, Typed};
use crate::properties::volatility::volatility;
use crate::properties::{Evidence, Fact, Query};
use crate::relational::{Definition, Op, Shift, Term, Type, Unit};
use crate::sql::{Name, Span, Statement};

#[derive(Clone, Debug)]
pub struct Comparison {
    pub span: Span,
    pub subject: Span,
    pub operator: Span,
    pub is_strict: bool,
    /// It picks values with `=` or IN, and so has an upper end.
    pub is_exact: bool,
    pub bound_span: Span,
    pub bound: Bound,
    /// What the subject is cut to.
    pub unit: Unit,
    /// What the bound's base is the start of.
    pub base_unit: Unit,
    pub is_time: Fact,
    pub kind: Option<Type>,
    /// The subject is written as a row arrives.
    pub is_on_arrival: bool,
    /// The subject is the time of an upstream model's run.
    pub is_on_upstream_run: bool,
    /// The stored column is this model's run time.
    pub stores_clock: bool,
    /// The stored column lies ahead of the rows, as the end of a period does.
    pub stores_future: bool,
    /// The subject is a period whose starts are not known, such as a week moved to begin on Sunday.
    pub is_on_odd_period: bool,
    /// The stored column holds the subject's values.
    pub stores_subject: bool,
    /// The lookback is added to the subject: `ts + interval '5 days' >= max(ts)`.
    pub shifts_subject: bool,
    /// It is named as a date, and so is taken to hold whole days.
    pub is_named_as_date: bool,
    /// An output column with just the subject's values, and its name as written.
    pub in_output: Option<(Name, String)>,
}

impl Comparison {
    /// Whether a row that was loaded can never pass it again.
    pub fn reads_once(&self) -> bool {
        self.is_strict && self.stores_subject && self.unit.covers(self.bound.alignment(self.base_unit))
    }

    /// Whether it lets through whole periods of this unit.
    pub fn is_aligned(&self, unit: Unit) -> bool {
        self.unit.covers(unit)
            || matches!(self.bound.base, Base::Fixed)
            || !self.is_strict && self.bound.alignment(self.base_unit).covers(unit)
    }

    /// One dbt run ends before the next one reads it, so no row comes behind the time of an upstream run.
    pub fn can_be_late(&self) -> bool {
        !(self.is_on_upstream_run && (self.stores_clock || self.stores_subject))
    }
}

pub(super) struct Setting<'s> {
    pub subject: &'s Subject<'s>,
    pub query: &'s Query<'s>,
    pub upstream: &'s Upstream<'s>,
    pub statement: &'s Statement,
}

pub(super) fn comparison(setting: &Setting, test: &Test) -> Comparison {
    let Setting { subject, query, upstream, statement } = setting;
    let (plan, mut bound) = (query.plan, test.bound.clone());
    if let Base::Max(max) = &mut bound.base
        && max.scan.is_none()
    {
        let (column, granularity) = subject.config.partitions().into_iter().next().unwrap_or_default();
        (max.stored, max.stored_text) = (Name::new(&column), column);
        // It is the greatest value of the column, and only a date is the start of its partition.
        max.converted = granularity.and_then(|_| {
            (subject.config.get("partition_by")["data_type"]
                .as_str()
                .is_none_or(|kind| kind.eq_ignore_ascii_case("date")))
            .then_some(Unit::Day)
        });
    }
    let max = bound.max();
    let origins = lineage::origins(query, test.subject);
    let stored_term = max.and_then(|max| query.column(max.stored));
    let stored =
        stored_term.map(|term| lineage::through_maxima(query, lineage::origins(query, term))).unwrap_or_default();
    let unit_of = |origins: &[Origin]| {
        let deep = |origin: &Origin| {
            if max.is_some() { lineage::deep_origins(query, origin.term)[0].unit.max(origin.unit) } else { origin.unit }
        };
        origins.iter().map(deep).min().unwrap_or(Unit::Instant)
    };
    let stores_subject = lineage::carries(&stored, &origins).is_some();
    let typed = max.and_then(|max| stored_type(setting, test, max, stored_term));
    let is_time = match (max, &typed) {
        (None, _) => Fact::proved(Evidence::ComputedType(plan.quote(test.bound_span), "a time")),
        (_, Some(typed)) if typed.kind.is_time() => Fact::proved(typed.evidence.clone()),
        (_, Some(typed)) => Fact::contradicted(typed.evidence.clone()),
        (Some(max), None) => by_name(setting, max.stored, &stored),
    };
    // The other columns of a choice may be finer than its first.
    let is_choice = max.is_some_and(|max| max.is_choice);
    let kind = typed.map(|typed| if is_choice && typed.kind == Type::Date { Type::Time } else { typed.kind });
    let mut base_unit = match &bound.base {
        Base::Clock(unit) => *unit,
        _ if is_choice => Unit::Instant,
        _ => unit_of(&stored),
    };
    if kind == Some(Type::Date) {
        base_unit = base_unit.max(Unit::Day);
    }
    let is_date = || types::type_of(query, test.subject).is_some_and(|typed| typed.kind == Type::Date);
    let stores_dates = kind == Some(Type::Date)
        && stores_subject
        && max.is_some_and(|max| max.converted.is_none())
        && stored.iter().all(|origin| origin.unit == Unit::Instant);
    let unit =
        if stores_dates || max.is_some() && is_date() { unit_of(&origins).max(Unit::Day) } else { unit_of(&origins) };

    let has_part = |origins: &[Origin], test: &dyn Fn(&crate::relational::Scalar) -> bool| {
        origins.iter().any(|origin| plan.has_part(origin.term, &mut |_, part| test(part)))
    };
    let moves_ahead = |part: &crate::relational::Scalar| {
        matches!(part.op, Op::Shift(Shift { backward: false, size: Some((_, unit)), .. }) if unit >= Unit::Day)
            || part
                .function()
                .is_some_and(|function| matches!(&*function.name, "last_day" | "eomonth" | "last_day_of_month"))
    };
    let is_on_upstream_run = max.is_some()
        && origins.iter().all(|origin| plan.scalar(origin.term).is_none())
        && is_run_stamp(query, upstream, test.subject);
    let subject_names = || origins.iter().map(|origin| lineage::name(query, origin.term));
    let written_name =
        statement.tokens_in(plan.span(test.subject)).last().map(|token| Name::new(plan.text(token.span)));
    let first = plan.span(test.subject).min(test.bound_span);
    Comparison {
        span: test.span,
        subject: plan.span(test.subject),
        operator: operator(statement, first),
        is_strict: test.is_strict,
        is_exact: test.is_exact,
        bound_span: test.bound_span,
        unit,
        base_unit,
        is_time: subject.asserted(Assertion::WatermarkIsTime, is_time.at(test.bound_span)),
        kind,
        is_on_arrival: is_on_upstream_run
            || subject_names().all(|name| name.is_some_and(|name| names::is_loader_time(&name))),
        is_on_upstream_run,
        stores_clock: stored_term.is_some_and(|term| {
            stored.iter().all(|origin| plan.scalar(origin.term).is_some())
                && volatility(query, term).changes()
                && !stores_subject
        }),
        stores_future: has_part(&stored, &moves_ahead),
        is_on_odd_period: max.is_some()
            && has_part(&origins, &|part| matches!(part.op, Op::Truncate { unit, .. } if unit > Unit::Day)),
        stores_subject,
        shifts_subject: plan.scalar(test.subject).is_some_and(|shifted| {
            matches!(shifted.op, Op::Shift(Shift { backward: false, .. }))
                && lineage::carries(&stored, &lineage::origins(query, shifted.args[0])).is_some()
        }),
        is_named_as_date: !kind.is_some_and(Type::has_hours)
            && written_name
                .into_iter()
                .chain(max.map(|max| max.stored).filter(|_| stores_subject))
                .any(|name| names::suggests_date(&name)),
        in_output: carrier(query, max.map(|max| max.stored), test.subject)
            .map(|name| (name, spelling::name(query, statement, name))),
        bound,
    }
}

/// The first token after the left operand and its parentheses.
fn operator(statement: &Statement, left: Span) -> Span {
    let mut after = std::iter::successors(statement.token_after(left), |token| statement.token_after(token.span));
    after.find(|token| token.kind != crate::sql::TokenKind::Close).map(|token| token.span).unwrap_or_default()
}

/// The output columns that may have a value, the likeliest first.
pub(super) fn candidates(query: &Query, first: Option<Name>, term: Term) -> Vec<(Name, Term)> {
    let own = lineage::origins(query, term).into_iter().filter_map(|origin| lineage::name(query, origin.term));
    let names = first.into_iter().chain(lineage::name(query, term)).chain(own);
    let named =
        query.plan.output.named.iter().filter(|named| !named.is_anonymous()).map(|named| (named.name, named.term));
    names.filter_map(|name| Some((name, query.column(name)?))).chain(named).collect()
}

/// An output column that has just the values of a term.
pub(super) fn carrier(query: &Query, first: Option<Name>, term: Term) -> Option<Name> {
    let origins = lineage::origins(query, term);
    let is_exact = |(_, column): &(Name, Term)| {
        lineage::carries(&lineage::origins(query, *column), &origins)
            .is_some_and(|unit| origins.iter().all(|origin| origin.unit == unit))
    };
    Some(candidates(query, first, term).into_iter().find(is_exact)?.0)
}

fn stored_type(
    Setting { subject, query, upstream, .. }: &Setting,
    test: &Test,
    max: &Max,
    stored: Option<Term>,
) -> Option<Typed> {
    let quoted = || query.plan.quote(test.bound_span);
    let computed = |kind: Type| Typed { kind, evidence: Evidence::ComputedType(quoted(), "a time") };
    if let Some(unit) = max.converted {
        return Some(computed(if unit == Unit::Day { Type::Date } else { Type::Timestamp }));
    }
    if max.has_numeric_floor {
        return Some(Typed { kind: Type::Other, evidence: Evidence::UsedAsOther(quoted()) });
    }
    let by_arithmetic = test.bound.steps.iter().any(|(step, place)| {
        place.query == max.anchor.query
            && matches!(step, Step::Shift(Shift { is_of_time: true, .. }) | Step::Trunc { .. })
    });
    let declared = || {
        subject
            .audited_type(max.stored)
            .or_else(|| upstream.declared_type(subject.name(), subject.declared, max.stored))
    };
    let by_sql = stored.and_then(|term| types::type_of(query, term));
    let typed = match by_sql {
        Some(vague) if vague.kind == Type::Time => declared().filter(|typed| typed.kind.is_time()).or(Some(vague)),
        Some(listed) if matches!(listed.evidence, Evidence::DeclaredType(..)) => {
            subject.audited_type(max.stored).or(Some(listed))
        }
        by_sql => by_sql.or_else(declared),
    };
    typed.or_else(|| by_arithmetic.then(|| computed(Type::Time)))
}

/// A name speaks only for a column that comes unchanged from an input, and only if no use of it speaks against.
fn by_name(Setting { query, upstream, .. }: &Setting, stored: Name, origins: &[Origin]) -> Fact {
    let mut all_names = vec![stored];
    let mut is_copy = !origins.is_empty();
    let mut used = types::other_use(query, &|value| origins.iter().any(|origin| origin.value == value));
    let mut waiting: Vec<Term> = origins.iter().map(|origin| origin.term).collect();
    while let Some(term) = waiting.pop() {
        match query.definition(term) {
            Definition::Input(_, table, name) => {
                for (table, name) in std::iter::successors(Some((table.clone(), name)), |(table, name)| {
                    upstream.copied_from(table, *name)?
                })
                .take(crate::limits::MODEL_DEPTH)
                {
                    all_names.push(name);
                    is_copy &= !upstream.is_computed(&table, name);
                    used = used.or_else(|| upstream.use_in(&table, name)).or_else(|| upstream.other_use(&table, name));
                }
            }
            Definition::Either(all) => waiting.extend(all),
            Definition::Padded(_, inner) => waiting.push(inner),
            // Each of these gives one of its arguments.
            Definition::Computed(call)
                if call
                    .function()
                    .and_then(|function| function.entry()?.gives)
                    .is_some_and(|gives| !matches!(gives, crate::relational::Gives::Fixed(_))) =>
            {
                waiting.extend(call.args.iter().filter(|arg| query.plan.literal(**arg).is_none()));
            }
            _ => is_copy = false,
        }
    }
    let against = all_names.iter().find_map(|name| Some(Evidence::NamedLike(*name, names::suggests_other(name)?)));
    let in_favour = all_names.iter().find(|name| is_copy && names::suggests_time(name));
    match (used.map(|typed| typed.evidence).or(against), in_favour) {
        (Some(evidence), _) => Fact::contradicted(evidence),
        (None, Some(name)) => Fact::assumed(Evidence::NamedLike(*name, "a time")),
        (None, None) => Fact::unknown(Evidence::UnknownType(stored)),
    }
}
