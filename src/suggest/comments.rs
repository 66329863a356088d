//! What a review says: at most one comment on the lines of each model, and one summary.
//!
//! A suggestion is a model's whole plan, as one run of lines in one file, so any subset of them is safe to apply.

use super::Review;
use crate::forge::{Kind, LineComment, MARKER};
use crate::git::FileDiff;
use crate::report::markdown_text::fence;
use crate::report::{Diagnostic, Markdown, by_model, fingerprint};
use crate::run::{Change, Replacement};
use crate::source::line_end;

/// GitHub takes 65,536 characters in a comment.
const SUMMARY_BYTES: usize = 60_000;
const MOST_ON_LINES: usize = 30;
/// How many lines above and below its own a suggestion reaches on GitLab.
const GITLAB_REACH: usize = 100;

pub struct Comments<'c> {
    pub found: Vec<Diagnostic<'c>>,
    pub on_lines: Vec<OnLines>,
    markdown: Markdown<'c>,
    scope: &'c str,
}

pub struct OnLines {
    pub comment: LineComment,
    pub has_suggestion: bool,
}

impl<'c> Comments<'c> {
    /// `flags` are those that make `fix` plan as this review did.
    pub fn of(review: &'c Review, kind: Kind, flags: &'c str) -> Self {
        let markdown = Markdown { report: &review.report, flags };
        let mut comments = Self { found: review.diagnostics(), on_lines: Vec::new(), markdown, scope: &review.scope };
        let mut on_lines: Vec<OnLines> = by_model(&comments.found)
            .filter_map(|found| {
                let file = review.diff.files.get(&found[0].path())?;
                comments.suggestion(found, file, kind).or_else(|| comments.remark(found, file))
            })
            .collect();
        on_lines.sort_by_key(|one| !one.has_suggestion);
        on_lines.truncate(MOST_ON_LINES);
        comments.on_lines = on_lines;
        comments
    }

    /// How all of this review's comments start.
    pub(super) fn prefix(&self) -> String {
        format!("{MARKER}{} ", self.scope)
    }

    /// The first line of a comment, by which it is known on the next run.
    pub(super) fn marker(&self, name: &str) -> String {
        format!("{}{name} -->\n", self.prefix())
    }

    /// Nothing if there is nothing to report. The suggestions in the `rejected` files were not posted.
    pub fn summary(&self, rejected: &[&str]) -> Option<String> {
        let suggested = self.on_lines.iter().filter(|one| one.has_suggestion).map(|one| one.comment.path.as_str());
        let suggested: Vec<&str> = suggested.filter(|path| !rejected.contains(path)).collect();
        (!self.found.is_empty())
            .then(|| self.marker("summary") + &self.markdown.summary(&self.found, &suggested, SUMMARY_BYTES))
    }

    /// The summary for where no comment can be posted.
    pub fn page(&self, limit: usize) -> String {
        self.markdown.summary(&self.found, &[], limit)
    }

    fn suggestion(&self, found: &[Diagnostic], file: &FileDiff, kind: Kind) -> Option<OnLines> {
        let change = found.iter().find_map(Diagnostic::standalone_change)?;
        let new = Some(change.replacement()).filter(|new| survives_markdown(&change, new))?;
        let (first, last) = (new.first_line, new.last_line);
        let (line, info) = match kind {
            _ if !file.has_in_one_hunk(first, last) => return None,
            Kind::GitHub => (last, "suggestion".to_owned()),
            // Older versions end a fence at any three backticks, and take a later `/word` for a quick action.
            Kind::GitLab if last - first <= 2 * GITLAB_REACH && !new.text.contains("```") => {
                let line = last.min(first + GITLAB_REACH);
                (line, format!("suggestion:-{}+{}", line - first, last - line))
            }
            // Gitea cannot apply a suggestion.
            _ => return None,
        };
        let (block, effects) = (fence(&info, &format!("{}\n", new.text)), Markdown::effects(found[0].model));
        let text = format!("{}\n{block}{effects}", Markdown::findings(found, false));
        let comment = self.comment(&found[0], file, (first, line), new.range.of(&change.before.text), &text)?;
        Some(OnLines { comment, has_suggestion: true })
    }

    /// A comment with no suggestion, on the first finding that the diff shows.
    fn remark(&self, found: &[Diagnostic], file: &FileDiff) -> Option<OnLines> {
        let line = found.iter().map(|found| found.span()[0].0).find(|line| file.has_in_one_hunk(*line, *line))?;
        let mut text = Markdown::findings(found, false);
        if found.iter().any(|found| found.carries_fix) {
            text = format!("{text}\n{}", self.markdown.how_to_fix(found[0].model));
        }
        Some(OnLines { comment: self.comment(&found[0], file, (line, line), "", &text)?, has_suggestion: false })
    }

    fn comment(
        &self,
        found: &Diagnostic,
        file: &FileDiff,
        (first_line, line): (usize, usize),
        replaced: &str,
        text: &str,
    ) -> Option<LineComment> {
        let path = found.path();
        let body = self.marker(&fingerprint(&format!("{path}\n{replaced}\n{text}"))) + text;
        let (old_path, old_line) = (file.old_name.clone(), file.old_lines.get(&line).copied());
        (body.len() <= SUMMARY_BYTES).then_some(LineComment { path, old_path, first_line, line, old_line, body })
    }
}

/// Whether a forge would write exactly the new text. Markdown turns CRLF into LF, a forge keeps the last line's own
/// line break, and a byte order mark would go with the first line.
fn survives_markdown(change: &Change, new: &Replacement) -> bool {
    let before = &change.before.text;
    let starts_line = new.range.start == 0 || before[..new.range.start].ends_with('\n');
    let ends_line = line_end(before, new.range.end) == new.range.end && !new.range.of(before).ends_with('\n');
    let is_plain = !new.text.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t'));
    starts_line && ends_line && is_plain && !before.contains('\r') && !new.text.trim().is_empty()
}
