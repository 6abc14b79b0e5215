"""A workflow that Python schedules or uses: its arguments as values, and the `schedule` step that starts it."""

from collections.abc import Callable, Mapping
from datetime import datetime, timedelta
from functools import cache
from typing import Any

from treadle.definition.actions import Schedule, Start
from treadle.definition.model import Workflow
from treadle.engine.state.deployment import types_of
from treadle.errors import BadValue, suggest
from treadle.expression.model import THIS, Expression, Term
from treadle.python.functions import Count, Each, Given
from treadle.python.types.converters import DATETIME, STR, Converter, dump_items, length_of_time
from treadle.store.records import PythonOrigin
from treadle.values.convert import to_json
from treadle.values.types import DATE, INTERVAL, TEXT, Value, ValueType, list_of

Length = timedelta | str | float
EachParameter = tuple[str, int | None]  # the parameter that takes a list's items, and how many at a time

# Keys among a step's values. No name in an app starts with `#`.
AT, AFTER, KEY, GAP, ITEMS = "#at", "#after", "#key", "#interval", "#items"


def slot(key: str, type_: ValueType) -> Expression:
    """Reads a value that Python has worked out, so that one compiled step serves every run."""
    return Expression(key, Term("name", type_, detail=key), lambda context: context.values[key], frozenset({key}))


class Target:
    def __init__(self, workflow: Workflow, converters: Mapping[str, Converter], defaults: Mapping[str, Value]) -> None:
        """`defaults` are this process's. They also have what the app's JSON of them lacks, such as a date's zone."""
        self.workflow, self._converters = workflow, converters
        self._dumps = {name: converter.dump for name, converter in converters.items()}
        self._defaults = {name: each.default for name, each in workflow.parameters.items() if not each.required}
        for name in self._defaults.keys() & defaults.keys():
            if to_json(defaults[name]) == to_json(self._defaults[name]):  # else a later deploy has changed it
                self._defaults[name] = defaults[name]
        self.action = cache(self._action)

    def dump(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Value], EachParameter | None]:
        """Every parameter's value, but for one that is spread over a list, which is under ITEMS."""
        values, fan_out = self._defaults.copy(), None
        for name, argument in arguments.items():
            if (dump := self._dumps.get(name)) is None:
                raise BadValue(f"`{self.workflow.name}` has no parameter `{name}`. {suggest(name, self._dumps)}")
            try:
                if type(argument) is not Each:
                    values[name] = dump(argument)
                elif fan_out is None:
                    values[ITEMS], fan_out = self._items(name, argument), (name, argument.batch)
                    values.pop(name, None)
                else:
                    raise BadValue("Only one argument can be `each` or `batches`. Make a list of models of them.")
            except BadValue as error:
                why = "JOB_DONE and JOB_FAILED are only for a `then`." if isinstance(argument, Count) else error
                raise BadValue(f"Argument `{name}` of `{self.workflow.name}`: {why}") from None
        if len(values) < len(self._dumps):
            missing = next(name for name in self._dumps if name not in values and name not in arguments)
            raise BadValue(f"`{self.workflow.name}` needs `{missing}`.")
        return values, fan_out

    def dump_plain(self, given: Given[Any]) -> dict[str, Value]:
        values, fan_out = self.dump(given.arguments)
        if fan_out:
            raise BadValue(f"`{given.name}` cannot go over a list here. Give it to `run.schedule`.")
        return values

    def origin(self, then: Given[Any]) -> PythonOrigin:
        """A `then`'s arguments, with the job's counts left open."""
        counts = {name: argument.name for name, argument in then.arguments.items() if isinstance(argument, Count)}
        values = self.dump_plain(Given(then.name, then.arguments | dict.fromkeys(counts, 0), then.function))
        return PythonOrigin(values, types_of(self.workflow.parameters, values), counts)

    def _items(self, name: str, each: Each) -> Value:
        converter = self._converters[name]
        if each.batch is None:
            if converter.item:
                raise BadValue("It takes a list, and `each` gives one item. Use `batches`.")
            return dump_items(converter, each.items)
        if converter.item is None:
            raise BadValue("It takes one item, and `batches` gives lists. Use `each`.")
        return dump_items(converter.item, each.items)

    def _action(
        self, timing: tuple[str, ...], fan_out: EachParameter | None, detach: bool, then: str | None
    ) -> Schedule:
        parameters = self.workflow.parameters
        name, batch = fan_out or (None, None)
        arguments = {key: slot(THIS if key == name else key, each.type) for key, each in parameters.items()}
        return Schedule(
            Start(self.workflow.name, parameters, arguments),
            at=slot(AT, DATE) if AT in timing else None,
            after=slot(AFTER, INTERVAL) if AFTER in timing else None,
            key=slot(KEY, TEXT) if KEY in timing else None,
            for_each=slot(ITEMS, list_of(parameters[name].type.single)) if name else None,
            batch=batch,
            interval=slot(GAP, INTERVAL) if GAP in timing else None,
            detach=detach,
            then=Start(then, {}, {}) if then else None,
        )


def timing(
    fan_out: EachParameter | None, at: datetime | None, after: Length | None, key: str | None, interval: Length | None
) -> dict[str, Value]:
    """Those that are given, as values."""
    if at is not None and after is not None:
        raise BadValue("`at` and `after` both say when the run is due. Give one.")
    if key is not None and fan_out:
        raise BadValue("A `key` names one run, so it cannot go with a list. Use `once_per` on the workflow.")
    if interval is not None and not fan_out:
        raise BadValue("`interval` is for runs on a list. Give an argument as `each(items)`, or leave it out.")
    given: tuple[tuple[str, Any, Callable[[Any], Value]], ...] = (
        (AT, at, DATETIME.dump),
        (AFTER, after, length_of_time),
        (KEY, key, STR.dump),
        (GAP, interval, length_of_time),
    )
    values = {}
    for name, value, dump in given:
        if value is not None:
            try:
                values[name] = dump(value)
            except BadValue as error:
                raise BadValue(f"`{name[1:]}`: {error}") from None
    return values
