//! The parser's cursor and its entry points.

use super::lexer::Keyword;
use super::{Expr, Lexicon, Name, Query, Span, Token, TokenKind, tokenize};
use crate::limits;

const PAST_LIMIT: &str = "past the limit";

#[derive(Clone, Debug)]
pub struct Error {
    pub message: String,
    pub offset: u32,
}

/// A parsed query and its tokens.
#[derive(Debug)]
pub struct Statement {
    pub query: Query,
    pub tokens: Vec<Token>,
    /// Unknown macros that print something before or after the query.
    pub strays: Vec<Span>,
}

impl Statement {
    pub fn tokens_in(&self, span: Span) -> &[Token] {
        let first = self.tokens.partition_point(|token| token.span.start < span.start);
        let count =
            self.tokens[first..].partition_point(|token| token.span.end <= span.end && token.kind != TokenKind::End);
        &self.tokens[first..first + count]
    }

    pub fn token_before(&self, span: Span) -> Option<&Token> {
        self.tokens.get(self.tokens.partition_point(|token| token.span.start < span.start).checked_sub(1)?)
    }

    pub fn token_after(&self, span: Span) -> Option<&Token> {
        let next = self.tokens.partition_point(|token| token.span.start < span.end);
        self.tokens.get(next).filter(|token| token.kind != TokenKind::End)
    }
}

/// Fails on a query whose clauses are not understood, since that could hide a table that it reads.
pub fn parse(text: &str, lexicon: Lexicon) -> Result<Statement, Error> {
    statement(text, lexicon, false)
}

fn statement(text: &str, lexicon: Lexicon, allows_opaque_queries: bool) -> Result<Statement, Error> {
    let tokens = tokenize(text, lexicon)?;
    let mut parser = Parser { allows_opaque_queries, ..Parser::new(text, &tokens, lexicon) };
    let mut strays = Vec::new();
    let starts_query = |token: &Token| matches!(token.keyword, Keyword::Select | Keyword::With);
    let holes = tokens.iter().take_while(|token| token.kind == TokenKind::Hole).count();
    while parser.at < holes && starts_query(&tokens[holes]) {
        strays.push(parser.advance().span);
    }
    let query = parser.query().map_err(|failure| parser.explain(failure))?;
    while parser.peek().kind == TokenKind::Hole || parser.is_operator(";") {
        strays.extend(Some(parser.advance()).filter(|token| token.kind == TokenKind::Hole).map(|token| token.span));
    }
    match parser.peek().kind {
        TokenKind::End => Ok(Statement { query, tokens, strays }),
        _ => Err(parser.explain(parser.expected("the end of the query"))),
    }
}

/// Such a query is opaque instead, and so is a whole statement that only sqlparser can read in this dialect.
pub fn parse_or_opaque(text: &str, lexicon: Lexicon, dialect: &str) -> Result<Statement, Error> {
    statement(text, lexicon, true).or_else(|error| {
        let tokens = tokenize(text, lexicon)?;
        let is_valid = !error.message.contains(PAST_LIMIT) && super::SecondOpinion::of(text, dialect).is_some();
        let ([first, .., last, _], true) = (&tokens[..], is_valid) else { return Err(error) };
        let span = first.span.to(last.span);
        Ok(Statement { query: Query::of(span, super::Body::Opaque(span)), tokens, strays: Vec::new() })
    })
}

pub fn parse_expression(text: &str, lexicon: Lexicon) -> Option<Expr> {
    let tokens = tokenize(text, lexicon).ok()?;
    let mut parser = Parser::new(text, &tokens, lexicon);
    parser.expression().ok().filter(|_| parser.peek().kind == TokenKind::End)
}

/// Cheap, since most are recovered from.
#[derive(Clone, Copy)]
pub(super) enum Failure {
    Expected(&'static str, usize),
    PastLimit(&'static str, usize, usize),
}

pub(super) struct Parser<'s> {
    pub text: &'s str,
    pub tokens: &'s [Token],
    pub lexicon: Lexicon,
    pub allows_opaque_queries: bool,
    pub at: usize,
    depth: usize,
    /// How many subqueries in expressions have been met.
    pub subqueries: usize,
    /// The same for windows and for opaque expressions, which may hide one.
    pub windows: usize,
    /// The names from ClickHouse's `with <expression> as name`, and whether each is a literal.
    pub constants: Vec<(Name, bool)>,
}

impl<'s> Parser<'s> {
    fn new(text: &'s str, tokens: &'s [Token], lexicon: Lexicon) -> Self {
        Self {
            text,
            tokens,
            lexicon,
            allows_opaque_queries: false,
            at: 0,
            depth: 0,
            subqueries: 0,
            windows: 0,
            constants: Vec::new(),
        }
    }

    fn explain(&self, failure: Failure) -> Error {
        let (Failure::Expected(_, at) | Failure::PastLimit(_, _, at)) = failure;
        let token = self.tokens[at];
        let message = match (failure, token.kind) {
            (Failure::PastLimit(what, limit, _), _) => format!("the SQL is {PAST_LIMIT} of {limit} {what}"),
            (Failure::Expected(what, _), TokenKind::End) => format!("expected {what}, but the SQL ends"),
            (Failure::Expected(what, _), TokenKind::String) => format!("expected {what}, found a string"),
            (Failure::Expected(what, _), _) => format!("expected {what}, found `{}`", token.span.of(self.text)),
        };
        Error { message, offset: token.span.start }
    }

    pub fn expected(&self, what: &'static str) -> Failure {
        Failure::Expected(what, self.at)
    }

    pub fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        if self.depth > 4 * limits::SQL_DEPTH {
            return Err(Failure::PastLimit("nested expressions", limits::SQL_DEPTH, self.at));
        }
        self.depth += 1;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    pub fn peek(&self) -> &'s Token {
        self.ahead(0)
    }

    pub fn ahead(&self, distance: usize) -> &'s Token {
        &self.tokens[(self.at + distance).min(self.tokens.len() - 1)]
    }

    pub fn advance(&mut self) -> &'s Token {
        let token = self.peek();
        self.at += usize::from(token.kind != TokenKind::End);
        token
    }

    /// Passes one token, or a whole pair of brackets.
    pub fn skip(&mut self) {
        if self.peek().kind == TokenKind::Open {
            self.at = self.peek().partner as usize;
        }
        self.advance();
    }

    /// From the token at `first` to the last one passed.
    pub fn since(&self, first: usize) -> Span {
        self.tokens[first].span.to(self.tokens[self.at.saturating_sub(1).max(first)].span)
    }

    pub fn is(&self, keyword: Keyword) -> bool {
        self.peek().keyword == keyword
    }

    pub fn eat(&mut self, keyword: Keyword) -> bool {
        let found = self.is(keyword);
        self.at += usize::from(found);
        found
    }

    pub fn eat_kind(&mut self, kind: TokenKind) -> bool {
        let found = self.peek().kind == kind;
        self.at += usize::from(found);
        found
    }

    pub fn expect(&mut self, keyword: Keyword, what: &'static str) -> Result<(), Failure> {
        if self.eat(keyword) { Ok(()) } else { Err(self.expected(what)) }
    }

    /// Whether the token at this distance is a word that is no keyword of ours.
    pub fn is_word(&self, distance: usize, word: &str) -> bool {
        let Span { start, end } = self.ahead(distance).span;
        (end - start) as usize == word.len()
            && self.text.as_bytes()[start as usize..end as usize].eq_ignore_ascii_case(word.as_bytes())
    }

    pub fn eat_word(&mut self, word: &str) -> bool {
        let found = self.is_word(0, word);
        self.at += usize::from(found);
        found
    }

    pub fn is_operator(&self, operator: &str) -> bool {
        self.peek().kind == TokenKind::Operator && self.peek().span.of(self.text) == operator
    }

    pub fn is_paren(&self, distance: usize) -> bool {
        let token = self.ahead(distance);
        token.kind == TokenKind::Open && self.text.as_bytes()[token.span.start as usize] == b'('
    }

    pub fn is_name(&self, distance: usize) -> bool {
        matches!(self.ahead(distance).kind, TokenKind::Word | TokenKind::QuotedName | TokenKind::Hole)
    }

    pub fn name(&mut self) -> Result<(Name, Span), Failure> {
        if !self.is_name(0) && !matches!(self.peek().kind, TokenKind::String | TokenKind::Number) {
            return Err(self.expected("a name"));
        }
        let span = self.advance().span;
        Ok((Name::new(span.of(self.text)), span))
    }

    /// Parses all that is inside the brackets at the cursor.
    pub fn bracketed<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T, Failure>) -> Result<T, Failure> {
        if !self.eat_kind(TokenKind::Open) {
            return Err(self.expected("an opening parenthesis"));
        }
        let inside = self.nested(parse)?;
        if self.eat_kind(TokenKind::Close) { Ok(inside) } else { Err(self.expected("a closing parenthesis")) }
    }

    pub fn separated<T>(&mut self, mut parse: impl FnMut(&mut Self) -> Result<T, Failure>) -> Result<Vec<T>, Failure> {
        let mut items = vec![parse(self)?];
        while self.eat_kind(TokenKind::Comma) && !self.ends_clause() {
            items.push(parse(self)?);
        }
        Ok(items)
    }

    /// `(a, b)`. Types after the names are passed over.
    pub fn names(&mut self) -> Result<Vec<Name>, Failure> {
        self.bracketed(|parser| {
            parser.separated(|parser| {
                let (name, _) = parser.name()?;
                while !matches!(parser.peek().kind, TokenKind::Comma | TokenKind::Close) {
                    parser.skip();
                }
                Ok(name)
            })
        })
    }

    /// Whether the cursor is at the start of a clause, or at the end of the query.
    pub fn ends_clause(&self) -> bool {
        use Keyword as K;
        let (token, next) = (self.peek(), self.ahead(1));
        match token.keyword {
            K::From | K::Where | K::Prewhere | K::Having | K::Qualify | K::Union | K::Intersect | K::Select => true,
            K::Group | K::Order | K::Cluster | K::Distribute | K::Sort | K::Connect => next.keyword == K::By,
            K::Start => next.keyword == K::With,
            K::Except | K::Minus => {
                matches!(next.keyword, K::Select | K::All | K::Distinct) || self.is_paren(1) && self.is_query(2)
            }
            K::Limit if self.is_paren(1) => true,
            K::Using => next.keyword == K::Sample,
            K::Limit | K::Offset => {
                matches!(next.kind, TokenKind::Number | TokenKind::Hole) || matches!(next.keyword, K::Null | K::All)
            }
            K::Fetch => self.is_word(1, "first") || self.is_word(1, "next"),
            K::Window => self.ahead(2).keyword == K::As && self.is_paren(3),
            K::Settings => self.is_name(1) && self.is_word(2, "="),
            _ => match token.kind {
                TokenKind::Close | TokenKind::End => true,
                TokenKind::Operator => self.is_operator(";") || self.is_operator("|>"),
                _ => self.is_option() || self.is_locking_or_format(),
            },
        }
    }

    /// T-SQL's hints for the whole query.
    pub fn is_option(&self) -> bool {
        self.is_word(0, "option") && self.is_paren(1) && self.lexicon.bracketed_names
    }

    pub fn is_locking_or_format(&self) -> bool {
        self.is_word(0, "for")
            && ["update", "share", "no", "key", "xml", "json"].iter().any(|word| self.is_word(1, word))
    }

    /// `table name` and DuckDB's `pivot name on column` are queries with no SELECT.
    pub fn is_query_of_table(&self, distance: usize) -> bool {
        let names_table = self.is_name(distance + 1) && !self.ahead(distance + 1).is_keyword();
        match self.ahead(distance).keyword {
            Keyword::Pivot | Keyword::Unpivot => names_table || self.is_paren(distance + 1),
            _ => names_table && self.is_word(distance, "table"),
        }
    }

    /// Whether a query starts at this distance, perhaps in parentheses.
    pub fn is_query(&self, distance: usize) -> bool {
        if !self.is_paren(distance) {
            return matches!(
                self.ahead(distance).keyword,
                Keyword::Select | Keyword::With | Keyword::Values | Keyword::From
            ) || self.is_query_of_table(distance);
        }
        let after = &self.tokens[self.ahead(distance).partner as usize + 1];
        let goes_on = matches!(
            after.keyword,
            Keyword::Union | Keyword::Except | Keyword::Intersect | Keyword::Order | Keyword::Limit
        );
        (goes_on || after.kind == TokenKind::Close) && self.is_query(distance + 1)
    }
}
