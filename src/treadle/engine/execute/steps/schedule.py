"""The steps that start and cancel other runs."""

from functools import partial

from treadle.definition import actions
from treadle.engine.execute.context import RunContext
from treadle.engine.lifecycle import endings, recurring
from treadle.engine.lifecycle.launch import Launch
from treadle.engine.lifecycle.planning import plan
from treadle.engine.state import guards
from treadle.errors import RunFailure
from treadle.store.records import StepOrigin, ThenOrigin, number_in
from treadle.values.types import Kind, Value


def schedule(context: RunContext, action: actions.Schedule, origin: ThenOrigin | None = None) -> Value:
    """`origin` stands in for the arguments of `action.then`, where no step holds them."""
    run, deployment = context.run, context.unit.deployment
    workflows = deployment.definition.workflows
    target = workflows.get(action.start.workflow)
    # A version includes the parameters of what it schedules, so today's was compiled against today's.
    current = workflows.get(run.workflow) is context.workflow
    loops = bool(target and target.once_per and deployment.leads_to(target.name, run.workflow))
    start, result = plan(context, action, target, run.job, current=current, loops=loops)
    if not isinstance(start, Launch):
        return result
    if start.job and not start.detach and len(context.job.ancestors) >= guards.MOST_NESTED_JOBS:
        raise RunFailure(
            f"Jobs nest at most {guards.MOST_NESTED_JOBS:,} deep. Put `then` on the step that starts the loop, "
            "not on the loop's own hop."
        )
    if action.then:
        step = StepOrigin(run.workflow, run.version, context.path, dict(context.values))
        start.then = (action.then.workflow, origin or step)
    if start.key is not None:
        spared = () if start.detach else context.job.ancestors
        context.effects.append(partial(endings.cancel_keyed, context.unit, start.key, run, spared))
    context.effects.append(start)
    return result


def cancel(context: RunContext, action: actions.Cancel) -> Value:
    names = action.runs.evaluate(context)
    for name in names if action.runs.type.kind is Kind.LIST else (names,):
        if (number := number_in(name, "run")) is not None:
            context.effects.append(partial(endings.cancel_unstarted, context.unit, number, context.run))


def cancel_key(context: RunContext, action: actions.CancelKey) -> Value:
    if (key := action.key.evaluate(context)) is not None:
        context.effects.append(partial(endings.cancel_keyed, context.unit, key, context.run))


def recur(context: RunContext, action: actions.Recur) -> Value:
    thing = action.thing.evaluate(context)
    if thing is None:
        return
    if action.every == "none":
        context.tx.schedules.remove(action.workflow, str(thing))
        return
    first = action.at.evaluate(context) if action.at else None
    if action.at and first is None:
        raise RunFailure(f"`at: {action.at.source}` is empty. Add `only_when: … is not empty`, or leave `at` out.")
    recurring.set_recurrence(context.unit, context.run, action.workflow, str(thing), action.every, first)
