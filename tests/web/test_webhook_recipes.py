"""The recipes in docs/webhooks.md, called as each service calls them."""

import hmac
import json
import re
import time
from base64 import b64encode
from urllib.parse import urlencode

import pytest
from support.harness import EXAMPLES
from support.serving import refusal

PAGE = (EXAMPLES.parent / "docs" / "webhooks.md").read_text(encoding="utf-8")
KEY = b"the bytes of a made-up key"
SECRET, VERIFY_TOKEN = "whsec_" + b64encode(KEY).decode(), "a made-up verify token"
FORM, JSON = "application/x-www-form-urlencoded", "application/json"


@pytest.fixture
def recipe(serve):
    def served(heading, change=lambda text: text):
        text = re.search(rf"^## {heading}\n.*?```yaml\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE)[1]
        variables = {name: VERIFY_TOKEN if "VERIFY" in name else SECRET for name in re.findall(r"env (\w+)", text)}
        return serve(change(text), variables)

    return served


def sign(text, secret=SECRET):
    return hmac.digest(secret.encode(), text.encode(), "sha256").hex()


def test_shared_key(recipe):
    assert recipe("Shared keys").stranger.post("wf/ping", headers={"X-Api-Key": SECRET}).text == "pong"


def test_github(recipe):
    def deliver(delivery, kind, event, media):
        body = json.dumps(event) if media == JSON else urlencode({"payload": json.dumps(event)})
        headers = {"X-GitHub-Event": kind, "X-GitHub-Delivery": delivery, "Content-Type": media}
        headers["X-Hub-Signature-256"] = f"sha256={sign(body)}"
        return served.stranger.post("wf/github", content=body, headers=headers).status_code

    served = recipe("GitHub")
    assert deliver("0", "ping", {"zen": "Keep it simple.", "hook_id": 1}, FORM) == 200
    for delivery, media in [("1", FORM), ("1", FORM), ("2", JSON)]:
        assert deliver(delivery, "issues", {"action": "opened", "issue": {"title": "1+1 & é=%"}}, media) == 200
    assert served.eval("search for Report's title") == ["1+1 & é=%"] * 2


def test_stripe(recipe):
    served, now = recipe("Stripe"), int(time.time())
    for number, kind in [(1, "payment_intent.succeeded"), (1, "payment_intent.succeeded"), (2, "charge.updated")]:
        body = json.dumps({"id": f"evt_{number}", "type": kind, "data": {"object": {"id": "pi_1", "amount": 1250}}})
        headers = {"Stripe-Signature": f"t={now},v1={sign(f'{now}.{body}')},v0=00"}
        assert served.stranger.post("wf/stripe", content=body, headers=headers).status_code == 200
    assert served.eval("search for Payment's cents") == [1250]


def test_slack(recipe):
    def send(event):
        body, now = json.dumps(event), str(int(time.time()))
        headers = {"X-Slack-Request-Timestamp": now, "X-Slack-Signature": f"v0={sign(f'v0:{now}:{body}')}"}
        reply = served.stranger.post("wf/slack", content=body, headers=headers)
        return reply.status_code, reply.text

    served = recipe("Slack")
    for challenge in ("first", "second"):
        assert send({"type": "url_verification", "challenge": challenge}) == (200, challenge)
    mention = {"type": "event_callback", "event_id": "Ev1", "event": {"type": "app_mention", "text": "Hello"}}
    assert send(mention) == send(mention) == (200, "")
    assert served.eval("search for Mention's text") == ["Hello"]


@pytest.mark.parametrize("family", ["webhook", "svix"])
def test_standard_webhooks(recipe, family):
    served = recipe("Standard Webhooks", lambda text: text.replace("webhook-", f"{family}-"))
    body, now = '{"type": "user.created"}', str(int(time.time()))
    signature = b64encode(hmac.digest(KEY, f"msg_1.{now}.{body}".encode(), "sha256")).decode()
    headers = {f"{family}-id": "msg_1", f"{family}-timestamp": now, f"{family}-signature": f"v1,{signature}"}
    assert [served.stranger.post("wf/standard", content=body, headers=headers).status_code for _ in "12"] == [200, 200]
    assert served.eval("search for Notice's kind") == ["user.created"]


def test_meta(recipe):
    served, body = recipe("Meta"), '{"object": "page", "entry": [{"id": "1"}, {"id": "2"}]}'
    meta, signed = served.stranger, {"X-Hub-Signature-256": f"sha256={sign(body)}"}
    query = {"hub.mode": "subscribe", "hub.challenge": "0123", "hub.verify_token": VERIFY_TOKEN}
    assert meta.request("GET", "wf/meta", params=query | {"event": body}, content=body).text == "0123"
    assert refusal(meta.request("GET", "wf/meta", content=body, headers=signed)) == (401, "BAD_KEY")
    assert refusal(meta.post("wf/meta", params=query, content=body)) == (401, "BAD_SIGNATURE")
    assert meta.put("wf/meta").headers["Allow"] == "POST, GET"
    assert [meta.post("wf/meta", content=body, headers=signed).status_code for _ in range(2)] == [200, 200]
    assert meta.get("wf/meta", params=query | {"hub.challenge": "4"}).text == "4"
    assert served.eval("search for Update's source") == ["1", "2"]

    described = meta.get("openapi.json").json()["paths"]["/wf/meta"]
    names = {method: [each["name"] for each in described[method]["parameters"][1:]] for method in described}
    both = ["hub.challenge", "X-Hub-Signature-256"]
    assert names == {"get": [*both, "hub.verify_token"], "post": both}
    assert described["get"]["operationId"] != described["post"]["operationId"]
    assert ["requestBody" in each for each in described.values()] == [False, True]
