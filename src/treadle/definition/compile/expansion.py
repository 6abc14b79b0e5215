"""The limit on what `use` repeats. A version lists every step that it can reach, and each `use` multiplies those."""

import json
from collections.abc import Mapping

from treadle.definition.compile.workflows import MAX_USE_DEPTH
from treadle.definition.read.nodes import Node, Problems
from treadle.definition.read.source import to_source

MAX_USED_STEPS = 100_000
MAX_USED_CHARACTERS = 20_000_000


def check_expansion(workflows: Mapping[str, Node], problems: Problems) -> None:
    """Raises InvalidApp at the `use` that passes the limit, before any work is spent on compiling it."""
    sizes: dict[str, tuple[int, int]] = {}

    def size(name: str, depth: int) -> tuple[int, int]:
        """Returns a workflow's steps and characters, with those that it uses."""
        if name not in sizes and depth <= MAX_USE_DEPTH:  # compiling refuses a longer chain, and a circle
            sizes[name], node = (0, 0), workflows[name]
            parts = [size(use.text, depth + 1) for use in _uses(node, workflows)]
            parts.append((len(node.listed("steps")), len(json.dumps(to_source(node), ensure_ascii=False))))
            sizes[name] = sum(part[0] for part in parts), sum(part[1] for part in parts)
        return sizes.get(name, (0, 0))

    steps = characters = 0
    for use in (use for node in workflows.values() for use in _uses(node, workflows)):
        more_steps, more_characters = size(use.text, 1)
        steps, characters = steps + more_steps, characters + more_characters
        if steps > MAX_USED_STEPS or characters > MAX_USED_CHARACTERS:
            problems.add(
                use,
                f"With this, `use` repeats more than {MAX_USED_STEPS:,} steps or {MAX_USED_CHARACTERS:,} characters "
                f"in the app. Schedule `{use.text}` instead, or use it fewer times.",
            )
            problems.raise_any()


def _uses(workflow: Node, workflows: Mapping[str, Node]) -> list[Node]:
    uses = (step["use"] for step in workflow.listed("steps") if "use" in step)
    return [use for use in uses if isinstance(use.content, str) and use.content in workflows]
