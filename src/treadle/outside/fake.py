"""Calls that go nowhere, for `simulate` and for tests."""

from __future__ import annotations

from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from treadle.definition.model import Definition, Function
from treadle.errors import BadValue
from treadle.outside.bodies import Attempt, continuation_from_json
from treadle.outside.caller import Caller
from treadle.outside.environment import Environment
from treadle.outside.model import Call, Ending, Failure, Outcome
from treadle.outside.reply import Reply
from treadle.outside.scrubber import HIDDEN
from treadle.values.types import Value

if TYPE_CHECKING:
    from treadle.outside.message import Message
    from treadle.outside.redirects import Send
    from treadle.outside.request import Request
    from treadle.outside.script import FunctionRule, Rule


class FakeCaller(Caller):
    def __init__(self, environment: Environment, replies: Path | None = None) -> None:
        from treadle.outside.script import FunctionRule, Rule, read_script

        super().__init__(environment, simulating=True)
        rules = read_script(replies) if replies else []
        self._rules = [rule for rule in rules if isinstance(rule, Rule)]
        self._function_rules = [rule for rule in rules if isinstance(rule, FunctionRule)]
        self.emails: list[dict[str, Any]] = []  # to, cc, bcc and attachments as lists; subject, body and html as text
        self.unanswered: list[dict[str, str]] = []  # method and url; for a function, "python" and its name

    def with_only(self, rule: Rule | FunctionRule) -> Self:
        """Returns a caller that answers by one rule alone, and notes its calls in this one's lists."""
        from treadle.outside.script import Rule

        other = copy(self)
        other._rules, other._function_rules = ([rule], []) if isinstance(rule, Rule) else ([], [rule])
        return other

    def close(self) -> None:
        """Does nothing, since nothing is kept open."""

    def prepare_function(
        self, function: Function, arguments: Mapping[str, Value], definition: Definition, attempt: Attempt
    ) -> Call:
        """Returns a call that answers from the replies file. The function's body is never run."""
        try:
            rule = next((rule for rule in self._function_rules if rule.matches(function, arguments, definition)), None)
        except BadValue as error:
            return partial(_misfit, function, error)
        return partial(self._answer, function, rule, definition)

    def _answer(self, function: Function, rule: FunctionRule | None, definition: Definition) -> Outcome:
        if rule is None:
            self.unanswered.append({"method": "python", "url": function.name})
            reason = f"`{function.name}` has no result to simulate with. Add one to the replies file."
            return Outcome(Ending.NOT_SET_UP, reason=reason)
        try:
            return Outcome(Ending.ANSWERED, continuation_from_json(function, next(rule.results), definition))
        except BadValue as error:
            return _misfit(function, error)

    def _send(self, request: Request, deadline: float) -> Reply:
        for rule in self._rules:
            if rule.matches(request):
                return next(rule.replies)
        if request.is_file:
            return Reply(200, {}, b"")
        self.unanswered.append({"method": request.method, "url": request.shown})
        raise Failure(Ending.NOT_SET_UP, "has no reply to simulate with. Add one to the replies file.")

    def _with_tokens(self, send: Send) -> Send:
        def with_stand_in(request: Request, deadline: float) -> Reply:
            token = {"authorization": f"Bearer {HIDDEN}"} if request.client else {}
            return send(replace(request, headers={**request.headers, **token}), deadline)

        return with_stand_in

    def _deliver(self, message: Message, definition: Definition) -> None:
        addresses = {"to": message.to, "cc": message.cc, "bcc": message.bcc}
        shown = {key: [mailbox.shown for mailbox in mailboxes] for key, mailboxes in addresses.items()}
        shown["attachments"] = [file.name for file in message.attachments]
        self.emails.append({**shown, "subject": message.subject, "body": message.body, "html": message.html})


def _misfit(function: Function, error: BadValue) -> Outcome:
    return Outcome(Ending.NOT_SET_UP, reason=f"The replies file does not fit `{function.name}`: {error}")
