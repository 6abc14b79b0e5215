"""What a transaction function works through. All that it does commits with its run, or not at all."""

from __future__ import annotations

from base64 import b64encode
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import datetime
from functools import cache
from types import CodeType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar, cast

from treadle.definition.model import MAX_FILES, Reply
from treadle.engine.execute.context import NotHere, RunContext
from treadle.engine.execute.steps import flow, python, replies
from treadle.engine.execute.steps import schedule as scheduling
from treadle.engine.lifecycle import signals
from treadle.engine.state.deployment import Hold
from treadle.errors import BadValue, RunFailure, TreadleError
from treadle.outside import MissingSetting
from treadle.python.binding.bindings import Bindings
from treadle.python.binding.given_lists import FieldLists, ReceivedLists
from treadle.python.binding.tables import View
from treadle.python.data import DataAccess, DataMethods
from treadle.python.functions import Function, Given
from treadle.python.signals import dump_json, dump_signal
from treadle.python.things import Thing, User, active
from treadle.python.types.converters import INT, STR, Length, dump_items, optional
from treadle.store import StoreError
from treadle.store.records import HttpReply, job_name, run_name
from treadle.store.trace import LOGGED
from treadle.values.types import Value

if TYPE_CHECKING:
    from sqlalchemy import Connection

    from treadle.python.sessions import OrmSessions

P = ParamSpec("P")
T = TypeVar("T")
R_co = TypeVar("R_co", covariant=True)
Addresses = str | Iterable[str]
Attachment = str | tuple[str, bytes]  # a file's address, or its name and contents


class Invocation(DataAccess):
    """One execution of a transaction function: the state behind its `Run`, which the function must not touch."""

    __slots__ = (
        "_view_for",
        "bindings",
        "connection",
        "context",
        "emails",
        "fatal",
        "field_lists",
        "parallel",
        "received",
        "sessions",
    )

    def __init__(
        self,
        context: RunContext,
        bindings: Bindings,
        connection: Connection | None,
        view_for: Callable[[CodeType | None], View | None],
        parallel: bool,
    ) -> None:
        self._view_for = view_for
        self.context, self.bindings, self.connection = context, bindings, connection
        self.parallel = parallel  # and so is every function that it is inside
        self.emails: list[dict[str, Value]] = []
        self.fatal: Exception | None = None  # ends the run even if the function catches it
        self.sessions: OrmSessions | None = None
        self.received = ReceivedLists()
        self.field_lists: FieldLists | None = None

    def write(self, work: Callable[..., T], *arguments: Any) -> T:
        if active.invocation is not self:
            raise TreadleError("A `run` can be used only inside its transaction function, and in that thread.")
        if isinstance(self.fatal, StoreError):  # the function caught it, and the database takes no more
            raise self.fatal
        if self.connection is not None and self.connection.in_nested_transaction():
            # The run's writes are sent late, so going back to the savepoint could take earlier ones with it.
            self.fatal = RunFailure(
                "Only your own statements can go inside `begin_nested()`. Read things before it, and use `run` after."
            )
            raise self.fatal
        try:
            return work(self.context, self.bindings, *arguments)
        except (Hold, NotHere, StoreError) as fatal:
            self.fatal = fatal
            raise

    read = write

    def write_fields(self, work: Callable[..., T], target: Any, fields: Mapping[str, Any], how: Any) -> T:
        if self.field_lists:
            self.field_lists.saved(fields)
        return self.write(work, target, fields, how)

    def field(self, cls: type[Thing], id: str, name: str, by: CodeType | None = None) -> Any:
        view = self._view_for(by)
        value = self.read(lambda reader, bindings: bindings.table(cls).read(reader, id, name, view))
        if type(value) is list:
            self.field_lists = self.field_lists or FieldLists()
            self.field_lists.add(id, name, value)
        return value


class Run(DataMethods):
    """The first argument of a transaction function, through which it reads, writes and schedules."""

    __slots__ = ("_context", "_invocation")

    def __init__(self, invocation: Invocation) -> None:
        super().__init__(invocation)
        self._invocation, self._context = invocation, invocation.context

    @property
    def id(self) -> str:
        return run_name(self._context.run.id)

    @property
    def job(self) -> str:
        return job_name(self._context.job.id)

    @property
    def now(self) -> datetime:
        """The time by Treadle's clock, which tests and `simulate` move."""
        return self._context.now

    @property
    def due(self) -> datetime:
        return self._context.scheduled

    @property
    def user(self) -> User | None:
        """The user who started the job."""
        return self.get(User, self._context.user) if self._context.user else None

    @property
    def connection(self) -> Connection:
        """The connection for your own tables. Its writes commit with the run: do not roll it back or close it."""
        invocation, sessions = self._invocation, _orm_sessions()  # first, since the connection begins to hold locks
        if invocation.connection is None or not invocation.connection.in_nested_transaction():
            invocation.connection = invocation.write(_connect, invocation.parallel)
            invocation.sessions = sessions.watch(invocation.connection)
        return invocation.connection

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
        """Schedules a run. Returns its id or, where an argument is `each(…)` or `batches(…)`, the list of ids."""
        if received := self._invocation.received:
            workflow, then = received.by_reference(workflow), received.by_reference(then)
        return self._invocation.write(_schedule, detach, workflow, at, after, key, interval, then)

    def cancel(self, runs: str | Iterable[str] = (), /, *, key: str | None = None) -> None:
        """Cancels runs that have not begun, by their ids or by a key."""
        self._invocation.write(_cancel, (runs,) if isinstance(runs, str) else runs, key)

    def signal(self, key: str, data: Any = None) -> bool:
        """Sends a signal to every run that waits for its key, now or later. Returns False if the key has had one."""
        return self._invocation.write(_signal, *dump_signal(key, data))

    def use(self, workflow: Given[T], /) -> T:
        """Runs a workflow that has no outside step here and now, and returns its result."""
        return cast(T, self._invocation.write(_use, self._invocation.received.by_reference(workflow)))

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
        attachments: Iterable[Attachment] = (),
    ) -> None:
        """Sends an email once the function's writes have committed, and not at all if they do not."""
        addresses = {"to": to, "cc": cc, "bcc": bcc, "reply_to": reply_to}
        email = {key: dump_items(STR, [each] if isinstance(each, str) else each) for key, each in addresses.items()}
        email |= {"subject": STR.dump(subject), "body": STR.dump(body), "html": STR.dump(html)}
        if attachments:
            email["attachments"] = _dump_attachments(attachments)
        self._invocation.write(_check_email, email)
        self._invocation.emails.append(email)

    def reply(self, text: str | None = None, *, json: Any = None, status: int = 200) -> None:
        """Gives the whole HTTP reply to the request that started the job. It is sent once it has been committed."""
        if text is not None and json is not None:
            raise BadValue("A reply has one body. Remove `text` or `json`.")
        if why := Reply.why_not(status, has_body=text is not None or json is not None):
            raise BadValue(why)
        body = optional(STR).dump(text if json is None else dump_json(json, "this reply"))
        reply = HttpReply(int(status), body or "", json is not None)
        self._invocation.write(lambda context, _: replies.give(context, reply))

    def log(self, message: object, /) -> None:
        """Adds a line to the run's history, where it stays even if the run fails."""
        self._invocation.write(lambda context, _: context.trace.add(context.path, LOGGED, STR.dump(str(message))))

    def progress(self, done: int | None = None, total: int | None = None) -> None:
        """Sets how far the job is, and how far it has to go."""
        self._invocation.write(_report, progress_count(done), progress_count(total), 0)

    def advance(self, done: int = 1, /) -> None:
        """Adds to how far the job is."""
        self._invocation.write(_report, None, None, progress_count(done))


class TransactionFunction(Function[P, R_co]):
    is_call = False

    def __call__(self, run: Run, /, *args: P.args, **kwargs: P.kwargs) -> R_co:
        return cast(R_co, self.body(run, *args, **kwargs))


@cache
def _orm_sessions() -> type[OrmSessions]:
    from treadle.python.sessions import OrmSessions  # 150 ms, for SQLAlchemy's ORM

    return OrmSessions


def _connect(context: RunContext, bindings: Bindings, parallel: bool) -> Connection:
    contention, run, tx = context.contention, context.run, context.tx
    return tx.sqlalchemy(contention.give_patience(run), parallel=parallel and contention.may_overlap(run, tx.locks))


def _schedule(context: RunContext, bindings: Bindings, detach: bool, *arguments: Any) -> Any:
    request = bindings.request(*arguments)
    request.detach = detach
    return scheduling.start(context, request)


def _cancel(context: RunContext, bindings: Bindings, runs: Iterable[str], key: str | None) -> None:
    scheduling.cancel_runs(context, dump_items(STR, runs), optional(STR).dump(key))


def _signal(context: RunContext, bindings: Bindings, key: str, data: str) -> bool:
    return signals.send(context.tx, key, data)


def _use(context: RunContext, bindings: Bindings, given: Given[Any]) -> Any:
    target = bindings.target(given)
    return bindings.result(given.name, flow.perform_inline(context, target.workflow, target.dump_plain(given)))


def _dump_attachments(attachments: Iterable[Attachment]) -> tuple[Value, ...]:
    dumped: list[Value] = []
    size = 0
    for each in [attachments] if isinstance(attachments, str) else attachments:
        match each:
            case str() if "//" in each:
                dumped.append(STR.dump(each))
            case (str(name), bytes(data)):
                size += len(data)
                dumped.append((STR.dump(name) or "", b64encode(data).decode()))
            case _:
                raise BadValue('`attachments` is a list of addresses and pairs, as in [("report.csv", b"…")].')
    if size > MAX_FILES:
        raise BadValue(f"The attachments have more than {MAX_FILES:,} bytes in all. Send a link to them instead.")
    return tuple(dumped)


def _check_email(context: RunContext, bindings: Bindings, email: dict[str, Value]) -> None:
    """Fails the function for a bad address now, since after the commit nobody could fix it."""
    with suppress(MissingSetting):
        context.caller.prepare(python.email_action(email), context, bindings.definition, "")


def progress_count(number: int | None) -> int | None:
    if number is not None and INT.dump(number) < 0:
        raise BadValue(f"Progress cannot be below 0, and this is {number}.")
    return None if number is None else int(number)


def _report(context: RunContext, bindings: Bindings, done: int | None, total: int | None, more: int) -> None:
    def advance() -> None:
        context.unit.set_progress(context.job, context.job.progress + more if done is None else done, total)

    if context.run.item is None:  # a list's progress is its items, whatever each one starts
        context.effects.append(advance)
