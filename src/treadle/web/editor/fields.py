"""Makes the fields of a form from the grammar and the draft. No key or kind of step is named here."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from typing import Literal

from treadle.definition.read.forms import (
    NOTATIONS,
    AnyValue,
    BareExpression,
    Choice,
    Either,
    Form,
    Items,
    Key,
    Keys,
    Names,
    Notation,
    Scalar,
    Steps,
    Text,
    notation_of,
)
from treadle.definition.read.nodes import Node, Problems
from treadle.definition.read.scalars import is_bare_text, untyped
from treadle.editing.checking.outlook import next_ticks
from treadle.editing.text.paths import AppPath, Data, is_within
from treadle.editing.text.places import is_untyped, short_key
from treadle.values.types import Kind
from treadle.web.editor import choices, words
from treadle.web.editor.context import EditorContext, Issue
from treadle.web.editor.pickers import PICKERS, Part

MOST_OFFERED_OPEN = 12  # of a map's known keys, beyond which the unset ones wait behind a button
FEW_OFFERS = 3  # which need no menu

_SHAPES = {"value": "Make it one value", "list": "Make it a list of values", "map": "Make it keys with values"}

Control = Literal["", "expression", "value", "text", "choice", "type", "picker"]


@dataclass(frozen=True, slots=True)
class Offer:
    """A button that shows the field of a key which is not set, or that makes an edit."""

    label: str
    path: AppPath
    help: str = ""
    edit: str = ""
    value: str = ""
    is_common: bool = True


@dataclass(frozen=True, slots=True)
class Switch:
    """A button that leads from a field's menus to typing, or back."""

    label: str
    address: str
    value: str = ""  # what replaces a text that the menus cannot show


@dataclass(slots=True)
class Field:
    """One row of a form: a control, further rows under it, or both. Its id does not change with its name."""

    path: AppPath
    id: str
    label: str = ""
    help: str = ""
    control: Control = ""
    control_path: AppPath = ()  # where the control's value is, which in a long form is under `path`
    text: str | None = None  # None where it is not set
    hint: str = ""  # what stands in the control while it is not set
    example: str = ""  # or while it is empty
    notes: list[str] = field(default_factory=list)  # what its text means, or how to write it
    parts: list[Part] = field(default_factory=list)  # of a picker
    switch: Switch | None = None
    choices: list[tuple[str, str]] = field(default_factory=list)  # each value with its label
    other_reading: str = ""  # what its text would be without quotes, where that matters, such as "number"
    is_quoted: bool = False
    has_lines: bool = False
    is_named: bool = False  # its label is a name of the user's, which can be changed
    is_removable: bool = False
    new_noun: str = ""  # set where entries with new names can be added
    rows: list[Field] = field(default_factory=list)
    offers: list[Offer] = field(default_factory=list)
    shapes: list[Offer] = field(default_factory=list)  # the other structures that it can have
    issues: list[Issue] = field(default_factory=list)

    @property
    def buttons(self) -> list[Offer]:
        return [each for each in self.offers if each.is_common or len(self.offers) <= FEW_OFFERS]

    @property
    def menu(self) -> list[Offer]:
        """The offers that have no button."""
        return [each for each in self.offers if each not in self.buttons]

    @property
    def has_wrong_name(self) -> bool:
        return self.is_named and any(each.is_problem and each.is_about_name for each in self.issues)

    @property
    def is_wrong(self) -> bool:
        return any(each.is_problem and not (each.is_about_name and self.is_named) for each in self.issues)

    def walk(self) -> Iterator[Field]:
        yield self
        for row in self.rows:
            yield from row.walk()

    def nearest(self, path: AppPath) -> Field:
        """Returns the innermost field that holds a place."""
        return next((row.nearest(path) for row in self.rows if is_within(path, row.path)), self)

    def take(self, issues: Iterable[Issue]) -> None:
        for issue in issues:
            self.nearest(issue.path).issues.append(issue)

    def focus_for(self, path: AppPath) -> str:
        """Returns the id of the control at a place or, within it, of the first that waits to be filled in."""
        if (near := self.nearest(path)).has_wrong_name:
            return f"{near.id}-name"
        for each in near.walk():
            if each.control and (each is near or not each.text):
                return each.id
            if each.new_noun and (not each.rows or (each is near and not each.issues)):
                return f"{each.id}-new"
            if each.control:
                break
        wrong = (each.id for each in near.walk() if each.control and each.issues)
        return next(wrong, "" if near is self else f"{near.id}-row")


def blank(form: Form) -> Data:
    """Returns what a new value starts as."""
    match form:
        case Keys():
            return {name: blank(key.form) for name, key in form.keys.items() if key.required}
        case Either():
            return blank(form.short)
        case Names():
            return {}
        case Items():
            return []
        case Choice():
            return form.choices[0]
        case Scalar(names="value type"):
            return form.example
    return ""


class Fields:
    def __init__(self, context: EditorContext) -> None:
        self._context, self._at = context, context.at

    def make(self, form: Form, path: AppPath, id_: str, label: str = "") -> Field:
        return self._field(form, Field(path, id_, label), self._context.files.node(path))

    def of_keys(self, keys: Mapping[str, Key], path: AppPath, id_: str, known: Collection[str] | None = None) -> Field:
        """Returns the fields of some of a map's keys. With `known`, it adds those that it has and should not."""
        self._keys(made := Field(path, id_), keys, self._context.files.node(path), known)
        return made

    def _field(self, form: Form, made: Field, node: Node | None) -> Field:
        made.control_path = made.path
        match form:
            case Either():
                self._either(form, made, node)
            case Steps():
                self._step(form, made, node)
            case Keys() if _may_be_map(node):
                self._keys(made, form.keys, node, form.keys)
            case Names() if _may_be_map(node):
                self._names(form, made, node)
            case Items() if node is None or node.content == "" or isinstance(node.content, tuple):
                self._items(form, made, node)
            case AnyValue():
                self._any(form, made, node)
            case BareExpression() if node is None or isinstance(node.content, str) or node.written:
                made.control, made.text, made.hint = "expression", _text(node), made.hint or "Click to choose"
            case Text() | Scalar() | Choice() if node is None or not isinstance(node.content, tuple | Mapping):
                self._scalar(form, made, node)
            case _:  # it has the wrong structure, and is shown as it is
                self._any(AnyValue(), made, node)
                made.is_removable = True
        return made

    def _scalar(self, form: Text | Scalar | Choice, made: Field, node: Node | None) -> None:
        made.text, made.choices = _text(node), choices.of(self._context, form, made.path)
        if isinstance(form, Text):
            made.control = "value"
            made.has_lines, made.example = form.lines, form.example and f"such as {form.example}"
        elif isinstance(form, Choice):
            made.control = "choice"
            chosen = node and form.conform(node, "", Problems()).content
            made.text = chosen if isinstance(chosen, str) else made.text
        else:
            is_free = form.names in (None, "zone")
            made.control = "text" if is_free else "type" if form.names == "value type" else "choice"
            made.example = f"such as {form.example}" if is_free else ""
            if form.names == "zone":
                made.hint = made.hint or f"{self._context.checked.around.settings.zone}, as in the settings"
        if not isinstance(form, Choice) and form.notation:
            self._picker(form.notation, form.example, made)

    def _picker(self, notation: Notation, example: str, made: Field) -> None:
        """Gives a field menus in place of its text, unless they cannot show that or the user has asked to type."""
        context, picker, text = self._context, PICKERS[notation], (made.text or "").strip()
        chosen, address = picker.read(text), context.address(made.path)
        if chosen is None or (made.path == self._at and context.request.option("typed")):
            is_lost = chosen is None
            label = "Start again with menus" if is_lost else "Use menus instead"
            made.switch = Switch(label, address, example if is_lost else "")
            made.notes.append(NOTATIONS[notation])
        else:
            # What is typed in place of a number is taken as it is, so those need no way to typing.
            label = "Use dynamic data" if made.control == "value" else "Type cron" if notation == "cron" else ""
            made.switch = Switch(label, context.address(made.path, typed="yes")) if label else None
            made.control, made.parts, made.example = "picker", picker.parts(chosen), ""
        if notation == "cron" and (ticks := next_ticks(context.checked, str(made.path[1]), context.request.now)):
            made.notes = [f"{words.capitalized(picker.in_words(text))}.", words.coming(ticks)]

    def _any(self, form: AnyValue, made: Field, node: Node | None) -> None:
        shape = "list" if node and isinstance(node.content, tuple) else "map" if _is_map(node) else "value"
        if shape == "list":
            self._items(Items(form), made, node)
        elif shape == "map":
            self._names(Names(form, "key"), made, node)
        else:
            made.control, made.text = "value", _text(node)
            if form.untyped and node and made.text and not is_bare_text(made.text):
                made.other_reading, made.is_quoted = _reading(made.text), node.quoted
        if form.untyped or shape != "value":
            made.shapes = [_reshaping(made, to) for to in _SHAPES if to != shape and (to != "map" or form.may_be_map)]

    def _either(self, form: Either, made: Field, node: Node | None) -> None:
        long = form.long
        is_long = bool(node) and isinstance(node and node.content, tuple if isinstance(long, Items) else Mapping)
        if isinstance(long, Keys) and (first := short_key(form)):
            made.control_path = (*made.path, first) if is_long else made.path
            head = Field(made.control_path, made.id, hint=made.hint or _hint(long.keys[first]))
            self._field(form.short, head, node.get(first) if node and is_long else node)
            made.control, made.text, made.choices, made.hint = head.control, head.text, head.choices, head.hint
            made.example = head.example
            rest = {name: key for name, key in long.keys.items() if name != first}
            self._keys(made, rest, node if is_long else None, long.keys)
            for row in made.rows if made.control == "type" else ():
                row.example = words.example(made.text) if row.control == "value" else row.example
            return
        self._field(long if is_long else form.short, made, node)
        if isinstance(long, Items):
            if made.text and not is_long:
                made.offers.append(Offer(f"Another {long.noun}", (*made.path, 1), edit="insert"))
        elif isinstance(long, Names) and not isinstance(form.short, Items):
            label, to = ("Choose a type instead", "value") if is_long else (f"List its {long.noun}s", "map")
            made.offers.append(Offer(label, made.path, "", "reshape", to))

    def _step(self, form: Steps, made: Field, node: Node | None) -> None:
        kind = words.kind_of(form, self._context.files.get(made.path))
        if kind is None or node is None:
            self._any(AnyValue(), made, node)
            return
        self._keys(made, form.kinds[kind].keys, node, form.kinds[kind].keys)
        own, key = made.rows[0], form.kinds[kind].keys[kind]
        own.label = words.step_label(kind, key) if own.control else ""
        if isinstance(key.form, Choice) and key.form.choices == (own.text,):
            made.rows.remove(own)  # there is nothing to choose
        elif isinstance(key.form, Keys) and not own.control:
            made.offers, own.offers = list({each.label: each for each in own.offers + made.offers}.values()), []

    def _keys(self, made: Field, keys: Mapping[str, Key], node: Node | None, known: Collection[str] | None) -> None:
        entries = node.entries if node else {}
        for name, key in keys.items():
            path, label, value = (*made.path, name), words.label(name, key), entries.get(name)
            is_asked_for = self._is_asked_for(path)
            if value is None and not (key.required or is_asked_for or self._can_add(key, path, node)):
                continue
            if value or key.required or key.usual or key.usual_with in entries or is_asked_for:
                row = Field(path, f"{made.id}-{name}", label, self._help(key, path), hint=_hint(key))
                row.is_removable = bool(value) and not key.required
                if value is None and is_untyped(key.form):  # as a JSON body, which is usually an object
                    value = Node("", 0, {})
                self._field(key.form, row, value)
                if isinstance(key.form, Names) and key.usual:
                    row.is_removable = False
                if value or row.control or row.rows or row.offers or row.new_noun or is_asked_for or not key.usual:
                    made.rows.append(row)
            else:
                needed = (row for row in made.rows if row.control and row.path[-1] in key.needs)
                next(needed, made).offers.append(Offer(label, path, self._help(key, path), is_common=key.common))
        for name, value in entries.items():
            if known is not None and name not in known:
                row = Field((*made.path, name), _id(made, name), name, is_named=True, is_removable=True)
                made.rows.append(self._field(AnyValue(), row, value))

    def _is_asked_for(self, path: AppPath) -> bool:
        """Returns whether the address or a problem leads to a place, whose field is then shown though it is not set."""
        return is_within(self._at, path) or path in self._context.troubled

    def _can_add(self, key: Key, path: AppPath, beside: Node | None) -> bool:
        if key.needs and not (beside and any(other in beside for other in key.needs)):
            return False
        if key.applies and beside and not key.applies(beside):
            return False
        if key.fits and not key.fits(self._context.checked.app, path[:-1]):
            return False
        return choices.can_be_filled(self._context, key.form, path)

    def _help(self, key: Key, path: AppPath) -> str:
        if "`" not in key.meaning:
            return key.meaning
        return words.with_labels(key.meaning, self._context.files.data, path)

    def _names(self, form: Names, made: Field, node: Node | None) -> None:
        entries = node.entries if node else {}
        if not form.of:
            made.new_noun = form.noun
            for index, (name, value) in enumerate(entries.items()):
                row = Field((*made.path, name), f"{made.id}-{index}", name, is_named=True, is_removable=True)
                made.rows.append(self._field(form.value, row, value))
            return
        known = self._context.checked.keys_at(made.path)
        for name in {**known, **entries}:
            path, spec = (*made.path, name), known.get(name)
            is_open = spec and (spec.required or (len(known) <= MOST_OFFERED_OPEN and name not in choices.SELDOM))
            if name in entries or is_open or self._is_asked_for(path):
                row = Field(path, _id(made, name), name, is_removable=name in entries, is_named=spec is None)
                if spec:
                    row.help = words.capitalized(str(spec.type)) + (", required." if spec.required else ".")
                    row.hint, row.example = choices.default_of(spec, self._context), words.example(str(spec.type))
                made.rows.append(self._field(form.value, row, entries.get(name)))
                if spec and row.control and spec.type.kind in (Kind.LIST, Kind.SHAPE):
                    row.shapes = [_reshaping(row, "list" if spec.type.kind is Kind.LIST else "map")]
            elif spec:
                made.offers.append(Offer(name, path, words.capitalized(str(spec.type)), is_common=False))

    def _items(self, form: Items, made: Field, node: Node | None) -> None:
        items = node.content if node and isinstance(node.content, tuple) else ()
        for index, item in enumerate(items):
            row = Field((*made.path, index), f"{made.id}-{index}", is_removable=True)
            row.label = f"{words.capitalized(form.noun)} {index + 1}"
            made.rows.append(self._field(form.item, row, item))
        made.offers.append(Offer(f"Add {words.a(form.noun)}", (*made.path, len(items)), edit="insert"))


def _reshaping(made: Field, to: str) -> Offer:
    return Offer(_SHAPES[to], made.path, edit="reshape", value=to)


def _id(outer: Field, name: str) -> str:
    return f"{outer.id}-{sha256(name.encode(errors='replace')).hexdigest()[:8]}"


def _hint(key: Key) -> str:
    said = PICKERS[notation].in_words(key.default) if (notation := notation_of(key.form)) else ""
    if isinstance(key.form, Choice) and key.form.labels and key.default:
        said = key.form.labels[key.form.choices.index(key.default)]
    return f"{said or key.default}, by default" if key.default else ""


def _text(node: Node | None) -> str | None:
    return None if node is None else node.content if isinstance(node.content, str) else node.written


def _reading(text: str) -> str:
    """Returns the type that a text has without quotes, where its place has no type."""
    return "number" if text[-1].isdigit() else str(untyped(text, quoted=False)[1])


def _is_map(node: Node | None) -> bool:
    return node is not None and isinstance(node.content, Mapping)


def _may_be_map(node: Node | None) -> bool:
    return node is None or node.content == "" or _is_map(node)
