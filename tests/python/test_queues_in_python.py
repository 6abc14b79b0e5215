"""Queues and priorities, as Python declares and chooses them."""

import pytest

from treadle.errors import BadValue


def test_a_start_chooses_its_queue_and_priority(app, sandbox):
    @app.call(queue="heavy", priority=5)
    def export() -> int:
        return 1

    box = sandbox()
    choices = [{}, {"queue": "default"}, {"priority": 0}, {"queue": "gpu", "priority": -100}]
    jobs = [app.schedule(export.given(), **options) for options in choices]
    box.work()
    wanted = [("heavy", 5), ("default", 5), ("heavy", 0), ("gpu", -100)]
    assert [job.result for job in jobs] == [1] * 4
    assert [(run.queue, run.priority) for run in box.runs()] == wanted
    assert [(job.queue, job.priority) for job in app.engine.jobs()] == wanted


@pytest.mark.parametrize("options", [{"priority": 101}, {"priority": 1.5}, {"priority": True}, {"queue": "a b"}])
def test_a_start_with_a_bad_queue_or_priority_is_refused(app, sandbox, options):
    @app.call
    def export() -> None: ...

    box = sandbox()
    with pytest.raises(BadValue, match=r"is not a (priority|queue's name)"):
        app.schedule(export.given(), **options)
    assert box.runs() == []
