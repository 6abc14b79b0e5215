"""Calls that go nowhere, for `simulate` and for tests."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

from treadle.definition.model import Definition
from treadle.outside.caller import Caller
from treadle.outside.environment import Environment
from treadle.outside.model import Ending, Failure

if TYPE_CHECKING:
    from treadle.outside.letter import Letter
    from treadle.outside.reply import Reply
    from treadle.outside.request import Request


class Rehearsal(Caller):
    def __init__(self, environment: Environment, replies: Path | None = None) -> None:
        from treadle.outside.script import read_script

        super().__init__(environment, rehearsing=True)
        self._rules = read_script(replies) if replies else []
        self.emails: list[dict[str, Any]] = []  # to, cc and bcc as lists; subject, body and html as text
        self.unanswered: list[dict[str, str]] = []  # method and url

    def close(self) -> None:
        """Nothing is kept open."""

    def _send(self, request: Request, deadline: float) -> Reply:
        for rule in self._rules:
            if rule.matches(request):
                return rule.next_reply()
        self.unanswered.append({"method": request.method, "url": request.shown})
        raise Failure(Ending.NOT_SET_UP, "has no reply to rehearse with. Add one to the replies file.")

    def _deliver(self, letter: Letter, definition: Definition) -> None:
        email = {
            "to": [mailbox.shown for mailbox in letter.to],
            "cc": [mailbox.shown for mailbox in letter.cc],
            "bcc": [mailbox.shown for mailbox in letter.bcc],
            "subject": letter.subject,
            "body": letter.body,
            "html": letter.html,
        }
        self.emails.append(self._environment.scrubber(definition.env_names).value(email))
