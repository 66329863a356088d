"""The story of `examples/shop` on dbt 1.12, on dbt 2, and with dbt-snowflake on a stand-in for the warehouse."""

import json
import shutil

import pytest
from conftest import TESTS, run

SNOWFLAKE = {
    "type": "snowflake",
    "account": "none",
    "user": "x",
    "password": "x",
    "database": "shop",
    "schema": "marts",
}


@pytest.mark.parametrize("name", ["1.12", "2", "snowflake"])
def test_verify_audit_fix_and_repair(name, tool, tmp_path):
    run([TESTS / "live/other_dbts/install", name], tmp_path, 0, None)
    dbt = TESTS.parent / f"target/tools/dbt-{name}/dbt"
    unwanted = shutil.ignore_patterns("target", "dbt_packages", "*.duckdb")
    shutil.copytree(TESTS.parent / "examples/shop", tmp_path, dirs_exist_ok=True, ignore=unwanted)
    if name == "snowflake":
        (tmp_path / "profiles.yml").write_text(json.dumps({"shop": {"target": "dev", "outputs": {"dev": SNOWFLAKE}}}))
    # A relative package, which no copy of the project can reach by its path.
    shutil.copytree(TESTS / "dbt_utils", tmp_path / "vendor/dbt_utils")

    def live(command, *arguments, status):
        return tool(command, "--target", "dev", "--dbt", dbt, *arguments, cwd=tmp_path, status=status).stdout

    def models(command, *arguments):
        return {
            model["name"]: model
            for model in json.loads(live(command, *arguments, "--format", "json", status=1))["models"]
        }

    run([dbt, "build", "--vars", "delivery: 1"], tmp_path, 0, None)
    run([dbt, "run"], tmp_path, 0, None)
    verified = models("verify", "--with-fixes")
    for model in (verified["orders"], verified["stock_levels"]):
        assert model["checks"][0]["verdict"] == "failed"
        assert [outcome["verdict"] for outcome in model["fixed"]] == ["passed"] * 6
    wrong = {name: (model["duplicates"], model["missing"]) for name, model in models("audit").items()}
    assert wrong == {"orders": (2, 1), "page_view_log": (0, 1), "stock_levels": (1, 0)}

    (tmp_path / "packages.yml").write_text("packages: [{local: vendor/dbt_utils}]\n")
    tool("fix", cwd=tmp_path)
    run([dbt, "deps"], tmp_path, 0, None)
    run([dbt, "run", "--select", "stock_levels"], tmp_path, 0, None)
    assert live("repair", "--apply", "--exclude", "page_view_log", status=0).count("is right") == 2
