//! Parses calls, with their arguments and windows.

use super::lexer::Keyword as K;
use super::parser::{Failure, Parser};
use super::*;

/// In tokens. It is parsed again for each use, so a longer one stays opaque.
const LONGEST_NAMED_WINDOW: usize = 200;

impl Parser<'_> {
    /// With the cursor on the last part of the function's name.
    pub fn call(&mut self, first: usize) -> Result<Expr, Failure> {
        let name = Name::new(self.advance().span.of(self.text));
        if matches!(&*name, "cast" | "try_cast" | "safe_cast") {
            let (value, to, rest) = self.bracketed(|parser| {
                let value = parser.expression()?;
                _ = parser.eat(K::As) || parser.eat_kind(TokenKind::Comma);
                let to = parser.type_name()?;
                Ok((value, to, parser.rest_of_brackets()))
            })?;
            // A format, a time zone or a default makes it more than a cast.
            if let Some(rest) = rest {
                return Ok(self.node(first, Kind::Other, vec![value, rest]));
            }
            return Ok(self.node(first, Kind::Cast { to, lenient: &*name != "cast" }, vec![value]));
        }
        let (mut args, mut window) = (self.arguments()?, None);
        loop {
            match self.peek().keyword {
                K::Within if self.is_paren(2) => self.at += 2,
                K::Filter if self.is_paren(1) => self.at += 1,
                K::Ignore | K::Respect if self.ahead(1).keyword == K::Nulls => self.at += 2,
                K::Over => {
                    self.windows += 1;
                    self.advance();
                    window = Some(Box::new(match self.is_paren(0) {
                        true => self.bracketed(Self::window)?,
                        false => self.named_window()?,
                    }));
                    break;
                }
                _ if self.is_paren(0) => {}
                _ => break,
            }
            if self.is_paren(0) {
                args.extend(self.arguments()?);
            }
        }
        Ok(self.node(first, Kind::Call { name, window }, args))
    }

    /// `schema.f(x)` need not be the warehouse's own `f`, and BigQuery's `safe.f(x)` gives NULL where `f` fails.
    pub fn qualified_call(&mut self, first: usize) -> Result<Expr, Failure> {
        let (owner, mut args) = (self.tokens[self.at - 2].span, Vec::new());
        let name = Name::new(owner.of(self.text));
        if &*name == "pg_catalog" {
            return self.call(first);
        }
        if self.lexicon.method_calls && self.tokens[self.at - 2].kind != TokenKind::Hole {
            let table = (self.at >= first + 4).then(|| Name::new(self.tokens[self.at - 4].span.of(self.text)));
            let span = self.tokens[first].span.to(owner);
            args.push(Expr { span, kind: Kind::Column { table, name }, args: Vec::new() });
        }
        args.push(self.call(first)?);
        Ok(self.node(first, Kind::Other, args))
    }

    fn rest_of_brackets(&mut self) -> Option<Expr> {
        let is_closed = |parser: &Self| parser.peek().kind == TokenKind::Close;
        (!is_closed(self)).then(|| self.opaque_until(is_closed))
    }

    /// The expressions in a pair of brackets. Words between them, as in `substring(a from 1 for 2)`, are passed over.
    pub fn arguments(&mut self) -> Result<Vec<Expr>, Failure> {
        if self.is_paren(0) && self.is_query(1) && !self.is_paren(1) {
            return Ok(vec![self.primary()?]);
        }
        self.bracketed(|parser| {
            let mut args = Vec::with_capacity(2);
            let ends = |parser: &Self| matches!(parser.peek().kind, TokenKind::Comma | TokenKind::Close);
            while parser.peek().kind != TokenKind::Close {
                let first = parser.at;
                match parser.peek().keyword {
                    K::Distinct | K::From | K::By | K::Asc | K::Desc | K::Where | K::On | K::Limit | K::Is => {
                        parser.at += 1
                    }
                    K::Order if parser.ahead(1).keyword == K::By => parser.at += 1,
                    K::Ignore | K::Respect | K::Nulls | K::As if parser.is_name(1) => parser.at += 2,
                    _ if parser.eat_kind(TokenKind::Comma) => {}
                    _ if !args.is_empty()
                        && parser.tokens[first - 1].kind != TokenKind::Comma
                        && (parser.is_word(0, "for") || parser.is_word(0, "placing")) =>
                    {
                        parser.at += 1
                    }
                    _ if parser.is_name(0) && parser.is_word(1, "=>") => parser.at += 2,
                    _ => match parser.expression() {
                        Ok(expr) => args.push(expr),
                        Err(failure @ Failure::PastLimit(..)) => return Err(failure),
                        Err(_) => {
                            parser.at = first;
                            args.push(parser.opaque_until(ends));
                        }
                    },
                }
            }
            Ok(args)
        })
    }

    fn named_window(&mut self) -> Result<Window, Failure> {
        let (name, span) = self.name()?;
        let partition = vec![Expr { span, kind: Kind::Opaque, args: Vec::new() }];
        Ok(Window { partition, base: Some(name), ..Window::default() })
    }

    /// Gives each window in an expression the terms of the one that it names. `defined` has where each definition opens.
    pub fn resolve_windows(&mut self, expr: &mut Expr, defined: &[(Name, usize)]) {
        if let Kind::Call { window: Some(window), .. } = &mut expr.kind
            && let Some((_, opening)) = defined.iter().find(|(name, _)| Some(*name) == window.base)
            && self.tokens[*opening].partner as usize <= opening + LONGEST_NAMED_WINDOW
        {
            let back = std::mem::replace(&mut self.at, *opening);
            if let Ok(base) = self.bracketed(Self::window) {
                window.partition = base.partition;
                window.order.splice(0..0, base.order);
            }
            self.at = back;
        }
        expr.args.iter_mut().for_each(|operand| self.resolve_windows(operand, defined));
    }

    fn window(&mut self) -> Result<Window, Failure> {
        let is_named = self.is_name(0)
            && !self.peek().is_keyword()
            && !["rows", "range", "groups"].iter().any(|word| self.is_word(0, word));
        let mut window = if is_named { self.named_window()? } else { Window::default() };
        if self.eat(K::Partition) {
            self.expect(K::By, "BY")?;
            window.partition = self.separated(Self::expression)?;
        }
        if self.eat(K::Order) {
            self.expect(K::By, "BY")?;
            window.order = self.separated(Self::order)?;
        }
        window.is_own_row = self.is_word(0, "rows") && self.is_word(1, "current") && self.is_word(3, ")");
        let is_frame = ["rows", "range", "groups"].iter().any(|word| self.is_word(0, word));
        window.partition.extend(self.rest_of_brackets().filter(|_| !is_frame));
        Ok(window)
    }
}
