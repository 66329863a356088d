"""A query under construction, with what is true of its rows. Its spelling is drawn apart from its meaning."""

import textwrap
from dataclasses import dataclass, field, replace

from .history import NULLABLE, TABLES, has_tests

# Stands before a column of the first table in FROM, which has an alias only in some spellings.
OWN = "§"
# What a SELECT has so far. A step that cannot follow it in the same SELECT starts a new one.
PLAIN, WINDOWED, GROUPED, CLOSED = range(4)


@dataclass(frozen=True)
class Column:
    sql: str
    type: str
    # The source's time that it is made from.
    time: str | None = None
    # It has the values of a source's column.
    is_raw: bool = False
    is_never_null: bool = False
    is_count: bool = False
    # Why two runs on the same rows may differ in it: `stamp`, `chance`, `tie` or `history`. No step reads it.
    varies: str | None = None


@dataclass
class Traits:
    """What a model needs of its history, and which promises it cannot be held to."""

    needs_distinct_times: bool = False
    # Which rows it gives is left to chance.
    picks_by_chance: bool = False
    forgets: bool = False
    reads_clock: bool = False
    keeps_history: bool = False
    joins_a_feed: bool = False
    # The scalar functions that it has from the catalogue.
    functions: set = field(default_factory=set)
    groups_ranked_rows: bool = False
    # A row can change or arrive far behind its time, by a step in an upstream model or an update in place.
    changes_unseen: bool = False


@dataclass
class Draft:
    """What the SELECTs of one model share."""

    name: str
    source: str
    spelling: object
    portable: bool
    traits: Traits = field(default_factory=Traits)
    ctes: list = field(default_factory=list)
    views: dict = field(default_factory=dict)
    names: int = 0

    def fresh(self, stem):
        self.names += 1
        return f"{stem}_{self.names}"

    def spell(self, *forms, duckdb=()):
        return self.spelling.choice([*forms, *([] if self.portable else duckdb)])

    def table(self, name):
        return f"{{{{ source('{self.source}', '{name}') }}}}"

    def nested(self, sql):
        """Something to select from."""
        if self.spelling.random() < 0.25:
            return f"(\n{textwrap.indent(sql, '    ')}\n)"
        name = f"step_{len(self.ctes) + 1}"
        self.ctes.append(f"{name} as (\n{textwrap.indent(sql, '    ')}\n)")
        return name


class Query:
    def __init__(self, draft, name, takes_all_columns):
        table = TABLES[name]
        self.draft, self.table = draft, name
        self.columns = {
            column: Column(
                "",
                kind,
                time=column if column in table.times else None,
                is_raw=True,
                is_never_null=has_tests(draft.source) and column not in NULLABLE,
            )
            for column, kind in table.columns.items()
        }
        # Sets of columns. Rows that agree in an identity are versions of one row, and none agree in a unique one.
        self.identities = [frozenset(table.identity)]
        self.uniques = [] if table.is_log else self.identities[:]
        # No row has been multiplied or grouped.
        self.has_source_rows = True
        self.looks_across_rows = self.is_ranked = False
        # The SQL does not list the columns.
        self.is_open = takes_all_columns
        # The time that the incremental filter compares, once there is one.
        self.filtered = None
        self.start(draft.table(name))
        self.is_on_table = True

    def start(self, relation):
        self.relation, self.inputs, self.is_on_table = relation, list(self.columns), False
        self.columns = {name: replace(column, sql=OWN + name) for name, column in self.columns.items()}
        self.joins, self.conditions, self.groups, self.tail = [], [], [], []
        self.modifier, self.watermark, self.stage = "", None, PLAIN

    def wrap(self):
        self.start(self.draft.nested(self.select()))

    def allow(self, stage):
        """Makes room for a step that can follow `stage` in one SELECT."""
        if self.stage > stage or self.draft.spelling.random() < 0.3:
            self.wrap()

    def steady(self, *types):
        return [name for name, c in self.columns.items() if not c.varies and (not types or c.type in types)]

    def times(self):
        return [name for name in self.steady("timestamp", "date") if self.columns[name].time]

    def sql(self, names):
        return ", ".join(self.columns[name].sql for name in names)

    def put(self, name, column):
        """Adds a column, or gives one other values."""
        if name in self.columns:
            self.forget({name})
            self.is_open &= not self.draft.portable
        self.columns[name] = column

    def forget(self, names):
        self.identities = [identity for identity in self.identities if not identity & names]
        self.uniques = [unique for unique in self.uniques if not unique & names]

    def keep(self, names):
        self.forget(set(self.columns) - set(names))
        self.columns = {name: column for name, column in self.columns.items() if name in names}
        self.is_open = False

    def alias(self, old, new):
        """Notes that `new` tells apart the same rows as the columns `old`."""
        for sets in (self.identities, self.uniques):
            sets += [columns - old | {new} for columns in sets if old <= columns]

    def multiply(self, by):
        """Each row becomes several, which the column `by` tells apart."""
        self.identities = [identity | {by} for identity in self.identities]
        self.uniques = [unique | {by} for unique in self.uniques]
        self.has_source_rows = False

    def items(self):
        def item(name):
            sql = self.columns[name].sql
            return sql if sql == OWN + name or sql.endswith(f".{name}") and " " not in sql else f"{sql} as {name}"

        kept = [name for name in self.inputs if name in self.columns]
        changed = [name for name in kept if self.columns[name].sql != OWN + name]
        is_whole = list(self.columns)[: len(self.inputs)] == self.inputs and not changed and not self.groups
        if not self.is_open and not (is_whole and not self.is_on_table and self.draft.spelling.random() < 0.6):
            return [item(name) for name in self.columns]
        star = OWN + "*"
        if dropped := [name for name in self.inputs if name not in kept]:
            star += f" exclude ({', '.join(dropped)})"
        if changed:
            star += f" replace ({', '.join(map(item, changed))})"
        return [star] + [item(name) for name in self.columns if name not in kept]

    def group_by(self):
        listed = [column.sql for column in self.columns.values()]
        if not all(term in listed for term in self.groups):
            return ", ".join(self.groups)
        ordinals = ", ".join(str(listed.index(term) + 1) for term in self.groups)
        return self.draft.spell(", ".join(self.groups), ordinals, duckdb=["all"])

    def select(self):
        spell = self.draft.spell
        has_alias = self.joins or self.relation.startswith("(") or spell(False, False, True)
        items = self.items()
        lines = [f"select{self.modifier}" + spell(" " + ", ".join(items), "\n    " + ",\n    ".join(items))]
        lines += [f"from {self.relation}" + (spell(" as t", " t") if has_alias else ""), *self.joins]
        conditions = self.conditions or ([spell("1 = 1", "true")] if self.watermark and spell(0, 0, 0, 1) else [])
        if conditions:
            lines.append("where " + "\n    and ".join(conditions))
        if self.watermark:
            # The bound is written last, when the output's columns are known.
            lines.append(f"«{'and' if conditions else 'where'}¦{self.watermark}»")
        if self.groups:
            lines.append(f"group by {self.group_by()}")
        return "\n".join(lines + self.tail).replace(OWN, "t." if has_alias else "")

    def statement(self):
        select = self.select()
        ctes, self.draft.ctes = self.draft.ctes, []
        return "with " + ",\n\n".join(ctes) + f"\n\n{select}" if ctes else select
