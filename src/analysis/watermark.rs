//! Reads the bound that a filter compares with: the table's maximum, the clock, or a fixed time.

use super::columns::Value;
use super::flow::{Flow, NodeId};
use super::functions;
use super::time::{Shift, Step, Unit};
use crate::jinja::{HOLE_END, HOLE_START, Text};
use crate::model::Placeholder;
use crate::sql::{self, Expr, Kind, Name, Operator, Span};

/// Bytes of the model's SQL, or of a query that its Jinja ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub query: Option<usize>,
    pub span: Span,
    /// An operator put after it needs parentheses.
    pub binds_tightly: bool,
}

#[derive(Clone, Debug)]
pub struct Bound {
    pub base: Base,
    /// From the base outward, each with the expression that it gives.
    pub steps: Vec<(Step, Place)>,
}

#[derive(Clone, Debug)]
pub enum Base {
    Max(Box<Max>),
    /// With the unit of `current_date` or `now()`.
    Clock(Unit),
    /// A literal or a variable.
    Fixed,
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
    /// Its own WHERE, and whether that only picks a branch by a constant.
    pub scope: Option<(String, bool)>,
    /// The SELECT that computes it, unless Jinja ran that.
    pub node: Option<NodeId>,
}

impl Bound {
    pub fn max(&self) -> Option<&Max> {
        if let Base::Max(max) = &self.base { Some(max) } else { None }
    }

    pub fn shifts(&self) -> impl Iterator<Item = (Shift, Place)> {
        self.steps
            .iter()
            .filter_map(|(step, place)| if let Step::Shift(shift) = step { Some((*shift, *place)) } else { None })
    }

    pub fn looks_back(&self) -> bool {
        self.shifts().any(|(shift, _)| shift.backward && shift.size.is_none_or(|(amount, _)| amount > 0))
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

impl<'a> Flow<'a> {
    /// Runs `read` on the flow of another query of the same model.
    pub fn with_query<T>(&self, text: &str, read: impl FnOnce(&Flow) -> T) -> Option<T> {
        let statement = sql::parse(text, self.upstream.warehouse.lexicon).ok()?;
        Some(read(&Flow::new(text, &statement, &Name::default(), self.upstream)))
    }

    pub fn place(&self, span: Span) -> Place {
        let next = self.statement.token_after(span).map_or("", |token| token.span.of(self.text));
        Place { query: None, span, binds_tightly: next == "::" }
    }

    /// `queries` are those that the model's Jinja ran.
    pub fn bound(&self, node: NodeId, expr: &'a Expr, queries: &[Text]) -> Option<Bound> {
        self.step(|| self.read_bound(node, expr.bare(), queries))?
    }

    fn read_bound(&self, node: NodeId, expr: &'a Expr, queries: &[Text]) -> Option<Bound> {
        let guarded = |inner: &'a Expr| {
            let mut bound = self.bound(node, inner, queries)?;
            if let Base::Max(max) = &mut bound.base {
                max.guarded = true;
                max.has_numeric_floor |= expr.args.iter().any(|floor| {
                    matches!(floor.kind, Kind::Number) || matches!(floor.span.of(self.text), "''" | "'0'")
                });
            }
            Some(bound)
        };
        let is_fallback = |part: &'a Expr| {
            matches!(part.kind, Kind::Number)
                || self.bound(node, part, queries).is_some_and(|bound| bound.max().is_none())
        };
        if let Some((step, operand)) = self.time_step(expr) {
            let mut bound = self.bound(node, operand, queries)?;
            if let Base::Max(max) = &mut bound.base
                && max.node.is_some()
                && !bound.steps.iter().any(|(step, _)| matches!(step, Step::Shift(_)))
                && let Step::Convert | Step::Trunc { typed: true, .. } = step
            {
                max.anchor = self.place(expr.span);
                max.converted =
                    Some(if let Step::Convert = step { max.converted.unwrap_or(Unit::Instant) } else { Unit::Day });
                max.standalone = max
                    .standalone
                    .take()
                    .filter(|_| operand.function().is_some())
                    .map(|inner| self.replaced(expr.span, operand.span, &inner));
            }
            bound.steps.push((step, self.place(expr.span)));
            return Some(bound);
        }
        match (&expr.kind, expr.function(), &expr.args[..]) {
            (_, Some("max"), [stored]) => self.maximum(node, expr, stored),
            (_, Some("least"), [first, last]) if first.any(|part| part.function() == Some("max")) => {
                self.bound(node, last, queries).filter(|bound| bound.max().is_some())
            }
            (_, _, [first, rest @ ..]) if functions::is_coalesce(expr) && rest.iter().all(is_fallback) => {
                guarded(first)
            }
            (_, Some("if"), [test, floor, value])
                if test.any(|part| part.function() == Some("count")) && is_fallback(floor) =>
            {
                guarded(value)
            }
            (_, Some("if"), [test, value, floor])
                if test.any(|part| part.function() == Some("max")) && is_fallback(floor) =>
            {
                guarded(value)
            }
            (Kind::Query(_), ..) => {
                let inner = self.subquery(node, expr)?;
                self.latest_row(inner, expr).or_else(|| self.single_value(inner, queries))
            }
            (Kind::Column { .. }, ..) => {
                let Value::Column(Some(table), name) = self.bind(node, expr) else { return None };
                let input = self.input(node, table).filter(|input| self.is_single_row(*input))?;
                let Value::Expr(value) = self.output(input, &name)? else { return None };
                self.bound(input, value, queries)
            }
            _ if functions::is_clock(expr) => {
                let is_date = matches!(expr.function(), Some("current_date" | "today" | "curdate" | "yesterday"));
                Some(Bound { base: Base::Clock(if is_date { Unit::Day } else { Unit::Instant }), steps: Vec::new() })
            }
            (Kind::String | Kind::Typed(_) | Kind::Hole | Kind::Number, ..) => self.literal_bound(expr, queries),
            _ => None,
        }
    }

    /// The text of `outer`, with `inner` in it replaced.
    fn replaced(&self, outer: Span, inner: Span, by: &str) -> String {
        let [before, after] =
            [Span { end: inner.start, ..outer }, Span { start: inner.end, ..outer }].map(|span| span.of(self.text));
        format!("{before}{by}{after}")
    }

    /// A SELECT of aggregates alone.
    pub fn is_single_row(&self, node: NodeId) -> bool {
        self.select(node).is_some_and(|(select, _)| {
            select.group_by.is_none()
                && select.having.is_empty()
                && select.items.iter().any(|item| item.expr().is_some_and(|expr| expr.any(functions::is_aggregate)))
        })
    }

    fn single_value(&self, node: NodeId, queries: &[Text]) -> Option<Bound> {
        let (select, inputs) = self.select(node)?;
        let is_plain =
            self.is_single_row(node) || select.group_by.is_none() && select.filter.is_empty() && inputs.len() <= 1;
        let [item] = &select.items[..] else { return None };
        match (item.expr().filter(|_| is_plain), inputs) {
            (Some(expr), _) => self.bound(node, expr, queries),
            (None, [input]) if is_plain => self.step(|| self.single_value(*input, queries))?,
            _ => None,
        }
    }

    /// `(select x from {{ this }} order by x desc limit 1)`
    fn latest_row(&self, node: NodeId, subquery: &Expr) -> Option<Bound> {
        let ((select, [input]), [order]) = (self.select(node)?, self.order_of(node)) else { return None };
        let [item] = &select.items[..] else { return None };
        let (stored, written) = item.name.filter(|(name, _)| {
            item.expr().and_then(Expr::column) == Some(name) && order.expr.column() == Some(name)
        })?;
        let is_first = self.nodes[node].limit.is_some_and(|limit| {
            matches!(&*self.quote(limit).to_ascii_lowercase(), "limit 1" | "top 1" | "top (1)" | "top(1)")
        });
        let stored_text = written.of(self.text).to_owned();
        let max = Max {
            stored,
            is_choice: false,
            anchor: self.place(subquery.span),
            converted: None,
            standalone: Some(format!("max({stored_text})")),
            stored_text,
            guarded: false,
            has_numeric_floor: false,
            scope: None,
            node: Some(node),
        };
        let is_latest = is_first
            && order.descending
            && self.is_own_table(*input)
            && select.filter.is_empty()
            && select.group_by.is_none();
        is_latest.then(|| Bound { base: Base::Max(Box::new(max)), steps: Vec::new() })
    }

    fn maximum(&self, node: NodeId, call: &'a Expr, argument: &'a Expr) -> Option<Bound> {
        let (select, [input]) = self.select(node).filter(|_| self.is_single_row(node))? else { return None };
        if !self.is_own_table(*input) {
            return None;
        }
        let (mut column, mut steps) = (argument.bare(), Vec::new());
        while let Some((step @ (Step::Convert | Step::Trunc { .. }), operand)) = self.time_step(column) {
            steps.insert(0, (step, self.place(column.span)));
            column = operand.bare();
        }
        // `max(coalesce(updated_at, created_at))` goes by its first column.
        let is_choice = (functions::is_coalesce(column) || column.function() == Some("greatest"))
            && column.args.iter().all(|choice| matches!(choice.kind, Kind::Column { table: None, .. }));
        if is_choice {
            column = column.args.first()?;
        }
        let stored_text = self.statement.tokens_in(column.span).last()?.span.of(self.text).to_owned();
        let is_pick = |condition: &Expr| {
            matches!(condition.kind, Kind::Binary(Operator::Equal) | Kind::In)
                && condition.args.iter().filter(|side| side.any(|part| part.column().is_some())).count() == 1
        };
        let whole = select.filter.first().zip(select.filter.last()).map(|(first, last)| first.span.to(last.span));
        let converted = steps.iter().rev().find_map(|(step, _)| match step {
            Step::Convert => Some(Unit::Instant),
            Step::Trunc { typed, .. } => typed.then_some(Unit::Day),
            Step::Shift(_) => None,
        });
        let max = Max {
            stored: *column.column()?,
            is_choice,
            anchor: self.place(call.span),
            converted,
            standalone: whole.is_none().then(|| self.replaced(call.span, column.span, &stored_text)),
            stored_text,
            guarded: false,
            has_numeric_floor: false,
            scope: whole.map(|span| (span.of(self.text).to_owned(), select.filter.iter().all(is_pick))),
            node: Some(node),
        };
        Some(Bound { base: Base::Max(Box::new(max)), steps })
    }

    /// A literal, which may hold the result of a query.
    fn literal_bound(&self, expr: &Expr, queries: &[Text]) -> Option<Bound> {
        let text = expr.span.of(self.text);
        let base = match Placeholder::all_in(text).next() {
            Some(Placeholder::Query { place, exact: true }) => {
                let is_alone = text.trim_end_matches(['\'', '"']).ends_with(HOLE_END)
                    && text
                        .split(HOLE_START)
                        .next()
                        .is_some_and(|before| before.is_empty() || before.ends_with(['\'', '"']));
                let mut bound = self.with_query(&queries.get(place).filter(|_| is_alone)?.string, |flow| {
                    flow.single_value(flow.root, &[])
                })??;
                if let Base::Max(max) = &mut bound.base {
                    (max.anchor.query, max.node) = (Some(place), None);
                }
                bound.steps.iter_mut().for_each(|(_, step_place)| step_place.query = Some(place));
                return Some(bound);
            }
            Some(Placeholder::Query { .. } | Placeholder::MissingMacro(_) | Placeholder::This) => return None,
            Some(Placeholder::Clock) => Base::Clock(Unit::Day),
            _ => Base::Fixed,
        };
        Some(Bound { base, steps: Vec::new() })
    }
}
