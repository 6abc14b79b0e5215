"""A tick that the database refuses harms only itself, shows why, and is made once the cause is gone."""

from collections import Counter

import pytest
import sqlalchemy as sa

from treadle import Run

APP = """
types:
  Plan: {name: text}
workflows:
  before: {cron: "0 * * * *", steps: [{stop: yes}]}
  cron: {cron: "0 * * * *", catch_up: CATCH_UP, steps: [{stop: yes}]}
  later: {cron: "0 * * * *", steps: [{stop: yes}]}
  renew: {parameters: {plan: Plan}, steps: [{stop: yes}]}
  subscribe:
    steps:
      - {create: Plan, as: plan}
      - {recur: renew, for: plan, every: day, at: "current date/time + hours:1"}
"""


@pytest.fixture
def app(new_app, url):
    return new_app(database_url=url)


@pytest.fixture
def refuse(url):
    """Has a table refuse a workflow's rows. Returns the function that ends that."""
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)

    def execute(statement):
        with engine.begin() as connection:
            connection.execute(sa.text(statement))

    def begin(table, workflow, write="INSERT"):
        if url.startswith("sqlite"):
            when = f"BEFORE {write} ON {table} WHEN new.workflow = '{workflow}'"
            execute(f"CREATE TRIGGER not_now {when} BEGIN SELECT RAISE(ABORT, 'not_now'); END")
            return lambda: execute("DROP TRIGGER not_now")
        execute(f"ALTER TABLE {table} ADD CONSTRAINT not_now CHECK (workflow <> '{workflow}') NOT VALID")
        return lambda: execute(f"ALTER TABLE {table} DROP CONSTRAINT not_now")

    return begin


def done(box):
    return Counter(run.workflow for run in box.runs("done"))


def waits(app):
    return {each.workflow: each.waiting_for for each in app.engine.recurring() if each.waiting_for}


@pytest.mark.parametrize(
    ("workflow", "catch_up", "runs"), [("cron", "one", 2), ("cron", "all", 3), ("cron", "none", 1), ("renew", "one", 1)]
)
def test_it_waits_with_its_cause_while_other_work_goes_on(app, sandbox, refuse, caplog, workflow, catch_up, runs):
    @app.transaction
    def other(run: Run) -> None: ...

    box = sandbox(yaml=APP.replace("CATCH_UP", catch_up))
    app.schedule(app.workflow("subscribe").given())
    app.schedule(other.given(), after="1h")
    allow = refuse("treadle_job", workflow)
    box.advance("2h5m")
    expected = {"subscribe": 1, "other": 1, "before": 2, "cron": 2, "later": 2, "renew": 1}
    assert done(box) == {name: count for name, count in expected.items() if name != workflow}
    assert list(waits(app)) == [workflow] and "not_now" in waits(app)[workflow]
    assert f"A tick of `{workflow}`" in caplog.text and "not_now" in caplog.text
    assert len(caplog.records) <= 10, "the waits grow"
    assert app.engine.status().lag == (0 if catch_up == "none" else 3900)
    allow()
    box.advance("1h")
    assert (done(box)[workflow], waits(app), app.engine.status().lag) == (runs, {}, 0)


def test_it_is_passed_over_where_not_even_its_cause_can_be_stored(app, sandbox, refuse, caplog):
    box = sandbox(yaml=APP.replace("CATCH_UP", "one"))
    allow = refuse("treadle_schedule", "cron", "UPDATE")
    box.advance("1h")
    assert done(box) == {"before": 1, "later": 1}
    assert "A tick of `cron`" in caplog.text and "not_now" in caplog.text
    allow()
    box.advance("61s")
    assert done(box)["cron"] == 1
