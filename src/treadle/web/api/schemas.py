"""JSON Schemas of the APIs' requests and replies."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from treadle.app.model import STATES
from treadle.definition.lanes import HIGHEST
from treadle.values.types import BUILT_IN_FIELDS, CREATED, MODIFIED, SLUG, Kind, Schema, ValueType
from treadle.web.api.names import key_of

Json: TypeAlias = dict[str, Any]
Things: TypeAlias = Literal["ids", "bare", "whole"]  # as text, as objects with only `_id`, or with their fields

TEXT: Json = {"type": "string"}
COUNT: Json = {"type": "integer", "minimum": 0}
PRIORITY: Json = {"type": "integer", "minimum": -HIGHEST, "maximum": HIGHEST}
FLAG: Json = {"type": "boolean"}
DATE: Json = {"type": "string", "format": "date-time"}

_SHAPES = {"ids": "Shape", "bare": "Public", "whole": "Returned"}
_SIMPLE: dict[Kind, Json] = {
    Kind.TEXT: TEXT,
    Kind.FILE: {**TEXT, "description": "A file's URL."},
    Kind.NUMBER: {"type": "number"},
    Kind.DATE: DATE,
    Kind.INTERVAL: {"type": "number", "description": "Milliseconds."},
    Kind.YES_NO: FLAG,
    Kind.MAP: {"type": "object"},
    Kind.EMPTY: {},
}


def record(properties: Mapping[str, Json], required: Iterable[str] | None = None) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties if required is None else required)}


def array(item: Json) -> Json:
    return {"type": "array", "items": item}


def or_null(schema: Json) -> Json:
    return {"anyOf": [schema, {"type": "null"}]}


def one_of(*texts: str) -> Json:
    return {**TEXT, "enum": list(texts)}


_JOB_STATE = one_of("active", "paused", "held", "failed", "done", "cancelled")

ERROR = record({"statusCode": COUNT, "body": record({"status": TEXT, "message": TEXT})})
UNAUTHORIZED = record({"error_class": TEXT, "args": record({"code": TEXT}), "translation": TEXT})
NOT_RUN = record({"status": one_of("NOT_RUN"), "message": TEXT})
CREATED_THING = record({"status": one_of("success"), "id": TEXT})
PROGRESS = record(
    {"job": TEXT, "state": _JOB_STATE, "progress": COUNT, "total": or_null(COUNT), "ended": FLAG, "failed_steps": COUNT}
)
STARTED = record({**dict.fromkeys(("job", "run", "progress_url"), or_null(TEXT)), "repeat": FLAG})
EFFECT = record({"runs": COUNT, "jobs": COUNT, "notes": array(TEXT)})
JOB = record(
    {
        **dict.fromkeys(("job", "workflow", "progress_url"), TEXT),
        **dict.fromkeys(("reason", "parent", "user"), or_null(TEXT)),
        **dict.fromkeys(("ended", "next_due"), or_null(DATE)),
        "state": _JOB_STATE,
        "runs": record(dict.fromkeys(STATES, COUNT)),
        "total": or_null(COUNT),
        "progress": COUNT,
        "workload": {"type": "number"},
        "result": {},
        "created": DATE,
        "failed_steps": COUNT,
        "queue": TEXT,
        "priority": PRIORITY,
    }
)
RUN = record(
    {
        **dict.fromkeys(("run", "job", "workflow", "version"), TEXT),
        **dict.fromkeys(("error", "waiting_for"), or_null(TEXT)),
        "state": one_of(*STATES),
        "due": DATE,
        "depth": COUNT,
        **dict.fromkeys(("progress", "total"), or_null(COUNT)),
        "failed_steps": COUNT,
        "queue": TEXT,
        "priority": PRIORITY,
    }
)


class Schemas:
    """Makes the schemas of an app's own types, and gathers the ones that are referred to by name."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self.named: dict[str, Json] = {"Error": ERROR, "Unauthorized": UNAUTHORIZED, "Job": JOB, "Run": RUN}

    def of(self, value_type: ValueType, *, things: Things = "ids") -> Json:
        match value_type.kind:
            case Kind.LIST:
                return array(or_null(self.of(value_type.single, things=things)))
            case Kind.OPTION:
                return one_of(*self._schema.options[value_type.name].options)
            case Kind.THING if things == "ids":
                return {**TEXT, "description": f"An id: {value_type.name}."}
            case Kind.THING:
                return self.thing(value_type.name) if things == "whole" else record({"_id": TEXT})
            case Kind.SHAPE:
                return self._shape(value_type, things)
        return _SIMPLE[value_type.kind]

    def thing(self, name: str) -> Json:
        fields = self._schema.types[name].fields.values()
        properties = {key_of(field): self.of(field.type) for field in fields}
        self.named[_key("Thing", name)] = record(properties, ["_id", CREATED, MODIFIED])
        return reference(_key("Thing", name))

    def writable(self, name: str) -> Json:
        fields = [*self._schema.types[name].declared.values(), BUILT_IN_FIELDS[SLUG]]
        properties = {field.name: or_null(self.of(field.type)) for field in fields}
        return {**record(properties, ()), "additionalProperties": False}

    def _shape(self, shape: ValueType, things: Things) -> Json:
        key = _key(_SHAPES[things], shape.name)
        if shape.name and key in self.named:
            return reference(key)
        properties: dict[str, Json] = {}
        if shape.name:
            self.named[key] = record(properties, ())  # before its fields, since it may hold itself
        for name, field in self._schema.shape_fields(shape).items():
            properties[name] = or_null(self.of(field, things=things))
        return reference(key) if shape.name else record(properties, ())


def reference(key: str) -> Json:
    return {"$ref": f"#/components/schemas/{key}"}


def identifier(name: str) -> str:
    """Returns a name in the few characters that OpenAPI allows."""
    return re.sub(r"[^A-Za-z0-9_]", lambda found: "-" if found[0] == " " else f".{ord(found[0]):x}.", name)


def _key(kind: str, name: str) -> str:
    return f"{kind}.{identifier(name)}"
