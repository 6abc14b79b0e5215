"""Django's `flush`, with which a test that commits leaves the database empty. It knows only the tables of models."""

from typing import Any

from django.core.management.commands import flush
from django.db import DEFAULT_DB_ALIAS

from treadle.django.configuration import is_under_test


class Command(flush.Command):
    def handle(self, **options: Any) -> None:
        super().handle(**options)
        if is_under_test() and options["database"] == DEFAULT_DB_ALIAS:
            from treadle.django.project import app

            app.engine.empty()
