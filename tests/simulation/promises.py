"""The promises that `fix` makes, as assertions on rows."""

from .table import AmbiguousMerge

STAMP = "loaded_at"


def steady(table):
    """The columns that do not hold the run's time."""
    return [name for name in table.kinds if name != STAMP]


def same_rows(actual, expected, columns, what):
    has, wants = actual.count(columns), expected.count(columns)
    assert has == wants, f"{what}: in {columns}, extra {list((has - wants).elements())}, missing {list(wants - has)}"


def keeps_rows(before, after, key):
    """Compares full refreshes. Rows that share `key` may be cut to the latest; with no key, none may go."""
    columns = list(before.kinds)
    assert list(after.kinds) in (columns, [*columns, "surrogate_key"]), "the columns changed"
    if not key or after.count(columns) == before.count(columns):
        return same_rows(after, before, columns, "a full refresh changed")
    assert not after.count(columns) - before.count(columns), "a full refresh has new rows"

    def group(table, row):
        return table.holding(other for other in table.rows if all(other[part] == row[part] for part in key))

    for row in before.rows:
        old, new = group(before, row), group(after, row)
        if len(key) == 1 and row[key[0]] is None:
            same_rows(new, old, columns, "rows with no key changed")
            continue
        assert len(new.rows) == 1, f"{len(new.rows)} rows are left for the key of {row}"
        if row.get("updated_at"):
            assert (new.rows[0]["updated_at"] or row["updated_at"].min) >= row["updated_at"], f"{row} is newer"


def is_unique(table, key):
    keyed = table.holding(row for row in table.rows if len(key) > 1 or row[key[0]] is not None)
    assert set(keyed.count(key).values()) <= {1}, f"a full refresh repeats a key: {keyed.count(key)}"


def converges(model, history, full):
    """Returns the rows that a rerun selects."""
    table = full.holding(model.select(history[0]).rows)
    for delivery in history[1:]:
        table, _ = model.run(delivery, table)
    same_rows(table, full, steady(full), "runs do not end in the full refresh")
    again, batch = model.run(history[-1].later(), table)
    same_rows(again, table, list(full.kinds), "a rerun changed the table")
    return batch


def fills_empty_table(model, history, full):
    """The sources come in the other order, which also shows whether ties are broken by chance."""
    table, _ = model.run(history[-1].reversed(), full.holding([]))
    same_rows(table, full, steady(full), "a run on an empty table is not the full refresh")


def identities(table, key, columns):
    """Counts the rows by key, or by `columns` where they have no key."""
    is_keyed = [bool(key) and (len(key) > 1 or row[key[0]] is not None) for row in table.rows]
    keyed = table.holding(row for row, has_key in zip(table.rows, is_keyed, strict=True) if has_key)
    keyless = table.holding(row for row, has_key in zip(table.rows, is_keyed, strict=True) if not has_key)
    return keyed.count(key) + keyless.count(columns)


def after_runs(model, table, history, *, strict=True):
    for delivery in [*history, history[-1].later()]:
        table, _ = model.run(delivery, table, strict=strict)
    return table


def deploys(model, table, history, full, key):
    """Runs on the table that the old model built, and adds no copy."""
    after = after_runs(model, table, history)
    had, has, wants = (identities(rows, key, steady(table)) for rows in (table, after, full))
    assert not has - (had | wants), f"taking over the old table added copies: {has - (had | wants)}"
    return after


def is_no_worse(old, new, table, history, full, key):
    """The fixed model adds no more copies than the old one, and misses no more rows."""
    results = [after_runs(model, table, history, strict=False) for model in (old, new)]
    had, has, wants, at_first = (identities(rows, key, steady(table)) for rows in (*results, full, table))
    copies = has - (had | wants | at_first)
    # A row that was right at an earlier run stays, since no incremental run deletes.
    for delivery in history[:-1] if copies else []:
        copies &= has - identities(new.select(delivery), key, steady(table))
    assert not copies, f"the fix added copies: {copies}"
    if lost := (had & wants) - has:
        # A merge that is sent a key twice fails, or keeps a version by chance, and its watermark with it.
        try:
            after_runs(old, table, history)
        except AmbiguousMerge:
            return
        raise AssertionError(f"the fix lost rows: {lost}")
