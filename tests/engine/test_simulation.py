"""Simulation: the real engine on a scratch copy, with nothing sent and nothing changed in the original."""

import json
from datetime import timedelta

import pytest
from support.harness import START
from support.smtp import MailServer

from treadle.app import Engine, Simulation
from treadle.errors import TreadleError

APP = """
settings:
  email: {from: app@example.com, server: outbox}
types:
  Note: {text: text, tags: list of text}
workflows:
  add:
    parameters: {text: text}
    once_per: text
    steps:
      - create: Note
        set: {text: "${text}", tags: [a]}
  tidy:
    steps:
      - {change: "search for Note:first item", add: {tags: b}}
      - delete: search for Note:last item
      - {schedule: add, after: 1h, with: {text: soon}}
      - {schedule: add, after: 30d, with: {text: late}}
      - email: {to: ada@example.com, subject: Tidied, body: "With ${env TOKEN}"}
  pay:
    rate: 1/m
    steps:
      - http: {method: POST, url: "${env API}/pay", returns: {code: text}}
        as: reply
      - create: Note
        set: {text: "${reply's code}"}
  broken:
    steps:
      - fail: no
  endless:
    max_loops: none
    steps:
      - schedule: endless
"""
NIGHTLY = """
  nightly:
    cron: 0 9 * * *
    steps:
      - create: Note
"""
DAY = timedelta(days=1)


@pytest.fixture
def h(start, web):
    return start(APP, API=web.url, TOKEN="secret-token")


@pytest.fixture
def replies(tmp_path):
    path = tmp_path / "replies.yaml"
    path.write_text("- {url: /pay, json: {code: rehearsed}}")
    return path


def simulate(app, workflow=None, /, *, start=START, replies=None, days=1, **arguments):
    with Simulation(app, start, replies) as simulation:
        if workflow:
            simulation.app.schedule(workflow, arguments)
        return simulation.run(start + days * DAY)


def states(report):
    return [(run.workflow, run.state) for run in report.runs]


def everything(h):
    files = sorted(path for path in h.folder.rglob("*") if path.is_file())
    return files, h.app.jobs(), h.runs(), h.app.recurring(), h.app.is_paused(), h.eval("search for Note")


def test_it_shows_the_runs_things_emails_and_workload_that_the_real_job_has(h):
    h.run("add", ("text", "abc"))
    report = simulate(h.app, "tidy")
    assert [(run.workflow, run.at, run.state) for run in report.runs] == [
        ("tidy", START, "done"),
        ("add", START + timedelta(hours=1), "done"),
    ]
    notes = report.things["Note"]
    assert (report.later, notes.created, notes.changed, notes.deleted) == (1, 1, 1, 1)
    assert json.loads(json.dumps(report.to_json()))["things"]["Note"]["examples"][0]["fields"] == {
        "tags": [["a"], ["a", "b"]]
    }
    assert [(email["to"], email["body"]) for email in report.emails] == [(["ada@example.com"], "With [env TOKEN]")]
    job = h.schedule("tidy")
    h.work("1d")
    assert report.workload == pytest.approx(h.app.job(job).workload)


def test_nothing_is_sent_and_a_call_without_a_reply_is_reported(start, web, replies):
    with MailServer() as mail:
        h = start(APP, API=web.url, TOKEN="secret-token", TREADLE_SMTP_URL=mail.url)
        assert len(simulate(h.app, "tidy").emails) == 1
        assert states(simulate(h.app, "pay", replies=replies)) == [("pay", "done")]
        report = simulate(h.app, "pay")
    assert (states(report), [call["method"] for call in report.unanswered]) == ([("pay", "held")], ["POST"])
    assert (web.requests, mail.mails) == ([], [])


def test_it_needs_no_secrets_and_makes_no_database(tmp_path, environ, replies):
    (tmp_path / "app.yaml").write_text(APP)
    with Engine(tmp_path, environ=environ) as app:
        assert states(simulate(app, "pay", replies=replies)) == [("pay", "done")]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["app.yaml", "replies.yaml"]


def test_a_year_of_ticks_begins_at_its_start(start):
    h = start(APP + NIGHTLY)
    h.work("3d")
    first = START + 100 * DAY
    report = simulate(h.app, start=first, days=365)
    assert [run.at for run in report.runs] == [first + n * DAY for n in range(366)]
    assert report.things["Note"].created == 366


def test_it_takes_up_running_and_waiting_work_and_changes_nothing_in_the_original(h, web, replies):
    web.script((200, {"code": "real"}))
    h.run("broken")
    h.schedule("pay")
    h.worker.step()  # its call is on its way until the next step
    h.schedule("pay")
    h.schedule("add", None, {"at": START + DAY / 2}, text="waiting")
    h.app.pause(None)
    h.write(APP + NIGHTLY)
    before = everything(h)
    report = simulate(h.app, replies=replies, days=0.75)
    assert sorted(states(report)) == [("add", "done"), ("nightly", "done"), ("pay", "done"), ("pay", "done")]
    assert everything(h) == before
    h.app.resume(None)
    h.work("1d")
    assert (h.eval("search for Note's text"), len(web.requests)) == (["real", "real", "waiting"], 2)


def test_a_value_of_once_per_that_is_taken_starts_nothing(h):
    h.run("add", text="a")
    assert states(simulate(h.app, "add", text="a")) == []


def test_a_value_of_once_per_that_a_cancel_freed_is_free(h):
    h.app.cancel([h.app.schedule("add", {"text": "soon"}).run])
    assert states(simulate(h.app, "tidy")) == [("tidy", "done"), ("add", "done")]


def test_a_start_in_the_past_does_not_wait_for_todays_limits(h, web, replies):
    h.run("pay")
    assert states(simulate(h.app, "pay", start=START - 30 * DAY, replies=replies)) == [("pay", "done")]


def test_it_shows_the_alert_that_a_failure_would_send(h):
    h.edit("server: outbox", "server: outbox, alerts: ops@example.com")
    report = simulate(h.app, "broken")
    assert (states(report), [email["to"] for email in report.emails]) == ([("broken", "failed")], [["ops@example.com"]])


def test_an_endless_loop_or_an_end_before_the_start_is_refused(h):
    with Simulation(h.app, START) as simulation:
        with pytest.raises(TreadleError, match="--until is before --start"):
            simulation.run(START - DAY)
        simulation.app.schedule("endless")
        with pytest.raises(TreadleError, match="over 500 runs"):
            simulation.run(START + DAY, 500)
