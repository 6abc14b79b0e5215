"""What a server keeps: its tokens, by their hashes, and what it has settled on for this database."""

from dataclasses import astuple, dataclass

import orjson

from treadle.store.transaction import Transaction


@dataclass(frozen=True, slots=True)
class TokenLimits:
    """All that a limited token may reach."""

    workflows: tuple[str, ...] = ()
    types: tuple[str, ...] = ()
    metrics: bool = False
    as_user: bool = False  # it may say who `current user` is, wherever it reaches


@dataclass(frozen=True, slots=True)
class Token:
    name: str
    digest: str
    created: int
    limits: TokenLimits | None  # None for a full token
    id: str  # what its jobs and Idempotency-Keys are stored under; a later token may have its name

    def may_start(self, workflow: str) -> bool:
        return self.limits is None or workflow in self.limits.workflows

    @property
    def may_name_user(self) -> bool:
        return self.limits is None or self.limits.as_user

    def may_reach(self, type_name: str) -> bool:
        return self.limits is None or type_name in self.limits.types


class Tokens:
    def __init__(self, tx: Transaction) -> None:
        self._journal = tx.journal

    def all(self) -> list[Token]:
        rows = self._journal.query("SELECT name, digest, created, limits, id FROM treadle_token ORDER BY created, name")
        return [Token(name, digest, created, _limits(limits), id_) for name, digest, created, limits, id_ in rows]

    def add(self, token: Token) -> None:
        limits = token.limits and orjson.dumps(token.limits).decode()
        sql = "INSERT INTO treadle_token (name, digest, created, limits, id) VALUES (?, ?, ?, ?, ?)"
        self._journal.execute(sql, token.name, token.digest, token.created, limits, token.id)

    def set_limits(self, name: str, limits: TokenLimits) -> None:
        self._journal.execute("UPDATE treadle_token SET limits = ? WHERE name = ?", orjson.dumps(limits).decode(), name)

    def remove(self, name: str) -> None:
        """Revokes a token. The record of that keeps a restore from bringing it back."""
        self._journal.execute("INSERT INTO treadle_revocation SELECT digest FROM treadle_token WHERE name = ?", name)
        self._journal.execute("DELETE FROM treadle_token WHERE name = ?", name)


@dataclass(frozen=True, slots=True)
class Site:
    prefix: str  # "" for the live site
    key: str  # random; it signs the addresses that the server hands out
    url: str | None = None  # where it was last served, without the prefix


class Sites:
    """The table of the one site that a database has, from when it is first served."""

    def __init__(self, tx: Transaction) -> None:
        self._journal = tx.journal

    def find(self) -> Site | None:
        row = self._journal.one("SELECT prefix, key, url FROM treadle_site")
        return Site(*row) if row else None

    def save(self, site: Site) -> None:
        self._journal.execute("DELETE FROM treadle_site")
        self._journal.execute("INSERT INTO treadle_site (prefix, key, url) VALUES (?, ?, ?)", *astuple(site))


def _limits(text: str | None) -> TokenLimits | None:
    if text is None:
        return None
    stored = orjson.loads(text)
    return TokenLimits(
        tuple(stored["workflows"]), tuple(stored["types"]), stored["metrics"], stored.get("as_user", False)
    )
