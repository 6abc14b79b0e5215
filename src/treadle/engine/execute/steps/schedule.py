"""The steps that start and cancel other runs."""

from functools import partial

from treadle.definition import actions
from treadle.engine.execute.context import Stretch
from treadle.engine.lifecycle import endings, recurring
from treadle.engine.lifecycle.launch import Launch
from treadle.engine.lifecycle.planning import plan
from treadle.engine.state import guards
from treadle.errors import RunFailure
from treadle.store.records import number_in
from treadle.values.types import Kind, Value


def schedule(stretch: Stretch, action: actions.Schedule, origin: dict[str, Value] | None = None) -> Value:
    """`origin` stands in for the arguments of `action.then`, where no step holds them."""
    run, plans = stretch.run, stretch.ledger.plans
    workflows = plans.definition.workflows
    target = workflows.get(action.start.workflow)
    # A version includes the parameters of what it schedules, so today's was compiled against today's.
    current = workflows.get(run.workflow) is stretch.workflow
    loops = bool(target and target.once_per and plans.leads_to(target.name, run.workflow))
    start, result = plan(stretch, action, target, run.job, current=current, loops=loops)
    if not isinstance(start, Launch):
        return result
    if start.job and not start.detach and len(stretch.job.line) >= guards.MOST_NESTED_JOBS:
        raise RunFailure(
            f"Jobs nest at most {guards.MOST_NESTED_JOBS:,} deep. Put `then` on the step that starts the loop, "
            "not on the loop's own hop."
        )
    if action.then:
        step = {"workflow": run.workflow, "version": run.version, "path": stretch.path, "values": dict(stretch.values)}
        start.then = (action.then.workflow, origin or step)
    if start.key is not None:
        spared = () if start.detach else stretch.job.line
        stretch.effects.append(partial(endings.cancel_keyed, stretch.ledger, start.key, run, spared))
    stretch.effects.append(start)
    return result


def cancel(stretch: Stretch, action: actions.Cancel) -> Value:
    names = action.runs.evaluate(stretch)
    for name in names if action.runs.type.kind is Kind.LIST else (names,):
        if (number := number_in(name, "run")) is not None:
            stretch.effects.append(partial(endings.cancel_unstarted, stretch.ledger, number, stretch.run))


def cancel_key(stretch: Stretch, action: actions.CancelKey) -> Value:
    if (key := action.key.evaluate(stretch)) is not None:
        stretch.effects.append(partial(endings.cancel_keyed, stretch.ledger, key, stretch.run))


def recur(stretch: Stretch, action: actions.Recur) -> Value:
    thing = action.thing.evaluate(stretch)
    if thing is None:
        return
    if action.every == "none":
        stretch.tx.schedules.remove(action.workflow, str(thing))
        return
    first = action.at.evaluate(stretch) if action.at else None
    if action.at and first is None:
        raise RunFailure(f"`at: {action.at.source}` is empty. Add `only_when: … is not empty`, or leave `at` out.")
    recurring.set_recurrence(stretch.ledger, stretch.run, action.workflow, str(thing), action.every, first)
