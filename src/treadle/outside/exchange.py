"""One attempt at an `http` step: send, follow redirects, and say what is known of the effect."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace

import httpx

from treadle.causes import cause_of_reply, values_in
from treadle.definition.model import Definition, Http
from treadle.errors import BadValue
from treadle.outside.environment import Environment
from treadle.outside.model import Ending, Failure, Outcome
from treadle.outside.reply import Reply, result
from treadle.outside.request import PLAIN_HEADERS, Request, headers_size
from treadle.outside.scrubber import HIDDEN, Scrubber
from treadle.outside.url import is_web, origin
from treadle.values.types import Value

CALL_UNITS, BYTE_UNITS = 0.1, 0.000003
REDIRECTS, MAX_REDIRECTS = (301, 302, 303, 307, 308), 10
EXCERPT = 300  # characters of a reply that an error quotes


@dataclass(slots=True)
class _Progress:
    request: Request  # the latest
    reply: Reply | None = None  # to it
    size: int = 0
    acted: bool = False  # the server has dealt with a write, and sent us on to read the result


@dataclass(frozen=True, slots=True)
class Exchange:
    """A Call. The reasons of the failures in it go on from "GET https://...", which is put before them."""

    action: Http
    request: Request
    definition: Definition
    environment: Environment
    send: Callable[[Request, float], Reply]

    def __call__(self) -> Outcome:
        progress = _Progress(self.request)
        try:
            outcome = self._judge(self._follow(progress), progress)
        except Failure as failure:
            outcome = self._failed(failure, progress)
        except Exception as error:  # a call never raises; the error's own text could hold a part of a secret
            outcome = self._failed(Failure(Ending.IN_DOUBT, f"broke off with {type(error).__name__}."), progress)
        return replace(outcome, workload=CALL_UNITS + BYTE_UNITS * progress.size)

    @property
    def scrubber(self) -> Scrubber:
        return self.environment.scrubber(self.definition.env_names)

    def _follow(self, progress: _Progress) -> Reply:
        deadline = time.monotonic() + self.action.timeout.total_seconds()
        for _ in range(MAX_REDIRECTS + 1):
            progress.reply = None
            progress.size += progress.request.size
            progress.reply = reply = self.send(progress.request, deadline)
            progress.size += headers_size(reply.headers) + len(reply.body)
            if reply.status not in REDIRECTS or reply.status in self.action.accept or "location" not in reply.headers:
                return reply
            progress.request = self._redirect(reply, progress)
        raise Failure(Ending.REFUSED, f"was redirected more than {MAX_REDIRECTS} times. Check the URL.")

    def _redirect(self, reply: Reply, progress: _Progress) -> Request:
        request = progress.request
        url = _location(request, reply)
        if request.method not in ("GET", "HEAD") and reply.status in (301, 302, 303):
            # Browsers go on with a GET, which would pass off a write that never happened as done.
            if reply.status == 301 or (url and url.scheme != request.url.scheme and url.path == request.url.path):
                raise Failure(Ending.REFUSED, f"has moved ({reply.status}). Put the new address in the app.")
            progress.acted = True
            headers = {name: value for name, value in request.headers.items() if name != "content-type"}
            request = replace(request, method="GET", headers=headers, body=b"")
        if url is None:
            raise Failure(Ending.REFUSED, "was redirected to something that is not a web address.")
        if origin(url) != origin(request.url):
            if request.body:
                raise Failure(
                    Ending.REFUSED,
                    "was redirected to another site, which may not be sent its body. Put that address in the app.",
                )
            request = replace(request, headers=PLAIN_HEADERS)
        same_host = url.raw_host == self.request.url.raw_host
        from_data = self.request.host_from_data or not same_host
        shown = self.request.shown + ("" if same_host else f" (redirected to {url.raw_host.decode()})")
        return replace(request, url=url, shown=self.scrubber.text(shown), host_from_data=from_data)

    def _judge(self, reply: Reply, progress: _Progress) -> Outcome:
        if 200 <= reply.status < 300 or reply.status in self.action.accept:
            return self._answer(reply)
        wait = reply.retry_after()
        if reply.status == 429 or (reply.status == 503 and wait is not None):
            ending = Ending.NOT_DONE
        else:
            ending = Ending.IN_DOUBT if reply.status >= 500 else Ending.REFUSED
        outcome = self._failed(Failure(ending, self._describe(reply), _cause_of(self.request, reply)), progress)
        return replace(outcome, retry_after=wait, too_fast=reply.status == 429)

    def _answer(self, reply: Reply) -> Outcome:
        action = self.action
        # The call has taken effect, so a plain failure would invite a retry that repeats it.
        unusable = Ending.REFUSED if action.safe_to_repeat or reply.status >= 300 else Ending.IN_DOUBT
        if len(reply.body) > action.max_reply:
            raise Failure(
                unusable,
                f"answered {reply.status} with more than {action.max_reply:,} bytes. "
                "Ask for less at a time, or raise the step's `max_reply`.",
            )
        data = None
        try:
            if action.returns is not None and reply.status not in (204, 205) and action.method != "HEAD":
                data = reply.data(action)
            return Outcome(Ending.ANSWERED, self._result(data, reply))
        except BadValue as error:
            if reply.status >= 300:  # an accepted 404 seldom has the shape of a 200
                reason = self._reason(self.request, self._describe(reply))
                return Outcome(Ending.ANSWERED, self._result(None, reply, reason))
            misfit = str(error) if data is None else self._misfit(data)
            raise Failure(
                unusable, f"answered {reply.status}, but the reply does not fit `returns`. {misfit}"
            ) from None

    def _result(self, data: object, reply: Reply | None, error: str | None = None) -> Value:
        """Returns the step's result. Secrets are hidden in its headers; what `returns` names is data, and is kept."""
        if reply and (scrubber := self.environment.scrubber(self.definition.env_names, addresses=False)):
            reply = replace(reply, headers=scrubber.value(dict(reply.headers)))
        return result(self.action, self.definition, data, reply, error)

    def _misfit(self, data: object) -> str:
        """Converts again without the secrets: the message quotes a value cut short, which could not be scrubbed."""
        try:
            result(self.action, self.definition, self.scrubber.value(data))
        except BadValue as error:
            return str(error)
        return ""

    def _describe(self, reply: Reply) -> str:
        said = ""
        if len(reply.body) <= self.action.max_reply:
            with suppress(BadValue):
                said = self._echoes().text(self.scrubber.text(reply.text("replace")))
        said = " ".join("".join(char if char.isprintable() else " " for char in said[: EXCERPT * 10]).split())
        status = f"{reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
        return f"answered {status}" + (f": {said[:EXCERPT]}{'…' if len(said) > EXCERPT else ''}" if said else ".")

    def _echoes(self) -> Scrubber:
        """Servers quote requests in their errors, and a token can come from data as well as from `env`."""
        url = self.request.url
        headers = [text for name, text in self.request.headers.items() if name not in (*PLAIN_HEADERS, "content-type")]
        private = [url.query.decode(), url.password, *headers, *(text.rpartition(" ")[2] for text in headers)]
        return Scrubber(dict.fromkeys(map(self.scrubber.text, private), HIDDEN))

    def _failed(self, failure: Failure, progress: _Progress) -> Outcome:
        ending, reason = failure.ending, self._reason(progress.request, failure.reason)
        if progress.acted and (ending is Ending.NOT_DONE or not self.action.safe_to_repeat):
            ending = Ending.IN_DOUBT
            reason = f"The server took the {self.request.method}, but its result could not be fetched. {reason}"
        return Outcome(ending, self._result(None, progress.reply, reason), reason, cause=failure.cause)

    def _reason(self, request: Request, rest: str) -> str:
        return self.scrubber.text(f"{request.method} {request.shown} {rest}")


def _cause_of(request: Request, reply: Reply) -> str:
    sent = values_in(request.url.path, request.url.query.decode(), request.body)
    return cause_of_reply(reply.status, reply.body.decode("utf-8-sig", "replace"), sent)


def _location(request: Request, reply: Reply) -> httpx.URL | None:
    try:
        url = request.url.join(reply.headers["location"])
        return url if is_web(url) else None
    except (httpx.InvalidURL, ValueError):
        return None
