"""Where an app names what it declares, outside expressions: in keys, in types, and in literal options."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from treadle.definition.compile.declarations import parse_type
from treadle.definition.naming.compiled_app import CompiledApp, shape_field
from treadle.definition.read.forms import Either, Form, Scalar, inner_form
from treadle.definition.read.nodes import AppPath
from treadle.errors import BadValue
from treadle.values.convert import from_text
from treadle.values.types import Kind, ValueType

_SECTIONS = {Kind.THING: "types", Kind.OPTION: "options", Kind.SHAPE: "shapes"}
_WRITES = ("set", "add", "remove")


class Use(NamedTuple):
    path: AppPath
    target: AppPath  # of the declaration; an option's ends with its name, also in a list
    span: tuple[int, int] | None = None  # in the scalar at the path, or None for the key


def uses_in(app: CompiledApp, data: Any, form: Form | None, path: AppPath) -> Iterator[Use]:
    """Yields the uses in one part of the app, which is given as plain values."""
    if isinstance(data, str):
        form = form.short if isinstance(form, Either) else form
        if isinstance(form, Scalar) and (target := _named(app, data.strip(), form, path)):
            end = len(data.rstrip())
            yield Use(path, target, (end - len(str(target[-1])), end))
        return
    for part, inner in data.items() if isinstance(data, dict) else enumerate(data):
        here = (*path, part)
        yield from uses_in(app, inner, inner_form(form, data, part), here)
        if isinstance(inner, dict) and (owner := _owner(app, data, here)):
            types = app.keys_at(here) if part != "headers" else {}
            for key, value in inner.items():
                yield Use((*here, key), (*owner, key))
                yield from _literals(app, value, types[key].type if key in types else None, (*here, key))
        elif part == "default" and len(path) == (3 if path[0] == "types" else 4) and path[-2] != "steps":
            yield from _literals(app, inner, _type(app, data.get("type")), here)
        elif part == "return" and path[2:3] == ("steps",) and len(path) == 4 and path[1] in app.compiled:
            yield from _literals(app, inner, app.compiled[str(path[1])].workflow.returns, here)


def _named(app: CompiledApp, name: str, form: Scalar, path: AppPath) -> AppPath | None:
    match form.names:
        case "type" | "workflow" | "service":
            return f"{form.names}s", name
        case "function":
            return "workflows", name
        case "value type" if (type_ := _type(app, name)) and type_.single.kind in _SECTIONS:
            return _SECTIONS[type_.single.kind], type_.single.name
        case "field":
            return "types", _type_written(app, path[:4]), name
        case "parameter":
            return *path[:2], "parameters", name
    return None


def _owner(app: CompiledApp, around: Any, path: AppPath) -> AppPath | None:
    """Returns the path of the fields or the parameters that the keys of a map name, if they do."""
    match path:
        case ("workflows", _, "steps", int(), key) if key in _WRITES:
            return "types", _type_written(app, path[:4])
        case ("workflows", _, "steps", int(), "with") | ("workflows", _, "steps", int(), "then" | "undo", "with"):
            named = (around.get(key) for key in ("schedule", "use", "python"))
            return "workflows", str(next(filter(None, named), "")).strip(), "parameters"
        case ("workflows", workflow, "webhook", "headers"):
            return "workflows", workflow, "parameters"
    return None


def _type_written(app: CompiledApp, step: AppPath) -> str:
    node = app.app.section("workflows")[str(step[1])].listed("steps")[int(step[3])]
    return app.type_written(node)


def _literals(app: CompiledApp, data: Any, type_: ValueType | None, path: AppPath) -> Iterator[Use]:
    """Yields the options and the shapes' fields that a value of a known type spells out."""
    if type_ is None:
        return
    single = type_.single
    if isinstance(data, list):
        for index, item in enumerate(data):
            yield from _literals(app, item, single, (*path, index))
    elif isinstance(data, dict) and single.kind is Kind.SHAPE:
        fields = app.scope.schema.shape_fields(single)
        for key, value in data.items():
            if single.declared_at:
                yield Use((*path, key), shape_field((*single.declared_at, key)))
            yield from _literals(app, value, fields.get(key), (*path, key))
    elif isinstance(data, str) and single.kind is Kind.OPTION:
        with suppress(BadValue):
            if option := from_text(data, single, app.scope.schema, app.scope.zone):
                yield Use(path, ("options", single.name, option), (0, len(data)))


def _type(app: CompiledApp, written: Any) -> ValueType | None:
    with suppress(BadValue):
        return parse_type(str(written), app.scope.schema)
    return None
