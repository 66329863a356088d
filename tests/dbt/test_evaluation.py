"""The tool's evaluation of Jinja gives what `dbt compile` gives, byte for byte but for space at the ends."""

import json
import re
import shutil
from pathlib import Path

import pytest
from conftest import required, run

FIXTURE = Path(__file__).with_name("macro_heavy")
MODELS = sorted(path.stem for path in FIXTURE.glob("models/*.sql"))


@pytest.fixture(scope="module")
def texts(make_project):
    project = make_project("duckdb")
    shutil.copytree(FIXTURE, project.root, dirs_exist_ok=True)
    ours = json.loads(
        run([Path(required("DBT_IDEM")).parent / "examples/evaluate", project.root], None, 0, None).stdout
    )

    def compiled(name):
        sql = project.read(f"target/compiled/project/models/{name}.sql")
        sql = sql.replace(f'"warehouse"."analytics"."{name}"', "{{ this }}")
        sql = re.sub(r'"warehouse"\."analytics"\."(\w+)"', r"{{ ref('\1') }}", sql)
        return re.sub(r'"warehouse"\."raw"\."(\w+)"', r"{{ source('raw', '\1') }}", sql)

    project.dbt("compile")
    dbts = {name: {"full": compiled(name)} for name in MODELS}
    project.sql(";".join(["create schema analytics", *(f"create table analytics.{name} (id int)" for name in MODELS)]))
    project.dbt("compile")
    for name in MODELS:
        dbts[name]["incremental"] = compiled(name)
        assert dbts[name]["incremental"] != dbts[name]["full"]
    return ours, dbts


@pytest.mark.parametrize("mode", ["full", "incremental"])
@pytest.mark.parametrize("name", MODELS)
def test_evaluation_matches_dbt(texts, name, mode):
    ours, dbts = texts
    assert ours[name][mode].strip() == dbts[name][mode].strip()
