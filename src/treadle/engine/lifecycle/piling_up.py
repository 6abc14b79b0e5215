"""Finds the slow loops that pile up, because each tick starts another copy and none is seen to end.

The waiting run of such a loop gets a key that all its copies share, so one lookup in the keys' index finds another.
"""

from hashlib import sha256

from treadle.engine.state.guards import COPY_KEY, Parent
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.codec import encode
from treadle.store.records import Run


def piles_up(unit: UnitOfWork, run: Run, by: Parent) -> bool:
    """Returns whether a run that is due much later belongs to a loop that has a copy from another tick.

    A loop can have copies if `check` proves that it never ends, or if it passes its arguments on unchanged.
    """
    loops, parent = unit.deployment.definition.loops, by.run
    if run.key is not None or run.fan_out or not by.is_led_to_by(run.workflow, loops):
        return False
    arguments = ""
    if run.workflow not in loops.endless and (arguments := encode(run.arguments)) != encode(parent.arguments):
        return False
    if not any(origin.ticked for origin in unit.origins(unit.job(parent.job))):
        return False
    run.key = COPY_KEY + sha256(f"{run.workflow} {arguments}".encode()).hexdigest()
    return unit.tx.queue.has_key_outside(run.key, parent.root)
