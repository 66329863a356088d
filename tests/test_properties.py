"""Random models on random histories keep the promises. PROPERTY_MODELS and PROPERTY_SEED choose them."""

import os
from random import Random

import pytest
from simulation import promises, shapes
from simulation.engine import DuckDB
from simulation.history import deliveries, random_batches
from simulation.model import Model
from simulation.project import fix

SEED = int(os.environ.get("PROPERTY_SEED", 0))
NAMES = [f"model_{number}" for number in range(SEED, SEED + int(os.environ.get("PROPERTY_MODELS", 150)))]


@pytest.fixture(scope="module")
def generated():
    return {name: shapes.generate(Random(name), name) for name in NAMES}


@pytest.fixture(scope="module")
def fixed(generated, tool, tmp_path_factory):
    models = {name: (text, macros) for name, (text, macros, _) in generated.items()}
    return fix(tool, tmp_path_factory.mktemp("properties"), "duckdb", models)


@pytest.fixture(scope="module")
def engine():
    return DuckDB()


def is_changed(generated, fixed):
    return (fixed.text, fixed.macros) != generated[:2]


def test_most_models_are_fixed(generated, fixed):
    """A tool that changed nothing would keep every promise."""
    changed = [name for name in NAMES if is_changed(generated[name], fixed[name])]
    whole = [name for name in changed if fixed[name].is_clean]
    print(f"{len(NAMES)} models, {len(changed)} changed, {len(whole)} with no finding left")
    assert len(whole) >= len(NAMES) // 2


@pytest.mark.parametrize("name", NAMES)
def test_promises(engine, generated, fixed, name):
    (text, macros, query), result = generated[name], fixed[name]
    print(f"{macros}{text}\n-- became, with {result.findings} left:\n{result.macros}{result.text}")
    assert result.is_analysed
    old, new = Model(text, macros, engine), Model(result.text, result.macros, engine)
    random = Random(f"history of {name}")
    kind = "timestamp" if "hour" in query.sql else random.choice(engine.time_kinds)
    grain = [] if query.is_trap else old.key

    def start(**limits):
        history = deliveries(random_batches(random, kind, **limits), kind)
        before, full = old.select(history[-1]), new.select(history[-1])
        promises.keeps_rows(before, full, grain)
        return history, before.holding(old.select(history[0]).rows), full

    history, table, full = start()
    promises.is_no_worse(old, new, table, history[1:], full, grain)
    if not result.is_clean:
        return
    # The limits in docs/safety.md: a stamped model skips a late tie, and a total with a NULL key matches no copy.
    history, table, full = start(late_ties=promises.STAMP not in query.sql, null_accounts=old.key != ["account_id"])
    if grain:
        promises.is_unique(full, grain)
    promises.fills_empty_table(new, history, full)
    if query.is_settled:
        promises.converges(new, history, full)
        promises.deploys(new, table, history[1:], full, grain)
