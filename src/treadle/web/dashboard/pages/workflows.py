"""The app's workflows: the map, one as a diagram with its form, a simulation, and a version."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from starlette.responses import Response

from treadle.app import Simulation
from treadle.app.dashboard import DashboardView, written
from treadle.app.data import about
from treadle.definition.model import Definition, Schedule, Step, Workflow, is_outside
from treadle.errors import TreadleError
from treadle.values.dates import parse_duration
from treadle.web.dashboard import workflow_map
from treadle.web.dashboard.acting import act
from treadle.web.dashboard.context import KEPT_FOR_BACK, NotFound, RequestContext
from treadle.web.dashboard.forms import StartForm
from treadle.web.dashboard.values import SimulatedFormatter

MOST_SIMULATED_RUNS = 100_000
MOST_SIMULATED_DAYS = 3660


@dataclass(frozen=True, slots=True)
class Card:
    """A step in a workflow's diagram."""

    step: Step
    details: str
    is_outside: bool
    targets: list[tuple[str, str]]
    loops: bool


def find_workflow(context: RequestContext) -> Workflow:
    if (workflow := context.definition.workflows.get(name := context.path["workflow"])) is None:
        raise NotFound(f"The current app has no workflow `{name}`. Its runs are still in the logs.")
    return workflow


def listing(context: RequestContext) -> Response:
    definition = context.definition
    rows = [(workflow, _traits(definition, workflow)) for workflow in definition.workflows.values()]
    laid_out = workflow_map.lay_out(definition.workflows, context.app.links())
    box = workflow_map.WIDTH, workflow_map.HEIGHT
    return context.render("workflows.html", rows=rows, map=laid_out, box=box, warnings=context.warnings)


def show(context: RequestContext, problem: str | None = None) -> Response:
    workflow = find_workflow(context)
    cards = [_card(workflow, step, context.app.links()) for step in workflow.steps]
    with context.reading() as view:
        return context.render(
            "workflow.html",
            400 if problem else 200,
            KEPT_FOR_BACK,
            workflow=workflow,
            traits=_traits(context.definition, workflow),
            cards=cards,
            loop_end=max((card.step.number for card in cards if card.loops), default=0),
            warnings=[each for each in context.warnings if each.workflow == workflow.name],
            versions=[each for each in view.versions(workflow.name) if each != workflow.version],
            form=StartForm(context, workflow),
            problem=problem,
        )


def start(context: RequestContext) -> Response:
    try:
        return act(context, StartForm(context, find_workflow(context)).read_job(), short=True)
    except TreadleError as error:
        return show(context, str(error))


def simulate(context: RequestContext) -> Response:
    """Shows what the workflow would do, on a copy and with nothing sent."""
    workflow = find_workflow(context)
    try:
        with about("Simulate for"):
            length = parse_duration(context.field("length").strip() or "1d")
        if length.days > MOST_SIMULATED_DAYS:
            raise TreadleError("A simulation here goes on for ten years at most. Give a shorter time.")
        until = max(context.now, context.date("Start at", context.field("at").strip()) or context.now) + length
        with replies_file(context) as replies, Simulation(context.app, context.now, replies, alone=True) as simulation:
            StartForm(context, workflow).read(simulation.app)()
            report = simulation.run(until, MOST_SIMULATED_RUNS)
            with simulation.app.database.view(DashboardView) as copy, context.reading() as real:
                simulated = SimulatedFormatter(copy, real, context.url)
                return context.render(
                    "simulation.html",
                    200,
                    KEPT_FOR_BACK,
                    workflow=workflow,
                    report=report,
                    until=until,
                    simulated=simulated,
                )
    except (TreadleError, OverflowError) as error:
        return show(context, str(error))


def version(context: RequestContext) -> Response:
    name = context.path["version"]
    with context.reading() as view:
        if (source := view.source(name)) is None:
            raise NotFound(f"There is no version `{name}`.")
    current = context.definition.workflows.get(source["name"])
    old = written.version_lines(source)
    lines = list(written.difference(old, written.version_lines(current.source) if current else old))
    return context.render("version.html", name=name, workflow=source["name"], current=current, lines=lines)


@contextmanager
def replies_file(context: RequestContext) -> Iterator[Path]:
    """Yields the form's replies to calls, as the file that a simulation takes."""
    with TemporaryDirectory(prefix="treadle-") as folder:
        path = Path(folder, "replies.yaml")
        path.write_text(context.field("replies"), encoding="utf-8")
        try:
            yield path
        except TreadleError as error:
            raise TreadleError(str(error).replace(str(path), "“Replies”")) from None


def _card(workflow: Workflow, step: Step, links: workflow_map.Links) -> Card:
    own = written.written_step(workflow.source, str(step.number))
    details = {key: value for key, value in own.items() if key != "only_when" and f"{key} {value}" != step.label}
    loops = isinstance(step.action, Schedule) and step.action.start.workflow == workflow.name
    targets = [each for each in workflow_map.targets(step, workflow.name, links) if each[0] != workflow.name]
    return Card(step, "\n".join(written.lines(details)), is_outside(step.action), targets, loops)


def _traits(definition: Definition, workflow: Workflow) -> list[str]:
    own, traits = written.plain(workflow.source["workflows"][workflow.name]), []
    if workflow.count_runs:
        traits.append("loop, proven to end")
    elif workflow.name in workflow.schedules:
        most = workflow.max_loops or definition.settings.max_depth
        limit = f"max_loops: {most:.0f}" if workflow.max_loops else f"max_depth: {most:.0f}"
        traits.append(f"loop, with {'no limit' if math.isinf(most) else limit}")
    if workflow.function:
        kind = "flow" if workflow.function.is_flow else "call" if workflow.function.is_call else "transaction"
        traits.append(f"Python {kind}")
    if endpoint := definition.endpoints.get(workflow.name):
        traits.append("public endpoint" if endpoint.public else "endpoint")
    keys = "trigger", "cron", "rate", "concurrency", "per", "once_per", "budget", "queue", "priority"
    return traits + [f"{key}: {own[key]}" for key in keys if key in own]
