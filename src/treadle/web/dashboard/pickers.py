"""A form's field for a thing, or for a list with one on each line. Each is given by its name or its id."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from treadle.app.dashboard.names import Candidate
from treadle.errors import BadValue, quoted
from treadle.values.convert import checked_text
from treadle.values.folding import fold
from treadle.values.names import ID_END, unnamed
from treadle.values.types import Value, ValueType
from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.rendering import clip

MOST_OFFERED = 10
LONGEST_LABEL = 200  # characters


def label(type_name: str, thing: str, name: str) -> str:
    """Returns a thing's name as one short line."""
    return clip(" ".join(name.split()), LONGEST_LABEL) or unnamed(type_name, thing)


def sent_lines(context: RequestContext, field: str) -> str:
    """Returns the text of a field, and as one more line what was left in the script's box for adding an item."""
    return "\n".join(filter(None, context.fields(field))).replace("\r\n", "\n")


def lines_of(text: str) -> list[str]:
    """Returns the items of a list that has one on each line, or is JSON."""
    with suppress(ValueError, RecursionError):
        if isinstance(items := json.loads(text), list):
            return list(map(str, items))
    return [line.strip() for line in text.split("\n") if line.strip()]


@dataclass(frozen=True, slots=True)
class Picker:
    """The field holds names. Another, which is hidden, holds the id behind each name that was picked or shown."""

    context: RequestContext
    type: ValueType
    text: str
    picked: dict[str, str]

    @classmethod
    def showing(cls, context: RequestContext, value_type: ValueType, value: Value) -> "Picker":
        things = [thing for thing in (value if value_type.item else [value]) or () if thing]
        with context.reading() as view:
            names = view.names(value_type.single.name, things)
        lines, picked = [], dict[str, str]()
        for thing in things:
            line = label(value_type.single.name, thing, names.get(thing, ""))
            while picked.setdefault(line, thing) != thing:
                line += f" …{thing[-ID_END:]}"
            lines.append(line)
        return cls(context, value_type, "\n".join(lines), picked)

    @classmethod
    def sent(cls, context: RequestContext, value_type: ValueType, field: str) -> "Picker":
        """A choice among things of one name sends one more id."""
        picked: dict[str, str] = {}
        for each in context.fields(f"picked:{field}"):
            with suppress(ValueError, AttributeError, RecursionError):
                picked |= {name: thing for name, thing in json.loads(each).items() if isinstance(thing, str)}
        return cls(context, value_type, sent_lines(context, field), picked)

    @property
    def lines(self) -> list[str]:
        if self.type.item and self.text.strip() not in self.picked:
            return lines_of(self.text)
        return [self.text.strip()] if self.text.strip() else []

    def read(self) -> Value:
        """Returns the id or the ids. Refuses a name that no thing has, or that several have."""
        type_name, lines, things = self.type.single.name, self.lines, []
        with self.context.reading() as view:
            existing = view.names(type_name, [checked_text(self.picked.get(line, line)) or "" for line in lines])
            for line in lines:
                if (thing := self.picked.get(line, line)) in existing:
                    things.append(thing)
                elif line in self.picked:
                    raise BadValue(f"The {type_name} {quoted(line)} has been deleted. Pick another.")
                elif len(found := view.called(type_name, line, 2)) == 1:
                    things += found
                elif found:
                    raise BadValue(f"More than one {type_name} is called {quoted(line)}. Choose the one that you mean.")
                else:
                    raise BadValue(f"No {type_name} has the name or id {quoted(line)}.")
        return tuple(things) if self.type.item else next(iter(things), None)

    def question(self) -> tuple[str, Sequence[Candidate], bool] | None:
        """Returns the first line that names no single thing, the things that it may mean, and if there are more."""
        type_name = self.type.single.name
        with self.context.reading() as view:
            for line in self.lines:
                if line in self.picked or not fold(line).strip() or not line.isprintable():
                    continue
                if len(found := view.called(type_name, line, MOST_OFFERED + 1)) != 1:
                    found = found or view.search_names(type_name, line, MOST_OFFERED + 1, None).items
                    return line, view.candidates(type_name, found[:MOST_OFFERED]), len(found) > MOST_OFFERED
        return None
