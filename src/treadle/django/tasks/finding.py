"""Which tasks there are, and the way from a stored name back to one."""

from collections.abc import Iterable
from dataclasses import fields
from importlib import import_module
from types import ModuleType
from typing import Any

from django.core.signing import BadSignature, Signer

from treadle.django.tasks.library import Task
from treadle.errors import TreadleError

_SALT = "treadle.django.tasks"


class TaskGone(TreadleError):
    """A stored name leads to no task in this process."""


def tasks_in(modules: Iterable[ModuleType]) -> dict[str, Task]:
    """Returns by path the tasks that the modules define or import. They are the same in every process."""
    # Not `isinstance`, which would evaluate any lazy object.
    found = (each for module in modules for each in vars(module).values() if issubclass(type(each), Task))
    tasks: dict[str, Task] = {}
    for task in found:
        tasks.setdefault(task.module_path, task)
    return tasks


def sign(task: Task) -> str:
    """Returns the name under which a worker may import the task."""
    return str(Signer(salt=_SALT).sign(task.module_path))


def path_in(signed: str) -> str:
    return signed.partition(":")[0]


def find_signed(signed: str) -> Task:
    """Imports a task, but only by a name that `sign` made. So whoever can write a row cannot choose what is run."""
    try:
        path = Signer(salt=_SALT).unsign(signed)
    except BadSignature:
        raise TaskGone(
            f"`{path_in(signed)}` was not enqueued with this SECRET_KEY, so it was not imported. "
            "If the key has changed, put the old one in SECRET_KEY_FALLBACKS."
        ) from None
    module, _, name = path.rpartition(".")
    try:
        task = getattr(import_module(module), name, None)
    except ImportError as error:
        raise TaskGone(f"The task `{path}` cannot be imported ({error}). Put it back, and retry the run.") from None
    if not isinstance(task, Task):
        raise TaskGone(f"`{path}` is no longer a task. Put it back, and retry the run.")
    return task


def changed(task: Task, **changes: Any) -> Task:
    """Does as `using`, without its checks: what has been enqueued may be in a queue that is no longer allowed."""
    return _made(type(task), {each.name: getattr(task, each.name) for each in fields(task)} | changes)


def stand_in(path: str) -> Task:
    """Returns a task with only the name of one that is gone, so that its results can still be read."""

    def gone(*args: Any, **kwargs: Any) -> None:
        raise TaskGone(f"`{path}` is no longer a task.")

    gone.__module__, _, gone.__name__ = path.rpartition(".")
    gone.__qualname__ = gone.__name__
    given = {"priority": 0, "backend": "default", "queue_name": "default", "run_after": None, "takes_context": False}
    return _made(Task, {"func": gone, **given})


def _made(cls: Any, values: dict[str, Any]) -> Task:
    task = object.__new__(cls)
    for name, value in values.items():
        object.__setattr__(task, name, value)
    return task
