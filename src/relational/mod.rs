//! A query as a plan of relational operators, with every name resolved and every node at its span.
//!
//! The plan is a tree: a CTE is lowered again for each reader, so a row has one way to the output. Spellings meet here.
//! QUALIFY, `rn = 1`, DISTINCT ON and `x = max(x) over (...)` are all [`Rel::TopK`]; each warehouse's date arithmetic
//! is [`Op::Truncate`] or [`Op::Shift`]; a value that Jinja fetches is an [`Op::Subquery`]. What is not understood is
//! opaque, and no property assumes anything of it.

mod builder;
mod expression;
mod from;
mod functions;
mod names;
mod operator;
mod plan;
mod query;
mod ranking;
mod scalar;
mod schema;
mod select;
mod time;
mod types;
mod unit;

pub use builder::{Setting, Sql, lower};
pub use functions::{Entry, Function, FunctionKind, Gives, Nulls, Role, Varies};
pub use names::{Inputs, Presence};
pub use operator::{Clause, JoinKind, Node, Rel, RelId, Sort, Top};
pub use plan::{Definition, Place, Plan};
pub use scalar::{Literal, Op, Over, Scalar, ScalarId, Shift, Term, Value};
pub use schema::{Named, Schema, Scope, ScopeId, Source, SourceId, Table};
pub use types::Type;
pub use unit::Unit;
