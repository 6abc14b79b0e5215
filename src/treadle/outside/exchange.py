"""One attempt at an `http` step: send, read the reply, and say what is known of the effect."""

from dataclasses import dataclass, replace

import httpx

from treadle.causes import cause_of_reply, values_in
from treadle.definition.model import Definition, Http
from treadle.errors import BadValue
from treadle.outside.environment import Environment
from treadle.outside.files import fetch_files
from treadle.outside.model import Ending, Failure, File, Outcome
from treadle.outside.payloads import multipart_body
from treadle.outside.redirects import Route, Send
from treadle.outside.reply import Reply, result
from treadle.outside.request import PLAIN_HEADERS, Request
from treadle.outside.scrubber import HIDDEN, Scrubber
from treadle.outside.statuses import READS, judge
from treadle.values.doubt import Doubt
from treadle.values.types import Value

CALL_UNITS, BYTE_UNITS = 0.1, 0.000003
EXCERPT = 300  # characters of a reply that an error quotes


@dataclass(frozen=True, slots=True)
class Exchange:
    """A Call. The reasons of the failures in it go on from "GET https://...", which is put before them."""

    action: Http
    request: Request
    definition: Definition
    environment: Environment
    send: Send
    is_repeat: bool  # an earlier attempt may have taken effect

    def __call__(self) -> Outcome:
        route = Route(self.request)
        try:
            if self.request.parts is not None:
                self._add_parts(route)
            reply = route.follow(self.send, self.action.timeout.total_seconds(), self.scrubber, self.action.accept)
            outcome = self._judge(reply, route)
        except Failure as failure:
            outcome = self._failed(failure, route)
        except Exception as error:  # a call never raises; the error's own text could hold a part of a secret
            outcome = self._failed(Failure(Ending.IN_DOUBT, f"broke off with {type(error).__name__}."), route)
        return replace(outcome, workload=CALL_UNITS + BYTE_UNITS * route.size)

    @property
    def scrubber(self) -> Scrubber:
        return self.environment.scrubber(self.definition.env_names)

    def _add_parts(self, route: Route) -> None:
        """Fetches the files, and gives the request its multipart body."""
        request, action, parts = self.request, self.action, self.request.parts or ()
        wanted, seconds = [value for _, value in parts if isinstance(value, File)], action.timeout.total_seconds()
        try:
            files = fetch_files(
                wanted, self.send, request.allow_hosts, self.scrubber, most=action.max_files, seconds=seconds
            )
        except Failure as failure:
            failure.reason = f"was not sent. {failure.reason}"
            raise
        route.size += sum(len(file.data) for file in files)
        kind, body = multipart_body(
            [(name, value if isinstance(value, str) else files.pop(0)) for name, value in parts]
        )
        route.request = replace(request, headers={**request.headers, "content-type": kind}, body=body)

    def _judge(self, reply: Reply, route: Route) -> Outcome:
        if 200 <= reply.status < 300 or reply.status in self.action.accept:
            return self._answer(reply, route)
        verdict = judge(reply, route.request.method, is_repeat=self.is_repeat or reply.is_repeat)
        if verdict.ending is Ending.ANSWERED:
            return Outcome(Ending.ANSWERED, self._result(None, route))
        failure = Failure(verdict.ending, self._describe(reply), _cause_of(self.request, reply))
        return replace(self._failed(failure, route), retry_after=verdict.wait, too_fast=verdict.too_fast)

    def _answer(self, reply: Reply, route: Route) -> Outcome:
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
            return Outcome(Ending.ANSWERED, self._result(data, route, has_failed=reply.status >= 400))
        except BadValue as error:
            if reply.status >= 300:  # an accepted 404 seldom has the shape of a 200
                reason = self._reason(self.request, self._describe(reply))
                return Outcome(Ending.ANSWERED, self._result(None, route, reason, has_failed=True))
            misfit = str(error) if data is None else self._misfit(data)
            raise Failure(
                unusable, f"answered {reply.status}, but the reply does not fit `returns`. {misfit}"
            ) from None

    def _result(self, data: object, route: Route, error: str | None = None, *, has_failed: bool = False) -> Value:
        """Returns the step's result. Secrets are hidden, except in the data: `next_link` and what `returns` names."""
        if (reply := route.reply) is None:
            return result(self.action, self.definition, data, error=error)
        link = reply.link("next")
        next_link = str(url.copy_with(userinfo=b"")) if link and (url := route.resolve(link)) else None
        about: dict[str, Value] = {"error": error, "next_link": next_link}
        if has_failed:
            about["error_body"] = self._said(reply)
        if has_failed and reply.status >= 300:
            about |= {"error_status": float(reply.status), "error_phrase": httpx.codes.get_reason_phrase(reply.status)}
        if scrubber := self.environment.scrubber(self.definition.env_names, addresses=False):
            reply = replace(reply, headers=scrubber.value(dict(reply.headers)))
        return result(self.action, self.definition, data, reply, **about)

    def _misfit(self, data: object) -> str:
        """Converts again without the secrets: the message quotes a value cut short, which could not be scrubbed."""
        try:
            result(self.action, self.definition, self.scrubber.value(data))
        except BadValue as error:
            return str(error)
        return ""

    def _said(self, reply: Reply) -> str:
        """Returns the text of a reply that failed, without secrets."""
        if len(reply.body) > self.action.max_reply:
            return ""
        try:
            text = reply.text(self.action.charset, "replace")
        except BadValue:
            return ""
        storable = text.replace("\0", "").encode(errors="replace").decode()
        return self._echoes().text(self.scrubber.text(storable))

    def _describe(self, reply: Reply) -> str:
        said = self._said(reply)[: EXCERPT * 10]
        said = " ".join("".join(char if char.isprintable() else " " for char in said).split())
        status = f"{reply.status} {httpx.codes.get_reason_phrase(reply.status)}".strip()
        return f"answered {status}" + (f": {said[:EXCERPT]}{'…' if len(said) > EXCERPT else ''}" if said else ".")

    def _echoes(self) -> Scrubber:
        """Servers quote requests in their errors, and a token can come from data as well as from `env`."""
        url = self.request.url
        headers = [text for name, text in self.request.headers.items() if name not in (*PLAIN_HEADERS, "content-type")]
        private = [url.query.decode(), url.password, *headers, *(text.rpartition(" ")[2] for text in headers)]
        return Scrubber(dict.fromkeys(map(self.scrubber.text, private), HIDDEN))

    def _failed(self, failure: Failure, route: Route) -> Outcome:
        ending, reason, reply = failure.ending, self._reason(route.request, failure.reason), route.reply
        is_repeat = reply is not None and reply.is_repeat
        if route.acted and (ending is Ending.NOT_DONE or not self.action.safe_to_repeat):
            ending = Ending.IN_DOUBT
            reason = f"The server took the {self.request.method}, but its result could not be fetched. {reason}"
        elif (self.is_repeat or is_repeat) and ending is not Ending.IN_DOUBT and self.request.method not in READS:
            reason += " An earlier attempt may have taken effect."
        was_taken = route.acted or is_repeat or (reply is not None and reply.status < 300)
        return Outcome(
            ending,
            self._result(None, route, reason, has_failed=True),
            reason,
            failure.retry_after,
            cause=failure.cause,
            doubt=Doubt.OPEN if was_taken else Doubt.NONE,
        )

    def _reason(self, request: Request, rest: str) -> str:
        return self.scrubber.text(f"{request.method} {request.shown} {rest}")


def _cause_of(request: Request, reply: Reply) -> str:
    sent = values_in(request.url.path, request.url.query.decode(), request.body)
    return cause_of_reply(reply.status, reply.body.decode("utf-8-sig", "replace"), sent)
