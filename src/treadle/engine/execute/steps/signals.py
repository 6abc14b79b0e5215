"""The steps `wait` and `signal`."""

import json
from dataclasses import dataclass
from typing import Any

from treadle.definition import model
from treadle.engine.execute import waiting
from treadle.engine.execute.context import RunContext, Suspend
from treadle.engine.execute.waiting import NoSignal
from treadle.engine.lifecycle import signals
from treadle.engine.state.renamed_signals import renamed_data
from treadle.errors import BadValue, RunFailure
from treadle.outside.request import json_data
from treadle.store.records import Checkpoint, Run
from treadle.values.convert import from_json
from treadle.values.signals import parsed, plain, written
from treadle.values.types import Value


@dataclass(slots=True)
class _Received:
    """The effect that notes a signal in the checkpoint of the run that got it."""

    run: Run
    key: str

    def __call__(self) -> None:
        self.run.checkpoint = self.run.checkpoint or Checkpoint()
        self.run.checkpoint.received += (self.key,)


def signal(context: RunContext, action: model.Signal) -> Value:
    schema = context.unit.deployment.definition.schema
    key = _key(context, action.key)
    data = None if action.data is None else json_data(action.data, lambda each: each.evaluate(context), schema, plain)
    try:
        return {"repeat": not signals.send(context.tx, key, written(data))}
    except BadValue as error:
        raise RunFailure(str(error)) from None


def wait(context: RunContext, action: model.Wait) -> Value:
    """Suspends the run, even where there is nothing to wait for, so that the steps before it always commit."""
    if (last := waiting.last_wait(context)) is None:
        raise _begin(context, action)
    result = None
    if last.keys:
        result = _receive(context, action, last.keys[0], last.until)
    elif last.until is not None and last.until > context.tx.millis:
        raise waiting.suspend(context, (), last.until, dated=last.dated)
    context.resumed = None
    return result


def result_of(definition: model.Definition, action: model.Wait, data: Any, *, timed_out: bool = False) -> Value:
    """Returns the step's record. Raises BadValue where the data does not fit `returns`."""
    if action.returns is None:
        return {model.TIMED_OUT: timed_out}
    value = from_json(data, action.returns, definition.schema, definition.settings.zone) or {}
    fields = definition.schema.shape_fields(action.returns)
    return {name: value.get(name, type_.empty) for name, type_ in fields.items()} | {model.TIMED_OUT: timed_out}


def _begin(context: RunContext, action: model.Wait) -> Suspend:
    keys, until = [], None
    if action.key is not None:
        received = [effect.key for effect in context.effects if isinstance(effect, _Received)]
        received += context.run.checkpoint.received if context.run.checkpoint else ()
        keys.append(waiting.key_to_wait_for(_key(context, action.key), received))
    if given := action.at or action.after:
        if (end := given.evaluate(context)) is None:
            raise RunFailure(f"`{given.source}` is empty, so the wait has no end. Add `:defaulting to` a value.")
        until = waiting.deadline(context, end, is_for_signal=bool(keys))
    return waiting.suspend(context, keys, until, dated=action.at is not None)


def _receive(context: RunContext, action: model.Wait, key: str, until: int | None) -> Value:
    definition = context.unit.deployment.definition
    if (found := waiting.look_up(context, key, until)) is NoSignal.YET:
        raise waiting.suspend(context, [key], until)
    if isinstance(found, NoSignal):
        return result_of(definition, action, None, timed_out=True)
    data = action.returns and parsed(found.data)
    if action.returns and found.renames:
        data = renamed_data(data, action.returns, definition.schema, json.loads(found.renames))
    try:
        result = result_of(definition, action, data)
    except BadValue as error:
        raise waiting.hold_for_data(context, key, until, error) from None
    context.effects.append(_Received(context.run, key))
    return result


def _key(context: RunContext, template: model.Template) -> str:
    """Returns a key. With an empty value in it, unrelated runs would get each other's signals."""
    pieces = []
    for piece in template:
        text = piece if isinstance(piece, str) else piece.evaluate(context)
        if not (isinstance(piece, str) or (text and text.strip())):
            raise RunFailure(f"`{piece.source}` is empty, so the signal's key is not whole. Give it a value first.")
        pieces.append(text)
    return "".join(pieces)
