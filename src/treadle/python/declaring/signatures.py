"""A function's parameters and result, from its annotations."""

from collections.abc import Mapping
from dataclasses import dataclass
from inspect import Parameter
from typing import Any, get_args, get_origin

from treadle.definition.model import THING_BEFORE, THING_NOW
from treadle.errors import BadValue
from treadle.python.functions import Function, Given
from treadle.python.run import Run
from treadle.python.types.annotations import Annotations, alternatives, union
from treadle.python.types.converters import Converter
from treadle.values.types import Value, thing

_OF_A_TRIGGER = {"before": THING_BEFORE, "now": THING_NOW}


@dataclass(frozen=True, slots=True)
class Signature:
    parameters: Mapping[str, Converter]
    keys: Mapping[str, str]  # of each parameter among a run's arguments
    defaults: Mapping[str, Value]
    result: Converter | None


def trigger_of(function: Function[..., Any]) -> str | None:
    trigger = function.options.get("trigger")
    return trigger.__name__ if isinstance(trigger, type) else trigger


def read_signature(function: Function[..., Any], annotations: Annotations) -> Signature:
    """Returns the signature that a function's annotations describe. Raises BadValue."""
    hints, trigger = annotations.hints(function.body), trigger_of(function)
    if any(hints.get(each.name) is Run for each in function.parameters):
        fix = "Only `@app.transaction` has one" if function.is_call else "It must come first"
        raise BadValue(f"`{function.name}` cannot take a `Run` there. {fix}.")
    if not function.is_call and not _takes_run(function, hints):
        raise BadValue(f"A transaction function takes the run first. Write `def {function.name}(run: Run, …)`.")
    parameters, defaults = {}, {}
    for each in function.parameters:
        try:
            parameters[each.name] = converter = _parameter(each, hints, annotations)
            if trigger and (each.name not in _OF_A_TRIGGER or converter.type != thing(trigger)):
                raise BadValue(f"A trigger takes only `before: {trigger} | None` and `now: {trigger} | None`.")
            if trigger and not converter.label.endswith("None"):
                raise BadValue(f"It is None for a thing that is new or deleted. Annotate it `{trigger} | None`.")
            if each.default is not each.empty:
                defaults[each.name] = converter.dump(each.default)
        except BadValue as error:
            raise BadValue(f"Parameter `{each.name}` of `{function.name}`: {error}") from None
    try:
        result = _result(hints.get("return", type(None)), annotations)
    except BadValue as error:
        raise BadValue(f"The result of `{function.name}`: {error}") from None
    keys = {name: _OF_A_TRIGGER[name] if trigger else name for name in parameters}
    return Signature(parameters, keys, defaults, result)


def _takes_run(function: Function[..., Any], hints: Mapping[str, Any]) -> bool:
    first = function.first
    return first is not None and first.kind <= Parameter.POSITIONAL_OR_KEYWORD and hints.get(first.name, Run) is Run


def _parameter(parameter: Parameter, hints: Mapping[str, Any], annotations: Annotations) -> Converter:
    if parameter.kind not in (Parameter.POSITIONAL_OR_KEYWORD, Parameter.KEYWORD_ONLY):
        raise BadValue("Arguments are stored by name. Use plain parameters, with no `*args`, `**kwargs` or `/`.")
    if parameter.name not in hints:
        raise BadValue(f"It has no annotation. Give it one, as in `{parameter.name}: int`.")
    return annotations.converter(hints[parameter.name])


def _result(annotation: Any, annotations: Annotations) -> Converter | None:
    """Returns the converter of a function's result. One that returns `Given[T]` has, in the end, the result T."""
    parts = _final(annotation)
    return annotations.converter(union(parts)) if any(part is not type(None) for part in parts) else None


def _final(annotation: Any) -> list[Any]:
    parts = []
    for part in alternatives(annotation):
        if get_origin(part) is Given:
            parts += [inner for inner in _final(get_args(part)[0]) if inner is not Any]
        elif part is not Given:
            parts.append(part)
    return parts
