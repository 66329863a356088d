//! Identifiers.

use compact_str::CompactString;
use std::fmt;
use std::ops::Deref;

/// An identifier without its quotes, in lower case. Names that differ only in case count as one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Name(CompactString);

impl Name {
    pub fn new(written: &str) -> Self {
        let bare = match written.as_bytes() {
            [b'"' | b'`' | b'[' | b'\'', .., b'"' | b'`' | b']' | b'\''] => &written[1..written.len() - 1],
            _ => written,
        };
        if !bare.is_ascii() {
            return Self(bare.to_lowercase().into());
        }
        let mut name = CompactString::new(bare);
        name.make_ascii_lowercase();
        Self(name)
    }

    /// Its parts between underscores.
    pub fn words(&self) -> impl DoubleEndedIterator<Item = &str> {
        self.0.split(['_', '.', ' ']).filter(|word| !word.is_empty())
    }
}

impl Deref for Name {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}
