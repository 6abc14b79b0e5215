"""One request, and who is behind it."""

import hashlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from urllib.parse import quote

from starlette.requests import Request

from treadle.app.api.view import ApiView
from treadle.app.idempotency import IdempotencyKey
from treadle.app.model import Site, Token
from treadle.definition.model import Definition, Endpoint
from treadle.values.types import Value
from treadle.web.api import bodies
from treadle.web.api.replies import Unauthorized, invalid
from treadle.web.backend import Backend, Current

T = TypeVar("T")

API = "/api/1.1"
LONGEST_KEY = 255
USER_HEADER = "Treadle-User"


@dataclass
class RequestContext:
    """What a handler is given: the request, the caller's token and the current app."""

    request: Request
    headers: dict[str, str]  # names are in lower case
    backend: Backend
    current: Current
    token: Token | None = None
    has_bad_token: bool = False
    checked: Endpoint | None = None  # whose signature or key the request has
    _body: bytes | None = None

    @property
    def definition(self) -> Definition:
        return self.current.definition

    @property
    def root(self) -> str:
        """The path of the APIs, as the caller sees it."""
        return f"{quote(self.request.scope.get('root_path', ''))}{self.backend.prefix}{API}"

    @property
    def media_type(self) -> str:
        return self.headers.get("content-type", "").partition(";")[0].strip().lower()

    @cached_property
    def query(self) -> dict[str, bodies.Typed]:
        return bodies.parse_query(self.request.scope["query_string"])

    def read(self, work: Callable[[ApiView], T]) -> Awaitable[T]:
        return self.backend.read(self.current, work)

    def option(self, name: str) -> str | None:
        """Returns a value in the address, or None if it is not there, or empty."""
        return (self.query[name].one(name) or None) if name in self.query else None

    def count(self, name: str, default: int) -> int:
        text = self.option(name)
        if text is not None and not (text.isascii() and text.isdigit() and len(text) <= 18):
            raise invalid(f"`{name}` must be a whole number from 0 up.")
        return default if text is None else int(text)

    def flag(self, name: str) -> bool:
        return bodies.flag(self.option(name), name)

    async def body(self, most: int | None = None) -> bytes:
        """Returns the body. `most` is a limit in place of the app's."""
        if self._body is None:
            self._body = await bodies.receive(self.request, self.headers, most or self.definition.api.max_body)
        return self._body

    async def fields(self) -> dict[str, Value]:
        """Returns the body's fields, whether it is JSON or a form."""
        return await bodies.parse_fields(await self.body(), self.media_type, self.request)

    def require_token(self) -> Token:
        if self.token:
            return self.token
        if self.has_bad_token:
            raise Unauthorized("INVALID_TOKEN", "Invalid or expired token")
        raise Unauthorized("NO_TOKEN", "You must authenticate to call this method")

    def has_token_for(self, workflow: str) -> bool:
        """Returns whether the caller may be told why a run failed, and the fields of the things that it returns."""
        return self.token is not None and self.token.may_start(workflow)

    def user(self) -> str | None:
        """Returns the id or email that the request gives for `current user`, or refuses a caller who may give none."""
        if not (who := self.headers.get(USER_HEADER.lower(), "").strip(" \t")):
            return None
        if not self.require_token().may_name_user:
            raise not_permitted(f"send {USER_HEADER}. Make one with --as-user")
        return bodies.decode(who.encode("latin-1"))

    def idempotency_key(self, target: str, request: Value) -> IdempotencyKey | None:
        if not (key := self.headers.get("idempotency-key")):
            return None
        if len(key) > LONGEST_KEY:
            raise invalid(f"An Idempotency-Key has at most {LONGEST_KEY} characters. Send a shorter one.")
        if user := self.user():
            request = [request, USER_HEADER, user]
        scope = self.current.key_scopes.get(target, target)
        return IdempotencyKey.of(key, self.token.id if self.token else "", scope, request)

    def progress_path(self, job: int) -> str:
        return f"{self.root}/progress/{ticket(self.current.site, job)}"

    def link(self, job: int | None) -> dict[str, str]:
        return {} if job is None else {"Link": f'<{self.progress_path(job)}>; rel="monitor"'}


def ticket(site: Site, job: int) -> str:
    """Returns a job's number, signed so that it cannot be guessed."""
    signature = hashlib.blake2b(b"%d" % job, key=site.key.encode(), person=b"progress", digest_size=16)
    return f"{job}-{signature.hexdigest()}"


def not_permitted(what: str) -> Unauthorized:
    return Unauthorized("NOT_PERMITTED", f"Permission denied: this token cannot {what}")
