"""A call's outcome is stored at once, even if what follows from it needs a type that an import has."""

from contextlib import suppress

import pytest
from support.web import HANG_UP

from treadle import fault_points
from treadle.store import Reserved

APP = """
services:
  api: {url: "${env API}"}
types:
  Task: {code: text}
  Note: {text: text}
workflows:
  pay:
    steps: [{http: {service: api, method: POST, url: /pay}}]
  pay_and_write:
    steps: [{http: {service: api, method: POST, url: /pay}}, {create: Task}]
  pay_with_then:
    steps:
      - schedule: pay
        then: {schedule: note, with: {n: "${search for Task:count}"}}
  write_and_pay:
    steps: [{create: Task}, {http: {service: api, method: POST, url: /lost}}, {create: Task}]
  watch:
    trigger: Task
    steps: [{create: Note}]
  note:
    parameters: {n: {type: number, default: 0}}
    steps: [{create: Note, set: {text: "${n}"}}]
"""


@pytest.mark.parametrize("database", ["postgres"])
@pytest.mark.parametrize(
    ("workflow", "state"), [("pay_and_write", "done"), ("pay_with_then", "done"), ("write_and_pay", "held")]
)
def test_outcomes_are_stored_and_other_work_goes_on(start, web, tmp_path, monkeypatch, workflow, state):
    h = start(APP, API=web.url)
    web.answer = lambda request: HANG_UP if request.path == "/lost" else (200, {})
    needing, other = h.schedule(workflow), h.schedule("pay")
    while len(web.requests) < 2:
        h.worker.step()

    def work():
        note = h.schedule("note")
        for _ in range(10):
            with suppress(Reserved):  # as in `Worker.run`
                h.worker.step()
        assert not h.worker.has_outcomes
        assert [h.app.job(job).state for job in (needing, other, note)] == ["active", "done", "done"]

    monkeypatch.setattr(fault_points, "after_copying", [work])
    (path := tmp_path / "tasks.csv").write_text("code\na\n")
    h.app.data.import_file(path, "Task")
    h.worker.step()  # which finds the type free
    h.work()
    assert (h.app.job(needing).state, len(web.requests)) == (state, 2)
