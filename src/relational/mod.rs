//! A query as a plan of relational operators.

mod functions;
mod types;
mod unit;

pub use functions::{Entry, Function, FunctionKind, Gives, Nulls, Role, Varies};
pub use types::Type;
pub use unit::Unit;
