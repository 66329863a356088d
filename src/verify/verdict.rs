//! Turns what the checks measured into verdicts.

use super::advice;
use super::nodes::{Scratch, Version};
use crate::dbt::{Disclosure, Failure, Results};
use crate::report::count;
use crate::run::ModelReport;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Check {
    Key,
    Rerun,
    Replay,
    Empty,
    KeepsRows,
    Takeover,
}

impl Check {
    pub const ALL: [Self; 6] = [Self::Key, Self::Rerun, Self::Replay, Self::Empty, Self::KeepsRows, Self::Takeover];

    /// The name of its node, and of its table if it has one.
    pub fn name(self) -> &'static str {
        ["key", "rerun", "replay", "empty", "keeps_rows", "takeover"][self as usize]
    }

    pub fn is_of_fix(self) -> bool {
        matches!(self, Self::KeepsRows | Self::Takeover)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Passed,
    Failed,
    Skipped,
}

#[derive(Debug, Serialize)]
pub struct Outcome {
    pub check: Check,
    pub verdict: Verdict,
    /// What differs, why it was skipped, or what a pass does not show.
    pub detail: Option<String>,
    /// A few of the differing keys, each as columns and their values.
    pub keys: Vec<serde_json::Map<String, serde_json::Value>>,
}

#[derive(Debug, Serialize)]
pub struct Verified {
    pub name: String,
    pub path: String,
    /// Of a full refresh.
    pub rows: Option<usize>,
    /// Why it does not build.
    pub error: Option<String>,
    pub checks: Vec<Outcome>,
    /// The checks of the fixed model.
    pub fixed: Option<Vec<Outcome>>,
    /// Left out of comparisons with a full refresh.
    pub stamps: Vec<String>,
    /// What the data settles.
    pub advice: Vec<String>,
}

impl Verified {
    /// The checks of the model as it would be merged.
    pub fn last_checks(&self) -> &[Outcome] {
        self.fixed.as_ref().unwrap_or(&self.checks)
    }

    pub fn has(&self, verdict: Verdict) -> bool {
        self.last_checks().iter().any(|outcome| outcome.verdict == verdict)
    }
}

/// What the macros in `transforms/verify/comparing.sql` say. Each gives some of it.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Measured {
    pub rows: usize,
    pub delay: Option<advice::Delay>,
    pub extra: usize,
    missing: usize,
    pub nulls: usize,
    pub differing: Vec<String>,
    dropped: usize,
    columns: Vec<String>,
    samples: Vec<Vec<Option<String>>>,
    has_cut: bool,
    late: usize,
    pub is_time: bool,
}

struct Judge<'j> {
    scratch: &'j Scratch,
    /// Of the first run and of the second.
    results: &'j [Results; 2],
    disclosure: &'j Disclosure,
}

fn outcome(check: Check, verdict: Verdict, detail: impl Into<Option<String>>) -> Outcome {
    Outcome { check, verdict, detail: detail.into(), keys: Vec::new() }
}

fn checks_of(version: Version) -> impl Iterator<Item = Check> {
    Check::ALL.into_iter().filter(move |check| version == Version::Fixed || !check.is_of_fix())
}

pub fn judge(
    (model, scratch): (&ModelReport, &Result<Scratch, String>),
    results: &[Results; 2],
    disclosure: &Disclosure,
) -> Verified {
    let skip_all = |reason: &str| {
        checks_of(Version::Original).map(|check| outcome(check, Verdict::Skipped, reason.to_owned())).collect()
    };
    let mut verified = Verified {
        name: model.name.clone(),
        path: crate::source::shown(&model.source.path),
        rows: None,
        error: None,
        checks: Vec::new(),
        fixed: None,
        stamps: Vec::new(),
        advice: Vec::new(),
    };
    let judge = match scratch {
        Ok(scratch) => Judge { scratch, results, disclosure },
        Err(reason) => return Verified { checks: skip_all(reason), ..verified },
    };
    if let Some(reason) = judge.refusal() {
        return Verified { checks: skip_all(reason), ..verified };
    }
    let full = match judge.full_refresh(Version::Original) {
        Ok(full) => full,
        Err(error) => return Verified { checks: skip_all("it does not build"), error: Some(error), ..verified },
    };
    verified.rows = Some(full.rows);
    if full.rows == 0 {
        return Verified { checks: skip_all("a full refresh gives no rows"), ..verified };
    }
    verified.checks = judge.outcomes(Version::Original);
    verified.fixed = judge.scratch.has(Version::Fixed).then(|| judge.outcomes(Version::Fixed));
    let traits = &judge.scratch.traits;
    verified.stamps = traits.stamps.clone();
    let [key, replay] = ["key", "replay"].map(|role| judge.measured(Version::Original, role).ok());
    let is_time = replay.map_or(full.is_time, |replay| replay.is_time);
    verified.advice = advice::releases(model, traits, full.rows, key.as_ref(), is_time);
    verified.advice.extend(advice::lateness(&full, traits));
    verified
}

impl Judge<'_> {
    /// Why the guard stopped one of the model's nodes.
    fn refusal(&self) -> Option<&str> {
        let failures = |name| self.results.iter().filter_map(move |results| results.failures.get(name));
        self.scratch.nodes.iter().flat_map(|node| failures(&node.name)).find_map(|failure| match failure {
            Failure::Refused(reason) => Some(&**reason),
            Failure::Error(_) => None,
        })
    }

    fn error(&self, version: Version, role: &str, stage: usize) -> Option<String> {
        let (Failure::Error(cause) | Failure::Refused(cause)) =
            self.results[stage - 1].failures.get(&self.scratch.name(version, role))?;
        Some(cause.clone())
    }

    fn measured(&self, version: Version, role: &str) -> Result<Measured, String> {
        let role = format!("check_{role}");
        let failed = || self.error(version, &role, 2).unwrap_or_else(|| "dbt did not run the comparison".to_owned());
        let said = self.results[1].said(&self.scratch.name(version, &role), "result").next().ok_or_else(failed)?;
        Measured::deserialize(said).map_err(|_| "the comparison's result is unreadable".to_owned())
    }

    fn full_refresh(&self, version: Version) -> Result<Measured, String> {
        self.error(version, "full", 1).map_or_else(|| self.measured(version, "full"), Err)
    }

    fn outcomes(&self, version: Version) -> Vec<Outcome> {
        let unbuilt = |error: String, check| match check {
            Check::KeepsRows => outcome(check, Verdict::Failed, format!("the fixed model does not build: {error}")),
            _ => outcome(check, Verdict::Skipped, "the fixed model does not build".to_owned()),
        };
        let one = |check| match self.full_refresh(version) {
            Ok(_) => self.outcome(version, check).unwrap_or_else(|reason| outcome(check, Verdict::Skipped, reason)),
            Err(error) => unbuilt(error, check),
        };
        checks_of(version).map(one).collect()
    }

    /// The error is why the check could not be made.
    fn outcome(&self, version: Version, check: Check) -> Result<Outcome, String> {
        if let Some((_, reason)) = self.scratch.skipped.iter().find(|(skipped, _)| *skipped == check) {
            return Err(reason.clone());
        }
        let withheld = ["marks", "held"].into_iter().filter(|_| check == Check::Replay);
        let mut setup = withheld.map(|role| (Version::Original, role)).chain([(version, check.name())]);
        if let Some(error) = setup.find_map(|(version, role)| self.error(version, role, 1)) {
            return Err(format!("its scratch table could not be set up: {error}"));
        }
        if let Some(error) = self.error(version, check.name(), 2) {
            return Ok(outcome(check, Verdict::Failed, format!("the run fails: {error}")));
        }
        let measured = self.measured(version, check.name())?;
        if check == Check::Replay && !measured.has_cut {
            return Err("its input has no earlier watermark to start from".to_owned());
        }
        let Some(harm) = harm(check, &measured) else {
            let remark = match check {
                Check::Replay if measured.late == 0 => Some("with new rows only; none could be made late".to_owned()),
                Check::KeepsRows if measured.dropped > 0 => {
                    Some(format!("less {}", count(measured.dropped, "duplicate")))
                }
                _ => None,
            };
            return Ok(outcome(check, Verdict::Passed, remark));
        };
        let shown =
            |value: &Option<String>| value.as_deref().map(|text| self.disclosure.without_environment(text)).into();
        let key = |values: &Vec<_>| measured.columns.iter().cloned().zip(values.iter().map(shown)).collect();
        let samples = measured.samples.iter().filter(|_| self.scratch.shows_keys);
        let keys = samples.map(key).filter(|key: &serde_json::Map<_, _>| !key.is_empty()).collect();
        Ok(Outcome { keys, ..outcome(check, Verdict::Failed, harm) })
    }
}

fn harm(check: Check, measured: &Measured) -> Option<String> {
    let Measured { extra, missing, nulls, .. } = *measured;
    let (start, phrases) = match check {
        Check::Key => ("a full refresh has", [(extra, "duplicate row", ""), (nulls, "row", " with a NULL key")]),
        Check::Rerun => ("a second run", [(extra, "row", "adds"), (missing, "row", "removes")]),
        Check::Replay => {
            ("after late and new rows, the table", [(missing, "row", "lacks"), (extra, "wrong row", "has")])
        }
        Check::Empty => ("a run on an empty table", [(missing, "row", "leaves out"), (0, "", "")]),
        Check::KeepsRows => ("the fix", [(missing, "row", "loses"), (extra, "row", "adds or changes")]),
        Check::Takeover => ("on the original's table, the fix", [(missing, "row", "lacks"), (extra, "row", "adds")]),
    };
    let phrase = |(number, noun, words): (usize, &str, &str)| match check {
        Check::Key => format!("{}{words}", count(number, noun)),
        _ => format!("{words} {}", count(number, noun)),
    };
    let found: Vec<String> = phrases.into_iter().filter(|(number, ..)| *number > 0).map(phrase).collect();
    (!found.is_empty()).then(|| format!("{start} {}", found.join(" and ")))
}
