//! A lowered query, and the ways to read it.

use super::schema::Seeded;
use super::*;
use crate::model::Relation;
use crate::sql::{Name, Span};
use rustc_hash::FxHashSet;
use std::sync::Arc;

#[derive(Debug, Default)]
pub struct Plan {
    /// The query, then each that its Jinja ran. Spans are in this text.
    pub(super) text: String,
    /// Where each of those starts.
    pub(super) query_starts: Vec<u32>,
    pub(super) nodes: Vec<Node>,
    pub(super) scalars: Vec<Scalar>,
    pub(super) sources: Vec<Seeded>,
    pub(super) scopes: Vec<Scope>,
    /// The columns that a table is known to have, because the query names them there.
    pub(super) mentioned: FxHashSet<(SourceId, Name)>,
    pub(super) root: Option<RelId>,
    pub output: Arc<Schema>,
}

/// Bytes of the model's SQL, or of a query that its Jinja ran.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Place {
    pub query: Option<usize>,
    pub span: Span,
    /// An operator put after it needs parentheses.
    pub binds_tightly: bool,
}

/// What a term is, past any names for it.
pub enum Definition<'p> {
    Computed(&'p Scalar),
    /// A column of the table that this node scans.
    Input(RelId, &'p Relation, Name),
    /// A column of the rows that this node's table function gives.
    Element(RelId, Name),
    /// Its value in each branch of a union. A branch that lacks it has none.
    Branches(RelId, Vec<Option<Term>>),
    /// That term, or NULL where this node pads.
    Padded(RelId, Term),
    /// One of these, and nothing says which.
    Either(Vec<Term>),
    Unknown(Span),
}

impl Plan {
    pub fn root(&self) -> RelId {
        self.root.unwrap_or(RelId(0))
    }

    pub fn node(&self, id: RelId) -> &Node {
        &self.nodes[id.0 as usize]
    }

    pub fn rel(&self, id: RelId) -> &Rel {
        &self.node(id).rel
    }

    pub fn scope(&self, id: ScopeId) -> &Scope {
        &self.scopes[id.0 as usize]
    }

    pub fn source(&self, id: SourceId) -> &Source {
        &self.sources[id.0 as usize].0
    }

    /// Every node, those of subqueries too.
    pub fn nodes(&self) -> impl Iterator<Item = (RelId, &Node)> {
        self.nodes.iter().zip(0..).map(|(node, place)| (RelId(place), node))
    }

    pub fn scalars(&self) -> impl Iterator<Item = (Term, &Scalar)> {
        self.scalars.iter().zip(0..).map(|(scalar, place)| (Term::Scalar(ScalarId(place)), scalar))
    }

    /// A node and the inputs below it, without subqueries. Each comes before its inputs.
    pub fn below(&self, top: RelId) -> impl Iterator<Item = (RelId, &Node)> {
        let mut waiting = vec![top];
        std::iter::from_fn(move || {
            let id = waiting.pop()?;
            waiting.extend(self.rel(id).inputs().rev());
            Some((id, self.node(id)))
        })
    }

    /// The nodes that read a node's rows, the nearest first.
    pub fn above(&self, id: RelId) -> impl Iterator<Item = RelId> {
        std::iter::successors(self.node(id).parent, |id| self.node(*id).parent)
    }

    pub fn is_within(&self, id: RelId, top: RelId) -> bool {
        id == top || self.above(id).any(|above| above == top)
    }

    /// The tables that it reads, in subqueries too.
    pub fn scans(&self) -> impl Iterator<Item = (RelId, &Relation)> {
        self.nodes().filter_map(
            |(id, node)| if let Rel::Scan { relation, .. } = &node.rel { Some((id, relation)) } else { None },
        )
    }

    /// The expression as it is written, which may be a column's name.
    pub fn written(&self, term: Term) -> Option<&Scalar> {
        if let Term::Scalar(id) = term { Some(&self.scalars[id.0 as usize]) } else { None }
    }

    /// Without the names for it.
    pub fn bare(&self, mut term: Term) -> Term {
        while let Some(Scalar { op: Op::Reference { .. }, args, .. }) = self.written(term) {
            term = args[0];
        }
        term
    }

    /// The expression that a term is or names.
    pub fn scalar(&self, term: Term) -> Option<&Scalar> {
        self.written(self.bare(term))
    }

    pub fn span(&self, term: Term) -> Span {
        self.written(term).map(|scalar| scalar.span).unwrap_or_default()
    }

    pub fn value(&self, term: Term) -> Value {
        match term {
            Term::Scalar(id) => self.scalars[id.0 as usize].value,
            Term::Column(source, name) => self.sources[source.0 as usize].1.and(name),
        }
    }

    pub fn literal(&self, term: Term) -> Option<(Literal, &str)> {
        let scalar = self.scalar(term)?;
        if let Op::Literal(literal) = scalar.op { Some((literal, self.text(scalar.span))) } else { None }
    }

    pub fn definition(&self, term: Term, inputs: &dyn Inputs) -> Definition<'_> {
        let (source, name) = match self.bare(term) {
            Term::Scalar(id) => return Definition::Computed(&self.scalars[id.0 as usize]),
            Term::Column(source, name) => (source, name),
        };
        match self.source(source) {
            Source::Table(scan, relation) => Definition::Input(*scan, relation, name),
            Source::Elements(node) => Definition::Element(*node, name),
            Source::Union(node) => Definition::Branches(*node, self.in_branches(*node, name, inputs)),
            Source::Padded(node, columns) => match self.column(columns, name, inputs) {
                Some(term) => Definition::Padded(*node, term),
                None => Definition::Unknown(self.node(*node).span),
            },
            Source::Several(all) => {
                Definition::Either(all.iter().filter_map(|columns| self.column(columns, name, inputs)).collect())
            }
            Source::Unknown(span) => Definition::Unknown(*span),
        }
    }

    fn in_branches(&self, union: RelId, name: Name, inputs: &dyn Inputs) -> Vec<Option<Term>> {
        let Rel::Union { branches, by_name, .. } = self.rel(union) else { return Vec::new() };
        let first = &branches[0].1;
        // Behind a star the places are unknown, and the names stand for them.
        let place = first.place(name).filter(|_| !by_name && first.rest.is_none());
        let in_branch = |columns: &Schema| match place.filter(|_| columns.rest.is_none()) {
            Some(place) => Some(columns.named.get(place)?.term),
            None => self.column(columns, name, inputs),
        };
        branches.iter().map(|(_, columns)| in_branch(columns)).collect()
    }

    /// The operands of a chain of ANDs, or of ORs.
    pub fn operands(&self, term: Term, is_chain: fn(&Op) -> bool) -> Vec<Term> {
        match self.written(term) {
            Some(scalar) if is_chain(&scalar.op) => {
                scalar.args.iter().flat_map(|operand| self.operands(*operand, is_chain)).collect()
            }
            _ => vec![term],
        }
    }

    pub fn conjuncts(&self, term: Term) -> Vec<Term> {
        self.operands(term, |op| matches!(op, Op::And))
    }

    pub fn disjuncts(&self, term: Term) -> Vec<Term> {
        self.operands(term, |op| matches!(op, Op::Or))
    }

    /// Whether a part of the expression as it is written passes the test. It does not look behind names.
    pub fn has_part(&self, term: Term, test: &mut dyn FnMut(Term, &Scalar) -> bool) -> bool {
        self.written(term).is_some_and(|scalar| {
            test(term, scalar)
                || !matches!(scalar.op, Op::Reference { .. }) && scalar.reads().any(|part| self.has_part(part, test))
        })
    }

    /// The names of columns in the expression as it is written.
    pub fn references(&self, term: Term) -> Vec<Term> {
        let mut found = Vec::new();
        self.has_part(term, &mut |part, scalar| {
            found.extend(matches!(scalar.op, Op::Reference { .. }).then_some(part));
            false
        });
        found
    }

    pub fn text(&self, span: Span) -> &str {
        span.of(&self.text)
    }

    /// For a message.
    pub fn quote(&self, span: Span) -> String {
        crate::jinja::shorten(self.text(span))
    }

    pub fn quote_term(&self, term: Term) -> String {
        match term {
            Term::Scalar(_) => self.quote(self.span(term)),
            Term::Column(_, name) => crate::jinja::shorten(&name),
        }
    }

    pub fn place(&self, span: Span) -> Place {
        let query = self.query_starts.iter().rposition(|start| *start <= span.start);
        let start = query.map_or(0, |query| self.query_starts[query]);
        let binds_tightly = self.text.get(span.end as usize..).is_some_and(|rest| rest.trim_start().starts_with("::"));
        Place { query, span: Span { start: span.start - start, end: span.end - start }, binds_tightly }
    }
}
