"""An app's classes and functions, bound to one definition of the app."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from typing import Any

from treadle.app.starting import find_workflow
from treadle.definition.model import RESULTS, Definition, Workflow
from treadle.definition.naming.new_names import NewNames
from treadle.definition.start_options import OptionConflict
from treadle.engine.deploy.earlier_apps import renames_since, require_same_meaning
from treadle.engine.deploy.following import new_names
from treadle.engine.execute.steps.python import not_here
from treadle.engine.lifecycle.request import ForEach, StartRequest
from treadle.engine.state.deployment import types_of
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import BadValue, TreadleError, suggest
from treadle.python.binding.tables import Table
from treadle.python.functions import JOB_RESULTS, Count, Each, Function, Given
from treadle.python.things import Thing
from treadle.python.types.annotations import Annotations
from treadle.python.types.converters import DATETIME, STR, Converter, Length, dump_items, length_of_time, mismatch
from treadle.store.records import PythonOrigin
from treadle.values.convert import to_json
from treadle.values.fitting import ValueChecker
from treadle.values.types import Kind, Value

_ONLY_FOR_THEN = "JOB_DONE, JOB_FAILED and JOB_RESULTS are only for a `then`."


@dataclass(frozen=True, slots=True)
class Signature:
    """The converters for a function's parameters and result."""

    function: Function[..., Any]
    parameters: Mapping[str, Converter]
    keys: Mapping[str, str]  # of each parameter among a run's arguments
    defaults: Mapping[str, Value]
    result: Converter | None
    fingerprint: str


class BoundWorkflow:
    """A workflow, with the converters for its arguments."""

    def __init__(self, workflow: Workflow, converters: Mapping[str, Converter], defaults: Mapping[str, Value]) -> None:
        # `defaults` are this process's. They also have what the app's JSON of them lacks, such as a date's zone.
        self.workflow, self._converters = workflow, converters
        self._dumps = {name: converter.dump for name, converter in converters.items()}
        self.defaults = {name: each.default for name, each in workflow.parameters.items()}
        self.required = [name for name, each in workflow.parameters.items() if each.required]
        for name in self.defaults.keys() & defaults.keys():
            if to_json(defaults[name]) == to_json(self.defaults[name]):  # else a later deploy has changed it
                self.defaults[name] = defaults[name]

    def dump_plain(self, given: Given[Any]) -> dict[str, Value]:
        """Returns the arguments as values, where none may go over a list."""
        values, for_each = self.dump(given.arguments)
        if for_each:
            raise BadValue(f"`{given.name}` cannot go over a list here. Give it to `run.schedule`.")
        return values

    def origin(self, then: Given[Any]) -> PythonOrigin:
        """Returns a `then`'s arguments, with the job's counts left open."""
        counts = {name: argument.name for name, argument in then.arguments.items() if isinstance(argument, Count)}
        blanks = {name: () if field == RESULTS else 0 for name, field in counts.items()}
        values = self.dump_plain(Given(then.name, then.arguments | blanks, then.function))
        texts = dict(self.workflow.function.texts) if self.workflow.function else None
        return PythonOrigin(values, types_of(self.workflow.parameters, values), counts, texts=texts)

    def dump(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Value], ForEach | None]:
        """Returns each parameter's value, in order, and apart from them the list that one of them goes over."""
        values, for_each = self.defaults.copy(), None
        for name, argument in arguments.items():
            if (dump := self._dumps.get(name)) is None:
                raise BadValue(f"`{self.workflow.name}` has no parameter `{name}`. {suggest(name, self._dumps)}")
            try:
                if type(argument) is not Each:
                    values[name] = dump(argument)
                elif for_each is None:
                    for_each = ForEach((name,), self._items(name, argument), argument.batch)
                    del values[name]
                else:
                    raise BadValue("Only one argument can be `each` or `batches`. Make a list of models of them.")
            except BadValue as error:
                why = _ONLY_FOR_THEN if isinstance(argument, Count) else error
                raise BadValue(f"Argument `{name}` of `{self.workflow.name}`: {why}") from None
        for name in self.required:
            if name not in arguments:
                raise BadValue(f"`{self.workflow.name}` needs `{name}`.")
        return values, for_each

    def _items(self, name: str, each: Each) -> Value:
        converter = self._converters[name]
        if each.batch is None:
            if converter.item:
                raise BadValue("It takes a list, and `each` passes one item. Use `batches`.")
            return dump_items(converter, each.items)
        if converter.item is None:
            raise BadValue("It takes one item, and `batches` passes lists. Use `each`.")
        return dump_items(converter.item, each.items)


class Bindings:
    """Converts fields, arguments and results for one definition."""

    def __init__(
        self,
        annotations: Annotations,
        signatures: Mapping[str, Signature],
        definition: Definition,
        names: NewNames | None = None,
        imported: int = 0,
    ) -> None:
        """`names` are those that have changed between the code's own app and this one."""
        self._imported = imported
        self._names = names or NewNames()
        self.is_outdated = False
        self._current: tuple[tuple[str, int, int | None], Bindings] | None = None
        self.annotations, self._signatures, self.definition = annotations, signatures, definition
        self._by_digest = {definition.digest: self}
        self._targets: dict[object, BoundWorkflow] = {}
        self._checker = ValueChecker(definition.schema)
        self.table: Callable[[type], Table] = cache(self._table)

    def to(self, definition: Definition) -> Bindings:
        """Returns the same code bound to this definition, which another process may have made the current one."""
        if (bindings := self._by_digest.get(definition.digest)) is None:
            bindings = self._by_digest[definition.digest] = Bindings(self.annotations, self._signatures, definition)
        return bindings

    def current(self, unit: UnitOfWork) -> Bindings:
        """Does as `to` for the current app, and also knows of the renames since this one."""
        tx, current = unit.tx, unit.deployment.definition
        if current.digest == self.definition.digest and not tx.state.redefined:
            return self
        stamp, known = (current.digest, tx.state.layout, tx.state.redefined), self._current
        if known is None or known[0] != stamp:
            require_same_meaning(tx, self.definition.digest, self._imported)
            names = new_names(self.definition, current, renames_since(tx, self.definition.digest))
            bindings = Bindings(self.annotations, self._signatures, current, names) if names else self.to(current)
            bindings.is_outdated = _changes_meaning(names, self.definition, current, self.annotations)
            known = self._current = stamp, bindings
        return known[1]

    def target(self, given: Given[Any]) -> BoundWorkflow:
        if type(given) is not Given:
            name = getattr(given, "name", "function")
            raise BadValue(f"{mismatch(given, 'a workflow with its arguments')} Write `{name}.given(…)`.")
        key = given.function or given.name
        if (target := self._targets.get(key)) is None:
            target = self._targets[key] = self._target(given)
        return target

    def request(
        self,
        given: Given[Any],
        at: datetime | None = None,
        after: Length | None = None,
        key: str | None = None,
        interval: Length | None = None,
        then: Given[Any] | None = None,
        queue: str | None = None,
        priority: int | None = None,
    ) -> StartRequest:
        """Returns the request that starts the workflow with these arguments and options."""
        values, for_each = self.target(given).dump(given.arguments)
        if at is None and after is None and key is None and interval is None and then is None and not for_each:
            return StartRequest(given.name, values, queue=queue, priority=priority)
        try:
            request = StartRequest(
                given.name,
                values,
                at=None if at is None else _option("at", at, DATETIME.dump),
                after=None if after is None else _option("after", after, length_of_time),
                key=None if key is None else _option("key", key, STR.dump),
                for_each=for_each,
                interval=None if interval is None else _option("interval", interval, length_of_time),
                queue=queue,
                priority=priority,
            )
        except OptionConflict as conflict:
            raise BadValue(conflict.message(for_each="an argument given as `each(items)`")) from None
        if then is not None:
            target = self.target(then)
            for name, argument in then.arguments.items():
                if argument is JOB_RESULTS and name in target.workflow.parameters:
                    self._check_results(self.target(given).workflow, target.workflow, name)
                    request.keep_results = True
            request.then = then.name, target.origin(then)
        return request

    def request_for_result(self, undo: Function[..., Any], step: str) -> tuple[StartRequest, str]:
        """Returns the request for an undo that takes its step's result, and the parameter that is left open for it."""
        target, own = self.target(Given(undo.name, {}, undo)), self._signatures.get(step)
        fix = f"or write `undo={undo.name}.given(…)`"
        if not (own and own.result):
            raise BadValue(
                f"`{step}` has no result to give `{undo.name}`. Make it a function with an annotated one, {fix}."
            )
        parameters, gives = self._signatures[undo.name].parameters, own.result.label
        first = next(iter(parameters), "")
        if not first or parameters[first].label not in (gives, f"{gives} | None") or set(target.required) - {first}:
            raise BadValue(
                f"`{undo.name}` is to get the result of `{step}`, so its first parameter must take {gives}, and any "
                f"other needs a default. Change that, {fix}."
            )
        return StartRequest(undo.name, target.defaults.copy()), first

    def result(self, name: str, value: Value) -> Any:
        """Returns a workflow's stored result as Python's value."""
        workflow, own = self.definition.workflows.get(name), self._signatures.get(name)
        if own and (result := own.result):
            try:
                self._checker.check(value, result.type)
                return None if value is None and result.label != "str" else result.load(value)
            except BadValue as error:
                raise BadValue(f"The result of `{name}` does not fit its annotation: {error}") from None
        if workflow and workflow.returns:
            return self.annotations.unannotated(workflow.returns, self.definition.schema).load(value)
        return None

    def _check_results(self, item: Workflow, then: Workflow, name: str) -> None:
        """Raises BadValue unless a parameter of a `then` takes a list of what each item returns."""
        place, wanted = f"Argument `{name}` of `{then.name}`", then.parameters[name].type
        if item.returns is None:
            fix = "Annotate its result" if item.function else "Add a `return` step to it"
            raise BadValue(f"{place}: `{item.name}` returns nothing, so there are no JOB_RESULTS. {fix}.")
        each, own, taker = item.returns.single, self._signatures.get(item.name), self._signatures.get(then.name)
        fits = wanted.item == each
        if not item.function and wanted.item and wanted.item.kind is Kind.SHAPE:
            fields = self.definition.schema.shape_fields(wanted.item)
            fits = all(fields.get(field, type_) == type_ for field, type_ in each.fields)
        gives, takes = str(each), str(wanted)
        if own and own.result and taker:
            result, parameter = own.result.item or own.result, taker.parameters[name]
            gives, takes = result.label, parameter.label
            if parameter.item and (each.kind is Kind.TEXT or gives.endswith(" | None")):  # its type does not tell all
                fits = fits and parameter.item.label in (gives, f"{gives} | None")
        if not fits:
            joined = f" The lists that `{item.name}` returns are put end to end." if item.returns.item else ""
            raise BadValue(f"{place}: It takes {takes}, and JOB_RESULTS is a list of {gives}.{joined}")

    def _target(self, given: Given[Any]) -> BoundWorkflow:
        own, current = self._signatures.get(given.name), self.definition.workflows.get(given.name)
        if given.function and not (own and own.function is given.function):
            raise TreadleError(f"`{given.name}` is a function of another app. Schedule it through that app.")
        if own and not (current and current.function and current.function.signature == own.fingerprint):
            raise not_here(given.name)
        workflow = find_workflow(self.definition, given.name)
        if own:
            return BoundWorkflow(workflow, own.parameters, own.defaults)
        unannotated, schema = self.annotations.unannotated, self.definition.schema
        converters = {name: unannotated(each.type, schema) for name, each in workflow.parameters.items()}
        return BoundWorkflow(workflow, converters, {})

    def _table(self, cls: type) -> Table:
        if not issubclass(cls, Thing):
            raise BadValue(f"Expected a thing or its class, but got {cls.__name__}.")
        return Table(cls, self.annotations, self.definition.schema, self._names)


def _changes_meaning(names: NewNames, own: Definition, current: Definition, annotations: Annotations) -> bool:
    """Returns whether code with the old names could go wrong unnoticed.

    That is so where an old name now means something else, or is in one of the code's own enums or models.
    """
    if any(owner[1] in annotations.options or owner[1] in annotations.shapes for owner in names.in_values()):
        return True
    return bool(names.with_other_meanings(own, current))


def _option(name: str, value: Any, dump: Callable[[Any], Value]) -> Value:
    try:
        return dump(value)
    except BadValue as error:
        raise BadValue(f"`{name}`: {error}") from None
