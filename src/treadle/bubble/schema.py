"""An export's types and option sets. Expressions name them by key, and people by their display text."""

import math
import re
from dataclasses import dataclass, field
from typing import Any

from treadle.bubble.code import constant
from treadle.bubble.export import Json, Table, is_deleted, is_set, label, sequence, table, word
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.names import Names
from treadle.bubble.report import Report
from treadle.bubble.secrets import is_secret_name
from treadle.bubble.writing import on_one_line, plain
from treadle.errors import TreadleError
from treadle.expression.fields import DISPLAY
from treadle.values import dates
from treadle.values.types import (
    BUILT_IN_FIELDS,
    DATE,
    FILE,
    ID,
    NUMBER,
    TEXT,
    USER,
    YES_NO,
    Kind,
    ValueType,
    list_of,
    thing,
)

_SIMPLE = {"text": TEXT, "number": NUMBER, "boolean": YES_NO, "date": DATE, "image": FILE, "file": FILE}
_DAMAGED = "The export is damaged"
_LITERALS = {Kind.TEXT: (str,), Kind.FILE: (str,), Kind.NUMBER: (int, float), Kind.YES_NO: (bool,)}


@dataclass
class Member:
    """A field, an attribute, a parameter or a returned value."""

    name: str
    type: ValueType | None  # None where Treadle has no such type
    default: Any = None  # as it is written
    is_searched: bool = False
    is_unique: bool = False
    secrets: dict[str, str] | None = None  # of an attribute that holds secrets: each option's, which is not written

    @property
    def usable(self) -> ValueType:
        if self.type is None:
            raise Gap(f"`{self.name}` has a type that has no translation.", Cause.TYPE)
        return self.type

    def declaration(self) -> Any:
        more = {"default": self.default} if self.default is not None else {}
        if self.is_unique:
            more["unique"] = "yes"
        elif self.is_searched and self.usable.kind not in (Kind.LIST, Kind.THING):
            more["index"] = "yes"
        return on_one_line({"type": str(self.type), **more}) if more else str(self.type or TEXT)


@dataclass
class OptionSet:
    options: dict[str, str] = field(default_factory=dict)  # each name, by its key
    values: dict[str, dict[str, Any]] = field(default_factory=dict)  # each option's attributes, as they are written


class Schema:
    def __init__(self, export: Table, report: Report) -> None:
        self.report = report
        self.names = Names(report.secrets, [USER], stand_alone=True)  # of types, option sets and shapes
        self.types: dict[str, ValueType] = {**_SIMPLE, "sys.bool": YES_NO, "user": thing(USER)}  # as Bubble spells
        self.members: dict[str, dict[str, Member]] = {}  # by the name of their type, then by key
        self.fields: dict[str, list[Member]] = {}  # those that each type declares
        self.deleted: dict[str, set[str]] = {}  # the keys of each type's deleted fields
        self.option_sets: dict[str, OptionSet] = {}
        types, sets = (self._living(export.get(key), key) for key in ("user_types", "option_sets"))
        types = {"user": {}, **types}
        for key in list(types)[1:]:
            self.types[f"custom.{key}"] = thing(self._type_name(types[key], key))
        listed = {key: self._list_options(key, node) for key, node in sets.items()}
        for key, options in listed.items():
            if options:
                self._read_attributes(self.types[f"option.{key}"].name, sets[key], options)
        for key, node in types.items():
            self._read_fields(USER if key == "user" else self.types[f"custom.{key}"].name, node)
        report.types, report.option_sets = len(self.fields), len(self.option_sets)

    def type_of(self, spelling: str) -> ValueType:
        if (found := self.types.get(spelling.removeprefix("list."))) is None:
            raise Gap(f"The type `{spelling}` is deleted, or has no translation.", Cause.TYPE)
        return list_of(found) if spelling.startswith("list.") else found

    def member(self, owner: ValueType, key: str) -> Member:
        if (found := self.members.get(owner.single.name, {}).get(key)) is None:
            raise Gap(f"{owner.single} has no field `{key}`. It may have been deleted.", Cause.DELETED)
        return found

    def option(self, type: ValueType, key: Json) -> str:
        options = self.option_sets[type.name].options if type.kind is Kind.OPTION else {}
        if not isinstance(key, str) or key not in options:
            raise Gap(f"It names an option that {type} does not have.", Cause.DELETED)
        return options[key]

    def _living(self, section: Json, place: str) -> dict[str, Table]:
        if is_set(section) and not isinstance(section, dict):
            self.report.gap(place, Gap(f"{_DAMAGED} here, so this part is left out.", Cause.DELETED))
            return {}
        living = {key: node for key, node in table(section).items() if not is_deleted(node)}
        for key in [key for key, node in living.items() if not isinstance(node, dict)]:
            self.report.gap(place, Gap(f"{_DAMAGED} at `{key}`, which is left out.", Cause.DELETED))
            del living[key]
        return living

    def _name(self, names: Names, node: Table, key: str, place: str) -> str:
        wanted = label(node, "display") or key
        if (name := names.claim(wanted)) != " ".join(wanted.split()):
            self.report.note(place, f"`{wanted}` is called `{name}` here, also in a file to import.")
        return name

    def _type_name(self, node: Table, key: str) -> str:
        if (wanted := label(node, "display") or key) in ("text", "number", "date", "file", "interval", "yes/no"):
            node = {"display": wanted.capitalize()}
        return self._name(self.names, node, key, "types")

    def _list_options(self, key: str, node: Table) -> dict[str, Table]:
        place = f"option set {label(node, 'display') or key}"
        values = self._living(node.get("values"), place)
        if not values:
            self.report.gap(place, Gap("It has no options, so it is left out.", Cause.DELETED))
            return {}
        name = self._type_name(node, key)
        self.types[f"option.{key}"], self.option_sets[name] = ValueType(Kind.OPTION, name), OptionSet()
        names, options = Names(self.report.secrets), {}
        for own_key, value in sorted(values.items(), key=lambda entry: _rank(entry[1])):
            option = self._name(names, value, own_key, place)
            self.option_sets[name].options[label(value, "db_value") or own_key] = option
            self.option_sets[name].values[option], options[option] = {}, value
        return options

    def _read_attributes(self, name: str, node: Table, options: dict[str, Table]) -> None:
        place, names = f"option set {name}", Names(self.report.secrets, [DISPLAY])
        attributes = self._living(node.get("attributes"), place)
        self.members[name] = {DISPLAY: Member(DISPLAY, TEXT)}
        if any(value.get(DISPLAY) != option for option, value in options.items()):
            attributes[DISPLAY] = {"display": "Bubble display", "value": "text"}
        for key, attribute in attributes.items():
            member = self.members[name][key] = Member(self._name(names, attribute, key, place), None)
            try:
                type = self.type_of(word(attribute, "value"))
                given = {option: value[key] for option, value in options.items() if is_set(value.get(key))}
                if type == TEXT and any(self._is_secret(value, member.name) for value in given.values()):
                    member.type, member.secrets = type, {option: str(value) for option, value in given.items()}
                    note = f"The attribute `{member.name}` looks like a secret. Each option has a variable for it."
                    self.report.note(place, note)
                    continue
                written = {option: self._literal(value, type, member.name) for option, value in given.items()}
            except Gap as gap:
                self.report.gap(place, gap.within(f"The attribute `{member.name}` is left out."))
                continue
            member.type = type
            for option, value in written.items():
                self.option_sets[name].values[option][member.name] = value

    def _read_fields(self, name: str, node: Table) -> None:
        built_in = {"_id" if key == ID else key: Member(key, each.type) for key, each in BUILT_IN_FIELDS.items()}
        if name == USER:
            built_in["email"] = Member("email", TEXT)
        place, names = f"type {name}", Names(self.report.secrets, [member.name for member in built_in.values()])
        self.members[name], self.fields[name] = dict(built_in), []
        living = self._living(node.get("fields"), place)
        self.deleted[name] = set(every if isinstance(every := node.get("fields"), dict) else ()) - living.keys()
        for key, declared in living.items():
            if key in built_in:
                continue
            member = self.members[name][key] = Member(self._name(names, declared, key, place), None)
            self.fields[name].append(member)
            try:
                member.type = self.type_of(word(declared, "value"))
                if is_set(declared.get("default_val")):
                    member.default = self._literal(declared["default_val"], member.type, member.name)
            except Gap as gap:
                outcome = "has no default" if member.type else "is text, which keeps what is imported"
                self.report.gap(place, gap.within(f"The field `{member.name}` {outcome}."))

    def _is_secret(self, value: Json, name: str) -> bool:
        return isinstance(value, str) and bool(value) and (is_secret_name(name) or self.report.secrets.are_in(value))

    def make_email_unique(self) -> None:
        if not (email := self.members[USER]["email"]).is_unique:
            email.is_unique = True
            self.fields[USER].insert(0, email)

    def _literal(self, value: Json, type: ValueType, name: str) -> Any:
        if type.item:
            return on_one_line([self._literal(item, type.item, name) for item in sequence(value)])
        if type.kind is Kind.OPTION:
            return plain(self.option(type, value))
        if type == DATE and value.__class__ is int:
            try:
                return dates.iso(dates.from_millis(value))
            except (TreadleError, OverflowError):
                raise Gap("A date in it is out of range.") from None
        if value.__class__ not in _LITERALS.get(type.kind, ()):
            raise Gap(f"A value in it is not a fixed {type}.")
        if self._is_secret(value, name):
            raise Gap("A value in it looks like a secret.", Cause.SECRET)
        if isinstance(value, str) and "${" in value:
            raise Gap("A value in it holds the signs that start an expression.")
        return plain(constant(value).literal)


def _rank(option: Table) -> float:
    """Returns an option's sort key. An option that has none goes last."""
    return float(rank) if re.fullmatch(r"-?[0-9]+(\.[0-9]+)?", rank := str(option.get("sort_factor"))) else math.inf
