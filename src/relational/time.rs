//! Lowers date arithmetic in any warehouse's spelling.

use super::builder::Builder;
use super::expression::Frame;
use super::*;
use crate::sql::{Expr, Kind, Operator};

impl Builder<'_> {
    fn unit(&self, expr: &Expr) -> Option<Unit> {
        matches!(expr.kind, Kind::String | Kind::Column { table: None, .. })
            .then(|| Unit::parse(self.text(expr.span)))?
    }

    fn amount(&self, expr: &Expr) -> Option<i64> {
        self.text(expr.bare().span).replace([' ', '\'', '"'], "").parse().ok()
    }

    fn interval(&self, expr: &Expr) -> Option<(i64, Unit)> {
        match (&expr.bare().kind, &expr.bare().args[..]) {
            (Kind::Interval(Some(unit)), [amount]) => Some((self.amount(amount)?, Unit::parse(unit)?)),
            (Kind::Interval(None) | Kind::Cast { .. }, [text]) => {
                let text = self.text(text.span).trim_matches(['\'', '"', ' ']);
                let (amount, unit) = text.split_at(text.find(|c: char| c.is_alphabetic())?);
                Some((amount.trim().parse().ok()?, Unit::parse(unit)?))
            }
            _ => None,
        }
    }

    pub fn truncated(&mut self, expr: &Expr, operand: Term, unit: Unit, to: Option<Type>) -> Term {
        self.scalar(Op::Truncate { unit, to }, vec![operand], expr.span, Value::default().and(unit))
    }

    /// `value + amount` and `value - amount`.
    pub fn arithmetic(&mut self, expr: &Expr, frame: &mut Frame) -> Option<Term> {
        let (Kind::Binary(operator @ (Operator::Plus | Operator::Minus)), [value, amount]) =
            (&expr.kind, &expr.args[..])
        else {
            return None;
        };
        let is_of_time = amount.any(|part| matches!(part.kind, Kind::Interval(_))) || self.interval(amount).is_some();
        let size = self.interval(amount);
        self.shifted(expr, (value, amount), (*operator == Operator::Minus, size, is_of_time), frame)
    }

    /// Nothing if the amount differs from row to row, or is itself a time.
    fn shifted(
        &mut self,
        expr: &Expr,
        (value, amount): (&Expr, &Expr),
        (subtracts, size, is_of_time): (bool, Option<(i64, Unit)>, bool),
        frame: &mut Frame,
    ) -> Option<Term> {
        let is_fixed = |part: &Expr| match &part.kind {
            Kind::Column { .. } | Kind::Query(_) | Kind::Opaque | Kind::Typed(_) => false,
            Kind::Call { .. } => !part.args.is_empty(),
            _ => true,
        };
        if amount.any(|part| !is_fixed(part)) {
            return None;
        }
        let count = self.amount(amount).filter(|_| size.is_none() && !is_of_time);
        let is_negative = size.map_or_else(
            || {
                self.text(amount.span)
                    .trim_start_matches("interval")
                    .trim_start_matches(['(', ' ', '\''])
                    .starts_with('-')
            },
            |(amount, _)| amount < 0,
        );
        let size = size.map(|(amount, unit)| (amount.saturating_abs(), unit));
        let backward = subtracts != is_negative || size.is_some_and(|(amount, _)| amount == 0);
        let shift =
            Shift { backward, size, count: count.map(i64::saturating_abs), is_of_time, operand: self.at(value.span) };
        let args = vec![self.expression(value, frame), self.expression(amount, frame)];
        let unit = expr
            .args
            .first()
            .filter(|_| expr.args.len() == 3)
            .map_or(Value::default(), |unit| self.words(Value::default(), unit.span));
        Some(self.scalar(Op::Shift(shift), args, expr.span, unit.and((backward, size))))
    }

    /// A call that truncates, shifts or converts a time.
    pub fn time_call(&mut self, expr: &Expr, function: Function, frame: &mut Frame) -> Option<Term> {
        let entry = function.entry()?;
        let gives = if let Some(Gives::Fixed(gives)) = entry.gives { Some(gives) } else { None };
        let (operand, unit) = match (entry.role?, &expr.args[..]) {
            (Role::Convert, [value]) => return Some(self.cast(expr, value, gives?, false, frame)),
            (Role::Floor, [value]) => (value, entry.period?),
            (Role::Truncate, [first, second]) => {
                // BigQuery has the unit last, and a column can be named `day`.
                let unit_is_first = matches!(first.kind, Kind::String)
                    || self.unit(second).is_none()
                    || !self.setting.warehouse.unit_comes_last
                        && &*function.name != "trunc"
                        && self.unit(first).is_some();
                let (unit, value) = if unit_is_first { (first, second) } else { (second, first) };
                let whole = || self.interval(unit).filter(|(amount, unit)| *amount == 1 && *unit <= Unit::Day);
                (value, self.unit(unit).or_else(|| Some(whole()?.1))?)
            }
            (role @ (Role::Add | Role::Subtract), arguments) => {
                let (value, amount, size) = match arguments {
                    [unit, amount, value] => (value, amount, self.amount(amount).zip(self.unit(unit))),
                    [value, amount] => {
                        let counted = self.amount(amount).map(|amount| (amount, entry.period.unwrap_or(Unit::Day)));
                        (value, amount, self.interval(amount).or(counted))
                    }
                    _ => return None,
                };
                return self.shifted(expr, (value, amount), (role == Role::Subtract, size, true), frame);
            }
            _ => return None,
        };
        let operand = self.expression(operand, frame);
        Some(self.truncated(expr, operand, unit, gives.filter(|gives| *gives == Type::Date && unit == Unit::Day)))
    }

    pub fn cast(&mut self, expr: &Expr, value: &Expr, to: Type, is_lenient: bool, frame: &mut Frame) -> Term {
        if to.is_time()
            && let Some(clock) = self.clock_word(value)
        {
            let clock = self.scalar(Op::Clock(clock), Vec::new(), value.span, self.words(Value::default(), value.span));
            return self.scalar(Op::Cast { to, is_lenient }, vec![clock], expr.span, Value::default().and(to));
        }
        let operand = self.expression(value, frame);
        match to {
            Type::Date if !is_lenient => self.truncated(expr, operand, Unit::Day, Some(to)),
            _ => self.scalar(
                Op::Cast { to, is_lenient },
                vec![operand],
                expr.span,
                Value::default().and((to, is_lenient)),
            ),
        }
    }

    /// PostgreSQL reads `'now'` and `'today'` as times.
    pub fn clock_word(&self, literal: &Expr) -> Option<Unit> {
        let text = matches!(literal.kind, Kind::String | Kind::Typed(_)).then(|| self.text(literal.span))?;
        match text.split('\'').nth(1)?.to_ascii_lowercase().as_str() {
            "now" => Some(Unit::Instant),
            "today" | "yesterday" | "tomorrow" => Some(Unit::Day),
            _ => None,
        }
    }

    /// A bare word such as `day` or `dow`, where a function takes a unit.
    pub fn is_unit_word(&self, function: Function, call: &Expr, place: usize) -> bool {
        let takes_unit = matches!(
            function.role(),
            Some(Role::Part | Role::Difference | Role::Add | Role::Subtract | Role::Truncate)
        );
        let word = &call.args[place];
        let is_last = place + 1 == call.args.len();
        matches!(word.kind, Kind::Column { table: None, .. })
            && call.args.len() > 1
            && match self.setting.warehouse.unit_comes_last && &*function.name != "extract" {
                true => is_last && (takes_unit || self.unit(word).is_some()) && function.role() != Some(Role::Add),
                false => {
                    takes_unit
                        && place == 0
                        && (call.args.len() == 3 || function.role() == Some(Role::Part) || self.unit(word).is_some())
                }
            }
    }
}
