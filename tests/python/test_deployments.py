"""Waiting runs, and older workers, when the code changes."""

from uuid import UUID

import pytest
from pydantic import create_model

from treadle import Run


@pytest.fixture
def waiting(app, sandbox):
    """A run of the first deployment's `greet`, due in an hour."""

    @app.transaction
    def greet(run: Run, name: str, times: int = 1) -> str:
        return "old"

    box = sandbox()
    return box, app.schedule(greet.given("Ada"), after="1h").id


def test_a_waiting_run_gets_the_body_that_is_deployed(waiting, new_app, sandbox):
    new = new_app()

    @new.transaction
    def greet(run: Run, name: str, times: int = 5, mark: str = "!") -> str:
        return name * times + mark

    sandbox(new).advance("1h")
    assert new.job(waiting[1]).result == "Ada!"


def gone(run: Run) -> None: ...


def retyped(run: Run, name: int, times: int = 1) -> None: ...


def renamed(run: Run, who: str = "", times: int = 1) -> None: ...


def narrowed(run: Run, name: UUID, times: int = 1) -> None: ...


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (gone, "`greet` is no longer in the app"),
        (retyped, "`name` was given as text, and is now number"),
        (renamed, "it was given `name`, which is gone"),
        (narrowed, "Its argument `name` does not fit `greet`: It is not a valid UUID"),
    ],
)
def test_a_run_that_no_longer_fits_is_held_until_the_code_is_mended(
    waiting, new_app, sandbox, monkeypatch, body, reason
):
    new, fixed = new_app(), new_app()
    monkeypatch.setattr(body, "__name__", "gone" if body is gone else "greet")
    new.transaction(body)
    box = sandbox(new)
    box.advance("1h")
    [run] = box.runs("held")
    assert reason in run.error

    @fixed.transaction
    def greet(run: Run, name: str, times: int = 1) -> str:
        return name

    box = sandbox(fixed)
    fixed.job(waiting[1]).retry()
    box.advance("1h")
    assert fixed.job(waiting[1]).result == "Ada"


def test_an_older_worker_leaves_runs_to_one_that_has_their_code(waiting, new_app, sandbox):
    new, old = new_app(), waiting[0]

    @new.transaction
    def greet(run: Run, name: str, times: int = 1, mark: str = "!") -> str:
        return "new"

    @new.call
    def added() -> None: ...

    box = sandbox(new)
    jobs = [new.schedule(greet.given("Bo")), new.schedule(added.given())]
    old.advance("3s")
    assert [(run.state, "does not have" in (run.error or "")) for run in old.runs()[1:]] == [("waiting", True)] * 2
    box.advance("5s")
    assert [job.result for job in jobs] == ["new", None]


def test_a_function_cannot_swallow_what_only_the_engine_may_handle(app, new_app, sandbox):
    def begin(run: Run) -> None:
        try:
            run.schedule(follow.given())
        except Exception:
            run.log("swallowed")

    @app.transaction
    def follow(run: Run) -> None: ...

    first, new = app.transaction(begin), new_app()
    old = sandbox()
    new.transaction(begin)
    sandbox(new)
    app.schedule(first.given())
    old.work()
    assert [(run.state, run.error[:34]) for run in old.runs()] == [("waiting", "This worker does not have `follow`")]


def test_a_models_new_fields_have_their_defaults_in_a_waiting_run(new_app, sandbox):
    def deploy(**fields):
        app, Order = new_app(), create_model("Order", cents=int, **fields)

        @app.transaction
        def bill(run: Run, order: Order) -> Order:
            return order

        return app, sandbox(app), bill.given(Order(cents=5))

    old, _, given = deploy()
    job = old.schedule(given)
    new, box, given = deploy(notify=(bool, True), currency=(str, "EUR"), days=(int | None, 7), tags=(list[str], ["a"]))
    box.work()
    assert new.job(job.id).result == given.arguments["order"]
