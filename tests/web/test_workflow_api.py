from concurrent.futures import ThreadPoolExecutor

import pytest
from support.processes import wait_until
from support.serving import message, refusal
from support.web import WebServer

APP = """
    settings:
      timezone: Europe/Berlin
      api: {public_rate: 1000/s}
    types:
      Note: {text: text, tags: list of text, parent: Note}
    options:
      Size: [Small, Large]
    shapes:
      Line: {note: Note, day: date}
    workflows:
      echo:
        expose: token
        parameters:
          n: number
          text: {type: text, default: none}
          day: {type: date, optional: yes}
          ok: {type: yes/no, optional: yes}
          size: {type: Size, optional: yes}
          numbers: {type: list of number, optional: yes}
          note: {type: Note, optional: yes}
          line: {type: Line, optional: yes}
        steps:
          - return: {n: "${n}", text: "${text}", day: "${day}", ok: "${ok}", size: "${size}", numbers: "${numbers}"}
      look:
        expose: public
        method: GET
        parameters: {n: number}
        steps: [{return: {n: "${n}"}}]
      add:
        expose: public
        parameters: {text: text}
        steps:
          - {create: Note, set: {text: "${text}"}, as: note}
          - {fail: "The key is sk-123", only_when: text is "bad"}
          - return: {note: "${note}", all: "${search for Note}"}
      sign_up:
        expose: public
        once_per: address
        parameters: {address: text, name: text}
        steps:
          - {create: Note, set: {text: "${name}"}}
          - return: {name: "${name}"}
      early:
        expose: token
        respond: early
        steps: [{create: Note}, {return: {n: 1}}]
      picky: &picky
        expose: token
        parameters: {n: number}
        only_when: n > 0
        steps: [{create: Note}]
      easy: {<<: *picky, not_run: 200}
      paid:
        <<: *picky
        once_per: order
        parameters: {order: text, n: number}
      fetch:
        expose: token
        steps:
          - create: Note
          - {http: {url: "${env API}", method: POST, returns: {n: number}}, as: reply}
          - return: {n: "${reply's n}"}
      paced:
        expose: token
        rate: 1/h
        steps: [{create: Note}]
      inner:
        steps: [{stop: yes}]
"""
IMPATIENT = APP.replace("{public_rate: 1000/s}", "{max_wait: 200ms}")
PENDING = (202, {"status": "pending", "response": {}})


@pytest.fixture(params=["one process", "a worker apart"])
def served(request, serve):
    served = serve(APP, works=request.param == "one process")
    if request.param != "one process":
        served.start_worker()
    return served


def response(reply):
    assert (reply.status_code, reply.json().get("status")) == (200, "success"), reply.text
    return reply.json()["response"]


def test_parameters_are_typed_from_json_forms_and_the_query(serve):
    api = serve(APP).api
    wanted = {
        "n": 1.5,
        "text": "007",
        "day": "2027-01-31T08:00:00.000Z",
        "ok": True,
        "size": "Large",
        "numbers": [1, 2],
    }
    texts = {"n": "1.5", "text": "007", "day": "2027-01-31 09:00", "ok": "yes", "size": "large", "numbers": ["1", "2"]}
    parts = [(name, (None, text)) for name, text in (texts | {"numbers": "[1, 2]"}).items()]
    for how in ({"json": wanted | {"other": 1}}, {"json": texts}, {"data": texts}, {"params": texts}, {"files": parts}):
        assert response(api.post("wf/echo", **how)) == wanted
    assert response(api.post("wf/echo", data={"n": 1, "numbers[]": 5}))["numbers"] == [5]
    assert response(api.post("wf/echo", content=b'\xef\xbb\xbf{"n": 1, "text": 1.50}'))["text"] == "1.50"
    assert (
        response(api.post("wf/echo", params={"n": 1}, json={"n": 2, "text": None})).items()
        >= {"n": 2, "text": "none"}.items()
    )


def test_dates_as_bubble_takes_them(serve):
    api = serve(APP).api
    for written, meant in [
        ("01/02/2016", "2016-01-01T23:00:00.000Z"),
        ("Wed Jan 13 2016 16:45:09 GMT-0500 (EST)", "2016-01-13T21:45:09.000Z"),
        (1478891686517, "2016-11-11T19:14:46.517Z"),
    ]:
        assert response(api.post("wf/echo", json={"n": 1, "day": written}))["day"] == meant


def test_bad_parameters_start_nothing(serve):
    served = serve(APP)
    for how, status, words in [
        ({"json": {}}, "MISSING_DATA", "Missing parameter for workflow echo: parameter n"),
        ({"json": {"n": None}}, "MISSING_DATA", "parameter n"),
        ({"data": {"n": ""}}, "MISSING_DATA", "parameter n"),
        ({"json": {"n": "many"}}, "INVALID_DATA", "parameter n: `many` is not a number"),
        ({"content": '{"n": NaN}'}, "INVALID_DATA", "finite"),
        ({"content": '{"n": 1, "text": "\\ud800"}'}, "INVALID_DATA", "U+D800"),
        ({"json": {"n": 1, "day": "13/01/2016"}}, "INVALID_DATA", "not a date"),
        ({"json": {"n": 1, "size": "Larg"}}, "INVALID_DATA", "Did you mean `Large`"),
        ({"json": {"n": 1, "note": "1x2"}}, "INVALID_DATA", "parameter note: No Note has the id `1x2`"),
        ({"json": {"n": 1, "line": {"note": "1x2"}}}, "INVALID_DATA", "parameter line: No Note"),
        ({"params": {"n": [1, 2]}}, "INVALID_DATA", "given 2 times"),
        ({"json": [1]}, "INVALID_DATA", "Expected a JSON object"),
        ({"content": "{"}, "INVALID_DATA", "Could not parse as JSON"),
        ({"content": b'{"text": "\xe9"}'}, "INVALID_DATA", "not UTF-8"),
        ({"files": {"text": ("a.txt", b"a")}}, "INVALID_DATA", "a file by its URL"),
        ({"content": "a", "headers": {"Content-Type": "multipart/form-data; boundary=b"}}, "INVALID_DATA", "the form"),
        (
            {"content": '{"n": 1}', "headers": {"Content-Type": "application/x-www-form-urlencoded"}},
            "INVALID_DATA",
            "Content-Type: application/json",
        ),
    ]:
        reply = served.api.post("wf/echo", **how)
        assert refusal(reply) == (400, status), how
        assert words in message(reply)
    assert served.app.jobs() == []


def test_only_what_is_exposed_is_served_and_by_its_method(serve):
    served = serve(APP)
    assert response(served.stranger.get("wf/look?n=3")) == {"n": 3}
    assert response(served.stranger.request("GET", "wf/look", json={"n": 4})) == {"n": 4}
    assert refusal(served.stranger.post("wf/look?n=3")) == (405, "WRONG_METHOD")
    assert served.api.get("wf/echo?n=3").headers["Allow"] == "POST"
    assert served.stranger.head("wf/look?n=3").status_code == 405
    assert refusal(served.api.post("wf/inner")) == refusal(served.api.post("wf/absent")) == (404, "NOT_FOUND")
    assert refusal(served.stranger.post("wf/echo?n=1")) == (401, "NO_TOKEN")
    assert len(served.app.jobs()) == 2


def test_returned_things_are_whole(served):
    for number in range(20):
        given = response(served.api.post("wf/add", json={"text": str(number)}))
    assert given["note"].keys() == {"_id", "text", "Created Date", "Modified Date"}
    assert [note["text"] for note in given["all"]] == [str(number) for number in range(20)]


def test_without_a_token_for_the_workflow_a_returned_thing_is_only_its_id(served):
    own, other = (served.client(served.new_token(name, workflows=(name,))) for name in ("add", "echo"))
    assert response(own.post("wf/add", json={"text": "private"}))["note"]["text"] == "private"
    assert "Thing.Note" in own.get("openapi.json").text
    for client in (served.stranger, other):
        given = response(client.post("wf/add", json={"text": "mine"}))
        ids = [{"_id": each} for each in served.eval("search for Note's unique id")]
        assert given == {"note": ids[-1], "all": ids}
        assert "Thing.Note" not in client.get("openapi.json").text


def test_a_failure_is_explained_only_to_a_token(served):
    told, hidden = (client.post("wf/add", json={"text": "bad"}) for client in (served.api, served.stranger))
    assert refusal(told) == refusal(hidden) == (400, "ERROR")
    assert "sk-123" in message(told)
    assert message(hidden) == "The workflow could not be completed."
    assert "sk-123" not in served.stranger.get(served.progress_url(hidden)).text
    assert served.eval("search for Note:count") == 0
    assert served.app.job(served.job_of(hidden)).state == "failed"


def test_a_condition_that_is_not_met(served):
    body = {"status": "NOT_RUN", "message": "The condition for the workflow picky is not met. Workflow won't run"}
    reply = served.api.post("wf/picky?n=0")
    assert (reply.status_code, reply.json()) == (400, body)
    reply = served.api.post("wf/easy?n=0")
    assert (reply.status_code, reply.json()["status"]) == (200, "NOT_RUN")
    assert response(served.api.post("wf/picky?n=1")) == {}


def test_a_call_that_is_not_run_leaves_its_once_per_value_free(served):
    statuses = [served.api.post("wf/paid", json={"order": "a", "n": n}).json()["status"] for n in (0, 1, 2)]
    assert statuses == ["NOT_RUN", "success", "success"]
    assert served.eval("search for Note:count") == 1


def test_an_idempotency_key_makes_one_job_for_each_caller(served):
    def send(client, text="a", workflow="add"):
        return client.post(f"wf/{workflow}", json={"text": text}, headers={"Idempotency-Key": "k"})

    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: send(served.api), range(8)))
    assert len({(reply.text, reply.headers["Link"]) for reply in replies}) == 1
    assert refusal(send(served.api, "b")) == (422, "KEY_REUSED")
    assert served.eval("search for Note:count") == 1
    assert response(send(served.stranger))["note"] != response(replies[0])["note"]
    assert send(served.api, workflow="early").headers["Link"] != replies[0].headers["Link"]


def test_once_per_gives_a_stranger_no_result_of_another_call(served):
    def send(client, name):
        return response(client.post("wf/sign_up", json={"address": "a@example.com", "name": name}))

    assert send(served.stranger, "Ann") == send(served.stranger, "Ann") == {"name": "Ann"}
    assert send(served.stranger, "Bob") == {}
    assert send(served.api, "Bob") == {"name": "Ann"}
    assert served.eval("search for Note:count") == 1


def test_an_early_reply_needs_no_worker(serve):
    served = serve(APP, works=False)
    assert response(served.api.post("wf/early")) == {}
    assert [run.state for run in served.app.runs()] == ["waiting"]


def test_the_reply_waits_for_an_outside_step(serve):
    with WebServer() as web:
        web.script((200, {"n": 7}))
        served = serve(APP, {"API": web.url})
        assert response(served.api.post("wf/fetch")) == {"n": 7}
        web.script((500, {}))
        held = served.api.post("wf/fetch")
        assert (held.status_code, held.json()) == PENDING
        assert served.app.job(served.job_of(held)).state == "held"


def test_a_run_that_is_cancelled_while_its_caller_waits(serve):
    served = serve(APP, works=False)
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(served.api.post, "wf/picky?n=1")
        served.app.cancel([wait_until(served.app.jobs)[0].job])
        assert refusal(reply.result()) == (400, "CANCELLED")


@pytest.fixture
def stored_in_time(monkeypatch):
    """However slow the machine is, only the wait for the run uses up `max_wait`."""
    monkeypatch.setattr("treadle.app.api.batching.monotonic", lambda: 0)


def test_without_a_worker_the_wait_is_bounded_and_the_call_kept(serve, stored_in_time):
    served = serve(IMPATIENT, works=False)
    reply = served.api.post("wf/picky?n=1")
    assert (reply.status_code, reply.json()) == PENDING
    served.start_worker()
    assert served.ended(served.job_of(reply)).state == "done"


def test_a_call_passes_no_limit(serve, stored_in_time):
    served = serve(APP)
    assert served.api.post("wf/paced").status_code == 200
    served.load(IMPATIENT)
    assert served.api.post("wf/paced").status_code == 202
    assert served.eval("search for Note:count") == 1


def test_a_paused_app_stores_the_call_and_says_so_without_waiting(serve):
    served = serve(APP.replace("{public_rate: 1000/s}", "{max_wait: 1h}"))
    served.app.pause(None)
    reply = served.api.post("wf/picky?n=1")
    assert (reply.status_code, reply.json()) == PENDING
    assert served.eval("search for Note:count") == 0
    served.app.resume(None)
    assert served.ended(served.job_of(reply)).state == "done"


def test_stopping_answers_those_who_wait(serve):
    served = serve(APP.replace("{public_rate: 1000/s}", "{max_wait: 1h}"), works=False)
    with ThreadPoolExecutor(1) as thread:
        reply = thread.submit(served.api.post, "wf/picky?n=1")
        wait_until(served.app.jobs)
        served.server.stop()
        assert reply.result().status_code == 202


def test_a_call_follows_an_app_that_was_loaded_a_moment_ago(serve, monkeypatch):
    monkeypatch.setattr("treadle.web.backend.FRESH_FOR", 3600)
    served = serve(APP)
    assert response(served.stranger.get("wf/look?n=3")) == {"n": 3}
    served.load(APP.replace("expose: public\n        method", "expose: token\n        method"))
    assert refusal(served.stranger.get("wf/look?n=3")) == (401, "NO_TOKEN")


def test_calls_beside_a_busy_worker_lose_no_count(serve):
    served = serve("""
        types:
          Counter: {n: number}
        workflows:
          bump:
            expose: token
            parameters: {item: {type: number, optional: yes}}
            steps:
              - {create: Counter, set: {n: 0}, only_when: search for Counter:count is 0}
              - {change: search for Counter:first item, set: {n: "${this's n + 1}"}, as: counter}
              - return: {n: "${counter's n}"}
    """)
    job = served.api.post("jobs", json={"workflow": "bump", "for_each": {"item": list(range(500))}, "interval": "1ms"})
    with ThreadPoolExecutor(10) as threads:
        counts = list(threads.map(lambda _: response(served.api.post("wf/bump"))["n"], range(200)))
    assert served.ended(job.json()["job"]).state == "done"
    assert len(set(counts)) == 200
    assert served.eval("search for Counter's n") == [700]
