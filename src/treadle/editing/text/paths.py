"""Paths, which name places in an app, and the plain values that stand there."""

import json
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeAlias

from treadle.definition.read.nodes import AppPath, Node
from treadle.definition.read.scalars import is_bare_text
from treadle.errors import TreadleError, quoted

__all__ = ["AppPath", "Bare", "Data", "EditError"]

Data: TypeAlias = str | list[Any] | dict[str, Any]


class Bare(str):
    """A number, a yes/no or a null, which has no quotes. Where a place has no type, any other string is text."""

    __slots__ = ()


class EditError(TreadleError):
    """An edit that was refused. Nothing has changed."""


def path_to_text(path: AppPath) -> str:
    return json.dumps(path, ensure_ascii=False, separators=(",", ":"))


def path_from_text(text: str) -> AppPath:
    with suppress(ValueError, RecursionError):
        parts = json.loads(text)
        if isinstance(parts, list) and all(type(part) is str or (type(part) is int and part >= 0) for part in parts):
            return tuple(parts)
    raise EditError(f"{quoted(text)} does not name a place in the app. Reload the page.")


def shown(path: AppPath) -> str:
    """Returns a path for a message, with items counted from 1."""
    return "`" + " > ".join(str(part + 1) if isinstance(part, int) else part for part in path) + "`"


def is_within(path: AppPath, outer: AppPath) -> bool:
    return path[: len(outer)] == outer


def data_of(node: Node) -> Data:
    if node.content is None:
        return node.written
    if isinstance(node.content, str):
        return node.content if node.quoted or is_bare_text(node.content) else Bare(node.content)
    if isinstance(node.content, tuple):
        return [data_of(item) for item in node.content]
    return {name: data_of(value) for name, value in node.content.items()}


def data_at(data: Any, path: AppPath) -> Data | None:
    for part in path:
        if isinstance(data, dict):
            data = data.get(part)
        else:
            data = data[part] if isinstance(data, list) and isinstance(part, int) and 0 <= part < len(data) else None
    found: Data | None = data
    return found


def updated(data: Any, path: AppPath, change: Callable[[Any], Data]) -> Data:
    """Returns a copy in which `change` has replaced the value at a path. All other parts are shared."""
    if not path:
        return change(data)
    copy: Any = data.copy()
    copy[path[0]] = updated(data[path[0]], path[1:], change)
    result: Data = copy
    return result
