"""Renders a model with as much of dbt's context as the tests' models use, and runs it."""

import re
from contextlib import suppress
from functools import lru_cache
from types import SimpleNamespace

import jinja2

THIS = "target_table"
JINJA = jinja2.Environment(extensions=["jinja2.ext.do"], undefined=jinja2.StrictUndefined)
compiled = lru_cache(maxsize=64)(JINJA.from_string)


class Returned(Exception):
    pass


def give_back(value):
    raise Returned(value)


def returning(macro):
    def call(*arguments, **keywords):
        try:
            return macro(*arguments, **keywords)
        except Returned as returned:
            return returned.args[0]

    return call


class Model:
    def __init__(self, text, macros, engine):
        self.text = text
        self.engine = engine
        self.template = compiled(text)
        self.macros = compiled(macros)
        self.config = {}
        self.render()
        key = self.config.get("unique_key", [])
        self.key = [key] if isinstance(key, str) else key
        self.strategy = self.config.get("incremental_strategy", "delete+insert")

    def surrogate_key(self, parts):
        text = self.engine.types["text"]
        return self.engine.md5.format(" || '-' || ".join(f"coalesce(cast({p} as {text}), '_null_')" for p in parts))

    def render(self, table=None, run_query=None, template=None, relation=lambda *names: names[-1]):
        """The SQL of an incremental run on `table`, or of a full refresh."""
        results = {}
        columns = [SimpleNamespace(name=name) for name in (table.kinds if table else [])]
        context = {
            "this": THIS,
            "execute": run_query is not None,
            "is_incremental": lambda: table is not None,
            "config": lambda **settings: self.config.update(settings) or "",
            "source": relation,
            "ref": relation,
            "var": lambda _, default: default,
            "return": give_back,
            "run_query": run_query,
            "statement": lambda name, caller, **_: results.update({name: run_query and run_query(caller())}) or "",
            "load_result": lambda name: {"data": results[name].rows},
            "adapter": SimpleNamespace(get_columns_in_relation=lambda _: columns),
            "dbt": SimpleNamespace(
                type_string=lambda: self.engine.types["text"],
                hash=lambda part: self.engine.md5.format(f"cast({part} as {self.engine.types['text']})"),
            ),
            "dbt_utils": SimpleNamespace(generate_surrogate_key=self.surrogate_key),
        }
        macros = vars(self.macros.make_module(context))
        context |= {name: returning(macro) for name, macro in macros.items() if callable(macro)}
        return (template or self.template).render(context)

    def hook_statements(self, table):
        statements = []

        def run_query(sql):
            if unfilled := re.search(r"select count.* where (\w+) is null", sql):
                return SimpleNamespace(rows=[[sum(row.get(unfilled[1]) is None for row in table.rows)]])
            return statements.append(sql)

        with suppress(KeyError):
            statements.append(self.render(table, run_query, compiled(self.config["pre_hook"])))
        return [statement for statement in statements if statement.strip()]

    def select(self, delivery, table=None):
        """The rows that the model's query gives."""
        tables = delivery.sources | ({THIS: table} if table else {})

        def query(sql):
            sql = re.sub(r"(?i)\bcurrent_timestamp\b", self.engine.literal(delivery.clock, "timestamp"), sql)
            try:
                return self.engine.query(sql, tables)
            except Exception as error:
                raise AssertionError(f"{str(error)[:600]}\n{sql}") from None

        def run_query(sql):
            rows = [list(row.values()) for row in query(sql).rows]
            return SimpleNamespace(rows=rows, columns=[SimpleNamespace(values=lambda: [row[0] for row in rows])])

        return query(self.render(table, run_query))

    def run(self, delivery, table, *, strict=True):
        """The table after an incremental run, and the rows that the run selected."""
        if statements := self.hook_statements(table):
            changed = self.engine.change(statements, THIS, table)
            table = type(table)(changed.kinds | table.kinds, changed.rows)
        batch = self.select(delivery, table)
        return table.load(batch, self.strategy, self.key, matches_nulls=self.engine.matches_nulls, strict=strict), batch
