"""The step `reply`: what a caller gets, and when."""

import socket

import pytest
from support.processes import wait_until
from support.serving import message, refusal

from treadle.definition import load
from treadle.errors import TreadleError

APP = """
    types:
      Note: {text: text}
    workflows:
      hook:
        expose: public
        parameters:
          text: {type: text, optional: yes}
          n: {type: number, default: 200}
        steps: STEPS
      answer:
        steps:
          - reply: {text: inner}
          - fail: Not today.
            only_when: search for Note:count > 0
"""
NOTE = "{create: Note, set: {text: made}}"


def app(steps, keys=""):
    return APP.replace("steps: STEPS", f"{keys}\n        steps: [{steps}]")


def said(reply):
    return reply.status_code, reply.text


def test_reflected_text_stays_text(serve):
    hook = serve(app('{reply: {text: "${text}"}}')).stranger
    for text in ("<script>alert('é')</script>\r\n", '{"a": 1}', "007", ""):
        reply = hook.post("wf/hook", json={"text": text}, headers={"Accept": "text/html"})
        assert said(reply) == (200, text)
        assert reply.headers["Content-Type"] == "text/plain; charset=utf-8"
        assert reply.headers["X-Content-Type-Options"] == "nosniff"


def test_json_is_the_whole_body_and_shows_only_a_things_id(serve):
    body = '[{text: "${text}", note: "${result of step 1}", n: "${n}", none: null}, yes]'
    served = serve(app(f'{NOTE}, {{reply: {{status: "${{n}}", json: {body}}}}}, {{return: {{not: sent}}}}'))
    reply = served.stranger.post("wf/hook", json={"text": '"', "n": 422})
    [note] = served.eval("search for Note's unique id")
    assert (reply.status_code, reply.json()) == (422, [{"text": '"', "note": note, "n": 422, "none": None}, True])
    assert reply.headers["Content-Type"] == "application/json"
    assert served.ended(served.job_of(reply)).result == {"not": "sent"}
    for status, cause in [(99, "from 200 to 599"), (200.5, "from 200 to 599"), (204, "has no body")]:
        assert cause in message(served.api.post("wf/hook", json={"n": status}))


def test_the_first_reply_stands_and_may_be_empty(serve):
    served = serve(app(f"{{reply: {{status: 204}}}}, {{reply: {{text: second}}}}, {NOTE}"))
    assert said(served.stranger.post("wf/hook")) == (204, "")
    assert served.eval("search for Note:count") == 1


@pytest.mark.parametrize("works", [True, False], ids=["own worker", "another worker"])
def test_a_reply_does_not_wait_for_later_steps_and_outlasts_their_failure(serve, works):
    served = serve(app("{reply: {text: soon}}, {wait: {signal: go}}, {fail: Late.}"), works=works)
    if not works:
        served.start_worker()
    first = served.api.post("wf/hook", headers={"Idempotency-Key": "k"})
    assert said(first) == (200, "soon")
    served.api.post("signals/go")
    wait_until(lambda: served.app.job(served.job_of(first)).state == "failed")
    assert said(served.api.post("wf/hook", headers={"Idempotency-Key": "k"})) == (200, "soon")


def test_a_reply_between_two_calls_waits_only_for_the_first(serve):
    served = serve(app(NOTE))
    with socket.create_server(("127.0.0.1", 0)) as mute:
        quick, slow = f"{served.url}/healthz", f"http://127.0.0.1:{mute.getsockname()[1]}"
        reply = '{reply: {text: "${result of step 1\'s status}"}}'
        served.load(app(f'{{http: {{url: "{quick}"}}}}, {reply}, {{http: {{url: "{slow}", timeout: 5m}}}}'))
        sent = served.stranger.post("wf/hook")
        assert said(sent) == (200, "200")
        assert sent.elapsed < served.app.definition.api.max_wait
        assert served.app.job(served.job_of(sent)).state == "active"


def test_a_failure_in_the_same_commit_takes_the_reply_back(serve):
    served = serve(app(f"{NOTE}, {{reply: {{text: saved}}}}, {{fail: No.}}"))
    assert refusal(served.stranger.post("wf/hook")) == (400, "ERROR")
    assert served.eval("search for Note:count") == 0


def test_a_used_workflow_replies_unless_it_is_rolled_back(serve):
    served = serve(app(f"{{use: answer, on_error: continue}}, {NOTE}, {{reply: {{text: outer}}}}"))
    assert [served.stranger.post("wf/hook").text for _ in range(2)] == ["inner", "outer"]


def test_only_the_first_run_replies(serve):
    served = serve(app("{schedule: answer}"))
    first = served.api.post("wf/hook", headers={"Idempotency-Key": "k"})
    assert served.ended(served.job_of(first)).state == "done"
    again = served.api.post("wf/hook", headers={"Idempotency-Key": "k"})
    assert first.json() == again.json() == {"status": "success", "response": {}}


def test_a_repeat_gets_the_body_only_where_it_would_get_the_result(serve):
    served = serve(app('{reply: {status: 201, json: {for: "${text}"}}}', "once_per: n"))

    def send(client, **sent):
        return said(client.post("wf/hook", json=sent))

    assert send(served.stranger, n=1, text="a") == send(served.stranger, n=1, text="a") == (201, '{"for":"a"}')
    assert send(served.stranger, n=1, text="b") == (201, "")
    assert send(served.api, n=1, text="b") == (201, '{"for":"a"}')
    assert send(served.api, n=2, text="c") == (201, '{"for":"c"}')
    assert send(served.stranger, n=2, text="c") == (201, "")


def test_a_run_that_no_request_started_shows_its_reply_and_goes_on(treadle, tmp_path):
    (tmp_path / "app.yaml").write_text(app(f'{{reply: {{text: "for ${{n}}"}}}}, {NOTE}'))
    report = treadle.json("simulate", "hook", "--until", "1h")
    assert report["things"]["Note"]["created"] == 1
    assert [run["reply"] for run in report["runs"]] == [{"status": 200, "body": "for 200"}]
    assert "hook  200  for 7" in treadle("simulate", "hook", "n=7", "--until", "1h").out
    treadle("run", "hook", "n=3")
    assert "{status: 200, body: for 3}" in treadle("runs", "run-1").out


def test_a_function_replies_as_the_step_does(command):
    served = command("types: {}")
    code = """
        import treadle
        app = treadle.App()

        @app.transaction(expose="token")
        def hook(run: treadle.Run, text: str | None = None, status: int = 200, json: bool = False) -> None:
            run.reply(text, json={"on": run.now.date().replace(2000, 1, 2)} if json else None, status=status)
            run.reply("second")
            if text == "fail":
                raise treadle.Fail("No.")
    """
    served.write(code, "app.py")
    api = served.start().api

    def send(**sent):
        return api.post("wf/hook", json=sent)

    assert said(send(text="<é>")) == (200, "<é>")
    assert said(send(status=204)) == (204, "")
    assert said(reply := send(json=True, status=201)) == (201, '{"on":"2000-01-02"}')
    assert reply.headers["Content-Type"] == "application/json"
    assert "No." in message(send(text="fail"))
    assert "has no body" in message(send(text="a", status=204))
    assert "from 200 to 599" in message(send(status=99))
    assert "one body" in message(send(text="a", json=True))


def test_the_dashboard_shows_a_reply_as_text(serve):
    served = serve(app('{reply: {text: "<i>${text}"}}'))
    job = served.app.job(served.job_of(served.stranger.post("wf/hook", json={"text": "<b>"})))
    browser = served.client()
    browser.post(f"{served.url}/sign-in", data={"token": served.token})
    for path, shown in [("workflows/hook", "&lt;i&gt;${text}"), ("runs/run-1", "&lt;i&gt;&lt;b&gt;")]:
        assert shown in browser.get(f"{served.url}/{path}").text
    assert job.state == "done"


def test_openapi_has_the_replies(serve):
    served = serve(app("{use: answer}, {reply: {status: 201, json: {a: 1}}}"))
    replies = served.stranger.get("openapi.json").json()["paths"]["/wf/hook"]["post"]["responses"]
    assert list(replies["200"]["content"]) == ["application/json", "text/plain"]
    assert list(replies["201"]["content"]) == ["application/json"]


@pytest.mark.parametrize(
    ("steps", "keys", "problem"),
    [
        ("{reply: {text: a, json: b}}", "", "Remove `text` or `json`"),
        ("{reply: {status: 101}}", "", "from 200 to 599"),
        ("{reply: {status: created}}", "", "number"),
        ("{reply: {status: 204, text: a}}", "", "has no body"),
        ('{reply: {text: "${env SECRET}"}}', "", "`env"),
        ("{reply: hello}", "", "`reply`"),
        ("{reply: {text: a}}", "respond: early", "Remove `respond`"),
    ],
)
def test_check_refuses(tmp_path, steps, keys, problem):
    (tmp_path / "app.yaml").write_text(app(steps, keys))
    with pytest.raises(TreadleError, match=problem):
        load(tmp_path, {})


def test_check_warns_of_a_reply_after_a_wait(tmp_path):
    (tmp_path / "app.yaml").write_text(app("{reply: {text: a}}, {wait: {after: 1s}}, {reply: {text: b}}"))
    [warning] = load(tmp_path, {}).warnings
    assert "`wait` in step 2" in warning.message
