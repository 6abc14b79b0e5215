"""The step `reply`."""

from treadle.definition.compile.calls import read_json
from treadle.definition.compile.compiler import Compiler
from treadle.definition.compile.conversions import wire_value
from treadle.definition.model import Reply
from treadle.definition.read.nodes import AlreadyReported, Mistake, Node
from treadle.values.types import NUMBER, TEXT, ValueType, record


def read_reply(compiler: Compiler, step: Node) -> tuple[Reply, ValueType]:
    node = step["reply"]
    if node.content is None or node.lost:
        raise AlreadyReported
    if "text" in node and "json" in node:
        raise Mistake(node["json"], "A reply has one body. Remove `text` or `json`.")
    reply = Reply(
        text=wire_value(compiler, node["text"]) if "text" in node else None,
        json=read_json(compiler, node["json"]) if "json" in node else None,
        status=compiler.value(node["status"], NUMBER) if "status" in node else None,
    )
    status = reply.status and reply.status.term
    if status and status.op == "literal" and (why := reply.why_not(status.detail, has_body=reply.has_body)):
        raise Mistake(node["status"], why)
    return reply, record({"status": NUMBER, "body": TEXT})
