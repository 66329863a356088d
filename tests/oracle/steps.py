"""The operators. Each changes a query, or leaves it if it lacks the columns. `random` draws only the meaning."""

from dataclasses import replace

from .catalogue import functions
from .history import TABLES
from .query import CLOSED, GROUPED, OWN, PLAIN, WINDOWED, Column, Query


def some(random, names, most):
    return random.sample(names, random.randint(0, min(most, len(names))))


def cast(query, sql, kind):
    return query.draft.spell(f"cast({sql} as {kind})", f"({sql})::{kind}" if " " in sql else f"{sql}::{kind}")


def now(query):
    return query.draft.spell("current_timestamp", "now()")


def call(query, random, kind):
    """A function of the catalogue on some of the columns."""
    catalogue = functions(kind, query.draft.portable)
    for function in random.sample(catalogue, min(len(catalogue), 8)):
        choices = [[n for n in query.steady(p) if query.columns[n].is_raw] for p in function.parameters]
        if all(choices):
            names = [random.choice(names) for names in choices]
            varies = "tie" if function.picks_by_value else "chance" if function.follows_order else None
            return Column(f"{function.name}({query.sql(names)})", function.result, varies=varies), names
    return None, []


def period(query, random, name):
    """A time, rounded down."""
    column = query.columns[name]
    sql, day = column.sql, cast(query, column.sql, "date")
    forms = [(day, "date")] * 4 + [(f"date_trunc('{unit}', {sql})", "timestamp") for unit in ("day", "week", "month")]
    forms += [
        (f"date_trunc('{random.choice(['hour', 'day', 'year'])}', {sql})", "timestamp"),
        (cast(query, f"date_trunc('month', {sql})", "date"), "date"),
        (f"date_trunc('day', {sql} - interval '5 hours')", "timestamp"),
        (f"date_trunc('week', {sql} + interval '1 day') - interval '1 day'", "timestamp"),
    ]
    if not query.draft.portable:
        forms.append(
            random.choice([(f"time_bucket(interval '5 days', {sql})", column.type), (f"last_day({sql})", "date")])
        )
    return Column(*random.choice(forms), time=column.time, is_never_null=column.is_never_null)


def main_time(query, random):
    """Mostly the one that the filter compares, or will."""
    times = query.times()
    likeliest = query.filtered.time if query.filtered else TABLES[query.table].times[0]
    likely = [name for name in times if query.columns[name].time == likeliest]
    return random.choice(likely if likely and random.random() < 0.85 else times or [None])


def choose(query, random):
    query.allow(GROUPED)
    needed = {main_time(query, random), *(random.choice(query.identities) if query.identities else [])}
    needed |= {name for name, c in query.columns.items() if query.filtered and c.time == query.filtered.time}
    kept = [name for name in query.columns if random.random() < (0.96 if name in needed else 0.6)]
    query.keep(kept or list(query.columns))


def compute(query, random):
    query.allow(GROUPED)
    column, names = call(query, random, "scalar")
    if column:
        query.draft.traits.functions.add(column.sql.partition("(")[0])
        # A computed column may have any name, also one that no longer fits it.
        keeps_name = random.random() < 0.25 and not query.columns[names[0]].time
        query.put(names[0] if keeps_name else query.draft.fresh("value"), column)


def revalue(query, random):
    """Makes NULLs, hides them, or makes different values the same."""
    query.allow(GROUPED)
    if names := query.steady("bigint", "text"):
        name = random.choice(names)
        column = query.columns[name]
        sql, other = column.sql, "2" if column.type == "bigint" else "'a'"
        forms = [f"nullif({sql}, {other})", f"case when {sql} > {other} then {sql} end"]
        forms.append(f"({sql} % 4)" if column.type == "bigint" else f"lower({sql})")
        if random.random() < 0.25:
            # No row has this value, so the column tells the same rows apart.
            sentinel = "-1" if column.type == "bigint" else "'none'"
            query.columns[name] = Column(f"coalesce({sql}, {sentinel})", column.type, column.time)
            query.is_open &= not query.draft.portable
        else:
            query.put(name, Column(random.choice(forms), column.type))


def rename(query, random):
    query.allow(GROUPED)
    lone = [name for identity in query.identities if len(identity) == 1 for name in identity]
    old, new = random.choice([(main_time(query, random), "moment")] + [(name, "id") for name in lone] * 2)
    if old and new not in query.columns:
        query.put(new, query.columns[old])
        query.alias({old}, new)
        query.keep([name for name in query.columns if name != old])


def add_period(query, random):
    query.allow(GROUPED)
    if name := main_time(query, random):
        column = period(query, random, name)
        query.put(random.choice([name, "activity_date", "activity_date"]), column)


def retime(query, random):
    """Moves a time, or turns it into a number or text under the same name."""
    query.allow(GROUPED)
    if name := main_time(query, random):
        column, other = query.columns[name], query.columns[random.choice(query.times())].sql
        sql = column.sql
        forms = [
            (f"({sql} {random.choice('+-')} interval '{random.choice(['2 hours', '5 days'])}')", "timestamp"),
            (cast(query, sql, "timestamp"), "timestamp"),
            (f"{random.choice(['coalesce', 'greatest', 'least'])}({sql}, {other})", "timestamp"),
            (cast(query, sql, "text"), "text"),
            (cast(query, f"extract(epoch from {sql})", "bigint"), "bigint"),
        ]
        query.put(name, Column(*random.choice(forms), time=column.time))


def stamp(query, random):
    query.allow(GROUPED)
    if random.random() < 0.85:
        query.put("loaded_at", Column(now(query), "timestamp", varies="stamp"))
    else:
        # GROUP BY ALL might group by it.
        query.allow(WINDOWED)
        query.put("lot", Column(random.choice(["random()", "gen_random_uuid()"]), "float", varies="stamp"))


def restrict(query, random):
    query.allow(PLAIN)
    if names := [name for name in query.steady("bigint", "text") if not query.columns[name].time]:
        column = query.columns[random.choice(names)]
        sql = column.sql
        tests = ["> 1", "<> 3", "between 2 and 20"] if column.type == "bigint" else ["<> 'void'", "not in ('a', 'x')"]
        test = f"{sql} {random.choice([*tests, 'is not null'])}"
        query.conditions.append(random.choice([test, test, f"({test} or {sql} is null)"]))


def clock_condition(query, random):
    query.allow(PLAIN)
    traits = query.draft.traits
    if traits.reads_clock or not (name := main_time(query, random)):
        return
    sql, clock = query.columns[name].sql, random.choice([now(query), "current_date"])
    traits.reads_clock, traits.forgets = True, random.random() < 0.6
    if traits.forgets:
        span = f"interval '{random.choice([2, 3, 400])} days'"
        forms = [f"{sql} >= {clock} - {span}", f"{clock} - {span} <= {sql}", f"{sql} + {span} >= {clock}"]
        forms.append(f"not ({sql} < {clock} - {span})")
    else:
        forms = [f"{sql} < {clock}", f"{clock} > {sql}"]
    query.conditions.append(query.draft.spell(*forms))


def join(query, random):
    query.allow(PLAIN)
    draft, account = query.draft, query.columns.get("account_id")
    table = random.choice(["accounts"] * 4 + ["contacts", "contacts", "plans", "totals"])
    name = {"accounts": "tier", "contacts": "contact_id", "plans": "plan_name", "totals": "lifetime_clicks"}[table]
    if not account or account.type != "bigint" or name in query.columns or any(table in j for j in query.joins):
        return
    relation, kind = draft.table(table), random.choice(["left join", draft.spell("join", "inner join")])
    if table == "totals":
        relation = draft.nested(f"select account_id, count(*) as {name} from {draft.table('clicks')} group by 1")
        draft.traits.joins_a_feed = True
    sides = [f"{table}.account_id", account.sql]
    tests = [f"on {sides[0]} = {sides[1]}", f"on {sides[1]} = {sides[0]}"]
    using = ["using (account_id)"] if account.sql == OWN + "account_id" and not query.joins else []
    query.joins.append(f"{kind} {relation} as {table} {draft.spell(*tests, *using)}")
    column_type, varies = TABLES.get(table, TABLES["clicks"]).columns.get(name, "bigint"), None
    if table == "plans":
        varies, draft.traits.keeps_history = "history", True
    query.put(name, Column(f"{table}.{name}", column_type, is_raw=table != "totals", varies=varies))
    if table == "contacts":
        query.multiply(name)


def outer_side(query, random):
    """Gives each account a row, also if the query has none for it."""
    if "account_id" not in query.steady("bigint"):
        return
    query.wrap()
    query.is_open = False
    on = "on accounts.account_id = §account_id"
    query.joins.append(f"{random.choice(['right', 'full'])} join {query.draft.table('accounts')} as accounts {on}")
    query.columns = {name: replace(column, is_never_null=False) for name, column in query.columns.items()}
    query.put("account_id", Column("accounts.account_id", "bigint"))
    query.uniques, query.has_source_rows = [], False


def semi_join(query, random):
    query.allow(PLAIN)
    if "account_id" in query.steady("bigint"):
        table = query.draft.table(random.choice(["accounts", "contacts"]))
        test = f"{random.choice(['in', 'in', 'not in'])} (select account_id from {table} where account_id <> 2)"
        query.conditions.append(f"{query.sql(['account_id'])} {test}")


def unnest(query, random):
    query.allow(PLAIN)
    if "tag" in query.columns:
        return
    values = query.sql(["tags"]) if query.steady("text[]") == ["tags"] else "array['x', 'y']"
    if query.draft.spell(True, False):
        query.joins.append(f"cross join unnest({values}) as tagged (tag)")
        query.put("tag", Column("tagged.tag", "text"))
    else:
        query.put("tag", Column(f"unnest({values})", "text"))
        query.stage = CLOSED
    query.multiply("tag")


def group_terms(query, random):
    """Columns to group or partition by, by their names."""
    time = main_time(query, random)
    others = [name for name in query.steady("bigint", "text") if name != "amount" and not query.columns[name].time]
    # An order moves between periods of its update time, which no project file shows.
    if time and query.columns[time].time == "updated_at" and not TABLES[query.table].is_log:
        time = next((name for name in query.times() if query.columns[name].time != "updated_at"), None)
    if time and random.random() < 0.65:
        terms = {name: query.columns[name] for name in some(random, others, 2)}
        return {"period_start": period(query, random, time)} | terms
    names = ["account_id"] if "account_id" in others and random.random() < 0.6 else some(random, others, 2)
    return {name: query.columns[name] for name in names}


def has_exact_time(query, name):
    """Whether only copies tie in it, in a history without ties."""
    column = query.columns.get(name)
    return column and column.is_raw and query.has_source_rows and column.time == TABLES[query.table].times[0]


def aggregate(query, random):
    query.allow(PLAIN)
    terms, time = group_terms(query, random), main_time(query, random)
    if not terms:
        return
    query.draft.traits.groups_ranked_rows |= query.is_ranked
    measures = {"row_count": Column("count(*)", "bigint", is_count=True)}
    if "amount" in query.steady("bigint"):
        measures["amount"] = Column(f"sum({query.sql(['amount'])})", "bigint")
    if random.random() < 0.4 and (column := call(query, random, "aggregate")[0]):
        measures[query.draft.fresh("measure")] = column
    if time and ("period_start" not in terms or random.random() < 0.5):
        column, extreme = query.columns[time], random.choice(["max"] * 6 + ["min"])
        name = "last_seen_at" if extreme == "max" else "first_seen_at"
        measures[name] = Column(f"{extreme}({column.sql})", column.type, time=column.time)
    query.columns = terms | {name: column for name, column in measures.items() if name not in terms}
    query.groups = list(dict.fromkeys(column.sql for column in terms.values()))
    query.identities, query.uniques = [frozenset(terms)], [frozenset(terms)]
    query.stage, query.is_open, query.has_source_rows, query.looks_across_rows = GROUPED, False, False, True
    if random.random() < 0.08:
        query.tail.append("having count(*) > 1")


def total_order(query, first):
    return ", ".join([first, *(query.columns[name].sql for name in query.steady())])


def window(query, random):
    query.allow(PLAIN)
    time, terms = main_time(query, random), group_terms(query, random)
    partition = "partition by " + ", ".join(column.sql for column in terms.values()) if terms else ""
    column = call(query, random, "aggregate")[0] or Column("count(*)", "bigint")
    if time and random.random() < 0.5:
        sql = query.sql([time])
        column = Column(random.choice(["count(*)", "rank()", "dense_rank()"]), "bigint")
        if random.random() < 0.3:
            column = Column(f"{random.choice(['lag', 'lead', 'first_value'])}({sql})", query.columns[time].type)
        partition += f" order by {total_order(query, sql)}"
    query.put(query.draft.fresh("across"), replace(column, sql=f"{column.sql} over ({partition.strip()})"))
    query.stage, query.looks_across_rows = WINDOWED, True


def rank(query, random):
    """Keeps the first rows of each group."""
    draft, time = query.draft, main_time(query, random)
    names = sorted(random.choice(query.identities)) if query.identities else []
    if random.random() < 0.25 or not names:
        names = some(random, query.steady("bigint", "text", "date"), 2)
    if not names or not time:
        return
    query.is_open &= not draft.portable
    query.looks_across_rows = query.is_ranked = True
    query.allow(PLAIN)
    function, most = random.choice([("row_number", 1)] * 8 + [("row_number", 2), ("rank", 1)])
    form = draft.spell("column", *["distinct on"] * ((function, most) == ("row_number", 1)), duckdb=["qualify"] * 2)
    if form == "distinct on":
        # Its ORDER BY would see the aliases of the select list.
        query.wrap()
    order = f"{query.sql([time])} {random.choice(['desc nulls last'] * 5 + ['asc'])}"
    if "amount" in query.steady() and random.random() < 0.1:
        order = f"{query.sql(['amount'])} desc, {order}"
    if has_exact_time(query, time) and random.random() < 0.6:
        draft.traits.needs_distinct_times = True
    elif function == "row_number":
        order = total_order(query, order)
    if function == "row_number" and random.random() < 0.04:
        order, draft.traits.picks_by_chance = "", True
    partition = query.sql(names)
    ranking = f"{function}() over (partition by {partition}{order and ' order by '}{order})"
    test = draft.spell("= 1", "= 1", "<= 1", "< 2") if most == 1 else f"<= {most}"
    if form == "qualify":
        query.tail.append(f"qualify {ranking} {test}")
        query.stage = GROUPED
    elif form == "distinct on":
        query.modifier, query.stage = f" distinct on ({partition})", CLOSED
        query.tail += [f"order by {partition}, {order}"] if order else []
    else:
        query.put("place", Column(ranking, "bigint"))
        query.wrap()
        del query.columns["place"]
        query.conditions.append(f"{OWN}place {test}")
    if (function, most) == ("row_number", 1):
        query.identities.insert(0, frozenset(names))
        query.uniques.append(frozenset(names))


def distinct(query, random):
    query.allow(WINDOWED)
    query.modifier, query.stage = " distinct", CLOSED


def limit(query, random):
    if time := main_time(query, random):
        query.wrap()
        order = total_order(query, f"{query.sql([time])} {random.choice(['desc', 'asc'])}")
        query.tail.append(f"order by {order}\nlimit 12")
        query.stage, query.looks_across_rows = CLOSED, True


def union(query, random):
    """Adds the clicks, whose ids are also those of other rows."""
    draft, time = query.draft, main_time(query, random)
    ids = [name for identity in query.identities if len(identity) == 1 for name in identity & {*query.steady("bigint")}]
    if not time or not ids or query.table == "clicks" or not {"account_id", "amount"} <= {*query.steady("bigint")}:
        return
    query.allow(WINDOWED)
    other, is_tagged = Query(draft, "clicks", False), random.random() < 0.7
    if query.filtered and query.filtered.type in ("timestamp", "date") and random.random() < 0.9:
        other.watermark = other.sql(["clicked_at"])
    for branch, own_id, own_time in [(query, ids[0], time), (other, "click_id", "clicked_at")]:
        names = {"id": own_id, "account_id": "account_id", "amount": "amount", "moment": own_time}
        branch.columns = {new: branch.columns[old] for new, old in names.items()}
        branch.columns |= {"feed": Column(f"'{branch.table}'", "text")} if is_tagged else {}
        branch.is_open = False
    both = f"{query.select()}\n{random.choice(['union all'] * 3 + ['union'])}\n{other.select()}"
    query.columns["moment"] = replace(query.columns["moment"], type="timestamp")
    query.columns = {name: replace(column, is_never_null=False) for name, column in query.columns.items()}
    query.identities, query.uniques = [frozenset(["feed", "id"])] * is_tagged, []
    query.has_source_rows = False
    query.start(draft.nested(both))


def view(query, random):
    """Makes all that there is so far an upstream model."""
    if query.filtered or query.draft.traits.picks_by_chance:
        return
    is_named_truly = query.has_source_rows and query.identities
    name = f"stg_{query.draft.fresh(query.draft.name)}__{query.table if is_named_truly else 'prepared'}"
    query.draft.views[name] = f"{{{{ config(materialized='view') }}}}\n\n{query.statement()}\n"
    traits, is_retimed = query.draft.traits, not all(query.columns[time].is_raw for time in query.times())
    traits.changes_unseen |= query.looks_across_rows or traits.joins_a_feed or is_retimed
    query.start(f"{{{{ ref('{name}') }}}}")
    query.is_on_table, query.is_open = True, query.is_open or random.random() < 0.4


def watermark(query, random):
    query.allow(PLAIN)
    name = main_time(query, random)
    disguised = [name for name in query.steady("text", "bigint") if query.columns[name].time]
    if name := (disguised[0] if disguised else name):
        is_rounded = not disguised and random.random() < 0.08
        query.filtered = period(query, random, name) if is_rounded else query.columns[name]
        query.watermark = query.filtered.sql
        query.draft.traits.changes_unseen |= query.looks_across_rows and TABLES[query.table].changes_in_place
        query.draft.traits.changes_unseen |= bool(query.draft.views) and query.filtered.time == "created_at"


ROW_BY_ROW = {choose: 8, compute: 6, revalue: 2, rename: 2, add_period: 2, retime: 2, stamp: 3, restrict: 5}
ANYWHERE = ROW_BY_ROW | {clock_condition: 2, join: 5, semi_join: 1, unnest: 1.5, union: 1.5, distinct: 1}
BEFORE_FILTER = ANYWHERE | {view: 10, rank: 3, aggregate: 1.5, window: 1, limit: 0.2}
AFTER_FILTER = ANYWHERE | {aggregate: 14, rank: 6, window: 2.5, outer_side: 0.5, limit: 0.4}
