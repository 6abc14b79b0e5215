"""The limit on what `use` repeats. A version lists every step that it can reach, and each `use` multiplies those."""

import json
from collections.abc import Mapping
from typing import NamedTuple

from treadle.definition.compile.workflows import MAX_USE_DEPTH
from treadle.definition.read.nodes import Node, Problems
from treadle.definition.read.source import to_source

MAX_USED_STEPS = 100_000
MAX_USED_CHARACTERS = 20_000_000


class Size(NamedTuple):
    """A workflow by itself."""

    steps: int
    characters: int
    uses: list[Node]


def size_of(workflow: Node) -> Size:
    steps = workflow.listed("steps")
    uses = [step["use"] for step in steps if "use" in step and isinstance(step["use"].content, str)]
    return Size(len(steps), len(json.dumps(to_source(workflow), ensure_ascii=False)), uses)


def check_expansion(workflows: Mapping[str, Size], problems: Problems) -> None:
    """Raises InvalidApp at the `use` that passes the limit, before any work is spent on compiling it."""
    sizes: dict[str, tuple[int, int]] = {}

    def size(name: str, depth: int) -> tuple[int, int]:
        """Returns a workflow's steps and characters, with those that it uses."""
        if name not in sizes and depth <= MAX_USE_DEPTH:  # compiling refuses a longer chain, and a circle
            sizes[name], own = (0, 0), workflows[name]
            parts = [size(use.text, depth + 1) for use in own.uses if use.text in workflows]
            parts.append((own.steps, own.characters))
            sizes[name] = sum(part[0] for part in parts), sum(part[1] for part in parts)
        return sizes.get(name, (0, 0))

    steps = characters = 0
    for use in (use for own in workflows.values() for use in own.uses if use.text in workflows):
        more_steps, more_characters = size(use.text, 1)
        steps, characters = steps + more_steps, characters + more_characters
        if steps > MAX_USED_STEPS or characters > MAX_USED_CHARACTERS:
            problems.add(
                use,
                f"With this, `use` repeats more than {MAX_USED_STEPS:,} steps or {MAX_USED_CHARACTERS:,} characters "
                f"in the app. Schedule `{use.text}` instead, or use it fewer times.",
            )
            problems.raise_any()
