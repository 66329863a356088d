"""Takes many models through the tool and the promises, and shrinks those that show a fault."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace

from function_table import functions_of

from .models import generate
from .project import Project
from .promises import Fault, InvalidModel, Trial
from .warehouse import Warehouse

BATCH = 500
# One model in this many is also checked in a second spelling.
RESPELT = 4
LISTED = functions_of("duckdb")


@dataclass
class Case:
    recipe: object
    kind: str
    description: str


@dataclass
class Survey:
    counts: Counter = field(default_factory=Counter)
    faults: dict = field(default_factory=lambda: defaultdict(list))
    invalid: list = field(default_factory=list)

    def share(self, what):
        return self.counts[what] / self.counts["models"]

    def summary(self):
        lines = [f"{count:6} {what} ({self.share(what):.1%})" for what, count in self.counts.items()]
        lines.append(f"{len(self.invalid):6} failed as generated")
        for kind, cases in sorted(self.faults.items()):
            lines.append(f"{len(cases):6} FAULT {kind}: {' '.join(str(case.recipe.seed) for case in cases[:12])}")
        return "\n".join(lines)


def conclusion(report):
    return report["verdict"], sorted({finding["rule"] for finding in report["findings"]})


def describe(model, *parts):
    views = [f"-- {name}\n{text}" for name, text in model.views.items()]
    tests = [f"-- {model.properties}"] * (len(model.properties) > 1)
    return "\n".join([*views, *tests, f"-- {model.name}\n{model.macros}{model.text}", *parts])


def groups_by_unknown(*models):
    """GROUP BY ALL shows that an unlisted function gives one value for a group. Another spelling does not."""
    return bool(models[0].traits.functions - LISTED.keys()) and any(
        "group by all" in model.text.lower() for model in models
    )


def compare_spellings(tool, models, survey):
    twins = [generate(replace(model.recipe, spelling=model.recipe.spelling + 1)) for model in models]
    with Project(tool, models) as first, Project(tool, twins) as second:
        reports = first.check(), second.check()
    for model, twin in zip(models, twins, strict=True):
        one, other = (conclusion(report[model.name]) for report in reports)
        survey.counts["respelt"] += 1
        if one != other and not groups_by_unknown(model, twin):
            kind, text = "spellings differ", describe(model, f"-- is {one}, but\n", describe(twin, f"-- is {other}"))
            survey.faults[kind].append(Case(model.recipe, kind, text))


def try_batch(tool, recipes, survey, warehouse):
    models = [generate(recipe) for recipe in recipes]
    with Project(tool, models) as project:
        outcomes = project.fix()
    for model in models:
        outcome = outcomes[model.name]
        is_idempotent = outcome.report["verdict"] == "idempotent"
        survey.counts.update(
            {
                "models": 1,
                "fixed": int(outcome.is_changed),
                "fixed, and then idempotent": int(outcome.is_changed and is_idempotent),
                "idempotent as they were": int(is_idempotent and not outcome.is_changed),
                "undecided": int(outcome.report["verdict"] == "undecided"),
            }
        )
        try:
            Trial(warehouse, model, outcome).judge()
        except InvalidModel as error:
            survey.invalid.append(Case(model.recipe, "invalid", describe(model, str(error))))
        except Fault as fault:
            after = [f"-- became\n{outcome.text}"] * outcome.is_changed
            text = describe(model, *after, f"-- is {conclusion(outcome.report)}", fault.detail)
            survey.faults[fault.kind].append(Case(model.recipe, fault.kind, text))
    if respelt := [model for model in models if model.recipe.seed % RESPELT == 0]:
        compare_spellings(tool, respelt, survey)


def run(tool, recipes):
    survey, warehouse = Survey(), Warehouse()
    for start in range(0, len(recipes), BATCH):
        try_batch(tool, recipes[start : start + BATCH], survey, warehouse)
    return survey


def shrink(tool, case):
    """Leaves out each step that the fault does not need."""
    for position in reversed(range(len(case.recipe.steps()))):
        smaller = replace(case.recipe, without=case.recipe.without | {position})
        case = next(iter(run(tool, [smaller]).faults[case.kind]), case)
    return case


def examples(tool, survey, count):
    """The shortest cases of each kind of fault, shrunk."""
    for kind, cases in sorted(survey.faults.items()):
        for case in sorted(cases, key=lambda case: len(case.description))[:count]:
            yield f"======== {kind}: seed {case.recipe.seed}\n{shrink(tool, case).description}\n"
