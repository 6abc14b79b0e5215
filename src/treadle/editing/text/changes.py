"""Changes to one document. Each says what the document must then mean, and is kept only if it reads back so."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeAlias

from treadle.definition.read.forms import Form, inner_form
from treadle.editing.text import layout
from treadle.editing.text.document import Document, Splice, Spot
from treadle.editing.text.paths import AppPath, Data, EditError, data_at, data_of, is_within, shown, updated
from treadle.editing.text.places import form_at
from treadle.editing.text.writing import Style

Plan: TypeAlias = Callable[[Spot, Style], Sequence[Splice]]

_ANCHOR = re.compile(r"&(\S+)\s*")
_BLOCK_HEADER = re.compile(r"[|>](?![0-9]?-)([0-9]?)\+?")


def replace(document: Document, path: AppPath, value: Data) -> Document:
    form = form_at(document.data, path)
    if not is_written(document, path) and is_written(document, path[:-1], as_alias=False):  # `<<` brings it
        return insert(document, path[:-1], None, str(path[-1]), value)

    def plan(spot: Spot, style: Style) -> list[Splice]:
        return layout.replacing(spot, value, form, style)

    return _change(document, path, lambda _: value, plan, is_inside=False)


def insert(document: Document, path: AppPath, index: int | None, key: str | None, value: Data) -> Document:
    """Adds a key to a map or, with None, an item to a list. The place may be empty. With no index it goes last."""
    old = data_at(document.data, path)
    if not old and path:
        return replace(document, path, [value] if key is None else {key: value})
    form = inner_form(form_at(document.data, path), old, 0 if key is None else key)

    def plan(spot: Spot, style: Style) -> list[Splice]:
        if not spot.parts:  # a file with no keys
            assert key is not None
            lines, size = style.entry(key, value, form, 0), len(spot.document.ended)
            return [Splice(spot.start, spot.end, lines[:-1]) if spot.end > spot.start else Splice(size, size, lines)]
        entries = layout.entries_of(spot)
        entries.insert(len(spot.parts) if index is None else _position(spot, index), key, value, form, style)
        return entries.splices()

    return _change(document, path, lambda data: _inserted(data, index, key, value), plan)


def delete(document: Document, path: AppPath) -> Document:
    outer, index = path[:-1], _index(document, path)
    document = _without_merge(document, path)

    def plan(spot: Spot, style: Style) -> list[Splice]:
        entries = layout.entries_of(spot)
        if len(spot.parts) > 1:
            entries.delete(_position(spot, index))
            return entries.splices()
        if not outer:
            return [Splice(entries.start, entries.end, "")]
        return layout.replacing(spot, [] if isinstance(path[-1], int) else {}, None, style)

    return _change(document, outer, lambda data: _without(data, index), plan, about=path)


def move(document: Document, path: AppPath, to: int) -> Document:
    index = _index(document, path)
    key, value = path[-1] if isinstance(path[-1], str) else None, data_at(document.data, path)

    def plan(spot: Spot, style: Style) -> list[Splice]:
        entries = layout.entries_of(spot)
        entries.move(index, to)
        return entries.splices()

    document = _without_merge(document, path, always=True)
    return _change(document, path[:-1], lambda data: _inserted(_without(data, index), to, key, value), plan)


def copy(document: Document, path: AppPath, key: str | None) -> Document:
    """Repeats an entry just after itself, with its comments."""
    index, value = _index(document, path), data_at(document.data, path)

    def plan(spot: Spot, style: Style) -> list[Splice]:
        entries = layout.entries_of(spot)
        entries.copy(_position(spot, index), key)
        return entries.splices()

    document = _without_merge(document, path)
    return _change(document, path[:-1], lambda data: _inserted(data, index + 1, key, value), plan)


def rename_key(document: Document, path: AppPath, key: str) -> Document:
    def plan(spot: Spot, style: Style) -> list[Splice]:
        return layout.renaming(spot.document.spot(path), key)

    return _change(_without_merge(document, path), path[:-1], lambda data: _renamed(data, path[-1], key), plan)


def listed_to_keys(document: Document, path: AppPath) -> Document:
    """Makes a list of names a map, with no entries under each."""
    value: dict[str, Any] = {str(name): {} for name in data_at(document.data, path) or ()}

    def plan(spot: Spot, style: Style) -> list[Splice]:
        return layout.listed_to_keys(spot, style) or layout.replacing(spot, value, None, style)

    return _change(document, path, lambda _: value, plan)


def substitute(document: Document, parts: Mapping[AppPath, Sequence[Splice]], keys: Mapping[AppPath, str]) -> Document:
    """Replaces parts of scalars, and then renames keys. Where it can, each scalar keeps its quotes and its lines."""
    expected, texts, splices = document.data, {}, set[Splice]()
    for path, each in parts.items():
        texts[path] = text = _substituted(str(data_at(document.data, path)), each)
        expected = updated(expected, path, lambda _, text=text: text)  # type: ignore[misc]
        splices.update(_in_written(document, path, each))
    deepest_first = sorted(keys, key=len, reverse=True)
    for path in deepest_first:
        expected = updated(expected, path[:-1], lambda data, path=path: _renamed(data, path[-1], keys[path]))  # type: ignore[misc]
        splices.update(layout.renaming(document.spot(path), keys[path]) if is_written(document, path) else ())
    if changed := _checked(document, list(splices), expected):
        return changed
    for path, text in texts.items():
        expected = updated(document.data, path, lambda _, text=text: text)  # type: ignore[misc]
        changed = _checked(document, list(_in_written(document, path, parts[path])), expected)
        document = changed or replace(document, path, text)
    for path in deepest_first:
        document = rename_key(document, path, keys[path])
    return document


def is_written(document: Document, path: AppPath, *, as_alias: bool = True) -> bool:
    """Returns whether a value is written at its place, and is not brought by `<<` or by an alias around it."""
    node = document.spot(path).node
    return node.path == path and (as_alias or node.span.alias_of is None)


def _change(
    document: Document,
    path: AppPath,
    change: Callable[[Any], Data],
    plan: Plan,
    *,
    is_inside: bool = True,
    about: AppPath | None = None,
) -> Document:
    """Carries out a plan at a path. An alias that would share the change is first written out."""
    while not is_written(document, path, as_alias=not is_inside):
        document = _written_out(document, document.spot(path))
    expected = updated(document.data, path, change)
    document = _unshared(document, lambda anchor: is_within(path, anchor))
    if changed := _attempt(document, path, plan, expected):
        return changed
    document = _unshared(document, lambda anchor: is_within(anchor, about or path))  # it is deleted, or comes too late
    if changed := _attempt(document, path, plan, expected):
        return changed
    raise _refusal(document, about or path)


def _unshared(document: Document, is_in_the_way: Callable[[AppPath], bool]) -> Document:
    while alias := next((spot for spot, anchor in _aliases(document) if is_in_the_way(anchor)), None):
        document = _written_out(document, alias)
    return document


def _attempt(document: Document, path: AppPath, plan: Plan, expected: Data) -> Document | None:
    for has_literals in (True, False):
        splices = plan(document.spot(path), Style.of(document.text, has_literals=has_literals))
        if changed := _checked(document, splices, expected):
            return changed
    if document.ended == document.text:
        return None
    # Text after `|` ends with a line break only if its last line does, so here the file needs its last one.
    *_, last = document.spot(()).walk()
    splices = [Splice(len(document.text), len(document.text), "\n")]
    if header := _BLOCK_HEADER.match(document.text, last.start):
        splices.append(Splice(header.start() + 1, header.end(), header[1] + "-"))
    return _attempt(document.spliced(splices), path, plan, expected)


def _checked(document: Document, splices: Sequence[Splice], expected: Data) -> Document | None:
    """Returns the document after the splices, if it means what is expected and has no new problem."""
    text, splices = document.text, sorted(splices)
    if splices and text != document.ended and splices[-1].end > len(text):  # a missing last line break stays missing
        start, _, new = splices.pop()
        if start > len(text):
            start, new = len(text), "\n" + new
        elif not new and text[start - 1 : start] == "\n":
            start -= 1
        splices.append(Splice(start, len(text), new.removesuffix("\n")))
    changed = document.spliced(splices)
    # The reader takes an anchor that no alias names for a word that was lost.
    unused = ((node, _ANCHOR.match(node.written)) for node, _ in changed.problems)
    anchors = [(node.span.start, found) for node, found in unused if found and f"*{found[1]}" in text]
    if anchors:
        changed = changed.spliced({Splice(start, start + found.end(), "") for start, found in anchors})
    is_sound = changed.root is not None and len(changed.problems) <= len(document.problems)
    if changed.root is None and changed.problems[0][0].line == 0:
        raise EditError(f"{document.name}: {changed.problems[0][1]}")
    return changed if is_sound and changed.data == expected else None


def _aliases(document: Document) -> Iterator[tuple[Spot, AppPath]]:
    """Yields each alias with the path of its anchor."""
    if re.search(r"&(?<![^\s\[{,]&)\S", document.text):
        for spot in document.spot(()).walk():
            if spot.node.span.alias_of is not None:
                yield spot, spot.node.span.alias_of


def _written_out(document: Document, spot: Spot) -> Document:
    """Replaces an alias, or the `<<` of a map, by what it stands for."""
    while spot.parent and spot.node.path == spot.parent.node.path:  # `<<`, or an item of its list
        spot = spot.parent
    path, style = spot.node.path, Style.of(document.text, has_literals=False)
    form: Form | None = form_at(document.data, path)
    if spot.node.span.alias_of is not None:
        splices = layout.replacing(spot, data_of(spot.node), form, style)
    else:
        entries, data = layout.entries_of(spot), data_of(spot.node)
        names = [None if part.is_merge else part.node.path[-1] for part in spot.parts]
        for index, key in enumerate(spot.node.entries):  # in the order that they have now
            if key in names:
                entries.move(names.index(key), index)
                names.remove(key)
            else:
                entries.insert(index, key, data_of(spot.node[key]), inner_form(form, data, key), style)
            names.insert(index, key)
        for _ in range(names.count(None)):
            entries.dissolve(len(spot.node.entries))
        splices = entries.splices()
    if changed := _checked(document, splices, document.data):
        return changed
    raise _refusal(document, path)


def _without_merge(document: Document, path: AppPath, *, always: bool = False) -> Document:
    """Writes out each `<<` that has the last key of a path, or with `always` each that stands beside it."""
    while True:
        outer = document.spot(path[:-1])
        merges = [part for part in outer.parts if part.is_merge] if isinstance(path[-1], str) else []
        is_brought = any(always or str(path[-1]) in item for part in merges for item in part.node.items)
        if not is_brought and is_written(document, path):
            return document
        document = _written_out(document, outer)


def _in_written(document: Document, path: AppPath, parts: Sequence[Splice]) -> Iterator[Splice]:
    """Yields the splices in the document for those in a scalar's text, each found by counting its like."""
    if is_written(document, path, as_alias=False):
        spot, text = document.spot(path), str(data_at(document.data, path))
        for start, end, new in parts:
            old = re.compile(re.escape(text[start:end]))
            found = list(old.finditer(document.text, spot.start, spot.end))
            if (number := len(old.findall(text, 0, start))) < len(found):
                yield Splice(*found[number].span(), new)


def _substituted(text: str, parts: Sequence[Splice]) -> str:
    for start, end, new in sorted(parts, reverse=True):
        text = text[:start] + new + text[end:]
    return text


def _refusal(document: Document, path: AppPath) -> EditError:
    return EditError(
        f"{document.name}:{document.line(path)}: {shown(path)} is written in a way that the editor cannot change "
        "without changing more. Change it in a text editor."
    )


def _index(document: Document, path: AppPath) -> int:
    return path[-1] if isinstance(path[-1], int) else list(data_at(document.data, path[:-1]) or ()).index(path[-1])


def _position(spot: Spot, index: int) -> int:
    """Returns where the entry with an index stands among those that are written, which `<<` makes differ."""
    names = list(spot.node.entries)
    if not names:
        return index
    paths = [(*spot.node.path, name) for name in names[index : index + 1]]
    return next((position for position, part in enumerate(spot.parts) if part.node.path in paths), len(spot.parts))


def _inserted(data: Any, index: int | None, key: str | None, value: Any) -> Data:
    entries = list(data) if key is None else list(data.items())
    entries.insert(len(entries) if index is None else index, value if key is None else (key, value))
    return entries if key is None else dict(entries)


def _without(data: Any, index: int) -> Data:
    entries = list(data.items()) if isinstance(data, dict) else list(data)
    del entries[index]
    return dict(entries) if isinstance(data, dict) else entries


def _renamed(data: dict[str, Any], old: str | int, new: str) -> Data:
    return {new if key == old else key: value for key, value in data.items()}
