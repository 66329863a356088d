//! Reads date arithmetic in any warehouse's spelling.

use super::flow::Flow;
use crate::sql::{Expr, Kind, Operator, Span};

pub use crate::relational::Unit;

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

#[derive(Clone, Copy, Debug)]
pub struct Shift {
    pub backward: bool,
    /// Unknown for a plain number or a variable.
    pub size: Option<(i64, Unit)>,
    /// The time that is shifted.
    pub operand: Span,
}

impl<'a> Flow<'a> {
    fn unit(&self, expr: &Expr) -> Option<Unit> {
        matches!(expr.kind, Kind::String | Kind::Column { table: None, .. })
            .then(|| Unit::parse(expr.span.of(self.text)))?
    }

    fn amount(&self, expr: &Expr) -> Option<i64> {
        expr.bare().span.of(self.text).replace([' ', '\'', '"'], "").parse().ok()
    }

    fn interval(&self, expr: &Expr) -> Option<(i64, Unit)> {
        match (&expr.bare().kind, &expr.bare().args[..]) {
            (Kind::Interval(Some(unit)), [amount]) => Some((self.amount(amount)?, Unit::parse(unit)?)),
            (Kind::Interval(None) | Kind::Cast { .. }, [text]) => {
                let text = text.span.of(self.text).trim_matches(['\'', '"', ' ']);
                let (amount, unit) = text.split_at(text.find(|c: char| c.is_alphabetic())?);
                Some((amount.trim().parse().ok()?, Unit::parse(unit)?))
            }
            _ => None,
        }
    }

    /// Whether it gives a time that is a day or more after its operand.
    pub fn moves_ahead(&self, expr: &'a Expr) -> bool {
        matches!(expr.function(), Some("last_day" | "eomonth" | "last_day_of_month"))
            || matches!(self.time_step(expr), Some((Step::Shift(Shift { backward: false, size: Some((_, unit)), .. }), _)) if unit >= Unit::Day)
    }

    /// The outermost operation of an expression, if it is one on a time, and its operand.
    pub fn time_step(&self, expr: &'a Expr) -> Option<(Step, &'a Expr)> {
        let trunc = |unit, typed, operand| Some((Step::Trunc { unit, typed }, operand));
        let shift = |sign: i64, amount: &Expr, size: Option<(i64, Unit)>, operand: &'a Expr| {
            let is_negative =
                size.map_or(amount.span.of(self.text).trim_start_matches(['(', ' ']).starts_with('-'), |(n, _)| n < 0);
            let size = size.map(|(amount, unit)| (amount.saturating_abs(), unit));
            Some((
                Step::Shift(Shift {
                    backward: (sign < 0) != is_negative || size.is_some_and(|(amount, _)| amount == 0),
                    size,
                    operand: operand.span,
                }),
                operand,
            ))
        };
        let name = match (&expr.kind, &expr.args[..]) {
            (Kind::Cast { to, .. }, [value]) if matches!(&**to, "date" | "date32") => {
                return trunc(Unit::Day, true, value);
            }
            (Kind::Cast { to, .. }, [value]) if to.starts_with("timestamp") || to.contains("datetime") => {
                return Some((Step::Convert, value));
            }
            (Kind::Binary(operator @ (Operator::Plus | Operator::Minus)), [value, amount])
                if !amount.any(|part| part.column().is_some() || part.query().is_some()) =>
            {
                return shift(if *operator == Operator::Minus { -1 } else { 1 }, amount, self.interval(amount), value);
            }
            _ => expr.function()?,
        };
        let sign = if name.contains("sub") { -1 } else { 1 };
        match (name, &expr.args[..]) {
            ("date" | "to_date" | "todate" | "todate32", [value]) => trunc(Unit::Day, true, value),
            ("trunc", [value]) => trunc(Unit::Day, false, value),
            ("tomonday", [value]) => trunc(Unit::Week, false, value),
            (
                "timestamp" | "datetime" | "todatetime" | "to_timestamp" | "to_timestamp_ntz" | "to_timestamp_tz"
                | "to_timestamp_ltz",
                [value],
            ) => Some((Step::Convert, value)),
            // ClickHouse's own weeks start on another day than `date_trunc`'s.
            (_, [value]) if let Some(unit) = name.strip_prefix("tostartof") => {
                trunc(Unit::parse(unit).filter(|u| *u != Unit::Week)?, false, value)
            }
            ("date_trunc" | "datetrunc" | "timestamp_trunc" | "datetime_trunc" | "trunc", [first, second]) => {
                // BigQuery has the unit last, and a column can be named `day`.
                let unit_is_first = matches!(first.kind, Kind::String)
                    || self.unit(second).is_none()
                    || !self.upstream.warehouse.unit_comes_last && name != "trunc" && self.unit(first).is_some();
                if unit_is_first {
                    trunc(self.unit(first)?, false, second)
                } else {
                    trunc(self.unit(second)?, false, first)
                }
            }
            ("dateadd" | "date_add" | "timestampadd" | "timeadd" | "datesub" | "date_sub", [unit, amount, value]) => {
                shift(sign, amount, self.amount(amount).zip(self.unit(unit)), value)
            }
            (
                "date_add" | "dateadd" | "date_sub" | "timestamp_add" | "timestamp_sub" | "datetime_add"
                | "datetime_sub",
                [value, amount],
            ) => {
                shift(sign, amount, self.interval(amount).or(self.amount(amount).map(|days| (days, Unit::Day))), value)
            }
            (_, [value, amount]) => {
                let unit =
                    Unit::parse(name.strip_prefix("add").or(name.strip_prefix("subtract"))?.trim_start_matches('_'))?;
                shift(sign, amount, self.amount(amount).map(|amount| (amount, unit)), value)
            }
            _ => None,
        }
    }
}
