"""The logs, and one run with its steps."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from starlette.responses import Response

from treadle.definition.model import Source, Step
from treadle.engine.admin.control import UNFINISHED
from treadle.engine.admin.reports import RunDetail, StepReport, run_detail
from treadle.engine.execute.context import PASSED_OVER, SKIPPED
from treadle.engine.execute.steps.python import LOGGED
from treadle.engine.state.deployment import Hold, step_number, steps_by_path
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError, suggest
from treadle.store.queries.listings import Listings, RunFilter
from treadle.store.records import FAILED, HELD, STATES, Run, number_in
from treadle.values.dates import to_millis
from treadle.values.types import ValueType
from treadle.web.dashboard import written
from treadle.web.dashboard.context import PAGE, NotFound, RequestContext
from treadle.web.dashboard.inputs import Input, Recall
from treadle.web.dashboard.pages.jobs import find_job
from treadle.web.dashboard.run_lines import argument_types, run_line, stop_of

MOST_STEPS = 500  # a Python function can log without end


@dataclass(frozen=True, slots=True)
class StepLine:
    report: StepReport
    written: str
    condition: str | None = None
    inputs: Sequence[Input] = ()
    reads: Sequence[Input] = ()  # the arguments and results behind its condition, and behind inputs that are not known
    result_type: ValueType | None = None


def search(context: RequestContext) -> Response:
    state, job, text = context.option("state"), context.option("job"), context.option("text")
    if state and state not in STATES:
        raise TreadleError(f"A run cannot be `{state}`. {suggest(state, STATES)}")
    for kind in "run", "job":
        if number_in(text, kind) is not None:
            return context.redirect(context.url(f"/{kind}s", text))
    dates = context.date("From", context.option("since")), context.date("Until", context.option("until"))
    since, until = (to_millis(date) if date else None for date in dates)
    with context.reading() as unit:
        within, failed_steps = find_job(unit, job) if job else None, bool(context.option("failed_steps"))
        wanted = RunFilter(within, context.option("workflow"), state, since, until, text, failed_steps)
        page = Listings(unit.tx).runs(wanted, PAGE, context.after)
        return context.render("logs.html", page=page, lines=[run_line(unit, run) for run in page.items], states=STATES)


def show(context: RequestContext) -> Response:
    name = context.path["run"]
    with context.reading() as unit:
        number = number_in(name, "run")
        if number is None or not (stored := unit.tx.queue.find(number) or unit.tx.history.find(number)):
            raise NotFound(f"There is no run `{name}`. Ids look like run-345.")
        run = run_detail(unit, number)
        types = argument_types(unit, run.version)
        return context.render(
            "run.html",
            run=run,
            types=types,
            user=find_job(unit, run.job).user_id,
            steps=list(_step_lines(unit, run, stored, types)),
            stop=stop_of(unit, number) if run.state in (FAILED, HELD) else None,
        )


def _step_lines(unit: UnitOfWork, run: RunDetail, stored: Run, types: dict[str, ValueType]) -> Iterator[StepLine]:
    version = unit.tx.versions.find(run.version)
    source: Source = version.source if version else {"name": "", "workflows": {}}
    steps: dict[str, Step] = {}
    with suppress(Hold):  # a version that no longer fits the app can still be read
        workflow = unit.deployment.workflow(unit.tx, run.version)
        steps = {step_number(path): step for path, step in steps_by_path(workflow)}
    recall = Recall(unit, steps, stored.arguments, unit.job(stored.job).user_id, run.started or run.due)
    names = {name: Input(name, value, types.get(name)) for name, value in run.arguments.items()}
    for report in (*run.steps[:MOST_STEPS], *_open_call(run, stored, steps)):
        if report.outcome == LOGGED or (step := steps.get(report.step)) is None:
            own = written.written_step(source, report.step) if report.step and report.outcome != LOGGED else {}
            yield StepLine(report, "\n".join(written.lines(own)))
            continue
        own = written.written_step(source, report.step)
        outer, _, place = report.step.rpartition(".")
        inputs = [] if report.outcome in (SKIPPED, PASSED_OVER) else recall.inputs(report.step)
        reads = [names[outer + key] for key in sorted(recall.reads(report.step, inputs)) if outer + key in names]
        inputs = [replace(each, value=redact(unit.scrubber, each.value)) for each in inputs]
        recall.tell(report.step, report.result)
        names[outer + step.key] = Input(own.get("as", f"result of step {place}"), report.result, step.result)
        condition = own.pop("only_when", None)
        yield StepLine(report, "\n".join(written.lines(own)), condition, inputs, reads, step.result)


def _open_call(run: RunDetail, stored: Run, steps: dict[str, Step]) -> Iterator[StepReport]:
    """The outside step that an unfinished run stands at, which history does not have yet."""
    if run.state in UNFINISHED and stored.checkpoint and not stored.checkpoint.answered:
        number = step_number(stored.checkpoint.path)
        if number in steps and all(report.step != number for report in run.steps):
            yield StepReport(number, steps[number].label, run.state, None, None)
