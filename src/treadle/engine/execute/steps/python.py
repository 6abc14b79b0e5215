"""The `python` step: a function, the emails that it asks for, and the functions that it goes on with.

What is left to do is kept among the workflow's values, so that a checkpoint holds it.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

from treadle.definition.actions import Action, Email, Function, Outside, Python
from treadle.definition.model import Definition, Workflow
from treadle.engine.execute import suspend
from treadle.engine.execute.context import SKIPPED, NotHere, RunContext, Suspend
from treadle.engine.execute.steps import continuations
from treadle.engine.state.deployment import Hold, check_texts, fit, gone, types_of
from treadle.errors import RunFailure
from treadle.expression import literal
from treadle.outside import Caller
from treadle.outside.bodies import Rest, rest_from_json
from treadle.store.records import Checkpoint
from treadle.values.types import TEXT, Value, list_of

MOST_CONTINUATIONS = 100
WENT_ON, LOGGED = "went on", "logged"  # in a trace

_ADDRESSES = list_of(TEXT)


def perform(context: RunContext, action: Python) -> Value:
    values = context.values
    rest = values.pop(context.path + " rest", None) if context.resumed else None
    if rest is None:
        rest = _first(context, action)
    while "next" in rest or rest.get("emails"):
        values[context.path + " rest"] = rest
        if emails := rest.get("emails"):
            with _inside(context, context.unit.deployment.definition.workflows.get(rest.get("sender", ""))):
                suspend.call(context, email_action(emails[0]))
            rest = rest | {"emails": emails[1:]}
        else:
            rest = _go_on(context, action, rest)
        del values[context.path + " rest"]
    result = rest.get("result")
    for name in rest.get("claims", ()):
        continuations.keep_result(context, name, result)
    # The result of a job's first run is kept with the job.
    if context.workflow.once_per and context.workflow.function and context.run.id != context.job.first_run:
        continuations.keep_result(context, context.workflow.name, result)
    return result


def email_action(email: Mapping[str, Value]) -> Email:
    to, cc, bcc, reply_to = (literal(email[key], _ADDRESSES) for key in ("to", "cc", "bcc", "reply_to"))
    html = (email["html"],) if email["html"] else None
    return Email(to, cc, bcc, reply_to, literal(email["subject"], TEXT), literal(email["body"], TEXT), html)


def given_answer(definition: Definition, action: Action, checkpoint: Checkpoint, caller: Caller, data: Any) -> Value:
    """The answer to the call that a run stands at, from a person's word for it. Raises BadValue."""
    if not isinstance(action, Python):
        assert isinstance(action, Outside)
        return caller.result_from_json(action, data, definition)
    rest = checkpoint.frames[-1][1].get(checkpoint.path + " rest")
    if rest and rest.get("emails"):
        return None
    _, function = _today(definition, rest["next"]["function"] if rest else action.function.name)
    return rest_from_json(function, data, definition)


def not_here(name: str) -> NotHere:
    return NotHere(
        f"This worker does not have `{name}` as the current app has it. Start a worker with the current code, "
        "and stop the older ones."
    )


def _first(context: RunContext, action: Python) -> Rest:
    """Nothing of the step is committed yet, so its arguments are worked out again for each attempt."""
    if context.resumed and suspend.has_ended(context):
        return dict(suspend.take_answer(context))
    workflow, function = _today(context.unit.deployment.definition, action.function.name)
    arguments = context.values
    if action.arguments is not None:  # as for `use`, a trigger's things keep their fields as they were
        arguments = {name: given.evaluate(context) for name, given in action.arguments.items()}
    if function is not action.function or len(arguments) < len(function.parameters):
        if context.workflow.function is None:  # else no step comes after it
            _check_result(action, function)
        arguments = arguments if workflow.trigger else _fit(arguments, action.function, workflow)
    safe = function.safe_to_repeat if action.safe_to_repeat is None else action.safe_to_repeat
    if action.arguments is None:  # the step of its own workflow, whose keys have been applied
        return _run(context, function, arguments, safe)
    is_attempt = context.resumed is not None and context.resumed.path == context.path and context.resumed.entered
    if not is_attempt and continuations.is_skipped(context, workflow, arguments):
        return {"result": function.returns and function.returns.empty}
    with _inside(context, workflow):
        return _run(context, function, arguments, safe)


def _go_on(context: RunContext, action: Python, rest: Rest) -> Rest:
    """Runs the function that the last one returned."""
    count = rest.get("count", 0) + 1
    if suspend.has_ended(context):
        after: Rest = suspend.take_answer(context)
    elif count > MOST_CONTINUATIONS:
        raise RunFailure(
            f"A run goes on with at most {MOST_CONTINUATIONS} returned functions, and `{rest['next']['function']}` is "
            "one more. For a loop, use `run.schedule`."
        )
    else:
        after = _enter(context, action, rest["next"])
    return after | {"count": count, "claims": context.values[context.path + " rest"].get("claims", ())}


def _enter(context: RunContext, action: Python, step: Mapping[str, Value]) -> Rest:
    """Takes a returned function through its guards, and runs it. `step` says how far it has come."""
    workflow, function = _today(context.unit.deployment.definition, step["function"])
    _check_result(action, function)
    arguments, key = fit(step["arguments"], step["given"], workflow), context.path + " rest"

    def note(stage: str) -> None:
        rest = context.values[key]
        context.values[key] = rest | {"next": rest["next"] | {stage: True}}

    if not step.get("entered"):
        context.trace.append((context.path, None, WENT_ON, f"with {function.name}"))
        if continuations.is_skipped(context, workflow, arguments):
            return {}
        note("entered")
        context.effects.append(partial(context.unit.take_budget, context.job, workflow))
        if workflow.limits or workflow.once_per:  # it may have to wait, so what came before it commits first
            raise Suspend(suspend.checkpoint_here(context), wake=context.tx.millis)
    if workflow.once_per and not step.get("passed"):
        if first := continuations.find_first(context, workflow, arguments):
            result = continuations.result_of_first(context, workflow, arguments, first)
            context.trace.append((context.path, None, SKIPPED, "once_per"))
            context.resumed = None
            return {"result": result}
        rest = context.values[key]
        context.values[key] = rest | {"claims": tuple(dict.fromkeys((*rest.get("claims", ()), workflow.name)))}
    continuations.pass_limits(context, workflow, arguments, again=bool(step.get("passed")))
    note("passed")
    with _inside(context, workflow):
        return _run(context, function, arguments, function.safe_to_repeat)


@contextmanager
def _inside(context: RunContext, workflow: Workflow | None) -> Iterator[None]:
    outer = context.inside
    context.inside = (*outer, workflow) if workflow else outer
    try:
        yield
    finally:
        context.inside = outer


def _run(context: RunContext, function: Function, arguments: Mapping[str, Value], safe_to_repeat: bool) -> Rest:
    body = context.caller.bodies.get(function.name)
    if body is None or body.signature != function.signature:
        raise not_here(function.name)
    if function.is_call:
        prepare = partial(context.caller.prepare_function, function, arguments, context.unit.deployment.definition)
        raise suspend.suspend_for_call(context, prepare, repeatable=safe_to_repeat)
    context.resumed = None
    rest = body.transact(context, arguments)
    return rest | {"sender": function.name} if "emails" in rest and len(context.inside) > 1 else rest


def _today(definition: Definition, name: str) -> tuple[Workflow, Function]:
    workflow = definition.workflows.get(name)
    if workflow is None or workflow.function is None:
        raise gone(name)
    return workflow, workflow.function


def _fit(arguments: Mapping[str, Value], made_for: Function, today: Workflow) -> dict[str, Value]:
    check_texts(made_for.texts, today)
    defaults = {name: parameter.default for name, parameter in made_for.parameters.items()}
    return fit(defaults | {**arguments}, types_of(made_for.parameters, defaults), today)


def _check_result(action: Python, function: Function) -> None:
    """Later steps were checked against the type that the step was to give."""
    wanted = action.function.returns
    if wanted and function.returns and function.returns != wanted:
        raise Hold(
            f"`{function.name}` gives {function.returns}, and the step `python: {action.function.name}` was to give "
            f"{wanted}. Make their annotations agree, and retry the run."
        )
