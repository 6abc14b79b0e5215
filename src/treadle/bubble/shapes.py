"""Shapes for API replies and webhook bodies. They get only the fields that some step reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from treadle.bubble.code import NOTHING, Code, choice
from treadle.bubble.export import Json, dig, label
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.schema import Schema
from treadle.values.types import DATE, NUMBER, TEXT, YES_NO, Kind, ValueType, list_of

_SAMPLED = {str: TEXT, int: NUMBER, float: NUMBER, bool: YES_NO}
_OF_A_FAILURE = ("error_status", "error_phrase", "error_body")  # a reply's fields with these names would hide them
_WRAPPERS = ("body", "headers", "error", "returned_an_error")


@dataclass
class Shape:
    fields: dict[str, ValueType] = field(default_factory=dict)
    described: Json = None  # by the API Connector, as fields with paths
    sample: Json = None  # a captured request: only its keys and its values' types are read
    registry: Json = None  # of a captured request: the descriptions of all its parts
    is_wrapped: bool = False  # with errors or headers in the response, the paths of the reply start with `body`


class Shapes:
    def __init__(self, schema: Schema, connectors: Json) -> None:
        self.all: dict[str, Shape] = {}
        self._schema, self._connectors = schema, connectors
        self._described: dict[str, ValueType] = {}
        self._registries: dict[tuple[str, str], Json] = {}

    def type_of(self, spelling: str) -> ValueType:
        """Returns the type that Bubble spells so. One like api.apiconnector2.API.CALL is a part of a reply."""
        single = spelling.removeprefix("list.")
        if not single.startswith("api.apiconnector2."):
            return self._schema.type_of(spelling)
        if single not in self._described:
            api, call_id, below = _parts(single)
            call = dig(self._connectors, api, "calls", call_id)
            name = f"{label(call, 'name', 'human') or call_id} {below.rpartition('.')[2] or 'reply'}"
            self._described[single] = self.new(name, self.described(single))
        return self._described[single] if single == spelling else list_of(self._described[single])

    def described(self, spelling: str) -> Shape:
        """Returns a reply or a part of one as the API Connector describes it, with no fields yet."""
        api, call_id, below = _parts(spelling)
        call = dig(self._connectors, api, "calls", call_id)
        if (api, call_id) not in self._registries:
            self._registries[api, call_id] = parsed(dig(call, "types"))
        registry = self._registries[api, call_id]
        described = dig(registry, spelling) or dig(registry, spelling.removeprefix("api.apiconnector2."))
        if not isinstance(fields := dig(described, "fields"), dict):
            raise Gap("The export does not describe the reply of the API call.", Cause.REPLY)
        paths = (path for each in fields.values() if isinstance(path := dig(each, "path"), list) and path)
        wraps = not below and True in (call.get("wrap_error"), call.get("get_headers"))
        return Shape(described=described, is_wrapped=wraps and all(path[0] in _WRAPPERS for path in paths))

    def new(self, name: str, shape: Shape) -> ValueType:
        name = self._schema.names.claim(name)
        self.all[name] = shape
        return ValueType(Kind.SHAPE, name)

    def read(self, subject: Code, key: str) -> Code:
        shape = self.all[subject.type.single.name]
        if key.startswith("_wf_") and shape.sample is not None:
            return self.read_sampled(subject, key.removeprefix("_wf_").split("."), key)
        described = dig(shape.described, "fields", key)
        path = dig(described, "path")
        if not isinstance(path, list) or not path or not all(isinstance(part, str) for part in path):
            raise Gap(f"The export does not say where `{key}` is in the reply.", Cause.REPLY)
        if shape.is_wrapped:
            if path[0] != "body" or len(path) == 1 or path[1] in _OF_A_FAILURE:
                raise Gap(f"It reads `{key}`, which only the step that made the call can tell.", Cause.REPLY)
            path = path[1:]
        return self._typed(subject, path, label(described, "ret_btype", "ret_value"))

    def _typed(self, subject: Code, path: Sequence[str], spelling: str) -> Code:
        if spelling == "date_unix":
            seconds = self._follow(subject, path, NUMBER)
            moment = Code(f'date "1970-01-01T00:00Z" + seconds({seconds.text})', DATE, "+")
            return choice(seconds.compare("is", NOTHING), NOTHING, moment)
        return self._follow(subject, path, self.type_of(spelling))

    def read_sampled(self, subject: Code, path: Sequence[str], key: str) -> Code:
        """Reads a field of a request. Its type is the one that Bubble has for `key`, or else that of its sample."""
        owner = subject.type.single.name
        shape, spelling = self.all[owner], label(dig(self.all[owner].described, "fields", key), "ret_btype")
        if spelling == "date_unix" or spelling.removeprefix("list.") in self._schema.types:
            return self._typed(subject, path, spelling)
        described = dig(shape.registry, spelling.removeprefix("list.").removeprefix("api_wf_data."))
        sample = dig(shape.sample, *path)
        item = sample[0] if isinstance(sample, list) and sample else sample
        if isinstance(item, dict) and item is not sample:
            spelling = "`".join([owner, *path])
            if spelling not in self._described:
                self._described[spelling] = self.new(f"{owner} {path[-1]}", Shape({}, described, item, shape.registry))
            type = self._described[spelling]
        elif item.__class__ in _SAMPLED:
            type = _SAMPLED[item.__class__]
        elif item in (None, []):  # Bubble takes a null for text
            return self._follow(subject, path, TEXT if sample is None else list_of(TEXT))
        else:
            raise Gap(f"The request that Bubble captured does not show the type of `{'.'.join(path)}`.", Cause.REPLY)
        return self._follow(subject, path, type if item is sample else list_of(type))

    def _follow(self, subject: Code, path: Sequence[str], type: ValueType) -> Code:
        for place, key in enumerate(path, 1):
            if self._schema.report.secrets.are_in(key) or not key.isprintable():
                raise Gap("It reads a JSON key that looks like a secret.", Cause.SECRET)
            owner = subject.type.single.name
            fields = self.all[owner].fields
            if key not in fields:
                fields[key] = type if place == len(path) else self.new(f"{owner} {key}", Shape())
            if fields[key] != type if place == len(path) else fields[key].kind is not Kind.SHAPE:
                raise Gap(f"The export has two types for `{key}`.", Cause.REPLY)
            subject = subject.field(key, fields[key])
        return subject


def parsed(text: Json) -> Json:
    """Parses JSON that the export holds as text. Returns None if it is not JSON."""
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return None


def _parts(spelling: str) -> tuple[str, str, str]:
    """Returns the API, the call and the path below its reply."""
    api, call_id, below, *_ = [*spelling.split(".", 4)[2:], "", "", ""]
    return api, call_id, below
