//! Finds the conditions that keep the first rows of a window, and puts a [`Rel::TopK`] right above that window.

use super::builder::Builder;
use super::*;
use crate::sql::{Operator, Span};

impl Builder<'_> {
    /// `condition` holds for the rows of `input` that go on.
    pub fn keep_first(&mut self, input: RelId, condition: Term) {
        let (test, or_null) = match self.plan.scalar(condition) {
            Some(Scalar { op: Op::Or, args, .. }) => match args[..] {
                [test, null] | [null, test] if let Some(tested) = self.null_test(null) => (test, Some(tested)),
                _ => return,
            },
            _ => (condition, None),
        };
        if let Some((call, is_first)) = self.place_test(test) {
            self.lift(input, call, is_first, or_null, Some(condition));
        }
    }

    /// `top 1 with ties ... order by row_number() over (...)`, also with `case when key is null then 1 else` around it.
    pub fn keep_first_by_order(&mut self, input: RelId, order: &[Sort]) -> bool {
        let [Sort { term, is_descending: false, .. }] = order else { return false };
        let (call, or_null) = match self.plan.scalar(*term) {
            Some(Scalar { op: Op::Case { has_else: true }, args, .. }) => match args[..] {
                [test, one, call] if self.number(one) == Some(1) && self.null_test(test).is_some() => {
                    (call, self.null_test(test))
                }
                _ => return false,
            },
            _ => (*term, None),
        };
        self.is_ranking(call) && self.lift(input, self.plan.bare(call), true, or_null, None)
    }

    pub fn distinct_on(&mut self, input: RelId, partition: Vec<Term>, order: &[Sort], span: Span) -> RelId {
        let is_partition =
            |sort: &&Sort| partition.iter().any(|term| self.plan.value(*term) == self.plan.value(sort.term));
        let order = order.iter().filter(|sort| !is_partition(sort)).copied().collect();
        let top = Top {
            partition,
            order,
            is_first: true,
            keeps_ties: false,
            or_null: None,
            span: self.at(span),
            condition: None,
        };
        self.node(Rel::TopK { input, top: Box::new(top) }, span)
    }

    fn null_test(&self, term: Term) -> Option<Term> {
        let scalar = self.plan.scalar(term)?;
        matches!(scalar.op, Op::IsNull { negated: false }).then(|| scalar.args[0])
    }

    fn number(&self, term: Term) -> Option<u64> {
        self.plan.literal(term).filter(|(literal, _)| *literal == Literal::Number)?.1.parse().ok()
    }

    fn is_ranking(&self, term: Term) -> bool {
        self.plan.scalar(term).is_some_and(|call| {
            matches!(call.op, Op::Window(..)) && matches!(call.role(), Some(Role::RowNumber | Role::Rank))
        })
    }

    /// The window function that a condition tests, and whether it keeps the first place alone.
    fn place_test(&self, condition: Term) -> Option<(Term, bool)> {
        let Scalar { op: Op::Binary(operator), args, .. } = self.plan.scalar(condition)? else { return None };
        [(args[0], args[1], false), (args[1], args[0], true)].into_iter().find_map(|(call, other, is_flipped)| {
            let last_place = match (operator, is_flipped) {
                (Operator::Equal, _) if self.is_extreme_of(call, other) => 1,
                _ if !self.is_ranking(call) => return None,
                (Operator::Equal, _) => self.number(other).filter(|place| *place == 1)?,
                (Operator::LessOrEqual, false) | (Operator::GreaterOrEqual, true) => self.number(other)?,
                (Operator::Less, false) | (Operator::Greater, true) => self.number(other)?.checked_sub(1)?,
                _ => return None,
            };
            Some((self.plan.bare(call), last_place == 1))
        })
    }

    /// `max(value) over (partition by ...)`
    fn is_extreme_of(&self, call: Term, value: Term) -> bool {
        self.plan.scalar(call).is_some_and(|call| {
            matches!(&call.op, Op::Window(_, over) if over.order.is_empty() && !over.is_own_row)
                && matches!(call.role(), Some(Role::Max | Role::Min))
                && matches!(call.args[..], [only] if self.plan.value(only) == self.plan.value(value))
        })
    }

    /// The node that computes a window function, if only steps that work row by row lie between it and `top`.
    fn window_of(&self, call: Term, top: RelId) -> Option<RelId> {
        match self.plan.rel(top) {
            Rel::Window { calls, .. } => calls.contains(&call).then_some(top),
            Rel::Project { input, .. } | Rel::Filter { input, .. } | Rel::Expand { input, .. } => {
                self.window_of(call, *input)
            }
            Rel::Join { kind, left, right, .. } => [(left, kind.pads_left()), (right, kind.pads_right())]
                .into_iter()
                .find_map(|(side, is_padded)| self.window_of(call, *side).filter(|_| !is_padded)),
            Rel::Scan { .. }
            | Rel::Values { .. }
            | Rel::Aggregate { .. }
            | Rel::Distinct { .. }
            | Rel::TopK { .. }
            | Rel::Union { .. }
            | Rel::Except { .. }
            | Rel::Limit { .. }
            | Rel::Opaque { .. } => None,
        }
    }

    /// The window's place in the tree becomes the new node's, so that its readers need not change.
    fn lift(
        &mut self,
        from: RelId,
        call: Term,
        is_first: bool,
        or_null: Option<Term>,
        condition: Option<Term>,
    ) -> bool {
        let (Some(window), Some(scalar)) = (self.window_of(call, from), self.plan.scalar(call)) else { return false };
        let (Op::Window(_, over), span) = (&scalar.op, scalar.span) else { return false };
        let order = match scalar.role() {
            Some(role @ (Role::Max | Role::Min)) => {
                vec![Sort { term: scalar.args[0], is_descending: role == Role::Max, span }]
            }
            _ => over.order.clone(),
        };
        let keeps_ties = scalar.role() != Some(Role::RowNumber);
        let top = Top { partition: over.partition.clone(), order, is_first, keeps_ties, or_null, span, condition };
        let (moved, node) = (self.next_node(), &mut self.plan.nodes[window.0 as usize]);
        let mut rel = std::mem::replace(&mut node.rel, Rel::TopK { input: moved, top: Box::new(top) });
        if let Rel::Window { calls, .. } = &mut rel {
            calls.retain(|other| *other != call);
        }
        let below = Node { rel, subqueries: Vec::new(), parent: Some(window), ..*node };
        node.span = span;
        below.rel.inputs().for_each(|input| self.plan.nodes[input.0 as usize].parent = Some(moved));
        self.plan.nodes.push(below);
        true
    }
}
