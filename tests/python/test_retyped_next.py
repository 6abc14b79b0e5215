"""A returned function or a `then` that waits while its parameter comes to stand for something else."""

import pytest
from pydantic import create_model

from treadle import Given, Retry, Run, Thing, TreadleError
from treadle.app import deploying
from treadle.store.deploys import Deploys, Rename


class Buyer(Thing): ...


class Seller(Thing): ...


@pytest.mark.parametrize("way", ["then", "returned"])
@pytest.mark.parametrize(
    ("old", "new", "in_model", "message"),
    [
        (dict[str, int], str, False, "was given as JSON, and is now text"),
        (str, dict[str, int], False, "was given as text, and is now JSON"),
        (str, Buyer, False, "was given as text, and is now Buyer"),
        (str, Buyer, True, "was given as text, and is now Buyer"),
        (Buyer, Seller, True, "was given as Buyer, and is now Seller"),
    ],
)
def test_it_is_held_until_the_old_code_is_back(new_app, sandbox, way, old, new, in_model, message):
    received, is_busy = [], [True]

    def declare(annotation):
        app = new_app()
        app.type(Buyer), app.type(Seller)
        Deal = create_model("Deal", party=annotation, __config__={"arbitrary_types_allowed": True})
        Party = Deal if in_model else annotation

        @app.call
        def take(party: Party) -> None:
            if way == "returned" and is_busy:
                raise Retry(after=60)
            received.append(party.party if in_model else party)

        @app.transaction
        def begin(run: Run) -> Given[None] | None:
            given = take.given(Deal(party=value) if in_model else value)
            if way == "returned":
                return given
            run.schedule(idle.given(), after=60, then=given)
            return None

        @app.transaction
        def idle(run: Run) -> None:
            pass

        return app, begin

    app, begin = declare(old)
    box = sandbox(app)
    value = app.create(Buyer) if old is Buyer else '{"a": 1}' if old is str else {"a": 1}
    app.schedule(begin.given())
    box.advance("1s")
    is_busy.clear()

    app, _ = declare(new)
    box = sandbox(app)
    for _ in range(2):  # a retry alone mends nothing
        box.advance("5m")
        assert [message in run.error for run in box.runs("held")] == [True] and not received
        app.engine.retry(None)
    box.advance("5m")

    sandbox(declare(old)[0]).advance("15m")
    assert received == [value]


@pytest.mark.parametrize("way", ["run", "then", "returned"])
def test_it_follows_a_renamed_type(new_app, sandbox, way):
    received, is_busy = [], [True]

    def declare(Party):
        app = new_app()
        app.type(Party)

        @app.call
        def take(party: Party) -> None:
            if way == "returned" and is_busy:
                raise Retry(after=60)
            received.append(party.id)

        @app.transaction
        def begin(run: Run) -> Given[None] | None:
            given = take.given(run.create(Party))
            if way == "returned":
                return given
            run.schedule(idle.given() if way == "then" else given, after=60, then=given if way == "then" else None)
            return None

        @app.transaction
        def idle(run: Run) -> None:
            pass

        return app, begin

    app, begin = declare(Buyer)
    box = sandbox(app)
    app.schedule(begin.given())
    box.advance("1s")
    is_busy.clear()

    with app.engine.database.write(load=False) as unit:  # as `treadle rename` does ahead of a load
        Deploys(unit.tx).note_rename(Rename("Buyer", None, "Seller"))
    app, _ = declare(Seller)
    box = sandbox(app)
    box.advance("5m")
    if way == "run":  # its version names the old type
        app.engine.retry(None)
        box.advance("5m")
    assert (box.runs("held"), received) == ([], [each.id for each in app.search(Seller)]) and received


def test_an_old_process_cannot_start_it_with_what_it_no_longer_takes(new_app):
    def declare(annotation):
        app = new_app()

        @app.call
        def take(party: annotation) -> None:
            pass

        app.engine.load()
        return app, take

    old, take = declare(dict[str, int])
    declare(str)
    with pytest.raises(TreadleError, match="was given as JSON, and is now text"):
        old.schedule(take.given({"a": 1}))


def test_a_dry_run_lists_it(new_app):
    tried = []

    def declare(annotation):
        app = new_app()

        @app.call
        def take(party: annotation) -> None:
            tried.append(party)
            raise Retry(after=3600)

        @app.transaction
        def begin(run: Run) -> Given[None]:
            return take.given("ada")

        return app, begin

    app, begin = declare(str)
    app.schedule(begin.given())
    app.engine.worker().run(lambda: bool(tried))
    [held] = deploying.deploy(declare(dict[str, int])[0].engine.database, dry_run=True).held
    assert "was given as text, and is now JSON" in held.reason
