"""Nothing that ordinary code can observe happens twice, or happens for a run that never runs, because of a probe."""

import builtins
import contextlib
import functools
import itertools
import logging
import random
import sys
from dataclasses import dataclass
from dataclasses import field as dataclass_field
from enum import Enum
from typing import Annotated, ClassVar

import pytest
from pydantic import AfterValidator, BaseModel, Field, field_validator
from support.harness import START
from support.proxy import Proxy

from treadle import App, Run, Thing, each
from treadle.engine.state import read_ahead
from treadle.engine.worker import batch
from treadle.testing import Sandbox

RUNS = 100
EVENTS = []
CHANCE = random.Random()
LOG = logging.getLogger("shop")


def noted(value=0):
    EVENTS.append("noted")
    return value


class Contact(Thing):
    n: int = 0


class Order(Thing):
    n: int = 0


class Greeted(Thing):
    n: int = 0

    def greet(self):
        noted()


class Visit(Thing):
    guest: Greeted | None = None


class Listed(Thing):
    _seen: ClassVar[list[str]] = EVENTS


class Validated(BaseModel):
    n: int

    @field_validator("n")
    @classmethod
    def _check(cls, n):
        return noted(n)


class Constrained(BaseModel):
    numbers: list[Annotated[int, AfterValidator(noted)]]


class Numbered(BaseModel):
    n: int = Field(default_factory=noted)


@dataclass
class Begun:
    def __post_init__(self):
        noted()


@dataclass(slots=True)
class Made:
    n: int = dataclass_field(default_factory=noted)


@dataclass
class Totals:
    runs: ClassVar[int] = 0


class Colour(Enum):
    RED = "red"

    def __str__(self):
        return noted("red")


class Alarm(Exception):
    def __init__(self):
        noted()


class Client:
    def send(self):
        noted()


CLIENTS, NUMBERS, CACHED = {Client(): "main"}, itertools.count(), functools.cache(noted)


def counts():
    Totals.runs += 1


def warns():
    LOG.getChild("orders").warning("noted")


def falls_back():
    while True:
        with contextlib.suppress(Exception):
            return next(iter(CLIENTS)).send()


def with_default(seen=EVENTS):
    seen.append("noted")


DOINGS = {
    "a method of a thing": lambda run: run.create(Greeted).greet(),
    "a method behind a reference": lambda run: run.get(Visit, run.search(Visit)[0].id).guest.greet(),
    "a class's list": lambda run: Listed._seen.append("noted"),
    "a class's counter": lambda run: counts(),
    "a validator": lambda run: Validated(n=1),
    "an annotated validator": lambda run: Constrained(numbers=[1]),
    "a model's factory": lambda run: Numbered(),
    "a dataclass's hook": lambda run: Begun(),
    "a dataclass's factory": lambda run: Made(),
    "an enum's method": lambda run: f"{Colour.RED!s}",
    "an exception": lambda run: Alarm(),
    "a dict's key": lambda run: [client.send() for client in CLIENTS],
    "a client that is tried until it answers": lambda run: falls_back(),
    "a child logger": lambda run: warns(),
    "print by its module": lambda run: builtins.print("noted"),
    "a mutable default": lambda run: with_default(),
    "a counter": lambda run: next(NUMBERS),
    "a cache": lambda run: CACHED(object()),
    "random": lambda run: CHANCE.random(),
}


@pytest.fixture
def work(tmp_path, migrated_url, monkeypatch):
    """Returns what works through a list of a function's items, and returns the job and its round trips a run."""
    for module, name in ((batch, "SECONDS"), (read_ahead, "MOST_SECONDS"), (read_ahead, "SECONDS_A_READ")):
        monkeypatch.setattr(module, name, 1000)
    EVENTS.clear()

    def work(function, items, before=lambda: None):
        with Proxy(migrated_url) as proxy, App(tmp_path, environ={}) as app:
            for cls in (Contact, Order, Greeted, Visit, Listed):
                app.type(cls)
            declared = app.transaction(function)
            with Sandbox(app, start=START, database_url=proxy.url) as box:
                app.create(Visit, guest=app.create(Greeted))
                job = app.schedule(declared.given(each(items)))
                before()
                trips = proxy.round_trips
                box.work()
                assert job.progress == (len(items), len(items)), job.report()
                assert job.state == "done", job.report()
                return (proxy.round_trips - trips) / len(items)

    return work


@pytest.mark.parametrize("name", DOINGS)
def test_what_a_function_does_happens_once_a_run(work, capsys, caplog, name):
    doing, chance, first = DOINGS[name], random.Random(1), next(NUMBERS) + 1
    Totals.runs = 0

    def function(run: Run, i: int) -> None:
        doing(run)
        run.create_or_change(Contact, {"n": i})

    work(function, range(RUNS), before=lambda: CHANCE.seed(1))
    drawn = [chance.random() for _ in range(10 * RUNS)].index(CHANCE.random())
    printed = [*capsys.readouterr().out.split(), *(record.message for record in caplog.records)].count("noted")
    assert len(EVENTS) + Totals.runs + printed + next(NUMBERS) - first + drawn == RUNS


def test_an_argument_is_validated_once_a_run(work):
    def function(run: Run, item: Validated) -> None:
        run.create_or_change(Contact, {"n": item.n})

    work(function, [Validated(n=i) for i in range(RUNS)], before=EVENTS.clear)
    assert len(EVENTS) == RUNS


def test_a_module_is_not_imported_for_a_branch_that_no_run_takes(work, tmp_path, monkeypatch):
    (tmp_path / "alarms.py").write_text("", encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)

    def function(run: Run, i: int) -> None:
        run.count(Order, n=i)
        if i and not run.count(Contact, n=i - 1):  # the run before it has made that
            import alarms  # noqa: F401
        run.create(Contact, n=i)

    work(function, range(RUNS))
    assert "alarms" not in sys.modules


def test_output_is_not_left_redirected(work):
    def function(run: Run, i: int) -> None:
        with contextlib.redirect_stdout(None):
            run.count(Contact, n=i)

    before = sys.stdout
    work(function, range(RUNS))
    assert sys.stdout is before


def test_a_loop_that_ends_only_after_the_runs_before_it_stops_nothing(work):
    def function(run: Run, i: int) -> None:
        run.count(Order, n=i)
        while i and not run.count(Contact, n=i - 1):
            pass
        run.create(Contact, n=i)

    tracing = sys.gettrace()
    work(function, range(RUNS))
    assert sys.gettrace() is tracing


class Size(Enum):
    SMALL = "small"


@dataclass(frozen=True)
class Address:
    lines: list[str] = dataclass_field(default_factory=list)


class Row(BaseModel):
    n: int = Field(ge=0)
    size: Size = Size.SMALL
    address: Address | None = None
    parts: list["Row"] = []


def test_classes_that_only_hold_data_are_read_ahead_for(work):
    def function(run: Run, row: Row) -> None:
        import math

        LOG.info("%s", row)
        if row.size is Size.SMALL:
            run.create_or_change(Contact, {"n": math.floor(sum(part.n for part in row.parts))})

    assert work(function, [Row(n=0, parts=[Row(n=i)], address=Address()) for i in range(5 * RUNS)]) < 0.2
