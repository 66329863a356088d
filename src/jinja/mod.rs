//! A partial evaluator for Jinja that maps each byte of its output to the source. It knows nothing of dbt.
//!
//! minijinja parses, and supplies most filters and tests. The walker here adds what its VM lacks: values that are
//! [`Unknown`], `return`, mutable lists and dicts, and limits. An unknown value prints as a *hole*, a labelled
//! placeholder that later stages read as one SQL token. A condition on one is guessed and recorded as a [`Site`], so
//! that the caller can evaluate again with the other outcome.

mod argument;
mod builtins;
mod calls;
mod expression;
mod operators;
mod outline;
mod quote;
mod sealed;
mod template;
mod text;
mod value;
mod walker;

pub use argument::{Argument, ValueShape, named_argument, string_literal};
pub use outline::{Block, Outline, Tag, TagKind, tags};
pub use quote::{readable, shorten};
pub use template::{MacroDefinition, Template, cut_macros};
pub use text::{FileId, HOLE_END, HOLE_START, Mark, Text, has_hole, hole, holes};
pub use value::{Arguments, Object, Unknown, Value};
pub use walker::{Callee, Host, Outcome, Site, evaluate};

/// Why a template could not be parsed or evaluated.
#[derive(Clone, Debug)]
pub struct Error {
    pub message: String,
    /// Where in the outermost template it happened.
    pub offset: Option<usize>,
}

impl Error {
    pub fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), offset: None }
    }
}
