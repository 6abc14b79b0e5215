"""A worker performs only the runs in its queues, however they were started."""

import io

import pytest
from support.harness import Harness
from support.progress import notes

from treadle.app import Engine, Simulation
from treadle.app.backups import back_up, restore
from treadle.definition import InvalidApp

APP = """
types:
  Note: {text: text}
  Film: {name: text}
workflows:
  note:
    parameters: {text: text}
    steps: [{create: Note, set: {text: "${text}"}}]
  render:
    queue: video
    parameters: {n: {type: number, default: 0}}
    steps: [{create: Note, set: {text: "render ${n}"}}]
  both:
    steps: [schedule: render, {schedule: note, with: {text: beside}}]
  all:
    steps:
      - schedule: render
        for_each: "[1, 2]"
        with: {n: "${this}"}
        then: {schedule: note, with: {text: then}}
"""


class Fleet:
    """A worker for the default queue, and one for `video`."""

    def __init__(self, h):
        self.h, self.workers = h, {name: h.new_worker(queues=name) for name in ("default", "video")}

    def work(self, queue, duration="0s"):
        """Returns the notes that this queue's worker makes."""
        before = len(notes(self.h))
        self.h.work(duration, self.workers[queue])
        assert self.workers[queue].is_idle
        return notes(self.h)[before:]


def waiting(h):
    return [(run.workflow, run.queue) for run in h.runs("waiting")]


def test_a_job_has_runs_in_several_queues(start):
    fleet = Fleet(h := start(APP))
    job = h.schedule("both")
    assert fleet.work("video") == []
    assert fleet.work("default") == ["beside"]
    assert [run.waiting_for for run in h.runs("waiting")] == ["a worker that takes the queue `video`"]
    assert h.app.job(job).next_due == h.now
    assert fleet.work("video") == ["render 0"]
    assert h.app.job(job).state == "done"


def test_a_list_and_its_then_each_go_to_their_own_queue(start):
    fleet = Fleet(h := start(APP))
    h.schedule("all")
    assert [fleet.work(name) for name in ("default", "video", "default")] == [[], ["render 1", "render 2"], ["then"]]


def test_a_worker_without_queues_takes_all(start):
    h = start(APP)
    assert h.run("all").state == "done"
    with h.app.database.read() as unit:
        assert unit.tx.journal.value("SELECT count(*) FROM treadle_turn") == 0


def test_any_worker_ticks_and_the_run_waits_in_its_queue(start):
    fleet = Fleet(h := start(APP.replace("queue: video", "queue: video\n    cron: '* * * * *'")))
    assert (fleet.work("default", "61s"), waiting(h)) == ([], [("render", "video")])
    assert fleet.work("video") == ["render 0"]


TRIGGER = """
  film:
    steps: [{create: Film, set: {name: new}}]
  on_film:
    queue: video
    trigger: Film
    steps: [{create: Note, set: {text: "${thing now's name}"}}]
  also_on_film:
    trigger: Film
    steps: [{create: Note, set: {text: also}}]
"""


def test_a_trigger_waits_in_its_queue(start):
    fleet = Fleet(h := start(APP + TRIGGER))
    h.schedule("film")
    assert [fleet.work("default"), fleet.work("video")] == [["also"], ["new"]]


def test_the_triggers_of_an_import_wait_in_their_queues(treadle):
    treadle.write(APP + TRIGGER)
    treadle("import", treadle.write("name\none\ntwo\n", "films.csv"), "--type", "Film", "--triggers")
    treadle("work", "--until-idle", "--queues", "video")
    assert treadle.json("eval", "search for Note's text") == ["one", "two"]


def test_queues_share_a_limit_and_each_worker_serves_its_own_part_of_the_line(start, web):
    step = "steps: [{http: {service: s, url: /}}, {create: Note, set: {text: %s}}]"
    fleet = Fleet(
        h := start(f"""
        types: {{Note: {{text: text}}}}
        services: {{s: {{url: "{web.url}", rate: 1/s}}}}
        workflows:
          near: {{{step % "near"}}}
          far: {{queue: video, {step % "far"}}}
        """)
    )
    for name in ("far", "far", "near", "near"):
        h.schedule(name)
    h.work("0s", fleet.workers["video"])
    assert notes(h) == ["far"]
    assert fleet.work("default", "10s") == ["near", "near"]
    assert fleet.work("video") == ["far"]


def test_pause_resume_and_cancel_reach_other_queues(start):
    fleet = Fleet(h := start(APP))
    paused, cancelled = h.schedule("all"), h.schedule("render", n=9)
    fleet.work("default")
    h.app.pause([paused])
    h.app.cancel([cancelled])
    assert fleet.work("video") == []
    assert h.app.status().backlog == 0
    h.app.resume([paused])
    assert fleet.work("video") == ["render 1", "render 2"]


@pytest.mark.parametrize("as_list", [False, True])
def test_a_waiting_run_follows_its_workflow_to_a_new_queue(start, as_list):
    h = start(APP.replace("    queue: video\n", ""))
    h.schedule("render", ("n", [0, 0]) if as_list else None)
    h.write(APP)
    fleet = Fleet(h)
    assert (fleet.work("default"), waiting(h)) == ([], [("render", "video")] * (1 + as_list))
    assert fleet.work("video") == ["render 0"] * (1 + as_list)


def test_upgrade_and_retry_take_runs_out_of_a_queue_that_is_gone(start):
    h = start(APP.replace('"render ${n}"}}]', '"render ${n}"}}, {fail: No., only_when: n = 1}]'))
    failed, later = h.run("render", n=1).job, h.schedule("render", n=2)
    h.write(APP.replace("    queue: video\n", ""))
    fleet = Fleet(h)
    assert fleet.work("default") == []
    assert (h.app.retry([failed]).runs, h.app.upgrade([later]).runs) == (1, 1)
    assert sorted(fleet.work("default")) == ["render 1", "render 2"]


def test_a_delay_in_a_queue_is_counted_again_when_the_clock_is_put_back(start):
    fleet = Fleet(h := start(APP + "  soon:\n    steps: [{schedule: render, after: 2h}]\n"))
    h.schedule("soon")
    fleet.work("default")
    h.clock.millis -= 3_600_000
    assert fleet.work("video", "119m") == []
    assert fleet.work("video", "2m") == ["render 0"]


def test_queues_and_priorities_survive_a_backup_and_a_simulation_takes_all(start, tmp_path):
    h = start(APP)
    h.schedule("render", None, {"priority": 7})
    with Simulation(h.app, h.now) as simulation:
        assert [run.state for run in simulation.run(h.now).runs] == ["done"]
    back_up(h.app.database, file := io.BytesIO())
    file.seek(0)
    (other := tmp_path / "other").mkdir()
    (other / "app.yaml").write_text(APP)
    with Engine(other, environ={}, clock=h.clock) as engine:
        restore(engine.database, file, "backup", replace=True, resume=True)
    with Harness(other, APP, {}) as restored:
        assert [(run.queue, run.priority) for run in restored.runs()] == [("video", 7)]
        fleet = Fleet(restored)
        assert [fleet.work("default"), fleet.work("video")] == [[], ["render 0"]]


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        (APP.replace("queue: video", "queue: a b"), "app.yaml:10: `a b` is not a queue's name"),
        (APP.replace("queue: video", "priority: 101"), "app.yaml:10: `101` is not a priority"),
        (APP + "  outer:\n    steps: [use: render]\n", "inline it would run in the queue `default`"),
    ],
    ids=["name", "priority", "use"],
)
def test_mistakes_are_refused(start, text, message):
    with pytest.raises(InvalidApp, match=message):
        start(text)


def test_status_shows_each_queue_and_due_work_that_no_worker_takes(treadle):
    treadle.write(APP)
    treadle("schedule", "render", "--priority", "-5")
    treadle("schedule", "render", "--for-each", "n=[1, 2]")
    assert treadle.json("status", "--min-workers", 0)["ok"]
    with Engine(treadle.folder) as app:
        worker = app.worker(queues=frozenset({"default"}))
        with worker.present():
            worker.step()
            found, shown = treadle.json("status", "--max-lag", "1h", code=1), treadle("status", code=1).out
    assert found["problems"] == [
        "No live worker takes the queue `video`, which has 3 due runs. Start `treadle work --queues video`."
    ]
    rows = [(each["queue"], each["priority"], each["backlog"], each["workers"]) for each in found["queues"]]
    assert rows == [("default", 0, 0, 1), ("video", 0, 2, 0), ("video", -5, 1, 0)]
    assert (found["backlog"], found["workers"][0]["queues"]) == (3, ["default"])
    assert ["video", "-5", "1"] in [line.split()[:3] for line in shown.splitlines()]


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_commands_take_queues(treadle):
    treadle.write(APP)
    assert treadle.json("run", "all")["state"] == "done"
    job = treadle.json("schedule", "render", "--priority", 3)["job"]
    assert "No workflow has `queue: vidoe`" in treadle("work", "--until-idle", "--queues", "vidoe").err
    assert {("queue", "video"), ("priority", "3")} <= {tuple(it.split()) for it in treadle("jobs", job).out.split("\n")}
    assert treadle.json("follow", job, "--queues", "default", "--queues", "video")["state"] == "done"
    assert "--queues: No queue is named" in treadle.refusal("work", "--queues", "")
    assert "--no-worker" in treadle.refusal("serve", "--queues", "video", "--no-worker")
