import contextvars
import random
import threading
from datetime import timedelta

import pytest
import sqlalchemy as sa
from support.harness import START

from treadle.app.api.writer import ApiWriter, Call
from treadle.app.idempotency import IdempotencyKey
from treadle.engine.lifecycle.request import ForEach, StartRequest
from treadle.engine.worker.pruning import KEEP, keep_setting
from treadle.errors import RunFailure, TreadleError
from treadle.python.connections import connection_of
from treadle.store import Busy
from treadle.store.queue import pruning
from treadle.store.records import Job

APP = """
    types:
      Note: {n: number}
    workflows:
      note:
        parameters: {n: number}
        steps:
          - fail: Too big
            only_when: n > 900
          - create: Note
            set:
              n: ${n}
      once:
        parameters: {n: number}
        once_per: n
        steps:
          - create: Note
            set:
              n: ${n}
          - return:
              twice: ${n * 2}
      total:
        parameters: {numbers: list of number}
        steps:
          - fail: Not yet
            only_when: numbers:first item is 13
          - create: Note
            set:
              n: ${numbers:sum}
      echo:
        parameters: {numbers: list of number}
        steps:
          - return:
              numbers: ${numbers}
      hand_on:
        parameters: {numbers: list of number, days: number}
        steps:
          - schedule: total
            detach: yes
            at: current date/time + days:days
            with:
              numbers: ${numbers}
      nest:
        parameters: {numbers: list of number, other: list of number}
        steps:
          - schedule: total
            detach: yes
            after: 90d
            for_each: numbers
            with:
              numbers: ${if this > 0 then other else numbers}
      hop:
        parameters: {numbers: list of number}
        max_loops: none
        steps:
          - schedule: hop
            detach: yes
            after: 1s
            with:
              numbers: ${numbers}
      daily:
        parameters: {numbers: list of number}
        steps:
          - schedule: note
            for_each: numbers:items until# 2
            with:
              n: ${this}
          - schedule: daily
            after: 1d
            with:
              numbers: ${numbers:plus item(numbers:count + 1)}
      slowly:
        parameters: {numbers: list of number, extra: list of number}
        steps:
          - schedule: note
            for_each: numbers
            interval: 40d
            with:
              n: ${this}
            then:
              schedule: note
              with:
                n: ${job's done + extra:sum}
"""
LONG = list(range(1, 21))


def tidy(harness):
    """A whole round."""
    harness.worker.retention.step()
    assert harness.worker.retention.is_under_way
    while harness.worker.retention.is_under_way:
        harness.worker.retention.step()


def tidy_until(harness, stage):
    for _ in range(100):
        harness.worker.retention.step()
        with harness.app.database.read() as unit:
            if unit.tx.journal.value("SELECT stage FROM treadle_retention") == stage:
                return
    pytest.fail(f"The round never came to `{stage}`")


def count(harness, what):
    with harness.app.database.read() as unit:
        return unit.tx.journal.value(f"SELECT count(DISTINCT id) FROM treadle_{what}")


def jobs(harness):
    return [job.job for job in harness.app.jobs()]


def test_a_finished_job_goes_after_30_days_with_its_history_and_lists(start):
    harness = start(APP)
    old = harness.run("total", ("numbers", [LONG] * 60))
    cancelled = harness.schedule("note", None, {"after": timedelta(days=365)}, n=1)
    harness.app.cancel([cancelled])
    harness.work("29d")
    recent = harness.run("echo", numbers=LONG)
    tidy(harness)
    assert (jobs(harness), len(harness.runs()), count(harness, "list")) == ([old.job, cancelled, recent.job], 62, 61)
    harness.work("2d")
    tidy(harness)
    assert (jobs(harness), len(harness.runs()), count(harness, "list")) == ([recent.job], 1, 1)
    assert harness.app.job(recent.job).to_json()["result"] == {"numbers": LONG}
    assert harness.eval("search for Note:count") == 60


def test_a_failed_run_stays_with_its_list_and_version_and_its_job_keeps_its_counts(start):
    harness = start(APP)
    failed, partly = harness.run("total", numbers=[13, *LONG]), harness.run("note", ("n", [1, 2, 999]))
    harness.edit("Not yet", "Still not")
    harness.app.load()
    versions = count(harness, "version")
    harness.edit("first item is 13", "first item is 14")
    harness.app.load()
    harness.work("400d")
    tidy(harness)
    assert count(harness, "version") == versions  # only the one between has gone
    assert [harness.app.job(job.job) for job in (failed, partly)] == [failed, partly]
    assert [run.state for run in harness.runs()] == ["failed", "failed"]
    harness.app.retry([failed.job])
    harness.work()
    assert harness.eval("search for Note:last item's n") == 223
    harness.work("2d")
    tidy(harness)
    assert len(harness.runs(job=failed.job)) == 1  # its 30 days count from the retry


def test_an_endless_job_stays_the_same_size(start):
    harness = start(APP)
    job = harness.schedule("daily", numbers=LONG)
    sizes = []
    for _ in range(2):
        harness.work("35d")
        tidy(harness)
        sizes.append((len(harness.runs()), count(harness, "job"), count(harness, "list")))
    assert sizes == [(94, 32, 32)] * 2
    assert harness.app.job(job).runs["done"] == 71 * 3


def test_lists_outlive_the_job_that_made_them_while_a_run_or_a_list_refers_to_them(start):
    harness = start(APP)
    makers = {harness.run("hand_on", numbers=LONG, days=90).job, harness.run("nest", numbers=LONG, other=[2] * 30).job}
    for _ in range(3):
        harness.work("25d")
        tidy(harness)
    assert not makers & set(jobs(harness))
    harness.work("16d")
    assert sorted(harness.eval("search for Note's n")) == [60] * 20 + [210]
    for _ in range(2):
        harness.work("31d")
        tidy(harness)
    assert (count(harness, "list"), count(harness, "job")) == (0, 0)


def test_a_waiting_then_keeps_its_count_its_values_and_its_version(start):
    harness = start(APP)
    job = harness.run("slowly", numbers=[1, 2, 3, 4], extra=LONG).job
    harness.app.cancel([harness.runs("waiting")[0].run])
    harness.edit("job's done + extra:sum", "0")
    harness.app.load()
    harness.work("100d")
    tidy(harness)
    harness.work("21d")
    assert harness.app.job(job).state == "done"
    assert harness.eval("search for Note's n") == [1, 3, 4, 3 + 210]


def test_a_list_that_moves_between_any_two_batches_is_kept(start, monkeypatch):
    monkeypatch.setattr(pruning, "ROWS", 2)
    harness = start(APP, **{KEEP: "1ms"})
    for first in range(3):
        harness.schedule("hop", numbers=[first, *LONG])
    luck, rounds = random.Random(1), 0
    for _ in range(180):
        harness.worker.retention.step()
        rounds += not harness.worker.retention.is_under_way
        harness.work("1s" if luck.random() < 0.15 else "1ms")
    assert count(harness, "list") == 3
    assert rounds >= 2 and count(harness, "job") < 3 * (harness.now - START).seconds  # three were made each second


def test_a_run_spares_its_list_without_the_round_having_read_it(start):
    harness = start(APP)
    harness.schedule("hop", numbers=LONG)
    tidy_until(harness, "read runs")
    assert count(harness, "unneeded_list") == 1
    harness.work()
    assert count(harness, "unneeded_list") == 0


def test_a_list_that_a_program_passes_back_at_the_last_moment_is_kept(start):
    harness = start(APP)
    numbers = harness.run("echo", numbers=LONG).result["numbers"]
    harness.work("31d")
    tidy_until(harness, "delete lists")
    harness.app.schedule("total", {"numbers": numbers})
    tidy(harness)
    harness.work()
    assert harness.eval("search for Note's n") == [210]


@pytest.mark.parametrize("database", ["postgres"])
def test_the_fence_waits_for_a_writer_that_began_before_the_naming(start):
    harness = start(APP)
    writing, tried = threading.Event(), threading.Event()

    def write():
        harness.app.database.transact(lambda unit: (writing.set(), tried.wait(60)))

    writer = threading.Thread(target=write)
    writer.start()
    writing.wait(60)
    tidy(harness)
    tried.set()
    writer.join()
    with harness.app.database.read() as unit:
        assert unit.tx.journal.value("SELECT stage FROM treadle_retention") == "fence"


@pytest.mark.parametrize("database", ["postgres"])
def test_a_start_keeps_its_version_through_a_deploy_and_a_round_before_its_commit(start, environ):
    harness = start(APP)
    url = sa.make_url(environ["TREADLE_DATABASE_URL"]).set(drivername="postgresql+psycopg")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        harness.app.start(StartRequest("note", {"n": 1.0}), None, through=connection_of(connection))
        harness.edit("Too big", "Too large")
        harness.app.load()
        tidy(harness)
    harness.work()
    assert harness.eval("search for Note's n") == [1]


@pytest.mark.parametrize("database", ["postgres"])
def test_what_must_be_alone_waits_for_an_applications_open_transaction_with_a_list(start, environ):
    def begin_sole_write():
        with harness.app.database.pool.borrow(write=True) as (store, _), store.write(wait=0):
            pass  # as loading an app and a restore begin

    harness = start(APP)
    url = sa.make_url(environ["TREADLE_DATABASE_URL"]).set(drivername="postgresql+psycopg")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        harness.app.start(
            StartRequest("note", {}, for_each=ForEach(("n",), (1.0,))), None, through=connection_of(connection)
        )
        with pytest.raises(Busy):
            contextvars.Context().run(begin_sole_write)  # as another caller, who may wait
    harness.edit("Too big", "Too large")
    harness.app.load()
    tidy(harness)
    harness.work()
    assert harness.eval("search for Note's n") == [1]


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_whole_line_of_a_job_that_stays_is_kept_whatever_the_order_of_its_ids(start):
    harness = start(APP)
    with harness.app.database.write(load=False) as unit:
        for number, parent in [(3, None), (2, 3), (1, 2), (4, 1)]:
            unit.tx.jobs.save(Job(number, 3, parent, "once", None, 0, None, ended=1))
        unit.tx.once.claim("once", "1", 4, 1)
    tidy(harness)
    assert count(harness, "job") == 4


def test_a_list_that_has_gone_is_refused_and_not_passed_on(start):
    harness = start(APP)
    numbers = harness.run("echo", numbers=LONG).result["numbers"]
    harness.work("31d")
    tidy(harness)
    with pytest.raises(RunFailure, match="no longer stored"):
        harness.app.schedule("total", {"numbers": numbers})


def test_a_version_that_comes_back_during_a_round_is_kept(start):
    harness = start(APP)
    harness.edit("Too big", "Too large")
    harness.app.load()
    tidy_until(harness, "read runs")
    with harness.app.database.read() as unit:
        assert unit.tx.journal.value("SELECT count(*) FROM treadle_version WHERE unneeded") == 1
    harness.edit("Too large", "Too big")
    run = harness.app.schedule("note", {"n": 1.0}, after=timedelta(days=1)).run
    tidy(harness)
    harness.edit("Too big", "Too much")
    harness.app.load()
    harness.work("1d")
    assert harness.app.run(run).state == "done"


def test_a_once_per_value_stays_taken_and_an_idempotency_key_does_not(start):
    harness = start(APP)
    call = Call(StartRequest("note", {"n": 1.0}), IdempotencyKey.of("key", "", "note", None))

    def send():
        return harness.app.database.transact(lambda unit: ApiWriter(unit).schedule(call))

    first = harness.run("once", n=21)
    assert (send().repeat, send().repeat) == (False, True)
    harness.work("31d")
    tidy(harness)
    assert harness.runs() == []
    assert harness.run("once", n=21) == first
    assert not send().repeat


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_worker_tidies_by_itself_unless_history_is_kept_for_ever(treadle, monkeypatch):
    treadle("run", "fill", "left=3")
    for keep, left in [("forever", 3), ("1ms", 0)]:
        monkeypatch.setenv(KEEP, keep)
        treadle("work", "--until-idle")
        assert len(treadle.json("runs")) == left


@pytest.mark.parametrize("text", ["30", "0", "6m", "a month", "-1d"])
def test_an_unclear_length_is_refused(text):
    with pytest.raises(TreadleError, match=KEEP):
        keep_setting({KEEP: text})
