"""`name=` names a function's workflow, and a call can be called directly, as a unit test does."""

import asyncio

import pytest

from treadle import Given, JobError, Run, TreadleError, current, idempotency_key


def declare_export(app, **options):
    @app.call(**options)
    def export() -> str:
        return options["name"]

    return export


def test_two_functions_of_one_name_are_told_apart(app, sandbox):
    billing, reports = declare_export(app, name="billing.export"), declare_export(app, name="reports.export")

    @app.transaction(name="shop.begin")
    def begin(run: Run) -> Given[str]:
        return reports.given()

    box = sandbox(yaml="workflows: {inline: {steps: [{python: billing.export, as: got}, {return: {got: '${got}'}}]}}")
    assert (box.run(billing.given()), box.run(begin.given())) == ("billing.export", "reports.export")
    assert box.run(app.workflow("inline").given()) == {"got": "billing.export"}
    assert [job.workflow for job in app.engine.jobs()] == ["billing.export", "shop.begin", "inline"]


def test_a_collision_says_to_use_name(app):
    export = declare_export(app)
    declare_export(app)
    with pytest.raises(TreadleError, match=r'`export` is already defined at .*name="billing.export"'):
        app.schedule(export.given())


@pytest.mark.parametrize("name", ["", 3, None])
def test_a_name_must_be_a_text(app, name):
    with pytest.raises(TreadleError, match="The `name` of `export` is"):
        declare_export(app, name=name)


def test_a_call_that_is_called_directly_has_a_key_and_a_run(app):
    @app.call
    def charge() -> list[str]:
        current().progress(1, 2)
        assert (current().attempt, current().cancelled, current().user) == (1, False, None)
        return [idempotency_key(), asyncio.run(refund())]

    @app.call
    async def refund() -> str:
        return idempotency_key()

    first, second = charge(), charge()
    assert first[0] == first[1] != second[0] != asyncio.run(refund())
    with pytest.raises(TreadleError, match="only inside an"):
        idempotency_key()


def test_inside_a_run_a_direct_call_gets_no_key_that_a_repeat_would_change(app, sandbox):
    @app.call
    def key() -> str:
        return idempotency_key()

    @app.call
    def outer() -> bool:
        return key() == idempotency_key()

    @app.transaction
    def careless(run: Run) -> str:
        return key()

    box = sandbox()
    assert box.run(outer.given())
    with pytest.raises(JobError, match="not in a transaction function"):
        box.run(careless.given())
