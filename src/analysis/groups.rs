//! Whether the rows that a filter lets through are whole groups for all that comes after it.
//!
//! From the filter's SELECT the walk goes up to the output, by every path. Each step that looks across rows is a
//! [`Crossing`]. It sees whole groups if one of its columns is the filtered time, cut to a unit that the bound starts
//! at, or is an entity whose rows are all read again.

use super::columns::{Slot, Value};
use super::evidence::{Evidence, Fact};
use super::flow::{Flow, NodeId, Rows, Via, conditions, is_padded};
use super::lineage::{Origin, Path};
use super::modes::{Clause, Condition};
use super::naming;
use super::time::Unit;
use crate::sql::{Expr, Join, Kind, Name, Span};
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CrossingKind {
    Aggregate,
    Window,
    /// A ranking that keeps one row, in an order other than the filtered time's.
    Ranking,
    /// A ranking that keeps the row with the latest filtered time.
    KeepLatest,
    /// The strategy replaces all rows that share a key or a partition.
    Replacement,
}

#[derive(Clone)]
pub struct Crossing<'a> {
    pub kind: CrossingKind,
    pub span: Span,
    #[expect(dead_code)]
    pub node: NodeId,
    /// The unit that the bound must start at for it to see whole groups, if any will do.
    pub unit: Option<Unit>,
    /// Its columns as the filter's SELECT has them.
    pub entities: Vec<Value<'a>>,
    /// The names of all its columns.
    pub names: Vec<Name>,
    /// Its result plainly changes with the rows that are cut, and no other filter's rows are joined in before it.
    pub is_direct: bool,
    /// For a ranking, its ORDER BY if that has one term.
    pub sole_order: Option<Span>,
}

/// What the strategy, or a new dedup, does with the output.
pub enum Sink {
    /// Columns, each with the unit that it is cut to.
    Replaces(Vec<(Name, Unit)>),
    KeepsLatest {
        key: Vec<Name>,
        order: Option<Name>,
    },
    None,
}

#[derive(Default)]
pub struct Reach<'a> {
    pub crossings: Vec<Crossing<'a>>,
    pub obstacle: Option<Fact>,
    /// Each way from the output down to the filter.
    pub paths: Vec<Path>,
    /// Its rows are joined to another filter's, and must reach as far back.
    pub follows_sibling: bool,
}

pub struct Cut<'a, 'c> {
    pub node: NodeId,
    /// Where the filtered value comes from.
    pub subject: &'c [Origin<'a>],
    /// The subjects of the filters that have the same bound.
    pub siblings: &'c [&'c Origin<'a>],
    /// It keeps the values above a bound, so that order and truncation mean something.
    pub is_lower_bound: bool,
    /// It may be widened, so it is worth asking upstream models how they make their periods.
    pub is_watermark: bool,
}

pub(super) struct Walk<'a, 'w> {
    pub flow: &'w Flow<'a>,
    pub cut: &'w Cut<'a, 'w>,
    sink: &'w Sink,
    pub reach: Reach<'a>,
}

/// Far more than any real query has. Each diamond of CTEs doubles them.
const MOST_PATHS: usize = 500;

impl<'a> Flow<'a> {
    pub fn reach(&self, condition: Condition<'a>, cut: &Cut<'a, '_>, sink: &Sink) -> Reach<'a> {
        let mut walk = Walk { flow: self, cut, sink, reach: Reach::default() };
        if let (Clause::On(table), Some((select, _))) = (condition.clause, self.select(cut.node))
            && (select.from[table].join != crate::sql::Join::Inner || is_padded(select, table))
            && !self
                .input(cut.node, table)
                .is_some_and(|input| self.is_single_row(input) && select.from[table].join == crate::sql::Join::Cross)
        {
            walk.stop(Fact::contradicted(Evidence::FilteredOuterSide).at(condition.expr.span));
        }
        walk.visit(cut.node, &Vec::new(), condition.clause, true);
        walk.reach
    }

    /// Whether every reader of a SELECT keeps only the rows in which its column of this name is 1.
    pub(super) fn is_kept_first(&self, node: NodeId, name: &Name) -> bool {
        let keeps_first = |(reader, via): &(NodeId, Via)| {
            let (Via::Input(table), Some((select, _))) = (via, self.select(*reader)) else { return false };
            let is_it = |value: Option<Value>| matches!(value, Some(Value::Column(Some(owner), found)) if owner == *table && found == *name);
            conditions(select)
                .filter_map(|condition| self.first_place(condition))
                .any(|ranking| is_it(Some(self.bind(*reader, ranking))))
                || is_it(self.output(*reader, name))
                    && select.group_by.is_none()
                    && self.step(|| self.is_kept_first(*reader, name)) == Some(true)
        };
        node != self.root && self.nodes[node].readers.iter().all(keeps_first)
    }
}

impl<'a> Walk<'a, '_> {
    pub fn stop(&mut self, obstacle: Fact) {
        self.reach.obstacle = Some(self.reach.obstacle.take().map_or(obstacle.clone(), |first| first.and(obstacle)));
    }

    fn partial(&mut self, span: Span) {
        self.stop(Fact::contradicted(Evidence::PartialRows(self.flow.quote(span))).at(span));
    }

    /// `from` is the clause after which the node's rows are cut.
    fn visit(&mut self, node: NodeId, path: &Path, from: Clause, mut is_direct: bool) {
        let flow = self.flow;
        if let Some((select, inputs)) = flow.select(node) {
            is_direct &= path.is_empty()
                || inputs
                    .iter()
                    .filter(|input| !matches!(flow.nodes[**input].rows, Rows::Table(_) | Rows::Function(_)))
                    .count()
                    <= 1;
            self.select(node, select, path, from, is_direct);
        }
        if let Some(limit) = flow.nodes[node].limit.filter(|_| flow.ranking_with_ties(node).is_none()) {
            self.stop(Fact::contradicted(Evidence::Limit(flow.quote(limit))).at(limit));
        }
        if node == flow.root {
            self.output(path, is_direct);
        }
        for (reader, via) in &flow.nodes[node].readers {
            let above = |input: usize| std::iter::once((*reader, input)).chain(path.iter().copied()).collect::<Path>();
            match (*via, &flow.nodes[*reader].rows) {
                _ if self.reach.paths.len() > MOST_PATHS => {
                    self.stop(Fact::unknown(Evidence::Unreadable(flow.quote(flow.nodes[node].span))))
                }
                (Via::Subquery(span), _) => self.subquery(*reader, span),
                (Via::Input(table), _) if let Some(entity) = flow.picked_by(*reader, table) => {
                    self.entities(*reader, &entity)
                }
                (Via::Input(table), _) if let Some(crossing) = self.beside_sibling(*reader, table, &above(table)) => {
                    self.reach.crossings.push(crossing);
                    self.reach.follows_sibling = true;
                }
                (Via::Input(table), Rows::Select(select, _)) if is_padded(select, table) => {
                    self.stop(Fact::contradicted(Evidence::FilteredOuterSide).at(select.from[table].span));
                }
                (Via::Input(table), Rows::Select(select, _)) if select.from[table].reshaped => {
                    self.partial(select.from[table].span)
                }
                (Via::Input(_), Rows::Set(set, _)) if !set.is_union => self.partial(set.span),
                (Via::Input(input), _) => {
                    _ = flow.step(|| self.visit(*reader, &above(input), Clause::Where, is_direct))
                }
            }
        }
    }

    /// Cut rows may choose entities for `entity in (select ...)`. The rows of each chosen one are then whole.
    fn subquery(&mut self, reader: NodeId, span: Span) {
        let flow = self.flow;
        let conditions =
            flow.select(reader).into_iter().flat_map(|(select, _)| conditions(select)).flat_map(Expr::disjuncts);
        let Some(test) =
            conditions.into_iter().find(|test| matches!(test.kind, Kind::In) && test.args[1].bare().span == span)
        else {
            return self.partial(span);
        };
        self.entities(reader, &flow.bind(reader, &test.args[0]));
    }

    /// On the right of a LEFT JOIN, cut rows are whole if the left has the same filter, and the join is on their periods.
    fn beside_sibling(&self, reader: NodeId, table: usize, path: &Path) -> Option<Crossing<'a>> {
        let (flow, from) = (self.flow, &self.flow.select(reader)?.0.from);
        if from[table].join != Join::Left
            || from[table].reshaped
            || !self.cut.is_watermark
            || is_padded(flow.select(reader)?.0, 0)
        {
            return None;
        }
        flow.join_sides(reader, table).into_iter().find_map(|[own, other]| {
            let crossing = self.crossing(CrossingKind::Aggregate, from[table].span, reader, vec![own], path, false);
            let is_siblings = |origin: &Origin| {
                Some(origin.unit) == crossing.unit
                    && self
                        .cut
                        .siblings
                        .iter()
                        .any(|sibling| origin.comes_from(sibling) && sibling.node != self.cut.subject[0].node)
            };
            let is_first = matches!(other, Value::Column(Some(0), _));
            (is_first && flow.origins(reader, &other).iter().all(is_siblings)).then_some(crossing)
        })
    }

    /// The reader keeps all rows of the entities that the cut rows name.
    fn entities(&mut self, reader: NodeId, entity: &Value<'a>) {
        let flow = self.flow;
        let subject = flow.origins(reader, entity);
        let cut = Cut { node: reader, subject: &subject, siblings: &[], is_lower_bound: false, is_watermark: false };
        let mut walk = Walk { flow, cut: &cut, sink: self.sink, reach: Reach::default() };
        flow.step(|| walk.visit(reader, &Vec::new(), Clause::Where, false));
        let Reach { crossings, obstacle, paths, .. } = walk.reach;
        obstacle.into_iter().for_each(|obstacle| self.stop(obstacle));
        crossings
            .into_iter()
            .filter(|crossing| crossing.unit.is_none())
            .for_each(|crossing| self.partial(crossing.span));
        self.reach.paths.extend(paths.into_iter().map(|_| vec![(usize::MAX, usize::MAX)]));
    }

    /// The unit that a value cuts the filtered one to, if it is that one in every branch that can share its groups.
    pub fn unit_of(&self, origins: &[Origin<'a>], path: &Path, is_tagged: bool) -> Option<Unit> {
        let is_ours = |origin: &Origin| self.cut.subject.iter().any(|subject| origin.is(path, subject));
        let is_siblings = |origin: &Origin| self.cut.siblings.iter().any(|sibling| origin.comes_from(sibling));
        let is_whole = !self.cut.subject.is_empty()
            && self.cut.subject.iter().all(|subject| origins.iter().any(|origin| origin.is(path, subject)))
            && (is_tagged || origins.iter().all(|origin| is_ours(origin) || is_siblings(origin)));
        let unit =
            origins.iter().filter(|origin| is_ours(origin)).map(|origin| origin.unit).max().filter(|_| is_whole)?;
        (self.cut.is_lower_bound || self.cut.subject.iter().all(|subject| subject.unit.covers(unit))).then_some(unit)
    }

    pub fn crossing(
        &self,
        kind: CrossingKind,
        span: Span,
        node: NodeId,
        terms: Vec<Value<'a>>,
        path: &Path,
        is_direct: bool,
    ) -> Crossing<'a> {
        let flow = self.flow;
        let origins = terms.iter().map(|term| flow.shared_origins(node, term)).collect();
        let entities = terms.into_iter().filter_map(|term| flow.push_down(node, term, path, false)).collect();
        self.crossing_of(kind, span, node, origins, entities, path, is_direct)
    }

    #[expect(clippy::too_many_arguments)]
    fn crossing_of(
        &self,
        kind: CrossingKind,
        span: Span,
        node: NodeId,
        mut origins: Vec<Rc<[Origin<'a>]>>,
        mut entities: Vec<Value<'a>>,
        path: &Path,
        is_direct: bool,
    ) -> Crossing<'a> {
        let flow = self.flow;
        // A hash stands for its parts.
        let parts = origins
            .iter()
            .filter(|all| all.len() == 1)
            .flat_map(|all| flow.with_parts(all.to_vec()).into_iter().skip(1))
            .map(|part| Rc::from([part]));
        origins.extend(parts.collect::<Vec<_>>());
        let periods = origins.iter().filter(|_| self.cut.is_watermark).filter_map(|all| match &all[..] {
            [only] if only.names.iter().any(naming::is_period) => Some(Rc::from([flow.period_upstream(only)?.1])),
            _ => None,
        });
        origins.extend(periods.collect::<Vec<_>>());
        let is_tagged = origins.iter().any(|origins| flow.tags(origins).is_some());
        // The rows of an entity in one branch of a union are not all of its rows.
        entities.retain(|_| is_tagged || path.iter().all(|(node, _)| flow.select(*node).is_some()));
        Crossing {
            kind,
            span,
            node,
            unit: origins.iter().filter_map(|origins| self.unit_of(origins, path, is_tagged)).min(),
            entities,
            names: origins.iter().flat_map(|all| all.iter()).flat_map(|origin| &origin.names).copied().collect(),
            is_direct,
            sole_order: None,
        }
    }

    fn output(&mut self, path: &Path, is_direct: bool) {
        let flow = self.flow;
        self.reach.paths.push(path.clone());
        let columns = match self.sink {
            Sink::Replaces(columns) => columns.clone(),
            Sink::KeepsLatest { key, .. } => key.iter().map(|name| (*name, Unit::Instant)).collect(),
            Sink::None => return,
        };
        let cut_to = |(name, unit): &(Name, Unit)| {
            flow.output_origins(name)
                .iter()
                .map(|origin| Origin { unit: origin.unit.max(*unit), ..origin.clone() })
                .collect()
        };
        let exact = columns.iter().filter(|(_, unit)| *unit == Unit::Instant);
        let entities =
            exact.filter_map(|(name, _)| flow.push_slot_down(flow.root, Slot::Name(*name), path, false)).collect();
        let (span, origins): (_, Vec<Rc<[Origin]>>) =
            (flow.nodes[flow.root].span, columns.iter().map(cut_to).collect());
        let is_tagged = origins.iter().any(|origins| flow.tags(origins).is_some());
        let mut crossing =
            self.crossing_of(CrossingKind::Replacement, span, flow.root, origins, entities, path, is_direct);
        if let Sink::KeepsLatest { order, .. } = self.sink {
            let by_order = order
                .as_ref()
                .filter(|_| self.cut.is_lower_bound)
                .and_then(|order| self.unit_of(&flow.output_origins(order), path, is_tagged));
            crossing.kind = if by_order.is_some() { CrossingKind::KeepLatest } else { CrossingKind::Ranking };
            crossing.unit = by_order.into_iter().chain(crossing.unit).min();
        }
        self.reach.crossings.push(crossing);
    }
}
