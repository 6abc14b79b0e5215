"""Pause, resume, cancel, retry, skip a step, settle a call and upgrade."""

import json
from decimal import Decimal

from starlette.responses import Response

from treadle.app.dashboard.upgrades import UpgradeView
from treadle.app.model import ControlResult, ManualResult
from treadle.errors import TreadleError
from treadle.values.words import counted
from treadle.web.dashboard.acting import Done, act
from treadle.web.dashboard.context import KEPT_FOR_BACK, RequestContext
from treadle.web.dashboard.pages.scheduler import waiting_filter

_DONE = {
    "pause": "Paused",
    "resume": "Resumed",
    "cancel": "Cancelled",
    "upgrade": "Upgraded",
    "retry": "Retried",
    "skip": "Skipped the step of",
    "settle": "Settled the call of",
}


def perform(context: RequestContext) -> Response:
    if (command := context.field("do")) not in _DONE:
        raise TreadleError("The form names nothing to do. Reload its page.")
    ids = _chosen(context)
    if ids == []:
        return context.redirect(context.page_address, "Nothing was selected, so nothing was done.")
    if command == "cancel" and not context.field("confirmed"):
        return _ask(context, ids)
    if command == "upgrade" and context.field("scope") and not context.field("confirmed"):
        return _ask_to_upgrade(context, ids)
    if command == "settle":
        return _settle(context, ids)
    return act(context, lambda: _done(context, command, ids), short=ids is not None)


def _done(context: RequestContext, command: str, ids: list[str] | None) -> Done:
    effect = _command(context, command, ids)
    if ids is None and command in ("pause", "resume"):
        return Done(context.page_address, [f"{_DONE[command]} all work.", *effect.notes])
    what = counted(effect.runs, "run") if effect.runs else counted(effect.jobs, "job")
    told = effect.summary(f"{_DONE[command]} {what}." if effect.runs or effect.jobs else None, "Nothing was changed.")
    return Done(context.page_address, [told, *effect.notes])


def _chosen(context: RequestContext) -> list[str] | None:
    """Returns the ids of the jobs and runs to act on, or None for all."""
    if context.field("scope") == "all":
        return None
    if context.field("scope") == "matches":
        with context.reading() as view:
            return view.waiting_ids(waiting_filter(context, view, context.field))
    return list(dict.fromkeys(name for names in context.fields("id") for name in names.split()))


def _command(context: RequestContext, command: str, ids: list[str] | None) -> ControlResult:
    app = context.app
    if command == "skip":
        return app.retry(ids, skip_step=True)
    if command == "settle":
        try:
            result = json.loads(context.field("result").strip() or "{}", parse_float=Decimal)
        except (ValueError, ArithmeticError, RecursionError):
            raise TreadleError('The result is not JSON. Write it like {"id": "ch_1"}.') from None
        return app.retry(ids, result=ManualResult(result))
    if command == "cancel":
        return app.cancel(ids, descendants=bool(context.field("descendants")))
    methods = {"pause": app.pause, "resume": app.resume, "upgrade": app.upgrade}
    return app.retry(ids) if command == "retry" else methods[command](ids)


def _settle(context: RequestContext, ids: list[str] | None) -> Response:
    """Settles a call. Where the result is missing or refused, it shows the box again."""
    problem = None
    if context.field("result").strip() or context.field("confirmed"):
        try:
            return act(context, lambda: _done(context, "settle", ids), short=ids is not None)
        except TreadleError as error:
            problem = str(error)
    return context.render("settle.html", 400 if problem else 200, KEPT_FOR_BACK, problem=problem)


def _ask_to_upgrade(context: RequestContext, ids: list[str] | None) -> Response:
    """Asks whether to upgrade. With a filter, the answer names the very runs that were counted."""
    with context.app.database.view(UpgradeView) as view:
        outdated = view.outdated(ids)
    if not outdated.counts:
        return context.redirect(context.page_address, "None of those runs is outdated, so nothing was done.")
    return context.render("upgrade.html", 200, KEPT_FOR_BACK, outdated=outdated)


def _ask(context: RequestContext, ids: list[str] | None) -> Response:
    """Asks whether to cancel. The answer names the very jobs and runs that were counted."""
    with context.reading() as view:
        preview = view.preview_cancel(ids)
    return context.render("cancel.html", 200, KEPT_FOR_BACK, ids=ids, preview=preview)
