//! Parses queries and their clauses.

use super::lexer::Keyword as K;
use super::parser::{Failure, Parser};
use super::*;

impl Parser<'_> {
    pub fn query(&mut self) -> Result<Query, Failure> {
        let first = self.at;
        let (mut ctes, mut recursive) = (Vec::new(), false);
        if self.eat(K::With) {
            recursive = self.eat(K::Recursive);
            ctes = self.separated(Self::cte)?.into_iter().flatten().collect();
        }
        let (body_start, mut is_opaque) = (self.at, false);
        let mut body = self.body()?;
        let (tail_start, mut order_by, mut limit) = (self.at, Vec::new(), None::<Span>);
        loop {
            let (start, keyword) = (self.at, self.peek().keyword);
            match keyword {
                K::Order if self.ahead(1).keyword == K::By => {
                    self.at += 2;
                    order_by = self.separated(|parser| parser.or_opaque(Self::order, Order::by))?;
                    // Such as WITH FILL, which adds rows.
                    if !self.ends_clause() {
                        self.pass_query()?;
                        is_opaque = true;
                    }
                }
                // ClickHouse's spelling of DISTINCT ON.
                K::Limit
                    if self.is_word(1, "1")
                        && self.ahead(2).keyword == K::By
                        && let Body::Select(select) = &mut body
                        && select.distinct_on.is_empty() =>
                {
                    self.at += 3;
                    select.distinct_on = self.separated(Self::expression)?;
                }
                K::Limit | K::Offset | K::Fetch | K::Settings | K::Cluster | K::Distribute | K::Sort => {
                    self.advance();
                    self.pass_clause();
                    if matches!(keyword, K::Limit | K::Offset | K::Fetch) {
                        limit = Some(limit.unwrap_or(self.since(start)).to(self.since(start)));
                    }
                }
                _ if self.is_option() => {
                    self.advance();
                    self.skip();
                }
                _ if self.is_operator("|>")
                    || self.is_locking_or_format()
                    || self.is(K::Using) && self.ends_clause() =>
                {
                    self.pass_query()?;
                    is_opaque = true;
                }
                _ => break,
            }
        }
        if is_opaque {
            return Ok(Query { ctes, recursive, ..Query::of(self.since(first), Body::Opaque(self.since(body_start))) });
        }
        let tail = (self.at > tail_start).then(|| self.since(tail_start));
        Ok(Query { span: self.since(first), ctes, recursive, body, order_by, limit, tail })
    }

    /// Passes the rest of a query that is not understood.
    fn pass_query(&mut self) -> Result<(), Failure> {
        if !self.allows_opaque_queries {
            return Err(self.expected("a known clause"));
        }
        while !matches!(self.peek().kind, TokenKind::Close | TokenKind::End) && !self.is_operator(";") {
            self.skip();
        }
        Ok(())
    }

    /// One term of a list, which is opaque if `parse` cannot read it.
    fn or_opaque<T>(
        &mut self,
        parse: fn(&mut Self) -> Result<T, Failure>,
        opaque: fn(Expr) -> T,
    ) -> Result<T, Failure> {
        let first = self.at;
        let ends = |parser: &Self| parser.peek().kind == TokenKind::Comma || parser.ends_clause();
        let is_empty = ends(self);
        match parse(self) {
            Err(Failure::Expected(..)) if !is_empty => {
                self.at = first;
                Ok(opaque(self.opaque_until(ends)))
            }
            parsed => parsed,
        }
    }

    /// Passes all before the next clause, and says what that was.
    fn pass_clause(&mut self) -> Option<Span> {
        let first = self.at;
        while !self.ends_clause() {
            self.skip();
        }
        (self.at > first).then(|| self.since(first))
    }

    /// Nothing for ClickHouse's `with <expression> as name`, unless it holds a query.
    fn cte(&mut self) -> Result<Option<Cte>, Failure> {
        let first = self.at;
        let is_table = self.is_name(0)
            && match self.ahead(1).keyword {
                K::As => self.is_paren(2) || self.ahead(2).keyword == K::Not || self.is_word(2, "materialized"),
                _ if self.is_paren(1) => {
                    let after = self.ahead(1).partner as usize + 1 - self.at;
                    self.is_query(2) || self.ahead(after).keyword == K::As && !self.is_name(after + 1)
                }
                _ => false,
            };
        if !is_table {
            let value = self.expression()?;
            self.expect(K::As, "AS")?;
            let (name, _) = self.name()?;
            let is_literal = matches!(value.kind, Kind::Number | Kind::String | Kind::Boolean);
            let Kind::Query(query) = value.kind else {
                self.constants.push((name, is_literal));
                return Ok(None);
            };
            return Ok(Some(Cte { name, span: self.since(first), columns: Vec::new(), query: *query }));
        }
        let (name, _) = self.name()?;
        let columns = if self.is_paren(0) && !self.is_query(1) { self.names()? } else { Vec::new() };
        self.eat(K::As);
        self.eat(K::Not);
        self.eat_word("materialized");
        let query = self.bracketed(Self::query)?;
        Ok(Some(Cte { name, span: self.since(first), columns, query }))
    }

    fn body(&mut self) -> Result<Body, Failure> {
        let first = self.at;
        let branch = self.branch()?;
        if !matches!(self.peek().keyword, K::Union | K::Except | K::Intersect | K::Minus) {
            return Ok(branch);
        }
        let mut set =
            Set { span: Span::default(), is_union: true, distinct: false, by_name: false, branches: vec![branch] };
        while matches!(self.peek().keyword, K::Union | K::Except | K::Intersect | K::Minus) {
            set.is_union &= self.advance().keyword == K::Union;
            set.distinct = !self.eat(K::All);
            self.eat(K::Distinct);
            set.by_name |= self.eat(K::By) && self.eat_word("name") || self.eat_word("corresponding");
            set.branches.push(self.branch()?);
        }
        set.span = self.since(first);
        Ok(Body::Set(set))
    }

    fn branch(&mut self) -> Result<Body, Failure> {
        let first = self.at;
        Ok(match self.peek().keyword {
            K::Select | K::From => Body::Select(Box::new(self.select()?)),
            K::With => Body::Nested(Box::new(self.nested(Self::query)?), self.since(first)),
            K::Values => {
                self.pass_clause();
                Body::Values(self.since(first))
            }
            _ if self.is_query_of_table(0) => {
                self.pass_query()?;
                Body::Opaque(self.since(first))
            }
            _ if self.is_paren(0) => Body::Nested(Box::new(self.bracketed(Self::query)?), self.since(first)),
            _ if self.peek().kind == TokenKind::Hole => {
                self.pass_clause();
                Body::Opaque(self.since(first))
            }
            _ => return Err(self.expected("SELECT")),
        })
    }

    fn select(&mut self) -> Result<Select, Failure> {
        let first = self.at;
        let (mut select, subqueries, windows) = (Select::default(), self.subqueries, self.windows);
        let mut lacks_list = !self.eat(K::Select);
        if !lacks_list {
            self.select_list(&mut select)?;
        } else {
            // DuckDB's `from t`.
            select.items.push(Item { span: self.peek().span, kind: ItemKind::Star(Star::default()), name: None });
        }
        let mut named_windows = Vec::new();
        loop {
            let start = self.at;
            match self.peek().keyword {
                K::From if select.from.is_empty() => {
                    self.advance();
                    self.tables(&mut select.from)?;
                }
                K::Select if std::mem::take(&mut lacks_list) => {
                    self.advance();
                    select.items.clear();
                    self.select_list(&mut select)?;
                }
                K::Where | K::Prewhere => self.condition_clause(&mut select.filter)?,
                K::Having => self.condition_clause(&mut select.having)?,
                K::Qualify => self.condition_clause(&mut select.qualify)?,
                K::Group if self.ends_clause() => select.group_by = Some(self.group_by()?),
                K::Window if self.ends_clause() => {
                    select.names_windows = true;
                    while (self.eat(K::Window) || self.eat_kind(TokenKind::Comma)) && self.ahead(1).keyword == K::As {
                        named_windows.push((self.name()?.0, self.at + 1));
                        self.advance();
                        self.skip();
                    }
                    select.opaque.extend(self.pass_clause());
                }
                K::Connect | K::Start | K::Using if self.ends_clause() => {
                    self.advance();
                    self.pass_clause();
                    select.opaque.push(self.since(start));
                }
                _ if self.ends_clause() => break,
                _ if self.peek().kind == TokenKind::Hole => select.opaque.extend(self.pass_clause()),
                _ => return Err(self.expected("the next clause")),
            }
        }
        let items = select
            .items
            .iter_mut()
            .filter_map(|item| if let ItemKind::Expr(expr) = &mut item.kind { Some(expr) } else { None });
        for expr in items.chain(&mut select.qualify).take_while(|_| !named_windows.is_empty()) {
            self.resolve_windows(expr, &named_windows);
        }
        (select.span, select.has_subquery) = (self.since(first), self.subqueries > subqueries);
        select.may_have_window = self.windows > windows;
        Ok(select)
    }

    fn condition_clause(&mut self, conjuncts: &mut Vec<Expr>) -> Result<(), Failure> {
        self.advance();
        self.conjuncts(conjuncts, |_| false)
    }

    /// A condition, as the operands of its outermost AND.
    pub fn conjuncts(&mut self, conjuncts: &mut Vec<Expr>, also_ends: fn(&Self) -> bool) -> Result<(), Failure> {
        let first = self.at;
        let ends = |parser: &Self| parser.ends_clause() || also_ends(parser);
        if ends(self) {
            return Err(self.expected("a condition"));
        }
        let condition = match self.expression() {
            Ok(condition) if ends(self) || self.peek().kind == TokenKind::Hole => condition,
            Err(failure @ Failure::PastLimit(..)) => return Err(failure),
            _ => {
                self.at = first;
                self.opaque_until(ends)
            }
        };
        match condition.kind {
            Kind::And => conjuncts.extend(condition.args),
            _ => conjuncts.push(condition),
        }
        Ok(())
    }

    fn group_by(&mut self) -> Result<GroupBy, Failure> {
        let first = self.at;
        self.at += 2;
        let mut group = GroupBy { all: self.eat(K::All), ..GroupBy::default() };
        let term = |parser: &mut Self| {
            parser.at += usize::from(parser.is_word(0, "grouping") && parser.is_word(1, "sets"));
            parser.or_opaque(Self::expression, |opaque| opaque)
        };
        self.eat(K::Distinct);
        if !group.all || !self.ends_clause() && !self.is(K::With) && self.peek().kind != TokenKind::Hole {
            (group.all, group.terms) = (false, self.separated(term)?);
        }
        // Hive's `group by a, b grouping sets (...)`.
        if self.is_word(0, "grouping") {
            group.terms.push(term(self)?);
        }
        group.rollup = group.terms.iter().any(|term| matches!(term.function(), Some("rollup" | "cube" | "sets")));
        while self.eat(K::With) && self.eat_kind(TokenKind::Word) {
            group.rollup = true;
        }
        group.span = self.since(first);
        Ok(group)
    }

    pub fn order(&mut self) -> Result<Order, Failure> {
        let first = self.at;
        let expr = self.expression()?;
        let descending = !self.eat(K::Asc) && self.eat(K::Desc);
        _ = self.eat(K::Nulls) && self.eat_kind(TokenKind::Word);
        Ok(Order { span: self.since(first), expr, descending })
    }
}
