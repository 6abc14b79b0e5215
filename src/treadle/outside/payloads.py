"""Bodies that are written out as text, and multipart bodies. In both, inserted text stays text."""

import json
import re
from collections.abc import Sequence
from hashlib import sha256
from urllib.parse import quote_plus
from xml.sax.saxutils import escape

from treadle.definition.model import Inserted, Written
from treadle.errors import RunFailure
from treadle.expression.operators.formats import UNESCAPED
from treadle.outside.model import File
from treadle.outside.reader import Reader
from treadle.outside.reply import named_charset
from treadle.values.convert import to_json, with_empty_text
from treadle.values.types import TEXT, Schema

Part = tuple[str, str | File]  # a field's name and value

encode_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode  # orjson writes no int past 2**64

_ALREADY_JSON = ("formatted as JSON", "formatted as JSON-safe")
_NOT_FOR_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# A parser would turn the last three into spaces in an attribute.
_XML_ENTITIES = {'"': "&quot;", "'": "&#39;", "\t": "&#9;", "\n": "&#10;", "\r": "&#13;"}
_XML_SECTIONS = re.compile(r"<!--.*?(?:-->|\Z)|(<!\[CDATA\[)(?:.*?(\]\]>)|.*)", re.DOTALL)
_NOT_FOR_A_NAME = re.compile(r'["\r\n\\]')


def written_body(pieces: Written, content_type: str, reader: Reader, schema: Schema) -> tuple[str, bytes]:
    """Returns a body as text and as bytes."""
    subtype = content_type.partition(";")[0].strip().lower().partition("/")[2]
    is_markup = subtype.endswith(("xml", "html"))
    text = written = ""  # the latter without what is inserted
    for piece in pieces:
        if isinstance(piece, str):
            text, written = text + piece, written + piece
        elif piece.value.term.op == UNESCAPED.name:
            text += _text(piece, reader)
        elif piece.value.type == TEXT and all(each is piece or _is_blank(each) for each in pieces):
            text += _text(piece, reader)  # a whole document
        elif "json" in subtype:
            text += _in_json(piece, written, reader, schema)
        elif is_markup:
            text += _in_xml(piece, written, reader)
        else:
            inserted = _text(piece, reader)
            text += quote_plus(inserted) if subtype == "x-www-form-urlencoded" else inserted
    charset = named_charset(content_type, text[:200].encode()) or "utf-8"
    try:
        return text, text.encode(charset, "xmlcharrefreplace" if is_markup else "strict")
    except LookupError:
        raise RunFailure(f"The body cannot be sent in `{charset}`, which is not a charset. Use utf-8.") from None
    except UnicodeError:
        raise RunFailure(f"The body has a character that {charset} lacks. Use utf-8, or check the data.") from None


def multipart_body(parts: Sequence[Part]) -> tuple[str, bytes]:
    """Returns the content type and the bytes. They are the same for each attempt, as an idempotency key requires."""
    encoded, digest = [_part(name, value) for name, value in parts], sha256()
    for each in encoded:
        digest.update(each)
    boundary = digest.hexdigest()[:40]  # no part can hold its own hash
    line = b"--" + boundary.encode()
    body = b"".join([*(piece for each in encoded for piece in (line, b"\r\n", each, b"\r\n")), line, b"--\r\n"])
    return f"multipart/form-data; boundary={boundary}", body


def _is_blank(piece: str | Inserted) -> bool:
    return isinstance(piece, str) and not piece.strip()


def _text(piece: Inserted, reader: Reader) -> str:
    return reader.text(piece.text) if piece.text else encode_json(to_json(reader.value(piece.value)))


def _in_json(piece: Inserted, before: str, reader: Reader, schema: Schema) -> str:
    unescaped = re.sub(r"\\.", "", before, flags=re.DOTALL)
    if unescaped.endswith("\\"):
        raise RunFailure(f"In `body`, a lone backslash stands before `{piece.value.source}`. Write two.")
    if unescaped.count('"') % 2:
        return encode_json(_text(piece, reader))[1:-1]
    if piece.value.term.op in _ALREADY_JSON:
        return _text(piece, reader)
    return encode_json(to_json(with_empty_text(reader.value(piece.value), piece.value.type, schema)))


def _in_xml(piece: Inserted, before: str, reader: Reader) -> str:
    text = _text(piece, reader)
    if _NOT_FOR_XML.search(text):
        raise RunFailure(f"`{piece.value.source}` holds a control character, which XML cannot carry. Check the data.")
    escaped = escape(text, _XML_ENTITIES)
    if any(found[1] and not found[2] for found in _XML_SECTIONS.finditer(before)):
        return f"]]>{escaped}<![CDATA["  # a parser joins the three into one text
    return escaped


def _part(name: str, value: str | File) -> bytes:
    head = f'Content-Disposition: form-data; name="{_quoted(name)}"'
    if isinstance(value, str):
        return f"{head}\r\n\r\n{value}".encode()
    return f'{head}; filename="{_quoted(value.name)}"\r\nContent-Type: {value.media_type}\r\n\r\n'.encode() + value.data


def _quoted(name: str) -> str:
    return _NOT_FOR_A_NAME.sub(lambda found: f"%{ord(found[0]):02X}", name)
