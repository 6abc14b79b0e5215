"""What each step of a run was given.

Recording that would slow every run, so it is worked out again from the run's arguments and its steps' results. What
could come out differently now is marked so, or not worked out at all.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime

from treadle.definition import model
from treadle.definition.model import Step, Workflow
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import RunFailure
from treadle.expression.model import THIS, Expression
from treadle.store.codec import Sample, Snapshot
from treadle.values.types import MODIFIED, TEXT, Kind, Value, ValueType

MOST_THINGS = 200  # that one page reads for this

_UNREPEATABLE = {
    "env": "it reads a secret",
    "search": "it searches",
    "random": "it is random",
    "current date/time": "it reads the clock",
    "scheduled date/time": "it reads the clock",
}

Written = Expression | model.Template | None


@dataclass(frozen=True, slots=True)
class Input:
    name: str
    value: Value = None
    type: ValueType | None = None
    unknown: str | None = None  # why there is no telling
    caveat: str = ""
    reads: frozenset[str] = frozenset()  # the keys of arguments and results, where they are all that there is to show


class _Unknown(Exception):
    """An input cannot be worked out. The message says why."""


class _Past(Reader):
    """Reads the current things, and notices where they may differ from what the run saw."""

    def __init__(self, unit: UnitOfWork, user: str | None, started: datetime, steps: Iterable[Step]) -> None:
        super().__init__(unit.tx, {}, user)
        self.may_differ = False
        self._started, self._written = started, {field for step in steps for field in _fields_written(step.action)}
        self._seen: set[str] = set()

    def exists(self, type_name: str, thing: str) -> bool:
        if type(thing) is not Snapshot:
            if thing not in self._seen and len(self._seen) == MOST_THINGS:
                raise _Unknown("it reads too many things")
            self._seen.add(thing)
        if not super().exists(type_name, thing):
            raise _Unknown("a thing that it reads is gone")
        return True

    def field(self, type_name: str, thing: str | None, name: str) -> Value:
        value = super().field(type_name, thing, name)
        if thing is None or (type(thing) is Snapshot and name in thing.fields):
            return value
        self.exists(type_name, str(thing))
        things = self.tx.things(type_name)
        # Clearing a reference to a deleted thing leaves Modified Date alone.
        may_be_cleared = value is None and things.type_of(name).kind is Kind.THING
        if may_be_cleared or things.get(thing, MODIFIED) >= self._started:
            if (type_name, name) in self._written:  # a counter would be sure to mislead
                raise _Unknown("it reads a field that this run writes")
            self.may_differ = True
        return value


class Recall:
    """Works out the inputs of steps, which go by numbers such as 2.1. Tell it each result in the order of the run."""

    def __init__(
        self,
        unit: UnitOfWork,
        steps: Mapping[str, Step],
        arguments: Mapping[str, Value],
        user: str | None,
        at: datetime,
    ) -> None:
        self._past = _Past(unit, user, at, steps.values())
        self._steps, self._constants = steps, unit.deployment.definition.constants
        self._scopes = {"": dict(arguments)}

    def tell(self, number: str, result: Value) -> None:
        step, values = self._steps[number], self._scope(number)
        values[step.key] = step.result.empty if result is None and step.result else result
        if _is_sampled(result):
            del values[step.key]
        self._scopes.pop(number, None)

    def inputs(self, number: str) -> list[Input]:
        action, values = self._steps[number].action, dict(self._scope(number))
        if isinstance(action, model.Change) and action.target.type.kind is Kind.THING:
            target = self._input("", action.target, values)
            if target.value and not target.caveat:
                values[THIS] = str(target.value)  # of `thing now` too, `this` is the thing and not the trigger's copy
        return [self._input(name, written, values) for name, written in _written(action) if written]

    def reads(self, number: str, inputs: Iterable[Input]) -> set[str]:
        """Returns the keys of the arguments and results behind a step's condition, and that `inputs` do not show."""
        step = self._steps[number]
        return {key for each in (step.only_when, *inputs, *_outputs(step.action)) if each for key in each.reads}

    def _scope(self, number: str) -> dict[str, Value]:
        outer = number.rpartition(".")[0]
        if outer not in self._scopes:
            use = self._steps[outer].action
            assert isinstance(use, model.Use)
            known = {each.name: each.value for each in self.inputs(outer) if not (each.unknown or each.caveat)}
            self._scopes[outer] = _defaults(use.workflow, use.arguments) | known
        return self._scopes[outer]

    def _input(self, name: str, written: Expression | model.Template, values: dict[str, Value]) -> Input:
        pieces = written if isinstance(written, tuple) else (written,)
        expressions = [piece for piece in pieces if isinstance(piece, Expression)]
        reads = frozenset(key for each in expressions for key in each.reads)
        self._past.may_differ = False
        try:
            found = [piece if isinstance(piece, str) else self._value(piece, values) for piece in pieces]
        except _Unknown as why:
            return Input(name, unknown=str(why), reads=reads)
        except RunFailure:
            return Input(name, unknown="working it out fails", reads=reads)
        sources = {"data": self._past.may_differ, "constants": any(map(self._may_read_constants, expressions))}
        caveat = " and ".join(f"from the current {what}" for what, is_read in sources.items() if is_read)
        if isinstance(written, tuple):
            return Input(name, "".join(piece or "" for piece in found), TEXT, caveat=caveat)
        return Input(name, found[0], written.type, caveat=caveat)

    def _value(self, expression: Expression, values: dict[str, Value]) -> Value:
        for term in expression.term.walk():
            if why := _UNREPEATABLE.get(term.op) or _UNREPEATABLE.get(term.op.partition(" ")[0]):
                raise _Unknown(why)
        if missing := expression.reads - values.keys():
            raise _Unknown("it goes by the item" if THIS in missing else "history lacks a value that it reads")
        self._past.values = dict(values)
        return expression.evaluate(self._past)

    def _may_read_constants(self, expression: Expression) -> bool:
        """Returns whether it may read constants or options' attributes, which are no part of a version."""
        terms = (term for term in expression.term.walk() if term.op == "field")
        has_attribute = any(term.operands[0].type.single.kind is Kind.OPTION for term in terms)
        return has_attribute or any(name in expression.source for name in self._constants)


def _defaults(workflow: Workflow, given: model.Expressions) -> dict[str, Value]:
    return {name: each.default for name, each in workflow.parameters.items() if name not in given}


def _fields_written(action: model.Action) -> list[tuple[str, str]]:
    match action:
        case model.Change():
            return [(action.target.type.single.name, name) for name in (*action.set, *action.add, *action.remove)]
        case model.Create() if action.match:
            return [(action.type, name) for name in action.set]
    return []


def _is_sampled(value: Value) -> bool:
    if isinstance(value, tuple | dict):
        return any(map(_is_sampled, value.values() if isinstance(value, dict) else value))
    return isinstance(value, Sample)


def _outputs(action: model.Action) -> Iterable[Expression]:
    """Returns what a step has as its result or its error anyway."""
    match action:
        case model.Let():
            return (action.value,)
        case model.Return():
            return action.values.values()
        case model.Fail():
            return (action.message,)
    return ()


def _written(action: model.Action) -> Iterator[tuple[str, Written]]:
    """Yields a step's inputs, under the names that the app file has."""
    match action:
        case model.Create():
            yield from (("for_each", action.for_each), *action.set.items())
        case model.Change():
            yield from (("change", action.target), *action.set.items())
            yield from (*_under("add to", action.add), *_under("remove from", action.remove))
        case model.Delete() | model.Copy():
            yield type(action).__name__.lower(), action.target
        case model.Schedule():
            yield from action.start.arguments.items()
            yield from _keys(action, "for_each", "at", "after", "interval", "key")
        case model.Use() | model.Python():
            yield from (action.arguments or {}).items()
        case model.Cancel():
            yield "cancel", action.runs
        case model.CancelKey():
            yield "cancel_key", action.key
        case model.Recur():
            yield from (("for", action.thing), ("at", action.at))
        case model.Email():
            yield from _keys(action, "to", "cc", "bcc", "reply_to", "subject", "body", "html")
        case model.Http():
            yield from (("url", action.url), *_under("query", action.query), *_under("header", action.headers))
            yield from (*_under("form", action.form or {}), *_json("json", action.json))


def _keys(action: model.Action, *keys: str) -> Iterator[tuple[str, Written]]:
    return ((key, getattr(action, key)) for key in keys)


def _under(key: str, values: Mapping[str, Written]) -> Iterator[tuple[str, Written]]:
    return ((f"{key} {name}", value) for name, value in values.items())


def _json(path: str, body: "model.Json | None") -> Iterator[tuple[str, Written]]:
    if isinstance(body, tuple | Mapping):
        for name, part in body.items() if isinstance(body, Mapping) else enumerate(body, 1):
            yield from _json(f"{path}.{name}", part)
    else:
        yield path, body
