"""Who may call a server or open its dashboard: tokens, sign-in links and sessions. Also which site a database is."""

import hashlib
import re
import secrets
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from treadle.app.database import Database
from treadle.app.view import View
from treadle.definition.model import Definition
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError, suggest
from treadle.store import Transaction
from treadle.store.auth.key_scopes import KeyScopes
from treadle.store.auth.sessions import LINK, SESSION, SessionTable
from treadle.store.auth.tokens import Site, Sites, Token, TokenLimits, Tokens
from treadle.store.records import Job

Result = TypeVar("Result")

LONGEST_NAME = 100
LINK_SECONDS = 3600
SESSION_SECONDS = 14 * 86400

_DEFAULT_URL = "http://127.0.0.1:8000"
_PREFIX = re.compile(r"/version-(?!live$)[a-z0-9_-]{1,50}")


class AuthView(View):
    """Checks secrets without the write lock, which a stranger must not be able to take."""

    def site(self) -> Site | None:
        return Sites(self._unit.tx).find()

    def tokens(self) -> list[Token]:
        return Tokens(self._unit.tx).all()

    def key_scopes(self) -> dict[str, str]:
        return KeyScopes(self._unit.tx).all()

    def is_link(self, secret: str) -> bool:
        return SessionTable(self._unit.tx).is_open(digest_of(secret), LINK)

    def is_signed_in(self, session: str) -> bool:
        return SessionTable(self._unit.tx).is_open(digest_of(session), SESSION)

    def is_full_token(self, secret: str) -> bool:
        digest = digest_of(secret)
        return any(token.digest == digest and token.limits is None for token in self.tokens())


class Auth:
    """Changes an app's tokens, site and sessions, each in a transaction of its own."""

    def __init__(self, database: Database) -> None:
        self._database = database

    def tokens(self) -> list[Token]:
        with self._database.view(AuthView) as view:
            return view.tokens()

    def create_token(self, name: str, limits: TokenLimits | None = None) -> str:
        """Returns the token itself, which is not kept."""
        secret = f"treadle_{secrets.token_hex(24)}"

        def create(tx: Transaction) -> None:
            if not name.strip() or not name.isprintable() or len(name) > LONGEST_NAME:
                raise TreadleError(f"A token's name is 1 to {LONGEST_NAME} characters on one line. Choose another.")
            if any(token.name == name for token in Tokens(tx).all()):
                raise TreadleError(f"There already is a token `{name}`. Revoke that first, or choose another name.")
            Tokens(tx).add(Token(name, digest_of(secret), tx.millis, limits, secrets.token_hex(8)))

        self._change(create)
        return secret

    def revoke_token(self, name: str) -> None:
        def revoke(tx: Transaction) -> None:
            if name not in (names := [token.name for token in Tokens(tx).all()]):
                raise TreadleError(f"There is no token `{name}`. {suggest(name, names)}")
            Tokens(tx).remove(name)

        self._change(revoke)

    def claim_site(self, prefix: str, *, switch: bool = False) -> None:
        """Loads the app, and ties the database to its first prefix, since test calls must never reach live data."""

        def claim(tx: Transaction) -> None:
            site = Sites(tx).find()
            if site and site.prefix != prefix and not switch:
                served, wanted = (each or "the live site" for each in (site.prefix, prefix))
                raise TreadleError(
                    f"This database is served as {served}, so it cannot also be {wanted}. Give that one a folder or a "
                    "TREADLE_DATABASE_URL of its own. To move this database over, add --switch."
                )
            if site is None or site.prefix != prefix:
                Sites(tx).save(Site(prefix, secrets.token_hex(32)))

        if prefix and not _PREFIX.fullmatch(prefix):
            raise TreadleError(f"`{prefix}` is not a prefix. Write /version-test, or leave it out for the live site.")
        self._database.usable()  # an app that is broken or refused claims nothing
        self._change(claim)  # first, so that a test site's app is not loaded into the live database
        self._database.load()

    def note_address(self, url: str) -> None:
        """Stores where the site is being served, for `sign_in_link`."""

        def note(tx: Transaction) -> None:
            if site := Sites(tx).find():
                Sites(tx).save(replace(site, url=url))

        self._change(note)

    def sign_in_link(self, url: str | None) -> str:
        """Returns a link that signs in once, to the dashboard at `url` or else where it was last served."""

        def link(tx: Transaction) -> str:
            site = Sites(tx).find() or Site("", "")
            address = (url or site.url or _DEFAULT_URL).rstrip("/").removesuffix(site.prefix)
            return address + site.prefix + _add_link(tx)

        return self._change(link)

    def sign_in_path(self) -> str:
        """Returns what to put after the dashboard's address, for a link that signs in once."""
        return self._change(_add_link)

    def sign_in(self, secret: str, *, by_link: bool) -> str | None:
        """Returns a new session's secret, or None unless this is an open link, which it ends, or a full token."""

        def start(unit: UnitOfWork) -> str | None:
            tx, digest = unit.tx, digest_of(secret)
            is_valid = SessionTable(tx).take(digest, LINK) if by_link else AuthView(unit).is_full_token(secret)
            return _add(tx, SESSION, None if by_link else digest, SESSION_SECONDS) if is_valid else None

        with self._database.view(AuthView) as view:
            may_sign_in = view.is_link(secret) if by_link else view.is_full_token(secret)
        return self._database.transact(start) if may_sign_in else None

    def end_link(self, secret: str) -> None:
        with self._database.view(AuthView) as view:
            is_open = view.is_link(secret)
        if is_open:
            self._database.transact(lambda unit: SessionTable(unit.tx).take(digest_of(secret), LINK))

    def sign_out(self, session: str, *, everywhere: bool) -> None:
        self._database.transact(
            lambda unit: (
                SessionTable(unit.tx).clear() if everywhere else SessionTable(unit.tx).remove(digest_of(session))
            )
        )

    def _change(self, work: Callable[[Transaction], Result]) -> Result:
        """Commits a change to the tokens or the site, one at a time. A broken app does not stop it."""

        def locked(unit: UnitOfWork) -> Result:
            unit.tx.locks.acquire("tokens and site")
            return work(unit.tx)

        return self._database.transact(locked, load=False)


def digest_of(secret: str) -> str:
    """Returns the hash that a secret is stored under. It has 192 random bits, so a slow hash would add nothing."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def limits_for(
    definition: Definition, workflows: Sequence[str], types: Sequence[str], *, metrics: bool, as_user: bool = False
) -> TokenLimits:
    """Returns a token's limits, and refuses a name that the APIs do not serve."""
    for name in workflows:
        if name not in definition.endpoints:
            raise TreadleError(f"The app has no workflow `{name}` with `expose`. {suggest(name, definition.endpoints)}")
    for name in types:
        if name not in definition.api.types:
            raise TreadleError(f"`settings.data_api` has no type `{name}`. {suggest(name, definition.api.types)}")
    return TokenLimits(tuple(dict.fromkeys(workflows)), tuple(dict.fromkeys(types)), metrics, as_user)


def may_reach_job(token: Token | None, job: Job) -> bool:
    """Returns whether a caller may know of a job.

    A full token reaches every job, a limited one those that it started, and no token those that no token started.
    """
    started_by = job.ancestors[-1].token
    return started_by is None if token is None else token.limits is None or started_by == token.id


def _add_link(tx: Transaction) -> str:
    return f"/sign-in?key={_add(tx, LINK, None, LINK_SECONDS)}"


def _add(tx: Transaction, kind: str, token: str | None, seconds: int) -> str:
    secret = secrets.token_urlsafe(24)
    SessionTable(tx).add(digest_of(secret), kind, token, tx.millis + seconds * 1000)
    return secret
