"""What the dashboard keeps between one form and the next."""

from typing import Any

from treadle.app.idempotency import IdempotencyKey
from treadle.app.view import View


class FormView(View):
    def outcome(self, key: IdempotencyKey) -> list[Any] | None:
        """Returns what came of the form that has used this key, if one has."""
        return key.earlier(self._unit.tx)
