import os
from pathlib import Path

BASE_DIR = Path(__file__).resolve().parents[1]
SECRET_KEY = os.environ["SECRET_KEY"]
ALLOWED_HOSTS = ["localhost", "127.0.0.1"]
ROOT_URLCONF = "mysite.urls"
LOGIN_URL = "login"
TIME_ZONE = "Europe/London"
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "accounts",
    "treadle.django",
]
TASKS = {"default": {"BACKEND": "treadle.django.Backend"}}
TREADLE = {"SETTINGS": {"timezone": TIME_ZONE}}

MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {"context_processors": ["django.template.context_processors.request"]},
    }
]

if "PGDATABASE" in os.environ:  # psycopg reads PGHOST, PGUSER and the rest
    database = {"ENGINE": "django.db.backends.postgresql", "NAME": os.environ["PGDATABASE"]}
else:
    database = {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": BASE_DIR / "db.sqlite3",
        "OPTIONS": {"transaction_mode": "IMMEDIATE", "timeout": 30},
    }
DATABASES = {"default": {**database, "ATOMIC_REQUESTS": True}}

if "EMAIL_HOST" in os.environ:
    EMAIL_HOST, EMAIL_PORT = os.environ["EMAIL_HOST"], int(os.environ.get("EMAIL_PORT", 25))
else:
    EMAIL_BACKEND = "django.core.mail.backends.console.EmailBackend"
