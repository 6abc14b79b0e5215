"""How an `http` step ends, and what it gives."""

import gzip
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from http import HTTPStatus

import pytest
from support.web import HANG_UP, WebServer, certificate, closed_port

from treadle.errors import BadValue
from treadle.outside import Ending
from treadle.outside.reply import given_result

SECRET = "sk-live-0123456789-abcdefghij"


def test_a_reply_is_read_into_its_fields(step, web):
    web.script((201, b'\xef\xbb\xbf{"id": 123456789012345678901234, "n": "2", "more": 1}', {"X-Next": "b"}))
    outcome = step.http(web.url, returns={"id": "text", "n": "number", "tags": "list of text"})
    assert outcome.ending is Ending.ANSWERED
    assert outcome.value.pop("headers")["x-next"] == "b"
    assert outcome.value == {"id": "123456789012345678901234", "n": 2, "tags": (), "status": 201, "error": None}


@pytest.mark.parametrize(
    ("returns", "answer", "body"),
    [
        ("list of number", (200, [1, 2]), (1, 2)),
        ("list of number", (204, b""), ()),
        ("text", (200, b"caf\xe9", {"Content-Type": "text/plain; charset=ISO-8859-1"}), "café"),
        ("text", (200, gzip.compress(b"packed"), {"Content-Encoding": "gzip"}), "packed"),
    ],
)
def test_a_reply_that_is_no_shape_is_the_body(step, web, returns, answer, body):
    web.script(answer)
    assert step.http(web.url, returns=returns).value["body"] == body


def test_a_field_called_status_keeps_its_meaning(step, web):
    web.script((200, {"status": "paid"}), (400, {}))
    assert [step.http(web.url, returns={"status": "text"}).value["status"] for _ in range(2)] == ["paid", None]


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"n": [1, "x"]}, "Field `n`: Item 2:"),
        (b"<html>", "not JSON"),
        (b"", "empty"),
        (b"\xff", "not text"),
        (b"[" * 9999, "more than 200 levels"),
    ],
    ids=["field", "html", "empty", "bytes", "deep"],
)
def test_a_reply_that_does_not_fit_is_refused(step, web, body, said):
    web.script((200, body))
    outcome = step.http(web.url, returns={"n": "list of number"})
    assert outcome.ending is Ending.REFUSED
    assert said in outcome.reason


@pytest.mark.parametrize(
    ("status", "headers", "ending", "wait"),
    [
        (429, {}, Ending.NOT_DONE, None),
        (429, {"Retry-After": 2}, Ending.NOT_DONE, timedelta(seconds=2)),
        (429, {"Retry-After": "9" * 400}, Ending.NOT_DONE, timedelta(days=1)),
        (503, {"Retry-After": 0}, Ending.NOT_DONE, timedelta()),
        (503, {"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT"}, Ending.NOT_DONE, timedelta()),
        (
            503,
            {"Retry-After": "Sun, 06 Nov 1994 08:49:37 GMT", "Date": "Sun, 06 Nov 1994 08:48:37 GMT"},
            Ending.NOT_DONE,
            timedelta(minutes=1),
        ),
        (503, {"Retry-After": "soon"}, Ending.IN_DOUBT, None),
        (503, {}, Ending.IN_DOUBT, None),
        (500, {}, Ending.IN_DOUBT, None),
        (404, {}, Ending.REFUSED, None),
        (304, {"Content-Length": 0}, Ending.REFUSED, None),
    ],
)
def test_each_status_has_its_ending(step, web, status, headers, ending, wait):
    web.script((status, b"", {"X-Trace": "t", **headers}))
    outcome = step.http(web.url, method="POST", returns={"id": "text"})
    assert (outcome.ending, outcome.retry_after, outcome.too_fast) == (ending, wait, status == 429)
    assert outcome.value.pop("headers")["x-trace"] == "t"
    assert outcome.value.pop("error_phrase") == HTTPStatus(status).phrase
    assert outcome.value == {"status": status, "error": outcome.reason, "error_status": status, "id": None}
    assert f"answered {status}" in outcome.reason


def test_an_accepted_status_is_an_answer_whatever_its_body(step, web):
    web.script((402, {"code": "declined"}), (404, b"No such card"))
    declined, missing = (step.http(web.url, accept=[402, 404], returns={"code": "text"}) for _ in range(2))
    assert declined.ending is missing.ending is Ending.ANSWERED
    assert (declined.value["code"], missing.value["code"], missing.value["status"]) == ("declined", None, 404)
    assert "No such card" in missing.value["error"]


def test_no_connection_did_nothing(step):
    with closed_port() as port:
        outcome = step.http(f"http://127.0.0.1:{port}", method="POST")
    assert outcome.ending is Ending.NOT_DONE
    assert outcome.value == {"status": None, "headers": None, "error": outcome.reason}


@pytest.mark.parametrize("sent", [b"", b"nonsense\r\n\r\n", b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nhalf"])
def test_a_cut_connection_is_in_doubt(step, web, sent):
    web.script(iter([sent]))
    outcome = step.http(web.url, method="POST")
    assert (outcome.ending, len(web.requests)) == (Ending.IN_DOUBT, 1)
    assert "connection broke" in outcome.reason


@pytest.mark.parametrize("start", [b"HTTP/1.1 200 OK\r\nX-Slow: ", b"HTTP/1.1 200 OK\r\n\r\n"])
def test_the_timeout_holds_against_a_drip(step, web, start):
    done = threading.Event()

    def drip():
        yield start
        while not done.wait(0.02):
            yield b"x"

    web.script(drip())
    outcome = step.http(web.url, timeout="2s")  # it must also be enough to connect in
    done.set()
    assert outcome.ending is Ending.IN_DOUBT
    assert "`timeout`" in outcome.reason


@pytest.mark.parametrize(
    ("answer", "ending"),
    [
        ((200, b"x" * 2000), Ending.ANSWERED),
        ((200, b"x" * 2001), Ending.REFUSED),
        ((200, gzip.compress(b"x" * 2000), {"Content-Encoding": "gzip"}), Ending.ANSWERED),
        ((200, gzip.compress(b"x" * 1_000_000), {"Content-Encoding": "gzip"}), Ending.REFUSED),
        ((429, b"x" * 2001), Ending.NOT_DONE),
    ],
)
def test_a_reply_has_a_limit(step, web, answer, ending):
    web.script(answer)
    assert step.http(web.url, max_reply=2000, returns="text").ending is ending


def test_reading_stops_at_the_limit(step, web):
    web.script(iter(lambda: b"HTTP/1.1 200 OK\r\n\r\n" * 100, None))
    assert "more than 2,000 bytes" in step.http(web.url, max_reply=2000).reason


def test_workload_counts_the_call_and_its_bytes(step, web):
    web.script((200, b"x" * 100_000))
    outcome = step.http(web.url, {"text": "y" * 100_000}, method="POST", json={"a": "${text}"})
    assert outcome.workload == pytest.approx(0.7, abs=0.002)


def test_reads_share_a_connection_and_a_post_gets_its_own(step, web):
    for method in ("GET", "GET", "POST", "POST"):
        step.http(web.url, method=method)
    first, second, *posts = (request.connection for request in web.requests)
    assert first == second
    assert len({first, *posts}) == 3


def test_a_stale_connection_costs_a_read_nothing(step, web):
    web.script((200, {}), (200, {}), HANG_UP, (200, {}))
    step.http(web.url)
    web.drop_connections()
    assert [step.http(web.url).ending for _ in range(2)] == [Ending.ANSWERED] * 2


def test_fifty_calls_overlap_and_get_their_own_replies(step, web):
    web.answer = lambda request: (200, request.path.encode())
    calls = [step.prepare("http", url=f"{web.url}/{n}", returns="text") for n in range(50)]
    web.block()
    with ThreadPoolExecutor(50) as pool:
        outcomes = pool.map(lambda call: call(), calls * 4)
        web.wait_for(50)
        web.release()
        assert [outcome.value["body"] for outcome in outcomes] == [f"/{n}" for n in range(50)] * 4


def test_certificates_are_checked(step, tmp_path):
    with WebServer(certificate(tmp_path / "ca.pem", "localhost")) as web:
        named = f"https://localhost:{web.port}"
        assert "certificate is not trusted" in step.http(named).reason
        step.restart()
        step.environ["SSL_CERT_FILE"] = "ca.pem"
        assert [step.http(url).ending for url in (named, named, web.url)] == [*[Ending.ANSWERED] * 2, Ending.NOT_DONE]
        first, second = web.requests
        assert first.connection == second.connection


def test_errors_and_logs_show_no_query_login_or_header(step, web, caplog):
    caplog.set_level(logging.DEBUG)
    web.answer = lambda request: (400, f"{request.path} {request.headers['X-Key']}".encode(), {"X-Echo": "private-1"})
    url = f"http://me:private-2@127.0.0.1:{web.port}/cards?token=private-3"
    outcome = step.http(url, headers={"X-Key": "Bearer private-4"})
    assert outcome.reason == f"GET {web.url}/cards answered 400 Bad Request: /cards?[hidden] [hidden]"
    assert "private" not in caplog.text


def test_a_url_from_the_environment_is_never_shown(step, web):
    step.environ["HOOK"] = f"{web.url}/hooks/{SECRET}?v=1"
    web.script((404, b""))
    assert step.http("${env HOOK}").reason == "GET [env HOOK] answered 404 Not Found."


@pytest.mark.parametrize("status", [200, 401])
def test_cutting_a_reply_short_leaves_no_part_of_a_secret(step, web, status):
    step.environ["KEY"] = SECRET
    call = step.prepare("http", url=web.url, query={"a": "${env KEY}"}, returns={"n": "number"})
    for padding in range(0, 320, 10):
        web.script((status, {"n": "x" * padding + SECRET}))
        outcome = call()
        assert outcome.ending is Ending.REFUSED
        assert "sk-live" not in outcome.reason


def test_a_person_can_say_what_a_call_gave(step):
    action = step.load("http", {"url": "https://example.com", "returns": {"n": "number"}})

    def given(data):
        return given_result(action, data, step.definition)

    assert given({"n": 4}) == {"n": 4, "status": 200, "headers": {}, "error": None}
    assert given({"status": 402})["status"] == 402
    for data in ({"n": "four"}, {"m": 4}, [4]):
        with pytest.raises(BadValue):
            given(data)
