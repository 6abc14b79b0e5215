"""A run whose stored values no longer fit their models or shapes is held, and goes on once the code is fixed."""

import re
from dataclasses import make_dataclass
from enum import Enum
from types import SimpleNamespace

import pytest
from pydantic import Field, create_model

from treadle import Fail, Given, JobError, Run, Thing, TreadleError, each
from treadle.app import deploying
from treadle.engine.admin import control

Reason = Enum("Reason", {"LATE": "Late", "LOST": "Lost"})
Fewer = Enum("Reason", {"LOST": "Lost"})
OLD = {"cents": (int | None, None), "reason": (Reason, Reason.LATE)}
RENAMED = {"amount": (int | None, None), "reason": (Reason, Reason.LATE)}
GONE = r"It was given `cents`, which is gone from Refund, and not `amount`\. Put that field back\."


@pytest.fixture
def deploy(new_app, sandbox):
    """Starts an app with these fields in its Refund, and gives its functions and what they have received."""

    def start(fields, wrap=lambda model: model, *, yaml=None, is_ready=True):
        app, received = new_app(), []
        Refund = create_model("Refund", **fields)
        Wrapped = wrap(Refund)

        @app.transaction
        def store(run: Run, what: Wrapped) -> None:
            if not is_ready:
                raise Fail("Not yet.")
            received.extend(what) if isinstance(what, list) else received.append(what)

        @app.call(only_when="what's reason is not empty")
        def refund(what: Refund) -> Refund:
            received.append(what)
            return what

        @app.call
        def fetch() -> Given[None]:
            received.append("fetched")
            return store.given(Refund(cents=500))

        @app.transaction
        def nothing(run: Run) -> None: ...

        box = sandbox(app, yaml)
        return SimpleNamespace(**locals())

    return start


def order_of(model):
    return create_model("Order", refund=model)


def check_it_is_held_and_then_goes_on(deploy, changed, message, *wrap, **options):
    new = deploy(changed, *wrap, **options)
    for _ in range(2):  # a retry alone mends nothing
        new.box.advance("1h")
        held = new.box.runs("held")
        assert held and not new.received
        for run in held:
            assert re.search(message, run.error), run.error
        new.app.engine.retry(None)
    fixed = deploy(OLD, *wrap)
    fixed.box.advance("3h")
    assert {job.state for job in fixed.app.engine.jobs()} == {"done"}
    return [getattr(each, "refund", each).cents for each in fixed.received]


@pytest.mark.parametrize(
    ("changed", "message"),
    [
        (RENAMED, f"The argument `what` of `refund` no longer fits: {GONE}"),
        (OLD | {"cents": (str, "")}, "Field `cents`: It was given as number, and is now text. Change it back."),
        (OLD | {"cents": (list[int], [])}, "Field `cents`: It was given as number, and is now list of number"),
        (OLD | {"reason": (Fewer, Fewer.LOST)}, "Field `reason`: `Late` is no longer an option of Reason"),
        (OLD | {"note": str}, "not given Refund's `note`. Give that field a default."),
        (OLD | {"cents": (int, Field(lt=100))}, "not a valid Refund in `cents`"),
    ],
    ids=["renamed", "retyped", "now a list", "member gone", "newly required", "narrowed"],
)
def test_an_argument(deploy, changed, message):
    old = deploy(OLD)
    old.app.schedule(old.refund.given(old.Refund(cents=500)))
    assert check_it_is_held_and_then_goes_on(deploy, changed, message) == [500]


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    "changed",
    [
        OLD | {"note": (str, "new")},
        OLD | {"cents": (float, 0.0)},
        {"reason": OLD["reason"]},
        RENAMED | {"amount": (int, Field(alias="cents"))},
    ],
    ids=["new field", "widened", "removed", "renamed with an alias"],
)
def test_a_harmless_change_holds_nothing(deploy, changed):
    old = deploy(OLD)
    old.app.schedule(old.store.given(old.Refund(cents=500)))
    new = deploy(changed)
    new.box.work()
    assert new.received == [new.Refund(cents=500)]


def test_a_nested_model(deploy):
    old = deploy(OLD, order_of)
    old.app.schedule(old.store.given(old.Wrapped(refund=old.Refund(cents=500))))
    assert check_it_is_held_and_then_goes_on(deploy, RENAMED, f"Field `refund`: {GONE}", order_of) == [500]


@pytest.mark.parametrize(
    ("changed", "message"),
    [(RENAMED, f"Item 40: {GONE}"), (OLD | {"cents": (int, Field(0, lt=100))}, "Item 40: It is not a valid Refund")],
    ids=["renamed", "narrowed"],
)
def test_the_last_item_of_a_long_list(deploy, changed, message):
    def listed(model):
        return list[model]

    old = deploy(OLD, listed)
    old.app.schedule(old.store.given([*[old.Refund()] * 39, old.Refund(cents=500)]))
    new = deploy(changed, listed)
    new.box.work()
    [held] = new.box.runs("held")
    assert re.search(message, held.error)


def test_a_dataclass(deploy):
    def plain(model):
        return make_dataclass("Refund", [(next(iter(model.model_fields)), int | None, None)])

    old = deploy(OLD, plain)
    old.app.schedule(old.store.given(old.Wrapped(500)))
    assert check_it_is_held_and_then_goes_on(deploy, RENAMED, GONE, plain) == [500]


def test_the_items_of_a_job_and_the_arguments_of_a_then(deploy):
    old = deploy(OLD)
    old.app.schedule(old.store.given(each([old.Refund(cents=cents) for cents in range(20)])))
    old.app.schedule(old.nothing.given(), then=old.store.given(old.Refund(cents=500)))
    assert sorted(check_it_is_held_and_then_goes_on(deploy, RENAMED, GONE)) == [*range(20), 500]


def test_a_dry_run_lists_what_would_be_held(deploy, new_app, url):
    old, new = deploy(OLD), new_app(database_url=url)
    for given in (old.store.given(old.Refund()), old.store.given(each([old.Refund(cents=1)] * 20))):
        old.app.schedule(given)
    Refund = create_model("Refund", **RENAMED)

    @new.transaction
    def store(run: Run, what: Refund) -> None: ...

    [held] = deploying.deploy(new.engine.database, dry_run=True).held
    assert (held.job, held.count) == ("job-2", 20) and re.search(GONE, held.reason)


def test_a_continuation_in_a_checkpoint(deploy):
    old = deploy(OLD, is_ready=False)
    job = old.app.schedule(old.fetch.given())
    old.box.work()
    job.retry()
    assert check_it_is_held_and_then_goes_on(deploy, RENAMED, f"`what` of `store` no longer fits: {GONE}") == [500]


def test_a_result_in_a_checkpoint_can_be_replaced_and_one_that_was_kept_is_refused(deploy):
    old = deploy(OLD)
    done, job = (old.app.schedule(old.refund.given(old.Refund(cents=500)), after=after) for after in ("0s", "1s"))
    old.box.work()
    old.box.replace(old.refund, lambda what: 1 / 0)
    old.box.advance("1s")
    old.app.engine.retry([job.run], result=control.ManualResult({"cents": 500, "reason": "Late"}))
    new = deploy(RENAMED)
    new.box.advance("2s")
    with pytest.raises(JobError, match=f"The result of `refund` no longer fits: {GONE}"):
        new.app.job(job.id).wait()
    with pytest.raises(TreadleError, match=GONE):
        new.app.job(done.id).wait()
    new.app.engine.retry([job.run], result=control.ManualResult({"amount": 500}))
    new.box.work()
    assert (new.app.job(job.id).result.amount, new.received) == (500, [])


SHAPES = """
    shapes:
      Event: {cents: number}
    types:
      Note: {cents: number}
    workflows:
      waits:
        parameters: {events: list of Event}
        steps:
          - {create: Note, set: {cents: "${events's cents:sum}"}}
      inner:
        steps:
          - http: {url: "https://example.com/event", returns: Event}
            as: reply
          - schedule: mail
            for_each: "[1]"
            then: {schedule: note, with: {cents: "${reply's cents}"}}
          - use: mail
          - {create: Note, set: {cents: "${reply's cents}"}}
      outer:
        steps: [use: inner]
      mail:
        steps:
          - http: {url: "https://example.com/later"}
      note:
        parameters: {cents: number}
        steps:
          - {create: Note, set: {cents: "${cents}"}}
"""


def test_a_shape_of_the_app_file(new_app, sandbox):
    def deploy(yaml):
        box = sandbox(app := new_app(), yaml)
        box.reply("https://example.com/event", json={"cents": 500})
        box.reply("https://example.com/later", status=200 if deployed else 429)
        deployed.append(app)
        return app, box

    deployed = []
    app, box = deploy(SHAPES)
    app.schedule(app.workflow("waits").given(events=[{"cents": 500}]), after="1m")
    app.schedule(app.workflow("outer").given())
    box.work()
    app, box = deploy(SHAPES.replace("Event: {cents", "Event: {amount").replace("'s cents", "'s amount"))
    box.advance("1h")
    app.engine.retry(None)  # to today's versions
    box.advance("1h")
    held = box.runs("held")
    assert [run.workflow for run in held] == ["waits", "outer", "note"] and not app.engine.data.evaluate_as_json(
        "search for Note"
    )
    for run in held:
        assert re.search("`cents`, which is gone from .*, and not `amount`", run.error), run.error
    app, box = deploy(SHAPES.replace("Event: {", "Event: {note: text, "))
    app.engine.retry(None)
    box.advance("3h")
    assert app.engine.data.evaluate_as_json("search for Note's cents") == [500] * 3


class Buyer(Thing): ...


class Seller(Thing): ...


@pytest.mark.parametrize("in_model", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (dict[str, int], str, "was given as JSON, and is now text"),
        (list[str], list[int | str], "was given as text, and is now JSON"),
        (Buyer, Seller, "was given as Buyer, and is now Seller"),
    ],
)
def test_a_text_that_would_stand_for_something_else(new_app, sandbox, in_model, old, new, message):
    received = []

    def start(annotation):
        app = new_app()
        app.type(Buyer), app.type(Seller)
        Deal = create_model("Deal", party=annotation, __config__={"arbitrary_types_allowed": True})
        Party = Deal if in_model else annotation

        @app.transaction
        def take(run: Run, party: Party) -> None:
            received.append(party)

        return app, sandbox(app), take, Deal

    app, _, take, Deal = start(old)
    value = app.create(Buyer) if old is Buyer else ["12"] if old == list[str] else {"a": 1}
    app.schedule(take.given(Deal(party=value) if in_model else value))
    app, box, *_ = start(new)
    for _ in range(2):  # a retry alone mends nothing
        box.work()
        assert [message in run.error for run in box.runs("held")] == [True] and not received
        app.engine.retry(None)
    start(old)[1].work()
    assert [each.party if in_model else each for each in received] == [value]
