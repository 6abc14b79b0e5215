"""examples/django-site on real servers, and the dashboard in it."""

import os
import shutil
import socket
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import parse_qsl, urlsplit

import httpx
import pytest
from support.dashboard import open_page
from support.harness import EXAMPLES

SERVERS = {
    "wsgi": "gunicorn mysite.wsgi --workers 2 --threads 2 --preload --timeout 0 --no-control-socket --bind fd://{}",
    "asgi": "uvicorn mysite.asgi:application --lifespan off --fd {}",
}
SET_UP = """
from django.contrib.auth.models import Permission, User
from django.core.management import call_command

call_command("migrate", verbosity=0)
User.objects.create_user("visitor", password="secret")
User.objects.create_user("operator", password="secret").user_permissions.add(
    Permission.objects.get(content_type__app_label="treadle", codename="use_dashboard")
)
"""
WORK_UNTIL_KILLED = """
import itertools, os, signal
from django.core.management import call_command
from treadle import fault_points

runs = itertools.count(1)
def kill_if(is_time):
    if is_time:
        os.kill(os.getpid(), signal.SIGKILL)
{}
call_command("treadle", "work", "--until-idle")
"""
BEFORE_A_COMMIT = "fault_points.after_run.append(lambda: kill_if(next(runs) == 25))"
AFTER_A_COMMIT = """
fault_points.after_run.append(lambda: next(runs) == 10 and fault_points.after_batch.append(lambda _: kill_if(True)))
"""
CREDITS = "print(dict(Account.objects.values_list('credits').annotate(Count('pk'))))"


class Site:
    def __init__(self, folder, url):
        skipped = shutil.ignore_patterns("db.sqlite3*")
        self.folder = shutil.copytree(EXAMPLES / "django-site", folder / "site", ignore=skipped)
        self.environ = {name: value for name, value in os.environ.items() if not name.startswith(("PG", "EMAIL_"))}
        self.environ |= {"SECRET_KEY": "not secret", "DJANGO_SETTINGS_MODULE": "mysite.settings"}
        if url:
            parts = urlsplit(url)
            given = {"database": parts.path[1:], "user": parts.username, "host": parts.hostname, "port": parts.port}
            given |= parse_qsl(parts.query)
            self.environ |= {f"PG{name.upper()}": str(value) for name, value in given.items() if value}

    def python(self, *words, status=0):
        command = [sys.executable, *words]
        done = subprocess.run(command, cwd=self.folder, env=self.environ, capture_output=True, text=True, timeout=600)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout.strip()

    def script(self, text, status=0):
        header = "import django; django.setup()\nfrom accounts.tasks import *\nfrom django.db.models import Count\n"
        return self.python("-c", header + text, status=status)

    @contextmanager
    def served(self, kind):
        with socket.create_server(("127.0.0.1", 0)) as listener:
            address, number = f"http://127.0.0.1:{listener.getsockname()[1]}", listener.fileno()
            command = [sys.executable, "-m", *SERVERS[kind].format(number).split()]
            server = subprocess.Popen(command, cwd=self.folder, env=self.environ, pass_fds=[number])
        once = httpx.Limits(max_keepalive_connections=0)
        client = httpx.Client(base_url=address, follow_redirects=True, trust_env=False, timeout=300, limits=once)
        with server, client:
            try:
                yield client
            finally:
                server.terminate()


@pytest.fixture
def site(request, tmp_path, database):
    pytest.importorskip("django")
    return Site(tmp_path, request.getfixturevalue("postgres_url") if database == "postgres" else None)


def log_in(client, name):
    client.cookies.clear()
    return open_page(client, "/treadle/").press("Log in", {"username": name, "password": "secret"})


def test_sign_up_and_a_backfill_under_kills(site, mail):
    site.environ |= {"EMAIL_HOST": "127.0.0.1", "EMAIL_PORT": str(mail.port)}
    site.script(SET_UP + "Account.objects.bulk_create(Account(email=f'{n}@example.com') for n in range(49_999))")
    with site.served("wsgi") as client:
        for answer in ("Thank you", "already exists"):
            assert answer in open_page(client, "/").press("Sign up", {"email": "ada@example.com"}).text
        site.python("manage.py", "treadle", "work", "--until-idle")
        assert [each.recipients for each in mail.mails] == [["ada@example.com"]]

        site.python("manage.py", "treadle", "schedule", "backfill", "credits=10")
        for kill in (BEFORE_A_COMMIT, BEFORE_A_COMMIT, AFTER_A_COMMIT):
            site.script(WORK_UNTIL_KILLED.format(kill), status=-9)
        assert site.script(WORK_UNTIL_KILLED.format("") + CREDITS).endswith("{10: 50000}")

        jobs = log_in(client, "operator").follow("Jobs")
        assert "accounts.tasks.welcome" in jobs.text and "backfill" in jobs.text


@pytest.mark.parametrize("database", ["sqlite"])
def test_its_own_tests_run_the_nightly_job(site):
    assert "Found 1 test" in site.python("manage.py", "test")


@pytest.mark.parametrize(("kind", "database"), [("wsgi", "sqlite"), ("asgi", "postgres")])
def test_the_dashboard(site, kind):
    with (site.folder / "accounts" / "tasks.py").open("a") as file:
        file.write("\nfrom treadle import Thing\n@app.type\nclass Note(Thing):\n    text: str\n")
    site.script(SET_UP + "welcome.enqueue('ada@example.com')")
    with site.served(kind) as client:
        assert client.get("/treadle/jobs").url.path == "/login/"
        assert client.get("/treadle/jobs", headers={"X-Refresh": "1"}).status_code == 401
        assert log_in(client, "visitor").status == 403
        assert client.post("/treadle/control", data={"do": "pause", "scope": "all"}).status_code == 403

        overview = log_in(client, "operator")
        assert overview.status == 200 and not overview.can_press("Sign out")
        assert client.get("/treadle/sign-in").status_code == 404
        assert client.get("/treadle/", headers={"Host": "elsewhere.example"}).status_code == 400
        assert client.get("/treadle/static/frame.css").headers["Content-Type"].startswith("text/css")

        job = open_page(client, "/treadle/jobs/job-1")
        assert job.press("Pause", {"csrf": "another"}).status == 403
        paused = job.press("Pause")
        assert paused.can_press("Resume") and 'role="status"' in paused.source

        rows = "".join(f"{number} {'x' * 1000}\n" for number in range(1500))  # over a megabyte, both ways
        form = open_page(client, "/treadle/import/Note")
        assert form.press("Import", files={"file": ("notes.csv", f"text\n{rows}")}).status == 200
        assert client.get("/treadle/export/Note").text.count("x" * 1000) == 1500
