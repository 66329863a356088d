//! Lowers a SELECT, clause by clause in the order in which they work.

use super::builder::{Builder, Rows};
use super::expression::{Aliases, Frame};
use super::query::Outer;
use super::*;
use crate::sql::{Expr, Item, ItemKind, Kind, Name, Order, Query, Select, Span, Star};
use rustc_hash::FxHashSet;
use std::sync::Arc;

impl Builder<'_> {
    /// `query` has its ORDER BY and LIMIT, unless it is a branch of a union.
    pub fn select(&mut self, select: &Select, query: Option<&Query>, outer: &Outer) -> Rows {
        let (mut scope, id) = (Scope::default(), self.scope(Scope::default()));
        let mut rel = self.from(select, &mut scope, id, outer);
        if let Some(span) = select.opaque.first() {
            rel = self.node(Rel::Opaque { inputs: vec![rel] }, *span);
        }
        let warehouse = self.setting.warehouse;
        let mut frame = Frame::of_select(&scope, outer, &select.items, self.plan.node(rel).shape);

        frame.aliases = if warehouse.aliases_in_where { Aliases::Behind } else { Aliases::Unseen };
        let first = self.subqueries.len();
        let conditions = self.conditions(&select.filter, &mut frame);
        rel = self.filter(rel, conditions, (Clause::Where, id), first);

        frame.aliases = if warehouse.aliases_come_first { Aliases::InFront } else { Aliases::Behind };
        let terms = select.group_by.iter().flat_map(|group| &group.terms);
        let mut groups: Vec<Term> = terms.map(|term| self.numbered(term, &mut frame)).collect();
        frame.seed = self.values(frame.seed, groups.iter().copied());
        let (columns, starred) = self.items(select, &mut frame);
        let of_items = self.subqueries.split_off(first.min(self.subqueries.len()));
        let mut later = |builder: &mut Self, written: &[Expr]| {
            let conditions = builder.conditions(written, &mut frame);
            (conditions, builder.subqueries.split_off(first))
        };
        let (having, qualify) = (later(self, &select.having), later(self, &select.qualify));

        frame.aliases = Aliases::InFront;
        let limit = select.top.or(query.and_then(|query| query.limit));
        let is_ordered = limit.is_some() || !select.distinct_on.is_empty();
        let order = query.iter().filter(|_| is_ordered).flat_map(|query| &query.order_by);
        let order: Vec<Sort> = order.map(|order| self.sort(order, &mut frame)).collect();
        let distinct_on: Vec<Term> = select.distinct_on.iter().map(|term| self.numbered(term, &mut frame)).collect();

        let Frame { mut aggregates, windows, mut expands, unknowns, references, .. } = frame;
        if let Some(span) = select.group_by.as_ref().map(|group| group.span).or(aggregates.first().map(|_| select.span))
        {
            if select.group_by.as_ref().is_some_and(|group| group.all) {
                let is_term = |term: &Term| !self.looks_across_rows(*term);
                groups.extend(columns.named.iter().map(|named| named.term).filter(is_term));
            }
            let written_terms: FxHashSet<Value> = groups.iter().map(|term| self.plan.value(*term)).collect();
            let is_all = select.group_by.as_ref().is_some_and(|group| group.all);
            aggregates
                .extend(unknowns.iter().filter(|call| is_all || !written_terms.contains(&self.plan.value(**call))));
            rel = self.node(Rel::Aggregate { input: rel, groups, calls: aggregates }, span);
            if is_all && columns.rest.is_some() {
                rel = self.node(Rel::Opaque { inputs: vec![rel] }, span);
            }
        }
        rel = self.later_filter(rel, having, (Clause::Having, id));
        if !windows.is_empty() {
            let span = self.own_span(windows[0]);
            rel = self.node(Rel::Window { input: rel, calls: windows }, span);
        }
        rel = self.later_filter(rel, qualify, (Clause::Qualify, id));
        expands.extend(unknowns.first().filter(|_| warehouse.rows_from_select));
        for call in expands {
            rel = self.node(Rel::Expand { input: rel, call, source: None }, self.own_span(call));
        }
        self.subqueries.extend(of_items);
        let mut rows = Rows {
            rel: self.node_with(Rel::Project { input: rel, columns: columns.clone(), starred }, select.span, first),
            columns,
        };
        if let Some(group) = select.group_by.as_ref().filter(|group| group.rollup) {
            let rel = self.node(Rel::Opaque { inputs: vec![rows.rel] }, group.span);
            rows = Rows { rel, columns: self.padded(rel, &rows.columns) };
        }
        if select.distinct {
            rows.rel = self.node(Rel::Distinct { input: rows.rel, columns: rows.columns.clone() }, select.span);
        }
        if let Some((first, last)) = select.distinct_on.first().zip(select.distinct_on.last()) {
            rows.rel = self.distinct_on(rows.rel, distinct_on, &order, first.span.to(last.span));
        }
        self.plan.scopes[id.0 as usize] =
            Scope { aliases: aliases(select), references, from: self.repeatable_from(select), ..scope };
        self.limited(rows, limit, order)
    }

    /// A term's span as the syntax tree has it.
    fn own_span(&self, term: Term) -> Span {
        let span = self.plan.span(term);
        Span { start: span.start - self.offset, end: span.end - self.offset }
    }

    fn looks_across_rows(&self, term: Term) -> bool {
        self.plan.has_part(term, &mut |_, part| match part.op {
            Op::Reference { is_alias: true } => self.looks_across_rows(part.args[0]),
            _ => matches!(part.op, Op::Aggregate(_) | Op::Window(..)),
        })
    }

    pub fn conditions(&mut self, written: &[Expr], frame: &mut Frame) -> Vec<Term> {
        written.iter().flat_map(Expr::conjuncts).map(|condition| self.expression(condition, frame)).collect()
    }

    fn filter(
        &mut self,
        input: RelId,
        conditions: Vec<Term>,
        (clause, scope): (Clause, ScopeId),
        first: usize,
    ) -> RelId {
        let Some((start, end)) = conditions.first().zip(conditions.last()) else { return input };
        let span = self.own_span(*start).to(self.own_span(*end));
        conditions.iter().for_each(|condition| self.keep_first(input, *condition));
        self.node_with(Rel::Filter { input, conditions, clause, scope }, span, first)
    }

    fn later_filter(
        &mut self,
        input: RelId,
        (conditions, subqueries): (Vec<Term>, Vec<RelId>),
        clause: (Clause, ScopeId),
    ) -> RelId {
        let first = self.subqueries.len();
        self.subqueries.extend(subqueries);
        self.filter(input, conditions, clause, first)
    }

    /// A term of GROUP BY or ORDER BY, which may be the number of an item.
    fn numbered(&mut self, expr: &Expr, frame: &mut Frame) -> Term {
        let Some(number) =
            matches!(expr.kind, Kind::Number).then(|| self.text(expr.span).parse::<usize>().ok()).flatten()
        else {
            return self.expression(expr, frame);
        };
        let is_counted = frame.items.get(..number).is_some_and(|items| items.iter().all(|item| item.expr().is_some()));
        let item = number.checked_sub(1).filter(|_| is_counted).and_then(|place| self.item(place, frame));
        item.unwrap_or_else(|| self.unknown(expr.span, Vec::new()))
    }

    fn sort(&mut self, order: &Order, frame: &mut Frame) -> Sort {
        Sort { term: self.numbered(&order.expr, frame), is_descending: order.descending, span: self.at(order.span) }
    }

    /// The columns of the select list, and the sources that its stars pass on.
    fn items(&mut self, select: &Select, frame: &mut Frame) -> (Arc<Schema>, Vec<SourceId>) {
        let (mut named, mut open) = (Vec::with_capacity(select.items.len()), Vec::new());
        let mut lists = Vec::new();
        for (place, item) in select.items.iter().enumerate() {
            match &item.kind {
                ItemKind::Expr(_) => {
                    let name = item.name.map_or_else(|| Name::new(&format!("#{place}")), |(name, _)| name);
                    let written = item.name.map(|(_, span)| self.at(span));
                    named.extend(self.item(place, frame).map(|term| Named { name, term, written }));
                }
                ItemKind::Star(star) => {
                    let starred = self.starred(star, item, frame);
                    if let ([only], [_], true) =
                        (&starred[..], &select.items[..], star.except.is_empty() && star.replaced.is_empty())
                    {
                        return (only.clone(), Vec::from_iter(only.rest));
                    }
                    lists.extend(starred.iter().flat_map(|columns| &columns.lists));
                    self.add_star(star, &starred, frame, (&mut named, &mut open));
                }
                ItemKind::Unknown => {
                    let unknown = self.unknown(item.span, Vec::new());
                    frame.unknowns.push(unknown);
                    open.push(Schema::open(self.source(Source::Unknown(self.at(item.span)), self.plan.value(unknown))));
                }
            }
        }
        lists.extend(
            select.items.first().zip(select.items.last()).map(|(first, last)| self.at(first.span.to(last.span))),
        );
        let starred = open.iter().filter_map(|columns| columns.rest).collect();
        let (rest, except) = match &open[..] {
            [] => (None, Vec::new()),
            [only] => (only.rest, only.except.clone()),
            _ => (Some(self.several(open)), Vec::new()),
        };
        let mut columns = Schema::new(named, rest, except, lists);
        let ends_in_star = select.items.last().is_some_and(|last| last.expr().is_none())
            && frame.scope.tables.last().is_some_and(|last| last.columns.ends_in_rest && last.columns.rest.is_some());
        Arc::get_mut(&mut columns).into_iter().for_each(|columns| columns.ends_in_rest = ends_in_star);
        (columns, starred)
    }

    fn starred(&mut self, star: &Star, item: &Item, frame: &mut Frame) -> Vec<Arc<Schema>> {
        let tables = frame.scope.tables.iter();
        let Some(name) = star.of else { return tables.map(|table| table.columns.clone()).collect() };
        let table = tables.rev().find(|table| table.name == Some(name)).map(|table| table.columns.clone());
        let found = table.or_else(|| self.row_named(name, frame)).unwrap_or_else(|| {
            let seed = self.words(frame.seed, item.span);
            Schema::open(self.source(Source::Unknown(self.at(item.span)), seed))
        });
        vec![found]
    }

    fn add_star(
        &mut self,
        star: &Star,
        starred: &[Arc<Schema>],
        frame: &mut Frame,
        (named, open): (&mut Vec<Named>, &mut Vec<Arc<Schema>>),
    ) {
        let merged = if star.of.is_none() { &frame.scope.merged[..] } else { &[] };
        let own = starred
            .iter()
            .flat_map(|columns| &columns.named)
            .filter(|own| merged.iter().all(|merged| merged.name != own.name));
        let first = named.len();
        named.extend(merged.iter().chain(own).filter(|named| !star.except.contains(&named.name)));
        for (name, value) in star.replaced.iter().zip(&star.replacements) {
            let term = self.expression(value, frame);
            match named[first..].iter_mut().find(|named| named.name == *name) {
                Some(old) => old.term = term,
                None => named.push(Named { name: *name, term, written: None }),
            }
        }
        for columns in starred.iter().filter(|columns| columns.rest.is_some()) {
            open.push(Schema::new(Vec::new(), columns.rest, [&columns.except[..], &star.except].concat(), Vec::new()));
        }
    }

    fn repeatable_from(&self, select: &Select) -> Option<Span> {
        let (first, filter) = (select.from.first()?.span, select.filter.first()?.span);
        let last = select.from.last().map(|table| table.on.last().map_or(table.span, |on| on.span))?;
        // USING has no span of its own, and ends at the last parenthesis before the WHERE.
        let gap = self.text(Span { start: last.end, end: filter.start });
        let more = if select.from.last()?.using.is_empty() { 0 } else { gap.find(')')? + 1 };
        let is_plain = select.from.iter().all(|table| !table.reshaped) && select.opaque.is_empty();
        is_plain.then(|| self.at(Span { start: first.start, end: last.end + more as u32 }))
    }
}

fn aliases(select: &Select) -> Vec<Name> {
    let alias =
        |item: &Item| item.name.map(|(name, _)| name).filter(|name| item.expr().and_then(Expr::column) != Some(name));
    select.items.iter().filter_map(alias).collect()
}
