"""An outside step: it ends the stretch, and gives its answer when the run comes back to it."""

import secrets
from collections.abc import Callable
from dataclasses import astuple, replace

from treadle.definition import actions
from treadle.engine.execute.context import Break, CallFailure, Stretch
from treadle.outside import Call, MissingSetting
from treadle.store.records import Checkpoint
from treadle.values.types import Value


def call(stretch: Stretch, action: actions.Outside) -> Value:
    if has_ended(stretch):
        return take_answer(stretch)
    definition = stretch.ledger.plans.definition
    raise break_for(
        stretch,
        lambda token: stretch.caller.prepare(action, stretch, definition, token),
        repeatable=isinstance(action, actions.Email) or action.safe_to_repeat,
        service=action.service if isinstance(action, actions.Http) else None,
    )


def has_ended(stretch: Stretch) -> bool:
    """Whether the run has come back to this step with the outcome of its call."""
    resumed = stretch.resumed
    return resumed is not None and resumed.path == stretch.path and resumed.has_outcome


def take_answer(stretch: Stretch) -> Value:
    """Only once, since a `python` step may go on to another call."""
    resumed, stretch.resumed = stretch.resumed, None
    assert resumed is not None
    if resumed.refusal is not None:
        raise CallFailure(resumed.refusal, resumed.answer)
    return resumed.answer


def checkpoint_here(stretch: Stretch) -> Checkpoint:
    """Returns a checkpoint at the present step, with the key and the attempts of its call so far."""
    resumed = stretch.resumed
    if resumed and resumed.path == stretch.path:
        return replace(resumed, frames=(), entered=True)
    return Checkpoint(path=stretch.path, entered=True, token=secrets.token_hex(16), skip=stretch.skip)


def break_for(
    stretch: Stretch, prepare: Callable[[str], Call], *, repeatable: bool, service: str | None = None
) -> Break:
    """`prepare` is given the key that is the same for all the call's attempts."""
    checkpoint = checkpoint_here(stretch)
    retry = next((each.retry for each in reversed(stretch.inside) if each.retry), None)
    checkpoint.retry = astuple(retry) if retry and retry is not stretch.workflow.retry else None
    checkpoint.service = service
    limits = stretch.ledger.plans.definition.services[service].limits if service else None
    if gate := stretch.gatekeeper.call(service, limits):
        return Break(checkpoint, gate=gate)
    try:
        prepared = prepare(checkpoint.token)
    except MissingSetting as missing:
        return Break(checkpoint, hold=str(missing))
    checkpoint.repeatable = repeatable
    return Break(checkpoint, call=prepared)
