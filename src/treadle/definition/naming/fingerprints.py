"""Splits an app into small parts, by which one can tell which of two apps some files were made from."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from treadle.definition.model import Definition
from treadle.definition.naming.new_names import Declared, declarations
from treadle.definition.read.source import digest

Part: TypeAlias = tuple[str, ...]  # the keys that lead to a value or to a list's item, and then that as JSON


@dataclass(frozen=True)
class Fingerprint:
    """What is kept of an app that is no longer current."""

    names: Declared
    parts: Collection[str]  # their digests

    @classmethod
    def of(cls, app: Definition) -> "Fingerprint":
        return cls(declarations(app), set(map(digest, parts_of(app))))

    @classmethod
    def from_json(cls, text: str) -> "Fingerprint":
        names, parts = json.loads(text)
        return cls({tuple(owner): each for owner, each in names}, set(parts))

    def to_json(self) -> str:
        return json.dumps([[(owner, [*each]) for owner, each in self.names.items()], sorted(self.parts)])


def parts_of(app: Definition) -> set[Part]:
    """A step is one part. No part has its position, so adding or moving one changes no other."""
    return set(_parts(app.source, ()))


def mentions(part: Part, names: Collection[str]) -> bool:
    """Returns whether one of the names stands in a part as a word, whatever it means there."""
    return bool(names) and any(map(_words(names).search, part))


def with_names(part: Part, names: Mapping[str, str]) -> Part:
    words = _words(names)
    return tuple(words.sub(lambda found: names.get(found[0], found[0]), each) for each in part)


def _words(names: Collection[str]) -> re.Pattern[str]:
    return re.compile(rf"(?<!\w)(?:{'|'.join(map(re.escape, names))})(?!\w)", re.IGNORECASE)


def _parts(source: Any, keys: Part) -> Iterator[Part]:
    if isinstance(source, dict):
        for key, inner in source.get("$map", source.items()):
            yield from _parts(inner, (*keys, key))
    else:
        for each in source if isinstance(source, list) else [source]:
            yield *keys, json.dumps(each, sort_keys=True, ensure_ascii=False)
