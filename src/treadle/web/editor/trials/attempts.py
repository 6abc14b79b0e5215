"""Runs each trial in a thread of its own, so that no page waits for it, and keeps the last one of each workflow."""

import logging
import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from treadle.app.dashboard import DashboardView
from treadle.app.model import DataChange
from treadle.app.trial import DraftTrial, MadeUp
from treadle.errors import TreadleError
from treadle.web.dashboard.pages.workflows import replies_file
from treadle.web.editor.trials.form import Fields, TrialForm
from treadle.web.editor.trials.outcome import Outcome, Presenter

MOST_KEPT = 10
MOST_AT_ONCE = 3  # a thread cannot be stopped while it blocks, or if it catches every exception

log = logging.getLogger("treadle")


@dataclass(slots=True)
class Attempt:
    workflow: str
    revision: int  # of the draft that was tried
    began: datetime
    fields: Fields
    answers: Mapping[str, MadeUp]
    stopping: threading.Event = field(default_factory=threading.Event)
    ended: threading.Event = field(default_factory=threading.Event)
    outcome: Outcome | None = None
    problem: str | None = None


class Attempts:
    """All tabs share them, as they do the draft. A new one stops the one before."""

    def __init__(self) -> None:
        self._kept: dict[str, Attempt] = {}
        self._lock = threading.Lock()
        self._unended: list[Attempt] = []
        self.latest: Attempt | None = None

    def of(self, workflow: str) -> Attempt | None:
        return self._kept.get(workflow)

    def begin(self, attempt: Attempt, form: TrialForm, pending: Sequence[DataChange]) -> None:
        with self._lock:
            if self.latest:
                self.latest.stopping.set()
            self._unended = [each for each in self._unended if not each.ended.is_set()]
            if len(self._unended) >= MOST_AT_ONCE:
                names = ", ".join(dict.fromkeys(f"`{each.workflow}`" for each in self._unended))
                raise TreadleError(
                    f"{MOST_AT_ONCE} earlier trials have not stopped ({names}), so no other is begun. If that lasts, a "
                    "Python function waits for ever or catches every exception. Mend it, and restart the server."
                )
            self._unended.append(attempt)
            others = [each for each in self._kept.items() if each[0] != attempt.workflow]
            self._kept, self.latest = dict([*others[1 - MOST_KEPT :], (attempt.workflow, attempt)]), attempt
        threading.Thread(target=_run, args=(attempt, form, pending), name="treadle-trial", daemon=True).start()


def _run(attempt: Attempt, form: TrialForm, pending: Sequence[DataChange]) -> None:
    context = form.context
    try:
        form.take_past(fill=False)
        start = context.date("Start at", context.field("at").strip()) or attempt.began
        draft = context.definition, pending
        with (
            replies_file(context) as replies,
            DraftTrial(context.app, draft, start, replies, attempt.answers, attempt.stopping) as trial,
        ):
            form.start(trial)
            report = trial.run()
            with trial.app.database.view(DashboardView) as copy:
                attempt.outcome = Presenter(copy, report, form.scrub).outcome()
    except (TreadleError, OverflowError) as error:
        attempt.problem = form.scrub(str(error))
    except Exception:
        log.exception("A trial met a fault in Treadle")
        attempt.problem = "The server met a fault. Its log has the details."
    finally:
        attempt.ended.set()
