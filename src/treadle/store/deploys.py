"""Every app that has been current, with where and when it was last loaded, and what the next load must do to data."""

import json
import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass
from typing import Any

from treadle.store.table import insert
from treadle.store.transaction import Transaction, system_clock

_SELECT = "SELECT app, folder, functions, loaded FROM treadle_deploy"
_SAVE = insert("treadle_deploy", ["app", "folder", "functions", "loaded"], replacing=["app"])

_SAVE_RENAMED = insert("treadle_renamed", ["app", "renames"], replacing=["app"])
_SAVE_FINGERPRINT = insert("treadle_fingerprint", ["app", "fingerprint"], replacing=["app"])


@dataclass(frozen=True, slots=True)
class Deploy:
    app: str  # its digest
    folder: str | None  # host:path; None for the app that 0.1.0 left current, since that kept no record
    functions: str | None  # the digest of its Python functions' signatures
    loaded: int


@dataclass(frozen=True, slots=True)
class Rename:
    type: str  # or an option set, a shape, a workflow, a service or a constant
    field: str | None  # or an option, an attribute or a parameter; None where that itself is renamed
    new: str
    keeps_text: bool = False  # text that cannot follow it is right as it is


class Deploys:
    def __init__(self, tx: Transaction) -> None:
        self._tx, self._journal = tx, tx.journal

    def now(self) -> int:
        """Returns the database's real time. Deploys are compared with processes, which no virtual clock moves."""
        return int(self._journal.value(f"SELECT {self._journal.dialect.now}") or system_clock())

    def find(self, app: str | None) -> Deploy | None:
        row = self._journal.one(f"{_SELECT} WHERE app = ?", app)
        return Deploy(*row) if row else None

    def last(self) -> Deploy | None:
        """Returns the deploy of the current app."""
        return self.find(self._tx.state.app)

    def all(self) -> list[Deploy]:
        return [Deploy(*row) for row in self._journal.query(_SELECT)]

    def save(self, deploys: Iterable[Deploy]) -> None:
        for deploy in deploys:
            self._journal.execute(_SAVE, *astuple(deploy))

    def renames(self) -> list[Rename]:
        return [Rename(*each) for each in json.loads(self._journal.value("SELECT renames FROM treadle_state") or "[]")]

    def set_renames(self, renames: Iterable[Rename]) -> None:
        self._journal.execute("UPDATE treadle_state SET renames = ?", json.dumps(list(map(astuple, renames))))

    def note_rename(self, rename: Rename) -> None:
        """Stores a rename for the next load, in place of any other of the same type or field."""
        others = [each for each in self.renames() if (each.type, each.field) != (rename.type, rename.field)]
        self.set_renames([*others, rename])

    def note_data_changes(self, app: str | None, changes: Iterable[Sequence[str | None]] = ()) -> None:
        """Stores the changes to data that go with an app, for whichever process loads it. None forgets them."""
        self._journal.execute("UPDATE treadle_state SET data_changes = ?", app and json.dumps({app: list(changes)}))

    def data_changes(self, app: str) -> list[list[Any]] | None:
        noted: dict[str, list[list[Any]]] = json.loads(
            self._journal.value("SELECT data_changes FROM treadle_state") or "{}"
        )
        return noted.get(app)

    def renamed(self) -> dict[str, list[list[Any]]]:
        """Returns, for each earlier app, the renames that have been made since it was current, if any."""
        rows = self._journal.query("SELECT app, renames FROM treadle_renamed")
        return {app: json.loads(renames) for app, renames in rows}

    def renamed_since(self, app: str, redefined: float = math.inf) -> list[list[Any]]:
        """Takes the app with the meaning that it had after the redefinition at that time, or else with its last."""
        found = self._renamed_of(app)
        return found.get(min((time for time in found if time > redefined), default=math.inf), [])

    def last_redefined(self, app: str) -> int | None:
        """Returns when an app last became current again with other meanings for its names, as by a swap."""
        return max((int(time) for time in self._renamed_of(app) if time != math.inf), default=None)

    def redefine(self, app: str, renames: Sequence[Sequence[str | None]]) -> None:
        """Keeps the renames since an app's earlier meaning apart. `renamed` has them as those of another app."""
        time = self._tx.state.redefined = max(self.now(), (self._tx.state.redefined or 0) + 1)
        self.set_renamed_since(f"{app} {time}", renames)

    def _renamed_of(self, app: str) -> dict[float, list[list[Any]]]:
        """Returns the renames since each meaning of an app, by the time at which the next one began."""
        rows = self._journal.query("SELECT app, renames FROM treadle_renamed WHERE app LIKE ?", f"{app}%")
        return {float(key.partition(" ")[2] or math.inf): json.loads(renames) for key, renames in rows}

    def set_renamed_since(self, app: str, renames: Sequence[Sequence[str | None]]) -> None:
        if renames:
            self._journal.execute(_SAVE_RENAMED, app, json.dumps(renames))
        else:
            self._journal.execute("DELETE FROM treadle_renamed WHERE app = ?", app)

    def fingerprints(self) -> dict[str, str]:
        return dict(self._journal.query("SELECT app, fingerprint FROM treadle_fingerprint ORDER BY app"))

    def save_fingerprints(self, fingerprints: Mapping[str, str]) -> None:
        for each in fingerprints.items():
            self._journal.execute(_SAVE_FINGERPRINT, *each)

    def lacks_renames(self) -> bool:
        """Returns whether the current app came with a backup, and nothing is known of what followed it."""
        return bool(self._journal.value("SELECT lacks_renames FROM treadle_state"))

    def set_lacks_renames(self, *, lacks: bool) -> None:
        self._journal.execute("UPDATE treadle_state SET lacks_renames = ?", lacks)

    def forget(self, app: str) -> None:
        self._journal.execute("DELETE FROM treadle_deploy WHERE app = ?", app)
