"""Small ways to move a Harness part of the way, and to say where it has come to."""

from unittest.mock import patch

from treadle.engine.worker import batch

OUTBOX = "settings: {email: {from: app@example.com, server: outbox}}\n"


def advance(app, runs=1):
    """Has the worker perform this many segments, one to a slice."""
    with patch.object(batch, "MOST_RUNS", 1):
        for _ in range(runs):
            app.worker.step()


def counts(job):
    return {state: count for state, count in job.runs.items() if count}


def only(items):
    [item] = items
    return item


def notes(app):
    """The text of each Note, which is what these tests' workflows leave behind."""
    return app.eval("search for Note's text")


def emails(app):
    return len(list((app.folder / ".treadle" / "outbox").glob("*.eml")))
