"""Finds the draft's counterpart of what is live or has run: a name across pending renames, and a run's step."""

from collections.abc import Sequence
from typing import Any

from treadle.app.dashboard import written
from treadle.app.model import DataChange
from treadle.definition.model import Source
from treadle.editing.checking.checked import Checked
from treadle.editing.text.paths import AppPath


def draft_name(kind: str, name: str, pending: Sequence[DataChange]) -> str:
    """Returns what the draft calls a live type or workflow. `kind` is that of the change which renames one."""
    for each in pending:
        if (each.kind, each.name, each.part) == (kind, name, None):
            name = each.new
    return name


def live_name(kind: str, name: str, pending: Sequence[DataChange]) -> str:
    """Does the opposite of `draft_name`."""
    return draft_name(kind, name, [each.opposite for each in reversed(pending)])


def place_of_step(checked: Checked, pending: Sequence[DataChange], version: Source, number: str) -> AppPath:
    """Returns where the draft has a version's step, such as 2.1; or its workflow, if the step cannot be told there.

    It is the step that is written alike, or else the only one with its `as`, its action or its kind.
    """
    outer, _, last = number.rpartition(".")
    old = written.written_step(version, number) if number else {}
    name = written.written_step(version, outer).get("use", "") if outer else version["name"]
    name = draft_name("rename workflow", name, pending)
    if not old or (workflow := checked.workflows.get(name)) is None:
        return "workflows", name
    before = _steps(version, written.written_step(version, outer)["use"] if outer else version["name"])
    now = _steps(workflow.source, name)
    if alike := [index for index, step in enumerate(now) if step == old]:
        return "workflows", name, "steps", alike[min(before[: int(last) - 1].count(old), len(alike) - 1)]
    changed = {index: step for index, step in enumerate(now) if step not in before}
    kind = next((key for key in old if key not in ("as", "only_when", "on_error", "undo")), "")
    for found in (
        [index for index, step in changed.items() if "as" in old and step.get("as") == old["as"]],
        [index for index, step in changed.items() if step.get(kind) == old.get(kind)],
        [index for index, step in changed.items() if kind in step],
    ):
        if len(found) == 1 or (len(now) == len(before) and int(last) - 1 in found):
            return "workflows", name, "steps", found[0] if len(found) == 1 else int(last) - 1
    return "workflows", name


def _steps(source: Source, name: str) -> list[dict[str, Any]]:
    steps = written.plain(source["workflows"].get(name, {}).get("steps", []))
    return [step if isinstance(step, dict) else {} for step in steps]
