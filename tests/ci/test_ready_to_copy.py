"""The action, the hooks, and the examples in docs/ci.md."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from checkout import FIXABLE, ISOLATED, MACRO, THROUGH_MACRO, Checkout
from loopback import Server
from review_server import GitHub

ROOT = Path(__file__).parents[2]


def example(name):
    return re.search(rf"```yaml\n# {re.escape(name)}\n(.*?)```", (ROOT / "docs/ci.md").read_text(), re.DOTALL)[1]


def run(program, *arguments, cwd, env=None, status=0):
    found = shutil.which(program) or pytest.fail(f"no {program}: run the tests with tests/run")
    path = {"PATH": f"{Path(os.environ['DBT_IDEM']).parent}:{os.environ['PATH']}"}
    environment = os.environ | ISOLATED | path | (env or {})
    done = subprocess.run([found, *arguments], cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done.stdout


def test_the_action_and_the_examples_pass_their_linters(tmp_path, tool):
    action = (ROOT / "action.yml").read_text()
    workflow = example(".github/workflows/dbt-idem.yml").replace("OWNER/dbt-idem@REV", "./action")
    # actionlint reads only the metadata of an action that a workflow uses, so its steps are also linted as a job's.
    inputs = {name: {"type": "string"} for name in yaml.safe_load(action)["inputs"]}
    job = {"runs-on": "ubuntu-latest", "steps": yaml.safe_load(action)["runs"]["steps"]}
    files = {
        "action/action.yml": action,
        ".github/workflows/dbt-idem.yml": workflow,
        ".github/workflows/steps.yml": yaml.dump({"on": {"workflow_call": {"inputs": inputs}}, "jobs": {"steps": job}}),
        ".gitlab-ci.yml": example(".gitlab-ci.yml"),
        **{f".github/workflows/{path.name}": path.read_text() for path in (ROOT / ".github/workflows").iterdir()},
    }
    root = Checkout(tmp_path / "repository", tool, files).root
    run("actionlint", cwd=root)
    run("check-jsonschema", "--builtin-schema", "vendor.github-actions", "action/action.yml", cwd=root)
    run("check-jsonschema", "--builtin-schema", "vendor.gitlab-ci", ".gitlab-ci.yml", cwd=root)


def test_the_actions_last_step_posts_with_its_inputs(tmp_path, tool):
    checkout = Checkout(tmp_path / "repository", tool, project="my dbt")
    checkout.branch({"my dbt/models/events.sql": FIXABLE})
    forge = GitHub(checkout)
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][-1]
    inputs = {"PROJECT": "my dbt", "WAREHOUSE": "duckdb", "ARGUMENTS": "--lookback=12 hours\n--all\n"}
    try:
        run("bash", "-e", "-c", step["run"], cwd=checkout.root, env=forge.environment(tmp_path) | inputs)
        checkout.tool("fix", "--warehouse", "duckdb", "--lookback", "12 hours")
        assert forge.suggestions() == {"my dbt/models/events.sql": checkout.read("my dbt/models/events.sql")}
    finally:
        forge.close()


class Release(Server):
    def __init__(self):
        self.files = {}
        super().__init__()

    def respond(self, request):
        data = self.files.get(re.sub(r"^/acme/dbt-idem/releases/download/v[0-9.]+/", "", request.path))
        return (404, {}, b"") if data is None else (200, {}, data)


@pytest.mark.parametrize("case", ["released", "tampered", "other sources", "no release"])
def test_the_action_takes_a_releases_binary_only_with_its_checksum(tmp_path, request, case):
    release, binary = Release(), b"#!/bin/sh\n"
    request.addfinalizer(release.close)
    environment = {
        "PATH": os.pathsep.join(path for path in os.get_exec_path() if not Path(path, "dbt-idem").exists()),
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
        "GITHUB_SERVER_URL": release.url,
        "ACTION_REPOSITORY": "acme/dbt-idem",
        "GITHUB_ACTION_PATH": str(ROOT),
        "RUNNER_OS": "Linux",
        "RUNNER_ARCH": "X64",
        "RUNNER_TEMP": str(tmp_path),
        **{name: str(tmp_path / name) for name in ("GITHUB_PATH", "GITHUB_OUTPUT")},
    }
    name = run("bash", ".github/binary.sh", "name", cwd=ROOT, env=environment).strip()
    listed = "dbt-idem-0123456789abcdef-Linux-X64" if case == "other sources" else name
    if case != "no release":
        release.files["SHA256SUMS"] = f"{hashlib.sha256(binary).hexdigest()}  {listed}\n".encode()
        release.files[listed] = binary + (b"evil\n" if case == "tampered" else b"")
    step = yaml.safe_load((ROOT / "action.yml").read_text())["runs"]["steps"][0]
    run("bash", "-e", "-c", step["run"], cwd=tmp_path, env=environment, status=int(case == "tampered"))
    installed, output = tmp_path / "dbt-idem/bin/dbt-idem", tmp_path / "GITHUB_OUTPUT"
    assert (installed.exists() and installed.read_bytes()) == (case == "released" and binary)
    assert (output.exists() and output.read_text()) == (case in ("other sources", "no release") and f"key={name}\n")


def test_the_hooks_run_in_pre_commit(tmp_path, tool):
    manifest = {".pre-commit-hooks.yaml": (ROOT / ".pre-commit-hooks.yaml").read_text()}
    hooks = Checkout(tmp_path / "hooks", tool, manifest)
    config = yaml.safe_load(example(".pre-commit-config.yaml"))
    config["repos"][0].update(repo=str(hooks.root), rev=hooks.git("rev-parse", "HEAD"))
    for hook in config["repos"][0]["hooks"]:
        # The binary under test, in place of a release build.
        hook["language"] = "system"
    files = {".pre-commit-config.yaml": yaml.dump(config), "dbt/models/events.sql": THROUGH_MACRO}
    checkout = Checkout(tmp_path / "repository", tool, files, project="dbt")

    def pre_commit(change, *hook, status):
        checkout.write(change)
        checkout.git("add", "--all")
        home = {"PRE_COMMIT_HOME": str(tmp_path / "home")}
        return run("pre-commit", "run", *hook, cwd=checkout.root, env=home, status=status)

    no_model = {"compose.yml": "services: {}\n", "dbt/macros/unused.sql": "{% macro unused() %}{% endmacro %}\n"}
    assert pre_commit(no_model, status=0).count("Passed") == 2
    assert "dbt/models/events.sql" in pre_commit({"dbt/macros/recent.sql": MACRO}, "dbt-idem-check", status=1)
    assert "files were modified" in pre_commit({}, status=1)
    assert pre_commit({}, status=0).count("Passed") == 2

    config["repos"][0]["hooks"][0]["args"] = ["--exclude", "old", "--"]
    models = {"dbt/models/old.sql": FIXABLE, "dbt/models/new.sql": FIXABLE}
    pre_commit(models | {".pre-commit-config.yaml": yaml.dump(config)}, "dbt-idem-fix", status=1)
    assert checkout.git("diff", "--name-only") == "dbt/models/new.sql"
