//! Parses a query into a small tree in which every node has its exact bytes.
//!
//! The tree has the clauses of a query and the expressions that the analysis reads. An expression that cannot be parsed
//! becomes [`Kind::Opaque`], and so do the words around an unknown clause; nothing is assumed about either. sqlparser
//! gives a second opinion on each edited query ([`SecondOpinion`]).

mod ast;
mod calls;
mod expression;
mod items;
mod lexer;
mod name;
mod parser;
mod query;
mod second_opinion;
mod tables;
#[cfg(test)]
mod tests;
mod types;
mod walk;

pub use ast::*;
pub use lexer::{Lexicon, Token, TokenKind, tokenize};
pub use name::Name;
pub use parser::{Error, Statement, parse, parse_expression, parse_or_opaque};
pub use second_opinion::SecondOpinion;

/// Bytes of evaluated SQL. Bytes of a file are a [`crate::source::SourceRange`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl From<Span> for std::ops::Range<u32> {
    fn from(span: Span) -> Self {
        span.start..span.end
    }
}

impl Span {
    pub fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub fn contains(self, other: Span) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    pub fn of(self, text: &str) -> &str {
        text.get(self.start as usize..self.end as usize).unwrap_or_default()
    }
}
