"""Starts a job from the body of a Python call, as a detached hop of the run that makes the call."""

from dataclasses import replace

from treadle.engine.lifecycle.enqueue import Enqueued, admit, count_hops, enqueue
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state.guards import Parent
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.store.records import CANCELLED, Run, run_name


def enqueue_from_call(unit: UnitOfWork, request: StartRequest, reader: Reader, calling: Run) -> Enqueued:
    """Starts what the request asks for. `calling` is the run as it was when its call began.

    Only a loop's hop locks the calling job, since the start may be in an application's long transaction.
    """
    tx, loops = unit.tx, unit.deployment.definition.loops
    parent = Parent(calling, {}, has_ended=False, in_call=True)
    tx.jobs.share_calls(calling.root)
    is_loop = any(parent.is_led_to_by(name, loops) for name in request.workflows)
    if is_loop:
        tx.expand_start("job", calling.job)
    is_short = tx.has_starts and tx.starts.has(calling.job)  # first, since it may move to the queue at any time
    stored = tx.queue.find(calling.id, lock=is_loop)
    if stored is None and not is_short:  # the body, or a task that it left, has outlived the run
        if (ended := tx.history.find(calling.id)) and ended.state == CANCELLED:
            raise TreadleError(f"{run_name(calling.id)} is cancelled, so its call cannot start `{request.workflow}`.")
        if tx.jobs.find(calling.job) is None:
            return enqueue(unit, request, reader)
    start = enqueue(unit, replace(request, detach=True), reader, calling)
    if start.is_repeat:
        return start
    if stored and stored.checkpoint:
        parent.hops.update(stored.checkpoint.hops or ())
    count_hops(parent, [start])
    if is_loop:
        parent.multiplying = unit.origin(unit.job(calling.job)).multiplying or ()
        if stored and stored.checkpoint:  # for its later hops to tell whether the loop multiplies
            stored.checkpoint.hops = parent.hops
            tx.queue.save(stored)
    admit(unit, start, parent, reader.user)
    unit.guard(unit.job(start.job))  # or its own call would start the next before a guard is looked at
    return start
