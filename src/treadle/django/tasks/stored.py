"""A task's arguments as a run stores them, and Django's result made from them."""

import json
from datetime import datetime
from typing import Any, NamedTuple

from django.conf import settings
from django.utils import timezone

from treadle.django.tasks.finding import changed
from treadle.django.tasks.library import Task, TaskResult, normalize_json

PARAMETERS = ("args", "kwargs", "enqueued")  # of every task's call

_NO_DATES = dict.fromkeys(("started_at", "last_attempted_at", "finished_at"))


class Stored(NamedTuple):
    """Each is JSON. `enqueued` has the time, and what the task was enqueued with."""

    args: str
    kwargs: str
    enqueued: str

    @classmethod
    def of(cls, task: Task, args: Any, kwargs: Any, now: datetime) -> "Stored":
        after = task.run_after and aware(task.run_after).isoformat()
        enqueued = [aware(now).isoformat(), task.backend, task.queue_name, task.priority, after]
        return cls(to_json(args), to_json(kwargs), json.dumps(enqueued))

    def result(self, task: Task, id: str, status: Any, **known: Any) -> TaskResult:
        """Returns the result, with the fields that are `known`. Only `enqueue` stores options."""
        at = None
        if enqueued := json.loads(self.enqueued):
            at, backend, queue, priority, after = enqueued
            if (backend, queue, priority, after) != (task.backend, task.queue_name, task.priority, task.run_after):
                after = after and local(datetime.fromisoformat(after))
                task = changed(task, backend=backend, queue_name=queue, priority=priority, run_after=after)
        unknown: dict[str, Any] = {"errors": [], "worker_ids": [], **_NO_DATES}
        return TaskResult(
            task=task,
            id=id,
            status=status,
            args=json.loads(self.args),
            kwargs=json.loads(self.kwargs),
            backend=task.backend,
            **{"enqueued_at": at and local(datetime.fromisoformat(at)), **unknown, **known},
        )


def to_json(value: Any) -> str:
    """Raises TypeError for a value that Django does not allow a task to take or return."""
    return json.dumps(normalize_json(value))


def class_path(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}"


def aware(date: datetime) -> datetime:
    return date if timezone.is_aware(date) else timezone.make_aware(date, timezone.get_default_timezone())


def local(date: datetime) -> datetime:
    """Returns the date as the project has its own: without a zone, unless USE_TZ is set."""
    return date if settings.USE_TZ else timezone.make_naive(date, timezone.get_default_timezone())
