"""What a database knows of revoked tokens, which a restore carries over to the data that replaces it."""

from dataclasses import dataclass

import orjson

from treadle.store.auth.tokens import Site, Sites, Tokens
from treadle.store.transaction import Transaction

_LAST_WITHOUT_RECORDS = "0003"


@dataclass(frozen=True, slots=True)
class Revocations:
    digests: frozenset[str]
    # If it was upgraded from 0.1.0, the digests of the tokens that it had then. It had revoked any other of that time.
    upgraded_tokens: list[str] | None
    site: Site | None  # tells its own backups from those of another database


def read_revocations(tx: Transaction) -> Revocations:
    upgraded = tx.journal.value("SELECT upgraded_tokens FROM treadle_state")
    digests = frozenset(tx.journal.column("SELECT digest FROM treadle_revocation"))
    return Revocations(digests, upgraded and orjson.loads(upgraded), Sites(tx).find())


def keep_revocations(tx: Transaction, known: Revocations, revision: str, *, replaces_data: bool) -> list[str]:
    """Revokes the same tokens in a backup of this revision, once it is restored. Returns their names."""
    tokens, revoked, is_old = Tokens(tx), set(known.digests), revision <= _LAST_WITHOUT_RECORDS
    upgraded = known.upgraded_tokens if _may_be_same_database(known.site, Sites(tx).find()) else None
    if is_old and replaces_data and upgraded is not None:
        revoked |= {token.digest for token in tokens.all()}.difference(upgraded)
    names = [token.name for token in tokens.all() if token.digest in revoked]
    for name in names:
        tokens.remove(name)
    for digest in known.digests:
        tx.journal.execute("INSERT INTO treadle_revocation VALUES (?) ON CONFLICT DO NOTHING", digest)
    if is_old or upgraded is not None:  # an old backup's own list lacks the tokens that were made after it
        stored = None if upgraded is None else orjson.dumps(upgraded).decode()
        tx.journal.execute("UPDATE treadle_state SET upgraded_tokens = ?", stored)
    return names


def _may_be_same_database(replaced: Site | None, restored: Site | None) -> bool:
    """Returns False if the sites show two databases. Once served, one keeps its key until `--switch` moves it."""
    if restored is None:
        return True
    return replaced is not None and (replaced.key == restored.key or replaced.prefix != restored.prefix)
