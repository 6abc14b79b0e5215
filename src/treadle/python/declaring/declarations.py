"""An app's classes and functions, written out as the app file would have them."""

import inspect
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

from treadle.definition import Declarations
from treadle.definition.read.files import defined_twice
from treadle.definition.read.nodes import Node, Problems
from treadle.errors import BadValue
from treadle.expression.syntax.tokens import literally
from treadle.python.binding.bindings import Signature
from treadle.python.binding.tables import Table, agrees
from treadle.python.declaring.importing import place
from treadle.python.declaring.signatures import read_signature, stored_texts, trigger_of
from treadle.python.functions import Function
from treadle.python.things import Thing, declared_at, declared_fields
from treadle.python.types.annotations import Annotations
from treadle.python.types.converters import length_of_time
from treadle.values.convert import to_json
from treadle.values.dates import duration_text, iso
from treadle.values.types import Schema

_OF_A_CALL = ("safe_to_repeat", "timeout", "process")
_OF_A_TRANSACTION = ("parallel",)
_NAME_ONE = ' Or give its decorator another name for the workflow, as in name="billing.export".'


class Declaring:
    """Reads a program's classes and functions once, and gathers every problem in them."""

    def __init__(self, annotations: Annotations, folder: Path, origin: Node) -> None:
        self._annotations, self._folder, self._origin = annotations, folder, origin
        self._problems = Problems()
        self._mentions: dict[str, Node] = {}  # where each enum and model was first met
        self.signatures: dict[str, Signature] = {}

    def declare(
        self, types: Sequence[type[Thing]], functions: Sequence[Function[..., Any]], settings: Mapping[str, Any]
    ) -> Declarations:
        annotations = self._annotations
        annotations.things.update((cls.__name__, cls) for cls in types)
        type_nodes: dict[str, Node] = {}
        for cls in types:
            with self._adding(type_nodes, cls.__name__, place(self._folder, *declared_at(cls))) as at:
                type_nodes[cls.__name__] = _type_node(cls, annotations, at)
        workflows: dict[str, Node] = {}
        for function in functions:
            code = inspect.unwrap(function.body).__code__
            defined = place(self._folder, code.co_filename, code.co_firstlineno)
            with self._adding(workflows, function.name, defined, _NAME_ONE) as at:
                signature = self.signatures[function.name] = read_signature(function, annotations)
                workflows[function.name] = _function_node(signature, annotations, at)
        options = {name: _written(each, self._mentions[name]) for name, each in annotations.options.items()}
        shapes = {
            name: _written({key: converter.type for _, key, converter in fields}, self._mentions[name])
            for name, fields in annotations.shapes.items()
        }
        return Declarations(
            _written({"types": type_nodes, "workflows": workflows, "settings": settings}, self._origin),
            _written({"options": options, "shapes": shapes}, self._origin),
            self._problems,
            self._compare,
        )

    def _compare(self, schema: Schema, problems: Problems) -> None:
        """Checks that classes agree with what the app file declares."""
        for name, at in self._mentions.items():
            if (options := self._annotations.options.get(name)) is not None:
                if set(options) != set(schema.options[name].options):
                    declared = ", ".join(schema.options[name].options)
                    problems.add(at, f"The app file's {name} has {declared}. Give the enum the same options.")
                continue
            fields = schema.shapes[name]
            for _, key, converter in self._annotations.shapes[name]:
                if key not in fields or not agrees(converter.type, fields[key]):
                    problems.add(at, f"The app file's {name} has no `{key}: {converter.type}`. Make them agree.")
        for cls in list(self._annotations.things.values()):
            with problems.at(place(self._folder, *declared_at(cls))):
                Table(cls, self._annotations, schema)

    @contextmanager
    def _adding(self, section: dict[str, Node], name: str, at: Node, fix: str = "") -> Iterator[Node]:
        if name in section:
            self._problems.add(at, defined_twice(name, section[name]) + fix)
        section[name] = at  # refused, unless the block puts another in its place
        with self._problems.at(at):
            yield at
        for met in (*self._annotations.options, *self._annotations.shapes):
            self._mentions.setdefault(met, at)


def _written(data: Any, at: Node, *, literal: bool = False) -> Node:
    """Returns the data as nodes of an app file. `literal` is for a value, in which `${` means nothing."""
    if isinstance(data, Node):
        return data
    if isinstance(data, Mapping):
        entries = {str(key): _written(each, at, literal=literal) for key, each in data.items() if each is not None}
        return replace(at, content=entries)
    if isinstance(data, list | tuple):
        return replace(at, content=tuple(_written(each, at, literal=literal) for each in data))
    text = _text(data)
    return replace(at, content=literally(text) if literal else text, quoted=isinstance(data, str))


def _type_node(cls: type[Thing], annotations: Annotations, at: Node) -> Node:
    fields = {}
    for attribute, (name, converter) in annotations.fields(cls).items():
        options = declared_fields(cls)[attribute]
        try:
            default = None if options.default is None else converter.dump(options.default)
        except BadValue as error:
            raise BadValue(f"The default of {cls.__name__}'s `{attribute}`: {error}") from None
        flags = {"index": options.index or None, "unique": options.unique or None}
        fields[name] = {"type": converter.type, "default": default if default != () else None, **flags}
    return _written(fields, at, literal=True)


def _function_node(signature: Signature, annotations: Annotations, at: Node) -> Node:
    function = signature.function
    options, trigger = dict(function.options), trigger_of(function)
    for key in ("retry", *_OF_A_CALL, *_OF_A_TRANSACTION) if function.is_flow else ():
        if key in options:
            raise BadValue(f"`{key}` is not for a flow, whose work is all in its steps. Give it to a step's function.")
    if function.is_call and "parallel" in options:
        raise BadValue(
            "`parallel` is for an `@app.transaction`. Calls always run side by side, so remove it. "
            "To limit them, use `concurrency`."
        )
    if options.get("parallel") not in (True, False, None):
        raise BadValue("`parallel` is True or False.")
    if not function.is_call and "process" in options:
        raise BadValue("`process` is for an `@app.call`. A transaction function runs in its worker, so remove it.")
    own = {key: options.pop(key) for key in (_OF_A_CALL if function.is_call else _OF_A_TRANSACTION) if key in options}
    if own.get("timeout") is not None:
        own["timeout"] = length_of_time(own["timeout"])
    converters, defaults = ({}, {}) if trigger else (signature.parameters, signature.defaults)
    parameters = {name: {"type": each.type, "optional": name in defaults or None} for name, each in converters.items()}
    own |= {
        "kind": "flow" if function.is_flow else "call" if function.is_call else "transaction",
        "signature": signature.fingerprint,
        "returns": signature.result and signature.result.type,
        "defaults": json.dumps(to_json(defaults)) if defaults else None,
        "texts": json.dumps(texts) if (texts := dict(stored_texts(converters, annotations))) else None,
    }
    return _written(options | {"trigger": trigger, "parameters": parameters, "function": own}, at)


def _text(scalar: Any) -> str:
    match scalar:
        case None:
            return ""
        case bool():
            return "yes" if scalar else "no"
        case float() if scalar == math.inf:
            return "none"
        case datetime():
            return iso(scalar)
        case timedelta():
            return duration_text(scalar)
        case type():
            return scalar.__name__
    return str(scalar)
