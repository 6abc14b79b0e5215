"""Hosts from data, and redirects. Only `is_public`, which opens no socket, sees an address that is not our own."""

import socket

import pytest
from support.web import closed_port

from treadle.outside import Ending, sockets


@pytest.mark.parametrize(
    "address",
    "127.0.0.1 0.0.0.0 10.1.2.3 172.16.0.1 192.168.1.1 169.254.1.1 100.64.0.1 192.0.0.100 224.0.0.1 255.255.255.255 "  # noqa: SIM905
    ":: ::1 fe80::1%1 fd00::1 fec0::1 ff02::1 ::ffff:10.0.0.1 ::10.0.0.1 64:ff9b::10.0.0.1 2002:a00:1::".split(),
)
def test_addresses_that_are_not_public(address):
    assert not sockets.is_public(address)


@pytest.mark.parametrize("address", ["93.184.215.14", "2606:2800::1", "::ffff:93.184.215.14", "64:ff9b::93.184.215.14"])
def test_addresses_that_are_public(address):
    assert sockets.is_public(address)


@pytest.mark.parametrize(
    ("url", "value"),
    [
        ("${value}", "http://127.0.0.1:PORT"),
        ("${value}/x", "http://localhost:PORT"),
        ("${value}", "http://2130706433:PORT"),
        ("http://${value}:PORT/", "localhost"),
        ("http://127.0.0.1:${value}/", "PORT"),
        ('${if value is empty then "http://localhost:PORT" else value}', "http://localhost:PORT"),
    ],
)
def test_a_host_from_data_may_not_be_private(step, web, url, value):
    step.http(web.url)  # leaves a connection open, which the guard must not take
    outcome = step.http(url.replace("PORT", str(web.port)), {"value": value.replace("PORT", str(web.port))})
    assert (outcome.ending, len(web.requests)) == (Ending.REFUSED, 1)
    assert "settings.allow_hosts" in outcome.reason


@pytest.mark.parametrize(
    "url", ["${env BASE}/${value}", "${base}/x?a=${value}", "${if value is empty then base else env BASE}"]
)
def test_a_host_from_the_app_or_the_environment_may(step, web, url):
    step.environ["BASE"], step.top = web.url, f"constants: {{base: '{web.url}'}}"
    assert step.http(url, {"value": "a"}).ending is Ending.ANSWERED


def test_allow_hosts_lets_only_its_own_hosts_through(step, web):
    step.top = "settings: {allow_hosts: [LocalHost]}"
    assert step.http("${url}", {"url": f"http://localhost:{web.port}"}).ending is Ending.ANSWERED
    assert step.http("${url}", {"url": web.url}).ending is Ending.REFUSED


def test_the_address_that_was_checked_is_the_one_used(step, web, monkeypatch):
    asked = []

    def look_up(host, *args, **keys):
        asked.append(host)
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", ("127.0.0.1", 0))]

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    monkeypatch.setattr(sockets, "is_public", lambda address: address == "127.0.0.1")
    assert step.http("${url}", {"url": f"http://shop.test:{web.port}"}).ending is Ending.ANSWERED
    assert asked == ["shop.test"]
    assert web.requests[0].headers["Host"] == f"shop.test:{web.port}"


def test_a_name_that_is_not_found_did_nothing(step, monkeypatch):
    def look_up(*args, **keys):
        raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    outcome = step.http("http://shop.test", method="POST")
    assert outcome.ending is Ending.NOT_DONE
    assert "name was not found" in outcome.reason


def test_a_redirect_to_another_host_is_guarded(step, web, other_web):
    web.script((302, b"", {"Location": f"http://localhost:{other_web.port}/?token=private"}))
    outcome = step.http(web.url)
    assert (outcome.ending, other_web.requests) == (Ending.REFUSED, [])
    assert "redirected to localhost" in outcome.reason
    assert "token" not in outcome.reason


def test_headers_follow_a_redirect_only_within_the_site(step, web, other_web):
    web.script((302, b"", {"Location": "/next"}), (302, b"", {"Location": other_web.url}), (200, {}))
    other_web.script((302, b"", {"Location": web.url}))
    assert step.http(f"http://me:word@127.0.0.1:{web.port}", headers={"X-Key": "k"}).ending is Ending.ANSWERED
    first, second, back = web.requests
    for request, kept in ((first, True), (second, True), (other_web.requests[0], False), (back, False)):
        assert ("X-Key" in request.headers) is ("Authorization" in request.headers) is kept


def test_a_body_follows_a_307_only_within_the_site(step, web, other_web):
    web.script((307, b"", {"Location": "/next"}), (307, b"", {"Location": other_web.url}))
    assert step.http(web.url, method="POST", json={"a": 1}).ending is Ending.REFUSED
    assert [(request.method, request.json) for request in web.requests] == [("POST", {"a": 1})] * 2
    assert other_web.requests == []


@pytest.mark.parametrize("status", [302, 303])
def test_a_posts_result_is_fetched(step, web, status):
    web.script((status, b"", {"Location": "/result"}), (200, {"id": "a"}))
    assert step.http(web.url, method="POST", json={"a": 1}, returns={"id": "text"}).value["id"] == "a"
    assert (web.requests[1].method, web.requests[1].body) == ("GET", b"")


@pytest.mark.parametrize("then", [(429, {}), (503, {}, {"Retry-After": 1}), (404, {}), None])
def test_a_post_that_took_effect_is_never_passed_off_as_not_done(step, web, then):
    with closed_port() as port:
        web.script((303, b"", {"Location": "/result" if then else f"http://127.0.0.1:{port}"}), then)
        outcome = step.http(web.url, method="POST")
    assert outcome.ending is Ending.IN_DOUBT
    assert "took the POST" in outcome.reason


def test_a_post_that_has_moved_does_not_become_a_get(step, web):
    web.script((301, b"", {"Location": "/new"}), (200, {}))
    assert (step.http(web.url, method="POST").ending, len(web.requests)) == (Ending.REFUSED, 1)


@pytest.mark.parametrize(("location", "said"), [("/", "more than 10 times"), ("file:///notes", "not a web address")])
def test_a_redirect_that_leads_nowhere_is_refused(step, web, location, said):
    web.script((302, b"", {"Location": location}))
    outcome = step.http(web.url)
    assert outcome.ending is Ending.REFUSED
    assert said in outcome.reason


def test_an_accepted_redirect_is_not_followed(step, web):
    web.script((302, b"", {"Location": "/there"}))
    assert step.http(web.url, accept=[302]).value["headers"]["location"] == "/there"
