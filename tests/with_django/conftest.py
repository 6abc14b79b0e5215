"""A Django project in a folder of its own. Django's settings are a process's, so all of it runs in other processes."""

import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

HEADER = """
import django

django.setup()

from django.core.management import call_command
from django.db import connection, transaction
from shop.models import *
from shop.tasks import *
from treadle import *
"""


class Project:
    def __init__(self, folder, url):
        self.folder, self.url = shutil.copytree(Path(__file__).with_name("project"), folder / "project"), url
        self.database = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(self.folder / "db.sqlite3"), "OPTIONS": {}}
        if url:
            parts = urlsplit(url)
            self.database = {
                "ENGINE": "django.db.backends.postgresql",
                "NAME": parts.path[1:],
                "USER": parts.username or "",
                "HOST": parts.hostname or "",
                "PORT": parts.port or "",
                "OPTIONS": dict(parse_qsl(parts.query)),
            }
        self.options, self.environ = {}, {}

    def append(self, name, text):
        with (self.folder / name).open("a") as file:
            file.write(f"\n{textwrap.dedent(text)}")

    def python(self, *words, status=0):
        environ = {
            **os.environ,
            "DJANGO_SETTINGS_MODULE": "settings",
            "SHOP_DATABASE": json.dumps(self.database),
            "SHOP_TREADLE": json.dumps(self.options),
            **self.environ,
        }
        command = [sys.executable, *words]
        done = subprocess.run(command, cwd=self.folder, env=environ, capture_output=True, text=True, timeout=600)
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done

    def manage(self, *words, status=0):
        return self.python("manage.py", *words, status=status)

    def migrate(self):
        self.manage("migrate", "--run-syncdb")

    def script(self, text, status=0):
        """Runs Python that can use the models, the functions and Treadle's names. Returns what it prints."""
        return self.python("-c", HEADER + textwrap.dedent(text), status=status).stdout.strip()


@pytest.fixture
def project(request, tmp_path, database):
    pytest.importorskip("django")
    return Project(tmp_path, request.getfixturevalue("postgres_url") if database == "postgres" else None)
