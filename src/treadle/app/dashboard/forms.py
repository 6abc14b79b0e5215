"""What the dashboard keeps between one form and the next."""

from collections.abc import Sequence
from typing import Any

from treadle.app.database import Database
from treadle.app.idempotency import IdempotencyKey
from treadle.app.view import View
from treadle.store.data.selections import Selections


class FormView(View):
    def outcome(self, key: IdempotencyKey) -> list[Any] | None:
        """Returns what came of the form that has used this key, if one has."""
        return key.earlier(self._unit.tx)

    def selection(self, name: str) -> list[str]:
        """Returns the things that `keep_selection` was given, or none if that was too long ago."""
        return Selections(self._unit.tx.journal, self._unit.tx.millis).find(name)


def keep_selection(database: Database, things: Sequence[str]) -> str:
    """Stores the things that a person is asked about. Returns the name to find them by."""
    return database.transact(lambda unit: Selections(unit.tx.journal, unit.tx.millis).add(things))
