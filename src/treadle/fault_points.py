"""Named places at which a test can watch, delay or kill a process. Each is a list of hooks, empty in production."""

from collections.abc import Callable

before_run: list[Callable[[bool], object]] = []  # inside the batch's transaction; told whether the run is isolated
after_run: list[Callable[[], object]] = []  # with the run's locks held, and nothing committed
after_reading_tick: list[Callable[[], object]] = []  # of a cron or recurrence that is due, before it starts a job
after_conflict: list[Callable[[Exception], object]] = []  # a worker was refused a lock, and has rolled back
after_batch: list[Callable[[bool], object]] = []  # after the commit; told whether it has leased a run to isolate
after_signal: list[Callable[[str], object]] = []  # a signal is written and its key locked, and nothing is committed
after_looking_for_signal: list[Callable[[str], object]] = []  # a run has looked this key up, and has yet to commit
after_delivery: list[Callable[[], object]] = []  # a batch has woken runs for their signals, and has yet to commit
after_undoing_starts: list[Callable[[], object]] = []  # an undo job has been made, and nothing is committed
after_taking_undo: list[Callable[[], object]] = []  # an undo job has its next run, and nothing is committed
before_replay: list[Callable[[int], object]] = []  # of a flow from its start; told how many steps it has
after_starting_steps: list[Callable[[], object]] = []  # a flow has stored the steps that it awaits, and not committed
after_staging: list[Callable[[], object]] = []  # an import has read and checked its rows, and holds no lock
after_copying: list[Callable[[], object]] = []  # an import has written its rows, and has yet to commit
after_writing_files: list[Callable[[], object]] = []  # the editor has replaced a file, and has yet to commit its app
after_going_live: list[Callable[[], object]] = []  # the editor has committed an app, and still has it as a draft
before_migrating: list[Callable[[], object]] = []  # the database was seen to be out of date, and is not locked yet


def reach(point: list[Callable[..., object]], *facts: object) -> None:
    """Calls a fault point's hooks."""
    for hook in point:
        hook(*facts)
