"""Fixtures for tests that run the tool and real dbt. `tests/run` provides what they need."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
import uuid
from contextlib import closing
from pathlib import Path

import pytest
import yaml

TESTS = Path(__file__).parent

os.environ.update(DO_NOT_TRACK="1", DBT_SEND_ANONYMOUS_USAGE_STATS="false", DBT_VERSION_CHECK="false")


def required(variable):
    return os.environ.get(variable) or pytest.fail(f"{variable} is not set: run the tests with tests/run")


def run(command, cwd, status, env):
    """Runs a command, and fails the test unless it exits with `status` (None allows any)."""
    command = [str(word) for word in command]
    done = subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)
    assert status in (None, done.returncode), f"{command} exited with {done.returncode}\n{done.stdout}\n{done.stderr}"
    return done


def run_tool(*arguments, cwd=None, status=0, env=None):
    return run([required("DBT_IDEM"), *arguments], cwd, status, env)


class Project:
    """A dbt project with its own profile and its own database. Its source `raw` is the schema `raw`."""

    def __init__(self, root, warehouse, sources=()):
        self.root = root
        self.warehouse = warehouse
        self.schema = "analytics"
        if warehouse == "duckdb":
            self.output = {"path": str(root / "warehouse.duckdb")}
        else:
            server = {"host": required("PGHOST"), "port": int(required("PGPORT"))}
            self.output = {**server, "user": os.environ.get("PGUSER", "postgres"), "password": "", "dbname": "postgres"}
            database = f"test_{uuid.uuid4().hex}"
            self.sql(f"create database {database}")
            self.output["dbname"] = database
        output = {"type": warehouse, "schema": self.schema, "threads": 1, **self.output}
        self.write("profiles.yml", {"project": {"target": "dev", "outputs": {"dev": output}}})
        self.write("dbt_project.yml", {"name": "project", "profile": "project", "config-version": 2})
        if sources:
            self.write("models/sources.yml", {"sources": [{"name": "raw", "tables": [{"name": n} for n in sources]}]})
            self.sql("create schema raw")

    def write(self, path, content):
        """Writes text, dedented, or anything else as YAML."""
        file = self.root / path
        file.parent.mkdir(parents=True, exist_ok=True)
        is_text = isinstance(content, str)
        file.write_text(textwrap.dedent(content).lstrip("\n") if is_text else yaml.safe_dump(content, sort_keys=False))

    def read(self, path):
        return (self.root / path).read_text()

    def install_dbt_utils(self):
        """Does what `dbt deps` would, with a stand-in."""
        shutil.copytree(TESTS / "dbt_utils", self.root / "dbt_packages/dbt_utils", dirs_exist_ok=True)

    def dbt(self, *arguments, status=0, env=None):
        program = shutil.which("dbt", path=Path(sys.executable).parent) or pytest.fail("no dbt: use tests/run")
        return run([program, "--no-use-colors", *arguments, "--profiles-dir", self.root], self.root, status, env)

    def tool(self, *arguments, status=0, env=None):
        return run_tool(*arguments, cwd=self.root, status=status, env=env)

    def check(self, *arguments):
        """What `check --format json` says of each model, by name."""
        report = json.loads(self.tool("check", "--format", "json", *arguments, status=None).stdout)
        return {model["name"]: model for model in report["models"]}

    def sql(self, statement, parameters=None):
        """Runs SQL and returns its rows. The connection is closed, since DuckDB allows only one process."""
        if self.warehouse == "duckdb":
            import duckdb

            with duckdb.connect(self.output["path"]) as connection:
                return connection.execute(statement.replace("%s", "?"), parameters).fetchall()
        import psycopg2

        with closing(psycopg2.connect(**self.output)) as connection:
            connection.autocommit = True
            cursor = connection.cursor()
            cursor.execute(statement, parameters)
            return cursor.fetchall() if cursor.description else []

    def rows(self, model, columns="*"):
        """A model's rows, in a fixed order."""
        return sorted(self.sql(f"select {columns} from {self.schema}.{model}"), key=repr)


@pytest.fixture(scope="session")
def tool():
    """Runs dbt-idem: `tool("check", cwd=folder, status=1).stdout`."""
    return run_tool


@pytest.fixture(scope="session", params=["duckdb", "postgres"])
def warehouse(request):
    return request.param


@pytest.fixture(scope="session")
def make_project(tmp_path_factory):
    """Makes a `Project`: `make_project("duckdb", sources=["events"])`."""
    return lambda warehouse="duckdb", sources=(): Project(tmp_path_factory.mktemp(warehouse), warehouse, sources)


@pytest.fixture
def project(make_project, warehouse):
    """An empty project, once on each warehouse."""
    return make_project(warehouse)
