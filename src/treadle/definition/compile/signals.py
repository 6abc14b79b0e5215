"""The steps `wait` and `signal`."""

from treadle.definition.compile.calls import read_json, read_returns
from treadle.definition.compile.compiler import Compiler
from treadle.definition.compile.conversions import length_of_time, wire_template
from treadle.definition.model import TIMED_OUT, Signal, Template, Wait
from treadle.definition.read.nodes import AlreadyReported, Mistake, Node
from treadle.values.signals import checked_key
from treadle.values.types import DATE, YES_NO, Kind, ValueType, record


def read_signal(compiler: Compiler, step: Node) -> tuple[Signal, ValueType]:
    data = read_json(compiler, step["data"]) if "data" in step else None
    return Signal(_key(compiler, step["signal"]), data), record({"repeat": YES_NO})


def read_wait(compiler: Compiler, step: Node) -> tuple[Wait, ValueType | None]:
    node = step["wait"]
    if node.content is None or node.lost:
        raise AlreadyReported
    kinds = [key for key in ("signal", "after", "at") if key in node]
    if not kinds:
        raise Mistake(node.lacking("signal"), "`wait` needs something to wait for. Add `signal`, `after` or `at`.")
    if len(kinds) > 1:
        fix = "For the longest wait for a signal, write `timeout`." if "signal" in node else "Remove one."
        raise Mistake(node[kinds[1]], f"`wait` has both `{kinds[0]}` and `{kinds[1]}`. {fix}")
    if "signal" not in node:
        if extra := next((key for key in ("timeout", "returns") if key in node), None):
            raise Mistake(node[extra], f"`{extra}` is for a wait for a `signal`. Remove it.")
        after = length_of_time(compiler, node["after"]) if "after" in node else None
        return Wait(None, after, compiler.optional(node, "at", DATE), None), None
    key = _key(compiler, node["signal"])
    timeout = length_of_time(compiler, node["timeout"]) if "timeout" in node else None
    returns = _returns(compiler, node["returns"]) if "returns" in node else None
    fields = compiler.scope.schema.shape_fields(returns) if returns else {}
    if TIMED_OUT in fields:
        raise Mistake(node["returns"], f"The step itself gives `{TIMED_OUT}`. Give that field another name.")
    return Wait(key, timeout, None, returns), record(
        {**fields, TIMED_OUT: YES_NO}, returns.declared_at if returns else ()
    )


def _key(compiler: Compiler, node: Node) -> Template:
    key = wire_template(compiler, node)
    with compiler.problems.at(node):
        checked_key("".join(piece if isinstance(piece, str) else "…" for piece in key))
    return key


def _returns(compiler: Compiler, node: Node) -> ValueType:
    if (returns := read_returns(compiler, node, "a signal's data")).kind is not Kind.SHAPE:
        raise Mistake(node, f"A signal's data is read as an object. Write its fields, as in `{{value: {returns}}}`.")
    return returns
