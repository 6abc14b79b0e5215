"""Menus for the values that have a notation, such as a cron line or a rate: from text to menus, and back."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from treadle.definition.read.cron import cron_weekdays, explain_cron, read_cron
from treadle.definition.read.forms import Notation
from treadle.editing.text.paths import EditError
from treadle.errors import BadValue
from treadle.values.dates import MONTHS, UNIT_NAMES

Chosen: TypeAlias = Mapping[str, str]  # the value of each part, by its name


@dataclass(frozen=True, slots=True)
class Part:
    """One input of a picker."""

    kind: Literal["number", "menu", "tick"]
    name: str
    label: str
    value: str
    choices: tuple[tuple[str, str], ...] = ()
    before: str = ""  # the word that leads to it
    starts_line: bool = False


class Picker(Protocol):
    @property
    def names(self) -> Iterable[str]:
        """Those of all the parts that it can have."""

    def read(self, text: str) -> Chosen | None:
        """Returns None for a text that the menus cannot show."""

    def parts(self, chosen: Chosen) -> list[Part]: ...

    def write(self, sent: Chosen, old: Chosen) -> str: ...

    def in_words(self, text: str) -> str:
        """Returns nothing for a text that it cannot say."""


def picked(picker: Picker, field: Callable[[str], str], old: str) -> str:
    """Returns the text for the parts that a page sent. While they mean the same, the old one keeps its spelling."""
    chosen = picker.read(old) or {}
    new = picker.write({name: field(name) for name in picker.names}, chosen)
    return old if chosen and picker.read(new) == chosen else new


@dataclass(frozen=True)
class _Quantity:
    """A number and its unit."""

    units: Mapping[str, str]  # each as it is written, with its word
    joint: str  # between the two, as written
    aliases: Mapping[str, str]  # of the units
    is_rate: bool = False
    names = ("amount", "unit")

    def read(self, text: str) -> Chosen | None:
        if not text:
            return {}
        found = re.fullmatch(rf"({_AMOUNT}) *{self.joint.strip()} *([A-Za-z]+)", text)
        unit = self.aliases.get(found[2], found[2]) if found else ""
        return {"amount": found[1], "unit": unit} if found and unit in self.units else None

    def parts(self, chosen: Chosen) -> list[Part]:
        units = tuple(self.units.items())
        return [
            Part("number", "amount", "Amount", chosen.get("amount", "")),
            Part("menu", "unit", "Unit", chosen.get("unit", ""), units, "per" if self.is_rate else ""),
        ]

    def write(self, sent: Chosen, old: Chosen) -> str:
        amount = re.sub(r"^\.", "0.", sent["amount"].strip())
        return amount + self.joint + sent["unit"] if re.fullmatch(r"[-0-9., ]+", amount) else amount

    def in_words(self, text: str) -> str:
        if not (chosen := self.read(text)):
            return ""
        amount, unit = chosen["amount"], self.units[chosen["unit"]]
        return f"{amount} per {unit}" if self.is_rate else f"{amount} {unit.removesuffix('s' * (amount == '1'))}"


def _numbers(values: Iterable[int], label: str = "{}") -> tuple[tuple[str, str], ...]:
    return tuple((str(value), label.format(value)) for value in values)


_AMOUNT = r"[0-9]+(?:\.[0-9]+)?"
_WEEKDAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_WEEKDAYS = tuple(name[:3].upper() for name in _WEEKDAY_NAMES)
# The days of the month that take a day of the week, as "the first Monday" does.
_WEEKS = {"#1": "the first…", "#2": "the second…", "#3": "the third…", "#4": "the fourth…", "#L": "the last…"}
# Cron counts from the start of each hour and each day, so only these steps are even.
_MENUS = {
    "minutes": (("1", "minute"), *_numbers((2, 3, 4, 5, 6, 10, 12, 15, 20, 30), "{} minutes")),
    "hours": (("1", "hour"), *_numbers((2, 3, 4, 6, 8, 12), "{} hours")),
    "day": (
        *_numbers(range(1, 29), "day {}"),
        *_numbers(range(29, 32), "day {}, if there is one"),
        ("L", "the last day"),
        ("LW", "the last weekday"),
        *_WEEKS.items(),
    ),
    "weekday": tuple(zip(_WEEKDAYS, _WEEKDAY_NAMES, strict=True)),
    "month": tuple((str(number), name) for number, name in enumerate(MONTHS, 1)),
    "hour": _numbers(range(24), "{:02}"),
    "minute": _numbers(range(60), "{:02}"),
}
_LABELS = {"minutes": "Minutes apart", "hours": "Hours apart", "day": "Day of the month", "weekday": "Day of the week"}
_DEFAULTS = {"minutes": "15", "hours": "1", "day": "1", "month": "1", "hour": "9", "minute": "0"}
_DEFAULTS |= {"days": "MON", "weekday": "MON"}
_NO_SUCH_DAY = {("2", "30"), *((month, "31") for month in ("2", "4", "6", "9", "11"))}
# For each choice of how often: its label, its cron line, and its menus with the words that lead to them.
_DAY, _TIME = {"day": "on", "weekday": ""}, {"hour": "at", "minute": ":"}
_REPEATS = {
    "minutes": ("By the minute", "*/{minutes} * * * *", {"minutes": "every"}),
    "hours": ("Hourly", "{minute} */{hours} * * *", {"hours": "every", "minute": "at minute"}),
    "day": ("Daily", "{minute} {hour} * * *", _TIME),
    "week": ("Weekly", "{minute} {hour} * * {days}", _TIME),
    "month": ("Monthly", "{minute} {hour} {day} * *", _DAY | _TIME),
    "year": ("Yearly", "{minute} {hour} {day} {month} *", {"month": "in"} | _DAY | _TIME),
}


class _Schedule:
    names = ("repeats", *_MENUS, *_WEEKDAYS)

    def read(self, text: str) -> Chosen | None:
        if not text:
            return {}
        try:
            line = read_cron(text)
        except BadValue:
            return None
        fields = re.sub(r"\b0(?=[0-9])", "", line.upper()).split()
        weekday = {}
        if fields[2] == "*" and (counted := re.fullmatch(r"(\w+)(?:#([1-4])|L)", fields[-1])):
            weekday["weekday"] = _WEEKDAYS[cron_weekdays(f"* * * * {counted[1]}")[0]]
            fields[2], fields[-1] = f"#{counted[2] or 'L'}", "*"
        return next((each | weekday for repeats in _REPEATS if (each := self._read_as(repeats, fields))), None)

    def _read_as(self, repeats: str, fields: list[str]) -> dict[str, str] | None:
        chosen, wanted = {"repeats": repeats}, _REPEATS[repeats][1].split()
        if len(fields) != len(wanted):
            return None
        for field, pattern in zip(fields, wanted, strict=True):
            step, _, name = pattern.removesuffix("}").partition("{")
            if name == "days":
                chosen[name] = ",".join(_WEEKDAYS[day] for day in cron_weekdays(" ".join(fields)))
                fits = bool(chosen[name])
            elif name:
                chosen[name] = "1" if step and field == "*" else field.removeprefix(step)
                fits = field.startswith(step[:1]) and chosen[name] in dict(_MENUS[name])
            else:
                fits = field == pattern
            if not fits:
                return None
        return chosen

    def parts(self, chosen: Chosen) -> list[Part]:
        repeats = chosen.get("repeats", "")
        often = tuple((key, each[0]) for key, each in _REPEATS.items())
        parts = [Part("menu", "repeats", "How often", repeats, often if repeats else (("", "Choose…"), *often))]
        for name, before in _REPEATS[repeats][2].items() if repeats else ():
            if name in chosen:
                is_long = name != "weekday" and parts[-1].name in ("day", "weekday", "month")
                label = _LABELS.get(name, name.title())
                parts.append(Part("menu", name, label, chosen[name], _MENUS[name], before, starts_line=is_long))
        if "days" in chosen:
            for day in _WEEKDAYS:
                value = day if day in chosen["days"] else ""
                parts.append(Part("tick", day, day.title(), value, starts_line=day == _WEEKDAYS[0]))
        return parts

    def write(self, sent: Chosen, old: Chosen) -> str:
        if (repeats := sent["repeats"]) not in _REPEATS:
            return ""
        days = ",".join(day for day in _WEEKDAYS if sent[day]).replace("MON,TUE,WED,THU,FRI", "MON-FRI")
        if not days and repeats == old.get("repeats") == "week":
            raise EditError("A weekly schedule needs a day. Tick another one first.")
        given = {name: value for name, value in {**sent, "days": days}.items() if value}
        given = _DEFAULTS | given
        if repeats == "year" and (given["month"], given["day"]) in _NO_SUCH_DAY:
            given["day"] = "L"
        fields = _REPEATS[repeats][1].format_map(given).replace("*/1 ", "* ").split()
        if (week := fields[2]) in _WEEKS and (day := given["weekday"]) in _WEEKDAYS:
            # Before an L, cron takes only the day's number.
            fields[2], fields[4] = "*", f"{_WEEKDAYS.index(day) + 1}L" if week == "#L" else day + week
        return " ".join(fields)

    def in_words(self, text: str) -> str:
        try:
            said = explain_cron(text)
        except BadValue:
            return ""
        return said[0].lower() + said[1:]


_LENGTHS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks", "ms": "milliseconds"}
PICKERS: Mapping[Notation, Picker] = {
    "cron": _Schedule(),
    "duration": _Quantity(_LENGTHS, "", UNIT_NAMES),
    "rate": _Quantity({"s": "second", "m": "minute", "h": "hour", "d": "day"}, "/", UNIT_NAMES, is_rate=True),
    "size": _Quantity({unit: unit for unit in ("MB", "kB", "GB")}, " ", {"KB": "kB"}),
}
