//! Parses the names of types, and intervals.

use super::lexer::Keyword as K;
use super::parser::{Failure, Parser};
use super::*;

impl Parser<'_> {
    /// `interval` is also a column's name.
    pub fn starts_interval(&self) -> bool {
        match self.ahead(1).kind {
            TokenKind::String | TokenKind::Number | TokenKind::Hole | TokenKind::Open => true,
            TokenKind::Word => !self.ahead(1).is_keyword(),
            _ => self.is_word(1, "-"),
        }
    }

    pub fn interval(&mut self) -> Result<Expr, Failure> {
        let first = self.at;
        self.advance();
        let amount = if self.peek().kind == TokenKind::String { self.primary()? } else { self.sum()? };
        let unit = Name::new(self.peek().span.of(self.text));
        let is_unit = self.peek().kind == TokenKind::Word
            && matches!(
                unit.trim_end_matches('s'),
                "microsecond"
                    | "millisecond"
                    | "second"
                    | "minute"
                    | "hour"
                    | "day"
                    | "week"
                    | "month"
                    | "quarter"
                    | "year"
            );
        self.at += usize::from(is_unit);
        Ok(self.node(first, Kind::Interval(is_unit.then_some(unit)), vec![amount]))
    }

    /// Passes a type, and gives one word for it.
    pub fn type_name(&mut self) -> Result<Name, Failure> {
        let (mut name, _) = self.name()?;
        if &*name == "nullable" && self.is_paren(0) {
            name = Name::new(self.ahead(1).span.of(self.text));
        }
        let mut angles = usize::from(matches!(&*name, "array" | "struct" | "map") && self.is_operator("<"));
        self.at += angles;
        while angles > 0 && !matches!(self.peek().kind, TokenKind::Close | TokenKind::End) {
            angles = angles + usize::from(self.is_operator("<")) - usize::from(self.is_operator(">"));
            self.skip();
        }
        _ = self.eat_word("precision") || self.eat_word("varying");
        if !matches!(&*name, "array" | "struct" | "map") || self.tokens[self.at - 1].kind != TokenKind::Operator {
            while self.peek().kind == TokenKind::Open {
                name = if self.is_paren(0) { name } else { Name::new("array") };
                self.skip();
            }
        }
        let words = 3 + usize::from(self.is_word(1, "local"));
        if self.is_word(words - 2, "time") && self.is_word(words - 1, "zone") && !self.is(K::At) {
            name = if self.is(K::With) { Name::new(&format!("{name}tz")) } else { name };
            self.at += words;
        }
        Ok(name)
    }
}
