//! What a condition compares a row's value with: the table's maximum, the clock, or a fixed time.
//!
//! A watermark is found by where a value comes from, and not by its shape. So a subquery, a CTE, a join and a value that
//! Jinja fetched all read alike.

use super::{Query, lineage, types};
use crate::model::Relation;
use crate::relational::{Definition, Literal, Op, Place, Rel, RelId, Role, Scalar, Shift, Term, Type, Unit};
use crate::sql::{Name, Operator, Span};

#[derive(Clone, Debug)]
pub struct Bound {
    pub base: Base,
    /// From the base outward, each with the expression that it gives.
    pub steps: Vec<(Step, Place)>,
    /// It is the earlier of that and a time before the clock.
    pub or_clock: bool,
}

#[derive(Clone, Debug)]
pub enum Base {
    Max(Box<Max>),
    /// With the unit of `current_date` or `now()`.
    Clock(Unit),
    /// A maximum of another table, which moves on as that is loaded.
    Rolling,
    /// A literal or a variable.
    Fixed,
}

/// One operation on a time.
#[derive(Clone, Copy, Debug)]
pub enum Step {
    /// `typed` if it also makes a time of anything else, as a cast to DATE does.
    Trunc {
        unit: Unit,
        typed: bool,
    },
    /// To a timestamp.
    Convert,
    Shift(Shift),
}

/// `select max(stored) from {{ this }}`
#[derive(Clone, Debug)]
pub struct Max {
    pub stored: Name,
    /// The column's name as written.
    pub stored_text: String,
    /// It is only the first in a `coalesce` or a `greatest`.
    pub is_choice: bool,
    /// Where the maximum is first a time: the call, or a cast of it.
    pub anchor: Place,
    /// A cast makes it a time, whatever the column is. With its unit.
    pub converted: Option<Unit>,
    /// The anchor as SQL that can stand in a new subquery.
    pub standalone: Option<String>,
    /// Something stands in for the NULL of an empty table.
    pub guarded: bool,
    /// That is a number, or text that is no time.
    pub has_numeric_floor: bool,
    pub scope: Scope,
    /// The scan of the model's table. `_dbt_max_partition` has none.
    pub scan: Option<RelId>,
    /// Where that is written.
    pub table: Option<Place>,
}

/// The rows that a maximum is taken over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    Table,
    /// Those that a constant picks, with the condition.
    Branch(String),
    /// Those of the row's own group.
    Group,
    /// Those that this condition lets through.
    Part(String),
}

/// `subject > bound`, however it is written.
#[derive(Clone, Debug)]
pub struct Test {
    pub span: Span,
    pub subject: Term,
    pub is_strict: bool,
    /// It is `subject = bound`, or IN.
    pub is_exact: bool,
    pub bound_span: Span,
    pub bound: Bound,
    /// The upper end of a BETWEEN.
    pub upper: Option<Term>,
}

impl Bound {
    fn of(base: Base) -> Self {
        Self { base, steps: Vec::new(), or_clock: false }
    }

    pub fn max(&self) -> Option<&Max> {
        if let Base::Max(max) = &self.base { Some(max) } else { None }
    }

    pub fn shifts(&self) -> impl Iterator<Item = (Shift, Place)> {
        self.steps
            .iter()
            .filter_map(|(step, place)| if let Step::Shift(shift) = step { Some((*shift, *place)) } else { None })
    }

    pub fn looks_back(&self) -> bool {
        self.or_clock
            || self.shifts().any(|(shift, _)| shift.backward && shift.size.is_none_or(|(amount, _)| amount > 0))
    }

    /// How far back it looks, where that is known.
    pub fn seconds_back(&self) -> Option<i64> {
        let seconds = |(shift, _): (Shift, Place)| {
            shift
                .size
                .map(|(n, unit)| n.saturating_mul(unit.seconds()).min(1 << 40) * if shift.backward { 1 } else { -1 })
        };
        self.shifts().map(seconds).sum()
    }

    /// What it is the start of, if its base is the start of `base`.
    pub fn alignment(&self, base: Unit) -> Unit {
        self.steps.iter().fold(base, |unit, (step, _)| match step {
            Step::Trunc { unit: to, .. } if !unit.covers(*to) => *to,
            Step::Shift(shift) => unit.after(shift.size),
            _ => unit,
        })
    }
}

/// A lower bound on a value of the row.
pub fn lower_bound(query: &Query, condition: Term) -> Option<Test> {
    let scalar = query.plan.written(condition)?;
    let (mut is_exact, mut upper) = (false, None);
    let (subject, limit, is_strict) = match (&scalar.op, &scalar.args[..]) {
        (Op::Binary(operator @ (Operator::Greater | Operator::GreaterOrEqual)), [left, right]) => {
            (*left, *right, *operator == Operator::Greater)
        }
        (Op::Binary(operator @ (Operator::Less | Operator::LessOrEqual)), [left, right]) => {
            (*right, *left, *operator == Operator::Less)
        }
        (Op::Between, [subject, lower, end]) => {
            upper = Some(*end);
            (*subject, *lower, false)
        }
        (Op::Binary(Operator::Equal), [left, right]) => {
            is_exact = true;
            if bound(query, *right).is_some() { (*left, *right, false) } else { (*right, *left, false) }
        }
        (Op::In, [subject, list]) => {
            is_exact = true;
            let items = query
                .plan
                .written(*list)
                .filter(|list| matches!(list.op, Op::Pure))
                .map_or(std::slice::from_ref(list), |list| &list.args);
            let back = |item: &&Term| bound(query, **item).and_then(|bound| bound.seconds_back());
            (*subject, *items.iter().max_by_key(back)?, false)
        }
        // Not with a maximum, whose rewrites change the operator.
        (Op::Not, [negated]) => {
            let inner = query.plan.written(*negated)?;
            let ((Op::Binary(Operator::Less), [subject, limit]) | (Op::Binary(Operator::Greater), [limit, subject])) =
                (&inner.op, &inner.args[..])
            else {
                return None;
            };
            bound(query, *limit).filter(|bound| bound.max().is_none())?;
            (*subject, *limit, false)
        }
        _ => return None,
    };
    let found = bound(query, limit)?;
    let is_of_row = !lineage::is_constant(query, subject) && bound(query, subject).is_none();
    is_of_row.then(|| Test {
        span: scalar.span,
        subject,
        is_strict,
        is_exact,
        bound_span: query.plan.span(limit),
        bound: found,
        upper,
    })
}

/// `subject < bound`, however it is written.
pub fn upper_bound(query: &Query, condition: Term) -> Option<(Term, Bound)> {
    let scalar = query.plan.written(condition)?;
    let (subject, limit) = match (&scalar.op, &scalar.args[..]) {
        (Op::Binary(Operator::Less | Operator::LessOrEqual), [subject, limit])
        | (Op::Binary(Operator::Greater | Operator::GreaterOrEqual), [limit, subject]) => (*subject, *limit),
        _ => return None,
    };
    // A row's age, as in `now() - ts < ...`, has its upper bound where the row's time has a lower one.
    let is_of_row = bound(query, subject).is_none() && !super::volatility::volatility(query, subject).changes();
    Some((subject, bound(query, limit).filter(|_| is_of_row)?))
}

/// Nothing for a value that differs from row to row, or is not understood.
pub fn bound(query: &Query, term: Term) -> Option<Bound> {
    let scalar = match query.definition(term) {
        _ if !query.may_step() => return None,
        Definition::Computed(scalar) => scalar,
        Definition::Padded(_, inner) => return bound(query, inner),
        Definition::Input(..)
        | Definition::Element(..)
        | Definition::Branches(..)
        | Definition::Either(_)
        | Definition::Unknown(_) => return None,
    };
    match (&scalar.op, scalar.role()) {
        (Op::Literal(_), _) => Some(Bound::of(Base::Fixed)),
        (Op::Clock(unit), _) => Some(Bound::of(Base::Clock(*unit))),
        (Op::MaxPartition, _) => Some(Bound::of(Base::Max(Box::new(Max {
            guarded: false,
            ..maximum_at(query, Name::default(), scalar.span, None)
        })))),
        (Op::Truncate { .. } | Op::Shift(_) | Op::Cast { .. }, _) => stepped(query, scalar),
        (Op::Aggregate(_), Some(Role::Max)) if scalar.args.len() == 1 => maximum(query, scalar),
        (Op::Subquery { root, column, .. }, _) => {
            latest_row(query, *root, (*column)?, scalar.span).or_else(|| bound(query, (*column)?))
        }
        (Op::Call(_), Some(Role::Coalesce)) => chosen(query, scalar.args.iter().copied(), true),
        (Op::Call(_), Some(Role::If)) => chosen(query, scalar.args.iter().copied().skip(1), true),
        (Op::Case { .. }, _) => chosen(query, types::results(scalar), true),
        (Op::Call(function), Some(role @ (Role::Greatest | Role::Least))) => {
            let skips_nulls = function.entry().is_some_and(|entry| entry.nulls == crate::relational::Nulls::Fallback);
            // The earlier of two maxima lets through at least what the second would.
            let is_max =
                |arg: &Term| bound(query, *arg).is_some_and(|bound| bound.max().is_some() && bound.steps.is_empty());
            if let (Role::Least, [first, second]) = (role, &scalar.args[..])
                && is_max(first)
                && is_max(second)
            {
                return bound(query, *second);
            }
            let mut found = chosen(query, scalar.args.iter().copied(), skips_nulls && role == Role::Greatest)?;
            let is_clock = |arg: &Term| {
                bound(query, *arg).is_some_and(|bound| matches!(bound.base, Base::Clock(_)) && bound.looks_back())
            };
            found.or_clock |= role == Role::Least && found.max().is_some() && scalar.args.iter().any(is_clock);
            Some(found)
        }
        // A change of time zone or of format keeps what it is based on, but not where its periods start.
        _ if lineage::is_constant(query, term) => {
            let moving = scalar
                .args
                .iter()
                .filter_map(|arg| bound(query, *arg))
                .find(|bound| matches!(bound.base, Base::Clock(_)));
            let is_clock = super::volatility::volatility(query, term).changes();
            Some(moving.map_or(
                Bound::of(if is_clock { Base::Clock(Unit::Instant) } else { Base::Fixed }),
                |mut bound| {
                    bound.steps.retain(|(step, _)| matches!(step, Step::Shift(_)));
                    Bound { base: Base::Clock(Unit::Instant), ..bound }
                },
            ))
        }
        _ => None,
    }
}

fn step(query: &Query, scalar: &Scalar) -> Option<Step> {
    Some(match scalar.op {
        Op::Truncate { unit, to } => Step::Trunc { unit, typed: to.is_some() },
        Op::Cast { to: Type::Date, .. } => Step::Trunc { unit: Unit::Day, typed: true },
        Op::Cast { to, .. } if to.has_hours() => Step::Convert,
        // A number that is taken from a date counts days.
        Op::Shift(shift) => match shift.count {
            Some(days) if types::own_type(query, scalar.args[0]) == Some(Type::Date) => {
                Step::Shift(Shift { size: Some((days, Unit::Day)), ..shift })
            }
            _ => Step::Shift(shift),
        },
        _ => return None,
    })
}

fn placed(query: &Query, step: Step, span: Span) -> (Step, Place) {
    let step = if let Step::Shift(shift) = step {
        Step::Shift(Shift { operand: query.plan.place(shift.operand).span, ..shift })
    } else {
        step
    };
    (step, query.plan.place(span))
}

fn stepped(query: &Query, scalar: &Scalar) -> Option<Bound> {
    let mut found = bound(query, scalar.args[0])?;
    let Some(step) = step(query, scalar) else {
        return found.max().is_none().then_some(found);
    };
    let is_unshifted = found.shifts().next().is_none();
    if let Base::Max(max) = &mut found.base
        && max.anchor.query == query.plan.place(scalar.span).query
        && is_unshifted
        && let Step::Convert | Step::Trunc { typed: true, .. } = step
    {
        let operand = query.plan.written(scalar.args[0]).filter(|operand| operand.function().is_some() && !max.guarded);
        max.standalone = max
            .standalone
            .take()
            .zip(operand)
            .map(|(inner, operand)| replaced(query, scalar.span, operand.span, &inner));
        max.anchor = query.plan.place(scalar.span);
        max.converted = Some(if let Step::Convert = step { max.converted.unwrap_or(Unit::Instant) } else { Unit::Day });
    }
    found.steps.push(placed(query, step, scalar.span));
    Some(found)
}

/// One of several bounds, of which one at most is the table's maximum. With `fills_null`, the others stand in for its NULL.
fn chosen(query: &Query, choices: impl Iterator<Item = Term>, fills_null: bool) -> Option<Bound> {
    let mut all: Vec<(Term, Bound)> =
        choices.map(|choice| Some((choice, bound(query, choice)?))).collect::<Option<_>>()?;
    let rank = |(_, bound): &(Term, Bound)| match bound.base {
        Base::Max(_) => 0,
        Base::Rolling => 1,
        Base::Clock(_) => 2,
        Base::Fixed => 3,
    };
    let first = (0..all.len()).min_by_key(|place| rank(&all[*place]))?;
    let (_, mut found) = all.remove(first);
    if all.iter().any(|(_, other)| other.max().is_some()) {
        return None;
    }
    if let Base::Max(max) = &mut found.base {
        let is_no_time = |(floor, _): &(Term, Bound)| {
            matches!(query.plan.literal(*floor), Some((Literal::Number, _) | (Literal::Text, "''" | "'0'")))
        };
        max.guarded |= fills_null && !all.is_empty();
        max.has_numeric_floor |= all.iter().any(is_no_time);
    }
    Some(found)
}

/// The text of `outer`, with `inner` in it replaced.
fn replaced(query: &Query, outer: Span, inner: Span, by: &str) -> String {
    let [before, after] =
        [Span { end: inner.start, ..outer }, Span { start: inner.end, ..outer }].map(|span| query.plan.text(span));
    format!("{before}{by}{after}")
}

fn maximum_at(query: &Query, stored: Name, span: Span, scan: Option<RelId>) -> Max {
    Max {
        stored,
        stored_text: stored.to_string(),
        is_choice: false,
        anchor: query.plan.place(span),
        converted: None,
        standalone: None,
        guarded: false,
        has_numeric_floor: false,
        scope: Scope::Table,
        scan,
        table: scan.map(|scan| query.plan.place(query.plan.node(scan).span)),
    }
}

/// A column's name as the query writes it, without its table.
fn spelt(query: &Query, column: Term, name: Name) -> String {
    let text = query.plan.text(query.plan.span(column));
    text.rsplit('.').next().filter(|last| Name::new(last) == name).map_or_else(|| name.to_string(), str::to_owned)
}

fn maximum(query: &Query, call: &Scalar) -> Option<Bound> {
    let plan = query.plan;
    let (mut column, mut steps) = (call.args[0], Vec::new());
    while let Some((scalar, step)) = plan.scalar(column).and_then(|scalar| Some((scalar, step(query, scalar)?))) {
        steps.insert(0, placed(query, step, scalar.span));
        column = scalar.args[0];
    }
    let whole = plan.span(column);
    // `max(coalesce(updated_at, created_at))` goes by its first column.
    let choice = plan.scalar(column).filter(|choice| matches!(choice.role(), Some(Role::Coalesce | Role::Greatest)));
    let is_choice = choice.is_some_and(|choice| choice.args.iter().all(|arg| plan.scalar(*arg).is_none()));
    let column = if is_choice { choice?.args[0] } else { column };
    let Some((scan, Relation::This, stored)) = lineage::input(query, column) else {
        let is_own = |term: Term| matches!(lineage::input(query, term), Some((_, Relation::This, _)));
        let is_of_other = !lineage::sources(query, [column]).into_iter().any(is_own) && is_whole_table(query, call);
        return is_of_other.then(|| Bound::of(Base::Rolling));
    };
    let stored_text = spelt(query, column, stored);
    let converted = steps.iter().rev().find_map(|(step, _)| match step {
        Step::Convert => Some(Unit::Instant),
        Step::Trunc { typed, .. } => typed.then_some(Unit::Day),
        Step::Shift(_) => None,
    });
    let scope = scope(query, scan, |rel| matches!(rel, Rel::Aggregate { .. }))?;
    let is_plain = scope == Scope::Table && call.span.contains(whole) && !(is_choice && plan.text(whole).contains('.'));
    let standalone = is_plain.then(|| replaced(query, call.span, plan.span(column), &stored_text));
    let max = Max {
        stored_text,
        is_choice,
        converted,
        standalone,
        scope,
        ..maximum_at(query, stored, call.span, Some(scan))
    };
    Some(Bound { steps, ..Bound::of(Base::Max(Box::new(max))) })
}

/// Whether an aggregate has no groups, and so is one value for all rows.
fn is_whole_table(query: &Query, call: &Scalar) -> bool {
    query.plan.nodes().any(|(_, node)| {
        matches!(&node.rel, Rel::Aggregate { groups, calls, .. } if groups.is_empty() && calls.iter().any(|own| query.plan.value(*own) == call.value))
    })
}

/// The rows of a scan that reach the first node that `is_end`. Nothing if anything but a filter lies between.
fn scope(query: &Query, scan: RelId, is_end: fn(&Rel) -> bool) -> Option<Scope> {
    let (plan, mut conditions) = (query.plan, Vec::<&Term>::new());
    for node in plan.above(scan) {
        match plan.rel(node) {
            Rel::Aggregate { groups, .. } if is_end(plan.rel(node)) && !groups.is_empty() => return Some(Scope::Group),
            rel if is_end(rel) => break,
            Rel::Project { .. } => {}
            Rel::Filter { conditions: own, .. } => conditions.extend(own),
            _ => return None,
        }
    }
    let is_pick = |condition: &&Term| {
        plan.written(**condition).is_some_and(|test| {
            matches!(test.op, Op::Binary(Operator::Equal) | Op::In)
                && test.args.iter().filter(|side| !lineage::is_constant(query, **side)).count() == 1
        })
    };
    let is_outside = |term: Term| lineage::input(query, term).is_some_and(|(other, ..)| other != scan);
    let text =
        || conditions.iter().map(|condition| plan.text(plan.span(**condition))).collect::<Vec<_>>().join(" and ");
    Some(match &conditions[..] {
        [] => Scope::Table,
        all if lineage::sources(query, all.iter().map(|condition| **condition)).into_iter().any(is_outside) => {
            Scope::Group
        }
        all if all.iter().all(is_pick) => Scope::Branch(text()),
        _ => Scope::Part(text()),
    })
}

/// `(select x from {{ this }} order by x desc limit 1)`
fn latest_row(query: &Query, root: RelId, column: Term, span: Span) -> Option<Bound> {
    let Rel::Limit { order, is_single: true, .. } = query.plan.rel(root) else { return None };
    let (scan, Relation::This, stored) = lineage::input(query, column)? else { return None };
    let first = order
        .first()
        .filter(|first| first.is_descending && query.plan.value(first.term) == query.plan.value(column))?;
    let (stored_text, scope) =
        (spelt(query, first.term, stored), scope(query, scan, |rel| matches!(rel, Rel::Limit { .. }))?);
    let standalone = (scope == Scope::Table).then(|| format!("max({stored_text})"));
    Some(Bound::of(Base::Max(Box::new(Max {
        stored_text,
        standalone,
        scope,
        ..maximum_at(query, stored, span, Some(scan))
    }))))
}
