//! A repair as an SQL script: the plan's statements, and all else as comments.

use super::{Backup, Repair, Repairs, State};
use crate::report::{count, shell_word};

pub fn text(repairs: &Repairs, target: &str) -> String {
    let command = |verb: &str, names: &[String], suffix: &str| {
        let names: Vec<String> = names.iter().map(|name| shell_word(&format!("{name}{suffix}"))).collect();
        format!("    dbt {verb} --target {} --select {}", shell_word(target), names.join(" "))
    };
    let Repairs { models, to_rebuild, refreshable } = repairs;
    let refresh = (!refreshable.is_empty()).then(|| {
        let command = command("build --full-refresh", refreshable, "+");
        comment(&format!("For these models a full refresh loses nothing, and does the same:\n{command}"))
    });
    let rebuild = (!to_rebuild.is_empty()).then(|| {
        let command = command("run", to_rebuild, "");
        comment(&format!(
            "These tables were built from the old rows. Build them again, then repair what reads them:\n{command}"
        ))
    });
    models.iter().map(one).chain(refresh).chain(rebuild).collect::<Vec<_>>().join("\n")
}

/// A name with a line break in it stays in the comment.
fn comment(text: &str) -> String {
    text.split(['\n', '\r']).map(|line| format!("-- {line}\n")).collect()
}

fn one(repair: &Repair) -> String {
    let rows = |rows: u64| count(rows as usize, "row");
    let (lost, historical) = repair.counted.as_ref().map_or((0, 0), |counted| (counted.lost(), counted.historical()));
    let work = repair.counted.as_ref().map_or(String::new(), |counted| {
        let counts = counted.counts();
        let all = [
            (counts.duplicates, "duplicate", "removed"),
            (counts.extra.unwrap_or(0) - lost, "outdated", "removed"),
            (counts.missing.unwrap_or(0), "missing", "loaded"),
            (counts.stale.unwrap_or(0), "stale", "replaced"),
        ];
        let said = all
            .iter()
            .filter(|(rows, ..)| *rows > 0)
            .map(|(rows, kind, verb)| (count(*rows as usize, &format!("{kind} row")), verb));
        let to_be = if matches!(repair.state, State::Planned) { "to be " } else { "" };
        said.map(|(rows, verb)| format!("{rows} {to_be}{verb}")).collect::<Vec<_>>().join(", ")
    });
    let mut lines = vec![match &repair.state {
        State::Right => format!("{}: nothing to repair.", repair.name),
        State::Planned => format!("{}: {work}.", repair.name),
        State::Repaired(0) => format!("{}: {work}. It was compared again, and is right.", repair.name),
        State::Repaired(left) => format!(
            "{}: {work}. Compared again, it differs in {}; its input may have changed meanwhile.",
            repair.name,
            rows(*left)
        ),
        State::Refused(reason) => format!("{}: refused, as {reason}.", repair.name),
        State::Failed(_) => format!("{}: failed.", repair.name),
    }];
    lines.extend(
        repair.was_unfinished.then(|| "An earlier repair was cut short, which --apply finishes first.".to_owned()),
    );
    lines.extend((lost > 0).then(|| format!("Left alone: {} that the query no longer gives.", rows(lost))));
    lines.extend((historical > 0).then(|| format!("Left alone: {} whose values are history.", rows(historical))));
    lines.extend(repair.backup.iter().map(|Backup { table, backup, stage, columns }| {
        let unfinished = match repair.state {
            State::Failed(_) => format!("Run it again to finish. Or, to restore it:\n    drop table if exists {stage};"),
            _ => "To restore it:".to_owned(),
        };
        format!(
            "{unfinished}\n    delete from {table};\n    insert into {table} ({columns}) select {columns} from {backup};\n\
             When you no longer need the backup:\n    drop table {backup};"
        )
    }));
    let statements = repair.statements.iter().filter(|_| matches!(repair.state, State::Planned));
    comment(&lines.join("\n")) + &statements.map(|sql| format!("{sql};\n")).collect::<String>()
}
