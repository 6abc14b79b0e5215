"""Takes a run through the `rate` and `concurrency` of its workflow, or of a function that it goes on with."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from treadle.definition.model import Workflow
from treadle.engine.execute.context import AtLimiter, RunContext, Suspend, Until
from treadle.engine.execute.limits import ROOM, begins_with_call, workflow_limiter
from treadle.engine.execute.suspend import here
from treadle.engine.state.deployment import Hold
from treadle.engine.state.read_ahead import MOST, Probes
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.store import Transaction
from treadle.store.queue.starts import Start
from treadle.store.records import Position, Run
from treadle.values.types import Value

FEWEST = 64  # runs whose limiters are read together, the first time in a batch


def pass_own_limits(context: RunContext) -> None:
    """Takes the limits of the run's workflow, or raises Suspend."""
    run, workflow = context.run, context.workflow
    if run.holds:
        if _is_attempt(context):
            _read_ahead(context, run.holds, workflow)
            _pass_again(context, run.holds, workflow, None)
        return
    name = workflow_limiter(workflow, context)
    if run.also_holds and name in run.also_holds:  # a run counts once
        run.also_holds = tuple(each for each in run.also_holds if each != name)
    else:
        _read_ahead(context, name, workflow)
        if not context.limiters.passes(run, name, workflow):
            raise Suspend(AtLimiter(name))
    run.holds = name


def pass_limits(context: RunContext, workflow: Workflow, arguments: Mapping[str, Value], *, again: bool) -> None:
    """Takes a returned function's limits, or raises Suspend. `again` says that it has passed them before."""
    if workflow.limits is None:
        return
    run = context.run
    with context.seeing(dict(arguments), context.scheduled):
        name = workflow_limiter(workflow, context)
    _read_ahead(context, name, workflow)
    if name in run.places:
        if not again or begins_with_call(workflow):
            _pass_again(context, name, workflow, here(context))
    elif context.limiters.passes(run, name, workflow):
        run.also_holds = (*(run.also_holds or ()), name)
    elif run.places and context.tx.limiters.is_deadlock(name, run.id):
        raise RunFailure(
            f"This run and those that fill the `concurrency` of `{workflow.name}` wait for each other's places. "
            "Retry it, or have one of the functions use `run.schedule`."
        )
    else:
        raise Suspend(AtLimiter(name), here(context))


def _is_attempt(context: RunContext) -> bool:
    """Returns whether the run has come back to make the call that its workflow begins with."""
    position, workflow = context.resumed, context.workflow
    if position is None or position.has_outcome or position.continuation or not begins_with_call(workflow):
        return False
    # From the front of its service's line it goes at once, or it could go back and forth between the two.
    return position.path == workflow.steps[0].key and not (
        position.call.service and context.limiters.granted not in (None, ROOM, context.run.holds)
    )


def _pass_again(context: RunContext, name: str, workflow: Workflow, position: Position | None) -> None:
    """Takes a run through a limiter that it holds already."""
    assert workflow.limits is not None
    if workflow.limits.concurrency:
        # Those in line may wait for its very place, so it waits for the rate apart from them.
        if wake := context.limiters.pass_rate(context.run, name, workflow):
            raise Suspend(Until(wake), position)
    elif not context.limiters.passes(context.run, name, workflow):
        raise Suspend(AtLimiter(name), position)


def _read_ahead(context: RunContext, name: str, workflow: Workflow) -> None:
    """Reads a limiter that `per` has named, together with those that the next runs are likely to come to."""
    tx, limiters = context.tx, context.limiters
    if not (workflow.per and tx.is_remote) or tx.limiters.is_read(name):
        return
    upcoming = list(islice(_upcoming(context), min(FEWEST << 2 * limiters.reads, MOST)))
    limiters.reads += 1
    names = {name: workflow}

    def probe(tx: Transaction, place: int) -> None:
        workflow, arguments = upcoming[place]
        names[workflow_limiter(workflow, Reader(tx, arguments, context.user))] = workflow

    probes, places = Probes(tx, probe, lasting=False), range(len(upcoming))
    if probes.read(places)[0]:
        probes.run(places, enough=len(places))
    tx.limiters.read(names, [name for name, each in names.items() if each.limits and each.limits.concurrency])


def _upcoming(context: RunContext) -> Iterator[tuple[Workflow, dict[str, Value]]]:
    """Yields the workflows with limits that the batch's next runs enter, and their arguments."""
    unit, workflows = context.unit, context.unit.deployment.definition.workflows
    for run in chain(unit.ready, *unit.read_ahead.values()):
        if (left := run.position and run.position.continuation) and left.next:
            if (workflow := workflows.get(left.next.function)) and workflow.limits:
                yield workflow, dict(left.next.arguments)
            continue
        with suppress(Hold):
            if (workflow := unit.deployment.workflow(unit.tx, run.version)).limits:
                yield from ((workflow, arguments) for arguments in _arguments(run))
    for start in unit.claimed:
        if isinstance(start, Start) and (workflow := workflows.get(start.workflow)) and workflow.limits:
            yield workflow, unit.tx.codec.decode(start.arguments)


def _arguments(run: Run) -> Iterator[dict[str, Value]]:
    """Yields a run's arguments, or those of each run of a fan-out."""
    if run.fan_out is None:
        yield run.arguments
        return
    rest = replace(run)
    while rest.count:
        (first := rest.split(1)).take_item()
        yield first.arguments
