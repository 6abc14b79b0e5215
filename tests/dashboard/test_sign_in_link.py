"""The link that signs in works once, and stays out of logs."""

import os
import pty
import re
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from support.command import PATIENCE, Command
from support.dashboard import client_of
from support.serving import Served

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


@pytest.fixture
def treadle(tmp_path, capsys, monkeypatch):
    monkeypatch.delenv("TREADLE_DATABASE_URL", raising=False)
    with Command(tmp_path, capsys) as command:
        command.write("workflows: {}")
        yield command


def signs_in(link, **options):
    return "set-cookie" in httpx.get(link, trust_env=False, timeout=PATIENCE, **options).headers


def test_of_many_uses_at_once_one_signs_in(tmp_path, environ):
    with Served(tmp_path, "workflows: {}", environ) as served, ThreadPoolExecutor(6) as threads:
        for _ in range(3):
            assert sum(threads.map(signs_in, [served.url + served.app.auth.sign_in_path()] * 6)) == 1


@sqlite_only
def test_nothing_that_a_proxy_could_log_signs_in(tmp_path, environ):
    with Served(tmp_path, "workflows: {}", environ) as served:
        link = served.url + served.app.auth.sign_in_path()
        assert [signs_in(link, headers={"Host": "unlisted.example"}), signs_in(link)] == [False, False]
        assert not signs_in(f"{served.url}/sign-in?key={served.token}")


@sqlite_only
def test_the_server_that_it_is_mounted_on_has_no_key_to_log(shop):
    h, logged = shop(), []
    site = Starlette(routes=[Mount("/ops", h.dashboard)])

    async def logging(scope, receive, send):
        await site(scope, receive, send)
        logged.append((scope["path"], scope["query_string"]))

    with client_of(logging) as client:
        assert client.get(f"/ops{h.dashboard.sign_in_path()}").status_code == 200
    assert logged == [("/ops/sign-in", b""), ("/ops/", b"")]


def test_serve_keeps_it_out_of_a_log_and_sign_in_prints_one(treadle):
    server = treadle.spawn("serve", "--port", 0, "--prefix", "/version-test")
    log = server.stderr.readline() + server.stderr.readline()
    assert "treadle sign-in" in log
    treadle.write("workflows: [broken")
    for link in treadle("sign-in").out.strip(), treadle.json("sign-in")["sign_in"]:
        assert [signs_in(link), signs_in(link)] == [True, False]
    for url in "https://ops.example/", "https://ops.example/version-test":
        assert treadle("sign-in", "--url", url).out.startswith("https://ops.example/version-test/sign-in?key=")
    assert "https://" in treadle.refusal("sign-in", "--url", "ops.example")
    server.terminate()
    assert "key=" not in log + "".join(server.communicate(timeout=PATIENCE))


def test_serve_prints_it_to_a_terminal(treadle):
    screen, terminal = pty.openpty()
    treadle.spawn("serve", "--port", 0, stdout=terminal)
    os.close(terminal)
    with os.fdopen(screen) as lines:
        [link] = re.findall(r"http://\S+", lines.readline())
        assert signs_in(link)
