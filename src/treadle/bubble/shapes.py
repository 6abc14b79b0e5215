"""Shapes for API replies and webhook bodies. They get only the fields that some step reads."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field

from treadle.bubble.code import NOTHING, Code, choice
from treadle.bubble.export import Gap, Json, dig, label
from treadle.bubble.schema import Schema
from treadle.values.types import DATE, NUMBER, TEXT, YES_NO, Kind, ValueType, list_of

_SAMPLED = {str: TEXT, int: NUMBER, float: NUMBER, bool: YES_NO}
_OF_EVERY_REPLY = ("status", "headers", "error")


@dataclass
class Shape:
    fields: dict[str, ValueType] = field(default_factory=dict)
    described: Json = None  # by the API Connector, as fields with paths
    sample: Json = None  # a captured request: only its keys and its values' types are read
    is_wrapped: bool = False  # "Include errors in response": its paths start with `body`, `error` or `headers`


class Shapes:
    def __init__(self, schema: Schema, connectors: Json) -> None:
        self.all: dict[str, Shape] = {}
        self._schema, self._connectors = schema, connectors
        self._described: dict[str, ValueType] = {}

    def type_of(self, spelling: str) -> ValueType:
        """Returns the type that Bubble spells so. One like api.apiconnector2.API.CALL is a part of a reply."""
        single = spelling.removeprefix("list.")
        if not single.startswith("api.apiconnector2."):
            return self._schema.type_of(spelling)
        if single not in self._described:
            self._described[single] = self._describe(single)
        return self._described[single] if single == spelling else list_of(self._described[single])

    def new(self, name: str, shape: Shape) -> ValueType:
        name = self._schema.names.claim(name)
        self.all[name] = shape
        return ValueType(Kind.SHAPE, name)

    def read(self, subject: Code, key: str) -> Code:
        shape = self.all[subject.type.single.name]
        if key.startswith("_wf_") and shape.sample is not None:
            return self.read_sampled(subject, key.removeprefix("_wf_").split("."))
        described = dig(shape.described, "fields", key)
        path = dig(described, "path")
        if not isinstance(path, list) or not path or not all(isinstance(part, str) for part in path):
            raise Gap(f"The export does not say where `{key}` is in the reply.")
        spelling = label(described, "ret_btype", "ret_value")
        if shape.is_wrapped and path[0] != "body":
            return _about_the_call(subject, path)
        if shape.is_wrapped:
            path = path[1:]
            if not path or path[0] in _OF_EVERY_REPLY:
                raise Gap(f"It reads `{key}`, which cannot be told from the call's own status, headers and error.")
        if spelling == "date_unix":
            seconds = self._follow(subject, path, NUMBER)
            moment = Code(f'date "1970-01-01T00:00Z" + seconds({seconds.text})', DATE, "+")
            return choice(seconds.compare("is", NOTHING), NOTHING, moment)
        return self._follow(subject, path, self.type_of(spelling))

    def read_sampled(self, subject: Code, path: Sequence[str]) -> Code:
        owner = subject.type.single.name
        sample = dig(self.all[owner].sample, *path)
        item = sample[0] if isinstance(sample, list) and sample else sample
        if isinstance(item, dict) and item is not sample:
            spelling = "`".join([owner, *path])
            if spelling not in self._described:
                self._described[spelling] = self.new(f"{owner} {path[-1]}", Shape(sample=item))
            type = self._described[spelling]
        elif item.__class__ in _SAMPLED:
            type = _SAMPLED[item.__class__]
        else:
            raise Gap(f"The request that Bubble captured does not show the type of `{'.'.join(path)}`.")
        return self._follow(subject, path, type if item is sample else list_of(type))

    def _follow(self, subject: Code, path: Sequence[str], type: ValueType) -> Code:
        for place, key in enumerate(path, 1):
            if self._schema.report.secrets.are_in(key) or not key.isprintable():
                raise Gap("It reads a JSON key that looks like a secret.")
            owner = subject.type.single.name
            fields = self.all[owner].fields
            if key not in fields:
                fields[key] = type if place == len(path) else self.new(f"{owner} {key}", Shape())
            if fields[key] != type if place == len(path) else fields[key].kind is not Kind.SHAPE:
                raise Gap(f"The export has two types for `{key}`.")
            subject = subject.field(key, fields[key])
        return subject

    def _describe(self, spelling: str) -> ValueType:
        api, call_id, *below = [*spelling.split(".", 4)[2:], ""]
        call = dig(self._connectors, api, "calls", call_id)
        registry = parsed(dig(call, "types"))
        described = dig(registry, spelling) or dig(registry, spelling.removeprefix("api.apiconnector2."))
        if described is None:
            raise Gap("The export does not describe the reply of the API call.")
        is_wrapped = spelling == call.get("ret_value") and call.get("wrap_error") is True
        name = f"{label(call, 'name', 'human') or call_id} {below[0].rpartition('.')[2] or 'reply'}"
        return self.new(name, Shape(described=described, is_wrapped=is_wrapped))


def parsed(text: Json) -> Json:
    """Parses JSON that the export holds as text. Returns None if it is not JSON."""
    try:
        return json.loads(text) if isinstance(text, str) else text
    except (ValueError, RecursionError):
        return None


def _about_the_call(reply: Code, path: Sequence[str]) -> Code:
    failed = reply.field("error", TEXT).compare("is not", NOTHING)
    match path:
        case ["returned_an_error"]:
            return failed
        case ["error", "status_code"]:
            return choice(failed, reply.field("status", NUMBER), NOTHING)
        case ["headers", name]:
            return reply.field("headers", TEXT).field(name, TEXT)
    raise Gap(
        f"It reads `{' '.join(path)}` of a reply. Here a failed call returns only `status`, `headers` and `error`."
    )
