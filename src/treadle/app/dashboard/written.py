"""A version as it was written."""

from collections.abc import Iterator
from difflib import SequenceMatcher
from typing import Any

from treadle.definition.model import Source


def plain(source: Any) -> Any:
    """Returns a stored source as ordinary maps, lists and text."""
    if isinstance(source, list):
        return [plain(item) for item in source]
    if not isinstance(source, dict):
        return source
    if "$text" in source:
        return f'"{source["$text"]}"'
    return {name: plain(value) for name, value in source.get("$map", source.items())}


def lines(data: Any) -> list[str]:
    """Lays data out as in the app file. It is for reading, so nothing is quoted."""
    if isinstance(data, list):
        return [("  " if place else "- ") + line for item in data for place, line in enumerate(lines(item))]
    if not isinstance(data, dict):
        return str(data or "").split("\n")
    laid = []
    for name, value in data.items():
        inner = lines(value)
        is_short = len(inner) == 1 and not isinstance(value, dict | list)
        laid += [f"{name}: {inner[0]}"] if is_short else [f"{name}:", *(f"  {line}" for line in inner)]
    return laid


def version_lines(source: Source) -> list[str]:
    """Lays out a version, with the parameters of the workflows that it schedules, which are part of it too."""
    others = {f"{name} (scheduled)": {"parameters": each} for name, each in plain(source["parameters"]).items()}
    return lines({name: plain(each) for name, each in source["workflows"].items()} | others)


def difference(old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    """Yields every line, as `same`, `gone` or `new`."""
    for change, start, stop, new_start, new_stop in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        yield from (("same" if change == "equal" else "gone", line) for line in old[start:stop])
        if change != "equal":
            yield from (("new", line) for line in new[new_start:new_stop])


def written_step(source: Source, number: str) -> dict[str, Any]:
    """Returns the step with a number such as 2.1. A Python function has no written steps."""
    step = {"use": source["name"]}
    for place in map(int, number.split(".")):
        steps = source["workflows"].get(step.get("use"), {}).get("steps", [])
        step = plain(steps[place - 1]) if place <= len(steps) else {}
    return step
