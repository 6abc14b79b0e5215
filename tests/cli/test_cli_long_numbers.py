"""Whole numbers past 2**53 at the command line: refused as numbers, and kept as text."""

import pytest

pytestmark = pytest.mark.parametrize("database", ["sqlite"])

HUGE = 2**64 + 1
APP = """
    types:
      Order: {ref: text}
    workflows:
      record:
        parameters: {ref: number}
        steps:
          - create: Order
            set: {ref: "${ref}"}
      fetch:
        steps:
          - http: {url: "http://127.0.0.1/order", returns: {ref: number}}
            as: order
          - fail: Got ${order's ref}
"""


@pytest.fixture(autouse=True)
def app(treadle):
    treadle.write(APP)


def test_arguments(treadle):
    ways = [
        [f"ref={HUGE}"],
        [f'ref:="{HUGE}"'],
        ["--for-each", f"ref=[{HUGE}]"],
        ["--for-each", f"ref@{treadle.write(f'{HUGE}', 'lines.txt')}"],
        ["--for-each", f"ref@{treadle.write(f'[{HUGE}]', 'array.json')}"],
    ]
    for words in [ways[0], [f"ref:={HUGE}"], [f'ref:="{HUGE}":converted to number'], *ways[2:]]:
        assert "Declare it as text" in treadle.refusal("run", "record", *words)
    treadle.edit("ref: number", "ref: text")
    for words in ways:
        treadle("run", "record", *words)
    assert treadle.json("eval", "search for Order's ref") == [str(HUGE)] * len(ways)


@pytest.mark.parametrize("name", ["replies.yaml", "replies.json"])
def test_a_replies_file(treadle, name):
    replies = treadle.write(f'[{{"url": "/order", "json": {{"ref": {HUGE}}}}}]', name)
    assert (
        "Declare it as text"
        in treadle("simulate", "fetch", "--until", "2099-01-01", "--replies", replies, "--json").out
    )
    treadle.edit("ref: number", "ref: text")
    assert f"Got {HUGE}" in treadle("simulate", "fetch", "--until", "2099-01-01", "--replies", replies, "--json").out


def test_retype(treadle):
    treadle.edit("ref: number", "ref: text")
    treadle("run", "record", f"ref={HUGE}")
    treadle.write("types: {Order: {ref: number}}")
    assert "Declare it as text" in treadle.refusal("retype")


def test_a_stored_number_is_retyped_to_its_digits(treadle):
    treadle.edit("Order: {ref: text}", "Order: {ref: number}")
    treadle("run", "record", "ref=1.5e18")
    treadle.edit("ref: number", "ref: text")
    treadle("retype")
    assert treadle.json("eval", "search for Order's ref") == ["1500000000000000000"]
