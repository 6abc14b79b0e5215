"""Sends the emails about failed and held runs. They are not runs, so they add nothing to a job's counts."""

import logging

from treadle.definition.model import Retry
from treadle.engine.calls import back_off
from treadle.engine.ledger import Ledger
from treadle.engine.reading import Reader
from treadle.errors import RunFailure
from treadle.outside import Call, Caller, Ending, MissingSetting, Outcome
from treadle.store import Transaction
from treadle.store.alerts import Alert
from treadle.store.presence import LEASE
from treadle.store.records import job_name

RETRY = Retry(attempts=30)

log = logging.getLogger("treadle")


def take_due(ledger: Ledger, caller: Caller, root: int | None) -> tuple[tuple[Alert, Call] | None, int | None]:
    """An alert to send, if one is due, and when to ask again."""
    tx = ledger.tx
    alert = tx.alerts.first(root)
    if alert and alert.wake <= tx.millis:
        alert = tx.alerts.first(root, lock=True)
    if alert is None or alert.wake > tx.millis:
        return None, alert.wake if alert else None
    call = _take(ledger, caller, alert)
    return (alert, call) if call else None, tx.millis


def _take(ledger: Ledger, caller: Caller, alert: Alert) -> Call | None:
    tx, definition = ledger.tx, ledger.plans.definition
    if definition.settings.email.alerts is None:
        tx.alerts.remove(alert.job)
        return None
    try:
        call = caller.prepare_alert(alert.subject, alert.body, Reader(tx, {}), definition, alert.token)
    except (RunFailure, MissingSetting) as error:
        record(tx, alert, Outcome(Ending.NOT_SET_UP, reason=str(error)))
        return None
    keep(tx, alert)
    return call


def keep(tx: Transaction, alert: Alert) -> None:
    """Puts an alert off for the length of a lease, so that no other worker sends it meanwhile."""
    alert.wake = tx.millis + LEASE
    tx.alerts.save(alert)


def record(tx: Transaction, alert: Alert, outcome: Outcome) -> None:
    alert.attempts += 1
    if outcome.ending is not Ending.ANSWERED:
        log.warning("The alert about %s was not sent: %s", job_name(alert.job), outcome.reason)
    if outcome.ending in (Ending.ANSWERED, Ending.REFUSED) or alert.attempts >= RETRY.attempts:
        tx.alerts.remove(alert.job)
    else:
        alert.wake = tx.millis + back_off(RETRY, alert.attempts)
        tx.alerts.save(alert)
