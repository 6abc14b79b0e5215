"""What an `http` step sends."""

from base64 import b64encode
from datetime import UTC, datetime

import pytest

from treadle.errors import RunFailure
from treadle.outside import Ending, MissingSetting

AWKWARD = 'a/b?c=d&e#f "é" 100%\r\nX-Evil: 1'
ENCODED = "a%2Fb%3Fc%3Dd%26e%23f%20%22%C3%A9%22%20100%25%0D%0AX-Evil%3A%201"


@pytest.fixture
def api(step, web):
    step.environ = {"API": f"{web.url}/v1", "TOKEN": "token-123456"}
    step.top = """
        services:
          api:
            url: ${env API}
            headers:
              Authorization: Bearer ${env TOKEN}
              X-Plan: service
    """
    return web


def test_inserted_text_stays_text_in_every_place(step, web):
    step.http(
        web.url + "/${text}/x?a=${text}",
        {"text": AWKWARD},
        method="POST",
        query={"b": "${text}"},
        headers={"X-Note": "note ${text}"},
        json={"text": "<${text}>"},
    )
    [request] = web.requests
    assert request.path == f"/{ENCODED}/x?a={ENCODED}&b={ENCODED}"
    assert request.headers["X-Note"] == 'note a/b?c=d&e#f "%C3%A9" 100%%0D%0AX-Evil: 1'
    assert "X-Evil" not in request.headers
    assert request.json == {"text": f"<{AWKWARD}>"}


def test_json_keeps_its_types(step, web):
    values = {"n": 3.0, "day": datetime(2027, 1, 2, tzinfo=UTC), "tags": ("a", None), "none": None}
    step.http(web.url, values, method="PUT", json={"all": ["${n}", "${day}", "${tags}", "${none}", 1.5, True]})
    assert web.requests[0].body == b'{"all":[3,"2027-01-02T00:00:00.000Z",["a",""],"",1.5,true]}'
    assert web.requests[0].headers["Content-Type"] == "application/json"


def test_empty_values_are_left_out_and_lists_repeat(step, web):
    pairs = {"none": "${none}", "tag": "${tags}", "on": "${flag}"}
    values = {"none": None, "tags": ("a b", None, "c"), "flag": False}
    step.http(web.url, values, method="POST", query=pairs, form=pairs, headers={"X-None": "${none}"})
    [request] = web.requests
    assert request.path == "/?tag=a%20b&tag=c&on=false"
    assert request.body == b"tag=a+b&tag=c&on=false"
    assert "X-None" not in request.headers


@pytest.mark.parametrize("value", [".", "..", None])
@pytest.mark.parametrize("path", ["/users/${id}", "/users/${id}/cards?x=1"])
def test_a_value_cannot_move_a_call_up_the_path(step, web, path, value):
    with pytest.raises(RunFailure, match="would go to another place"):
        step.http(web.url + path, {"id": value}, method="DELETE")


def test_dots_within_a_value_are_harmless(step, web):
    step.http(web.url + "/users/${id}", {"id": "../admin"})
    assert web.requests[0].path == "/users/..%2Fadmin"


def test_the_key_is_sent_unless_the_step_has_its_own(step, web):
    call = step.prepare("http", url=web.url, method="POST")
    call(), call()
    step.http(web.url, headers={"idempotency-key": "mine"})
    assert [request.headers.get_all("Idempotency-Key") for request in web.requests] == [["run7-1"]] * 2 + [["mine"]]


def test_a_login_in_the_url_becomes_a_header(step, web):
    step.http(f"http://me:${{word}}@127.0.0.1:{web.port}/", {"word": "p@ss/word"})
    assert web.requests[0].headers["Authorization"] == "Basic " + b64encode(b"me:p@ss/word").decode()


@pytest.mark.parametrize(
    "url", [None, "example.com/x", "file:///notes.txt", "http://", "http://a:99999", "http://a b", "http://xn--a"]
)
def test_an_address_that_is_none_fails_the_step(step, url):
    with pytest.raises(RunFailure, match="must start with http"):
        step.prepare("http", {"url": url}, url="${url}")


def test_a_broken_url_does_not_show_its_password(step):
    with pytest.raises(RunFailure, match=r"^The URL is not a web address"):
        step.prepare("http", {"url": "http://me:pass/word@example.com"}, url="${url}")


def test_an_unset_variable_is_a_missing_setting(step, web):
    with pytest.raises(MissingSetting, match="TOKEN"):
        step.http(web.url, headers={"X-Token": "${env TOKEN}"})


@pytest.mark.parametrize("url", ["/contacts", "contacts"])
def test_a_service_gives_its_address_and_headers(step, api, url):
    step.http(url, service="api", headers={"x-plan": "step"})
    [request] = api.requests
    assert request.path == "/v1/contacts"
    assert request.headers["Authorization"] == "Bearer token-123456"
    assert request.headers.get_all("X-Plan") == ["step"]


def test_a_service_keeps_its_query(step, web):
    step.top = f"services: {{api: {{url: '{web.url}/v1/?key=k'}}}}"
    step.http("/contacts?page=2", service="api")
    assert web.requests[0].path == "/v1/contacts?page=2&key=k"


@pytest.mark.parametrize("link", ["URL/v1/c?after=a%2Fb&n=1", "/c?after=a%2Fb&n=1", "[env API]/c?after=a%2Fb&n=1"])
def test_a_link_under_the_service_is_followed(step, api, link):
    outcome = step.http("${next}", {"next": link.replace("URL", api.url)}, service="api", query={"n": "5"})
    assert outcome.ending is Ending.ANSWERED
    assert api.requests[0].path == "/v1/c?after=a%2Fb&n=5"


@pytest.mark.parametrize(
    "link",
    [
        "OTHER/v1/c",
        "URL/v2/c",
        "URL/v10",
        "URL/v1/../c",
        "URL/v1/%2e%2E/c",
        "URL/v1/..%2Fc",
        "/../c",
        "URL@localhost/v1",
    ],
)
def test_a_link_elsewhere_does_not_get_the_services_headers(step, api, other_web, link):
    with pytest.raises(RunFailure, match="not under the address of the service `api`"):
        step.prepare(
            "http", {"next": link.replace("OTHER", other_web.url).replace("URL", api.url)}, url="${next}", service="api"
        )


def test_a_plain_value_after_a_service_is_encoded(step, api):
    step.http("${id}", {"id": "a/b?c"}, service="api")
    assert api.requests[0].path == "/v1/a%2Fb%3Fc"


def test_cookies_are_not_kept(step, web):
    web.script((200, {}, {"Set-Cookie": "who=ada"}))
    step.http(web.url), step.http(web.url)
    assert "Cookie" not in web.requests[1].headers


def test_a_url_path_keeps_its_slashes_and_nothing_else(step, web):
    step.http(web.url + "/v1/${ref:formatted as URL path}", {"ref": "a b/c%20d:e?f=1#g%"})
    step.http(web.url + "${prefix:formatted as URL path}/v1", {"prefix": "/test"})
    step.http(web.url + "${prefix:formatted as URL path}/v1", {"prefix": None})
    assert [each.path for each in web.requests] == ["/v1/a%20b/c%20d:e%3Ff%3D1%23g%25", "/test/v1", "/v1"]


@pytest.mark.parametrize("operator", ["formatted as URL path", "unescaped"])
@pytest.mark.parametrize("value", ["a/../b", "a/%2E%2e", "/", None])
def test_a_value_with_slashes_cannot_move_a_call_up_the_path(step, web, operator, value):
    with pytest.raises(RunFailure, match="would go to another place"):
        step.http(f"{web.url}/files/${{ref:{operator}}}", {"ref": value}, method="DELETE")


def test_a_host_that_unescaped_text_names_comes_from_data(step, web):
    outcome = step.http("http://login${rest:unescaped}", {"rest": f"@127.0.0.1:{web.port}/x"})
    assert ("allow_hosts" in outcome.reason, web.requests) == (True, [])


def test_unescaped_text_is_inserted_as_it_is(step, web):
    values = {"query": "a=1&b=x y", "more": '"b": [1], ', "name": 'A "B"'}
    body = '{${more:unescaped}"name": "${name}"}'
    step.http(web.url + "/x?${query:unescaped}", values, method="POST", body=body, content_type="application/json")
    assert (web.requests[0].path, web.requests[0].json) == ("/x?a=1&b=x%20y", {"b": [1], "name": 'A "B"'})


def test_a_variable_can_name_a_header(step, web):
    step.environ = {"NAME": "X-Login", "WRONG": "X Login"}
    step.http(web.url, headers={"${env NAME}": "ada"})
    assert (web.requests[0].headers["X-Login"], step.definition.env_names) == ("ada", {"NAME"})
    with pytest.raises(RunFailure, match="WRONG does not hold a header's name"):
        step.http(web.url, headers={"${env WRONG}": "ada"})


def test_a_failed_reply_has_its_status_beside_a_field_of_that_name(step, web):
    web.script((422, {"status": "bad"}), (200, {"status": "good"}))
    failed, done = (step.http(web.url, returns={"status": "text"}).value for _ in range(2))
    assert (failed["error_status"], failed["error_phrase"].split()[0]) == (422, "Unprocessable")
    assert (done["status"], "error_status" in done) == ("good", False)
