"""A job's failed and held runs, grouped by what went wrong."""

from collections.abc import Iterator
from dataclasses import dataclass

from treadle.engine.admin.causes import cause_of
from treadle.store import Transaction
from treadle.store.queries.listings import Listings
from treadle.store.records import Job, run_name

MOST_READ = 500


@dataclass(slots=True)
class Cause:
    key: str
    workflow: str
    state: str
    error: str  # of its first run
    first: int
    count: int = 0


def causes_in(tx: Transaction, job: Job, most: int = MOST_READ) -> list[Cause]:
    """Of the oldest `most` runs, the commonest first."""
    causes: dict[str, Cause] = {}
    for last, count, workflow, state, error in Listings(tx).errors(job, most).items:
        key = cause_of(workflow, state, error)
        causes.setdefault(key, Cause(key, workflow, state, error or "", last - count + 1)).count += count
    return sorted(causes.values(), key=lambda cause: -cause.count)


def runs_with(tx: Transaction, job: Job, key: str) -> Iterator[str]:
    """Every run in the job that has this cause."""
    after = None
    while True:
        page = Listings(tx).errors(job, MOST_READ, after)
        for last, count, *cause in page.items:
            if cause_of(*cause) == key:
                yield from map(run_name, range(last - count + 1, last + 1))
        if (after := page.next) is None:
            return
