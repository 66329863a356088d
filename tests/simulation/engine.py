"""What a test needs from an engine, and the one that is always there."""

import re

from .table import Table


class Engine:
    warehouse = None
    types = {"integer": "bigint", "text": "varchar", "date": "date", "timestamp": "timestamp", "zoned": "timestamptz"}
    unsortable = None
    md5 = "md5({})"
    time_kinds = ("date", "timestamp")
    matches_nulls = False

    def execute(self, sql):
        """The names of the columns, and the rows."""
        raise NotImplementedError

    def close(self):
        pass

    def literal(self, value, kind):
        if kind == "unsortable":
            return self.unsortable.format(value["n"] if value else 0)
        text = "null" if value is None else value if kind == "integer" else f"'{value}'"
        return f"cast({text} as {self.types[kind or 'text']})"

    def inline(self, table):
        def row(values):
            return ", ".join(f"{self.literal(values.get(name), kind)} as {name}" for name, kind in table.kinds.items())

        if not table.rows:
            return f"select * from (select {row({})}) as nothing where 1 = 0"
        return " union all ".join(f"select {row(values)}" for values in table.rows)

    def query(self, sql, tables):
        ctes = ", ".join(f"{name} as ({self.inline(table)})" for name, table in used(sql, tables))
        return Table.of(*self.execute(f"with {ctes} select * from (\n{sql}\n) as model"))

    def change(self, statements, name, table):
        """The table after a backfill. An engine that cannot write computes the value that the UPDATE sets."""
        update = re.search(r"set (\w+) = (.*)\swhere \1 is null", statements[-1], re.S)
        column, value = update.groups() if update else (re.search(r"add \w+ \(?(\w+)", statements[-1])[1], "'none'")
        return (
            table if column in table.kinds else self.query(f"select *, {value} as {column} from {name}", {name: table})
        )


def used(sql, tables):
    return [(name, table) for name, table in tables.items() if re.search(rf"\b{name}\b", sql)]


class Storing(Engine):
    """An engine with real tables."""

    def __init__(self):
        self.stored = {}

    def inline(self, table):
        if not table.rows:
            return Engine.inline(self, table)
        rows = (", ".join(self.literal(row[name], kind) for name, kind in table.kinds.items()) for row in table.rows)
        return f"select * from (values ({'), ('.join(rows)})) as listed ({', '.join(table.kinds)})"

    def create(self, name, table):
        self.execute(f"drop table if exists {name}; create temporary table {name} as {self.inline(table)}")

    def query(self, sql, tables):
        for name, table in used(sql, tables):
            if self.stored.get(name) != table:
                self.create(name, table)
                self.stored[name] = table
        return Table.of(*self.execute(sql))


class Updating(Storing):
    """An engine with a DB-API cursor, which can run a backfill as it is written."""

    def execute(self, sql):
        self.cursor.execute(sql)
        columns = [column[0] for column in self.cursor.description or []]
        return columns, self.cursor.fetchall() if columns else []

    def change(self, statements, name, table):
        self.create(name, table)
        self.stored.pop(name, None)
        for statement in statements:
            self.execute(statement)
        return Table.of(*self.execute(f"select * from {name}"))


class DuckDB(Updating):
    warehouse = "duckdb"
    unsortable = "map(['n'], [{}])"

    def __init__(self):
        import duckdb

        super().__init__()
        self.cursor = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
