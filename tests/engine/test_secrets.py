"""The value of `env NAME` is sent, and is hidden in history, errors and the log. Data that holds it stays whole."""

import logging
import textwrap
from dataclasses import replace

import pytest
from support.smtp import MailServer
from support.web import HANG_UP

SECRET = "sk-live-4f9a8b7c6d5e"
APP = """
settings:
  email: {from: app@example.com, server: outbox, alerts: ops@example.com}
types:
  Note: {text: text}
workflows:
  call:
    retry: 2
    steps:
      - http:
          method: POST
          url: ${env API}/${env TOKEN}
          query: {token: "${env TOKEN}"}
          headers: {Authorization: "Bearer ${env TOKEN}"}
          json: {token: "${env TOKEN}"}
          returns: {word: text, words: list of text, n: number}
        as: reply
STEPS
  take:
    parameters:
      word: {type: text, optional: yes}
      words: {type: list of text, optional: yes}
    per: word
    rate: 1/s
    steps:
      - let: word
        as: same
  on_note:
    trigger: Note
    steps:
      - stop: yes
"""
ECHO = (200, {"word": SECRET, "words": [f"{SECRET} {n}" for n in range(40)]})
WORD, WORDS = '{word: "${reply\'s word}"}', '{words: "${reply\'s words}"}'
USES = {
    "unused": "- stop: yes",
    "returned": f"- return: {WORD}",
    "returned list": f"- return: {WORDS}",
    "failure": "- fail: It said ${reply's word}",
    "argument": f"- {{schedule: take, with: {WORD}}}",
    "list argument": f"- {{schedule: take, with: {WORDS}}}",
    "items": "- {schedule: take, for_each: reply's words, with: {word: '${this}'}}",
    "then": f"- {{schedule: take, then: {{schedule: take, with: {WORD}}}}}",
    "key": '- {schedule: take, after: 2d, key: "${reply\'s word}"}',
    "per": f"- {{schedule: take, for_each: '[1, 2]', with: {WORD}}}",
}


@pytest.fixture
def app(start, web, caplog):
    caplog.set_level(logging.DEBUG)
    return lambda *steps, **variables: start(
        APP.replace("STEPS", textwrap.indent("\n".join(steps), " " * 6)), API=web.url, TOKEN=SECRET, **variables
    )


def shown(h, caplog):
    """The reports and log lines that hold the secret, now and when the work is over."""
    texts = []
    for duration in ("0s", "1d"):
        h.work(duration)
        reports = [
            *(replace(job, result=None) for job in h.app.jobs()),
            *h.runs(),
            *(h.app.run(run.run) for run in h.runs()),
        ]
        texts += [str(report.to_json()) for report in reports]
    return [text for text in texts + caplog.messages if SECRET in text]


def stored(h):
    return [
        path.name for path in h.folder.glob(".treadle/**/*") if path.is_file() and SECRET.encode() in path.read_bytes()
    ]


@pytest.mark.parametrize(
    ("answer", "state"),
    [
        ((200, {}), "done"),
        ((401, {"error": f"bad token {SECRET}"}), "failed"),
        ((401, {}, {"X-Token": SECRET}), "failed"),
        ((429, {"error": SECRET}), "failed"),
        ((500, {"error": SECRET}), "held"),
        ((200, {"n": SECRET}), "held"),
        (HANG_UP, "held"),
    ],
    ids=["answered", "refused", "refused with a header", "too fast", "in doubt", "misfit", "hang-up"],
)
def test_a_call_leaves_it_nowhere(app, web, caplog, answer, state):
    web.script(answer)
    h = app()
    job = h.schedule("call")
    assert shown(h, caplog) == []
    assert (h.app.job(job).state, web.requests[0].json) == (state, {"token": SECRET})
    assert stored(h) == []


@pytest.mark.parametrize("use", USES)
def test_an_echo_in_an_answer_is_not_shown(app, web, caplog, use):
    web.script((200, {"word": SECRET}) if "list" not in use and use != "items" else ECHO)
    h = app(USES[use])
    h.schedule("call")
    assert shown(h, caplog) == []
    assert "[env TOKEN]" in str(h.app.run("run-1").to_json())


def test_history_hides_it_from_a_reader_that_does_not_know_it(app, start, web):
    web.script(ECHO)
    h = app(USES["unused"])
    h.run("call")
    steps = start((h.folder / "app.yaml").read_text()).app.run("run-1").to_json()["steps"]
    assert steps[0]["result"]["word"] == "[env TOKEN]" and SECRET not in str(steps)


def test_data_that_holds_it_reaches_things_results_and_other_runs_whole(app, web):
    email = f"ada@{SECRET}.com"
    web.script((200, {"word": email}, {"X-Echo": SECRET}))
    h = app(
        f"- {{schedule: take, with: {WORD}}}",
        """- return: {word: "${reply's word}", headers: "${reply's headers:formatted as JSON}"}""",
    )
    h.edit("- let: word\n        as: same", "- {create: Note, set: {text: '${word}'}}")
    result = h.run("call").result
    assert (result["word"], h.eval("search for Note's text")) == (email, [email])
    assert "[env TOKEN]" in result["headers"] and SECRET not in result["headers"]
    assert h.app.run("run-2").arguments["word"] == "ada@[env TOKEN].com"


def test_a_triggers_history_does_not_show_it(app, web, caplog):
    web.script((200, {"word": SECRET}))
    h = app('- {create: Note, set: {text: "${reply\'s word}"}}')
    h.schedule("call")
    assert shown(h, caplog) == []
    assert [run.workflow for run in h.runs("done")] == ["call", "on_note"]


def test_an_echo_stays_whole_for_the_steps_that_use_it(app, web):
    web.script((200, {"word": f"{web.url}/page/2"}), (200, {}))
    h = app('- http: {url: "${reply\'s word}"}')
    h.edit("settings:", "settings:\n  allow_hosts: [127.0.0.1]")
    assert h.run("call").state == "done"
    assert web.requests[1].path == "/page/2"


def test_it_is_hidden_for_a_run_whose_version_reads_a_variable_that_todays_does_not(app, web, caplog):
    web.script((200, {"word": SECRET}))
    h = app(USES["failure"], NEW_TOKEN="another-token")
    h.schedule("call")
    h.edit("env TOKEN", "env NEW_TOKEN")
    h.app.load()
    assert shown(h, caplog) == []
    assert web.requests[0].json == {"token": SECRET}


def test_it_is_no_part_of_a_version(start):
    versions = {
        start(APP.replace("STEPS", ""), TOKEN=token).app.workflow("call").version for token in (SECRET, "other")
    }
    assert len(versions) == 1


def test_a_mail_server_that_quotes_it_is_not_quoted(start, caplog):
    text = """
        settings:
          email: {from: app@example.com, alerts: ops@example.com}
        workflows:
          send:
            steps:
              - email: {to: ada@example.com, subject: Key, body: "${env TOKEN}"}
    """
    with MailServer() as mail:
        mail.script(f"550 Found {SECRET}")
        h = start(text, TOKEN=SECRET, TREADLE_SMTP_URL=mail.url)
        h.schedule("send")
        assert shown(h, caplog) == []
    assert [SECRET.encode() in each.raw for each in mail.mails] == [True, False]
    assert "[env TOKEN]" in h.runs("failed")[0].error and stored(h) == []


def test_an_error_that_quotes_a_value_cut_short_shows_no_part_of_it(start, web):
    token = SECRET * 10
    web.script((200, {"word": f"key {token}"}))
    steps = """      - {let: "reply's word:converted to number", as: n}"""
    h = start(APP.replace("STEPS", steps), API=web.url, TOKEN=token)
    h.run("call")
    assert "key [env TOKEN]..." in h.runs("failed")[0].error and SECRET not in str(h.app.run("run-1").to_json())
