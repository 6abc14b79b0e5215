"""`rate` and `concurrency`, for workflows and services, and a worker's room for calls.

A run that a limit holds back leaves its job's line and waits at that limit's limiter, so it delays nothing else and is
not looked at again until the limiter may open. Nobody passes a limiter while others wait at it.
"""

import re
from collections.abc import Callable, Collection
from datetime import timedelta

from treadle.definition.model import Limits, Return, Stop, Use, Workflow, is_outside
from treadle.definition.naming.new_names import SERVICES, NewNames
from treadle.engine.execute.intervals import LONGEST_WAIT, Intervals
from treadle.engine.execute.poison import Suspicion
from treadle.engine.execute.rates import Rates, Slot
from treadle.engine.state.deployment import steps_by_path
from treadle.expression.model import Context
from treadle.store import Transaction
from treadle.store.queue.limiters import Limiter, Place
from treadle.store.records import Job, Run, job_name, number_in, short_key

ROOM, PROCESS, SUSPECTS = "room for a call", "a free process", "a worker with no other call"
_INTERVAL = "the `interval` of "
_NAMED = re.compile(r"(service|workflow) `(.*?)`(?: for `(.*)`)?", re.DOTALL)
MICROSECOND = timedelta(microseconds=1)
HEAD_START = 50  # milliseconds that a run which has its place is given over the line, at a rate


def service_limiter(service: str) -> str:
    return f"service `{service}`"


def workflow_limiter(workflow: Workflow, context: Context) -> str:
    per = f" for `{short_key(workflow.per.evaluate(context) or '')}`" if workflow.per else ""
    return _workflow_limiter(workflow.name) + per


def _workflow_limiter(workflow: str) -> str:
    return f"workflow `{workflow}`"


def renamed_limiter(limiter: str, names: NewNames, per: Callable[[str, str], str]) -> str:
    """Returns a limiter's name under new names. `per` renames a key, given its workflow."""
    if not (match := _NAMED.fullmatch(limiter)):
        return limiter
    kind, name, key = match.groups()
    if kind == "service":
        return service_limiter(names.of(SERVICES, name))
    return _workflow_limiter(names.workflow(name)) + ("" if key is None else f" for `{per(name, key)}`")


def key_of_limiter(limiter: str) -> tuple[str, str] | None:
    """Returns the workflow and the value of its `per`, for a limiter that has them."""
    match = _NAMED.fullmatch(limiter)
    return (match[2], match[3]) if match and match[3] is not None else None


def _interval_limiter(job: int) -> str:
    return _INTERVAL + job_name(job)


def reason(limiter: str) -> str:
    """Returns what a run at this limiter waits for."""
    if limiter == ROOM:
        return "a worker with room for another call"
    if limiter == PROCESS:
        return f"a worker with {limiter}"
    if limiter == SUSPECTS:
        return f"{limiter}, since workers have died on it"
    if number_in(limiter, "run"):
        return f"{limiter}, the first with its `once_per` value"
    return f"the limit of {limiter}"


class Limiters:
    """Applies the limits for one batch. `item` and `call` return the limiter to wait at, or None."""

    def __init__(
        self, tx: Transaction, room: int, company: Suspicion | None = None, spare: int = 0, processes: int | None = None
    ) -> None:
        """`company` is the suspicion of the runs whose calls the worker has open."""
        self._tx, self._room, self._company = tx, room, company
        self.spare = spare  # how many calls may be booked without using room
        self.processes = processes  # how many are free; None where bodies must stay in this one, as in a test
        self.holds_calls_back = False  # but for suspects'
        self.suspect = False  # whether the current run is one
        self.granted: str | None = None  # the limiter whose line the current run has come to the front of
        self.reads = 0  # how often it has read ahead
        self._rates = Rates(tx)
        self.intervals = Intervals(tx)

    @property
    def room(self) -> int:
        """How many more calls may go out."""
        return 0 if (self._company or self.holds_calls_back) and not self.suspect else self._room

    def take_room(self, run: Run, suspicion: Suspicion) -> Slot | None:
        """Counts a run's call, and returns its slot if it has one."""
        if (slot := self._rates.book(run.id)) and self.spare:
            self.spare -= 1
        else:
            self._room -= 1
        self._company = suspicion
        if run.service:
            self._tx.limiters.hold(run.service, run.id)
        return slot or self.intervals.slot()

    def take_plain_room(self, count: int) -> None:
        """Counts calls that no limit applies to, and that no worker has died on."""
        self._room -= count
        self._company = Suspicion.NONE

    def admits(self, suspect: Run) -> bool:
        """Returns whether a run that workers have died on may go beside the calls that are open."""
        beside_its_like = self._company == Suspicion.of(suspect) == Suspicion.SUSPECT and self._room > 0
        return self._company is None or beside_its_like

    def capacity(self, limiter: Limiter) -> int | None:
        """Returns about how many runs a limiter lets through now, or None if only room can stop them."""
        if limiter.name == PROCESS:
            return self.processes
        if limiter.name.startswith(_INTERVAL):
            return 2 * LONGEST_WAIT // 1000  # for which the batch may wait in turn
        slots = [self._rates.free(limiter)] if limiter.gap else []
        return min([*slots, self.free_places(limiter)] if limiter.concurrency else slots, default=None)

    def has_room_for(self, limiter: Limiter) -> bool:
        """Returns whether this worker has what the runs at a limiter need of it."""
        return not (limiter.for_calls and self.room <= 0) and not (limiter.name == PROCESS and self.processes == 0)

    def is_booked_up(self, limiter: Limiter) -> bool:
        """Returns whether a rate's next slot is so far ahead that the next batch is in time for it."""
        ahead = self._rates.ahead(limiter, may_call=limiter.for_calls)
        return bool(ahead) and limiter.opens - self._tx.micros() > ahead * 3 // 4

    def free_places(self, limiter: Limiter) -> int:
        assert limiter.concurrency
        return limiter.concurrency - self._tx.limiters.in_use(limiter.name)

    def passes(self, run: Run, name: str, workflow: Workflow) -> bool:
        """Lets a run through a workflow's limits if it may go now. Returns True if it did."""
        if passes := self._passes(run, *self._of_workflow(name, workflow)):
            self._tx.limiters.hold(name, run.id)
        return passes

    def pass_rate(self, run: Run, name: str, workflow: Workflow) -> int | None:
        """Passes a `rate` or a pause ahead of its line, or returns when to try again."""
        limiter, ahead = self._of_workflow(name, workflow)
        if limiter.for_calls and self.room <= 0:  # it comes again once there is room
            return None
        if self._take_slot(run, limiter, ahead):
            return None
        wake = _wake(limiter, ahead)
        if self._tx.limiters.has_line(limiter):  # which would take every slot
            limiter.wake = wake + HEAD_START
            self._tx.limiters.save(limiter)
        return wake

    def item(self, run: Run, job: Job) -> str | None:
        """Keeps a list's `interval` between two items, however late they are: at a start, and at a later attempt."""
        if not run.items or (run.position and run.position.has_outcome):
            return None
        limiter = self._tx.limiters.get(_interval_limiter(job.id))
        limiter.gap = job.gap * 1000
        is_next = job.last_item != run.id
        # One that has waited at another limit is ahead of those that have not.
        is_behind = self._tx.limiters.has_line(limiter) and not (self.granted or self.suspect)
        if is_next and (is_behind or not self.intervals.wait_for(limiter)):
            return limiter.name
        job.last_item = run.id
        self.intervals.begin_item(limiter)
        return None

    def call(self, run: Run, service: str | None, limits: Limits | None, *, in_process: bool) -> str | None:
        if in_process:
            if not self.processes or self.room <= 0:
                return PROCESS
            self.processes -= 1
        if self.room <= 0:
            return ROOM
        if service is None:
            return None
        limiter = self._limiter(service_limiter(service), limits or Limits(), may_call=True)
        limiter.for_calls = True
        return None if self._passes(run, limiter, self._rates.ahead(limiter, may_call=True)) else limiter.name

    def queue_at(self, run: Run, name: str) -> None:
        run.limiter = name
        self._tx.limiters.join_line(name, run.lane)
        if name in (ROOM, PROCESS, SUSPECTS):
            limiter = self._tx.limiters.get(name, for_calls=name != SUSPECTS)
            if limiter.wake is None:
                limiter.wake = self._tx.millis
                self._tx.limiters.save(limiter)

    def close(self, commit_seconds: float) -> None:
        """Writes the limiters. Calls go out after the commit, which is expected to take that long."""
        self._rates.close(commit_seconds)
        self.intervals.close()
        self._tx.limiters.write()

    def _limiter(self, name: str, limits: Limits, *, may_call: bool) -> Limiter:
        table = self._tx.limiters
        if not table.is_read(name):
            table.read([name], [name] if limits.concurrency else ())
        limiter = table.get(name)
        limiter.concurrency = limits.concurrency
        limiter.gap = self._rates.gap(limits.gap // MICROSECOND, may_call=may_call) if limits.gap else 0
        return limiter

    def _of_workflow(self, name: str, workflow: Workflow) -> tuple[Limiter, int]:
        """Returns a workflow's limiter, and how long before its slot a run may pass."""
        assert workflow.limits is not None
        may_call = bool(workflow.limits.gap) and any(is_outside(step.action) for _, step in steps_by_path(workflow))
        limiter = self._limiter(name, workflow.limits, may_call=may_call)
        # Calls that passed a rate and then waited for room would go out together.
        limiter.for_calls = bool(limiter.gap) and begins_with_call(workflow)
        return limiter, self._rates.ahead(limiter, may_call=may_call)

    def _passes(self, run: Run, limiter: Limiter, ahead: int) -> bool:
        if self._tx.limiters.has_line(limiter) and self.granted != limiter.name and not self.suspect:
            return False
        if limiter.concurrency and self.free_places(limiter) <= 0:
            limiter.wake = None
        elif (limiter.for_calls and self.room <= 0) or not self._take_slot(run, limiter, ahead):
            limiter.wake = max(_wake(limiter, ahead), self._tx.millis)
        else:
            return True
        self._tx.limiters.save(limiter)
        return False

    def _take_slot(self, run: Run, limiter: Limiter, ahead: int) -> bool:
        if limiter.opens and limiter.opens - ahead > self._tx.micros():
            return False
        if limiter.gap:
            self._rates.take(run.id, limiter, ahead)
            _put_off(self._tx, limiter, ahead)
        return True


def begins_with_call(workflow: Workflow) -> bool:
    return any(is_outside(step.action) and not step.only_when for step in workflow.steps[:1])


def pause(tx: Transaction, name: str, until: int) -> None:
    """Lets no run through a limiter before that time."""
    limiter = tx.limiters.get(name)
    limiter.paused_until = max(limiter.paused_until, until)
    limiter.wake = limiter.wake and max(limiter.wake, until)
    tx.limiters.save(limiter)


def limiter_of_function(run: Run) -> str | None:
    """Returns the limiter of the function that a run is calling or, if that has none, the last that the run passed."""
    left = run.position and run.position.continuation
    own = _workflow_limiter(left.next.function if left and left.next else run.workflow)
    return next(reversed([name for name in run.places if name.startswith(own)] or run.places), None)


def _wake(limiter: Limiter, ahead: int = 0) -> int:
    return -((ahead - limiter.opens) // 1000)


def _put_off(tx: Transaction, limiter: Limiter, ahead: int = 0) -> None:
    """Saves a limiter that now opens later, and puts off the runs that wait at it."""
    if limiter.wake is not None:
        limiter.wake = _wake(limiter, ahead)
    tx.limiters.save(limiter)


def free_places(tx: Transaction, places: list[Place], own: str, running: Collection[int], *, may_judge: bool) -> None:
    """Frees the places of this worker's calls that are not among the leases `running`, and those of lost workers.

    It reads the workers after the places were read, since a worker registers before it takes one.
    """
    lost = {place.worker for place in places if may_judge} - {own}
    if lost:
        registered = {worker.id: worker.dead or worker.frozen for worker in tx.workers.all()}
        lost = {name for name in lost if (registered[name] if name in registered else not tx.workers.is_present(name))}
    for place in places:
        if place.worker in lost or (place.worker == own and place.lease not in running):
            tx.limiters.recheck(place.limiter)
            tx.limiters.free_places(place.lease, [place.limiter])


def stops_siblings(run: Run, workflow: Workflow) -> bool:
    """Returns whether the limiter that an item waits at is sure to be the next item's too."""
    if run.limiter in (ROOM, PROCESS, _workflow_limiter(run.workflow), _interval_limiter(run.job)):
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
