"""The changes to stored data that a draft's edits need."""

from typing import Literal, NamedTuple


class DataChange(NamedTuple):
    kind: Literal["rename", "rename option", "retype", "drop"]
    name: str  # of a type; for "rename option", of an option set
    part: str | None = None  # a field or an option
    new: str = ""
    clear_bad: bool = False  # a retype empties the values that do not convert
