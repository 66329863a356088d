//! Files as their authors saved them, and positions in them.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// A text file, byte for byte.
#[derive(Debug)]
pub struct SourceFile {
    pub path: PathBuf,
    pub text: String,
}

impl SourceFile {
    /// Reads a UTF-8 file of at most `limit` bytes. The error is the cause alone.
    pub fn read(path: &Path, limit: u64) -> Result<Self, String> {
        let read = || {
            let file = std::fs::File::open(path)?;
            let size = file.metadata()?.len();
            if size > limit {
                return Err(std::io::Error::other(format!("the file is larger than the limit of {} MB", limit >> 20)));
            }
            let mut text = String::with_capacity(size as usize);
            file.take(size).read_to_string(&mut text)?;
            Ok(Self { path: path.to_owned(), text })
        };
        read().map_err(|error| match error.kind() {
            std::io::ErrorKind::InvalidData => "the file is not UTF-8".to_owned(),
            _ => error.to_string(),
        })
    }
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension().is_some_and(|found| extensions.iter().any(|extension| found.eq_ignore_ascii_case(extension)))
}

/// What dbt 1.12 can be set to take after `.sql`.
const JINJA_EXTENSIONS: [&str; 3] = ["j2", "jinja", "jinja2"];

/// `orders.sql` for `orders.sql.j2`, and any other name as it is.
pub fn without_jinja_extension(path: &Path) -> &Path {
    let inner = path.file_stem().map(Path::new).filter(|_| has_extension(path, &JINJA_EXTENSIONS));
    inner.filter(|inner| has_extension(inner, &["sql"])).unwrap_or(path)
}

pub fn is_sql(path: &Path) -> bool {
    has_extension(without_jinja_extension(path), &["sql"])
}

/// A path from `base`, with `/` between its parts.
pub fn relative(path: &Path, base: &Path) -> String {
    let shared = path.components().zip(base.components()).take_while(|(a, b)| a == b).count();
    let up = base.components().skip(shared).map(|_| "..".into());
    let parts: Vec<_> =
        up.chain(path.components().skip(shared).map(|part| part.as_os_str().to_string_lossy())).collect();
    if parts.is_empty() { ".".to_owned() } else { parts.join("/") }
}

/// The file that a path leads to. One that does not exist is its own.
pub fn real_path(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}

/// A path as the user sees it: from the working directory.
pub fn shown(path: &Path) -> String {
    static HERE: LazyLock<PathBuf> = LazyLock::new(|| Path::new(".").canonicalize().unwrap_or_default());
    if path.is_absolute() { relative(path, &HERE) } else { path.display().to_string() }
}

/// Bytes of a [`SourceFile`]. Bytes of evaluated SQL are a [`crate::sql::Span`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct SourceRange {
    pub start: usize,
    pub end: usize,
}

impl SourceRange {
    pub fn new(start: usize, end: usize) -> Self {
        Self { start, end }
    }

    pub fn empty(at: usize) -> Self {
        Self { start: at, end: at }
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// Whether `at` lies strictly between the two ends.
    pub fn surrounds(self, at: usize) -> bool {
        self.start < at && at < self.end
    }

    pub fn of(self, text: &str) -> &str {
        text.get(self.start..self.end).unwrap_or_default()
    }
}

/// The line and the column, in characters, of a byte offset. Both start at 1.
pub fn line_and_column(text: &str, offset: usize) -> (usize, usize) {
    let before = &text[..text.floor_char_boundary(offset)];
    let line = memchr::memchr_iter(b'\n', before.as_bytes()).count() + 1;
    (line, before[line_start(text, before.len())..].trim_start_matches(BOM).chars().count() + 1)
}

pub fn line_start(text: &str, offset: usize) -> usize {
    memchr::memrchr(b'\n', &text.as_bytes()[..offset]).map_or(0, |at| at + 1)
}

/// The end of the line at `offset`, before its line break.
pub fn line_end(text: &str, offset: usize) -> usize {
    text[offset..].find(['\r', '\n']).map_or(text.len(), |length| offset + length)
}

/// Whether `word` occurs in `text` with no letter, digit or underscore next to it.
pub fn has_word(text: &str, word: &str) -> bool {
    word_finder(word)(text)
}

/// The same, for many texts.
pub fn word_finder(word: &str) -> impl Fn(&str) -> bool {
    let (finder, is_word) = (memchr::memmem::Finder::new(word), |c: char| c.is_alphanumeric() || c == '_');
    move |text| {
        let mut places = finder.find_iter(text.as_bytes());
        places.any(|at| !text[..at].ends_with(is_word) && !text[at + word.len()..].starts_with(is_word))
    }
}

pub const BOM: char = '\u{feff}';
