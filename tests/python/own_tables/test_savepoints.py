"""Runs that share a transaction are undone one by one, whatever the run before has left of its savepoint."""

from contextlib import suppress
from itertools import product

import pytest
from sqlalchemy import text
from support.processes import PATIENCE

from treadle import Fail, Run, Thing, each
from treadle.engine.worker import batch, sharing
from treadle.engine.worker.sharing import Sharing
from treadle.store.backends.postgres.lock_waits import LockWaits

pytestmark = pytest.mark.parametrize("database", ["postgres"])

# What a run does, in order. With `fail` or `violate`, none of it is kept.
KINDS = [
    "",
    "row",
    "thing",
    "search row",
    "row thing",
    "row use",
    "use_in_vain row",
    "row use_in_vain",
    "row fail",
    "thing search fail",
    "thing row violate",
]


@pytest.fixture(autouse=True)
def long_parts(monkeypatch):
    """In a part of a list, nothing of Treadle's is sent between two runs."""
    for name in ("SECONDS", "LONGEST", "LONGEST_PART"):
        monkeypatch.setattr(batch, name, 10 * PATIENCE)
    monkeypatch.setattr(Sharing, "is_wanted", lambda *_: True)
    monkeypatch.setattr(sharing, "WORTH", 0)


def enter(run, number):
    run.connection.execute(text("INSERT INTO entry VALUES (:number)"), {"number": number})


def entries(own):
    return [number for (number,) in own.execute("SELECT number FROM entry ORDER BY 1")]


def test_every_kind_of_run_after_every_other(app, sandbox, own):
    own.execute("CREATE TABLE once (id int UNIQUE DEFERRABLE INITIALLY DEFERRED)")
    own.commit()
    runs = [kind.split() for pair in product(KINDS, repeat=2) for kind in pair]

    @app.type
    class Note(Thing):
        number: int

    @app.transaction(parallel=True)
    def inner(run: Run, number: int, fails: bool) -> None:
        enter(run, number)
        if fails:
            raise Fail("In vain.")

    @app.transaction(parallel=True)
    def item(run: Run, number: int) -> None:
        for action in runs[number]:
            match action:
                case "row":
                    enter(run, number)
                case "thing":
                    run.create(Note, number=number)
                case "search":
                    run.count(Note)
                case "use":
                    run.use(inner.given(number, False))
                case "use_in_vain":
                    with suppress(Exception):
                        run.use(inner.given(number, True))
                case "violate":
                    run.connection.execute(text("INSERT INTO once VALUES (1), (1)"))
                case "fail":
                    raise Fail("Undone.")

    box = sandbox()
    app.schedule(item.given(each(list(range(len(runs))))))
    box.work()
    kept = [(number, action) for number, run in enumerate(runs) if not {"fail", "violate"} & {*run} for action in run]
    assert entries(own) == [number for number, action in kept if action in ("row", "use")]
    assert sorted(note.number for note in app.search(Note)) == [number for number, action in kept if action == "thing"]


def test_a_run_that_is_blocked_at_its_very_end_takes_effect_once(app, sandbox, own, monkeypatch):
    """A cancel can arrive in any statement, and may be taken for a lock's time-out."""
    errors, statement = [], LockWaits.statement.fget
    monkeypatch.setattr(LockWaits, "statement", property(lambda waits: errors.pop() if errors else statement(waits)))
    tries = []

    @app.transaction(parallel=True)
    def item(run: Run) -> None:
        enter(run, 1)
        tries.append(1)
        if len(tries) == 1:
            errors.append("DO $$BEGIN RAISE serialization_failure; END$$")

    box = sandbox()
    job = app.schedule(item.given())
    box.advance("1m")
    assert (job.state, len(tries), entries(own)) == ("done", 2, [1])
