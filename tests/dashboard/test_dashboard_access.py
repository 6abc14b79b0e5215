import re
import runpy
from contextlib import closing
from pathlib import Path

import pytest
from support.dashboard import SHOP, Page, client_of, open_page
from support.processes import wait_until
from support.serving import ServerProcess

from treadle.store.auth.tokens import TokenLimits
from treadle.web import dashboard

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


def token(app, name, limits=None):
    app.load()
    return app.auth.create_token(name, limits)


@sqlite_only
def test_no_page_answers_before_sign_in(shop):
    h = shop()
    h.schedule("remind", None, None, note="a secret")
    limited = {"Authorization": f"Bearer {token(h.app, 'limited', TokenLimits(types=('Task',)))}"}
    h.client.cookies.clear()
    for pattern in dashboard._PAGES | dashboard._SLOW_PAGES:
        path = "/ops" + re.sub(r"\{.*\}", "job-1", pattern)
        for method in "GET", "POST":
            for headers in {}, limited, {"X-Refresh": "1"}:
                reply = h.client.request(method, path, headers=headers, data={"do": "pause", "scope": "all"})
                assert reply.status_code == 401, (method, path)
                assert "Sign in" in reply.text and "remind" not in reply.text and "Task" not in reply.text
    assert not h.app.is_paused()


def test_a_token_signs_in_by_the_form_or_the_header_until_it_is_revoked(shop):
    h = shop()
    secret = token(h.app, "full")
    h.client.cookies.clear()
    bearer = {"Authorization": f"Bearer {secret}"}
    assert h.client.post("/ops/control", headers=bearer, data={"do": "pause", "scope": "all"}).status_code == 200
    assert h.app.is_paused()
    h.client.cookies.clear()
    refused = h.open("/scheduler").press("Sign in", {"token": "wrong"})
    assert refused.status == 401 and "not a full token" in refused.text
    assert "Nothing is waiting" in refused.press("Sign in", {"token": secret}).text
    h.app.auth.revoke_token("full")
    assert h.open("/").status == h.client.get("/ops/", headers=bearer).status_code == 401


def test_links_and_sessions_end(shop):
    h = shop()
    link, cookies = h.dashboard.sign_in_path(), dict(h.client.cookies)
    h.work("61m")
    assert h.open(link).status == 200  # an old link still leads in someone who is signed in
    h.open("/").press("Sign out")
    [(name, value)] = cookies.items()
    assert h.client.get("/ops/", headers={"Cookie": f"{name}={value}"}).status_code == 401
    assert "This link has expired" in h.open(link).text
    link = h.dashboard.sign_in_path()
    assert h.client.get("/ops/", headers={"Cookie": f"{name}={link.partition('=')[2]}"}).status_code == 401
    h.open(link).press("Sign everyone out")
    assert h.open(link).status == 401
    assert h.open(h.dashboard.sign_in_path()).status == 200
    h.work("15d")
    assert h.open("/").status == 401


@sqlite_only
def test_a_form_needs_its_session_s_token_and_this_site(shop):
    h = shop()
    page = h.open("/")
    assert page.press("Pause all", {"csrf": "é"}).status == page.press("Pause all", {"csrf": ""}).status == 403
    for name, value in ("Origin", "http://other.example"), ("Origin", "null"), ("Sec-Fetch-Site", "same-site"):
        h.client.headers[name] = value
        assert page.press("Pause all").status == 403
        del h.client.headers[name]
    assert h.client.get("/ops/control?do=pause&scope=all").status_code == 405
    assert not h.app.is_paused()
    h.client.headers["Origin"] = "http://localhost"
    assert "Paused all work." in page.press("Pause all", {"back": "//other.example/"}).text
    assert h.app.is_paused()


@sqlite_only
def test_it_answers_only_to_its_own_names(shop):
    h = shop(TREADLE_DASHBOARD_HOSTS="a.example, B.example")
    known = ["localhost:8000", "127.0.0.1", "[::1]:80", "ops.example", "b.example:8443"]
    forged = ["other.example", "localhost.other.example", "127.0.0.1.other.example", "localhost@other.example", ""]
    statuses = [h.client.get("/ops/sign-in", headers={"Host": host}).status_code for host in known + forged]
    assert statuses == [200] * len(known) + [400] * len(forged)


@sqlite_only
def test_replies_carry_a_strict_policy_and_the_cookie_is_guarded(shop):
    h = shop()
    reply = h.client.get(f"https://localhost/ops{h.dashboard.sign_in_path()}", follow_redirects=False)
    assert reply.headers["location"] == "/ops/"
    assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/ops"} <= set(reply.headers["set-cookie"].split("; "))
    policy = reply.headers["content-security-policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert h.client.post("/ops/sign-in", data={"token": "x" * 20_000}).status_code == 413


def test_a_bad_address_gets_a_clear_page(shop):
    h = shop()
    for path, status, words in [
        ("/jobs/job-9", 404, "no job job-9"),
        ("/runs/run-9", 404, "no run run-9"),
        ("/jobs?show=don", 400, "Did you mean done"),
        ("/jobs?from=x", 400, "names no page"),
        ("/logs?from=99999999999999999999", 400, "names no page"),
        ("/scheduler?from=1_99999999999999999999", 400, "names no page"),
        ("/logs?since=soon", 400, "From:"),
        ("/logs?text=%00", 400, "U+0000"),
        ("/data/Tusk", 404, "Did you mean Task"),
        ("/data/Task?field=rank&test==&value=abc", 400, "not a number"),
        ("/data/Task?field=done&test=<&value=no", 400, "cannot be tested"),
        ("/data/Task?sort=tag", 400, "Did you mean tags"),
        ("/data/Task?from=77", 400, "has been deleted"),
        ("/thing?type=Task&id=1", 404, "No Task has the id"),
        ("/export/Task?format=pdf", 400, "not a choice"),
        ("/outbox/..%2Ftreadle", 404, "no page at this address"),
        ("/outbox/abc", 404, "no such email"),
        ("/versions/abc", 404, "no version"),
        ("/workflows/nothing", 404, "no workflow"),
    ]:
        page = h.open(path)
        assert page.status == status and words in page.text, path


@sqlite_only
def test_serve_prints_a_link_that_lands_on_the_overview(tmp_path, environ):
    with ServerProcess(tmp_path, "workflows: {}", environ) as server:
        server.start("--prefix", "/version-test")
        link = server.said["sign_in"]
        assert server.stranger.get(server.url + "/").status_code == 401
        reply = server.stranger.get(link, follow_redirects=True)
        assert reply.url.path == "/version-test/"
        assert "Nothing is running" in Page(server.stranger, reply).text


@sqlite_only
def test_a_broken_edit_is_shown_until_it_is_mended_and_warnings_keep_their_lines(tmp_path, environ):
    endless = "workflows:\n  endless:\n    steps:\n      - schedule: {}\n"
    with ServerProcess(tmp_path, "workflows: {}", environ) as server:
        client = server.start().client(server.token)

        def text(path):
            return open_page(client, server.url + path).text

        server.write(endless.format("<b>"))
        wait_until(lambda: "the last good app goes on" in text("/"))
        assert "app.yaml:4" in text("/jobs") and "<b>" in text("/jobs")
        assert "app.yaml" not in server.stranger.get(server.url + "/").text
        server.write(endless.format("endless"))
        wait_until(lambda: "app.yaml:4" in text("/workflows") and "last good app" not in text("/"))
        assert "no provable end" in text("/workflows/endless") and "app.yaml:4" in text("/workflows/endless")


def test_the_manual_s_example_mounts_it_on_a_python_app(tmp_path):
    manual = (Path(__file__).parents[2] / "docs" / "dashboard.md").read_text(encoding="utf-8")
    (tmp_path / "app.yaml").write_text(SHOP)
    (tmp_path / "site.py").write_text(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)[0])
    made = runpy.run_path(str(tmp_path / "site.py"))
    with made["app"], closing(made["dashboard"]), client_of(made["site"], "http://ops.example.com") as client:
        assert client.get("/treadle/").status_code == 401
        assert "create_tasks" in open_page(client, made["link"]).follow("Workflows").text
