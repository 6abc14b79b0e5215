from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum
from pathlib import Path
from typing import Annotated, Any, Literal, NewType
from uuid import UUID

import pytest
from pydantic import BaseModel, Field, field_validator

from treadle import Run, Thing, TreadleError, field
from treadle.definition import InvalidApp


class Status(Enum):
    OPEN = "Open"
    DONE = "Done"


class Level(IntEnum):
    LOW = 1


class Tree(BaseModel):
    name: str = Field(alias="Name")
    status: Status = Status.OPEN
    children: list["Tree"] = []
    marks: list[int] | None = None
    extra: dict[str, int] = {}


class Price(BaseModel):
    cents: int

    @field_validator("cents")
    @classmethod
    def from_dollars(cls, dollars):
        return dollars * 100


class Patch(BaseModel):
    name: str | None = None
    note: str | None = None
    notify: bool = True


TREE = Tree(Name="a", marks=[], children=[Tree(Name="", status=Status.DONE, extra={"n": 2**60})])
KEPT = [
    (int, 2**53),
    (float, 0.1 + 0.2),
    (bool, False),
    (str, ""),
    (str, " a\n${b} 😀"),
    (int | None, None),
    (Decimal, Decimal("12345678901234567890.10")),
    (UUID, UUID(int=7)),
    (date, date(2027, 1, 31)),
    (datetime, datetime(2027, 1, 31, 9, 0, 0, 123000, timezone(timedelta(hours=2)))),
    (timedelta, timedelta(minutes=90)),
    (Status, Status.DONE),
    (Level | None, Level.LOW),
    (Literal["a", "b"], "b"),
    (Annotated[NewType("Cents", int), "note"], 5),
    (list[str | None], ["a", None] * 20),
    (tuple[int, ...], (1, 2)),
    (list[list[int]], [[1], []]),
    (dict[str, Any], {"a": [1, None, ""], "b": 2**70}),
    (Tree, TREE),
    (list[Tree], [TREE]),
]


def echoing(app, annotation, **default):
    def echo(value):
        return value

    echo.__annotations__, echo.__defaults__ = {"value": annotation, "return": annotation}, tuple(default.values())
    return app.call(echo)


@pytest.mark.parametrize(("annotation", "value"), KEPT, ids=lambda each: str(each)[:20])
def test_a_value_comes_back_as_it_went_in_as_argument_default_and_field(app, sandbox, annotation, value):
    echo = echoing(app, annotation, default=value)
    Box = app.type(type("Box", (Thing,), {"__annotations__": {"held": annotation}}))
    box = sandbox()
    for back in (box.run(echo.given(value)), box.run(echo.given()), app.create(Box, held=value).held):
        assert (back, type(back)) == (value, type(value))


@pytest.mark.parametrize(
    ("annotation", "value", "message"),
    [
        (int, 1.5, "Expected an int"),
        (int, True, "Expected an int"),
        (int, None, "Expected an int"),
        (float, float("nan"), "must be finite"),
        (str, "a\0", "U\\+0000"),
        (datetime, datetime(2027, 1, 1, tzinfo=UTC).replace(tzinfo=None), "no time zone"),
        (date, datetime(2027, 1, 1, 9, tzinfo=UTC), "date"),
        (Decimal, 0.1, "Expected Decimal"),
        (Status, "Open", "Expected a Status"),
        (Sequence[str], "ab", "Expected a list of str"),
        (list[int], [1, "2"], "Item 2: Expected an int"),
        (dict[str, Any], {"at": date(2027, 1, 1)}, "would come back from JSON as"),
        (Tree, {"Name": "a"}, "Expected Tree"),
        (Price, Price(cents=3), "300 would come back as 30000"),
    ],
)
def test_what_would_not_come_back_is_refused(app, annotation, value, message):
    echo = echoing(app, annotation)
    with pytest.raises(TreadleError, match=f"Argument `value` of `echo`: .*{message}"):
        app.schedule(echo.given(value))


def test_given_refuses_what_a_call_would(app):
    @app.transaction
    def work(run: Run, count: int, *, word: str = "") -> None: ...

    for arguments, named, message in [
        ((), {}, "needs `count`"),
        ((1,), {"wrod": ""}, "Did you mean `word`"),
        ((1, "a"), {}, "takes 1 arguments by position"),
        ((1,), {"count": 2}, "both by position and by name"),
    ]:
        with pytest.raises(TypeError, match=message):
            work.given(*arguments, **named)


def test_check_names_the_file_and_line_of_every_problem(app):
    @app.type
    class Task(Thing):
        id: int

    @app.type
    class Vague(Thing):
        ids: list[int] | None

    @app.call
    def bare(count): ...

    @app.call
    def odd(where: Exception): ...

    @app.transaction
    def runless(count: int): ...

    @app.transaction(max_loop=3, safe_to_repeat=True)
    def misspelt(run: Run): ...

    @app.call(cron="often")
    def tick(): ...

    @app.call(parallel=True)
    def beside(): ...

    @app.transaction(parallel=4)
    def four(run: Run): ...

    app.call(bare.body)
    with pytest.raises(InvalidApp) as invalid:
        app.engine.load()
    lines = Path(__file__).read_text().splitlines()
    found = []
    for problem in invalid.value.problems:
        file, line = problem.place.rsplit(":", 1)
        assert file == __file__
        found.append((" ".join(lines[int(line) - 1 : int(line) + 1]), problem.message))
    expected = [
        ("class Task", "Every thing has an `id`"),
        ("class Vague", "Leave out the `| None`"),
        ("def bare", "It has no annotation"),
        ("def bare", "already defined"),
        ("def odd", "A `Exception` cannot be stored"),
        ("def runless", "takes the run first"),
        ("def misspelt", "Did you mean `max_loops`?"),
        ("def misspelt", "`safe_to_repeat` is not a key"),
        ("def tick", "not a cron line"),
        ("def beside", "Calls always run side by side"),
        ("def four", "is True or False"),
    ]
    for (source, message), (code, cause) in zip(found, expected, strict=True):
        assert code in source and cause in message


def test_nothing_is_opened_until_the_first_use_and_nothing_declared_after_it(app, tmp_path):
    @app.type
    class Task(Thing):
        name: str = field(default="new", unique=True, name="Task name")

    assert list(tmp_path.iterdir()) == []
    assert app.create(Task)["Task name"] == "new"
    with pytest.raises(TreadleError, match="declared after the app was first used"):
        app.call(lambda: None)


def test_a_models_field_that_was_not_given_is_not_made_empty(app, sandbox):
    @app.transaction
    def patch(run: Run, patch: Patch) -> list[str]:
        return sorted(patch.model_dump(exclude_unset=True))

    @app.transaction
    def notifies(run: Run, patch: Patch) -> bool:
        return patch.notify

    box = sandbox(
        yaml="""
        workflows:
          hook:
            steps:
              - {python: notifies, with: {patch: {name: Ada}}, as: answer}
              - return:
                  notify: ${answer}
                  name: ${patch's name}
            parameters: {patch: Patch}
        """
    )
    assert box.run(patch.given(Patch(note=None))) == ["note"]
    assert box.run(app.workflow("hook").given(patch={"note": "a"})) == {"notify": True, "name": ""}
