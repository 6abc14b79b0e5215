"""Tasks as the app's calls. Each in a declared module has its own, named by its path. One more runs all the others."""

import asyncio
import logging
import traceback
from collections.abc import Callable, Iterable, Mapping
from functools import cache
from inspect import iscoroutinefunction
from types import ModuleType
from typing import Any

from django.utils import timezone

from treadle.django.tasks.finding import find_signed, sign, tasks_in
from treadle.django.tasks.library import Task, TaskContext, TaskError, TaskResultStatus, signals, task_backends
from treadle.django.tasks.logs import leave_failure_to_treadle
from treadle.django.tasks.stored import Stored, class_path, from_json, set_returned, to_json
from treadle.errors import TreadleError, suggest
from treadle.python.functions import CallFunction, Given, Retry
from treadle.python.runtime.current import current

ANY_TASK = "django_task"
EVERY = "*"  # in a backend's OPTIONS

for _name in "django.tasks", "django_tasks":
    logging.getLogger(_name).addFilter(leave_failure_to_treadle)


class TaskFunction(CallFunction[..., str]):
    def __init__(self, name: str, body: Callable[..., Any], options: Mapping[str, Any], task: Task | None) -> None:
        body.__name__ = name
        super().__init__(body, options)
        self.task, self.reuses_threads = task, task is not None  # different tasks never share a thread

    @property
    def written(self) -> tuple[object, Callable[..., Any]]:
        return (self.task, self.task.func) if self.task else super().written

    def failure_in(self, error: BaseException) -> str | None:
        message = traceback.TracebackException.from_exception(error, limit=0)  # whose `str` cannot raise
        return f"{class_path(error)}: {message}" if _is_failure(error) else None


declared: dict[str, TaskFunction] = {}  # by name, as the app was last loaded


def declare(modules: Iterable[ModuleType], backends: Mapping[str, Mapping[str, Any]]) -> list[TaskFunction]:
    """Returns the calls for the modules' tasks. `backends` has the OPTIONS of each backend that is Treadle's."""
    tasks = {path: task for path, task in tasks_in(modules).items() if task.backend in backends}
    for alias, options in backends.items():
        for key, given in options.items():
            if key != EVERY and (key not in tasks or tasks[key].backend != alias):
                raise TreadleError(
                    f'TASKS["{alias}"]["OPTIONS"] has `{key}`. Its keys are "*" and the paths of its tasks that are in '
                    f'a tasks.py or in TREADLE["MODULES"]. {suggest(key, tasks)}'
                )
            if not isinstance(given, Mapping):
                raise TreadleError(f'TASKS["{alias}"]["OPTIONS"]["{key}"] is a dict, such as {{"timeout": "1h"}}.')
    functions = [TaskFunction(ANY_TASK, _body_of_any(), next(iter(backends.values())).get(EVERY, {}), None)]
    for path, task in tasks.items():
        options = {**backends[task.backend].get(EVERY, {}), **backends[task.backend].get(path, {})}
        lane = {"queue": task.queue_name, "priority": int(task.priority)}
        functions.append(TaskFunction(path, _body_of(task), options | lane, task))
    declared.update(by_name := {function.name: function for function in functions})
    for name in declared.keys() - by_name.keys():
        del declared[name]
    return functions


def start_of(task: Task, stored: Stored) -> tuple[Given[str], dict[str, Any]]:
    """Returns what to schedule for a task, and the queue and priority where they are not that call's own."""
    if (function := declared.get(task.module_path)) and function.task:
        given, queue, priority = function.given(*stored), function.task.queue_name, function.task.priority
    elif ANY_TASK in declared:
        given, queue, priority = declared[ANY_TASK].given(sign(task), *stored), "default", 0
    else:
        raise TreadleError("TASKS had no backend of Treadle's when the app was loaded. Put it in the settings' file.")
    options: dict[str, Any] = {} if task.queue_name == queue else {"queue": task.queue_name}
    return given, options if task.priority == priority else options | {"priority": int(task.priority)}


def _body_of(task: Task) -> Callable[..., Any]:
    def body(args: str = "[]", kwargs: str = "{}", enqueued: str = "[]") -> str:
        return _Attempt(task, Stored(args, kwargs, enqueued)).call()

    async def async_body(args: str = "[]", kwargs: str = "{}", enqueued: str = "[]") -> str:
        return await _Attempt(task, Stored(args, kwargs, enqueued)).call_async()

    return async_body if iscoroutinefunction(task.func) else body


def _body_of_any() -> Callable[..., Any]:
    def body(task: str, args: str, kwargs: str, enqueued: str) -> str:
        attempt = _Attempt(found := find_signed(task), Stored(args, kwargs, enqueued))
        # A coroutine is awaited on the loop, as any that a plain call returns.
        return attempt.call_async() if iscoroutinefunction(found.func) else attempt.call()  # type: ignore[return-value]

    return body


class _Attempt:
    """Calls a task between Django's signals. A receiver that raises is logged, and changes no outcome."""

    def __init__(self, task: Task, stored: Stored) -> None:
        run, now = current(), timezone.now()
        result = self._result = stored.result(task, run.job, TaskResultStatus.RUNNING, now, [run.id] * run.attempt)
        self._task, self._sender = task, _backend_class(result.task.backend)
        self._args = [TaskContext(task_result=result), *result.args] if task.takes_context else result.args

    def call(self) -> str:
        signals.task_started.send_robust(self._sender, task_result=self._result)
        try:
            returned = self._succeed(self._task.call(*self._args, **self._result.kwargs))
        except BaseException as error:
            if self._fail(error):
                signals.task_finished.send_robust(self._sender, task_result=self._result)
            raise
        signals.task_finished.send_robust(self._sender, task_result=self._result)
        return returned

    async def call_async(self) -> str:
        await signals.task_started.asend_robust(self._sender, task_result=self._result)
        try:
            returned = self._succeed(await self._task.acall(*self._args, **self._result.kwargs))
        except BaseException as error:
            if self._fail(error):
                await signals.task_finished.asend_robust(self._sender, task_result=self._result)
            raise
        await signals.task_finished.asend_robust(self._sender, task_result=self._result)
        return returned

    def _succeed(self, returned: Any) -> str:
        text = to_json(returned)
        self._finish(TaskResultStatus.SUCCESSFUL)
        set_returned(self._result, from_json(text))
        return text

    def _fail(self, error: BaseException) -> bool:
        """Notes the error, and returns whether it has ended the task."""
        if not _is_failure(error):
            return False
        frames = "".join(traceback.format_exception(error))
        self._result.errors.append(TaskError(exception_class_path=class_path(error), traceback=frames))
        self._finish(TaskResultStatus.FAILED)
        return True

    def _finish(self, status: Any) -> None:
        object.__setattr__(self._result, "status", status)
        object.__setattr__(self._result, "finished_at", timezone.now())


@cache
def _backend_class(alias: str) -> type:
    """Django would make a backend anew for each call."""
    return type(task_backends[alias])


def _is_failure(error: BaseException) -> bool:
    return not isinstance(error, Retry | asyncio.CancelledError)
