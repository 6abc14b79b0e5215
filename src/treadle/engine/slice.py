"""A slice: the runs that share one transaction and one commit. It decides whose turn it is."""

from collections import deque
from time import perf_counter

from treadle.engine import recurring
from treadle.engine.ledger import Ledger
from treadle.engine.limits import Gatekeeper
from treadle.engine.runner import Lease, Runner
from treadle.outside import Caller
from treadle.store.records import WAITING, Job, Run

SECONDS = 0.008
MOST_RUNS = 1000
AT_A_TIME = 64  # rows read at once


class Slice:
    def __init__(
        self, ledger: Ledger, caller: Caller, worker: str, *, root: int | None, room: int, careful: bool
    ) -> None:
        """`root` confines it to one job. A careful slice performs nothing new: it marks one run, for `redeem`."""
        self._ledger, self._tx, self._root, self._careful = ledger, ledger.tx, root, careful
        self._gatekeeper = Gatekeeper(ledger.tx, room)
        self._runner = Runner(ledger, self._gatekeeper, caller, worker, alone=careful)
        self._began = perf_counter()
        self._deadline = self._began
        self.calls = self._runner.calls
        self.marked: tuple[Lease, str | None] | None = None  # with the gate that it was at the front of
        self.runs = 0

    def work(self) -> None:
        """Ticks and gates come first, but each has only a share of the time, so neither can starve the jobs."""
        if self._tx.state.paused:
            return
        self._deadline = self._began + SECONDS / 4
        self._tick()
        self._deadline = self._began + SECONDS / 2
        self._open_gates()
        self._deadline = self._began + SECONDS
        while not self.marked and (number := self._tx.jobs.next_turn(self._tx.millis, self._root)) is not None:
            self._give_turn(self._ledger.job(number))
            if self._is_over():
                break

    def redeem(self, lease: Lease, gate: str | None) -> None:
        run = self._tx.queue.find(lease.run)
        if run is None or run.lease != lease.token:
            return
        job = self._ledger.job(run.job)
        if job.stopped or self._tx.state.paused:
            self._ledger.move(run, WAITING, run.error)
        else:
            self._gatekeeper.granted = gate
            self._runner.perform(run, job)
        self._ledger.settle()

    def close(self, now: int) -> int | None:
        """Gives the time at which there may be more to do."""
        self._gatekeeper.close(now)
        if self._tx.state.paused:
            return None
        wakes = [self._tx.jobs.next_wake(self._root)]
        wakes += [gate.wake for gate in self._tx.gates.soonest(self._root, self._gatekeeper.room > 0, 1)]
        if self._root is None:
            wakes += [schedule.wake for schedule in self._tx.schedules.soonest(1)]
        return min((wake for wake in wakes if wake is not None), default=None)

    def _is_over(self) -> bool:
        return perf_counter() > self._deadline or self.runs >= MOST_RUNS or self.marked is not None

    def _tick(self) -> None:
        for schedule in self._tx.schedules.soonest(AT_A_TIME) if self._root is None else ():
            if schedule.wake is None or schedule.wake > self._tx.millis:
                break
            recurring.tick(self._ledger, schedule)
            self._ledger.settle()
            if self._is_over():
                break

    def _open_gates(self) -> None:
        tx, keeper = self._tx, self._gatekeeper
        names = deque(gate.name for gate in tx.gates.soonest(self._root, keeper.room > 0, AT_A_TIME))
        while names:
            gate = tx.gates.find(names.popleft())
            if gate is None or gate.wake is None or gate.wake > tx.millis or (gate.for_calls and keeper.room <= 0):
                continue
            run = tx.queue.at_gate(gate.name, gate.last_root, self._root)
            if run is None:
                if not tx.gates.has_line(gate.name):
                    gate.wake = None
                    tx.gates.save(gate)
                continue
            if self._let_through(run, gate.name):
                tx.gates.served(gate.name, run.root, tx.millis)
            names.append(gate.name)
            if self._is_over():
                break

    def _let_through(self, run: Run, gate: str) -> bool:
        """Tries the run at the front of a gate's line. False where it has to stay there."""
        ledger, job = self._ledger, self._ledger.job(run.job)
        if job.stopped:
            run.gate = None
            self._tx.queue.save(run)
        else:
            if run.spread and run.count > 1:
                rest, run = run, run.split(1)
                if rest.wake > self._tx.millis:
                    rest.gate = None
                self._tx.queue.save(rest)
            run.gate, self._gatekeeper.granted = None, gate
            self._perform(run, job)
            self._gatekeeper.granted = None
        ledger.settle()
        return run.gate != gate

    def _give_turn(self, job: Job) -> None:
        ledger, now = self._ledger, self._tx.millis
        for each in {job, job.line[-1]}:
            each.served, each.turns = now, each.turns + 1
        in_hand = ledger.in_hand
        if not job.stopped:
            in_hand.extend(self._tx.queue.due(job.id, now, AT_A_TIME))
            # A successor may skip the queue, but not the runs that are still waiting in it.
            ledger.open_to = job.id if len(in_hand) < AT_A_TIME else None
        while in_hand:
            run = in_hand.popleft()
            if run.count > 1:
                self._perform_next_item(run, job)
            else:
                self._perform(run, job)
            if job.stopped or self._is_over():
                break
        ledger.settle()

    def _perform_next_item(self, rest: Run, job: Job) -> None:
        run, in_hand = rest.split(1), self._ledger.in_hand
        if rest.wake <= self._tx.millis:
            in_hand.append(rest)
        else:
            self._tx.queue.save(rest)
        self._perform(run, job)
        # Starting the other items would only move them to the same gate, one row each.
        if run.gate and rest in in_hand and self._gatekeeper.stops_siblings(run):
            in_hand.remove(rest)
            rest.gate = run.gate
            self._tx.queue.save(rest)

    def _perform(self, run: Run, job: Job) -> None:
        if run.spread:
            run.unspread()
        self.runs += 1
        if self._careful:
            self.marked = (self._runner.lease(run), self._gatekeeper.granted)
        else:
            self._runner.perform(run, job)
