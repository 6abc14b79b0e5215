"""Signing in to the dashboard, by a link or by a full token."""

import secrets

from treadle.app.access import digest_of, list_tokens
from treadle.store import Transaction
from treadle.store.sessions import LINK, SESSION, Sessions

LINK_SECONDS = 3600
SESSION_SECONDS = 14 * 86400


def create_link(tx: Transaction) -> str:
    """Gives the link's secret."""
    return _add(tx, LINK, None, LINK_SECONDS)


def may_sign_in(tx: Transaction, secret: str) -> bool:
    return is_full_token(tx, secret) or Sessions(tx).is_open(digest_of(secret), LINK)


def sign_in(tx: Transaction, secret: str) -> str:
    """For a secret that may. Gives the session's own."""
    is_link = Sessions(tx).is_open(digest_of(secret), LINK)
    return _add(tx, SESSION, None if is_link else digest_of(secret), SESSION_SECONDS)


def sign_out(tx: Transaction, session: str, *, everywhere: bool) -> None:
    if everywhere:
        Sessions(tx).clear()
    else:
        Sessions(tx).remove(digest_of(session))


def is_signed_in(tx: Transaction, session: str) -> bool:
    return Sessions(tx).is_open(digest_of(session), SESSION)


def is_full_token(tx: Transaction, secret: str) -> bool:
    digest = digest_of(secret)
    return any(token.digest == digest and token.limits is None for token in list_tokens(tx))


def _add(tx: Transaction, kind: str, token: str | None, seconds: int) -> str:
    secret = secrets.token_urlsafe(24)
    Sessions(tx).add(digest_of(secret), kind, token, tx.millis + seconds * 1000)
    return secret
