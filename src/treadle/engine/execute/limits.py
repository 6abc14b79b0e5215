"""`rate` and `concurrency`, for workflows and services, and a worker's room for calls.

A run that a limit holds back leaves its job's line and waits at that limit's limiter, so it delays nothing else and is
not looked at again until the limiter may open. Nobody passes a limiter while others wait at it.
"""

from collections.abc import Collection
from math import ceil

from treadle.definition.model import Limits, Return, Stop, Use, Workflow
from treadle.engine.execute.poison import Suspicion
from treadle.engine.state.deployment import steps_by_path
from treadle.expression.model import Context
from treadle.store import Transaction
from treadle.store.queue.limiters import Limiter
from treadle.store.records import Job, Run, job_name, number_in, short_key
from treadle.values.dates import MILLISECOND

ROOM, SUSPECTS = "room for a call", "a worker with no other call"


def service_limiter(service: str) -> str:
    return f"service `{service}`"


def workflow_limiter(workflow: Workflow, context: Context) -> str:
    per = f" for `{short_key(workflow.per.evaluate(context) or '')}`" if workflow.per else ""
    return _workflow_limiter(workflow.name) + per


def _workflow_limiter(workflow: str) -> str:
    return f"workflow `{workflow}`"


def _interval_limiter(job: int) -> str:
    return f"the `interval` of {job_name(job)}"


def reason(limiter: str) -> str:
    """Returns what a run at this limiter waits for."""
    if limiter == ROOM:
        return "a worker with room for another call"
    if limiter == SUSPECTS:
        return f"{limiter}, since workers have died on it"
    if number_in(limiter, "run"):
        return f"{limiter}, the first with its `once_per` value"
    return f"the limit of {limiter}"


class Limiters:
    """Applies the limits for one batch. `start`, `item` and `call` return the limiter to wait at, or None."""

    def __init__(self, tx: Transaction, room: int, company: Suspicion | None = None) -> None:
        """`company` is the suspicion of the runs whose calls the worker has open."""
        self._tx, self._room, self._company = tx, room, company
        self.holds_calls_back = False  # but for suspects'
        self.suspect = False  # whether the current run is one
        self.granted: str | None = None  # the limiter whose line the current run has come to the front of
        self._paced: dict[str, Limiter] = {}

    @property
    def room(self) -> int:
        """How many more calls may go out."""
        return 0 if (self._company or self.holds_calls_back) and not self.suspect else self._room

    def take_room(self, suspicion: Suspicion) -> None:
        self._room -= 1
        self._company = suspicion

    def admits(self, suspect: Run) -> bool:
        """Returns whether a run that workers have died on may go beside the calls that are open."""
        beside_its_like = self._company == Suspicion.of(suspect) == Suspicion.SUSPECT and self._room > 0
        return self._company is None or beside_its_like

    def start(self, run: Run, workflow: Workflow, context: Context) -> str | None:
        assert workflow.limits is not None
        name = workflow_limiter(workflow, context)
        if run.also_holds and name in run.also_holds:  # a run counts once
            run.also_holds = tuple(each for each in run.also_holds if each != name)
        elif not self.passes(name, workflow.limits):
            return name
        run.holds = name
        return None

    def pass_rate(self, name: str, limits: Limits) -> int | None:
        """Passes a `rate` ahead of its line, or returns when to try again."""
        if limits.gap:
            limiter, gap = self._tx.limiters.get(name), ceil(limits.gap / MILLISECOND)
            if (opens := (self._tx.millis if name in self._paced else limiter.passed) + gap) > self._tx.millis:
                return opens
            self._pace(limiter, gap)
        return None

    def item(self, run: Run, job: Job) -> str | None:
        """Keeps a list's `interval` between two items, however late they are: at a start, and at a later attempt."""
        if not run.items or (run.position and run.position.has_outcome):
            return None
        name, granted = _interval_limiter(job.id), self.granted
        if job.last_item == run.id:
            self._pace(self._tx.limiters.get(name), job.gap)
            return None
        self.granted = granted and name  # one that has waited at another limit is ahead of those that have not
        passes = self.passes(name, Limits(job.gap * MILLISECOND))
        self.granted = granted
        if not passes:
            return name
        job.last_item = run.id
        return None

    def call(self, service: str | None, limits: Limits | None) -> str | None:
        if self.room <= 0:
            return ROOM
        if service and not self.passes(service_limiter(service), limits or Limits(), of_service=True):
            return service_limiter(service)
        return None

    def queue_at(self, run: Run, name: str) -> None:
        run.limiter = name
        if name in (ROOM, SUSPECTS):
            limiter = self._tx.limiters.get(name, for_calls=name == ROOM)
            if limiter.wake is None:
                limiter.wake = self._tx.millis
                self._tx.limiters.save(limiter)

    def close(self, now: int) -> None:
        """Calls go out after the commit, so the gap to the next one counts from the end of the batch."""
        for name, paced in self._paced.items():
            limiter = self._tx.limiters.find(name) or paced
            limiter.passed, limiter.gap = now, paced.gap
            shut(self._tx, limiter)

    def passes(self, name: str, limits: Limits, *, of_service: bool = False) -> bool:
        """Lets the current run through a limiter if it may go now. Returns True if it did."""
        limiters, now = self._tx.limiters, self._tx.millis
        known = limiters.find(name)
        if known and self.granted != name and not self.suspect and limiters.has_waiting(name):
            return False
        limiter = known or Limiter(name, for_calls=of_service)
        limiter.concurrency = limits.concurrency
        limiter.gap = ceil(limits.gap / MILLISECOND) if limits.gap else 0
        if name in self._paced:  # its row may not say so, if the run that passed was undone
            limiter.passed = now
        if limits.concurrency and limiters.holders(name, of_service=of_service) >= limits.concurrency:
            limiter.wake = None
        elif limiter.opens > now:
            limiter.wake = limiter.opens
        else:
            if limiter.gap:
                self._pace(limiter, limiter.gap)
            return True
        limiters.save(limiter)
        return False

    def _pace(self, limiter: Limiter, gap: int) -> None:
        limiter.passed, limiter.gap, self._paced[limiter.name] = self._tx.millis, gap, limiter
        shut(self._tx, limiter)


def shut(tx: Transaction, limiter: Limiter) -> None:
    """Saves a limiter that now opens later, and puts off the runs that wait at it."""
    if limiter.wake is not None:
        limiter.wake = limiter.opens
    tx.limiters.save(limiter)


def free_places(tx: Transaction, own: str, running: Collection[int], *, may_judge: bool) -> None:
    """Frees the places of this worker's calls that are not among the leases `running`, and those of lost workers."""
    places = tx.limiters.places()  # first, since a worker registers before it takes one
    lost = {place.worker for place in places if may_judge} - {own}
    if lost:
        registered = {worker.id: worker.dead or worker.frozen for worker in tx.workers.all()}
        lost = {name for name in lost if (registered[name] if name in registered else not tx.workers.is_present(name))}
    for place in places:
        if place.worker in lost or (place.worker == own and place.lease not in running):
            tx.limiters.recheck(place.limiter, tx.millis)
            tx.limiters.free_place(place.lease)


def stops_siblings(run: Run, workflow: Workflow) -> bool:
    """Returns whether the limiter that an item waits at is sure to be the next item's too."""
    if run.limiter in (ROOM, _workflow_limiter(run.workflow), _interval_limiter(run.job)):
        return True
    if not run.position or workflow.only_when:
        return False
    until = run.position.path
    for path, step in steps_by_path(workflow):
        on_the_way = path == until or until.startswith(f"{path}#")
        guarded = step.only_when or (isinstance(step.action, Use) and step.action.workflow.only_when)
        if (on_the_way and guarded) or isinstance(step.action, Stop | Return):
            return False
        if path == until:
            break
    return True
