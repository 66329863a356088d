//! Functional dependencies: the values that two rows must share once they share some.

use super::{Query, lineage, volatility};
use crate::relational::{Definition, Op, Rel, RelId, Role, Scalar, SourceId, Term, Value};
use crate::sql::{Name, Operator};
use rustc_hash::FxHashSet;

#[derive(Clone, Default)]
pub struct Known {
    values: FxHashSet<Value>,
    /// The columns among them.
    columns: Vec<(SourceId, Name)>,
    /// The nodes of which the two share a row.
    rows: FxHashSet<RelId>,
    /// Equalities of which neither side is known yet.
    waiting: Vec<[Term; 2]>,
    /// Terms that may narrow down the values that they are computed from, without settling them.
    narrowing: Vec<Term>,
}

impl Known {
    pub fn of(query: &Query, terms: impl IntoIterator<Item = Term>) -> Self {
        let mut known = Self::default();
        terms.into_iter().for_each(|term| known.add(query, term));
        known
    }

    pub fn add(&mut self, query: &Query, term: Term) {
        if !self.values.insert(query.plan.value(term)) {
            return;
        }
        if let Term::Column(source, name) = query.plan.bare(term) {
            self.columns.push((source, name));
        }
        match query.definition(term) {
            Definition::Computed(scalar) => match lineage::parts(query, scalar) {
                [] => self.narrowing.push(term),
                parts => parts.iter().for_each(|part| self.add(query, *part)),
            },
            Definition::Padded(_, inner) => self.add(query, inner),
            Definition::Either(_) => self.narrowing.push(term),
            Definition::Input(..) | Definition::Element(..) | Definition::Branches(..) | Definition::Unknown(_) => {}
        }
    }

    pub fn columns_of(&self, source: SourceId) -> Vec<Name> {
        let mut names: Vec<Name> =
            self.columns.iter().filter(|(own, _)| *own == source).map(|(_, name)| *name).collect();
        names.sort_unstable();
        names
    }

    pub fn has(&self, query: &Query, term: Term) -> bool {
        let all = |terms: &[Term]| terms.iter().all(|term| self.has(query, *term));
        self.values.contains(&query.plan.value(term))
            || query.may_step()
                && match query.definition(term) {
                    Definition::Computed(call @ Scalar { op: Op::Window(_, over), .. }) => {
                        let is_of_partition =
                            over.order.is_empty() && !over.is_own_row && !matches!(call.role(), Some(Role::RowNumber));
                        let is_first = call.function().is_some_and(|function| &*function.name == "first_value")
                            && !query.plan.text(call.span).to_ascii_lowercase().contains("ignore");
                        (is_of_partition || is_first) && all(&over.partition)
                    }
                    Definition::Computed(Scalar { op: Op::Truncate { unit, .. }, args, .. }) => {
                        let finer = [
                            crate::relational::Unit::Hour,
                            crate::relational::Unit::Day,
                            crate::relational::Unit::Month,
                        ];
                        let has_cut =
                            |finer| self.values.contains(&Value::default().and(finer).and(query.plan.value(args[0])));
                        all(args) || finer.into_iter().any(|finer| unit.covers(finer) && has_cut(finer))
                    }
                    Definition::Computed(scalar) => volatility::is_function_of_arguments(scalar) && all(&scalar.args),
                    Definition::Input(node, ..) | Definition::Element(node, _) | Definition::Branches(node, _) => {
                        self.rows.contains(&node)
                    }
                    Definition::Padded(node, _) if self.rows.contains(&node) => true,
                    Definition::Padded(node, inner) => {
                        matches!(query.plan.rel(node), Rel::Join { right, kind, .. } if !kind.pads_left() && self.rows.contains(right))
                            && self.has(query, inner)
                    }
                    Definition::Either(candidates) => all(&candidates),
                    Definition::Unknown(_) => false,
                }
    }

    /// The conditions hold for both rows.
    pub fn assume(&mut self, query: &Query, conditions: &[Term]) {
        for condition in conditions {
            match query.plan.scalar(*condition) {
                Some(Scalar { op: Op::Binary(Operator::Equal | Operator::NotDistinct), args, .. }) => {
                    self.waiting.push([args[0], args[1]])
                }
                Some(Scalar { op: Op::In, args, .. }) if args.len() == 2 && query.plan.literal(args[1]).is_some() => {
                    self.add(query, args[0])
                }
                Some(Scalar { op: Op::IsNull { negated: false } | Op::Not, args, .. }) => self.add(query, args[0]),
                Some(Scalar { op: Op::IsNull { negated: true }, .. }) => continue,
                None => self.add(query, *condition),
                Some(_) => {}
            }
            self.narrowing.push(*condition);
        }
        self.close(query);
    }

    fn close(&mut self, query: &Query) {
        let is_single = |term: Term| matches!(query.plan.scalar(term), Some(Scalar { op: Op::Subquery { root, .. }, .. }) if !is_correlated(query, *root));
        while let Some(place) =
            self.waiting.iter().position(|sides| sides.iter().any(|side| is_single(*side) || self.has(query, *side)))
        {
            self.waiting.swap_remove(place).into_iter().for_each(|side| self.add(query, side));
        }
    }

    /// The two rows share a row of this node.
    pub fn settle(&mut self, query: &Query, top: RelId) {
        let mut waiting = vec![top];
        while let Some(node) = waiting.pop() {
            if self.rows.insert(node) {
                let rel = query.plan.rel(node);
                if let Rel::Aggregate { calls, .. } | Rel::Window { calls, .. } = rel {
                    self.values.extend(calls.iter().map(|call| query.plan.value(*call)));
                }
                waiting.extend(rel.inputs());
            }
        }
        self.close(query);
    }

    /// Those of the terms that nothing known has any bearing on.
    pub fn untouched(&self, query: &Query, terms: &[Term]) -> Vec<Term> {
        let narrowed: FxHashSet<Value> = lineage::sources(query, self.narrowing.iter().copied())
            .into_iter()
            .map(|term| query.plan.value(term))
            .collect();
        terms.iter().copied().filter(|term| !narrowed.contains(&query.plan.value(*term))).collect()
    }
}

/// Whether a subquery reads a column from outside it.
fn is_correlated(query: &Query, root: RelId) -> bool {
    let conditions =
        query.plan.below(root).filter_map(|(_, node)| node.rel.conditions()).flat_map(|(conditions, ..)| conditions);
    lineage::sources(query, conditions.copied()).into_iter().any(|term| match query.definition(term) {
        Definition::Input(node, ..) | Definition::Element(node, _) => !query.plan.is_within(node, root),
        _ => false,
    })
}
