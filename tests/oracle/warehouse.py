"""Runs models on DuckDB in this process, and does what dbt's strategies do."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from types import SimpleNamespace

import duckdb
from simulation.engine import Engine
from simulation.model import THIS, Model, compiled

from .history import has_tests

CLOCK = re.compile(r"\b(?:current_timestamp|now\(\)|(current_date))", re.IGNORECASE)


class Failed(Exception):
    """The warehouse refused a statement."""


def plain(value):
    """A value that can be hashed, and that does not depend on the order in which floats were added."""
    if isinstance(value, float):
        return f"{round(value, 6) + 0.0:.6g}"
    return tuple(value) if isinstance(value, list) else value


@dataclass
class Run:
    # Each row maps the columns to their values.
    table: list
    selected: list


class Warehouse:
    def __init__(self):
        self.connection = duckdb.connect(config={"threads": 1, "autoload_known_extensions": False})
        # On tables this small, planning is most of the work.
        self.connection.execute("pragma disable_optimizer")
        self.loaded = {}

    def execute(self, sql):
        try:
            rows = self.connection.execute(sql).fetchall()
        except duckdb.Error as error:
            raise Failed(str(error)[:400]) from None
        names = [column[0] for column in self.connection.description]
        return [dict(zip(names, map(plain, row), strict=True)) for row in rows]

    def relation(self, snapshot, source, table):
        place = (snapshot, has_tests(source), table)
        if place not in self.loaded:
            self.loaded[place] = f"{table}_{len(self.loaded)}"
            self.execute(f"create table {self.loaded[place]} as {snapshot.select(source, table)}")
        return self.loaded[place]


@lru_cache(maxsize=16)
def upstream(text):
    return Model(text, "", Engine())


class Runner(Model):
    """One text of a model. All runners of a warehouse write to the same table."""

    def __init__(self, warehouse, text, macros, views):
        self.warehouse, self.views, self.snapshot = warehouse, views, None
        super().__init__(text, macros, Engine())

    def relation(self, *names):
        if len(names) == 2:
            return self.warehouse.relation(self.snapshot, *names)
        view = upstream(self.views[names[0]])
        return f"({view.render(relation=self.relation)})"

    def execute(self, sql, clock=None):
        clock = clock or self.snapshot.clock
        sql = CLOCK.sub(lambda word: f"date '{clock.date()}'" if word[1] else f"timestamp '{clock}'", sql)
        return self.warehouse.execute(sql)

    def run_query(self, sql):
        rows = [list(row.values()) for row in self.execute(sql)]
        return SimpleNamespace(rows=rows, columns=[SimpleNamespace(values=lambda: [row[0] for row in rows])])

    def query(self, snapshot, table=None):
        self.snapshot = snapshot
        return self.render(table, self.run_query, relation=self.relation)

    def full_refresh(self, snapshot, clock=None):
        return self.execute(self.query(snapshot), clock)

    def build(self, snapshot, *, empty=False):
        self.execute(f"create or replace table {THIS} as from (\n{self.query(snapshot)}\n) {'limit 0' * empty}")
        return list(self.stored().values())

    def stored(self):
        return {row.pop("rowid"): row for row in self.warehouse.execute(f"select rowid, * from {THIS}")}

    def load(self, snapshot, watermark):
        """An incremental run on the table."""
        self.snapshot = snapshot
        table = SimpleNamespace(kinds=[])
        if "pre_hook" in self.config:
            self.execute(f"from {THIS} limit 0")
            table.kinds = [column[0] for column in self.warehouse.connection.description]
            if statement := self.render(table, self.run_query, compiled(self.config["pre_hook"])).strip():
                self.execute(statement)
        (added,) = self.execute(f"insert into {THIS} by name from (\n{self.query(snapshot, table)}\n)")
        rows = self.stored()
        numbers, count = sorted(rows), len(rows) - added["Count"]
        old, selected = set(numbers[:count]), numbers[count:]
        gone, repeated = self.replaced(rows, old, watermark)
        for number in repeated:
            self.execute(f"insert into {THIS} from {THIS} where rowid = {number}")
        if gone:
            self.execute(f"delete from {THIS} where rowid in ({', '.join(map(str, gone))})")
        kept = [number for number in rows if number not in gone] + repeated
        return Run([rows[number] for number in kept], [rows[number] for number in selected])

    def replaced(self, rows, old, watermark):
        """With the selected rows appended to the table: the rows to delete, and those to add once more."""
        if self.strategy == "append" or not self.key:
            return set(), []
        by_key = defaultdict(lambda: ([], []))
        for number, row in rows.items():
            if None not in (key := tuple(row[part] for part in self.key)):
                by_key[key][number not in old].append(number)
        gone, repeated = set(), []
        for stored, sent in by_key.values():
            if stored and sent:
                gone.update(stored)
            if stored and sent and self.strategy == "merge":
                # Sent a key twice, a merge fails or takes either. This takes the newest, the best that could happen.
                sent.sort(key=lambda number: (str(rows[number].get(watermark) or ""), str(rows[number])))
                gone.update(sent[:-1])
                repeated += sent[-1:] * (len(stored) - 1)
        return gone, repeated
