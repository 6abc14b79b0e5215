"""A batch: the runs that share one transaction and one commit. It decides whose turn it is."""

from collections import deque
from dataclasses import dataclass
from time import perf_counter

from treadle import fault_points
from treadle.engine.execute.limits import SUSPECTS, Limiters, stops_siblings
from treadle.engine.execute.poison import SUSPECT_AFTER, Suspicion
from treadle.engine.execute.runner import Lease, Runner
from treadle.engine.lifecycle import recurring
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.bisection import Bisection
from treadle.store import Transaction
from treadle.store.queue.limiters import Limiter
from treadle.store.records import WAITING, Job, Run

SECONDS = 0.008
TIMES_OVERHEAD = 20  # times as long as it took to get to the first run
LONGEST = 0.03
MOST_RUNS = 1000
AT_A_TIME = 64  # rows read at once
SMALL = 4  # jobs with no more waiting runs than this have them read together


def next_wake(tx: Transaction, root: int | None, room: int) -> int | None:
    """Returns when a job, a limiter or a tick is next due."""
    return None if tx.state.paused else tx.agenda(root).wake(has_room=room > 0)


@dataclass(frozen=True, slots=True)
class Isolated:
    """A run that is leased, to be performed in a transaction of its own."""

    lease: Lease
    job: int
    limiter: str | None  # that it was at the front of
    may_call: bool


class Batch:
    def __init__(
        self, unit: UnitOfWork, limiters: Limiters, runner: Runner, bisection: Bisection, root: int | None
    ) -> None:
        """`root` confines it to one job."""
        self._unit, self._tx, self._limiters, self._runner, self._root = unit, unit.tx, limiters, runner, root
        self._isolating = False
        self._bisection, self._most = bisection, min(MOST_RUNS, bisection.most)
        bisection.tried.clear()
        self._began = perf_counter()
        self._share, self._deadline, self._is_shortened = 1.0, 0.0, False
        self.calls = self._runner.calls
        self.isolated: Isolated | None = None
        self.runs = 0
        self.did_something = False

    def work(self, *, isolating: bool) -> None:
        """Serves ticks, limiters and then jobs. The first two get only a share of the time, so jobs never starve.

        An isolating batch only leases one run, for the next batch to perform.
        """
        self._isolating = isolating
        if self._tx.state.paused:
            return
        self._allow(1 / 4)
        self._tick()
        if self.did_something and self._most == 1:  # bisection needs its one run alone
            return
        if self._isolating:  # database work first, so that the next death puts no call in doubt
            self._limiters.holds_calls_back = True
            self._claim_jobs()
            self._limiters.holds_calls_back = False
            if not self.isolated:
                self._serve_limiters()
        else:
            self._serve_limiters()
            self._claim_jobs()

    def _claim_jobs(self) -> None:
        self._allow(1)
        # One job at first and then more at a time, so that a big one does not keep small ones from other workers.
        most = 1
        while not self.isolated and self.runs < self._most and (roots := self._claim(most)):
            self._give_turns(roots)
            most = min(most * 4, AT_A_TIME)
            if self._is_over():
                break

    def _claim(self, most: int) -> list[Job]:
        """Returns the roots whose turn it is, in order. Some may be new starts, and those need not be due."""
        tx, unit = self._tx, self._unit
        roots, starts = tx.jobs.claim(tx.millis, self._root, most), []
        if tx.has_starts and self._root is not None:
            starts = tx.starts.take("job", self._root)
        elif tx.has_starts:
            starts = tx.starts.claim(most, roots[-1].root_wake if len(roots) == most else None)
        if len(starts) == most:  # there may be more, which have waited longer than some of these roots
            roots = [root for root in roots if (root.root_wake or 0) < starts[-1][0].created]
        for job, run in starts:
            unit.read_ahead[job.id] = [run]
            roots.append(job)
        roots.sort(key=lambda root: (root.root_wake, root.root_turns, root.id))
        return [unit.open(root) for root in roots]

    def perform_isolated(self, isolated: Isolated) -> None:
        run = self._tx.queue.find(isolated.lease.run)
        if run is None or run.lease != isolated.lease.token:
            return
        job = self._unit.job(run.job)
        if job.stopped or self._tx.state.paused:
            self._unit.move(run, WAITING, run.error)
        else:
            self._limiters.granted, self._limiters.holds_calls_back = isolated.limiter, not isolated.may_call
            self._try(run, job)
            self._limiters.holds_calls_back = False  # or the worker would not wake for those that wait
        self._unit.flush()

    def close(self, now: int) -> int | None:
        """Returns the time at which there may be more to do."""
        self._limiters.close(now)
        return next_wake(self._tx, self._root, self._limiters.room)

    def _allow(self, share: float) -> None:
        self._share, self._began, self._deadline, self._is_shortened = share, perf_counter(), 0.0, False

    def _is_over(self) -> bool:
        if not self._deadline:
            # Where the database is far away, finding the work takes long, and a batch must do more to be worth that.
            now = perf_counter()
            worth = min(TIMES_OVERHEAD * (now - self._began), LONGEST) if self._tx.is_remote else 0
            self._deadline = now + self._share * max(SECONDS, worth) if now - self._began < 1 else now
        if self.calls and not self._is_shortened:  # they cannot go out until the commit
            self._is_shortened, self._deadline = True, min(self._deadline, perf_counter() + SECONDS / 2)
        return perf_counter() > self._deadline or self.runs >= self._most or self.isolated is not None

    def _tick(self) -> None:
        schedules, now = self._tx.schedules, self._tx.millis
        for seen in schedules.soonest(AT_A_TIME, now) if self._root is None else ():
            schedule = schedules.find(seen.workflow, seen.thing)  # again, now that no other worker can
            fault_points.reach(fault_points.after_reading_tick)
            if schedule and schedule.wake is not None and schedule.wake <= now:
                recurring.tick(self._unit, schedule)
                self._unit.flush()
            self.did_something = True
            if self._is_over():
                break

    def _serve_limiters(self) -> None:
        self._allow(1 / 2)
        tx, limiters = self._tx, self._limiters
        soonest = tx.limiters.soonest(self._root, limiters.room > 0, AT_A_TIME)
        names = deque(limiter.name for limiter in soonest if limiter.wake is not None and limiter.wake <= tx.millis)
        if SUSPECTS in names:
            names.remove(SUSPECTS)
            self._admit_suspects()
        self.did_something |= bool(names)
        while names and not self.isolated:
            limiter = tx.limiters.find(names.popleft())
            if (
                limiter is None
                or limiter.wake is None
                or limiter.wake > tx.millis
                or (limiter.for_calls and limiters.room <= 0)
            ):
                continue
            most = 1 if limiter.gap or self._isolating else limiters.room if limiter.for_calls else SMALL
            line = tx.queue.at_limiter(limiter.name, limiter.last_root, self._root, most)
            if not line:
                if not tx.limiters.has_waiting(limiter.name):
                    limiter.wake = None
                    tx.limiters.save(limiter)
                continue
            if self._let_through(line, limiter, most):
                tx.limiters.served(limiter.name, line[0].root, tx.millis)
            names.append(limiter.name)
            if self._is_over():
                break

    def _admit_suspects(self) -> None:
        """Lets runs that workers have died on go first. While one has to wait, so do the worker's other calls."""
        tx, limiters = self._tx, self._limiters
        limiter = tx.limiters.find(SUSPECTS)
        assert limiter is not None
        while line := tx.queue.at_limiter(SUSPECTS, 0, self._root, 1):
            if self.isolated or self.runs >= self._most or not limiters.admits(line[0]):
                limiters.holds_calls_back = True
                return
            self.did_something = True
            self._let_through(line, limiter, 1)
        if not tx.limiters.has_waiting(SUSPECTS):
            limiter.wake = None
            tx.limiters.save(limiter)

    def _let_through(self, line: list[Run], limiter: Limiter, most: int) -> bool:
        """Tries the runs at the front of a limiter's line, until one must wait. Returns whether any passed."""
        unit, limiters, job = self._unit, self._limiters, self._unit.job(line[0].job)
        passed = 0
        unit.ready.extend(line)
        while unit.ready and passed < most and (limiters.room > 0 or not limiter.for_calls):
            run = unit.ready.popleft()
            if job.stopped or run.wake > self._tx.millis:
                run.limiter = None
                self._tx.queue.save(run)
            else:
                if run.count > 1:
                    unit.ready.appendleft(run)
                    run = run.split(1)
                run.limiter, limiters.granted = None, limiter.name
                self._perform(run, job)
                limiters.granted = None
                if run.limiter == limiter.name:
                    break
            passed += 1
            if self._is_over():
                break
        for rest in unit.ready:
            if rest.wake > self._tx.millis:  # the next item of a list with an `interval`
                rest.limiter = None
        if passed:
            job.ancestors[-1].last_at_limiter = job.id
        unit.flush()
        return bool(passed)

    def _give_turns(self, roots: list[Job]) -> None:
        unit, now = self._unit, self._tx.millis
        self.did_something = True
        unread = (root for root in roots if root.id not in unit.read_ahead)
        small = [root.id for root in unread if root.runs[WAITING] <= SMALL and not root.has_children]
        if len(small) > 1:
            unit.read_ahead.update({number: [] for number in small})
            for run in self._tx.queue.all_due(small, now):
                unit.read_ahead[run.job].append(run)
        for root in roots:
            if (root.root_wake or 0) > now:
                break
            root.root_served, root.root_turns = now, root.root_turns + 1
            number = self._tx.jobs.next_turn(root.id, now) if root.has_children else root.id
            if number is not None:
                self._give_turn(unit.job(number))
            if self._is_over():
                break
        unit.flush()

    def _give_turn(self, job: Job) -> None:
        unit, now = self._unit, self._tx.millis
        job.served, job.turns = now, job.turns + 1
        ready = unit.ready
        if job.ancestors[-1].loop is not None:  # the loop's other jobs may have used up what they share
            unit.guard(job)
        if not job.stopped:
            known = unit.read_ahead.pop(job.id, None)
            ready.extend(self._tx.queue.due(job.id, now, AT_A_TIME) if known is None else known)
            # A successor may skip the queue, but not the runs that are still waiting in it.
            unit.open_to = job.id if len(ready) < AT_A_TIME else None
        while ready:
            run = ready.popleft()
            if run.count > 1:
                self._perform_next_item(run, job)
            else:
                self._perform(run, job)
            if self._is_over():  # a job that is held on the way has its runs requeued
                break
        unit.requeue()

    def _perform_next_item(self, rest: Run, job: Job) -> None:
        run, ready = rest.split(1), self._unit.ready
        if rest.wake > self._tx.millis:
            self._tx.queue.save(rest)
        elif ready:  # a cancel may have cut the list in parts, and the later ones stay behind this
            later = (place for place, each in enumerate(ready) if each.items and each.id > rest.id)
            ready.insert(next(later, len(ready)), rest)
        else:
            ready.append(rest)
        self._perform(run, job)
        # Starting the other items would only move them to the same limiter, one row each.
        if run.limiter and rest in ready and stops_siblings(run, self._unit.deployment.workflow(self._tx, run.version)):
            ready.remove(rest)
            rest.limiter = run.limiter
            self._tx.queue.save(rest)

    def _try(self, run: Run, job: Job) -> None:
        self._bisection.tried.append(run.id)
        self._limiters.suspect = run.deaths >= SUSPECT_AFTER
        for hook in fault_points.before_run:
            hook(run.alone)
        self._runner.perform(run, job, self._bisection.failures.get(run.id))
        for after in fault_points.after_run:
            after()
        self._limiters.suspect = False

    def _perform(self, run: Run, job: Job) -> None:
        if run.fan_out:
            job.gap = run.fan_out.gap
            run.take_item()
        self.runs += 1
        limiters = self._limiters
        limiter = SUSPECTS if run.deaths >= SUSPECT_AFTER and not limiters.admits(run) else None
        if limiter := limiter or (limiters.item(run, job) if job.gap else None):
            limiters.queue_at(run, limiter)
            self._unit.move(run, WAITING, run.error)
        elif self._isolating or (run.deaths and Suspicion.of(run) is Suspicion.ALONE):
            self.isolated = Isolated(self._runner.lease(run, alone=True), job.id, limiters.granted, limiters.room > 0)
        else:
            self._try(run, job)
