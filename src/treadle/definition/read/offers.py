"""When the editor offers a key that is not set. The grammar names these rules, and a key without one is always offered.

They only keep menus short. What an app may hold is for the compiler to say.
"""

from collections.abc import Callable

from treadle.definition.read.nodes import AppPath, Node, node_at


def without(*keys: str) -> Callable[[Node], bool]:
    return lambda node: not any(key in node for key in keys)


def can_be_a_trigger(workflow: Node) -> bool:
    return not workflow.section("parameters") and without("cron", "expose")(workflow)


def never_replies(workflow: Node) -> bool:
    return not any("reply" in step for step in workflow.listed("steps"))


def is_not_a_list(field: Node) -> bool:
    return not str((field.get("type") or field).content).startswith("list of")


def has_a_free_format(signature: Node) -> bool:
    return "format" not in signature or signature["format"].content not in ("slack", "standard")


def can_take_a_body(call: Node) -> bool:
    has_one = any(key in call for key in ("json", "form", "body", "multipart"))
    return not has_one and "method" in call and call["method"].content not in ("GET", "HEAD")


def _methods(app: Node, webhook: AppPath) -> set[str]:
    workflow = node_at(app, webhook[:-1])
    return {str(each.content) for each in (workflow.listed("method") if workflow else ())} or {"POST"}


def gets_a_body(app: Node, webhook: AppPath) -> bool:
    return "POST" in _methods(app, webhook)


def can_be_signed(app: Node, webhook: AppPath) -> bool:
    methods = _methods(app, webhook)
    return "POST" in methods and ("GET" in methods or not node_at(app, (*webhook, "key")))


def can_have_a_key(app: Node, webhook: AppPath) -> bool:
    return "GET" in _methods(app, webhook) or not node_at(app, (*webhook, "signature"))


def runs_a_call(app: Node, step: AppPath) -> bool:
    name = node_at(app, (*step, "python"))
    kind = name and node_at(app, ("workflows", str(name.content), "function", "kind"))
    return kind is not None and kind.content == "call"
