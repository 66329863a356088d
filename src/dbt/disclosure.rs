//! What may be shown of that which dbt and the warehouse say.
//!
//! An error can quote a row, a password or an environment variable, in a form that differs by warehouse. So a word
//! is shown only if it is known beforehand: from the project's own code or, outside quotes, from a list of plain words.

use crate::project::Project;
use regex::{Captures, Regex};
use rustc_hash::FxHashSet;
use std::sync::LazyLock;

const VOCABULARY: &str = include_str!("../../transforms/dbt/vocabulary.txt");
const HIDDEN: &str = "…";
/// A shorter value would be found in ordinary names and numbers.
const SHORTEST_VALUE: usize = 4;

#[derive(Default)]
pub struct Disclosure {
    words: FxHashSet<String>,
    /// The value of each environment variable that the project or its profile reads, and what stands for it.
    variables: Vec<(Regex, String)>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("a valid pattern")
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').map(str::to_lowercase)
}

/// A short value must start a word, or a part of a name such as `dbt_ann`.
fn variable(value: &str, name: &str) -> Option<(Regex, String)> {
    let start = if value.len() < 2 * SHORTEST_VALUE { r"\b{start-half}|_" } else { "" };
    Some((Regex::new(&format!("(?i)({start}){}", regex::escape(value))).ok()?, format!("${{1}}$${{{name}}}")))
}

impl Disclosure {
    /// `given` are words of the command line. Of `profiles`, only the names of variables are taken.
    pub fn new(project: &Project, given: &str, profiles: &str) -> Self {
        let settings = project.packages.iter().map(|package| package.manifest.to_string());
        let settings: Vec<String> = settings.chain(project.variables.values().map(ToString::to_string)).collect();
        let code = project.models.iter().map(|model| model.text());
        let code: Vec<&str> = code.chain(project.macros.files.iter().map(|file| &*file.source.text)).collect();
        let configuration =
            project.properties.files().map(|file| &*file.text).chain(settings.iter().map(|text| &**text));
        let read = pattern(r#"env_var\s*\(\s*\\?['"](\w+)"#);
        let texts = code.iter().copied().chain(configuration).chain([profiles]);
        let names: FxHashSet<&str> =
            texts.flat_map(|text| read.captures_iter(text)).filter_map(|found| Some(found.get(1)?.as_str())).collect();
        let mut values: Vec<(String, &str)> =
            names.iter().filter_map(|name| Some((std::env::var(name).ok()?.trim().to_owned(), *name))).collect();
        values.retain(|(value, _)| value.len() >= SHORTEST_VALUE);
        values.sort_by_key(|(value, name)| (std::cmp::Reverse(value.len()), *name));
        let names_of_models = project.models.iter().map(|model| &*model.name);
        let known = code.iter().copied().chain(names_of_models).chain(names.iter().copied()).chain([given]);
        let is_word = |word: &String| word.contains(char::is_alphabetic);
        Self {
            words: known.flat_map(words).filter(is_word).collect(),
            variables: values.iter().filter_map(|(value, name)| variable(value, name)).collect(),
        }
    }

    /// The name of a table, or the value of a key, with `${NAME}` for what comes from the environment.
    pub fn without_environment(&self, text: &str) -> String {
        let hide = |text: String, (value, name): &(Regex, String)| value.replace_all(&text, name.as_str()).into_owned();
        self.variables.iter().fold(text.to_owned(), hide)
    }

    /// The gist of one of dbt's messages. It stops before any quotation of a file, a profile or a row.
    pub fn cause(&self, message: &str) -> String {
        static HEADING: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r"^\[error\] \[[^\]]*\]:|Encountered an error.*|(?:Database|Runtime|Compilation|Parsing) Error(?: in \w+ \S+(?: \(.*\))?| for \S+ from \S+|$)",
            )
        });
        static DETAIL: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"^(?:---|-->|LINE |DETAIL|CONTEXT|Row Values|compiled |> in |\(in |Traceback)"));
        static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern(r#"\B'.*?'\B|".*?"\B|`.*?`|(?i:values?):.*|[\w]+"#));
        static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"\w+"));
        static RUN: LazyLock<Regex> = LazyLock::new(|| pattern(r#"…(?:[^\w'"`]*…)+"#));

        let message = anstream::adapter::strip_str(message).to_string();
        let lines = message.lines().map(|line| HEADING.replace_all(line.trim(), "").trim().to_owned());
        let lines = lines.filter(|line| !line.is_empty()).take_while(|line| !DETAIL.is_match(line));
        let gist: String =
            self.without_environment(&lines.take(3).collect::<Vec<_>>().join(" ")).chars().take(600).collect();
        let is_own = |word: &str| self.words.contains(&word.to_lowercase());
        let shown = PIECE.replace_all(&gist, |found: &Captures| {
            let piece = &found[0];
            let is_plain = |word| VOCABULARY.split_whitespace().any(|plain| plain.eq_ignore_ascii_case(word));
            match piece.split_once(':').filter(|_| !piece.starts_with(['\'', '"', '`'])) {
                Some((label, _)) => format!("{label}: {HIDDEN}"),
                None if is_plain(piece) => piece.to_owned(),
                // A quoted name has dots. Anything else is shown whole or not at all.
                None if piece.contains(|c: char| !c.is_alphanumeric() && !"_.'\"`${}".contains(c)) => {
                    let is_known = words(piece).all(|word| word.is_empty() || is_own(&word));
                    if is_known { piece.to_owned() } else { format!("{0}{HIDDEN}{0}", &piece[..1]) }
                }
                None => WORD
                    .replace_all(
                        piece,
                        |word: &Captures| if is_own(&word[0]) { word[0].to_owned() } else { HIDDEN.to_owned() },
                    )
                    .into_owned(),
            }
        });
        RUN.replace_all(&shown, HIDDEN).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_found_inside_a_name() {
        let variables =
            [("s3cret-salt", "SALT"), ("main", "BRANCH")].map(|(value, name)| variable(value, name).unwrap());
        let disclosure = Disclosure { variables: variables.into(), ..Disclosure::default() };
        let shown = disclosure.without_environment("MAIN.dbt_main.domain 7s3cret-salt");
        assert_eq!(shown, "${BRANCH}.dbt_${BRANCH}.domain 7${SALT}");
    }

    #[test]
    fn only_known_words_are_shown() {
        let disclosure =
            Disclosure { words: words("select tidy(amount) from orders").collect(), variables: Vec::new() };
        for (said, shown) in [
            ("Runtime Error\n  Syntax error near line 5\n  ------\n  4 | password: s3cret", "Syntax error near line …"),
            ("Credentials invalid: 1234 is not of type 'string'", "Credentials invalid: … is not of type '…'"),
            (
                "Database Error in model m (m.sql)\n  function tidy(integer) does not exist",
                "function tidy(integer) does not exist",
            ),
            ("invalid input syntax for type integer: \"no such user\"", "invalid input syntax for type integer: \"…\""),
            ("Could not convert string 'O'Brien, amount' to INT32", "Could not convert string '…' to INT32"),
            ("Bad int64 value: not found", "Bad int64 value: …"),
            ("duplicate key\nDETAIL: Key (amount)=(7) exists", "duplicate key"),
            ("relation \"private.orders\" does not exist", "relation \"….orders\" does not exist"),
            ("failed for ann@example.com", "failed for …"),
        ] {
            assert_eq!(disclosure.cause(said), shown);
        }
    }
}
