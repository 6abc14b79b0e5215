"""What one function does to the connection, to an ORM session or to context variables harms no other run."""

import decimal
from contextlib import suppress
from contextvars import ContextVar

import pytest
import sqlalchemy as sa
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column, sessionmaker

from treadle import Fail, JobError, Run, Thing, each, fault_points
from treadle.engine.worker import batch
from treadle.store.backends.postgres.connection import PostgresConnection
from treadle.store.backends.postgres.pipeline import Pipeline

POSTGRES, SQLITE = "postgres", "sqlite"

tenant = ContextVar("tenant", default="nobody")


class Base(DeclarativeBase):
    pass


class Account(Base):
    __tablename__ = "account"
    id: Mapped[int] = mapped_column(primary_key=True, autoincrement=False)
    name: Mapped[str] = mapped_column(default="old")


@pytest.fixture
def sql(url):
    """Runs statements on a connection of its own, and returns the last one's rows."""
    driver = "sqlite" if url.startswith("sqlite") else "postgresql+psycopg"
    engine = sa.create_engine(sa.make_url(url).set(drivername=driver), poolclass=sa.NullPool)
    Base.metadata.create_all(engine)

    def run(*statements):
        with engine.begin() as connection:
            *_, result = [connection.execute(sa.text(statement)) for statement in statements]
            return result.all() if result.returns_rows else None

    return run


@pytest.fixture
def app(new_app, url):
    return new_app(database_url=url)


@pytest.fixture
def note(app):
    @app.type
    class Note(Thing):
        text: str

    return Note


@pytest.fixture
def execute(app, note):
    @app.transaction
    def execute(run: Run, statements: str) -> str:
        """Uses `run` between the statements, and returns the last one's value."""
        connection = run.connection
        for statement in statements.split("; "):
            result = connection.execute(sa.text(statement))
            value = result.scalar() if result.returns_rows else None
            run.create(note, text=str(run.count(note)))
        return str(value)

    return execute


def outcomes(app, box, givens):
    """Runs them in one slice, and returns each one's result or error."""
    jobs = [app.schedule(given) for given in givens]
    box.work()
    return [job.result if job.state == "done" else next(app.engine.runs(job=job.id)).error for job in jobs]


# What the database refuses


@pytest.mark.parametrize("database", [SQLITE])
def test_sqlite_deletes_no_row_by_a_foreign_key(app, sandbox, sql, execute):
    sql("CREATE TABLE child (parent int REFERENCES account ON DELETE CASCADE)")
    sql("INSERT INTO account VALUES (1, '')", "INSERT INTO child VALUES (1)")
    sandbox().run(execute.given("DELETE FROM account"))
    assert sql("SELECT parent FROM child") == [(1,)]


@pytest.mark.parametrize("database", [POSTGRES])
def test_a_row_that_is_refused_while_later_runs_go_on_fails_its_run_alone(app, sandbox, sql, note, monkeypatch):
    @app.transaction
    def add(run: Run, text: str) -> None:
        run.create(note, text=text)

    box, texts, pushes, push = sandbox(), ["BAD" if n == 20 else str(n) for n in range(300)], [], Pipeline.push
    monkeypatch.setattr(batch, "SECONDS", 60)
    monkeypatch.setattr(Pipeline, "push", lambda pipeline: pushes.append(push(pipeline)))
    sql("ALTER TABLE treadle_thing_note ADD CONSTRAINT no_bad CHECK (text <> 'BAD')")
    app.schedule(add.given(each(texts)))
    box.work()
    assert [(run.arguments["text"], "no_bad" in run.error) for run in box.runs("failed")] == [("BAD", True)]
    assert [each.text for each in app.search(note)] == [text for text in texts if text != "BAD"]
    assert pushes


@pytest.mark.parametrize("database", [POSTGRES])
def test_a_broken_deferred_foreign_key_fails_its_run_alone(app, sandbox, sql, execute, note):
    sql("CREATE TABLE child (parent int REFERENCES account DEFERRABLE INITIALLY DEFERRED)")
    good = "INSERT INTO child VALUES ({0}); INSERT INTO account VALUES ({0}, '')"
    statements = ["INSERT INTO child VALUES (999)" if n in (7, 8, 30) else good.format(n) for n in range(40)]
    box = sandbox()
    job = app.schedule(execute.given(each(statements)))
    box.work()
    assert [run.arguments["statements"] for run in box.runs("failed")] == [statements[7]] * 3
    assert all("foreign key" in run.error.lower() for run in box.runs("failed"))
    assert (sql("SELECT count(*) FROM child"), app.count(note)) == ([(37,)], 74)
    sql("INSERT INTO account VALUES (999, '')")
    job.retry()
    box.work()
    assert job.state == "done"


def test_a_trigger_that_refuses_a_thing_fails_the_run_that_wrote_it(app, sandbox, sql, note, database):
    @app.transaction
    def write(run: Run, text: str) -> int:
        before = run.count(note)  # which sends the writes of the run before
        run.create(note, text=text)
        return before

    box = sandbox()
    when = "CREATE TRIGGER no BEFORE INSERT ON treadle_thing_note FOR EACH ROW WHEN (new.text = 'bad')"
    if database == SQLITE:
        sql(f"{when} BEGIN SELECT RAISE(ROLLBACK, 'Not that'); END")
    else:
        body = "BEGIN RAISE 'Not that' USING ERRCODE = '22003'; END"
        sql(f"CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $${body}$$", f"{when} EXECUTE FUNCTION no()")
    first, second, third = outcomes(app, box, map(write.given, ["a", "bad", "b"]))
    assert (first, third) == (0, 1)
    assert "cannot be stored: Not that." in second


@pytest.mark.parametrize("database", [POSTGRES])
def test_a_row_that_is_too_big_fails_its_run_alone(app, sandbox):
    class Wide(Thing): ...

    @app.transaction
    def fill(run: Run, count: int) -> None:
        run.create(Wide, **{f"f{n}": "a value of 22 letters." for n in range(count)})

    box = sandbox(yaml="types:\n  Wide:\n" + "".join(f"    f{n}: text\n" for n in range(400)))
    first, second, third = outcomes(app, box, map(fill.given, [1, 400, 2]))
    assert (first, third, app.count(Wide)) == (None, None, 2)
    assert "row is too big" in second


@pytest.mark.parametrize(("safe", "state"), [(True, "failed"), (False, "held")])
def test_an_answer_that_cannot_be_stored_stops_its_run_alone(app, sandbox, sql, database, safe, state):
    @app.call(safe_to_repeat=safe)
    def shout(text: str) -> str:
        return text.upper()

    box = sandbox()
    for table, column in ("treadle_queue", "checkpoint"), ("treadle_job", "result"):
        if database == SQLITE:
            when = f"BEFORE INSERT ON {table} WHEN new.{column} GLOB '*BAD*'"
            sql(f"CREATE TRIGGER no_{column} {when} BEGIN SELECT RAISE(ABORT, 'no_bad'); END")
        else:
            sql(f"ALTER TABLE {table} ADD CONSTRAINT no_bad CHECK ({column} NOT LIKE '%BAD%')")
    first, second, third = outcomes(app, box, map(shout.given, ["a", "bad", "b"]))
    assert (first, third, len(box.runs(state))) == ("A", "B", 1)
    assert "no_bad" in second


# What a function sets


@pytest.mark.parametrize("fails", [False, True])
@pytest.mark.parametrize(
    ("database", "setting", "reading"),
    [
        (POSTGRES, "SET LOCAL app.tenant = 'acme'", "SELECT coalesce(current_setting('app.tenant', true), '')"),
        (
            POSTGRES,
            "SELECT set_config('app' || '.x', 'a', false)",
            "SELECT coalesce(current_setting('app.x', true), '')",
        ),
        (POSTGRES, "SET LOCAL search_path TO nowhere", "SHOW search_path"),
        (POSTGRES, "DO $$BEGIN SET search_path TO nowhere;END$$", "SHOW search_path"),
        (POSTGRES, "SET ROLE pg_monitor", "SELECT current_user"),
        (POSTGRES, "SET SESSION AUTHORIZATION pg_monitor; SET ROLE pg_read_all_stats", "SELECT current_user"),
        (POSTGRES, "SET TIME ZONE 'Asia/Tokyo'", "SHOW TimeZone"),
        (POSTGRES, "SET work_mem = '77MB'", "SHOW work_mem"),
        (POSTGRES, "RESET ALL", "SELECT current_setting('lock_timeout') || current_setting('application_name')"),
        (POSTGRES, "CREATE TEMP TABLE scratch (n int)", "SELECT to_regclass('scratch')"),
        (POSTGRES, "PREPARE one AS SELECT 1", "SELECT count(*) FROM pg_prepared_statements WHERE from_sql"),
        (SQLITE, "PRAGMA query_only = ON", "PRAGMA query_only"),
        (SQLITE, "/* why */ pragma Case_Sensitive_Like(1)", "SELECT 'a' LIKE 'A'"),
        (SQLITE, "PRAGMA defer_foreign_keys = ON", "PRAGMA defer_foreign_keys"),
        (SQLITE, "CREATE TEMP TABLE scratch (n int UNIQUE)", "SELECT count(*) FROM temp.sqlite_master"),
        (SQLITE, "ATTACH '' AS more", "SELECT count(*) FROM pragma_database_list WHERE name = 'more'"),
    ],
)
def test_a_setting_holds_for_its_run_and_no_other(app, sandbox, sql, execute, setting, reading, fails):
    sets = execute.given(f"{setting}; {'SELECT nonsense' if fails else reading}")
    before, first, between, second, after = outcomes(
        app, sandbox(), [execute.given(reading), sets] * 2 + [execute.given(reading)]
    )
    assert before == between == after != first
    assert first == second
    assert ("nonsense" in first) if fails else not first.startswith(("Step", "What"))


@pytest.mark.parametrize("ending", ["commit", "failed run", "rollback"])
@pytest.mark.parametrize("database", [POSTGRES])
def test_a_sessions_advisory_lock_lasts_until_the_runs_transaction_ends(
    app, sandbox, sql, execute, monkeypatch, ending
):
    box, seen = sandbox(), []

    def others_see():
        return sql("SELECT pg_try_advisory_xact_lock(7), count(*) FROM account")[0]

    def before_the_commit():
        seen.append(others_see())
        if ending == "rollback":
            raise KeyboardInterrupt

    monkeypatch.setattr(fault_points, "after_run", [before_the_commit])
    last = "SELECT nonsense" if ending == "failed run" else "SELECT 1"
    app.schedule(execute.given(f"SELECT pg_advisory_lock(7); INSERT INTO account VALUES (1, ''); {last}"))
    with suppress(KeyboardInterrupt):
        box.work()
    assert (seen, others_see()) == ([(False, 0)], (True, ending == "commit"))


@pytest.mark.parametrize("database", [POSTGRES])
@pytest.mark.parametrize("is_pooled", [False, True], ids=["direct", "pooled"])
def test_a_run_can_use_the_connection_while_earlier_rows_are_on_their_way(
    new_app, environ, url, sql, request, monkeypatch, is_pooled
):
    if is_pooled:
        environ["TREADLE_DATABASE_URL"] = request.getfixturevalue("open_pooler")(url, "transaction", 2, "").url
    app, pushed, used, push = new_app(), [], [], Pipeline.push
    monkeypatch.setattr(Pipeline, "push", lambda pipeline: pushed.append(pipeline) or push(pipeline))
    monkeypatch.setattr(PostgresConnection, "worth_pushing", range(5, 200))

    @app.type
    class Note(Thing):
        n: int

    @app.transaction
    def add(run: Run, n: int) -> None:
        run.create(Note, n=n)
        if n % 10 == 9:
            used.append(bool(pushed and pushed[-1].waiting))
            run.connection.exec_driver_sql(f"SELECT pg_advisory_lock({n}); INSERT INTO account VALUES ({n}, '')")
        if n % 20 in (8, 19):
            raise Fail("No.")

    with pytest.raises(JobError):
        app.run(add.given(each(range(100))))
    assert any(used)
    assert sorted(note.n for note in app.search(Note)) == [n for n in range(100) if n % 20 not in (8, 19)]
    assert sql("SELECT array_agg(id ORDER BY id) FROM account") == [([*range(9, 100, 20)],)]
    assert sql("SELECT bool_and(pg_try_advisory_xact_lock(n)) FROM generate_series(0, 99) n") == [(True,)]


def test_a_connection_that_is_kept_or_closed_ends_with_its_run(app, sandbox):
    kept = []

    @app.transaction
    def use(run: Run, how: str) -> str:
        if how == "the last run's":
            kept[-1].execute(sa.text("SELECT 1"))
        kept.append(run.connection)
        options = dict(run.connection.get_execution_options())
        run.connection.execution_options(tenant=how).execute(sa.text("SELECT 1"))
        if how == "close":
            run.connection.close()
        return str(options)

    ways = ["keep", "keep", "the last run's", "close", "keep"]
    first, second, stale, closed, last = outcomes(app, sandbox(), map(use.given, ways))
    assert first == second == last == "{}"
    assert "This Connection is closed" in stale
    assert "connection was rolled back" in closed


@pytest.mark.parametrize("database", [POSTGRES])
def test_treadles_own_statements_do_not_see_a_functions_tenant(app, sandbox, sql, execute):
    box = sandbox()
    sql("ALTER TABLE treadle_thing_note ADD CHECK (current_setting('app.tenant', true) IS DISTINCT FROM 'acme')")
    assert box.run(execute.given("SET LOCAL app.tenant = 'acme'; SELECT 1; SHOW app.tenant")) == "acme"


@pytest.mark.parametrize("database", [POSTGRES])
def test_each_run_finds_constraints_in_their_declared_modes(app, sandbox, sql, execute):
    sql(
        "CREATE TABLE late (parent int REFERENCES account DEFERRABLE INITIALLY DEFERRED)",
        "CREATE TABLE early (parent int REFERENCES account DEFERRABLE)",
    )
    child_first = "INSERT INTO {0} VALUES ({1}); INSERT INTO account VALUES ({1}, '')".format
    statements = [
        "SET CONSTRAINTS ALL IMMEDIATE",
        child_first("late", 1),
        f"SET CONSTRAINTS ALL DEFERRED; {child_first('early', 2)}",
        child_first("early", 3),
    ]
    *done, failed = outcomes(app, sandbox(), map(execute.given, statements))
    assert done == ["None"] * 3
    assert "early_parent_fkey" in failed


@pytest.mark.parametrize("database", [SQLITE])
def test_no_context_variable_reaches_another_run(app, sandbox):
    def swap():
        seen = f"{tenant.get()} {decimal.getcontext().prec}"
        tenant.set("acme")
        decimal.getcontext().prec = 3
        return seen

    @app.transaction
    def inside(run: Run) -> str:
        return swap()

    @app.call
    def plain() -> str:
        return swap()

    @app.call
    async def awaited() -> str:
        return swap()

    assert outcomes(app, sandbox(), [each.given() for each in (inside, plain, awaited) * 2]) == ["nobody 28"] * 6
    assert tenant.get() == "nobody"


def test_a_result_that_is_left_half_read_ends_with_its_run(app, sandbox, sql):
    kept = []

    @app.transaction
    def work(run: Run, n: int) -> None:
        connection = run.connection
        connection.execute(sa.text("CREATE TEMP TABLE scratch AS SELECT 1 AS n UNION SELECT 2 UNION SELECT 3"))
        kept.append(connection.execute(sa.text("SELECT n FROM scratch")))
        kept.append(connection.execute(sa.text(f"INSERT INTO account SELECT n + {n}, '' FROM scratch RETURNING id")))

    assert outcomes(app, sandbox(), map(work.given, [10, 20])) == [None, None]
    assert sql("SELECT count(*) FROM account") == [(6,)]


# ORM sessions


def added(connection):
    with Session(connection) as session:
        session.add(Account(id=2))


def never_closed(connection):
    Session(connection).add(Account(id=2))


def from_a_factory(connection):
    with sessionmaker(binds={Account: connection})() as session:
        session.add(Account(id=2))


def flushed_in_a_savepoint(connection):
    with Session(connection, join_transaction_mode="create_savepoint") as session:
        session.add(account := Account(id=2))
        session.flush()
    assert account.id == 2


def added_after_a_commit(connection):
    with Session(connection) as session:
        session.get(Account, 1)
        session.commit()
        session.add(Account(id=2))


def changed(connection):
    with Session(connection) as session:
        session.get(Account, 1).name = "new"


def deleted(connection):
    session = Session(connection)
    session.delete(session.get(Account, 1))
    session.close()


def rolled_back(connection):
    with Session(connection) as session:
        session.add(Account(id=2))
        session.rollback()


def left_by_an_exception(connection):
    with suppress(KeyError), Session(connection) as session:
        session.add(Account(id=2))
        raise KeyError


def test_what_is_left_in_a_session_is_written(app, sandbox, sql):
    old, both = [(1, "old")], [(1, "old"), (2, "old")]
    cases = dict.fromkeys([added, never_closed, from_a_factory, flushed_in_a_savepoint, added_after_a_commit], both)
    cases |= {changed: [(1, "new")], deleted: [], rolled_back: old, left_by_an_exception: old}

    @app.transaction
    def work(run: Run, name: str) -> None:
        globals()[name](run.connection)

    box = sandbox()
    for case, rows in cases.items():
        sql("DELETE FROM account", "INSERT INTO account VALUES (1, 'old')")
        box.run(work.given(case.__name__))
        assert sql("SELECT id, name FROM account ORDER BY id") == rows, case.__name__


def test_a_session_lasts_through_a_function_used_inline_and_ends_with_its_run(app, sandbox, sql):
    @app.transaction
    def inner(run: Run, id: int) -> None:
        Session(run.connection).add(Account(id=id))

    @app.transaction
    def outer(run: Run, id: int) -> None:
        Session(run.connection).add(Account(id=id))
        run.use(inner.given(id + 1))
        if id == 5:
            raise Fail("No.")

    box = sandbox()
    box.run(outer.given(1))
    for id, cause in (2, "(?i)unique"), (5, "No"):
        with pytest.raises(JobError, match=cause):
            box.run(outer.given(id))
    assert sql("SELECT id FROM account ORDER BY id") == [(1,), (2,)]


@pytest.mark.parametrize("database", [POSTGRES])
@pytest.mark.parametrize(
    "setting", ["SET TRANSACTION READ ONLY", "SET client_encoding = 'LATIN1'", "SET ROLE pg_monitor"]
)
def test_a_setting_made_on_the_drivers_own_cursor_ends_with_its_run(app, sandbox, note, setting):
    @app.transaction
    def sets(run: Run) -> None:
        run.connection.connection.cursor().execute(setting)

    @app.transaction
    def writes(run: Run) -> str:
        run.create(note, text="日本")
        return run.search(note)[0].text

    assert outcomes(app, sandbox(), [sets.given(), writes.given()]) == [None, "日本"]
