"""The address of an API Connector call: text with `[parameters]`, into which Bubble pastes values."""

import re
from collections.abc import Iterator, Mapping

from treadle.bubble.code import Code, as_text, pieces_of, template
from treadle.bubble.place import Place
from treadle.values.types import TEXT, Kind

PLACEHOLDER = re.compile(r"\[([^\[\]]+)\]")
ENCODED_SIGN = re.compile("%[0-9A-Fa-f]{2}")

_ENCODED = "formatted as URL-encoded"
_QUERY_VALUE = re.compile(r"(?<=[?&])([^=&?]*=)([^&]*)")


def address(place: Place, text: str, values: Mapping[str, Code], samples: Mapping[str, str]) -> Code:
    """Returns the address with its query. `samples` are the API Connector's own values, which show their form."""
    pieces: list[str | Code] = []
    for number, part in enumerate(PLACEHOLDER.split(text)):
        if number % 2 == 0 or part not in values:  # such as the brackets of `?filter[name]=x`
            pieces.append(f"[{part}]" if number % 2 else part)
            continue
        for piece in pieces_of(template([values[part]])):
            pieces.append(piece if isinstance(piece, str) else _inserted(place, piece, samples.get(part, ""), pieces))
    return template(part for piece in pieces_of(template(pieces)) for part in _without_secrets(place, piece))


def _inserted(place: Place, value: Code, sample: str, before: list[str | Code]) -> Code:
    """Returns a value that Treadle does not encode where that would change what Bubble sent."""
    written = "".join(piece if isinstance(piece, str) else "x" for piece in before)
    if not value.is_fixed and re.fullmatch(r"([^/]*//[^/?]*)?", written) and not sample.startswith("/"):
        place.note("Its host comes from data, so a private address must be listed in `settings.allow_hosts`.")
    if value.type.kind in (Kind.DATE, Kind.YES_NO, Kind.LIST):
        return as_text(value)
    if not written or value.type.kind not in (Kind.TEXT, Kind.FILE):
        return value
    if value.before and value.text.endswith(f":{_ENCODED}"):
        return value.before
    in_query, shown = "?" in written, "".join([sample, *value.texts])
    if value.variable or _ENCODED in value.text:
        return value.apply("unescaped", TEXT)
    # The app builds a query here, or writes its spaces as `+`.
    if (written[-1] in "?&" or "&" in shown or "+" in "".join(value.texts)) if in_query else "?" in shown:
        if not value.is_fixed:
            place.note("A value in its query is `:unescaped`, as in Bubble, so an `&` in it starts another parameter.")
        return value.apply("unescaped", TEXT)
    if ENCODED_SIGN.search(shown) or (not in_query and (re.search("[/:%]", shown) or value.type.kind is Kind.FILE)):
        return value.apply("formatted as URL path", TEXT)
    if not (in_query or value.is_fixed or value.name == "unique id"):
        place.note(
            "A value in its path is percent-encoded, since the API Connector's sample has no `/`. "
            "If it can hold one, add `:formatted as URL path`."
        )
    return value


def _without_secrets(place: Place, piece: str | Code) -> Iterator[str | Code]:
    if isinstance(piece, Code):
        yield piece
        return
    parts = _QUERY_VALUE.split(piece)  # in threes: other text, a name with its `=`, and its value
    for number, text in enumerate(parts):
        for part in pieces_of(place.text(text, parts[number - 1][:-1] if number % 3 == 2 else "")):
            # The variable holds the secret as it stood in the address.
            yield part if isinstance(part, str) else part.apply("unescaped", TEXT)
