"""Makes random incremental models for DuckDB: a query, a way to spell its watermark, and a layout."""

import re
from dataclasses import dataclass, field

STAMP = ", current_timestamp as loaded_at"
TESTED = "{{ source('raw', 'tested_events') }}"


@dataclass
class Query:
    """SQL with a FILTER where the incremental condition goes, which compares `subject` with the stored `watermark`."""

    sql: str
    key: object
    watermark: str = "updated_at"
    subject: str = "updated_at"
    # Rows that share the key are not versions of one row, so none may be dropped.
    is_trap: bool = False
    # Unless so, no window can make it converge: a late row removes a result, or changes it without moving its time.
    is_settled: bool = True
    strategies: tuple = ("merge", "merge", "delete+insert")
    own_maximum: list = field(default_factory=list)


def source(random):
    return f"{{{{ source('raw', '{random.choice(['events', 'tested_events'])}') }}}}"


def stamp(random):
    return random.choice(["", "", "", STAMP])


def rows(random):
    many = "".join(f", amount * {n} as amount_{n}" for n in range(12))
    columns = random.choice(["*", "id, amount, updated_at", "id, status, details, updated_at", f"id, updated_at{many}"])
    return Query(f"select {columns}{stamp(random)}\nfrom {source(random)}\nFILTER", "id")


def renamed(random):
    columns = f"id as row_id, 10 - amount as amount, updated_at as changed_at{stamp(random)}"
    return Query(f"select {columns}\nfrom {source(random)}\nFILTER", "row_id", "changed_at", strategies=("merge",))


def joined(random):
    join = f"{random.choice(['left', 'inner'])} join {{{{ source('raw', 'accounts') }}}} as a using (account_id)"
    sql = f"select e.id, a.tier, e.amount, e.updated_at{stamp(random)}\nfrom {source(random)} as e\n{join}\nFILTER"
    return Query(sql, "id", subject="e.updated_at")


def deduplicated(random):
    ranking = "qualify row_number() over (partition by id order by updated_at desc, amount) = 1"
    ranking = random.choice([ranking, f"{{% if is_incremental() %}}\n{ranking}\n{{% endif %}}"])
    return Query(
        f"select id, amount, updated_at\nfrom {{{{ source('raw', 'tested_events') }}}}\nFILTER\n{ranking}", "id"
    )


def union(random):
    def branch(tag, rest):
        return f"select id * 2 + {rest} as id, '{tag}' as kind, amount, updated_at\nfrom {source(random)}\nFILTER"

    return Query(f"{branch('even', 0)}\nunion all\n{branch('odd', 1)}", "id", own_maximum=["even", "odd"])


def composite(random):
    columns = random.choice(["*", "account_id, region, amount, updated_at"])
    return Query(f"select {columns}{stamp(random)}\nfrom {source(random)}\nFILTER", ["account_id", "region"])


def clock(random):
    return Query(f"select id, amount, updated_at{STAMP}\nfrom {source(random)}\nFILTER", "id", "loaded_at")


def buckets(random):
    unit = random.choice(["hour", "day", "week", "month", "quarter", "year"])
    start = random.choice([f"date_trunc('{unit}', updated_at)"] * 3 + ["cast(updated_at as date)"])
    groups = ["period_start", *random.choice([[], ["account_id"], ["region"]])]
    columns = ", ".join([f"{start} as period_start", *groups[1:], "sum(amount) as total, max(updated_at) as last_at"])
    by = random.choice(["all", ", ".join(["1", "2"][: len(groups)]), ", ".join([start, *groups[1:]])])
    sql = f"select {columns}{stamp(random)}\nfrom {source(random)}\nFILTER\ngroup by {by}"
    watermark, subject = random.choice(
        [("period_start", start), ("period_start", "updated_at"), ("last_at", "updated_at")]
    )
    return Query(sql, groups, watermark, subject)


def totals(random):
    key = random.choice([["account_id"], ["account_id"], ["account_id", "region"]])
    columns = f"{', '.join(key)}, count(*) as events, max(updated_at) as last_seen_at{stamp(random)}"
    return Query(f"select {columns}\nfrom {source(random)}\nFILTER\ngroup by {', '.join(key)}", key, "last_seen_at")


def partitions(random):
    sql = f"select cast(updated_at as date) as event_date, id, amount, updated_at\nfrom {source(random)}\nFILTER"
    watermark = random.choice(["event_date", "updated_at"])
    return Query(sql, "event_date", watermark, is_trap=True, strategies=("delete+insert",))


def appends(random):
    query = rows(random)
    return Query(query.sql, random.choice(["id", []]), is_trap=True, strategies=("append",))


def fans_out(random):
    sql = f"select id, unnest([1, 2]) as line, updated_at\nfrom {source(random)}\nFILTER"
    return Query(sql, "id", is_trap=True, strategies=("delete+insert",))


def looks_across_rows(random):
    window = random.choice(["sum(amount) over (partition by account_id)", "rank() over (order by updated_at)"])
    return Query(f"select id, updated_at, {window} as measure\nfrom {source(random)}\nFILTER", "id")


def counts_up(random):
    return Query(f"select id, amount, updated_at\nfrom {source(random)}\nFILTER", "id", "id", "id", is_settled=False)


def layered(random):
    """Steps before and after the filter, in CTEs."""
    before = random.choice(["*", "id, amount, status, updated_at", "* replace (amount * 2 as amount)"])
    after = random.choice(
        [
            "select * from recent",
            "select id, amount, updated_at from recent where amount is not null order by id",
            "select distinct id, amount, updated_at from recent",
            "select r.id, r.amount, r.updated_at from recent as r -- the last line",
            "select id, max(amount) as amount, max(updated_at) as updated_at from recent group by id",
            "select distinct on (id) id, amount, updated_at from recent order by id, updated_at desc, amount",
        ]
    )
    sql = f"with base as (select {before} from {TESTED}),\nrecent as (\nselect * from base\nFILTER\n)\n{after}"
    return Query(sql, "id")


def ranked(random):
    """The author's own ranking, before or after the filter, and not always of the latest."""
    order = random.choice(["updated_at desc, amount", "updated_at, amount", "amount desc, updated_at"])
    inner = (
        f"select id, amount, updated_at, row_number() over (partition by id order by {order}) as place from {TESTED}"
    )
    inner, outer = random.choice([(f"{inner}\nFILTER", ""), (inner, "\nFILTER")])
    sql = f"select id, amount, updated_at from (select * from ({inner}\n) where place = 1){outer}"
    return Query(sql, "id", is_settled=not outer)


def hashed_key(random):
    key = random.choice(["md5(id::text)", "{{ dbt_utils.generate_surrogate_key(['id']) }}", "id || '-' || account_id"])
    return Query(
        f"select {key} as row_key, amount, updated_at\nfrom {TESTED}\nFILTER", "row_key", strategies=("merge",)
    )


def versions(random):
    return Query(f"select id, amount, updated_at{stamp(random)}\nfrom {source(random)}\nFILTER", ["id", "updated_at"])


def odd_buckets(random):
    start = random.choice(
        [
            "date_trunc('month', updated_at)::date",
            "date_trunc('day', updated_at - interval '5 hours')",
            "date_trunc('week', updated_at + interval '1 day') - interval '1 day'",
            "date_trunc('month', date_trunc('week', updated_at))",
            "time_bucket(interval '2 days', updated_at)",
        ]
    )
    sql = f"select {start} as period_start, count(*) as events, max(updated_at) as last_at\nfrom {TESTED}\nFILTER"
    watermark, subject = random.choice(
        [("period_start", start), ("period_start", "updated_at"), ("last_at", "updated_at")]
    )
    return Query(f"{sql}\ngroup by 1", "period_start", watermark, subject)


def rolled_up(random):
    daily = f"select updated_at::date as day, sum(amount) as total from {TESTED}\nFILTER\ngroup by 1"
    outer = random.choice(
        [
            "date_trunc('month', day) as period_start, max(total) as best from daily group by 1",
            "day as period_start, total - lag(total) over (order by day) as growth from daily",
            "day as period_start, sum(total) over (partition by date_trunc('month', day)) as monthly from daily",
            "day as period_start, total, (select max(total) from daily) as best from daily",
        ]
    )
    return Query(f"with daily as (\n{daily}\n)\nselect {outer}", "period_start", "period_start")


def filtered_after_grouping(random):
    totals = f"select account_id, sum(amount) as amount, max(updated_at) as updated_at from {TESTED} group by 1"
    return Query(f"select * from ({totals}) as totals\nFILTER", "account_id", is_settled=False)


def joined_totals(random):
    totals = f"select id, count(*) as versions from {TESTED}\nFILTER\ngroup by id"
    sql = (
        f"select id, amount, versions, updated_at from {TESTED}\n{random.choice(['left', 'inner'])} join (\n{totals}\n)"
    )
    return Query(f"{sql} as totals using (id)\nFILTER", "id")


def tagged_union(random):
    query = union(random)
    sql = re.sub(r"id \* 2 \+ \d as id", "id", query.sql)
    return Query(sql, "id", is_trap=True, strategies=("delete+insert",), own_maximum=query.own_maximum)


QUERIES = [rows, buckets] * 4 + [composite, totals, layered, ranked, odd_buckets, rolled_up] * 2
QUERIES += [renamed, joined, deduplicated, union, clock, hashed_key, versions, filtered_after_grouping, joined_totals]
QUERIES += [partitions, appends, fans_out, looks_across_rows, counts_up, tagged_union]


def incremental(sql):
    return f"{{% if is_incremental() %}}\n{sql}\n{{% endif %}}"


def generate(random, name):
    """A model's text, the macros that only it calls, and its query."""
    query = random.choice(QUERIES)(random)
    column, subject, operator = query.watermark, query.subject, random.choice([">", ">", ">="])
    is_time = column != "id"
    maximum = f"max({column})"
    if is_time:
        forms = ["{}", "{}", "{}", "coalesce({}, '1900-01-01')", "cast({} as timestamp)", "{}::date"]
        maximum = random.choice(forms).format(maximum)
    # A limit in docs/safety.md: from a date, the last day's stamps and NULL keys are loaded again.
    if maximum.endswith("::date") and (STAMP in query.sql or "'events'" in query.sql):
        query.is_settled = False
    lookup = f"select {maximum} as newest from {{{{ this }}}}"
    keyword, own = random.choice([("where", ""), ("and", "where amount < 9\n")])
    top, ctes, macros, bound, join = "", [], "", f"({lookup})", ""

    spelling = random.choice(
        ["plain"] * 4 + ["filter macro", "bound macro", "cte", "join", "set", "query", "statement"]
    )
    if spelling == "bound macro":
        macros = f"{{% macro {name}_newest(name) %}}(select max({{{{ name }}}}) from {{{{ this }}}}){{% endmacro %}}\n"
        bound = f"{{{{ {name}_newest('{column}') }}}}"
    elif spelling == "cte":
        ctes, bound = [incremental(f"watermark as ({lookup}),")], "(select newest from watermark)"
    elif spelling == "join" and "select *" not in query.sql:
        join, bound = incremental(f"cross join ({lookup}) as watermark") + "\n", "watermark.newest"
    elif spelling == "set":
        top, bound = f"{{% set newest %}}({lookup}){{% endset %}}\n", "{{ newest }}"
    elif spelling in ("query", "statement") and is_time:
        lookup = f"select coalesce(max({column}), '1900-01-01') from {{{{ this }}}}"
        fetch = {
            "query": f"{{% set lookup %}}{lookup}{{% endset %}}\n"
            "{% set newest = run_query(lookup).columns[0].values()[0] %}",
            "statement": f"{{% call statement('newest', fetch_result=true) %}}{lookup}{{% endcall %}}\n"
            "{% set newest = load_result('newest')['data'][0][0] %}",
        }
        top = f"{{% if is_incremental() and execute %}}\n{fetch[spelling]}\n{{% endif %}}\n"
        bound = "cast('{{ newest }}' as timestamp)"

    def condition(tag):
        limit = bound.replace("{{ this }}", f"{{{{ this }}}} where kind = '{tag}'") if tag else bound
        flipped = f"{limit} {operator.replace('>', '<')} {subject}"
        return f"{keyword} {random.choice([f'{subject} {operator} {limit}'] * 4 + [flipped])}"

    def filtered(make):
        tags = iter(query.own_maximum if random.random() < 0.5 else [])
        return re.sub("FILTER", lambda _: join + own + make(condition(next(tags, None))), query.sql)

    layout = random.choice(["flat"] * 4 + ["cte"] * 2 + ["subquery", "two statements", "query macro"])
    if spelling == "filter macro":
        macros = f"{{% macro {name}_filter() %}}\n{incremental(condition(None))}\n{{% endmacro %}}\n"
        sql = query.sql.replace("FILTER", f"{own}{{{{ {name}_filter() }}}}")
    elif layout == "two statements" and not ctes and not join:
        sql = f"{{% if is_incremental() %}}\n{filtered(str)}\n{{% else %}}\n{filtered(lambda _: '')}\n{{% endif %}}"
    else:
        sql = filtered(incremental)
    if ctes or layout == "cte":
        sql = "\n".join(["with", *ctes, f"recent as (\n{sql}\n)\n\nselect * from recent"])
    elif layout == "subquery":
        sql = f"select * from (\n{sql}\n) as recent"
    sql = top + sql
    if layout == "query macro":
        macros += f"{{% macro {name}_query() %}}\n{sql}\n{{% endmacro %}}\n"
        sql = f"{{{{ {name}_query() }}}}"
    if random.random() < 0.2:
        sql = re.sub(r"\b(select|from|where|as|group by|max|with|union all)\b", lambda word: word[0].upper(), sql)

    key = f", unique_key={query.key!r}" if query.key else ""
    config = f"materialized='incremental', incremental_strategy='{random.choice(query.strategies)}'{key}"
    return f"{{{{ config({config}) }}}}\n\n{sql}\n", macros, query
