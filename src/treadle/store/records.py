"""Runs and jobs as the engine holds them. Times are milliseconds since 1970."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from hashlib import sha256
from typing import NamedTuple

from treadle.definition.model import Retry
from treadle.store.trace import Trace
from treadle.values.continuation import Continuation
from treadle.values.doubt import Doubt
from treadle.values.types import Value

WAITING, RUNNING, DONE, FAILED, HELD, CANCELLED = STATES = ("waiting", "running", "done", "failed", "held", "cancelled")
UNFINISHED = (WAITING, RUNNING, FAILED, HELD)

NEVER = 253_370_764_800_000  # the year 9999: the wake of a run that only a signal can bring back

# For each workflow that a run descends from, oldest first: its name, its last run's depth, and when it last forked.
Lineage = tuple[tuple[str, int, int | None], ...]

_NAME = re.compile(r"(run|job)-([0-9]{1,18})")


def run_name(number: int) -> str:
    return f"run-{number}"


def job_name(number: int) -> str:
    return f"job-{number}"


def number_in(name: str | None, kind: str) -> int | None:
    """Returns the number in a run's or a job's id; None for any other text."""
    match = _NAME.fullmatch(name or "")
    return int(match[2]) if match and match[1] == kind else None


@dataclass(frozen=True, slots=True)
class FanOut:
    """How runs over a list get their arguments, without a row for each."""

    each: dict[str, Value]  # for each parameter that differs, a list with one entry per run
    batched: tuple[str, ...]  # the parameters whose list has one entry per item instead, to be cut into batches
    batch: int
    gap: int


@dataclass(frozen=True, slots=True)
class StepOrigin:
    """The step that holds a `then`. Its `with` is evaluated when the job has ended."""

    workflow: str
    version: str
    path: str
    values: dict[str, Value]  # those at the step, and the job's counts once it has ended


@dataclass(frozen=True, slots=True)
class PythonOrigin:
    """The arguments that Python gave a `then`. Only the job's counts are left open."""

    arguments: dict[str, Value]
    given: dict[str, str]  # their types
    counts: dict[str, str]  # by parameter: "done", "failed" or "results"; in an undo, "result"
    values: dict[str, Value] = field(default_factory=dict)  # the job's counts, once it has ended
    texts: dict[str, str] | None = None  # what the arguments' texts stand for, as the function had it


ThenOrigin = StepOrigin | PythonOrigin  # where a `then` gets its arguments


class UnfitArguments(NamedTuple):
    given: dict[str, str]  # the types of a run's arguments, where they do not fit its version


class InFlight(NamedTuple):
    repeatable: bool


class Answered(NamedTuple):
    value: Value


class Refused(NamedTuple):
    reason: str  # why the call failed for good
    value: Value  # what `on_error: continue` shows of it
    cause: str | None = None  # as the outcome had it
    raised: str | None = None  # its exception, encoded, for whichever worker fails the run
    by_fail: bool = False


@dataclass(frozen=True, slots=True)
class Wait:
    """The signals and the time that a step waits for. The first of them brings the run back."""

    keys: tuple[str, ...]
    until: int | None
    dated: bool = False  # that is a chosen date, and not the end of a delay
    since: int | None = None  # None once the run has come back
    given: str | None = None  # the JSON that a person has put in place of its one signal's data
    renames: str | None = None  # since then, as a signal has them


@dataclass(slots=True)
class CallState:
    """A step's call, over all its attempts; or its wait."""

    token: str  # the same for every attempt
    attempts: int = 0
    service: str | None = None
    retry: Retry | None = None  # where that is not the run's workflow's
    status: InFlight | Answered | Refused | Wait | None = None  # None before an attempt
    begun: int = 0  # unlike `attempts`, it counts those that were cut off, and a person's retry does not reset it
    doubt: Doubt = Doubt.NONE  # about the attempts that have ended
    renewals: int = 0  # of its idempotency key

    @property
    def key(self) -> str:
        """Its idempotency key. A new one is not random, so a retry that is made again after a restore gets the same."""
        return sha256(f"{self.token} {self.renewals}".encode()).hexdigest()[:32] if self.renewals else self.token

    def renew_key(self) -> None:
        """Changes the key of a call that was only ever refused, since a server may keep the refusal under it."""
        if self.begun and self.doubt is Doubt.NONE:
            self.renewals += 1


class Frame(NamedTuple):
    place: int  # the step's index in its workflow
    values: dict[str, Value]


@dataclass(slots=True)
class FlowPlace:
    """Which of its steps a flow awaits."""

    await_from: int  # the number of the first of them
    steps: int  # and of the last
    stamp: int  # new at each suspension, to show whether what a worker has in memory is current
    left: int  # how many of their jobs must end before it is worth waking
    most_steps: int
    until: int | None = None  # of its wait, as it asked for it
    step: tuple[str, int] | None = None  # the name and the job of the one that it waits for; with more, no name


@dataclass(slots=True)
class Position:
    """The step that a run is suspended at. Its path is its key, after the keys of the `use` steps around it."""

    path: str
    call: CallState
    frames: tuple[Frame, ...] = ()  # one for each workflow that it is inside, outermost first
    entered: bool = True  # the step's condition held
    seconds: float = 0.0  # what the step has taken so far
    workload: float = 0.0
    continuation: Continuation | None = None  # of a `python` step
    flow: FlowPlace | None = None

    @property
    def has_outcome(self) -> bool:
        """Whether the call has answered, or has failed for good."""
        return isinstance(self.call.status, Answered | Refused)

    @property
    def left(self) -> Continuation | None:
        """What a `python` step has left to do, which may be in its call's answer."""
        answer = status.value if isinstance(status := self.call.status, Answered) else None
        return answer if isinstance(answer, Continuation) else self.continuation


class StandIn(NamedTuple):
    """Marks a run that waits, in an undo job, for the call of a run that has ended. It makes no call itself."""

    run: int  # that it stands in for
    root: int  # of that run
    undo: int | None  # the number of an undo that depends on that whole run's success
    begun: tuple[str, ...]  # the paths of the steps to undo whatever the call did, since they have committed a part


@dataclass(slots=True)
class Checkpoint:
    """How far a run has come."""

    stage: ThenOrigin | UnfitArguments | Position | None = None  # with the first two it has no arguments to start on
    stopped_at: str | None = None  # the path of the step that failed or was held
    skip: tuple[str, ...] = ()  # the paths of steps that a person chose to pass over
    hops: dict[str, int] | None = None  # how many runs of each workflow it has started
    changes: Value = ()  # (type, id, before, after) of things whose triggers wait for the run's end
    blocked: int = 0  # how many tries in a row have met a lock in the application's tables
    waited: int = 0  # milliseconds, in the waits that it has come back from
    received: tuple[str, ...] = ()  # the keys of the signals that its steps have got
    by_fail: bool = False  # it has failed by a `fail` step or a `Fail`, and so on purpose
    undo_at: tuple[str, ...] = ()  # the paths of the steps with an `undo` that it is suspended in, innermost first
    undo_reads: dict[str, Value] | None = None  # the data that their undos read, as it was then
    stand_in: StandIn | None = None

    @property
    def path(self) -> str:
        return self.stage.path if isinstance(self.stage, Position) else ""

    @property
    def answered(self) -> bool:
        return isinstance(self.stage, Position) and isinstance(self.stage.call.status, Answered)


@dataclass(frozen=True, slots=True)
class Then:
    """A run to start later: a job's `then`, or an undo."""

    workflow: str
    origin: ThenOrigin
    depth: int
    loops: int
    late_depth: int = 1  # where the job takes an hour or more
    lineage: Lineage | None = None
    hold: str | None = None  # why a person must decide on an undo


@dataclass(frozen=True, slots=True)
class Routing:
    """A job's queues and priorities. One that has only the default ones has none of this."""

    queue: str | None = None  # as its start chose, for the runs of its own workflow
    priority: int | None = None  # as its start chose, for all its runs and those of its child jobs
    first: str = ""  # the lane of its first run
    # Its `served` and `root_served` in each lane but the default one that it, or a job below it, has had a run in.
    lanes: dict[str, tuple[int, int]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class HttpReply:
    """What a `reply` step gave."""

    status: int
    body: str
    is_json: bool


@dataclass(slots=True, eq=False)
class Run:
    """One run or, with a `fan_out`, `count` runs over a list that have not been told apart yet."""

    id: int
    job: int
    root: int  # its job's topmost ancestor
    workflow: str
    version: str
    arguments: dict[str, Value]
    due: int
    wake: int  # when it may next go on: later than `due` between a call's attempts
    depth: int = 1
    loops: int = 1  # its place in an unbroken chain of self-hops
    runs_left: int | None = None  # in its proven loop, itself included
    item: int | None = None  # the place in its job's list that it descends from
    items: int = 0  # how many of the list's items it is the first run for
    count: int = 1
    fan_out: FanOut | None = None
    state: str = WAITING
    key: str | None = None
    error: str | None = None
    blocks: bool = False  # failed in a way that leaves its job unfinished
    limiter: str | None = None  # the limit that it waits for
    holds: str | None = None  # its workflow's limit, from its start to its end
    service: str | None = None  # a service's limit, during a call
    checkpoint: Checkpoint | None = None
    trace: Trace = field(default_factory=Trace)
    kept: int = 0  # how many of its entries are of steps that were committed
    workload: float = 0.0
    started: int | None = None
    seconds: float = 0.0
    worker: str | None = None
    lease: int | None = None  # a token that fences out earlier holders
    alone: bool = False  # it is leased to be performed by itself, and not for a call
    deaths: int = 0  # of workers that had leased it, since its last call ended
    failed_steps: int = 0  # committed steps that `on_error: continue` passed
    also_holds: tuple[str, ...] | None = None  # the limits of functions that it has gone on with
    awaited: bool = False  # a repeat under `once_per` waits for its result
    lineage: Lineage | None = None
    counted_from: int | None = None  # the time when `wake` was set, for correcting it if the clock is put back
    dated: bool = False  # it waits for a date that was chosen, and not for a delay
    cause: str | None = None  # while it is failed or held: the key of its workflow, state, step and kind of error
    stop: int | None = None  # and its root's `stops` when it became so
    lane: str = ""  # its queue and priority; see `definition/lanes.py`
    progress: tuple[int, int | None] | None = None  # done and total, as its call last said
    traceparent: str | None = None  # of the span that started it, and once it has begun of its own first span
    keeps_result: bool = False  # history is to have what it returns, as for a `then`
    undos: int | None = None  # how many it has added; None unless undoing may concern it
    stored: bool = False  # has a row in the queue
    stored_wake: int | None = None
    unsaved: bool = False  # it has changed since that row was written
    result: str | None = None  # what it returned, encoded, on its way to history
    undo_job: int | None = None  # only history has it

    @property
    def last(self) -> int:
        return self.id + self.count - 1

    @property
    def places(self) -> tuple[str, ...]:
        """The limits of workflows that it has passed, and holds until it ends."""
        return ((self.holds,) if self.holds else ()) + (self.also_holds or ())

    @property
    def position(self) -> Position | None:
        """The step that it is suspended at; None until its first segment is committed."""
        return self.checkpoint.stage if self.checkpoint and isinstance(self.checkpoint.stage, Position) else None

    @property
    def wait(self) -> Wait | None:
        """What it waits for, until it comes back to that step."""
        status = (position := self.position) and position.call.status
        return status if isinstance(status, Wait) and status.since is not None else None

    @property
    def stand_in(self) -> StandIn | None:
        return self.checkpoint.stand_in if self.checkpoint else None

    def note(self, path: str, outcome: str, text: str | None) -> None:
        """Adds an entry to its trace, outside a segment, and counts all the entries as committed."""
        self.trace.add(path, outcome, text)
        self.kept = len(self.trace)

    def end_attempt(self, doubt: Doubt = Doubt.NONE) -> InFlight | None:
        """Notes that its call is no longer in flight. Returns the attempt, if there was one."""
        if (position := self.position) and isinstance(attempt := position.call.status, InFlight):
            position.call.status = None
            is_unsafe = doubt is Doubt.OPEN and not attempt.repeatable
            position.call.doubt = max(position.call.doubt, Doubt.UNSAFE if is_unsafe else doubt)
            return attempt
        return None

    def split(self, count: int) -> Run:
        """Takes the first `count` runs off a fan-out, which keeps the row."""
        assert self.fan_out is not None and self.item is not None
        items = min(self.items, count * self.fan_out.batch)
        head = Run(  # by position, since keywords add 6% to the instructions of a list's run
            self.id, self.job, self.root, self.workflow, self.version, self.arguments, self.due, self.wake, self.depth,
            self.loops,
        )  # fmt: skip
        head.item, head.items, head.count, head.fan_out = self.item, items, count, self.fan_out
        head.state, head.error, head.lineage, head.lane = self.state, self.error, self.lineage, self.lane
        head.traceparent = self.traceparent
        if self.error:
            head.cause, head.stop = self.cause, self.stop
        head.checkpoint = self.checkpoint and replace(self.checkpoint)
        self.id += count
        self.count -= count
        self.item += count
        self.items -= items
        self.due += count * self.fan_out.gap
        self.wake = max(self.wake, self.due)
        return head

    def take_item(self) -> None:
        """Turns a fan-out of one into a plain run, with its item among its arguments."""
        assert self.fan_out is not None and self.item is not None
        arguments, item = dict(self.arguments), self.item
        for name, values in self.fan_out.each.items():
            if name in self.fan_out.batched:
                first = item * self.fan_out.batch
                arguments[name] = values[first : first + self.items]
            else:
                arguments[name] = values[item]
        self.arguments, self.fan_out = arguments, None

    def single(self, number: int) -> Run:
        """Returns the plain run with this id: itself, or a copy of one of its fan-out. It stays as it is."""
        if self.fan_out is None:
            return self
        rest = replace(self)
        rest.split(number - self.id)
        run = rest.split(1)
        run.take_item()
        return run


@dataclass(slots=True, eq=False)
class Job:
    """The runs that one start led to. `runs`, `workload`, `total`, `progress` and `failed_steps` include child jobs."""

    id: int
    root: int
    parent: int | None
    workflow: str
    user_id: str | None
    created: int
    first_run: int | None = None
    item: int | None = None  # the place in its parent's list that it descends from
    items: int | None = None  # the length of its own list
    batch: int = 1
    dropped: int = 0  # items whose run was cancelled
    total: int | None = None
    progress: int = 0
    workload: float = 0.0
    budget: float | None = None
    budget_of: str | None = None  # the workflow
    budget_from: float = 0.0  # the workload, and the waiting runs, that its guards count from
    waiting_from: int = 0
    started_by: int | None = None  # the job that detached it
    loop: int | None = None  # for a loop's detached hop: the job whose guards it counts toward
    detached_workload: float = 0.0  # of the jobs that count toward this one's guards
    detached_waiting: int = 0
    multiplying: tuple[str, ...] | None = None  # the workflows that forked in a loop of it that is held
    gap: int = 0  # its list's `interval`
    last_item: int | None = None  # the run that last passed that
    hold: str | None = None  # why the whole job is held
    paused: bool = False
    cancelled: bool = False
    failed_steps: int = 0
    stops: int = 0  # how often a run in a root has failed or been held
    token: str | None = None  # the id of the token whose request started it
    cut_short: bool = False  # something that its end depended on was cancelled
    has_children: bool = False
    ticked: bool = False  # started by the calendar
    ended: int | None = None
    served: int = 0  # when it last had a turn
    turns: int = 0
    root_served: int = 0  # when any job in a root last did
    root_turns: int = 0
    last_at_limiter: int = 0  # the job in a root that last got through a limiter
    wake: int | None = None  # its place in line among the jobs of its root, in the default lane
    root_wake: int | None = None  # a root's place in line among all roots
    flow: int | None = None  # the run that it is a step of
    result: Value = None
    reply: HttpReply | None = None  # the first that its first run has committed
    routing: Routing | None = None
    then: Then | None = None  # until it is started or dropped
    then_run: int | None = None  # once it is started
    keeps_results: bool = False  # history has what its items return, and retention spares that
    undoes: int | None = None  # for an undo job, the run whose steps it undoes
    undone: int = 0  # failed runs that undoing has moved to history. They are not among `runs`
    last_undo: int = 0  # the number of the newest undo in a root
    undos: tuple[int, int] | None = None  # for a flow's step, the number of its first undo, and how many it has
    runs: dict[str, int] = field(default_factory=lambda: dict.fromkeys(STATES, 0))
    ancestors: tuple[Job, ...] = ()  # itself, then each job above it
    stored: bool = False  # has a row

    @property
    def live(self) -> int:
        return self.runs[WAITING] + self.runs[RUNNING]

    @property
    def stopped(self) -> bool:
        for job in self.ancestors:  # noqa: SIM110 (asked before every run, and `any` costs three times as much)
            if job.paused or job.hold:
                return True
        return False

    def served_in(self, lane: str) -> int:
        return self.routing.lanes[lane][0] if self.routing and lane in self.routing.lanes else self.served

    def note_turn(self, lane: str, now: int) -> None:
        """Puts it behind the jobs that are due by `now`, which may be in the future."""
        self.turns += 1
        if not lane:
            self.served = now
        elif self.routing and (served := self.routing.lanes.get(lane)):
            self.routing = replace(self.routing, lanes=self.routing.lanes | {lane: (now, served[1])})

    def note_root_turn(self, lane: str, now: int) -> None:
        self.root_turns += 1
        if not lane:
            self.root_served = now
        elif self.routing and (served := self.routing.lanes.get(lane)):
            self.routing = replace(self.routing, lanes=self.routing.lanes | {lane: (served[0], now)})


@dataclass(slots=True)
class Schedule:
    """A workflow's `cron`, or its recurrence for one thing."""

    workflow: str
    thing: str  # "" for cron
    rule: str  # the cron line and its zone, or the period
    first: int
    tick: int | None  # the next one
    wake: int | None  # None while the tick waits for the last one's job
    user_id: str | None = None
    depth: int = 1
    job: int | None = None  # of the last tick
    counted_from: int | None = None  # the time when `tick` was set
    error: str | None = None  # why the database refused the last tick that was tried


def short_key(text: str) -> str:
    """Returns a text, cut short and hashed if need be, to look something up by. An index cannot hold a long one."""
    return text if len(text) <= 300 else f"{text[:200]}… {sha256(text.encode()).hexdigest()}"


def is_cut_short(key: str) -> bool:
    return len(key) == 266 and key[200:202] == "… "
