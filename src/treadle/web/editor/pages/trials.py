"""The page that tries a workflow of the draft, and the way from a past run to its step."""

from dataclasses import dataclass
from functools import partial

from starlette.responses import Response

from treadle.app.data import about
from treadle.app.model import FAILED, HELD, RunDetail, RunFilter, number_in
from treadle.app.trial import MadeUp
from treadle.definition.read.forms import Steps
from treadle.editing.checking.past_runs import draft_name, live_name, place_of_step
from treadle.editing.text.paths import AppPath
from treadle.editing.text.places import form_at
from treadle.errors import BadValue, TreadleError
from treadle.values.signals import checked_data
from treadle.web.dashboard.context import NotFound
from treadle.web.editor import sentences, words
from treadle.web.editor.context import EditorContext
from treadle.web.editor.sentences import Summary, Word
from treadle.web.editor.trials.attempts import Attempt
from treadle.web.editor.trials.form import Fields, TrialForm
from treadle.web.editor.trials.outcome import Outcome, ShownRun, ShownStep

PATIENCE = 2.0  # seconds that a request waits for its trial. After that, the page says that it is under way
MOST_PAST_RUNS = 15  # of the latest, and of the failed and of the held


@dataclass(frozen=True, slots=True)
class Origin:
    """A past run that the editor was opened from."""

    run: RunDetail
    workflow: str  # its own, as the draft calls it
    step: str  # the number of the one that it stopped at, if any
    place: AppPath


def show(context: EditorContext, problem: str | None = None) -> Response:
    request, name = context.request, context.request.path["name"]
    path = "workflows", name
    if name not in context.names("workflows"):
        raise NotFound(f"The draft has no workflow `{name}`.")
    render = partial(context.render, "trial.html", 400 if problem else 200, path=path, focus="")
    if context.checked.problems:
        return render(form=None)
    is_new = "run" in request.query
    attempt = None if is_new else context.attempts.of(name)
    form = _form(context, attempt.fields if attempt else [("run", request.option("run") or "")])
    try:
        form.take_past(fill=is_new)
    except TreadleError as error:
        problem, form = str(error), _form(context, [each for each in form.fields if each[0] != "run"])
    is_running = bool(attempt and not attempt.ended.is_set())
    is_stale = bool(attempt and attempt.revision != context.state.revision)
    outcome = attempt.outcome if attempt and not (is_stale or is_running) else None
    run = _chosen(outcome, name, request.option("n")) if outcome else None
    live = live_name("rename workflow", name, context.state.pending)
    with request.reading() as view:
        found = (view.runs(RunFilter(live, state), None, MOST_PAST_RUNS).items for state in (FAILED, HELD, None))
        past = {each.run: each for lines in found for each in lines}
        return render(
            form=form,
            attempt=attempt,
            problem=problem or (attempt.problem if attempt and not is_stale else None),
            is_running=is_running,
            is_stale=is_stale,
            outcome=outcome,
            run=run,
            past_runs=sorted(past.values(), key=lambda each: -each.last),
            summary=partial(_summary, context),
            focus=f"tried-{run.stopped_at or 'start'}" if run else "",
        )


def perform(context: EditorContext) -> Response:
    """Tries the form's values or, with `again`, those of the last trial. It can add or drop one made-up answer."""
    request, name = context.request, context.request.path["name"]
    last, address = context.attempts.of(name), request.url("/editor/try", name)
    if request.field("stop") and last:
        last.stopping.set()
        last.ended.wait(PATIENCE)
    if request.field("stop") or context.checked.problems or name not in context.checked.workflows:
        return request.redirect(address)
    sent = [(key, value) for key, value in request.form.multi_items() if isinstance(value, str)]
    fields = [each for each in sent if each[0] not in ("csrf", "form", "back", "anew")]
    if request.field("again"):
        if last is None:
            return request.redirect(address, "The last trial is no longer kept. Give its values again.")
        fields = last.fields
    answers = dict(last.answers if last and not request.field("anew") else {})
    answers.pop(request.field("drop"), None)
    try:
        if key := request.field("answer"):
            answers[key] = _answer(context, key)
        attempt = Attempt(name, context.state.revision, request.now, fields, answers)
        context.attempts.begin(attempt, _form(context, fields), context.state.pending)
    except TreadleError as error:
        return show(context, str(error))
    attempt.ended.wait(PATIENCE)
    return request.redirect(address)


def open_step(context: EditorContext) -> Response:
    name = context.request.path["run"]
    if (found := origin(context, name)) is None:
        raise NotFound(f"There is no run `{name}`. It may have left the history.")
    if found.place[1] not in context.names("workflows"):
        raise NotFound(f"The draft has no workflow `{found.place[1]}`, so the step of {name} cannot be opened.")
    return context.request.redirect(context.address(found.place, run=name))


def origin(context: EditorContext, name: str | None) -> Origin | None:
    if (number := number_in(name, "run")) is None:
        return None
    with context.request.reading() as view:
        if not (found := view.run_with_steps(number)):
            return None
        run, pending, version = found[0], context.state.pending, view.source(found[0].version)
    stops = [each.step for each in run.all_steps if each.outcome in (FAILED, HELD) and run.state in (FAILED, HELD)]
    step, workflow = stops[-1] if stops else "", draft_name("rename workflow", run.workflow, pending)
    place = place_of_step(context.checked, pending, version, step) if version else ("workflows", workflow)
    return Origin(run, workflow, step, place)


def _form(context: EditorContext, fields: Fields) -> TrialForm:
    name, pending = context.request.path["name"], context.state.pending
    return TrialForm(context.request, context.checked.definition(), pending, name, fields)


def _answer(context: EditorContext, key: str) -> MadeUp:
    body, status = context.request.field("body"), context.request.field("status").strip() or "200"
    if key.startswith(("signal ", "python ")):
        with about("The made-up data"):
            return MadeUp(checked_data(body.strip() or "null"))
    if not (status.isascii() and status.isdigit() and len(status) == 3 and 200 <= int(status) <= 599):
        raise BadValue("A reply's status is a number from 200 to 599.")
    return MadeUp(body, int(status))


def _chosen(outcome: Outcome, workflow: str, position: str | None) -> ShownRun | None:
    """Returns the run that was asked for, or else the first that went wrong, or else the first."""
    asked = (run for run in outcome.runs if str(run.position) == position)
    wrong = (run for run in outcome.runs if run.state in (FAILED, HELD))
    own = (run for run in outcome.runs if run.workflow == workflow)
    return next(asked, None) or next(wrong, None) or next(own, None) or next(iter(outcome.runs), None)


def _summary(context: EditorContext, step: ShownStep) -> Summary:
    form, node = form_at(context.files.data, step.path), context.files.node(step.path)
    if node and isinstance(form, Steps) and (kind := words.kind_of(form, context.files.get(step.path))):
        return sentences.of_step(kind, form.kinds[kind], node)
    return Summary([Word("plain", "Run the Python function "), Word("name", str(step.path[1]))])
