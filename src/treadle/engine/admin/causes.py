"""Tells whether two failures have the same cause."""

import hashlib
import re

# Ids and numbers differ from run to run with one cause. A step's number and a reply's status do not.
_PARTICULAR = re.compile(r"(?<!Step )(?<!answered )(?<![\w.])\w*\d\w*(?:\.\d+)*")
_STEP = re.compile(r"Step ([\d.]+) ")


def cause_of(workflow: str, state: str, error: str | None) -> str:
    """Returns a key that is the same for failures that differ only in ids and numbers."""
    text = _PARTICULAR.sub("", (error or "")[:1000])
    return hashlib.sha256(f"{workflow}\n{state}\n{text}".encode()).hexdigest()[:16]


def step_of(error: str) -> str:
    """Returns the number of the step that an error names, or "" for an error of the whole run or job."""
    return match[1] if (match := _STEP.match(error)) else ""
