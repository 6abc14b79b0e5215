"""The app that is current, and every version of a workflow that has been."""

from dataclasses import dataclass
from typing import Any

import orjson

from treadle.store.journal import Journal


@dataclass(frozen=True, slots=True)
class Version:
    source: dict[str, Any]
    outline: dict[str, Any]  # what can be shown and compared even when the source no longer compiles


class Versions:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def app(self) -> dict[str, Any] | None:
        source = self._journal.value("SELECT source FROM treadle_app")
        return None if source is None else dict(orjson.loads(source))

    def set_app(self, source: dict[str, Any]) -> None:
        self._journal.execute("DELETE FROM treadle_app")
        self._journal.execute("INSERT INTO treadle_app (source) VALUES (?)", orjson.dumps(source).decode())

    def add(self, version: str, workflow: str, content: Version) -> None:
        self._journal.execute(
            "INSERT INTO treadle_version (id, workflow, source, outline) VALUES (?, ?, ?, ?) "
            "ON CONFLICT (id) DO UPDATE SET unneeded = FALSE, workflow = excluded.workflow, outline = excluded.outline",
            version,
            workflow,
            orjson.dumps(content.source).decode(),
            orjson.dumps(content.outline).decode(),
        )

    def find(self, version: str) -> Version | None:
        row = self._journal.one("SELECT source, outline FROM treadle_version WHERE id = ?", version)
        return Version(*map(orjson.loads, row)) if row else None

    def in_use(self) -> list[str]:
        """Returns the versions of the waiting and running runs."""
        return self._journal.column(f"SELECT DISTINCT version {self._active()} ORDER BY version")

    def users(self, version: str) -> list[tuple[int, int, int, str]]:
        """Returns the first id, count, job and workflow of the waiting and running runs of a version."""
        sql = f"SELECT id, count, job, workflow {self._active()} AND version = ? ORDER BY last"
        return self._journal.query(sql, version)

    def has_workflow(self, name: str) -> bool:
        return bool(self._journal.value("SELECT 1 FROM treadle_version WHERE workflow = ? LIMIT 1", name))

    def _active(self) -> str:
        return f"FROM {self._journal.source('treadle_queue')} WHERE state IN ('waiting', 'running')"
