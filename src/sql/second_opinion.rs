//! Asks sqlparser, which shares no code with our parser, whether a query is valid and what is in it.

use super::{Body, Expr, ItemKind, Kind, Name, Query, Select, Source, Span, Statement, TokenKind};
use crate::jinja::{HOLE_END, HOLE_START};
use sqlparser::ast::{self, Visit, Visitor};
use sqlparser::dialect::{Dialect, GenericDialect, dialect_from_str};
use sqlparser::parser::Parser;
use std::collections::BTreeMap;
use std::ops::ControlFlow;

/// What sqlparser is given in place of a hole.
const UNKNOWN: &str = "unknown_value";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Part {
    /// By its first keyword.
    Clause(&'static str),
    Table(Name),
    Call(Name),
}

/// How often a query has each part.
#[derive(Default)]
struct Census(BTreeMap<Part, usize>);

impl Census {
    fn add(&mut self, part: Part) {
        *self.0.entry(part).or_default() += 1;
    }

    fn add_clauses<const N: usize>(&mut self, clauses: [(&'static str, bool); N]) {
        clauses.into_iter().filter(|(_, is_there)| *is_there).for_each(|(word, _)| self.add(Part::Clause(word)));
    }

    fn count(&self, part: &Part) -> usize {
        self.0.get(part).copied().unwrap_or_default()
    }
}

pub struct SecondOpinion(Census);

impl SecondOpinion {
    /// Nothing unless sqlparser takes the text for one query, in the named dialect or in its generic one.
    pub fn of(text: &str, dialect: &str) -> Option<Self> {
        // Jinja ends a line at a carriage return too, and sqlparser's comments do not.
        let plain = without_holes(text.trim_start_matches(crate::source::BOM)).replace('\r', "\n");
        let parse = |dialect: &dyn Dialect| Parser::parse_sql(dialect, &plain).ok();
        let statements = dialect_from_str(dialect).and_then(|own| parse(&*own)).or_else(|| parse(&GenericDialect))?;
        let [ast::Statement::Query(query)] = &statements[..] else { return None };
        let mut census = Census::default();
        query.visit(&mut census).is_continue().then_some(Self(census))
    }

    /// A table, a call or a clause that only one of the parsers has. What ours holds opaque may be any of them.
    pub fn difference(&self, statement: &Statement, text: &str) -> Option<String> {
        let mut ours = Ours::default();
        statement.query.walk(&mut |query| ours.query(query));
        let hidden = |word: &str| {
            let tokens = ours.opaque.iter().flat_map(|span| statement.tokens_in(*span));
            tokens.filter(|token| token.kind != TokenKind::Open && *plain_name(token.span.of(text)) == *word).count()
        };
        let differs = |part: &&Part| {
            let (theirs, seen) = (self.0.count(part), ours.census.count(part));
            match part {
                Part::Clause(word) => theirs < seen || theirs > seen && theirs > seen + hidden(word),
                // Each has calls and tables that the other reads as special syntax, so only a lost one counts.
                Part::Table(name) | Part::Call(name) => theirs > seen && theirs > seen + hidden(name),
            }
        };
        Some(match self.0.0.keys().chain(ours.census.0.keys()).find(differs)? {
            Part::Clause(word) => format!("where `{word}` starts a clause"),
            Part::Table(name) => format!("the table `{name}`"),
            Part::Call(name) => format!("a call of `{name}`"),
        })
    }
}

fn without_holes(text: &str) -> String {
    let pieces = text.split([HOLE_START, HOLE_END]).enumerate();
    pieces.map(|(place, piece)| if place % 2 == 0 { piece } else { UNKNOWN }).collect()
}

/// The last part of a name, as both parsers can give it.
fn plain_name(written: &str) -> Name {
    if written.contains(HOLE_START) || written.contains(UNKNOWN) {
        return Name::new(UNKNOWN);
    }
    let name = Name::new(written);
    let last = name.trim_end_matches('*').rsplit(['.', '-', '/', '@']).next().unwrap_or_default();
    if last.len() == name.len() { name } else { Name::new(last) }
}

fn last_name(name: &ast::ObjectName) -> Name {
    plain_name(name.0.last().and_then(|part| part.as_ident()).map_or("", |ident| &ident.value))
}

/// It breaks off at anything that writes.
impl Visitor for Census {
    type Break = ();

    fn pre_visit_statement(&mut self, _: &ast::Statement) -> ControlFlow<()> {
        ControlFlow::Break(())
    }

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<()> {
        self.add_clauses([("limit", query.limit_clause.is_some() || query.fetch.is_some())]);
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<()> {
        let is_grouped = !matches!(&select.group_by, ast::GroupByExpr::Expressions(terms, _) if terms.is_empty());
        self.add_clauses([
            ("select", select.flavor != ast::SelectFlavor::FromFirstNoSelect),
            ("distinct", matches!(select.distinct, Some(ast::Distinct::Distinct))),
            ("where", select.selection.is_some() || select.prewhere.is_some()),
            ("group", is_grouped),
            ("having", select.having.is_some()),
            ("qualify", select.qualify.is_some()),
        ]);
        if select.into.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }

    fn pre_visit_table_factor(&mut self, table: &ast::TableFactor) -> ControlFlow<()> {
        if let ast::TableFactor::Table { name, args, .. } = table {
            self.add(if args.is_some() { Part::Call(last_name(name)) } else { Part::Table(last_name(name)) });
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &ast::Expr) -> ControlFlow<()> {
        if let ast::Expr::Function(call) = expr {
            self.add_clauses([("over", call.over.is_some())]);
            if !matches!(call.args, ast::FunctionArguments::None) {
                self.add(Part::Call(last_name(&call.name)));
            }
        }
        ControlFlow::Continue(())
    }
}

#[derive(Default)]
struct Ours {
    census: Census,
    opaque: Vec<Span>,
}

impl Ours {
    fn query(&mut self, query: &Query) {
        query.order_by.iter().for_each(|order| self.expression(&order.expr));
        self.opaque.extend(query.tail);
        self.census.add_clauses([("limit", query.limit.is_some())]);
        for leaf in query.body.leaves() {
            match leaf {
                Body::Select(select) => self.select(select),
                Body::Opaque(span) | Body::Values(span) => self.opaque.push(*span),
                Body::Set(_) | Body::Nested(..) => {}
            }
        }
        // The values that ClickHouse names in a WITH are opaque where they are used.
        let starts = query.ctes.iter().map(|cte| cte.span.start).chain([query.body.span().start]);
        let ends = std::iter::once(query.span.start).chain(query.ctes.iter().map(|cte| cte.span.end));
        self.opaque.extend(ends.zip(starts).map(|(start, end)| Span { start, end }));
    }

    fn select(&mut self, select: &Select) {
        self.census.add_clauses([
            ("select", select.items.first().is_some_and(|item| item.span.start != select.span.start)),
            ("distinct", select.distinct),
            ("where", !select.filter.is_empty()),
            ("group", select.group_by.is_some()),
            ("having", !select.having.is_empty()),
            ("qualify", !select.qualify.is_empty()),
        ]);
        select.expressions().for_each(|expr| self.expression(expr));
        self.opaque.extend(&select.opaque);
        let unknown = select.items.iter().filter(|item| matches!(item.kind, ItemKind::Unknown));
        self.opaque.extend(unknown.map(|item| item.span));
        for table in &select.from {
            self.opaque.extend((table.reshaped || matches!(table.source, Source::Function(_))).then_some(table.span));
            if let Source::Named(parts) = &table.source {
                parts.last().into_iter().for_each(|name| self.census.add(Part::Table(plain_name(name))));
            }
        }
    }

    fn expression(&mut self, expr: &Expr) {
        expr.walk(|part| match &part.kind {
            Kind::Call { name, window } => {
                self.census.add(Part::Call(plain_name(name)));
                self.census.add_clauses([("over", window.is_some())]);
            }
            Kind::Cast { lenient: true, .. } | Kind::Opaque => self.opaque.push(part.span),
            _ => {}
        });
    }
}
