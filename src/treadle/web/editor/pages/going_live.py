"""The page that says what making the draft live would do, and does it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from starlette.responses import Response

from treadle.app.model import Change
from treadle.editing.drafts.draft import Stale
from treadle.editing.drafts.going_live import describe, make_live
from treadle.web.editor import words
from treadle.web.editor.context import EditorContext
from treadle.web.editor.pickers import PICKERS

PATIENCE = 1.0  # seconds that a request waits for it. After that, the page says that it is under way
MOST_LINES = 2000  # of one file's difference


def show(context: EditorContext) -> Response:
    state, last = context.state, context.live_attempt
    render = partial(context.render, "live.html", path=(), focus="")
    if context.is_going_live:
        return render(plan=None)
    is_ready = not state.conflicts and not context.checked.problems
    plan = describe(context.draft, context.request.app) if is_ready else None
    values = {"plan": plan, "changes": _in_words(plan.forecast.changed if plan else ()), "files": context.draft.diff()}
    needed = context.checked.definition().env_names if plan else ()
    unset = sorted(name for name in needed if not context.request.app.environment.get(name))
    render = partial(render, unset_secrets=unset)
    return render(attempt=last if last and last.revision == state.revision else None, most=MOST_LINES, **values)


def perform(context: EditorContext) -> Response:
    """Begins to make the draft live. Sending this again, as after a proxy's time-out, only leads to its page."""
    request, revision, upgrade = context.request, context.revision, bool(context.request.field("upgrade"))

    def work() -> list[str]:
        notes = make_live(context.draft, request.app, revision, upgrade=upgrade)
        request.note_change()
        return notes

    if revision != context.state.revision:
        raise Stale
    if context.state.is_changed and not context.is_going_live:
        context.live_attempts.begin(revision, work).ended.wait(PATIENCE)
    return request.redirect(request.url("/editor/live", at=request.option("at"), run=context.past_run))


def _in_words(changes: Sequence[Change]) -> Iterator[Change]:
    """Yields the changes with the editor's words. The fields of a type that comes or goes are in that type's line."""
    whole = {(each.change, each.name): list[str]() for each in changes if each.kind == "type"}
    rest = []
    for each in changes:
        owners = (key for key in whole if key[0] == each.change and each.name.startswith(f"{key[1]}'s "))
        if each.kind == "field" and (owner := next(owners, None)):
            whole[owner].append(each.name.removeprefix(f"{owner[1]}'s "))
        elif not (each.kind == "field" and _moves_with_its_type(each)):
            rest.append(each)
    for each in rest:
        if each.kind == "type":
            fields = ", ".join(whole[each.change, each.name])
            yield replace(each, kind="data type", after=fields and f"with {fields}")
        elif each.kind == "cron":
            yield replace(each, kind="schedule of", before=_schedule(each.before), after=_schedule(each.after))
        else:
            yield each


def _moves_with_its_type(field: Change) -> bool:
    old, _, new = field.name.partition(" → ")
    return field.before == field.after and old.rpartition("'s ")[2] == new.rpartition("'s ")[2]


def _schedule(summary: str | None) -> str | None:
    line, _, zone = (summary or "").partition(" (")
    return summary and f"{words.capitalized(PICKERS['cron'].in_words(line))} ({zone}"
