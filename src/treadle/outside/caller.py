"""Turns a step into a call. Subclasses supply only the way that a message or a request travels.

The modules for HTTP take 110 ms to import, and those for email 22 ms, so they are loaded when a step first needs them.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, NamedTuple

from treadle import tracing
from treadle.definition.model import Definition, Email, Function, Http
from treadle.errors import RunFailure
from treadle.expression.model import Context
from treadle.outside.bodies import Attempt, Body
from treadle.outside.environment import Environment, label
from treadle.outside.model import Call, Ending, Failure, Outcome
from treadle.outside.reader import Reader
from treadle.outside.reply import Reply
from treadle.outside.scrubber import HIDDEN
from treadle.outside.sent import sent_message, sent_request
from treadle.values.types import Value

if TYPE_CHECKING:
    from treadle.outside.message import Message
    from treadle.outside.redirects import Send
    from treadle.outside.request import Request

FETCH_TIMEOUT = 60.0  # seconds for all the attachments of an email


class Prepared(NamedTuple):
    call: Call
    sent: dict[str, Value]  # what history keeps of it


class Caller(ABC):
    """Prepares the calls of `email`, `http` and `python` steps, and of alerts."""

    def __init__(self, environment: Environment, *, simulating: bool) -> None:
        self._environment, self._simulating = environment, simulating
        self.bodies: Mapping[str, Body] = {}  # the Python functions that this process has

    def warm_up(self, definition: Definition) -> None:
        """Loads now what `prepare` or a function would load inside a transaction, while other writers wait."""
        kinds = {type(step.action) for workflow in definition.workflows.values() for step in workflow.steps}
        if Http in kinds:
            import_module("treadle.outside.exchange")
            import_module("treadle.outside.oauth")
        if Email in kinds or definition.settings.email.alerts or self.bodies:
            import_module("treadle.outside.message")
        for body in self.bodies.values():
            body.warm_up()

    def prepare(
        self, action: Email | Http, context: Context, definition: Definition, key: str, *, is_repeat: bool = False
    ) -> Prepared:
        """Evaluates the step now, raising RunFailure or MissingSetting.

        `key` is the same for all its attempts, and `is_repeat` says that an earlier one may have taken effect.
        """
        with self._reading(context, definition) as reader:
            if isinstance(action, Email):
                from treadle.outside.message import write_message

                message = write_message(action, reader, definition.settings.email, key)
                if self._simulating:  # it is only shown
                    scrub = reader.scrubber.text
                    message = replace(
                        message, subject=scrub(message.subject), body=scrub(message.body), html=scrub(message.html)
                    )
                sent = sent_message(message, reader, self._environment.scrubber(definition.env_names))
                return Prepared(partial(self._attempt_delivery, message, definition), sent)

            from treadle.outside.exchange import Exchange
            from treadle.outside.request import PLAIN_HEADERS, build_request

            scrubber = self._environment.scrubber(definition.env_names)
            request = build_request(action, reader, definition, key, scrubber)
            send: Send = self._send
            if tracing.is_on() and (parent := tracing.traceparent(tracing.current_span())):
                send = partial(self._send_in_span, parent, scrubber.text)
            if request.client:
                send = self._with_tokens(send)
            exchange = Exchange(action, request, definition, self._environment, send, is_repeat)
            return Prepared(exchange, sent_request(request, PLAIN_HEADERS.values(), reader, exchange.scrubber))

    def secret(self, name: str) -> str:
        """Returns a variable for a condition. Raises MissingSetting, except in a simulation."""
        if self._simulating and not self._environment.get(name):
            return label(name)
        return self._environment.secret(name)

    def prepare_function(
        self, function: Function, arguments: Mapping[str, Value], definition: Definition, attempt: Attempt
    ) -> Call:
        return self.bodies[function.name].prepare(function, arguments, attempt)

    def prepare_alert(self, subject: str, body: str, context: Context, definition: Definition, key: str) -> Call:
        """Returns the call that sends a plain email to `settings.email.alerts`."""
        from treadle.outside.message import write_alert

        scrub = self._scrub(definition)
        with self._reading(context, definition) as reader:
            message = write_alert(scrub(subject), scrub(body), reader, definition.settings.email, key)
        return partial(self._attempt_delivery, message, definition)

    @abstractmethod
    def close(self) -> None:
        """Closes whatever is kept between calls."""

    @abstractmethod
    def _send(self, request: Request, deadline: float) -> Reply:
        """Makes one request, without following a redirect, by a `time.monotonic` deadline. Raises Failure."""

    @abstractmethod
    def _with_tokens(self, send: Send) -> Send:
        """Returns a way to send that adds the OAuth 2 token of each request's client."""

    @abstractmethod
    def _deliver(self, message: Message, definition: Definition) -> None:
        """Sends or saves one email. Raises Failure."""

    def _send_in_span(self, parent: str, scrub: Callable[[str], str], request: Request, deadline: float) -> Reply:
        attributes: dict[str, str | int] = {
            "http.request.method": request.method,
            "url.full": request.shown,
            "server.address": request.url.host if request.url.host in request.shown else HIDDEN,
        }
        span = tracing.client_span(request.method, attributes, parent)
        try:
            headers = {tracing.HEADER: tracing.traceparent(span) or parent, **request.headers}
            reply = self._send(replace(request, headers=headers), deadline)
        except Failure as failure:
            tracing.mark_failed(span, failure.ending.name.lower(), scrub(failure.reason))
            raise
        else:
            span.set_attribute("http.response.status_code", reply.status)
            if reply.status >= 400:
                tracing.mark_failed(span, str(reply.status))
            return reply
        finally:
            span.end()

    def _attempt_delivery(self, message: Message, definition: Definition) -> Outcome:
        try:
            self._deliver(self._with_files(message, definition) if message.attachments else message, definition)
        except Failure as failure:
            reason = self._scrub(definition)(failure.reason)
            return Outcome(failure.ending, reason=reason, retry_after=failure.retry_after, cause=failure.cause)
        except Exception as error:  # a call never raises; the error's own text could hold a part of a secret
            return Outcome(Ending.IN_DOUBT, reason=f"Sending the email broke off with {type(error).__name__}.")
        return Outcome(Ending.ANSWERED)

    def _with_files(self, message: Message, definition: Definition) -> Message:
        from treadle.outside.files import fetch_files

        hosts, scrubber = definition.settings.allow_hosts, self._environment.scrubber(definition.env_names)
        try:
            files = fetch_files(
                message.attachments, self._send, hosts, scrubber, most=message.max_files, seconds=FETCH_TIMEOUT
            )
        except Failure as failure:
            failure.reason = f"The email was not sent. {failure.reason}"
            raise
        return replace(message, attachments=tuple(files))

    @contextmanager
    def _reading(self, context: Context, definition: Definition) -> Iterator[Reader]:
        try:
            yield Reader(context, self._environment, simulating=self._simulating)
        except RunFailure as failure:
            raise RunFailure(self._scrub(definition)(str(failure))) from None

    def _scrub(self, definition: Definition) -> Callable[[str], str]:
        return self._environment.scrubber(definition.env_names).text
