"""Runs and jobs: their records, their order, their leases and their way into history."""

from contextlib import suppress
from dataclasses import asdict, replace

import pytest
from support.harness import START

from treadle.errors import TreadleError
from treadle.store.alerts import Alert
from treadle.store.gates import Gate
from treadle.store.records import CANCELLED, DONE, STATES, Afterwards, Checkpoint, Job, Run, Schedule, Spread
from treadle.store.versions import Version


def run(number, job=1, wake=0, root=1, **fields):
    return Run(number, job, root, "work", "v1", {}, wake, wake, **fields)


def job(number, parent=None, root=None, **fields):
    return Job(number, root or number, parent, "work", None, 0, None, **fields)


def ids(runs):
    return [each.id for each in runs]


@pytest.fixture
def save(store):
    def save(*records):
        with store.write() as tx:
            for record in records:
                (tx.queue if isinstance(record, Run) else tx.jobs).save(record)

    return save


def test_a_run_comes_back_with_every_field(save, connect):
    checkpoint = Checkpoint(
        ((1, {"at": START}),), "2", True, "token", 3, False, "crm", True, {"status": 200.0}, "no", "2", ("1",),
        (("Task", "t", None, {"rank": 1.0}),), {"n": "text"}, {"path": "1"},
    )  # fmt: skip
    full = Run(
        2**40, 2, 1, "wörk", "v1", {"at": START, "names": ("a", None)}, 2**45, 2**45 + 1, 3, 4, 5, 6, 7, 8,
        Spread({"n": (1.0, 2.0)}, ("n",), 9, 10), "held", "key", "error", True, "gate", "holds", "service", checkpoint,
        (("1", 1.5),), 11, 0.25, 12, 0.5, "worker", 2**62 - 1, 13, True, 2,
    )  # fmt: skip
    save(full, plain := run(1))
    with connect().read() as tx:
        assert [asdict(tx.queue.find(each.id)) for each in (full, plain)] == [asdict(full), asdict(plain)]


def test_a_job_comes_back_with_every_field(save, connect):
    full = Job(
        2, 1, 1, "wörk", "user", 2**45, 3, 4, 5, 6, 7, 8, 9, 0.5, 10.5, 1.5, 11, "hold", True, True, 12, True, 13, 14,
        15, 16, 17, {"at": START}, Afterwards("report", {"path": "1"}, 2, 3), {s: n for n, s in enumerate(STATES)},
    )  # fmt: skip
    save(full, plain := job(1))
    with connect().read() as tx:
        assert [asdict(tx.jobs.find(each.id)) for each in (full, plain)] == [asdict(full), asdict(plain)]
        assert tx.jobs.find(3) is None


def test_due_runs_are_the_free_waiting_ones_of_a_job_by_time_and_then_id(store, save):
    save(run(1, wake=20), run(3, wake=10), run(2, wake=10), run(4, wake=21))
    save(run(5, gate="g"), run(6, job=2), *(run(7 + n, state=s) for n, s in enumerate(["running", "failed", "held"])))
    with store.read() as tx:
        assert ids(tx.queue.due(1, 20, 10)) == [2, 3, 1]
        assert ids(tx.queue.due(1, 20, 2)) == [2, 3]
        assert (tx.queue.next_wake(1), tx.queue.next_wake(3)) == (10, None)


def test_a_spread_is_one_row_that_answers_to_the_ids_still_in_it(store, save):
    save(rest := run(10, count=5, item=0, items=5, spread=Spread({"n": tuple("abcde")}, (), 1, 100)))
    rest.split(2)
    save(rest)
    with store.read() as tx:
        assert [number for number in range(20) if tx.queue.find(number)] == [12, 13, 14]
        [found] = tx.queue.due(1, 1000, 10)
    assert (found.id, found.count, found.item, found.due) == (12, 3, 2, 200)


def test_jobs_take_turns_at_a_gate(store, save):
    save(*(run(number, job=root, root=root, gate="g") for number, root in [(1, 1), (2, 1), (3, 5), (4, 7)]))
    with store.read() as tx:
        assert [tx.queue.at_gate("g", after, None).id for after in (0, 1, 5, 7)] == [1, 3, 4, 1]
        assert tx.queue.at_gate("g", 5, 5).id == 3
        assert tx.queue.at_gate("other", 0, None) is None


def test_the_turn_goes_to_the_root_and_then_the_job_that_has_waited_longest(store, save):
    save(job(1, root_wake=20, wake=20), job(2, root_wake=10, wake=30), job(5))
    save(job(3, 2, 2, wake=10, turns=2), job(4, 2, 2, wake=10, turns=1))
    with store.read() as tx:
        assert [tx.jobs.next_turn(now, root) for now, root in [(9, None), (50, None), (50, 1)]] == [None, 4, 1]
        assert [tx.jobs.next_wake(root) for root in (None, 1, 5)] == [10, 20, None]


def test_a_lease_lapses_unless_its_own_worker_renews_it(store, save):
    save(*(run(number, state="running", worker=worker, lease_until=100) for number, worker in [(1, "a"), (2, "b")]))
    with store.write() as tx:
        assert ids(tx.queue.lapsed(99)) == []
        tx.queue.renew("a", 200)
        assert (ids(tx.queue.lapsed(100)), ids(tx.queue.leased_to("a"))) == ([2], [1])


@pytest.mark.parametrize("ending", ["commit", "error", "rehearsal"])
def test_a_long_write_costs_nobody_a_lease(store, save, clock, ending):
    """Nobody can renew one during an import, whether or not its last row is bad."""
    save(run(1, state="running", worker="a", lease_until=clock.millis + 10_000))
    with suppress(TreadleError), store.rehearse() if ending == "rehearsal" else store.write():
        clock.millis += 60_000
        if ending == "error":
            raise TreadleError("A bad row.")
    with store.read() as tx:
        assert ids(tx.queue.lapsed(tx.millis)) == []


def test_a_worker_is_dead_once_its_presence_ends_without_leaving(store, connect):
    other = connect()
    with store.write() as tx:
        living, dying, leaving = (tx.workers.enter(tx.millis) for _ in range(3))
        tx.workers.leave(leaving.worker)
    leaving.close()
    dying.close()
    with other.write() as tx:
        assert tx.workers.dead() == [dying.worker]
    living.close()


def test_runs_within_a_job_may_be_changed_while_they_are_listed(store, save):
    save(job(1), job(2, 1, 1), job(3, 2, 1), job(4))
    save(*(run(number, job=number % 4 + 1, state="failed") for number in range(1, 3001)))
    with store.write() as tx:
        seen = []
        for each in tx.queue.within(2, ["failed", "waiting"]):
            seen.append(each.id)
            tx.queue.save(replace(each, state="waiting"))
        assert seen == [number for number in range(1, 3001) if number % 4 in (1, 2)]
        assert len(list(tx.queue.within(None, ["failed"]))) == 1500


def test_history_and_the_queue_are_listed_as_one(store, save):
    save(first := job(1), second := job(2), run(2), run(4, job=2, root=2))
    done = replace(run(3, state=DONE, trace=(("1", START),), started=5, workload=0.5), arguments={"n": 1.0})
    with store.write() as tx:
        tx.history.add(done)
        tx.history.add(run(1, job=2, root=2, state=CANCELLED))
    with store.read() as tx:
        assert asdict(tx.history.find(3)) == asdict(done)
        assert tx.history.find(2) is None
        asked = [(None, None), (first, None), (second, None), (None, "waiting"), (second, CANCELLED)]
        assert [ids(tx.history.listing(*each)) for each in asked] == [[1, 2, 3, 4], [2, 3], [1, 4], [2, 4], [1]]


def test_cancelling_moves_a_job_and_those_below_it_to_history(store, save):
    save(job(1), job(2, 1, 1), job(3, 2, 1), run(1), run(2, job=2, state="running", holds="limit", service="crm"))
    save(run(3, job=3, count=3, item=0, items=3, spread=Spread({"n": tuple("abc")}, (), 1, 0)))
    with store.write() as tx:
        assert sorted(tx.history.cancel_within(2)) == ["crm", "limit"]
    with store.read() as tx:
        assert ids(tx.queue.within(None, STATES)) == [1]
        assert [tx.history.find(number).state for number in range(2, 6)] == [CANCELLED] * 4
        assert tx.history.find(5).spread.each == {"n": tuple("abc")}


def test_only_gates_that_hold_nothing_back_are_swept(store, save):
    save(run(1, gate="line"))
    gates = [Gate("line", False, 0, 5, 1), Gate("shut", True, 101), Gate("spent", False, 100)]
    with store.write() as tx:
        for gate in gates:
            tx.gates.save(gate)
        tx.gates.sweep(100)
        assert [tx.gates.find(gate.name) for gate in gates] == [*gates[:2], None]


def test_schedules_alerts_and_claims_are_one_for_each_key(store, connect):
    cron, recurrence = Schedule("w", "", "* * * * *", 1, 30, 30), Schedule("w", "t", "day", 1, 20, None, "u", 2, 7)
    with store.write() as tx:
        for schedule in (replace(cron, rule="replaced"), cron, recurrence):
            tx.schedules.save(schedule)
        tx.schedules.nudge(7, 25)
        for number in (1, 2):
            tx.alerts.save(Alert(1, "token", "subject", "body", number))
            tx.once.claim("w", "value", number, number * 10)
            tx.versions.add("v1", "w", Version({"n": number}, {}))
    with connect().read() as tx:
        assert (tx.schedules.crons(), tx.schedules.soonest(5)) == ([cron], [replace(recurrence, wake=25), cron])
        assert (tx.alerts.first(None).wake, tx.alerts.first(2)) == (2, None)
        assert (tx.once.find("w", "value"), tx.once.find("w", "Value")) == ((2, 20), None)
        assert tx.versions.find("v1").source == {"n": 1}
