//! The condition on a model's output that leaves out the rows which must not be loaded again.

use super::bounds::authors_floor;
use super::columns::Columns;
use super::locate::SourceMap;
use super::writer::{keep, keep_all, keep_some, note};
use crate::facts::KeyPart;
use crate::plan::{OuterGuard, Skip};
use crate::project::Spelling;

/// A WHERE clause on `table`, for incremental runs. `loaded` is an alias for the model's own table.
pub fn outer_guard(map: &SourceMap, guard: &OuterGuard, table: &str, loaded: &str) -> Option<String> {
    let (writer, key, tables) = (&map.writer, &map.job.context.facts.key, Tables { map, table, loaded });
    let is_not_null = |part: &usize| format!("{} {}", tables.part(table, &key[*part]), writer.words("is not null"));
    let mut again: Vec<String> = guard.not_null_parts.iter().map(is_not_null).collect();
    if let Some(skip) = &guard.skip {
        let tests = [tables.same_key(), tables.is_loaded(skip)?].concat();
        again.push(
            writer.template("missing-lookback/not_loaded", &[("loaded", keep(loaded)), ("tests", keep_all(&tests))]),
        );
    }
    let why = note(match guard.skip {
        None => "A row with no key would be added again, so it is read once.",
        Some(Skip::Superseded(_)) => "A late row must not replace a newer version.",
        Some(_) => "A row that is loaded already keeps its run stamps.",
    });
    let mut condition = again.join(&format!(" {} ", writer.words("and")));
    let clause = match &guard.as_before {
        Some(column) => {
            condition = if again.len() > 1 { format!("({condition})") } else { condition };
            writer.clause("where", &(tables.as_before(column)? + &writer.joined("or", &format!("{why} {condition}"))))
        }
        None => format!("{why} {}", writer.clause("where", &condition)),
    };
    Some(format!("{{% if is_incremental() %}}\n{}{clause}\n{{% endif %}}", writer.style.indent))
}

struct Tables<'t> {
    map: &'t SourceMap<'t>,
    table: &'t str,
    loaded: &'t str,
}

impl Tables<'_> {
    fn part(&self, owner: &str, part: &KeyPart) -> String {
        let written = Columns(self.map).part(part);
        let column = part.columns.first().filter(|_| !part.is_column);
        let at = column.and_then(|column| written.to_lowercase().find(&**column)).unwrap_or(0);
        format!("{}{owner}.{}", written.get(..at).unwrap_or_default(), written.get(at..).unwrap_or(&written))
    }

    fn same_key(&self) -> Vec<String> {
        let (Self { map, table, loaded }, facts) = (self, self.map.job.context.facts);
        let test = |(place, part): (usize, &KeyPart)| {
            let matches_nulls =
                facts.matches_nulls && facts.key.len() > 1 && !facts.never_null.incremental[place].is_proved();
            let operator = map.writer.words(if matches_nulls { "is not distinct from" } else { "=" });
            format!("{} {operator} {}", self.part(loaded, part), self.part(table, part))
        };
        match &map.job.rewrites.surrogate {
            Some(surrogate) if surrogate.exists => vec![format!("{loaded}.{0} = {table}.{0}", surrogate.column)],
            Some(surrogate) => {
                let parts: Vec<String> = facts.key.iter().map(|part| self.part(table, part)).collect();
                vec![format!("{loaded}.{} = {}", surrogate.column, Columns(map).hash(&parts))]
            }
            None => facts.key.iter().enumerate().map(test).collect(),
        }
    }

    fn is_loaded(&self, skip: &Skip) -> Option<Vec<String>> {
        let Self { map, table, loaded } = self;
        let compare = |template, time: &str, next: &str| {
            let values = [("loaded", keep(loaded)), ("table", keep(table)), ("time", keep(time)), ("next", keep(next))];
            map.writer.template(template, &values)
        };
        let is_same = |column| {
            let [left, right] =
                [loaded, table].map(|owner| Some(keep(&format!("{owner}.{}", Columns(map).text(column)?))));
            map.writer.spell(Spelling::Same, &[("left", left?), ("right", right?)])
        };
        Some(match skip {
            Skip::Version(time, Some(next)) => vec![compare("missing-lookback/not_older", time, next)],
            Skip::Version(time, None) => vec![format!("{loaded}.{time} >= {table}.{time}")],
            // A version with no time may be the newest, so it loads as it did.
            Skip::Superseded(time) => vec![format!("{loaded}.{time} > {table}.{time}")],
            Skip::Content(columns) => columns.iter().map(is_same).collect::<Option<_>>()?,
        })
    }

    /// What the first filter let through before, by this column of the output.
    fn as_before(&self, column: &str) -> Option<String> {
        let (writer, test) = (&self.map.writer, self.map.job.context.facts.maxima().next()?);
        let max = test.bound.max()?;
        let (maximum, stored) = (max.standalone.as_ref()?, format!("({}", max.stored_text));
        // An author who qualifies the column of the maximum has a linter that asks for it.
        let alias = (max.anchor.query.is_none()
            && max.anchor.span.of(self.map.job.context.sql).contains('.')
            && maximum.contains(&stored))
        .then_some(self.loaded);
        let maximum = alias
            .map_or(maximum.clone(), |alias| maximum.replacen(&stored, &format!("({alias}.{}", max.stored_text), 1));
        let floor = keep(&authors_floor(self.map, max).or_else(|| writer.spell(Spelling::Floor, &[]))?);
        let values = [
            ("subject", keep(&format!("{}.{column}", self.table))),
            ("operator", if test.is_strict { ">" } else { ">=" }.into()),
            ("bound", keep(&writer.template("empty-target/floor", &[("value", keep(&maximum)), ("floor", floor)]))),
            ("alias", keep_some(alias)),
        ];
        Some(writer.template("missing-lookback/from_this", &values))
    }
}
