"""Gaps: why a part of an export cannot be translated, what to do about it, and which gaps an app still has."""

import re
from collections.abc import Iterator
from enum import Enum

from treadle.definition.model import Definition, Fail

_MESSAGE = re.compile(r"(Bubble's step [0-9]+|The start of this workflow) was not translated\. ")


class Cause(Enum):
    """The root cause that gaps share, with its fix."""

    PLUGIN = "A plugin's action", "Call the plugin's service in an `http` step, or write a Python function."
    FILES = (
        "Bubble's file storage",
        "Keep files in a store of your own, and call it in an `http` step or a Python function. "
        "A step that only deletes a file from Bubble can be removed.",
    )
    LOGIN = "Bubble's login", "Keep the step in a Bubble workflow, and call that in an `http` step."
    PAGE = "A page element", "Add a parameter to the workflow, and pass the value from the page."
    SECRET = (
        "A secret outside a call",
        "Read it with `env` in the call, email or `only_when` that needs it, check it with `webhook.key`, "
        "or write it back if it is no secret.",
    )
    API_LOGIN = "An API's login", "Give the API a service with `oauth2`, or get its token in an earlier `http` step."
    REPLY = (
        "A reply that cannot be read",
        "Describe the reply in the step's `returns`, or read it as text in a Python function. "
        "Ask a streaming API for a whole reply.",
    )
    TYPE = "A type that Treadle lacks", "Keep the value as text, or give each of its parts a field."
    DELETED = "Something that is deleted or unfinished in Bubble", "Remove the step, or give it what it lacks."
    RECURRING = "A recurring event", "Give the workflow its thing as a parameter, and start it with `recur`."
    REFUSED = "A translation that `check` refuses", "Write the step as its comment describes it, and run `check`."
    OTHER = "An action, operator or setting without a translation", "Write the step as its comment describes it."

    def __init__(self, title: str, fix: str) -> None:
        self.title, self.fix = title, fix


class Gap(Exception):
    """A part that cannot be translated with the same meaning. The message says why, and quotes no literal."""

    def __init__(self, reason: str, cause: Cause = Cause.OTHER) -> None:
        super().__init__(reason)
        self.cause = cause

    def within(self, part: str) -> "Gap":
        """Returns the gap with a sentence before it that says where it is."""
        return Gap(f"{part} {self}", self.cause)


def failure_message(step: int | None, reason: str) -> str:
    """Returns the message of the `fail` step that stands in a gap."""
    what = f"Bubble's step {step}" if step else "The start of this workflow"
    return f"{what} was not translated. {reason}"


def remaining_gaps(definition: Definition) -> Iterator[tuple[str, str]]:
    """Yields the place and the message of each gap that still has a `fail` step, or of the last of two."""
    for name, workflow in definition.workflows.items():
        gaps = {}
        for step in workflow.steps:
            message = step.action.message.term.detail if isinstance(step.action, Fail) else None
            if isinstance(message, str) and (found := _MESSAGE.match(message)):
                gaps[found[1]] = f"{name}, step {step.number}", message
        yield from gaps.values()
