"""Python's waiting work follows `treadle rename`."""

from datetime import timedelta
from enum import Enum

import pytest

from treadle import JOB_RESULTS, Fail, Flow, Run, each


def test_a_flow_with_its_results_and_undos_follows_a_function_and_an_option(new_app, sandbox):
    seen = []

    def deploy(name, late):
        app, Reason = new_app(), Enum("Reason", {"LATE": late, "LOST": "Lost"})

        @app.call(name=name)
        def judge(reason: Reason) -> Reason:
            seen.append(("judge", reason.name))
            return reason

        @app.transaction
        def report(run: Run, reasons: list[Reason]) -> None:
            seen.append(("report", *(reason.name for reason in reasons)))

        @app.flow
        async def case(flow: Flow) -> None:
            reason = await flow.do(judge.given(Reason.LATE), undo=judge.given(Reason.LATE))
            await flow.sleep(timedelta(hours=2))
            await flow.do(report.given([reason]))
            raise Fail("Too late.")

        def begin():
            app.schedule(case.given())
            items = judge.given(each([Reason.LATE, Reason.LATE]))
            app.schedule(items, interval=timedelta(hours=1), then=report.given(JOB_RESULTS))

        return app, sandbox(app), begin

    app, box, begin = deploy("judge", "Late")
    begin()
    box.work()
    seen.clear()
    app, box, _ = deploy("decide", "Overdue")
    app.engine.data.rename("judge", None, "decide")
    assert app.engine.data.rename("Reason", "Late", "Overdue") is None
    box.advance("3h")
    assert box.runs("held") == []
    assert seen == [("judge", "LATE"), ("report", "LATE", "LATE"), ("report", "LATE"), ("judge", "LATE")]


@pytest.mark.parametrize("returns", ["a value", "a function"])
def test_a_call_in_flight_and_a_process_with_the_old_names_are_understood(new_app, sandbox, url, returns):
    seen, apps = [], {}

    def deploy(late):
        app, Reason = new_app(database_url=url), Enum("Reason", {"LATE": late, "LOST": "Lost"})

        @app.call
        def judge(n: int) -> Reason:
            rename()
            return Reason.LATE

        @app.call
        def pass_on() -> None:
            rename()
            return report.given([Reason.LATE])

        @app.transaction
        def report(run: Run, reasons: list[Reason]) -> None:
            seen.extend(reason.value for reason in reasons)

        return app, judge, pass_on, report, Reason

    def rename():
        apps["Overdue"] = deploy("Overdue")
        apps["Overdue"][0].engine.data.rename("Reason", "Late", "Overdue")

    app, judge, pass_on, report, Reason = deploy("Late")
    box = sandbox(app)
    if returns == "a value":
        app.schedule(judge.given(each([1])), then=report.given(JOB_RESULTS))
    else:
        app.schedule(pass_on.given())
    box.work()
    app.schedule(report.given([Reason.LATE]))
    box = sandbox(apps["Overdue"][0])
    box.advance("1h")
    assert (seen, box.runs("held")) == (["Overdue", "Overdue"], [])
