//! One rule a file. Each one's page is `transforms/<rule>/README.md`.

mod append_rereads;
mod clock_watermark;
mod empty_target;
mod ignored_key;
mod missing_dedup;
mod missing_lookback;
mod narrow_predicate;
mod nullable_key;
mod partial_aggregate;
mod partial_partition;
mod uncalled_is_incremental;
mod volatile_key;

pub(super) use append_rereads::append_rereads;
pub(super) use clock_watermark::clock_watermark;
pub(super) use empty_target::empty_target;
pub(super) use ignored_key::ignored_key;
pub(super) use missing_dedup::missing_dedup;
pub(super) use missing_lookback::missing_lookback;
pub(super) use narrow_predicate::narrow_predicate;
pub(super) use nullable_key::{nullable_key, nullable_part};
pub(super) use partial_aggregate::partial_aggregate;
pub(super) use partial_partition::partial_partition;
pub use uncalled_is_incremental::uncalled_is_incremental;
pub(super) use volatile_key::volatile_key;

use super::Context;
use crate::analysis::shorten;
use crate::sql::Span;

impl Context<'_> {
    fn quote(&self, span: Span) -> String {
        shorten(span.of(self.sql))
    }

    /// A ClickHouse table engine that merges the rows of a key by itself.
    pub(super) fn engine_merges_rows(&self) -> bool {
        ["Replacing", "Collapsing", "Aggregating"]
            .iter()
            .any(|engine| self.subject.config.text("engine").contains(engine))
    }

    /// The key, for a message.
    fn key(&self) -> String {
        shorten(&self.subject.config.unique_key().join(", "))
    }
}
