//! Shares the fixes out among branches that merge in any order.
//!
//! Callers of an edited macro are one commit. Commits that edit one file differently are one unit, which is never split.
//! An equal edit, such as adding dbt_utils, is made in every batch that needs it, since git merges equal changes.
//! A unit stays on the branch that has claimed it, so that a pull request does not change under its reviewers.

use super::PREFIX;
use super::stamp::digest;
use crate::plan::{Rule, Severity};
use crate::report::capitalised;
use crate::run::{Achievement, Fix, ModelReport, tie};
use crate::source::real_path;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

/// Fixes of different kinds are never in one batch: one alters tables, and another needs hardly any review.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Rekey,
    Floor,
    Plain,
}

impl Kind {
    /// Of the name of its branches.
    fn ending(self) -> &'static str {
        match self {
            Self::Rekey => ".rekey",
            Self::Floor => ".floor",
            Self::Plain => "",
        }
    }

    fn of_branch(branch: &str) -> Self {
        [Self::Rekey, Self::Floor].into_iter().find(|kind| branch.ends_with(kind.ending())).unwrap_or(Self::Plain)
    }

    fn of(unit: &[Step]) -> Self {
        let mut models = unit.iter().flatten();
        match () {
            () if models.clone().any(|model| model.fix.is_rekeyed) => Self::Rekey,
            () if models.all(|model| model.report.achievement() == Some(Achievement::FloorOnly)) => Self::Floor,
            () => Self::Plain,
        }
    }
}

const LONGEST_SLUG: usize = 60;

/// A model that has a fix.
pub struct Fixable<'r> {
    pub report: &'r ModelReport,
    pub fix: &'r Fix,
    /// As git names it.
    pub path: String,
    /// Its folder, owner or the like.
    pub group: String,
}

/// The models of one commit.
pub type Step<'f> = Vec<&'f Fixable<'f>>;

pub struct Batch<'f> {
    pub branch: String,
    pub steps: Vec<Step<'f>>,
}

/// The models that a branch has already, as digests of their paths.
pub struct Claim {
    pub models: FxHashSet<String>,
    /// The branch is not to be changed.
    pub is_final: bool,
}

impl<'f> Batch<'f> {
    pub fn models(&self) -> impl Iterator<Item = &'f Fixable<'f>> {
        self.steps.iter().flatten().copied()
    }

    /// What it does for most of its models, the worst first. It has no count, since a title is never updated.
    pub fn title(&self) -> String {
        let mut counts = BTreeMap::<(Severity, Rule), usize>::new();
        for finding in self.models().flat_map(|model| model.report.fixed()) {
            *counts.entry((finding.severity, finding.rule)).or_default() += 1;
        }
        let mut rules = Vec::from_iter(counts);
        rules.sort_by_key(|((severity, _), models)| (*severity, std::cmp::Reverse(*models)));
        let only_notes = rules.iter().all(|((severity, _), _)| *severity == Severity::Note);
        let told = rules.iter().filter(|((severity, _), _)| only_notes || *severity != Severity::Note);
        let mut deeds: Vec<String> = told.map(|((_, rule), _)| deed(*rule)).collect();
        deeds.dedup();
        deeds.truncate(2);
        let name = self.branch.strip_prefix(PREFIX).unwrap_or(&self.branch);
        let name = name.trim_end_matches(Kind::of_branch(name).ending());
        format!("{} in {name}", capitalised(&deeds.join(" and ")))
    }
}

fn deed(rule: Rule) -> String {
    match rule {
        Rule::MissingDedup => "keep one row of each key".to_owned(),
        Rule::MissingLookback => "load late rows".to_owned(),
        Rule::NullableKey => "match rows with a NULL in the key".to_owned(),
        Rule::EmptyTarget => "let runs fill empty tables".to_owned(),
        Rule::PartialAggregate => "aggregate whole groups".to_owned(),
        Rule::PartialPartition => "overwrite whole partitions".to_owned(),
        Rule::UncalledIsIncremental => "call is_incremental()".to_owned(),
        Rule::ClockWindow => "catch up after a pause".to_owned(),
        Rule::ClockWatermark => "follow the rows' own time".to_owned(),
        Rule::SharedWatermark => "give each feed its own maximum".to_owned(),
        Rule::NarrowKey => "make the key tell rows apart".to_owned(),
        other => format!("fix {other}"),
    }
}

/// The worst that is fixed.
fn severity(steps: &[Step]) -> Option<Severity> {
    steps.iter().flatten().flat_map(|model| model.report.fixed()).map(|finding| finding.severity).min()
}

/// Those that fix errors come first, and take the first batches of their group.
pub fn batches<'f>(models: &'f [Fixable<'f>], claims: &BTreeMap<String, Claim>, most: usize) -> Vec<Batch<'f>> {
    let mut placed = BTreeMap::<String, Vec<Step>>::new();
    let mut unclaimed = Vec::new();
    // A floor that is under review with other fixes stays there.
    let fits = |branch: Kind, unit: Kind| branch == unit || (branch, unit) == (Kind::Plain, Kind::Floor);
    for unit in units(models) {
        let digests: Vec<String> = unit.iter().flatten().map(|model| digest(&model.path)).collect();
        let holds = |(branch, claim): &(&String, &Claim)| {
            digests.iter().any(|model| claim.models.contains(model))
                && (claim.is_final || fits(Kind::of_branch(branch), Kind::of(&unit)))
        };
        match claims.iter().filter(holds).min_by_key(|(_, claim)| !claim.is_final) {
            Some((branch, _)) => placed.entry(branch.clone()).or_default().extend(unit),
            None => unclaimed.push(unit),
        }
    }
    unclaimed.sort_by_key(|unit| severity(unit));
    for unit in unclaimed {
        let size = |steps: &[Step]| steps.iter().map(Vec::len).sum::<usize>();
        let has_room = |branch: &String| {
            claims.get(branch).is_none_or(|claim| !claim.is_final)
                && placed.get(branch).is_none_or(|steps| size(steps) + size(&unit) <= most)
        };
        let first = format!("{PREFIX}{}{}", slug(&unit[0][0].group), Kind::of(&unit).ending());
        let branch = std::iter::successors(Some(first), |branch| Some(next_branch(branch))).find(has_room);
        placed.entry(branch.unwrap_or_default()).or_default().extend(unit);
    }
    for steps in placed.values_mut() {
        steps.sort_by_key(|step| (severity(std::slice::from_ref(step)), &step[0].path));
    }
    let mut all: Vec<Batch> = placed.into_iter().map(|(branch, steps)| Batch { branch, steps }).collect();
    all.sort_by_key(|batch| severity(&batch.steps));
    all
}

/// `marts`, `marts.2`, `marts.3`. No slug has a dot.
pub fn next_branch(branch: &str) -> String {
    let end = Kind::of_branch(branch).ending();
    let name = branch.strip_suffix(end).unwrap_or(branch);
    let numbered = name.rsplit_once('.').and_then(|(name, number)| Some((name, number.parse::<u32>().ok()?)));
    let (name, number) = numbered.unwrap_or((name, 1));
    format!("{name}.{}{end}", u64::from(number) + 1)
}

/// Any text as a part of a branch's name that every shell, URL and file system takes.
fn slug(text: &str) -> String {
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let slug = words.collect::<Vec<_>>().join("-").to_ascii_lowercase();
    match slug.len() {
        1..=LONGEST_SLUG if text.is_ascii() => slug,
        0 => digest(text),
        length => format!("{}-{}", &slug[..length.min(LONGEST_SLUG - 11)], digest(text)),
    }
}

fn units<'f>(models: &'f [Fixable<'f>]) -> Vec<Vec<Step<'f>>> {
    let steps = tie(models.iter().collect(), |model| model.report.edited_macros());
    // By real path, since two models may be links to one file.
    let (mut first_edits, mut contested) = (FxHashMap::default(), FxHashSet::default());
    for file in models.iter().flat_map(|model| &model.fix.files) {
        if *first_edits.entry(real_path(&file.file.path)).or_insert(&file.edits) != &file.edits {
            contested.insert(real_path(&file.file.path));
        }
    }
    tie(steps, |step| {
        let files = step.iter().flat_map(|model| &model.fix.files);
        files.map(|file| real_path(&file.file.path)).filter(|path| contested.contains(path)).collect()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_text_gives_a_valid_branch() {
        for text in ["", "..", "-rf", "a.lock", "@{x}", "売上", "a b/~^:?*[\\", &"long/".repeat(99)] {
            let branch = format!("refs/heads/{PREFIX}{}", slug(text));
            assert!(git2::Reference::is_valid_name(&branch) && branch.len() < 120, "{branch}");
        }
        assert_ne!(slug("売上"), slug("在庫"));
        assert_eq!(next_branch(&next_branch("dbt-idem/v-2.rekey")), "dbt-idem/v-2.3.rekey");
    }
}
