"""The jobs API: what the command line does to jobs, for a caller with a token."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

from starlette.responses import Response

from treadle.app import Engine, auth, calling
from treadle.app.calling import Call
from treadle.app.model import ForEach, StartRequest
from treadle.app.starting import Started, find_user
from treadle.definition.model import Workflow
from treadle.definition.start_options import OptionConflict
from treadle.engine.admin.control import ControlResult
from treadle.engine.admin.reports import job_report, run_reports
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import BadValue, TreadleError, suggest
from treadle.store import StoreError
from treadle.store.queries.overview import Overview
from treadle.store.records import STATES, job_name, number_in
from treadle.values.types import DATE, INTERVAL, TEXT, Value, ValueType, list_of
from treadle.web.api import bodies, workflows
from treadle.web.api.context import RequestContext, not_permitted
from treadle.web.api.replies import Refusal, invalid, json_reply, short
from treadle.web.api.values import check_for_function, read_arguments, read_value

PAGE = 100
MOST = 1000  # on a page

_OPTIONS = {"at": DATE, "interval": INTERVAL, "key": TEXT, "user": TEXT}
_KEYS = ("workflow", "with", "for_each", *_OPTIONS)


async def schedule(context: RequestContext) -> Response:
    token = context.require_token()
    given = bodies.parse_object(bodies.decode(await context.body()))
    _refuse_unknown(given, _KEYS, "a key of a job")
    if not isinstance(name := given.get("workflow"), str):
        raise Refusal(400, "MISSING_DATA", "Missing `workflow`, the name of a workflow.")
    workflow, endpoint = workflows.find_exposed(context, name)
    if not token.may_start(name) or endpoint.signature:
        raise not_permitted(f"schedule the workflow {name}")
    if token.limits and any(given.get(key) is not None for key in ("key", "user")):  # a key can replace any run
        raise not_permitted("give `key` or `user`")
    started = await workflows.start(context, workflow, _read_start(context, workflow, given))
    if started is None:
        return json_reply({"job": None, "run": None, "repeat": True, "progress_url": None})
    job = calling.numbers_of(started)[0]
    reply = {**asdict(started), "progress_url": context.progress_path(job)}
    return json_reply(reply, 200 if started.repeat else 201, context.link(job))


async def search(context: RequestContext) -> Response:
    token, limit, unfinished = context.require_token(), _limit(context), context.flag("unfinished")
    own, workflow = token.id if token.limits else None, _read(context, "workflow", context.option("workflow"), TEXT)
    if (before := number_in(context.option("before"), "job")) is None and context.option("before"):
        raise invalid("`before` must be a job's id, like job-12.")

    def find(unit: UnitOfWork) -> dict[str, Any]:
        numbers = Overview(unit.tx).roots(limit + 1, before=before, token=own, workflow=workflow, unfinished=unfinished)
        return {"jobs": [_shown(context, unit, number) for number in numbers[:limit]], "more": len(numbers) > limit}

    return json_reply(await context.backend.read(context.current, find))


async def get(context: RequestContext) -> Response:
    context.require_token()
    return json_reply(await context.backend.read(context.current, lambda it: _shown(context, it, _job(context, it))))


async def runs(context: RequestContext) -> Response:
    context.require_token()
    state, cursor, limit = context.option("state"), context.count("cursor", 0), _limit(context)
    failed_steps = context.flag("failed_steps")
    if state is not None and state not in STATES:
        raise invalid(f"A run cannot be `{short(state)}`. {suggest(short(state), STATES)}")

    def find(unit: UnitOfWork) -> dict[str, Any]:
        reports = run_reports(unit, _job(context, unit), state, None, failed_steps=failed_steps)
        found = list(islice(reports, cursor, cursor + limit + 1))
        return {"runs": [run.to_json() for run in found[:limit]], "more": len(found) > limit}

    return json_reply(await context.backend.read(context.current, find))


async def _command(command: Callable[[Engine, list[str]], ControlResult], context: RequestContext) -> Response:
    context.require_token()
    number = await context.backend.read(context.current, lambda unit: _job(context, unit))
    effect = await context.backend.command(lambda app: command(app, [job_name(number)]))
    return json_reply(asdict(effect), 200, context.link(number))


async def _cancel(context: RequestContext) -> Response:
    context.require_token()
    return await _command(partial(Engine.cancel, descendants=context.flag("descendants")), context)


COMMANDS: dict[str, Callable[[RequestContext], Awaitable[Response]]] = {"cancel": _cancel} | {
    command.__name__: partial(_command, command) for command in (Engine.pause, Engine.resume, Engine.retry)
}


def _read_start(
    context: RequestContext, workflow: Workflow, given: Mapping[str, Any]
) -> Callable[[UnitOfWork], Started | None]:
    values, lists = _parameters(workflow, given, "with"), _parameters(workflow, given, "for_each")
    for_each = None
    for name, items in lists.items():
        if len(lists) > 1 or name in values or workflow.parameters[name].type.item or not isinstance(items, list):
            raise invalid("`for_each` gives an array to one parameter, which is not a list and is not in `with`.")
        for_each = name, _read(context, "for_each", items, list_of(workflow.parameters[name].type))
    arguments = read_arguments(values, workflow, context.definition, but=for_each[0] if for_each else None)
    each = [(for_each[0], item) for item in for_each[1]] if for_each else []
    check_for_function([*arguments.items(), *each], workflow, context.backend.app.caller.bodies)
    at, interval, key, user = (_read(context, name, given.get(name), type_) for name, type_ in _OPTIONS.items())
    if interval and interval < timedelta():
        raise invalid("`interval` is a length of time, like 2s, between the runs of `for_each`.")
    over = ForEach((for_each[0],), for_each[1]) if for_each else None
    try:
        request = StartRequest(workflow.name, arguments, at, key=key, for_each=over, interval=interval or None)
    except OptionConflict as conflict:
        raise invalid(str(conflict)) from None
    sent = [arguments, for_each, [at, interval, key], user]  # stored keys hold its digest
    call = Call(request, context.idempotency_key(workflow.name, sent), context.token)
    return lambda unit: calling.schedule(unit, call, user and _user(unit, user))


def _parameters(workflow: Workflow, given: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(values := {} if given.get(key) is None else given[key], dict):
        raise invalid(f"`{key}` must be a JSON object, with parameters' names as its keys.")
    _refuse_unknown(values, tuple(workflow.parameters), f"a parameter of {workflow.name}")
    return values


def _refuse_unknown(given: Mapping[str, Any], known: tuple[str, ...], what: str) -> None:
    for name in given:
        if name not in known:
            raise invalid(f"`{short(name)}` is not {what}. {suggest(short(name), known)}")


def _read(context: RequestContext, name: str, data: Any, value_type: ValueType) -> Value:
    try:
        return read_value(data, value_type, context.definition)
    except BadValue as error:
        raise invalid(f"Invalid data for `{name}`: {error}") from None


def _user(unit: UnitOfWork, user: str) -> str:
    try:
        return find_user(unit.tx, user)
    except StoreError:
        raise
    except TreadleError as error:
        raise invalid(str(error)) from None


def _limit(context: RequestContext) -> int:
    if not 1 <= (limit := context.count("limit", PAGE)) <= MOST:
        raise invalid(f"`limit` must be from 1 to {MOST:,}.")
    return limit


def _job(context: RequestContext, unit: UnitOfWork) -> int:
    """Returns the job in the address. One that the token may not reach is refused as if there were none."""
    name = context.request.path_params["job"]
    number = number_in(name, "job") or 0
    if not unit.tx.jobs.find(number) or not auth.may_reach_job(context.require_token(), unit.job(number)):
        raise Refusal(404, "NOT_FOUND", f"There is no job `{short(name)}`. Ids look like job-12.")
    return number


def _shown(context: RequestContext, unit: UnitOfWork, number: int) -> dict[str, Any]:
    return {**job_report(unit, number).to_json(), "progress_url": context.progress_path(number)}
