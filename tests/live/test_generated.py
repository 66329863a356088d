"""`audit` and `repair` on the oracle's models and histories, under real dbt."""

import itertools
import json
import os
import re
from collections import Counter, defaultdict
from dataclasses import replace

import pytest
import yaml
from oracle import history
from oracle.models import Recipe, generate
from oracle.project import files
from oracle.warehouse import CLOCK, plain
from test_verify import DBT

MODELS, SEED = int(os.environ.get("LIVE_MODELS", 16)), int(os.environ.get("LIVE_SEED", 0))
COUNTS = ["rows", "duplicates", "null_keys", "missing", "stale", "extra"]


def stands_still(model):
    """Its rows do not follow the clock or chance, since those of a real run cannot be set."""
    texts = [model.text, *model.views.values()]
    stamps = [name for name, column in model.columns.items() if column.varies]
    has_clock = any(CLOCK.search(line) for text in texts for line in text.splitlines() if "loaded_at" not in line)
    return stamps in ([], ["loaded_at"]) and model.watermark not in (None, "loaded_at") and not has_clock


def rows(project, schema, model):
    names = [name for name, column in model.columns.items() if not column.varies]
    selected = project.sql(f"select {', '.join(names)} from {schema}.{model.name}")
    return [dict(zip(names, map(plain, row), strict=True)) for row in selected]


def by_key(model, table):
    keyed = defaultdict(list)
    for row in table:
        keyed[tuple(row[part] for part in model.key)].append(row)
    return keyed


def count(model, live, fresh):
    """The audit's counts, worked out from the rows of a model whose key is the grain."""
    mark = model.watermark
    newest = max((row[mark] for row in live if row[mark] is not None), default=None)
    stored, wanted = by_key(model, live), by_key(model, fresh)
    counts = Counter(rows=len(live), null_keys=sum(len(stored[key]) for key in stored if None in key))
    for key in stored.keys() | wanted.keys():
        have, versions = stored.get(key, []), wanted.get(key, [])
        counts["duplicates"] += max(len(have) - 1, 0)
        if any(newest is not None and row[mark] is not None and row[mark] > newest for row in versions):
            continue
        if not versions:
            counts["extra"] += 1
        elif not have:
            counts["missing"] += 1
        elif max(versions, key=lambda row: str(row.get("updated_at") or "")) not in have:
            counts["stale"] += 1
    return {name: counts[name] for name in COUNTS}


@pytest.fixture(scope="module")
def lived(make_project, warehouse):
    """The models after three dirty loads, with their audit, and then after `fix`, a deploy and `repair --apply`."""
    generated = (generate(Recipe(seed, portable=True)) for seed in itertools.count(SEED))
    models = list(itertools.islice(filter(stands_still, generated), MODELS))
    project = make_project(warehouse)
    for path, text in files(models).items():
        project.write(path, text)
    project.install_dbt_utils()
    profile = yaml.safe_load(project.read("profiles.yml"))
    outputs = profile["project"]["outputs"]
    outputs["fresh"] = outputs["dev"] | {"schema": "fresh"}
    project.write("profiles.yml", profile)

    def refreshed():
        project.sql("drop schema if exists fresh cascade")
        project.dbt("run", "--target", "fresh", status=None)
        return tables("fresh")

    def tables(schema):
        built = project.sql(f"select table_name from information_schema.tables where table_schema = '{schema}'")
        return {model.name: rows(project, schema, model) for model in models if (model.name,) in built}

    for run, snapshot in enumerate(history.snapshots(SEED % 8, has_ties=False)[:3]):
        load = "delete from {0}; insert into {0} {1}" if run else "create table {0} as {1}"
        schemas = [f"create schema if not exists {source}" for source in history.SOURCES]
        pairs = itertools.product(history.SOURCES, history.TABLES)
        project.sql(";".join(schemas + [load.format(".".join(pair), snapshot.select(*pair)) for pair in pairs]))
        project.dbt("run", status=None)

    dbt = ["--target", "dev", "--dbt", DBT]
    audit = json.loads(project.tool("audit", *dbt, "--since", "all", "--format", "json", status=1).stdout)
    before = {model["name"]: model for model in audit["models"]}, tables("analytics"), refreshed()
    project.tool("fix")
    # A fix can take an aggregate out of the key.
    keys = {name: model["unique_key"] for name, model in project.check().items()}
    fixed = [replace(m, key=keys[m.name]) if set(keys[m.name]) < set(m.key) else m for m in models]
    project.dbt("run", status=None)
    deployed = tables("analytics")
    printed = project.tool("repair", *dbt, "--apply", status=None).stdout
    return models, before, (fixed, printed, deployed, tables("analytics"), refreshed())


def test_the_counts_are_those_worked_out_from_the_rows(lived):
    models, (audits, live, fresh), _ = lived
    compared, differing = Counter(), {}
    for model in models:
        audit = audits[model.name]
        if model.name not in live or model.name not in fresh or not model.key_is_grain or audit["limited"]:
            continue
        wanted = by_key(model, fresh[model.name])
        has_lone_null = len(model.key) == 1 and (None,) in wanted
        is_ordered = "updated_at" in model.columns or all(len(set(map(repr, rows))) == 1 for rows in wanted.values())
        if has_lone_null or not is_ordered or audit["historical"] or audit["pending"]:
            continue
        expected = count(model, live[model.name], fresh[model.name])
        compared.update(expected, models=1)
        if expected != (found := {name: audit[name] for name in COUNTS}):
            differing[model.name] = expected, found
    print(dict(compared))
    assert differing == {}
    assert compared["models"] >= MODELS // 3 and all(compared[name] for name in ["duplicates", "missing", "stale"])


def test_a_repaired_table_is_its_full_refresh_and_the_keys_that_were_lost(lived):
    *_, (models, printed, deployed, live, fresh) = lived
    states = dict(re.findall(r"^-- (model_\d+): (.*)", printed, re.MULTILINE))
    assert not [state for state in states.values() if "failed" in state or "differs" in state]
    repaired, differing = 0, {}
    for model in (model for model in models if model.name in live):
        name, state = model.name, states[model.name]
        if state.startswith("refused"):
            assert Counter(map(repr, live[name])) == Counter(map(repr, deployed[name]))
        elif not model.traits.keeps_history:
            repaired += "is right" in state
            wanted, stored = by_key(model, fresh[name]), by_key(model, live[name])
            assert stored.keys() >= by_key(model, deployed[name]).keys()
            marks = [row[model.watermark] for row in live[name] if row[model.watermark] is not None]
            for key, versions in wanted.items():
                is_pending = any(
                    marks and row[model.watermark] and row[model.watermark] > max(marks) for row in versions
                )
                have, want = Counter(map(repr, stored[key])), Counter(map(repr, versions))
                if key == (None,):
                    # A row with no id is its own key, so one that the query no longer gives is a lost key.
                    have = Counter({row: have[row] for row in want})
                if not is_pending and have != want:
                    differing[name] = state, stored[key], versions
    print(Counter(state.split(" ")[0] if state[0] in "rn" else "repaired" for state in states.values()))
    assert differing == {}
    assert repaired >= 3
