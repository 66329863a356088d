//! Lowers a query's CTEs, set operations and LIMIT.

use super::builder::{Builder, Rows};
use super::*;
use crate::sql::{Body, Cte, Name, Query, Set, Span};
use std::cell::Cell;

/// What a query can name from outside it.
#[derive(Clone, Copy, Default)]
pub(super) struct Outer<'o> {
    pub ctes: Option<&'o Ctes<'o>>,
    pub tables: Option<&'o Tables<'o>>,
}

/// One WITH clause, as far as it can be seen.
pub(super) struct Ctes<'o> {
    visible: &'o [Cte],
    /// The one that is being lowered, if it may read itself, and whether it did.
    own: Option<(Name, &'o Cell<bool>)>,
    is_recursive: bool,
    outer: Outer<'o>,
}

/// The tables of a SELECT that a subquery stands in.
pub(super) struct Tables<'o> {
    pub scope: &'o Scope,
    pub outer: Option<&'o Tables<'o>>,
}

impl Builder<'_> {
    pub fn query(&mut self, query: &Query, outer: &Outer) -> Rows {
        if !self.has_room() {
            return self.opaque(Vec::new(), Span::default());
        }
        self.depth += 1;
        let ctes = Ctes { visible: &query.ctes, own: None, is_recursive: query.recursive, outer: *outer };
        let outer = Outer { ctes: if query.ctes.is_empty() { outer.ctes } else { Some(&ctes) }, ..*outer };
        let rows = match &query.body {
            Body::Select(select) => self.select(select, Some(query), &outer),
            body => {
                let rows = self.body(body, &outer);
                self.limited(rows, query.limit, Vec::new())
            }
        };
        self.depth -= 1;
        rows
    }

    fn body(&mut self, body: &Body, outer: &Outer) -> Rows {
        match body {
            Body::Select(select) => self.select(select, None, outer),
            Body::Set(set) => self.set(set, outer),
            Body::Nested(query, _) => self.query(query, outer),
            Body::Values(span) => {
                let rel = self.node(Rel::Values { is_single: false }, *span);
                let seed = self.occurrence(self.plan.node(rel).shape);
                Rows { rel, columns: Schema::open(self.source(Source::Elements(rel), seed)) }
            }
            Body::Opaque(span) => self.opaque(Vec::new(), *span),
        }
    }

    fn set(&mut self, set: &Set, outer: &Outer) -> Rows {
        let branches: Vec<Rows> = set.branches.iter().map(|branch| self.body(branch, outer)).collect();
        let first = branches[0].columns.clone();
        if !set.is_union {
            let rel = self.node(Rel::Except { branches: branches.iter().map(|rows| rows.rel).collect() }, set.span);
            // A UNION among the operators may bring the values of any branch.
            let seed =
                branches.iter().fold(self.plan.node(rel).shape, |seed, rows| self.columns_value(seed, &rows.columns));
            return Rows { rel, columns: first.through(self.source(Source::Unknown(self.at(set.span)), seed)) };
        }
        let seed = branches.iter().fold(Value::default().and(set.by_name), |seed, rows| {
            self.columns_value(seed.and(self.plan.node(rows.rel).shape), &rows.columns)
        });
        let seed = self.occurrence(seed);
        let source = self.source(Source::Union(self.next_node()), seed);
        let mut named = first.named.clone();
        let mut seen: rustc_hash::FxHashSet<Name> = named.iter().map(|named| named.name).collect();
        let later = branches[1..].iter().filter(|_| set.by_name);
        named.extend(later.clone().flat_map(|rows| &rows.columns.named).filter(|named| seen.insert(named.name)));
        let is_open = first.rest.is_some() || later.clone().any(|rows| rows.columns.rest.is_some());
        let lists = first.lists.iter().chain(later.flat_map(|rows| &rows.columns.lists)).copied().collect();
        let columns = Schema::new(named, is_open.then_some(source), first.except.clone(), lists).through(source);
        let branches = branches.into_iter().map(|rows| (rows.rel, rows.columns)).collect();
        let mut rel = self.node(Rel::Union { branches, source, by_name: set.by_name }, set.span);
        if set.distinct {
            rel = self.node(Rel::Distinct { input: rel, columns: columns.clone() }, set.span);
        }
        Rows { rel, columns }
    }

    pub fn limited(&mut self, rows: Rows, limit: Option<Span>, order: Vec<Sort>) -> Rows {
        let Some(span) = limit else { return rows };
        let text = self.text(span).to_ascii_lowercase();
        let words: Vec<&str> = text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let rel = match words[..] {
            ["limit" | "top", "0"] => {
                let never = self.scalar(Op::Literal(Literal::Null), Vec::new(), span, Value::default());
                let scope = self.scope(Scope::default());
                Rel::Filter { input: rows.rel, conditions: vec![never], clause: Clause::Qualify, scope }
            }
            ["top", "1", "with", "ties"] | ["fetch", "first", "1", "row", "with", "ties"]
                if self.keep_first_by_order(rows.rel, &order) =>
            {
                return rows;
            }
            _ => {
                let is_single = matches!(words[..], ["limit" | "top", "1"] | ["fetch", "first", "1", _, "only"]);
                Rel::Limit { input: rows.rel, order, is_single }
            }
        };
        Rows { rel: self.node(rel, span), ..rows }
    }

    pub fn scope(&mut self, scope: Scope) -> ScopeId {
        self.plan.scopes.push(scope);
        ScopeId(self.plan.scopes.len() as u32 - 1)
    }

    /// The rows of the CTE of this name, if there is one.
    pub fn cte(&mut self, name: Name, span: Span, outer: &Outer) -> Option<Rows> {
        let mut clauses = std::iter::successors(outer.ctes, |ctes| ctes.outer.ctes);
        let (ctes, place) = loop {
            let ctes = clauses.next()?;
            if let Some((_, reads_itself)) = ctes.own.filter(|(own, _)| *own == name) {
                reads_itself.set(true);
                return Some(self.opaque(Vec::new(), span));
            }
            if let Some(place) = ctes.visible.iter().rposition(|cte| cte.name == name) {
                break (ctes, place);
            }
        };
        let (cte, reads_itself) = (&ctes.visible[place], Cell::new(false));
        // Snowflake and SQL Server recurse without the word.
        let may_recurse = ctes.is_recursive || matches!(cte.query.body, Body::Set(_));
        let own = may_recurse.then_some((name, &reads_itself));
        let earlier = Ctes { visible: &ctes.visible[..place], own, ..*ctes };
        let mut rows = self.query(&cte.query, &Outer { ctes: Some(&earlier), ..ctes.outer });
        if reads_itself.get() {
            let opaque = self.opaque(vec![rows.rel], cte.span);
            rows = Rows {
                columns: opaque.columns.rest.map_or(opaque.columns.clone(), |source| rows.columns.through(source)),
                ..opaque
            };
        }
        Some(self.renamed(rows, &cte.columns, cte.span))
    }

    /// With the names of `t(a, b)`.
    pub fn renamed(&mut self, rows: Rows, names: &[Name], span: Span) -> Rows {
        if names.is_empty() {
            return rows;
        }
        let old = &rows.columns;
        let source = match old.rest {
            Some(source) if matches!(self.plan.source(source), Source::Elements(_)) => Some(source),
            Some(_) => {
                let seed = self.occurrence(self.plan.node(rows.rel).shape);
                Some(self.source(Source::Unknown(self.at(span)), seed))
            }
            None => None,
        };
        let named = match source {
            Some(source) => names
                .iter()
                .map(|name| Named { name: *name, term: Term::Column(source, *name), written: None })
                .collect(),
            None => {
                let rename = |(place, named): (usize, &Named)| {
                    names.get(place).map_or(*named, |name| Named { name: *name, term: named.term, written: None })
                };
                old.named.iter().enumerate().map(rename).collect()
            }
        };
        let rest = source.filter(|source| matches!(self.plan.source(*source), Source::Unknown(_)));
        Rows { columns: Schema::new(named, rest, Vec::new(), old.lists.clone()), ..rows }
    }
}
