"""A definition as the database stores it: plain JSON, with no lines, comments or layout.

| written | stored |
|---|---|
| a scalar | its text |
| a quoted scalar that would not be text without its quotes | `{"$text": "123"}` |
| a list | an array |
| a map of Treadle's keys | an object |
| a map of the app's own names | `{"$map": [[name, value], …]}`, so that order survives any JSON store |
"""

import hashlib
import json
from typing import Any

from treadle.definition.read.nodes import AppPath, Node
from treadle.definition.read.scalars import is_bare_text


def to_source(node: Node) -> Any:
    if node.content is None:
        return None
    if isinstance(node.content, str):
        quotes_matter = node.untyped and node.quoted and not is_bare_text(node.content)
        return {"$text": node.content} if quotes_matter else node.content
    if isinstance(node.content, tuple):
        return [to_source(item) for item in node.content]
    if node.ordered:
        return {"$map": [[name, to_source(value)] for name, value in node.content.items()]}
    return {key: to_source(value) for key, value in node.content.items()}


def to_node(source: Any, place: str, path: AppPath = ()) -> Node:
    """Returns the tree. Its nodes have paths only if it is given its own."""
    if isinstance(source, str):
        return Node(place, 0, source, path=path)
    if isinstance(source, list):
        items = (to_node(item, f"{place} {at + 1}", path and (*path, at)) for at, item in enumerate(source))
        return Node(place, 0, tuple(items), path=path)
    if "$text" in source:
        return Node(place, 0, source["$text"], quoted=True, path=path)
    entries = source["$map"] if "$map" in source else source.items()
    nodes = {key: to_node(value, f"{place}, {key}", path and (*path, key)) for key, value in entries}
    return Node(place, 0, nodes, path=path)


def digest(source: Any) -> str:
    return hashlib.sha256(json.dumps(source, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:16]
