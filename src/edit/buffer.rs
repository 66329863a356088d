//! Replacements of byte ranges.

use crate::source::SourceRange;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Edit {
    pub range: SourceRange,
    pub text: String,
}

impl Edit {
    pub fn insert(at: usize, text: impl Into<String>) -> Self {
        Self { range: SourceRange::empty(at), text: text.into() }
    }

    /// One edit that makes `new` of `old`.
    pub fn difference(old: &str, new: &str) -> Self {
        let start = old.floor_char_boundary(old.bytes().zip(new.bytes()).take_while(|(a, b)| a == b).count());
        let shared = old[start..]
            .chars()
            .rev()
            .zip(new[start..].chars().rev())
            .take_while(|(a, b)| a == b)
            .map(|(c, _)| c.len_utf8())
            .sum::<usize>();
        Self::replace(SourceRange::new(start, old.len() - shared), &new[start..new.len() - shared])
    }

    /// Whether it changes a byte of the range, or one next to it.
    pub fn touches(&self, range: SourceRange) -> bool {
        self.range.start <= range.end && range.start <= self.range.end
    }

    pub fn replace(range: SourceRange, text: impl Into<String>) -> Self {
        Self { range, text: text.into() }
    }
}

/// Two edits change the same bytes in different ways.
#[derive(Debug, PartialEq, Eq)]
pub struct Conflict;

/// In order, with equal edits made once. Insertions at one place keep the order that they were given in.
pub fn sorted(mut edits: Vec<Edit>) -> Result<Vec<Edit>, Conflict> {
    edits.sort_by_key(|edit| edit.range);
    let mut kept: Vec<Edit> = Vec::with_capacity(edits.len());
    for edit in edits {
        if kept.iter().rev().take_while(|earlier| earlier.range == edit.range).any(|earlier| *earlier == edit) {
            continue;
        }
        if kept.last().is_some_and(|last| last.range.end > edit.range.start) {
            return Err(Conflict);
        }
        kept.push(edit);
    }
    Ok(kept)
}

pub fn apply(text: &str, edits: &[Edit]) -> Result<String, Conflict> {
    apply_within(text, SourceRange::new(0, text.len()), edits)
}

/// The text of `range` with edits that lie inside it.
pub fn apply_within(text: &str, range: SourceRange, edits: &[Edit]) -> Result<String, Conflict> {
    let (mut edited, mut done) = (String::new(), range.start);
    for edit in sorted(edits.to_vec())? {
        edited.push_str(text.get(done..edit.range.start).ok_or(Conflict)?);
        edited.push_str(&edit.text);
        done = edit.range.end;
    }
    edited.push_str(text.get(done..range.end).ok_or(Conflict)?);
    Ok(edited)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_edits_apply_once_and_insertions_keep_their_order() {
        let edits = [
            Edit::insert(1, "x"),
            Edit::replace(SourceRange::new(1, 2), "B"),
            Edit::insert(1, "y"),
            Edit::insert(1, "x"),
        ];
        assert_eq!(apply("abc", &edits), Ok("axyBc".to_owned()));
    }

    #[test]
    fn overlapping_edits_conflict() {
        let edits = [Edit::replace(SourceRange::new(0, 2), "x"), Edit::replace(SourceRange::new(1, 3), "y")];
        assert_eq!(apply("abc", &edits), Err(Conflict));
    }
}
