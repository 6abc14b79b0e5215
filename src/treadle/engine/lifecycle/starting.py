"""Starts a job from outside any run, the way that a `schedule` step would."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from treadle.definition.actions import Schedule, Start
from treadle.definition.model import Definition, Workflow
from treadle.engine.lifecycle import endings
from treadle.engine.lifecycle.launch import Launch, launch
from treadle.engine.lifecycle.planning import plan
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError, suggest
from treadle.expression import compile_expression, literal
from treadle.expression.model import THIS, Binding, Scope, Search, Test
from treadle.store import Transaction
from treadle.store.records import ThenOrigin, job_name, run_name
from treadle.values.types import DATE, ID, INTERVAL, TEXT, USER, Value, list_of


@dataclass(frozen=True, slots=True)
class Started:
    job: str
    run: str | None  # the first; None for an empty list
    repeat: bool = False  # `once_per` gave back an earlier start


@dataclass(frozen=True, slots=True)
class Timing:
    at: datetime | None = None
    interval: timedelta | None = None
    key: str | None = None
    after: timedelta | None = None


def find_workflow(definition: Definition, name: str) -> Workflow:
    if (workflow := definition.workflows.get(name)) is None:
        raise TreadleError(f"The app has no workflow `{name}`. {suggest(name, definition.workflows)}")
    if workflow.trigger:
        raise TreadleError(f"`{name}` is a trigger: it runs when a {workflow.trigger} is written, and not by itself.")
    return workflow


def find_user(tx: Transaction, who: str) -> str:
    """By id or by email."""
    users = tx.things(USER)
    found = (who,) if users.exists(who) else users.search(Search(USER, (("email", Test.EQUAL),)), [who], limit=2)
    if not found:  # people do not mind the case of an address
        found = tuple(user for user, email in users.scan([ID, "email"]) if email and email.casefold() == who.casefold())
    if len(found) != 1:
        cause = "More than one user has" if found else "No user has"
        raise TreadleError(f"{cause} the id or email `{who}`. See them with: treadle eval 'search for User'")
    return str(found[0])


def start(
    unit: UnitOfWork,
    workflow: Workflow,
    arguments: Mapping[str, Value],
    for_each: tuple[str, Sequence[Value]] | None,
    timing: Timing,
    user: str | None,
    *,
    batch: int | None = None,
    then: tuple[str, ThenOrigin] | None = None,
) -> Started:
    """`for_each` names a parameter, and the list that it takes one item, or one batch, of in each run."""
    parameters = workflow.parameters
    given = {name: literal(value, parameters[name].type, name) for name, value in arguments.items()}
    items = None
    if for_each:
        item = parameters[for_each[0]].type
        scope = Scope(unit.deployment.definition.schema, {THIS: Binding(THIS, item)})
        given[for_each[0]], items = (
            compile_expression(THIS, scope),
            literal(for_each[1], item if batch else list_of(item), for_each[0]),
        )
    if missing := [name for name, parameter in parameters.items() if parameter.required and name not in given]:
        wanted = ", ".join(f"`{name}` ({parameters[name].type})" for name in missing)
        raise TreadleError(f"`{workflow.name}` needs {wanted}. Add {missing[0]}=VALUE.")
    action = Schedule(
        Start(workflow.name, parameters, given),
        at=literal(timing.at, DATE) if timing.at else None,
        after=literal(timing.after, INTERVAL) if timing.after else None,
        key=literal(timing.key, TEXT) if timing.key else None,
        for_each=items,
        batch=batch,
        interval=literal(timing.interval, INTERVAL) if timing.interval else None,
        detach=False,
        then=None,
    )
    reader = Reader(unit.tx, {}, user)
    planned, result = plan(reader, action, workflow, None, current=True)
    if not isinstance(planned, Launch):
        return Started(job_name(planned[0]), result, repeat=True)
    planned.then = then
    if planned.key is not None:
        endings.cancel_keyed(unit, planned.key, None)
    job = launch(unit, planned, None, user)
    unit.spend(job, workflow.name, reader.workload)
    return Started(job_name(job.id), run_name(planned.run) if planned.count else None)
