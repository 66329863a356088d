//! Parses the list of a SELECT.

use super::lexer::Keyword as K;
use super::parser::{Failure, Parser};
use super::*;

impl Parser<'_> {
    pub fn select_list(&mut self, select: &mut Select) -> Result<(), Failure> {
        self.eat(K::All);
        if self.eat(K::Distinct) {
            match self.eat(K::On) {
                true => select.distinct_on = self.bracketed(|parser| parser.separated(Self::expression))?,
                false => select.distinct = true,
            }
        }
        if self.is(K::Top) && (self.ahead(1).kind == TokenKind::Number || self.is_paren(1)) {
            let start = self.at;
            self.advance();
            self.skip();
            self.eat_word("percent");
            _ = self.eat(K::With) && self.eat_word("ties");
            select.top = Some(self.since(start));
        }
        // BigQuery's `select as struct` keeps the columns, and `select as value` gives the fields of one.
        if self.eat(K::As) && !self.eat_word("struct") {
            select.opaque.push(self.advance().span);
        }
        loop {
            select.items.push(self.item()?);
            // A missing macro after a column may write more of them, each with a comma in front.
            if self.peek().kind != TokenKind::Hole && (!self.eat_kind(TokenKind::Comma) || self.ends_clause()) {
                return Ok(());
            }
        }
    }

    fn item(&mut self) -> Result<Item, Failure> {
        let first = self.at;
        if self.ends_clause() || self.peek().kind == TokenKind::Comma {
            return Err(self.expected("a column"));
        }
        let ends = |parser: &Self| parser.peek().kind == TokenKind::Comma || parser.ends_clause();
        match self.known_item() {
            Ok(item) if ends(self) || self.peek().kind == TokenKind::Hole => return Ok(item),
            Err(failure @ Failure::PastLimit(..)) => return Err(failure),
            _ => self.at = first,
        }
        let expr = self.opaque_until(ends);
        // In `* rename a as b` the name is not the item's.
        let mut start = self.tokens[first..self.at].iter().take(3).step_by(2);
        let is_star = start.any(|token| token.span.of(self.text) == "*");
        let has_alias = !is_star && self.at >= first + 3 && self.tokens[self.at - 2].keyword == K::As;
        let alias = self.tokens[self.at - 1].span;
        Ok(match has_alias {
            true => Item {
                span: expr.span,
                kind: ItemKind::Expr(expr),
                name: Some((Name::new(alias.of(self.text)), alias)),
            },
            false => Item { span: expr.span, kind: ItemKind::Unknown, name: None },
        })
    }

    fn known_item(&mut self) -> Result<Item, Failure> {
        let first = self.at;
        // T-SQL's `name = value`, and DuckDB's `name: value`.
        let is_assigned = self.lexicon.assigned_aliases && self.is_word(1, "=");
        if self.is_name(0) && (is_assigned || !self.lexicon.colon_paths && self.is_word(1, ":")) {
            let name = Some(self.name()?);
            self.advance();
            let kind = ItemKind::Expr(self.expression()?);
            return Ok(Item { span: self.since(first), kind, name });
        }
        let expr = self.expression()?;
        if let Kind::Star(of) = expr.kind {
            let star = self.star(of)?;
            return Ok(Item { span: self.since(first), kind: ItemKind::Star(star), name: None });
        }
        let last = self.tokens[self.at - 1];
        let name = match (self.alias(true)?, expr.column(), &expr.kind) {
            (Some(alias), ..) => Some(alias),
            (None, Some(name), _) => {
                Some((*name, if last.kind == TokenKind::Close { expr.bare().span } else { last.span }))
            }
            (None, None, Kind::Hole) => return Ok(Item { span: expr.span, kind: ItemKind::Unknown, name: None }),
            (None, None, Kind::Other | Kind::Opaque) if expr.span == last.span => {
                Some((Name::new(last.span.of(self.text)), last.span))
            }
            _ => None,
        };
        Ok(Item { span: self.since(first), kind: ItemKind::Expr(expr), name })
    }

    fn star(&mut self, of: Option<Name>) -> Result<Star, Failure> {
        let mut star = Star { of, ..Star::default() };
        loop {
            if matches!(self.peek().keyword, K::Except | K::Exclude) && !self.ends_clause() {
                self.advance();
                star.except.extend(if self.is_paren(0) { self.names()? } else { vec![self.name()?.0] });
            } else if self.eat(K::Replace) {
                for item in self.bracketed(|parser| parser.separated(Self::known_item))? {
                    let (ItemKind::Expr(value), Some((name, _))) = (item.kind, item.name) else {
                        return Err(self.expected("a replaced column"));
                    };
                    star.replaced.push(name);
                    star.replacements.push(value);
                }
            } else {
                return Ok(star);
            }
        }
    }

    pub fn alias(&mut self, of_column: bool) -> Result<Option<(Name, Span)>, Failure> {
        if self.eat(K::As) {
            return if self.is_paren(0) && !of_column { Ok(None) } else { self.name().map(Some) };
        }
        let is_alias = match (self.peek().kind, self.peek().keyword) {
            (TokenKind::QuotedName, _) => true,
            (TokenKind::String, _) => of_column,
            (TokenKind::Word, _) if self.ends_clause() => false,
            (TokenKind::Word, _) if of_column => true,
            (TokenKind::Word, K::On | K::Using | K::Final | K::With | K::Lateral) => false,
            (TokenKind::Word, _) => !self.is_join() && !self.is_reshaping(),
            _ => false,
        };
        if is_alias { self.name().map(Some) } else { Ok(None) }
    }
}
