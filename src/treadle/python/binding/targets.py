"""A workflow that Python schedules or uses, and the conversion of its arguments to values."""

from collections.abc import Mapping
from typing import Any

from treadle.definition.model import Workflow
from treadle.engine.lifecycle.request import ForEach
from treadle.engine.state.deployment import types_of
from treadle.errors import BadValue, suggest
from treadle.python.functions import Count, Each, Given
from treadle.python.types.converters import Converter, dump_items
from treadle.store.records import PythonOrigin
from treadle.values.convert import to_json
from treadle.values.types import Value


class BoundWorkflow:
    """A workflow, with the converters for its arguments."""

    def __init__(self, workflow: Workflow, converters: Mapping[str, Converter], defaults: Mapping[str, Value]) -> None:
        # `defaults` are this process's. They also have what the app's JSON of them lacks, such as a date's zone.
        self.workflow, self._converters = workflow, converters
        self._dumps = {name: converter.dump for name, converter in converters.items()}
        self._defaults = {name: each.default for name, each in workflow.parameters.items()}
        self._required = [name for name, each in workflow.parameters.items() if each.required]
        for name in self._defaults.keys() & defaults.keys():
            if to_json(defaults[name]) == to_json(self._defaults[name]):  # else a later deploy has changed it
                self._defaults[name] = defaults[name]

    def dump_plain(self, given: Given[Any]) -> dict[str, Value]:
        """Returns the arguments as values, where none may go over a list."""
        values, for_each = self.dump(given.arguments)
        if for_each:
            raise BadValue(f"`{given.name}` cannot go over a list here. Give it to `run.schedule`.")
        return values

    def origin(self, then: Given[Any]) -> PythonOrigin:
        """Returns a `then`'s arguments, with the job's counts left open."""
        counts = {name: argument.name for name, argument in then.arguments.items() if isinstance(argument, Count)}
        values = self.dump_plain(Given(then.name, then.arguments | dict.fromkeys(counts, 0), then.function))
        return PythonOrigin(values, types_of(self.workflow.parameters, values), counts)

    def dump(self, arguments: Mapping[str, Any]) -> tuple[dict[str, Value], ForEach | None]:
        """Returns each parameter's value, in order, and apart from them the list that one of them goes over."""
        values, for_each = self._defaults.copy(), None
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
                why = "JOB_DONE and JOB_FAILED are only for a `then`." if isinstance(argument, Count) else error
                raise BadValue(f"Argument `{name}` of `{self.workflow.name}`: {why}") from None
        for name in self._required:
            if name not in arguments:
                raise BadValue(f"`{self.workflow.name}` needs `{name}`.")
        return values, for_each

    def _items(self, name: str, each: Each) -> Value:
        converter = self._converters[name]
        if each.batch is None:
            if converter.item:
                raise BadValue("It takes a list, and `each` gives one item. Use `batches`.")
            return dump_items(converter, each.items)
        if converter.item is None:
            raise BadValue("It takes one item, and `batches` gives lists. Use `each`.")
        return dump_items(converter.item, each.items)
