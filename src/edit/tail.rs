//! Keeps a final ORDER BY last when a new SELECT reads from the query, where only the output's names are known.

use super::Edit;
use super::columns::{Columns, Inner};
use super::locate::SourceMap;
use super::shape::Shape;
use super::sources::Inside;
use crate::facts::{Output, Reading};
use crate::jinja::FileId;
use crate::sql::{Expr, Item, Kind, Span};

/// The edits that its terms need there. Nothing if one sorts by something that the output lacks.
pub fn moved(map: &SourceMap, is_packed: bool) -> Option<Vec<Edit>> {
    let (outputs, readings) = (&map.job.context.facts.output, map.job.readings);
    let edits = |output, reading: &Reading| {
        let terms = Terms { map, output, reading, is_packed };
        let renamed = reading.statement.query.order_by.iter().map(|order| terms.renamed(&order.expr, true));
        let edit = |(span, name): (Span, String)| {
            let located = map.locate_in(&reading.evaluation.sql, &reading.statement.tokens, span)?;
            (located.file == FileId::OUTERMOST).then(|| Edit::replace(located.range, name))
        };
        renamed.collect::<Option<Vec<_>>>()?.concat().into_iter().map(edit).collect::<Option<Vec<_>>>()
    };
    let mut all = edits(&outputs.full, &readings.full)?;
    all.extend(edits(&outputs.incremental, &readings.incremental)?);
    Some(all)
}

struct Terms<'t> {
    map: &'t SourceMap<'t>,
    output: &'t Output,
    reading: &'t Reading,
    is_packed: bool,
}

impl Terms<'_> {
    fn words(&self, span: Span) -> impl Iterator<Item = String> {
        self.reading.statement.tokens_in(span).iter().map(|token| token.span.of(self.reading.sql()).to_lowercase())
    }

    /// The parts of an expression that must give way to a column's name.
    fn renamed(&self, expr: &Expr, is_term: bool) -> Option<Vec<(Span, String)>> {
        let is_output = |name: &crate::sql::Name| self.output.columns.iter().any(|column| column.name == *name);
        let inner = Inner::of(self.map, self.output, self.reading);
        let is_it = |item: &&Item| item.expr().is_some_and(|value| self.words(value.span).eq(self.words(expr.span)));
        let selected = Shape::of(self.reading).select.and_then(|select| select.items.iter().find(is_it)?.name);
        match (&expr.kind, selected) {
            (Kind::Number | Kind::String | Kind::Null | Kind::Boolean, _) => Some(Vec::new()),
            (Kind::Column { table: None, name }, _) if is_output(name) || &**name == "all" || inner.is_none() => {
                Some(Vec::new())
            }
            (_, Some((name, _))) => Some(vec![(expr.span, Columns(self.map).text(&name)?)]),
            (Kind::Column { table, name }, _) => {
                let scope = inner?.scope;
                let is_starred = match scope.inside(name)? {
                    Inside::Name => true,
                    Inside::Of(owner) => *table == Some(crate::sql::Name::new(owner.of(scope.sql))),
                    Inside::Written(_) => false,
                };
                let bare = self.reading.statement.tokens_in(expr.span).last()?.span;
                let name = self.map.writer.column(&self.map.steady_text(self.reading, bare)?);
                is_starred.then(|| Vec::from_iter(table.map(|_| (expr.span, name))))
            }
            _ if is_term && self.is_packed => None,
            _ => {
                let columns = inner?.scope.deciding(expr, false)?;
                let mut parts = Vec::new();
                expr.walk(|part| {
                    parts.extend(
                        (part.column().is_some() && part.args.is_empty() && columns.contains(&part.span))
                            .then_some(part),
                    )
                });
                Some(parts.into_iter().map(|part| self.renamed(part, false)).collect::<Option<Vec<_>>>()?.concat())
            }
        }
    }
}
