"""Starts a job from outside any run."""

from dataclasses import dataclass, replace

from treadle.definition.model import Definition, Workflow
from treadle.engine.deploy.renamed_runs import RenamedRuns
from treadle.engine.lifecycle.enqueue import enqueue, plain_start
from treadle.engine.lifecycle.from_calls import enqueue_from_call
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state.deployment import check_texts, fit, types_of
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError, suggest
from treadle.expression.model import Search, Test
from treadle.store import Transaction
from treadle.store.backends.base import NewStart
from treadle.store.queue.idempotency import IdempotencyKeys
from treadle.store.records import Run, job_name, run_name
from treadle.values.types import USER, Value


@dataclass(slots=True)
class Started:
    """The ids of a job that was started."""

    job: str
    run: str | None  # the first; None for an empty list
    repeat: bool = False  # they are those of an earlier start, by `once_per` or an idempotency key

    @classmethod
    def of(cls, job: int, run: int, *, repeat: bool) -> "Started":
        return cls(job_name(job), run_name(run) if run else None, repeat)


class UnknownUser(TreadleError):
    """An id or email that is not that of exactly one user."""


def find_workflow(definition: Definition, name: str) -> Workflow:
    if (workflow := definition.workflows.get(name)) is None:
        raise TreadleError(f"The app has no workflow `{name}`. {suggest(name, definition.workflows)}")
    if workflow.trigger:
        raise TreadleError(f"`{name}` is a trigger: it runs when a {workflow.trigger} is written, and not by itself.")
    return workflow


def find_user(tx: Transaction, who: str) -> str:
    """Returns the id of the user with this id or email."""
    users, by_email = tx.things(USER), Search(USER, (("email", Test.EQUAL),))
    found = (who,) if users.exists(who) else users.search(by_email, [who], limit=2)
    if not found:  # people do not mind the case of an address
        emails = users.spellings("email", who)
        found = tuple(user for email in emails for user in users.search(by_email, [email], limit=2))
    if len(found) != 1:
        cause = "More than one user has" if found else "No user has"
        raise UnknownUser(f"{cause} the id or email `{who}`. See them with: treadle eval 'search for User'")
    return str(found[0])


def start(
    unit: UnitOfWork, request: StartRequest, user: str | None = None, calling: Run | None = None
) -> tuple[int, int, bool]:
    """Starts a job. Returns its number, its first run's (0 for an empty list), and whether it is a repeat."""
    arguments = _arguments(find_workflow(unit.deployment.definition, request.workflow), request)
    reader, request = Reader(unit.tx, {}, user), replace(request, arguments=arguments)
    enqueued = enqueue_from_call(unit, request, reader, calling) if calling else enqueue(unit, request, reader)
    if not enqueued.is_repeat:
        unit.spend(unit.job(enqueued.job), request.workflow, reader.workload)
    return enqueued.job, enqueued.run if enqueued.count else 0, enqueued.is_repeat


def plain(workflow: Workflow, request: StartRequest) -> NewStart | None:
    """Returns the short form of a start without a user, if it has one."""
    return plain_start(request, workflow, _arguments(workflow, request))


def for_current_app(
    unit: UnitOfWork, own: Workflow, request: StartRequest, renamed: RenamedRuns | None
) -> StartRequest:
    """Returns a request that was made for this process's version of the workflow, as the current one takes it."""
    current = find_workflow(unit.deployment.definition, renamed.names.workflow(own.name) if renamed else own.name)
    if current.version == own.version and not renamed:
        return request
    given, texts = types_of(own.parameters, request.given), own.function.texts if own.function else {}
    if renamed:
        request = renamed.request(request)
        given, texts = renamed.names.parameters(own.name, given), renamed.names.types(texts)
    check_texts(texts, current)
    return replace(request, arguments=fit(request.arguments, given, current))


def start_own(unit: UnitOfWork, request: StartRequest, user: str | None, calling: Run | None) -> Started:
    """Does as `start`, in the short form where the request has one."""
    tx, current = unit.tx, unit.deployment.definition.workflows[request.workflow]
    if not (user or calling) and (short := plain(current, request)):
        tx.starts.add(job := tx.new_job(), run := tx.new_runs(), tx.millis, short)
        return Started.of(job, run, repeat=False)
    job, run, is_repeat = start(unit, request, user, calling)
    return Started.of(job, run, repeat=is_repeat)


def start_in_call(unit: UnitOfWork, request: StartRequest, user: str | None, calling: Run, key: str) -> Started:
    """Does as `start_own`, unless an earlier attempt at the call has made the start with this key."""
    keys = IdempotencyKeys(unit.tx.journal)
    if earlier := keys.find_alone(key):
        return Started(earlier[0], earlier[1], repeat=True)
    started = start_own(unit, request, user, calling)
    keys.add(key, [started.job, started.run], calling.job, unit.tx.millis)
    return started


def _arguments(workflow: Workflow, request: StartRequest) -> dict[str, Value]:
    """Returns a request's arguments, with empty ones as their types have them. Raises where one is missing."""
    parameters, arguments = workflow.parameters, request.arguments
    if len(arguments) < len(parameters):
        given = request.given
        if missing := [name for name, parameter in parameters.items() if parameter.required and name not in given]:
            wanted = ", ".join(f"`{name}` ({parameters[name].type})" for name in missing)
            raise TreadleError(f"`{request.workflow}` needs {wanted}. Add {missing[0]}=VALUE.")
    if None not in arguments.values() and "" not in arguments.values():
        return arguments
    return {name: parameters[name].type.empty if value in (None, "") else value for name, value in arguments.items()}
