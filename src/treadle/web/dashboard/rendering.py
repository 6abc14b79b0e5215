"""The templates, and numbers and times in words."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from treadle.values.words import counted, rate_text, span_text, workload_text

_CODE = re.compile(r"`([^`\n]+)`")


def environment(stamp: str) -> Environment:
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=StrictUndefined,
        auto_reload=False,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.globals["stamp"] = stamp
    templates.filters.update(n=number, counted=counted, units=workload_text)
    templates.filters.update(span=span, rate=rate_text, prose=prose, clip=clip)
    return templates


def number(count: float) -> str:
    return f"{count:,.0f}"


def span(seconds: float) -> str:
    return span_text(seconds, " ") if seconds > 0 else f"{seconds * 1000:.0f} ms"


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def prose(message: str) -> Markup:
    """Returns one of Treadle's messages, with what it has in backticks set as code."""
    pieces = _CODE.split(message)
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if place % 2 else escape(piece) for place, piece in enumerate(pieces)
    )
