"""What a step says while it is closed: a sentence, and a line for each key that the sentence leaves out."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from treadle.definition.read.forms import (
    BareExpression,
    Either,
    Form,
    Key,
    Keys,
    Names,
    Scalar,
    inner_form,
    notation_of,
)
from treadle.definition.read.nodes import Node
from treadle.editing.text.places import short_key
from treadle.errors import TreadleError
from treadle.expression.syntax.tokens import split_template
from treadle.web.editor import words
from treadle.web.editor.pickers import PICKERS


class Word(NamedTuple):
    kind: Literal["plain", "name", "literal", "dynamic", "aside", "blank", "empty"]
    text: str


@dataclass(frozen=True, slots=True)
class Line:
    label: str
    value: list[Word]
    lines: list["Line"] = field(default_factory=list)


@dataclass(slots=True)
class Summary:
    sentence: list[Word] = field(default_factory=list)
    lines: list[Line] = field(default_factory=list)
    condition: list[Word] = field(default_factory=list)


def of_step(kind: str, form: Keys, node: Node) -> Summary:
    own, summary = form.keys[kind], Summary()
    summary.sentence += _phrased(words.phrase(kind, own), own, node[kind], "" if own.title else own.label)
    if isinstance(own.form, Keys):
        _add(summary, own.form.keys, node[kind])
    elif isinstance(own.form, Names):
        summary.lines += _line("", own.form, node[kind]).lines
    _add(summary, {name: key for name, key in form.keys.items() if name != kind}, node)
    return summary


def of_keys(keys: Mapping[str, Key], node: Node) -> Summary:
    _add(summary := Summary(), keys, node, " or ")
    return summary


def _add(summary: Summary, keys: Mapping[str, Key], node: Node, joint: str = " ") -> None:
    for name, key in keys.items():
        if (value := node.get(name)) is None:
            continue
        if name == "only_when":
            summary.condition = _value(key.form, value) or [Word("blank", "…")]
        elif key.phrase:
            summary.sentence += [Word("plain", joint if summary.sentence else ""), *_phrased(key.phrase, key, value)]
        else:
            line = _line(words.label(name, key), key.form, value)
            summary.lines += line.lines if key.usual and isinstance(key.form, Names) else [line]


def _phrased(phrase: str, key: Key, node: Node, blank: str = "") -> list[Word]:
    before, slot, after = phrase.partition("{}")
    value = _value(key.form, node) or [Word("blank", blank or "…")]
    return [Word("plain", before), *(value if slot else ()), Word("plain", after)]


def _line(label: str, form: Form | None, node: Node) -> Line:
    if not node.entries and not any(item.entries for item in node.items):
        return Line(label, _value(form, node) or [Word("empty", "empty")])
    if not node.entries:
        items = enumerate(node.items)
        return Line(label, [], [_line(str(index + 1), inner_form(form, None, index), item) for index, item in items])
    has_short_form, form = short_key(form), form.long if isinstance(form, Either) else form
    keys, lines = form.keys if isinstance(form, Keys) else {}, []
    for name, value in node.entries.items():
        line = _line(words.label(name, keys[name]) if name in keys else name, inner_form(form, None, name), value)
        lines += line.lines if name in keys and keys[name].usual and isinstance(keys[name].form, Names) else [line]
    if keys and lines and next(iter(node.entries)) == next(iter(keys)) and lines[0].value:
        if not has_short_form:
            return Line(label, lines[0].value, lines[1:])
        more = (word for line in lines[1:] for word in (Word("aside", f", {line.label.lower()} "), *line.value))
        return Line(label, [*lines[0].value, *more])
    return Line(label, [], lines)


def _value(form: Form | None, node: Node) -> list[Word]:
    form = form.short if isinstance(form, Either) else form
    text = node.content if isinstance(node.content, str) else node.written
    if isinstance(form, BareExpression):
        return [Word("dynamic", text)] if text else []
    if isinstance(node.content, tuple):
        return [word for item in node.content for word in (Word("plain", ", "), *_value(form, item))][1:]
    if (notation := notation_of(form)) and (said := PICKERS[notation].in_words(text)):
        return [Word("literal", said)]
    if isinstance(form, Scalar) and (form.names not in (None, "value type") or form.declares):
        return [Word("name", text)] if text else []
    return list(_template(text))


def _template(text: str) -> Iterator[Word]:
    try:
        parts = list(split_template(text))
    except TreadleError:
        parts = [(False, text)]
    return (Word("dynamic" if is_code else "literal", part) for is_code, part in parts if part)
