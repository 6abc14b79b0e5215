"""The jobs API: what the command line does to jobs, for a caller with a token."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from datetime import timedelta
from functools import partial
from itertools import islice
from typing import Any

from starlette.responses import Response

from treadle.app import Engine
from treadle.app.api.view import ApiView
from treadle.app.api.writer import ApiWriter, Call
from treadle.app.model import STATES, ControlResult, ForEach, JobReport, Started, StartRequest, number_in
from treadle.definition.lanes import read_priority
from treadle.definition.model import Workflow
from treadle.definition.start_options import OptionConflict
from treadle.errors import BadValue, suggest
from treadle.values.types import DATE, INTERVAL, TEXT, Value, ValueType, list_of
from treadle.web.api import bodies, workflows
from treadle.web.api.context import USER_HEADER, RequestContext, not_permitted
from treadle.web.api.replies import Refusal, invalid, json_reply, short
from treadle.web.api.values import check_for_function, read_arguments, read_value

PAGE = 100
MOST = 1000  # on a page

COMMANDS: dict[str, Callable[..., ControlResult]] = {
    method.__name__: method for method in (Engine.cancel, Engine.pause, Engine.resume, Engine.retry)
}

_OPTIONS = {"at": DATE, "interval": INTERVAL, "key": TEXT, "user": TEXT}
_KEYS = ("workflow", "with", "for_each", *_OPTIONS, "priority")


async def schedule(context: RequestContext) -> Response:
    token = context.require_token()
    given = bodies.parse_object(bodies.decode(await context.body()))
    _refuse_unknown(given, _KEYS, "a key of a job")
    if not isinstance(name := given.get("workflow"), str):
        raise Refusal(400, "MISSING_DATA", "Missing `workflow`, the name of a workflow.")
    workflow, endpoint = workflows.find_exposed(context, name)
    if not token.may_start(name) or endpoint.is_guarded:
        raise not_permitted(f"schedule the workflow {name}")
    for key in ("key", "priority") if token.limits else ():  # a key can replace any run
        if given.get(key) is not None:
            raise not_permitted(f"give `{key}`")
    if given.get("user") is not None and not token.may_name_user:
        raise not_permitted("give `user`. Make one with --as-user")
    started = await workflows.start(context, workflow, _read_start(context, workflow, given))
    if started is None:
        return json_reply({"job": None, "run": None, "repeat": True, "progress_url": None})
    job = _number(started.job)
    reply = {**asdict(started), "progress_url": context.progress_path(job)}
    return json_reply(reply, 200 if started.repeat else 201, context.link(job))


async def search(context: RequestContext) -> Response:
    token, limit, unfinished = context.require_token(), _limit(context), context.flag("unfinished")
    workflow = _read(context, "workflow", context.option("workflow"), TEXT)
    if (before := number_in(context.option("before"), "job")) is None and context.option("before"):
        raise invalid("`before` must be a job's id, like job-12.")
    found = await context.read(
        lambda view: view.jobs_for(token, limit + 1, before=before, workflow=workflow, unfinished=unfinished)
    )
    return json_reply({"jobs": [_shown(context, job) for job in found[:limit]], "more": len(found) > limit})


async def get(context: RequestContext) -> Response:
    context.require_token()
    return json_reply(_shown(context, await context.read(partial(_job, context))))


async def runs(context: RequestContext) -> Response:
    context.require_token()
    state, cursor, limit = context.option("state"), context.count("cursor", 0), _limit(context)
    failed_steps = context.flag("failed_steps")
    if state is not None and state not in STATES:
        raise invalid(f"A run cannot be `{short(state)}`. {suggest(short(state), STATES)}")

    def find(view: ApiView) -> dict[str, Any]:
        reports = view.runs(_number(_job(context, view).job), state, failed_steps=failed_steps)
        found = list(islice(reports, cursor, cursor + limit + 1))
        return {"runs": [run.to_json() for run in found[:limit]], "more": len(found) > limit}

    return json_reply(await context.read(find))


async def command(name: str, context: RequestContext) -> Response:
    """Does one of COMMANDS to the job in the address."""
    context.require_token()
    options = {"descendants": context.flag("descendants")} if name == "cancel" else {}
    job = await context.read(partial(_job, context))
    outcome = await context.backend.command(lambda app: COMMANDS[name](app, [job.job], **options))
    reply = {"runs": outcome.runs, "jobs": outcome.jobs, "notes": outcome.notes}
    return json_reply(reply, 200, context.link(_number(job.job)))


def _read_start(
    context: RequestContext, workflow: Workflow, given: Mapping[str, Any]
) -> Callable[[ApiWriter], Started | None]:
    values, lists = _parameters(workflow, given, "with"), _parameters(workflow, given, "for_each")
    for_each = None
    for name, items in lists.items():
        if len(lists) > 1 or name in values or workflow.parameters[name].type.item or not isinstance(items, list):
            raise invalid("`for_each` takes an array for one parameter, which is not a list and is not in `with`.")
        for_each = name, _read(context, "for_each", items, list_of(workflow.parameters[name].type))
    arguments = read_arguments(values, workflow, context.definition, but=for_each[0] if for_each else None)
    each = [(for_each[0], item) for item in for_each[1]] if for_each else []
    check_for_function([*arguments.items(), *each], workflow, context.backend.app.caller.bodies)
    at, interval, key, user = (_read(context, name, given.get(name), type_) for name, type_ in _OPTIONS.items())
    if interval and interval < timedelta():
        raise invalid("`interval` is a length of time, like 2s, between the runs of `for_each`.")
    priority = _read_priority(given.get("priority"))
    over = ForEach((for_each[0],), for_each[1]) if for_each else None
    try:
        request = StartRequest(
            workflow.name, arguments, at, key=key, for_each=over, interval=interval or None, priority=priority
        )
    except OptionConflict as conflict:
        raise invalid(str(conflict)) from None
    sent = [arguments, for_each, [at, interval, key], user]  # stored keys hold its digest
    if priority is not None:
        sent.append(priority)
    if (named := context.user()) and user and named != user:
        raise invalid(f"`user` and the header {USER_HEADER} differ. Give one of them.")
    call = Call(request, context.idempotency_key(workflow.name, sent), context.token, user or named)
    return lambda writer: writer.schedule(call)


def _read_priority(given: Any) -> int | None:
    try:
        return None if given is None else read_priority(short(str(given).removesuffix(".0")))
    except BadValue as error:
        raise invalid(f"`priority`: {error}") from None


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


def _limit(context: RequestContext) -> int:
    if not 1 <= (limit := context.count("limit", PAGE)) <= MOST:
        raise invalid(f"`limit` must be from 1 to {MOST:,}.")
    return limit


def _job(context: RequestContext, view: ApiView) -> JobReport:
    """Returns the job in the address. One that the token may not reach is refused as if there were none."""
    name = context.request.path_params["job"]
    if (job := view.job_for(context.require_token(), _number(name))) is None:
        raise Refusal(404, "NOT_FOUND", f"There is no job `{short(name)}`. Ids look like job-12.")
    return job


def _number(job: str) -> int:
    return number_in(job, "job") or 0


def _shown(context: RequestContext, job: JobReport) -> dict[str, Any]:
    return {**job.to_json(), "progress_url": context.progress_path(_number(job.job))}
