"""What the sources hold at each run."""

from dataclasses import dataclass
from datetime import datetime, timedelta, timezone

from .table import Table

SOURCES = """
sources:
  - name: raw
    tables:
      - name: events
      - name: accounts
        columns: [{name: account_id, data_tests: [unique, not_null]}]
      - name: tested_events
        columns:
          - {name: id, data_tests: [not_null]}
          - {name: account_id, data_tests: [not_null]}
          - {name: updated_at, data_tests: [not_null]}
"""
ACCOUNTS = Table.of(["account_id", "tier"], [(number, "ab"[number % 2]) for number in range(1, 7)])
# A Monday, so that a window crosses the start of a week, a month and a year.
START = datetime(2024, 1, 1)


@dataclass(frozen=True)
class Delivery:
    sources: dict
    clock: datetime

    def reversed(self):
        return Delivery({name: table.holding(table.rows[::-1]) for name, table in self.sources.items()}, self.clock)

    def later(self):
        return Delivery(self.sources, self.clock + timedelta(minutes=1))


def deliveries(batches, kind):
    """Each batch is rows of (id, account_id, region, status, amount, hours after START) to add to the sources."""

    def time(hours):
        moment = START + timedelta(hours=hours)
        return {"date": moment.date(), "timestamp": moment, "zoned": moment.replace(tzinfo=timezone.utc)}[kind]

    kinds = {"id": "integer", "account_id": "integer", "region": "text", "status": "text", "amount": "integer"}
    kinds |= {"updated_at": kind, "details": "unsortable"}
    rows, newest, result = [], -1000, []
    for batch in batches:
        for *values, hours in batch:
            rows.append(
                dict(zip(kinds, [*values, None if hours is None else time(hours), {"n": values[4]}], strict=True))
            )
            newest = newest if hours is None else max(newest, hours)
        tested = [row for row in rows if None not in (row["id"], row["account_id"], row["updated_at"])]
        sources = {"events": Table(kinds, rows[:]), "tested_events": Table(kinds, tested), "accounts": ACCOUNTS}
        result.append(Delivery(sources, START + timedelta(hours=newest, minutes=2 * len(result) + 1)))
    return result


def random_batches(random, kind, *, late_ties=True, null_accounts=True):
    """Copies, ties, NULLs and late rows, within the promises: a late row has its key, and is under three days late."""
    step = 24 if kind == "date" else 1
    batches, earlier, newest = [], [], random.choice([-120, -48, 24, 720])

    def row(hours, is_late):
        def key(count):
            return None if not is_late and random.random() < 0.15 else random.randint(1, count)

        values = (random.choice(["north", "south", None]), random.choice(["open", "paid", None]), random.randint(1, 9))
        return (key(12), key(4) or (None if null_accounts else 1), *values, hours // step * step)

    for _ in range(random.randint(2, 4)):
        batch = [row(newest + random.randint(step, 100), False) for _ in range(random.randint(0 if earlier else 3, 6))]
        if earlier:
            batch += [
                row(newest - random.choice([0, random.randint(0, 47)]), True) for _ in range(random.randint(0, 3))
            ]
        else:
            batch += [(90, 5, "west", "open", 1, newest - 24 * 800), (91, 6, "west", "paid", 1, newest)]
        if not late_ties:
            batch = [new for new in batch if all(new[5] != old[5] for old in earlier)]
        recent = [old for old in earlier if late_ties and old[5] > newest - 48 and None not in old[:2]]
        for original in random.sample(batch + recent, min(len(batch), 3)):
            batch.append(random.choice([original, (*original[:4], random.randint(1, 9), original[5])]))
        random.shuffle(batch)
        batches.append(batch)
        earlier += batch
        newest = max(old[5] for old in earlier)
    return batches
