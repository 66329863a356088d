//! A file's change as one run of whole lines, which is what a forge or an editor can apply with one click.

use super::Change;
use crate::source::{BOM, SourceRange};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Replacement {
    /// The first and the last line that it replaces, from 1.
    pub first_line: usize,
    pub last_line: usize,
    /// Those lines, without a byte order mark or a last line break that the new text has too.
    pub range: SourceRange,
    pub text: String,
}

impl Change {
    pub fn replacement(&self) -> Replacement {
        Replacement::between(&self.before.text, &self.after)
    }
}

impl Replacement {
    fn between(before: &str, after: &str) -> Self {
        let [old, new] = [before, after].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
        let shortest = old.len().min(new.len());
        let mut above = old.iter().zip(&new).take_while(|(a, b)| a == b).count();
        let same_below = old.iter().rev().zip(new.iter().rev()).take_while(|(a, b)| a == b);
        let mut below = same_below.take(shortest - above).count();
        // Lines that are only added or only removed take a neighbour with them.
        match (above + below == shortest, above) {
            (true, 0) => below = below.saturating_sub(1),
            (true, _) => above -= 1,
            _ => {}
        }
        let length = |lines: &[&str]| lines.iter().map(|line| line.len()).sum::<usize>();
        let (mut start, mut tail) = (length(&old[..above]), length(&old[old.len() - below..]));
        if start == 0 && before.starts_with(BOM) && after.starts_with(BOM) {
            start = BOM.len_utf8();
        }
        let ends_both = |end: &&str| [before, after].iter().all(|text| text[start..text.len() - tail].ends_with(*end));
        tail += ["\r\n", "\n"].into_iter().find(ends_both).map_or(0, str::len);
        Self {
            first_line: above + 1,
            last_line: (old.len() - below).max(above + 1),
            range: SourceRange::new(start, before.len() - tail),
            text: after[start..after.len() - tail].to_owned(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    #[test]
    fn added_lines_take_the_line_above() {
        let Replacement { first_line, last_line, text, .. } = Replacement::between("a\nb\nc\n", "a\nb\nx\nc\n");
        assert_eq!((first_line, last_line, text.as_str()), (2, 2, "b\nx"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: proptest::test_runner::RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_makes_the_new_text(before in "\u{feff}?(a|é|\n|\r\n){0,8}", after in "\u{feff}?(a|é|\n|\r\n){0,8}") {
            let Replacement { range, text, .. } = Replacement::between(&before, &after);
            prop_assert_eq!(format!("{}{text}{}", &before[..range.start], &before[range.end..]), after);
        }
    }
}
