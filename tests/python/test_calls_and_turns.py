"""However many quick calls wait for a worker's room, other jobs get their turns."""

import threading

import pytest

from treadle import Run, each


@pytest.mark.parametrize("as_list", [False, True])
@pytest.mark.parametrize("limit", [{}, {"concurrency": 4}])
def test_database_work_does_not_wait_for_a_line_of_quick_calls(app, as_list, limit):
    go_on, called, seen = threading.Event(), [], []

    @app.call(**limit)
    def quick(n: int) -> None:
        go_on.wait(30)
        called.append(n)

    @app.transaction
    def other(run: Run) -> None:
        seen.append(len(called))

    app.schedule_many([quick.given(each(range(200)))] if as_list else [quick.given(n) for n in range(200)])
    worker = app.engine.worker(calls=4)
    with worker.present():
        while worker.is_busy:
            worker.step()
        app.schedule(other.given())
        go_on.set()
        while not seen:
            while len(worker._calls.ended) < len(worker._calls.open):
                worker._calls.wait(1)
            worker.step()
    assert seen[0] <= 40
