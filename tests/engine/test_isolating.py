"""After two deaths a worker commits a lease on each run before it performs it."""

from support.progress import OUTBOX, counts

from treadle.engine.execute import poison

APP = (
    OUTBOX
    + """
workflows:
  mail:
    parameters: {n: number}
    steps: [{email: {to: a@example.com, subject: hi}}]
"""
)


def deaths(app, count=None):
    with app.app.database.write(load=False) as unit:
        unit.tx.state.deaths = count or unit.tx.state.deaths
        return unit.tx.state.deaths


def test_calls_go_on_without_a_pause_and_being_idle_does_not_end_it(start):
    app = start(APP)
    deaths(app, 2)
    assert counts(app.run("mail", ("n", range(5)))) == {"done": 5}
    app.work("1m")
    assert deaths(app) == 2


def test_it_ends_once_a_job_has_had_as_many_runs_as_a_slice_holds(start, monkeypatch):
    monkeypatch.setattr(poison, "ISOLATED_RUNS", 10)
    app = start(APP)
    deaths(app, 2)
    assert counts(app.run("mail", ("n", range(20)))) == {"done": 20}
    assert deaths(app) == 1
