from datetime import timedelta

import pytest

from treadle.definition import from_source
from treadle.definition.model import ApiSettings, Endpoint, Hmac

HOOK = """
    shapes:
      Event: {id: text}
    workflows:
      hook:
        parameters: {event: Event, delivery: text, n: number}
        steps: [{stop: yes}]
"""


def hook(*lines):
    return HOOK + "".join(f"        {line}\n" for line in lines)


def test_nothing_is_served_by_default(app):
    loaded = app(HOOK)
    assert (loaded.endpoints, loaded.api) == ({}, ApiSettings())


def test_a_webhook_is_read_and_stored(app):
    loaded = app(
        hook(
            "expose: public",
            "respond: early",
            "not_run: 200",
            "webhook:",
            "  body: event",
            "  headers: {delivery: X-Delivery}",
            "  signature: {header: X-Sign, secret: '${env HOOK}', format: base64}",
        )
    )
    signature = Hmac("X-Sign", "HOOK", format="base64")
    assert loaded.endpoints == {
        "hook": Endpoint(True, ("POST",), True, 200, "event", {"delivery": "X-Delivery"}, signature, None)
    }
    assert loaded.env_names == {"HOOK"}
    assert from_source(loaded.source, {}).endpoints == loaded.endpoints


def test_exposing_a_workflow_keeps_its_version(app):
    assert app(hook("expose: token", "method: get")).workflows["hook"].version == app(HOOK).workflows["hook"].version


def test_api_settings(app):
    loaded = app("""
        settings:
          data_api: User
          api: {origins: ["https://Example.com:443/", "*"], max_body: 1 kB, max_wait: 2s, public_rate: 1/s}
    """)
    second = timedelta(seconds=1)
    assert loaded.api == ApiSettings(("User",), frozenset({"https://example.com", "*"}), 1000, 2 * second, second)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (hook("respond: early"), "does nothing without `expose`"),
        (hook("expose: token", "not_run: 204"), "must be `200` or `400`"),
        (hook("expose: token", "webhook: {body: evnt}"), "Did you mean `event`"),
        (hook("expose: token", "webhook: {body: n}"), "make it a shape, list or text"),
        (hook("expose: token", "method: GET", "webhook: {body: event}"), "a GET request has none"),
        (hook("expose: token", "webhook: {headers: {event: X-A}}"), "A header holds one value"),
        (hook("expose: token", "webhook: {headers: {delivery: X A}}"), "not a header's name"),
        (hook("expose: token", "webhook: {signature: {header: X-A, secret: hunter2}}"), "does not belong in the app"),
        ("workflows: {w: {trigger: User, expose: public, steps: [{stop: yes}]}}", "Only a write starts a trigger"),
        ("settings: {data_api: [Usr]}", "Did you mean `User`"),
        ("settings: {api: {origins: example.com}}", "not an origin"),
    ],
)
def test_mistakes(problems, text, message):
    [problem] = problems(text)
    assert message in problem
