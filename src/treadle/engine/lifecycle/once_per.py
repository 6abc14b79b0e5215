"""A workflow's `once_per`: its value for a start, and the earlier start that has taken that value."""

from collections.abc import Mapping
from contextlib import suppress

from treadle.definition.model import Workflow
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.model import Term
from treadle.store.records import short_key
from treadle.values.dates import from_millis
from treadle.values.types import Kind, Value

Ids = tuple[int, int]  # a job and a run


def once_value(reader: Reader, workflow: Workflow, arguments: Mapping[str, Value], due: int) -> str | None:
    """Returns the value as the new run would see it, or None if that run takes no value."""
    if workflow.once_per is None:
        return None
    defaults = {name: parameter.default for name, parameter in workflow.parameters.items()}
    with reader.seeing({**defaults, **arguments}, from_millis(due)):
        if _is_sure_to_skip(reader, workflow):  # it must not use the value up while it waits
            return None
        value: str | None = workflow.once_per.evaluate(reader)
    return value and short_key(value)


def earlier_start(reader: Reader, workflow: Workflow, arguments: Mapping[str, Value], due: int, ids: Ids) -> Ids | None:
    """Returns the start that this one repeats. If there is none, it claims the value for this start."""
    if (value := once_value(reader, workflow, arguments, due)) is None:
        return None
    if (earlier := reader.tx.once.find(workflow.name, value)) is None:
        reader.tx.once.claim(workflow.name, value, *ids)
    return None if earlier == ids else earlier


def _is_sure_to_skip(reader: Reader, workflow: Workflow) -> bool:
    """Returns whether its `only_when` reads nothing that can change before it runs, and does not hold."""
    condition = workflow.only_when
    if condition is None or any(_may_change(term) for term in condition.term.walk()):
        return False
    with suppress(RunFailure):  # the run will report it
        return not condition.evaluate(reader)
    return False


def _may_change(term: Term) -> bool:
    return term.type.single.kind is Kind.THING or term.op.startswith(("search", "current", "random"))
