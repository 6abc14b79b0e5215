"""A workflow's `once_per`: its value for a start, and the earlier start that has taken that value."""

from collections.abc import Iterable, Mapping

from treadle.definition.model import Workflow
from treadle.engine.state.reader import Reader
from treadle.expression.model import Term
from treadle.store.records import short_key
from treadle.values.dates import from_millis
from treadle.values.types import Kind, Value

Ids = tuple[int, int]  # a job and a run


def once_value(reader: Reader, workflow: Workflow, arguments: Mapping[str, Value], due: int) -> str | None:
    """Returns the value as the new run would see it, or None if that run takes no value."""
    if workflow.once_per is None:
        return None
    condition = workflow.only_when
    defaults = {name: parameter.default for name, parameter in workflow.parameters.items()}
    with reader.seeing({**defaults, **arguments}, from_millis(due)):
        if condition and not any(map(_may_change, condition.term.walk())) and not reader.may_hold(condition):
            return None  # it is sure to be skipped, and must not use the value up while it waits
        value: str | None = workflow.once_per.evaluate(reader)
    return value and short_key(value)


def earlier_start(reader: Reader, workflow: Workflow, arguments: Mapping[str, Value], due: int, ids: Ids) -> Ids | None:
    """Returns the start that this one repeats. If there is none, it claims the value for this start."""
    if (value := once_value(reader, workflow, arguments, due)) is None:
        return None
    if (earlier := reader.tx.once.find(workflow.name, value)) is None:
        reader.tx.once.claim(workflow.name, value, *ids)
    return None if earlier == ids else earlier


class ListValues:
    """Does as `earlier_start` for the runs of a list, whose values it looks up together."""

    def __init__(self, reader: Reader, workflow: Workflow, runs: Iterable[tuple[Mapping[str, Value], int]]) -> None:
        """`runs` has each run's arguments, and when it is due if none before it is a repeat."""
        self._once, self._name = reader.tx.once, workflow.name
        self.values = [once_value(reader, workflow, arguments, due) for arguments, due in runs]
        self._taken = self._once.find_all(self._name, {value for value in self.values if value is not None})

    def earlier_start(self, value: str | None, ids: Ids) -> Ids | None:
        if value is None:
            return None
        if (earlier := self._taken[value] if value in self._taken else self._once.find(self._name, value)) is None:
            self._once.claim(self._name, value, *ids)
            self._taken[value] = ids
        return earlier


def _may_change(term: Term) -> bool:
    return term.type.single.kind is Kind.THING or term.op.startswith(("search", "current", "random"))
