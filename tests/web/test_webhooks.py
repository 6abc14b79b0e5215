import hmac
import time
from base64 import b64encode

import pytest
from support.serving import refusal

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
