"""Whole numbers past 2**53 in requests: refused as numbers, and kept as text."""

import json

import pytest
from support.serving import message

HUGE = 2**64 + 1
APP = """
    settings: {data_api: [Order]}
    types:
      Order: {ref: KIND}
    shapes:
      Event: {ref: KIND}
    workflows:
      hook:
        expose: token
        once_per: event's ref
        parameters: {event: Event}
        webhook: {body: event}
        steps: [{create: Order, set: {ref: "${event's ref}"}}]
      record:
        expose: token
        parameters: {ref: KIND}
        steps: [{create: Order, set: {ref: "${ref}"}}]
"""

pytestmark = pytest.mark.parametrize("database", ["sqlite"])


def send_every_way(api):
    constraints = json.dumps([{"key": "ref", "constraint_type": "equals", "value": HUGE}])
    return [
        api.post("/wf/hook", json={"ref": HUGE}),
        api.post("/wf/hook", json={"ref": HUGE + 1}),
        api.post("/wf/record", json={"ref": HUGE}),
        api.post("/wf/record", data={"ref": HUGE}),
        api.post("/wf/record", params={"ref": HUGE}),
        api.post("/obj/order", json={"ref": HUGE}),
        api.get("/obj/order", params={"constraints": constraints}),
    ]


def test_they_are_refused_as_numbers(serve):
    served = serve(APP.replace("KIND", "number"))
    for reply in send_every_way(served.api):
        assert reply.status_code == 400
        assert "Declare it as text" in message(reply)
    assert served.eval("search for Order:count") == 0


def test_they_are_kept_as_text(serve):
    served = serve(APP.replace("KIND", "text"))
    found = send_every_way(served.api)[-1].json()["response"]["results"]
    assert [order["ref"] for order in found] == [str(HUGE)] * 5
    assert served.eval(f'search for Order(ref = "{HUGE + 1}"):count') == 1
