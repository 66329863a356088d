"""The sources, what is declared of them, and what they hold at each run. Every name, test and type is true."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import lru_cache
from random import Random

# A Monday, so that a window crosses the start of a week, a month and a year.
START = datetime(2024, 1, 1)
ANCIENT = START - timedelta(days=800)
# Less than the default lookback, also between two dates.
MOST_HOURS_LATE = 47
RUNS = 3


@dataclass(frozen=True)
class Table:
    columns: dict
    # What names a row. A log has several versions and copies of one.
    identity: tuple
    is_log: bool = False
    # The times that a model may filter on, likeliest first.
    times: tuple = ()

    @property
    def changes_in_place(self):
        return "updated_at" in self.columns and not self.is_log


VALUES = {"account_id": "bigint", "region": "text", "status": "text", "amount": "bigint"}
TIMES = {"created_at": "timestamp", "updated_at": "timestamp"}
VERSIONED = ("updated_at", "created_at")
TABLES = {
    "events": Table({"event_id": "bigint", **VALUES, "tags": "text[]", **TIMES}, ("event_id",), True, VERSIONED),
    "orders": Table({"order_id": "bigint", **VALUES, **TIMES}, ("order_id",), False, VERSIONED),
    "clicks": Table(
        {"click_id": "bigint", **VALUES, "tags": "text[]", "clicked_at": "timestamp"},
        ("click_id",),
        times=("clicked_at",),
    ),
    "order_lines": Table(
        {"order_id": "bigint", "line_number": "bigint", **VALUES, "updated_at": "timestamp"},
        ("order_id", "line_number"),
        True,
        ("updated_at",),
    ),
    "quotas": Table(
        {"region": "text", "channel": "text", "quota_date": "date", "amount": "bigint", "updated_at": "timestamp"},
        ("region", "channel", "quota_date"),
        times=("updated_at", "quota_date"),
    ),
    "accounts": Table({"account_id": "bigint", "tier": "text"}, ("account_id",)),
    "contacts": Table({"contact_id": "bigint", "account_id": "bigint"}, ("contact_id",)),
    # The one joined table that does not stand still.
    "plans": Table({"account_id": "bigint", "plan_name": "text"}, ("account_id",)),
}
# Each source has all the tables. Those with tests lack the rows that would fail them.
SOURCES = {"raw": (), "typed": ("types",), "tested": ("tests",), "documented": ("types", "tests")}
NULLABLE = ("region", "status", "amount", "tags")


def has_tests(source):
    return "tests" in SOURCES[source]


def uniqueness_test(columns):
    return {"dbt_utils.unique_combination_of_columns": {"arguments": {"combination_of_columns": list(columns)}}}


def declarations():
    """The content of sources.yml."""

    def column(source, table, name):
        tests = ["not_null"] * (name not in NULLABLE) + ["unique"] * (table.identity == (name,) and not table.is_log)
        typed = {"data_type": table.columns[name]} if "types" in SOURCES[source] else {}
        return {"name": name, **typed, **({"data_tests": tests} if has_tests(source) and tests else {})}

    def entry(source, name, table):
        columns = {"columns": [column(source, table, name) for name in table.columns]} if SOURCES[source] else {}
        is_unique = has_tests(source) and len(table.identity) > 1 and not table.is_log
        return {"name": name, **columns, **({"data_tests": [uniqueness_test(table.identity)]} if is_unique else {})}

    return {"sources": [{"name": s, "tables": [entry(s, *table) for table in TABLES.items()]} for s in SOURCES]}


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The sources at one run."""

    clock: datetime
    tables: dict

    def rows(self, source, table):
        rows = self.tables[table]
        if has_tests(source):
            return [row for row in rows if all(value is not None or name in NULLABLE for name, value in row.items())]
        return rows

    def select(self, source, table):
        """A query for a table's rows, on DuckDB or PostgreSQL."""

        def literal(value):
            if isinstance(value, list):
                return "array[" + ", ".join(map(literal, value)) + "]" if value else "array[]::text[]"
            return "null" if value is None else str(value) if isinstance(value, int) else f"'{value}'"

        columns = TABLES[table].columns
        rows = ", ".join(f"({', '.join(literal(row[name]) for name in columns)})" for row in self.rows(source, table))
        casts = ", ".join(f"cast({name} as {kind}) as {name}" for name, kind in columns.items())
        return f"select {casts} from (values {rows}) as listed ({', '.join(columns)})"


def has_untimed_rows(seed):
    return seed % 2 == 1


class Feed:
    """Makes the rows of one table. A version changes only the status, the amount and the update time."""

    def __init__(self, name, random, has_ties):
        self.name, self.table, self.random, self.has_ties = name, TABLES[name], random, has_ties
        self.rows, self.count = [], 0

    def time_of(self, row):
        return row[self.table.times[0]]

    def identity_of(self, row):
        return tuple(row[name] for name in self.table.identity)

    def add(self, time, *, may_lack_key=False, **fixed):
        choose = self.random.choice
        self.count += 1
        number = None if may_lack_key and self.random.random() < 0.12 else self.count
        row = dict.fromkeys(["created_at", "updated_at", "clicked_at"], time) | {
            "event_id": number,
            "click_id": self.count,
            "order_id": (self.count + 1) // 2 if self.name == "order_lines" else self.count,
            "line_number": self.count % 2 + 1,
            "account_id": choose([1, 2, 3, 4, 1, 2, 3, 4, None if may_lack_key else 5]),
            # Joined with a dash, two pairs of these are the same text.
            "region": choose(["a", "a-b", "North", "north", None]),
            "channel": choose(["c", "b-c"]),
            "status": choose(["open", "paid", "void", None]),
            "amount": choose([*range(1, 10), None]),
            "tags": choose([["x"], ["x", "y"], ["y", "z", "x"], []]),
            "quota_date": (time or START - timedelta(days=20)).date(),
        }
        row = {name: (row | fixed)[name] for name in self.table.columns}
        if self.table.is_log or all(self.identity_of(row) != self.identity_of(other) for other in self.rows):
            self.rows.append(row)

    def change(self, time, newest):
        """Gives a row a new version, which in a log may be older than one that it has."""
        if "updated_at" not in self.table.columns:
            return
        oldest = (newest - timedelta(hours=MOST_HOURS_LATE)).date()

        def can_change(row):
            since = row.get("created_at") if self.table.is_log else row["updated_at"]
            is_in_order = since is None or (since <= time if self.table.is_log else since < time)
            is_known = self.name == "quotas" or None not in self.identity_of(row)
            is_recent = oldest <= row.get("quota_date", oldest) <= max(oldest, time.date())
            return is_in_order and is_known and is_recent and row["region"] != "west"

        if candidates := [row for row in self.rows if can_change(row)]:
            row = self.random.choice(candidates)
            if not self.table.is_log:
                self.rows.remove(row)
            self.rows.append(self.revised(row) | {"updated_at": time})

    def revised(self, row):
        values = {"status": self.random.choice(["open", "paid", "void"]), "amount": self.random.randint(1, 9)}
        return {name: values.get(name, value) for name, value in row.items()}

    def repeat(self, since):
        """Sends a recent row again, or another version with the same time."""
        recent = [r for r in self.rows if None not in self.identity_of(r) and (self.time_of(r) or ANCIENT) >= since]
        if self.table.is_log and recent:
            row = self.random.choice(recent)
            self.rows.append(self.revised(row) if self.has_ties and self.random.random() < 0.6 else row)


@lru_cache(maxsize=64)
def snapshots(seed, has_ties=True):
    """The sources at each run, and then once more, a minute later and in another order.

    A late row has its ids and its times. Without `has_ties`, two rows of a table share a time only if they are copies.
    """
    random = Random(f"history {seed}")
    feeds = [Feed(name, random, has_ties) for name, table in TABLES.items() if table.times]
    newest = START + timedelta(hours=random.choice([-170, -120, -70, 600]))
    accounts = [{"account_id": number, "tier": [None, "gold", "free"][number % 3]} for number in (1, 2, 3, 5, 6, 9)]
    contacts = [{"contact_id": number, "account_id": account} for number, account in enumerate([1, 1, 2, 3, 3, 3, 9])]
    used, result = {feed.name: set() for feed in feeds}, []

    def times(feed, hours, count):
        free = [time for hour in hours if (time := newest + timedelta(hours=hour)) not in used[feed.name]]
        chosen = random.sample(free, min(count, len(free)))
        used[feed.name].update(chosen)
        return chosen + (chosen[:1] if has_ties else [])

    for run in range(RUNS):
        span = random.choice([6, 30, 60, 100]) if run else 150
        for feed in feeds:
            if run == 0:
                feed.add(ANCIENT, account_id=9, region="west", status="kept", amount=5)
                feed.add(ANCIENT + timedelta(hours=1), account_id=9, region="west", status="kept", amount=6)
            if run == 0 and has_untimed_rows(seed):
                feed.add(None)
            late = times(feed, range(-MOST_HOURS_LATE, 0), 5) + [newest] * has_ties if run else []
            fresh = times(feed, range(1, span), 5 if run else 11) + times(feed, [span], 1)
            for time in sorted(late + fresh):
                if random.random() < 0.35:
                    feed.change(time, newest if run else time)
                else:
                    feed.add(time, may_lack_key=time > newest)
            for _ in range(3):
                feed.repeat(newest - timedelta(hours=MOST_HOURS_LATE))
        newest += timedelta(hours=span)
        plans = [{"account_id": row["account_id"], "plan_name": f"plan {run}"} for row in accounts]
        tables = {feed.name: random.sample(feed.rows, len(feed.rows)) for feed in feeds}
        tables |= {"accounts": accounts, "contacts": contacts, "plans": plans}
        result.append(Snapshot(newest + timedelta(minutes=1), tables))
    again = {name: rows[::-1] for name, rows in result[-1].tables.items()}
    return [*result, Snapshot(result[-1].clock + timedelta(minutes=1), again)]
