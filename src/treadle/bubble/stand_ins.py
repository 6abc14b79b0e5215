"""Stand-ins for the result of a gap, so that the steps which read it are translated all the same.

Each is an empty value in a `let` step after the gap. That is right where the gap's condition skips it. Otherwise
a `fail` step of their own stops the run until they are filled in, also once the gap is rewritten.
"""

from dataclasses import dataclass, field

from treadle.bubble.code import Code
from treadle.bubble.export import Json, label
from treadle.bubble.gaps import Gap
from treadle.bubble.names import Names, spelled
from treadle.values.types import DATE, FILE, NUMBER, TEXT, YES_NO, Kind, ValueType, list_of

_EMPTY = {
    TEXT: '""',
    NUMBER: '"":converted to number',
    DATE: '"":converted to date',
    FILE: '"":converted to file',
    YES_NO: "no",
}
# What an operator shows of its subject's type.
_SUBJECTS = {
    name: type
    for type, names in {
        list_of(TEXT): "first_element last_element random_element specific_item limit_to list_from count unique "
        "format_as_text filtered sorted plus_element minus_element minus_list merged_with intersect_with contains_list",
        YES_NO: "is_true is_false and_ or_ format_boolean format_boolean_number",
        NUMBER: "plus minus times divide modulo floor ceil round format_number greater_than less_than "
        "greater_or_equal_than less_or_equal_than",
        DATE: "format_date extract_from_date rounded_down plus_seconds plus_minutes plus_hours plus_days plus_months "
        "plus_years",
        FILE: "url file_name",
        TEXT: "equals not_equals is_empty is_not_empty contains not_contains is_contained_by_list "
        "is_not_contained_by_list split_by extract_regex find_replace trimmed truncated append length to_lowercase "
        "to_uppercase to_capitalized_words convert_to_number convert_to_list format_json_encode format_text "
        "use_text_as to_base64 defaulting_to",
    }.items()
    for name in names.split()
}


@dataclass
class StandIns:
    """Those of one gap."""

    step: int
    type: ValueType | None  # of the step's result, where that is known
    condition: Code | None  # of the gap
    readers: set[int | None] = field(default_factory=set)  # the numbers of the steps that read them
    values: dict[tuple[str, ValueType], tuple[str, str]] = field(default_factory=dict)  # each `as` and its `let`

    def fields_in(self, messages: list[Json]) -> int:
        """Returns how many of the messages lead to the value, which are those up to the last that is no operator."""
        unknown = [number for number, each in enumerate(messages, 1) if label(each, "name") not in _SUBJECTS]
        return 0 if self.type else max(unknown, default=0)

    def read(self, names: Names, what: str, message: Json, needed: ValueType | None) -> Code:
        """Returns the stand-in for `what`. Its type is the one that the next message, or else its place, needs."""
        type = self.type or _subject_of(message) or needed or TEXT
        if (what, type) not in self.values:
            self.values[what, type] = names.claim(f"step {self.step} value"), _empty(type)
        return Code(spelled(self.values[what, type][0]), type)


def _subject_of(message: Json) -> ValueType | None:
    if label(message, "name") in ("equals", "not_equals") and message.get("args").__class__ in (int, float):
        return NUMBER
    return _SUBJECTS.get(label(message, "name"))


def _empty(type: ValueType) -> str:
    if type in _EMPTY:
        return _EMPTY[type]
    if type.item in _EMPTY:
        return f"[{_EMPTY[type.single]}]:items until#(0)"
    if type.single.kind not in (Kind.THING, Kind.OPTION):
        raise Gap("It reads a JSON object from a step that is a gap.")
    every = f"{'search for' if type.single.kind is Kind.THING else 'All'} {spelled(type.single.name)}"
    return f"{every}:items until#(0){'' if type.item else ':first item'}"
