"""Workers, commands and applications when a replica takes over, also one that lacks the last commits."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress

import psycopg
import pytest
from concurrency import wrappers
from concurrency.hosting_functions import declare
from support.postgres import Postgres
from support.processes import Site, wait_until
from support.proxy import Proxy
from support.web import PATIENCE

from treadle.app import Engine
from treadle.store import Store

APP = """
types:
  Note: {n: number}
workflows:
  add:
    steps:
      - {create: Note, set: {n: 1}}
  charge:
    steps:
      - http: {method: POST, url: "${env API}"}
"""


class Host(ExitStack):
    """A server at one address, `url`. Its replica gets no more than it has when it is made."""

    def __init__(self, open_pooler):
        super().__init__()
        self._primary = self.enter_context(Postgres())
        url = self._primary.create()
        self._pooler = open_pooler and open_pooler(url, "transaction", 4)
        self._proxy = self.enter_context(Proxy(url))
        self.url = (self._pooler or self._proxy).url

    def make_replica(self):
        self.replica = self.enter_context(closing(Postgres(following=self._primary)))

    def go_over(self):
        self._primary.stop()
        self.replica.start()
        self._proxy.server_port = self.replica.port
        if self._pooler:
            self._pooler.lead_to(self.replica.port)
        wait_until(self._answers, every=0.05)

    def fail_over(self):
        self.go_over()
        self.replica.promote()

    def _answers(self):
        with suppress(psycopg.OperationalError):
            return self.replica.execute("SELECT 1", self.url)


@pytest.fixture(params=["direct", "pooled"])
def host(request, postgres):
    with Host(request.param == "pooled" and request.getfixturevalue("open_pooler")) as host:
        yield host


@pytest.fixture
def site(tmp_path, host, web):
    with Site(tmp_path, APP, {"TREADLE_DATABASE_URL": host.url, "API": web.url}, declare) as site:
        yield site


def test_all_but_commands_wait_for_a_standby_to_be_promoted(site, host, caplog):
    [running] = site.workers(1)
    host.make_replica()
    host.go_over()
    command = site.start("schedule", "add")
    assert command.wait() == 2
    assert "is on a standby server" in " ".join(command.stderr.split())

    starting = site.start("work", wrappers=[(wrappers.say_at_work,)])
    with Engine(site.folder, environ=site.environ, code=site.app._code) as new, ThreadPoolExecutor() as threads:
        jobs = [threads.submit(app.schedule, "add", {}) for app in (site.app, new)]
        wait_until(lambda: len({each.thread for each in caplog.records if "standby" in each.getMessage()}) == 2)
        wait_until(lambda: "standby" in starting.stderr)
        host.replica.promote()
        assert [site.ended(job.result(PATIENCE).job).state for job in jobs] == ["done"] * 2
    wait_until(lambda: wrappers.AT_WORK in starting.stderr)
    assert running.is_alive and site.eval("search for Note:count") == 2


def test_a_call_whose_outcome_was_lost_is_held_and_not_made_again(site, host, web):
    web.block()
    site.workers(1)
    job = site.schedule("charge")
    web.wait_for(1)
    host.make_replica()
    web.release()
    assert site.ended(job).state == "done"
    host.fail_over()
    assert site.ended(job).state == "held"
    assert "may have taken effect" in next(iter(site.app.runs(state="held"))).error
    assert len(web.requests) == 1


@pytest.mark.parametrize("host", ["direct"], indirect=True)
def test_a_lost_jobs_outcome_does_not_go_to_the_job_that_gets_its_id(site, host):
    site.workers(1)
    host.make_replica()
    lost = site.schedule("echo", name="lost")
    wait_until((site.folder / "lost began").exists)
    host.fail_over()
    job = site.schedule("echo", name="new")
    assert job == lost
    wait_until((site.folder / "new began").exists)
    (site.folder / "lost may end").touch()
    (site.folder / "later may end").touch()
    assert site.ended(site.schedule("echo", name="later")).state == "done"
    (site.folder / "new may end").touch()
    site.ended(job)
    assert site.python.job(job).result == "new"


@pytest.mark.parametrize("host", ["direct"], indirect=True)
def test_tables_that_a_lost_deploy_made_are_not_taken_for_those_of_the_next(site, host):
    def deploy(field):
        (site.folder / "app.yaml").write_text(APP.replace("{n: number}", f"{{n: number, {field}: text}}"))
        assert site.start("deploy").wait() == 0

    def fields(store):
        with store.read() as tx:
            return {"lost", "kept"} & set(tx.catalog.layouts()["Note"].columns)

    with closing(Store(host.url)) as store:
        host.make_replica()
        deploy("lost")
        assert fields(store) == {"lost"}
        host.fail_over()
        deploy("kept")
        assert fields(store) == {"kept"}
