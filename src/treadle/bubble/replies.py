"""What later steps read of an API Connector call. Its step gets `returns` only once they read its body."""

from dataclasses import replace
from typing import Any

from treadle.bubble.code import NOTHING, OR, Code
from treadle.bubble.export import Json, Table, dig, flag, label
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.place import Place, Result
from treadle.values.types import NUMBER, TEXT, YES_NO, Kind, ValueType, record

# Treadle's field for each of Bubble's, by its path. Those of a stream have no path, and go by their keys.
_OF_A_FAILURE = {
    ("error", "status_code"): ("error_status", NUMBER),
    ("error", "status_message"): ("error_phrase", TEXT),
    ("error", "body"): ("error_body", TEXT),
}
_STREAM_PATHS = {f"_{'_'.join(path)}": path for path in (*_OF_A_FAILURE, ("returned_an_error",))}
_BUBBLES_TIMEOUT = "150s"
_WHOLE_REPLIES = {"text": TEXT, "number": NUMBER}


class Reply:
    def __init__(self, place: Place, name: str, call: Table, step: dict[str, Any]) -> None:
        self.place, self.name, self.call, self.step = place, name, call, step
        self.form, self.spelling = label(call, "data_type") or "JSON", label(call, "ret_value")
        self.is_list = flag(call, "is_list") and not (flag(call, "wrap_error") or flag(call, "get_headers"))
        self.is_object = self.spelling.startswith("api.apiconnector2.") and not self.is_list

    def result(self) -> Result:
        self.step["http"]["timeout"] = "5m" if self.form == "stream" else _BUBBLES_TIMEOUT
        if self.form == "stream":
            self.place.note("Its reply is a stream. The step waits for all of it, for up to 5 minutes.")
        elif self.form in ("file", "image"):
            self.step["http"]["max_reply"] = "50 MB"
            self.place.note("Its reply is a file, which Bubble saved in its storage. Here it is not kept.")
        return Result(self.step, self.name, self._type, None if self.is_object else "body", read=self._read)

    def _type(self) -> ValueType:
        """Returns the type of the whole reply."""
        self._require_body()
        if not self.spelling and self.form not in _WHOLE_REPLIES:
            raise Gap(f"It reads the reply of `{self.name}`, which the export does not describe.", Cause.REPLY)
        is_list = self.is_list and not self.spelling.startswith("list.")
        type = self.place.catalog.shapes.type_of("list." * is_list + (self.spelling or self.form))
        if self.form == "text" and type.kind is not Kind.TEXT:
            raise Gap(f"It reads a field of the reply of `{self.name}`, which is text.", Cause.REPLY)
        return self._returns(type)

    def _read(self, place: Place, key: str) -> Code | None:
        """Returns a field that is about the call, or is its whole body. Any other is a field of its shape."""
        shapes = place.catalog.shapes
        if not self.is_object or not (shape := shapes.described(self.spelling)).is_wrapped:
            return None
        fields = dig(shape.described, "fields")
        path = dig(fields, key, "path")
        path = tuple(path) if isinstance(path, list) and all(isinstance(part, str) for part in path) else ()
        match path or _STREAM_PATHS.get(key):
            case ("body",):
                self._require_body()
                type = self._returns(shapes.type_of(label(fields[key], "ret_btype", "ret_value")))
                return self._record(place) if type.kind is Kind.SHAPE else self._record(place).field("body", type)
            case ("returned_an_error",):
                call = self._failure(place)
                was_refused = call.field("error_status", NUMBER).compare("is not", NOTHING)
                if _has_field(fields, "error"):  # which hides the call's own
                    return was_refused
                has_failed = call.field("error", TEXT).compare("is not", NOTHING)
                return was_refused.join("or", has_failed, OR, YES_NO) if "accept" in self.step["http"] else has_failed
            case ("headers", str(name)):
                return self._record(place).field("headers", TEXT).field(name, TEXT)
            case failure if failure in _OF_A_FAILURE:
                return self._failure(place).field(*_OF_A_FAILURE[failure])
        return None

    def _failure(self, place: Place) -> Code:
        """Returns the result for a step that reads the call's failure. A 5xx must reach it, and not hold the run."""
        if "on_error" in self.step and self.step["http"].get("method") in ("POST", "PATCH"):
            self.step["http"]["accept"] = "5xx"
        return self._record(place)

    def _record(self, place: Place) -> Code:
        returns = self.step["http"].get("returns")
        named = place.named(Result(self.step, self.name, lambda: record({})))
        return replace(named, type=ValueType(Kind.SHAPE, returns)) if returns in place.catalog.shapes.all else named

    def _require_body(self) -> None:
        if self.form in ("file", "image"):
            raise Gap(f"It reads the file that `{self.name}` saved in Bubble's storage.", Cause.FILES)
        if self.form not in ("JSON", *_WHOLE_REPLIES):
            raise Gap(f"It reads the reply of `{self.name}`, whose data type is `{self.form}`.", Cause.REPLY)

    def _returns(self, type: ValueType) -> ValueType:
        if self.step["http"].setdefault("returns", str(type)) != str(type):
            raise Gap(f"It reads the reply of `{self.name}` both as a whole and by its fields.", Cause.REPLY)
        return type


def _has_field(fields: Json, name: str) -> bool:
    paths = (dig(field, "path") for field in fields.values()) if isinstance(fields, dict) else ()
    return any(isinstance(path, list) and path[:2] == ["body", name] for path in paths)
