//! Lowers an expression, and resolves the names in it.

use super::builder::Builder;
use super::query::{Outer, Tables};
use super::schema::Table;
use super::*;
use crate::jinja::{HOLE_END, HOLE_START, has_hole};
use crate::model::Placeholder;
use crate::sql::{self, Expr, Item, Kind, Name, Query, Span};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Where the aliases of the select list stand among the names that a clause sees.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Aliases {
    Unseen,
    /// A column that a table is known to have comes first.
    Behind,
    InFront,
}

/// The SELECT that an expression stands in.
pub(super) struct Frame<'f> {
    pub scope: &'f Scope,
    outer: &'f Outer<'f>,
    pub items: &'f [Item],
    /// Each item's term, once it is lowered.
    terms: Vec<Option<Term>>,
    by_alias: FxHashMap<Name, usize>,
    /// The item that is being lowered. It sees only the aliases before it.
    current: usize,
    pub aliases: Aliases,
    /// Sets the SELECT's aggregates and windows apart from the same ones over other rows.
    pub seed: Value,
    pub aggregates: Vec<Term>,
    pub windows: Vec<Term>,
    pub expands: Vec<Term>,
    /// The calls of unknown functions outside aggregates, and the SQL that was not parsed.
    pub unknowns: Vec<Term>,
    pub references: Vec<Term>,
}

impl<'f> Frame<'f> {
    pub fn new(scope: &'f Scope, outer: &'f Outer<'f>) -> Self {
        Self::of_select(scope, outer, &[], Value::default())
    }

    pub fn of_select(scope: &'f Scope, outer: &'f Outer<'f>, items: &'f [Item], seed: Value) -> Self {
        let alias = |(place, item): (usize, &Item)| {
            item.name.filter(|(name, _)| !matches!(item.expr().map(|expr| &expr.kind), Some(Kind::Column { table: None, name: own }) if own == name)).map(|(name, _)| (name, place))
        };
        let (aggregates, windows, expands, unknowns, references) = Default::default();
        let (terms, by_alias) = (vec![None; items.len()], items.iter().enumerate().rev().filter_map(alias).collect());
        Self {
            scope,
            outer,
            items,
            terms,
            by_alias,
            current: items.len(),
            aliases: Aliases::Unseen,
            seed,
            aggregates,
            windows,
            expands,
            unknowns,
            references,
        }
    }
}

impl Builder<'_> {
    pub fn item(&mut self, place: usize, frame: &mut Frame) -> Option<Term> {
        if frame.terms[place].is_none() {
            let expr = frame.items[place].expr()?;
            let aliases = if self.setting.warehouse.aliases_in_select { Aliases::Behind } else { Aliases::Unseen };
            let before = (std::mem::replace(&mut frame.current, place), std::mem::replace(&mut frame.aliases, aliases));
            frame.terms[place] = Some(self.expression(expr, frame));
            (frame.current, frame.aliases) = before;
        }
        frame.terms[place]
    }

    pub fn unknown(&mut self, span: Span, reads: Vec<Term>) -> Term {
        self.scalar(Op::Opaque, reads, span, self.words(Value::default(), span))
    }

    pub fn expression(&mut self, expr: &Expr, frame: &mut Frame) -> Term {
        let op = match &expr.kind {
            Kind::Paren => return self.expression(&expr.args[0], frame),
            // `sequence.nextval` is a call.
            Kind::Column { table: Some(_), name } if &**name == "nextval" => {
                let value = self.occurrence(Value::default());
                return self.scalar(
                    Op::Call(Function::named(*name, self.setting.warehouse)),
                    Vec::new(),
                    expr.span,
                    value,
                );
            }
            Kind::Column { table, name } => return self.reference(*table, *name, expr, frame),
            Kind::String | Kind::Typed(_) | Kind::Hole if has_hole(self.text(expr.span)) => return self.hole(expr),
            Kind::Typed(_) if let Some(unit) = self.clock_word(expr) => Op::Clock(unit),
            Kind::Call { name, window } => return self.call(expr, *name, window.as_deref(), frame),
            Kind::Cast { to, lenient } => return self.cast(expr, &expr.args[0], Type::named(to), *lenient, frame),
            Kind::Query(query) => return self.subquery(query, expr.span, None, Some(frame)),
            Kind::Binary(_) if let Some(shift) = self.arithmetic(expr, frame) => return shift,
            Kind::Star(of) => return self.row(*of, expr.span, frame),
            Kind::Null => Op::Literal(Literal::Null),
            Kind::Number => Op::Literal(Literal::Number),
            Kind::String => {
                let value = Value::default().and(self.text(expr.span));
                return self.scalar(Op::Literal(Literal::Text), Vec::new(), expr.span, value);
            }
            Kind::Boolean => Op::Literal(Literal::Boolean),
            Kind::Typed(name) => Op::Literal(Literal::Typed(Type::named(name))),
            Kind::Interval(_)
                if !expr.any(|part| part.column().is_some() || part.query().is_some())
                    && !has_hole(self.text(expr.span)) =>
            {
                return self.scalar(
                    Op::Literal(Literal::Interval),
                    Vec::new(),
                    expr.span,
                    self.words(Value::default(), expr.span),
                );
            }
            Kind::Binary(operator) => Op::Binary(*operator),
            Kind::And => Op::And,
            Kind::Or => Op::Or,
            Kind::Not => Op::Not,
            Kind::IsNull { negated } => Op::IsNull { negated: *negated },
            Kind::Between => Op::Between,
            Kind::In => Op::In,
            Kind::Exists => Op::Exists,
            Kind::Case { has_else } => Op::Case { has_else: *has_else },
            Kind::Other | Kind::Interval(_) => Op::Pure,
            Kind::Hole | Kind::Opaque => {
                let unknown = self.unknown(expr.span, Vec::new());
                frame.unknowns.push(unknown);
                return unknown;
            }
        };
        let args = expr.args.iter().map(|arg| self.expression(arg, frame)).collect();
        self.scalar(op, args, expr.span, self.between_operands(expr))
    }

    /// The fingerprint of the words around an expression's operands.
    fn between_operands(&self, expr: &Expr) -> Value {
        let (mut value, mut done) = (Value::default(), expr.span.start);
        for operand in expr.children().filter(|operand| expr.span.contains(operand.span)) {
            value = self.words(value, Span { start: done, end: operand.span.start.max(done) });
            done = operand.span.end.max(done);
        }
        self.words(value, Span { start: done, end: expr.span.end })
    }

    fn function(&self, name: Name, expr: &Expr) -> Function {
        let known = Function::named(name, self.setting.warehouse);
        let written = self.text(expr.span).split('(').next().unwrap_or_default();
        // `x.y at time zone ...` is a call too, whose name is not in front.
        let prefix = written
            .rsplit_once('.')
            .filter(|(_, last)| Name::new(last.trim()) == name)
            .map(|(prefix, _)| Name::new(prefix));
        match prefix.as_deref() {
            _ if self.setting.functions.contains(&name) => Function::vouched(name),
            None | Some("pg_catalog" | "net" | "hll_count") => known,
            // BigQuery's prefix gives NULL in place of an error.
            Some("safe")
                if known.is_scalar() && known.entry().is_some_and(|entry| entry.volatility == Varies::None) =>
            {
                Function::vouched(name)
            }
            Some(_) => Function::unknown(name),
        }
    }

    fn call(&mut self, expr: &Expr, name: Name, window: Option<&sql::Window>, frame: &mut Frame) -> Term {
        let function = self.function(name, expr);
        if window.is_none()
            && let Some(term) = self.time_call(expr, function, frame)
        {
            return term;
        }
        let unknowns = frame.unknowns.len();
        let mut args = Vec::with_capacity(expr.args.len());
        for (place, arg) in expr.args.iter().enumerate() {
            let is_word = self.is_unit_word(function, expr, place)
                || matches!(arg.kind, Kind::Star(None)) && function.role() == Some(Role::Count);
            args.push(match is_word {
                true => self.scalar(
                    Op::Literal(Literal::Word),
                    Vec::new(),
                    arg.span,
                    self.words(Value::default(), arg.span),
                ),
                false => self.expression(arg, frame),
            });
        }
        let value = self.between_operands(expr);
        if let Some(window) = window {
            let partition: Vec<Term> = window.partition.iter().map(|term| self.expression(term, frame)).collect();
            let mut sort = |order: &sql::Order| Sort {
                term: self.expression(&order.expr, frame),
                is_descending: order.descending,
                span: self.at(order.span),
            };
            let order: Vec<Sort> = window.order.iter().map(&mut sort).collect();
            let value =
                self.values(value.and(frame.seed), partition.iter().copied().chain(order.iter().map(|sort| sort.term)));
            let over = Box::new(Over { partition, order, is_own_row: window.is_own_row });
            let term = self.scalar(Op::Window(function, over), args, expr.span, value);
            frame.windows.push(term);
            return term;
        }
        let Some(entry) = function.entry() else {
            let term = self.scalar(Op::Call(function), args, expr.span, value);
            frame.unknowns.push(term);
            return term;
        };
        let (op, value, list) = match (entry.kind, entry.volatility) {
            (FunctionKind::Aggregate | FunctionKind::Window, _) => {
                frame.unknowns.truncate(unknowns);
                (Op::Aggregate(function), value.and(frame.seed), Some(&mut frame.aggregates))
            }
            (FunctionKind::Table, _) => (Op::Call(function), self.occurrence(value), Some(&mut frame.expands)),
            (FunctionKind::Scalar, Varies::Random) => (Op::Call(function), self.occurrence(value), None),
            (FunctionKind::Scalar, Varies::Clock)
                if entry.gives.is_some_and(|gives| matches!(gives, Gives::Fixed(gives) if gives.is_time())) =>
            {
                (
                    Op::Clock(if entry.gives == Some(Gives::Fixed(Type::Date)) { Unit::Day } else { Unit::Instant }),
                    value,
                    None,
                )
            }
            (FunctionKind::Scalar, _) => match args[..] {
                [row]
                    if matches!(&*name, "struct" | "row")
                        && matches!(self.plan.scalar(row), Some(Scalar { op: Op::Row(_), .. })) =>
                {
                    return row;
                }
                _ => (Op::Call(function), value, None),
            },
        };
        let term = self.scalar(op, args, expr.span, value);
        list.into_iter().for_each(|list| list.push(term));
        term
    }

    /// `frame` is the SELECT whose tables it can name.
    fn subquery(&mut self, query: &Query, span: Span, fetched: Option<(usize, u32)>, frame: Option<&Frame>) -> Term {
        let tables = frame.map(|frame| Tables { scope: frame.scope, outer: frame.outer.tables });
        let outer = Outer { ctes: frame.and_then(|frame| frame.outer.ctes), tables: tables.as_ref() };
        // Trino's `(select t.*)` is the row of a table outside it.
        if let (sql::Body::Select(select), Some(frame)) = (&query.body, frame)
            && let ([Item { kind: sql::ItemKind::Star(star), .. }], []) = (&select.items[..], &select.from[..])
        {
            return self.row(star.of, span, frame);
        }
        let before = (std::mem::take(&mut self.occurrences), self.offset);
        (self.level, self.offset) = (self.level + 1, fetched.map_or(self.offset, |(_, offset)| offset));
        let rows = self.query(query, &outer);
        (self.occurrences, self.offset, self.level) = (before.0, before.1, self.level - 1);
        self.subqueries.push(rows.rel);
        let column = match (&rows.columns.named[..], rows.columns.rest) {
            ([only], None) => Some(only.term),
            _ => None,
        };
        let value = self.columns_value(self.plan.node(rows.rel).identity, &rows.columns);
        self.scalar(
            Op::Subquery { root: rows.rel, column, fetched: fetched.map(|(place, _)| place) },
            Vec::new(),
            span,
            value,
        )
    }

    /// A literal that Jinja fills with a value that only a run has.
    fn hole(&mut self, expr: &Expr) -> Term {
        let text = self.text(expr.span).to_owned();
        let (mut op, mut reads) = (Op::Literal(Literal::Setting), Vec::new());
        for hole in Placeholder::all_in(&text) {
            match hole {
                Placeholder::Query { place, exact } => {
                    let is_alone = text.trim_end_matches(['\'', '"']).ends_with(HOLE_END)
                        && text.matches(HOLE_START).count() == 1
                        && text
                            .split(HOLE_START)
                            .next()
                            .is_some_and(|before| before.is_empty() || before.ends_with(['\'', '"']));
                    match self.fetched(place, expr.span) {
                        Some(result) if exact && is_alone => return result,
                        result => reads.extend(result),
                    }
                    op = Op::Opaque;
                }
                Placeholder::MissingMacro(_) => op = Op::Opaque,
                _ if matches!(op, Op::Opaque) => {}
                Placeholder::Clock => op = Op::Clock(Unit::Instant),
                Placeholder::Random => op = Op::RunId,
                Placeholder::This | Placeholder::Environment(_) | Placeholder::Fixed => {}
            }
        }
        self.scalar(op, reads, expr.span, Value::default().and(&text))
    }

    fn fetched(&mut self, place: usize, span: Span) -> Option<Term> {
        let offset = *self.plan.query_starts.get(place)?;
        // A query can hold only the results of those before it, so this ends.
        let statement = (offset < self.offset || self.offset == 0)
            .then(|| sql::parse(&self.queries[place].string, self.setting.warehouse.lexicon).ok())??;
        Some(self.subquery(&statement.query, span, Some((place, offset)), None))
    }

    fn row(&mut self, of: Option<Name>, span: Span, frame: &Frame) -> Term {
        let mut tables = frame.scope.tables.iter().filter(|table| of.is_none() || table.name == of);
        let columns = match (tables.next(), tables.next()) {
            (Some(only), None) => only.columns.clone(),
            _ => Schema::open(self.several(frame.scope.tables.iter().map(|table| table.columns.clone()).collect())),
        };
        let value = self.columns_value(Value::default().and("row"), &columns);
        self.scalar(Op::Row(columns), Vec::new(), span, value)
    }

    /// The fields of a column that holds a whole row.
    pub fn row_named(&mut self, name: Name, frame: &Frame) -> Option<Arc<Schema>> {
        let holder = frame.scope.tables.iter().find_map(|table| table.columns.get(name))?;
        if let Op::Row(columns) = &self.plan.scalar(holder.term)?.op { Some(columns.clone()) } else { None }
    }

    pub fn several(&mut self, all: Vec<Arc<Schema>>) -> SourceId {
        let seed = all.iter().fold(Value::default().and("several"), |seed, columns| {
            seed.and(columns.rest.map(|rest| self.plan.sources[rest.0 as usize].1))
        });
        self.source(Source::Several(all), seed)
    }

    /// A column without a table's name in front.
    pub fn among(&mut self, tables: &[Table], name: Name) -> Option<Term> {
        let all = tables.iter().map(|table| &table.columns);
        let columns = match tables {
            [only] => Some(&only.columns),
            _ => self.plan.owner(all.clone(), name, self.setting.inputs),
        };
        let term = match columns {
            Some(columns) => self.plan.column(columns, name, self.setting.inputs)?,
            None => {
                let open: Vec<Arc<Schema>> = all.filter(|columns| columns.rest_for(name).is_some()).cloned().collect();
                return (!open.is_empty()).then(|| Term::Column(self.several(open), name));
            }
        };
        if let Term::Column(source, own) = term
            && columns.is_some_and(|columns| columns.place(name).is_none())
        {
            self.plan.mentioned.insert((source, own));
        }
        Some(term)
    }

    fn reference(&mut self, table: Option<Name>, name: Name, expr: &Expr, frame: &mut Frame) -> Term {
        let (term, is_alias) = match table {
            Some(table) => match self.qualified(table, name, frame) {
                Some(term) => (Some(term), false),
                // A field of a struct.
                None => {
                    let holder = self.reference(None, table, expr, frame);
                    return self.scalar(Op::Pure, vec![holder], expr.span, Value::default().and(name));
                }
            },
            None if &*name == "_dbt_max_partition" => {
                return self.scalar(Op::MaxPartition, Vec::new(), expr.span, Value::default().and(name));
            }
            None if let Some(place) = self.alias(name, frame) => (self.item(place, frame), true),
            None if self.names_row(name, expr, frame) => return self.row(Some(name), expr.span, frame),
            None => {
                let scopes =
                    std::iter::successors(frame.outer.tables, |tables| tables.outer).map(|tables| tables.scope);
                let found = std::iter::once(frame.scope).chain(scopes).find_map(|scope| {
                    let merged = scope.merged.iter().find(|merged| merged.name == name);
                    merged.map(|merged| merged.term).or_else(|| self.among(&scope.tables, name))
                });
                (found, false)
            }
        };
        let Some(term) = term else { return self.unknown(expr.span, Vec::new()) };
        let reference = self.scalar(Op::Reference { is_alias }, vec![term], expr.span, Value::default());
        frame.references.extend((!is_alias).then_some(reference));
        reference
    }

    fn qualified(&mut self, table: Name, name: Name, frame: &Frame) -> Option<Term> {
        let scopes = std::iter::successors(frame.outer.tables, |tables| tables.outer).map(|tables| tables.scope);
        let mut tables = std::iter::once(frame.scope).chain(scopes).flat_map(|scope| scope.tables.iter().rev());
        // `{{ ref('a') }}.id` names the table by its hole.
        let table = if has_hole(&table) { self.table_name(table) } else { table };
        match tables.find(|found| found.name == Some(table)) {
            Some(found) => self.among(std::slice::from_ref(found), name),
            None => {
                let fields = self.row_named(table, frame)?;
                self.plan.column(&fields, name, self.setting.inputs)
            }
        }
    }

    pub fn table_name(&self, written: Name) -> Name {
        match crate::model::Relation::from_parts(&[written], &self.setting.own_name) {
            crate::model::Relation::This => self.setting.own_name,
            relation => Name::new(relation.table_name()),
        }
    }

    /// The item that a name stands for, if it is an alias here.
    fn alias(&self, name: Name, frame: &Frame) -> Option<usize> {
        let place =
            *frame.by_alias.get(&name).filter(|place| **place < frame.current && frame.aliases != Aliases::Unseen)?;
        let is_column = || {
            let has = |inputs| {
                frame.scope.tables.iter().any(|table| self.plan.presence(&table.columns, name, inputs) == Presence::Yes)
            };
            frame.items[place].expr().is_some_and(|expr| expr.any(|part| part.column() == Some(&name)))
                || has(&())
                || has(self.setting.inputs)
        };
        (frame.aliases == Aliases::InFront || !is_column()).then_some(place)
    }

    /// A table's name stands for its row, unless a column of that name is plainly meant.
    fn names_row(&self, name: Name, expr: &Expr, frame: &Frame) -> bool {
        frame.scope.tables.iter().any(|table| table.name == Some(name))
            && frame
                .scope
                .tables
                .iter()
                .all(|table| self.plan.presence(&table.columns, name, self.setting.inputs) != Presence::Yes)
            && !frame.items.iter().any(|item| item.is_named(&name) && item.span.contains(expr.span))
    }
}
