use super::*;
use crate::project::Warehouse;

fn parsed(warehouse: &str, text: &str) -> Statement {
    let warehouse = Warehouse::named(warehouse).unwrap();
    let statement = parse_or_opaque(text, warehouse.lexicon, &warehouse.dialect);
    let statement = statement.unwrap_or_else(|error| panic!("{text}: {}", error.message));
    let opinion = SecondOpinion::of(text, &warehouse.dialect);
    assert_eq!(opinion.and_then(|opinion| opinion.difference(&statement, text)), None, "{text}");
    statement
}

/// The columns and calls of all its SELECTs, with `?` for each part that is not understood.
fn parts(warehouse: &str, text: &str) -> String {
    let (statement, mut found) = (parsed(warehouse, text), Vec::new());
    statement.query.walk(&mut |query| {
        for leaf in query.body.leaves() {
            let Body::Select(select) = leaf else {
                found.extend(matches!(leaf, Body::Opaque(_)).then(|| "?".to_owned()));
                continue;
            };
            for expr in select.expressions() {
                expr.walk(|part| match &part.kind {
                    Kind::Column { name, .. } => found.push(name.to_string()),
                    Kind::Call { name, .. } => found.push(format!("{name}()")),
                    Kind::Cast { to, .. } => found.push(format!("::{to}")),
                    Kind::Opaque => found.push("?".to_owned()),
                    _ => {}
                });
            }
            let unknown = select.items.iter().filter(|item| matches!(item.kind, ItemKind::Unknown)).count();
            let reshaped = select.from.iter().filter(|table| table.reshaped).count();
            found.extend(vec!["?".to_owned(); unknown + reshaped + select.opaque.len()]);
        }
    });
    found.join(" ")
}

#[test]
fn no_column_or_call_is_dropped() {
    for (warehouse, text, expected) in [
        ("duckdb", "select tags[random()], xs[lo:hi] from t", "tags random() xs lo hi"),
        ("bigquery", "select xs[safe_offset(n)] from t", "xs safe_offset() n"),
        ("duckdb", "select id, total: sum(v) from t group by id", "id sum() v id"),
        ("duckdb", "select {'a': sum(v), 'b': w} from t", "sum() v w"),
        ("snowflake", "select {'a': v}, payload:kind, payload:items[n] from t", "v payload payload n"),
        ("duckdb", "select name.lower().concat(suffix) from t", "name lower() concat() suffix"),
        ("duckdb", "from t select a, max(b) group by a", "a max() b a"),
        ("duckdb", "select a from x: t where b like c escape d", "a b c d"),
        ("postgres", "select a::int[], cast(b as timestamp with time zone) from t", "::array a ::timestamptz b"),
        ("postgres", "select $x$ it's $x$, a from t", "a"),
        ("snowflake", "select a from t asof join u match_condition (b >= c)", "a b c"),
        ("snowflake", "select * from values (now())", "now()"),
        ("sqlserver", "select a from t where b = 1 option (recompile)", "a b"),
    ] {
        assert_eq!(parts(warehouse, text), expected, "{text}");
    }
}

#[test]
fn what_is_not_understood_is_opaque() {
    for (warehouse, text, expected) in [
        ("bigquery", "from t |> where a > 1 |> aggregate sum(b) group by c", "?"),
        ("bigquery", "select a from t where b |> limit 1", "?"),
        ("duckdb", "pivot t on a using sum(b)", "?"),
        ("duckdb", "with p as (unpivot t on a, b into name n value v) select n from p", "n ?"),
        ("snowflake", "select a from t pivot (sum(b) for c in (1, 2)) as p", "a ?"),
        ("duckdb", "select a from t where b using sample 10%", "a b ?"),
        ("duckdb", "select a from t using sample 10 percent (bernoulli)", "a ?"),
        ("duckdb", "select a from t tablesample 10% where b", "a b ?"),
        ("postgres", "select a from t as x tablesample bernoulli (10) repeatable (1)", "a ?"),
        ("clickhouse", "select a from t sample 1/10 offset 1/2 where b", "a b ?"),
        ("databricks", "select a from t version as of 3 as x where b", "a b ?"),
        ("databricks", "select a from t timestamp as of '2020-01-01'", "a ?"),
        ("bigquery", "select a from t for system_time as of current_timestamp()", "a ?"),
        ("clickhouse", "select a from t order by a with fill from 1 to 9", "?"),
        ("clickhouse", "with now() as stamp select a, stamp from t", "a ?"),
        ("duckdb", "select a from t positional join u", "a ?"),
        ("postgres", "select a from t natural join u", "a ?"),
        ("postgres", "select a from t for update", "?"),
        ("snowflake", "select * rename a as b from t", "?"),
        ("bigquery", "select cast(a as string format b) from t", "a ?"),
        ("spark", "select sum(a) over (distribute by b) from t", "sum() a ?"),
    ] {
        assert_eq!(parts(warehouse, text), expected, "{text}");
    }
}

#[test]
fn grouping_sets_are_found_after_a_column() {
    for sets in ["a, grouping sets ((b), ())", "a, b grouping sets ((a), (b))", "a, b with rollup with totals"] {
        let statement = parsed("spark", &format!("select a from t group by {sets}"));
        assert!(statement.query.selects()[0].group_by.as_ref().unwrap().rollup, "{sets}");
    }
}

#[test]
fn a_query_that_only_sqlparser_reads_is_opaque_and_a_broken_one_an_error() {
    assert_eq!(parts("postgres", "select a from t except (table u) union (values (1)) order by 1"), "a ?");
    assert_eq!(parts("clickhouse", "select a from t where b format JSON").split(' ').next_back(), Some("?"));
    assert_eq!(parts("postgres", "select from t"), "?");
    for text in ["select a from t where", "delete from t", "with x as (delete from t returning a) select a from x"] {
        assert!(parse_or_opaque(text, Lexicon::default(), "postgres").is_err(), "{text}");
    }
}

#[test]
fn parsers_that_see_different_things_disagree() {
    let ours = "select a from t";
    let difference = |theirs| SecondOpinion::of(theirs, "generic")?.difference(&parsed("duckdb", ours), ours);
    assert_eq!(difference("select sum(a) from t").as_deref(), Some("a call of `sum`"));
    assert_eq!(difference("select a from t, u").as_deref(), Some("the table `u`"));
    assert_eq!(difference("select a from t limit 1").as_deref(), Some("where `limit` starts a clause"));
}
