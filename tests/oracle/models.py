"""Composes steps into an incremental model. The same recipe always gives the same model."""

import re
from dataclasses import dataclass
from random import Random

from . import history, steps
from .query import GROUPED, WINDOWED, Column, Draft, Query, Traits

FEEDS = {"events": 8, "orders": 3, "clicks": 5, "order_lines": 2, "quotas": 2}
KEYWORDS = r"\b(select|from|where|and|as|group by|order by|max|with|union all|left join|qualify|over|partition by)\b"


@dataclass(frozen=True)
class Recipe:
    seed: int
    # Recipes that differ only in this give the same rows.
    spelling: int = 0
    # The positions of steps to leave out, to shrink a model.
    without: frozenset = frozenset()
    # Only SQL that PostgreSQL has too.
    portable: bool = False

    def steps(self):
        random = Random(f"steps {self.seed}")

        def draw(weights, counts):
            return random.choices(list(weights), list(weights.values()), k=random.choice(counts))

        before, after = draw(steps.BEFORE_FILTER, [0, 0, 1, 1, 2, 3]), draw(steps.AFTER_FILTER, [0, 1, 1, 1, 2, 2, 3])
        return [*before, *[steps.watermark] * (random.random() < 0.96), *after]


@dataclass
class Model:
    recipe: Recipe
    name: str
    text: str
    macros: str
    # The text of its upstream models, by name.
    views: dict
    # Its entry in a YAML file.
    properties: dict
    # The source table that it reads first.
    table: str
    columns: dict
    key: list
    # Rows that share the key are versions of one row.
    key_is_grain: bool
    # The output column whose maximum the filter reads, and the source's time that it is compared with.
    watermark: str | None
    filtered_time: str | None
    traits: Traits

    @property
    def history_seed(self):
        """Models share histories, since loading one costs more than running a model."""
        return self.recipe.seed % 8 + self.recipe.seed // 2000 * 8

    @property
    def has_ties(self):
        return not self.traits.needs_distinct_times and self.recipe.seed // 8 % 4 != 0

    def snapshots(self):
        return history.snapshots(self.history_seed, self.has_ties)


def choose_key(query, random):
    # A line's number would pass for the name of a row, as an id does.
    others = [name for name in query.steady("bigint", "text", "date") if name not in ("amount", "line_number")]
    identity = (
        sorted(query.identities[0] if random.random() < 0.8 else query.identities[-1]) if query.identities else []
    )
    form = random.choices(["grain", "wider", "narrower", "other", "hash", "random", "none"], [66, 8, 8, 5, 9, 1, 3])[0]
    if form == "none":
        return []
    if form == "random":
        query.allow(WINDOWED)
        query.put("row_key", Column("gen_random_uuid()", "text", varies="chance"))
        return ["row_key"]
    if form == "narrower" and len(identity) > 1:
        dropped = "line_number" if "line_number" in identity else random.choice(identity)
        return [name for name in identity if name != dropped]
    if form == "other" or not identity:
        return random.sample(others, min(len(others), random.choice([1, 1, 2])))
    if form == "wider":
        return list(dict.fromkeys([*identity, random.choice(others + query.times() + identity)]))
    if form == "hash":
        query.allow(GROUPED)
        parts = [query.columns[name].sql for name in identity]
        forms = ["md5(" + " || '|' || ".join(f"coalesce({steps.cast(query, p, 'text')}, '')" for p in parts) + ")"]
        if "channel" not in identity:
            forms.append("{{ dbt_utils.generate_surrogate_key([" + ", ".join(f'"{p}"' for p in parts) + "]) }}")
        sql = forms[-1 if random.random() < 0.5 else 0]
        query.put("row_key", Column(sql, "text"))
        query.alias(set(identity), "row_key")
        return ["row_key"]
    return identity


def choose_watermark(query, random):
    """The output column whose maximum the filter reads."""
    subject = query.filtered
    types = ("timestamp", "date") if subject.type in ("timestamp", "date") else (subject.type,)
    comparable = [name for name in query.steady(*types) if query.columns[name].time]
    own = [name for name in comparable if query.columns[name].time == subject.time]
    if "loaded_at" in query.columns and len(types) > 1 and random.random() < 0.15:
        return "loaded_at"
    return random.choice(own if own and random.random() < 0.96 else comparable or [None])


def incremental(sql):
    return f"{{% if is_incremental() %}}\n{sql}\n{{% endif %}}"


def write_filter(sql, query, column, random):
    """Replaces the marks that the watermark left. Returns the SQL, and the macros that it calls."""
    draft, is_time = query.draft, query.filtered.type in ("timestamp", "date")
    operator, maximum, less, has_floor = random.choice([">", ">", ">="]), f"max({column})", "", False
    if is_time:
        less = random.choice([""] * 5 + [" - interval '3 days'", " - interval '7 days'"])
        if has_floor := random.random() < 0.35:
            maximum = f"coalesce({maximum}, '1900-01-01')"
        if random.random() < 0.15:
            unit = random.choice(["day", "day", "week", "month"])
            maximum, less, operator = f"date_trunc('{unit}', {maximum}{less})", "", ">="
    inside, outside = draft.spell((less, ""), ("", less))
    lookup = f"select {maximum}{inside} as newest from {{{{ this }}}}"
    top, macros, bound = "", "", f"({lookup})"
    form = draft.spell(*["subquery"] * 5, "macro", "set", "cte", *["fetched"] * has_floor)
    if is_time and random.random() < 0.03:
        bound, outside = "current_date - interval '3 days'", ""
    elif form == "macro":
        macros = f"{{% macro {draft.name}_newest() %}}{bound}{{% endmacro %}}\n"
        bound = f"{{{{ {draft.name}_newest() }}}}"
    elif form == "set":
        top, bound = f"{{% set newest %}}{bound}{{% endset %}}\n", "{{ newest }}"
    elif form == "cte" and column and sql.startswith("with "):
        sql, bound = f"with\n{incremental(f'loaded as ({lookup}),')}\n{sql[5:]}", "(select newest from loaded)"
    elif form == "fetched":
        fetch = "{% set newest = run_query(lookup).columns[0].values()[0] %}"
        fetch = f"{{% set lookup %}}{lookup}{{% endset %}}\n{fetch}"
        top = f"{{% if is_incremental() and execute %}}\n{fetch}\n{{% endif %}}\n"
        bound = "cast('{{ newest }}' as timestamp)"
    bound += outside

    def condition(mark):
        forward, flipped = f"{mark[2]} {operator} {bound}", f"{bound} {operator.replace('>', '<')} {mark[2]}"
        return f"{mark[1]} {draft.spell(forward, forward, forward, flipped)}"

    marks = r"«(\w+)¦(.*?)»"
    if column is None:
        return re.sub(marks, "", sql), ""
    if form != "cte" and draft.spelling.random() < 0.08:
        branches = re.sub(marks, condition, sql), re.sub(marks, "", sql)
        return top + incremental("\n{% else %}\n".join(branches)), macros
    return top + re.sub(marks, lambda mark: incremental(condition(mark)), sql), macros


def declare(name, query, key, random):
    """Some of the tests that a full refresh passes."""
    is_filled = all(query.columns[part].is_never_null for part in key)
    is_unique = any(unique <= set(key) for unique in query.uniques) and (is_filled or len(key) == 1)
    tests = ["unique"] * (is_unique and len(key) == 1) + ["not_null"] * is_filled
    if random.random() < 0.5 or not key or not (is_unique or is_filled):
        return {"name": name}
    combination = [history.uniqueness_test(key)] * (is_unique and len(key) > 1)
    return {"name": name, "data_tests": combination, "columns": [{"name": p, "data_tests": tests} for p in key]}


def generate(recipe):
    def random_for(part):
        return Random(f"{part} {recipe.seed}")

    random, name = random_for("model"), f"model_{recipe.seed}"
    source, table = random.choice(list(history.SOURCES)), random.choices(list(FEEDS), list(FEEDS.values()))[0]
    draft = Draft(name, source, random_for(f"spelling {recipe.spelling}"), recipe.portable)
    query = Query(draft, table, takes_all_columns=random.random() < 0.3)
    for position, step in enumerate(recipe.steps()):
        if position not in recipe.without:
            step(query, random_for(f"step {position}"))
    key = choose_key(query, random_for("key"))
    column = query.filtered and choose_watermark(query, random_for("watermark"))
    is_sorted = random.random() < 0.05
    if is_sorted or draft.spell(False, False, True):
        query.wrap()
    if is_sorted:
        query.tail.append(f"order by {next(iter(query.columns))}")
    sql, macros = query.statement(), ""
    if query.filtered:
        sql, macros = write_filter(sql, query, column, random_for("filter"))
    if draft.spelling.random() < 0.15:
        sql = "".join(
            part if part.startswith("{") else re.sub(KEYWORDS, lambda word: word[0].upper(), part)
            for part in re.split(r"(\{[{%].*?[%}]\})", sql)
        )

    config = {"materialized": "incremental"}
    if strategy := random.choices(["merge", "delete+insert", None, "append"], [60, 22, 15, 3])[0]:
        config["incremental_strategy"] = strategy if key else "append"
    if key:
        config["unique_key"] = key[0] if len(key) == 1 and draft.spell(True, True, False) else key
    if draft.traits.keeps_history:
        config["full_refresh"] = False
    settings = ", ".join(f"{setting}={value!r}" for setting, value in config.items())
    return Model(
        recipe,
        name,
        f"{{{{ config({settings}) }}}}\n\n{sql}\n",
        macros,
        draft.views,
        declare(name, query, key, random_for("tests")),
        table,
        query.columns,
        key,
        any(identity <= set(key) for identity in query.identities),
        column,
        query.filtered and query.filtered.time,
        draft.traits,
    )
