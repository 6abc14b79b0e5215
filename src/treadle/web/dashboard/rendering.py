"""The templates, and numbers and times in words."""

import re
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined
from markupsafe import Markup, escape

from treadle.values.words import counted, workload_text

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
    templates.filters.update(span=span, rate=rate, prose=prose, clip=clip)
    return templates


def number(count: float) -> str:
    return f"{count:,.0f}"


def span(seconds: float) -> str:
    """In its two largest units."""
    if (millis := seconds * 1000) < 999:
        return f"{millis:.2f} ms" if 0 < millis < 1 else f"{millis:.0f} ms"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip()


def rate(per_second: float) -> str:
    for unit, seconds in (("s", 1), ("min", 60)):
        if (count := per_second * seconds) >= 1:
            return f"{count:,.{0 if count >= 10 else 1}f}/{unit}"
    return f"{per_second * 3600:.1f}/h"


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def prose(message: str) -> Markup:
    """One of Treadle's messages, with what it has in backticks set as code."""
    pieces = _CODE.split(message)
    return Markup().join(
        Markup("<code>{}</code>").format(piece) if place % 2 else escape(piece) for place, piece in enumerate(pieces)
    )
