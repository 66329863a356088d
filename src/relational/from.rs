//! Lowers a FROM clause.

use super::builder::{Builder, Rows};
use super::expression::Frame;
use super::query::{Outer, Tables};
use super::schema::Table;
use super::*;
use crate::model::Relation;
use crate::sql::{self, Expr, Join, Kind, Name, Operator, Select, Span};

/// The columns of Snowflake's FLATTEN.
const FLATTENED: [&str; 6] = ["seq", "key", "path", "index", "value", "this"];

impl Builder<'_> {
    /// Fills `scope`, whose place in the plan is `id`.
    pub fn from(&mut self, select: &Select, scope: &mut Scope, id: ScopeId, outer: &Outer) -> RelId {
        let mut joined = None;
        for table in &select.from {
            joined = Some(match &table.source {
                sql::Source::Function(call) => {
                    let input = joined.unwrap_or_else(|| self.node(Rel::Values { is_single: true }, table.span));
                    self.expand(input, (table, call), scope, id, outer)
                }
                _ => {
                    let tables = Tables { scope, outer: outer.tables };
                    let (rows, named) = self.table(table, &Outer { tables: Some(&tables), ..*outer });
                    scope.tables.push(Table { columns: rows.columns, ..named });
                    match joined {
                        Some(left) => self.join(left, rows.rel, table, scope, id, outer),
                        None => rows.rel,
                    }
                }
            });
        }
        joined.unwrap_or_else(|| self.node(Rel::Values { is_single: true }, select.span))
    }

    fn table(&mut self, table: &sql::Table, outer: &Outer) -> (Rows, Table) {
        let (mut name, mut written) = table.alias.unzip();
        let rows = match &table.source {
            sql::Source::Named(parts) => match parts[..] {
                [only] if let Some(rows) = self.cte(only, table.span, outer) => {
                    (name, written) = (name.or(Some(only)), written.or(Some(table.span)));
                    rows
                }
                _ => {
                    let relation = Relation::from_parts(parts, &self.setting.own_name);
                    let own = if relation == Relation::This {
                        self.setting.own_name
                    } else {
                        Name::new(relation.table_name())
                    };
                    name = name.or(Some(own));
                    self.scan(relation, table.span)
                }
            },
            sql::Source::Query(query) => self.query(query, outer),
            sql::Source::Function(_) => self.opaque(Vec::new(), table.span),
        };
        let rows = match table.reshaped {
            true => self.opaque(vec![rows.rel], table.span),
            false => self.renamed(rows, &table.columns, table.span),
        };
        let columns = rows.columns.clone();
        (rows, Table { name, written: written.map(|span| self.at(span)), columns })
    }

    fn scan(&mut self, relation: Relation, span: Span) -> Rows {
        let seed = self.occurrence(&relation);
        let source = self.source(Source::Table(self.next_node(), relation.clone()), seed);
        Rows { rel: self.node(Rel::Scan { relation, source }, span), columns: Schema::open(source) }
    }

    fn expand(
        &mut self,
        input: RelId,
        (table, call): (&sql::Table, &Expr),
        scope: &mut Scope,
        id: ScopeId,
        outer: &Outer,
    ) -> RelId {
        let first = self.subqueries.len();
        let lowered = self.expression(call, &mut Frame::new(scope, outer));
        let seed = self.occurrence(self.plan.value(lowered));
        let source = self.source(Source::Elements(self.next_node()), seed);
        let mut rel = self.node_with(Rel::Expand { input, call: lowered, source: Some(source) }, table.span, first);
        let is_flatten = call.any(|part| matches!(&part.kind, Kind::Call { name, .. } if &**name == "flatten"));
        let (name, written) = table.alias.unzip();
        let names = match &table.columns[..] {
            [] if is_flatten => FLATTENED.map(Name::new).to_vec(),
            // BigQuery's alias names the element, whose fields are columns too.
            [] => Vec::from_iter(name),
            listed => listed.to_vec(),
        };
        let named = names.into_iter().map(|name| Named { name, term: Term::Column(source, name), written: None });
        let rest = (table.columns.is_empty() && !is_flatten).then_some(source);
        let mut columns = Schema::new(named.collect(), rest, Vec::new(), Vec::new());
        if table.reshaped || matches!(table.join, Join::Right | Join::Full) {
            Rows { rel, columns } = self.opaque(vec![rel], table.span);
        }
        scope.tables.push(Table { name, written: written.map(|span| self.at(span)), columns });
        if !table.on.is_empty() {
            // They choose among the elements, and under an outer join reject no row.
            let first = self.subqueries.len();
            let on = self.conditions(&table.on, &mut Frame::new(scope, outer));
            let (kind, right) = (JoinKind::Left, self.node(Rel::Values { is_single: true }, table.span));
            let kind = if table.join == Join::Left { kind } else { JoinKind::Inner };
            rel = self.node_with(Rel::Join { kind, left: rel, right, on, scope: id }, table.span, first);
        }
        rel
    }

    /// The last table of the scope is the right one.
    fn join(
        &mut self,
        left: RelId,
        right: RelId,
        table: &sql::Table,
        scope: &mut Scope,
        id: ScopeId,
        outer: &Outer,
    ) -> RelId {
        let kind = match table.join {
            Join::None | Join::Inner | Join::Cross => JoinKind::Inner,
            Join::Left => JoinKind::Left,
            Join::Right => JoinKind::Right,
            Join::Full => JoinKind::Full,
            Join::AtMostOne => JoinKind::AtMostOne,
        };
        let first = self.subqueries.len();
        let mut on = self.conditions(&table.on, &mut Frame::new(scope, outer));
        for name in &table.using {
            let sides = self.sides(*name, scope, table.span);
            on.push(self.scalar(
                Op::Binary(Operator::Equal),
                sides.to_vec(),
                table.span,
                Value::default().and("using"),
            ));
        }
        if matches!(kind, JoinKind::Inner | JoinKind::Left) {
            on.iter().for_each(|condition| self.keep_first(right, *condition));
        }
        let join = self.node_with(Rel::Join { kind, left, right, on, scope: id }, table.span, first);

        let last = scope.tables.len() - 1;
        for place in (0..=last).filter(|place| if *place == last { kind.pads_right() } else { kind.pads_left() }) {
            scope.tables[place].columns = self.padded(join, &scope.tables[place].columns);
        }
        if kind.pads_left() && !scope.merged.is_empty() {
            let merged = Schema::new(std::mem::take(&mut scope.merged), None, Vec::new(), Vec::new());
            scope.merged = self.padded(join, &merged).named.clone();
        }
        for name in &table.using {
            let sides = self.sides(*name, scope, table.span);
            let term = match kind {
                JoinKind::Inner | JoinKind::Left | JoinKind::AtMostOne => sides[0],
                JoinKind::Right => sides[1],
                JoinKind::Full => {
                    let coalesce = Function::named(Name::new("coalesce"), self.setting.warehouse);
                    self.scalar(Op::Call(coalesce), sides.to_vec(), table.span, Value::default().and("merged"))
                }
            };
            scope.merged.retain(|merged| merged.name != *name);
            scope.merged.push(Named { name: *name, term, written: None });
        }
        join
    }

    /// A column of USING, on the left and on the right.
    fn sides(&mut self, name: Name, scope: &Scope, span: Span) -> [Term; 2] {
        let (left, right) = scope.tables.split_at(scope.tables.len() - 1);
        let merged = scope.merged.iter().find(|merged| merged.name == name).map(|merged| merged.term);
        let left = merged.or_else(|| self.among(left, name));
        [left, self.among(right, name)].map(|side| side.unwrap_or_else(|| self.unknown(span, Vec::new())))
    }
}
