"""A worker: takes batches of work, makes their calls, and records how those ended."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from math import inf
from typing import TypeVar

from treadle import fault_points
from treadle.definition.lanes import Queues
from treadle.engine.admin.log_events import LoggingUnitOfWork, foreground_log
from treadle.engine.deploy.rollback import Rollback
from treadle.engine.execute.contention import Contention
from treadle.engine.execute.context import AroundStep
from treadle.engine.execute.flows.replay import Executions
from treadle.engine.execute.limits import Limiters, free_places
from treadle.engine.execute.poison import PoisonGuard
from treadle.engine.execute.probes import RunReadAhead
from treadle.engine.execute.runner import Lease
from treadle.engine.execute.spans import runner_class
from treadle.engine.state.deployment import Deployment
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker import alerts, long_calls, outcomes, recovery, sharing
from treadle.engine.worker.batch import Batch, Isolated, next_wake
from treadle.engine.worker.bisection import DATA_ERRORS, Bisection
from treadle.engine.worker.calls import Calls, Ended
from treadle.engine.worker.clock import JumpDetector, correct_times
from treadle.engine.worker.pace import Pace
from treadle.engine.worker.precedence import Precedence
from treadle.engine.worker.pruning import Retention
from treadle.engine.worker.sharing import Leased, Sharing
from treadle.engine.worker.short_calls import ShortCalls
from treadle.engine.worker.wakeup import Wakeup
from treadle.outside import Caller
from treadle.outside.model import Progress
from treadle.store import Busy, Conflict, Disconnected, Mode, Reserved, Store, StoreError
from treadle.store.queue.agenda import ask_agenda

Result = TypeVar("Result")

CALLS = 50
TASKS_EVERY = 1000  # milliseconds
SWEEP_EVERY = 30_000
LOOK_AGAIN = 50  # how soon it looks again at due work that another worker has, unless told of a change
CALLS_END_IN = 0.01  # how long it waits for quick calls, before it lines up the runs that there is no room for
POLL = 0.002  # seconds, where the database cannot tell of a change
LISTEN = 0.1  # where it can
LOCK_WAIT = 1.0  # and then it looks whether it should stop
RECONNECT_EVERY = 0.2
GRACE = 10.0  # for calls to end in on being told to stop, unless that would hold their runs

log = logging.getLogger("treadle")


class Worker:
    def __init__(
        self,
        store: Store,
        deployment: Deployment,
        caller: Caller,
        *,
        root: int | None = None,
        queues: Queues = None,
        calls: int = CALLS,
        in_threads: bool = True,
        retention: Retention | None = None,
        rollback: Rollback | None = None,
    ) -> None:
        """`root` confines it to one job and its child jobs."""
        self._store, self._deployment, self._caller, self._root = store, deployment, caller, root
        self.retention, self._rollback = retention, rollback
        self._logs = False  # of runs and jobs; one who simulates shows them in other ways
        self._wakeup = Wakeup()
        self._calls = Calls(calls, self._wakeup, in_threads=in_threads)
        self._poison = PoisonGuard()
        self._bisection = Bisection()
        self._contention = Contention()
        self._executions = Executions()
        self._reader = RunReadAhead(caller)
        self._sharing = Sharing()
        self.queues, self._precedence = queues, Precedence()
        self._stops = 0
        self.grace = inf  # the most seconds that a stop waits for any call
        self._stored_progress: dict[Lease, Progress | None] = {}
        self._tasks_at = self._sweep_at = self._beaten = 0
        self._isolated: Isolated | None = None
        self._part: Leased | None = None  # of a list, which it performs next
        self._joining: int | None = None  # the root of a shared list, whose lock its next batch waits for
        self._answered: list[Lease] = []  # of the runs that go on first, since their calls have been answered
        self._only_calls = False  # the last runs were single calls, so the next may share a commit with outcomes
        self._jobs_first: set[str] = set()  # as the last batch left it
        self._quick_calls = 0  # how many the last batch made, if it ended for lack of room for more
        self._is_leaving = False
        self._must_correct_times = False
        self._jumps: JumpDetector | None = None  # not for one that is stepped by a virtual clock
        self._disconnected = False  # since it last checked its leases against the database
        self._server: object = None  # that it checked them against
        self._unconfirmed: set[Lease] = set()  # of calls that it did not make, since their commit got no reply
        self._seen = -1  # the other connections' commits that it knows of
        self._changed = self._woken_for_nothing = False  # by the last change; and whether that brought no work
        self.around_step: AroundStep | None = None
        self.runs = 0  # segments performed
        self.wake: int | None = 0  # when it may next have something to do
        self.is_idle = False  # nothing is due or running

    def stop(self, *, soon: bool = False) -> None:
        """Asks it to stop, from any thread or a signal handler. Only the first request lets its calls end.

        With `soon`, calls that are not safe to repeat get no longer than the others.
        """
        if soon:
            self.grace = min(self.grace, GRACE)
        self._stops += 1
        self._wakeup.set()

    @contextmanager
    def present(self) -> Iterator[None]:
        """Registers the worker for the length of the block. It can do no more after that."""
        with closing(self._store), closing(self._executions):
            with self._store.read() as tx:
                self._deployment.follow(tx)
            self._caller.warm_up(self._deployment.definition)
            self._heartbeat, self._beaten = self._store.register_worker(), self._store.clock()
            try:
                yield
                self._leave()  # not after an exception: that is a death, and other workers must see it as one
            finally:
                self._calls.close(then=self._heartbeat.close)  # others free this worker's places once that is gone

    def run(self, until: Callable[[], bool] | None = None) -> None:
        """Works until `until` or `stop` says so. `until` is asked between batches."""
        ended = threading.Event()
        with ExitStack() as after, self.present():
            after.callback(ended.set)  # it beats on while the worker waits for its last calls
            threading.Thread(target=self._beat, args=(ended,), name="treadle-heartbeat", daemon=True).start()
            self._jumps = JumpDetector()
            self._logs = True
            while not self._stops:
                with self._surviving_outages():
                    self.step()
                    is_pruning = self._prune()
                    if until and until():
                        break
                    self._wait_for_quick_calls()
                    if not is_pruning:
                        self._wait(for_work=until is None)

    def step(self) -> None:
        """Records the calls that have ended, commits one batch, and starts that batch's calls."""
        self._look_around()
        if self._rollback and self._rollback.is_due:
            self._record()
            self._rollback.perform()
        if self._must_correct_times:
            with suppress(Busy):
                correct_times(self._store, self._deployment, LOCK_WAIT)
        self._seen = self._store.changes_by_others()
        must_go_first = self._answered or self._isolated or self._part or self._calls.suspicion
        batch = self._record(with_work=self._only_calls and not must_go_first)
        if self._part:
            batch = self._perform_part(self._part)
        elif self._joining is not None:
            batch = self._join(self._joining)
        elif batch is None:
            batch = self._bisection.commit(lambda: self._commit(self._work))
            self._answered = batch.answered
        self._isolated, self._part, self._joining = batch.isolated, batch.part, batch.joining
        if batch.isolated:
            self._poison.count(batch.isolated.job)
        self._woken_for_nothing = (self._changed or self._woken_for_nothing) and not batch.did_something
        self._changed = False
        self._quick_calls = len(batch.calls) + len(batch.ahead) if batch.is_full else 0
        fault_points.reach(fault_points.after_batch, batch.isolated is not None)

    @property
    def is_busy(self) -> bool:
        """Whether it has something to do at once."""
        return self.has_outcomes or (self.wake is not None and self.wake <= self._store.clock())

    @property
    def has_calls(self) -> bool:
        return bool(self._calls.open)

    @property
    def has_outcomes(self) -> bool:
        return bool(self._calls.ended)

    def _prune(self) -> bool:
        """Deletes some old history, if that is due. Returns whether there is more to do."""
        if self.retention is None:
            return False
        self.retention.step(busy=self.is_busy)
        self.is_idle &= not self.retention.is_under_way
        return self.retention.is_under_way

    def _join(self, root: int) -> Batch:
        """Waits for a shared list's lock, and serves only that job: its workers would wait for any other run."""
        self._joining = None
        self._store.wait_for_job(root)
        return self._bisection.commit(lambda: self._commit(partial(self._work, may_join=False), root=root))

    def _perform_part(self, leased: Leased) -> Batch:
        def work(unit: UnitOfWork, limiters: Limiters, batch: Batch) -> None:
            may_go_on = not (self._answered or self._calls.open or self._stops)
            batch.perform_part(leased, isolating=self._poison.is_isolating(unit.tx), may_go_on=may_go_on)
            limiters.close(self._calls.timer.commit_seconds)

        self._part, self.wake, self.is_idle = None, 0, False
        try:
            with self._sharing.performing(leased):
                return self._bisection.commit(lambda: self._commit(work, may_put_off=False))
        except StoreError:
            self._tasks_at = 0  # which give it back
            raise

    def _give_back_parts(self) -> None:
        for part in self._sharing.unfinished[:]:
            with suppress(Busy):
                self._retrying(partial(sharing.give_back, part=part))
                self._sharing.unfinished.remove(part)

    def _commit(
        self,
        work: Callable[[UnitOfWork, Limiters, Batch], None],
        ended: Sequence[Ended] = (),
        *,
        may_put_off: bool = True,
        root: int | None = None,
    ) -> Batch:
        """Commits a batch that does `work`, and starts its calls. It must have recorded the `ended` calls."""
        calls, last = self._calls, list[tuple[Lease, object]]()

        def attempt(unit: UnitOfWork) -> Batch:
            room, spare = calls.rooms
            room = room + sum(not each.overruns for each in ended) if not self._is_leaving else 0
            limiters = Limiters(unit.tx, room, calls.suspicion, spare, calls.free_processes)
            runner = runner_class(unit)(
                unit, limiters, self._caller, self._heartbeat.worker, self._contention, self._executions
            )
            runner.around_step = self.around_step
            short_calls = ShortCalls(unit, self._caller, self._heartbeat.worker, calls.room_ahead(ended))
            batch = Batch(
                unit,
                limiters,
                runner,
                self._bisection,
                self._reader,
                short_calls,
                self._sharing,
                self._precedence,
                Pace(unit.tx, calls.timer),
                root or self._root,
                self.queues,
            )
            batch.jobs_first = set(self._jobs_first)
            work(unit, limiters, batch)
            last[:] = *batch.calls, *batch.ahead
            return batch

        try:
            batch = self._retrying(attempt, may_put_off=may_put_off and not ended)
        except Disconnected:
            self._unconfirmed.update(lease for lease, _ in last)
            raise
        calls.forget(len(ended))
        self.runs += batch.runs
        self._jobs_first = batch.jobs_first
        for purpose, call in batch.calls:
            calls.start(purpose, call)
        calls.start_later(batch.ahead)
        if batch.alert:
            calls.start(*batch.alert)
        return batch

    def _work(
        self, unit: UnitOfWork, limiters: Limiters, batch: Batch, ended: Sequence[Ended] = (), *, may_join: bool = True
    ) -> None:
        """Records outcomes and does the work that is due. Then it notes when there may be more."""
        tx, calls, isolating = unit.tx, self._calls, self._poison.is_isolating(unit.tx)
        agenda = ask_agenda(tx.journal, self._root, self.queues, tx.limiters)
        if ended:
            batch.record(ended, may_finish=not isolating, before_work=True)
            if batch.answered or isolating:
                batch.only_calls = False
                return
        if self._isolated:
            batch.perform_isolated(self._isolated)
        else:
            batch.continue_answered(() if isolating else self._answered)
            if not batch.answered:
                batch.work(agenda(), isolating=isolating, most_calls=calls.most)
        unit.flush()
        limiters.close(calls.timer.commit_seconds)
        goes_on = batch.has_more
        after = agenda()._replace(job=tx.millis) if goes_on else ask_agenda(tx.journal, self._root, self.queues)()
        wake, alert_wake = None if tx.state.paused else after.wake(has_room=limiters.room > 0), after.alert
        if calls.alert and not any(each.purpose is calls.alert for each in ended):
            alert_wake = None  # one at a time, however many jobs fail
        elif alert_wake is not None and alert_wake <= tx.millis:
            batch.alert, alert_wake = alerts.take_due(unit, self._caller, self._root)
        self.wake = min((each for each in (wake, alert_wake) if each is not None), default=None)
        is_due = self.wake is not None and self.wake <= tx.millis
        is_calling = len(calls.open) > len(ended) or batch.calls or batch.alert
        is_paced = not tx.state.paused and after.has_limiter_by(tx.millis + LOOK_AGAIN, has_room=True)
        self.is_idle = not (is_due or is_calling or is_paced or batch.isolated) and not (
            tx.queue.any_running(self.queues) or (not tx.state.paused and tx.limiters.any_due(self.queues))
        )
        self._must_correct_times = bool(tx.clock.step_back)
        self.is_idle &= not self._must_correct_times and tx.millis >= self._contention.last_wake
        if batch.isolated or self._must_correct_times:
            self.wake = 0
        elif is_due and not (batch.did_something or self._isolated or batch.alert):
            if may_join and not is_calling:
                batch.joining = sharing.root_to_join(tx, self._root, self.queues)
            self.wake = tx.millis + LOOK_AGAIN if batch.joining is None else 0
        if batch.runs or not batch.only_calls:
            self._only_calls = batch.only_calls

    def _retrying(self, work: Callable[[UnitOfWork], Result], *, may_put_off: bool = False) -> Result:
        """Commits `work` in one transaction, and retries it after a conflict.

        It raises Reserved unless `work` may put off what needs that lock, and so get further the next time.
        """
        began = time.monotonic()
        while True:
            try:
                with self._store.write(wait=LOCK_WAIT, mode=Mode.WORKER) as tx:
                    self._deployment.follow(tx)
                    unit = (LoggingUnitOfWork if self._logs else UnitOfWork)(tx, self._deployment)
                    result = work(unit)
                    unit.flush()
                if isinstance(unit, LoggingUnitOfWork):
                    unit.log(log if self._root is None else foreground_log)
                unit.close()
                return result
            except Conflict as conflict:
                fault_points.reach(fault_points.after_conflict, conflict)
                if time.monotonic() - began > LOCK_WAIT or (isinstance(conflict, Reserved) and not may_put_off):
                    raise

    def _look_around(self) -> None:
        """Collects the calls that have ended, and does the periodic tasks if they are due."""
        self._calls.collect()
        if self._calls.has_freed_place:
            self._calls.has_freed_place, self._tasks_at = False, 0
        if (now := self._read_clock()) >= self._tasks_at or self._disconnected:
            if self._disconnected or self._jumps is None or not 0 <= now - self._beaten <= TASKS_EVERY:
                self._heartbeat.beat(now)  # or else its thread has just done so
            may_judge = self._store.may_judge_workers()
            self._give_back_parts()
            try:
                self._server = self._retrying(lambda unit: self._do_periodic_tasks(unit, may_judge))
                self._unconfirmed.clear()
            except Reserved:  # a dead worker's run is being cancelled, which must not hold up other work
                if self._disconnected:
                    raise
            self._tasks_at = now + TASKS_EVERY
            if self._disconnected:
                self._disconnected = False
                log.warning("The database is back.")
            with suppress(Busy):  # as while an application's transaction has the job
                self._look_at_long_calls()

    def _look_at_long_calls(self) -> None:
        """Tells bodies of cancels, and stores what they have said. While all calls are short it does nothing."""
        if bodies := self._calls.long_bodies():
            with self._store.read() as tx:
                cancelled = tx.history.cancelled_among([lease.run for lease, _ in bodies])
            for lease, body in bodies:
                if lease.run in cancelled:
                    body.cancel(repeatable=lease.repeatable)
        latest = {lease: body.status.progress for lease, body in bodies}
        if new := [
            (lease, each) for lease, each in latest.items() if each and each != self._stored_progress.get(lease)
        ]:
            self._retrying(partial(long_calls.store_progress, reported=new))
        self._stored_progress = latest
        while late := self._calls.overrun_outcomes:
            with suppress(*DATA_ERRORS):
                self._retrying(lambda unit: long_calls.keep_overrun(unit, *late[0]))
            del late[0]

    def _record(self, *, with_work: bool = False) -> Batch | None:
        """Records the outcomes of calls. `with_work` returns their batch, if it has also done all that one should."""
        self._calls.put_off(self._store.outcomes_put_off)
        if not (ended := self._calls.ended[:]):
            return None
        try:
            if with_work:
                batch = self._commit(partial(self._work, ended=ended), ended)
            else:
                batch = self._commit(lambda unit, limiters, batch: batch.record(ended, may_finish=True), ended)
        except Busy:
            self._only_calls = False  # the outcomes must not wait for what other work needs
            raise
        except DATA_ERRORS:
            for each in ended:
                self._record_alone(each)
            return None
        self._answered += batch.answered
        return batch if with_work and batch.only_calls else None

    def _record_alone(self, ended: Ended) -> None:
        def record(outcome: Ended) -> Batch:
            return self._commit(lambda unit, limiters, batch: batch.record([outcome], may_finish=False), [ended])

        try:
            self._answered += record(ended).answered
        except DATA_ERRORS as error:
            self._answered += record(outcomes.not_stored(ended, error)).answered

    def _read_clock(self) -> int:
        """Returns the time, and starts this worker's timers again if the clock has been put back."""
        if (now := self._store.clock()) < self._tasks_at - 2 * TASKS_EVERY:
            self._tasks_at = self._sweep_at = 0
        return now

    def _do_periodic_tasks(self, unit: UnitOfWork, may_judge: bool) -> object:
        """Returns the server that they were done on."""
        tx, worker = unit.tx, self._heartbeat.worker
        if self._disconnected or self._server not in (None, tx.journal.connection.server):
            known = [*self._calls.open.values(), self._isolated and self._isolated.lease]
            leases = {lease for lease in known if isinstance(lease, Lease)}
            recovery.release_unknown(unit, worker, leases, self._unconfirmed)
        if alert := self._calls.alert:
            alerts.keep(tx, alert)
        may_judge &= self._jumps is None or self._jumps.is_settled(tx.millis)
        upkeep = tx.limiters.ask_for_upkeep()  # each round trip here holds up the runs that wait at a rate
        if may_judge:
            recovery.recover(unit, worker)
        self._poison.look(tx)
        if self.queues:
            tx.workers.set_queues(worker, self.queues)
        if self._rollback:
            self._rollback.look(tx, worker)
        places, rechecks = upkeep()
        free_places(tx, places, worker, {lease.token for lease in self._calls.leases}, may_judge=may_judge)
        for name in rechecks:
            tx.limiters.recheck(name)
        tx.catalog.keep_statistics()
        if tx.has_starts:
            tx.starts.pass_other_lanes()
        if tx.millis >= self._sweep_at:
            tx.limiters.sweep()
            tx.tallies.sweep()
            tx.clock.sweep()
            tx.locks.sweep()
            self._sweep_at = tx.millis + SWEEP_EVERY
        return tx.journal.connection.server

    @contextmanager
    def _surviving_outages(self) -> Iterator[None]:
        try:
            yield
        except Busy:
            pass
        except Disconnected as error:
            if not self._disconnected:
                log.warning("%s This worker keeps trying.", error)
            self._disconnected, self.is_idle = True, False
            time.sleep(RECONNECT_EVERY)

    def _beat(self, ended: threading.Event) -> None:
        while not ended.wait(TASKS_EVERY / 1000):
            self._heartbeat.beat(now := self._store.clock())
            self._beaten = now

    def _wait_for_quick_calls(self) -> None:
        self._calls.wait_for_room()
        self._calls.wait_for_ends(self._quick_calls, CALLS_END_IN)

    def _wait(self, *, for_work: bool) -> None:
        """Waits until something is due or has changed. `for_work` ignores a stream of changes that bring no work."""
        store = self._store
        while not (self._stops or self._calls.ended):
            now = self._read_clock()
            left = (min(self._tasks_at, inf if self.wake is None else self.wake) - now) / 1000
            if (left := min(left, self._calls.seconds_left)) <= 0:
                return
            socket = store.change_socket()  # each time, since a broken one is always readable
            if (seen := store.changes_by_others()) == self._seen:
                is_woken = self._wakeup.wait(min(left, POLL if socket is None else LISTEN), socket)
            elif for_work and self._woken_for_nothing:
                self._seen = seen
                with store.read() as tx:  # it takes no lock, so the others' writes go unhindered
                    self.wake = next_wake(tx, self._root, self.queues, self._calls.room)
                is_woken = self.is_busy or self._wakeup.wait(min(left, 2 * POLL))
            else:
                self._changed = is_woken = True
            if is_woken:
                return

    def _leave(self) -> None:
        """Lets the open calls end, and their runs with them. It makes no more."""
        began, self._is_leaving = time.monotonic(), True
        last_running = began  # a call that is not safe to repeat; its outcome then has GRACE to be committed in

        def go_on() -> Batch:
            return self._commit(lambda unit, limiters, batch: batch.continue_answered(self._answered))

        if self._part:
            self._sharing.unfinished.append(self._part.part)
            self._tasks_at = 0
        while self._calls.open or self._answered:
            now, (is_open, is_running) = time.monotonic(), self._calls.unrepeatable
            last_running = now if is_running else last_running
            is_over = now - began > self.grace or now - (last_running if is_open else began) > GRACE
            if self._stops > 1 or (self._stops and is_over):
                break
            self._calls.wait(0 if self._answered else 0.05)
            with self._surviving_outages():
                self._look_around()
                self._record()
                if self._answered:
                    self._answered = self._bisection.commit(go_on).answered
        self._heartbeat.stop()
        with suppress(Busy, Disconnected):  # another worker then ends its leases
            self._retrying(lambda unit: recovery.leave(unit, self._heartbeat.worker))
