//! Asks sqlparser, which shares no code with our parser, whether a query is valid.

use crate::jinja::{HOLE_END, HOLE_START};
use sqlparser::dialect::{GenericDialect, dialect_from_str};
use sqlparser::parser::Parser;

/// Whether sqlparser accepts the text in the named dialect or in its generic one.
pub fn second_opinion(text: &str, dialect: &str) -> bool {
    let mut plain = String::with_capacity(text.len());
    for (place, piece) in text.split([HOLE_START, HOLE_END]).enumerate() {
        plain.push_str(if place % 2 == 0 { piece } else { "unknown_value" });
    }
    let plain = plain.trim_start_matches(crate::source::BOM);
    dialect_from_str(dialect).is_some_and(|dialect| Parser::parse_sql(&*dialect, plain).is_ok())
        || Parser::parse_sql(&GenericDialect, plain).is_ok()
}
