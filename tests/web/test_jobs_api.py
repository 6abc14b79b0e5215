import json

import pytest
from support.processes import wait_until
from support.serving import message, refusal

APP = """
    types:
      Note: {n: number}
    workflows:
      add:
        expose: token
        parameters: {n: number}
        steps:
          - {create: Note, set: {n: "${n}"}}
          - {fail: Too big, only_when: n > 100 and search for Note:count < 2}
      other:
        expose: public
        steps: [{return: {secret: 42}}]
      inner:
        steps: [{stop: yes}]
"""
LATER = {"workflow": "add", "with": {"n": 1}, "at": "2999-01-01"}


@pytest.fixture
def served(serve):
    return serve(APP)


def test_schedule_on_a_list_and_see_it_end(served):
    reply = served.api.post("jobs", json={"workflow": "add", "for_each": {"n": [1, 2, 3]}, "interval": "1ms"})
    started = reply.json()
    assert (reply.status_code, started["repeat"]) == (201, False)
    assert started["progress_url"] == reply.links["monitor"]["url"]
    report = served.ended(started["job"])
    assert served.api.get(f"jobs/{report.job}").json() == report.to_json() | {"progress_url": started["progress_url"]}
    assert served.eval("search for Note's n") == [1, 2, 3]
    page = served.api.get(f"jobs/{report.job}/runs?cursor=1&limit=1").json()
    assert page == {"runs": [list(served.app.runs())[1].to_json()], "more": True}


def test_a_user_a_key_and_a_resend(served):
    with served.app.database.write(load=True) as unit:
        user = unit.tx.things("User").create({"email": "a@example.com"})
    job = LATER | {"user": "a@example.com", "key": "k"}
    first, again = (served.api.post("jobs", json=job, headers={"Idempotency-Key": "1"}) for _ in range(2))
    assert (again.status_code, again.json()) == (200, first.json() | {"repeat": True})
    assert refusal(served.api.post("jobs", json=LATER, headers={"Idempotency-Key": "1"})) == (422, "KEY_REUSED")
    served.api.post("jobs", json=job)
    assert [(each.state, each.user) for each in served.app.jobs()] == [("cancelled", user), ("active", user)]


def test_bad_jobs_start_nothing(served):
    for job, code, words in [
        ({}, 400, "Missing `workflow`"),
        ({"workflow": "inner"}, 404, "`expose`"),
        (LATER | {"whith": {}}, 400, "Did you mean `with`"),
        (LATER | {"with": {"m": 1}}, 400, "not a parameter of add"),
        (LATER | {"with": []}, 400, "JSON object"),
        (LATER | {"with": {}}, 400, "Missing parameter"),
        (LATER | {"at": "soon"}, 400, "not a date"),
        (LATER | {"at": "9999-12-01"}, 400, "9998"),
        (LATER | {"interval": "1s"}, 400, "`for_each`"),
        (LATER | {"for_each": {"n": [1]}}, 400, "not in `with`"),
        (LATER | {"user": "nobody"}, 400, "No user"),
    ]:
        reply = served.api.post("jobs", json=job)
        assert (reply.status_code, words in message(reply)) == (code, True), reply.text
    assert served.app.jobs() == []


def test_pause_resume_cancel_and_retry(served):
    job = served.api.post("jobs", json=LATER).json()["job"]
    for command, state in [("pause", "paused"), ("resume", "active"), ("cancel", "cancelled")]:
        assert served.api.post(f"jobs/{job}/{command}").json()["jobs"] == 1
        assert served.app.job(job).state == state
    failed = served.job_of(served.api.post("wf/add?n=101"))
    [run] = served.api.get(f"jobs/{failed}/runs?state=failed").json()["runs"]
    assert "Too big" in run["error"]
    served.api.post("wf/add?n=1")
    assert served.api.post(f"jobs/{failed}/retry").json() == {"runs": 1, "jobs": 0, "notes": []}
    assert served.ended(failed).state == "done"
    assert refusal(served.api.post("jobs/job-999/cancel")) == (404, "NOT_FOUND")


def test_listing_and_what_a_limited_token_sees(served):
    waiting = served.api.post("jobs", json=LATER).json()["job"]
    other, done = (served.job_of(served.api.post(path)) for path in ("wf/other", "wf/add?n=1"))

    def listed(client, query=""):
        page = client.get(f"jobs?{query}").json()
        return [job["job"] for job in page["jobs"]], page["more"]

    assert listed(served.api, "limit=2") == ([done, other], True)
    assert listed(served.api, f"limit=2&before={other}") == listed(served.api, "unfinished=true") == ([waiting], False)
    assert listed(served.api, "workflow=other") == ([other], False)
    limited = served.client(served.new_token("limited", workflows=("add",)))
    own = limited.post("jobs", json=LATER).json()["job"]
    assert listed(limited) == listed(limited, "workflow=add&unfinished=true") == ([own], False)
    assert listed(limited, "workflow=other") == ([], False)
    for method, path in [("GET", ""), ("GET", "/runs"), ("POST", "/cancel")]:
        assert refusal(limited.request(method, f"jobs/{other}{path}")) == (404, "NOT_FOUND")
        assert refusal(served.stranger.request(method, f"jobs/{other}{path}")) == (401, "NO_TOKEN")
    for job in ({"workflow": "other"}, LATER | {"key": "k"}, LATER | {"key": 0}, LATER | {"user": "a"}):
        assert refusal(limited.post("jobs", json=job)) == (401, "NOT_PERMITTED")
    assert limited.post(f"jobs/{own}/cancel").status_code == 200


def test_a_progress_address_shows_progress_only_and_for_its_job_only(served):
    first, second = (served.progress_url(served.stranger.post("wf/other")) for _ in range(2))
    shown = served.stranger.get(first).json()
    job = served.app.jobs()[0].job
    assert shown == {"job": job, "state": "done", "progress": 0, "total": None, "ended": True, "failed_steps": 0}
    number = second.rpartition("-")[0]
    for url in (number, f"{number}-{first.rpartition('-')[2]}", f"{number}-é/events"):
        assert refusal(served.stranger.get(url)) == (404, "NOT_FOUND")


def test_events_follow_a_job_to_its_end(serve):
    served = serve(APP, works=False)
    reply = served.api.post("jobs", json={"workflow": "add", "for_each": {"n": [1, 2, 3]}})
    with served.stranger.stream("GET", served.progress_url(reply) + "/events") as stream:
        assert stream.headers["Content-Type"].startswith("text/event-stream")
        events = (json.loads(line.removeprefix("data: ")) for line in stream.iter_lines() if line)
        assert next(events).items() >= {"state": "active", "progress": 0, "total": 3, "ended": False}.items()
        served.start_worker()
        assert list(events)[-1].items() >= {"state": "done", "progress": 3, "ended": True}.items()


def test_open_streams_are_limited(served, monkeypatch):
    monkeypatch.setattr("treadle.web.api.progress.MOST_STREAMS_EACH", 1)
    url = served.progress_url(served.api.post("jobs", json=LATER)) + "/events"

    def status():
        with served.api.stream("GET", url) as stream:
            return stream.status_code

    with served.api.stream("GET", url) as stream:
        lines = stream.iter_lines()
        next(lines)
        assert status() == 429
    wait_until(lambda: status() == 200)
