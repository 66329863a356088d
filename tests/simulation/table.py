"""Tables in memory, and what dbt's strategies do to them."""

from collections import Counter
from dataclasses import dataclass, replace
from datetime import date, datetime
from decimal import Decimal


class AmbiguousMerge(AssertionError):
    pass


def kind_of(value):
    if isinstance(value, datetime):
        return "zoned" if value.tzinfo else "timestamp"
    # A dict stands for a type that the engine cannot sort, such as a map or JSON.
    return {int: "integer", Decimal: "integer", str: "text", date: "date", dict: "unsortable"}[type(value)]


@dataclass(frozen=True)
class Table:
    kinds: dict
    rows: list

    @classmethod
    def of(cls, columns, rows):
        """Takes each column's kind from its values, so it is None for a column of NULLs."""
        assert len(set(columns)) == len(columns), f"a column is repeated in {columns}"
        rows = [dict(zip(columns, row, strict=True)) for row in rows]
        return cls(
            {name: next((kind_of(r[name]) for r in rows if r[name] is not None), None) for name in columns}, rows
        )

    def holding(self, rows):
        return replace(self, rows=list(rows))

    def count(self, columns=None):
        """How often each combination of these columns' values occurs."""
        return Counter(repr([row[name] for name in columns or self.kinds]) for row in self.rows)

    def load(self, batch, strategy, key, *, matches_nulls=False, strict=True):
        """The table after an incremental run. Unless `strict`, a merge takes the last of several matches."""
        assert list(batch.kinds) == list(self.kinds), "the run's columns are not the table's"
        if strategy == "append" or not key:
            return self.holding(self.rows + batch.rows)

        def matches(row, others):
            if not matches_nulls and any(row[part] is None for part in key):
                return []
            return [other for other in others if all(row[part] == other[part] for part in key)]

        if strategy != "merge":
            return self.holding([row for row in self.rows if not matches(row, batch.rows)] + batch.rows)
        updates = [matches(row, batch.rows) or [row] for row in self.rows]
        if strict and any(len(rows) > 1 for rows in updates):
            raise AmbiguousMerge("a merge was sent one key twice")
        return self.holding([rows[-1] for rows in updates] + [r for r in batch.rows if not matches(r, self.rows)])
