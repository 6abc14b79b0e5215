"""Send email as an `email` step."""

import html
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from treadle.bubble.code import NOTHING, Code, constant, pieces_of, template
from treadle.bubble.export import Table, flag, is_set, sequence, settings_of, table
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.place import Place
from treadle.bubble.writing import value_of, written_text
from treadle.values.types import FILE, TEXT, YES_NO

_SAME = ("b", "i", "u", "s", "h1", "h2", "h3", "h4", "ul", "ol", "li", "center")
_CODE = re.compile(rf"\[/({'|'.join(_SAME)}|url|img|color|size|font|highlight|quote|left|right|justify|youtube)\]")
_AS_HTML = {
    rf"\[(/?(?:{'|'.join(_SAME)}))\]": r"<\1>",
    r'\[url="?([^]"]*)"?\](.*?)\[/url\]': r'<a href="\1">\2</a>',
    r'\[url\]([^["]*)\[/url\]': r'<a href="\1">\1</a>',
    r'\[img\]([^["]*)\[/img\]': r'<img src="\1">',
    r"\[color=([#\w(), .]+)\](.*?)\[/color\]": r'<span style="color: \1">\2</span>',
    r"\[size=([1-7])\](.*?)\[/size\]": r'<font size="\1">\2</font>',
    r"\n": "<br>\n",
}
_NO_HTML = "Its body has formatting codes that are unknown, or that an expression builds. Write it as `html`."
_VALUE = "\ue000"  # around the number of an inserted value


def email(place: Place, action: Table) -> dict[str, Any]:
    keys = ("to", "cc", "bcc", "reply_to", "subject", "body")
    more = ("condition", "sender_name", "replyTo", "different_reply_to", "list_of_attachments")
    properties, place = dict(settings_of(action, *more, *keys)), replace(place, is_sent=True)
    if flag(properties, "different_reply_to"):
        properties.setdefault("reply_to", properties.get("replyTo"))
    texts = {key: template([place.read(properties.get(key, ""))]) for key in keys}
    if texts["to"].literal == "":
        raise Gap("Its `to` is not set.", Cause.DELETED)
    if is_set(properties.get("sender_name")):
        place.note("The sender's name comes from `settings.email.from`.")
    step = {key: value_of(text) for key, text in texts.items() if text.literal != ""}
    if _CODE.search(texts["body"].text):
        step["html"] = written_text(_as_html(texts["body"]))
        place.note("Its formatting codes became HTML. Codes and line breaks in an inserted value are not converted.")
        del step["body"]
    files = [place.read(table(node).get("value")) for node in sequence(properties.get("list_of_attachments"))]
    if files := [_attachment(file) for file in files if file is not NOTHING and file.literal != ""]:
        step["attachments"] = [value_of(file) for file in files]
    return {"email": step}


def _attachment(file: Code) -> Code:
    match pieces_of(file):
        case [Code() as only] if only.type.single in (FILE, TEXT):
            return only
    return file


def _as_html(body: Code) -> Iterator[str | Code]:
    pieces = pieces_of(body)
    text = "".join(
        html.escape(piece.replace(_VALUE, ""), quote=False) if isinstance(piece, str) else f"{_VALUE}{number}{_VALUE}"
        for number, piece in enumerate(pieces)
    )
    for code, markup in _AS_HTML.items():
        text = re.sub(code, markup, text, flags=re.DOTALL)
    if _CODE.search(text):
        raise Gap(_NO_HTML)
    for number, part in enumerate(text.split(_VALUE)):
        piece = pieces[int(part)] if number % 2 else part
        yield from (piece,) if isinstance(piece, str) else _inserted(piece)


def _inserted(value: Code) -> Iterator[Code]:
    """Yields a value, or the pieces of the two texts that it chooses between. Only the app's own are unescaped."""
    if not (value.before and value.before.type == YES_NO and [each.type for each in value.arguments] == [TEXT] * 2):
        if _CODE.search(value.text):
            raise Gap(_NO_HTML)
        yield value
        return
    for is_first, chosen in zip((True, False), value.arguments, strict=True):
        for piece in filter(None, _as_html(chosen)):
            is_own = isinstance(piece, str) or piece.text.endswith(":unescaped")
            texts = (template([piece]), constant(""))
            either = value.before.apply("formatted as text", TEXT, *(texts if is_first else texts[::-1]))
            yield either.apply("unescaped", TEXT) if is_own else either
