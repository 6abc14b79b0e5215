"""The name that the Idempotency-Keys of a workflow or a type are hashed with, which must outlast a rename."""

import secrets
from collections.abc import Mapping

import orjson

from treadle.store.transaction import Transaction


def type_target(name: str) -> str:
    return f"#{name}"  # no workflow has this name


class KeyScopes:
    def __init__(self, tx: Transaction) -> None:
        self._journal = tx.journal

    def all(self) -> dict[str, str]:
        """Returns the scope of each target that is not its own."""
        return dict(orjson.loads(self._journal.value("SELECT key_scopes FROM treadle_state") or "{}"))

    def follow(self, workflows: Mapping[str, str], types: Mapping[str, str]) -> None:
        """Passes scopes on to new names. An old name gets a fresh one, for whatever has that name next."""
        scopes, names = self.all(), {**workflows, **{type_target(old): type_target(new) for old, new in types.items()}}
        passed = {new: scopes.get(old, old) for old, new in names.items()}
        scopes |= {old: secrets.token_hex(8) for old in names} | passed
        self._journal.execute("UPDATE treadle_state SET key_scopes = ?", orjson.dumps(scopes).decode())
