"""What the grammar says of the place that a path names."""

from typing import Any

from treadle.definition.read import grammar
from treadle.definition.read.forms import AnyValue, Either, Form, Items, Keys, Steps, inner_form
from treadle.editing.text.paths import AppPath, data_at

_LAST = ("workflows", "steps")  # these are long, so other keys go before them


def form_at(data: Any, path: AppPath) -> Form | None:
    """Returns the form of a place, which need not be filled. `data` is the app, which says what kind a step is."""
    form: Form | None = grammar.APP
    for part in path:
        form, data = inner_form(form, data, part), data_at(data, (part,))
    return form


def short_key(form: Form | None) -> str | None:
    """Returns the key that a lone scalar stands for, as `text` does for `{type: text}`."""
    return next(iter(form.long.keys)) if isinstance(form, Either) and isinstance(form.long, Keys) else None


def is_untyped(form: Form | None) -> bool:
    return isinstance(form, AnyValue) and form.untyped


def is_one_or_more(form: Form | None) -> bool:
    return isinstance(form, Either) and isinstance(form.long, Items)


def is_optional(data: Any, path: AppPath) -> bool:
    """Returns whether a place is under one of Treadle's keys, which may be left out."""
    form, key = form_at(data, path[:-1]), path[-1]
    if isinstance(form, Steps):
        return key not in form.kinds
    form = form.long if isinstance(form, Either) else form
    return isinstance(form, Keys) and isinstance(key, str) and key in form.keys and not form.keys[key].required


def position_for(data: Any, path: AppPath) -> int | None:
    """Returns the index that a new key takes in its map, or None for the end."""
    keys, form = list(data_at(data, path[:-1]) or ()), form_at(data, path[:-1])
    last = ("only_when",) if isinstance(form, Steps) else _LAST if isinstance(form, Keys) else ()
    return len(keys) - 1 if keys and keys[-1] in last and (len(keys) > 1 or not isinstance(form, Steps)) else None
