"""Who is signed in to the dashboard, and the links that sign in. Only the hashes of their secrets are kept."""

from treadle.store.transaction import Transaction

LINK, SESSION = "link", "session"


class SessionTable:
    def __init__(self, tx: Transaction) -> None:
        self._journal, self._now = tx.journal, tx.millis

    def add(self, digest: str, kind: str, token: str | None, expires: int) -> None:
        """Stores a session or a link. `token` is the digest of the one that it was signed in with."""
        self._journal.execute("DELETE FROM treadle_session WHERE expires <= ?", self._now)
        self._journal.execute("INSERT INTO treadle_session VALUES (?, ?, ?, ?)", digest, kind, token, expires)

    def is_open(self, digest: str, kind: str) -> bool:
        """Returns whether it is valid: it has not expired, and its token has not been revoked."""
        sql = (
            "SELECT 1 FROM treadle_session WHERE digest = ? AND kind = ? AND expires > ? "
            "AND (token IS NULL OR token IN (SELECT digest FROM treadle_token))"
        )
        return bool(self._journal.value(sql, digest, kind, self._now))

    def take(self, digest: str, kind: str) -> bool:
        """Removes one that is open, and returns True. Of two transactions that try at once, only one does."""
        self._journal.locks.acquire("treadle_session")
        if is_open := self.is_open(digest, kind):
            self.remove(digest)
        return is_open

    def remove(self, digest: str) -> None:
        self._journal.execute("DELETE FROM treadle_session WHERE digest = ?", digest)

    def clear(self) -> None:
        self._journal.execute("DELETE FROM treadle_session")
