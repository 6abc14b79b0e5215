import os
from contextlib import ExitStack

import pytest
from hypothesis import settings
from support import pooler
from support.command import Command
from support.harness import Harness
from support.postgres import Postgres, programs
from support.smtp import MailServer
from support.web import WebServer

from treadle.store import Store

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"CI skips nothing. {report.longrepr[-1]}"
    return report


@pytest.fixture(scope="session")
def postgres():
    if not programs():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as server:
        yield server


@pytest.fixture
def open_pooler():
    """Returns a running Pooler for the arguments of one."""
    if not pooler.program():
        pytest.skip("PgBouncer is not installed")
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(pooler.Pooler(*arguments))


@pytest.fixture
def postgres_url(postgres):
    yield (url := postgres.create())
    postgres.drop(url)


@pytest.fixture(scope="session")
def migrated(postgres):
    """The name of a database that has the engine's tables. Copying it is quicker than migrating."""
    Store(url := postgres.create()).close()
    return url.rpartition("/")[2]


@pytest.fixture
def migrated_url(postgres, migrated):
    yield (url := postgres.create(migrated))
    postgres.drop(url)


@pytest.fixture(params=["sqlite", "postgres"])
def database(request):
    """Which database a test runs on. To keep a test to one: `@pytest.mark.parametrize("database", ["sqlite"])`."""
    return request.param


@pytest.fixture
def environ(request, database):
    """The variables that give a test's app an empty database of its own."""
    return {"TREADLE_DATABASE_URL": request.getfixturevalue("migrated_url")} if database == "postgres" else {}


@pytest.fixture
def start(tmp_path, environ):
    """Returns a Harness for the text of an app.yaml. Keywords are variables of its environment."""
    with ExitStack() as stack:
        yield lambda text, **variables: stack.enter_context(Harness(tmp_path, text, environ | variables))


@pytest.fixture
def treadle(tmp_path, environ, monkeypatch, capsys):
    """The command, in an empty folder and with no variables of Treadle's but those in `environ`."""
    for name in [name for name in os.environ if name.startswith("TREADLE_")]:
        monkeypatch.delenv(name)
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    with Command(tmp_path, capsys) as command:
        yield command


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


@pytest.fixture
def mail():
    with MailServer() as server:
        yield server
