"""What the Scheduler lists: waiting runs, with the items of lists together or one by one, and recurring work."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from itertools import islice

from treadle.app.dashboard.log_search import LogSearch
from treadle.app.dashboard.runs import RunLine, RunView, argument_types
from treadle.engine.admin.reports import RecurringReport, recurring_report
from treadle.errors import TreadleError
from treadle.store.queries.listings import Listings
from treadle.store.queries.paging import Key, Page
from treadle.store.records import Run, job_name, number_in, run_name
from treadle.values.lists import CHUNK
from treadle.values.types import ValueType

AT_A_TIME = 1000  # rows
MOST_ROWS, MOST_RUNS = 20_000, 200_000  # that one page looks through for a word
MOST_RECURRENCES = 5000  # that one page looks through for those whose things still exist
MOST_MATCHES = 100_000


@dataclass(frozen=True, slots=True)
class WaitingFilter:
    since: int | None = None  # only those that are due later
    workflow: str | None = None
    job: int | None = None  # with its child jobs
    text: str | None = None  # a run's id, or a word in the arguments

    @property
    def opens_lists(self) -> bool:
        return bool(self.job or self.text)


class SchedulerView(RunView):
    """Queries about work that is still to come. Times are milliseconds since 1970."""

    def waiting(self, wanted: WaitingFilter, limit: int, after: Key | None) -> Page[RunLine]:
        """Returns waiting runs, soonest first. A filter that opens lists gives each item a row, in order of id."""
        if not wanted.opens_lists:
            return self._lines(Listings(self._unit.tx).waiting(wanted.since, wanted.workflow, limit, after))
        search, runs, rows, seen = self._search(wanted), list[Run](), 0, 0
        for page in self._pages(wanted, after, AT_A_TIME if search else limit + 1):
            for row in page.items:
                if search and rows == MOST_ROWS:
                    return self._lines(Page(runs, (row.id - 1,), seen))
                numbers = _numbers(row, wanted, after)
                part = numbers[: MOST_RUNS - seen] if search else numbers
                found = islice(_matches(row, part, search), limit + 1 - len(runs))
                runs += (_part(row, number, 1) for number in found)
                rows, seen = rows + 1, seen + len(part)
                if len(runs) > limit:
                    return self._lines(Page(runs[:limit], (runs[limit - 1].id,)))
                if part != numbers:
                    return self._lines(Page(runs, (part.stop - 1,), seen))
            if page.window:
                return self._lines(Page(runs, page.next, page.window))
        return self._lines(Page(runs))

    def waiting_ids(self, wanted: WaitingFilter) -> list[str]:
        """Returns the id of every run on the pages of `waiting`."""
        ids, search = list[str](), self._search(wanted)
        for page in self._pages(wanted, None, AT_A_TIME):
            for row in page.items:
                ids += map(run_name, islice(_matches(row, _numbers(row, wanted, None), search), MOST_MATCHES + 1))
                if len(ids) > MOST_MATCHES:
                    raise TreadleError(
                        f"More than {MOST_MATCHES:,} runs match, so nothing was done. "
                        f"Narrow the filter, or do this to whole jobs on their pages, such as {job_name(row.job)}."
                    )
        return ids

    def recurring(self, wanted: WaitingFilter, limit: int, after: Key | None) -> Page[RecurringReport]:
        """Returns crons and recurrences, the next first. A key is a tick, and how many with that tick come before."""
        tick, passed = (after[0], after[-1]) if after else (0 if wanted.since is None else wanted.since + 1, 0)
        schedules = self._unit.tx.schedules.upcoming(MOST_RECURRENCES + 1, wanted.workflow, tick, passed)
        search, reports = wanted.text and LogSearch(self._unit, wanted.text, lambda _: {}), list[RecurringReport]()
        for place, schedule in enumerate(schedules):
            if schedule.tick != tick:
                tick, passed = schedule.tick or 0, 0
            if place == MOST_RECURRENCES:
                return Page(reports, (tick, passed), MOST_RECURRENCES)
            is_wanted = not search or search.has(schedule.thing, self.subject_type(schedule.workflow))
            if is_wanted and (report := recurring_report(self._unit, schedule)):
                if len(reports) == limit:
                    return Page(reports, (tick, passed))
                reports.append(report)
            passed += 1
        return Page(reports)

    def refused_ticks(self, limit: int) -> list[RecurringReport]:
        reports = (recurring_report(self._unit, schedule) for schedule in self._unit.tx.schedules.refused(limit))
        return list(filter(None, reports))

    def subject_type(self, workflow: str) -> ValueType | None:
        """Returns the type of the things that a workflow recurs for."""
        current = self.definition.workflows.get(workflow)
        return next((each.type for each in current.parameters.values()), None) if current else None

    def _pages(self, wanted: WaitingFilter, after: Key | None, size: int) -> Iterator[Page[Run]]:
        """Yields the queue's rows that may hold a match."""
        listings, run = Listings(self._unit.tx), number_in(wanted.text, "run")
        if run is not None:
            yield Page(listings.waiting_by_id(wanted.job, None, 1, (run - 1,)).items)
            return
        while True:
            yield (page := listings.waiting_by_id(wanted.job, wanted.workflow, size, after))
            if (after := page.next) is None:
                return

    def _search(self, wanted: WaitingFilter) -> LogSearch | None:
        """Returns the search for a filter's word, if it has one."""
        if not wanted.text or number_in(wanted.text, "run") is not None:
            return None
        return LogSearch(self._unit, wanted.text, cache(partial(argument_types, self._unit)))


def _numbers(row: Run, wanted: WaitingFilter, after: Key | None) -> range:
    """Returns the numbers of those of a row's runs that pass a filter, but for its word."""
    first, last = max(row.id, after[0] + 1 if after else 0), row.last
    if wanted.since is not None and row.due <= wanted.since:
        gap = row.fan_out.gap if row.fan_out else 0
        first = max(first, row.id + (wanted.since - row.due) // gap + 1) if gap else last + 1
    if (run := number_in(wanted.text, "run")) is not None:
        first, last = max(first, run), min(last, run)
    return range(first, last + 1) if wanted.workflow in (None, row.workflow) else range(0)


def _matches(row: Run, numbers: range, search: LogSearch | None) -> Iterator[int]:
    """Yields those of some of a row's runs that a search finds."""
    for start in range(0, len(numbers), CHUNK):
        block = numbers[start : start + CHUNK]
        if search is None:
            yield from block
        elif search.has_in_arguments(_part(row, block[0], len(block))):
            yield from (number for number in block if search.has_in_arguments(_part(row, number, 1)))


def _part(row: Run, first: int, count: int) -> Run:
    """Returns some of a row's runs, and leaves the row as it is."""
    if count == row.count:
        return row
    rest = replace(row)
    rest.split(first - row.id)
    part = rest.split(count)
    part.limiter = row.limiter
    return part
