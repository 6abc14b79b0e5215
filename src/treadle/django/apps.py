"""What Django finds in INSTALLED_APPS."""

from typing import Any

from django.apps import AppConfig
from django.core import checks
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models.signals import post_migrate


class TreadleConfig(AppConfig):
    name, label = "treadle.django", "treadle"

    def ready(self) -> None:
        post_migrate.connect(_after_migrate, sender=self)
        checks.register(_check_database)


def _check_database(**_: Any) -> list[Any]:
    connection = connections[DEFAULT_DB_ALIAS]
    if connection.vendor not in ("sqlite", "postgresql"):
        return [checks.Error('Treadle needs SQLite or PostgreSQL as DATABASES["default"].', id="treadle.E001")]
    mode = connection.settings_dict["OPTIONS"].get("transaction_mode") or "DEFERRED"
    if connection.vendor == "sqlite" and mode.upper() == "DEFERRED" and not connection.is_in_memory_db():
        problem = "While a worker writes, an `atomic()` block that reads first will fail with `database is locked`."
        fix = 'Put "transaction_mode": "IMMEDIATE" in the OPTIONS of DATABASES["default"].'
        return [checks.Warning(problem, hint=fix, id="treadle.W001")]
    return []


def _after_migrate(using: str, **details: Any) -> None:
    """Makes Treadle's tables and loads the app. Only `migrate` sends a plan, and `flush` sends the signal too."""
    if using == DEFAULT_DB_ALIAS and "plan" in details:
        from django.core.management.base import CommandError

        from treadle.django.project import app
        from treadle.errors import TreadleError

        try:
            with app:  # closed again, since a test runner goes on to copy the database
                app.engine.migrate()
        except TreadleError as error:
            raise CommandError(f"Django's migrations are done, but Treadle's are not.\n{error}") from None
