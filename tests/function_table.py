"""Reads transforms/functions.yml, and compares it with an engine's own catalogue."""

from collections import defaultdict
from pathlib import Path

import yaml

TRANSFORMS = Path(__file__).parent.parent / "transforms"
GROUPS = yaml.safe_load((TRANSFORMS / "functions.yml").read_text())
DEFAULTS = {"kind": "scalar", "volatility": "none", "nulls": "maybe"}


def functions_of(warehouse):
    groups = sorted((g for g in GROUPS if warehouse in g.get("only", [warehouse])), key=lambda group: "only" in group)
    return {name: DEFAULTS | group for group in groups for name in group["names"].split()}


def disagreements(warehouse, catalogue):
    """`catalogue` has (name, kind, whether it can change between runs) for each overload; None where it does not say.

    The table must give one of the engine's kinds, and no function that always changes may pass for a steady one.
    """
    listed, overloads = functions_of(warehouse), defaultdict(list)
    for name, kind, changes in catalogue:
        if name.lower() in listed:
            overloads[name.lower()].append((kind, changes))
    assert len(overloads) > 100, "the catalogue was not read"
    found = {}
    for name, forms in overloads.items():
        entry, (kinds, changes) = listed[name], map(set, zip(*forms, strict=True))
        # A function that some engines allow only with OVER is an aggregate in others.
        allowed = kinds | ({"window"} if "aggregate" in kinds else set())
        is_steady = entry["volatility"] in ("none", "order") and "clock_with" not in entry
        if None not in kinds and entry["kind"] not in allowed:
            found[name] = f"is {entry['kind']}, not {sorted(kinds)}"
        elif changes == {is_steady}:
            found[name] = f"has volatility {entry['volatility']}"
    return found
