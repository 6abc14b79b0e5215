"""The guards of a function that another returns. It goes on in the same run, and its own keys still hold."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from treadle.definition.model import Workflow
from treadle.engine.execute.context import SKIPPED, Break, Stretch
from treadle.engine.execute.limits import workflow_gate
from treadle.engine.execute.suspend import checkpoint_here
from treadle.engine.lifecycle import endings
from treadle.engine.lifecycle.launch import Ids, earlier_start, once_value
from treadle.engine.state.unit_of_work import Ledger
from treadle.errors import RunFailure
from treadle.store.queue.limiters import Gate, end_gate
from treadle.store.records import FAILED, HELD, Run, run_name
from treadle.values.lists import ListView
from treadle.values.types import Value


def is_skipped(stretch: Stretch, workflow: Workflow, arguments: Mapping[str, Value]) -> bool:
    """Returns whether the function's `only_when` is no, and then traces that."""
    if workflow.only_when is None:
        return False
    with _seeing(stretch, arguments):
        if workflow.only_when.evaluate(stretch):
            return False
    stretch.trace.append((stretch.path, None, SKIPPED, workflow.only_when.source))
    return True


def find_first(stretch: Stretch, workflow: Workflow, arguments: Mapping[str, Value]) -> Ids | None:
    """Returns the run that `once_per` makes this a repeat of. If there is none, the value is now this run's."""
    return earlier_start(stretch, workflow, arguments, stretch.run.due, (stretch.run.job, stretch.run.id))


def result_of_first(stretch: Stretch, workflow: Workflow, arguments: Mapping[str, Value], first: Ids) -> Value:
    """Returns what the function returned in that run. Raises Break while the run is unfinished."""
    ledger, (job, number) = stretch.ledger, first
    name = f"{run_name(number)}, the first with its `once_per` value,"
    run = next((each for each in ledger.in_hand if each.id <= number <= each.last), None)
    run = run or stretch.tx.queue.find(number)
    if stored := stretch.tx.once.result(workflow.name, once_value(stretch, workflow, arguments, stretch.run.due) or ""):
        return stretch.tx.codec.decode(stored)
    if run and run.state in (FAILED, HELD):
        reason = f"`{workflow.name}` is a repeat, and {name} is {run.state}. Retry or cancel that, and retry this run."
        raise Break(checkpoint_here(stretch), hold=reason)
    if run:
        stretch.effects.append(partial(_await, ledger, stretch.run, number))
        raise Break(checkpoint_here(stretch), gate=end_gate(number))
    if ledger.job(job).first_run == number and ledger.job(job).workflow == workflow.name:
        return ledger.job(job).result
    if workflow.returns:
        raise RunFailure(f"`{workflow.name}` is a repeat, and {name} has left no result. Cancel this run.")
    return None


def keep_result(stretch: Stretch, workflow: str, result: Value) -> None:
    """Stores a function's result with its `once_per` value, for repeats to return."""
    stretch.tx.once.set_result(workflow, stretch.run.job, stretch.run.id, _whole(result))


def pass_limits(stretch: Stretch, workflow: Workflow, arguments: Mapping[str, Value], *, again: bool) -> None:
    """Raises Break where the run must wait. `again` says that it has passed them for an earlier attempt."""
    if workflow.limits is None:
        return
    run, keeper = stretch.run, stretch.gatekeeper
    with _seeing(stretch, arguments):
        name = workflow_gate(workflow, stretch)
    if name in run.places and again:
        return
    if name in run.places and workflow.limits.concurrency:
        # It has its place. Those in line may wait for that very place, so it waits for the rate apart from them.
        if wake := keeper.pass_rate(name, workflow.limits):
            raise Break(checkpoint_here(stretch), wake=wake)
    elif keeper.pass_workflow(name, workflow.limits):
        run.also_holds = run.also_holds if name in run.places else (*(run.also_holds or ()), name)
    elif run.places and stretch.tx.gates.is_deadlock(name, run.id):
        raise RunFailure(
            f"This run and those that fill the `concurrency` of `{workflow.name}` wait for each other's places. "
            "Retry it, or have one of the functions use `run.schedule`."
        )
    else:
        raise Break(checkpoint_here(stretch), gate=name)


def _await(ledger: Ledger, run: Run, number: int) -> None:
    """Has the end of another run wake this one. That run may need this one's places, so it gives them up."""
    ledger.put_all_down()
    if first := endings.single_out(ledger, number):
        first.awaited = True
        ledger.tx.queue.save(first)
    gate = ledger.tx.gates.find(end_gate(number)) or Gate(end_gate(number), for_calls=False)
    gate.wake = None if first else ledger.tx.millis
    ledger.tx.gates.save(gate)
    ledger.give_up_places(run)


def _whole(value: Value) -> Value:
    """Returns the value with its stored lists read, since those go with history and a `once_per` value stays."""
    if isinstance(value, dict):
        return {name: _whole(each) for name, each in value.items()}
    return tuple(map(_whole, value)) if isinstance(value, tuple | ListView) else value


@contextmanager
def _seeing(stretch: Stretch, arguments: Mapping[str, Value]) -> Iterator[None]:
    outer, stretch.values = stretch.values, dict(arguments)
    try:
        yield
    finally:
        stretch.values = outer
