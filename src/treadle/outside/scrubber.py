"""Takes secrets out of whatever is about to be stored or shown."""

import json
import re
from base64 import b64encode, urlsafe_b64encode
from collections.abc import Iterator, Mapping
from functools import cached_property
from urllib.parse import quote, quote_plus

from treadle.values.types import Value

SHORTEST = 6  # a shorter value, such as `1`, `eu` or `true`, turns up in ordinary text and cannot be a secret


class Scrubber:
    """Replaces each secret, as it is or encoded, by its label. Scrub first and cut afterwards: a part is not found."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        self._labels = {
            form: label
            for secret, label in labels.items()
            if len(secret.strip()) >= SHORTEST
            for form in _forms(secret.strip())
        }

    @cached_property
    def _pattern(self) -> re.Pattern[str]:
        # Longest first, for a secret that holds another. A label stands for itself, so scrubbing twice is harmless.
        known = sorted({*self._labels, *self._labels.values()}, key=len, reverse=True)
        return re.compile("|".join(map(re.escape, known)))

    def __bool__(self) -> bool:
        return bool(self._labels)

    def text(self, text: str) -> str:
        if not any(form in text for form in self._labels):
            return text
        return self._pattern.sub(lambda found: self._labels.get(found[0], found[0]), text)

    def value(self, value: Value) -> Value:
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, tuple | list):
            return type(value)(map(self.value, value))
        if isinstance(value, dict):
            return {self.value(key): self.value(item) for key, item in value.items()}
        return value


def _forms(secret: str) -> Iterator[str]:
    data = secret.encode(errors="surrogateescape")
    yield secret
    for encoded in (quote(data, safe=""), quote(data), quote_plus(data)):
        yield encoded
        yield re.sub("%..", lambda found: found[0].lower(), encoded)
    for escaped in _json_forms(secret):
        yield escaped
        yield escaped.replace("/", "\\/")
    for encode in (b64encode, urlsafe_b64encode):
        yield encode(data).decode()
        # Inside longer base64, such as a Basic login, the letters depend on the place within a group of three bytes.
        for before in range(3):
            yield encode(bytes(before) + data).decode()[(before * 8 + 5) // 6 : (before + len(data)) * 8 // 6]


def _json_forms(text: str) -> set[str]:
    return {json.dumps(text)[1:-1], json.dumps(text, ensure_ascii=False)[1:-1]}
