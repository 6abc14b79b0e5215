"""A batch: the runs that share one transaction and one commit. It decides whose turn it is.

A batch that records the outcomes of calls performs only runs that are a single call, and so have no work of their own
in the transaction. Any other run might kill the worker, and the outcomes would be lost with it.
"""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from time import perf_counter

from treadle import fault_points
from treadle.definition.lanes import DEFAULT_LANE, Queues, priority_of, takes
from treadle.engine.execute.limits import ROOM, SUSPECTS, Limiters, stops_siblings
from treadle.engine.execute.poison import SUSPECT_AFTER, Suspicion
from treadle.engine.execute.probes import RunReadAhead
from treadle.engine.execute.runner import Lease, Runner
from treadle.engine.lifecycle import recurring, signals
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker import outcomes
from treadle.engine.worker.bisection import Bisection
from treadle.engine.worker.calls import Ahead, Ended
from treadle.engine.worker.lines import Lines
from treadle.engine.worker.pace import Pace
from treadle.engine.worker.precedence import TURN, Pass, Precedence
from treadle.engine.worker.sharing import Leased, Sharing
from treadle.engine.worker.short_calls import ShortCalls
from treadle.outside import Call
from treadle.store import Transaction
from treadle.store.queue.agenda import Agenda, ask_agenda
from treadle.store.queue.alerts import Alert
from treadle.store.queue.starts import Start
from treadle.store.records import RUNNING, WAITING, Answered, Job, Run
from treadle.values.continuation import Continuation

SECONDS = 0.008
TIMES_OVERHEAD = 20  # times as long as it took to get to the first run
TIMES_READING = 50  # where the runs wait for queries. Beginning and ending a batch then cost as much as ten runs
LONGEST = 0.03
LONGEST_READING = 0.1  # for such runs
LONGEST_FAR = 0.3  # and where each round trip takes several milliseconds
LONGEST_PART = 0.1  # of a list, while no other work waits. Workers commit their parts one at a time
MOST_RUNS = 1000
AT_A_TIME = 64  # rows read at once
SMALL = 4  # jobs with no more waiting runs than this have them read together


def next_wake(tx: Transaction, root: int | None, queues: Queues, room: int) -> int | None:
    """Returns when a job, a limiter or a tick is next due."""
    return None if tx.state.paused else ask_agenda(tx.journal, root, queues)().wake(has_room=room > 0)


def _merge(roots: dict[Job, int], starts: list[Start], most: int) -> deque[Job | Start]:
    """Returns two pages of up to `most` as one line. A start that is not due has a place too, to be queued at."""
    if not (roots and starts):
        return deque(roots or starts)

    def place(each: Job | Start) -> tuple[int, int, int]:
        return (each.created, 0, each.job) if isinstance(each, Start) else (roots[each], each.root_turns, each.id)

    # After the end of a full page there may be more of its kind, which come before the rest of the other.
    end = min((place(page[-1]) for page in (list(roots), starts) if len(page) == most), default=None)
    line: list[Job | Start] = [*roots, *starts]
    return deque(sorted((each for each in line if end is None or place(each) <= end), key=place))


@dataclass(frozen=True, slots=True)
class Isolated:
    """A run that is leased, to be performed in a transaction of its own."""

    lease: Lease
    job: int
    limiter: str | None  # that it was at the front of
    may_call: bool


class Batch:
    def __init__(
        self,
        unit: UnitOfWork,
        limiters: Limiters,
        runner: Runner,
        bisection: Bisection,
        reader: RunReadAhead,
        short_calls: ShortCalls,
        sharing: Sharing,
        precedence: Precedence,
        pace: Pace,
        root: int | None,
        queues: Queues,
    ) -> None:
        """`root` confines it to one job."""
        self._precedence, self._queues, self._visit = precedence, queues, Pass(DEFAULT_LANE)
        self._has_lanes = False  # besides the default one. Only then is it worth counting what a visit uses
        self._may_be_outranked = self._is_outranked = self._has_timed_out = False
        self._unit, self._tx, self._limiters, self._runner, self._root = unit, unit.tx, limiters, runner, root
        self._isolating = self._had_due_root = self._had_start = self._has_no_calls = False
        self._bisection, self._most = bisection, min(MOST_RUNS, bisection.most)
        bisection.tried.clear()
        self._reader, self._short_calls, self._sharing, self._pace = reader, short_calls, sharing, pace
        reader.next_batch()
        self._began = perf_counter()
        self._share, self._deadline, self._is_shortened = 1.0, 0.0, False
        self._finding = 0.0  # seconds until it had the first job's runs: a round trip or two
        self.calls = self._runner.calls
        self.ahead: list[Ahead] = []
        self.alert: tuple[Alert, Call] | None = None
        self.isolated: Isolated | None = None
        self.part: Leased | None = None  # for the next batch to perform
        self.joining: int | None = None  # the root of a shared list, for the next batch to wait for
        self.runs = 0
        self.did_something = False
        self.has_outcomes = False
        self.only_calls = True  # every run that it has come to is a single call
        self.answered: list[Lease] = []  # of the runs that go on in the next batch, ahead of other work
        self.jobs_first: set[str] = set()  # the lanes in which a line has used up the room for calls, so jobs go next
        self._stops_when_full = self._jobs_timed_out = False

    @property
    def is_full(self) -> bool:
        """Whether it has ended for lack of room for calls, and the worker should wait a moment for some to end."""
        return self._stops_when_full and self._limiters.room <= 0 and bool(self.calls)

    @property
    def has_more(self) -> bool:
        """Whether the next batch is known to have work, so that nobody need ask when some is due."""
        if self.did_something and self._limiters.room > 0 and self._pace.has_due_line:
            return True
        return self.is_full or self.part is not None or (self._has_timed_out and self._unit.has_due_root)

    @property
    def _page_of_calls(self) -> int:
        """How many starts to claim at once, where they are likely to be calls."""
        room = self._limiters.room
        return min(room + self._short_calls.room_ahead, MOST_RUNS) if room > 0 else 0

    def record(self, ended: Sequence[Ended], *, may_finish: bool, before_work: bool = False) -> None:
        """Records outcomes, and with `may_finish` ends the runs that have nothing left to do."""
        self.has_outcomes = self.did_something = True
        unit, may_finish = self._unit, may_finish and not self._tx.state.paused
        claims = self._page_of_calls if may_finish and before_work and self._root is None else 0
        for lease, run in outcomes.record_all(unit, ended, may_finish=may_finish, claims=claims):
            job = unit.job(run.job)
            if job.stopped or self._tx.state.paused:
                self._tx.queue.save(run)
            elif may_finish and self._is_single_call(run) and run.root not in self._tx.locks.put_off:
                self.runs += 1
                self._try(run, job)
            else:
                self._tx.queue.save(run)
                self.answered.append(lease)

    def continue_answered(self, leases: Sequence[Lease]) -> None:
        """Performs the runs whose calls have been answered, unless another worker has come to them first."""
        unit, tx = self._unit, self._tx
        if not leases or tx.state.paused:
            return
        self._allow(1 / 2)
        mine = {job.id for job in map(unit.open, tx.jobs.claim_among({lease.root for lease in leases}))}
        left = deque(lease for lease in leases if lease.root in mine)
        unit.read_jobs({lease.job for lease in left})
        runs = tx.queue.numbered([lease.run for lease in left])
        while left and not (self.runs and self.is_over()):
            run = runs.get(left.popleft().run)
            is_free = run and run.state == WAITING and not run.limiter and run.wake <= tx.millis
            if run and is_free and run.position and run.position.has_outcome and not unit.job(run.job).stopped:
                self.did_something, tx.locks.doing = True, run.root
                self.perform(run, unit.job(run.job))
                if unit.has_changed_others:  # what was read may be out of date, and those runs wait for their turns
                    left.clear()
        self.answered += left
        unit.flush()

    def work(self, agenda: Agenda, *, isolating: bool, most_calls: int) -> None:
        """Serves ticks, signals and each lane. An isolating batch only leases one run, for the next to perform."""
        self._isolating, self._agenda, self._has_lanes = isolating, agenda, bool(agenda.fronts)
        if self._tx.state.paused:
            return
        # While calls end as fast as batches do, it is cheaper to leave other runs than to line them up for room.
        self._stops_when_full = 2 * self._limiters.room >= most_calls
        self._has_no_calls = self._limiters.room == most_calls
        self._pace.limiter_wake = agenda.limiter_after(self._tx.millis)
        self._limiters.intervals.may_wait = not agenda.has_job_in_any_lane_by(self._tx.millis)
        self._allow(1 / 4)
        if agenda.tick is not None and agenda.tick <= self._tx.millis:
            self._tick()
        if self.did_something and self._most == 1:  # bisection needs its one run alone
            return
        if agenda.delivery is not None:
            self.did_something |= signals.deliver(self._unit)
        self._may_be_outranked, self._has_timed_out = self._precedence.may_cut_short, False
        self._ends_by = perf_counter() + LONGEST
        lanes = {DEFAULT_LANE} if takes(self._queues, DEFAULT_LANE) else set()
        if self._has_lanes:
            now, has_room = self._tx.micros() // 1000, self._limiters.room > 0
            due = [front for front in agenda.fronts if front.is_due(now, has_room)]
            later = [front for front in agenda.fronts if front not in due]
            self._precedence.serve(self, lanes | {front.lane for front in due}, due, later)
        elif lanes:
            self.serve(Pass(DEFAULT_LANE))
        self._precedence.note_batch(was_cut_short=self._is_outranked)

    def serve(self, visit: Pass) -> None:
        """Serves a lane's limiters and then its jobs. The first leave time for any jobs that are due."""
        lane, agenda, now = visit.lane, self._agenda.of_lane(visit.lane), self._tx.millis
        self._visit, self._unit.lane, self._had_due_root = visit, lane, agenda.job is not None and agenda.job <= now
        self._had_start = agenda.start is not None and self._tx.has_starts
        self._unit.due_lanes.discard(lane)
        if visit.only and visit.only.limiter:
            self._serve_limiters()
        elif self._isolating:  # database work first, so that the next death puts no call in doubt
            self._limiters.holds_calls_back = True
            self._claim_jobs()
            self._limiters.holds_calls_back = False
            if not (self.isolated or visit.only):
                self._serve_limiters()
        elif visit.only:
            self._claim_jobs()
        elif lane in self.jobs_first:
            self._claim_jobs()
            if self.only_calls or not self.has_outcomes:  # or that run needs a batch without outcomes
                self.jobs_first.remove(lane)
            self._serve_open_limiters(agenda)
        else:
            self._serve_open_limiters(agenda)
            if (self.is_full or visit.is_spent) and agenda.has_job_by(now):
                self.jobs_first.add(lane)
            self._claim_jobs()
        is_late = self._jobs_timed_out and not (self.calls or self._isolating) and self._pace.is_late
        # Its runs may have joined a line that is open, and a lower lane would get there first.
        if (visit.has_joined_line or is_late) and not (visit.only or self.must_end()):
            self._serve_limiters()
        self._visit = Pass(lane)

    def is_out_of_time(self) -> bool:
        return self._has_timed_out or (self.runs > 0 and perf_counter() > self._ends_by)

    def _serve_open_limiters(self, agenda: Agenda) -> None:
        now = self._tx.micros() // 1000 if self._has_lanes else self._tx.millis  # as `work` has judged the fronts
        is_open = self._tx.limiters.has_rechecked or agenda.has_limiter_by(now, self._limiters.room > 0)
        if is_open and not self.must_end():
            self._serve_limiters()

    def _claim_jobs(self) -> None:
        self._allow(1)
        # One job at first and then more at a time, so that a big one does not keep small ones from other workers.
        most = self._page_of_calls if self._stops_when_full and self.has_outcomes else 1
        most, began = max(most, AT_A_TIME) if self._pace.is_tight else most, perf_counter()
        while not self.must_end() and (line := self._claim(self._visit.left(TURN, most))):
            self._give_turns(line)
            self._end_within(self._pace.seconds_left)  # those runs may have formed a line
            # Few runs fit in a batch that waits for queries or keeps a pace, so each further claim would cost dear.
            is_short = self._tx.is_remote and (self._tx.journal.misses or self._pace.is_tight)
            growth = AT_A_TIME if is_short else 4
            most = min(most * growth, max(most, AT_A_TIME))
            if self.is_over() or not self._has_time_for(perf_counter() - began):
                self._jobs_timed_out = self._has_timed_out
                break
            began = perf_counter()

    def _claim(self, most: int) -> deque[Job | Start]:
        """Returns the roots and the starts whose turn it is, in order."""
        tx, lane = self._tx, self._visit.lane
        may_be_due = self._had_due_root or self._unit.has_due_root
        starts = tx.starts.claim(lane, self._root, most) if self._had_start else []
        # A shared list is claimed only alone, or its workers would wait for whatever is before it in the line.
        skip_shared = tx.workers.count > 1 and self._root is None and (most > 1 or bool(starts))
        roots = tx.jobs.claim_in(lane, tx.millis, self._root, most, skip_shared=skip_shared) if may_be_due else {}
        return _merge(roots, starts, most)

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

    def perform_part(self, leased: Leased, *, isolating: bool, may_go_on: bool) -> None:
        """Performs a part of a list, and gives back what is left of it. With `may_go_on` it may lease the next."""
        unit, tx = self._unit, self._tx
        self.did_something, self.only_calls, tx.locks.doing = True, False, leased.part.root
        leased.runs = 0
        if (job := unit.open_part(leased.part)) is None:
            return
        if isolating or tx.state.paused or job.stopped or not self._sharing.is_wanted(unit, job):
            unit.flush()
            return
        leased.began = leased.unlocked_until = perf_counter()
        unit.lane, unit.open_to, deadline = leased.lane, job.id, leased.began + leased.seconds
        while unit.ready and perf_counter() < deadline and not self.must_end():
            if unit.is_root_unlocked:
                self._perform_next(job)
                leased.unlocked_until = perf_counter()
            else:  # the others now wait for it
                deadline = min(deadline, perf_counter() + SECONDS / 2)
                self._perform_next(job)
        leased.ended, leased.runs = perf_counter(), self.runs
        self._sharing.note_pace(job.workflow, self.runs, leased.ended - leased.began)
        self._end_part(job, may_go_on=may_go_on and not (self.calls or self.isolated))

    def _end_part(self, job: Job, *, may_go_on: bool) -> None:
        """Counts a part as its job's turn, and leases the next unless other work waits. It takes few round trips."""
        unit, tx, root, lane = self._unit, self._tx, job.ancestors[-1], self._unit.lane
        unit.lock_root(at_once=False)
        unit.requeue()
        now = tx.micros() // 1000
        other_work_waits = self._ask_for_other_work(job, now)
        due = tx.queue.due(job.id, now, AT_A_TIME, lane)
        unit.guard(job)
        if self._runner.was_blocked and job.served_in(lane) > now:  # the job rests
            may_go_on = False
        else:
            job.note_turn(lane, now)
        root.note_root_turn(lane, now)
        if not other_work_waits() and may_go_on and not job.stopped:
            unit.ready.extend(due)
            self._lease_part(job, LONGEST_PART)
        unit.flush()

    def _ask_for_other_work(self, job: Job, now: int) -> Callable[[], bool]:
        """Asks whether anything but this job is due, or soon will be. The answer comes with that of the next query."""
        tx, root, lane, others_wait = self._tx, job.ancestors[-1], self._unit.lane, list[bool]()
        tx.jobs.ask_if_others_wait(job.id, root.id, lane, now, others_wait.append, confined=self._root is not None)
        agenda = ask_agenda(tx.journal, self._root, self._queues)

        def answer() -> bool:
            wake = agenda().without_jobs_of(lane).wake(has_room=self._limiters.room > 0)
            return others_wait[0] or (wake is not None and wake <= now + LONGEST * 1000)

        return answer

    def _prolong(self, job: Job) -> bool:
        """Gives a job whose time is up another turn, if a commit would let nothing else in. Returns whether it has."""
        tx, is_alone = self._tx, self._has_no_calls and self._unit.has_only(job) and not (self.calls or job.gap)
        if not is_alone or self.must_end() or perf_counter() + SECONDS > self._ends_by:
            return False
        if tx.journal.connection.may_keep_others_waiting() or tx.limiters.next_slot() is not None:
            return False
        if self._ask_for_other_work(job, tx.micros() // 1000)():
            return False
        self._deadline, self._has_timed_out = perf_counter() + SECONDS, False
        return True

    def _lease_part(self, job: Job, seconds: float) -> bool:
        if not self._isolating and self._sharing.is_wanted(self._unit, job):
            self.part = self._sharing.lease(self._unit, job, self._runner.worker, seconds)
        return self.part is not None

    def _allow(self, share: float) -> None:
        self._share, self._began, self._deadline, self._is_shortened = share, perf_counter(), 0.0, False

    def is_over(self) -> bool:
        if not self._deadline:
            # Where the database is far away, finding the work takes long, and a batch must do more to be worth that.
            now = perf_counter()
            reading = min(max(LONGEST_READING, 2 * TIMES_READING * self._finding), LONGEST_FAR)
            times, longest = (TIMES_READING, reading) if self._tx.journal.misses else (TIMES_OVERHEAD, LONGEST)
            worth = min(times * (now - self._began), longest)
            seconds = self._share * max(SECONDS, worth if self._tx.is_remote else 0)
            self._deadline = now + seconds if now - self._began < 1 else now
            self._end_within(self._pace.seconds_left)
        # Calls cannot go out until the commit, so only more calls are worth keeping them waiting.
        if self.calls and not self._is_shortened and not (self.only_calls and self._limiters.room > 0):
            self._is_shortened = True
            self._end_within(SECONDS / 2)
        if perf_counter() > self._deadline:
            self._has_timed_out = True
            return True
        return self.must_end()

    def _has_time_for(self, seconds: float) -> bool:
        """Returns whether to begin what takes that long. Only a rate makes the deadline so strict."""
        if self._pace.is_tight and perf_counter() + seconds > self._deadline:
            self._has_timed_out = True
            return False
        return True

    def _end_within(self, seconds: float) -> None:
        self._deadline = min(self._deadline, perf_counter() + seconds)

    def must_end(self) -> bool:
        if (self.calls and self.is_full) or (self.has_outcomes and not self.only_calls):
            return True
        if self._runner.was_blocked or self._visit.is_spent:
            return True
        if self._unit.due_lanes and self._may_be_outranked and self._finds_higher_lane():
            return True
        return self.runs >= self._most or self.isolated is not None or self.part is not None

    def _finds_higher_lane(self) -> bool:
        """Returns whether it has started work that goes before the lane that it is in. The next batch then has that."""
        unit, own = self._unit, priority_of(self._unit.lane)
        self._is_outranked |= any(priority_of(lane) > own and takes(self._queues, lane) for lane in unit.due_lanes)
        return self._is_outranked

    def _is_single_call(self, run: Run) -> bool:
        """Returns whether all that is left of a run is its workflow's only step, a call."""
        if not self._unit.deployment.is_single_call(run.version):
            return False
        if (position := run.position) is None:
            return True
        status = position.call.status
        left = status.value if isinstance(status, Answered) else None
        return not position.continuation and not (isinstance(left, Continuation) and (left.next or left.emails))

    def may_perform(self, run: Run) -> bool:
        if self.only_calls and not self._is_single_call(run):
            self.only_calls = False
        return self.only_calls or not self.has_outcomes

    def _tick(self) -> None:
        tx, bisection = self._tx, self._bisection
        for tick in bisection.due_ticks(tx, AT_A_TIME) if self._root is None else ():
            if tick[0] in tx.locks.put_off:
                continue
            tx.locks.doing = tick[0]
            schedule = tx.schedules.find(*tick)  # again, now that no other worker can
            fault_points.reach(fault_points.after_reading_tick)
            if schedule and schedule.wake is not None and schedule.wake <= tx.millis:
                bisection.tried.append(tick)
                if tick in bisection.failures:
                    recurring.put_off(tx, schedule, bisection.failures[tick])
                else:
                    recurring.tick(self._unit, schedule)
                self._unit.flush()
            self.did_something = True
            if self.is_over():
                break

    def _serve_limiters(self) -> None:
        self._allow(1 / 2 if self._has_lanes or self._agenda.has_job_by(self._tx.millis) else 1)
        self._pace.is_at_lines = True
        Lines(self, self._unit, self._limiters, self._root, self._visit, isolating=self._isolating).serve()
        self._pace.is_at_lines = False

    def _give_turns(self, line: deque[Job | Start]) -> None:
        unit, now = self._unit, self._tx.millis
        self.did_something, unit.claimed = True, line
        roots = (root for root in line if isinstance(root, Job))
        small = [root.id for root in roots if root.runs[WAITING] <= SMALL and not root.has_children]
        if len(small) > 1:
            unit.read_ahead.update({number: [] for number in small})
            for run in self._tx.queue.all_due(small, now, unit.lane):
                unit.read_ahead[run.job].append(run)
        while line:
            if isinstance(root := line[0], Job):
                line.popleft()
                self._give_root_turn(unit.open(root))
            elif root.job not in self._tx.starts.claimed:  # a run has taken it
                line.popleft()
            elif not self._lease_starts(line):
                line.popleft()
                self._take_start(root)
            if self.is_over():
                break
        unit.flush()

    def _take_start(self, start: Start) -> None:
        job, run = self._tx.starts.take(start)
        self._unit.read_ahead[self._unit.open(job).id] = [run]
        if run.wake <= self._tx.millis:
            self._give_root_turn(job)
        else:
            self._visit.use(TURN)

    def _lease_starts(self, line: deque[Job | Start]) -> bool:
        """Leases the calls at the front of the line that can stay in short form. Returns whether there were any."""
        before = len(line)
        room = 0 if self._isolating else self._limiters.room
        most = room + self._short_calls.room_ahead if room > 0 else 0
        if self._has_lanes:
            most = self._visit.left(TURN, self._visit.left(ROOM, most))
        for place in range(min(most, before, self._most - self.runs)):
            start = line[0]
            if not (isinstance(start, Start) and (leased := self._short_calls.lease(start, is_ahead=place >= room))):
                break
            line.popleft()
            if place < room:
                self.calls.append((leased[0], leased[1]()))
            else:
                self.ahead.append(leased)
        if count := before - len(line):
            self.runs += count
            self._limiters.take_plain_room(count)
            self._visit.use_room(count)
            self._short_calls.save()
        return bool(count)

    def _give_root_turn(self, root: Job) -> None:
        now, visit = self._tx.millis, self._visit
        turns = visit.used[TURN] if self._has_lanes else None
        number = self._tx.jobs.next_turn(root.id, now, visit.lane) if root.has_children else root.id
        if number is None or self._give_turn(self._unit.job(number)):
            root.note_root_turn(visit.lane, now)
            if turns is not None:
                visit.end_turn(turns)

    def _give_turn(self, job: Job) -> bool:
        """Performs a job's due runs. Returns False if the job must keep its turn for the next batch."""
        unit, now = self._unit, self._tx.millis
        ready = unit.ready
        if job.ancestors[-1].loop is not None:  # the loop's other jobs may have used up what they share
            unit.guard(job)
        if not job.stopped:
            known = unit.read_ahead.pop(job.id, None)
            ready.extend(self._tx.queue.due(job.id, now, AT_A_TIME, unit.lane) if known is None else known)
            # A successor may skip the queue, but not the runs that are still waiting in it.
            unit.open_to = job.id if len(ready) < AT_A_TIME else None
        self._finding = self._finding or perf_counter() - self._began
        if has_turn := not ready or self.may_perform(ready[0]):
            job.note_turn(unit.lane, now)
        if job.items is None:
            self._perform_ready(job)
        elif not (has_turn and self._lease_part(job, LONGEST)):
            began, runs = perf_counter(), self.runs
            self._perform_ready(job)
            self._sharing.note_pace(job.workflow, self.runs - runs, perf_counter() - began)
        unit.requeue()
        return has_turn

    def _perform_ready(self, job: Job) -> None:
        ready, journal = self._unit.ready, self._tx.journal
        while ready and self.may_perform(ready[0]):
            self._perform_next(job)
            journal.push_if_worth()
            if self.is_over() and not (ready and self._prolong(job)):  # a job that is held has its runs requeued
                break

    def _perform_next(self, job: Job) -> None:
        if (run := self._unit.ready.popleft()).count == 1:
            self.perform(run, job if run.job == job.id else self._unit.job(run.job), 0)
        elif not (self._queues and self._leaves_to_others(run, job)):
            self._perform_next_item(run, job)

    def _leaves_to_others(self, run: Run, job: Job) -> bool:
        """Stores a run that a deploy, or the end of a returned function, has moved to a queue that it does not take."""
        self._unit.route(run, job)
        if takes(self._queues, run.lane):
            return False
        self._unit.lock_root()
        self._tx.queue.save(run)
        return True

    def _perform_next_item(self, rest: Run, job: Job) -> None:
        run, ready = rest.split(1), self._unit.ready
        if rest.wake > self._tx.millis:
            self._tx.queue.save(rest)
        elif ready:  # a cancel may have cut the list in parts, and the later ones stay behind this
            later = (place for place, each in enumerate(ready) if each.items and each.id > rest.id)
            ready.insert(next(later, len(ready)), rest)
        else:
            ready.append(rest)
        self.perform(run, job, rest.count)
        # Starting the other items would only move them to the same limiter, one row each.
        if run.limiter and rest in ready and stops_siblings(run, self._unit.deployment.workflow(self._tx, run.version)):
            ready.remove(rest)
            rest.limiter = run.limiter
            self._tx.queue.save(rest)

    def _try(self, run: Run, job: Job) -> None:
        self._pace.give_way()
        self._bisection.tried.append(run.id)
        self._tx.locks.doing = run.root
        self._limiters.suspect = run.deaths >= SUSPECT_AFTER
        for hook in fault_points.before_run:
            hook(run.alone)
        self._runner.perform(run, job, self._bisection.failures.get(run.id))
        if self._has_lanes:
            self._visit.note_run(run)
        for after in fault_points.after_run:
            after()
        self._limiters.suspect = False

    def _read_ahead(self, run: Run, job: Job, following: int) -> None:
        self._tx.locks.doing = run.root
        before = self._reader.before_item if run.fan_out else self._reader.before_single
        # Its time does not count, or the batch could end before the runs that it is for.
        if seconds := before(self._unit, run, job, min(self._most - self.runs, 1 + following)):
            self._began, self._deadline = self._began + seconds, self._deadline and self._deadline + seconds

    def _must_isolate(self, run: Run) -> bool:
        if self._isolating:  # a call that is held back only joins a line
            return not (self._limiters.holds_calls_back and not run.deaths and self._is_single_call(run))
        return Suspicion.of(run) is Suspicion.ALONE

    def perform(self, run: Run, job: Job, following: int = MOST_RUNS) -> None:
        """Performs a run. For a list's item, at most `following` more may be read ahead."""
        if self._queues and self._leaves_to_others(run, job):
            return
        if run.fan_out:
            job.gap = run.fan_out.gap
            if self._tx.is_remote and not self._isolating:
                self._read_ahead(run, job, following)
            run.take_item()
        elif self._tx.journal.misses and self._tx.is_remote and not (self._isolating or run.checkpoint or run.deaths):
            self._read_ahead(run, job, MOST_RUNS)
        self.runs += 1
        limiters = self._limiters
        limiter = SUSPECTS if run.deaths >= SUSPECT_AFTER and not limiters.admits(run) else None
        if limiter := limiter or (limiters.item(run, job) if job.gap else None):
            limiters.queue_at(run, limiter)
            self._unit.move(run, WAITING, run.error)
        elif (self._isolating or run.deaths) and self._must_isolate(run):
            self.isolated = Isolated(self._runner.lease(run, alone=True), job.id, limiters.granted, limiters.room > 0)
        else:
            self._try(run, job)
        if job.gap:
            limiters.intervals.end_item(is_calling=run.state == RUNNING)
