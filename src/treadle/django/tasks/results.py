"""Reads a task's result from its job."""

import re
from contextlib import suppress
from datetime import datetime
from typing import Any

from treadle.app.view import View
from treadle.django.tasks.calls import ANY_TASK, declared
from treadle.django.tasks.finding import TaskGone, find_signed, path_in, stand_in
from treadle.django.tasks.library import Task, TaskError, TaskResult, TaskResultStatus
from treadle.django.tasks.stored import PARAMETERS, Stored, from_json, local, set_returned
from treadle.engine.admin.reports import job_state
from treadle.errors import TreadleError
from treadle.store import trace
from treadle.store.records import CANCELLED, DONE, FAILED, HELD, RUNNING, Run, number_in, run_name
from treadle.values.dates import from_millis

_RAISED = re.compile(r"([\w.<>]+):.*?\n((?:  \+ Exception Group )?Traceback \(most recent call last\):\n.*)", re.DOTALL)


class TaskHeld(TreadleError):
    """The error of a task that waits for a person, as after a crash or a time-out. It may have taken effect."""


class TaskCancelled(TreadleError):
    """The error of a task whose job was cancelled."""


class TaskView(View):
    def result(self, id: str) -> TaskResult | None:
        """Returns None unless the id is that of a task's job."""
        unit, tx, number = self._unit, self._unit.tx, number_in(id, "job")
        if number is None or tx.jobs.find(number) is None or not (first := (job := unit.job(number)).first_run):
            return None
        run = tx.queue.find(first) or tx.history.find(first)
        if run is None or run.arguments.keys() - {"task"} != {*PARAMETERS}:
            return None
        state, reason = job_state(unit, job)
        status, errors = TaskResultStatus.FAILED, _raised_in(run)
        if state == DONE:
            status = TaskResultStatus.SUCCESSFUL
        elif state == CANCELLED:
            errors.append(_error("TaskCancelled", f"{id} was cancelled."))
        elif run.state == RUNNING:
            status = TaskResultStatus.RUNNING
        elif state == HELD:
            errors.append(_error("TaskHeld", f"{id} is held. {reason or run.error}"))
        elif state == FAILED:
            errors = errors or [TaskError(exception_class_path="treadle.Fail", traceback=run.error or "")]
        else:
            status = TaskResultStatus.READY
        attempts = _attempts(run)
        started = _date(run.started) if attempts else None
        stored = Stored(*(str(run.arguments[name]) for name in PARAMETERS))
        has_ended = status in (TaskResultStatus.SUCCESSFUL, TaskResultStatus.FAILED)
        created, finished = _date(job.created), _date(job.ended or job.created) if has_ended else None
        result = stored.result(_task_of(run), id, status, started, [run_name(run.id)] * attempts, created, finished)
        result.errors.extend(errors)
        if state == DONE:
            set_returned(result, _returned(job.result))
        return result


def _task_of(run: Run) -> Task:
    if run.workflow != ANY_TASK:
        function = declared.get(run.workflow)
        return function.task if function else stand_in(run.workflow)
    with suppress(TaskGone):
        return find_signed(str(run.arguments["task"]))
    return stand_in(path_in(str(run.arguments["task"])))


def _raised_in(run: Run) -> list[TaskError]:
    notes = (entry.note or "" for entry in run.trace.entries() if entry.outcome == trace.FAILED)
    found = filter(None, map(_RAISED.match, notes))
    return [TaskError(exception_class_path=each[1], traceback=each[2]) for each in found]


def _attempts(run: Run) -> int:
    if run.position:
        return run.position.call.begun
    ended_badly = len(_raised_in(run)) + sum(entry.outcome == trace.CUT_OFF for entry in run.trace.entries())
    return ended_badly + (run.state in (DONE, RUNNING))


def _returned(stored: Any) -> Any:
    try:
        return from_json(stored)
    except (TypeError, ValueError):  # a person has said what it returned
        return stored or None


def _error(name: str, message: str) -> TaskError:
    return TaskError(exception_class_path=f"treadle.django.{name}", traceback=f"treadle.django.{name}: {message}\n")


def _date(millis: int | None) -> datetime | None:
    return None if millis is None else local(from_millis(millis))
