"""Runs each fixed model on each engine, and holds the promises against the rows."""

import pytest
from cases import CASES, FIRST, NUMBERED, SECOND, UNTIMED
from drivers import ENGINES
from function_table import disagreements
from simulation import promises
from simulation.history import deliveries
from simulation.model import Model
from simulation.project import fix


@pytest.fixture(scope="module", params=ENGINES)
def engine(request, tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("engine"))
        engine = request.param()
    yield engine
    engine.close()


@pytest.fixture(scope="module")
def fixed(engine, tool, tmp_path_factory):
    models = {name: (case.text(engine.warehouse), "") for name, case in CASES.items()}
    root = tmp_path_factory.mktemp("project")
    if engine.warehouse == "clickhouse":
        # Its models choose delete+insert, under which a key's name does not show the grain.
        (root / "dbt-idem.yml").write_text("key_is_grain: true\n")
    return fix(tool, root, engine.warehouse, models)


@pytest.mark.parametrize("name", CASES)
def test_fixed_model(engine, fixed, name):
    case, fixed = CASES[name], fixed[name]
    print(fixed.text)
    is_held = engine.warehouse in case.held_on
    assert fixed.is_clean != is_held, fixed.findings
    old, new = Model(case.text(engine.warehouse), "", engine), Model(fixed.text, fixed.macros, engine)
    batches = [FIRST if case.is_aggregate else [UNTIMED, *FIRST], SECOND]
    if engine.matches_nulls:
        # Such a merge lets rows with no id overwrite each other, whatever the model's query is.
        batches = [[row for row in batch if row[0] is not None] for batch in batches]
    for kind in engine.time_kinds if case.each_time_kind else ["timestamp"]:
        print(f"With a {kind} watermark")
        history = deliveries(batches, kind)
        full = new.select(history[-1])
        promises.keeps_rows(old.select(history[-1]), full, old.key)
        if is_held:
            promises.is_no_worse(old, new, old.select(history[0]), history[1:], full, old.key)
        else:
            is_idempotent(old, new, history, full)


def is_idempotent(old, new, history, full):
    promises.is_unique(full, old.key)
    promises.fills_empty_table(new, history, full)
    if "is_incremental" not in old.text:
        return
    reread = promises.converges(new, history, full)
    assert len(reread.rows) < len(full.rows), "a rerun reads everything"
    if new.key != old.key:
        table = promises.deploys(new, old.select(history[0]), history[1:], full, old.key)
        assert set(table.count(new.key)) == set(full.count(new.key)), "the backfill's keys are not the model's"


def test_the_table_of_functions(engine):
    if not hasattr(engine, "catalogue"):
        pytest.skip("tests/test_functions.py has DuckDB and PostgreSQL, and ZetaSQL lists no functions")
    assert disagreements(engine.warehouse, engine.catalogue()) == {}


def test_a_number_fills_an_empty_table(engine, tool, tmp_path):
    """No floor is sure to be below a number, so its guard is `or not exists`, which is an unsafe fix."""
    if getattr(engine, "all_nullable", False):
        pytest.xfail("`empty-target` is quiet on ClickHouse, where only a Nullable column's maximum can be NULL")
    fixed = fix(tool, tmp_path, engine.warehouse, {"model": (NUMBERED.text(engine.warehouse), "")}, "--unsafe-fixes")
    model, (first, second) = Model(fixed["model"].text, "", engine), deliveries([FIRST, SECOND], "date")
    promises.fills_empty_table(model, [first], model.select(first))
    assert sorted(row["id"] for row in model.select(second, model.select(first)).rows) == [7, 8, 9]
