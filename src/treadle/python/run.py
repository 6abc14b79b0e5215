"""What a transaction function works through. All that it does commits with its run, or not at all."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from treadle.engine.execute.context import NotHere, RunContext
from treadle.engine.execute.steps import flow, python
from treadle.engine.execute.steps import schedule as scheduling
from treadle.engine.execute.steps.python import LOGGED
from treadle.engine.state.deployment import Hold
from treadle.errors import BadValue, RunFailure, TreadleError
from treadle.outside import MissingSetting
from treadle.python.binding.targets import Length
from treadle.python.data import Data
from treadle.python.functions import Given
from treadle.python.things import User, active
from treadle.python.types.converters import INT, STR, dump_items, optional
from treadle.store import StoreError
from treadle.store.records import job_name, run_name
from treadle.values.types import Value

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from treadle.python.runtime.program import Bindings, Program
    from treadle.python.sessions import Sessions

T = TypeVar("T")
Addresses = str | Iterable[str]


class Run(Data):
    __slots__ = ("_bindings", "_emails", "_fatal", "_lent", "_sessions", "_stretch")

    def __init__(self, program: Program, context: RunContext) -> None:
        self._stretch, self._bindings = context, program.bind(context.unit.deployment.definition)
        self._emails: list[dict[str, Value]] = []
        self._fatal: Exception | None = None  # ends the run even if the function catches it
        self._lent: Connection | None = None
        self._sessions: Sessions | None = None

    @property
    def id(self) -> str:
        return run_name(self._stretch.run.id)

    @property
    def job(self) -> str:
        return job_name(self._stretch.job.id)

    @property
    def now(self) -> datetime:
        """By Treadle's clock, which tests and `simulate` move."""
        return self._stretch.now

    @property
    def due(self) -> datetime:
        return self._stretch.scheduled

    @property
    def user(self) -> User | None:
        """Who started the job."""
        return self.get(User, self._stretch.user) if self._stretch.user else None

    @property
    def connection(self) -> Connection:
        """For your own tables. Its writes commit with the run, so do not commit, roll back or close it."""
        from treadle.python.sessions import Sessions  # SQLAlchemy is slow to import

        if self._lent is None or not self._lent.in_nested_transaction():
            self._lent = self._write(_connection)
            self._sessions = Sessions.watch(self._lent)
        return self._lent

    def schedule(
        self,
        workflow: Given[Any],
        /,
        *,
        at: datetime | None = None,
        after: Length | None = None,
        key: str | None = None,
        interval: Length | None = None,
        then: Given[Any] | None = None,
        detach: bool = False,
    ) -> Any:
        """Returns the run's id or, where an argument is `each(…)` or `batches(…)`, the list of ids."""
        return self._write(_schedule, workflow, at, after, key, interval, then, detach)

    def cancel(self, runs: str | Iterable[str] = (), /, *, key: str | None = None) -> None:
        """Cancels runs that have not begun, by their ids or by a key."""
        self._write(_cancel, (runs,) if isinstance(runs, str) else runs, key)

    def use(self, workflow: Given[T], /) -> T:
        """Runs a workflow that has no outside step here and now, and gives what it returns."""
        result: T = self._write(_use, workflow)
        return result

    def email(
        self,
        to: Addresses,
        subject: str,
        body: str = "",
        *,
        html: str = "",
        cc: Addresses = (),
        bcc: Addresses = (),
        reply_to: Addresses = (),
    ) -> None:
        """It is sent once the function's writes have committed, and not at all if they do not."""
        addresses = {"to": to, "cc": cc, "bcc": bcc, "reply_to": reply_to}
        email = {key: dump_items(STR, [each] if isinstance(each, str) else each) for key, each in addresses.items()}
        email |= {"subject": STR.dump(subject), "body": STR.dump(body), "html": STR.dump(html)}
        self._write(_check_email, email)
        self._emails.append(email)

    def log(self, message: object, /) -> None:
        """Adds a line to the run's history, where it stays even if the run fails."""
        self._write(lambda context, _: context.trace.append((context.path, None, LOGGED, STR.dump(str(message)))))

    def progress(self, done: int | None = None, total: int | None = None) -> None:
        """Sets how far the job is, and how far it has to go."""
        self._write(_report, _count(done), _count(total), 0)

    def advance(self, done: int = 1, /) -> None:
        """Adds to how far the job is."""
        self._write(_report, None, None, _count(done))

    def _write(self, work: Callable[..., T], *arguments: Any) -> T:
        if active.run is not self:
            raise TreadleError("A `run` can be used only inside its transaction function, and in that thread.")
        if self._lent is not None and self._lent.in_nested_transaction():
            # The run's writes are sent late, so going back to the savepoint could take earlier ones with it.
            self._fatal = RunFailure(
                "Only your own statements can go inside `begin_nested()`. Read things before it, and use `run` after."
            )
            raise self._fatal
        try:
            return work(self._stretch, self._bindings, *arguments)
        except (Hold, NotHere, StoreError) as fatal:
            self._fatal = fatal
            raise

    _read = _write


def _connection(context: RunContext, bindings: Bindings) -> Connection:
    return context.tx.sqlalchemy()


def _schedule(
    context: RunContext,
    bindings: Bindings,
    given: Given[Any],
    at: datetime | None,
    after: Length | None,
    key: str | None,
    interval: Length | None,
    then: Given[Any] | None,
    detach: bool,
) -> Any:
    request = bindings.target(given).request(given, at, after, key, interval)
    request.then = None if then is None else (then.name, bindings.target(then).origin(then))
    request.detach = detach
    return scheduling.start(context, request)


def _cancel(context: RunContext, bindings: Bindings, runs: Iterable[str], key: str | None) -> None:
    scheduling.cancel_runs(context, dump_items(STR, runs), optional(STR).dump(key))


def _use(context: RunContext, bindings: Bindings, given: Given[Any]) -> Any:
    target = bindings.target(given)
    return bindings.result(given.name, flow.perform_inline(context, target.workflow, target.dump_plain(given)))


def _check_email(context: RunContext, bindings: Bindings, email: dict[str, Value]) -> None:
    """A bad address must fail the function now: after the commit nobody could fix it."""
    with suppress(MissingSetting):
        context.caller.prepare(python.email_action(email), context, bindings.definition, "")


def _count(number: int | None) -> int | None:
    if number is not None and INT.dump(number) < 0:
        raise BadValue(f"Progress cannot be below 0, and this is {number}.")
    return None if number is None else int(number)


def _report(context: RunContext, bindings: Bindings, done: int | None, total: int | None, more: int) -> None:
    if context.run.item is None:  # a list's progress is its items, whatever each one starts
        context.effects.append(partial(_advance, context, done, total, more))


def _advance(context: RunContext, done: int | None, total: int | None, more: int) -> None:
    job = context.job
    progress = more if done is None else done - job.progress
    context.unit.advance(job, progress, None if total is None else total - (job.total or 0))
