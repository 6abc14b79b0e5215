"""Queues and priorities in the APIs and the metrics."""

from prometheus_client.parser import text_string_to_metric_families
from support.processes import wait_until

APP = """
workflows:
  render:
    queue: video
    expose: token
    steps: [return: {done: yes}]
settings: {api: {max_wait: 50ms}}
"""


def test_a_server_leaves_a_call_in_another_queue_to_its_worker(serve):
    served = serve(APP, queues=frozenset({"default"}))
    assert served.api.post("wf/render").status_code == 202
    assert [(run.state, run.queue) for run in served.app.runs()] == [("waiting", "video")]

    def samples():
        families = text_string_to_metric_families(served.api.get(f"{served.url}/metrics").text)
        return {(each.name, *each.labels.values()): each.value for family in families for each in family.samples}

    wait_until(lambda: [each.queues for each in served.app.status().workers] == [("default",)])
    found = samples()
    assert (found["treadle_queue_backlog", "0", "video"], found["treadle_backlog",]) == (1, 1)
    assert (found["treadle_queue_workers", "video"], found["treadle_queue_workers", "default"]) == (0, 1)


def test_a_server_that_takes_the_queue_answers_at_once(serve):
    assert serve(APP).api.post("wf/render").json()["response"] == {"done": True}


def test_a_job_is_started_with_a_priority(serve):
    served = serve(APP)

    def start(priority, client=served.api):
        return client.post("jobs", json={"workflow": "render", "priority": priority})

    job = served.api.get(f"jobs/{start(-7).json()['job']}").json()
    assert (job["queue"], job["priority"]) == ("video", -7)
    assert [start(bad).status_code for bad in (101, 1.5, True, "high", [1])] == [400] * 5
    assert start(7, served.client(served.new_token("some", workflows=("render",)))).status_code == 401
