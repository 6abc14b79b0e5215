"""What the editor calls keys and places, and which page has each."""

import re
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from itertools import groupby
from typing import Any

from treadle.definition.read import grammar
from treadle.definition.read.forms import AnyValue, Either, Form, Key, Keys, Named, Names, Scalar, Steps
from treadle.editing.text.paths import AppPath, data_at
from treadle.editing.text.places import form_at

SECTIONS = grammar.APP.keys
_NO_BREAK = "\N{NO-BREAK SPACE}"
# Quotes that are typed in a field become a part of its text, so advice about YAML's quotes would mislead.
_WITHOUT_QUOTES = {
    "quote each value.": "choose “as text” beside each value.",
    "quote each item.": "choose “as text” beside each item.",
    "Put it in quotes to keep it as text.": "Choose “as text” beside it.",
    "; for text, quote it.": ".",
}


def noun_of(named: Named) -> str:
    return {"value type": "type", "zone": "time zone"}.get(named, named)


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def a(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeiou' else 'a'} {noun}"


def unlabelled(values: Iterable[str]) -> list[tuple[str, str]]:
    """Returns choices that are their own labels."""
    return [(value, value) for value in values]


def of_type(type_: object) -> str:
    """Returns a type's name. A shape that has none would be as long as all of its fields."""
    return re.sub(r"\{.*\}", "object", str(type_))


def example(type_name: str | None) -> str:
    """Returns how a value of a type is typed, where that is not plain."""
    return {"date": "such as 2027-01-31 09:00", "interval": "such as 5 minutes"}.get(type_name or "", "")


def coming(times: Sequence[datetime]) -> str:
    """Returns the next times of a schedule, which are in its zone."""
    clock = "%H:%M:%S" if any(each.second for each in times) else "%H:%M"
    days = groupby(times, lambda each: f"{each:%a} {each.day} {each:%b %Y}")
    said = (f"{day} at {', '.join(format(each, clock) for each in same)}" for day, same in days)
    return f"Next, in {times[0].tzinfo}: {' · '.join(each.replace(' ', _NO_BREAK) for each in said)}"


def label(name: str, key: Key) -> str:
    return key.label or capitalized(name.replace("_", " "))


def phrase(kind: str, key: Key) -> str:
    """Returns the start of a step's sentence, with {} for its value."""
    is_one_value = not isinstance(key.form, Keys | Names)
    return key.phrase or capitalized(kind.replace("_", " ")) + (" {}" if is_one_value else "")


def step_title(kind: str, key: Key) -> str:
    return key.title or phrase(kind, key).format(key.label or "…")


def step_label(kind: str, key: Key) -> str:
    """Returns the label of the field for a step's own value."""
    if isinstance(key.form, Scalar) and key.form.names:
        return capitalized(noun_of(key.form.names))
    return capitalized((key.label or kind.replace("_", " ")).removeprefix("a "))


def kind_of(steps: Steps, step: Any) -> str | None:
    return next((key for key in step if key in steps.kinds), None) if isinstance(step, dict) else None


def has_pages(section: str) -> bool:
    """Returns whether each name in a section has a page of its own."""
    form = SECTIONS[section].form
    return isinstance(form, Names) and not isinstance(form.value, AnyValue)


def page_of(path: AppPath) -> AppPath:
    if not path or path[0] not in SECTIONS:
        return (next(iter(SECTIONS)),)
    return path[: 2 if has_pages(str(path[0])) else 1]


def place(data: Any, path: AppPath) -> str:
    """Returns a place in words, from its page on, such as `bill, step 2, Only when`."""
    said: list[str] = []
    for depth in range(max(len(page_of(path)) - 1, 0), len(path)):
        part, outer = path[depth], form_at(data, path[:depth])
        if isinstance(part, int):
            is_step = isinstance(form_at(data, path[: depth + 1]), Steps)
            said[-1:] = [f"step {part + 1}" if is_step else f"{''.join(said[-1:])} {part + 1}"]
        elif isinstance(outer, Steps) and part in outer.kinds:
            key = outer.kinds[part].keys[part]
            said += [] if isinstance(key.form, Keys | Names) else [step_label(part, key)]
        else:
            keys = _keys(outer, data_at(data, path[:depth]))
            said.append(label(part, keys[part]) if part in keys else part)
    return ", ".join(said)


def with_labels(message: str, data: Any, path: AppPath) -> str:
    """Returns a message about a place, with the keys around it called what the page calls them."""
    if form_at(data, path) is None:
        return message  # it is about a key that is misspelt
    for advice, instead in _WITHOUT_QUOTES.items():
        message = message.removesuffix(advice) + instead if message.endswith(advice) else message
    labels: dict[str, str] = {}
    for depth in range(len(page_of(path)), len(path) + 1):
        form, value = form_at(data, path[:depth]), data_at(data, path[:depth])
        keys = _keys(form, value)
        labels |= {name: label(name, key) for name, key in keys.items()}
        if isinstance(form, Steps) and (kind := kind_of(form, value)):
            labels |= {name: label(name, key) for name, key in _keys(keys[kind].form, None).items()}
            labels[kind] = step_title(kind, keys[kind])
    # The user's own names and words may be the same as a key.
    text, parameters = data_at(data, path), data_at(data, (*path[:2], "parameters"))
    own = {*re.findall(r"\w+", text if isinstance(text, str) else ""), *(parameters or ())}
    if not _keys(form_at(data, path[:-1]), data_at(data, path[:-1])):
        own.add(path[-1])
    labels = {name: said for name, said in labels.items() if name not in own}
    return re.sub(r"`(\w+)(?:: ([^`]+))?`", lambda key: _labelled(key, labels), message)


def _labelled(key: re.Match[str], labels: Mapping[str, str]) -> str:
    """Returns `key` or `key: value` with the key's label."""
    if key[1] not in labels:
        return key[0]
    return f"`{key[2]}` in “{labels[key[1]]}”" if key[2] else f"“{labels[key[1]]}”"


def _keys(form: Form | None, value: Any) -> Mapping[str, Key]:
    if isinstance(form, Steps):
        form = form.kinds.get(kind_of(form, value) or "")
    form = form.long if isinstance(form, Either) else form
    return form.keys if isinstance(form, Keys) else {}
