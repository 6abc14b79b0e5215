"""A Python function as a workflow of one step."""

from datetime import timedelta

from treadle.definition import scalars
from treadle.definition.actions import Function, Python
from treadle.definition.compiler import Compiler
from treadle.definition.declarations import Signature, is_set, read_type
from treadle.definition.model import Step
from treadle.definition.nodes import Node
from treadle.definition.source import digest

DEFAULT_TIMEOUT = timedelta(minutes=5)


def read_function(compiler: Compiler, name: str, node: Node, signature: Signature) -> Function:
    return Function(
        name=name,
        is_call=node["kind"].text == "call",
        signature=node["signature"].text,
        parameters=signature.parameters,
        returns=read_type(compiler, node["returns"]) if "returns" in node else None,
        safe_to_repeat=is_set(node, "safe_to_repeat"),
        timeout=compiler.setting(node.get("timeout"), scalars.duration) or DEFAULT_TIMEOUT,
    )


def only_step(function: Function) -> Step:
    """Its fingerprint never changes, so a run that has begun can always move to today's version."""
    label = f"python {function.name}"
    return Step(1, "#1", label, digest(label), Python(function, None, None), function.returns, None, False)
