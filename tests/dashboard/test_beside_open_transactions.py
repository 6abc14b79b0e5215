"""The APIs and the dashboard go on beside an application's open transaction with a start in it."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
import sqlalchemy as sa
from support.serving import Served

from treadle.engine.lifecycle.request import StartRequest
from treadle.python.connections import connection_of

pytestmark = pytest.mark.parametrize("database", ["postgres"])

APP = """
workflows:
  go:
    expose: token
    steps: [{schedule: later, after: 1d}]
  once: {expose: token, parameters: {n: number}, once_per: n, steps: [stop: yes]}
  later: {steps: [stop: yes]}
"""


@contextmanager
def open_start(app, environ):
    url = sa.make_url(environ["TREADLE_DATABASE_URL"]).set(drivername="postgresql+psycopg")
    with sa.create_engine(url, poolclass=sa.NullPool).begin() as connection:
        yield app.start(StartRequest("once", {"n": 1.0}), None, through=connection_of(connection))


def test_the_dashboard_cancels(shop, environ):
    h = shop(APP)
    job = h.run("go").job
    with open_start(h.app, environ):
        h.open(f"/jobs/{job}").press("Cancel…").press("Yes, cancel")
        assert h.app.job(job).state == "cancelled"


def test_only_a_request_with_the_same_value_waits(tmp_path, environ):
    with Served(tmp_path, APP, environ) as server, ThreadPoolExecutor() as threads:
        with open_start(server.app, environ) as first:
            repeat = threads.submit(server.api.post, "jobs", json={"workflow": "once", "with": {"n": 1}})
            for n in range(2, 6):
                assert server.api.post("wf/once", json={"n": n}).status_code == 200
            job = server.api.post("jobs", json={"workflow": "go"}).json()["job"]
            assert server.api.post(f"jobs/{job}/cancel").json()["jobs"] == 1
            assert not repeat.done()
        assert repeat.result().json()["job"] == first.job
