"""Renames the options in texts that an app has made of them: keys, and the values of `once_per` and `per`."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Generic, TypeVar

from treadle.definition.model import Template
from treadle.definition.naming.new_names import OPTIONS, NewNames
from treadle.engine.state.renamed_values import translated, translation
from treadle.expression.fields import DISPLAY
from treadle.expression.model import Expression, Term
from treadle.values.types import TEXT, Kind, Schema

Found = TypeVar("Found")

_JOINS = ("text", "append", "as text", "plain", "comparable")


class KeyForm:
    """The texts that one template or expression can give."""

    def __init__(self, template: Template | Expression, schema: Schema, names: NewNames) -> None:
        self._schema, self._names = schema, names
        pieces = template if isinstance(template, tuple) else (template,)
        terms = [Term("literal", TEXT, (), each) if isinstance(each, str) else each.term for each in pieces]
        # Each is fixed text, an option set's new names, or None for any text.
        self._parts = [part for term in terms for part in self._read(term)]
        self.fixed = sum(len(part) for part in self._parts if isinstance(part, str))
        self._patterns = [re.compile("".join(self._written(anything)), re.DOTALL) for anything in (".*", ".*?")]
        inner = terms[0].operands[0] if len(terms) == 1 and terms[0].op == "as text" else None
        is_json = inner and inner.type.kind in (Kind.LIST, Kind.SHAPE)
        self._of_json = translation(inner.type, schema, names) if inner and is_json else ()
        self.changes = bool(self._of_json) or any(map(_changes, self._parts))
        reads = (each for term in terms for each in term.walk() if each.type.single.kind is Kind.OPTION)
        self.is_unknown = not self.changes and any(names.within((*OPTIONS, each.type.single.name)) for each in reads)

    def matches(self, text: str) -> bool:
        return bool(self._patterns[0].fullmatch(text))

    def renamed(self, text: str) -> str:
        """Returns the text as it would be made now. One that can be read in two ways stays as it is."""
        if self._of_json:
            with suppress(ValueError):  # a long one has been cut
                return json.dumps(translated(json.loads(text), self._of_json), ensure_ascii=False, sort_keys=True)
        first, second = (pattern.fullmatch(text) if self.changes else None for pattern in self._patterns)
        if not (first and second and first.regs == second.regs):
            return text
        sets = [part for part in self._parts if isinstance(part, dict)]
        for group, options in reversed([*enumerate(sets, 1)]):
            text = text[: first.start(group)] + options.get(first[group], first[group]) + text[first.end(group) :]
        return text

    def _read(self, term: Term) -> Iterator[str | dict[str, str] | None]:
        if term.type.kind is Kind.OPTION and (options := self._schema.options.get(term.type.name)):
            yield {name: name for name in options.options} | dict(self._names.within((*OPTIONS, options.name)))
        elif term.op == "literal" and term.type == TEXT:
            yield term.detail or ""
        elif term.op == "list" and term.type.item == TEXT:  # as JSON
            for place, item in enumerate(term.operands):
                yield '", "' if place else '["'
                yield from self._read(item)
            yield '"]'
        elif term.op in _JOINS or self._is_display(term):
            for operand in term.operands:
                yield from self._read(operand)
        else:
            yield None

    def _is_display(self, term: Term) -> bool:
        options = self._schema.options.get(term.operands[0].type.name) if term.op == "field" else None
        return options is not None and term.detail == DISPLAY and DISPLAY not in options.attributes

    def _written(self, anything: str) -> Iterator[str]:
        for part in self._parts:
            if isinstance(part, dict):
                yield f"({'|'.join(map(re.escape, sorted(part, key=len, reverse=True)))})"
            else:
                yield anything if part is None else re.escape(part)


class KeyForms(Generic[Found]):
    """All the forms of one kind of key. A key is taken to be of the form that fixes most of it."""

    def __init__(self, forms: Iterable[tuple[KeyForm, Found]]) -> None:
        self.forms = sorted(forms, key=lambda each: (-each[0].fixed, not each[0].changes, not each[1]))
        self.changes = any(form.changes for form, _ in self.forms)

    def find(self, key: str) -> Found | None:
        return next((found for form, found in self.forms if form.matches(key)), None)

    def renamed(self, key: str) -> str:
        return next((form.renamed(key) for form, _ in self.forms if form.matches(key)), key) if self.changes else key


def _changes(part: str | Mapping[str, str] | None) -> bool:
    return isinstance(part, Mapping) and any(old != new for old, new in part.items())
