//! Parses the tables and joins of a FROM clause.

use super::lexer::Keyword as K;
use super::parser::{Failure, Parser};
use super::*;

impl Parser<'_> {
    pub fn is_join(&self) -> bool {
        let is_modifier = |keyword| {
            use K::*;
            matches!(
                keyword,
                Inner | Left | Right | Full | Cross | Outer | Natural | Semi | Anti | Any | All | Asof | Global | Array
            )
        };
        let modifiers = (0..).take_while(|distance| is_modifier(self.ahead(*distance).keyword)).count();
        matches!(self.ahead(modifiers).keyword, K::Join | K::Apply) || self.is_positional()
    }

    /// Whether a PIVOT, a sample or a version of the table follows.
    pub fn is_reshaping(&self) -> bool {
        let is_as_of = |distance: usize| self.ahead(distance).keyword == K::As && self.is_word(distance + 1, "of");
        match self.peek().keyword {
            K::Sample | K::Tablesample if self.ahead(1).kind == TokenKind::Number => true,
            K::Pivot | K::Unpivot | K::Sample | K::Tablesample => {
                self.is_paren(1) || self.is_paren(2) || self.is_paren(3)
            }
            _ if self.is_word(0, "for") => is_as_of(2) || self.is_word(1, "system_time"),
            _ if self.is_paren(1) => {
                let words = ["match_recognize", "at", "before", "changes", "repeatable", "seed"];
                words.iter().any(|word| self.is_word(0, word))
            }
            _ => self.peek().kind == TokenKind::Word && is_as_of(1) && !self.is(K::As),
        }
    }

    fn pass_reshaping(&mut self) -> Result<(), Failure> {
        let is_sized =
            matches!(self.peek().keyword, K::Sample | K::Tablesample) && self.ahead(1).kind == TokenKind::Number;
        self.at += usize::from(self.is_word(0, "for"));
        self.advance();
        if is_sized {
            // `10%`, `1/10 offset 1/2`, `10 percent (bernoulli)`.
            while matches!(self.peek().kind, TokenKind::Number | TokenKind::Open)
                || ["%", "/", "percent", "rows", "offset"].iter().any(|word| self.is_word(0, word))
            {
                self.skip();
            }
        } else if self.eat(K::As) {
            self.advance();
            self.expression()?;
        } else if !self.eat(K::All) {
            while self.peek().kind != TokenKind::Open && !self.ends_clause() {
                self.advance();
            }
            if self.peek().kind == TokenKind::Open {
                self.skip();
            }
        }
        Ok(())
    }

    /// DuckDB's and ClickHouse's joins of rows by their position.
    fn is_positional(&self) -> bool {
        self.ahead(1).keyword == K::Join && (self.is_word(0, "positional") || self.is_word(0, "paste"))
    }

    pub fn tables(&mut self, tables: &mut Vec<Table>) -> Result<(), Failure> {
        let (mut join, mut unnests, mut is_odd) = (Join::None, false, false);
        loop {
            let place = tables.len();
            self.table(tables, unnests)?;
            tables[place].join = join;
            tables[place].reshaped |= std::mem::take(&mut is_odd);
            loop {
                if self.is_word(0, "match_condition") {
                    self.advance();
                    tables[place].on.push(self.primary()?);
                } else if self.is(K::On) {
                    let ends = |parser: &Self| {
                        parser.peek().kind == TokenKind::Comma
                            || parser.is_join()
                            || parser.is(K::On)
                            || parser.is(K::Lateral)
                    };
                    self.advance();
                    self.conjuncts(&mut tables[place].on, ends)?;
                } else if !self.ends_clause() && self.eat(K::Using) {
                    tables[place].using = match self.is_paren(0) {
                        true => self.names()?,
                        false => self.separated(|parser| Ok(parser.name()?.0))?,
                    };
                } else {
                    break;
                }
            }
            if self.eat_kind(TokenKind::Comma) || self.is(K::Lateral) {
                join = Join::Cross;
                if self.ends_clause() {
                    return Ok(());
                }
            } else if self.is_join() {
                // The tree has no place for a condition that is not written.
                is_odd = self.is_positional() || self.is(K::Natural);
                self.at += usize::from(self.is_positional());
                (join, unnests) = self.join();
            } else {
                return Ok(());
            }
        }
    }

    /// The kind of join, and whether it is ClickHouse's ARRAY JOIN.
    fn join(&mut self) -> (Join, bool) {
        let (mut join, mut at_most_one, mut unnests) = (Join::Inner, false, false);
        loop {
            match self.advance().keyword {
                K::Left => join = Join::Left,
                K::Right => join = Join::Right,
                K::Full => join = Join::Full,
                K::Cross => join = Join::Cross,
                K::Outer if self.is(K::Apply) => join = Join::Left,
                K::Semi | K::Anti | K::Any | K::Asof => at_most_one = true,
                K::Array => unnests = true,
                K::Join | K::Apply | K::None => break,
                _ => {}
            }
        }
        (if at_most_one && matches!(join, Join::Inner | Join::Left) { Join::AtMostOne } else { join }, unnests)
    }

    /// Adds one table, or all those of a join in parentheses.
    fn table(&mut self, tables: &mut Vec<Table>, unnests: bool) -> Result<(), Failure> {
        let first = self.at;
        let is_view = self.eat(K::Lateral) && self.eat_word("view");
        _ = is_view && self.eat(K::Outer);
        let (mut alias, mut columns, mut reshaped) = (None, Vec::new(), false);
        // DuckDB's `alias: table`.
        if self.is_name(0) && self.is_word(1, ":") && self.lexicon.method_calls {
            alias = Some(self.name()?);
            self.advance();
        }
        let source = if unnests {
            Source::Function(self.expression()?)
        } else if self.is_paren(0) && self.is_query(1) {
            Source::Query(Box::new(self.bracketed(Self::query)?))
        } else if self.is_paren(0) {
            let mut inner = Vec::new();
            self.bracketed(|parser| parser.tables(&mut inner))?;
            if inner.len() > 1 {
                // The flat list of joins cannot say which tables an outer join pads.
                tables.extend(inner.into_iter().map(|table| Table { reshaped: true, ..table }));
                return self.alias(false).map(drop);
            }
            let table = inner.pop().ok_or(self.expected("a table"))?;
            (alias, columns, reshaped) = (table.alias, table.columns, table.reshaped);
            alias = self.alias(false)?.or(alias);
            if self.is_paren(0) {
                columns = self.names()?;
            }
            table.source
        } else if self.is(K::Values) {
            self.advance();
            let rows = self.separated(Self::expression)?;
            Source::Function(self.node(first, Kind::Other, rows))
        } else {
            self.named_table()?
        };
        loop {
            if self.is_reshaping() {
                self.pass_reshaping()?;
                reshaped = true;
            } else if self.eat(K::With) {
                // `with offset as n`, `with ordinality`, `with (nolock)`.
                self.skip();
            } else if self.is(K::At) && alias.is_some() {
                // Redshift's position in an unnested array.
                self.at += 1;
                columns.push(self.name()?.0);
            } else if !self.eat(K::Final) {
                let is_named = alias.is_some() && !matches!(source, Source::Function(_)) && !reshaped;
                let Some(name) =
                    (if is_named || self.is_word(0, "match_condition") { None } else { self.alias(false)? })
                else {
                    break;
                };
                if alias.is_some() && !reshaped {
                    columns.push(name.0);
                    while is_view && self.eat_kind(TokenKind::Comma) {
                        columns.push(self.name()?.0);
                    }
                } else {
                    alias = Some(name);
                }
                if self.is_paren(0) {
                    columns = self.names()?;
                }
            }
        }
        let (on, using) = (Vec::new(), Vec::new());
        tables.push(Table { span: self.since(first), source, alias, columns, join: Join::None, on, using, reshaped });
        Ok(())
    }

    fn named_table(&mut self) -> Result<Source, Failure> {
        let first = self.at;
        if self.ends_clause() {
            return Err(self.expected("a table"));
        }
        // A Snowflake stage.
        self.at += usize::from(self.is_operator("@"));
        let mut parts = vec![self.name()?.0];
        // BigQuery's project names hold dashes, and its wildcard tables a star.
        let is_attached = |parser: &Self| {
            parser.peek().span.start == parser.tokens[parser.at - 1].span.end
                && ["-", "*", "/"].iter().any(|op| parser.is_operator(op))
        };
        while self.peek().kind == TokenKind::Dot || is_attached(self) {
            self.advance();
            if self.peek().kind != TokenKind::Dot && !self.ends_clause() {
                parts.push(self.name()?.0);
            }
        }
        if !self.is_paren(0) {
            return Ok(Source::Named(parts));
        }
        self.at -= 1;
        let call = self.call(first)?;
        Ok(Source::Function(call))
    }
}
