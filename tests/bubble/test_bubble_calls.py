"""A converted API Connector call sends what Bubble would have pasted together, and its reply can be read."""

import json
from email import message_from_bytes, policy

import pytest
from support.exports import THIS, action, arbitrary, export, given, new_task, numbered, result, source, text, workflow
from support.web import HANG_UP, WebServer

X, N, TAGS = given("x"), given("n"), given("tags")
PARAMETERS = {"x": "text", "n": "number", "tags": "list.text", "file": "file"}
NEVER_FILLED, PRIVATE = {"type": "TextExpression"}, {"private": True}
AWKWARD = 'a "b"\n\\c'


@pytest.fixture
def web():
    with WebServer() as server:
        yield server


def public(key, value="", **flags):
    return {key: {"key": key, "value": value, "private": False, **flags}}


def call(name="c", **arguments):
    return action(f"apiconnector2-shop.{name}", name, **arguments)


def shop(calls, *steps, secure=None, **api):
    calls = {name: {"name": name, "method": "post", **each} for name, each in calls.items()}
    apis = {"shop": {"human": "Shop", "calls": calls, **api}}
    return export(workflow("w", PARAMETERS, *steps), apiconnector2=apis, secure={"apiconnector2": {"shop": secure}})


def reply(name="c", below=None, **fields):
    """The keys of a call with "Include errors in response". A field's name is its path, with `__` between the parts."""

    def described(fields):
        paths = {key: key.split("__") for key in fields}
        return {f"_api_c2_{'.'.join(path)}": {"ret_btype": fields[key], "path": path} for key, path in paths.items()}

    errors = {"error__status_code": "number", "error__status_message": "text", "error__body": "text"}
    types = {
        f"shop.{name}": {"fields": described(fields | errors | {"returned_an_error": "boolean"})},
        f"shop.{name}.body": {"fields": described(below or {})},
    }
    return {"wrap_error": True, "ret_value": f"api.apiconnector2.shop.{name}", "types": json.dumps(types)}


def notes(h):
    return " ".join(note.text for note in h.report.notes)


ADDRESSES = [
    ("/rooms/[a]/things", "attic", NEVER_FILLED, None, "/rooms/attic/things"),
    ("/v1/[a]", "boxes/1", text(X), "boxes/7 b?c", "/v1/boxes/7%20b%3Fc"),
    ("/v1/[a]", "one", text(X), "boxes/7", "/v1/boxes%2F7"),
    ("/v1/[a]", "one", text("dir/", X), "a b", "/v1/dir/a%20b"),
    ("/dir[a]", "/name.txt", text(X), "/a%20b.txt", "/dir/a%20b.txt"),
    ("[a]/wf", "/version-test", text(X), None, "/wf"),
    ("[a]/wf", "/version-test", text(X), "/version-x", "/version-x/wf"),
    ("/[a]", "rows?id=eq.1", text(X), "rows?id=eq.2&b=c", "/rows?id=eq.2&b=c"),
    ("/t?level=&page=[a]", "1", text(X), None, "/t?level=&page="),
    ("/t?d=gte.[a]&d=lt.9&f[b]=1&all", "1", text(X), "1&2", "/t?d=gte.1%262&d=lt.9&f[b]=1&all"),
    ("/t?q=[a]", "1", text(X.format_text(formatting_type="url_encode")), "a b", "/t?q=a%20b"),
    ("/t?q=[a]", "1", text(X.find_replace(find=" ", replace="%20")), "a b&c", "/t?q=a%20b%26c"),
    ("/t?q=[a]", "a%20b", text(X), "c%20d", "/t?q=c%20d"),
    ("/t?q=[a]", "1", text(X.find_replace(find=" ", replace="+")), "a b", "/t?q=a+b"),
    ("/t?q=[a]", "+1555", text(X), "+1 2", "/t?q=%2B1%202"),
    ("/t?id=[a]", "1", text(X.find_replace(find=",", replace="&id=")), "1,2", "/t?id=1&id=2"),
    ("/t?[a]", "", text(X), "a=1&b=2", "/t?a=1&b=2"),
]


def test_addresses(moved, web):
    calls = {f"c{n}": {"url": web.url + url, "url_params": public("a", a)} for n, (url, a, *_) in enumerate(ADDRESSES)}
    steps = [call(f"c{n}", url_params_a=each[2], condition=N.equals(n)) for n, each in enumerate(ADDRESSES)]
    h = moved(shop(calls, *steps))
    for n, (*_, value, _) in enumerate(ADDRESSES):
        assert h.run("w", n=n, x=value).state == "done", h.runs("failed")
    assert [request.path for request in web.requests] == [each[-1] for each in ADDRESSES]
    assert [note.step for note in h.report.notes if "percent-encoded" in note.text] == [3, 4]
    assert [note.step for note in h.report.notes if "starts another parameter" in note.text] == [8, 14, 16, 17]
    assert "Inferred: The step does not fill `a`" in notes(h)


def test_a_host_that_the_version_chooses_is_no_data(moved, web):
    host = source("PageData", name="AppIsTest").format_boolean(
        formatting_for_true=text("test.example.com"), formatting_for_false=text(f"127.0.0.1:{web.port}")
    )
    calls = {"c": {"url": "http://[host]/v1", "url_params": public("host", "example.com")}}
    h = moved(shop(calls, call(url_params_host=text(host)), call(url_params_host=text(X), condition=N.equals(1))))
    h.run("w")
    assert ([each.path for each in web.requests], [note.step for note in h.report.notes]) == (["/v1"], [2, 2])


SAFE = X.format_json_encode()
QUOTED = TAGS.format_as_text(content=text('"', THIS, '"'), delimiter=",")
FRAGMENT = N.equals(1).format_boolean(formatting_for_true=text('"b": 1, '), formatting_for_false=text(""))
BY_HAND = X.find_replace(find="\\", replace="\\\\").find_replace(find='"', replace='\\"')
BODIES = [  # the connector's body, the value of <a>, what is sent, and whether it is written as a map
    ('{"a": "<a>", "b": "", "c": null}', text(""), {"a": "", "b": "", "c": None}, True),
    ('{"a": "<a>"}', text(given("file")), {"a": ""}, True),
    ('{"a": "<a>"}', NEVER_FILLED, {"a": "sample"}, True),
    ('{"a": "<a>", "b": "<b> <i>"}', text(N), {"a": "1", "b": "<b> <i>"}, True),
    ('{"a": <a>}', text(arbitrary("Say: ", X, '"').format_json_encode()), {"a": f'Say: {AWKWARD}"'}, True),
    ('{"a": <a>}', text(arbitrary("x" * 12_000, X).format_json_encode()), {"a": "x" * 12_000 + AWKWARD}, True),
    ('{"a": "Text: \\<a>}', text(SAFE), {"a": f'Text: "{AWKWARD}'}, True),
    ('{"a": "<a>"}', text('one\\n\\"two\\"'), {"a": 'one\n"two"'}, True),
    ('{"a": [<a>]}', text(QUOTED), {"a": ["p", "q"]}, True),
    ('{"a": [<a>]}', text(N.divide(0)), {"a": []}, True),
    ('{"a": <a>}', text(N.equals(1)), {"a": True}, True),
    ("<a>", arbitrary('{"a": {"b": [', N, ', "', X, '", ', SAFE, "]}}"), {"a": {"b": [1, AWKWARD, AWKWARD]}}, True),
    ('{"a": ["o", <a>]}', text(QUOTED), {"a": ["o", "p", "q"]}, False),
    ('{"a": ["<a>"]}', text(TAGS.format_as_text(content=text(THIS), delimiter='","')), {"a": ["p", "q"]}, False),
    ("<a>", text("{\n  ", FRAGMENT, '"c": "', X, '", "d": ', SAFE, "\n}"), {"b": 1, "c": AWKWARD, "d": AWKWARD}, False),
    ('{"a": "<a>"}', text(BY_HAND.find_replace(find="\n", replace="\\n")), {"a": AWKWARD}, False),
    ('{"a": "Text: \\<a>}', text(SAFE.trimmed()), {"a": f'Text: "{AWKWARD}'}, False),
    ('{"a": <a>"c": 2}', text("0, ", FRAGMENT), {"a": 0, "b": 1, "c": 2}, False),
    ('{"a": <a>}', text(N.equals(1).format_boolean(formatting_for_true='0, "b": 1')), {"a": 0, "b": 1}, False),
    ('{"<a>": 12345678901234567890}', text(X), {AWKWARD: 12345678901234567890}, False),
]


def test_json_bodies(moved, web):
    parameter = public("a", "sample")
    calls = {f"c{n}": {"url": web.url, "body": body, "body_params": parameter} for n, (body, *_) in enumerate(BODIES)}
    h = moved(shop(calls, *(call(f"c{n}", body_params_a=each[1]) for n, each in enumerate(BODIES))))
    assert h.run("w", x=AWKWARD, n=1, tags=["p", "q"]).state == "done", h.runs()
    assert [request.json for request in web.requests] == [each[2] for each in BODIES]
    assert {request.headers.get_content_type() for request in web.requests} == {"application/json"}
    steps = h.app.definition.workflows["w"].steps
    assert [step.action.json is not None for step in steps] == [each[3] for each in BODIES]
    as_text = [note.step for note in h.report.notes if "put together as text" in note.text]
    assert (as_text, "body: |-" in h.text) == ([n for n, each in enumerate(BODIES, 1) if not each[3]], True)


def test_parameters_are_json_a_form_or_an_upload(moved, web):
    fields = public("a") | public("page", "2", querystring=True) | public("unset", "sample", optional=True)
    form = public("Content-Type", "application/x-www-form-urlencoded")
    upload = public("a") | public("scan", binary_file=True) | public("link")
    calls = {
        "json": {"url": web.url, "params": fields},
        "form": {"url": web.url, "params": fields, "headers": form, "body_type": "form_data"},
        "upload": {"url": web.url, "params": upload, "body_type": "form_data"},
        "xml": {"url": web.url, "body": "<p><a></p>", "body_params": public("a"), "body_type": "plain_text"}
        | {"headers": public("Content-Type", "text/xml")},
        "plain": {"url": web.url, "body": "Say <a>", "body_params": public("a"), "body_type": "plain_text"},
    }
    file = text(given("file"))
    steps = [call(name, params_a=text(X), body_params_a=text(X), params_scan=file, params_link=file) for name in calls]
    h = moved(shop(calls, *steps))
    h.edit("settings:\n", "settings:\n  allow_hosts: [127.0.0.1]\n")
    assert h.run("w", x="a & b", file=f"{web.url}/scan.json").state == "done", h.runs()
    as_json, as_form, _, uploaded, xml, plain = web.requests
    assert (as_json.path, as_json.json, as_form.body) == ("/?page=2", {"a": "a & b"}, b"a=a+%26+b")
    assert (xml.body, plain.body, "Inferred: The call has parameters" in notes(h)) == (
        b"<p>a &amp; b</p>",
        b"Say a & b",
        True,
    )
    head = f"Content-Type: {uploaded.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + uploaded.body, policy=policy.default).iter_parts()
    assert [(part.get_filename(), part.get_payload(decode=True).decode()) for part in parts] == [
        (None, "a & b"),
        ("scan.json", "{}"),
        (None, f"{web.url}/scan.json"),
    ]


def test_a_steps_own_body_is_sent_unless_the_call_has_places_for_values(moved, web):
    calls = {
        "fixed": {"url": web.url, "body": '{"a": 1}'},
        "open": {"url": web.url, "body": '{"a": <a>}', "body_params": public("a", "2")},
    }
    own = text('{"b": ', N, "}")
    steps = [call("fixed", body=own), call("fixed", body=NEVER_FILLED), call("open", body=own, params_gone=source("?"))]
    h = moved(shop(calls, *steps))
    h.run("w", n=3)
    assert [request.json for request in web.requests] == [{"b": 3}, {"a": 1}, {"a": 2}]
    assert [note.step for note in h.report.notes if note.text.startswith("Inferred: The step has a body")] == [1, 3]


def private_calls(key, value):
    """Two calls that are private all through. `key` and `value` say what the export keeps of the secure side."""
    whole = {"url": "[base][version][path]", "headers": {"h": PRIVATE}, "params": {"p": PRIVATE}}
    whole["url_params"] = {"b": PRIVATE, "p": PRIVATE} | public("version", "/version-test", allow_blank=True)

    def secret(name, text):
        return {"key": key(name), "value": value(text)}

    secure = {
        "shared_headers": {"s": secret("X-Shared", "swordfish")},
        "shared_params": {"s": secret("team", "herring")},
        "calls": {
            name: {
                "url_params": {"b": secret("base", "https://example.com"), "p": secret("path", f"/wf/{name}")},
                "headers": {"h": secret("X-Own", "sardine")},
                "params": {"p": secret("pin", "mackerel")},
            }
            for name in ("one", "two")
        },
    }
    steps = call("one", url_params_version=NEVER_FILLED), call("two", url_params_version=text("/v2"))
    shared = {"shared_headers": {"s": PRIVATE}, "shared_params": {"s": PRIVATE}}
    return shop({"one": whole, "two": whole}, *steps, new_task(name_text="X-Shared /wf/one"), secure=secure, **shared)


@pytest.mark.parametrize("kept", ["names and values", "names", "nothing"])
def test_private_parameters(moved, web, kept):
    variables = {"SHOP_X_SHARED": "s", "SHOP_TEAM": "t", "SHOP_ONE_PATH": "/wf/one", "SHOP_TWO_PATH": "/wf/two"}
    own = {"BASE": web.url, "X_OWN": "o", "PIN": "7"}
    if kept == "nothing":
        header, parameter = "PRIVATE_HEADER_1", "PRIVATE_PARAMETER_1"
        own = {"BASE": web.url, header: "o", f"{header}_NAME": "X-Own", parameter: "7", f"{parameter}_NAME": "pin"}
        variables |= {f"SHOP_{header}": variables.pop("SHOP_X_SHARED"), f"SHOP_{header}_NAME": "X-Shared"}
        variables |= {f"SHOP_{parameter}": variables.pop("SHOP_TEAM"), f"SHOP_{parameter}_NAME": "team"}
    for prefix in ["SHOP"] if "values" in kept else ["SHOP_ONE", "SHOP_TWO"]:
        variables |= {f"{prefix}_{name}": value for name, value in own.items()}
    h = moved(private_calls(lambda name: name * ("names" in kept), lambda text: text * ("values" in kept)), **variables)
    assert h.report.variables.keys() == variables.keys()
    assert h.run("w").state == "done", h.runs()
    assert [(each.path, each.headers["X-Shared"], each.headers["X-Own"], each.json) for each in web.requests] == [
        (path, "s", "o", {"pin": "7"}) for path in ("/wf/one?team=t", "/v2/wf/two?team=t")
    ]
    assert [secret for secret in ("swordfish", "herring", "sardine", "mackerel") if secret in h.text] == []


def test_a_failure_is_read_beside_fields_with_the_same_names(moved, web):
    fields = ("returned_an_error", "error.status_code", "error.status_message", "error.body", "body.status")
    read = [piece for name in (*fields, "body.error", "body.ok") for piece in (result("c") / f"_api_c2_{name}", "|")]
    calls = {"c": {"url": web.url, **reply(body__status="text", body__error="text", body__ok="sys.bool")}}
    h = moved(shop(calls, call(), new_task(name_text=text(*read))))
    web.script((404, b"gone"), (200, {"status": "made", "error": "none", "ok": True}))
    h.run("w"), h.run("w")
    assert h.eval("search for Task's Name") == ["yes|404|Not Found|gone||||", "no||||made|none|yes|"]


def test_a_form_that_the_app_encodes_is_not_encoded_again(moved, web):
    form = public("Content-Type", "application/x-www-form-urlencoded")
    calls = {"c": {"url": web.url, "body": "a=<a>&b=<b>", "body_params": public("a") | public("b"), "headers": form}}
    h = moved(shop(calls, call(body_params_a=text(X.find_replace(find=" ", replace="%20")), body_params_b=text(X))))
    h.run("w", x="1 2")
    assert [request.body for request in web.requests] == [b"a=1%202&b=1+2"]


def test_a_servers_error_reaches_the_steps_that_read_it_and_otherwise_holds_the_run(moved, web):
    calls = {name: {"url": web.url, **reply(name, body__id="text")} for name in ("c", "unread")}
    read = [result("c") / f"_api_c2_{name}" for name in ("returned_an_error", "error.status_code", "body.id")]
    h = moved(shop(calls, call(), new_task(name_text=text(*read)), call("unread", condition=N.equals(1))))
    web.script((529, {"why": "busy"}), (502, b"<html>"), (400, {}), (200, {"id": "a"}), (500, {}))
    assert [h.run("w", n=n).state for n in (0, 0, 0, 1)] == ["done", "done", "done", "held"]
    assert h.eval("search for Task's Name") == ["yes529", "yes502", "yes400", "noa"]
    assert (len(web.requests), h.text.count("timeout: 150s")) == (5, 2)

    file = h.folder / "workflows/w.yaml"  # as the report advises for a call with no reply
    file.write_text(file.read_text().replace("accept: 5xx", "safe_to_repeat: yes"))
    h.edit("settings:", "settings: ")
    web.script(HANG_UP)
    job = h.schedule("w", n=0)
    h.work("7d")
    assert (h.app.job(job).state, h.eval("search for Task:last item's Name")) == ("done", "yes")


def test_each_data_type(moved, web):
    stream = {"default_stream": {"ret_btype": "api.apiconnector2.text_stream"}, "_returned_an_error": {}}
    rows = reply("rows", {"id": "number"}, body="list.api.apiconnector2.shop.rows.body")
    calls = {
        "rows": rows,
        "text": {"data_type": "text", **reply("text", body="text")},
        "unread": reply("unread", body__id="text"),
        "empty": {"data_type": "empty", **reply("empty")},
        "file": {"data_type": "file", **reply("file", body="file")},
        "stream": reply("stream") | {"data_type": "stream", "types": json.dumps({"shop.stream": {"fields": stream}})},
    }
    large = numbered({"key": "_api_c2_id", "constraint_type": "greater than", "value": 1})
    read = [
        (result("rows") / "_api_c2_body").filtered(constraints=large) / "_api_c2_id",
        result("text") / "_api_c2_body",
        *(result(name) / "_api_c2_returned_an_error" for name in ("unread", "empty", "file")),
        result("stream") / "_returned_an_error",
    ]
    unreadable = [result("file") / "_api_c2_body", result("stream") / "default_stream"]
    steps = [new_task(name_text=text(*read)), *(new_task(condition=N.equals(1), name_text=x) for x in unreadable)]
    h = moved(shop({name: {"url": web.url, **each} for name, each in calls.items()}, *map(call, calls), *steps), gaps=2)
    web.script((200, [{"id": 1}, {"id": 2}, {"id": 3}]), (200, b" words "), (201, b""), (200, b"data: {}\n\n"))
    assert h.run("w").state == "done", h.runs()
    assert h.eval("search for Task's Name") == ["2, 3 words nononono"]
    assert [gap.cause.name for gap in h.report.gaps] == ["FILES", "REPLY"]
