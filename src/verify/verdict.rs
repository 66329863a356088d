//! Turns what the checks measured into verdicts.

use super::dbt::Results;
use super::nodes::{Scratch, Version};
use crate::analysis::is_arrival_time;
use crate::plan::Cause;
use crate::project::Lookback;
use crate::report::count;
use crate::run::{ModelReport, Trial};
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

/// What the macros in `transforms/verify/comparing.sql` print. Each gives some of it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Measured {
    rows: usize,
    delays: Vec<Delay>,
    extra: usize,
    missing: usize,
    nulls: usize,
    dropped: usize,
    columns: Vec<String>,
    samples: Vec<Vec<serde_json::Value>>,
    has_cut: bool,
    late: usize,
    is_time: bool,
}

#[derive(Deserialize)]
struct Delay {
    column: String,
    minutes: i64,
    beyond: usize,
}

struct Judge<'j> {
    scratch: &'j Scratch,
    results: &'j Results,
}

fn outcome(check: Check, verdict: Verdict, detail: impl Into<Option<String>>) -> Outcome {
    Outcome { check, verdict, detail: detail.into(), keys: Vec::new() }
}

fn checks_of(version: Version) -> impl Iterator<Item = Check> {
    Check::ALL.into_iter().filter(move |check| version == Version::Fixed || !check.is_of_fix())
}

pub fn judge((model, scratch): (&ModelReport, &Result<Scratch, String>), results: &Results) -> Verified {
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
    let (judge, trial) = match (scratch, &model.trial) {
        (Ok(scratch), Some(trial)) => (Judge { scratch, results }, trial),
        (scratch, _) => return Verified { checks: skip_all(scratch.as_ref().err().map_or("", |r| r)), ..verified },
    };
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
    verified.stamps = trial.stamps().iter().map(ToString::to_string).collect();
    verified.advice = judge.releases(model, trial, full.rows).into_iter().chain(lateness(&full, trial)).collect();
    verified
}

impl Judge<'_> {
    fn error(&self, version: Version, role: &str, stage: u8) -> Option<String> {
        self.results.get(&(self.scratch.name(version, role), stage))?.clone().err()
    }

    fn measured(&self, version: Version, role: &str) -> Result<Measured, String> {
        let result = self.results.get(&(self.scratch.name(version, &format!("check_{role}")), 2));
        let printed = result.cloned().unwrap_or_else(|| Err("dbt did not run the comparison".to_owned()))?;
        serde_json::from_str(&printed).map_err(|error| format!("the comparison's result is unreadable: {error}"))
    }

    fn full_refresh(&self, version: Version) -> Result<Measured, String> {
        let error = self.error(version, "rerun", 1).or_else(|| self.error(version, "full", 1));
        error.map_or_else(|| self.measured(version, "full"), Err)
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
        let key = |values: &Vec<_>| measured.columns.iter().cloned().zip(values.iter().cloned()).collect();
        let keys = measured.samples.iter().map(key).filter(|key: &serde_json::Map<_, _>| !key.is_empty()).collect();
        Ok(Outcome { keys, ..outcome(check, Verdict::Failed, harm) })
    }

    /// What to write down so that a fix which rests on an unknown fact becomes safe, where the data bears the fact out.
    fn releases(&self, model: &ModelReport, trial: &Trial, rows: usize) -> Vec<String> {
        let holds = model.findings.iter().filter_map(|finding| finding.hold.as_ref().filter(|hold| hold.is_doubt));
        let mut causes: Vec<Cause> = holds.map(|hold| hold.cause).collect();
        causes.sort();
        causes.dedup();
        let [key, replay] = ["key", "replay"].map(|role| self.measured(Version::Original, role).ok());
        let (parts, rows) = (model.unique_key.join("`, `"), count(rows, "row"));
        let is_single = model.unique_key.len() == 1;
        let release = |cause: Cause| match (cause, &key, &replay) {
            (Cause::NotGrain, Some(key), _) if key.extra == 0 && (is_single || key.nulls == 0) => Some(format!(
                "`{parts}` is unique in {rows}; this releases the fix: {}",
                if is_single { "data_tests: [unique]" } else { "meta: {dbt_idem: {key_is_grain: true}}" }
            )),
            (Cause::NullKey | Cause::Costly | Cause::NewColumn, Some(key), _)
                if key.nulls == 0 && !trial.facts.matches_nulls =>
            {
                Some(format!("`{parts}` is never NULL in {rows}; this on each column says so: data_tests: [not_null]"))
            }
            (Cause::NotTime, _, Some(replay)) if replay.is_time => Some(
                "the watermark is a time; this releases the fix: meta: {dbt_idem: {watermark_is_time: true}}"
                    .to_owned(),
            ),
            _ => None,
        };
        let mut releases: Vec<String> = causes.into_iter().filter_map(release).collect();
        releases.dedup();
        releases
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

/// How late rows really come, by a loader's timestamp, and the window that covers them.
fn lateness(full: &Measured, trial: &Trial) -> Option<String> {
    let Delay { column, minutes, beyond } = full.delays.iter().find(|delay| is_arrival_time(&delay.column))?;
    let (size, unit) = if *minutes < 24 * 60 { (60, "hours") } else { (24 * 60, "days") };
    let covering: Lookback = format!("{} {unit}", (*minutes).max(0) / size + 1).parse().ok()?;
    let window = trial.lateness().and_then(|minutes| format!("{minutes} minutes").parse::<Lookback>().ok());
    let beyond = window.map_or(String::new(), |window| format!(", and {beyond} of {} later than {window}", full.rows));
    Some(format!(
        "by `{column}`, all rows come less than {covering} late{beyond}; \
         this covers them: meta: {{dbt_idem: {{lookback: '{covering}'}}}}"
    ))
}
