"""Workers share a list in parts, and its counts, its `then` and the commands on it stay exact.

Two workers are stepped by hand. To overlap them, the second acts from a fault point in the middle of the first's part.
"""

import io
import logging
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from math import inf

import pytest
import sqlalchemy as sa
from concurrency import wrappers
from support.harness import Harness
from support.processes import notice_deaths_at_once, once, wait_until
from support.starts import with_driver

from treadle import fault_points
from treadle.app import Engine, Simulation
from treadle.app.backups import back_up, restore
from treadle.engine.execute.back_off import BackOff
from treadle.engine.state import guards, prices
from treadle.engine.worker import batch, bisection, sharing
from treadle.python.connections import connection_of
from treadle.store import Busy, Mode, Reserved
from treadle.store.records import number_in

pytestmark = pytest.mark.parametrize("database", ["postgres"])

APP = """
types:
  Entry: {n: number}
  Report: {done: number, failed: number}
  Counter: {value: number}
workflows:
  all:
    parameters: {numbers: list of number}
    steps:
      - schedule: item
        for_each: numbers
        with: {n: "${this}"}
        then: {schedule: report, with: {done: "${job's done}", failed: "${job's failed}"}}
  item:
    parameters: {n: number}
    steps:
      - {fail: Negative., only_when: n < 0}
      - {create: Entry, set: {n: "${n}"}}
  report:
    parameters: {done: number, failed: number}
    steps:
      - {create: Report, set: {done: "${done}", failed: "${failed}"}}
  other:
    steps:
      - {create: Counter}
"""
CREATE = '      - {create: Entry, set: {n: "${n}"}}\n'
PART = 4
NUMBERS = list(range(40))


@pytest.fixture(autouse=True)
def parts_of_four(monkeypatch):
    """However slow the machine is."""
    for name, value in ("MOST_RUNS", PART), ("WORTH", 0), ("MOST_LOST", inf):
        monkeypatch.setattr(sharing, name, value)
    for name in "LONGEST", "LONGEST_PART":
        monkeypatch.setattr(batch, name, 1000)
    monkeypatch.setattr(fault_points, "after_run", [])


class Pair:
    """Two workers and a list, of which the first has done one item and the second another. Each has leased a part."""

    def __init__(self, h, numbers=NUMBERS):
        self.h, self.app, self.first, self.second = h, h.app, h.worker, h.new_worker()
        self.job = h.schedule("all", numbers=numbers)
        while not self.leased():
            self.first.step()
        self.first.step()
        self.second.step()
        self.second.step()
        assert self.leased() == [PART, PART]

    def leased(self):
        """Returns how many runs each worker that has a part has."""
        with self.app.database.read() as unit:
            sql = "SELECT sum(count) FROM treadle_queue WHERE worker IS NOT NULL GROUP BY worker"
            return unit.tx.journal.column(sql)

    def during_first(self, action):
        """Has the first worker do its part, and acts after its first run."""
        fault_points.after_run.append(once(action))
        self.first.step()

    def finish(self):
        for _ in range(200):
            self.first.step()
            self.second.step()
            if self.first.is_idle and self.second.is_idle:
                assert not self.leased()
                return self.app.job(self.job)
        raise AssertionError("the list does not end")

    def entries(self):
        return sorted(self.h.eval("search for Entry's n"))

    def reports(self):
        return list(
            zip(self.h.eval("search for Report's done"), self.h.eval("search for Report's failed"), strict=True)
        )

    def counts(self):
        """Returns the job's counts, having checked them against its runs."""
        counted = {state: count for state, count in self.app.job(self.job).runs.items() if count}
        assert counted == {
            state: len(self.h.runs(state, self.job)) for state in {run.state for run in self.h.runs(job=self.job)}
        }
        return counted

    def waiting(self):
        return [run.run for run in self.h.runs("waiting", self.job)]


@pytest.fixture
def pair(start):
    return Pair(start(APP))


def test_parts_overlap_and_add_up(pair):
    def second_does_two_parts():
        pair.second.step()
        pair.second.step()
        assert pair.app.job(pair.job).progress == len(pair.entries()) == 2 + 2 * PART

    before = pair.first.runs
    pair.during_first(second_does_two_parts)
    assert pair.first.runs == before + PART
    assert pair.app.job(pair.job).progress == len(pair.entries()) == 2 + 3 * PART
    report = pair.finish()
    assert (report.state, report.progress, report.total) == ("done", 40, 40)
    assert (pair.entries(), pair.reports(), pair.counts()) == (NUMBERS, [(40, 0)], {"done": 42})
    spent = sum(pair.app.run(run.run).workload for run in pair.h.runs())
    assert report.workload == pytest.approx(prices.SCHEDULED_RUN + spent)


def test_a_part_locks_only_the_things_of_its_own_items(start):
    steps = "      - {change: entry, set: {n: \"${this's n + step's n}\"}}\n"
    h = start(f"{APP}  raise:\n    parameters: {{entry: Entry, step: Entry}}\n    steps:\n{steps}")
    h.schedule("all", numbers=[100, *NUMBERS])
    h.work()
    step, *entries = h.eval("search for Entry's unique id")
    h.app.schedule("raise", {"step": step}, for_each=("entry", tuple(entries)))
    first, second, conflicts = h.new_worker(), h.new_worker(), []
    for worker in (first, second):
        for _ in range(4):
            worker.step()
    before = first.runs, second.runs
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fault_points, "after_conflict", [conflicts.append])
        fault_points.after_run.append(once(second.step))
        first.step()
    assert (first.runs - before[0], second.runs - before[1], conflicts) == (PART, PART, [])
    for _ in entries:
        first.step()
        second.step()
    assert h.eval("search for Entry's n") == [100, *(n + 100 for n in NUMBERS)]


def test_then_waits_for_the_slowest_part(pair):
    def second_does_all_it_can():
        for _ in range(30):
            pair.second.step()
        assert (len(pair.entries()), pair.reports(), pair.second.is_idle) == (40 - PART, [], False)

    pair.during_first(second_does_all_it_can)
    assert (pair.finish().state, pair.entries(), pair.reports()) == ("done", NUMBERS, [(40, 0)])


@pytest.mark.parametrize("is_child", [False, True])
def test_nothing_commits_after_a_pause(pair, is_child):
    [target] = [job.job for job in pair.app.jobs(parent=pair.job)] if is_child else [pair.job]
    pair.during_first(lambda: pair.app.pause([target]))
    assert (pair.finish().state, len(pair.entries()), pair.counts()) == ("paused", 2, {"done": 3, "waiting": 38})
    pair.app.resume([target])
    assert (pair.finish().state, pair.entries(), pair.reports()) == ("done", NUMBERS, [(40, 0)])


def test_pausing_all_work_leaves_no_part_leased(pair):
    pair.app.pause(None)
    assert (pair.finish().state, len(pair.entries())) == ("paused", 2)
    pair.app.resume(None)
    assert (pair.finish().state, pair.entries()) == ("done", NUMBERS)


def test_a_cancel_waits_for_no_part_and_nothing_commits_after_it(pair):
    results = []
    pair.during_first(lambda: results.append(pair.app.cancel([pair.job])))
    assert results[0].runs == 38
    assert (pair.finish().state, len(pair.entries()), pair.reports()) == ("cancelled", 2, [])
    assert pair.counts() == {"done": 3, "cancelled": 38}


@pytest.mark.parametrize("commits", [True, False])
def test_an_application_s_open_cancel_holds_up_no_worker(pair, commits):
    engine = sa.create_engine(with_driver(pair.h.environ["TREADLE_DATABASE_URL"], "postgresql+psycopg", None))
    with ThreadPoolExecutor(1) as request, engine.connect() as connection:
        with pytest.raises(Reserved):
            pair.during_first(
                lambda: request.submit(pair.app.cancel, [pair.job], through=connection_of(connection)).result()
            )
        other = pair.h.schedule("other")
        pair.first.step()
        assert pair.app.job(other).state == "done"
        connection.commit() if commits else connection.rollback()
    engine.dispose()
    pair.h.clock.millis += 1000
    assert (pair.finish().state, len(pair.entries())) == (("cancelled", 2) if commits else ("done", 40))


@pytest.mark.parametrize("place", range(2 * PART))
def test_one_item_can_be_cancelled_out_of_a_part(pair, place):
    name = pair.waiting()[place]
    number = pair.app.run(name).arguments["n"]
    pair.during_first(lambda: pair.app.cancel([name]))
    assert pair.finish().state == "done"
    assert (pair.entries(), pair.reports()) == ([n for n in NUMBERS if n != number], [(39, 0)])
    assert pair.counts() == {"done": 41, "cancelled": 1}


def test_an_upgrade_reaches_the_parts(pair):
    pair.h.edit('set: {n: "${n}"}', 'set: {n: "${n + 100}"}')
    pair.h.app.load()
    pair.during_first(lambda: pair.h.app.upgrade([pair.job]))
    pair.finish()
    assert len(entries := pair.entries()) == 40 and sum(n < 100 for n in entries) == 2


def test_failures_in_overlapping_parts_are_counted_and_numbered_in_turn(start):
    numbers = [-1 if n % 3 == 2 else n for n in NUMBERS]
    pair = Pair(start(APP), numbers)
    fault_points.after_run.append(once(pair.second.step))
    assert pair.finish().state == "failed"
    assert (pair.entries(), pair.reports()) == ([n for n in numbers if n >= 0], [(27, 13)])
    with pair.app.database.read() as unit:
        assert sorted(run.stop for run in unit.tx.queue.within(None, ["failed"])) == list(range(1, 14))


def test_what_the_items_schedule_is_shared_too_and_a_loop_stays_in_order(start):
    loop = """\
      - {schedule: hop, with: {n: "${n}", step: 1}, after: 1s}
  hop:
    parameters: {n: number, step: number}
    steps:
      - {create: Entry, set: {n: "${(n * 10) + step}"}}
      - {schedule: hop, with: {n: "${n}", step: "${step + 1}"}, only_when: step < 5}
"""
    pair = Pair(start(APP.replace(CREATE, loop)))
    pair.finish()
    pair.h.clock.millis += 1000
    pair.first.step()
    pair.second.step()
    assert pair.leased() == [PART, PART]
    pair.during_first(pair.second.step)
    assert (pair.finish().state, pair.reports()) == ("done", [(40, 0)])
    in_order = pair.h.eval("search for Entry's n")
    assert sorted(in_order, key=lambda n: n // 10) == [n * 10 + step for n in NUMBERS for step in range(1, 6)]


def test_items_may_start_lists_and_replace_each_other_s_runs(start):
    steps = """\
      - {schedule: leaf, for_each: "[1, 2]", with: {n: "${(n * 10) + this}"}}
      - {schedule: other, key: only, after: 1d}
  leaf:
    parameters: {n: number}
    steps:
"""
    h = start(APP.replace(CREATE, steps + CREATE))
    second = h.new_worker()
    job = h.schedule("all", numbers=NUMBERS)
    for _ in range(200):
        h.worker.step()
        second.step()
    assert (h.app.job(job).runs["waiting"], h.app.job(job).runs["cancelled"]) == (1, 39)
    h.work("1d")
    assert sorted(h.eval("search for Entry's n")) == [n * 10 + leaf for n in NUMBERS for leaf in (1, 2)]
    assert (h.app.job(job).progress, h.app.job(job).total, h.eval("search for Counter:count")) == (120, 120, 1)


def test_parts_that_together_leave_too_many_runs_waiting_hold_the_job(start, monkeypatch):
    pair = Pair(start(APP.replace(CREATE, "      - {schedule: other, after: 1d}\n" * 2)))
    monkeypatch.setattr(guards, "MOST_WAITING", 42 + 2 * PART - 1)
    pair.during_first(pair.second.step)
    assert (pair.finish().state, pair.counts()["waiting"]) == ("held", 42 + 2 * PART)


def test_another_job_need_not_wait_for_the_list(pair):
    other = pair.h.schedule("other")
    pair.first.step()
    pair.first.step()
    assert pair.app.job(other).state == "done"


@contextmanager
def locked(h, job):
    """Holds a root job's lock, as a worker does while it commits a part."""
    with h.app.database.pool.borrow(write=True) as (store, _), store.write(mode=Mode.SHORT) as tx:
        tx.locks.job(number_in(job, "job"))
        yield tx.journal


def test_an_idle_worker_queues_for_a_shared_list(pair):
    third = pair.h.new_worker()
    with ThreadPoolExecutor() as pool:
        with locked(pair.h, pair.job) as journal:
            third.step()
            assert third.is_busy
            joined = pool.submit(third.step)
            wait_until(lambda: journal.value("SELECT 1 FROM pg_locks WHERE NOT granted"))
        joined.result()
    assert sorted(pair.leased()) == [1, PART, PART]


@pytest.mark.parametrize("has_queued", [False, True], ids=["claims", "has queued for the list"])
@pytest.mark.parametrize("options", [{}, {"key": "a"}, {"priority": 5}], ids=["start", "job", "priority"])
def test_a_shared_list_is_not_kept_locked_during_another_jobs_run(pair, options, has_queued):
    def try_the_lock():
        with pair.app.database.pool.borrow(write=True) as (store, _), store.write(mode=Mode.SHORT) as tx:
            is_free.append(bool(tx.jobs.claim_among({number_in(pair.job, "job")})))

    third, is_free = pair.h.new_worker(), []
    if has_queued:
        with locked(pair.h, pair.job):
            third.step()
    others = [pair.app.schedule("other", **options).job, pair.app.schedule("other", key="b").job]
    pair.first.step()  # after which it is the other jobs' turn
    fault_points.after_run.append(try_the_lock)
    while any(pair.app.job(other).state != "done" for other in others):
        third.step()
    assert is_free and all(is_free)


def test_an_idle_worker_does_not_queue_again_for_a_list_that_stays_locked(pair):
    third = pair.h.new_worker()
    with locked(pair.h, pair.job):
        third.step()
        with suppress(Busy):  # unless it has time to try again
            third.step()
        for _ in range(2):
            third.step()
            assert not third.is_busy


def test_an_idle_worker_does_not_queue_for_a_list_that_is_not_shared(start):
    h = start(APP)
    other, job = h.new_worker(), h.schedule("item", ("n", NUMBERS))
    with locked(h, job):
        other.step()
        assert not (other.is_busy or other.is_idle)


@pytest.mark.parametrize(
    "change",
    [
        ("  item:\n", "  item:\n    budget: 1000\n"),
        ("  all:\n", "  all:\n    budget: 1000\n"),
        ("  item:\n", "  item:\n    concurrency: 1\n"),
        ("        for_each: numbers\n", "        for_each: numbers\n        interval: 1s\n"),
    ],
    ids=["budget", "budget above", "concurrency", "interval"],
)
def test_a_list_under_a_guard_goes_in_order(start, change):
    h = start(APP.replace(*change))
    workers, job = [h.worker, h.new_worker()], h.schedule("all", numbers=NUMBERS)
    while h.app.job(job).state == "active":
        h.clock.millis += 500
        for worker in workers:
            worker.step()
            with h.app.database.read() as unit:
                assert not unit.tx.queue.any_running()
    assert h.eval("search for Entry's n") == NUMBERS


def test_the_part_of_a_worker_that_leaves_goes_to_another(start):
    h = start(APP)
    h.schedule("all", numbers=NUMBERS)
    with (leaving := h.app.database.worker(h.app.caller, calls=1, in_threads=False)).present():
        for _ in range(3):
            leaving.step()
        with h.app.database.read() as unit:
            assert unit.tx.queue.any_running()
    h.work()
    assert (sorted(h.eval("search for Entry's n")), h.eval("search for Report's done")) == (NUMBERS, [40])


def test_the_part_of_a_worker_that_is_killed_goes_to_another(open_site):
    site, stop = open_site(APP), wrappers.Stop()
    job = site.schedule("item", ("n", tuple(map(float, NUMBERS))))
    killed = site.start("work", wrappers=[(wrappers.among_others,), (wrappers.stop_after_a_run, stop)])
    stop.wait()
    site.workers(1, wrappers=[(notice_deaths_at_once,)])
    wait_until(lambda: site.app.job(job).progress == 39)
    killed.kill()
    assert (site.ended(job).state, sorted(site.eval("search for Entry's n"))) == ("done", NUMBERS)


def test_a_list_whose_parts_keep_waiting_for_a_lock_is_no_longer_shared(pair):
    [known] = pair.first._sharing._lists.values()
    known.rest = BackOff(most_lost=0, first=1000, longest=1000)
    with pair.app.database.write(load=False), pytest.raises(Busy):
        pair.first.step()
    pair.first.step()
    assert pair.leased() == [PART]
    assert (pair.finish().state, pair.entries()) == ("done", NUMBERS)


def test_a_simulation_and_a_backup_have_the_parts_as_waiting_runs(pair, tmp_path, caplog):
    with Simulation(pair.app, pair.h.now) as simulation:
        simulation.run(pair.h.now)
        assert sorted(simulation.app.data.evaluate_as_json("search for Entry's n")) == NUMBERS
    back_up(pair.app.database, file := io.BytesIO())
    (folder := tmp_path / "restored").mkdir()
    (folder / "app.yaml").write_text(APP)
    with Engine(folder, environ={}, clock=pair.h.clock) as restored:
        restore(restored.database, io.BytesIO(file.getvalue()), "the file", resume=True)
        with restored.database.read() as unit:
            assert not unit.tx.queue.any_running()
    with Harness(folder, APP, {}) as h:
        h.work()
        assert sorted(h.eval("search for Entry's n")) == NUMBERS
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def test_a_list_in_a_queue_is_shared_and_its_items_start_runs_in_another(start):
    hop = "      - {schedule: other, only_when: n >= 10}\n"
    text = APP.replace("  item:\n", "  item:\n    queue: heavy\n").replace(CREATE, CREATE + hop)
    pair = Pair(start(text.replace("  other:\n", "  other:\n    priority: -1\n")))
    pair.during_first(pair.second.step)
    assert (pair.finish().state, pair.entries(), pair.reports()) == ("done", NUMBERS, [(40, 0)])
    assert pair.counts() == {"done": 72}


def test_a_key_does_not_replace_a_run_that_the_same_part_has_finished(start, monkeypatch):
    steps = """\
      - {schedule: hop, with: {n: "${n}"}, key: "k${n}", after: 1s}
  hop:
    parameters: {n: number}
    steps:
      - {schedule: other, key: "k${n - 1}", after: 1d}
"""
    pair = Pair(start(APP.replace(CREATE, steps + CREATE)))
    pair.finish()
    pair.h.clock.millis += 1000
    monkeypatch.setattr(bisection, "DATA_ERRORS", ())  # or smaller batches would hide a run that has ended twice
    pair.finish()
    counts = pair.counts()
    assert counts["done"] == 41 + len(pair.entries())
    assert len(pair.entries()) + counts.get("cancelled", 0) == 40


def test_what_overlapping_parts_detach_counts_toward_their_loop(start):
    hop = '      - {schedule: item, with: {n: "${n + 100}"}, detach: yes, after: 1d, only_when: n < 100}\n'
    pair = Pair(start(APP.replace(CREATE, CREATE + hop)))
    pair.during_first(pair.second.step)
    pair.finish()
    with pair.app.database.read() as unit:
        assert unit.job(number_in(pair.job, "job")).detached_waiting == 40


def test_a_deploy_moves_the_rest_of_a_list_to_another_queue(pair):
    pair.h.edit("  item:\n", "  item:\n    queue: heavy\n    priority: 3\n")
    pair.h.app.load()
    pair.during_first(lambda: pair.h.app.upgrade([pair.job]))
    assert (pair.finish().state, pair.entries(), pair.reports()) == ("done", NUMBERS, [(40, 0)])


def test_items_may_cancel_the_items_of_their_own_part_and_of_another(start):
    cancel = """      - {cancel: '"run-":append (n + 5)', only_when: n >= 2}\n"""
    pair = Pair(start(APP.replace(CREATE, CREATE + cancel)))
    pair.during_first(pair.second.step)
    assert pair.finish().state == "done"
    done, counts = len(pair.entries()), pair.counts()
    assert done == len(set(pair.entries())) < 40
    assert (counts, pair.reports()) == ({"done": done + 2, "cancelled": 40 - done}, [(done, 0)])
