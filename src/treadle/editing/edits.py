"""Edits of an app by path, in whichever file has the place."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count
from typing import Any

from treadle.app.model import DataChange
from treadle.editing.checking.checker import Checker
from treadle.editing.renaming.renames import Renamed, Renaming, rewriting_uses
from treadle.editing.text import changes
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.document import Document, Splice
from treadle.editing.text.paths import AppPath, Data, EditError, data_at, shown
from treadle.editing.text.places import form_at, is_one_or_more, is_optional, is_untyped, position_for, short_key
from treadle.editing.text.step_numbers import DELETED, renumbering


class Taken(EditError):
    def __init__(self, name: str | int) -> None:
        super().__init__(f"There is already one called `{name}`. Choose another name.")


class Edit:
    """A series of edits, after each of which `files` is the app so far. One that is refused changes nothing."""

    def __init__(self, files: AppFiles, pending: Sequence[DataChange] = (), checker: Checker | None = None) -> None:
        """A rename needs the `checker` of the app's engine to know of its Python."""
        self.files, self.pending, self._checker = files, list(pending), checker or Checker()

    def set(self, path: AppPath, value: Data) -> None:
        """Gives a place a value, and makes what is missing around it. What is already right in it stays as written."""
        with self._whole():
            old = self.files.get(path)
            if self._is_in_short_form(path):
                self.set(path[:-1], value)
            elif old is None:
                self._add(path, value)
            elif isinstance(old, dict) and isinstance(value, dict) and (old.keys() & value.keys() or len(path) < 2):
                self._set_entries(path, old, value)
            elif isinstance(old, list) and isinstance(value, list) and old and value:
                self._set_items(path, old, value)
            elif old != value or (is_untyped(form_at(self.files.data, path)) and type(old) is not type(value)):
                self._apply(changes.replace, path, value)

    def unset(self, path: AppPath) -> None:
        """Removes a value if there is one, and then each optional key around it that has nothing left."""
        if self._is_in_short_form(path) and (path[-1] == 0 or is_optional(self.files.data, path)):
            self.unset(path[:-1])
        elif self.files.get(path) is not None:
            outer = path[:-1]
            if outer and len(self.files.get(outer) or ()) == 1 and is_optional(self.files.data, outer):
                self.unset(outer)
            else:
                self.delete(path)

    def insert(self, path: AppPath, value: Data) -> None:
        """Adds an item to a list, at the index that ends the path."""
        outer, index, old = path[:-1], path[-1], self.files.get(path[:-1])
        is_lone = isinstance(old, str) and old and is_one_or_more(form_at(self.files.data, outer))
        items = [old] if is_lone else old or []
        if not isinstance(index, int) or not isinstance(items, list) or not 0 <= index <= len(items):
            raise _missing(path)
        with self._whole():
            if isinstance(old, list):
                self._renumber(outer, lambda number: number + (number > index))
                self._apply(changes.insert, outer, index, None, value)
            else:
                self.set(outer, [*items[:index], value, *items[index:]])

    def delete(self, path: AppPath) -> None:
        """Removes an item or a key, with its comments."""
        self._require(path)
        with self._whole():
            while self.files.get(path) is not None and len(path) == 1:  # a section can be in several files
                self._apply(changes.delete, path)
            if len(path) > 1:
                self._apply(changes.delete, path)
                self._shorten(path[:-1])
            if isinstance(index := path[-1], int):
                self._renumber(path[:-1], lambda number: DELETED if number == index + 1 else number - (number > index))

    def move(self, path: AppPath, to: int) -> None:
        """Moves an item or a key, with its comments, so that it has this index among those beside it in its file."""
        self._require(path)
        size = len(data_at(self._document(path).data, path[:-1]) or ())
        if not 0 <= to < size:
            raise _missing((*path[:-1], to))
        with self._whole():
            self._apply(changes.move, path, to)
            if isinstance(index := path[-1], int):
                order = list(range(1, size + 1))
                order.insert(to, order.pop(index))
                self._renumber(path[:-1], lambda number: order.index(number) + 1 if number in order else number)

    def copy(self, path: AppPath, name: str | None = None) -> AppPath:
        """Repeats an item or a key just after itself, with its comments. Returns the path of the copy."""
        self._require(path)
        outer, last = path[:-1], path[-1]
        with self._whole():
            if isinstance(last, str):
                name = name or unused_name(last, self.files.get(outer) or ())
                self._require_free((*outer, name))
                self._apply(changes.copy, path, name)
                if outer == ("workflows",):  # a copy of a loop schedules itself
                    self._repoint(path, name, within=(*outer, name))
                return (*outer, name)
            self._renumber(outer, lambda number: number + (number > last + 1))
            self._apply(changes.copy, path, None)
            self._renumber(outer, lambda number: number + (number == last + 1), last + 1)  # its `undo` reads its result
            if _is_steps(outer) and isinstance(result := self.files.get((*path, "as")), str):
                self._name_copy(path, result.strip())
            return (*outer, last + 1)

    def copy_step(self, path: AppPath, to: AppPath) -> None:
        """Puts a copy of a step into another workflow. What it read of the steps around it becomes a problem."""
        if (step := self.files.get(path)) is None or not (_is_steps(path[:-1]) and _is_steps(to[:-1])):
            raise _missing(path)
        with self._whole():
            self.insert(to, step)
            own, index = int(path[-1]) + 1, int(to[-1])
            self._renumber(to[:-1], lambda number: index + 1 if number == own else DELETED, index)

    def rename(self, path: AppPath, new: str) -> Renamed | None:
        """Renames what is declared at a path, with its uses, and notes what stored data must do to follow.

        The path is that of a key, of a step's `as`, or of an option in a list.
        """
        self._require(path)
        if (renaming := Renaming.at(self.files, path)) is None:
            self.rename_key(path, new)
        elif new != renaming.old:
            for name in self.files.documents:  # one that cannot be read may have uses
                self._readable(name)
            with self._whole():
                before = self._checker.check(self.files)
                rewrite = renaming.rewrite(before, new)
                self.substitute(rewrite.parts, rewrite.keys)
                renaming.verify(rewrite, before, self._checker.check(self.files), new)
                self.pending += filter(None, [renaming.data_change(new)])
            return renaming.outcome(rewrite, new)
        return None

    def rename_key(self, path: AppPath, new: str) -> None:
        """Gives a key another name, and leaves its uses as they are."""
        self._require(path)
        if isinstance(path[-1], int):
            raise EditError(f"{shown(path)} is an item of a list, so it has no name to change.")
        if new != path[-1]:
            self._require_free((*path[:-1], new))
            self._apply(changes.rename_key, path, new)

    def substitute(self, parts: Mapping[AppPath, Sequence[Splice]], keys: Mapping[AppPath, str]) -> None:
        """Replaces parts of many scalars and renames many keys, in one pass over each file."""
        by_file: dict[str, tuple[dict[AppPath, Sequence[Splice]], dict[AppPath, str]]] = {}
        for path, splices in parts.items():
            by_file.setdefault(self.files.file_of(path), ({}, {}))[0][path] = splices
        for path, key in keys.items():
            self._require_free((*path[:-1], key))
            by_file.setdefault(self.files.file_of(path), ({}, {}))[1][path] = key
        with self._whole():
            for path in parts:
                if (node := self.files.node(path)) and isinstance(node.content, tuple):  # the expression `[a, b]`
                    self._apply(changes.replace, path, node.written)
            for name, each in by_file.items():
                self.files = self.files.with_document(changes.substitute(self.files.documents[name], *each))

    def change_data(self, change: DataChange) -> None:
        """Notes a decision about stored data, in place of any earlier one about the same data."""
        others = [each for each in self.pending if each.is_rename or each[1:3] != change[1:3]]
        self.pending = others if change.kind == "keep" else [*others, change]

    def _is_in_short_form(self, path: AppPath) -> bool:
        """Returns whether the scalar around a place stands for it, as for a field's `type` or a list's only item."""
        around, form = self.files.get(path[:-1]), form_at(self.files.data, path[:-1])
        return isinstance(around, str) and around != "" and path[-1] == (0 if is_one_or_more(form) else short_key(form))

    def _add(self, path: AppPath, value: Data) -> None:
        outer, last = path[:-1], path[-1]
        around, form = self.files.get(outer), form_at(self.files.data, outer)
        if isinstance(last, int):
            self.insert(path, value)
        elif around is None:
            self._add(outer, {last: value})
        elif isinstance(around, str) and around and (key := short_key(form)):
            self.set(outer, {key: around, last: value})
        elif isinstance(around, list) and around and outer[0] == "options" and len(outer) == 2:
            self._apply(changes.listed_to_keys, outer)
            self.set(path, value)
        elif around and not isinstance(around, dict):
            raise EditError(f"{self.files.place(outer)}: {shown(outer)} has no keys, so `{last}` cannot go in it.")
        else:
            document = self._document(path)
            index = position_for(document.data, path)
            self.files = self.files.with_document(changes.insert(document, outer, index, last, value))

    def _set_entries(self, path: AppPath, old: dict[str, Any], new: dict[str, Any]) -> None:
        for key, value in new.items():
            self.set((*path, key), value)
        for key in old.keys() - new.keys():
            self._apply(changes.delete, (*path, key))
        for index, key in enumerate(new if len(path) > 1 else ()):
            if list(self.files.get(path) or ())[index] != key:
                self._apply(changes.move, (*path, key), index)

    def _set_items(self, path: AppPath, old: list[Any], new: list[Any]) -> None:
        """Changes the items between those that both lists start and end with."""
        both = min(len(old), len(new))
        start = next((index for index in range(both) if old[index] != new[index]), both)
        kept = next((index for index in range(both - start) if old[~index] != new[~index]), both - start)
        for index in range(both - kept, len(new) - kept):
            self._apply(changes.insert, path, index, None, new[index])
        for _ in range(len(old) - both):
            self._apply(changes.delete, (*path, both - kept))
        for index, item in enumerate(new):
            self.set((*path, index), item)

    def _shorten(self, path: AppPath) -> None:
        """Makes `{type: text}` and `[one]` scalars again, unless that would lose a comment."""
        value, form, spot = self.files.get(path), form_at(self.files.data, path), self._document(path).spot(path)
        key = 0 if isinstance(value, list) and is_one_or_more(form) else short_key(form)
        only = data_at(value, (key,)) if key is not None and value and len(value) == 1 else None
        lines = spot.document.text[spot.key_end : spot.end] + spot.document.text[spot.end :].partition("\n")[0]
        if isinstance(only, str) and not ("\n" in lines and "#" in lines):
            self._apply(changes.replace, path, only)

    def _name_copy(self, step: AppPath, old: str) -> None:
        """Gives the copy of a step a name of its own, which its `undo` then reads."""
        files, copy = self.files, (*step[:-1], int(step[-1]) + 1)
        taken = [data_at(each, ("as",)) for each in files.get(step[:-1]) or ()]
        taken += [*(files.get((*step[:2], "parameters")) or ()), *(files.get(("constants",)) or ())]
        self.set((*copy, "as"), new := unused_name(old, taken))
        if self.files.get((*copy, "undo")):
            self._repoint((*step, "as"), new, within=(*copy, "undo"))

    def _repoint(self, target: AppPath, name: str, within: AppPath) -> None:
        rewrite = rewriting_uses(self._checker.check(self.files), target, name, within)
        self.substitute(rewrite.parts, rewrite.keys)

    def _renumber(self, path: AppPath, new_number: Callable[[int], int], only: int | None = None) -> None:
        if _is_steps(path):
            path = path if only is None else (*path, only)
            self.substitute(
                dict(renumbering(self.files.get(path), form_at(self.files.data, path), path, new_number)), {}
            )

    def _apply(self, change: Callable[..., Document], path: AppPath, *arguments: Any) -> None:
        self.files = self.files.with_document(change(self._document(path), path, *arguments))

    def _document(self, path: AppPath) -> Document:
        return self._readable(self.files.file_of(path))

    def _readable(self, name: str) -> Document:
        document = self.files.documents.get(name) or Document(name, "")
        if document.root is None:
            node, message = document.problems[0]
            raise EditError(f"{node.place}: {message} Mend that in a text editor first.")
        if not isinstance(document.data, dict):
            raise EditError(f"{name} needs `key: value` lines, such as `workflows:`. Mend that in a text editor first.")
        return document

    def _require(self, path: AppPath) -> None:
        if not path or self.files.get(path) is None:
            raise _missing(path)

    def _require_free(self, path: AppPath) -> None:
        if self.files.get(path) is not None:
            raise Taken(path[-1])

    @contextmanager
    def _whole(self) -> Iterator[None]:
        before = self.files, list(self.pending)
        try:
            yield
        except BaseException:
            self.files, self.pending = before
            raise


def unused_name(name: str, taken: Any) -> str:
    """Returns the name with the first number that makes it new."""
    joint = " " if " " in name else "_"
    return next(each for number in count(2) if (each := f"{name}{joint}{number}") not in taken)


def _is_steps(path: AppPath) -> bool:
    return path[::2] == ("workflows", "steps") and len(path) == 3


def _missing(path: AppPath) -> EditError:
    return EditError(f"The app has no {shown(path)}. Reload the page.")
