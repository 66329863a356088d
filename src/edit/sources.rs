//! How a SELECT's own clauses can name what it selects.
//!
//! Where an alias hides a column, some warehouses take the one and some the other. So those clauses use no alias, only
//! the columns of the SELECT's tables.

use super::shape::is_row_by_row;
use crate::facts::Unit;
use crate::project::Warehouse;
use crate::sql::{Expr, ItemKind, Kind, Name, Operator, Select, Span};

/// Longer expressions are not repeated.
const LONGEST_REPEATED: u32 = 40;

/// Parts of the names of functions that take a unit, a type or the like as a bare word.
const TAKE_WORDS: [&str; 9] = ["extract", "convert", "trim", "diff", "date", "time", "trunc", "last_day", "normalize"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Inside {
    /// A star selects it, so it goes by its name.
    Name,
    /// The star of this table selects it.
    Of(Span),
    Written(Span),
}

#[derive(Clone, Copy)]
pub struct Scope<'r> {
    pub select: &'r Select,
    pub sql: &'r str,
    pub warehouse: &'r Warehouse,
}

impl<'r> Scope<'r> {
    pub fn value(self, name: &Name) -> Option<&'r Expr> {
        self.select.items.iter().find(|item| item.is_named(name))?.expr()
    }

    /// How to name an output column.
    pub fn inside(self, name: &Name) -> Option<Inside> {
        let Some(expr) = self.value(name) else { return self.in_star(name) };
        let is_short = expr.span.end - expr.span.start <= LONGEST_REPEATED && !expr.span.of(self.sql).contains('\n');
        let is_simple =
            expr.column().is_some() || is_short && matches!(expr.kind, Kind::Call { .. } | Kind::Cast { .. });
        (is_simple && !self.sources(expr, &|_| false)?.is_empty()).then_some(Inside::Written(expr.span))
    }

    fn in_star(self, name: &Name) -> Option<Inside> {
        let mut others = self.select.items.iter().filter(|item| item.expr().is_none());
        let (Some(ItemKind::Star(star)), None) = (others.next().map(|item| &item.kind), others.next()) else {
            return None;
        };
        match (&self.select.from[..], star.of) {
            _ if star.replaced.contains(name) || star.except.contains(name) => None,
            ([table], owner) => owner.is_none_or(|owner| table.is_called(&owner)).then_some(Inside::Name),
            (tables, owner) => {
                let table = tables.iter().find(|table| owner.is_some_and(|owner| table.is_called(&owner)))?;
                let is_one_word = !table.span.of(self.sql).contains(['.', ' ']);
                table.alias.map(|(_, span)| span).or(is_one_word.then_some(table.span)).map(Inside::Of)
            }
        }
    }

    fn is_alias(self, name: &Name) -> bool {
        let mut named = self.select.items.iter().filter(|item| item.is_named(name));
        named.any(|item| item.expr().is_none_or(|value| value.column() != Some(name)))
    }

    /// Names whose values decide that of an item, for breaking ties. In the list, a later alias is not known yet.
    pub fn deciding(self, expr: &Expr, is_in_list: bool) -> Option<Vec<Span>> {
        let is_read_elsewhere = |name: &Name| {
            let mut others =
                self.select.items.iter().filter_map(|item| item.expr()).filter(|other| other.span != expr.span);
            others.any(|other| other.any(|part| part.column() == Some(name)))
        };
        // In `upper(name) as name` either reading decides the item. An alias of another item must be one that all
        // clauses read as the list does.
        let is_own =
            |name: &Name| self.value(name).is_some_and(|value| value.span == expr.span) && !is_read_elsewhere(name);
        let is_alike = |name: &Name| {
            !is_in_list
                && self.warehouse.aliases_in_where
                && self
                    .value(name)
                    .is_some_and(|value| !value.any(|part| part.window().is_some() || part.query().is_some()))
        };
        self.sources(expr, &|name| is_own(name) || is_alike(name))
    }

    /// The columns that an expression is computed from, if those are sure.
    fn sources(self, expr: &Expr, may_be_alias: &dyn Fn(&Name) -> bool) -> Option<Vec<Span>> {
        let (mut sources, mut units) = (Vec::new(), Vec::new());
        let is_unsure = expr.find(&mut |part| {
            match &part.kind {
                Kind::Column { .. } if units.contains(&part.span) => {}
                Kind::Column { table: None, name }
                    if self.is_alias(name) && !may_be_alias(name)
                        || part.span != expr.span && Unit::parse(name).is_some() =>
                {
                    return Some(());
                }
                Kind::Column { .. } => sources.push(part.span),
                Kind::Call { window: Some(_), .. }
                | Kind::Query(_)
                | Kind::Opaque
                | Kind::Hole
                | Kind::Star(_)
                | Kind::Binary(Operator::Other) => return Some(()),
                // In `a.f()`, `a` may be a schema.
                Kind::Other if self.warehouse.lexicon.method_calls && part.span.of(self.sql).contains('.') => {
                    return Some(());
                }
                // A shape cannot be sorted.
                Kind::Call { name, .. } if name.starts_with("st_") => return Some(()),
                Kind::Call { name, .. } if part.args.len() > 1 && TAKE_WORDS.iter().any(|word| name.contains(word)) => {
                    match self.unit_of(part) {
                        Some(unit) => units.push(unit),
                        None => return Some(()),
                    }
                }
                _ => {}
            }
            None
        });
        (is_unsure.is_none() && is_row_by_row(expr, self.warehouse)).then_some(sources)
    }

    /// The one argument of a call that is a unit of time.
    fn unit_of(self, call: &Expr) -> Option<Span> {
        let mut units = call.args.iter().filter(|argument| match argument.kind {
            Kind::Interval(_) => true,
            Kind::String if argument.span == call.args[0].span => true,
            Kind::String | Kind::Column { table: None, .. } => Unit::parse(argument.span.of(self.sql)).is_some(),
            _ => false,
        });
        units.next().filter(|_| units.next().is_none()).map(|unit| unit.span)
    }
}
