"""One project for each engine of compare_django.py. BENCH_ENGINE says which."""

import os
from pathlib import Path

from psycopg.conninfo import conninfo_to_dict

ENGINE = os.environ["BENCH_ENGINE"]
APPS = {
    "treadle": ["treadle.django"],
    "django-tasks-db": ["django_tasks_db"],
    "procrastinate": ["procrastinate.contrib.django"],
}
BACKENDS = {"treadle": "treadle.django.Backend", "django-tasks-db": "django_tasks_db.DatabaseBackend"}

BASE_DIR = Path(__file__).parent
SECRET_KEY = "not secret"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"
INSTALLED_APPS = ["jobs", *APPS[ENGINE]]
if ENGINE in BACKENDS:
    TASKS = {"default": {"BACKEND": BACKENDS[ENGINE]}}

_address = conninfo_to_dict(os.environ["BENCH_URL"])
DATABASES = {
    "default": {
        "ENGINE": "django.db.backends.postgresql",
        "NAME": _address.pop("dbname"),
        "OPTIONS": _address,
        "CONN_MAX_AGE": None,  # or the peers would connect anew for each task
    }
}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "loggers": {name: {"level": "WARNING"} for name in ("django", "django_tasks", "django_tasks_db", "procrastinate")},
}
