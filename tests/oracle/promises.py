"""What a fix and the verdict `idempotent` promise, as checks on rows."""

import re
from collections import Counter, defaultdict
from datetime import datetime, timedelta
from functools import cached_property

from .history import ANCIENT, TABLES, has_untimed_rows
from .warehouse import Failed, Runner


class Fault(Exception):
    def __init__(self, kind, detail=""):
        self.kind, self.detail = kind, detail


class InvalidModel(Exception):
    """The model failed as it was generated, so it shows nothing about the tool."""


def require(holds, kind, **shown):
    if not holds:
        raise Fault(kind, "\n".join(f"{name}: {show(value)}" for name, value in shown.items()))


def show(value):
    if isinstance(value, Counter):
        return show(list(value.elements()))
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(show, value)) + "]"
    return str(value)


def is_ancient(time):
    return str(time) < str(ANCIENT + timedelta(days=400))


class Trial:
    def __init__(self, warehouse, model, outcome):
        self.model, self.outcome, self.traits, self.key = model, outcome, model.traits, model.key
        *self.runs, self.rerun = model.snapshots()
        self.old = Runner(warehouse, model.text, model.macros, model.views)
        self.new = Runner(warehouse, outcome.text, outcome.macros, model.views) if outcome.is_changed else self.old
        self.steady = self.columns(None)
        self.counts_old_rows = self.traits.groups_ranked_rows and "missed-deletes" in outcome.rules
        self.counts = [name for name, column in model.columns.items() if column.is_count]

    def has_key(self, row):
        return all(row[part] is not None for part in self.key)

    def growth(self, runs):
        """The rows that the rerun adds. A group with no key is never replaced, so it does not count."""
        before, after = (self.by_key(r for r in run.table if self.has_key(r) or not self.counts) for run in runs[-2:])
        return sum(max(0, rows.total() - before[key].total()) for key, rows in after.items())

    def columns(self, *varying):
        return [name for name, column in self.model.columns.items() if column.varies in varying]

    def by_key(self, rows, columns=None):
        """The rows of each key, counted. A row with no key stands alone, under None and its values."""
        groups, columns = defaultdict(Counter), columns or self.steady
        is_keyed = self.key and all(part in self.steady for part in self.key)
        for row in rows:
            key = tuple(row[part] for part in self.key) if is_keyed else (None,)
            values = tuple(row[name] for name in columns)
            groups[(None, values) if key == (None,) else (key,)][values] += 1
        return groups

    @cached_property
    def truth(self):
        """The rows that the table should end with. What a rolling cutoff has dropped since is still right."""
        return self.new.full_refresh(self.runs[-1], ANCIENT if self.traits.forgets else None)

    @cached_property
    def earlier_truths(self):
        return [self.by_key(self.new.full_refresh(snapshot)) for snapshot in self.runs]

    def was_right(self, key, rows):
        return any(
            rows.keys() <= truth[key].keys() and rows.total() <= truth[key].total() for truth in self.earlier_truths
        )

    def play(self, builder, runner):
        """The first table, and each run after it."""
        first = builder.build(self.runs[0])
        return first, [runner.load(snapshot, self.model.watermark) for snapshot in [*self.runs[1:], self.rerun]]

    def judge(self):
        is_idempotent = self.outcome.report["verdict"] == "idempotent"
        require(not self.outcome.changes_again, "a second fix changes it")
        try:
            before = self.old.full_refresh(self.runs[-1])
            if self.outcome.is_changed or is_idempotent:
                first, old_runs = self.play(self.old, self.old)
        except Failed as error:
            raise InvalidModel(error) from None
        try:
            if self.outcome.is_changed:
                self.keeps_rows(before)
                self.is_no_worse(first, old_runs, self.play(self.old, self.new)[1])
            if is_idempotent:
                self.is_idempotent(self.play(self.new, self.new)[1] if self.outcome.is_changed else old_runs)
        except Failed as error:
            raise Fault("fix: the model fails", str(error)) from None

    def keeps_rows(self, before):
        after = self.new.full_refresh(self.runs[-1]) if self.traits.forgets else self.truth
        sorts = [bool(re.search(r"(?i)order by [^()]*$", runner.query(self.rerun))) for runner in (self.old, self.new)]
        require(sorts[1] or not sorts[0] or "distinct on" in self.model.text, "fix: the ORDER BY is no longer last")
        if before and after:
            added = list(after[0])[len(before[0]) :]
            is_same = list(after[0])[: len(before[0])] == list(before[0]) and set(added) <= set(self.new.key)
            require(is_same, "fix: the columns change", before=list(before[0]), after=list(after[0]))
        periods = [name for name, column in self.model.columns.items() if column.time]
        if set(self.new.key) - {*self.key, *periods}:
            pairs = {(tuple(row[p] for p in self.new.key), tuple(row[p] for p in self.key)) for row in after}
            require(len(pairs) == len(dict(pairs)), "fix: two keys share a surrogate")
        if self.traits.picks_by_chance:
            return
        old, new = self.by_key(before), self.by_key(after)
        versions = [
            self.steady.index(name)
            for name, column in self.model.columns.items()
            if column.is_raw and column.time == "updated_at"
        ]
        for key in {*old, *new}:
            had, has = old[key], new[key]
            require(not has - had, "fix: a full refresh has new rows", before=had, after=has)
            may_cut = self.model.key_is_grain and key[0] is not None and has
            require(may_cut or has.keys() == had.keys(), "fix: a full refresh loses rows", before=had, after=has)
            for position in versions[:1]:
                newest = [max(row[position] or datetime.min for row in rows) for rows in (had, has)]
                require(newest[0] == newest[1], "fix: an older version is kept", before=had, after=has)

    def is_no_worse(self, first, old_runs, new_runs):
        """On the table that the old model built, the new one gets right all that the old one does."""
        if self.traits.picks_by_chance or not first:
            return
        start, old, new = (self.by_key(rows) for rows in (first, old_runs[-1].table, new_runs[-1].table))
        truth = self.by_key(self.truth)
        for key in {*old, *new}:
            shown = {"old": old[key], "new": new[key], "full refresh": truth[key]}
            is_within = new[key].total() <= max(rows[key].total() for rows in (start, old, truth))
            # A group with no key is never replaced, so each run that reads it adds a part of it.
            is_within |= key[0] is None and bool(self.counts)
            require(is_within or self.was_right(key, new[key]), "fix: runs add rows", **shown)
            # A group that has a wrong total in the old table is no better for being there.
            require(new[key] or not (old[key] and truth[key]) or self.counts, "fix: runs load less", **shown)
            # Where a model still sees partial groups, a right value is luck.
            if truth[key] and old[key].keys() == truth[key].keys() and "partial-aggregate" not in self.outcome.rules:
                has_changed_back = old[key] == start[key] != new[key] and self.was_right(key, new[key])
                is_right = new[key].keys() == truth[key].keys() or has_changed_back
                # No fix removes the duplicates that the table has.
                is_right |= new[key] == start[key] and truth[key].keys() <= new[key].keys()
                require(is_right, "fix: runs spoil a row that was right", **shown)
        growth = [self.growth(old_runs), self.growth(new_runs)]
        require(growth[0] or not growth[1], "fix: a rerun adds rows", old=growth[0], new=growth[1])
        # Otherwise the old model keeps stale groups too, and only hides that behind the rows that it misses.
        is_by_period = "period_start" in self.key and not set(TABLES[self.model.table].identity) <= set(self.key)
        is_whole = self.outcome.report["verdict"] == "idempotent" and "missed-deletes" not in self.outcome.rules
        for name in self.counts if is_whole and is_by_period else []:
            tables = (old_runs[-1].table, new_runs[-1].table, self.truth)
            had, has, wants = (sum(row[name] or 0 for row in rows if self.has_key(row)) for rows in tables)
            require(has <= wants or had > wants, "fix: a row is counted twice", old=had, new=has, full=wants)
        self.keeps_values(old_runs, new_runs)
        self.keeps_bounds(old_runs[-1], new_runs[-1])

    def keeps_values(self, old_runs, new_runs):
        """A row that the old model leaves alone keeps its stamp, and in a table of history its joined values."""
        for varies, kind, step in [
            ("stamp", "fix: a rerun stamps rows anew", -1),
            ("history", "fix: history is rewritten", -2),
        ]:
            if not self.columns(varies):
                continue
            both = [
                [self.by_key(run.table, self.columns(None, varies)) for run in (runs[step - 1], runs[step])]
                for runs in (old_runs, new_runs)
            ]
            (old_before, old_after), (before, after) = both
            if varies == "stamp" and old_before != old_after:
                continue
            steady = [self.by_key(run.table) for run in (new_runs[step - 1], new_runs[step])]
            for key in list(before):
                if key[0] and old_before[key] == old_after[key] == before[key] and steady[0][key] == steady[1][key]:
                    require(before[key] == after[key], kind, before=before[key], after=after[key])

    def keeps_bounds(self, old, new):
        name = self.model.watermark
        if name and self.model.columns[name].type in ("timestamp", "date"):
            rereads = [any(row[name] and is_ancient(row[name]) for row in run.selected) for run in (old, new)]
            is_recent = any(row[name] and not is_ancient(row[name]) for row in new.table)
            is_lifetime = name == "first_seen_at"
            require(rereads[0] or not rereads[1] or not is_recent or is_lifetime, "fix: a rerun reads all history")

    def is_idempotent(self, runs):
        """Within what the notes that are left say, runs end in the full refresh, and a rerun changes nothing."""
        notes = self.outcome.rules
        columns = self.columns(None, "chance")

        def table(rows):
            # Nothing is promised for a row with a NULL in its key, unless the key is a surrogate.
            return self.by_key((row for row in rows if all(row[part] is not None for part in self.new.key)), columns)

        last, again, truth = table(runs[-2].table), table(runs[-1].table), table(self.truth)
        for key in {*last, *again}:
            require(
                last[key] == again[key],
                "idempotent: a rerun changes it",
                before=last[key],
                after=again[key],
            )
        misses_updates = (
            self.model.filtered_time == "created_at" or self.traits.joins_a_feed or "least(" in self.model.text
        )
        # A stamped model skips a late version that has the time of the loaded one.
        skips_ties = self.columns("stamp", "history") and self.model.has_ties
        if (
            self.traits.forgets
            or self.traits.changes_unseen
            or self.counts_old_rows
            or skips_ties
            or misses_updates
            and "missed-updates" in notes
        ):
            return
        for key in {*last, *truth}:
            shown = {"table": last[key], "full refresh": truth[key]}
            if last[key] and not truth[key] and self.was_right(key, self.by_key(runs[-2].table)[key]):
                # No project file shows that a source changes in place.
                is_told = notes & {"missed-deletes", "missed-updates"} or TABLES[self.model.table].changes_in_place
                is_told = is_told or not self.model.watermark or self.traits.reads_clock
                require(is_told, "idempotent: a dropped row stays", **shown)
            else:
                require(last[key] == truth[key], "idempotent: runs do not end in the full refresh", **shown)
        if "empty-target" not in notes and not has_untimed_rows(self.model.history_seed):
            self.new.build(self.rerun, empty=True)
            filled = table(self.new.load(self.rerun, self.model.watermark).table)
            for key in {*filled, *truth}:
                shown = {"table": filled[key], "full refresh": truth[key]}
                require(filled[key] == truth[key], "idempotent: an empty table does not fill", **shown)
