"""Reads an export. Its format is not published, so each part is checked for its form as it is read."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TypeAlias

from treadle.bubble.gaps import Cause, Gap
from treadle.errors import TreadleError

Json: TypeAlias = Any
Table: TypeAlias = dict[str, Any]

MAX_BYTES = 500_000_000

# The editor's own marks, and privacy rules, which are not carried over.
WITHOUT_MEANING = frozenset(("is_slidable", "said", "moved_to_top", "comment", "breakpoint", "ignore_privacy_rules"))


def read_export(path: Path) -> Table:
    again = "Export the app again from Bubble: Settings, General, Export application."
    if not path.is_file():
        raise TreadleError(f"{path}: There is no such file. Name the .bubble file that Bubble exported.")
    if path.stat().st_size > MAX_BYTES:
        raise TreadleError(f"{path}: An export has at most {MAX_BYTES:,} bytes. Remove its `pages` first.")
    try:
        export = json.loads(path.read_bytes(), parse_float=_number)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise TreadleError(f"{path}, {place}: This is not JSON, or it is cut short. {again}") from None
    except ValueError:
        raise TreadleError(f"{path}: This is not JSON in UTF-8. {again}") from None
    except RecursionError:
        raise TreadleError(f"{path}: This is nested too deeply to be read. {again}") from None
    sections = ("user_types", "option_sets", "api")
    if not isinstance(export, dict) or not any(key in export for key in sections):
        raise TreadleError(f"{path}: This has no `user_types`, `option_sets` or `api`, so it is no export. {again}")
    for key in sections:
        if is_set(export.get(key)) and not isinstance(export[key], dict):
            raise TreadleError(f"{path}: `{key}` is not a JSON object, so the export is damaged. {again}")
    return export


def _number(text: str) -> float:
    """Parses a number, as an int if it is whole: a tool that rewrites JSON may spell 2 as 2.0."""
    return int(number) if (number := float(text)).is_integer() else number


def is_set(node: Json) -> bool:
    """Returns whether a node has a value. `Empty` with messages after it counts: it is an unfinished expression."""
    return node is not None and (dig(node, "type") != "Empty" or node.get("next") is not None)


def table(node: Json) -> Table:
    if not is_set(node):
        return {}
    if not isinstance(node, dict):
        raise Gap("The export is damaged here: an object is expected.")
    return node


def dig(node: Json, *keys: str) -> Json:
    """Returns what is at a path, or None."""
    for key in keys:
        node = node.get(key) if isinstance(node, dict) else None
    return node


def sequence(node: Json) -> list[Json]:
    """Returns the items of a list, or of an object keyed "0", "1" and so on, with gaps allowed."""
    if isinstance(node, list):
        return [item for item in node if item is not None]
    entries = table(node)
    if not all(key.isascii() and key.isdigit() and len(key) < 10 for key in entries):
        raise Gap("The export is damaged here: entries are not numbered.")
    return [entries[key] for key in sorted(entries, key=int) if entries[key] is not None]


def entries_of(node: Json) -> list[tuple[str, Json]]:
    """Returns the entries of an object or a list, with numbered ones in their order. Anything else has none."""
    if isinstance(node, list):
        return [(str(number), item) for number, item in enumerate(node)]
    entries = list(node.items()) if isinstance(node, dict) else []
    is_numbered = all(key.isdigit() for key, _ in entries)
    return sorted(entries, key=lambda entry: (len(entry[0]), entry[0])) if is_numbered else entries


def objects(root: Json) -> Iterator[Table]:
    """Yields every object in a node, and each list as an object with numbered entries."""
    pending = [root]
    while pending:
        node = pending.pop()
        if isinstance(node, dict):
            yield node
            pending += node.values()
        elif isinstance(node, list):
            yield {str(place): item for place, item in enumerate(node)}
            pending += node


def messages_of(source: Json) -> list[Json]:
    """Returns the fields and operators that follow an expression's source."""
    messages = []
    while is_set(source := dig(source, "next")):
        messages.append(source)
    return messages


def chained(source: Table, messages: list[Json]) -> Json:
    """Returns a source with other messages after it."""
    chain = None
    for node in reversed([source, *messages]):
        chain = table(node) | {"next": chain}
    return chain


def word(node: Json, key: str) -> str:
    """Returns a text that must be there."""
    value = table(node).get(key)
    if not isinstance(value, str) or not value:
        raise Gap(f"Its `{key}` is not set.", Cause.DELETED)
    return value


def label(node: Json, *keys: str) -> str:
    """Returns the first of these that is a text, for a name that a fallback can replace."""
    return next((value for key in keys if isinstance(value := dig(node, key), str) and value), "")


def flag(node: Json, key: str) -> bool:
    value = table(node).get(key)
    if is_set(value) and not isinstance(value, bool):
        raise Gap(f"Its `{key}` is neither yes nor no.")
    return value is True


def is_deleted(node: Json) -> bool:
    return node is None or dig(node, "deleted") is True


def settings_of(node: Json, *known: str) -> Table:
    """Returns a node's properties."""
    return known_keys(table(node).get("properties"), *known)


def known_keys(node: Json, *known: str) -> Table:
    """Returns a node's entries. An unknown key is a gap unless it is off, since it might change the meaning."""
    properties = table(node)
    for key, value in properties.items():
        harmless = key in WITHOUT_MEANING or key.endswith("_friendly") or value is False or not is_set(value)
        if not harmless and not any(key == name or (name.endswith("_") and key.startswith(name)) for name in known):
            raise Gap(f"Its setting `{key}` has no translation.")
    return properties
