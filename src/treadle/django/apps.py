"""What Django finds in INSTALLED_APPS."""

from typing import Any

from django.apps import AppConfig
from django.db import DEFAULT_DB_ALIAS
from django.db.models.signals import post_migrate


class TreadleConfig(AppConfig):
    name, label = "treadle.django", "treadle"

    def ready(self) -> None:
        post_migrate.connect(_after_migrate, sender=self)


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
