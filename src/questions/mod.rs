//! The questions that unsafe fixes depend on. An answer is a setting, which is recorded in the model's `meta`.

mod record;

pub use record::record;

use crate::plan::{Cause, Grade, Rule};
use crate::project::Assertion;
use crate::run::{ModelReport, Report, Reported};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting {
    /// Yes releases the fix.
    Fact(Assertion),
    OrderBy,
}

impl Setting {
    pub fn key(self) -> &'static str {
        match self {
            Self::Fact(assertion) => assertion.key(),
            Self::OrderBy => "order_by",
        }
    }

    /// The one that would release a finding's fix.
    fn releasing(finding: &Reported) -> Option<Self> {
        let hold = finding.hold.as_ref().filter(|_| finding.grade == Grade::Unsafe)?;
        Some(Self::Fact(match hold.cause {
            Cause::NoOrder | Cause::NoTieBreak => return Some(Self::OrderBy),
            Cause::Appends | Cause::MergeMisses => Assertion::RereadsReplace,
            Cause::NotGrain => Assertion::KeyIsGrain,
            Cause::NotTime => Assertion::WatermarkIsTime,
            Cause::CutsGroups | Cause::ReadsItself | Cause::SideEffect | Cause::ModesDiffer => {
                Assertion::WindowHoldsGroups
            }
            Cause::Stamped | Cause::Unpredictable | Cause::History => Assertion::RereadIsHarmless,
            Cause::NullKey => Assertion::KeysNotNull,
            Cause::Costly if finding.rule == Rule::NullableKey => Assertion::KeysNotNull,
            _ => return None,
        }))
    }

    /// Models share an answer where they share these words, so the words name what the answer is about.
    fn question(self, model: &ModelReport, reason: &str) -> String {
        let key = model.unique_key.join(", ");
        match self {
            Self::OrderBy => format!("Which columns tell the latest row of one `{key}`?"),
            Self::Fact(Assertion::KeyIsGrain) => format!("Should the table have just one row for each `{key}`?"),
            Self::Fact(Assertion::KeysNotNull) => format!("Does every row have a value, and never NULL, in `{key}`?"),
            Self::Fact(Assertion::WatermarkIsTime) => {
                format!("Is the watermark a date or a timestamp, though {reason}?")
            }
            Self::Fact(Assertion::RereadsReplace) => {
                format!("Does a row that is read again replace its copy, though {reason}?")
            }
            Self::Fact(Assertion::WindowHoldsGroups) => {
                format!("Is the result right when a run reads only the last few days, though {reason}?")
            }
            Self::Fact(Assertion::RereadIsHarmless) => format!("May a row be loaded again, though {reason}?"),
        }
    }
}

pub struct Question<'r> {
    pub setting: Setting,
    pub text: String,
    /// Each with the finding whose fix waits for the answer.
    pub models: Vec<(&'r ModelReport, &'r Reported)>,
}

/// The file of each model, with the settings that it has been asked about.
pub type Asked = BTreeSet<(PathBuf, Setting)>;

/// One question for each model at most, since its answer may settle the others. The worst and most shared come first.
pub fn questions<'r>(report: &'r Report, asked: &Asked) -> Vec<Question<'r>> {
    let mut shared = BTreeMap::<(Setting, String), Vec<_>>::new();
    for model in &report.models {
        let open = model.left().filter_map(|finding| Some((finding, Setting::releasing(finding)?)));
        let open = open.filter(|(_, setting)| !asked.contains(&(model.source.path.clone(), *setting)));
        if let Some((finding, setting)) = open.min_by_key(|(finding, setting)| (finding.severity, *setting)) {
            let text = setting.question(model, finding.hold.as_ref().map_or("", |hold| &hold.reason));
            shared.entry((setting, text)).or_default().push((model, finding));
        }
    }
    let mut all =
        Vec::from_iter(shared.into_iter().map(|((setting, text), models)| Question { setting, text, models }));
    all.sort_by_key(|question| {
        (question.models.iter().map(|(_, finding)| finding.severity).min(), std::cmp::Reverse(question.models.len()))
    });
    all
}
