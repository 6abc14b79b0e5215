"""The logs, and one run with its steps."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

from starlette.responses import Response

from treadle.definition.model import Source, Step
from treadle.engine.ledger import Ledger
from treadle.engine.plans import Hold, step_number, steps_by_path
from treadle.engine.reports import RunDetail, StepReport, run_detail
from treadle.errors import TreadleError, suggest
from treadle.store.listings import Listings, RunFilter
from treadle.store.records import FAILED, HELD, STATES, number_in
from treadle.values.dates import to_millis
from treadle.values.types import Value, ValueType
from treadle.web.dashboard import written
from treadle.web.dashboard.pages.jobs import find_job
from treadle.web.dashboard.run_lines import argument_types, run_line, stop_of
from treadle.web.dashboard.visit import PAGE, NotFound, Visit

MOST_STEPS = 500  # a Python function can log without end

Input = tuple[str, Value, ValueType | None]


@dataclass(frozen=True, slots=True)
class StepLine:
    report: StepReport
    written: str
    condition: str | None
    inputs: list[Input]
    result_type: ValueType | None


def search(visit: Visit) -> Response:
    state, job, text = visit.option("state"), visit.option("job"), visit.option("text")
    if state and state not in STATES:
        raise TreadleError(f"A run cannot be `{state}`. {suggest(state, STATES)}")
    for kind in "run", "job":
        if number_in(text, kind) is not None:
            return visit.redirect(visit.url(f"/{kind}s", text))
    dates = visit.date("From", visit.option("since")), visit.date("Until", visit.option("until"))
    since, until = (to_millis(date) if date else None for date in dates)
    with visit.reading() as ledger:
        wanted = RunFilter(find_job(ledger, job) if job else None, visit.option("workflow"), state, since, until, text)
        page = Listings(ledger.tx).runs(wanted, PAGE, visit.after)
        return visit.render("logs.html", page=page, lines=[run_line(ledger, run) for run in page.items], states=STATES)


def show(visit: Visit) -> Response:
    name = visit.path["run"]
    with visit.reading() as ledger:
        number = number_in(name, "run")
        if number is None or not (ledger.tx.queue.find(number) or ledger.tx.history.find(number)):
            raise NotFound(f"There is no run `{name}`. Ids look like run-345.")
        run = run_detail(ledger, number)
        types = argument_types(ledger, run.version)
        return visit.render(
            "run.html",
            run=run,
            types=types,
            user=find_job(ledger, run.job).user_id,
            steps=list(_step_lines(ledger, run, types)),
            stop=stop_of(ledger, number) if run.state in (FAILED, HELD) else None,
        )


def _step_lines(ledger: Ledger, run: RunDetail, types: dict[str, ValueType]) -> Iterator[StepLine]:
    stored = ledger.tx.versions.find(run.version)
    source: Source = stored.source if stored else {"name": "", "workflows": {}}
    steps: dict[str, Step] = {}
    with suppress(Hold):  # a version that no longer fits the app can still be read
        workflow = ledger.plans.workflow(ledger.tx, run.version)
        steps = {step_number(path): step for path, step in steps_by_path(workflow)}
    results: dict[str, Input] = {}
    for report in run.steps[:MOST_STEPS]:
        step, own = steps.get(report.step), written.written_step(source, report.step) if report.step else {}
        outer, dot, place = report.step.rpartition(".")
        inputs = []
        for key in written.names_read(step) if step else ():
            if not outer and key in run.arguments:
                inputs.append((key, run.arguments[key], types.get(key)))
            elif result := results.get(outer + dot + step_number(key)) if key.startswith("#") else None:
                inputs.append(result)
        result_type = step.result if step else None
        results[report.step] = own.get("as", f"result of step {place}"), report.result, result_type
        condition = own.pop("only_when", None)
        yield StepLine(report, "\n".join(written.lines(own)), condition, inputs, result_type)
