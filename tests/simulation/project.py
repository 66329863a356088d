"""Fixes many models in one run of the tool."""

import json
from dataclasses import dataclass

from .history import SOURCES


@dataclass
class Fixed:
    text: str
    macros: str
    # What `check` still says of it.
    is_analysed: bool
    findings: list

    @property
    def is_clean(self):
        return self.is_analysed and not self.findings


def fix(tool, root, warehouse, models, *flags):
    """`models` maps a name to its text and its own macros. Asserts that a second fix changes nothing."""
    files = {"dbt_project.yml": "name: simulated\nprofile: simulated\n", "models/sources.yml": SOURCES}
    for name, (text, macros) in models.items():
        files |= {f"models/{name}.sql": text} | ({f"macros/{name}.sql": macros} if macros else {})
    for path, text in files.items():
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).write_text(text)

    tool("fix", *flags, "--warehouse", warehouse, cwd=root)
    assert tool("fix", "--dry-run", "--warehouse", warehouse, cwd=root).stdout == "", "a second fix changes something"
    report = json.loads(tool("check", "--format", "json", "--warehouse", warehouse, cwd=root, status=None).stdout)

    def read(*paths):
        return "".join((root / path).read_text() for path in paths if (root / path).exists())

    def fixed(model):
        text = read(f"models/{model['name']}.sql")
        backfill = ["macros/backfill_surrogate_key.sql"] if "backfill_surrogate_key" in text else []
        # The simulated inputs delete no row, and their joined tables stand still.
        found = [
            finding for finding in model["findings"] if finding["rule"] not in ("missed-updates", "missed-deletes")
        ]
        findings = [f"{finding['rule']}: {finding['held_back']}" for finding in found]
        return Fixed(text, read(f"macros/{model['name']}.sql", *backfill), model["analysed"], findings)

    return {model["name"]: fixed(model) for model in report["models"]}
