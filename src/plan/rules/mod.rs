//! One rule a file. Each one's page is `transforms/<rule>/README.md`.

mod append_rereads;
mod clock_watermark;
mod clock_window;
mod empty_target;
mod future_watermark;
mod ignored_key;
mod missed_deletes;
mod missed_updates;
mod missing_dedup;
mod missing_lookback;
mod narrow_key;
mod narrow_predicate;
mod nullable_key;
mod partial_aggregate;
mod partial_partition;
mod shared_watermark;
mod unbounded_batch;
mod uncalled_is_incremental;
mod unstable_choice;
mod volatile_key;

pub(super) use clock_watermark::clock_watermark;
pub(super) use clock_window::clock_window;
pub(super) use empty_target::empty_target;
pub(super) use missing_dedup::missing_dedup;
pub(super) use missing_lookback::missing_lookback;
pub(super) use narrow_key::narrow_key;
pub(super) use nullable_key::nullable_key;
pub(super) use partial_aggregate::partial_aggregate;
pub(super) use partial_partition::partial_partition;
pub(super) use shared_watermark::tagged_feeds;
pub use uncalled_is_incremental::{uncalled_in_macro, uncalled_is_incremental};

use super::{Context, Finding};
use crate::jinja::shorten;
use crate::sql::Span;

/// The rules whose remedy is left to the model's owner.
pub(super) const DIAGNOSES: [fn(Context) -> Option<Finding>; 12] = [
    append_rereads::append_rereads,
    future_watermark::future_watermark,
    ignored_key::ignored_key,
    missed_deletes::missed_deletes,
    missed_updates::missed_updates,
    narrow_predicate::narrow_predicate,
    nullable_key::lone_nullable_key,
    partial_aggregate::partial_batch,
    shared_watermark::shared_watermark,
    unbounded_batch::unbounded_batch,
    unstable_choice::unstable_choice,
    volatile_key::volatile_key,
];

impl Context<'_> {
    pub fn quote(&self, span: Span) -> String {
        shorten(span.of(self.sql))
    }

    /// The key, for a message.
    fn key(&self) -> String {
        shorten(&self.subject.config.unique_key().join(", "))
    }
}
