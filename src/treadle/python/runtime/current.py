"""The run that a function's code is inside, as that code can know it."""

from contextvars import ContextVar

from treadle.errors import TreadleError
from treadle.outside.bodies import Attempt
from treadle.python.data import DataAccess, DataMethods
from treadle.python.run import Invocation
from treadle.python.things import User, active
from treadle.store.records import job_name, run_name


class CurrentRun:
    """What `treadle.current()` returns. Any thread may use that of a call."""

    __slots__ = ("_attempt", "_data")

    def __init__(self, attempt: Attempt, data: DataAccess) -> None:
        self._attempt, self._data = attempt, data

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
        return DataMethods(self._data).get(User, self._attempt.user) if self._attempt.user else None


of_call: ContextVar[CurrentRun] = ContextVar("the run of the call that this code is inside")


def current() -> CurrentRun:
    """Returns the run that this code is inside."""
    if isinstance(invocation := active.invocation, Invocation):
        return CurrentRun(Attempt("", invocation.context.run, 1, invocation.context.user), invocation)
    if (run := of_call.get(None)) is None:
        raise TreadleError(
            "There is a current run only inside a function that a worker runs. For another thread, get it first and "
            "pass it on."
        )
    return run
