"""Values and records as stored JSON, with each long list stored once and named by reference.

What JSON lacks is written as `{"": [tag, ...]}`. No field or header has an empty name, so that is never users' data.
"""

import re
import secrets
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import astuple, dataclass, fields, replace
from datetime import datetime, timedelta
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

import orjson

from treadle.definition.model import Retry
from treadle.errors import RunFailure
from treadle.store import records
from treadle.store.backends.base import Statements
from treadle.store.backends.dialect import listed
from treadle.store.records import Checkpoint, FanOut, Position, PythonOrigin, StepOrigin, Then, ThenOrigin, run_name
from treadle.store.trace import Trace
from treadle.values.continuation import Continuation, NextFunction
from treadle.values.dates import from_millis, to_millis
from treadle.values.doubt import Doubt
from treadle.values.exact import FIRST_EXACT_LIST, Exact, has_exact
from treadle.values.lists import CHUNK, ListView
from treadle.values.types import Value

ReadChunk = Callable[[int, int], Sequence[Value]]  # by a list's id and the chunk's number

INLINE = 16  # a list of up to this many items is cheaper to copy than to look up
SAMPLE = 5
RUN_NAMES = 0  # the list whose item n is the id of run n; it needs no storage
# How encoded text names a stored list and, in a `then`'s origin, a version. SQL finds such text with the LIKE patterns.
LIST_REFERENCE, LIKE_LIST = re.compile(r'\{"":\["list",(\d+),'), '%["list",%'
VERSION_REFERENCE, LIKE_VERSION = re.compile(r'"version":"(\w+)"'), '%"version":%'

_GONE = "A list is no longer stored: it went with its job's history. Make it anew, or keep it in a thing."
_SIMPLE = frozenset({str, float, int, bool, type(None), datetime, timedelta})
_HOLD_VALUES = frozenset({StepOrigin, PythonOrigin, Continuation, NextFunction})
_OPTIONS = orjson.OPT_PASSTHROUGH_DATETIME | orjson.OPT_PASSTHROUGH_SUBCLASS | orjson.OPT_PASSTHROUGH_DATACLASS

# The keys of a stored checkpoint, each with its value where it does not apply or an earlier release did not write it.
_CHECKPOINT: dict[str, Any] = {
    "frames": (), "path": "", "entered": False, "token": "", "attempts": 0, "seconds": 0.0, "workload": 0.0,
    "repeatable": None, "service": None, "answered": False, "answer": None, "refusal": None, "stopped_at": None,
    "skip": (), "retry": None, "hops": None, "changes": (), "given": None, "origin": None, "cause": None,
    "blocked": 0, "begun": 0,
}  # fmt: skip
_SELDOM = (
    "waited",
    "received",
    "by_fail",
    "undo_at",
    "undo_reads",
    "stand_in",
)  # fields of a checkpoint that are stored only where they are set
LIKE_WAIT = '%"wait":{"keys":%'
_CONTINUATION = " rest"  # after a step's path, its continuation's key among the values of the innermost frame


class Snapshot(str):
    """A thing's id that carries its fields as they were: a trigger's `thing before` or `thing now`."""

    fields: dict[str, Value]

    @classmethod
    def of(cls, thing: str, fields: dict[str, Value]) -> "Snapshot":
        snapshot = cls(thing)
        snapshot.fields = fields
        return snapshot


@dataclass(frozen=True, slots=True)
class Sample:
    """What history keeps of a long list that a step returned."""

    count: int
    first: tuple[Value, ...]


def sampled(value: Value) -> Value:
    """Returns the value with a Sample for each long list."""
    if type(value) in _SIMPLE:
        return value
    if isinstance(value, tuple | ListView):
        if len(value) > INLINE:
            return Sample(len(value), tuple(map(sampled, value[:SAMPLE])))
        return tuple(map(sampled, value))
    if isinstance(value, dict):
        return {name: sampled(field) for name, field in value.items()}
    return sampled(value.value) if type(value) is Exact and value.unset else value


def is_inline(value: Value) -> bool:
    """Returns whether a value can be encoded as it is, with no list to store apart and no snapshot to drop."""
    kind = type(value)
    if kind is dict:
        return _SIMPLE.issuperset(map(type, value.values())) or all(map(is_inline, value.values()))
    if kind is tuple:
        return len(value) <= INLINE and all(map(is_inline, value))
    return kind is not ListView and kind is not Snapshot


def encode(value: Value) -> str:
    return orjson.dumps(value, _tagged, _OPTIONS).decode()


def _tagged(value: Value) -> Any:
    if type(value) is ListView:  # first, and not by `match`: a loop encodes its lists on every run
        return {"": ("list", value.list_id, value.start, value.stop)} if value.list_id >= 0 else tuple(value)
    match value:
        case datetime():
            return {"": ("date", to_millis(value))}
        case timedelta():
            return {"": ("interval", value / timedelta(milliseconds=1))}
        case Exact(default, unset=True):
            return {"": ("unset", default)}
        case Exact(datetime() as date):
            return {"": ("exact date", date.isoformat(), getattr(date.tzinfo, "key", None), date.fold)}
        case Exact(timedelta() as length):
            return {"": ("exact interval", length // timedelta(microseconds=1))}
        case Exact(scalar):
            return {"": ("exact", scalar)}
        case Snapshot():
            return {"": ("snapshot", str(value), value.fields)}
        case Sample():
            # Encoded apart, so that a deep value's tags do not use up the levels that orjson allows.
            return {"": ("sample", value.count, orjson.Fragment(encode(value.first)))}
        case records.StandIn():
            return list(value)
        case Trace():
            return value.copy()
        case Checkpoint():
            return _flatten(value)
        case FanOut() | Then() | StepOrigin() | records.Routing() | records.HttpReply():
            return _fields(value)
        case PythonOrigin():
            return {name: each for name, each in _fields(value).items() if each or name not in ("values", "texts")}
        case Continuation() | NextFunction():
            return {
                field.name: each for field in fields(value) if (each := getattr(value, field.name)) != field.default
            }
    raise TypeError(f"{type(value).__name__} is not a value")


def _fields(record: Any) -> dict[str, Any]:
    return {name: getattr(record, name) for name in record.__slots__}


def _flatten(checkpoint: Checkpoint) -> dict[str, Any]:
    """Returns a checkpoint as it is stored: one object, with every key of `_CHECKPOINT`."""
    stored = _CHECKPOINT | _fields(checkpoint)
    seldom = {key: stored[key] for key in _SELDOM if stored[key]}
    match stage := stored.pop("stage"):
        case records.UnfitArguments():
            stored["given"] = stage.given
        case Position(path, call, frames):
            stored |= _fields(stage) | _fields(call) | {"retry": call.retry and astuple(call.retry)}
            stored["frames"] = [list(frame) for frame in frames]
            if stage.flow:
                seldom["flow"] = _fields(stage.flow)
            seldom["doubt"] = call.doubt.value
            if call.renewals:
                seldom["renewals"] = call.renewals
            if stage.continuation:
                stored["frames"][-1][1] = frames[-1].values | {path + _CONTINUATION: stage.continuation}
            match call.status:
                case records.InFlight(repeatable):
                    stored["repeatable"] = repeatable
                case records.Answered(answer):
                    stored |= {"answered": True, "answer": answer}
                case records.Refused(reason, answer, cause, raised, by_fail):
                    stored |= {"refusal": reason, "answer": answer, "cause": cause}
                    if raised:
                        seldom["raised"] = raised
                    if by_fail:
                        seldom["refused_by_fail"] = True
                case records.Wait() as wait:
                    seldom["wait"] = _fields(wait)
        case _:
            stored["origin"] = stage
    return {key: stored[key] for key in _CHECKPOINT} | seldom


def _record(kind: type, stored: Any) -> Any:
    """Returns the record of this class that a decoded value stands for."""
    if kind is Trace:
        return Trace(stored)
    if kind is Then:
        stored["origin"] = _origin(stored["origin"])
    if kind is not Checkpoint:
        return kind(**stored)
    stored = _CHECKPOINT | stored
    names = ("stopped_at", "skip", "hops", "changes", "blocked", *_SELDOM)
    checkpoint = Checkpoint(**{key: stored[key] for key in names if key in stored})
    checkpoint.stand_in = checkpoint.stand_in and records.StandIn(*checkpoint.stand_in)
    if stored["frames"]:
        checkpoint.stage = _position(stored)
    elif stored["origin"]:
        checkpoint.stage = _origin(stored["origin"])
    elif stored["given"] is not None:
        checkpoint.stage = records.UnfitArguments(stored["given"])
    return checkpoint


def _position(stored: dict[str, Any]) -> Position:
    call, answer = records.CallState(stored["token"], stored["attempts"], stored["service"]), stored["answer"]
    call.begun, call.renewals = stored["begun"], stored.get("renewals", 0)
    call.doubt = Doubt(stored.get("doubt", Doubt.FAILED))  # 0.1.0 did not record it, so the call keeps its key
    call.retry = stored["retry"] and Retry(*stored["retry"])
    if stored["repeatable"] is not None:
        call.status = records.InFlight(stored["repeatable"])
    elif stored["refusal"] is not None:
        call.status = records.Refused(
            stored["refusal"], answer, stored["cause"], stored.get("raised"), "refused_by_fail" in stored
        )
    elif "wait" in stored:
        call.status = records.Wait(**stored["wait"])
    elif stored["answered"]:  # an email's answer is None, and that of a request always has a status
        call.status = records.Answered(answer if answer is None or "status" in answer else _continuation(answer))
    frames = tuple(map(records.Frame._make, stored["frames"]))
    position = Position(stored["path"], call, frames, stored["entered"], stored["seconds"], stored["workload"])
    if "flow" in stored:
        position.flow = records.FlowPlace(**stored["flow"])
    if (left := frames[-1].values.pop(position.path + _CONTINUATION, None)) is not None:
        position.continuation = _continuation(left)
    return position


def _origin(stored: dict[str, Any]) -> ThenOrigin:
    return (PythonOrigin if "arguments" in stored else StepOrigin)(**stored)


def _continuation(stored: dict[str, Any]) -> Continuation:
    following = stored.pop("next", None)
    return Continuation(**stored, next=following and NextFunction(**following))


def _exact_date(written: str, zone: str | None, fold: int) -> datetime:
    date = datetime.fromisoformat(written)
    if zone is None:
        return date
    on_the_clock = date.replace(tzinfo=ZoneInfo(zone), fold=fold)  # also a time that the clocks skip
    return on_the_clock if on_the_clock.utcoffset() == date.utcoffset() else date.astimezone(on_the_clock.tzinfo)


class Codec:
    """Decodes values, and stores and reads their long lists, on one connection."""

    def __init__(self, connection: Statements, read_later: ReadChunk | None = None) -> None:
        """`read_later` reads a list outside its transaction or thread, when the connection may be another's."""
        self._connection, self._read_later = connection, read_later
        self.thread: int | None = None  # the one that has a transaction open on the connection
        # Stored lists never change, and their ids are random, so even a rollback leaves nothing here stale.
        self.read = lru_cache(maxsize=128)(self._read_chunk)
        self.met: set[int] = set()  # the stored lists that this transaction may have written references to

    def decode(self, text: str | None, kind: type | None = None) -> Value:
        """Returns the value that was encoded, or with `kind` the record of that class."""
        if text is None:
            return None
        value = self._revive(orjson.loads(text))
        return _record(kind, value) if kind else value

    def share(self, value: Value) -> Value:
        """Returns the value with its long lists stored. Call it inside a transaction."""
        kind = type(value)
        if kind is dict:
            if _SIMPLE.issuperset(map(type, value.values())):
                return value
            return {name: self.share(field) for name, field in value.items()}
        if kind is Snapshot:
            return Snapshot.of(value, self.share(value.fields))
        if kind is ListView and value.list_id < 0:
            return self.share(tuple(value))
        if kind is ListView and value.list_id not in self.met and value.list_id != RUN_NAMES:
            self._unmark([value.list_id])  # it may come from outside the database, where nothing has kept it
            if not self._connection.query("SELECT 1 FROM treadle_list WHERE id = ? AND chunk = 0", (value.list_id,)):
                raise RunFailure(_GONE)
            self.met.add(value.list_id)
        if kind in _HOLD_VALUES:
            return replace(value, **self.share(_fields(value)))
        if kind is not tuple:
            return value
        if len(value) <= INLINE:
            return tuple(map(self.share, value))
        is_exact = not _SIMPLE.issuperset(map(type, value)) and has_exact(value)
        list_id = secrets.randbits(61) + (FIRST_EXACT_LIST if is_exact else 1)
        for start in range(0, len(value), CHUNK):
            chunk = value[start : start + CHUNK]
            items = encode(chunk if _SIMPLE.issuperset(map(type, chunk)) else list(map(self.share, chunk)))
            self._connection.execute("INSERT INTO treadle_list VALUES (?, ?, ?)", (list_id, start // CHUNK, items))
        return ListView(self.read, list_id, 0, len(value))

    def copy_list(self, list_id: int, change: Callable[[Sequence[Value]], Sequence[Value]]) -> int:
        """Stores a list anew with each of its chunks changed, and returns the copy's id."""
        copy = secrets.randbits(61) + (FIRST_EXACT_LIST if list_id >= FIRST_EXACT_LIST else 1)
        [(chunks,)] = self._connection.query("SELECT count(*) FROM treadle_list WHERE id = ?", (list_id,))
        for chunk in range(chunks):
            items = encode(change(self._read_chunk(list_id, chunk)))
            self._connection.execute("INSERT INTO treadle_list VALUES (?, ?, ?)", (copy, chunk, items))
        return copy

    def unmark_met(self) -> None:
        """Keeps the lists that were met from retention, which could miss a reference that moves. Call it to commit."""
        if self.met:
            self._unmark(self.met)

    def run_names(self, first: int, count: int) -> Sequence[str]:
        return ListView(self.read, RUN_NAMES, first, first + count) if count else ()

    def _read_chunk(self, list_id: int, chunk: int) -> Sequence[Value]:
        if list_id == RUN_NAMES:
            return [run_name(number) for number in range(chunk * CHUNK, (chunk + 1) * CHUNK)]
        if self._read_later and self.thread != threading.get_ident():
            return self._read_later(list_id, chunk)
        rows = self._connection.query("SELECT items FROM treadle_list WHERE id = ? AND chunk = ?", (list_id, chunk))
        if not rows:
            raise RunFailure(_GONE)
        return tuple(self.decode(rows[0][0]))

    def _unmark(self, lists: Iterable[int]) -> None:
        among = self._connection.dialect.values()
        self._connection.defer(f"DELETE FROM treadle_unneeded_list WHERE id IN ({among})", (listed(lists),))

    def _revive(self, data: Any) -> Value:
        kind = type(data)
        if kind is list:
            if _SIMPLE.issuperset(map(type, data)):
                return tuple(data)
            return tuple([item if type(item) in _SIMPLE else self._revive(item) for item in data])
        if kind is not dict:
            return data
        if "" not in data:  # no call for each plain field: a call's checkpoint and its request are mostly those
            if _SIMPLE.issuperset(map(type, data.values())):
                return data
            return {name: field if type(field) in _SIMPLE else self._revive(field) for name, field in data.items()}
        match data[""]:
            case ["list", list_id, start, stop]:
                self.met.add(list_id)
                return ListView(self.read, list_id, start, stop)
            case ["date", millis]:
                return from_millis(millis)
            case ["interval", millis]:
                return timedelta(milliseconds=millis)
            case ["unset", default]:
                return Exact(self._revive(default), unset=True)
            case ["exact", scalar]:
                return Exact(scalar)
            case ["exact date", written, zone, fold]:
                return Exact(_exact_date(written, zone, fold))
            case ["exact interval", microseconds]:
                return Exact(timedelta(microseconds=microseconds))
            case ["snapshot", thing, fields]:
                return Snapshot.of(thing, self._revive(fields))
            case ["sample", count, first]:
                return Sample(count, self._revive(first))
        return {name: self._revive(field) for name, field in data.items()}
