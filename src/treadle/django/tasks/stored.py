"""A task's arguments as a run stores them, and Django's result made from them."""

import json
from datetime import datetime
from typing import Any, NamedTuple

import orjson
from django.conf import settings
from django.utils import timezone

from treadle.django.tasks.finding import changed
from treadle.django.tasks.library import Task, TaskResult, normalize_json

PARAMETERS = ("args", "kwargs", "enqueued")  # of every task's call

# Only `json` keeps all values, such as large integers. It is slow to call, so empty ones skip it.
_EMPTY: dict[str, Any] = {"[]": [], "{}": {}, "null": None}


class Stored(NamedTuple):
    """Each is JSON. `enqueued` has the time, and what the task was enqueued with."""

    args: str
    kwargs: str
    enqueued: str

    @classmethod
    def of(cls, result: TaskResult) -> "Stored":
        task = result.task
        after = task.run_after and aware(task.run_after).isoformat()
        enqueued = aware(result.enqueued_at).isoformat(), task.backend, task.queue_name, int(task.priority), after
        return cls(_dumps(result.args), _dumps(result.kwargs), orjson.dumps(enqueued).decode())

    def result(
        self,
        task: Task,
        id: str,
        status: Any,
        started: datetime | None,
        worker_ids: list[str],
        created: datetime | None = None,
        finished: datetime | None = None,
    ) -> TaskResult:
        """Returns the result, without its errors and its value. Only `enqueue` stores options and a time."""
        if enqueued := orjson.loads(self.enqueued):
            at, backend, queue, priority, after = enqueued
            created = created or local(datetime.fromisoformat(at))
            if (backend, queue, priority, after) != (task.backend, task.queue_name, task.priority, task.run_after):
                after = after and local(datetime.fromisoformat(after))
                task = changed(task, backend=backend, queue_name=queue, priority=priority, run_after=after)
        args, kwargs = from_json(self.args), from_json(self.kwargs)
        return new_result(task, id, status, args, kwargs, created, started, worker_ids, finished)


def new_result(
    task: Task,
    id: str,
    status: Any,
    args: Any,
    kwargs: Any,
    enqueued: datetime | None,
    started: datetime | None,
    worker_ids: list[str],
    finished: datetime | None = None,
) -> TaskResult:
    """Copies the arguments as JSON's types. Raises TypeError for one that Django does not allow a task to take."""
    return TaskResult(
        task=task,
        id=id,
        status=status,
        args=args,
        kwargs=kwargs,
        backend=task.backend,
        enqueued_at=enqueued,
        started_at=started,
        last_attempted_at=started,
        finished_at=finished,
        errors=[],
        worker_ids=worker_ids,
    )


def to_json(value: Any) -> str:
    """Raises TypeError for a value that Django does not allow a task to return."""
    return _dumps(value if value is None else normalize_json(value))


def set_returned(result: TaskResult, value: Any) -> None:
    """Gives a result its value, which Django's class does not take as an argument."""
    object.__setattr__(result, "_return_value", value)


def _dumps(value: Any) -> str:
    return orjson.dumps(value).decode() if value in _EMPTY.values() else json.dumps(value)


def from_json(text: str) -> Any:
    return orjson.loads(text) if text in _EMPTY else json.loads(text)


def class_path(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}"


def aware(date: datetime) -> datetime:
    return date if timezone.is_aware(date) else timezone.make_aware(date, timezone.get_default_timezone())


def local(date: datetime) -> datetime:
    """Returns the date as the project has its own: without a zone, unless USE_TZ is set."""
    return date if settings.USE_TZ else timezone.make_naive(date, timezone.get_default_timezone())
