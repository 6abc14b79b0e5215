"""The `only_when` of a step, a workflow or a function."""

from treadle.engine.execute import inputs
from treadle.engine.execute.context import RunContext
from treadle.errors import RunFailure
from treadle.expression.model import Expression
from treadle.store.trace import SKIPPED


def skips(context: RunContext, path: str, condition: Expression) -> bool:
    """Returns whether a condition is no, and then traces that. One that fails has its inputs recorded."""
    try:
        if condition.evaluate(context):
            return False
    except RunFailure:
        inputs.record(context, [("", condition)])
        if any(term.op == "env" for term in condition.term.walk()):  # the error could quote a part of its value
            raise RunFailure("Its `only_when` failed. The cause is not shown, since it reads a secret.") from None
        raise
    context.trace.add(path, SKIPPED, condition.source)
    return True
