"""Writes generated models as one dbt project, and asks the tool about all of them at once."""

import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .history import declarations


def files(models):
    """A project's files, by path. It calls dbt_utils, and has no profile. JSON is YAML, and faster to write."""
    result = {
        "dbt_project.yml": "name: project\nprofile: project\n",
        "models/sources.yml": json.dumps(declarations(), indent=1),
    }
    for model in models:
        result |= {f"models/{name}.sql": text for name, text in ({model.name: model.text} | model.views).items()}
        if len(model.properties) > 1:
            result[f"models/{model.name}.yml"] = json.dumps({"models": [model.properties]}, indent=1)
        if model.macros:
            result[f"macros/{model.name}.sql"] = model.macros
    return result


@dataclass
class Outcome:
    """A model after `fix`."""

    text: str
    macros: str
    # Its entry in `check --format json`.
    report: dict
    is_changed: bool
    changes_again: bool

    @property
    def rules(self):
        return {finding["rule"] for finding in self.report["findings"]}


class Project(tempfile.TemporaryDirectory):
    def __init__(self, tool, models):
        super().__init__(prefix="oracle-")
        self.tool, self.models, self.root = tool, models, Path(self.name)
        self.written = files(models)
        for folder in ("models", "macros"):
            (self.root / folder).mkdir()
        for path, text in self.written.items():
            (self.root / path).write_text(text)

    def __enter__(self):
        return self

    def run(self, *arguments):
        command = [self.tool, *arguments, "--warehouse", "duckdb"]
        done = subprocess.run(command, cwd=self.root, capture_output=True, text=True)
        assert done.returncode in (0, 1), f"{command} exited with {done.returncode}\n{done.stderr}"
        return done.stdout

    def check(self):
        return {model["name"]: model for model in json.loads(self.run("check", "--format", "json"))["models"]}

    def fix(self):
        self.run("fix")
        reports, second_diff = self.check(), self.run("fix", "--dry-run")
        macros = {f"macros/{path.name}": path.read_text() for path in sorted((self.root / "macros").iterdir())}
        added = "".join(text for path, text in macros.items() if path not in self.written)

        def outcome(model):
            text, own = (self.root / f"models/{model.name}.sql").read_text(), macros.get(f"macros/{model.name}.sql", "")
            is_changed = (text, own) != (model.text, model.macros)
            return Outcome(
                text,
                added * ("pre_hook" in text) + own,
                reports[model.name],
                is_changed,
                f"/{model.name}.sql" in second_diff,
            )

        return {model.name: outcome(model) for model in self.models}
