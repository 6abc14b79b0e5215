"""Numbers and empty text on their way through an app: in keys, calls, searches, and stored definitions."""

import json
import random
from decimal import Decimal
from fractions import Fraction

import pytest

from treadle.definition import compile_version, from_source
from treadle.errors import TreadleError

LONG, HUGE = 1234567890123456, 820982911946154508

sqlite_only = pytest.mark.parametrize("database", ["sqlite"])


@sqlite_only
def test_keys_and_calls_keep_every_digit(start, web):
    h = start(f"""
        workflows:
          look_up:
            parameters: {{id: number}}
            once_per: id
            steps:
              - http:
                  url: {web.url}/orders/${{id}}
                  query: {{id: "${{id}}", ids: "${{[id]}}"}}
                  headers: {{X-Id: "${{id}}"}}
              - {{schedule: remind, key: "order-${{id}}", after: 1d}}
          remind:
            steps: [{{stop: yes}}]
    """)
    ids = [LONG, LONG + 1, 1712345678.123456, 1712345678.123457]
    h.run("look_up", ("id", ids))
    sent = [(request.path, request.headers["X-Id"]) for request in web.requests]
    assert sent == [(f"/orders/{id}?id={id}&ids={id}", str(id)) for id in ids]
    assert len(h.runs("waiting")) == len(ids)


@sqlite_only
@pytest.mark.parametrize("id", [HUGE, 2**64 + 1])
def test_a_long_id_in_a_reply_is_refused_as_a_number_and_kept_as_text(start, web, id):
    web.script((200, {"id": id}))
    h = start(f"""
        workflows:
          fetch:
            steps:
              - http: {{url: {web.url}, returns: {{id: number}}}}
                as: reply
              - http:
                  method: POST
                  url: {web.url}
                  json: {{text: "${{reply's id}}", number: "${{reply's id:converted to text:parsed as JSON}}"}}
    """)
    h.run("fetch")
    assert f"`{id}` is too long for a number" in h.runs("failed")[0].error
    h.edit("id: number", "id: text")
    assert h.run("fetch").state == "done"
    assert web.requests[-1].json == {"text": str(id), "number": id}


@sqlite_only
def test_empty_text_in_a_json_body_stays_text(start, web):
    h = start(f"""
        shapes:
          Card: {{name: text, tags: list of text, rank: number, next: Card}}
        workflows:
          send:
            parameters: {{name: {{type: text, optional: yes}}, n: {{type: number, optional: yes}}, card: Card}}
            steps:
              - http:
                  method: POST
                  url: {web.url}
                  json:
                    texts: ["", "${{name}}", "${{name}}${{n}}", '${{" ":trimmed}}', {{inner: ""}}]
                    nulls: [null, "${{empty}}", "${{n}}", "${{name:formatted as JSON:parsed as JSON}}"]
                    card: ${{card}}
    """)
    card = {"name": "", "tags": ["", "a"], "rank": None, "next": {"name": "", "next": None}}
    h.run("send", card=card)
    assert web.requests[0].json == {"texts": ["", "", "", "", {"inner": ""}], "nulls": [None] * 4, "card": card}


ACCOUNTS = """
    types:
      Account: {group: number, balance: {type: number, unique: yes}}
    workflows:
      open:
        parameters: {group: number, balances: list of number}
        steps:
          - create: Account
            for_each: balances
            set: {group: "${group}", balance: "${this}"}
"""


def test_a_search_adds_up_as_decimals_do(start):
    h, rng = start(ACCOUNTS), random.Random(0)
    groups = [
        [0.1, 0.2, -0.3],
        [cents / 100 for cents in rng.sample(range(-(10**9), 10**9), 300)],
        [rng.randrange(10**9) / 10 ** rng.randrange(9) for _ in range(300)] + [None],
        [1e300, 5e-324, 0.07, -1e300],
        [LONG, 1],
    ]
    for group, balances in enumerate(groups):
        assert h.run("open", group=group, balances=balances).state == "done"
        exact = [Fraction(repr(each)) for each in balances if each is not None]
        total, found = sum(exact), f"search for Account(group = {group})'s balance"
        wanted = total if total.denominator == 1 else float(f"{Decimal(total.numerator) / total.denominator:.15g}")
        assert h.eval(f"{found}:sum") == h.eval(f"{found}:filtered(this is not empty):sum") == wanted
        assert (
            h.eval(f"{found}:average")
            == h.eval(f"{found}:filtered(this is not empty):average")
            == float(total / len(exact))
        )
    assert h.eval("search for Account(group = -1)'s balance:sum") is None


@sqlite_only
def test_an_error_shows_every_digit(start):
    h = start(ACCOUNTS)
    h.run("open", group=1, balances=[LONG, LONG])
    assert f"already has `{LONG}`" in h.runs("failed")[0].error


LITERALS = """
    constants: {most: 11}
    types:
      Note: {n: {type: number, default: 12}}
    workflows:
      add:
        parameters: {n: {type: number, default: 13}}
        steps:
          - create: Note
            set: {n: "14"}
            only_when: n < 15
"""


@sqlite_only
@pytest.mark.parametrize("literal", ["11", "12", "13", "14", "15"])
def test_a_long_literal_is_refused_in_a_file_and_still_read_where_it_is_stored(start, literal):
    h = start(LITERALS)
    today = h.app.definition

    def lengthened(source):
        return json.loads(json.dumps(source).replace(literal, str(HUGE)))

    assert from_source(lengthened(today.source), {}).digest != today.digest
    assert compile_version(lengthened(today.workflows["add"].source), today).name == "add"
    with pytest.raises(TreadleError, match=r"too long for a number.* as text"):
        h.edit(literal, str(HUGE))
        h.app.load()
