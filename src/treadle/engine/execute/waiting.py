"""How a step waits for signals or a time: it suspends the run, and looks its keys up when the run comes back.

A run may come back before anything has happened, and the step then suspends it again.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime, timedelta
from enum import Enum, auto

from treadle import fault_points
from treadle.engine.execute.context import RunContext, Suspend
from treadle.engine.execute.suspend import here
from treadle.engine.state.deployment import Hold
from treadle.errors import BadValue, RunFailure
from treadle.store.queue.signals import Signal
from treadle.store.records import NEVER, Wait
from treadle.values.dates import MILLISECOND, to_millis
from treadle.values.signals import checked_key


class NoSignal(Enum):
    YET = auto()
    TIMED_OUT = auto()


def deadline(context: RunContext, end: timedelta | datetime, *, is_for_signal: bool) -> int:
    """Returns when a wait that begins now ends."""
    now = context.tx.micros() // 1000
    if is_for_signal and isinstance(end, timedelta):
        end = max(end, MILLISECOND)  # with a time-out of nothing, a signal from this very millisecond still counts
    until = to_millis(end) if isinstance(end, datetime) else now - (-end // MILLISECOND)
    if until >= NEVER:
        raise RunFailure("The wait would end after the year 9998. Check its length or its date.")
    return until


def key_to_wait_for(key: str, received: Collection[str]) -> str:
    """Returns the key, or fails the step. `received` has the keys whose signals the run has got."""
    if key in received:
        raise RunFailure(
            f"This run has already received the signal `{key}`, and only the first with a key counts. "
            "Give each wait a key of its own, such as one with a number."
        )
    try:
        return checked_key(key)
    except BadValue as error:
        raise RunFailure(str(error)) from None


def last_wait(context: RunContext) -> Wait | None:
    """Returns what the current step suspended the run for, if the run has come back to it from a wait."""
    resumed = context.resumed
    status = resumed.call.status if resumed and resumed.path == context.path and resumed.entered else None
    return status if isinstance(status, Wait) else None


def look_up(context: RunContext, key: str, until: int | None) -> Signal | NoSignal:
    """Returns a key's signal if it was stored before the deadline. Any answer but YET is the same at every later look.

    For many keys, one `tx.signals.find` first saves a query for each.
    """
    tx, wait = context.tx, last_wait(context)
    if wait and wait.given is not None and wait.keys == (key,):
        return Signal(wait.given, tx.millis if until is None else min(tx.millis, until - 1), wait.renames)
    is_late = until is not None and until <= tx.millis
    signal = tx.signals.find([key], lock=is_late).get(key)
    fault_points.reach(fault_points.after_looking_for_signal, key)
    if signal is None:
        return NoSignal.TIMED_OUT if is_late else NoSignal.YET
    return signal if until is None or signal.stored < until else NoSignal.TIMED_OUT


def suspend(context: RunContext, keys: Collection[str], until: int | None, *, dated: bool = False) -> Suspend:
    """Returns the Suspend to raise, to wait for the first of some signals and a time. A stored signal ends it at once.

    `dated` says that the time is a chosen date, which stays if the clock is put back.
    """
    return Suspend(Wait(tuple(keys), until, dated), here(context))


def hold_for_data(context: RunContext, key: str, until: int | None, error: BadValue) -> Suspend:
    """Returns the Suspend to raise where a signal's data does not fit. `look_up` then gives any replacement."""
    position = here(context)
    position.call.status = replace(last_wait(context) or Wait((), None), keys=(key,), until=until, given=None)
    why = f"The data of the signal `{key}` does not fit. {error} Retry the run with `--result` and data that does."
    return Suspend(Hold(why), position)
