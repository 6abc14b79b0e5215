"""Makes a form act once, however often it is sent.

Each page gives its forms a new id. That id and what the form holds make an idempotency key, which commits with the
action. So a form that is shown anew, or changed, acts again, and any other copy is shown the first one's result.
"""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from typing import Any

from starlette.datastructures import UploadFile
from starlette.responses import Response

from treadle.app.dashboard.forms import FormView
from treadle.app.idempotency import IdempotencyKey
from treadle.web.dashboard.context import RequestContext

_REPEAT = "This form had already been sent, so it was not done again."


@dataclass(frozen=True, slots=True)
class Done:
    """What came of a form: the page to go to, what to say there, and anything longer for that page to look up."""

    address: str
    notice: Sequence[str] = ()
    details: Mapping[str, Any] = field(default_factory=dict)

    def also(self, *notice: str) -> "Done":
        return replace(self, notice=[*self.notice, *notice])


def act(context: RequestContext, work: Callable[[], Done], *, short: bool = False) -> Response:
    """Calls `work` in one transaction, unless this form has acted. Without `short`, no other writer overlaps it."""
    key = _key(receipt(context))
    outcome, is_repeat = context.app.database.once(key, lambda: list(astuple(work())), short=short)
    context.has_acted = True
    return _show(context, Done(*outcome), is_repeat=is_repeat)


def act_with_key(context: RequestContext, work: Callable[[IdempotencyKey], Done]) -> Response:
    """Does as `act` for long work, which itself commits the key with its result, or raises if the key is used."""
    if done := earlier(context, its_receipt := receipt(context)):
        context.has_acted = True
        return _show(context, done, is_repeat=True)
    done = work(_key(its_receipt))
    context.has_acted = True
    return _show(context, done, is_repeat=False)


def answer_once(handler: Callable[[RequestContext], Response], context: RequestContext) -> Response:
    """Returns the handler's answer to a form. One that has acted before gets that result, even if it now fails."""
    response = handler(context)
    if not context.has_acted and (done := earlier(context, receipt(context))):
        return _show(context, done, is_repeat=True)
    return response


def earlier(context: RequestContext, its_receipt: str) -> Done | None:
    with context.app.database.view(FormView) as view:
        outcome = view.outcome(_key(its_receipt))
    return Done(*outcome) if outcome else None


def receipt(context: RequestContext) -> str:
    """Returns a digest of the form's id, its address and its contents."""
    sent = [(name, _content(value)) for name, value in context.form.multi_items() if name != "csrf"]
    return hashlib.sha256(repr((context.form_id, context.here(), sent)).encode()).hexdigest()


def _content(value: str | UploadFile) -> str:
    if isinstance(value, str):
        return value
    digest = hashlib.sha256()
    value.file.seek(0)
    while chunk := value.file.read(1 << 20):
        digest.update(chunk)
    value.file.seek(0)
    return digest.hexdigest()


def _key(its_receipt: str) -> IdempotencyKey:
    return IdempotencyKey.of(its_receipt, "", "form", None)


def _show(context: RequestContext, done: Done, *, is_repeat: bool) -> Response:
    return context.redirect(done.address, *([_REPEAT] if is_repeat else []), *done.notice)
