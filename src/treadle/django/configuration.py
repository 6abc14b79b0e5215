"""What Treadle takes from Django's settings."""

import os
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlencode, urlsplit

from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.utils.module_loading import import_string

from treadle.errors import TreadleError, suggest

_NOT_OF_LIBPQ = ("cursor_factory", "context", "prepare_threshold", "row_factory", "autocommit")


def _project_folder() -> Path:
    """Returns BASE_DIR, or else the folder from which the settings were imported."""
    if base := getattr(settings, "BASE_DIR", None):
        return Path(base)
    file = getattr(sys.modules.get((settings.SETTINGS_MODULE or "").partition(".")[0]), "__file__", None)
    return Path(file).parents[file.endswith("__init__.py")] if file else Path.cwd()


@dataclass(frozen=True, slots=True)
class Options:
    """The setting TREADLE, whose keys are these names in capitals."""

    folder: str | Path = field(default_factory=_project_folder)
    modules: Sequence[str] = ()
    exclude: Sequence[str] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    connections: int = 10


def read_options() -> Options:
    given, known = getattr(settings, "TREADLE", {}), [each.name.upper() for each in fields(Options)]
    if unknown := [key for key in given if key not in known]:
        raise TreadleError(f"The setting TREADLE has no key `{unknown[0]}`. {suggest(unknown[0], known)}")
    options = Options(**{key.lower(): value for key, value in given.items()})
    if type(options.connections) is not int or options.connections < 1:
        raise TreadleError(f'TREADLE["CONNECTIONS"] is a whole number from 1 up, and not {options.connections!r}.')
    for key, names in ("MODULES", options.modules), ("EXCLUDE", options.exclude):
        if isinstance(names, str):
            raise TreadleError(f'TREADLE["{key}"] is a list. Write ["{names}"].')
    return options


def task_backends() -> dict[str, Mapping[str, Any]]:
    """Returns by alias the OPTIONS of each backend in the setting TASKS that is Treadle's, or a subclass of it."""
    found = {}
    for alias, given in getattr(settings, "TASKS", {}).items():
        if getattr(import_string(given["BACKEND"]), "runs_on_treadle", False):
            found[alias] = given.get("OPTIONS", {})
    return found


def is_under_test() -> bool:
    """Returns whether Django's test environment is set up, as its test runner and pytest-django do."""
    utils = sys.modules.get("django.test.utils")
    return utils is not None and hasattr(utils._TestState, "saved_data")


def database_key() -> tuple[Any, ...]:
    """Returns what changes when Django goes over to another database, as it does for tests."""
    database = connections.settings[DEFAULT_DB_ALIAS]
    return database["NAME"], database["HOST"], database["PORT"]


def is_in_memory(connection: Any) -> bool:
    return connection.vendor == "sqlite" and bool(connection.is_in_memory_db())


def database_url() -> str:
    """Returns the URL of DATABASES["default"]."""
    connection = connections[DEFAULT_DB_ALIAS]
    if is_in_memory(connection):
        return f"sqlite:///{os.devnull}.in-memory"  # only a name: Django's connection is the one way in
    if connection.vendor == "sqlite":
        name = str(connection.get_connection_params()["database"])
        return f"sqlite:///{unquote(urlsplit(name).path) if name.startswith('file:') else name}"
    if connection.vendor != "postgresql":
        engine = connection.settings_dict["ENGINE"]
        raise TreadleError(f'Treadle works on SQLite and PostgreSQL, and DATABASES["default"] has `{engine}`.')
    given = {name: value for name, value in connection.get_connection_params().items() if name not in _NOT_OF_LIBPQ}
    if role := connection.settings_dict["OPTIONS"].get("assume_role"):
        escaped = role.replace("\\", "\\\\").replace(" ", "\\ ")
        given["options"] = f"{given.get('options', '')} -c role={escaped}"
    query = urlencode({name: value for name, value in given.items() if value is not None}, quote_via=quote)
    return f"postgresql:///?{query}"
