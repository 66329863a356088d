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
