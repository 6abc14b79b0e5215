"""Moves an unfinished run to the current version of its workflow, where that cannot change what it has already done."""

from dataclasses import replace

from treadle.definition.actions import Schedule
from treadle.engine.lifecycle import endings
from treadle.engine.lifecycle.launch import enter_loop
from treadle.engine.state.deployment import Hold, Outline, check_texts, fit, steps_by_path
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.store.records import Checkpoint, Run, StepOrigin


def move_to_today(unit: UnitOfWork, run: Run) -> str | None:
    """Returns what to tell a person where the run stays as it is, or is held. The caller saves a run that has moved."""
    tx, deployment = unit.tx, unit.deployment
    today, checkpoint = deployment.definition.workflows.get(run.workflow), run.checkpoint or Checkpoint()
    if today is None:
        return f"keeps its version, since `{run.workflow}` is no longer in the app."
    if checkpoint.origin:
        run.version = today.version
        _move_origin(unit, checkpoint, run)
        return None
    if run.version == today.version and checkpoint.given is None:
        return None
    old, new = deployment.outline(tx, run.version), deployment.outline(tx, today.version)
    if not all(_same_until(old, new, path, inclusive=True) for path in checkpoint.skip):
        return "keeps its version, since the step to skip, or one before it, has changed."
    if checkpoint.frames and (why := _why_it_stays(unit, run, checkpoint, old, new)):
        return f"keeps its version, since {why}."
    try:
        check_texts(old.get("texts") or {}, today)
    except Hold:
        return "keeps its version, since today's would read its arguments as something else."
    given = old["parameters"] if checkpoint.given is None else checkpoint.given
    try:
        run.arguments = fit(run.arguments, given, today)
    except Hold as misfit:
        if checkpoint.frames:
            return "keeps its version, since it has begun and its arguments do not fit today's."
        checkpoint.given, run.checkpoint, run.version = given, checkpoint, today.version
        endings.hold(unit, run, str(misfit))
        return f"is held. {misfit}"
    if checkpoint.frames and not _same_until(old, new, checkpoint.path, inclusive=True):
        checkpoint.entered = False
    run.version, checkpoint.given = today.version, None
    run.limiter = None  # its limits may have changed too
    if not run.fan_out and not checkpoint.frames:
        enter_loop(unit, unit.job(run.job), run, today)
    return None


def _why_it_stays(unit: UnitOfWork, run: Run, checkpoint: Checkpoint, old: Outline, new: Outline) -> str | None:
    part = "fingerprint"
    try:
        unit.deployment.workflow(unit.tx, run.version)
    except Hold:
        part = "label"  # as after a field's renaming: it cannot stay, so it is enough that the steps are of a kind
    settled = checkpoint.answered or checkpoint.refusal is not None
    if not _same_until(old, new, checkpoint.path, inclusive=settled, part=part):
        return "steps that it has already committed have changed"
    call, there = old["steps"][checkpoint.path], new["steps"].get(checkpoint.path)
    if there != call and any(step["fingerprint"] == call["fingerprint"] for step in new["steps"].values()):
        return "its call has moved to another step, and must keep its key"
    return None


def _move_origin(unit: UnitOfWork, checkpoint: Checkpoint, run: Run) -> None:
    """A `then` takes today's `with`, if the steps whose values that can read are unchanged."""
    origin, deployment = checkpoint.origin, unit.deployment
    if isinstance(origin, StepOrigin) and (today := deployment.definition.workflows.get(origin.workflow)):
        old, new = deployment.outline(unit.tx, origin.version), deployment.outline(unit.tx, today.version)
        step = dict(steps_by_path(today)).get(origin.path)
        if (
            step
            and isinstance(step.action, Schedule)
            and step.action.then
            and old["parameters"] == new["parameters"]
            and _same_until(old, new, origin.path, inclusive=False)
        ):
            checkpoint.origin = replace(origin, version=today.version)
            run.workflow = step.action.then.workflow
            run.version = deployment.definition.workflows[run.workflow].version


def _same_until(old: Outline, new: Outline, until: str, *, inclusive: bool, part: str = "fingerprint") -> bool:
    for path, step in old["steps"].items():
        if path == until and not inclusive:
            return True
        # Of a `use` that the step is inside, only the steps so far matter, and they come next.
        compared = "label" if until.startswith(f"{path}#") else part
        if new["steps"].get(path, {}).get(compared) != step[compared]:
            return False
        if path == until:
            return True
    return True
