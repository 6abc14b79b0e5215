"""What differs between two apps, for a person who is about to deploy one."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from treadle.definition.model import Definition
from treadle.engine.admin.reports import Report

# Only their names are shown, since their values may be secret.
_SECTIONS = {
    "options": "option set",
    "shapes": "shape",
    "constants": "constant",
    "services": "service",
    "settings": "setting",
}


@dataclass(frozen=True, slots=True)
class Change(Report):
    kind: str
    name: str
    change: str  # added, removed or changed
    before: str | None  # for the kinds that can be said in a few words
    after: str | None

    def __str__(self) -> str:
        values = " -> ".join(value for value in (self.before, self.after) if value)
        return f"{self.change} {self.kind} {self.name}{f': {values}' if values else ''}"


@dataclass(frozen=True, slots=True)
class _Part:
    content: Any
    summary: str | None = None


def changes_between(old: Definition, new: Definition) -> list[Change]:
    before, after = dict(_parts(old)), dict(_parts(new))
    changes = []
    for kind, name in sorted(before | after):
        was, now = before.get((kind, name)), after.get((kind, name))
        if was != now:
            change = "added" if was is None else "removed" if now is None else "changed"
            changes.append(Change(kind, name, change, was.summary if was else None, now.summary if now else None))
    return changes


def _parts(app: Definition) -> Iterator[tuple[tuple[str, str], _Part]]:
    for name, workflow in app.workflows.items():
        yield ("workflow", name), _Part(workflow.version)
        if workflow.cron:
            yield ("cron", name), _Part(None, f"{workflow.cron.line} ({workflow.zone.key})")
    for name, endpoint in app.endpoints.items():
        signed = ", signed" * bool(endpoint.signature) + ", with a key" * bool(endpoint.key)
        yield ("endpoint", name), _Part(endpoint, f"{'public' if endpoint.public else 'token'}{signed}")
    for name in app.api.types:
        yield ("Data API type", name), _Part(None)
    for name, thing_type in app.schema.types.items():
        yield ("type", name), _Part(None)
        for field in thing_type.declared.values():
            flags = ", unique" if field.unique else ", index" if field.index else ""
            yield ("field", f"{name}'s {field.name}"), _Part(field.default, f"{field.type}{flags}")
    for section, kind in _SECTIONS.items():
        entries = app.source.get(section) or {}
        for name, content in entries.get("$map", entries.items()):
            yield (kind, name), _Part(content)
