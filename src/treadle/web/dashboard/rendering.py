"""The templates and the static files, and numbers and times in words."""

import hashlib
import re
from collections.abc import Mapping
from datetime import datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined, pass_context
from jinja2.runtime import Context
from markupsafe import Markup, escape

from treadle.values.words import counted, rate_text, span_text, workload_text
from treadle.web.dashboard.advice import for_pages

_CODE = re.compile(r"`([^`\n]+)`")
_DEADLINE = re.compile(r"(, (?:at|until) )(\d{4}-[\d-]+T[\d:.]+Z)$")
_CLASH = re.compile(r"'s `[^`\n]+` is unique, and (\S+) already has")


def static_files(folder: Path) -> dict[str, bytes]:
    return {path.name: path.read_bytes() for path in sorted(folder.glob("[!.]*"))}


def stamp_of(files: Mapping[str, bytes]) -> str:
    """Returns what goes into the addresses of static files, so that browsers can keep them."""
    return hashlib.sha256(b"".join(files.values())).hexdigest()[:10]


def number(count: float) -> str:
    return f"{count:,.0f}"


def span(seconds: float) -> str:
    return span_text(seconds, " ") if seconds > 0 else f"{seconds * 1000:.0f} ms"


def clip(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


@pass_context
def prose(page: Context, message: str, most: int = 100_000) -> Markup:
    """Returns one of Treadle's messages for a page, cut at `most` characters, with backticks set as code."""
    pieces = _CODE.split(message := clip(for_pages(message[: most + 1000]), most))
    html = Markup().join(
        Markup("<code>{}</code>").format(piece) if place % 2 else escape(piece) for place, piece in enumerate(pieces)
    )
    if clash := _CLASH.search(message):  # the thing that has a unique value is given by id, and shown by name
        before = message[: clash.start()]
        if types := [name for name in page["ctx"].definition.schema.types if before.endswith(name)]:
            link = page["show"].thing(max(types, key=len), clash[1])
            return html.replace(escape(f"and {clash[1]} already has"), Markup("and {} already has").format(link))
    return html


@pass_context
def awaited(page: Context, reason: str, most: int = 2000) -> Markup:
    """Returns a run's `waiting_for`, with its deadline in the app's zone."""
    if not (deadline := _DEADLINE.search(reason)):
        return prose(page, reason, most)
    show, date = page["show"], datetime.fromisoformat(deadline[2])
    words = prose(page, reason[: deadline.start()], most)
    return Markup("{}{}{} ({})").format(words, deadline[1], show.date(date), show.ago(date))


FILES = static_files(Path(__file__).with_name("static"))
LOADER = FileSystemLoader(Path(__file__).with_name("templates"))
TEMPLATES = Environment(
    loader=LOADER,
    autoescape=True,
    undefined=StrictUndefined,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals["stamp"] = stamp_of(FILES)
TEMPLATES.filters.update(n=number, counted=counted, units=workload_text)
TEMPLATES.filters.update(span=span, rate=rate_text, prose=prose, awaited=awaited, clip=clip)
