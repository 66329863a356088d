//! A commit message that says what the fixes change, and why.

use super::markdown_text::unlinked;
use super::{count, rereads};
use crate::run::{Achievement, ModelReport, Reported};

const WIDTH: usize = 72;

/// Of the models that have a fix.
pub fn commit_message<'m>(models: impl IntoIterator<Item = &'m ModelReport>) -> String {
    let models: Vec<_> = models.into_iter().filter_map(|model| Some((model, model.fix.as_ref()?))).collect();
    let what = match &models[..] {
        [(model, _)] => unlinked(&model.name),
        _ => count(models.len(), "incremental model"),
    };
    let is_whole = |model: &ModelReport| model.achievement() == Some(Achievement::Cured) && model.open.is_none();
    let goal = match () {
        () if models.iter().all(|(model, _)| model.achievement() == Some(Achievement::FloorOnly)) => {
            "fill an empty table"
        }
        () if models.iter().all(|(model, _)| is_whole(model)) => "idempotent",
        () => "safer to rerun",
    };
    let mut out = format!("Make {what} {goal}\n");
    for (model, fix) in &models {
        out += &if models.len() > 1 { format!("\n{}:\n", unlinked(&model.name)) } else { "\n".to_owned() };
        for finding in model.fixed().chain(model.left()) {
            out += &item(&match (finding.is_fixed, &finding.hold) {
                (true, None) => format!("{}: {}. Fix: {}.", finding.rule, finding.message, change_for(finding)),
                (true, Some(hold)) => {
                    format!("{}: {}. Unsafe fix ({hold}): {}.", finding.rule, finding.message, change_for(finding))
                }
                (false, _) => format!("Not fixed, {}: {}.", finding.rule, finding.message),
            });
        }
        out.extend(rereads(model).map(|rows| item(&format!("Each run now re-reads {rows}."))));
        out.extend(fix.new_column.iter().map(|column| {
            item(&format!("The next run adds the column `{column}` and fills it. To revert, drop it too."))
        }));
    }
    if models.iter().any(|(_, fix)| fix.adds_package) {
        out += "\nRun `dbt deps`, to install dbt_utils.\n";
    }
    out
}

/// What the fix does: the finding's remedy, without the others that it offers.
pub fn change_for(finding: &Reported) -> &str {
    finding.help.split_once("; or ").map_or(&finding.help, |(first, _)| first)
}

fn item(text: &str) -> String {
    let (mut out, mut used) = ("-".to_owned(), 1);
    for word in unlinked(text).split_whitespace() {
        let width = word.chars().count() + 1;
        if used > 1 && used + width > WIDTH {
            out += "\n ";
            used = 1;
        }
        out.extend([" ", word]);
        used += width;
    }
    out + "\n"
}
