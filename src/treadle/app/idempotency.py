"""Makes a request that is sent again under the same Idempotency-Key, or a form that is sent again, take effect once."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import orjson

from treadle.errors import TreadleError
from treadle.store import Transaction
from treadle.store.queue.idempotency import IdempotencyKeys
from treadle.values.convert import to_json
from treadle.values.types import Value


class KeyReused(TreadleError):
    """A key came again with other values."""


@dataclass(frozen=True, slots=True)
class IdempotencyKey:
    """A caller's key, as two digests: alone, and with what was asked under it."""

    alone: str
    with_request: str

    @classmethod
    def of(cls, key: str, who: str, target: str, request: Value) -> "IdempotencyKey":
        """Returns a request's key. `who` is the token's id, or "" without one. `target` names a workflow or a type."""
        scope = [key, who, target]
        return cls(_digest(scope), _digest([*scope, to_json(request)]))

    def earlier(self, tx: Transaction) -> list[Any] | None:
        """Returns the outcome of the request that has used this key, if one has."""
        keys = IdempotencyKeys(tx.journal)
        outcome: list[Any] | None = keys.find(self.with_request)
        if outcome is None and keys.find(self.alone) is not None:
            raise KeyReused("This Idempotency-Key was sent before with other values. Give each call its own key.")
        return outcome

    def claim(self, tx: Transaction, outcome: Sequence[Any], job: int | None = None) -> None:
        """Stores the request's outcome, as JSON. With `job`, the key lasts as long as that job's history."""
        keys = IdempotencyKeys(tx.journal)
        keys.add(self.alone, [], job, tx.millis)
        keys.add(self.with_request, outcome, job, tx.millis)


def _digest(data: Value) -> str:
    return hashlib.sha256(orjson.dumps(data, option=orjson.OPT_SORT_KEYS)).hexdigest()
