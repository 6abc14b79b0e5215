"""The project's one app."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, cast

import django
from django.apps import apps
from django.utils.module_loading import module_has_submodule

from treadle.app import Engine
from treadle.app.database import URL
from treadle.django import calls, keys, runs
from treadle.django.configuration import database_key, database_url, read_options
from treadle.django.database import DjangoEngine
from treadle.python.app import App
from treadle.python.runtime.runtime import Runtime


class _TaskModules:
    """Each installed app's tasks.py, and the modules that the settings name. It looks only when it is iterated."""

    def __init__(self, named: Sequence[str]) -> None:
        self._named = named

    def __iter__(self) -> Iterator[str]:
        if not (apps.loading or apps.ready):  # as under `treadle --app treadle.django:app`
            django.setup()
        for config in apps.get_app_configs():
            if module_has_submodule(config.module, "tasks"):
                yield f"{config.name}.tasks"
        yield from self._named


class _Django:
    converter = staticmethod(keys.converter)
    transact = staticmethod(runs.transact)
    call = staticmethod(calls.call)


class DjangoRuntime(Runtime):
    framework = _Django()
    _key: tuple[Any, ...] | None = None  # of the database that the engine is on

    @property
    def engine(self) -> Engine:
        if self._key is not None and self._key != database_key():
            self._key = None
            self.close_engine()
        return super().engine

    def _open(self) -> Engine:
        self._key = database_key()
        return DjangoEngine(self._folder, environ={**self._environ, URL: database_url()}, code=self.program)


class DjangoApp(App):
    """An app on DATABASES["default"], whose starts and cancels join `transaction.atomic()`."""

    _runtime_class = DjangoRuntime

    def __init__(self) -> None:
        options = read_options()
        super().__init__(options.folder, modules=_TaskModules(options.modules), settings=options.settings)

    @property
    def engine(self) -> DjangoEngine:
        return cast(DjangoEngine, self._runtime.engine)


calls.install()
app = DjangoApp()
