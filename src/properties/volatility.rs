//! Whether a value is the same each time that its row is read.

use super::Query;
use crate::relational::{Definition, FunctionKind, Op, Rel, Scalar, Term, Varies};
use crate::sql::{Name, Span};

/// Ordered from the best.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Volatility {
    #[default]
    Steady,
    /// The time or the id of the run, which is the same in all its rows.
    Stamp,
    Random,
    /// It comes from this function, macro or SQL, of which nothing is known.
    Unknown(Name),
}

impl Volatility {
    /// It is known to.
    pub fn changes(self) -> bool {
        matches!(self, Self::Stamp | Self::Random)
    }
}

pub fn volatility(query: &Query, term: Term) -> Volatility {
    let worst =
        |terms: &mut dyn Iterator<Item = Term>| terms.map(|term| volatility(query, term)).max().unwrap_or_default();
    query.volatility.get(query.plan.bare(term), || match query.definition(term) {
        Definition::Computed(scalar) => {
            let of_parts = match &scalar.op {
                Op::Subquery { column, .. } => worst(&mut column.iter().copied()),
                Op::Row(columns) => worst(&mut columns.named.iter().map(|named| named.term)),
                _ => worst(&mut scalar.reads()),
            };
            of_parts.max(own(query, scalar))
        }
        Definition::Input(_, table, name) => query.tables.volatility(table, name),
        Definition::Element(node, _) => match query.plan.rel(node) {
            // The call itself stands for its rows, and only its arguments can change them.
            Rel::Expand { call, .. } => {
                query.plan.scalar(*call).map_or(Volatility::Steady, |call| match worst(&mut call.reads()) {
                    // A spine up to today has the same days as yesterday's, and one more.
                    Volatility::Stamp => Volatility::Steady,
                    other => other.max(own(query, call)),
                })
            }
            _ => Volatility::Steady,
        },
        Definition::Branches(_, branches) => worst(&mut branches.into_iter().flatten()),
        Definition::Padded(_, inner) => volatility(query, inner),
        Definition::Either(all) => worst(&mut all.into_iter()),
        Definition::Unknown(span) => unknown(query, span),
    })
}

fn unknown(query: &Query, span: Span) -> Volatility {
    Volatility::Unknown(Name::new(&query.plan.quote(span)))
}

/// That of the operation itself, whatever it reads.
fn own(query: &Query, scalar: &Scalar) -> Volatility {
    match &scalar.op {
        Op::Clock(_) | Op::RunId | Op::MaxPartition => Volatility::Stamp,
        Op::Call(function) | Op::Aggregate(function) | Op::Window(function, _) => match function.entry() {
            None => Volatility::Unknown(function.name),
            Some(entry) if entry.clock_with == Some(scalar.args.len()) => Volatility::Stamp,
            Some(entry) => match entry.volatility {
                Varies::Clock => Volatility::Stamp,
                Varies::Random if !counts_generated_rows(query, scalar) => Volatility::Random,
                Varies::Random | Varies::None | Varies::Order => Volatility::Steady,
            },
        },
        Op::Opaque => unknown(query, scalar.span),
        Op::Reference { .. }
        | Op::Literal(_)
        | Op::Cast { .. }
        | Op::Truncate { .. }
        | Op::Shift(_)
        | Op::Binary(_)
        | Op::And
        | Op::Or
        | Op::Not
        | Op::IsNull { .. }
        | Op::Between
        | Op::In
        | Op::Exists
        | Op::Subquery { .. }
        | Op::Case { .. }
        | Op::Row(_)
        | Op::Pure => Volatility::Steady,
    }
}

/// Snowflake's `seq4()` numbers the rows of a generator the same each time.
fn counts_generated_rows(query: &Query, call: &Scalar) -> bool {
    let plan = query.plan;
    let selects =
        plan.nodes().filter(|(_, node)| matches!(node.rel, Rel::Project { .. }) && node.span.contains(call.span));
    call.function().is_some_and(|function| function.name.starts_with("seq"))
        && selects.min_by_key(|(_, node)| node.span.end - node.span.start).is_some_and(|(select, _)| {
            plan.below(select).all(|(_, node)| !matches!(node.rel, Rel::Scan { .. } | Rel::Opaque { .. }))
        })
}

/// Two rows of one run that have the same arguments get the same value.
pub fn is_function_of_arguments(scalar: &Scalar) -> bool {
    match &scalar.op {
        Op::Call(function) => function
            .entry()
            .is_some_and(|entry| entry.kind == FunctionKind::Scalar && entry.volatility != Varies::Random),
        Op::Aggregate(_) | Op::Window(..) | Op::Subquery { .. } | Op::Row(_) | Op::Opaque => false,
        Op::Reference { .. }
        | Op::Literal(_)
        | Op::Clock(_)
        | Op::RunId
        | Op::MaxPartition
        | Op::Cast { .. }
        | Op::Truncate { .. }
        | Op::Shift(_)
        | Op::Binary(_)
        | Op::And
        | Op::Or
        | Op::Not
        | Op::IsNull { .. }
        | Op::Between
        | Op::In
        | Op::Exists
        | Op::Case { .. }
        | Op::Pure => true,
    }
}
