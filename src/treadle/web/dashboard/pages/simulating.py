"""What a workflow would do, on a copy and with nothing sent."""

from collections import defaultdict

from starlette.responses import Response

from treadle.app import Simulation
from treadle.app.data import about
from treadle.app.simulation import SimulatedRun
from treadle.errors import TreadleError
from treadle.values.dates import parse_duration
from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.forms import StartForm
from treadle.web.dashboard.pages import workflows

MOST_RUNS = 100_000
LONGEST_DAYS = 3660


def simulate(context: RequestContext) -> Response:
    workflow = workflows.find_workflow(context)
    try:
        with about("Simulate for"):
            length = parse_duration(context.field("length").strip() or "1d")
        if length.days > LONGEST_DAYS:
            raise TreadleError("A simulation here goes on for ten years at most. Give a shorter time.")
        until = max(context.now, context.date("Start at", context.field("at").strip()) or context.now) + length
        with Simulation(context.app, context.now) as simulation:
            StartForm(context, workflow).start(simulation.app)
            report = simulation.run(until, MOST_RUNS)
    except (TreadleError, OverflowError) as error:
        return workflows.show(context, str(error))
    groups: defaultdict[tuple[str, str], list[SimulatedRun]] = defaultdict(list)
    for run in report.runs:
        groups[run.workflow, run.state].append(run)
    return context.render("simulation.html", workflow=workflow, report=report, groups=groups.values(), until=until)
