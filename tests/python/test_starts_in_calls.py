"""`app.schedule` in the body of a call is a detached hop of the calling run, under every runaway guard."""

import pytest
from sqlalchemy import create_engine

from treadle import App, Given, Retry, Run, TreadleError, User, current, each


def errors(app, state):
    return [run.error for run in app.engine.runs(state=state)]


@pytest.mark.parametrize("way", ["plain", "async", "blocking in async", "connection"])
def test_a_call_that_schedules_itself_is_held_at_the_depth_limit(app, sandbox, url, way):
    seen = []

    def plain(n: int) -> None:
        seen.append(n)
        if n < 30 and way == "connection":
            database = create_engine(url.replace("postgresql://", "postgresql+psycopg://"))
            with database.begin() as connection:
                app.schedule(poll.given(n + 1), connection=connection)
            database.dispose()
        elif n < 30:
            app.schedule(poll.given(n + 1))

    async def in_async(n: int) -> None:
        if way != "async":
            plain(n)
            return
        seen.append(n)
        if n < 30:
            await app.schedule_async(poll.given(n + 1))

    poll = app.call(in_async if "async" in way else plain)
    box = sandbox()
    app.schedule(poll.given(1))
    box.advance("1m")
    assert seen == list(range(1, 11))
    assert ["11 hops deep" in error for error in errors(app, "held")] == [True]


def test_max_loops_lets_it_go_further_and_then_holds_it(app, sandbox):
    seen = []

    @app.call(max_loops=15)
    def poll(n: int) -> None:
        seen.append(n)
        if n < 30:
            app.schedule(poll.given(n + 1))

    box = sandbox()
    app.schedule(poll.given(1))
    box.advance("1m")
    assert len(seen) == 15
    assert ["15 times in a row" in error for error in errors(app, "held")] == [True]


def test_the_jobs_of_its_loop_share_one_budget(app, sandbox):
    seen = []

    @app.call(max_loops=1000, budget=10)
    def poll(n: int) -> None:
        seen.append(n)
        if n < 100:
            app.schedule(poll.given(n + 1))

    box = sandbox()
    first = app.schedule(poll.given(1))
    box.advance("1m")
    before = len(seen)
    assert 5 < before < 20
    app.job(app.engine.jobs()[-1].job).retry()
    box.advance("1m")
    assert before + 5 < len(seen) < 40
    assert first.state == "done"


def test_an_hourly_line_is_free_until_its_descendants_are_cancelled(app, sandbox):
    seen = []

    @app.call
    def poll() -> None:
        seen.append(1)
        app.schedule(note.given())
        app.schedule(poll.given(), after="1h")

    @app.transaction
    def note(run: Run) -> None:
        pass

    box = sandbox()
    first = app.schedule(poll.given())
    box.advance("1470m")
    assert len(seen) == 25
    first.cancel(descendants=True)
    box.advance("5h")
    assert len(seen) == 25


@pytest.mark.parametrize("second", ["in the call", "in what it returns"])
def test_two_hourly_hops_multiply_and_are_held(new_app, sandbox, second):
    app, seen = new_app(settings={"max_depth": 4}), []

    @app.call
    def poll() -> Given[None] | None:
        seen.append(1)
        app.schedule(poll.given(), after="1h")
        if second != "in the call":
            return again.given()
        app.schedule(poll.given(), after="1h")
        return None

    @app.transaction
    def again(run: Run) -> None:
        run.schedule(poll.given(), after="1h")

    box = sandbox(app)
    app.schedule(poll.given())
    box.advance("9h")
    assert len(seen) < 100
    assert not errors(app, "waiting")
    assert all("multiplies" in error for error in errors(app, "held"))


def test_a_cancelled_call_starts_nothing(app, sandbox):
    refused = []

    @app.call
    def poll() -> None:
        first.cancel(descendants=True)
        try:
            app.schedule(poll.given(), after="1h")
        except TreadleError as error:
            refused.append(str(error))

    box = sandbox()
    first = app.schedule(poll.given())
    box.advance("1m")
    assert refused == ["run-1 is cancelled, so its call cannot start `poll`."]
    assert len(app.engine.jobs()) == 1


def test_the_job_is_its_own_with_the_user_that_it_is_given(app, sandbox):
    users = []

    @app.transaction
    def note(run: Run) -> None:
        users.append(run.user and run.user.email)

    @app.call
    def begin() -> None:
        app.schedule(note.given(), after="1m")
        app.schedule(note.given(), after="2m", user="bob@example.com")

    box = sandbox()
    ada, _ = (app.create(User, email=f"{name}@example.com") for name in ("ada", "bob"))
    first = app.schedule(begin.given(), user=ada)
    box.advance("1s")
    assert first.state == "done"
    box.advance("5m")
    assert users == [None, "bob@example.com"]


def test_a_start_in_another_app_is_no_hop(app, sandbox, tmp_path):
    with App(tmp_path / "other", environ={}) as other:

        @other.transaction
        def note(run: Run) -> None:
            pass

        @app.call
        def begin() -> None:
            other.schedule(note.given())

        other.folder.mkdir()
        other.schedule(note.given())
        sandbox().run(begin.given())
        assert [run.depth for run in other.engine.runs()] == [1, 1]


@pytest.mark.parametrize("in_call", [False, True])
def test_an_hourly_loop_that_every_tick_starts_again_stops_growing(new_app, sandbox, in_call):
    app = new_app(settings={"max_depth": 4})

    def by_app() -> None:
        app.schedule(poll.given(), after="1h")

    def by_run(run: Run) -> None:
        run.schedule(poll.given(), after="1h")

    poll = app.call(by_app) if in_call else app.transaction(by_run)

    @app.transaction(cron="0 * * * *")
    def tick(run: Run) -> None:
        run.schedule(poll.given(), detach=True)

    sandbox(app).advance("12h")
    assert len(errors(app, "waiting")) < 5
    assert {"they pile up" in error for error in errors(app, "held")} == {True}


def test_all_attempts_of_a_call_start_each_job_once(app, sandbox):
    started, seen = [], []

    @app.call
    def greet(name: str, tags: list[int]) -> None:
        seen.append(name)

    @app.call
    def sign_up() -> None:
        attempt, tags = current().attempt, list(range(40))
        names = ["ada", "bo", "ada"] if attempt == 1 else ["bo", "ada", "ada", "ada"]
        jobs = [app.schedule(greet.given(name, tags), after=attempt) for name in names]
        jobs += app.schedule_many([greet.given("cy", [])] * 2)
        jobs.append(app.schedule(greet.given(each(["di", "ed"]), tags)))
        started.append({job.id for job in jobs})
        if attempt < 3:
            raise Retry

    box = sandbox()
    app.schedule(sign_up.given())
    box.advance("1h")
    assert sorted(seen) == ["ada", "ada", "ada", "bo", "cy", "cy", "di", "ed"]
    assert started[0] < started[1] == started[2]
    app.schedule(sign_up.given())
    box.advance("1h")
    assert len(seen) == 16
