//! How a file's author writes: case, indentation, commas, quotes, line ends and the length of lines.

use super::atoms::{Atom, Class, atoms};
use crate::source::{BOM, line_start};
use crate::sql::Lexicon;

/// The width of a file that no linter's setting covers is that of its longest line, within these.
const OWN_WIDTH: [usize; 2] = [80, 120];

#[derive(Clone, Debug)]
pub struct Style {
    pub case: Case,
    /// One level.
    pub indent: String,
    /// How far in an AND is, if the first condition stays on the line of its WHERE.
    pub hang: Option<String>,
    /// Nothing if the file does not show it.
    pub indents_ctes: Option<bool>,
    pub leading_commas: bool,
    /// Several columns may share the line of their SELECT.
    pub packs_columns: bool,
    /// Of Jinja strings.
    pub quote: char,
    pub newline: &'static str,
    pub width: usize,
    pub longest: usize,
}

/// What is written in capitals.
#[derive(Clone, Copy, Debug, Default)]
pub struct Case {
    pub keywords: bool,
    pub functions: bool,
    pub names: bool,
}

impl Default for Style {
    fn default() -> Self {
        Self::of("", "", None, Lexicon::default())
    }
}

pub fn newline_of(text: &str) -> &'static str {
    if 2 * text.matches("\r\n").count() > text.matches('\n').count() { "\r\n" } else { "\n" }
}

/// The whitespace that the line at `offset` starts with.
pub fn indentation(text: &str, offset: usize) -> &str {
    let line = text[line_start(text, offset)..].trim_start_matches(BOM);
    &line[..line.len() - line.trim_start_matches([' ', '\t']).len()]
}

/// How wide a text is, with a tab as four spaces.
pub fn columns(text: &str) -> usize {
    text.chars().map(|c| if c == '\t' { 4 } else { 1 }).sum()
}

fn starts_with_word(line: &str, words: &[&str]) -> bool {
    line.split_whitespace().next().is_some_and(|first| words.iter().any(|word| first.eq_ignore_ascii_case(word)))
}

/// The words of a text's SQL.
struct Words<'t> {
    text: &'t str,
    atoms: Vec<Atom>,
}

impl<'t> Words<'t> {
    fn of(text: &'t str, lexicon: Lexicon) -> Self {
        Self { text, atoms: atoms(text, lexicon).into_iter().filter(|atom| !atom.in_jinja).collect() }
    }

    fn is(&self, place: usize, words: &[&str]) -> bool {
        self.atoms
            .get(place)
            .is_some_and(|atom| words.iter().any(|word| atom.range.of(self.text).eq_ignore_ascii_case(word)))
    }

    /// Whether most of the words that `is_wanted` picks by their place are in capitals, if there are any.
    fn are_upper(&self, is_wanted: impl Fn(usize) -> bool) -> Option<bool> {
        let words =
            self.atoms.iter().enumerate().filter(|(place, atom)| atom.class == Class::Word && is_wanted(*place));
        let votes = words.map(|(_, atom)| if atom.range.of(self.text).contains(char::is_lowercase) { -1 } else { 1 });
        votes.reduce(|sum, vote| sum + vote).map(|sum| sum > 0)
    }

    fn case(&self) -> Option<Case> {
        let keywords = self.are_upper(|place| self.is(place, &["select", "from", "where", "and", "as"]))?;
        let is_call = |place: usize| {
            self.is(place + 1, &["("])
                && self.atoms[place].range.end == self.atoms[place + 1].range.start
                && !self.is(place, &["as", "in", "over", "and", "or", "from", "using", "exists", "varchar", "decimal"])
        };
        let is_name = |place: usize| {
            let word = self.atoms[place].range.of(self.text);
            word.contains('_') && !word.to_ascii_lowercase().starts_with("current_") && !is_call(place)
        };
        let functions = self.are_upper(is_call).unwrap_or(keywords);
        Some(Case { keywords, functions, names: self.are_upper(is_name).unwrap_or(false) })
    }
}

impl Style {
    /// `evaluated` gives the case for a file that has no SQL of its own. `width` is the project's limit.
    pub fn of(source: &str, evaluated: &str, width: Option<usize>, lexicon: Lexicon) -> Self {
        let words = Words::of(source, lexicon);
        let lines = || source.lines().filter(|line| !line.trim().is_empty());
        // Each line that is no further out than the one above it, with how much further in it is.
        let steps: Vec<(&str, &str, &str)> = (lines().zip(lines().skip(1)))
            .filter_map(|(above, below)| {
                Some((above, below, indentation(below, 0).strip_prefix(indentation(above, 0))?))
            })
            .collect();
        let count = |unit: &&str| steps.iter().filter(|(.., step)| step == unit).count();
        let hang = steps.iter().find(|(above, below, _)| {
            starts_with_word(above, &["where"])
                && above.trim().len() > "where".len()
                && starts_with_word(below, &["and", "or"])
        });
        let opens_cte = |line: &str| line.trim_end().to_ascii_lowercase().ends_with(" as (");
        let cte_steps: Vec<&str> =
            steps.iter().filter(|(above, ..)| opens_cte(above)).map(|(.., step)| *step).collect();
        let commas = words.atoms.iter().filter(|atom| atom.class == Class::Comma).map(|atom| atom.range);
        let leads = |comma: crate::source::SourceRange| {
            let before = source[..comma.start].trim_end_matches([' ', '\t']);
            let after = source[comma.end..].trim_start_matches([' ', '\t']);
            i32::from(before.ends_with('\n')) - i32::from(after.starts_with(['\r', '\n']))
        };
        let in_jinja =
            |quote| crate::jinja::tags(source).map(|tag| tag.range.of(source).matches(quote).count()).sum::<usize>();
        let longest = lines().map(columns).max().unwrap_or_default();
        let own_width = longest.clamp(OWN_WIDTH[0], OWN_WIDTH[1]);
        Self {
            case: words.case().or_else(|| Words::of(evaluated, lexicon).case()).unwrap_or_default(),
            indent: ["  ", "\t", "    "].into_iter().max_by_key(count).unwrap_or("    ").to_owned(),
            hang: hang.map(|(.., step)| (*step).to_owned()),
            // With no CTE to go by, only a linter can ask for it: the project's, or one whose default width the file keeps.
            indents_ctes: (!cte_steps.is_empty())
                .then(|| cte_steps.iter().any(|step| !step.is_empty()))
                .or((width.is_some() || longest <= OWN_WIDTH[0]).then_some(true)),
            leading_commas: commas.map(leads).sum::<i32>() > 0,
            packs_columns: lines().any(|line| {
                starts_with_word(line, &["select"]) && line.split('(').next().is_some_and(|list| list.contains(", "))
            }),
            quote: if in_jinja('"') > in_jinja('\'') { '"' } else { '\'' },
            newline: newline_of(source),
            // A limit far above the file's own lines is no wish for long ones.
            width: width.map_or(own_width, |width| width.min(own_width.max(100))),
            longest,
        }
    }

    /// Indents each line but the first, and gives each the file's line end.
    pub fn continued(&self, text: &str, indent: &str) -> String {
        let lines = text.split('\n').map(|line| line.trim_end_matches('\r')).enumerate();
        let indented = |(place, line): (usize, &str)| {
            if place == 0 || line.is_empty() { line.to_owned() } else { format!("{indent}{line}") }
        };
        lines.map(indented).collect::<Vec<_>>().join(self.newline)
    }
}
