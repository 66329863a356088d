//! The model's output columns, as a rewrite needs to know them.

use super::columns::Slot;
use super::flow::Flow;
use super::types::Type;
use super::{Reading, Volatility};
use crate::sql::{Name, Span};

#[derive(Clone, Debug)]
pub struct Column {
    pub name: Name,
    /// Where the query writes its name.
    pub written: Option<Span>,
    pub volatility: Volatility,
    pub kind: Option<crate::relational::Type>,
}

#[derive(Clone, Debug, Default)]
pub struct Output {
    /// Those that are known, in order.
    pub columns: Vec<Column>,
    /// There are others.
    pub open: bool,
    /// Others that were asked for by name.
    pub named: Vec<Column>,
    /// All are known, and are written out in the model's file, so a list of them stays right.
    pub is_fixed: bool,
    pub limit: Option<Span>,
}

impl Output {
    pub fn column(&self, name: &Name) -> Option<&Column> {
        self.columns.iter().chain(&self.named).find(|column| column.name == *name)
    }
}

impl<'a> Flow<'a> {
    /// `wanted` are columns that are needed even if a star hides them.
    pub fn describe_output(&self, wanted: &[Name], key: &[Name], reading: &Reading) -> Output {
        let columns = self.columns(self.root);
        let is_known = |name: &Name| columns.named.iter().any(|(known, _)| known == name);
        let column = |name: &Name, written| Column {
            name: *name,
            written,
            volatility: self.slot_volatility(self.root, &Slot::Name(*name)),
            kind: self.own_type(name, key.contains(name)).map(|kind| {
                use crate::relational::Type as Exact;
                match kind {
                    Type::Date => Exact::Date,
                    Type::Timestamp => Exact::Timestamp,
                    Type::Time => Exact::Time,
                    Type::Float => Exact::Float,
                    Type::Boolean => Exact::Boolean,
                    Type::Geography => Exact::Geography,
                    Type::Other => Exact::Other,
                }
            }),
        };
        Output {
            columns: columns.named.iter().map(|(name, written)| column(name, *written)).collect(),
            named: wanted.iter().filter(|name| !is_known(name)).map(|name| column(name, None)).collect(),
            open: columns.open,
            limit: self.nodes[self.root].limit,
            is_fixed: !columns.open
                && columns.named.iter().all(|(_, written)| written.is_some_and(|span| reading.is_literal(span)))
                && columns.lists.iter().all(|list| reading.is_unconditional(*list)),
        }
    }

    /// Only a key's type and a geography matter, and looking upstream for every column would cost too much.
    fn own_type(&self, name: &Name, is_key: bool) -> Option<Type> {
        if name.words().any(|word| matches!(word, "geom" | "geog" | "geometry" | "geography")) {
            return Some(Type::Geography);
        }
        let is_wanted = is_key || self.may_have_geography();
        is_wanted.then(|| self.slot_type(self.root, &Slot::Name(*name)))?.map(|typed| typed.kind)
    }

    fn may_have_geography(&self) -> bool {
        static WORDS: std::sync::LazyLock<regex::bytes::Regex> =
            std::sync::LazyLock::new(|| regex::bytes::Regex::new(r"(?i-u)\bst_|geog|geom").expect("valid"));
        *self.has_geography.get_or_init(|| WORDS.is_match(self.text.as_bytes()))
    }
}
