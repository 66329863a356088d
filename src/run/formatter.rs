//! `--format-with`: the user's formatter is run on a draft of each edited SQL file, and its result is checked.

use super::{Change, ModelReport, Run, changes};
use crate::edit::Edit;
use crate::error::{Error, Result};
use crate::jinja::{Template, cut_macros};
use crate::limits;
use crate::source::{SourceFile, is_sql, real_path, shown};
use crate::temporary::Draft;
use rayon::prelude::*;
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

/// The words that a formatter may drop, or spell in another way, with no change of meaning.
const OPTIONAL: [&str; 17] = [
    "all", "as", "asc", "case", "cast", "convert", "else", "end", "false", "ifnull", "inner", "null", "nvl", "outer",
    "then", "using", "when",
];
/// So many of the last lines that a failed formatter printed are repeated.
const LINES_QUOTED: usize = 8;

/// A program and its arguments. Only the command line can name one, since a pull request can change any file.
#[derive(Clone, Debug)]
pub struct Formatter {
    program: String,
    arguments: Vec<String>,
}

impl std::str::FromStr for Formatter {
    type Err = &'static str;

    fn from_str(line: &str) -> std::result::Result<Self, Self::Err> {
        let words = if Path::new(line).is_file() { Some(vec![line.to_owned()]) } else { shell_words::split(line).ok() };
        let mut words = words.ok_or("a quote is never closed")?.into_iter();
        Ok(Self { program: words.next().ok_or("expected a command, such as sqlfmt")?, arguments: words.collect() })
    }
}

impl Formatter {
    fn format(&self, change: &Change) -> std::result::Result<String, String> {
        let folder = change.before.path.ancestors().find(|folder| folder.is_dir()).unwrap_or(Path::new("."));
        let draft =
            Draft::new(folder, &change.after).map_err(|error| format!("cannot write a draft of it: {error}"))?;
        let done = draft
            .lend(|path| Command::new(&self.program).args(&self.arguments).arg(path).stdin(Stdio::null()).output());
        let done = done.map_err(|error| format!("cannot run `{}`: {error}", self.program))?;
        let formatted = SourceFile::read(draft.path(), limits::SQL_FILE_BYTES)?.text;
        // sqlfluff exits with 1 when it has fixed only some of what it found.
        if !done.status.success() && (done.status.code() != Some(1) || formatted == change.after) {
            let said = String::from_utf8_lossy(&[done.stdout, done.stderr].concat()).into_owned();
            let lines: Vec<&str> = said.lines().filter(|line| !line.trim().is_empty()).collect();
            let last = lines[lines.len().saturating_sub(LINES_QUOTED)..].iter().map(|line| format!("\n  {line}"));
            return Err(format!("`{}` failed ({}){}", self.program, done.status, last.collect::<String>()));
        }
        Ok(formatted)
    }
}

impl Run<'_> {
    /// Makes each fix give the formatted text. Any failure is an error, so that nothing is written.
    pub(super) fn format(&self, formatter: &Formatter, reports: &mut [ModelReport]) -> Result<()> {
        let mut all = changes(reports.iter().filter_map(|model| model.fix.as_ref()))?;
        all.retain(|change| is_sql(&change.before.path));
        let format = |change: &Change| {
            let model = reports.iter().find(|model| model.source.path == change.before.path);
            let formatted = formatter.format(change)?;
            match self.fault_of(&formatted, change, model) {
                Some(fault) => Err(format!("after `{}`, {fault}", formatter.program)),
                None => Ok(Edit::difference(&change.before.text, &formatted)),
            }
        };
        let failed = |change: &Change, cause: String| {
            Error::new(format!("{}: {cause}", shown(&change.before.path)))
                .with_help("nothing was written; correct --format-with, or leave the model out with --exclude")
        };
        let edits = all.par_iter().with_max_len(1).map(|change| format(change).map_err(|cause| failed(change, cause)));
        let edits = edits.collect::<Result<Vec<Edit>>>()?;
        let edits: FxHashMap<_, _> = all.iter().map(|change| real_path(&change.before.path)).zip(edits).collect();

        // A formatted file has the edits of all its macros in one, so the fixes of them all now go together.
        let edited: Vec<_> = reports.iter().flat_map(|model| &model.fix).flat_map(|fix| fix.macros.clone()).collect();
        for fix in reports.iter_mut().filter_map(|model| model.fix.as_mut()) {
            fix.macros =
                edited.iter().filter(|(file, _)| fix.macros.iter().any(|(own, _)| own == file)).copied().collect();
            fix.macros.sort_unstable();
            fix.macros.dedup();
            for file in &mut fix.files {
                if let Some(edit) = edits.get(&real_path(&file.file.path)) {
                    file.edits = vec![edit.clone()];
                }
            }
        }
        Ok(())
    }

    /// How the formatted text differs from the edited one in more than its form, if it does.
    fn fault_of(&self, formatted: &str, change: &Change, model: Option<&ModelReport>) -> Option<String> {
        if let Some(word) = lost_word(&change.after, formatted) {
            return Some(format!("the file has lost `{word}`"));
        }
        let Some(model) = model else {
            let sound = |text: &str| cut_macros(text).iter().filter(|found| found.template(text).is_ok()).count();
            return (sound(formatted) < sound(&change.after)).then(|| "a macro is no longer valid Jinja".to_owned());
        };
        if let Err(error) = Template::parse(formatted) {
            return Some(format!("the model has {}", error.message));
        }
        let (before, after) = (self.rules_found_in(model, &change.after)?, self.rules_found_in(model, formatted));
        match after.map(|after| after.into_iter().find(|rule| !before.contains(rule))) {
            Some(new) => new.map(|rule| format!("the model has the finding `{rule}`")),
            None => Some("the model can no longer be analysed".to_owned()),
        }
    }
}

/// A name, a number or a keyword that is nowhere in the new text. A table's alias that nothing uses may go.
fn lost_word(old: &str, new: &str) -> Option<String> {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(\)\s*\}\}[ \t]+(?:as[ \t]+)?)?(\w+)").expect("valid"));
    let (old, new) = (old.to_lowercase(), new.to_lowercase());
    let kept: FxHashSet<&str> = WORD.captures_iter(&new).filter_map(|found| Some(found.get(2)?.as_str())).collect();
    let mut words = WORD.captures_iter(&old).filter(|found| found.get(1).is_none()).map(|found| found[2].to_owned());
    words.find(|word| !kept.contains(word.as_str()) && !OPTIONAL.contains(&word.as_str()))
}
