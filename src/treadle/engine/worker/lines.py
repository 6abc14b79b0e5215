"""Serves the lines of runs that wait at limiters. One round reads the fronts of many lines together."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import Protocol

from treadle.engine.execute.limits import ROOM, SUSPECTS, Limiters
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.precedence import TURN, Pass
from treadle.store.queue.limiters import Limiter
from treadle.store.records import Job, Run

AT_A_TIME = 256  # limiters
FEWEST, MOST = 32, 1000  # runs read in a round, since one that ends at once leaves its place to the next
GROWTH = 8  # from one round to the next


class Performer(Protocol):
    """The batch that the runs are performed in."""

    did_something: bool

    def may_perform(self, run: Run) -> bool: ...
    def perform(self, run: Run, job: Job) -> None: ...
    def is_over(self) -> bool: ...
    def must_end(self) -> bool: ...


class Lines:
    def __init__(
        self, batch: Performer, unit: UnitOfWork, limiters: Limiters, root: int | None, visit: Pass, *, isolating: bool
    ) -> None:
        """`root` confines it to one job."""
        self._batch, self._unit, self._tx, self._limiters = batch, unit, unit.tx, limiters
        self._root, self._visit, self._isolating = root, visit, isolating
        self._newest: dict[str, int] = {}  # root, by limiter
        self._out_of_slots: set[str] = set()  # rates that have had more runs read than they let through

    def serve(self) -> None:
        now, visit, has_room = self._tx.micros() // 1000, self._visit, self._limiters.room > 0
        only = visit.only.limiter if visit.only else None
        due = self._tx.limiters.due(now, self._root, has_room, AT_A_TIME, visit.lane, only)
        for limiter in due:
            if not self._tx.limiters.has_line(limiter):
                self._end_line(limiter)
            elif limiter.name == SUSPECTS:
                self._admit_suspects(limiter)
        due = [limiter for limiter in due if limiter.name != SUSPECTS and limiter.name not in visit.closed]
        self._serve(due)
        visit.stopped_at |= {each.name for each in due if not self._is_open(each) or self._limiters.is_booked_up(each)}

    def _serve(self, due: list[Limiter]) -> None:
        growth = 1
        while (due := list(filter(self._is_open, due))) and not self._batch.must_end():
            wanted = self._wanted(due, growth)
            moved = self._let_through(*self._read(wanted))
            if self._batch.is_over():
                break
            again = (limiter for limiter in due if limiter.name in moved and not self._limiters.is_booked_up(limiter))
            due = [*due[len(wanted) :], *again]
            growth *= GROWTH

    def _admit_suspects(self, limiter: Limiter) -> None:
        """Lets runs that workers have died on go first. While one has to wait, so do the worker's other calls."""
        while (front := self._read({limiter.name: 1}))[0]:
            if self._batch.must_end() or not self._limiters.admits(front[0][0]) or not self._let_through(*front):
                self._limiters.holds_calls_back = True
                return

    def _is_open(self, limiter: Limiter) -> bool:
        is_due = limiter.wake is not None and limiter.wake * 1000 <= self._tx.micros()
        return is_due and self._limiters.has_room_for(limiter)

    def _wanted(self, due: Sequence[Limiter], growth: int) -> dict[str, int]:
        """Returns how many runs to read from each of the first of these limiters."""
        wanted, room, left = {}, self._limiters.room, 1 if self._isolating else self._visit.left(TURN, MOST)
        for limiter in due:
            most, times = self._limiters.capacity(limiter), 1 if limiter.name in self._out_of_slots else growth
            if limiter.for_calls:
                allowed = room + self._limiters.spare if limiter.gap else room
                most = min(allowed, allowed if most is None else max(most, 1) * times)
                room -= most
            else:
                most = max(most or 0, 1 if limiter.gap else FEWEST // len(due), 1) * times
            if (most := min(most, left)) <= 0:
                break
            wanted[limiter.name], left = most, left - most
        return wanted

    def _read(self, wanted: Mapping[str, int]) -> tuple[list[Run], dict[str, int]]:
        """Returns the runs whose turn it is, and at each limiter how many may go from one root."""
        tx, unit = self._tx, self._unit
        turns = self._turns(wanted)
        roots, shares = set[int]().union(*turns.values()), {name: wanted[name] // len(turns[name]) for name in turns}
        tx.locks.jobs(roots, later=True)
        unit.read_jobs(roots)
        runs = tx.queue.at_limiters(
            [(name, root, shares[name]) for name in turns for root in turns[name]], self._visit.lane
        )
        unit.read_jobs({run.job for run in runs} - roots)
        return runs, shares

    def _turns(self, wanted: Mapping[str, int]) -> dict[str, list[int]]:
        """Returns the roots whose turn it is at each limiter, and ends the lines that turn out to be empty."""
        tx, table, lane = self._tx, self._tx.limiters, self._visit.lane
        known = {name: root for name in wanted if (root := self._root or (not lane and table.take_only_root(name)))}
        unknown = (table.get(name) for name in wanted if name not in known)
        others = [(each.name, each.last_root, each.round_end, wanted[each.name]) for each in unknown]
        fronts = tx.queue.roots_at_limiters(others, lane) if others else {}
        turns = {name: front.roots for name, front in fronts.items()}
        self._newest |= {name: front.newest for name, front in fronts.items()}
        for name, *_ in others:
            if name not in turns and not tx.locks.avoid and not table.has_other_lanes(name, lane):
                self._end_line(table.get(name))
        turns |= {name: [root] for name, root in known.items() if root not in tx.locks.avoid}
        return {name: turns[name] for name in wanted if name in turns}

    def _let_through(self, runs: list[Run], shares: Mapping[str, int]) -> set[str]:
        """Tries runs for as long as their limiters are open. Returns the limiters whose lines have moved."""
        unit, table = self._unit, self._tx.limiters
        passed = defaultdict[str, Counter[int]](Counter)  # by limiter and root
        stopped: set[str] = set()
        unit.ready.extend(runs)
        while unit.ready and self._batch.may_perform(run := unit.ready[0]):
            assert run.limiter is not None
            limiter = table.get(name := run.limiter)
            if limiter.gap and not self._is_open(limiter):
                self._out_of_slots.add(name)
            if name in stopped or passed[name][run.root] >= shares[name] or not self._is_open(limiter):
                self._leave_in_line(unit.ready.popleft())
                continue
            if self._try_first(limiter):
                passed[name][run.root] += 1
            else:
                stopped.add(name)
            if self._batch.is_over():
                break
        while unit.ready:
            self._leave_in_line(unit.ready.popleft())
        moved = {name for name, counts in passed.items() if counts}
        for name in moved:
            self._end_turn(table.get(name), passed[name], shares[name])
        unit.flush()
        return moved - stopped

    def _try_first(self, limiter: Limiter) -> bool:
        """Tries the first of the ready runs. Returns whether it has left the line."""
        ready, limiters = self._unit.ready, self._limiters
        job, self._batch.did_something = self._unit.job(ready[0].job), True
        if job.stopped or ready[0].wake > self._tx.millis:
            (run := ready.popleft()).limiter = None
            self._tx.queue.save(run)
            return True
        run = ready[0].split(1) if ready[0].count > 1 else ready.popleft()
        run.limiter, limiters.granted = None, limiter.name
        turns = self._visit.used[TURN]
        self._batch.perform(run, job)
        limiters.granted = None
        if run.limiter == limiter.name:
            return False
        self._visit.end_turn(turns)
        if limiter.name != ROOM:  # which its call has used
            self._visit.use(limiter.name)
        self._unit.job(job.root).last_at_limiter = job.id
        if limiter.concurrency and limiters.free_places(limiter) <= 0:
            limiter.wake = None
        return True

    def _leave_in_line(self, run: Run) -> None:
        if run.fan_out:  # which may have been split
            if run.wake > self._tx.millis:  # the next item of a list with an `interval`
                run.limiter = None
                self._unit.job(run.job)
            self._tx.queue.save(run)

    def _end_turn(self, limiter: Limiter, passed: Counter[int], share: int) -> None:
        """Notes whose turn it was, and puts the limiter behind the others that are open."""
        *whole, last = passed
        last = whole[-1] if whole and passed[last] < share else last
        if not limiter.last_root < last <= limiter.round_end:
            limiter.round_end = self._newest.get(limiter.name, last)
        limiter.last_root = last
        limiter.wake = limiter.wake and max(limiter.wake, self._tx.millis)
        self._tx.limiters.save(limiter)

    def _end_line(self, limiter: Limiter) -> None:
        self._batch.did_something = True
        self._tx.limiters.end_line(limiter)
