"""`cron` and `recur`. A tick starts its job and moves on in one transaction, so any number of workers make one."""

from datetime import datetime

from treadle.definition.model import Cron, Definition, Parameter, Workflow
from treadle.engine.lifecycle.calendar import last_tick, next_recurrence, next_tick
from treadle.engine.lifecycle.enqueue import enqueue
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state import guards
from treadle.engine.state.deployment import gone
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.records import Run, Schedule
from treadle.values.dates import from_millis, to_millis
from treadle.values.types import Kind, thing

LATE = 60_000  # a tick that is older than this was missed
FIRST_RETRY, LONGEST_RETRY = 60_000, 600_000  # of a tick that the database has refused

_RECURRENCE = Cron("")  # it overlaps and catches up as `cron` does by default


def follow_crons(tx: Transaction, definition: Definition, *, afresh: bool = False) -> None:
    """Stores the schedule of each `cron`. A line that has not changed keeps its next tick, unless `afresh`."""
    known = {schedule.workflow: schedule for schedule in tx.schedules.crons()}
    for workflow in definition.workflows.values():
        if workflow.cron:
            rule, old = f"{workflow.cron.line} ({workflow.zone.key})", known.pop(workflow.name, None)
            if old is None or old.rule != rule or afresh:
                schedule = Schedule(workflow.name, "", rule, tx.millis, None, None, job=old.job if old else None)
                schedule.tick = schedule.wake = _next(schedule, workflow, tx.millis - afresh)
                tx.schedules.save(schedule)
    for name in known:
        tx.schedules.remove(name, "")
    tx.schedules.recheck_all(tx.millis)  # a recurrence may have waited for its workflow or type to come back


def set_recurrence(unit: UnitOfWork, by: Run, name: str, subject: str, every: str, first: datetime | None) -> None:
    tx, workflow = unit.tx, unit.deployment.definition.workflows.get(name)
    if workflow is None:
        raise gone(name)
    old = tx.schedules.find(name, subject)
    schedule = Schedule(name, subject, every, to_millis(first or tx.now), None, None, unit.job(by.job).user_id)
    if old and old.rule == every and (first is None or old.first == schedule.first):
        return  # setting it again must neither put off the next tick nor repeat the first
    schedule.job = old.job if old else None
    tick = max(schedule.first, tx.millis) if first else _next(schedule, workflow, tx.millis)
    schedule.tick = schedule.wake = tick
    if tick is not None and tick - tx.millis < guards.HOUR:
        schedule.depth = by.depth + 1
    tx.schedules.save(schedule)


def tick(unit: UnitOfWork, schedule: Schedule) -> None:
    """Starts the job of a schedule that is due, unless it overlaps or was missed, and sets the next tick."""
    tx, now = unit.tx, unit.tx.millis
    assert schedule.tick is not None
    if (error := schedule.error) is not None:  # it was put off, so it is as late as if no worker had been running
        schedule.wake, schedule.error = schedule.tick, None
    workflow = unit.deployment.definition.workflows.get(schedule.workflow)
    subject = _subject(workflow) if schedule.thing else None
    type_name = type_of_thing(unit, schedule) if subject else None
    if subject and type_name is None:
        tx.schedules.remove(schedule.workflow, schedule.thing)
        return
    cron = workflow.cron if workflow and workflow.cron and not schedule.thing else _RECURRENCE
    # The last job is locked, so that it cannot end unseen between this look and the tick's beginning to wait.
    last = tx.jobs.find(schedule.job) if schedule.job and cron.overlap != "allow" else None
    overlaps = last is not None and tx.queue.has_work_by(last.id, now + guards.HOUR)
    type_is_gone = type_name is not None and type_name not in unit.deployment.definition.schema.types
    if workflow is None or type_is_gone or (overlaps and cron.overlap == "wait"):
        schedule.wake = None
        tx.schedules.save(schedule)
        return
    due = schedule.tick
    if cron is not _RECURRENCE and cron.catch_up != "all":
        due = max(due, to_millis(last_tick(cron.line, workflow.zone, tx.now) or from_millis(due)))
    while schedule.thing and (later := _next(schedule, workflow, due)) is not None and later <= now:
        due = later
    # A tick that only waited for the last one's job has been woken later than it was due, and was not missed.
    missed = cron.catch_up == "none" and now - max(due, schedule.wake or due) > LATE
    if not overlaps and not missed:
        _start(unit, schedule, workflow, subject, due)
    schedule.tick = schedule.wake = _next(schedule, workflow, due if cron.catch_up == "all" else now)
    schedule.depth, schedule.error = 1, error if missed else None
    tx.schedules.save(schedule)


def put_off(tx: Transaction, schedule: Schedule, error: str) -> None:
    """Has a tick that the database refused tried again. The waits grow, so that many such ticks crowd out no work."""
    assert schedule.tick is not None
    schedule.wake, schedule.error = tx.millis + min(max(tx.millis - schedule.tick, FIRST_RETRY), LONGEST_RETRY), error
    tx.schedules.save(schedule, schedule.counted_from)


def _start(unit: UnitOfWork, schedule: Schedule, workflow: Workflow, subject: Parameter | None, due: int) -> None:
    made_for = {subject.name: subject} if subject else {}
    arguments = dict.fromkeys(made_for, schedule.thing)
    request = StartRequest(workflow.name, arguments, from_millis(due), made_for=made_for, depth=schedule.depth)
    request.automatic = request.at_is_delay = True
    start = enqueue(unit, request, Reader(unit.tx, {}, schedule.user_id))
    if not start.is_repeat:
        schedule.job, unit.job(start.job).ticked = start.job, True


def _subject(workflow: Workflow | None) -> Parameter:
    """Returns the parameter that takes a recurrence's thing, or one that will not fit, so that the run is held."""
    needed = [parameter for parameter in workflow.parameters.values() if parameter.required] if workflow else []
    if len(needed) == 1 and needed[0].type.kind is Kind.THING:
        return needed[0]
    return Parameter("the thing that it recurs for", thing("a thing"), True, None)


def type_of_thing(unit: UnitOfWork, schedule: Schedule) -> str | None:
    """Returns the stored type of a recurrence's thing, which may have left the app; None if the thing was deleted."""
    wanted = _subject(unit.deployment.definition.workflows.get(schedule.workflow)).type.name
    types = sorted(unit.tx.catalog.types(), key=lambda name: name != wanted)  # the parameter may have been retyped
    return next((name for name in types if unit.tx.things(name).exists(schedule.thing)), None)


def _next(schedule: Schedule, workflow: Workflow, after: int) -> int | None:
    if schedule.thing:
        return to_millis(next_recurrence(from_millis(schedule.first), schedule.rule, workflow.zone, from_millis(after)))
    assert workflow.cron is not None
    date = next_tick(workflow.cron.line, workflow.zone, from_millis(after))
    return None if date is None else to_millis(date)
