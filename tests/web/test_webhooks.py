import hmac
import time
from base64 import b64encode

import pytest
from support.serving import refusal

from treadle.definition import load
from treadle.errors import TreadleError

APP = """
    types:
      Note: {text: text}
    shapes:
      Customer: {email: text, tags: list of text}
      Event: {id: text, customer: Customer}
    workflows:
      hook:
        expose: public
        once_per: event's id
        parameters:
          event: Event
          kind: text
          account: {type: number, optional: yes}
        webhook:
          body: event
          headers: {kind: X-Kind}
        steps:
          - return: {email: "${event's customer's email}", id: "${event's id}", kind: "${kind}", account: "${account}"}
      raw:
        expose: public
        parameters: {text: text}
        webhook: {body: text}
        steps: [{return: {text: "${text}"}}]
      signed:
        expose: public
        parameters: {text: {type: text, optional: yes}}
        webhook:
          signature: {header: X-Sign, secret: "${env HOOK}", OPTIONS}
        steps: [{create: Note, set: {text: "${text}"}}]
"""
BODY, SECRET = b'{"other": 1}', "a secret"


def digest(body=BODY, algorithm="sha256", secret=SECRET):
    return hmac.digest(secret.encode(), body, algorithm)


def stripe(age=0):
    at = int(time.time()) - age
    return f"t={at},v1={'0' * 64},v1={digest(b'%d.%b' % (at, BODY)).hex()}"


def test_a_nested_body_and_headers_reach_parameters(serve):
    hook = serve(APP.replace("OPTIONS", "")).stranger
    event = {"id": 12345678901234567890, "customer": {"email": "a@example.com", "more": [1]}, "kind": "forged"}
    reply = hook.post("wf/hook?account=3&kind=forged", json=event, headers={"x-kind": "paid"})
    wanted = {"email": "a@example.com", "id": "12345678901234567890", "kind": "paid", "account": 3}
    assert reply.json()["response"] == wanted
    assert refusal(hook.post("wf/hook?kind=forged", json=event)) == (400, "MISSING_DATA")
    form = hook.post("wf/hook", data={"id": "e2", "customer": '{"email": "b"}'}, headers={"X-Kind": "form"})
    assert form.json()["response"] == {"email": "b", "id": "e2", "kind": "form", "account": None}
    assert hook.post("wf/raw", content="<é/>\n").json()["response"] == {"text": "<é/>\n"}


@pytest.mark.parametrize(
    ("options", "good", "bad"),
    [
        ("", lambda: digest().hex(), lambda: digest(secret="another").hex()),
        ("prefix: sha1=, algorithm: sha1", lambda: f"sha1={digest(algorithm='sha1').hex()}", lambda: "sha1="),
        ("format: base64", lambda: b64encode(digest()).decode(), lambda: digest().hex()),
        ("format: stripe", stripe, lambda: stripe(age=3600)),
    ],
)
def test_a_signature_is_checked(serve, options, good, bad):
    served = serve(APP.replace("OPTIONS", options), {"HOOK": SECRET})
    for body, header in [(BODY, bad()), (BODY, ""), (BODY, b"\xe9"), (BODY + b" ", good())]:
        assert refusal(served.api.post("wf/signed", content=body, headers={"X-Sign": header})) == (401, "BAD_SIGNATURE")
    assert refusal(served.api.post("jobs", json={"workflow": "signed"})) == (401, "NOT_PERMITTED")
    assert served.app.jobs() == []
    assert served.stranger.post("wf/signed?text=unsigned", content=BODY, headers={"X-Sign": good()}).status_code == 200
    assert [note["text"] for note in served.eval("search for Note")] == [None]


def test_without_its_secret_a_webhook_is_closed(serve, caplog):
    served = serve(APP.replace("OPTIONS", ""), {"HOOK": ""})
    reply = served.stranger.post("wf/signed", content=BODY, headers={"X-Sign": digest(secret="").hex()})
    assert refusal(reply) == (503, "UNAVAILABLE")
    assert "HOOK" not in reply.text
    assert "`env HOOK` is not set" in caplog.text


KEYED = """
    settings:
      api: {public_rate: 1/h}
    shapes:
      Event: {id: text, token: text}
    workflows:
      plain:
        expose: public
        method: [POST, GET]
        parameters: {id: text}
        webhook: {key: {parameter: token, secret: "${env KEY}"}}
        steps: [{return: {id: "${id}"}}]
      whole:
        expose: public
        parameters: {event: Event}
        webhook: {body: event, key: {parameter: token, secret: "${env KEY}"}}
        steps: [{return: {event: "${event}"}}]
      raw:
        expose: public
        parameters: {text: text}
        webhook: {body: text, key: {parameter: token, secret: "${env KEY}"}}
        steps: [{stop: yes}]
      bearer:
        expose: public
        webhook: {key: {header: Authorization, secret: "${env BEARER}"}}
        steps: [{stop: yes}]
      signed:
        expose: public
        webhook: {signature: {header: X-Sign, secret: "${env KEY}"}}
        steps: [{stop: yes}]
      open:
        expose: public
        parameters: {payload: text}
        steps: [{return: {payload: "${payload}"}}]
"""
KEY = "made-up-key-4471"
KEYS = {"KEY": KEY, "BEARER": f"Bearer {KEY}é"}


def test_a_key_is_needed_and_kept_nowhere(serve, caplog, tmp_path):
    served = serve(KEYED, KEYS)
    hook, sent = served.api, {"id": "1", "token": KEY}
    for place in ("params", "data", "json"):
        reply = hook.post("wf/plain", **{place: sent}, headers={"Idempotency-Key": place})
        assert reply.json()["response"] == {"id": "1"}
    assert hook.get("wf/plain", params=sent).status_code == 200
    for place in ("data", "json"):
        assert hook.post("wf/whole", **{place: sent}).json()["response"] == {"event": {"id": "1", "token": ""}}
    assert hook.post("wf/raw", params={"token": KEY}, content="text").status_code == 200

    for wrong in (None, "", KEY[:-1], KEY + " ", [KEY], {"a": KEY}, True, "é"):
        assert refusal(hook.post("wf/plain", json={"id": "1", "token": wrong})) == (401, "BAD_KEY")
    assert refusal(hook.get("wf/plain", params={"id": "1", "token": ["a", KEY]})) == (401, "BAD_KEY")
    assert refusal(hook.post("wf/plain", content="{")) == (401, "BAD_KEY")
    assert refusal(hook.post("wf/raw", json=sent)) == (401, "BAD_KEY")
    assert refusal(hook.post("jobs", json={"workflow": "plain", "with": {"id": "1"}})) == (401, "NOT_PERMITTED")
    assert len(served.app.jobs()) == 7
    assert KEY not in caplog.text
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]


def test_wrong_calls_use_up_the_public_rate_and_right_ones_need_none(serve):
    hook = serve(KEYED, KEYS).stranger

    def statuses(key):
        return [
            hook.post("wf/plain", json={"id": "1", "token": key}).status_code,
            hook.post("wf/bearer", headers={"Authorization": f"Bearer {key}é".encode()}).status_code,
            hook.post("wf/signed", content=BODY, headers={"X-Sign": digest(secret=key).hex()}).status_code,
        ]

    assert [statuses(KEY) for _ in range(4)] == [[200] * 3] * 4
    assert [status for _ in range(4) for status in statuses("wrong")] == [401] * 10 + [429] * 2
    assert statuses(KEY) == [200] * 3
    assert hook.post("wf/open", params={"token": KEY}).status_code == 429


def test_the_field_payload_is_the_body_unless_the_form_has_what_is_wanted(serve):
    hook = serve(KEYED, KEYS).api

    def send(name, **form):
        return hook.post(f"wf/{name}?token={KEY}", data=form)

    assert send("plain", payload='{"id": "in"}').json()["response"] == {"id": "in"}
    assert send("plain", payload='{"id": "in"}', id="out").json()["response"] == {"id": "out"}
    assert send("whole", payload=' {"id": "in"}', more="1").json()["response"]["event"]["id"] == "in"
    assert send("open", payload='{"payload": "in"}').json()["response"] == {"payload": '{"payload": "in"}'}
    assert refusal(send("whole", payload='{"id": ')) == (400, "INVALID_DATA")


def test_a_function_gets_the_field_payload_as_its_dict(command):
    served = command("types: {}")
    code = """
        import treadle
        app = treadle.App()

        @app.transaction(expose="public", method=["GET", "POST"], webhook={"body": "event"})
        def hook(run: treadle.Run, event: dict | None) -> str:
            return event["action"] if event else "none"
    """
    served.write(code, "app.py")
    hook = served.start().stranger
    assert hook.post("wf/hook", data={"payload": '{"action": "a b"}'}).json()["response"] == {"result": "a b"}
    assert hook.get("wf/hook").json()["response"] == {"result": "none"}


def test_a_functions_dict_may_hold_the_key_and_does_not_keep_it(command):
    served = command("types: {}")
    code = """
        import treadle
        app = treadle.App()
        KEY = {"parameter": "passphrase", "secret": "${env KEY}"}

        @app.transaction(expose="public", webhook={"body": "event", "key": KEY})
        def hook(run: treadle.Run, event: dict) -> None:
            run.reply(json=event)
    """
    served.write(code, "app.py")
    served.write("KEY=open-sesame", ".env")
    hook, event = served.start().stranger, {"price": 1.5, "name": "é"}
    for query in ({}, {"passphrase": "open-sesame"}):
        assert hook.post("wf/hook", params=query, json=event | {"passphrase": "open-sesame"}).json() == event
    for body in ('{"passphrase": "other"}', '{"passphrase": "open-sesame",', "[]"):
        assert refusal(hook.post("wf/hook", content=body)) == (401, "BAD_KEY")


SIGNATURE, SHARED = 'signature: {header: X, secret: "${env A}"', 'key: {secret: "${env A}"'


@pytest.mark.parametrize(
    ("method", "webhook", "problem"),
    [
        ("[GET, POST]", SIGNATURE + "}", "A GET has no signature"),
        ("POST", f"{SIGNATURE}}}, {SHARED}, header: K}}", "`key` guards GET"),
        ("POST", SIGNATURE + ", format: slack, prefix: v0=}", "has its own `prefix`"),
        ("POST", SHARED + "}", "either `parameter` or `header`"),
        ("POST", SHARED + ", parameter: k, header: K}", "either `parameter` or `header`"),
        ("POST", SHARED + ", parameter: id}", "Remove it from `parameters`"),
        ("POST", SHARED + ", header: K}, headers: {id: k}", "Remove it from `headers`"),
        ("POST", "key: {header: K, secret: hunter2}", "does not belong in the app"),
        ("POST", "key: {header: K}", "`secret`"),
        ("[GET, PUT]", "", "must be `POST` or `GET`"),
    ],
)
def test_check_refuses(tmp_path, method, webhook, problem):
    keys = f"expose: public, method: {method}, parameters: {{id: text}}, webhook: {{{webhook}}}"
    (tmp_path / "app.yaml").write_text(f"workflows:\n  hook: {{{keys}, steps: [{{stop: yes}}]}}")
    with pytest.raises(TreadleError, match=problem):
        load(tmp_path, {})
