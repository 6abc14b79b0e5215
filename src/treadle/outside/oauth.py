"""Gets and renews OAuth 2 access tokens. Workers share them through the database, and take turns to renew them.

Tokens stay in this file: a request gets one as it is sent, and its reply loses it at once.
"""

import json
import re
import time
from base64 import b64encode
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from hashlib import sha256
from math import inf
from threading import Lock
from typing import Any
from urllib.parse import quote_plus, urlencode

from treadle.errors import TreadleError
from treadle.outside.grants import Grant, Grants
from treadle.outside.model import Ending, Failure
from treadle.outside.permits import Refused
from treadle.outside.redirects import Send
from treadle.outside.reply import Reply
from treadle.outside.request import PLAIN_HEADERS, Client, Request
from treadle.outside.scrubber import HIDDEN, Scrubber
from treadle.outside.statuses import judge

TIMEOUT = 20.0  # seconds for a request to `token_url`
LEASE = 30_000  # milliseconds for which one worker may renew, and the others wait
LOOK_AGAIN = 0.05  # seconds
PAUSE = 60_000  # milliseconds for which a refusal is not put to the test again
MARGIN = 60_000  # before a token expires, at most
MOST_RENEWALS = 2  # for one request. Some providers end a token as soon as the next is issued

_TOKEN = re.compile(r"[ -~]+")


@dataclass(slots=True)
class _Token:
    text: str
    expires: float  # by this process's clock
    trial_ends: int = 0  # it replaced one that got a 401. Until this time or a success, a 401 is not its fault
    scrubber: Scrubber = field(init=False)

    def __post_init__(self) -> None:
        self.scrubber = Scrubber({self.text: HIDDEN})


@dataclass(frozen=True, slots=True)
class _Issued:
    access_token: str
    lifetime: int | None  # milliseconds
    refresh_token: str | None
    at: int  # when it was asked for, by this process's clock


class Tokens:
    """Sends requests with their clients' tokens, for all threads."""

    def __init__(self, grants: Grants) -> None:
        self._grants = grants
        self._keepers: dict[Client, _Keeper] = {}

    def send(self, send: Send, request: Request, deadline: float) -> Reply:
        """Sends a request, and again with a new token after a 401. Getting a token does not use up its time."""
        if (client := request.client) is None:
            return send(request, deadline)
        keeper = self._keepers.get(client) or self._keepers.setdefault(client, _Keeper(client, self._grants))
        seconds, is_repeat, rejected = deadline - time.monotonic(), False, None
        has_never_worked = False
        for _ in range(MOST_RENEWALS + 1):
            try:
                latest = keeper.token(send, rejected)
                headers = {**request.headers, "authorization": f"Bearer {latest.text}"}
                reply, token = send(replace(request, headers=headers), time.monotonic() + seconds), latest
            except Failure as failure:
                if isinstance(failure, Refused) and has_never_worked:  # or it might go back in line for ever
                    break
                raise Failure(Ending.IN_DOUBT, failure.reason) if is_repeat else failure from None
            is_repeat |= reply.is_repeat
            if reply.status != 401:
                token.trial_ends = 0
            if reply.status != 401 or self._grants.clock() < token.trial_ends:
                break
            rejected, has_never_worked = token.text, bool(token.trial_ends)
        body = reply.body
        if len(body) <= request.max_reply:  # or else it is never read
            body = token.scrubber.text(body.decode("latin-1")).encode("latin-1")
        return Reply(reply.status, token.scrubber.value(dict(reply.headers)), body, is_repeat)


class _Keeper:
    """One client's token in this process. One thread at a time renews it, and those that wait share the result."""

    def __init__(self, client: Client, grants: Grants) -> None:
        self._client, self._grants, self._lock = client, grants, Lock()
        address = client.token_url
        # A rotated token belongs to the one that it descends from, whatever else changes in the app.
        self._id = _digest(client.id, *([client.refresh_token] if client.refresh_token else [address, client.secret]))
        self._use = _digest(address, client.scope)
        self._token: _Token | None = None
        self._unsaved: _Issued | None = None
        self._failure: Failure | None = None
        self._paused_until = 0

    def token(self, send: Send, rejected: str | None) -> _Token:
        """Returns a token other than the `rejected` one, or raises Failure."""
        earlier = self._failure
        with self._lock:
            now = self._grants.clock()
            if (token := self._token) and token.text != rejected and now < token.expires:
                return token
            if (failure := self._failure) is None or (failure is earlier and now >= self._paused_until):
                try:
                    self._token = token = self._obtain(send, rejected)
                    return token
                except Failure as new:
                    failure = new
                except TreadleError as error:
                    failure = Failure(Ending.NOT_DONE, f"The database is needed for that. {error}")
                wait = failure.retry_after.total_seconds() * 1000 if failure.retry_after else 0
                self._paused_until = now + (PAUSE if failure.ending is Ending.NOT_SET_UP else int(wait))
                self._failure = failure
        reason = f"was not sent, since `{self._client.service}` has no OAuth 2 token. {failure.reason}"
        raise Failure(failure.ending, reason, retry_after=failure.retry_after)

    def _obtain(self, send: Send, rejected: str | None) -> _Token:
        """Returns the token that is stored, or else the one that this worker or another gets next."""
        if self._unsaved:
            self._save(self._unsaved)
        gives_up = time.monotonic() + 2 * LEASE / 1000
        while True:
            found = self._grants.change(self._id, lambda grant, now: self._look(grant, now, rejected))
            if isinstance(found, _Token):
                return found
            if found:
                return self._renew(send, found, rejected)
            if time.monotonic() > gives_up:
                raise Failure(Ending.NOT_DONE, "Other workers are still asking for one.")
            time.sleep(LOOK_AGAIN)

    def _look(self, grant: Grant, now: int, rejected: str | None) -> _Token | Grant | None:
        """Returns a token to use; or the grant, now leased to this worker; or None while another worker has it."""
        text, expires = grant.access_tokens.get(self._use, ("", None))
        if text and text != rejected and (expires is None or now < expires):
            return _Token(text, inf if expires is None else self._grants.clock() + expires - now)
        if now < grant.leased_until <= now + 2 * LEASE:  # a later one is from before the clock was put back
            return None
        grant.leased_until = now + LEASE
        return grant

    def _renew(self, send: Send, leased: Grant, rejected: str | None) -> _Token:
        def release(grant: Grant, now: int) -> None:
            if grant.leased_until == leased.leased_until:
                grant.leased_until = 0

        try:
            issued = _ask(send, self._client, leased.refresh_token or self._client.refresh_token, self._grants.clock)
        except Failure:
            self._grants.change(self._id, release)
            raise
        self._save(issued)
        expires = inf if issued.lifetime is None else issued.at + issued.lifetime
        return _Token(issued.access_token, expires, issued.at + PAUSE if rejected else 0)

    def _save(self, issued: _Issued) -> None:
        """Commits new tokens. If that fails they are kept for the next call, since the old refresh token is spent."""

        def save(grant: Grant, now: int) -> None:
            asked = now - max(self._grants.clock() - issued.at, 0)
            if grant.renewed > asked + 1000 and grant.renewed <= now:  # another worker has taken over, with success
                return
            expires = None if issued.lifetime is None else asked + issued.lifetime
            grant.access_tokens[self._use] = issued.access_token, expires
            grant.refresh_token = issued.refresh_token or grant.refresh_token
            grant.renewed, grant.leased_until = asked, 0

        self._unsaved = issued
        self._grants.change(self._id, save)
        self._unsaved = None


def _ask(send: Send, client: Client, refresh_token: str, clock: Callable[[], int]) -> _Issued:
    """Makes the request to `token_url`. Raises Failure."""
    request, at = _token_request(client, refresh_token), clock()
    try:
        reply = send(request, time.monotonic() + TIMEOUT)
    except Failure as failure:
        ending = Ending.NOT_DONE if failure.ending is Ending.IN_DOUBT else failure.ending
        raise Failure(ending, f"POST {request.shown} {failure.reason}") from None
    data = _fields(reply)
    if 200 <= reply.status < 300 and (access_token := _token(data.get("access_token"))):
        rotated = _token(data.get("refresh_token")) if refresh_token else None
        return _Issued(access_token, _lifetime(data.get("expires_in")), rotated, at)
    said = ", ".join(text for key in ("error", "error_description") if isinstance(text := data.get(key), str))
    said = " ".join(Scrubber(dict.fromkeys((refresh_token, client.secret), HIDDEN)).text(said).split())[:300]
    said = "".join(filter(str.isprintable, said)) or ("no access token" if reply.status < 300 else "")
    answered = f"POST {request.shown} answered {reply.status}{f' ({said})' if said else ''}."
    verdict = judge(reply, "POST", is_repeat=False)
    if verdict.ending is not Ending.REFUSED:
        raise Failure(Ending.NOT_DONE, answered, retry_after=verdict.wait)
    fix = "Check the service's `oauth2`; some providers need `client_auth: body`."
    if refresh_token and data.get("error") != "invalid_client":
        fix = f"The refresh token may be spent, expired or revoked. Set `{client.refresh_variable}` to a new one."
    raise Failure(Ending.NOT_SET_UP, f"{answered} {fix} Then start the worker again and retry the run.")


def _token_request(client: Client, refresh_token: str) -> Request:
    headers = {**PLAIN_HEADERS, "content-type": "application/x-www-form-urlencoded"}
    form = {"grant_type": "refresh_token" if refresh_token else "client_credentials"}
    form |= {"refresh_token": refresh_token, "scope": client.scope}
    if client.secret and not client.logs_in_by_body:
        login = f"{quote_plus(client.id)}:{quote_plus(client.secret)}"
        headers["authorization"] = "Basic " + b64encode(login.encode()).decode()
    else:
        form |= {"client_id": client.id, "client_secret": client.secret}
    body = urlencode({name: text for name, text in form.items() if text}).encode()
    return replace(client.request, headers=headers, body=body)


def _fields(reply: Reply) -> dict[str, Any]:
    try:
        data = json.loads(reply.body)
    except (ValueError, RecursionError):
        return {}
    return data if isinstance(data, dict) else {}


def _token(value: object) -> str | None:
    return value if isinstance(value, str) and _TOKEN.fullmatch(value) else None


def _lifetime(expires_in: object) -> int | None:
    """Returns the milliseconds for which a token is used, or None for as long as it is accepted."""
    if not re.fullmatch(r"[1-9][0-9]{0,9}(\.[0-9]+)?", str(expires_in)):
        return None
    whole = int(float(str(expires_in)) * 1000)
    return whole - min(MARGIN, whole // 10)


def _digest(*texts: str) -> str:
    return sha256(json.dumps(texts).encode()).hexdigest()
