"""Cases on the project's real database, as in production. test_django_live.py runs them in one process."""

# ruff: noqa: E402 (models can be imported only once Django is set up)
import asyncio
import logging
import os
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from datetime import UTC, datetime
from functools import partial

import django
import pytest

django.setup()

from asgiref.sync import async_to_sync, sync_to_async
from django.core.management import call_command
from django.db import IntegrityError, OperationalError, connection, transaction
from django.db.backends.signals import connection_created
from django.db.models import F, Value
from django.db.models.functions import MD5, ExtractHour, Floor
from django.test import AsyncClient, Client
from django.test.utils import CaptureQueriesContext
from shop import tasks
from shop.models import Account, Line, Order
from shop.tasks import Note, bodies, credit, credits, in_async_call, in_call, in_run

from treadle import JobError, TreadleError, batches, each
from treadle.django import app, borrowed
from treadle.testing import Sandbox

on_postgres = pytest.mark.skipif(connection.vendor != "postgresql", reason="PostgreSQL")
PATIENCE = 300


@pytest.fixture(scope="session", autouse=True)
def migrated():
    call_command("migrate", run_syncdb=True, verbosity=0)


@pytest.fixture(autouse=True)
def ada():
    app.engine.empty()
    Account.objects.all().delete()
    return Account.objects.create(name="ada")


def body(function):
    bodies[function.__name__] = bodies["body"] = function
    return function


def work():
    worker = app.engine.worker()
    worker.run(until=lambda: worker.is_idle)


def wait_until(condition):
    until = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < until
        time.sleep(0.01)


def errors():
    return [run.error for run in app.engine.runs(state="failed")]


def ask(sql, *values):
    with connection.cursor() as cursor:
        cursor.execute(sql, values or None)
        return cursor.fetchone()[0] if cursor.description else None


# Models as arguments


def test_a_row_is_read_when_the_function_runs(ada):
    order = Order.objects.create(account=ada)
    job = app.schedule(tasks.describe.given(order, Line.objects.create(order=order, number=7)))
    Account.objects.update(name="Ada")
    work()
    assert job.result == "Ada 7"
    assert app.run(tasks.rename.given(ada, "bo")).name == "bo"


def test_a_row_that_is_gone_fails_the_run_unless_it_may_be_none(ada):
    bo = Account.objects.create(name="bo")
    failing = [tasks.grant.given(bo), tasks.rename.given(bo, "x"), tasks.count.given([ada, bo])]
    jobs, lenient = app.schedule_many(failing), app.schedule(tasks.names.given(bo, [bo, ada, None]))
    key = bo.pk
    bo.delete()
    work()
    assert [job.state for job in jobs] == ["failed"] * 3
    assert all(f"There is no shop.Account with the key {key}." in error for error in errors())
    assert lenient.result == ["gone", "gone", "ada", "gone"]


def test_only_a_saved_instance_of_the_model_is_taken(ada):
    order = Order.objects.create(account=ada)
    for wrong, why in (Account(name="new"), "Save it first"), (ada.pk, "an instance of"), (order, "an instance of"):
        with pytest.raises(TreadleError, match=why):
            app.schedule(tasks.grant.given(wrong))
    with pytest.raises(TreadleError, match=r"an instance of shop\.Account"):
        app.schedule(tasks.grant.given(each(Order.objects.all())))


def test_a_queryset_gives_its_keys_in_one_query_and_in_its_order(ada):
    Account.objects.bulk_create(Account(name=f"n{number}") for number in range(3))
    with CaptureQueriesContext(connection) as queries:
        job = app.schedule(tasks.names.given(ada, Account.objects.order_by("-name")[:3]))
        app.schedule(tasks.grant.given(each(Account.objects.exclude(name="n1").prefetch_related("order_set"))))
        counted = app.schedule(tasks.count.given(batches(Account.objects.all(), 3)))
    assert len(queries) == 3 and not any("credits" in query["sql"] for query in queries)
    work()
    assert (job.result, counted.progress) == (["ada", "n2", "n1", "n0"], (4, 4))
    assert credits() == {"ada": 10, "n0": 10, "n1": 0, "n2": 10}


def test_a_long_list_of_rows_is_read_together():
    Account.objects.bulk_create(Account(name=f"n{number}") for number in range(1200))
    assert app.run(tasks.count.given(Account.objects.all())) == 1201


# The ORM in a transaction function


def test_a_failing_run_undoes_only_its_own_writes_and_hooks():
    hooks = []

    @body
    def write(run, item):
        Account.objects.create(name=f"n{item}")
        transaction.on_commit(lambda: hooks.append((item, Account.objects.filter(name=f"n{item}").exists())))
        if item == 1:
            raise ValueError("no")
        if item == 2:
            Account.objects.create(name="ada")
        if item == 3:
            with pytest.raises(IntegrityError):
                Account.objects.create(name="ada")
        if item == 4:
            transaction.set_rollback(True)
        if item == 5:  # refused only at the end, which makes the worker try the others again
            Order.objects.create(account_id=-1)

    app.schedule(in_run.given(item=each(range(8))))
    work()
    assert sorted(credits()) == ["ada", "n0", "n6", "n7"]
    assert hooks == [(0, True), (6, True), (7, True)]
    wanted = ["ValueError: no", "IntegrityError", "nothing of the run can be kept", "`set_rollback`", "foreign key"]
    assert [part.lower() in error.lower() for part, error in zip(wanted, errors(), strict=True)] == [True] * 5


def test_atomic_inside_undoes_all_that_the_run_did_in_it():
    hooks = []

    def do_all(run, name):
        Account.objects.create(name=name)
        run.create(Note, text=name)
        run.schedule(tasks.welcome.given(name))
        app.schedule(tasks.welcome.given(name))
        transaction.on_commit(lambda: hooks.append(name))

    @body
    def nested(run, item):
        do_all(run, "before")
        for account in Account.objects.order_by("pk").iterator(chunk_size=1):
            with pytest.raises(IntegrityError), transaction.atomic():
                with transaction.atomic():
                    do_all(run, "undone")
                Account.objects.create(name=account.name)
        with transaction.atomic():
            do_all(run, "after")
        return Account.objects.get_or_create(name="ada")[1]

    job = app.schedule(in_run.given())
    work()
    assert job.result == "False"
    assert credits() == {"ada": 0, "before": 2, "after": 2}
    assert [note.text for note in app.search(Note)] == hooks == ["before", "after"]
    assert len([job for job in app.engine.jobs() if job.workflow == "welcome"]) == 2


def test_a_function_used_inline_fails_alone():
    hooks = []

    @body
    def inner(run, item):
        credit("ada", 100)
        transaction.on_commit(lambda: hooks.append("inner"))
        Account.objects.create(name="ada")

    @body
    def outer(run, item):
        credit("ada", 1)
        with pytest.raises(TreadleError, match="IntegrityError"):
            run.use(tasks.in_parallel_run.given("inner"))
        run.use(tasks.grant.given(Account.objects.get()))
        transaction.on_commit(lambda: hooks.append("outer"))

    app.run(in_run.given())
    assert (credits(), hooks) == ({"ada": 11}, ["outer"])


def test_the_log_has_no_secret_of_a_hook_that_raises(caplog):
    def notify(token):
        raise ValueError(f"https://example.com/?token={token} is down")

    body(lambda run, item: transaction.on_commit(partial(notify, "hunter2")))
    app.run(in_run.given())
    (record,) = caplog.records
    assert str(record.exc_info[1]) == "https://example.com/?[hidden] is down"
    assert "hook of run-" in record.getMessage() and "hunter2" not in record.getMessage()


def test_a_hook_that_raises_is_logged_and_stops_nothing(caplog):
    @body
    def hooked(run, item):
        transaction.on_commit(lambda: 1 / 0)
        transaction.on_commit(lambda: credit("ada"))

    with caplog.at_level(logging.ERROR, "treadle"):
        app.run(in_run.given())
    assert credits() == {"ada": 10}
    assert [record.exc_info[0].__name__ for record in caplog.records] == ["ZeroDivisionError"]


def test_a_run_reads_and_writes_as_django_does():
    noon = datetime(2030, 6, 1, 12, tzinfo=UTC)

    def read():
        found = Account.objects.filter(credits__regex="^0$", details__plan="pro").annotate(
            hour=ExtractHour("seen"),
            md5=MD5(Value("a")),
            nothing=Floor(F("credits") + Value(None, Account.credits.field)),
        )
        zone = ask("SELECT CAST(seen AS TEXT) FROM shop_account")
        return [
            *found.values_list("seen", "details", "hour", "md5", "nothing"),
            zone,
            ask("SELECT seen FROM shop_account"),
        ]

    @body
    def write(run, item):
        Account.objects.update(seen=noon, details={"plan": "pro"})
        with pytest.raises(IntegrityError), transaction.atomic():
            Account.objects.create(name="ada")
        run.create(Note, text="between")
        run.search(Note)
        return read()

    assert app.run(in_run.given()) == repr(read())
    assert read()[0][:2] == (noon, {"plan": "pro"})


def test_a_run_has_what_connection_created_sets():
    is_sqlite = connection.vendor == "sqlite"

    def set_up(connection, **_):
        with connection.cursor() as cursor:
            cursor.execute("PRAGMA recursive_triggers = ON" if is_sqlite else "SET shop.tenant = '1'")

    @body
    def read(run, item):
        with pytest.raises(IntegrityError), transaction.atomic():
            Account.objects.create(name="ada")
        return int(ask("PRAGMA recursive_triggers" if is_sqlite else "SHOW shop.tenant"))

    connection_created.connect(set_up)
    try:
        assert app.run(in_run.given()) == "1"
    finally:
        connection_created.disconnect(set_up)


def test_a_run_cannot_end_its_transaction_or_leave_a_cursor_to_the_next():
    left = []

    @body
    def misuse(run, item):
        credit("ada")
        django.db.close_old_connections()
        if item == 0:
            left.append(rows := Account.objects.iterator(chunk_size=1))
            next(rows)
        elif item == 1:
            ask("COMMIT")
        elif item == 2:
            transaction.commit()
        else:
            left.clear()
            credit("ada")

    app.schedule(in_run.given(item=each(range(4))))
    work()
    assert credits() == {"ada": 30}
    assert "`COMMIT` cannot be sent" in errors()[0] and "TransactionManagementError" in errors()[1]


def test_a_wrapper_that_is_put_first_does_not_displace_the_runs_own():
    def watch(execute, *details):
        return execute(*details)

    def install(connection, **_):  # as monitoring libraries do, so that `execute_wrapper()` does not pop theirs
        if watch not in connection.execute_wrappers:
            connection.execute_wrappers.insert(0, watch)

    @body
    def misuse(run, item):
        install(connection)
        credit("ada")
        if item:
            ask("COMMIT")

    app.run(in_run.given(item=0))
    with pytest.raises(JobError, match="`COMMIT` cannot be sent"):
        app.run(in_run.given(item=1))
    assert credits() == {"ada": 10}


def test_a_function_without_a_query_does_not_take_the_connection():
    @body
    def idle(run, item):
        transaction.on_commit(lambda: None)
        return run._invocation.connection

    assert app.run(in_run.given()) == "None"


@on_postgres
@pytest.mark.parametrize("function", [in_run, tasks.in_parallel_run])
def test_a_run_steps_aside_from_a_locked_row_even_if_it_catches_the_error(function):
    hooks, tries = [], []

    @body
    def write(run, item):
        tries.append(item)
        transaction.on_commit(lambda: hooks.append(item))
        credit(f"n{item}", 1)
        with suppress(Exception), transaction.atomic() if item == 2 else nullcontext():
            credit("ada" if item in (1, 2) else "nobody")

    Account.objects.bulk_create(Account(name=f"n{item}") for item in range(4))
    job = app.schedule(function.given(item=each(range(4))))
    worker = app.worker()
    try:
        with transaction.atomic():
            Account.objects.select_for_update().get(name="ada")
            worker.start()
            wait_until(lambda: len(hooks) >= 2 and tries.count(1) > 1 and tries.count(2) > 1)
            assert sorted(hooks) == [0, 3]
        job.wait(PATIENCE)
    finally:
        worker.stop()
    assert (credits(), sorted(hooks)) == ({"ada": 20, "n0": 1, "n1": 1, "n2": 1, "n3": 1}, [0, 1, 2, 3])


@on_postgres
def test_parallel_functions_use_the_orm_side_by_side():
    is_inside, may_end = threading.Event(), threading.Event()

    @body
    def write(run, item):
        Account.objects.create(name=f"n{item}")
        if not item:
            is_inside.set()
            assert may_end.wait(PATIENCE)

    with ThreadPoolExecutor() as pool:
        first = pool.submit(app.run, tasks.in_parallel_run.given(item=0))
        try:
            assert is_inside.wait(PATIENCE)
            app.run(tasks.in_parallel_run.given(item=1))
            assert sorted(credits()) == ["ada", "n1"]
        finally:
            may_end.set()
        first.result()
    assert sorted(credits()) == ["ada", "n0", "n1"]


# Connections around calls


@on_postgres
@pytest.mark.parametrize("function", [in_call, in_async_call])
def test_thirty_open_calls_share_three_connections(function):
    all_open, processes = threading.Barrier(30, timeout=PATIENCE), set()

    def plain(item):
        processes.add(ask("SELECT pg_backend_pid()"))
        all_open.wait()
        with transaction.atomic():
            credit("ada", 1)
            processes.add(ask("SELECT pg_backend_pid()"))

    body(plain if function is in_call else sync_to_async(plain))
    app.run(function.given(item=each(range(30))))
    assert credits() == {"ada": 30}
    assert len(processes) <= 3


@on_postgres
def test_a_dropped_connection_fails_no_later_run(ada):
    body(lambda run, item: transaction.on_commit(lambda: credit("ada", 100)))
    with app.worker():
        for _ in range(2):
            for given in tasks.welcome.given("ada"), tasks.grant.given(ada), tasks.rename.given(ada, "ada"):
                app.schedule(given).wait(PATIENCE)
            ask(
                "SELECT count(pg_terminate_backend(pid, 60000)) FROM pg_stat_activity "
                "WHERE datname = current_database() AND pid <> pg_backend_pid() AND backend_type = 'client backend'"
            )
    app.run(in_run.given())
    assert credits() == {"ada": 122}


@on_postgres
def test_the_orm_can_follow_rows_that_are_on_their_way_and_its_locks_end_with_the_commit(monkeypatch):
    monkeypatch.setattr("treadle.store.backends.postgres.connection.PostgresConnection.worth_pushing", range(3, 200))

    @body
    def lock(run, item):
        run.create(Note, text=str(item))
        if item % 10 == 9:
            with transaction.atomic():
                ask("SELECT pg_advisory_lock(6)")
                credit("ada", 1)

    app.run(in_run.given(item=each(range(50))))
    assert (app.count(Note), credits(), ask("SELECT pg_try_advisory_xact_lock(6)")) == (50, {"ada": 5}, True)


@on_postgres
def test_what_a_call_leaves_on_its_session_lasts_to_its_end_and_no_longer():
    @body
    def lock(item):
        ask("SELECT pg_advisory_lock(5)")
        ask("SET statement_timeout = '77s'")
        if item:
            transaction.set_autocommit(False)
            credit("ada")
        return ask("SHOW statement_timeout")

    for item in (0, 1, 0, 1):  # more than there are connections
        assert app.run(in_call.given(item=item)) == "'77s'"
    body(lambda item: ask("SHOW statement_timeout"))
    assert (app.run(in_call.given()), credits()) == ("'0'", {"ada": 0})


@on_postgres
def test_a_call_can_go_on_after_its_own_connection_is_dropped():
    @body
    def drop(item):
        for block in (nullcontext, transaction.atomic) * 4:
            with pytest.raises(OperationalError), block(), block():
                ask("SELECT pg_terminate_backend(pg_backend_pid())")
            credit("ada", 1)

    app.run(in_call.given())
    assert credits() == {"ada": 8}


@on_postgres
def test_threads_that_outlive_their_calls_keep_no_place_in_the_pool():
    async def pin(item):
        await sync_to_async(ask, thread_sensitive=False, executor=threads[item])("SET statement_timeout = '77s'")

    threads = [ThreadPoolExecutor(1) for _ in range(5)]
    body(pin)
    app.run(in_async_call.given(item=each(range(5))))
    for thread in threads:
        assert thread.submit(ask, "SELECT 1").result() == 1
        assert thread.submit(ask, "SHOW statement_timeout").result() == "0"
        thread.shutdown()


def test_calls_have_transactions_hooks_and_cursors_as_a_view_has():
    def plain(item):
        with transaction.atomic():
            credit("ada")
            transaction.on_commit(lambda: credit("ada", 1))
            app.schedule(tasks.welcome.given("ada"))
        with transaction.atomic():
            credit("ada", 1000)
            app.schedule(tasks.welcome.given("ada"))
            transaction.set_rollback(True)
        return [Account.objects.get(pk=each.pk).name for each in Account.objects.iterator(chunk_size=1)]

    async def beside(item):
        [names, *_] = await asyncio.gather(sync_to_async(plain)(item), Account.objects.acount())
        return names

    for function, bodies["body"] in (in_call, plain), (in_async_call, beside):
        assert app.run(function.given()) == "['ada']"
    work()
    assert credits() == {"ada": 24}


def test_a_call_in_another_process_has_the_orm(ada):
    assert app.run(tasks.in_process.given(ada)) != os.getpid()
    assert credits() == {"ada": 10}


def test_a_call_that_raises_gives_its_connection_back():
    @body
    def fail(item):
        connection.cursor().execute("SELECT 1")
        Account.objects.create(name="ada")

    with pytest.raises(JobError, match="IntegrityError"):
        app.run(in_call.given(item=each(range(8))))
    assert app.run(tasks.welcome.given("ada")) == "Welcome, ada"


# Starts and cancels in atomic()


def states():
    """Returns the states of the jobs, as another thread sees them."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(lambda: [job.state for job in app.engine.jobs()]).result()


@pytest.mark.parametrize("options", [{}, {"key": "k"}, {"then": tasks.welcome.given("then")}], ids=str)
def test_a_start_shares_the_fate_of_its_block(options):
    with transaction.atomic():
        kept = app.schedule(tasks.welcome.given("ada"), **options)
        with pytest.raises(ZeroDivisionError), transaction.atomic():
            app.schedule_many([tasks.welcome.given("ada")] * 2)
            app.schedule(tasks.welcome.given("ada"), **options)
            raise ZeroDivisionError
        assert (kept.state, states()) == ("active", [])
    assert states() == ["active"]
    work()
    assert credits() == {"ada": 1}


def test_a_cancel_shares_the_fate_of_its_block():
    job = app.schedule(tasks.welcome.given("ada"), after="1h")
    for commits in (False, True):
        with transaction.atomic():
            job.cancel()
            assert (job.state, states()) == ("cancelled", ["active"])
            transaction.set_rollback(not commits)
    assert states() == ["cancelled"]


def test_a_start_joins_a_transaction_that_is_managed_by_hand():
    transaction.set_autocommit(False)
    try:
        for end in (transaction.rollback, transaction.commit):
            app.schedule(tasks.welcome.given("ada"))
            end()
    finally:
        transaction.set_autocommit(True)
    assert states() == ["active"]


def test_a_plain_start_is_one_statement_also_on_a_new_connection(monkeypatch):
    sent, run = [], borrowed.run_on_driver
    monkeypatch.setattr(borrowed, "run_on_driver", lambda raw, sql, values: sent.append(sql) or run(raw, sql, values))
    for _ in range(2):
        sent.clear()
        connection.close()
        with transaction.atomic():
            app.schedule(tasks.welcome.given("ada"))
    assert len(sent) == 1 and len(states()) == 2


def test_starts_join_an_atomic_request(monkeypatch, ada):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    client = Client(raise_request_exception=False)
    assert [client.get(f"/sign-up/{name}").status_code for name in ("refused", "bo")] == [500, 200]
    work()
    assert (states(), credits()) == (["done"], {"ada": 0, "bo": 1})


def test_an_async_start_joins_the_transaction_of_the_code_that_waits_for_it(ada):
    async def start():
        await (await app.schedule_async(tasks.welcome.given("ada"))).cancel_async()
        job = await app.schedule_async(tasks.grant.given(each(Account.objects.all())))
        return (await job.report_async()).state

    with transaction.atomic():
        assert async_to_sync(start)() == "active"
        transaction.set_rollback(True)
    assert states() == []
    assert asyncio.run(AsyncClient().get("/async/ada")).status_code == 200
    assert states() == ["active"]


def test_other_writes_do_not_wait_for_the_callers_own_transaction():
    job = app.schedule(tasks.welcome.given("ada"))
    with transaction.atomic():
        credit("ada")
        job.pause()
        app.create(Note, text="written")
        with pytest.raises(TreadleError, match=r"Use `app\.schedule`"):
            app.run(tasks.welcome.given("ada"))
    assert (states(), len(app.search(Note))) == (["paused"], 1)


@on_postgres
def test_a_start_that_spoils_the_transaction_has_django_roll_it_back():
    hooks = []
    with transaction.atomic():
        transaction.on_commit(lambda: hooks.append("ran"))
        ask("SET TRANSACTION READ ONLY")
        with pytest.raises(TreadleError, match="read-only"):
            app.schedule(tasks.welcome.given("ada"))
    assert hooks == []


def test_a_sandbox_keeps_off_the_real_database():
    with pytest.raises(TreadleError, match="test database"), Sandbox(app):
        pass
