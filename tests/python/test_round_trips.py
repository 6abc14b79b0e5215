"""An argument or a result comes back equal on every path, or is refused when it is given."""

import io
import json
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, Flag, IntEnum
from typing import Any, Literal, NamedTuple
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel, PrivateAttr, create_model
from support.harness import START
from typing_extensions import TypedDict

from treadle import App, Given, JobError, Run, Thing, TreadleError, batches, each
from treadle.app.backups import back_up, restore
from treadle.engine.admin import control
from treadle.testing import Sandbox
from treadle.values.convert import to_json

BERLIN = ZoneInfo("Europe/Berlin")
LONG = 1234567890123456789
MOMENT = datetime(2027, 1, 1, 0, 0, 0, 123456, UTC)


class Colour(Enum):
    RED = "red"
    GREEN = "green"


class Level(IntEnum):
    LOW = 0
    HIGH = 1


class Access(Flag):
    READ = 1
    WRITE = 2


@dataclass
class Point:
    x: int
    name: str | None


class Pair(NamedTuple):
    left: str
    right: Decimal


class Row(TypedDict):
    id: int
    day: date


class Patch(BaseModel):
    bio: str | None = "none yet"
    id: int = 0
    seen: datetime | None = None
    photo: bytes = b""
    tags: Sequence[str] = ()


TEXTS = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), max_size=5)
TEXTS |= st.sampled_from(["", " ", "${x}", "null", "12"])
INTS = st.integers(-(2**63), 2**64 - 1) | st.sampled_from([0, 2**53, 2**53 + 1, -(2**63), 2**64 - 1])
ZONES = st.sampled_from([UTC, BERLIN, timezone(timedelta(hours=-3, minutes=-30))])
DATETIMES = st.datetimes(datetime(2, 1, 1), datetime(9998, 1, 1), timezones=ZONES)  # noqa: DTZ001
DECIMALS = st.decimals(allow_nan=False, allow_infinity=False)
BYTES = st.binary(max_size=6) | st.just(b"bytes;base64,AA==")
SCALARS = {
    int: INTS,
    float: st.floats(allow_nan=False, allow_infinity=False),
    bool: st.booleans(),
    str: TEXTS,
    bytes: BYTES,
    datetime: DATETIMES,
    timedelta: st.timedeltas(timedelta(days=-10_000), timedelta(days=10_000)),
    date: st.dates(),
    time: st.times(),
    Decimal: DECIMALS,
    UUID: st.uuids(),
    Colour: st.sampled_from(Colour),
    Level: st.sampled_from(Level),
    Access: st.sampled_from([Access.READ, Access.READ | Access.WRITE]),
    Literal["", "a"]: st.sampled_from(["", "a"]),
    Literal[1, "1"]: st.sampled_from([1, "1"]),
    int | str: INTS | TEXTS,
    tuple[int, str]: st.tuples(INTS, TEXTS),
    set[int]: st.sets(INTS, max_size=3),
    frozenset[str]: st.frozensets(TEXTS, max_size=3),
    dict[str, int | None]: st.dictionaries(TEXTS, INTS | st.none(), max_size=3),
    dict[int, list[str]]: st.dictionaries(INTS, st.lists(TEXTS, max_size=2), max_size=2),
    Point: st.builds(Point, INTS, TEXTS | st.none()),
    Pair: st.builds(Pair, TEXTS, DECIMALS),
    Row: st.fixed_dictionaries({"id": INTS, "day": st.dates()}),
    Patch: st.fixed_dictionaries(
        {}, optional={"bio": TEXTS | st.none(), "id": INTS, "seen": DATETIMES, "photo": BYTES}
    ).map(lambda fields: Patch(**fields)),
}


@st.composite
def cases(draw):
    """An annotation, of up to three layers around a scalar, and two values of it."""
    annotation = draw(st.sampled_from(list(SCALARS)))
    values, layers = SCALARS[annotation], ["optional", "model"]
    if annotation not in (datetime, bytes, Patch):  # a list of lists is JSON, with no room for a zone or most bytes
        layers += ["list", "tuple"]
    for depth, layer in enumerate(draw(st.lists(st.sampled_from(layers), max_size=3))):
        if layer == "optional":
            annotation, values = annotation | None, values | st.none()
        elif layer == "model":
            annotation = create_model(f"Model{depth}", held=annotation)
            values = st.builds(annotation, held=values)
        else:
            values = st.builds(
                lambda items, times: items * times, st.lists(values, max_size=3), st.sampled_from([1, 9])
            )
            annotation, values = (
                (list[annotation], values) if layer == "list" else (tuple[annotation, ...], values.map(tuple))
            )
    return annotation, draw(values), draw(values)


def declare(app, annotation, default, received):
    """Functions that note what they receive, on each path that a value can take."""

    def typed(decorator, **annotations):
        def decorate(body):
            body.__annotations__ = {"value": annotation, "return": annotation} | annotations
            return decorator(body)

        return decorate

    @typed(app.call)
    def call(value=default):
        received.append(value)
        return value

    @typed(app.transaction)
    def transaction(run, value):
        received.append(value)
        return value

    @typed(app.transaction, value=list[annotation], **{"return": None})
    def batch(run, value):
        received.extend(value)

    @typed(app.call, **{"return": Given[annotation]})
    def first(value):
        return second.given(value)

    @typed(app.transaction, **{"return": Given[annotation]})
    def second(run, value):
        run.email("ada@example.com", "A checkpoint")
        run.schedule(transaction.given(value))
        return call.given(run.use(transaction.given(value)))

    return call, transaction, batch, first


def same(back, sent):
    if isinstance(sent, list | tuple):
        return isinstance(back, type(sent)) and back == sent and all(map(same, back, sent))
    if isinstance(sent, datetime):
        return back == sent and (back.tzinfo, back.utcoffset()) == (sent.tzinfo, sent.utcoffset())
    if isinstance(sent, BaseModel) and back.model_fields_set != sent.model_fields_set:
        return False
    return back == sent and type(back) is type(sent)


@settings(max_examples=60, phases=[Phase.generate], suppress_health_check=list(HealthCheck))
@given(cases())
def test_a_value_comes_back_equal_on_every_path(tmp_path_factory, case):
    annotation, value, other = case
    received = []
    with App(tmp_path_factory.mktemp("app"), environ={}) as app:
        call, transaction, batch, first = declare(app, annotation, value, received)
        with Sandbox(app) as box:
            results = [box.run(each) for each in (call.given(value), call.given(), first.given(value))]
            assert same(results, [value] * 3) and same(received, [value] * 5)
            received.clear()
            box.run(batch.given(batches([other, value] * 10, 18)), then=transaction.given(value))
            assert same(received, [other, value] * 10 + [value])
            if not app.engine.definition.workflows["call"].returns.item:  # a list needs `batches`
                received.clear()
                box.run(transaction.given(each([other, value] * 10)))
                assert same(received, [other, value] * 10)


EDGES = [
    (str | None, ["", None]),
    (list[str | None] | None, [None, [], ["", None] * 10]),
    (int, [LONG, -(2**63)]),
    (bytes, [b"", b"\xff\xd8\0", b"text"]),
    (datetime, [MOMENT]),
    (timedelta, [timedelta(microseconds=-1)]),
    (list[Patch], [[Patch(bio="", id=LONG, seen=MOMENT), Patch(bio=None), Patch()] * 6]),
]
edges = pytest.mark.parametrize(("annotation", "values"), EDGES, ids=lambda each: str(each)[:20])


@edges
def test_it_survives_a_backup_and_a_restart(new_app, url, annotation, values):
    old, new, received, backup = new_app(), new_app(database_url=url), [], io.BytesIO()
    *_, first = declare(old, annotation, values[0], received)
    with Sandbox(old, start=START):
        jobs = [old.schedule(first.given(value)).id for value in values]
        back_up(old.engine.database, backup)
    declare(new, annotation, values[0], received)
    restore(new.engine.database, io.BytesIO(backup.getvalue()), "backup")
    with Sandbox(new, start=START, database_url=url) as box:
        new.engine.resume(None)
        box.work()
        assert [new.job(job).result for job in jobs] == values


@edges
@pytest.mark.parametrize("database", ["sqlite"])
def test_the_json_that_is_shown_gives_the_same_value_to_retry_and_as_a_default(app, sandbox, annotation, values):
    call, *_ = declare(app, annotation, values[0], [])
    box = sandbox()
    by_default = app.engine.schedule("call", {})
    jobs = [app.schedule(call.given(value)) for value in values]
    box.work()
    assert app.job(by_default.job).result == values[0]
    box.replace(call, lambda value: 1 / 0)
    for job, value in zip(jobs, values, strict=True):
        shown = json.loads(json.dumps(to_json(job.report().result)), parse_float=Decimal)
        held = app.schedule(call.given(value))
        box.work()
        app.engine.retry([held.run], result=control.ManualResult(shown))
        box.work()
        assert held.result == value


class Cached(BaseModel):
    _hits: int = PrivateAttr(0)


class Tree(BaseModel):
    children: list["Tree"] = []


def grown(depth):
    root = tree = Tree()
    for _ in range(depth):
        tree.children.append(tree := Tree())
    return root


def used():
    cached = Cached()
    cached._hits = 1
    return cached


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (int, 2**64, "up to 64 bits"),
        (float, LONG, "no int past 2\\*\\*53"),
        (bytes, "text", "Expected bytes"),
        (dict[str, bytes], {"a": b"\xff"}, "Put bytes in a model's field"),
        (dict[str, float], {"a": float("inf")}, "not a valid"),
        (dict[str, Any], {"a": (1, 2)}, "would come back from JSON as"),
        (str | UUID, str(UUID(int=1)), "would come back from JSON as"),
        (Tree, grown(120), "nested more than 200 levels"),
        (list[Tree], [grown(600)], "nested more than 200 levels"),
        (Cached, used(), "private attribute `_hits`"),
    ],
)
def test_what_would_change_is_refused(app, annotation, value, message):
    def echo(value): ...

    echo.__annotations__ = {"value": annotation}
    with pytest.raises(TreadleError, match=f"Argument `value` of `echo`: .*{message}"):
        app.schedule(app.call(echo).given(value))


def test_guards_tell_apart_the_last_digit_and_see_empty_text_as_empty(app, sandbox):
    ran = []

    @app.call(once_per="id", only_when="id > 0 and note is empty and ids is empty")
    def by_id(id: int, note: str | None = "", ids: list[int] | None = None) -> None:
        ran.append(id)

    @app.call(once_per='["order-":append patch\'s id]')
    def by_field(patch: Patch) -> None:
        ran.append(patch.id)

    @app.call(once_per="at")
    def by_time(at: datetime) -> None:
        ran.append(at)

    @app.call(rate="1/h", per="id")
    def paced(id: int) -> None:
        ran.append(id)

    @app.call(once_per="id + 1")
    def rounded(id: int) -> None: ...

    box, ids, later = sandbox(), [LONG, LONG + 1, LONG], MOMENT + timedelta(microseconds=1)
    for starts, expected in [
        ([by_id.given(id) for id in ids], ids[:2]),
        ([by_field.given(Patch(id=id)) for id in ids], ids[:2]),
        ([paced.given(id) for id in ids], ids[:2]),
        ([by_id.given(each([LONG + 2, LONG + 3, LONG + 2]))], [LONG + 2, LONG + 3]),
        ([by_time.given(at) for at in (MOMENT, later, MOMENT.astimezone(BERLIN))], [MOMENT, later]),
    ]:
        ran.clear()
        for start in starts:
            app.schedule(start)
        box.work()
        assert sorted(ran) == expected
    with pytest.raises(TreadleError, match=f"In `id`: {LONG} is too long for a number"):
        app.schedule(rounded.given(LONG))


def test_a_returned_function_goes_once_for_each_long_id_and_repeats_its_exact_result(app, sandbox):
    ran = []

    @app.call(once_per="id")
    def charge(id: int) -> Patch:
        ran.append(id)
        return Patch(bio="", id=id)

    @app.call
    def first(id: int) -> Given[Patch]:
        return charge.given(id)

    box, ids = sandbox(), [LONG, LONG + 1, LONG]
    assert same([box.run(first.given(id)) for id in ids], [Patch(bio="", id=id) for id in ids])
    assert ran == ids[:2]


YAML = """
    types:
      Note: {text: text, number: number, texts: list of text}
    workflows:
      reads:
        steps:
          - {python: patch, as: patch}
          - {python: texts, as: texts}
          - {python: nothing, as: nothing}
          - return:
              bio: ${patch's bio is empty}
              seen: ${patch's seen}
              last: ${texts:last item is empty}
              count: ${nothing:count}
      reads id:
        steps:
          - {use: patch, as: patch}
          - {create: Note, set: {number: "${patch's id}"}}
      gives:
        steps:
          - {python: digits, with: {id: 1234567890123456789}, as: digits}
          - return: {digits: "${digits}"}
      takes:
        parameters: {number: {type: number, optional: yes}, texts: {type: list of text, optional: yes}}
        steps:
          - return: {empty: "${texts:last item is empty}"}
"""


def test_the_app_file_and_things_see_plain_values_and_refuse_what_a_number_would_round(app, sandbox):
    class Note(Thing):
        number: int | None
        texts: list[str]

    @app.call
    def patch() -> Patch:
        return Patch(bio="", id=LONG, seen=MOMENT.astimezone(BERLIN))

    @app.call
    def texts() -> list[str]:
        return ["a", ""] * 20

    @app.call
    def nothing() -> list[int] | None:
        return None

    @app.call
    def digits(id: int) -> str:
        return str(id)

    @app.transaction
    def passes(run: Run, texts: list[str]) -> bool:
        run.create(Note, texts=texts)
        return run.use(app.workflow("takes").given(texts=texts))["empty"]

    box, workflow = sandbox(yaml=YAML), app.workflow
    seen = MOMENT.replace(microsecond=123000)
    assert box.run(workflow("reads").given()) == {"bio": True, "seen": seen, "last": True, "count": 0}
    assert box.run(workflow("gives").given()) == {"digits": str(LONG)}
    assert box.run(passes.given(["a", ""] * 20)) is True
    assert app.search(Note)[0].texts == ["a", ""] * 20
    with pytest.raises(JobError, match=f"In `patch's id`: {LONG} is too long for a number.*Declare it as text"):
        box.run(workflow("reads id").given())
    for refused in (lambda: app.create(Note, number=LONG), lambda: app.schedule(workflow("takes").given(number=LONG))):
        with pytest.raises(TreadleError, match=r"too long for a number.*Declare it as text"):
            refused()


def test_a_secret_in_a_field_that_was_left_at_its_default_is_hidden_in_history(tmp_path, environ):
    class Login(BaseModel):
        token: str = "sk-very-secret"

    yaml = 'workflows: {ping: {steps: [http: {url: "https://example.com", headers: {Token: "${env TOKEN}"}}]}}'
    (tmp_path / "app.yaml").write_text(yaml)
    with App(tmp_path, environ=environ | {"TOKEN": Login().token}) as app:

        @app.call
        def echo(login: Login) -> Login:
            return login

        assert app.run(echo.given(Login())) == Login()
        run = app.engine.run("run-1")
        assert run.arguments["login"] == run.steps[0].result == {"token": "[env TOKEN]"}
