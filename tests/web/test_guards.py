import asyncio
from contextlib import closing

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from starlette.applications import Starlette
from starlette.routing import Mount
from support.processes import wait_until
from support.serving import message, refusal

from treadle.web.api.rate_limits import RateLimiter
from treadle.web.backend import Backend
from treadle.web.server import create_site

APP = """
    settings:
      data_api: [Note, User]
      api: {API}
    types:
      Note: {text: text}
    workflows:
      open: {expose: public, steps: [{create: Note}]}
      one: {expose: token, steps: [{create: Note}]}
      two: {expose: token, steps: [{fail: "no"}]}
"""


def app(api=""):
    return APP.replace("API", api)


def test_a_token_works_at_once_until_it_is_revoked(serve):
    served = serve(app("public_rate: 1000/s"))
    assert served.api.post("wf/one").status_code == 200
    secret = served.new_token("new")
    assert served.stranger.post("wf/one", params={"api_token": secret}).status_code == 200
    client = served.client(secret)
    assert secret not in repr(served.app.auth.tokens())
    served.app.auth.revoke_token("new")
    wait_until(lambda: client.post("wf/one").status_code == 401)
    assert refusal(client.get("obj/note")) == refusal(client.get("meta")) == (401, "INVALID_TOKEN")
    assert secret not in client.get("obj/note").text
    assert client.post("wf/open").status_code == 200


def test_a_limited_token_reaches_and_is_told_of_only_what_it_names(serve):
    served = serve(app())
    client = served.client(served.new_token("limited", workflows=("one",), types=("Note",)))
    assert (client.post("wf/one").status_code, client.get("obj/note").status_code) == (200, 200)
    for method, path in [
        ("POST", "wf/two"),
        ("GET", "obj/user"),
        ("POST", "obj/user"),
        ("GET", f"{served.url}/metrics"),
    ]:
        assert refusal(client.request(method, path)) == (401, "NOT_PERMITTED")
    for caller, workflows, types in [(client, ["open", "one"], ["note"]), (served.stranger, ["open"], [])]:
        meta, paths = caller.get("meta").json(), caller.get("openapi.json").json()["paths"]
        assert ([each["endpoint"] for each in meta["post"]], meta["get"]) == (workflows, types)
        assert [path[4:] for path in paths if path.startswith("/wf/")] == workflows
        assert {path.split("/")[2] for path in paths if path.startswith("/obj/")} == set(types)


def test_size_and_nesting_are_limited(serve):
    served = serve(app("max_body: 10 kB"))
    post = served.stranger.post
    assert post("wf/open", content=b" " * 10_000).status_code == 200
    assert refusal(post("wf/open", content=b" " * 10_001)) == (413, "TOO_LARGE")
    assert refusal(post("wf/open", content=iter([b" " * 6000] * 2))) == (413, "TOO_LARGE")
    assert refusal(post("wf/open", content=b"x", headers={"Content-Encoding": "gzip"})) == (415, "ERROR")
    assert post("wf/open", content='{"b": [], "a": ' + "[" * 63 + "]" * 63 + "}").status_code == 200
    for depth in (64, 4000):
        assert "64 levels" in message(post("wf/open", content='{"a": ' + "[" * depth + "]" * depth + "}"))


def test_callers_without_a_token_are_slowed(serve):
    served = serve(app("public_rate: 1/h"))
    assert served.api.post("wf/one").status_code == 200
    served.api.headers["X-Forwarded-For"] = served.stranger.headers["X-Forwarded-For"] = "192.0.2.1"  # as a proxy says
    assert [served.stranger.post("wf/open").status_code for _ in range(11)] == [200] * 10 + [429]
    guess = served.stranger.post("wf/one", headers={"Authorization": "Bearer guess"})
    assert refusal(guess) == (429, "TOO_MANY_REQUESTS")
    assert 0 < int(guess.headers["Retry-After"]) <= 3600
    assert served.api.post("wf/open").status_code == 200
    assert served.stranger.get(f"{served.url}/healthz").json() == {"status": "ok"}
    assert served.stranger.post("wf/open", headers={"X-Forwarded-For": "192.0.2.2"}).status_code == 200


def test_rates_refill_and_forget(monkeypatch):
    monkeypatch.setattr("treadle.web.api.rate_limits.MOST_ADDRESSES", 4)
    rates = RateLimiter()
    assert [rates.wait("2001:db8::1", 0.05, 0) for _ in range(100)] == [0] * 100
    assert rates.wait("2001:db8::2", 0.05, 0) == pytest.approx(0.05)
    assert rates.wait("2001:db8:1::1", 0.05, 0) == 0
    assert [bool(rates.wait("2001:db8::1", 0.05, 0.1)) for _ in range(3)] == [False, False, True]
    for number in range(4):
        rates.wait(f"192.0.2.{number}", 0.05, 0.1)
    assert rates.wait("2001:db8::1", 0.05, 0.1) == 0


def test_cors_is_by_setting(serve):
    served = serve(app())
    ours, theirs = {"Origin": "https://example.com"}, {"Origin": "https://example.org"}
    asking = {"Access-Control-Request-Method": "POST", "Access-Control-Request-Headers": "authorization"}
    allow = "Access-Control-Allow-Origin"
    assert allow not in served.stranger.post("wf/open", headers=ours).headers
    assert allow not in served.stranger.options("wf/open", headers=ours | asking).headers
    served.load(app("origins: [https://example.com]"))
    wait_until(lambda: served.api.options("wf/one", headers=ours | asking).status_code == 200)
    for path in ("wf/open", "wf/one"):
        headers = served.stranger.post(path, headers=ours).headers
        assert (headers[allow], "Link" in headers["Access-Control-Expose-Headers"]) == (ours["Origin"], True)
    assert allow not in served.stranger.post("wf/open", headers=theirs).headers
    assert served.stranger.options("wf/open", headers=theirs | asking).status_code == 400


def test_a_fault_shows_no_internals(serve, monkeypatch, caplog):
    served = serve(app())
    monkeypatch.setattr("treadle.app.api.writer.ApiWriter.begin", lambda *_: {}["/srv/secret"])
    reply = served.stranger.post("wf/open")
    assert refusal(reply) == (500, "ERROR")
    assert "secret" not in reply.text
    assert "KeyError: '/srv/secret'" in caplog.text


def test_a_call_that_cannot_be_stored_in_time_is_refused_and_never_done(serve, monkeypatch):
    served = serve(app("max_wait: 100ms"), works=False)
    with served.app.database.write(load=True):
        assert refusal(served.api.post("obj/note")) == (503, "BUSY")
        monkeypatch.setattr("treadle.app.api.batching.monotonic", lambda: 0)  # so that the next one is in time
    assert served.api.post("obj/note").status_code == 201
    assert served.eval("search for Note:count") == 1


def test_metrics(serve):
    served = serve(app())
    served.api.post("wf/one"), served.api.post("wf/two")
    assert refusal(served.stranger.get(f"{served.url}/metrics")) == (401, "NO_TOKEN")
    scraper = served.client(served.new_token("scraper", metrics=True))
    assert refusal(scraper.post("wf/one")) == (401, "NOT_PERMITTED")

    def samples():
        families = text_string_to_metric_families(scraper.get(f"{served.url}/metrics").text)
        return {
            (each.name, *sorted(each.labels.values())): each.value for family in families for each in family.samples
        }

    wait_until(lambda: samples()["treadle_workers",] == 1)
    found = samples()
    assert found["treadle_request_seconds_count", "200", "workflow"] == 1
    assert found["treadle_runs", "failed", "two"] == 1
    assert (found["treadle_lag_seconds",], found["treadle_paused",]) == (0, 0)


def test_a_prefix_replaces_the_live_path(serve):
    served = serve(app(), prefix="/version-test")
    reply = served.api.post("wf/one")
    assert reply.links["monitor"]["url"].startswith("/version-test/api/1.1/progress/")
    live = served.api.post(f"{served.url}/api/1.1/wf/one")
    assert refusal(live) == (404, "NOT_FOUND")
    assert "/version-test/api/1.1/" in message(live)
    Backend(served.app, switch=True).close()
    wait_until(lambda: served.api.get(f"{served.url}/healthz").status_code == 503)
    assert refusal(served.api.post("wf/one")) == (503, "UNAVAILABLE")


def test_the_site_can_be_mounted(start):
    with closing(Backend(start(app()).app, works=True)) as backend:
        transport = httpx.ASGITransport(Starlette(routes=[Mount("/treadle", create_site(backend))]))

        async def visit():
            async with httpx.AsyncClient(transport=transport, base_url="http://test") as client:
                reply = await client.post("/treadle/api/1.1/wf/open")
                return (await client.get(reply.links["monitor"]["url"])).json()

        assert asyncio.run(visit())["state"] == "done"
