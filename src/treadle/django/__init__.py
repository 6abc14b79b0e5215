"""Treadle in a Django project: add "treadle.django" to INSTALLED_APPS, and declare functions on `app`.

The names are made when they are first asked for, since Django imports this package before it is set up.
"""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from treadle.django.project import app
    from treadle.django.tasks.backend import Backend
    from treadle.django.tasks.results import TaskCancelled, TaskHeld

__all__ = ["Backend", "TaskCancelled", "TaskHeld", "app"]

_HOMES = {"app": "project", "Backend": "tasks.backend", "TaskCancelled": "tasks.results", "TaskHeld": "tasks.results"}

if not TYPE_CHECKING:  # a checker would take any name for an export

    def __getattr__(name):
        from importlib import import_module

        if name not in _HOMES:
            raise AttributeError(f"module 'treadle.django' has no attribute {name!r}")
        return getattr(import_module(f"treadle.django.{_HOMES[name]}"), name)
