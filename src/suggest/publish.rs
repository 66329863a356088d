//! Makes a pull request's comments those of the review, with as few writes as it takes.

use super::Comments;
use crate::forge::{Discussion, Failure, LineComment, Place, Thread};

/// It cannot be deleted later, so it says nothing that can become false.
const HEADING: &str = "dbt-idem checked the incremental models of this commit.";
const WITHDRAWN: &str = "This is out of date, so any fix that it had is withdrawn.";

/// How many comments each thing was done to.
#[derive(Default)]
pub struct Published {
    pub posted: usize,
    pub updated: usize,
    pub removed: usize,
}

pub fn publish(comments: &Comments, discussion: &Discussion) -> Result<Published, Failure> {
    let mut done = Published::default();
    let mut stale = discussion.threads()?;
    stale.retain(|thread| thread.body.starts_with(&comments.prefix()));
    let mut take = |is_it: &dyn Fn(&Thread) -> bool| stale.iter().position(is_it).map(|place| stale.remove(place));
    let wanted = comments.on_lines.iter().map(|one| &one.comment);
    let missing: Vec<&LineComment> = wanted.filter(|new| take(&|thread| is_current(thread, new)).is_none()).collect();
    let summary = take(&|thread| !comments.found.is_empty() && thread.body.starts_with(&comments.marker("summary")));

    // First, so that two suggestions for one model never stand together. One with a reply stays, but loses its
    // suggestion, which may no longer be safe.
    let withdrawn = comments.marker("withdrawn");
    for thread in stale.iter().filter(|thread| !thread.body.starts_with(&withdrawn)) {
        if thread.has_reply {
            let findings =
                thread.body.lines().skip(1).take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
            done.updated += usize::from(discussion.edit(thread, &format!("{withdrawn}{WITHDRAWN}\n\n{findings}"))?);
        } else {
            discussion.delete(thread)?;
            done.removed += 1;
        }
    }
    let rejected = discussion.post_on_lines(&missing, HEADING)?;
    done.posted = missing.len() - rejected.len();
    match (comments.summary(&rejected), summary) {
        (Some(body), None) => discussion.post(&body).map(|()| done.posted += 1)?,
        (Some(body), Some(old)) if old.body.trim() != body.trim() => {
            done.updated += usize::from(discussion.edit(&old, &body)?);
        }
        _ => {}
    }
    Ok(done)
}

/// The first line holds a hash of the comment's text and of the lines that it would replace.
fn is_current(thread: &Thread, wanted: &LineComment) -> bool {
    thread.body.lines().next() == wanted.body.lines().next()
        && [Place::Line(wanted.line), Place::Elsewhere].contains(&thread.place)
}
