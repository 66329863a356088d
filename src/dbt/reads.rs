//! The one allow-list that decides whether SQL only reads.
//!
//! It is a few patterns, because it is applied in two places: here, to SQL that is known beforehand, and by
//! `transforms/dbt/guard.sql`, to each statement just before dbt sends it. Both match text in lower case.

use crate::sql::Lexicon;
use regex::Regex;
use serde_json::{Value as Json, json};

/// How a statement may start: as a query, or as something that ends with the session.
const START: &str = concat!(
    r"^[\s(]*(?:(?:select|with|values|from|pivot|unpivot|show|describe|desc|use|declare|alter\s+session)\b",
    r"|set\s+(?:(?:local|session|variable)\s+)?(?:(?:[@\w.]*|\([\w\s,]+\))\s*(?:=|to\b)|time\s+zone\b|nocount\b)",
    r"|create\s+(?:or\s+replace\s+)?temp(?:orary)?\s+(?:table|view|function|macro)\b)",
);
/// What turns such a statement into a write: `select into`, a CTE or a pipe that changes rows, or a built-in function.
const WRITING: &str = concat!(
    r"(?:insert\s+(?:into|overwrite)|merge\s+into|delete\s+from|into|truncate\s+table",
    r"|(?:create|alter|drop)(?:\s+(?:table|view|schema))?|update|delete)\b",
    r"|insert\s+(?:all|first)\b|(?:call\s[\w.\s]*|nextval|setval|(?:force_)?checkpoint|dblink_exec|\w+_execute)\s*\(",
);
/// T-SQL needs no semicolon between statements.
const WRITING_IN_TSQL: &str = concat!(
    r"|(?:insert|merge|grant|revoke|exec|execute|deny|backup|restore|dbcc|kill|shutdown|bulk|writetext|updatetext",
    r"|reconfigure|openquery|(?:enable|disable)\s+trigger|next\s+value)\b",
);
/// What is left of a quote or a comment whose end was not understood, and calls with effects that follow a dot.
const UNCLEAR: &str = r#"['"`]|\$[a-z_]*\$|/\*|\.nextval\b|\bsystem\$"#;

pub struct Reads {
    /// Strings, quoted names and comments.
    inert: Regex,
    start: Regex,
    writing: Regex,
    unclear: Regex,
}

impl Reads {
    pub fn new(lexicon: Lexicon) -> Self {
        let escaped = |quote: char| format!(r"{quote}(?:[^{quote}\\]|\\[\s\S])*{quote}");
        let quoted = |quote, escapes| if escapes { escaped(quote) } else { format!("{quote}[^{quote}]*{quote}") };
        // Where comments nest, one that holds another is left for `UNCLEAR`.
        let comment = if lexicon.nested_comments { r"/\*(?:[^*/]|\*+[^*/]|/+[^*/])*/*\*+/" } else { r"/\*[\s\S]*?\*/" };
        let inert = [
            lexicon.triple_quoted_strings.then(|| r#"'''[\s\S]*?'''|"""[\s\S]*?""""#.to_owned()),
            Some(format!(r"\be{}", escaped('\''))),
            Some(quoted('\'', lexicon.backslash_escapes)),
            Some(quoted('"', lexicon.backslash_escapes && lexicon.double_quoted_strings)),
            Some(format!(r"`[^`]*`|\B\$\$[\s\S]*?\$\$|--[^\n\r]*|{comment}")),
            lexicon.bracketed_names.then(|| r"\[[^\]]*\]".to_owned()),
            lexicon.hash_comments.then(|| r"#[^\n\r]*".to_owned()),
            lexicon.slash_comments.then(|| r"//[^\n\r]*".to_owned()),
        ];
        let inert = inert.into_iter().flatten().collect::<Vec<_>>().join("|");
        // After a dot or a colon, a keyword is the name of a field.
        let more = if lexicon.bracketed_names { WRITING_IN_TSQL } else { "" };
        let writing = format!(r"(?:^|[^\w.:$@]|\b[0-9]+\.?)({WRITING}{more})");
        let [inert, start, writing, unclear] =
            [&*inert, START, &writing, UNCLEAR].map(|pattern| Regex::new(pattern).expect("a valid pattern"));
        Self { inert, start, writing, unclear }
    }

    /// Why the SQL is not a read, in words that follow "it runs". They quote no more than keywords.
    pub fn objection(&self, sql: &str) -> Option<String> {
        let sql = sql.to_lowercase();
        let code = self.inert.replace_all(&sql, " ");
        code.split(';').filter(|code| !code.trim().is_empty()).find_map(|code| {
            match self.writing.captures(&self.start.replace(code, " ")) {
                Some(found) => Some(format!("`{}`, which may write", keywords(&found[1]))),
                None if self.start.is_match(code) && !self.unclear.is_match(code) => None,
                None => Some("a statement that is not known to be a read".to_owned()),
            }
        })
    }

    /// For the guard.
    pub fn patterns(&self) -> Json {
        let [inert, start, writing, unclear] =
            [&self.inert, &self.start, &self.writing, &self.unclear].map(Regex::as_str);
        json!({"inert": inert, "start": start, "writing": writing, "unclear": unclear})
    }
}

fn keywords(found: &str) -> String {
    let words = found.trim_end_matches('(').split_whitespace();
    words.take(if found.ends_with('(') { 1 } else { 2 }).collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::project::Warehouse;

    fn is_read(warehouse: &str, sql: &str) -> bool {
        Reads::new(Warehouse::named(warehouse).unwrap().lexicon).objection(sql).is_none()
    }

    #[test]
    fn queries_and_the_session_pass() {
        for (warehouse, sql) in [
            (
                "postgres",
                "/* drop * it / */ (SELECT 'a;''drop', \"update\", t.delete, updated_at from t); -- insert into",
            ),
            ("postgres", "set timezone = 'UTC'; set local work_mem to '1GB'; create temp table t as select $$;'$$"),
            ("snowflake", "alter session set x = 1; select insert(a, 1, 2, 'it\\'s'), body:update // it's\n from t"),
            ("bigquery", "DECLARE d date; Create Temp Function f() as (\"\"\";drop\"\"\"); # it's"),
            ("duckdb", "from t"),
        ] {
            assert!(is_read(warehouse, sql), "{sql}");
        }
    }

    #[test]
    fn all_else_is_refused() {
        for (warehouse, sql) in [
            ("postgres", "select * INTO backup from t"),
            ("postgres", "create temp table q as with d as (delete from t returning *) select * from d"),
            ("postgres", "with a as (select 1) update t set b = 1"),
            ("postgres", "select 1; vacuum t"),
            ("postgres", "select '\\'; truncate t; select '\\'"),
            ("postgres", "select $a$'$a$; truncate t; select $a$'$a$"),
            ("postgres", "select 1 /* /* */ ' */; truncate t; -- '"),
            ("postgres", "select setval('s', 1)"),
            ("postgres", "do $$ begin delete from t; end $$"),
            ("duckdb", "copy t to 'file.csv'"),
            ("snowflake", "select 1 ->> call purge()"),
            ("snowflake", "select s.nextval"),
            ("databricks", "set tag on table t a = b"),
            ("spark", "from t insert overwrite table u select *"),
            ("sqlserver", "select 1 exec purge"),
        ] {
            assert!(!is_read(warehouse, sql), "{sql}");
        }
    }
}
