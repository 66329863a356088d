//! The parts of a query's syntax that an edit goes into or around.

use crate::facts::Reading;
use crate::project::Warehouse;
use crate::relational::Function;
use crate::sql::{Body, Expr, ItemKind, Kind, Name, Query, Select, Source, Span, Table, Token};

/// The outermost query of one mode.
#[derive(Clone, Copy)]
pub struct Shape<'r> {
    pub reading: &'r Reading,
    pub query: &'r Query,
    /// The final SELECT, unless the query ends in a UNION or the like.
    pub select: Option<&'r Select>,
}

impl<'r> Shape<'r> {
    pub fn of(reading: &'r Reading) -> Self {
        let query = &reading.statement.query;
        let select = if let Body::Select(select) = &query.body { Some(&**select) } else { None };
        // Nothing is added to DuckDB's `from table`, whose list is last or left out.
        let starts_with_list = |select: &&Select| select.span.of(reading.sql()).starts_with(['s', 'S']);
        Self { reading, query, select: select.filter(starts_with_list) }
    }

    /// The query without its CTEs, ORDER BY and LIMIT.
    pub fn body(self) -> Span {
        self.query.body.span()
    }

    pub fn last_cte(self) -> Option<Span> {
        self.query.ctes.last().map(|cte| cte.span)
    }

    pub fn has_inner_with(self) -> bool {
        // Not `with (nolock)` or `with time zone`.
        let starts_ctes = |three: &[Token]| {
            let is = |place: usize, word: &str| three[place].span.of(self.reading.sql()).eq_ignore_ascii_case(word);
            three[0].is_keyword() && is(0, "with") && (is(1, "recursive") || is(2, "as") || is(2, "("))
        };
        self.reading.statement.tokens_in(self.body()).windows(3).any(starts_ctes)
    }

    /// Whether a LIMIT or a DISTINCT ON goes by the final ORDER BY.
    pub fn order_chooses_rows(self) -> bool {
        let chooses = |select: &Select| select.top.is_some() || !select.distinct_on.is_empty();
        self.query.limit.is_some() || self.query.tail.is_some() && self.select.is_some_and(chooses)
    }

    /// The final SELECT, if it gives one row for each that it reads, so that a ranking can join it.
    pub fn plain_select(self, warehouse: &Warehouse) -> Option<&'r Select> {
        self.select.filter(|select| {
            !select.distinct
                && select.distinct_on.is_empty()
                && select.group_by.is_none()
                && select.having.is_empty()
                && select.qualify.is_empty()
                && select.opaque.is_empty()
                && !select.names_windows
                && !select.from.is_empty()
                && select.items.iter().filter_map(|item| item.expr()).all(|expr| is_row_by_row(expr, warehouse))
        })
    }

    /// The name of the CTE, if the final SELECT is `select * from cte` and no more.
    pub fn passes_on(self, warehouse: &Warehouse) -> Option<Span> {
        let select = self.plain_select(warehouse)?;
        let ([item], [table]) = (&select.items[..], &select.from[..]) else { return None };
        let is_whole = matches!(&item.kind, ItemKind::Star(star) if star.except.is_empty() && star.replaced.is_empty());
        let is_bare = select.filter.is_empty() && select.top.is_none() && table.alias.is_none() && !table.reshaped;
        (is_whole && is_bare && self.is_cte(table)).then(|| self.row_name(select))?
    }

    fn is_cte(self, table: &Table) -> bool {
        let Source::Named(parts) = &table.source else { return false };
        let mut is_defined = false;
        self.query.walk(&mut |query| is_defined |= query.ctes.iter().any(|cte| parts[..] == [cte.name]));
        is_defined
    }

    /// The name of a SELECT's only table, if it has one that can stand for its row.
    pub fn row_name(self, select: &Select) -> Option<Span> {
        let [table] = &select.from[..] else { return None };
        let span = table.alias.map(|(_, span)| span).or(self.is_cte(table).then_some(table.span))?;
        // A column of the same name would be meant in its place.
        let name = Name::new(span.of(self.reading.sql()));
        let is_column = self.query.selects().iter().flat_map(|select| &select.items).any(|item| item.is_named(&name));
        (!is_column).then_some(span)
    }

    /// A table with no alias is the last thing in the final SELECT.
    pub fn ends_in_bare_table(self) -> bool {
        let is_bare = |select: &Select| {
            select.from.last().is_some_and(|last| last.alias.is_none() && last.span.end == select.span.end)
        };
        self.select.is_some_and(is_bare)
    }

    /// The innermost SELECT that a span is in, or in the ORDER BY of.
    pub fn select_at(self, span: Span) -> Option<&'r Select> {
        let mut found = None;
        self.query.walk(&mut |query| {
            let leaves = query.body.leaves();
            if query.span.contains(span) {
                found = leaves.iter().find(|leaf| leaves.len() == 1 || leaf.span().contains(span));
            }
        });
        if let Body::Select(select) = found? { Some(select) } else { None }
    }

    /// The SELECT that reads `inner`, if only one does and it reads nothing else.
    pub fn sole_reader(self, inner: &Select) -> Option<&'r Select> {
        let is_inner = |query: &Query| query.body.span() == inner.span;
        let mut name = None;
        self.query
            .walk(&mut |query| name = name.or(query.ctes.iter().find(|cte| is_inner(&cte.query)).map(|cte| cte.name)));
        let reads = |table: &Table| match &table.source {
            Source::Named(parts) => name.is_some_and(|name| parts[..] == [name]),
            Source::Query(query) => is_inner(query),
            Source::Function(_) => false,
        };
        let mut readers = self.query.selects().into_iter().filter(|select| select.from.iter().any(reads));
        readers.next().filter(|reader| reader.from.len() == 1 && readers.next().is_none())
    }
}

/// Whether it has no aggregate, and no call that may give several rows.
pub fn is_row_by_row(expr: &Expr, warehouse: &Warehouse) -> bool {
    !expr.any(|part| match &part.kind {
        Kind::Call { name, window: None } => !Function::named(*name, warehouse).is_scalar(),
        _ => false,
    })
}
