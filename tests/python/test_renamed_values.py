"""What Python's work has stored or sends keeps its meaning through a rename, or is held or refused.

An enum's members and a model's attributes keep their names here, and so show what a value was taken for.
"""

import asyncio
import time
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum
from types import SimpleNamespace
from typing import Literal

import httpx
import pytest
import sqlalchemy as sa
from pydantic import BaseModel, Field

from treadle import Flow, Retry, Run, Thing, batches, each, field
from treadle.engine.admin.control import ManualResult
from treadle.errors import TreadleError
from treadle.store.deploys import Deploys
from treadle.web.dashboard import Dashboard

NAMES = {"late": "Late", "lost": "Lost", "was": "was", "now": "now", "title": "title", "remark": "remark"}
PLAIN = [("late", "Overdue")]
SWAP = [("late", "Spare"), ("lost", "Late"), ("late", "Lost")]
FIELDS = [("was", "spare"), ("now", "was"), ("was", "now")]
COLUMNS = [("title", "spare"), ("remark", "title"), ("title", "remark")]
OWNERS = {"late": "Reason", "lost": "Reason", "was": "Move", "now": "Move", "title": "Task", "remark": "Task"}
HOUR = timedelta(hours=1)


@pytest.fixture
def site(new_app, sandbox, url):
    """Deploys an app whose flow is `body`, and makes each rename with a new process."""

    class Site:
        def __init__(self):
            self.seen, self.names, self.loads_first, self.order = [], dict(NAMES), False, ["late", "lost"]

        def begin(self, body=None, declare=None):
            self.body, self.declare = body, declare
            first = self.deploy()
            first.box = sandbox(first.app)
            return first

        def deploy(self):
            app, names, seen = new_app(database_url=url), self.names, self.seen
            Reason = Enum("Reason", {key.upper(): names[key] for key in self.order if names[key]})

            class Move(BaseModel):
                before: Reason | None = Field(None, alias=names["was"])
                after: Reason | None = Field(None, alias=names["now"])

            @app.type
            class Task(Thing):
                reason: Reason | None
                heading: str = field(name=names["title"])
                comment: str = field(name=names["remark"])
                size: int | None

            @app.transaction
            def echo(run: Run, reason: Reason) -> Reason:
                seen.append(reason.name)
                return reason

            @app.transaction
            def last(run: Run, moves: list[Move]) -> Move:
                return moves[-1]

            @app.transaction(once_per="reason")
            def once(run: Run, reason: Reason) -> None: ...

            @app.transaction
            def add(run: Run) -> None:
                run.create(Task, reason=Reason.LATE, heading="heading")

            @app.flow
            async def case(flow: Flow) -> None:
                seen.append(plain(await self.body(flow, own)))

            own = SimpleNamespace(app=app, Reason=Reason, Move=Move, Task=Task, case=case)
            own.echo, own.last, own.once, own.add = echo, last, once, add
            own.move = Move(**{names["was"]: Reason.LATE}) if names["late"] else None
            if self.declare:
                self.declare(own)
            return own

        def rename(self, renames, **options):
            for key, new in renames:
                old, self.names[key] = self.names[key], new
                own = self.deploy()
                if self.loads_first:
                    own.app.engine.load()
                assert own.app.engine.data.rename(OWNERS[key], old, new, **options) is None
            own.box = sandbox(own.app)
            return own

        def swap_and_reorder(self):
            """Leaves the app as it was written at first, with the two options' meanings exchanged."""
            self.rename(SWAP)
            self.order.reverse()
            self.deploy().app.engine.database.deploy(rename=False)
            time.sleep(0.02)  # a process is told from an earlier one by its age
            own = self.deploy()
            own.box = sandbox(own.app)
            return own

    return Site()


def plain(value):
    if isinstance(value, Enum):
        return value.name
    if isinstance(value, dict):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(plain, value)]
    return plain(vars(value)) if hasattr(value, "__dict__") else value


MOVE = {"before": "LATE", "after": None}


def mixed(own):
    """Returns a type that only a wait has, and data for it."""

    @dataclass
    class Wrapper:
        text: str
        moves: list[own.Move]

    class Refund(BaseModel):
        kind: Literal["refund"]
        why: own.Reason

    class Note(BaseModel):
        kind: Literal["note"]
        why: str

    late = own.Reason.LATE
    notes = [Refund(kind="refund", why=late), Note(kind="note", why="Late")]
    annotation = tuple[own.Reason, dict[own.Reason, own.Reason | None], Wrapper, list[Refund | Note]]
    return annotation, (late, {late.value: late}, {"text": "Late", "moves": [own.move]}, notes)


MIXED = [
    "LATE",
    {"LATE": "LATE"},
    {"text": "Late", "moves": [MOVE]},
    [{"kind": "refund", "why": "LATE"}, {"kind": "note", "why": "Late"}],
]


@pytest.mark.parametrize(
    ("renames", "loads_first"),
    [(PLAIN, False), (SWAP + FIELDS, False), (PLAIN, True), (SWAP, True)],
    ids=["plain", "swap", "plain after a load", "swap after a load"],
)
def test_a_flow_gets_each_signal_as_it_was_meant(site, renames, loads_first):
    site.loads_first = loads_first

    async def body(flow, own):
        keys = "received", "awaited", "not reached", "old process", "new process"
        return [await flow.wait(key, mixed(own)[0]) for key in keys]

    old = site.begin(body)
    old.app.schedule(old.case.given())
    old.app.signal("received", mixed(old)[1])
    old.box.work()
    old.app.signal("awaited", mixed(old)[1])
    old.app.signal("not reached", mixed(old)[1])
    new = site.rename(renames)
    old.app.signal("old process", mixed(old)[1])
    new.box.work()
    new.app.signal("new process", mixed(new)[1])
    new.box.work()
    assert site.seen == [[MIXED] * 5]


def test_data_that_a_person_has_given_follows(site):
    old = site.begin(lambda flow, own: flow.wait("why", own.Reason))
    job = old.app.schedule(old.case.given())
    old.app.signal("why", "Unfit")
    old.box.work()
    old.app.engine.retry([job.run], result=ManualResult("Late"))
    site.rename(SWAP, keep_text=True).box.work()
    assert site.seen == ["LATE"]


def test_data_that_can_be_read_in_two_ways_holds_its_flow(site):
    old = site.begin(lambda flow, own: flow.wait("why", own.Reason | str))
    old.app.schedule(old.case.given())
    old.app.signal("why", "Late")
    box = site.rename(SWAP).box
    box.work()
    assert (site.seen, ["before a rename" in run.error for run in box.runs("held")]) == ([], [True])


def test_a_deleted_option_is_not_taken_for_the_one_that_gets_its_name_later(site):
    old = site.begin(lambda flow, own: flow.wait("why", own.Reason))
    old.app.schedule(old.case.given())
    old.app.schedule(old.echo.given(old.Reason.LOST), after=HOUR)
    old.app.signal("why", old.Reason.LOST)
    site.names["lost"] = None
    site.deploy().app.engine.load()
    box = site.rename([("late", "Lost")]).box
    box.advance("1h")
    assert (site.seen, len(box.runs("held"))) == ([], 2)


@pytest.mark.parametrize("renames", [PLAIN, SWAP + FIELDS], ids=["plain", "swap"])
def test_every_kind_of_step_follows(site, renames):
    async def body(flow, own):
        late = own.Reason.LATE
        results = await flow.all(
            flow.do(own.echo.given(late)),
            flow.do_each(own.echo.given(each([late]))),
            flow.do_each(own.echo.given(each([late] * 40))),
            flow.do(own.last.given([own.move] * 40)),
            flow.do_each(own.last.given(batches([own.move], 2))),
        )
        first = await flow.first(flow.sleep(HOUR), flow.do(own.echo.given(late)))
        await flow.sleep(HOUR)
        return [*results, first]

    old = site.begin(body)
    old.app.schedule(old.case.given())
    old.box.work()
    site.seen.clear()
    site.rename(renames).box.advance("2h")
    assert site.seen == [["LATE", ["LATE"], ["LATE"] * 40, MOVE, [MOVE], [1, "LATE"]]]


def test_a_flows_key_follows_with_the_step_that_sends_it(site, tmp_path):
    steps = """{parameters: {reason: Reason}, steps: [{signal: "is ${reason}"}]}"""
    (tmp_path / "app.yaml").write_text(f"workflows: {{tell: {steps}}}")
    old = site.begin(lambda flow, own: flow.wait(f"is {own.Reason.LATE.value}"))
    old.app.schedule(old.case.given())
    old.box.work()
    new = site.rename(SWAP)
    for reason, seen in (old.Reason.LOST, []), (old.Reason.LATE, [True]):
        old.app.signal(f"is {reason.value}")
        new.box.work()
        assert site.seen == seen


@pytest.mark.parametrize("what", ["a wait", "a signal", "a key", "an argument", "a thing"])
def test_text_that_python_has_made_stops_a_rename_until_a_person_decides(site, what):
    def declare(own):
        @own.app.transaction
        def count(run: Run, counts: dict[own.Reason, int]) -> None: ...

        @own.app.type
        class Log(Thing):
            move: own.Move

        own.store = {
            "a wait": lambda: own.app.schedule(own.case.given()),
            "a signal": lambda: own.app.signal("is late"),
            "a key": lambda: own.app.schedule(own.add.given(), key="remind-LATE", after=HOUR),
            "an argument": lambda: own.app.schedule(count.given({own.Reason.LATE: 1}), after=HOUR),
            "a thing": lambda: own.app.create(Log, move=own.move),
        }[what]

    old = site.begin(lambda flow, own: flow.wait(f"is {own.Reason.LATE.value}"), declare)
    old.store()
    old.box.work()
    with pytest.raises(TreadleError, match=r"(?i)late`.*Nothing was changed.*--keep-text"):
        site.rename(PLAIN)
    site.names["late"] = "Late"
    site.rename(PLAIN, keep_text=True)
    if what != "a thing":
        old.store()


@pytest.mark.parametrize("key", [None, "k"])
def test_a_call_that_has_started_a_job_stops_a_rename_until_it_has_ended(site, key):
    def declare(own):
        @own.app.call
        def ask() -> None:
            own.app.schedule(own.echo.given(own.Reason.LATE), key=key, after=HOUR)
            if not site.seen:
                raise Retry("Not yet.", after=2 * HOUR)

        own.ask = ask

    old = site.begin(declare=declare)
    job = old.app.schedule(old.ask.given())
    old.box.work()
    with pytest.raises(TreadleError, match=f"A call in {job.id} has started `echo`"):
        site.rename(PLAIN)
    site.names["late"] = "Late"
    old.box.advance("3h")
    site.rename(PLAIN).box.advance("9h")
    assert site.seen == ["LATE"]


def test_an_old_process_is_refused_text_that_cannot_follow(site):
    def declare(own):
        @own.app.transaction
        def count(run: Run, counts: dict[own.Reason, int]) -> dict[own.Reason, int]:
            return counts

        own.count = count

    old = site.begin(declare=declare)
    new = site.rename(SWAP)
    job = new.app.schedule(new.count.given({new.Reason.LATE: 1}))
    new.box.work()
    for act in (
        lambda: old.app.signal("is Late"),
        lambda: old.app.schedule(old.add.given(), key="is Late"),
        lambda: old.app.schedule(old.count.given({old.Reason.LATE: 1})),
        lambda: old.app.job(job.id).result,
    ):
        with pytest.raises(TreadleError, match="Restart it"):
            act()


def test_a_call_in_flight_is_held_if_it_returns_text_that_cannot_follow(site):
    def declare(own):
        @own.app.call
        def count() -> dict[own.Reason, int]:
            site.rename(SWAP)
            return {own.Reason.LATE: 1}

        own.count = count

    old = site.begin(declare=declare)
    old.app.schedule(old.count.given())
    old.box.work()
    assert ["`Late` in JSON text" in run.error for run in old.box.runs("held")] == [True]


def test_an_old_process_gets_results_and_repeats_as_it_knows_them(site):
    old = site.begin()
    used = old.app.schedule(old.once.given(old.Reason.LATE))
    jobs = [old.app.schedule(old.echo.given(old.Reason.LATE), then=old.last.given([old.move]))]
    new = site.rename(SWAP + FIELDS)
    jobs.append(old.app.schedule(old.echo.given(old.Reason.LATE), then=old.last.given([old.move])))
    new.box.work()
    assert [plain([job.result, job.then_result()]) for job in jobs] == [["LATE", MOVE]] * 2
    repeats = [old.app.schedule(old.once.given(reason)).id == used.id for reason in old.Reason]
    assert repeats == [True, False]


def test_an_old_process_is_refused_the_fields_that_have_new_names_and_keeps_the_others(site):
    old = site.begin()
    task = old.app.create(old.Task, reason=old.Reason.LATE, heading="heading")
    site.rename(SWAP + COLUMNS)
    for act in (
        lambda: task.reason,
        lambda: task.heading,
        lambda: task["title"],
        lambda: old.app.change(task, comment="x"),
        lambda: old.app.create(old.Task, reason=old.Reason.LATE),
        lambda: old.app.search(old.Task, reason=old.Reason.LATE),
    ):
        with pytest.raises(TreadleError, match=r"Task's `.*renamed.*Restart it"):
            act()
    old.app.change(task, size=2)
    assert task.size == 2


def test_an_old_process_keeps_its_names_when_its_dashboard_shows_the_new_ones(site):
    async def visit():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(dashboard)) as client:
            await client.get("http://localhost/")

    old = site.begin()
    dashboard, new = Dashboard(old.app), site.rename(SWAP)
    asyncio.run(visit())
    assert old.app.engine.definition.digest == new.app.engine.definition.digest
    late = old.echo.given(old.Reason.LATE)
    jobs = [old.app.schedule(late), *old.app.schedule_many([late])]
    new.box.work()
    assert site.seen == [job.result.name for job in jobs] == ["LATE", "LATE"]


@pytest.mark.parametrize("is_edited", [False, True], ids=["at once", "after another deploy"])
def test_a_process_from_before_a_swap_is_refused_though_its_app_is_current_again(site, tmp_path, is_edited):
    old = site.begin()
    task = old.app.create(old.Task, reason=old.Reason.LATE)
    job = old.app.schedule(old.echo.given(old.Reason.LATE))
    new = site.swap_and_reorder()
    assert new.app.engine.definition.digest == old.app.engine.definition.digest
    if is_edited:
        (tmp_path / "app.yaml").write_text("constants: {size: 1}")
        site.deploy().app.engine.load()
    for act in (
        lambda: old.app.schedule(old.echo.given(old.Reason.LATE)),
        lambda: old.app.signal("why", old.Reason.LATE),
        lambda: task.reason,
        job.report,
    ):
        with pytest.raises(TreadleError, match="Restart it"):
            act()
    old.box.work()
    assert site.seen == []
    new.app.schedule(new.echo.given(new.Reason.LATE))
    new.box.advance("1m")
    assert site.seen == ["LATE", "LATE"]


def test_an_old_process_goes_on_after_a_swap_is_taken_back(site):
    old = site.begin()
    site.rename(SWAP + SWAP[:1])
    site.rename([("lost", "Lost"), ("late", "Late")])
    assert old.app.run(old.echo.given(old.Reason.LATE)) is old.Reason.LATE


def test_a_call_in_flight_follows_a_swap_that_leaves_the_app_as_it_was_written(site):
    def declare(own):
        @own.app.call
        def ask() -> own.Reason:
            site.new = site.swap_and_reorder()
            return own.Reason.LATE

        own.ask = ask

    old = site.begin(declare=declare)
    job = old.app.schedule(old.ask.given())
    old.box.work()
    site.new.box.advance("1m")
    assert site.new.app.job(job.id).result.name == "LATE"


def test_an_option_is_not_merged_with_a_deleted_one_that_things_still_have(site):
    old = site.begin()
    for reason in old.Reason:
        old.app.create(old.Task, reason=reason)
    site.names["lost"] = None
    site.deploy().app.engine.load()
    with pytest.raises(TreadleError, match=r"1 of Task still have the deleted option `Lost`.*Nothing was changed"):
        site.rename([("late", "Lost")])
    site.names["late"], site.loads_first = "Late", True  # as the message says, where they are to be one
    new = site.rename([("late", "Lost")])
    assert [task.reason.name for task in new.app.search(new.Task)] == ["LATE", "LATE"]


def test_work_that_overlaps_a_deploy_does_not_ask_for_renames_in_each_run(site, tmp_path, monkeypatch):
    def declare(own):
        @own.app.call
        def ask(n: int) -> int:
            return n

        own.ask = ask

    old = site.begin(declare=declare)
    (tmp_path / "app.yaml").write_text("constants: {size: 1}")
    new = site.deploy()
    new.app.schedule(new.echo.given(each([new.Reason.LATE] * 30)))
    new.app.schedule(new.ask.given(each(range(30))))
    asked, own = [], Deploys.renamed_since
    monkeypatch.setattr(Deploys, "renamed_since", lambda *given: asked.append(1) or own(*given))
    old.box.work()
    assert (len(site.seen), len(asked)) == (30, 1)


def test_an_old_worker_goes_on_after_a_parameter_in_the_app_file_is_renamed(site, tmp_path):
    text = "workflows: {tell: {parameters: {who: text}, steps: [{signal: a}]}}"
    (tmp_path / "app.yaml").write_text(text)
    old = site.begin()
    old.app.schedule(old.echo.given(old.Reason.LATE))
    (tmp_path / "app.yaml").write_text(text.replace("who", "whom"))
    assert site.deploy().app.engine.data.rename("tell", "who", "whom") is None
    old.box.work()
    assert site.seen == ["LATE"]


@pytest.mark.parametrize(
    "renames", [SWAP, COLUMNS, [("title", "name")]], ids=["options", "fields", "a field's plain rename"]
)
def test_an_old_worker_leaves_functions_to_a_new_one(site, renames):
    old = site.begin()
    old.app.schedule(old.add.given())
    new = site.rename(renames)
    old.box.work()
    assert ["with the current code" in run.error for run in new.box.runs("waiting")] == [True]
    new.box.advance("1m")
    assert [(task.reason.name, task.heading) for task in new.app.search(new.Task)] == [("LATE", "heading")]


@pytest.mark.parametrize("database", ["postgres"])
@pytest.mark.parametrize("level", ["REPEATABLE READ", "SERIALIZABLE"])
@pytest.mark.parametrize("what", ["a plain start", "a start with a key", "a signal"])
def test_a_snapshot_from_before_a_rename_is_tried_again(site, url, level, what):
    old = site.begin(lambda flow, own: flow.wait("why", own.Reason))
    host = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)

    def act():
        if what == "a signal":
            old.app.signal("why", old.Reason.LATE, connection=connection)
        else:
            key = "k" if "key" in what else None
            old.app.schedule(old.echo.given(old.Reason.LATE), key=key, connection=connection)

    with host.connect().execution_options(isolation_level=level) as connection:
        connection.exec_driver_sql("SELECT 1")
        new = site.rename(SWAP)
        new.box.work()
        with pytest.raises(TreadleError, match=r"snapshot from before a rename.*try again"):
            act()
        connection.rollback()
        act()
        connection.commit()
    new.app.schedule(new.case.given())
    new.box.work()
    assert site.seen == ["LATE"]
