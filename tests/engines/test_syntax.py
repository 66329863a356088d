"""For the warehouses that cannot be run: the SQL parses in their dialect, and avoids what their manuals rule out."""

import pytest
import sqlglot
from cases import CASES
from simulation.engine import Engine
from simulation.model import Model
from simulation.project import fix
from simulation.table import Table
from sqlglot import exp

WAREHOUSES = ["snowflake", "redshift", "databricks", "athena", "sqlserver", "fabric"]


@pytest.fixture(scope="module", params=WAREHOUSES)
def project(request, tool, tmp_path_factory):
    models = {name: (case.text(request.param), "") for name, case in CASES.items()}
    return request.param, fix(tool, tmp_path_factory.mktemp("project"), request.param, models)


def check_query(warehouse, tree, sql):
    """sqlglot accepts all of these in every dialect."""
    if warehouse in ("athena", "sqlserver"):
        assert not tree.find(exp.Qualify)
    if warehouse in ("athena", "sqlserver", "fabric"):
        assert not any(star.args.get("except_") for star in tree.find_all(exp.Star))
    if warehouse in ("redshift", "sqlserver", "fabric"):
        assert not any(cte.this.find(exp.With) for cte in tree.find_all(exp.CTE))
    if warehouse in ("sqlserver", "fabric"):
        assert not tree.find(exp.Interval)
        assert "nulls last" not in sql
    if warehouse in ("snowflake", "redshift"):
        assert sql.count(" desc") == sql.count(" desc nulls last")
    if warehouse == "redshift":
        for select in (qualify.parent for qualify in tree.find_all(exp.Qualify)):
            assert select.args.get("where") or select.args.get("joins") or select.args["from_"].this.alias


@pytest.mark.parametrize("name", CASES)
def test_fixed_model_parses(project, name):
    warehouse, fixed = project[0], project[1][name]
    print(fixed.text)
    assert fixed.is_clean != (warehouse in CASES[name].held_on), fixed.findings
    model, table = Model(fixed.text, fixed.macros, Engine()), Table({"id": "integer"}, [{"id": 1}])
    dialect = warehouse.replace("sqlserver", "tsql")
    for sql in [model.render(), model.render(table)]:
        tree = sqlglot.parse_one(sql, dialect)
        assert isinstance(tree, exp.Select)
        check_query(warehouse, tree, sql)
    hook = [type(sqlglot.parse_one(sql, dialect)) for sql in model.hook_statements(table)]
    assert hook == ([exp.Alter, exp.Update] if "pre_hook" in model.config else [])
