//! Fixes that are made together or not at all.

use super::{ModelReport, Report};
use crate::jinja::FileId;
use crate::plan::Cause;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::path::Path;

/// Groups the items that share a key, directly or through others, and keeps their order.
pub fn tie<T, K: Hash + Eq>(items: Vec<T>, keys: impl Fn(&T) -> Vec<K>) -> Vec<Vec<T>> {
    let mut leaders: Vec<usize> = (0..items.len()).collect();
    let mut first_with = FxHashMap::default();
    for (place, item) in items.iter().enumerate() {
        for key in keys(item) {
            let (a, b) = (leaders[*first_with.entry(key).or_insert(place)], leaders[place]);
            leaders[..=place].iter_mut().filter(|leader| **leader == a.max(b)).for_each(|leader| *leader = a.min(b));
        }
    }
    let mut groups = BTreeMap::<usize, Vec<T>>::new();
    items.into_iter().zip(leaders).for_each(|(item, leader)| groups.entry(leader).or_default().push(item));
    groups.into_values().collect()
}

impl Report {
    /// Drops each fix that there is a reason against, with those that go with it.
    pub(super) fn hold_back_tied(&mut self, cause: Cause, mut reason: impl FnMut(&ModelReport) -> Option<String>) {
        let models = &mut self.models;
        for tied in tie(Vec::from_iter(0..models.len()), |place| models[*place].edited_macros()) {
            let reasons: Vec<String> = tied.iter().filter_map(|place| reason(&models[*place])).collect();
            if let Some(first) = reasons.first() {
                tied.iter().for_each(|place| models[*place].hold_back(cause, first));
            }
        }
    }
}

impl ModelReport {
    /// The macros that its fix edits, as keys for [`tie`].
    pub fn edited_macros(&self) -> Vec<(&Path, (FileId, usize))> {
        self.fix.iter().flat_map(|fix| &fix.macros).map(|edited| (&*self.project, *edited)).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ties_are_followed_through_other_items() {
        assert_eq!(tie(vec!["a", "x", "b", "ab"], |item| item.chars().collect()), [vec!["a", "b", "ab"], vec!["x"]]);
    }
}
