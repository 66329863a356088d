"""A model for each form that a rewrite takes, and the rows that they all run on."""

import re
from dataclasses import dataclass

# (id, account_id, region, status, amount, hours after the new year)
FIRST = [
    (1, 5, "west", "paid", 1, -24 * 800),
    (2, 1, "north", "open", 2, -100),
    (2, 1, "north", "paid", 2, -50),
    (3, 2, None, "open", 3, 10),
    (3, 2, None, "open", 3, 10),
    (4, 1, "south", None, 4, 12),
    (4, 1, "south", "open", 5, 12),
    (None, 2, "north", "open", 6, 14),
    (None, 2, "north", "open", 6, 14),
    (5, None, "north", "open", 1, 20),
    (6, 3, "north", "open", 7, 30),
]
SECOND = [
    (7, 4, None, "open", 8, -10),  # late, and in the year before
    (8, 3, "south", "open", 9, 30),  # at the maximum
    (4, 1, "south", "stale", 1, -5),  # late, and older than the row that is loaded
    (3, 2, None, "paid", 3, 55),
    (9, 1, "north", "open", 2, 60),
    (9, 1, "north", "open", 1, 60),
    (None, 2, "south", "open", 5, 61),
    (10, None, "north", "open", 4, 62),
]
# A version with no time must lose to one that has a time.
UNTIMED = (6, 3, "north", "untimed", 1, None)


@dataclass
class Case:
    query: str
    key: object = "id"
    config: str = ""
    is_aggregate: bool = False
    # Whether the SQL depends on the type of the watermark, and so runs with each.
    each_time_kind: bool = False
    # Where the fix is held back, by design.
    held_on: tuple = ()

    def text(self, warehouse):
        strategy = "delete+insert" if warehouse == "clickhouse" else "merge"
        config = f"materialized='incremental', incremental_strategy='{strategy}', unique_key={self.key!r}{self.config}"
        trunc = {"bigquery": r"date_trunc(\2, \1)", "sqlserver": r"datetrunc(\1, \2)", "fabric": r"datetrunc(\1, \2)"}
        query = re.sub(r"TRUNC\((\w+), (\w+)\)", trunc.get(warehouse, r"date_trunc('\1', \2)"), self.query)
        return f"{{{{ config({config}) }}}}\n\n{query}\n"


def incremental(condition):
    return f"{{% if is_incremental() %}}\n{condition}\n{{% endif %}}"


def after(column, subject="updated_at", operator=">"):
    return incremental(f"where {subject} {operator} (select max({column}) from {{{{ this }}}})")


def bucket(unit):
    start = f"TRUNC({unit}, updated_at)"
    query = f"select {start} as period_start, sum(amount) as total\nfrom {TESTED}\n"
    query += f"{after('period_start', operator='>=')}\ngroup by {start}"
    return Case(query, "period_start", is_aggregate=True, each_time_kind=unit != "hour")


EVENTS, TESTED = "{{ source('raw', 'events') }}", "{{ source('raw', 'tested_events') }}"
NEWER = after("updated_at")
FEW = "id, status, amount, details, updated_at"
MANY = FEW + "".join(f", amount + {number} as amount_{number}" for number in range(14))
STAMP = "current_timestamp as loaded_at"
GRAIN = ", meta={'dbt_idem': {'key_is_grain': true}}"
# On SQL Server, the hash of a part of unknown type may lose letters.
NO_BACKFILL = ("athena", "clickhouse", "sqlserver")
# Ties need an order on the whole row. Redshift has none, and the others have a hash, which a stamp would change.
NO_ROW_ORDER = ("redshift",)
ROW_IS_HASHED = ("trino", "athena", "sqlserver", "fabric")

CASES = {
    "dedup_alone": Case(f"select {FEW}\nfrom {EVENTS}"),
    "proved_key": Case(f"select {FEW}\nfrom {TESTED}\n{NEWER}", each_time_kind=True),
    "unproved_key": Case(f"select {FEW}\nfrom {EVENTS}\n{NEWER}", each_time_kind=True),
    "one_tie_column": Case(f"select id, amount, updated_at\nfrom {TESTED}\n{NEWER}"),
    "many_columns": Case(f"select {MANY}\nfrom {EVENTS}\n{NEWER}"),
    "star": Case(f"select *\nfrom {EVENTS}\n{NEWER}", held_on=NO_ROW_ORDER),
    "star_with_alias": Case(f"select e.*\nfrom {TESTED} as e\n{NEWER}", held_on=NO_ROW_ORDER),
    "star_from_cte": Case(
        f"with recent as (\n    select * from {EVENTS}\n{NEWER}\n)\n\nselect * from recent", held_on=NO_ROW_ORDER
    ),
    "alias_hides_column": Case(f"select id, 10 - amount as amount, updated_at\nfrom {TESTED}\n{NEWER}"),
    "distinct": Case(f"select distinct id, amount, updated_at\nfrom {EVENTS}\n{NEWER}"),
    "joined": Case(
        f"select e.id, a.tier, e.amount, e.updated_at\nfrom {TESTED} as e\n"
        "left join {{ source('raw', 'accounts') }} as a on a.account_id = e.account_id\n"
        + after("updated_at", "e.updated_at")
    ),
    "window_in_hours": Case(
        f"select {FEW}\nfrom {TESTED}\n{NEWER}",
        config=", meta={'dbt_idem': {'lookback': '60 hours'}}",
        each_time_kind=True,
    ),
    "watermark_in_cte": Case(
        "with\n"
        + incremental("watermark as (select max(updated_at) as newest from {{ this }}),")
        + f"\nrecent as (\n    select {FEW} from {TESTED}\n"
        + incremental("where updated_at > (select newest from watermark)")
        + "\n)\n\nselect * from recent",
    ),
    "empty_guard": Case(
        f"select id, max(updated_at) as updated_at\nfrom {TESTED}\n"
        + incremental(
            "where id in (select id from " + TESTED + " where updated_at >= (select max(updated_at) from {{ this }}))"
        )
        + "\ngroup by id",
        is_aggregate=True,
        each_time_kind=True,
    ),
    **{f"by_{unit}": bucket(unit) for unit in ["hour", "day", "week", "month", "year"]},
    "totals": Case(
        f"select account_id, sum(amount) as total, max(updated_at) as last_seen_at\nfrom {TESTED}\n"
        f"{after('last_seen_at')}\ngroup by account_id",
        "account_id",
        is_aggregate=True,
        each_time_kind=True,
    ),
    "stamped": Case(f"select {FEW}, {STAMP}\nfrom {EVENTS}\n{NEWER}", each_time_kind=True),
    "stamped_star": Case(f"select *, {STAMP}\nfrom {TESTED}\n{NEWER}", held_on=NO_ROW_ORDER + ROW_IS_HASHED),
    "stamped_buckets": Case(
        f"select TRUNC(day, updated_at) as period_start, sum(amount) as total, {STAMP}\nfrom {TESTED}\n"
        f"{after('period_start', operator='>=')}\ngroup by TRUNC(day, updated_at)",
        "period_start",
        is_aggregate=True,
    ),
    "clock_watermark": Case(f"select {FEW}, {STAMP}\nfrom {TESTED}\n{after('loaded_at')}"),
    "surrogate_key": Case(
        f"select account_id, region, amount, updated_at\nfrom {TESTED}\n{NEWER}",
        ["account_id", "region"],
        GRAIN,
        held_on=NO_BACKFILL,
    ),
    "surrogate_key_star": Case(
        f"select *\nfrom {EVENTS}\n{NEWER}", ["account_id", "region"], GRAIN, held_on=NO_BACKFILL + NO_ROW_ORDER
    ),
    "surrogate_key_stamped": Case(
        f"select account_id, region, amount, updated_at, {STAMP}\nfrom {TESTED}\n{NEWER}",
        ["account_id", "region"],
        GRAIN,
        held_on=NO_BACKFILL,
    ),
}
NUMBERED = Case(f"select distinct id\nfrom {TESTED}\n{after('id', 'id')}")
