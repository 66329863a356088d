//! Parses expressions, by precedence.

use super::lexer::Keyword as K;
use super::parser::{Failure, Parser};
use super::*;
use crate::limits;

const NOT: u8 = 3;
const COMPARISON: u8 = 4;
const OTHER: u8 = 5;
const SUM: u8 = 6;
const PRODUCT: u8 = 7;
const UNARY: u8 = 8;

impl Parser<'_> {
    pub fn expression(&mut self) -> Result<Expr, Failure> {
        // Most are one token, and need no descent through the precedences.
        if !self.peek().is_keyword()
            && self.is_name(0)
            && matches!(self.ahead(1).kind, TokenKind::Comma | TokenKind::Close)
        {
            return self.named();
        }
        self.chain(K::Or, Kind::Or, |parser| parser.chain(K::And, Kind::And, |parser| parser.operation(NOT)))
    }

    pub fn node(&self, first: usize, kind: Kind, args: Vec<Expr>) -> Expr {
        Expr { span: self.since(first), kind, args }
    }

    fn chain(
        &mut self,
        joiner: K,
        kind: Kind,
        operand: impl Fn(&mut Self) -> Result<Expr, Failure>,
    ) -> Result<Expr, Failure> {
        let first = self.at;
        let expr = operand(self)?;
        if !self.is(joiner) {
            return Ok(expr);
        }
        let mut args = vec![expr];
        while self.eat(joiner) {
            args.push(operand(self)?);
        }
        Ok(self.node(first, kind, args))
    }

    /// Passes tokens until `ends`, as one expression of which nothing is known.
    pub fn opaque_until(&mut self, ends: impl Fn(&Self) -> bool) -> Expr {
        let first = self.at;
        while !ends(self) || self.is(K::From) && self.tokens[self.at - 1].keyword == K::Distinct {
            self.skip();
        }
        self.windows += usize::from(self.at > first);
        self.node(first, Kind::Opaque, Vec::new())
    }

    /// An expression whose operators all bind at least as tightly as `least`.
    fn operation(&mut self, least: u8) -> Result<Expr, Failure> {
        let first = self.at;
        let mut left = if self.eat(K::Not) {
            let operand = self.nested(|parser| parser.operation(NOT))?;
            self.node(first, Kind::Not, vec![operand])
        } else if self.peek().kind == TokenKind::Operator
            && ["-", "+", "~", "!", "@", ":"].iter().any(|op| self.is_operator(op))
        {
            self.advance();
            let operand = self.nested(|parser| parser.operation(UNARY))?;
            let kind = if matches!(operand.kind, Kind::Number) { Kind::Number } else { Kind::Other };
            self.node(first, kind, vec![operand])
        } else {
            self.primary()?
        };
        for _ in 0..limits::SQL_CHAIN {
            let token = self.peek();
            let (kind, rest) = match token.kind {
                TokenKind::Operator | TokenKind::Open | TokenKind::Dot => match self.symbol(least)? {
                    Some(found) => found,
                    None => return Ok(left),
                },
                TokenKind::Word if starts_predicate(token.keyword) && least <= COMPARISON => {
                    match self.predicate(first, left)? {
                        (expr, true) => {
                            left = expr;
                            continue;
                        }
                        (expr, false) => return Ok(expr),
                    }
                }
                TokenKind::Word if self.is(K::At) && self.is_word(2, "zone") => self.time_zone()?,
                _ => return Ok(left),
            };
            left = match (kind, left.column()) {
                // Postgres's `(row).*` and `(row).field`.
                (Kind::Star(None), Some(row)) => self.node(first, Kind::Star(Some(*row)), Vec::new()),
                (Kind::Column { name, .. }, Some(row)) if matches!(left.kind, Kind::Paren) => {
                    self.node(first, Kind::Column { table: Some(*row), name }, Vec::new())
                }
                (Kind::Column { .. }, _) => self.node(first, Kind::Other, vec![left]),
                (kind, _) => self.node(first, kind, std::iter::once(left).chain(rest).collect()),
            };
        }
        Err(Failure::PastLimit("operators in a row", limits::SQL_CHAIN, self.at))
    }

    fn time_zone(&mut self) -> Result<(Kind, Vec<Expr>), Failure> {
        self.at += 3;
        Ok((Kind::Call { name: Name::new("timezone"), window: None }, vec![self.nested(Self::primary)?]))
    }

    /// An operator written with symbols, and its further operands.
    fn symbol(&mut self, least: u8) -> Result<Option<(Kind, Vec<Expr>)>, Failure> {
        let (operator, precedence) = match self.peek().span.of(self.text) {
            "::" => {
                self.advance();
                return Ok(Some((Kind::Cast { to: self.type_name()?, lenient: false }, Vec::new())));
            }
            "[" => return Ok(Some((Kind::Other, self.arguments()?))),
            "." if self.is_word(1, "*") => {
                self.at += 2;
                return Ok(Some((Kind::Star(None), Vec::new())));
            }
            // In `{'key': value}` and `list[first:last]` it stands between two values.
            ":" if !self.lexicon.colon_paths || self.tokens[self.at - 1].kind == TokenKind::String => {
                (Operator::Other, OTHER)
            }
            ":" if self.is_word(1, "[") => {
                self.advance();
                return Ok(Some((Kind::Other, self.arguments()?)));
            }
            separator @ ("." | ":") => {
                self.advance();
                if self.is_name(0) && self.is_paren(1) {
                    return Ok(Some((Kind::Other, vec![self.call(self.at)?])));
                }
                let (name, _) = self.name()?;
                let kind = if separator == "." { Kind::Column { table: None, name } } else { Kind::Other };
                return Ok(Some((kind, Vec::new())));
            }
            "(" | "{" | ";" | "|>" => return Ok(None),
            "=" | "==" => (Operator::Equal, COMPARISON),
            "<=>" => (Operator::NotDistinct, COMPARISON),
            ">" => (Operator::Greater, COMPARISON),
            ">=" => (Operator::GreaterOrEqual, COMPARISON),
            "<" => (Operator::Less, COMPARISON),
            "<=" => (Operator::LessOrEqual, COMPARISON),
            "<>" | "!=" => (Operator::NotEqual, COMPARISON),
            "+" => (Operator::Plus, SUM),
            "-" => (Operator::Minus, SUM),
            "*" | "/" | "%" => (Operator::Scale, PRODUCT),
            "||" => (Operator::Concat, OTHER),
            "->>" | "#>>" => (Operator::JsonText, OTHER),
            _ => (Operator::Other, OTHER),
        };
        if precedence < least {
            return Ok(None);
        }
        let symbol = self.advance().span;
        // `<<`, `>>`, `//` and `**`.
        let is_doubled = self.peek().span.start == symbol.end
            && self.is_operator(symbol.of(self.text))
            && operator != Operator::Minus;
        self.at += usize::from(is_doubled);
        let right = self.nested(|parser| parser.operation(precedence + 1))?;
        Ok(Some((Kind::Binary(if is_doubled { Operator::Other } else { operator }), vec![right])))
    }

    /// An operator written with words. Gives `left` back, and false, if there is none.
    fn predicate(&mut self, first: usize, left: Expr) -> Result<(Expr, bool), Failure> {
        let start = self.at;
        _ = self.ahead(1).keyword != K::None && self.eat(K::Global);
        let negated = self.eat(K::Not);
        let mut args = vec![left];
        let operand = |parser: &mut Self| parser.nested(|parser| parser.operation(OTHER));
        let kind = match self.advance().keyword {
            K::Is => match (self.eat(K::Not), self.advance().keyword) {
                (negated, K::Null) => Kind::IsNull { negated },
                (negated, K::Distinct) => {
                    self.expect(K::From, "FROM")?;
                    args.push(operand(self)?);
                    Kind::Binary(if negated { Operator::NotDistinct } else { Operator::Other })
                }
                _ => Kind::Other,
            },
            K::Between => {
                args.push(operand(self)?);
                self.expect(K::And, "AND")?;
                args.push(operand(self)?);
                Kind::Between
            }
            K::In => {
                args.push(operand(self)?);
                Kind::In
            }
            K::Like | K::Ilike | K::Rlike | K::Regexp | K::Similar => {
                self.eat_word("to");
                args.push(operand(self)?);
                if self.eat(K::Escape) {
                    args.push(operand(self)?);
                }
                Kind::Binary(Operator::Like)
            }
            K::Collate => {
                self.name()?;
                Kind::Other
            }
            K::At if self.is_word(1, "zone") => {
                self.at -= 1;
                let (kind, zone) = self.time_zone()?;
                args.extend(zone);
                kind
            }
            _ => {
                self.at = start;
                return Ok((args.remove(0), false));
            }
        };
        let expr = self.node(first, kind, args);
        Ok((if negated { self.node(first, Kind::Not, vec![expr]) } else { expr }, true))
    }

    pub fn primary(&mut self) -> Result<Expr, Failure> {
        let (first, token) = (self.at, self.peek());
        let leaf = |parser: &mut Self, kind| {
            parser.advance();
            Ok(parser.node(first, kind, Vec::new()))
        };
        match (token.kind, token.keyword) {
            (TokenKind::Number, _) => leaf(self, Kind::Number),
            (TokenKind::String, _) => leaf(self, Kind::String),
            (TokenKind::Operator, _) if self.is_operator("*") => leaf(self, Kind::Star(None)),
            (TokenKind::Open, _) if self.is_paren(0) && self.is_query(1) => {
                self.subqueries += 1;
                let query = self.bracketed(Self::query)?;
                Ok(self.node(first, Kind::Query(Box::new(query)), Vec::new()))
            }
            (TokenKind::Open, _) => {
                let is_paren = self.is_paren(0);
                let args = self.arguments()?;
                Ok(self.node(first, if is_paren && args.len() == 1 { Kind::Paren } else { Kind::Other }, args))
            }
            (_, K::Null) => leaf(self, Kind::Null),
            (_, K::True | K::False) => leaf(self, Kind::Boolean),
            (_, K::Case) => self.nested(Self::case),
            (_, K::Exists) if self.is_paren(1) && self.is_query(2) => {
                self.advance();
                let query = self.primary()?;
                Ok(self.node(first, Kind::Exists, vec![query]))
            }
            (_, K::Interval) if self.starts_interval() => self.nested(Self::interval),
            (_, K::And | K::Or | K::As | K::When | K::Then | K::Else) => Err(self.expected("an expression")),
            _ if !self.is_name(0) || token.is_keyword() && self.ends_clause() => Err(self.expected("an expression")),
            _ => self.named(),
        }
    }

    /// A column, a call, or a literal with its type in front.
    fn named(&mut self) -> Result<Expr, Failure> {
        let (first, token) = (self.at, self.peek());
        if token.kind == TokenKind::Word
            && self.ahead(1).kind == TokenKind::Operator
            && self.is_word(1, "<")
            && ["array", "struct", "map"].iter().any(|word| self.is_word(0, word))
        {
            self.type_name()?;
            let args = self.arguments()?;
            return Ok(self.node(first, Kind::Other, args));
        }
        let mut parts = 1;
        while self.ahead(1).kind == TokenKind::Dot && self.is_name(2) {
            self.at += 2;
            parts += 1;
        }
        if self.is_paren(1) {
            return if parts == 1 { self.call(first) } else { self.qualified_call(first) };
        }
        let name = Name::new(self.advance().span.of(self.text));
        let kind = match token.kind {
            _ if self.peek().kind == TokenKind::Dot && self.is_word(1, "*") => {
                self.at += 2;
                Kind::Star(Some(name))
            }
            _ if parts > 1 => {
                Kind::Column { table: Some(Name::new(self.tokens[self.at - 3].span.of(self.text))), name }
            }
            TokenKind::Hole => Kind::Hole,
            TokenKind::Word if self.peek().kind == TokenKind::String && is_literal_type(&name) => {
                self.advance();
                Kind::Typed(name)
            }
            TokenKind::Word if token.keyword == K::Array && self.peek().kind == TokenKind::Open => {
                let args = self.arguments()?;
                return Ok(self.node(first, Kind::Other, args));
            }
            TokenKind::Word if is_bare_function(&name) => Kind::Call { name, window: None },
            _ => match self.constants.iter().rfind(|(constant, _)| *constant == name) {
                Some((_, true)) => Kind::Other,
                Some((_, false)) => Kind::Opaque,
                None => Kind::Column { table: None, name },
            },
        };
        Ok(self.node(first, kind, Vec::new()))
    }

    fn case(&mut self) -> Result<Expr, Failure> {
        let first = self.at;
        self.advance();
        let subject = if self.is(K::When) { None } else { Some(self.expression()?) };
        let mut args = Vec::new();
        while self.eat(K::When) {
            let test = self.expression()?;
            // After a subject it is a value to compare with, and no condition.
            args.push(match subject.is_some() && !args.is_empty() {
                true => Expr { span: test.span, kind: Kind::Other, args: vec![test] },
                false => test,
            });
            self.expect(K::Then, "THEN")?;
            args.push(self.expression()?);
        }
        if let Some(subject) = subject.filter(|_| !args.is_empty()) {
            let span = subject.span.to(args[0].span);
            let value = args.remove(0);
            args.insert(0, Expr { span, kind: Kind::Other, args: vec![subject, value] });
        }
        let has_else = self.eat(K::Else);
        if has_else {
            args.push(self.expression()?);
        }
        self.expect(K::End, "END")?;
        Ok(self.node(first, Kind::Case { has_else }, args))
    }

    /// An expression with no operator looser than `+`.
    pub fn sum(&mut self) -> Result<Expr, Failure> {
        self.operation(SUM)
    }
}

fn starts_predicate(keyword: K) -> bool {
    use K::*;
    matches!(keyword, Global | Not | Is | Between | In | Like | Ilike | Rlike | Regexp | Similar | Collate | At)
}

fn is_literal_type(name: &str) -> bool {
    ["date", "time", "json", "decimal", "numeric", "double", "real", "varchar", "bigint", "uint", "int", "uuid"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

fn is_bare_function(name: &str) -> bool {
    matches!(
        name,
        "current_date"
            | "current_timestamp"
            | "current_time"
            | "current_datetime"
            | "localtimestamp"
            | "sysdate"
            | "current_user"
    )
}
