"""Decides which lists one worker shares with the others, and how large its parts of them are."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import ceil

from treadle.definition.lanes import Queues
from treadle.engine.execute.back_off import BackOff
from treadle.engine.state.deployment import Hold
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.queue.parts import Part
from treadle.store.records import WAITING, Job, Run

WORTH = 0.01  # seconds of work, below which a part costs more than it gains
MOST_RUNS = 1000
QUICK_COMMIT = 0.01  # seconds. Parts are longer by as much as their commits are, since those go one at a time
FEW_WORKERS = 4  # with more, parts are longer by as much again, since more commits go between two of one worker's
MOST_STRETCH = 7.5  # so a run that waits for a part's row can outlast it
MOST_LOST = 0.25  # seconds that sharing a list may cost, beyond half of those that it has gained
FIRST_REST, LONGEST_REST = 1.0, 30.0  # seconds for which such a list is then not shared


@dataclass(slots=True)
class Leased:
    """A part of a list, for the worker's next batch. That notes how it went, by `perf_counter`."""

    part: Part
    workflow: str
    lane: str
    seconds: float  # that it should take. What is left by then is given back
    runs: int = 0
    began: float = 0.0
    unlocked_until: float = 0.0
    ended: float = 0.0


@dataclass(slots=True)
class _List:
    pace: float = 0.0  # seconds a run; 0 until it is known
    commit: float = 0.0  # seconds that a part's has lately taken, with its wait for the job
    rest: BackOff = field(default_factory=lambda: BackOff(MOST_LOST, FIRST_REST, LONGEST_REST))


class Sharing:
    def __init__(self) -> None:
        self.unfinished: list[Part] = []  # to be given back
        self._lists: dict[str, _List] = {}  # by workflow, since a job of many small lists is no different

    def is_wanted(self, unit: UnitOfWork, job: Job) -> bool:
        """Returns whether a job is a list that others could work on too. Its guards must need no exact count."""
        if unit.tx.workers.count < 2 or job.items is None or not unit.tx.locks.needed:
            return False
        if (workflow := unit.deployment.definition.workflows.get(job.workflow)) and workflow.is_flow:
            return False  # each of its runs needs the root's lock at once
        return not job.gap and all(each.budget is None and each.loop is None for each in job.ancestors)

    def lease(self, unit: UnitOfWork, job: Job, worker: str, seconds: float) -> Leased | None:
        """Leases about `seconds` of work from the front of a list's ready runs, where that is worth it."""
        ready, known, waiting = unit.ready, self._list(job.workflow), job.runs[WAITING]
        if known.rest.is_on or waiting < 2:
            return None
        pace, free = known.pace, sum(run.count for run in ready)
        if pace and pace * free < WORTH:
            return None
        workers = unit.tx.workers.count
        seconds *= min(max(known.commit * max(workers / FEW_WORKERS, 1) / QUICK_COMMIT, 1), MOST_STRETCH)
        # All should end at about the same time. The others' parts count as waiting, and are half done on average.
        share = max((free + waiting) / 2 / workers, WORTH / pace) if pace else 1
        left, last = min(ceil(min(share, seconds / pace if pace else 1)), MOST_RUNS), None
        # The runs of one item stay together, and so in order.
        while ready and (left > 0 or (last and ready[0].item == last.item)) and _may_lease(unit, ready[0]):
            last = ready[0].split(max(left, 1)) if ready[0].count > max(left, 1) else ready.popleft()
            last.worker, left = worker, left - last.count
            unit.tx.queue.save(last)
        part = Part(worker, tuple(each.id for each in job.ancestors))
        return Leased(part, job.workflow, last.lane, seconds) if last else None

    def note_pace(self, workflow: str, runs: int, seconds: float) -> None:
        if runs:
            self._list(workflow).pace = seconds / runs

    @contextmanager
    def performing(self, leased: Leased) -> Iterator[None]:
        """Judges the part that the block commits. After an error, the part is among the `unfinished`."""
        began = time.perf_counter()
        try:
            yield
        except BaseException:
            self.unfinished.append(leased.part)
            self._judge(leased.workflow, 0, time.perf_counter() - began)
            raise
        if leased.runs:
            known = self._list(leased.workflow)
            known.commit += (time.perf_counter() - leased.ended - known.commit) / 2
            gained = leased.unlocked_until - leased.began
            self._judge(leased.workflow, gained, leased.ended - began - gained)

    def _judge(self, workflow: str, gained: float, lost: float) -> None:
        """Takes note of the seconds that a part has spent working beside others, and waiting or keeping them out.

        Where runs mostly need the same lock, sharing would keep every worker from other jobs, and gain nothing.
        """
        self._list(workflow).rest.note(lost=lost, gained=gained / 2)

    def _list(self, workflow: str) -> _List:
        return self._lists.setdefault(workflow, _List())


def root_to_join(tx: Transaction, only: int | None, queues: Queues) -> int | None:
    """Returns the root of a list that others share, for an idle worker that has found it locked.

    They hold its lock briefly, and in turn. Idle workers that only tried would all try again after each commit.
    """
    roots = tx.queue.shared_roots(tx.millis, queues) if tx.workers.count > 1 else ()
    return next((root for root in roots if only in (None, root) and root not in tx.locks.avoid), None)


def give_back(unit: UnitOfWork, part: Part) -> None:
    unit.open_part(part)
    unit.flush()


def _may_lease(unit: UnitOfWork, run: Run) -> bool:
    if run.checkpoint or run.deaths or (run.fan_out and run.fan_out.gap):
        return False
    try:
        workflow = unit.deployment.workflow(unit.tx, run.version)
    except Hold:
        return False
    return not workflow.limits and not unit.deployment.is_single_call(run.version)
