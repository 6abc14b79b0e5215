"""Makes a request that is sent again under the same Idempotency-Key one job."""

import hashlib
from dataclasses import dataclass

import orjson

from treadle.errors import TreadleError
from treadle.store import Transaction
from treadle.values.convert import to_json
from treadle.values.types import Value

_NAME = "#idempotency key"  # in `tx.once`, where no workflow can have this name


class KeyReused(TreadleError):
    pass


@dataclass(frozen=True, slots=True)
class Key:
    """Kept twice: alone, and with what was asked under it."""

    alone: str
    with_request: str

    @classmethod
    def of(cls, key: str, who: str, workflow: str, request: Value) -> "Key":
        """`who` is the token's name, or "" without one."""
        scope = [key, who, workflow]
        return cls(_digest(scope), _digest([*scope, to_json(request)]))

    def earlier(self, tx: Transaction) -> tuple[int, int] | None:
        """The job and the run that it has started."""
        if tx.once.find(_NAME, self.alone) is None:
            return None
        if (earlier := tx.once.find(_NAME, self.with_request)) is None:
            raise KeyReused("This Idempotency-Key was sent before with other values. Give each call its own key.")
        return earlier

    def claim(self, tx: Transaction, job: int, run: int) -> None:
        tx.once.claim(_NAME, self.alone, job, run)
        tx.once.claim(_NAME, self.with_request, job, run)


def _digest(data: Value) -> str:
    return hashlib.sha256(orjson.dumps(data, option=orjson.OPT_SORT_KEYS)).hexdigest()
