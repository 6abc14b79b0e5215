"""Every change of a run's state goes through here, so that jobs' counts, their `then` and their turns stay true.

Jobs are changed in memory and written by `flush`, once for many runs.
"""

import secrets
from collections import deque
from collections.abc import Iterator, Set
from functools import partial
from typing import Any

from treadle import tracing
from treadle.causes import cause_of, cause_of_text
from treadle.definition.lanes import DEFAULT_LANE
from treadle.definition.model import Workflow
from treadle.engine.state import guards, later_runs, merging, routing
from treadle.engine.state.deployment import Deployment, step_number
from treadle.engine.state.redaction import scrub
from treadle.engine.state.step_jobs import StepJobs
from treadle.outside.raised import Raised
from treadle.store import Transaction
from treadle.store.queue.alerts import Failure
from treadle.store.queue.limiters import end_limiter
from treadle.store.queue.parts import Part
from treadle.store.queue.starts import Start
from treadle.store.records import (
    CANCELLED,
    DONE,
    FAILED,
    HELD,
    RUNNING,
    WAITING,
    Checkpoint,
    Job,
    Run,
    Then,
    job_name,
    run_name,
)
from treadle.values.types import Value


class UnitOfWork:
    def __init__(self, tx: Transaction, deployment: Deployment) -> None:
        self.tx, self.deployment = tx, deployment
        self.scrubber = deployment.scrubber
        self.ready: deque[Run] = deque()  # the due runs of the job whose turn it is, and of its flows' steps
        self.open_to: int | None = None  # that job, while its new runs may join them without passing the queue
        self.lane = DEFAULT_LANE  # that the ready runs are in
        self.due_lanes: set[str] = set()  # the others in which it has started runs that are due
        self.read_ahead: dict[int, list[Run]] = {}  # the due runs of jobs whose turn is coming
        self.claimed: deque[Job | Start] = deque()  # the roots and the starts whose turn is coming
        self._jobs: dict[int, Job] = {}
        self._opened: list[Job] = []  # also before the last flush. Each is among its own ancestors
        self.has_changed_others = False  # since the last flush, the queue was changed from outside a turn
        self.has_due_root = False  # it has written a root job whose turn has come
        self._unopened: dict[int, Job] = {}  # read ahead
        self._finished: list[Run] | None = None  # in a part whose root is not locked yet; they are written once it is
        self._counted: dict[Job, tuple[float, int]] = {}  # what a loop's detached jobs have added to its first
        self.step_jobs = StepJobs(tx)
        self.is_traced = tracing.is_on()
        self.ended_spans: list[tuple[Any, int]] = []  # with their ends. Only a commit lets them be exported
        self.last_spans: dict[int, str | None] = {}  # by job, the `traceparent` of its latest run

    def job(self, number: int) -> Job:
        """Returns a job with its ancestors, each read once. `flush` writes them."""
        if number not in self._jobs:
            unread: list[Job] = []
            above: int | None = number
            while above is not None and above not in self._jobs:
                job = self._unopened.pop(above, None) or self.tx.jobs.find(above)
                if job is None:  # its call has started a job, and has yet to end
                    self.tx.expand_start("job", above)
                    job = self.tx.jobs.find(above)
                assert job is not None
                unread.append(job)
                above = job.parent
            for job in reversed(unread):
                self.open(job)
        return self._jobs[number]

    def has_job(self, number: int) -> bool:
        """Returns whether there is such a job, which `job` then need not read again."""
        if number not in self._jobs and (job := self.tx.jobs.find(number)):
            self._unopened[number] = job
        return number in self._jobs or number in self._unopened

    def has_only(self, job: Job) -> bool:
        """Returns whether it has touched no other job than this and those above it, since the last flush."""
        return len(self._jobs) == len(job.ancestors)

    def read_jobs(self, numbers: Set[int]) -> None:
        """Reads these jobs together, ahead of `job`. Their roots must be locked."""
        self.tx.jobs.read_later(numbers - self._jobs.keys(), self._unopened.update)

    def open_part(self, part: Part) -> Job | None:
        """Makes a part's runs ready, and returns their job; or None if it has none left. It postpones the root's lock.

        Anything but finishing a run takes that lock first, and so does `requeue`. The jobs are then brought up to date.
        """
        tx, stored = self.tx, self.tx.part(part)
        if not stored.runs or len(stored.jobs) < len(part.jobs):
            return None
        self._unopened.update(stored.jobs)
        job = self.job(part.jobs[0])
        before = [merging.snapshot(each) for each in job.ancestors]

        def merge(current: dict[int, Job]) -> None:
            for each, old in zip(job.ancestors, before, strict=True):
                if each.id not in current or not merging.merge(each, old, current[each.id]):
                    raise tx.locks.conflict()

        def when_locked() -> None:
            finished, self._finished = self._finished or [], None
            stored.read_again(merge)
            for run in finished:
                self._add_to_history(run)

        for run in stored.runs:
            run.worker, run.unsaved = None, True
        self.ready.extend(stored.runs)
        self._finished = []
        tx.locks.postpone(part.root, when_locked)
        if (True, part.root) in tx.locks.held:  # after a conflict
            self.lock_root()
        return job

    @property
    def is_root_unlocked(self) -> bool:
        return self._finished is not None

    def lock_root(self, *, at_once: bool = True) -> None:
        """Locks the root of an open part. Without `at_once`, its jobs are up to date only after the next query."""
        if self._finished is not None:
            self.tx.journal.hand_over()  # others need not wait for these writes
            self.tx.locks.lock_postponed()
            if at_once:
                self.tx.journal.flush()

    def keyed(self, key: str) -> list[Run]:
        """Locks a key, and returns the waiting runs that have it. Their roots are read in the same round trip."""
        self.tx.jobs.lock_key(key, self._unopened)
        return self.tx.queue.keyed(key)

    def has_read(self, run: Run) -> bool:
        """Returns whether a copy of a stored run may be lined up to be performed."""
        return run.job in self.read_ahead or any(each.id == run.id for each in self.ready)

    def open(self, job: Job) -> Job:
        """Adds a job that is new or was just read. Returns it, or the same job if the unit has that already."""
        if job.id in self._jobs:
            return self._jobs[job.id]
        job.ancestors = (job,) if job.parent is None else (job, *self.job(job.parent).ancestors)
        self._jobs[job.id] = job
        self._opened.append(job)
        if job.parent is not None:
            job.ancestors[1].has_children = True
            if job.flow is not None:
                self.step_jobs.note(job)
        elif job.loop is not None:
            self._counted[job] = (job.workload, job.runs[WAITING])
        return job

    def close(self) -> None:
        """Lets its jobs be freed without the garbage collector, whose pauses cost rates their slots."""
        for job in self._opened:
            job.ancestors = ()

    def origin(self, job: Job) -> Job:
        """Returns a job's root or, for a loop's detached hop, the root that the loop began in."""
        root = job.ancestors[-1]
        return root if root.loop is None else self.job(root.loop).ancestors[-1]

    def origins(self, job: Job) -> Iterator[Job]:
        """Yields a job's origin, that of the job which detached it, and so on. A Python loop may span them."""
        yield (job := self.origin(job))
        while job.started_by is not None:
            yield (job := self.origin(self.job(job.started_by)))

    def new_run(self, number: int, job: Job, workflow: str, arguments: dict[str, Value], due: int, depth: int) -> Run:
        """Returns a run of a workflow's current version, to pass to `admit`."""
        current = self.deployment.definition.workflows.get(workflow)
        run = Run(number, job.id, job.root, workflow, current.version if current else "", arguments, due, due, depth)
        if self.deployment.lanes or job.ancestors[-1].routing:
            self.route(run, job)
        if self.is_traced:
            run.traceparent = tracing.current()
        return run

    def route(self, run: Run, job: Job) -> bool:
        """Puts a run in the lane that the current app gives it. Returns whether it has moved; the caller saves it."""
        if (lane := routing.lane_of_run(self.deployment, run, job)) == run.lane:
            return False
        run.lane, run.unsaved = lane, True
        if lane and not (job.routing and lane in job.routing.lanes):
            if job.stored or job.parent is not None:
                self.lock_root()
            routing.add_lane(job, run)
        return True

    def admit(self, run: Run, job: Job, workflow: Workflow | None, hold: str | None = None) -> None:
        """Adds a new run to its job, held if it is past a guard."""
        for each in job.ancestors:
            each.runs[WAITING] += run.count
        if workflow is not None:
            if workflow.budget is not None:
                self.take_budget(job, workflow)
            hold = hold or guards.run_hold(run, workflow, self.deployment.definition.settings)
        if job.loop is not None:
            self._count_in_loop(job)
        if hold:
            self.move(run, HELD, hold)
            if run.depth > self.deployment.definition.settings.max_depth and (forks := guards.forks_in_loop(run)):
                for origin in self.origins(job):
                    origin.multiplying = tuple(sorted(forks.union(origin.multiplying or ())))
        elif run.lane != self.lane:
            self.tx.queue.save(run)
            if run.wake <= self.tx.millis:
                self.due_lanes.add(run.lane)
        elif (job.id == self.open_to or self._is_open_step(job)) and run.wake <= self.tx.millis and run.key is None:
            self.ready.append(run)
        else:
            self.tx.queue.save(run)

    def move(
        self, run: Run, state: str, error: str | None = None, cause: str | None = None, *, ready: bool = False
    ) -> None:
        """Changes a run's state, and stores it in the queue or in history, or else makes it `ready`.

        `cause` is that of a failure or a hold.
        """
        if self._finished is not None and state != DONE:
            self.lock_root()
        job = self._jobs.get(run.job) or self.job(run.job)
        for each in job.ancestors:
            each.runs[run.state] -= run.count
            each.runs[state] += run.count
        if state != RUNNING and (run.worker or run.holds or run.also_holds):
            self._end_lease(run, state)
        if run.also_holds is not None:
            self.tx.limiters.set_holder(run.id, run.also_holds)
            run.also_holds = run.also_holds or None
        if run.awaited and state not in (WAITING, RUNNING):
            self.tx.limiters.recheck(end_limiter(run.id))
        run.state, run.error = state, error
        if (scrubber := self.scrubber) is not None:  # now, since whoever reads history may not know the secrets
            run.error, run.trace = error and scrubber.text(error), run.trace.redacted(partial(scrub, scrubber))
        if state in (DONE, CANCELLED):
            if self._finished is None:
                self._add_to_history(run)
            else:  # a cancel may be writing the same rows, with the root's lock
                self._finished.append(run)
            return
        if state != WAITING:
            run.limiter = None
            if state != RUNNING:
                self._on_stopped(run, job.ancestors[-1], cause or cause_of_text(error or ""))
        if ready:
            run.unsaved = True
            self.ready.append(run)
        else:
            self.tx.queue.save(run)

    def remove(self, run: Run) -> None:
        """Takes a run out of the queue and out of its jobs' counts."""
        for each in self.job(run.job).ancestors:
            each.runs[run.state] -= run.count
        if run.stored:
            self.tx.queue.remove(run)

    def give_up_places(self, run: Run) -> None:
        for name in run.places:
            self.tx.limiters.release(name, run.id)
        if run.also_holds:
            self.tx.limiters.set_holder(run.id, ())
        run.holds = run.also_holds = None

    def take_budget(self, job: Job, workflow: Workflow) -> None:
        """Gives a job the budget of a workflow that joins it, unless it has one."""
        if workflow.budget is not None and job.budget is None:
            if job.stored:
                self.lock_root()
            job.budget, job.budget_of, job.budget_from = workflow.budget, workflow.name, job.workload

    def spend(self, job: Job, workflow: str, workload: float) -> None:
        self.tx.tallies.workload[workflow] += workload
        for each in job.ancestors:
            each.workload += workload

    def advance(self, job: Job, progress: int = 0, total: int | None = None) -> None:
        for each in job.ancestors:
            each.progress += progress
            if total is not None:
                each.total = (each.total or 0) + total

    def set_progress(self, job: Job, done: int | None, total: int | None) -> None:
        """Sets what a function says of its job's progress. None leaves a number as it is."""
        self.advance(
            job, 0 if done is None else done - job.progress, None if total is None else total - (job.total or 0)
        )

    def is_left_to_flow(self, run: Run) -> bool:
        """Returns whether a run has failed within a flow's step. The flow catches that, or else fails itself."""
        return run.state == FAILED and any(each.flow is not None for each in self.job(run.job).ancestors)

    def note_exception(self, run: Run, raised: Raised) -> None:
        """Says what to log, should the run now fail or be held."""

    def note_failed_attempt(self, run: Run, reason: str) -> None:
        """Says that an attempt at a call has failed, and that another will follow."""

    def count_failed_step(self, run: Run, path: str, reason: str) -> None:
        """Counts a step that failed under `on_error: continue`."""
        run.failed_steps += 1
        for each in self.job(run.job).ancestors:
            each.failed_steps += 1

    def guard(self, job: Job) -> None:
        """Holds a job, or one above it, that has reached its budget or has too many waiting runs."""
        for each in job.ancestors:
            first = each.loop and self._count_in_loop(each)
            may_be_over = first or each.budget is not None or each.runs[WAITING] >= guards.MOST_WAITING
            if may_be_over and each.live and not each.hold:
                each.hold = (first and guards.job_hold(first)) or guards.job_hold(each)
                if each.hold:
                    self._on_job_held(each)

    def requeue(self) -> None:
        """Returns the ready runs to the queue."""
        self.lock_root()
        for run in self.ready:
            if not run.stored or run.unsaved or run.fan_out:
                self.tx.queue.save(run)
        self.ready.clear()
        self.open_to = None

    def requeue_all(self) -> None:
        """Requeues, and forgets what was read ahead. Call it before changing the queue from outside a turn."""
        self.has_changed_others = True
        self.requeue()
        for runs in self.read_ahead.values():
            for run in runs:
                if not run.stored:
                    self.tx.queue.save(run)
        self.read_ahead.clear()

    def write_within(self, job: Job) -> None:
        """Has queries see a job and those below it as they are now, with their runs. `flush` writes them again."""
        self.requeue_all()
        for each in self._jobs.values():
            if job in each.ancestors:
                self.tx.jobs.save(each)

    def flush(self) -> None:
        """Ends the jobs that have nothing left, and writes every job that was touched with its place in line."""
        self.requeue_all()
        tx, jobs = self.tx, sorted(self._jobs.values(), key=lambda job: -len(job.ancestors))
        for job in jobs:  # from the bottom up, since a `then` keeps the job above alive
            if not job.live and job.then and (then := later_runs.take_then(tx, job)):
                self._start_later(then, job.ancestors[1] if job.parent is not None else job, after=job)
            if job.undoes is not None and (undo := later_runs.take_undo(tx, job)):
                self._start_later(undo, job)
            if job.live:
                job.ended = None
            else:
                job.hold, job.ended = None, job.ended or tx.millis
                job.paused = job.paused and bool(job.runs[HELD] or job.runs[FAILED])
                job.wake = None
                if job.parent is not None:
                    tx.jobs.save(job)  # at once, for the `then` of the job above to count its items by
        if self.step_jobs.known:
            for run in self.step_jobs.wake_flows():
                self.move(run, WAITING)
        if routed := [job for job in jobs if job.routing]:
            self.has_due_root |= routing.place_in_lanes(tx, routed)
        wakes = tx.queue.next_wakes([job.id for job in jobs if job.runs[WAITING] and not job.stopped])
        for job in jobs:
            wake = wakes.get(job.id)
            job.wake = None if wake is None else max(wake, job.served)
            if job.parent is None:
                self._set_root_wake(job)
            if job.live or job.parent is None:
                tx.jobs.save(job)
        for first in {self._count_in_loop(job) for job in list(self._counted)}:
            tx.jobs.save(first)
        self._jobs.clear()
        self._unopened.clear()
        self.has_changed_others = False
        self._counted.clear()

    def _is_open_step(self, job: Job) -> bool:
        """Returns whether a job is a step, with no list, of a flow in the job whose turn it is."""
        return job.flow is not None and job.parent == self.open_to and job.items is None

    def _add_to_history(self, run: Run) -> None:
        if run.stored:
            self.tx.queue.remove(run)
        self.tx.history.add(run)

    def _count_in_loop(self, job: Job) -> Job:
        """Adds what a detached job has done to the first job of its loop, and returns that."""
        assert job.loop is not None
        first, (workload, waiting) = self.job(job.loop), self._counted[job]
        first.detached_workload += job.workload - workload
        first.detached_waiting += job.runs[WAITING] - waiting
        self._counted[job] = (job.workload, job.runs[WAITING])
        if first.budget is None and job.budget is not None:
            first.budget, first.budget_of, first.budget_from = job.budget, job.budget_of, first.workload
        return first

    def _set_root_wake(self, root: Job) -> None:
        wakes = [root.wake, self.tx.jobs.next_child_wake(root.id) if root.has_children and root.live else None]
        wake = min((wake for wake in wakes if wake is not None), default=None)
        root.root_wake = None if wake is None else max(wake, root.root_served)
        if root.root_wake is not None and root.root_wake <= self.tx.millis:
            self.has_due_root = True
        if root.ticked:
            self.tx.schedules.recheck(root.id, self.tx.millis)

    def _end_lease(self, run: Run, state: str) -> None:
        if run.service:
            self.tx.limiters.release(run.service, run.id)
        run.service = run.worker = run.lease = None
        run.alone = False
        if run.places and (state != WAITING or any(each.hold for each in self.job(run.job).ancestors)):
            self.give_up_places(run)

    def _on_stopped(self, run: Run, root: Job, cause: str) -> None:
        """Records why a run has failed or is held."""
        step = step_number((run.checkpoint and run.checkpoint.stopped_at) or "")
        root.stops += 1
        run.cause, run.stop = cause_of(run.workflow, run.state, step, cause), root.stops
        if self.is_left_to_flow(run):
            return
        in_steps = self.step_jobs.count_failed(run)
        is_first = root.runs[FAILED] + root.runs[HELD] + root.undone == run.count + in_steps
        if is_first or self.tx.millis - root.created >= guards.HOUR:  # a short job sends one email
            what = f"{run_name(run.id)} of `{run.workflow}`"
            self._alert(root, run.workflow, run.state, what, run.error or "", run.cause, step, is_first=is_first)

    def _on_job_held(self, job: Job) -> None:
        why = job.hold or ""
        self._alert(job.ancestors[-1], job.workflow, HELD, job_name(job.id), why, cause_of_text(why), "", is_first=True)
        # It may wait for days, and must not keep others out of a workflow's `concurrency` meanwhile.
        self.requeue_all()
        for run in self.tx.queue.holding_places(job.id):
            self._end_lease(run, WAITING)
            self.tx.queue.save(run)

    def _start_later(self, then: Then, job: Job, after: Job | None = None) -> None:
        """Adds to a job the run of an undo, or of the `then` of the job `after`."""
        run = self.new_run(self.tx.new_runs(), job, then.workflow, {}, self.tx.millis, then.depth)
        run.loops, run.lineage, run.checkpoint = then.loops, then.lineage, Checkpoint(then.origin)
        if after:
            run.item, run.keeps_result, after.then_run = after.item, True, run.id
            run.traceparent = self.last_spans.get(after.id, run.traceparent)
        self.admit(run, job, self.deployment.definition.workflows.get(then.workflow), then.hold)
        self.guard(job)

    def _alert(
        self, root: Job, workflow: str, state: str, what: str, why: str, cause: str, step: str, *, is_first: bool
    ) -> None:
        """Notes a failure for `alerts` to report."""
        if self.deployment.definition.settings.email.alerts:
            summary = f"In {job_name(root.id)} ({root.workflow}), {what} is {state}."
            self.tx.alerts.add_failure(
                Failure(
                    secrets.randbits(62), root.id, workflow, state, summary, why, self.tx.millis, is_first, cause, step
                )
            )
