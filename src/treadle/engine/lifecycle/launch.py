"""Starts runs. Commands, steps, triggers and the calendar all come through here."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from treadle.definition.actions import Parameter
from treadle.definition.model import Workflow
from treadle.engine.state import guards
from treadle.engine.state.deployment import Hold, fit, gone, types_of
from treadle.engine.state.guards import Parent
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import RunFailure
from treadle.expression.model import Term
from treadle.store.records import Checkpoint, FanOut, Job, Run, Then, ThenOrigin, short_key
from treadle.values.dates import from_millis
from treadle.values.types import Kind, Value

Ids = tuple[int, int]  # a job and a run


@dataclass(slots=True)
class Launch:
    """A start whose ids are taken and whose arguments are worked out."""

    run: int
    workflow: str
    arguments: dict[str, Value]
    due: int
    made_for: Mapping[str, Parameter] | None = None  # the parameters of an earlier version; None for today's
    timed: bool = False  # it was given a date
    dated: bool = False  # and that is not just the time plus a delay
    key: str | None = None
    job: int | None = None  # the id of a job of its own
    detach: bool = False
    count: int = 1
    items: int | None = None
    fan_out: FanOut | None = None
    then: tuple[str, ThenOrigin] | None = None  # a workflow, and the origin of its arguments


def launch(
    unit: UnitOfWork, start: Launch, by: Parent | None, user: str | None = None, depth: int = 1, into: Job | None = None
) -> Job:
    """`user`, `depth` and `into` are for a start that no run makes."""
    tx, workflow = unit.tx, unit.deployment.definition.workflows.get(start.workflow)
    parent = by.run if by else None
    job = into or (unit.job(parent.job) if parent and not start.job else _open_job(unit, start, by, user))
    if not start.count:
        return job
    run = Run(
        start.run, job.id, job.root, start.workflow, workflow.version if workflow else "",
        tx.codec.share(start.arguments), start.due, start.due, depth,
    )  # fmt: skip
    run.key, run.dated = start.key and short_key(start.key), start.dated
    if start.fan_out and start.items:
        each = tx.codec.share(start.fan_out.each)
        run.fan_out = FanOut(each, start.fan_out.batched, start.fan_out.batch, start.fan_out.gap)
        run.count, run.item, run.items = start.count, 0, start.items
    elif parent and not start.job:
        run.item = parent.item
    hold = None
    if start.made_for is not None:
        hold = _fit(run, start.made_for, workflow)
    if workflow and not hold:
        proven = False
        if workflow.count_runs and not run.fan_out:
            proven = _count_loop(unit, job, run, workflow, None if start.job else parent)
        if by:
            long = run.due > tx.millis and guards.is_long(by.run, run.due, tx.millis, timed=start.timed)
            run.lineage = by.lineage_for(workflow.name, unit.deployment.definition.loops)
            run.depth = guards.depth_after(by.run, workflow, run.lineage, long=long, proven=proven)
            run.loops = guards.loops_after(by.run, workflow.name)
    unit.admit(run, job, workflow, hold)
    return job


def count_hops(parent: Parent, starts: Iterable[Launch]) -> None:
    """Tells a run what it is about to start. Of starts with one key, only the last will run."""
    keys = set()
    for start in starts:
        if start.key is None or start.key not in keys:
            keys.add(start.key)
            parent.count(start.workflow, start.count)
        if start.then:
            parent.count(start.then[0])


def enter_loop(unit: UnitOfWork, job: Job, run: Run, workflow: Workflow) -> None:
    """Works out how many runs a proven loop has from here, for its guard and for its job's total."""
    before = run.runs_left
    run.runs_left = workflow.count_runs(run.arguments) if workflow.count_runs else None
    if run.item is None and (before or run.runs_left):  # a list's total is its items, whatever each one starts
        unit.advance(job, total=(run.runs_left or 0) - (before or 0))


def once_value(reader: Reader, workflow: Workflow, arguments: Mapping[str, Value], due: int) -> str | None:
    """As the run that is to start would see it."""
    if workflow.once_per is None:
        return None
    outer = reader.values, reader.scheduled
    reader.values = {name: parameter.default for name, parameter in workflow.parameters.items()} | dict(arguments)
    reader.scheduled = from_millis(due)
    try:
        if _is_sure_to_skip(reader, workflow):  # it must not use the value up while it waits
            return None
        value: str | None = workflow.once_per.evaluate(reader)
    finally:
        reader.values, reader.scheduled = outer
    return value and short_key(value)


def earlier_start(reader: Reader, workflow: Workflow, arguments: Mapping[str, Value], due: int, ids: Ids) -> Ids | None:
    """The start that `once_per` makes this one a repeat of. If there is none, the value is now this start's."""
    if (value := once_value(reader, workflow, arguments, due)) is None:
        return None
    if (earlier := reader.tx.once.find(workflow.name, value)) is None:
        reader.tx.once.claim(workflow.name, value, *ids)
    return None if earlier == ids else earlier


def _is_sure_to_skip(reader: Reader, workflow: Workflow) -> bool:
    """Whether its `only_when` reads nothing that can change before it runs, and does not hold."""
    condition = workflow.only_when
    if condition is None or any(_may_change(term) for term in condition.term.walk()):
        return False
    with suppress(RunFailure):  # which is the run's own to meet
        return not condition.evaluate(reader)
    return False


def _may_change(term: Term) -> bool:
    return term.type.single.kind is Kind.THING or term.op.startswith(("search", "current", "random"))


def _open_job(unit: UnitOfWork, start: Launch, by: Parent | None, user: str | None) -> Job:
    assert start.job is not None
    tx = unit.tx
    job = Job(start.job, start.job, None, start.workflow, user, tx.millis, start.run if start.count else None)
    if by:
        above = unit.job(by.run.job)
        job.user_id = above.user_id
        if start.detach:
            job.started_by, job.loop = above.id, _loop_of(unit, start, by, above)
        else:
            job.root, job.parent, job.item = above.root, above.id, by.run.item
    if start.then:
        job.then = _then(unit, *start.then, by)
    unit.open(job)
    if start.fan_out:
        job.items, job.batch = start.items, start.fan_out.batch
        unit.advance(job, total=start.items)
    return job


def _loop_of(unit: UnitOfWork, start: Launch, by: Parent, above: Job) -> int | None:
    """Returns the job whose budget and waiting runs a detached start counts toward, if it is a hop of a loop."""
    started = (start.workflow, *(start.then or ())[:1])
    if not any(by.is_led_to_by(name, unit.deployment.definition.loops) for name in started):
        return None
    root, budgeted = above.ancestors[-1], (each for each in above.ancestors if each.budget is not None)
    return root.loop or min(budgeted, key=guards.budget_left, default=root).id


def _then(unit: UnitOfWork, name: str, origin: ThenOrigin, by: Parent | None) -> Then:
    definition, origin = unit.deployment.definition, unit.tx.codec.share(origin)
    if by is None or (target := definition.workflows.get(name)) is None:
        return Then(name, origin, by.run.depth + 1 if by else 1, 1)
    lineage = by.lineage_for(name, definition.loops)
    depth, late_depth = (guards.depth_after(by.run, target, lineage, long=long) for long in (False, True))
    return Then(name, origin, depth, guards.loops_after(by.run, name), late_depth, lineage)


def _fit(run: Run, made_for: Mapping[str, Parameter], workflow: Workflow | None) -> str | None:
    left_out = made_for.keys() - run.arguments.keys() - (run.fan_out.each.keys() if run.fan_out else set())
    if (
        workflow
    ):  # those take the current defaults, and are not new parameters that an argument may have been renamed to
        today = {name: each for name, each in workflow.parameters.items() if name in left_out and not each.required}
        run.arguments |= {name: each.default for name, each in today.items()}
        made_for = {**made_for, **today}
    given = types_of(made_for, {*run.arguments, *(run.fan_out.each if run.fan_out else ())})
    try:
        if workflow is None:
            raise gone(run.workflow)
        run.arguments = fit(run.arguments, given, workflow)
    except Hold as hold:
        run.checkpoint = Checkpoint(given=given)
        return str(hold)
    return None


def _count_loop(unit: UnitOfWork, job: Job, run: Run, workflow: Workflow, parent: Run | None) -> bool:
    """Whether this is a hop of a proven loop. The count is the proof's safety net: past it, hops add depth again."""
    if parent is None or parent.workflow != run.workflow:
        enter_loop(unit, job, run, workflow)
        return False
    if parent.version != run.version:
        enter_loop(unit, job, run, workflow)
        return run.runs_left is not None
    if parent.runs_left and parent.runs_left > 1:
        run.runs_left, parent.runs_left = parent.runs_left - 1, 1
        return True
    enter_loop(unit, job, run, workflow)
    return False
