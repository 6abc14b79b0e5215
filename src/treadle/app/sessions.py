"""Signing in to the dashboard, by a link or by a full token."""

import secrets

from treadle.app.access import digest_of, list_tokens
from treadle.app.database import Database
from treadle.app.engine import Engine
from treadle.app.view import View
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store import Transaction
from treadle.store.auth.sessions import LINK, SESSION, Sessions

LINK_SECONDS = 3600
SESSION_SECONDS = 14 * 86400


class SessionView(View):
    """Checks secrets without the write lock, which a stranger must not be able to take."""

    def is_link(self, secret: str) -> bool:
        return Sessions(self._unit.tx).is_open(digest_of(secret), LINK)

    def is_signed_in(self, session: str) -> bool:
        return Sessions(self._unit.tx).is_open(digest_of(session), SESSION)

    def is_full_token(self, secret: str) -> bool:
        digest = digest_of(secret)
        return any(token.digest == digest and token.limits is None for token in list_tokens(self._unit.tx))


def create_link(tx: Transaction) -> str:
    """Returns what to put after the dashboard's address, for a link that signs in once."""
    return f"/sign-in?key={_add(tx, LINK, None, LINK_SECONDS)}"


def sign_in_path(app: Engine) -> str:
    """As `create_link`, in a transaction of its own."""
    return app.database.transact(lambda unit: create_link(unit.tx))


def sign_in(database: Database, secret: str, *, by_link: bool) -> str | None:
    """Returns a new session's secret, or None unless this is an open link, which it ends, or a full token."""

    def start(unit: UnitOfWork) -> str | None:
        tx, digest = unit.tx, digest_of(secret)
        is_valid = Sessions(tx).take(digest, LINK) if by_link else SessionView(unit).is_full_token(secret)
        return _add(tx, SESSION, None if by_link else digest, SESSION_SECONDS) if is_valid else None

    with database.view(SessionView) as view:
        may_sign_in = view.is_link(secret) if by_link else view.is_full_token(secret)
    return database.transact(start) if may_sign_in else None


def end_link(database: Database, secret: str) -> None:
    with database.view(SessionView) as view:
        is_open = view.is_link(secret)
    if is_open:
        database.transact(lambda unit: Sessions(unit.tx).take(digest_of(secret), LINK))


def sign_out(database: Database, session: str, *, everywhere: bool) -> None:
    digest = digest_of(session)
    database.transact(lambda unit: Sessions(unit.tx).clear() if everywhere else Sessions(unit.tx).remove(digest))


def _add(tx: Transaction, kind: str, token: str | None, seconds: int) -> str:
    secret = secrets.token_urlsafe(24)
    Sessions(tx).add(digest_of(secret), kind, token, tx.millis + seconds * 1000)
    return secret
