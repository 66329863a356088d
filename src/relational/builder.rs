//! Lowers a query, and adds nodes and expressions to its plan with their fingerprints.

use super::*;
use crate::jinja::Text;
use crate::limits;
use crate::model::Relation;
use crate::project::Warehouse;
use crate::sql::{Name, Span, Statement};
use rustc_hash::FxHashMap;
use std::hash::Hash;
use std::sync::Arc;

/// A parsed query, with those that its Jinja ran.
#[derive(Clone, Copy)]
pub struct Sql<'s> {
    pub text: &'s str,
    pub statement: &'s Statement,
    pub queries: &'s [Text],
}

/// What a query's meaning depends on, besides its text.
#[derive(Clone, Copy)]
pub struct Setting<'s> {
    pub warehouse: &'static Warehouse,
    /// The model's own table.
    pub own_name: Name,
    /// The project's functions that the user vouches for.
    pub functions: &'s [Name],
    pub inputs: &'s dyn Inputs,
}

/// Nothing if the plan would be past [`limits::PLAN_SIZE`].
pub fn lower(sql: Sql, setting: Setting) -> Option<Plan> {
    let mut plan = Plan { text: sql.text.to_owned(), ..Plan::default() };
    plan.scalars.reserve(sql.statement.tokens.len() / 2);
    for query in sql.queries {
        plan.text.push('\n');
        plan.query_starts.push(plan.text.len() as u32);
        plan.text.push_str(&query.string);
    }
    let mut builder = Builder {
        plan,
        setting,
        queries: sql.queries,
        offset: 0,
        depth: 0,
        is_exhausted: false,
        level: 0,
        occurrences: FxHashMap::default(),
        subqueries: Vec::new(),
    };
    let rows = builder.query(&sql.statement.query, &query::Outer::default());
    (builder.plan.root, builder.plan.output) = (Some(rows.rel), rows.columns);
    (!builder.is_exhausted).then_some(builder.plan)
}

pub(super) struct Builder<'b> {
    pub plan: Plan,
    pub setting: Setting<'b>,
    pub queries: &'b [Text],
    /// Where the text that is being lowered starts in the plan's.
    pub offset: u32,
    pub depth: usize,
    pub is_exhausted: bool,
    /// How many subqueries lie around the one that is being lowered.
    pub level: u32,
    /// How often each thing was met in that one. Counting there keeps a filter's subquery from renumbering the rest.
    pub occurrences: FxHashMap<Value, u32>,
    /// Those that wait for the node whose expressions they are in.
    pub subqueries: Vec<RelId>,
}

/// A node and its columns.
#[derive(Clone)]
pub(super) struct Rows {
    pub rel: RelId,
    pub columns: Arc<Schema>,
}

impl Builder<'_> {
    pub fn at(&self, span: Span) -> Span {
        Span { start: span.start + self.offset, end: span.end + self.offset }
    }

    /// Of a span in the syntax tree.
    pub fn text(&self, span: Span) -> &str {
        self.plan.text(self.at(span))
    }

    pub fn has_room(&mut self) -> bool {
        self.is_exhausted |=
            self.depth > limits::FACT_DEPTH || self.plan.nodes.len() + self.plan.scalars.len() > limits::PLAN_SIZE;
        !self.is_exhausted
    }

    /// A fingerprint that differs for each time that the same thing is met.
    pub fn occurrence(&mut self, what: impl Hash) -> Value {
        let value = Value::default().and(self.level).and(what);
        let count = self.occurrences.entry(value).or_default();
        *count += 1;
        value.and(*count)
    }

    pub fn next_node(&self) -> RelId {
        RelId(self.plan.nodes.len() as u32)
    }

    pub fn source(&mut self, source: Source, seed: Value) -> SourceId {
        self.plan.sources.push((source, seed));
        SourceId(self.plan.sources.len() as u32 - 1)
    }

    pub fn scalar(&mut self, op: Op, args: Vec<Term>, span: Span, kind: Value) -> Term {
        let value = match op {
            Op::Reference { .. } => self.plan.value(args[0]),
            _ => args.iter().fold(kind, |value, arg| value.and(self.plan.value(*arg))),
        };
        self.plan.scalars.push(Scalar { op, args, span: self.at(span), value });
        Term::Scalar(ScalarId(self.plan.scalars.len() as u32 - 1))
    }

    pub fn values(&self, seed: Value, terms: impl IntoIterator<Item = Term>) -> Value {
        terms.into_iter().fold(seed, |value, term| value.and(self.plan.value(term)))
    }

    pub fn columns_value(&self, seed: Value, columns: &Schema) -> Value {
        let rest = columns.rest.map(|rest| self.plan.sources[rest.0 as usize].1);
        self.values(seed.and((rest, &columns.except)), columns.named.iter().map(|named| named.term))
    }

    /// The fingerprint of some text, whatever its case and its spacing.
    pub fn words(&self, seed: Value, span: Span) -> Value {
        let bytes = self.text(span).bytes().filter(|byte| !byte.is_ascii_whitespace());
        seed.and(
            bytes.fold(0_u64, |hash, byte| (hash ^ u64::from(byte.to_ascii_lowercase())).wrapping_mul(0x100_0000_01b3)),
        )
    }

    /// The subqueries that were lowered since `first` waited are its own.
    pub fn node_with(&mut self, rel: Rel, span: Span, first: usize) -> RelId {
        let id = self.next_node();
        let subqueries = self.subqueries.split_off(first.min(self.subqueries.len()));
        let shape = self.shape(&rel, span);
        let conditions = rel.conditions().map_or(&[][..], |(conditions, ..)| conditions);
        let of_inputs = rel.inputs().fold(shape, |value, input| value.and(self.plan.node(input).identity));
        let identity = self.values(of_inputs, conditions.iter().copied());
        let is_bookkeeping = match &rel {
            Rel::Scan { relation, .. } => *relation == Relation::This,
            Rel::Expand { .. } | Rel::Opaque { .. } | Rel::Values { is_single: false } => false,
            _ => rel.inputs().chain(subqueries.iter().copied()).all(|input| self.plan.node(input).is_bookkeeping),
        };
        for child in rel.inputs().chain(subqueries.iter().copied()) {
            self.plan.nodes[child.0 as usize].parent = Some(id);
        }
        self.plan.nodes.push(Node {
            rel,
            span: self.at(span),
            subqueries,
            parent: None,
            shape,
            identity,
            is_bookkeeping,
        });
        id
    }

    pub fn node(&mut self, rel: Rel, span: Span) -> RelId {
        self.node_with(rel, span, usize::MAX)
    }

    fn shape(&mut self, rel: &Rel, span: Span) -> Value {
        let of = |builder: &Self, id: &RelId| builder.plan.node(*id).shape;
        let inputs =
            rel.inputs().fold(Value::default().and(std::mem::discriminant(rel)), |value, id| value.and(of(self, &id)));
        match rel {
            Rel::Scan { source, .. } | Rel::Union { source, .. } => self.plan.sources[source.0 as usize].1,
            Rel::Values { is_single: true } => inputs,
            Rel::Project { input, .. } | Rel::Filter { input, .. } | Rel::Window { input, .. } => of(self, input),
            Rel::Join { kind: JoinKind::Inner | JoinKind::Left, left, right, .. } if self.is_lookup(*right) => {
                of(self, left)
            }
            Rel::Join { kind: JoinKind::Inner, left, right, .. } if self.is_lookup(*left) => of(self, right),
            Rel::Join { kind, .. } => inputs.and(kind),
            Rel::Aggregate { groups, .. } => self.values(inputs, groups.iter().copied()),
            Rel::Distinct { columns, .. } => self.columns_value(inputs, columns),
            Rel::TopK { top, .. } => {
                self.values(inputs, top.partition.iter().copied().chain(top.order.iter().map(|sort| sort.term)))
            }
            Rel::Expand { call, .. } => self.values(inputs, [*call]),
            Rel::Except { .. } => inputs,
            Rel::Values { is_single: false } | Rel::Limit { .. } | Rel::Opaque { .. } => self.words(inputs, span),
        }
    }

    /// A side of a join that only brings what the model has loaded, or a constant in its place.
    fn is_lookup(&self, side: RelId) -> bool {
        let is_union = |(_, node): (RelId, &Node)| matches!(node.rel, Rel::Union { .. });
        self.plan.node(side).is_bookkeeping && !self.plan.below(side).any(is_union)
    }

    /// Rows and columns of which nothing is known.
    pub fn opaque(&mut self, inputs: Vec<RelId>, span: Span) -> Rows {
        let rel = self.node(Rel::Opaque { inputs }, span);
        let seed = self.occurrence(self.plan.node(rel).shape);
        Rows { rel, columns: Schema::open(self.source(Source::Unknown(self.at(span)), seed)) }
    }

    /// The columns as they are above a node that may fill them with NULL.
    pub fn padded(&mut self, node: RelId, columns: &Arc<Schema>) -> Arc<Schema> {
        let seed = self.columns_value(Value::default().and("padded"), columns);
        let seed = self.occurrence(seed);
        columns.through(self.source(Source::Padded(node, columns.clone()), seed))
    }
}
