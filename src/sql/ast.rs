//! The tree of a query.

use super::{Name, Span};

#[derive(Debug)]
pub struct Query {
    pub span: Span,
    pub ctes: Vec<Cte>,
    pub recursive: bool,
    pub body: Body,
    pub order_by: Vec<Order>,
    /// LIMIT, OFFSET or FETCH.
    pub limit: Option<Span>,
    /// Where ORDER BY and what follows it starts.
    pub tail: Option<Span>,
}

impl Query {
    /// One that is only a body.
    pub fn of(span: Span, body: Body) -> Self {
        Self { span, ctes: Vec::new(), recursive: false, body, order_by: Vec::new(), limit: None, tail: None }
    }
}

#[derive(Debug)]
pub struct Cte {
    pub name: Name,
    /// From the name to the closing parenthesis.
    pub span: Span,
    pub columns: Vec<Name>,
    pub query: Query,
}

#[derive(Debug)]
pub enum Body {
    Select(Box<Select>),
    Set(Set),
    /// A query in parentheses, and the span with them.
    Nested(Box<Query>, Span),
    Values(Span),
    /// SQL that a missing macro writes, or that is not understood.
    Opaque(Span),
}

impl Body {
    /// The branches of a set, or else itself.
    pub fn leaves(&self) -> &[Body] {
        if let Self::Set(set) = self { &set.branches } else { std::slice::from_ref(self) }
    }

    pub fn span(&self) -> Span {
        match self {
            Self::Select(select) => select.span,
            Self::Set(set) => set.span,
            Self::Nested(_, span) | Self::Values(span) | Self::Opaque(span) => *span,
        }
    }
}

#[derive(Debug)]
pub struct Set {
    pub span: Span,
    /// There is only UNION between the branches, and no EXCEPT or INTERSECT.
    pub is_union: bool,
    /// The last operator removes duplicate rows.
    pub distinct: bool,
    pub by_name: bool,
    pub branches: Vec<Body>,
}

#[derive(Debug, Default)]
pub struct Select {
    pub span: Span,
    pub distinct: bool,
    pub distinct_on: Vec<Expr>,
    pub top: Option<Span>,
    pub items: Vec<Item>,
    pub from: Vec<Table>,
    /// The conjuncts of WHERE.
    pub filter: Vec<Expr>,
    pub group_by: Option<GroupBy>,
    pub having: Vec<Expr>,
    pub qualify: Vec<Expr>,
    /// One of its expressions may hold a query.
    pub has_subquery: bool,
    /// One of them may hold a window.
    pub may_have_window: bool,
    /// It has a WINDOW clause. Warehouses differ in whether QUALIFY comes before or after that.
    pub names_windows: bool,
    /// Words that are no clause that the parser knows.
    pub opaque: Vec<Span>,
}

impl Select {
    /// The expressions of all its clauses.
    pub fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let items = self.items.iter().flat_map(|item| match &item.kind {
            ItemKind::Expr(expr) => std::slice::from_ref(expr),
            ItemKind::Star(star) => &star.replacements,
            ItemKind::Unknown => &[],
        });
        let from = self.from.iter().flat_map(|table| {
            table.on.iter().chain(if let Source::Function(call) = &table.source { Some(call) } else { None })
        });
        let groups = self.group_by.iter().flat_map(|group| &group.terms);
        items
            .chain(from)
            .chain(&self.filter)
            .chain(groups)
            .chain(&self.having)
            .chain(&self.qualify)
            .chain(&self.distinct_on)
    }
}

#[derive(Debug, Default)]
pub struct GroupBy {
    pub span: Span,
    pub terms: Vec<Expr>,
    /// GROUP BY ALL.
    pub all: bool,
    /// ROLLUP, CUBE or GROUPING SETS.
    pub rollup: bool,
}

#[derive(Debug)]
pub struct Item {
    pub span: Span,
    pub kind: ItemKind,
    /// The name of the output column and where it is written, as an alias or as the column.
    pub name: Option<(Name, Span)>,
}

impl Item {
    pub fn expr(&self) -> Option<&Expr> {
        if let ItemKind::Expr(expr) = &self.kind { Some(expr) } else { None }
    }

    pub fn is_named(&self, name: &Name) -> bool {
        self.name.as_ref().is_some_and(|(own, _)| own == name)
    }
}

#[derive(Debug)]
pub enum ItemKind {
    Expr(Expr),
    Star(Star),
    /// Any number of columns, of which nothing is known.
    Unknown,
}

#[derive(Debug, Default)]
pub struct Star {
    /// The table, or the column that holds a row.
    pub of: Option<Name>,
    pub except: Vec<Name>,
    /// The columns that REPLACE gives a new value, and the values.
    pub replaced: Vec<Name>,
    pub replacements: Vec<Expr>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Join {
    /// The first table.
    None,
    Inner,
    Left,
    Right,
    Full,
    /// Also a comma.
    Cross,
    /// SEMI, ANTI, ANY and ASOF, which give at most one row for each on the left.
    AtMostOne,
}

#[derive(Debug)]
pub struct Table {
    /// The source and its alias.
    pub span: Span,
    pub source: Source,
    pub alias: Option<(Name, Span)>,
    pub columns: Vec<Name>,
    pub join: Join,
    /// The conjuncts of ON.
    pub on: Vec<Expr>,
    pub using: Vec<Name>,
    /// A PIVOT, a sample or the like changes its rows.
    pub reshaped: bool,
}

impl Table {
    /// Whether a column is qualified with this name to mean it.
    pub fn is_called(&self, name: &Name) -> bool {
        match (&self.alias, &self.source) {
            (Some((alias, _)), _) => alias == name,
            (None, Source::Named(parts)) => parts.last() == Some(name),
            (None, _) => false,
        }
    }
}

#[derive(Debug)]
pub enum Source {
    /// The parts of a dotted name.
    Named(Vec<Name>),
    Query(Box<Query>),
    /// `unnest(...)`, `flatten(...)` and other table functions.
    Function(Expr),
}

#[derive(Debug)]
pub struct Order {
    pub span: Span,
    pub expr: Expr,
    pub descending: bool,
}

impl Order {
    pub(super) fn by(expr: Expr) -> Self {
        Self { span: expr.span, expr, descending: false }
    }
}

#[derive(Debug, Default)]
pub struct Window {
    pub partition: Vec<Expr>,
    pub order: Vec<Order>,
    /// The named window that it builds on. Until that is looked up, its partition is opaque.
    pub base: Option<Name>,
    /// Its frame is ROWS CURRENT ROW.
    pub is_own_row: bool,
}

#[derive(Debug)]
pub struct Expr {
    pub span: Span,
    pub kind: Kind,
    pub args: Vec<Expr>,
}

#[derive(Debug)]
pub enum Kind {
    Column {
        table: Option<Name>,
        name: Name,
    },
    Null,
    Number,
    String,
    Boolean,
    /// `date '2024-01-01'`, with the type.
    Typed(Name),
    /// The amount, and the unit if it follows the amount.
    Interval(Option<Name>),
    /// Also `current_date` and the like, without parentheses.
    Call {
        name: Name,
        window: Option<Box<Window>>,
    },
    /// `lenient` is `try_cast`, which gives NULL for a bad value.
    Cast {
        to: Name,
        lenient: bool,
    },
    Binary(Operator),
    And,
    Or,
    Not,
    IsNull {
        negated: bool,
    },
    /// The value and its bounds.
    Between,
    /// The value, then the list or one [`Kind::Query`].
    In,
    Exists,
    Query(Box<Query>),
    /// Conditions and results in turn, then the ELSE if there is one.
    Case {
        has_else: bool,
    },
    Paren,
    /// `*` as an argument, or `table.*`.
    Star(Option<Name>),
    /// A value unknown to Jinja.
    Hole,
    /// Understood, and of no interest but for its operands.
    Other,
    Opaque,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operator {
    Equal,
    NotDistinct,
    Greater,
    GreaterOrEqual,
    Less,
    LessOrEqual,
    NotEqual,
    /// Also ILIKE, RLIKE and SIMILAR TO.
    Like,
    Plus,
    Minus,
    /// `*`, `/` and `%`.
    Scale,
    Concat,
    /// `->>` and `#>>`.
    JsonText,
    Other,
}

impl Expr {
    /// Without the parentheses around it.
    pub fn bare(&self) -> &Expr {
        match (&self.kind, &self.args[..]) {
            (Kind::Paren, [inner]) => inner.bare(),
            _ => self,
        }
    }

    /// The name, if it is a call with no window.
    pub fn function(&self) -> Option<&str> {
        if let Kind::Call { name, window: None } = &self.kind { Some(name) } else { None }
    }

    pub fn column(&self) -> Option<&Name> {
        if let Kind::Column { name, .. } = &self.bare().kind { Some(name) } else { None }
    }

    pub fn window(&self) -> Option<&Window> {
        if let Kind::Call { window, .. } = &self.kind { window.as_deref() } else { None }
    }

    pub fn query(&self) -> Option<&Query> {
        if let Kind::Query(query) = &self.bare().kind { Some(query) } else { None }
    }

    /// Its operands, and the terms of its window. A subquery has none.
    pub fn children(&self) -> impl Iterator<Item = &Expr> {
        let window = self.window().into_iter().flat_map(|w| w.partition.iter().chain(w.order.iter().map(|o| &o.expr)));
        self.args.iter().chain(window)
    }

    /// The first part, outside subqueries, for which `pick` gives something.
    pub fn find<'e, T>(&'e self, pick: &mut impl FnMut(&'e Expr) -> Option<T>) -> Option<T> {
        pick(self).or_else(|| match self.window() {
            None => self.args.iter().find_map(|child| child.find(pick)),
            Some(_) => self.children().find_map(|child| child.find(pick)),
        })
    }

    pub fn any<'e>(&'e self, test: impl Fn(&'e Expr) -> bool) -> bool {
        self.find(&mut |part| test(part).then_some(())).is_some()
    }

    /// Visits each part outside subqueries.
    pub fn walk<'e>(&'e self, mut visit: impl FnMut(&'e Expr)) {
        self.find(&mut |part| {
            visit(part);
            None::<()>
        });
    }

    /// The operands of a chain of ANDs, through parentheses.
    pub fn conjuncts(&self) -> Vec<&Expr> {
        match self.bare().kind {
            Kind::And => self.bare().args.iter().flat_map(Expr::conjuncts).collect(),
            _ => vec![self.bare()],
        }
    }

    /// The operands of a chain of ORs, through parentheses.
    pub fn disjuncts(&self) -> Vec<&Expr> {
        match self.bare().kind {
            Kind::Or => self.bare().args.iter().flat_map(Expr::disjuncts).collect(),
            _ => vec![self.bare()],
        }
    }
}
