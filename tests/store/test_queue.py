"""Runs and jobs: their records, their order, their leases and their way into history."""

from contextlib import ExitStack, closing
from dataclasses import asdict, fields, replace

import pytest
from support.harness import START
from support.processes import wait_until

from treadle.store import LEASE, Mode
from treadle.store.queue.agenda import ask_agenda
from treadle.store.queue.alerts import Alert
from treadle.store.queue.limiters import Limiter
from treadle.store.records import (
    CANCELLED,
    DONE,
    STATES,
    Answered,
    CallState,
    Checkpoint,
    FanOut,
    Frame,
    HttpReply,
    Job,
    Position,
    Routing,
    Run,
    Schedule,
    StepOrigin,
    Then,
)
from treadle.store.trace import Trace
from treadle.store.versions import Version


def run(number, job=1, wake=0, root=1, **others):
    return Run(number, job, root, "work", "v1", {}, wake, wake, **others)


def job(number, parent=None, root=None, **others):
    return Job(number, root or number, parent, "work", None, 0, None, **others)


def ids(runs):
    return [each.id for each in runs]


@pytest.fixture
def save(store):
    def save(*records):
        with store.write() as tx:
            for record in records:
                (tx.queue if isinstance(record, Run) else tx.jobs).save(record)

    return save


NOT_STORED = ("stored", "stored_wake", "unsaved", "undo_job", "ancestors")


def filled(record, **given):
    """With a value in every stored field that no other field of its type has."""
    values = {}
    for place, field in enumerate(fields(record)):
        kind = field.type.removesuffix(" | None")
        choices = {"int": 2**40 + place, "float": place + 0.1, "str": f"é'\"\\\t\n{place}", "bool": True}
        if field.name not in given and field.name not in NOT_STORED:
            values[field.name] = choices[kind]
    return record(**values, **given)


@pytest.mark.parametrize("batch", [1, 10], ids=["alone", "in a batch"])
def test_a_run_comes_back_with_every_field(save, connect, batch):
    call = CallState("token", 3, status=Answered({"status": 200.0}))
    checkpoint = Checkpoint(Position("2", call, (Frame(1, {"at": START}),)), skip=("1",))
    nested = {"arguments": {"at": START, "names": ("a", None)}, "trace": Trace([("1", 1.5)]), "checkpoint": checkpoint}
    nested |= {"progress": (3, 8), "result": None}  # only history has a result
    full = filled(
        Run, fan_out=FanOut({"n": (1.0, 2.0)}, ("n",), 9, 10), lineage=(("a", 1, 2),), also_holds=("b",), **nested
    )
    runs = [full, *map(run, range(1, batch))]
    save(*runs)
    with connect().read() as tx:
        assert [asdict(tx.queue.find(each.id)) for each in runs] == list(map(asdict, runs))


@pytest.mark.parametrize("batch", [1, 10], ids=["alone", "in a batch"])
def test_a_job_comes_back_with_every_field(save, connect, batch):
    counts = {state: number for number, state in enumerate(STATES)}
    then = Then("report", StepOrigin("work", "v1", "#1", {}), 2, 3)
    routing = Routing("heavy", 5, "heavy 5", {"heavy 5": (1, 2)})
    nested = {"multiplying": ("spread",), "result": {"at": START}, "undos": (4, 2)}
    nested["reply"] = HttpReply(201, "é", True)
    full = filled(Job, then=then, runs=counts, routing=routing, **nested)
    jobs = [full, *map(job, range(1, batch))]
    save(*jobs)
    with connect().read() as tx:
        assert [asdict(tx.jobs.find(each.id)) for each in jobs] == list(map(asdict, jobs))
        assert tx.jobs.find(batch) is None


def test_of_many_writes_to_a_run_the_last_stands(store):
    with store.write() as tx:
        for wake in range(10):
            tx.queue.save(run(1, wake=wake))
            tx.queue.save(run(2, wake=wake))
        tx.queue.remove(run(2))
    with store.read() as tx:
        assert (tx.queue.find(1).wake, tx.queue.find(2)) == (9, None)


def test_due_runs_are_the_free_waiting_ones_of_a_job_by_time_and_then_id(store, save):
    save(run(1, wake=20), run(3, wake=10), run(2, wake=10), run(4, wake=21))
    save(
        run(5, limiter="g"), run(6, job=2), *(run(7 + n, state=s) for n, s in enumerate(["running", "failed", "held"]))
    )
    with store.read() as tx:
        assert ids(tx.queue.due(1, 20, 10)) == [2, 3, 1]
        assert ids(tx.queue.due(1, 20, 2)) == [2, 3]
        assert tx.queue.next_wakes([1, 2, 3]) == {1: 10, 2: 0, 3: None}


def test_a_spread_is_one_row_that_answers_to_the_ids_still_in_it(store, save):
    save(rest := run(10, count=5, item=0, items=5, fan_out=FanOut({"n": tuple("abcde")}, (), 1, 100)))
    rest.split(2)
    save(rest)
    with store.read() as tx:
        assert [number for number in range(20) if tx.queue.find(number)] == [12, 13, 14]
        [found] = tx.queue.due(1, 1000, 10)
    assert (found.id, found.count, found.item, found.due) == (12, 3, 2, 200)


def test_jobs_take_turns_at_a_gate(store, save):
    save(*(run(number, job=root, root=root, limiter="g") for number, root in [(1, 1), (2, 1), (3, 5), (4, 7)]))
    with store.read() as tx:
        # By the last root and the end of the round.
        wanted = {(0, 0): [1, 5], (1, 7): [5, 7], (5, 7): [7, 1], (7, 7): [1, 5], (1, 5): [5, 1], (1, 0): [1, 5]}
        for place, roots in wanted.items():
            assert tx.queue.roots_at_limiters([("g", *place, 2), ("other", 0, 0, 1)]) == {"g": (roots, 7)}
        assert ids(tx.queue.at_limiters([("g", 7, 1), ("other", 1, 1), ("g", 1, 2), ("g", 5, 1)])) == [4, 1, 2, 3]


def test_the_turn_goes_to_the_root_and_then_the_job_that_has_waited_longest(store, save):
    save(job(1, root_wake=20, wake=20), job(2, root_wake=10, wake=30), job(5))
    save(job(3, 2, 2, wake=10, turns=2), job(4, 2, 2, wake=10, turns=1))
    with store.read() as tx:
        assert [tx.jobs.next_turn(2, now) for now in (9, 50)] == [None, 4]
        assert [ask_agenda(tx.journal, root)().job for root in (None, 1, 5)] == [10, 20, None]
    with store.write(mode=Mode.WORKER) as tx:
        asked = [(9, None, 5), (50, None, 5), (50, None, 1), (50, 1, 5)]
        assert [ids(tx.jobs.claim(*each)) for each in asked] == [[], [2, 1], [2], [1]]


def test_leases_are_found_by_their_worker(store, save):
    save(run(1), *(run(number, state="running", worker=worker) for number, worker in enumerate("aba", 2)))
    with store.read() as tx:
        tx.queue.ask_for_lease_holders((holders := []).extend)
        assert (sorted(ids(tx.queue.leased_to("a"))), holders) == ([2, 4], ["a", "b"])


def test_a_worker_is_alive_while_it_beats_frozen_when_it_stops_and_dead_when_it_is_gone(store, connect, clock):
    def states():
        with store.read() as tx:
            return {worker.id: (worker.frozen, worker.dead) for worker in tx.workers.all()}

    with ExitStack() as stack:
        living, frozen, dead, gone = (stack.enter_context(closing(connect().register_worker())) for _ in range(4))
        with store.write() as tx:
            assert [tx.workers.leave(gone.worker) for _ in range(2)] == [True, False]
        dead.close()
        clock.millis += LEASE
        living.beat(clock.millis)
        wait_until(lambda: states()[dead.worker][1])  # a server takes a moment to see a connection close
        assert states() == {living.worker: (False, False), frozen.worker: (True, False), dead.worker: (False, True)}


def test_a_worker_can_beat_during_a_long_write_that_is_not_kept(store, connect, clock):
    with closing(connect().register_worker()) as heartbeat:
        with store.dry_run():
            clock.millis += 6 * LEASE
            heartbeat.beat(clock.millis)
        with store.read() as tx:
            assert [(worker.frozen, worker.dead) for worker in tx.workers.all()] == [(False, False)]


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
    done = replace(run(3, state=DONE, trace=Trace([("1", START)]), started=5, workload=0.5), arguments={"n": 1.0})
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
    save(run(3, job=3, count=3, item=0, items=3, fan_out=FanOut({"n": tuple("abc")}, (), 1, 0)))
    with store.write() as tx:
        assert sorted(tx.history.cancel_within(2)) == ["crm", "limit"]
    with store.read() as tx:
        assert ids(tx.queue.within(None, STATES)) == [1]
        assert [tx.history.find(number).state for number in range(2, 6)] == [CANCELLED] * 4
        assert tx.history.find(5).fan_out.each == {"n": tuple("abc")}


def test_only_gates_that_hold_nothing_back_are_swept(store, save):
    save(run(1, limiter="line"))
    with store.write() as tx:
        limiters = [
            Limiter("line", False),
            Limiter("paced", True, tx.millis * 1000 - 10, 11),
            Limiter("paused", True, 0, 0, tx.millis + 1),
            Limiter("spent", False, tx.millis * 1000 - 10, 10),
        ]
        for limiter in limiters:
            tx.limiters.save(limiter)
        tx.limiters.sweep()
        assert [tx.limiters.find(limiter.name) for limiter in limiters] == [*limiters[:3], None]


def test_schedules_alerts_and_claims_are_one_for_each_key(store, connect):
    cron, recurrence = Schedule("w", "", "* * * * *", 1, 30, 30), Schedule("w", "t", "day", 1, 20, None, "u", 2, 7)
    with store.write() as tx:
        for schedule in (replace(cron, rule="replaced"), cron, recurrence):
            tx.schedules.save(schedule)
        tx.schedules.recheck(7, 25)
        for number in (1, 2):
            tx.alerts.save(Alert("w", 1, number))
            tx.once.claim("w", "value", number, number * 10)
            tx.versions.add("v1", "w", Version({"n": number}, {}))
    with connect().read() as tx:
        assert (tx.schedules.crons(), tx.schedules.soonest(5)) == ([cron], [replace(recurrence, wake=25), cron])
        assert (tx.alerts.next_wake(None), tx.alerts.next_wake(2)) == (2, None)
        assert (tx.once.find("w", "value"), tx.once.find("w", "Value")) == ((2, 20), None)
        assert tx.versions.find("v1").source == {"n": 1}
