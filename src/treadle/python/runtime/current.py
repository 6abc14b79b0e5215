"""The run that a function's code is inside, as that code can know it."""

from contextvars import ContextVar
from types import SimpleNamespace

from treadle.errors import TreadleError
from treadle.outside.bodies import Attempt
from treadle.outside.model import CallStatus, Progress
from treadle.python.data import DataAccess, DataMethods
from treadle.python.functions import direct_key
from treadle.python.run import Invocation, Run, progress_count
from treadle.python.things import User, active
from treadle.store.records import job_name, run_name

_NO_RUN = SimpleNamespace(id=0, job=0)  # of a function that is called directly


class CurrentRun:
    """What `treadle.current()` returns. Any thread may use that of a call."""

    __slots__ = ("_attempt", "_data", "_status")

    def __init__(self, attempt: Attempt, data: DataAccess | None, status: CallStatus) -> None:
        self._attempt, self._data, self._status = attempt, data, status

    @property
    def id(self) -> str:
        return run_name(self._attempt.run.id)

    @property
    def job(self) -> str:
        return job_name(self._attempt.run.job)

    @property
    def attempt(self) -> int:
        """Which attempt at the call this is, from 1. Those that were cut off or that a person retried count too."""
        return self._attempt.number

    @property
    def user(self) -> User | None:
        """The user who started the job."""
        return DataMethods(self._data).get(User, self._attempt.user) if self._data and self._attempt.user else None

    @property
    def cancelled(self) -> bool:
        """Whether the run has been cancelled. The worker looks once a second, so reading this costs nothing."""
        return self._status.cancelled

    def progress(self, done: int | None = None, total: int | None = None) -> None:
        """Sets how far the run is, and how far it has to go. The worker stores the latest once a second."""
        if isinstance(self._data, Invocation):
            Run(self._data).progress(done, total)
            return
        before = self._status.progress or Progress(None, None)
        self._status.progress = Progress(
            before.done if done is None else progress_count(done),
            before.total if total is None else progress_count(total),
        )


of_call: ContextVar[CurrentRun] = ContextVar("the run of the call that this code is inside")


def current() -> CurrentRun:
    """Returns the run that this code is inside."""
    if isinstance(invocation := active.invocation, Invocation):
        return CurrentRun(Attempt("", invocation.context.run, 1, invocation.context.user), invocation, CallStatus())
    if run := of_call.get(None):
        return run
    if key := direct_key.get(None):
        return CurrentRun(Attempt(key, _NO_RUN, 1, None), None, CallStatus())
    raise TreadleError(
        "There is a current run only inside a function of the app. For another thread, get it first and pass it on."
    )
