"""What a database knows of revoked tokens, which a restore carries over to the data that replaces it."""

from dataclasses import dataclass

import orjson

from treadle.store.tokens import Tokens
from treadle.store.transaction import Transaction

_LAST_WITHOUT_RECORDS = "0003"


@dataclass(frozen=True, slots=True)
class Revocations:
    digests: frozenset[str]
    # If it was upgraded from 0.1.0, the digests of the tokens that it had then. It had revoked any other of that time.
    upgraded_tokens: list[str] | None


def read_revocations(tx: Transaction) -> Revocations:
    upgraded = tx.journal.value("SELECT upgraded_tokens FROM treadle_state")
    digests = frozenset(digest for (digest,) in tx.journal.all("SELECT digest FROM treadle_revocation"))
    return Revocations(digests, upgraded and orjson.loads(upgraded))


def keep_revocations(tx: Transaction, known: Revocations, revision: str, *, replaces_data: bool) -> list[str]:
    """Revokes the same tokens in a backup of this revision, once it is restored. Returns their names."""
    tokens, revoked, is_old = Tokens(tx), set(known.digests), revision <= _LAST_WITHOUT_RECORDS
    if is_old and replaces_data and known.upgraded_tokens is not None:
        revoked |= {token.digest for token in tokens.all()}.difference(known.upgraded_tokens)
    names = [token.name for token in tokens.all() if token.digest in revoked]
    for name in names:
        tokens.remove(name)
    for digest in known.digests:
        tx.journal.all("INSERT INTO treadle_revocation VALUES (?) ON CONFLICT DO NOTHING", digest)
    if is_old or known.upgraded_tokens is not None:  # an old backup's own list lacks the tokens that were made after it
        upgraded = None if known.upgraded_tokens is None else orjson.dumps(known.upgraded_tokens).decode()
        tx.journal.all("UPDATE treadle_state SET upgraded_tokens = ?", upgraded)
    return names
