"""Limits cost few round trips to PostgreSQL, since a batch reads limiters and their lines in bulk."""

import textwrap

import pytest
from support.harness import START
from support.proxy import Proxy

from treadle import App, Given, Retry, Run, Thing, each
from treadle.engine.worker import batch
from treadle.testing import Sandbox, sandbox

RUNS = 600
YAML = """
services:
  api: {url: "https://api.example.com", concurrency: 400}
workflows:
  note:
    parameters: {key: number}
    concurrency: 1
    per: key
    steps: [{create: Account, set: {name: "${key}"}}]
  by_name:
    parameters: {key: Account}
    concurrency: 1
    per: key's name
    steps: [{change: key, set: {name: changed}}]
  request:
    parameters: {key: number}
    steps: [{http: {service: api, url: "/${key}"}}]
"""


class Account(Thing):
    name: str


@pytest.fixture
def proxy(migrated_url, monkeypatch):
    monkeypatch.setattr(batch, "SECONDS", 60)  # so that the count does not depend on the machine's speed
    monkeypatch.setattr(sandbox, "CALLS", 200)  # or on how few calls a worker has room for
    with Proxy(migrated_url) as proxy:
        yield proxy


@pytest.fixture
def app(tmp_path):
    (tmp_path / "app.yaml").write_text(textwrap.dedent(YAML), encoding="utf-8")
    with App(tmp_path, environ={}) as app:
        app.type(Account)
        yield app


def trips_a_run(box, proxy, workflow, keys, shape="list"):
    givens = [workflow.given(key=key) for key in ([each(keys)] if shape == "list" else keys)]
    jobs, before = box.app.schedule_many(givens), proxy.round_trips
    box.advance("2m")
    trips = proxy.round_trips - before
    assert {job.state for job in (jobs[0], jobs[-1])} == {"done"} and not list(box.app.engine.runs(state="waiting"))
    return trips / len(keys)


@pytest.mark.parametrize("shape", ["list", "jobs"])
@pytest.mark.parametrize(
    ("name", "keys"),
    [
        *((name, keys) for name in ("keyed", "note") for keys in (3, RUNS)),
        *((name, RUNS) for name in ("plain", "rated", "returning", "keyed_call", "plain_call", "request")),
        ("keyed_call", RUNS // 3),
    ],
)
def test_a_limit_adds_few_round_trips(app, proxy, name, keys, shape):
    @app.transaction(concurrency=1, per="key")
    def keyed(run: Run, key: int) -> None: ...

    @app.transaction(concurrency=1)
    def plain(run: Run, key: int) -> None: ...

    @app.transaction(rate="1/s", per="key")
    def rated(run: Run, key: int) -> None: ...

    @app.transaction
    def returning(run: Run, key: int) -> Given[None]:
        return keyed.given(key)

    @app.call(concurrency=1, per="key")
    async def keyed_call(key: int) -> None: ...

    @app.call(concurrency=200)
    async def plain_call(key: int) -> None: ...

    with Sandbox(app, start=START, database_url=proxy.url) as box:
        box.reply("https://api.example.com/*", status=200)
        assert trips_a_run(box, proxy, app.workflow(name), [n % keys for n in range(RUNS)], shape) <= 0.2


@pytest.mark.parametrize("shape", ["list", "jobs"])
def test_keys_that_are_fields_are_read_ahead_too(app, proxy, shape):
    @app.transaction
    def fill(run: Run) -> list[Account]:
        return [run.create(Account, name=f"n{n}") for n in range(RUNS)]

    with Sandbox(app, start=START, database_url=proxy.url) as box:
        assert trips_a_run(box, proxy, app.workflow("by_name"), box.run(fill.given()), shape) <= 0.2


def test_a_line_of_separate_jobs_is_served_in_order_and_in_bulk(app, proxy):
    called = []

    @app.call(concurrency=RUNS)
    async def call(key: int) -> None:
        called.append(key)
        if called == [-1]:
            raise Retry(after="1m")

    with Sandbox(app, start=START, database_url=proxy.url) as box:
        app.schedule(call.given(-1))
        box.work()
        assert trips_a_run(box, proxy, call, list(range(RUNS)), "jobs") <= 0.3  # they join the line, and leave it
    assert [key for key in called if key >= 0] == list(range(RUNS))
