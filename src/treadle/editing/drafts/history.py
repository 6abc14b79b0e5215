"""What a draft keeps on disk: its texts, and the way back and forth between its versions."""

from __future__ import annotations

import json
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeAlias

from treadle.app.model import DataChange
from treadle.editing.text.document import narrowed

Texts: TypeAlias = Mapping[str, str]
Patch: TypeAlias = Mapping[
    str, tuple[int, int, str] | None
]  # a splice for each file that differs, or None to remove it


class Version(NamedTuple):
    texts: Texts
    base: Texts  # the files as they were on disk when the draft took them
    pending: tuple[DataChange, ...] = ()


class Entry(NamedTuple):
    """Leads from one version to the next on a stack."""

    label: str
    texts: Patch
    base: Patch
    pending: tuple[DataChange, ...]

    @classmethod
    def between(cls, label: str, one: Version, other: Version) -> Entry:
        return cls(label, _patch(one.texts, other.texts), _patch(one.base, other.base), other.pending)

    def after(self, version: Version) -> Version:
        return Version(_patched(version.texts, self.texts), _patched(version.base, self.base), self.pending)


@dataclass(frozen=True)
class History:
    now: Version = field(default_factory=lambda: Version({}, {}))
    undo: tuple[Entry, ...] = ()
    redo: tuple[Entry, ...] = ()
    revision: int = 0
    is_writing: bool = False  # from just before its files are written, until it is live
    requests: tuple[str, ...] = ()  # the ids of the latest that changed it

    def then(self, label: str, version: Version) -> History:
        return History(version, (*self.undo, Entry.between(label, version, self.now)), (), self.revision + 1)

    def undone(self) -> History:
        version = self.undo[-1].after(self.now)
        redo = (*self.redo, Entry.between(self.undo[-1].label, version, self.now))
        return History(version, self.undo[:-1], redo, self.revision + 1)

    def redone(self) -> History:
        return replace(self.then(self.redo[-1].label, self.redo[-1].after(self.now)), redo=self.redo[:-1])

    def following(self, disk: Texts, names: Collection[str]) -> History:
        """Takes these files from the disk. No undo or redo then reaches their older texts."""

        def taken(texts: Texts) -> Texts:
            kept = {name: text for name, text in texts.items() if name not in names}
            return kept | {name: disk[name] for name in names if name in disk}

        def cut(stack: tuple[Entry, ...]) -> tuple[Entry, ...]:
            ends = [end for end, each in enumerate(stack, 1) if any(n in each.texts or n in each.base for n in names)]
            return stack[max(ends, default=0) :]

        now = Version(taken(self.now.texts), taken(self.now.base), self.now.pending)
        return History(now, cut(self.undo), cut(self.redo), self.revision + 1)

    def to_json(self) -> str:
        texts, base, pending = self.now
        stored = {"texts": texts, "base": _patch(texts, base), "pending": pending}
        stacks = {"undo": self.undo, "redo": self.redo}
        others = {"revision": self.revision, "is_writing": self.is_writing, "requests": self.requests}
        return json.dumps(stored | stacks | others)

    @classmethod
    def from_json(cls, text: str) -> History:
        def changes(stored: Any) -> tuple[DataChange, ...]:
            return tuple(DataChange(*each) for each in stored)

        def stack(stored: Any) -> tuple[Entry, ...]:
            return tuple(Entry(label, texts, base, changes(pending)) for label, texts, base, pending in stored)

        stored = json.loads(text)
        now = Version(stored["texts"], _patched(stored["texts"], stored["base"]), changes(stored["pending"]))
        undo, redo = stack(stored["undo"]), stack(stored["redo"])
        return cls(now, undo, redo, stored["revision"], stored["is_writing"], tuple(stored["requests"]))


def differing(one: Texts, other: Texts) -> list[str]:
    return [name for name in sorted({*one, *other}) if one.get(name) != other.get(name)]


def _patch(old: Texts, new: Texts) -> Patch:
    return {name: narrowed(old.get(name, ""), new[name]) if name in new else None for name in differing(old, new)}


def _patched(texts: Texts, patch: Patch) -> Texts:
    result = dict(texts)
    for name, splice in patch.items():
        old = result.pop(name, "")
        if splice:
            result[name] = old[: splice[0]] + splice[2] + old[splice[1] :]
    return result
