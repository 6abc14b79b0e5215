"""The guards against runaways: how deep a hop is, and when a run or a whole job is held."""

from treadle.definition.model import Settings, Workflow
from treadle.store.records import WAITING, Job, Run

HOUR = 3_600_000
MOST_WAITING = 2_000_000
MOST_NESTED_JOBS = 1000


def hop(parent: Run, target: Workflow, due: int, now: int, *, timed: bool, proven: bool) -> tuple[int, int]:
    """The depth of a run that `parent` schedules, and its place in a chain of self-hops."""
    is_self = parent.workflow == target.name
    loops = parent.loops + 1 if is_self else 1
    # `at: scheduled date/time + hours:1` is an hour after the last run was due, but a little less from now.
    if due - now >= HOUR or (timed and due > now and due - parent.due >= HOUR):
        return 1, loops
    if is_self and (proven or target.max_loops is not None):
        return parent.depth, loops
    return parent.depth + 1, loops


def run_hold(run: Run, workflow: Workflow, settings: Settings) -> str | None:
    if run.depth > settings.max_depth:
        return (
            f"It is {run.depth} hops deep, past the limit of {settings.max_depth:g}, so it may be a runaway. If it is "
            f"meant to go on, give `{workflow.name}` an end that `check` can prove, or `max_loops`, and retry the run."
        )
    if workflow.max_loops is not None and run.loops > workflow.max_loops:
        return (
            f"`{workflow.name}` has run {run.loops - 1:,} times in a row, which is its `max_loops`. "
            "Retry the run to allow as many again."
        )
    return None


def job_hold(job: Job) -> str | None:
    # Sums of prices are not exact, and a budget that is just met must count as reached.
    if job.budget is not None and job.workload - job.budget_from >= job.budget - 1e-7:
        return f"It has used its budget of {job.budget:,g} workload units. Retry the job to allow as much again."
    if job.runs[WAITING] - job.waiting_from >= MOST_WAITING:
        return (
            f"It has {job.runs[WAITING]:,} waiting runs, so it may be a runaway. Cancel the job, or retry it to go on."
        )
    return None
