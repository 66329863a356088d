//! Cuts the source of a template, SQL and Jinja alike, into the pieces between which a line can break.

use crate::jinja::{Tag, TagKind, tags};
use crate::source::{SourceRange, line_end};
use crate::sql::Lexicon;

/// Private-use characters around a remark in new text. It becomes a comment on the line before what follows it.
pub const NOTE: [char; 2] = ['\u{e004}', '\u{e005}'];

/// The start of the hook that a new key gets. It is a string, but all code, so it can be broken as code is.
const OWN_HOOK: &str = "\"{{ backfill_surrogate_key(";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    Word,
    Comma,
    Open,
    Close,
    /// `{{` and `}}`.
    PrintOpen,
    PrintClose,
    /// A whole `{% %}`.
    Statement,
    /// To the end of its line.
    Comment,
    Note,
    Other,
}

#[derive(Clone, Copy, Debug)]
pub struct Atom {
    pub class: Class,
    pub range: SourceRange,
    pub in_jinja: bool,
}

pub fn atoms(text: &str, lexicon: Lexicon) -> Vec<Atom> {
    let mut cutter = Cutter { text, lexicon, tags: tags(text).collect(), atoms: Vec::new() };
    cutter.sql();
    cutter.atoms
}

struct Cutter<'t> {
    text: &'t str,
    lexicon: Lexicon,
    tags: Vec<Tag>,
    atoms: Vec<Atom>,
}

impl Cutter<'_> {
    fn tag_at(&self, at: usize) -> Option<Tag> {
        let is_brace = self.text.as_bytes()[at] == b'{';
        Some(self.tags[is_brace.then(|| self.tags.binary_search_by_key(&at, |tag| tag.range.start))?.ok()?])
    }

    fn push(&mut self, class: Class, start: usize, end: usize, in_jinja: bool) -> usize {
        self.atoms.push(Atom { class, range: SourceRange::new(start, end), in_jinja });
        end
    }

    /// Just past the next `closer`. Unless it starts `in_jinja`, Jinja hides one.
    fn past(&self, mut at: usize, closer: &[u8], escapes: bool, in_jinja: bool) -> usize {
        let bytes = self.text.as_bytes();
        while at < bytes.len() && !bytes[at..].starts_with(closer) {
            let step = 1 + usize::from(escapes && bytes[at] == b'\\');
            at = self.tag_at(at).filter(|_| !in_jinja).map_or(at + step, |tag| tag.range.end);
        }
        (at + closer.len()).min(bytes.len())
    }

    fn sql(&mut self) {
        let (bytes, lexicon, mut at) = (self.text.as_bytes(), self.lexicon, 0);
        while at < bytes.len() {
            if let Some(Tag { kind, range }) = self.tag_at(at) {
                at = match kind {
                    TagKind::Print if range.end >= at + 4 && range.of(self.text).ends_with("}}") => {
                        self.print(range, 2)
                    }
                    TagKind::Statement => self.push(Class::Statement, at, range.end, true),
                    _ => self.push(Class::Other, at, range.end, true),
                };
                continue;
            }
            let is_comment = bytes[at..].starts_with(b"--")
                || lexicon.slash_comments && bytes[at..].starts_with(b"//")
                || lexicon.hash_comments && bytes[at] == b'#';
            let end = match bytes[at..] {
                _ if is_comment => {
                    let end =
                        line_end(self.text, self.text.floor_char_boundary(self.past(at, b"\n", false, false) - 1));
                    at = self.push(Class::Comment, at, end.max(at + 1), false);
                    continue;
                }
                [quote @ (b'\'' | b'"' | b'`'), ..] => self.past(at + 1, &[quote], lexicon.backslash_escapes, false),
                [b'[', ..] if lexicon.bracketed_names => self.past(at + 1, b"]", false, false),
                [b'/', b'*', ..] => self.past(at + 2, b"*/", false, false),
                [b'$', b'$', ..] => self.past(at + 2, b"$$", false, false),
                _ => {
                    at = self.plain(at, false);
                    continue;
                }
            };
            at = self.push(Class::Other, at, end, false);
        }
    }

    /// A `{{ }}` whose delimiters have this length.
    fn print(&mut self, range: SourceRange, delimiter: usize) -> usize {
        let (mut at, end) =
            (self.push(Class::PrintOpen, range.start, range.start + delimiter, true), range.end - delimiter);
        while at < end {
            let quote @ (b'\'' | b'"') = self.text.as_bytes()[at] else {
                at = self.plain(at, true);
                continue;
            };
            let string = SourceRange::new(at, self.past(at + 1, &[quote], true, true).min(end));
            let text = string.of(self.text);
            at = match text.starts_with(OWN_HOOK) && text.ends_with("}}\"") && !text.contains('\\') {
                true => self.print(string, 3),
                false => self.push(Class::Other, at, string.end, true),
            };
        }
        self.push(Class::PrintClose, end, range.end, true)
    }

    /// Whitespace, a word, a note or one other character.
    fn plain(&mut self, at: usize, in_jinja: bool) -> usize {
        let rest = &self.text[at..];
        let is_in_word = |c: char| c.is_alphanumeric() || c == '_';
        let (class, length) = match rest.chars().next().unwrap_or(' ') {
            c if c.is_whitespace() => return at + c.len_utf8(),
            c if is_in_word(c) => (Class::Word, rest.find(|c| !is_in_word(c)).unwrap_or(rest.len())),
            c if c == NOTE[0]
                && let Some(end) = rest.find(NOTE[1]) =>
            {
                (Class::Note, end + NOTE[1].len_utf8())
            }
            '(' | '[' | '{' => (Class::Open, 1),
            ')' | ']' | '}' => (Class::Close, 1),
            ',' => (Class::Comma, 1),
            c => (Class::Other, c.len_utf8()),
        };
        self.push(class, at, at + length, in_jinja)
    }
}
