//! What an audit saw in the warehouse, as evidence. It outranks a name and a test, but not what the SQL shows.

use super::key::KeyPart;
use super::{Subject, names};
use crate::model::Strategy;
use crate::project::{ObservedKey, RowsOfAKey};
use crate::properties::keys::{Keyed, Rows};
use crate::properties::types::Typed;
use crate::properties::{Evidence, Fact};
use crate::relational::Type;
use crate::sql::Name;

impl Subject<'_> {
    fn observed_key(&self) -> Option<&ObservedKey> {
        self.settings.observed.as_ref()?.key.as_ref()
    }

    /// `fact` is what the files say of the grain.
    pub(super) fn audited_grain(&self, key: &[KeyPart], keyed: &Keyed, fact: Fact) -> Fact {
        let Some(seen) = self.observed_key().filter(|_| keyed.rows != Rows::One && !fact.is_contradicted()) else {
            return fact;
        };
        let columns = seen.differing_columns.join("`, `");
        let key: Vec<Name> = key.iter().flat_map(|part| part.columns.clone()).collect();
        let differing = || seen.differing_columns.iter().map(|name| Name::new(name));
        // The lines of an order can have times of their own too.
        let may_be_lines = differing().any(|name| names::tells_rows_apart(&name, &key))
            || matches!(fact.evidence, Evidence::NamedAsFiner(..) | Evidence::FinerColumn(_) | Evidence::FinerId(_));
        let is_updated =
            self.config.strategy(self.model) == Strategy::Merge || differing().any(|name| names::is_change_word(&name));
        match seen.rows_of_a_key {
            RowsOfAKey::Different => Fact::contradicted(Evidence::AuditedShared(columns)),
            _ if fact.is_proved() => fact,
            RowsOfAKey::Unique | RowsOfAKey::Copies => Fact::proved(Evidence::AuditedUnique),
            RowsOfAKey::Versions if !may_be_lines && (is_updated || fact.holds()) => {
                Fact::assumed(Evidence::AuditedVersions(columns))
            }
            RowsOfAKey::Versions => Fact::unknown(Evidence::AuditedMayBeLines(columns)),
        }
    }

    /// A lone key keeps its guard against a first NULL, which costs nothing.
    pub(super) fn audited_never_null(&self, key: &[KeyPart], part: &KeyPart, fact: Fact) -> Fact {
        let Some(seen) = self.observed_key() else { return fact };
        let is_by_sql = fact.is_proved() && !matches!(fact.evidence, Evidence::NotNullTest(_));
        let is_open =
            !fact.is_proved() && !fact.is_contradicted() || matches!(fact.evidence, Evidence::OnlyUntestedPart(_));
        match seen.null_parts.contains(&part.written.to_lowercase()) {
            true if !is_by_sql => Fact::contradicted(Evidence::AuditedNull(part.written.clone())),
            false if is_open && key.len() > 1 => Fact::proved(Evidence::AuditedNoNull(part.written.clone())),
            _ => fact,
        }
    }

    /// The type of a column of the model's table.
    pub fn audited_type(&self, column: Name) -> Option<Typed> {
        Some(typed(column, self.settings.observed.as_ref()?.columns.get(&*column)?))
    }
}

pub(super) fn typed(column: Name, written: &str) -> Typed {
    Typed { kind: Type::named(written), evidence: Evidence::AuditedType(column, written.to_owned()) }
}
