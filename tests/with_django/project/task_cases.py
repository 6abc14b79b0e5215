"""Django's tasks on a real database, in one process. test_django_tasks.py runs this."""

# ruff: noqa: E402 (models can be imported only once Django is set up)
import asyncio
import sys
from contextlib import nullcontext
from datetime import UTC, datetime, timedelta
from pathlib import Path

import django
import pytest

django.setup()

from django.core.management import call_command
from django.db import connection, transaction
from django.test import override_settings
from mail import tasks
from mail.framework import TaskResultDoesNotExist, default_task_backend, signals

from treadle import JobError
from treadle.django import Backend, TaskCancelled, TaskHeld, app

call_command("migrate", run_syncdb=True)


@pytest.fixture(autouse=True)
def _nothing_seen():
    tasks.seen.clear()


def work(*words):
    call_command("treadle", "work", "--until-idle", *words)


def finished(result):
    work()
    result.refresh()
    return result


def test_values_come_back_as_they_went():
    args = ["", None, 2**70, 0.1, "é\0\ud800${x}", list(range(5000)), "x" * 100_000, {"a": {"b": []}}]
    result = tasks.echo.enqueue(*args, task=(1, 2))
    assert (result.status, result.attempts, result.args) == ("READY", 0, args)
    work()
    result = tasks.echo.get_result(result.id)
    assert (result.args, result.kwargs) == (args, {"task": [1, 2]})
    assert result.return_value == [args, {"task": [1, 2]}]
    assert result.enqueued_at <= result.started_at <= result.finished_at
    assert (result.attempts, result.errors, app.job(result.id).report().workflow) == (1, [], "mail.tasks.echo")


def test_a_task_gets_its_arguments_as_they_were_when_it_was_enqueued():
    items = [b"a", (1,)]
    result = tasks.echo.enqueue(items, named=items)
    items.clear()
    assert (result.args, result.kwargs) == ([["a", [1]]], {"named": ["a", [1]]})
    assert result.enqueued_at.tzinfo and (result.started_at, result.finished_at) == (None, None)
    assert finished(result).return_value == [[["a", [1]]], {"named": ["a", [1]]}]
    assert finished(tasks.echo.enqueue()).return_value == [[], {}]


def test_what_is_not_json_is_refused_or_fails():
    with pytest.raises(TypeError):
        tasks.echo.enqueue(object())
    [error] = finished(tasks.give_a_set.enqueue()).errors
    assert error.exception_class is TypeError


def test_context_and_using():
    own, other = tasks.describe.enqueue("a"), tasks.describe.using(queue_name="default", priority=-3).enqueue("b")
    work("--queues", "default")
    assert tasks.describe.get_result(own.id).status == "READY"
    assert finished(own).return_value == [own.id, "RUNNING", ["a"], 1, "mail", 5]
    other = tasks.describe.get_result(other.id)
    assert other.return_value == [other.id, "RUNNING", ["b"], 1, "default", -3]
    assert (other.task.priority, app.job(other.id).report().priority) == (-3, -3)


def test_a_higher_priority_goes_first():
    for priority in (-1, 0, 7):
        tasks.echo.using(priority=priority).enqueue(priority)
    work("--calls", "1")
    assert tasks.seen == [(7,), (0,), (-1,)]


def test_a_deferred_task_waits_and_can_be_cancelled():
    tomorrow = datetime.now(UTC) + timedelta(days=1)
    result = finished(tasks.echo.using(run_after=tomorrow).enqueue())
    assert (result.status, tasks.echo.get_result(result.id).task.run_after) == ("READY", tomorrow)
    app.job(result.id).cancel()
    result.refresh()
    assert (result.status, result.attempts, result.errors[0].exception_class) == ("FAILED", 0, TaskCancelled)


@override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
def test_dates_without_a_zone():
    result = tasks.echo.using(run_after=datetime(2100, 1, 1, 9)).enqueue()  # noqa: DTZ001
    assert app.job(result.id).report().next_due == datetime(2100, 1, 1, tzinfo=UTC)
    assert tasks.echo.get_result(result.id).enqueued_at.tzinfo is None


def test_a_task_that_raises_fails_until_a_person_retries_it():
    result = finished(tasks.bounce.enqueue(1))
    assert (result.status, result.attempts, app.job(result.id).state) == ("FAILED", 1, "failed")
    [error] = result.errors
    assert error.exception_class is tasks.Bounced
    assert error.traceback.startswith("Traceback") and "in bounce" in error.traceback
    assert result.started_at <= result.finished_at
    app.job(result.id).retry()
    finished(result)
    assert (result.return_value, result.attempts, result.errors) == (2, 2, [error])


def test_a_time_out_holds_it():
    result = finished(tasks.hang.enqueue())
    [error] = result.errors
    assert (result.status, result.attempts, error.exception_class) == ("FAILED", 1, TaskHeld)
    assert "timeout" in error.traceback
    app.job(result.id).cancel()


def test_async_tasks_and_callers():
    result = asyncio.run(tasks.register.aenqueue("ada"))
    work()
    assert asyncio.run(tasks.register.aget_result(result.id)).return_value == "ada"


def test_signals_and_a_receiver_that_raises():
    heard = {}

    def hear(sender, signal, task_result, **_):
        heard.setdefault(task_result.id, []).append((sender, signal, task_result.status, len(task_result.errors)))
        assert signal is signals.task_enqueued

    enqueued, started, ended = all_three = signals.task_enqueued, signals.task_started, signals.task_finished
    for signal in all_three:
        signal.connect(hear)
    try:
        good, bad, awaited = tasks.echo.enqueue(), tasks.bounce.enqueue(1), tasks.register.enqueue("bo")
        assert finished(good).status == "SUCCESSFUL"
    finally:
        for signal in all_three:
            signal.disconnect(hear)
    begun = [(Backend, enqueued, "READY", 0), (Backend, started, "RUNNING", 0)]
    assert heard[good.id] == heard[awaited.id] == [*begun, (Backend, ended, "SUCCESSFUL", 0)]
    assert heard[bad.id] == [*begun, (Backend, ended, "FAILED", 1)]


def test_enqueue_joins_a_block_or_a_run():
    with transaction.atomic():
        result = tasks.echo.enqueue("undone")
        assert tasks.echo.get_result(result.id).status == "READY"
        transaction.set_rollback(True)
    with pytest.raises(TaskResultDoesNotExist):
        result.refresh()
    for fails in (True, False):
        app.schedule(tasks.enqueue_in_run.given(fails))
    work()
    assert tasks.seen == [(False,)]


def test_a_plain_enqueue_is_one_statement(monkeypatch):
    from treadle.django import host

    sent, send = [], host.send
    monkeypatch.setattr(host, "send", lambda *arguments: sent.append(arguments[1]) or send(*arguments))
    for _ in range(2):  # the first checks the connection
        with transaction.atomic():
            connection.cursor().execute("UPDATE shop_account SET credits = 0")
            sent.clear()
            tasks.echo.enqueue()
    assert len(sent) == 1, sent
    work()


def test_a_task_enqueues_itself():
    finished(tasks.count_down.enqueue(15))
    assert tasks.seen == list(range(15, -1, -1))


def test_unknown_ids():
    other = app.schedule(tasks.enqueue_in_run.given(False))
    for id in ("", "x", "job-999999999", "job-" + "9" * 30, 7, None, other.id, other.run):
        with pytest.raises(TaskResultDoesNotExist):
            default_task_backend.get_result(id)
    work()


def test_tasks_outside_tasks_py_are_imported_by_a_signed_name():
    from mail import elsewhere

    results = elsewhere.double.enqueue(4), elsewhere.halve.enqueue(4)
    assert app.job(results[0].id).report().queue == "mail"
    del sys.modules["mail.elsewhere"]
    assert [finished(result).return_value for result in results] == [8, 2]


@pytest.mark.parametrize("name", ["mail.trap.run", "mail.trap.run:signature", ""])
def test_a_row_cannot_name_what_to_import(name):
    Path("mail/trap.py").write_text("def run(): pass")
    job = app.schedule(app.workflow("django_task").given(task=name, args="[]", kwargs="{}", enqueued="[]"))
    result = finished(default_task_backend.get_result(job.id))
    assert result.status == "FAILED" and "SECRET_KEY" in result.errors[0].traceback
    assert "mail.trap" not in sys.modules


def test_a_task_finds_nothing_that_the_last_one_in_its_thread_left(monkeypatch):
    monkeypatch.setattr("treadle.python.runtime.threads.IDLE_FOR", 600)
    with app.worker():
        for fails in False, False, False, True, False:
            with pytest.raises(JobError) if fails else nullcontext():
                app.job(tasks.leave_state.enqueue(fails).id).wait(60)
        app.job(tasks.note_thread.enqueue().id).wait(60)
    threads, zones, tenants = zip(*tasks.seen[:5], strict=True)
    assert len(set(threads[:4])) < 4 and threads[4] is not threads[3]
    assert "Asia/Tokyo" not in zones and not any(tenants)
    assert not tasks.Account.objects.filter(name="never committed").exists()
    assert tasks.seen[-1][0] not in threads


def test_the_map_has_an_arrow_for_each_enqueue():
    links = app.engine.links()
    assert links["enqueue_in_run"] == {"mail.tasks.echo": ""}
    assert links["mail.tasks.count_down"] == {"mail.tasks.count_down": ""}
    assert links["mail.tasks.hand_on"] == {"mail.tasks.echo": "", "mail.tasks.register": ""}
