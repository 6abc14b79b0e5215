"""Signing in to the dashboard, by a link or by a full token."""

import secrets

from treadle.app.access import digest_of, list_tokens
from treadle.store import Transaction
from treadle.store.auth.sessions import LINK, SESSION, Sessions

LINK_SECONDS = 3600
SESSION_SECONDS = 14 * 86400


def create_link(tx: Transaction) -> str:
    """Returns what to put after the dashboard's address, for a link that signs in once."""
    return f"/sign-in?key={_add(tx, LINK, None, LINK_SECONDS)}"


def is_link(tx: Transaction, secret: str) -> bool:
    return Sessions(tx).is_open(digest_of(secret), LINK)


def use_link(tx: Transaction, secret: str) -> str | None:
    """Ends a link and returns a new session's secret, or None if the link had already ended."""
    return _add(tx, SESSION, None, SESSION_SECONDS) if end_link(tx, secret) else None


def end_link(tx: Transaction, secret: str) -> bool:
    """Returns True if the link was still open."""
    return Sessions(tx).take(digest_of(secret), LINK)


def use_token(tx: Transaction, secret: str) -> str | None:
    """Returns a new session's secret, or None if this is not a full token."""
    return _add(tx, SESSION, digest_of(secret), SESSION_SECONDS) if is_full_token(tx, secret) else None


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
