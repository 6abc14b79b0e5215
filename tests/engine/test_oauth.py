"""A service's `oauth2`: getting, sharing, rotating and hiding its tokens."""

import io
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import parse_qsl

import pytest
from support.web import HANG_UP, PATIENCE

from treadle.app import Engine, backups
from treadle.app.grants import StoredGrants
from treadle.app.simulation import Simulation
from treadle.definition import load
from treadle.errors import TreadleError
from treadle.outside import Ending, oauth

APP = """
services:
  books:
    url: ${env API}
    oauth2:
      token_url: ${env API}/token
      client_id: shop
      client_secret: ${env CLIENT_SECRET}
      scope: [read, write]
      refresh_token: ${env REFRESH_TOKEN}
workflows:
  buy:
    retry: {attempts: 3, backoff: 1s}
    steps:
      - http: {service: books, method: POST, url: /orders, returns: {note: text}}
        as: order
      - return:
          note: ${order's note}
"""
WITHOUT_REFRESH = APP.replace("      refresh_token: ${env REFRESH_TOKEN}\n", "")
SECRET, FIRST = "client secret+1", "first-refresh-token"


class Provider:
    """Issues tokens at /token, takes each refresh token once, and lets `api` answer those who bring a valid token."""

    def __init__(self, web):
        self.web, web.answer = web, self.answer
        self.api = lambda request: (200, {})
        self.refresh_token, self.valid, self.issued = FIRST, set(), []
        self.lock = threading.Lock()

    @property
    def forms(self):
        return [dict(parse_qsl(request.body.decode())) for request in self.web.requests if request.path == "/token"]

    def answer(self, request):
        if request.path == "/token":
            with self.lock:
                return self.grant(dict(parse_qsl(request.body.decode())))
        is_valid = request.headers.get("Authorization", "").removeprefix("Bearer ") in self.valid
        return self.api(request) if is_valid else (401, {})

    def grant(self, form):
        if form.get("refresh_token", self.refresh_token) != self.refresh_token:
            return 400, {"error": "invalid_grant", "error_description": f"{form['refresh_token']} is spent."}
        access, self.refresh_token = f"access-{len(self.issued)}-token", f"refresh-{len(self.issued)}-token"
        self.issued += [access, self.refresh_token]
        self.valid.add(access)
        return 200, {"access_token": access, "refresh_token": self.refresh_token, "expires_in": "3600"}


@pytest.fixture
def provider(web):
    return Provider(web)


@pytest.fixture
def start(start, web, provider):
    given = {"API": web.url, "CLIENT_SECRET": SECRET, "REFRESH_TOKEN": FIRST}
    return lambda text=APP, **variables: start(text, **given | variables)


def call_of(engine):
    """Returns the step's call, as a worker of that engine would make it."""
    definition = engine.definition
    return engine.caller.prepare(definition.workflows["buy"].steps[0].action, None, definition, "key").call


def test_a_client_logs_in_once_and_again_shortly_before_its_token_expires(start, provider, web):
    h = start(WITHOUT_REFRESH)
    for wait in ("0s", "58m"):
        h.work(wait)
        assert h.run("buy").state == "done"
    assert provider.forms == [{"grant_type": "client_credentials", "scope": "read write"}]
    assert web.requests[0].headers["Authorization"] == "Basic " + b64encode(b"shop:client+secret%2B1").decode()
    h.work("61s")
    assert h.run("buy").state == "done"
    assert [request.path for request in web.requests[3:]] == ["/token", "/orders"]
    assert provider.forms[1] == provider.forms[0]


@pytest.mark.parametrize("database", ["sqlite"])
@pytest.mark.parametrize(
    ("new", "login"),
    [("client_secret: ${env CLIENT_SECRET}\n      client_auth: body", {"client_secret": SECRET}), ("", {})],
)
def test_a_client_may_name_itself_in_the_body(start, provider, web, new, login):
    assert start(APP.replace("client_secret: ${env CLIENT_SECRET}", new)).run("buy").state == "done"
    refresh = {"grant_type": "refresh_token", "refresh_token": FIRST, "scope": "read write"}
    assert provider.forms == [refresh | {"client_id": "shop"} | login]
    assert "Authorization" not in web.requests[0].headers


def test_one_refresh_serves_all_threads_of_all_workers(start, provider, web):
    h = start()
    engines = [h.enter_context(Engine(h.folder, environ=h.environ, clock=h.clock)) for _ in range(3)]
    for renewals in (1, 2):  # at the start, and when all of them get a 401
        calls, web_before = [call_of(engine) for engine in engines for _ in range(4)], len(web.requests)
        web.block()
        with ThreadPoolExecutor(len(calls)) as pool:
            outcomes = [pool.submit(call) for call in calls]
            web.wait_for(web_before + 1)
            web.release()
        assert {outcome.result(PATIENCE).ending for outcome in outcomes} == {Ending.ANSWERED}
        assert len(provider.forms) == renewals
        provider.valid.clear()


def test_a_rotated_token_is_committed_before_it_is_used_and_outlasts_deploys(start, provider):
    h, stored = start(), []

    def look(request):
        with h.app.database.snapshot() as tx:
            stored.append(tx.journal.value("SELECT tokens FROM treadle_grant"))
        return 200, {}

    provider.api = look
    h.run("buy")
    assert provider.refresh_token in stored[0]
    provider.valid.clear()
    renamed = start(APP.replace("books", "library").replace("[read, write]", "read"), CLIENT_SECRET="another secret")
    assert renamed.run("buy").state == "done"
    assert [form["refresh_token"] for form in provider.forms] == [FIRST, provider.issued[1]]


def test_a_lost_token_holds_runs_until_a_new_one_is_set(start, provider):
    h, grant = start(), provider.grant
    provider.grant = lambda form: (setattr(provider, "grant", grant), grant(form), HANG_UP)[-1]
    jobs = [h.schedule("buy") for _ in range(4)]
    h.work("10s")
    held = h.runs("held")
    assert len(held) == 4 and len(provider.forms) == 2
    assert "invalid_grant" in held[0].error and "Set `REFRESH_TOKEN` to a new one" in held[0].error
    assert FIRST not in held[0].error

    provider.refresh_token = "second-refresh-token"
    h = start(REFRESH_TOKEN=provider.refresh_token)
    h.app.retry(jobs)
    h.work("1m")
    assert [h.app.job(job).state for job in jobs] == ["done"] * 4


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_post_waits_out_a_provider_that_is_down(start, provider):
    h, grant = start(), provider.grant
    provider.grant = lambda form: (500, {})
    job = h.run("buy")
    assert h.runs("waiting")[0].error.startswith("Attempt 1 of 3: POST [env API]/orders was not sent")
    provider.grant = grant
    h.work("2s")
    assert h.app.job(job.job).state == "done"


def test_tokens_that_could_not_be_committed_are_committed_before_the_next_call(start, provider, web, monkeypatch):
    h, change = start(), StoredGrants.change

    def fail_after_refresh(self, id, work):
        if provider.issued:
            raise TreadleError("The database is gone.")
        return change(self, id, work)

    with monkeypatch.context() as patch:
        patch.setattr(StoredGrants, "change", fail_after_refresh)
        assert call_of(h.app)().ending is Ending.NOT_DONE
    assert call_of(h.app)().ending is Ending.ANSWERED
    provider.valid.clear()
    assert start().run("buy").state == "done"
    assert [request.path for request in web.requests[:2]] == ["/token", "/orders"]


def test_another_worker_takes_over_from_one_that_died_while_it_asked(start, provider, monkeypatch):
    h = start()
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(oauth, "_ask", lambda *_: (_ for _ in ()).throw(SystemExit))
        call_of(h.app)()
    other, looks, change = start(), [], StoredGrants.change

    def pass_time(self, id, work):
        looks.append(len(provider.forms))
        other.clock.millis += oauth.LEASE // 3
        return change(self, id, work)

    monkeypatch.setattr(StoredGrants, "change", pass_time)
    assert call_of(other.app)().ending is Ending.ANSWERED
    assert looks == [0, 0, 0, 1]


@pytest.mark.parametrize("database", ["sqlite"])
def test_an_api_that_refuses_every_token_does_not_cause_a_refresh_for_each_call(start, provider):
    h = start()
    provider.api = lambda request: (401, {})
    assert [h.run("buy").state for _ in range(5)] == ["failed"] * 5
    assert len(provider.forms) == 2


@pytest.mark.parametrize("database", ["sqlite"])
def test_no_token_is_shown_or_sent_to_another_site(start, provider, caplog):
    h = start()
    with type(provider.web)() as other:
        h.edit("workflows:", "settings: {allow_hosts: [127.0.0.1]}\nworkflows:")
        for status in (200, 400):
            provider.api = lambda request, status=status: (
                status,
                {"note": f"For {request.headers['Authorization']}"},
                {"X-Echo": request.headers["Authorization"]},
            )
            h.run("buy")
        provider.api = lambda request: (303, {}, {"Location": other.url})
        h.run("buy")
        assert "Authorization" not in other.requests[0].headers
    provider.valid.clear()
    provider.refresh_token = "revoked"
    h.run("buy")
    assert [run.state for run in h.runs()] == ["done", "failed", "done", "held"]
    shown = repr([(h.app.run(run.run), h.app.job(run.job)) for run in h.runs()]) + caplog.text
    assert "For Bearer [hidden]" in shown
    assert [token for token in (*provider.issued, FIRST, SECRET) if token in shown] == []


def test_a_restore_keeps_the_newer_refresh_token(start, provider, tmp_path):
    h, file = start(), io.BytesIO()
    h.run("buy")
    backups.back_up(h.app.database, file)
    h.work("2h")
    h.run("buy")
    h.close()
    with Engine(tmp_path, environ=h.environ, clock=h.clock) as app:
        file.seek(0)
        backups.restore(app.database, file, "backup", replace=True, resume=True)
    provider.valid.clear()
    assert start().run("buy").state == "done"


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_simulation_needs_no_secret_and_asks_for_no_token(start, web, tmp_path):
    h = start(CLIENT_SECRET="", REFRESH_TOKEN="")
    (replies := tmp_path / "replies.json").write_text('[{"url": "/orders", "json": {}}]')
    with Simulation(h.app, h.now, replies) as simulation:
        simulation.app.schedule("buy", {})
        assert [run.state for run in simulation.run(h.now).runs] == ["done"]
    assert web.requests == []
    assert h.run("buy").state == "held"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("${env REFRESH_TOKEN}", "abcdefgh", "Write `refresh_token: ${env REFRESH_TOKEN}`"),
        ("${env CLIENT_SECRET}", "abcdefgh", "Write `client_secret: ${env CLIENT_SECRET}`"),
        ("${env API}/token", "/token", "needs a whole address"),
        ("      token_url: ${env API}/token\n", "", "token_url"),
        ("      client_id: shop\n", "", "client_id"),
        ("    oauth2:", "    headers: {authorization: x}\n    oauth2:", "Remove one of the two"),
    ],
)
def test_mistakes(tmp_path, old, new, message):
    (tmp_path / "app.yaml").write_text(APP.replace(old, new))
    with pytest.raises(TreadleError) as error:
        load(tmp_path, {})
    assert message in str(error.value) and "abcdefgh" not in str(error.value)
