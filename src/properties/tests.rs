//! Each property, on small queries. In a table of cases, each query is followed by its answer.

use super::bounds::{self, Base, Step};
use super::choice::{self, Choice};
use super::keys::{self, Keyed, Rows};
use super::slice::{self, Cut, Sink};
use super::volatility::{Volatility, volatility};
use super::{Evidence, Fact, Query, Status, Tables, lineage, nullability, printer, stars, types};
use crate::jinja::hole;
use crate::model::Relation;
use crate::project::Warehouse;
use crate::relational::{self, Inputs, Presence, RelId, Setting, Sql, Term, Type, Unit};
use crate::sql::{self, Name};
use std::fmt::Debug;

/// `users.id` is tested as unique and not NULL. Nothing is known of any other table or column.
struct Tested;

fn is_user_id(table: &Relation, column: Name) -> bool {
    table.to_string() == "users" && &*column == "id"
}

impl Inputs for Tested {
    fn presence(&self, _: &Relation, _: Name) -> Presence {
        Presence::Maybe
    }
}

impl Tables for Tested {
    fn keyed(&self, table: &Relation, columns: &[Name]) -> Option<Keyed> {
        let is_unique = columns.iter().any(|column| is_user_id(table, *column));
        is_unique.then(|| Keyed::new(Rows::OneByTest, Evidence::UniqueTest("id".to_owned())))
    }

    fn never_null(&self, table: &Relation, column: Name) -> Option<Fact> {
        is_user_id(table, column).then(|| Fact::proved(Evidence::NotNullTest(column)))
    }
}

/// The project vouches for one function, `our_own`.
fn ask<A>(warehouse: &str, text: &str, question: impl Fn(&Query) -> A) -> A {
    let (warehouse, text) = (Warehouse::named(warehouse).unwrap(), &text.replace("{{ this }}", &hole("this:")));
    let statement = &sql::parse(text, warehouse.lexicon).unwrap_or_else(|_| panic!("cannot parse {text}"));
    let setting = Setting { warehouse, own_name: Name::new("m"), functions: &[Name::new("our_own")], inputs: &Tested };
    let plan = relational::lower(Sql { text, statement, queries: &[] }, setting).unwrap();
    question(&Query::new(&plan, &Tested, warehouse))
}

/// Each case takes the place of `$` in the frame.
#[track_caller]
fn check<A: Debug + PartialEq<E>, E: Debug>(frame: &str, question: impl Fn(&Query) -> A, cases: &[(&str, E)]) {
    let fault = |(case, expected): &(&str, E)| {
        let answer = ask("duckdb", &frame.replace('$', case), &question);
        (answer != *expected).then(|| format!("{case}\n    gives {answer:?}, not {expected:?}"))
    };
    let faults: Vec<String> = cases.iter().filter_map(fault).collect();
    assert!(faults.is_empty(), "\n{}", faults.join("\n"));
}

/// The output column that a case is about.
fn x(query: &Query) -> Term {
    query.column(Name::new("x")).unwrap()
}

/// The first condition that is a lower bound, and its node.
fn lower_bound(query: &Query) -> Option<(RelId, bounds::Test)> {
    query.plan.nodes().find_map(|(id, node)| {
        Some((id, node.rel.conditions()?.0.iter().find_map(|condition| bounds::lower_bound(query, *condition))?))
    })
}

#[test]
fn rows_of_a_key() {
    let cases = [
        ("select x, a from t", Rows::AsInput),
        ("select id as x from users", Rows::OneByTest),
        ("select md5(cast(id as text)) as x from users", Rows::OneByTest),
        ("select id % 10 as x from users", Rows::AsInput),
        ("select max(a) as x from t", Rows::One),
        ("select x from t limit 1", Rows::One),
        ("select x from t limit 2", Rows::AsInput),
        ("select distinct x from t", Rows::One),
        ("select distinct x, a from t", Rows::AsInput),
        ("select x, count(*) from t group by 1", Rows::One),
        ("select x, upper(x), count(*) from t group by all", Rows::One),
        ("select x, a, count(*) from t group by x, a", Rows::Several),
        ("select x, a, count(*) from t where a = 1 group by x, a", Rows::One),
        ("select x, count(*) from t group by rollup (x)", Rows::Doubtful),
        ("select x from t qualify row_number() over (partition by x order by ts) = 1", Rows::One),
        ("select x from t qualify rank() over (partition by x order by ts) = 1", Rows::Doubtful),
        ("select x from t qualify row_number() over (partition by x order by ts) <= 2", Rows::Finer),
        ("select t.x from t left join users on users.id = t.user_id", Rows::AsInput),
        ("select users.id as x from users join t on users.id = t.user_id", Rows::Doubtful),
        ("select id as x from users join (select u from t group by u) g on g.u = users.id", Rows::OneByTest),
        ("select id as x, unnest(tags) from users", Rows::Several),
        ("select id as x, mystery(tags) from users", Rows::Doubtful),
        ("select id as x, our_own(tags) from users", Rows::OneByTest),
        ("select x from t union select x from u", Rows::One),
        ("select distinct x from t union all select distinct x from u", Rows::Doubtful),
        ("select distinct 'a' || x as x from t union all select distinct 'b' || x from u", Rows::One),
    ];
    check("$", |query| keys::keyed(query, &[x(query)]).rows, &cases);
}

#[test]
fn nulls() {
    let cases = [
        ("x from t", Status::Unknown),
        ("id as x from users", Status::Proved),
        ("1 as x", Status::Proved),
        ("count(*) as x from t", Status::Proved),
        ("sum(a) as x from t", Status::Unknown),
        ("coalesce(a, 0) as x from t", Status::Proved),
        ("coalesce(a, b) as x from t", Status::Unknown),
        ("md5(a) as x from t", Status::Unknown),
        ("mystery(id) as x from users", Status::Unknown),
        ("x from t where x > 0", Status::Proved),
        ("x from t where x > 0 or a > 0", Status::Unknown),
        ("t.x from t join u on u.x = t.x", Status::Proved),
        ("t.x from t left join u on u.x = t.x", Status::Unknown),
        ("users.id as x from t left join users on users.id = t.a", Status::Contradicted),
        ("nullif(id, 0) as x from users", Status::Contradicted),
        ("try_cast(id as int) as x from users", Status::Contradicted),
        ("case when a then 1 end as x from t", Status::Contradicted),
        ("case when a then 1 else 2 end as x from t", Status::Proved),
        ("1 as x union all select a from t", Status::Unknown),
        ("1 as x union all select null", Status::Contradicted),
    ];
    check("select $", |query| nullability::never_null(query, x(query)).status, &cases);
}

#[test]
fn types_come_from_the_sql_and_not_from_names() {
    let cases = [
        ("updated_at", None),
        ("mystery(updated_at)", None),
        ("a::date", Some(Type::Date)),
        ("cast(a as timestamptz)", Some(Type::Timestamptz)),
        ("max(a::timestamp)", Some(Type::Timestamp)),
        ("coalesce(a::date, b::date)", Some(Type::Date)),
        ("coalesce(a::date, b)", Some(Type::Time)),
        ("case when a then b::date end", Some(Type::Date)),
        ("date_trunc('day', a)", Some(Type::Time)),
        ("strftime(updated_at, '%Y')", Some(Type::Text)),
        ("a || b", Some(Type::Text)),
        ("count(*)", Some(Type::Integer)),
        ("a > b", Some(Type::Boolean)),
    ];
    let kind = |query: &Query| types::type_of(query, x(query)).map(|typed| typed.kind);
    check("with c as (select $ as x from t) select * from c", kind, &cases);
}

#[test]
fn the_worst_part_decides_volatility() {
    let cases = [
        ("upper(a)", Volatility::Steady),
        ("our_own(a)", Volatility::Steady),
        ("current_date", Volatility::Stamp),
        ("our_own(now())", Volatility::Stamp),
        ("(select now())", Volatility::Stamp),
        ("case when a > now() then 1 else 0 end", Volatility::Stamp),
        ("now() || uuid()", Volatility::Random),
        ("sum(a) over (order by random())", Volatility::Random),
        ("upper(mystery(a))", Volatility::Unknown(Name::new("mystery"))),
    ];
    check("with c as (select $ as x from t) select * from c", |query| volatility(query, x(query)), &cases);
}

#[test]
fn origins_and_their_units() {
    let origins = |query: &Query| {
        let describe = |origin: &lineage::Origin| match lineage::input(query, origin.term) {
            Some((_, table, column)) => format!("{table}.{column} {:?}", origin.unit),
            None => "computed".to_owned(),
        };
        lineage::origins(query, x(query)).iter().map(describe).collect::<Vec<_>>().join(", ")
    };
    let cases = [
        ("b as x from (select a as b from t) s", "t.a Instant"),
        ("a::timestamp as x from t", "t.a Instant"),
        ("a::date as x from t", "t.a Day"),
        ("date_trunc('month', a::date) as x from t", "t.a Month"),
        ("date_trunc('month', date_trunc('week', a)) as x from t", "computed"),
        ("a + interval '1 hour' as x from t", "computed"),
        ("u.a as x from t left join u on u.b = t.b", "u.a Instant"),
        ("coalesce(t.a, u.a) as x from t full join u on u.a = t.a", "t.a Instant, u.a Instant"),
        ("a as x from t union all select b::date from u", "t.a Instant, u.b Day"),
    ];
    check("select $", origins, &cases);
}

#[test]
fn a_bound_is_found_by_where_its_value_comes_from() {
    let bound = |query: &Query| {
        let Some((_, test)) = lower_bound(query) else { return "none".to_owned() };
        let base = match &test.bound.base {
            Base::Max(max) => format!("max {}{}", max.stored, if max.guarded { " or a floor" } else { "" }),
            Base::Clock(_) => "clock".to_owned(),
            Base::Rolling => "rolling".to_owned(),
            Base::Fixed => "fixed".to_owned(),
        };
        let steps = test.bound.steps.iter().map(|(step, _)| match step {
            Step::Trunc { unit, .. } => format!(", cut to {unit:?}"),
            Step::Shift(_) => format!(", {} hours back", test.bound.seconds_back().unwrap() / 3600),
            Step::Convert => ", converted".to_owned(),
        });
        format!("{} {base}{}", if test.is_strict { ">" } else { ">=" }, steps.collect::<String>())
    };
    let cases = [
        ("where ts > (select max(ts) from {{ this }})", "> max ts"),
        ("where (select max(ts) from {{ this }}) < ts", "> max ts"),
        ("where ts > (select ts from {{ this }} order by ts desc limit 1)", "> max ts"),
        ("join (select max(ts) as m from {{ this }}) w on t.ts > w.m", "> max ts"),
        ("where ts >= (select coalesce(max(seen), '1900-01-01') from {{ this }})", ">= max seen or a floor"),
        ("where ts between (select max(ts) from {{ this }}) and now()", ">= max ts"),
        ("where ts > (select max(ts) - interval '2 days' from {{ this }})", "> max ts, 48 hours back"),
        ("where ts > (select max(ts) from {{ this }})::date", "> max ts, cut to Day"),
        ("where ts > now() - interval 3 hour", "> clock, 3 hours back"),
        ("where ts > (select max(ts) from u)", "> rolling"),
        ("where ts >= '2020-01-01'", ">= fixed"),
        ("where ts < (select max(ts) from {{ this }})", "none"),
        ("where ts > (select mystery(max(ts)) from {{ this }})", "none"),
        ("where ts > created_at", "none"),
    ];
    check("select t.a from t $", bound, &cases);
}

#[test]
fn what_a_filter_cuts_through() {
    let cut_through = |query: &Query| {
        let (node, test) = lower_bound(query).unwrap();
        let siblings = &lineage::origins(query, test.subject).iter().map(|origin| origin.value).collect();
        let cut = Cut { node, span: test.span, subject: Some(test.subject), is_lower_bound: true, siblings };
        let slice = slice::slice(query, cut, &Sink::None);
        let crossings = slice.crossings.iter().map(|crossing| match crossing.unit {
            Some(Unit::Instant) => format!("{:?} is whole", crossing.kind),
            Some(unit) => format!("{:?} needs a whole {}", crossing.kind, unit.name()),
            None => format!("{:?} is cut", crossing.kind),
        });
        let obstacle = slice.obstacle.as_ref().map(|fact| fact.status.name().to_owned());
        let entities = slice.picks_entities.then(|| "picks entities".to_owned());
        crossings.chain(obstacle).chain(entities).collect::<Vec<_>>().join(", ")
    };
    let cases = [
        ("upper(a) from new", ""),
        ("distinct a from new", ""),
        ("new.a from new left join u on u.a = new.a", ""),
        ("ts, sum(a) from new group by 1", "Aggregate is whole"),
        ("ts::date, b, sum(a) from new group by 1, 2", "Aggregate needs a whole day"),
        ("b, sum(a) from new group by 1", "Aggregate is cut"),
        ("b, mystery(a) from new group by 1", "Aggregate is cut"),
        ("sum(a) over (partition by date_trunc('month', ts)) from new", "Window needs a whole month"),
        ("sum(a) over (order by ts) from new", "Window is cut"),
        ("a from (select a, lag(a) over (order by ts) as unused from new) s", ""),
        ("distinct on (b) a from new order by b, ts", "Ranking is cut"),
        ("distinct on (b) a from new order by b, ts desc", "KeepLatest is whole"),
        ("b, sum(a) from t where b in (select b from new) group by 1", "Aggregate is whole, picks entities"),
        ("a from new order by a limit 5", "contradicted"),
        ("new.a from u left join new on u.a = new.a", "Outer is cut"),
        ("a from u except select a from new", "unknown"),
        ("a, (select count(*) from new) from u", "Aggregate is cut, unknown"),
    ];
    check("with new as (select * from t where ts > '2020-01-01') select $", cut_through, &cases);
}

#[test]
fn choices_that_are_left_to_chance() {
    let first = |query: &Query| match choice::choices(query).next() {
        Some(Choice::Ranking(_)) => "ranking",
        Some(Choice::Limit(_)) => "limit",
        Some(Choice::Value(_)) => "value",
        Some(Choice::Any(_)) => "any",
        None => "",
    };
    let cases = [
        ("a from t qualify row_number() over (partition by b order by ts) = 1", ""),
        ("a from t qualify row_number() over (partition by b) = 1", "ranking"),
        ("a from t qualify row_number() over (partition by b order by b) = 1", "ranking"),
        ("a from t qualify row_number() over (partition by b order by (select null)) = 1", "ranking"),
        ("a from t qualify row_number() over (partition by b order by random()) = 1", "ranking"),
        ("a from users qualify row_number() over (partition by id) = 1", ""),
        ("b from t qualify row_number() over (partition by b) = 1", ""),
        ("b, any_value(a) from t group by b", "any"),
        ("a from t limit 5", "limit"),
        ("a from t order by a limit 5", ""),
        ("max(a) from t limit 5", ""),
        ("b from t qualify row_number() over (partition by b) = 1", ""),
        ("b, any_value(a) from t group by b", "any"),
        ("row_number() over () from t", "value"),
        ("b, string_agg(a, ',') from t group by b", "value"),
        ("b, string_agg(a, ',' order by a) from t group by b", ""),
    ];
    check("select $", first, &cases);
}

#[test]
fn what_a_new_column_does_to_a_reader() {
    let passes_on = |query: &Query| {
        let (scan, _) = query.plan.scans().find(|(_, table)| table.to_string() == "t").unwrap();
        stars::passes_on(query.plan, scan)
    };
    let cases = [
        ("* from t", Ok(true)),
        ("1 as n, s.* from (select * from t where a > 0) s", Ok(true)),
        ("a from (select * from t) s", Ok(false)),
        ("u.* from t join u on u.a = t.a", Ok(false)),
        ("a from u where exists (select * from t)", Ok(false)),
        ("*, 1 as n from t", Err("before other columns, which would move")),
        ("* from t join u on u.a = t.a", Err("beside another table's")),
        ("distinct * from t", Err("under DISTINCT")),
        ("* from t union all select * from u", Err("in a UNION")),
        ("to_json(s) from t as s", Err("as one value")),
        ("to_json(t) from t", Err("as one value")),
    ];
    check("select $", passes_on, &cases);
}

#[test]
fn spellings_of_a_ranking_meet_in_the_plan() {
    let ranked = "row_number() over (partition by id order by ts desc)";
    let spellings = [
        ("snowflake", format!("select id, a from t qualify {ranked} = 1")),
        ("snowflake", format!("select id, a from t qualify 2 > {ranked}")),
        ("snowflake", format!("select id, a, {ranked} as rn from t qualify rn = 1")),
        ("postgres", format!("with r as (select *, {ranked} as rn from t) select id, a from r where rn = 1")),
        ("postgres", "select distinct on (id) id, a from t order by id, ts desc".to_owned()),
        ("clickhouse", "select id, a from t order by ts desc limit 1 by id".to_owned()),
        ("sqlserver", format!("select top 1 with ties id, a from t order by {ranked}")),
    ];
    for (warehouse, text) in spellings {
        let plan = ask(warehouse, &text, printer::print);
        let rankings: Vec<&str> = plan.lines().map(str::trim).filter(|line| line.starts_with("TopK")).collect();
        assert_eq!(rankings, ["TopK first of [id] by [ts desc]"], "{text}\n{plan}");
        assert!(plan.ends_with("It has one row for each [id].\n"), "{text}\n{plan}");
    }
}

#[test]
fn a_printed_plan() {
    let text = "select ts::date as day, count(*) as n, now() as loaded_at
        from t left join users on users.id = t.user_id
        where ts >= (select coalesce(max(day) - interval '3 days', '1900-01-01')
            from {{ this }})
        group by 1";
    let expected = "\
Project day, n, loaded_at
  Aggregate by [ts::date] count(*)
    Filter ts >= (select coalesce(max(day) - interval '3 days', '1900-01-01') from {{ this }})
      Join left on [users.id = t.user_id]
        Scan t
        Scan users
      Subquery
        Project #0
          Aggregate by [] max(day)
            Scan {{ this }}
day: a date, never NULL, steady
n: a number, never NULL, steady
loaded_at: a timestamp, never NULL, changes with the run
It has one row for each [day].
";
    assert_eq!(ask("duckdb", text, printer::print), expected);
}

#[test]
fn the_printed_key_has_no_spare_column() {
    let cases = [
        ("a, b from t", "No key is known."),
        ("a, count(*) from t group by a, b", "No key is known."),
        ("max(a), min(a) from t", "It has one row at most."),
        ("name, id from users", "It has one row for each [id]."),
        ("sum(c) as c, a, b, upper(b) as up from t group by a, b", "It has one row for each [a, b]."),
        ("* from t qualify row_number() over (partition by a, b order by ts) = 1", "It has one row for each [a, b]."),
    ];
    check("select $", |query| printer::print(query).lines().last().unwrap().to_owned(), &cases);
}
