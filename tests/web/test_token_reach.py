"""A limited token reaches the jobs that it started, and no others."""

from concurrent.futures import ThreadPoolExecutor

import pytest
from support.serving import message, refusal

APP = """
    workflows:
      parent:
        expose: token
        steps:
          - {schedule: leaf, for_each: "[1]", after: 1d}
          - {schedule: leaf, detach: yes, after: 1d}
      leaf:
        expose: token
        steps: [{stop: yes}]
      pay:
        expose: public
        parameters: {order: number}
        once_per: order
        steps:
          - {fail: The card 4242 was declined., only_when: order > 100}
          - return: {receipt: "R${order}"}
      early:
        expose: token
        respond: early
        once_per: '"once"'
        steps: [{stop: yes}]
"""
ROUTES = [("GET", ""), ("GET", "/runs"), *(("POST", f"/{name}") for name in ("pause", "resume", "retry", "cancel"))]
KEY = {"Idempotency-Key": "k"}
NOTHING = {"job": None, "run": None, "repeat": True, "progress_url": None}


@pytest.fixture
def served(serve):
    served = serve(APP)
    served.ada, served.bo = limited(served, "ada"), limited(served, "bo")
    return served


def limited(served, name):
    return served.client(served.new_token(name, workflows=("parent", "leaf", "pay", "early")))


def listed(client):
    return [job["job"] for job in client.get("jobs").json()["jobs"]]


def codes(client, job):
    return {client.request(method, f"jobs/{job}{path}").status_code for method, path in ROUTES}


def test_it_reaches_its_own_jobs_and_their_child_jobs(served):
    own = served.job_of(served.ada.post("wf/parent"))
    [child] = (job.job for job in served.app.jobs(parent=own))
    [detached] = (job.job for job in served.app.jobs() if job.job != own)
    others = [served.job_of(served.api.post("wf/leaf")), served.app.schedule("leaf").job, detached]
    assert (listed(served.ada), listed(served.bo), len(listed(served.api))) == ([own], [], 4)
    assert [codes(served.ada, job) for job in others] == [{404}] * 3
    assert codes(served.bo, own) == codes(served.bo, child) == {404}
    assert served.app.job(child).state == "active"
    assert codes(served.ada, child) == codes(served.ada, own) == codes(served.api, own) == {200}


def test_a_repeat_tells_others_nothing_of_the_job(served):
    first = served.ada.post("wf/pay?order=1")
    for client in served.ada, served.api:
        again = client.post("wf/pay?order=1")
        assert (again.json()["response"], again.links) == ({"receipt": "R1"}, first.links)
    for client in served.bo, served.stranger:
        for _ in range(2):  # the second time by its key
            again = client.post("wf/pay?order=1", headers=KEY)
            assert (again.json(), again.links) == ({"status": "success", "response": {}}, {})
    assert "4242" in message(served.ada.post("wf/pay?order=101"))
    failed = served.bo.post("wf/pay?order=101")
    assert (refusal(failed), "4242" in failed.text, failed.links) == ((400, "ERROR"), False, {})
    assert [bool(client.post("wf/early").links) for client in (served.ada, served.bo, served.ada)] == [
        True,
        False,
        True,
    ]
    assert listed(served.bo) == []


def test_nor_does_a_repeat_through_the_jobs_api(served):
    job = {"workflow": "pay", "with": {"order": 1}}
    first = served.ada.post("jobs", json=job).json()
    for _ in range(2):
        again = served.bo.post("jobs", json=job, headers=KEY)
        assert (again.status_code, again.json(), again.links) == (200, NOTHING, {})
    assert served.ada.post("jobs", json=job).json() == first | {"repeat": True}
    assert listed(served.bo) == []


def test_repeats_that_share_a_commit_reach_their_own_job(served):
    with ThreadPoolExecutor(8) as threads:
        replies = list(threads.map(lambda _: served.ada.post("wf/pay?order=1"), range(16)))
    assert [reply.json()["response"] for reply in replies] == [{"receipt": "R1"}] * 16


def test_a_new_token_with_a_revoked_one_s_name_is_another_token(served):
    old = served.job_of(served.ada.post("wf/leaf", headers=KEY))
    served.app.auth.revoke_token("ada")
    ada = limited(served, "ada")
    new = served.job_of(ada.post("wf/leaf", headers=KEY))
    assert (new != old, listed(ada), codes(ada, old)) == (True, [new], {404})


def test_a_key_still_gives_its_job_after_that_is_cancelled(served):
    later = {"workflow": "leaf", "at": "2999-01-01"}
    job = served.ada.post("jobs", json=later, headers=KEY).json()["job"]
    served.ada.post(f"jobs/{job}/cancel")
    assert served.ada.post("jobs", json=later, headers=KEY).json()["job"] == job
