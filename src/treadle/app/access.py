"""Who may call a server, and which site a database belongs to."""

import hashlib
import re
import secrets
from collections.abc import Sequence
from dataclasses import replace

from treadle.definition.model import Definition
from treadle.errors import TreadleError, suggest
from treadle.store import Transaction
from treadle.store.auth.tokens import Limits, Site, Sites, Token, Tokens
from treadle.store.records import Job

LONGEST_NAME = 100

_PREFIX = re.compile(r"/version-(?!live$)[a-z0-9_-]{1,50}")


def digest_of(secret: str) -> str:
    """A token is 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def limits_for(definition: Definition, workflows: Sequence[str], types: Sequence[str], *, metrics: bool) -> Limits:
    for name in workflows:
        if name not in definition.endpoints:
            raise TreadleError(f"The app has no workflow `{name}` with `expose`. {suggest(name, definition.endpoints)}")
    for name in types:
        if name not in definition.api.types:
            raise TreadleError(f"`settings.data_api` has no type `{name}`. {suggest(name, definition.api.types)}")
    return Limits(tuple(dict.fromkeys(workflows)), tuple(dict.fromkeys(types)), metrics)


def create_token(tx: Transaction, name: str, limits: Limits | None = None) -> str:
    """Returns the token itself, which is not kept."""
    if not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME:
        raise TreadleError(f"A token's name is 1 to {LONGEST_NAME} characters on one line. Choose another.")
    if any(token.name == name for token in list_tokens(tx)):
        raise TreadleError(f"There already is a token `{name}`. Revoke that first, or choose another name.")
    secret = f"treadle_{secrets.token_hex(24)}"
    Tokens(tx).add(Token(name, digest_of(secret), tx.millis, limits, secrets.token_hex(8)))
    return secret


def list_tokens(tx: Transaction) -> list[Token]:
    return Tokens(tx).all()


def revoke_token(tx: Transaction, name: str) -> None:
    if name not in (names := [token.name for token in list_tokens(tx)]):
        raise TreadleError(f"There is no token `{name}`. {suggest(name, names)}")
    Tokens(tx).remove(name)


def may_reach_job(token: Token | None, job: Job) -> bool:
    """Returns whether a caller may know of a job.

    A full token reaches every job, a limited one those that it started, and no token those that no token started.
    """
    started_by = job.ancestors[-1].token
    return started_by is None if token is None else token.limits is None or started_by == token.id


def check_prefix(prefix: str) -> None:
    if prefix and not _PREFIX.fullmatch(prefix):
        raise TreadleError(f"`{prefix}` is not a prefix. Write /version-test, or leave it out for the live site.")


def claim_site(tx: Transaction, prefix: str, *, switch: bool = False) -> None:
    """Test calls must never reach live data, so a database keeps to the prefix that it was first served under."""
    check_prefix(prefix)
    site = Sites(tx).find()
    if site and site.prefix != prefix and not switch:
        raise TreadleError(
            f"This database is served as {_site_name(site.prefix)}, so it cannot also be {_site_name(prefix)}. "
            "Give that one a folder or a TREADLE_DATABASE_URL of its own. To move this database over, add --switch."
        )
    if site is None or site.prefix != prefix:
        Sites(tx).save(Site(prefix, secrets.token_hex(32)))


def note_address(tx: Transaction, url: str) -> None:
    """Stores where the site is being served, for `treadle sign-in`."""
    if site := Sites(tx).find():
        Sites(tx).save(replace(site, url=url))


def _site_name(prefix: str) -> str:
    return prefix or "the live site"
