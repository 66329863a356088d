//! The rules, by name.

use super::Severity;
use crate::error::{Error, Result};

macro_rules! rules {
    ($($variant:ident $name:literal $severity:ident)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Rule { $($variant),* }

        impl Rule {
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name),* }
            }

            /// That of most of its findings.
            pub fn severity(self) -> Severity {
                match self { $(Self::$variant => Severity::$severity),* }
            }

            /// Its page, in Markdown.
            pub fn page(self) -> &'static str {
                match self { $(Self::$variant => include_str!(concat!("../../transforms/", $name, "/README.md"))),* }
            }
        }
    };
}

rules! {
    MissingDedup "missing-dedup" Warning
    MissingLookback "missing-lookback" Warning
    NullableKey "nullable-key" Error
    EmptyTarget "empty-target" Note
    AppendRereads "append-rereads" Error
    IgnoredKey "ignored-key" Error
    PartialAggregate "partial-aggregate" Error
    PartialPartition "partial-partition" Error
    NarrowPredicate "narrow-predicate" Error
    VolatileKey "volatile-key" Error
    ClockWatermark "clock-watermark" Warning
    UncalledIsIncremental "uncalled-is-incremental" Error
    NarrowKey "narrow-key" Error
    UnboundedBatch "unbounded-batch" Error
    SharedWatermark "shared-watermark" Warning
    ClockWindow "clock-window" Warning
    UnstableChoice "unstable-choice" Warning
    FutureWatermark "future-watermark" Warning
    MissedUpdates "missed-updates" Note
    MissedDeletes "missed-deletes" Note
}

impl Rule {
    pub fn named(name: &str) -> Result<Self> {
        let found = Self::ALL.iter().copied().find(|rule| rule.name().eq_ignore_ascii_case(name.trim()));
        found.ok_or_else(|| Error::unknown("rule", name, &Self::ALL.iter().map(|rule| rule.name()).collect::<Vec<_>>()))
    }

    /// The first paragraph of its page.
    pub fn summary(self) -> &'static str {
        self.page().lines().find(|line| !line.is_empty() && !line.starts_with('#')).unwrap_or_default()
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.pad(self.name())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RuleSet(u32);

impl RuleSet {
    pub const ALL: Self = Self(u32::MAX);

    pub fn named(names: &[String]) -> Result<Self> {
        names.iter().try_fold(Self(0), |set, name| Ok(Self(set.0 | 1 << Rule::named(name)? as u32)))
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    pub fn contains(self, rule: Rule) -> bool {
        self.0 & 1 << rule as u32 != 0
    }
}
