"""Renames the options in texts that an app has made of them: keys, and the values of `once_per` and `per`."""

import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import partial

from treadle.definition.model import Template
from treadle.definition.naming.new_names import OPTIONS, NewNames
from treadle.engine.state.renamed_values import translated, translation
from treadle.expression.fields import DISPLAY
from treadle.expression.model import Expression, Term
from treadle.store.records import is_cut_short
from treadle.values.types import TEXT, Kind, Schema

_JOINS = ("text", "append", "as text", "plain", "comparable")
_CASES: dict[str, Callable[[str], str]] = {"uppercase": str.upper, "lowercase": str.lower}


class _Any(Enum):
    """A part of a key that can be any text."""

    ATTRIBUTE = auto()  # of an option, which a rename leaves as it is
    TEXT = auto()  # from elsewhere, where it may have been made from an option
    UNKNOWN = auto()  # worked out from a name that changes


_Part = str | dict[str, str] | _Any  # fixed text, an option set's new names, or any text


class KeyForm:
    """The texts that one template or expression can give."""

    def __init__(self, template: Template | Expression, schema: Schema, names: NewNames) -> None:
        self._schema, self._names, self._mentions = schema, names, mentions_of(names)
        pieces = template if isinstance(template, tuple) else (template,)
        terms = [Term("literal", TEXT, (), each) if isinstance(each, str) else each.term for each in pieces]
        self._parts = [part for term in terms for part in self._read(term)]
        self._groups = dict(enumerate((part for part in self._parts if not isinstance(part, str)), 1))
        self.fixed = sum(len(part) for part in self._parts if isinstance(part, str))
        self._patterns = [re.compile("".join(self._written(anything)), re.DOTALL) for anything in (".*", ".*?")]
        inner = terms[0].operands[0] if len(terms) == 1 and terms[0].op == "as text" else None
        is_json = inner and inner.type.kind in (Kind.LIST, Kind.SHAPE)
        self._of_json = translation(inner.type, schema, names) if inner and is_json else ()
        if inner and any(each.type.single.kind is Kind.TEXT and self._is_unknown(each) for each in inner.walk()):
            self._of_json = ()
        self.changes = bool(self._of_json) or any(map(_changes, self._parts))

    def matches(self, text: str) -> bool:
        return bool(self._patterns[0].fullmatch(text))

    def renamed(self, text: str) -> str:
        """Returns the text as it would be made now. One that can be read in two ways stays as it is."""
        if not self.changes or is_cut_short(text):
            return text
        if self._of_json:
            try:
                return json.dumps(translated(json.loads(text), self._of_json), ensure_ascii=False, sort_keys=True)
            except ValueError:  # an earlier expression has made it
                return text
        if match := self._only_match(text):
            for group, part in reversed(self._groups.items()):
                if isinstance(part, dict):
                    text = text[: match.start(group)] + part[match[group]] + text[match.end(group) :]
        return text

    def is_in_doubt(self, text: str) -> bool:
        """Returns whether the text might now be made otherwise than `renamed` says."""
        is_unknown = _Any.UNKNOWN in self._parts
        if is_cut_short(text):
            return self.changes or is_unknown or self._mentions(text)
        if self._of_json:
            return False
        if not self.matches(text):
            return self._mentions(text)
        if is_unknown or (match := self._only_match(text)) is None:
            return True
        return any(self._mentions(match[group]) for group, part in self._groups.items() if part is _Any.TEXT)

    def _only_match(self, text: str) -> re.Match[str] | None:
        first, second = (pattern.fullmatch(text) for pattern in self._patterns)
        options = [group for group, part in self._groups.items() if _changes(part)]
        return first if first and second and all(first.span(each) == second.span(each) for each in options) else None

    def _read(self, term: Term) -> Iterator[_Part]:
        if term.type.kind is Kind.OPTION and (options := self._schema.options.get(term.type.name)):
            yield {name: name for name in options.options} | dict(self._names.within((*OPTIONS, options.name)))
        elif term.op == "literal" and term.type == TEXT:
            yield term.detail or ""
        elif term.op == "list" and term.type.item == TEXT:  # as JSON
            for place, item in enumerate(term.operands):
                yield '", "' if place else '["'
                yield from self._read(item)
            yield '"]'
        elif term.op in _JOINS or (self._is_display(term) and not term.type.item):
            for operand in term.operands:
                yield from self._read(operand)
        elif term.op in _CASES:
            yield from map(partial(_in_case, _CASES[term.op]), self._read(term.operands[0]))
        elif self._is_unknown(term):
            yield _Any.UNKNOWN
        else:
            is_attribute = term.op == "field" and term.operands[0].type.kind is Kind.OPTION
            yield _Any.ATTRIBUTE if is_attribute else _Any.TEXT

    def _is_unknown(self, term: Term) -> bool:
        """Returns whether a term, or one inside it, makes text of a value with new names."""
        texts = (each for each in term.walk() if each.type.single.kind is Kind.TEXT)
        shown = (operand for each in texts if each.op != "field" or self._is_display(each) for operand in each.operands)
        types = (each.type for each in (term, *shown) if each.type.single.kind is not Kind.THING)
        return any(translation(each, self._schema, self._names) for each in types)

    def _is_display(self, term: Term) -> bool:
        options = self._schema.options.get(term.operands[0].type.single.name) if term.op == "field" else None
        return options is not None and term.detail == DISPLAY and DISPLAY not in options.attributes

    def _written(self, anything: str) -> Iterator[str]:
        for part in self._parts:
            if isinstance(part, dict):
                yield f"({'|'.join(map(re.escape, sorted(part, key=len, reverse=True)))})"
            else:
                yield re.escape(part) if isinstance(part, str) else f"({anything})"


class KeyForms:
    """All the forms of one kind of key. A key is taken to be of the form that fixes most of it."""

    def __init__(self, forms: Iterable[KeyForm], names: NewNames) -> None:
        self._forms, self._mentions = (
            sorted(forms, key=lambda each: (-each.fixed, not each.changes)),
            mentions_of(names),
        )
        self.changes = any(form.changes for form in self._forms)

    def renamed(self, key: str) -> str:
        return next((form.renamed(key) for form in self._forms if form.matches(key)), key) if self.changes else key

    def is_in_doubt(self, key: str) -> bool:
        if not (forms := [form for form in self._forms if form.matches(key)]):  # as one that Python has made
            return self._mentions(key)
        if {form.renamed(key) for form in forms} - {key, forms[0].renamed(key)}:
            return True
        return any(form.is_in_doubt(key) for form in forms if form.fixed == forms[0].fixed)


def mentions_of(names: NewNames) -> Callable[[str], bool]:
    """Returns what tells whether a text has a renamed option in it, as whole words in any letter case."""
    options = (old for owner, new in names.in_values().items() if owner[:1] == OPTIONS for old in new)
    words = "|".join("[ _-]?".join(map(re.escape, re.split("[ _-]", each))) for each in options)
    pattern = re.compile(rf"(?<![^\W_])(?:{words})(?![^\W_])", re.IGNORECASE)
    return lambda text: bool(words and pattern.search(text))


def _in_case(case: Callable[[str], str], part: _Part) -> _Part:
    if isinstance(part, dict):
        changed = {case(old): case(new) for old, new in part.items()}
        return changed if all(changed[case(old)] == case(new) for old, new in part.items()) else _Any.UNKNOWN
    return case(part) if isinstance(part, str) else part


def _changes(part: _Part) -> bool:
    return isinstance(part, Mapping) and any(old != new for old, new in part.items())
