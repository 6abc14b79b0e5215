"""Builds a step's URL so that inserted text cannot change where it leads."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote, unquote, unquote_plus, urlencode

import httpx

from treadle.definition.model import Service, Template
from treadle.errors import RunFailure
from treadle.expression.model import Expression, Term
from treadle.expression.operators.formats import UNESCAPED, URL_PATH, url_encoded
from treadle.outside.environment import label
from treadle.outside.reader import Reader
from treadle.values.types import Kind

# Marks for where inserted text begins. No URL may hold a control character, so they cannot be mistaken.
DATA, FIXED = "\x01", "\x02"
UNMARK = str.maketrans("", "", DATA + FIXED)
PARTS = re.compile(r"(?P<scheme>[^/]*)//(?:[^/?#]*@)?(?P<host>[^/?#]*)(?P<path>[^?#]*)")
WHOLE = re.compile(r"https?://", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Target:
    url: httpx.URL
    shown: str  # for people: without its query, its login or the value of any variable
    host_from_data: bool


@dataclass(frozen=True, slots=True)
class _Filled:
    marked: str
    shown: str


def build_target(
    template: Template, service: Service | None, query: Sequence[tuple[str, str]], reader: Reader
) -> Target:
    base = _fill(service.url if service else template, reader, is_address=True)
    whole = _under(service, base, template, reader) if service else base
    shown = without_secrets(whole.shown)
    url = _parse(whole.marked, shown)
    parts, base_parts = PARTS.match(whole.marked), PARTS.match(base.marked)
    assert parts and base_parts  # both parse as URLs
    for segment in parts["path"].split("/"):
        text = segment.translate(UNMARK)
        if text != segment and unquote(text) in ("", ".", ".."):
            raise RunFailure(
                f"A value in the path of {shown} is {f'`{text}`' if text else 'empty'}, so the call would go to "
                "another place. Check the data, or leave the step out with `only_when`."
            )
    if service:
        home = _parse(base.marked, shown)
        if not _is_under(url, home):
            raise RunFailure(
                f"{shown} is not under the address of the service `{service.name}`, so it may not be sent the "
                "service's headers. To call it, use a step without `service`."
            )
        url = _with_query(url, home.params.multi_items())
        if home.userinfo:
            url = url.copy_with(userinfo=home.userinfo)
    return Target(_with_query(url, query), shown, DATA in base_parts["scheme"] + base_parts["host"])


def is_web(url: httpx.URL) -> bool:
    """Raises UnicodeError for a host that only looks like an international name."""
    return (
        bool(url.host)
        and url.scheme in ("http", "https")
        and re.fullmatch(rb"[\w.:-]+", url.raw_host) is not None
        and (url.port is None or 0 < url.port < 65536)
    )


def web_address(text: str) -> httpx.URL | None:
    with suppress(httpx.InvalidURL, UnicodeError):  # its message would quote the URL
        if is_web(url := httpx.URL(text)):
            return url
    return None


def origin(url: httpx.URL) -> tuple[bytes, bytes, int]:
    return url.raw_scheme, url.raw_host, url.port or (443 if url.scheme == "https" else 80)


def _fill(template: Template, reader: Reader, *, is_address: bool) -> _Filled:
    marked = shown = ""
    for piece in template:
        if isinstance(piece, str):
            marked, shown = marked + piece, shown + piece
            continue
        mark, stand_in = FIXED if _is_fixed(piece.term) else DATA, "1" if marked.endswith(":") else "{}.invalid"
        if is_address and not marked:
            text = reader.text(piece, "https://{}.invalid").strip()
            marked += mark + _checked(text)
        elif piece.term.op in (UNESCAPED.name, URL_PATH.name):
            text = url_encoded(reader.text(piece, stand_in), keep="/:?&=+,;@!$'()*")
            follows_host = is_address and bool(re.fullmatch(r"[^/]*//[^/?#]+", marked))
            marked += _marked_parts(text, mark, follows_host=follows_host)
        else:
            text = quote(reader.text(piece, stand_in), safe="")
            marked += mark + text
        shown += _shown(piece, text)
    return _Filled(marked, shown)


def _marked_parts(text: str, mark: str, *, follows_host: bool) -> str:
    """Marks each part of a text that may span several segments, or hold a host."""
    if text.strip("/"):
        return re.sub("[^/@]+|@", lambda part: f"@{mark}" if part[0] == "@" else mark + part[0], text)
    return text if follows_host else text + mark  # no prefix is fine, but an empty segment is not


def _under(service: Service, base: _Filled, template: Template, reader: Reader) -> _Filled:
    rest = _link(service, template, reader) or _fill(template, reader, is_address=False)
    if WHOLE.match(rest.marked):
        return rest
    return _Filled(_join(base.marked, rest.marked), _join(base.shown, rest.shown))


def _link(service: Service, template: Template, reader: Reader) -> _Filled | None:
    """Returns the `url` unescaped if it is one expression whose value is an address, a path or a query."""
    if len(template) != 1 or isinstance(template[0], str):
        return None
    shown = text = reader.text(template[0], "{}.invalid").strip()
    # A link that was stored between two runs has had the service's own address scrubbed out of it.
    for piece in service.url:
        if not isinstance(piece, str):
            for name in _env_names(piece):
                if label(name) in text:
                    text = text.replace(label(name), reader.env(name).strip())
    if not WHOLE.match(text) and not text.startswith(("/", "?")):
        return None
    return _Filled(_checked(text), _shown(template[0], shown))


def _join(base: str, rest: str) -> str:
    base = base.partition("?")[0]
    return f"{base.rstrip('/')}/{rest.lstrip('/')}" if rest and not rest.startswith("?") else base + rest


def _is_under(url: httpx.URL, home: httpx.URL) -> bool:
    # httpx has resolved each plain `..`; some servers also resolve the disguised ones.
    climbs = any(part.partition(";")[0] == ".." for part in re.split(r"[/\\]", url.path))
    return origin(url) == origin(home) and f"{url.path}/".startswith(f"{home.path.rstrip('/')}/") and not climbs


def _with_query(url: httpx.URL, pairs: Sequence[tuple[str, str]]) -> httpx.URL:
    """Sets the pairs in the URL's query. Its other pairs stay as they were written, for a signed link's sake."""
    if not pairs:
        return url
    names = {name for name, _ in pairs}
    kept = [pair for pair in url.query.decode().split("&") if pair and unquote_plus(pair.split("=")[0]) not in names]
    try:
        return url.copy_with(query="&".join([*kept, urlencode(pairs, quote_via=quote)]).encode())
    except httpx.InvalidURL:
        raise RunFailure("The query is longer than 65,536 characters. Send the values in `json` or `form`.") from None


def _parse(marked: str, shown: str) -> httpx.URL:
    if url := web_address(marked.translate(UNMARK)):
        return url
    # Where a URL does not parse, there is no telling which part of it is a password.
    quoted = f" {shown!r}" if "@" not in marked and len(shown) < 200 else ""
    raise RunFailure(
        f"The URL{quoted} is not a web address. "
        "It must start with http:// or https:// and a host, and have at most 65,536 characters."
    )


def _checked(text: str) -> str:
    if DATA in text or FIXED in text:
        raise RunFailure("The URL holds a control character. Check the data that it comes from.")
    return text


def _shown(piece: Expression, text: str) -> str:
    names = _env_names(piece)
    return label(names[0]) if names else text


def _env_names(piece: Expression) -> list[str]:
    return [term.detail for term in piece.term.walk() if term.op == "env"]


def without_secrets(text: str) -> str:
    """Returns an address without its login and its query."""
    return re.sub(r"^([^/]*//)?[^/]*@", r"\1", re.split(r"[?#]", text, maxsplit=1)[0])


def _is_fixed(term: Term) -> bool:
    """Returns whether the text comes only from the app file and the environment."""
    if term.op in ("literal", "env"):
        return term.type.single.kind is not Kind.THING
    if term.op == "if":
        return all(map(_is_fixed, term.operands[1:]))
    return term.op != "search" and bool(term.operands) and all(map(_is_fixed, term.operands))
