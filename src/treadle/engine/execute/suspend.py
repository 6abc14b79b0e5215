"""An outside step: it ends the segment, and gives its answer when the run comes back to it."""

import secrets
from collections.abc import Callable
from dataclasses import astuple, replace

from treadle.definition import actions
from treadle.engine.execute.context import CallFailure, RunContext, Suspend
from treadle.outside import Call, MissingSetting
from treadle.store.records import Checkpoint
from treadle.values.types import Value


def call(context: RunContext, action: actions.Outside) -> Value:
    if has_ended(context):
        return take_answer(context)
    definition = context.unit.deployment.definition
    raise suspend_for_call(
        context,
        lambda token: context.caller.prepare(action, context, definition, token),
        repeatable=isinstance(action, actions.Email) or action.safe_to_repeat,
        service=action.service if isinstance(action, actions.Http) else None,
    )


def has_ended(context: RunContext) -> bool:
    """Whether the run has come back to this step with the outcome of its call."""
    resumed = context.resumed
    return resumed is not None and resumed.path == context.path and resumed.has_outcome


def take_answer(context: RunContext) -> Value:
    """Only once, since a `python` step may go on to another call."""
    resumed, context.resumed = context.resumed, None
    assert resumed is not None
    if resumed.refusal is not None:
        raise CallFailure(resumed.refusal, resumed.answer)
    return resumed.answer


def checkpoint_here(context: RunContext) -> Checkpoint:
    """Returns a checkpoint at the present step, with the key and the attempts of its call so far."""
    resumed = context.resumed
    if resumed and resumed.path == context.path:
        return replace(resumed, frames=(), entered=True)
    return Checkpoint(path=context.path, entered=True, token=secrets.token_hex(16), skip=context.skip)


def suspend_for_call(
    context: RunContext, prepare: Callable[[str], Call], *, repeatable: bool, service: str | None = None
) -> Suspend:
    """`prepare` is given the key that is the same for all the call's attempts."""
    checkpoint = checkpoint_here(context)
    retry = next((each.retry for each in reversed(context.inside) if each.retry), None)
    checkpoint.retry = astuple(retry) if retry and retry is not context.workflow.retry else None
    checkpoint.service = service
    limits = context.unit.deployment.definition.services[service].limits if service else None
    if limiter := context.limiters.call(service, limits):
        return Suspend(checkpoint, limiter=limiter)
    try:
        prepared = prepare(checkpoint.token)
    except MissingSetting as missing:
        return Suspend(checkpoint, hold=str(missing))
    checkpoint.repeatable = repeatable
    return Suspend(checkpoint, call=prepared)
