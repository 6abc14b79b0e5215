"""No screen of the editor scrolls sideways or cuts a label off, however long the names."""

import json
from urllib.parse import urlencode

import pytest
from support.browsing import CUT_OFF
from support.editor import add, click, field, settled

from treadle.definition.read import grammar

TAIL = "_of_everyone_who_has_not_yet_paid_last_month"
WORDY = """\
settings:
  email: {from: app@example.com, server: outbox, alerts: [someone~@example.com, ops@example.com]}
  data_api: Invoice~
constants:
  limit~: 12
  sizes: [1, 2]
options:
  Plan~:
    Basic~: {price~: 9, note: Small}
    Pro: {price~: 29, note: Large}
shapes:
  Event~: {id~: text, lines: list of text}
types:
  Invoice~:
    name~: {type: text, unique: yes}
    plan: {type: Plan~, default: Basic~}
    due: date
    others: list of Invoice~
services:
  payments~:
    url: https://payments.example.com/v1/accounts~
    headers:
      X-Account~: ${env KEY~}
    oauth2: {token_url: "https://example.com/token", client_id: shop, client_secret: "${env SECRET}"}
    rate: 10/s
workflows:
  all~:
    parameters:
      invoice~: Invoice~
      count~: {type: number, default: 1}
    expose: token
    rate: 10/s
    per: invoice~'s name~
    retry: {attempts: 3, backoff: 5s}
    steps:
      - {create: Invoice~, set: {name~: "For ${count~}"}, match: name~, as: made~}
      - {let: "search for Invoice~(name~ = invoice~'s name~, plan is not empty)", as: found~}
      - {change: found~, set: {plan: Pro}, add: {others: "${made~}"}, only_when: count~ > 0}
      - {copy: invoice~, on_error: continue}
      - {delete: result of step 4}
      - schedule: one~
        for_each: found~
        with: {invoice~: "${this}"}
        after: 5m
        then: {schedule: monthly~}
      - {cancel: result of step 6}
      - {cancel_key: "key ${count~}"}
      - {recur: one~, for: invoice~, every: month}
      - {use: one~, with: {invoice~: "${invoice~}"}}
      - {signal: paid~, data: {amount~: 12}}
      - {reply: {json: {ok: yes}}}
      - email: {to: [someone~@example.com, b@example.com], subject: Hello, body: "Dear ${invoice~'s name~}"}
      - http: {service: payments~, url: /charges~, method: POST, json: {lines~: [{n: 1}]}, returns: Event~}
        undo: {schedule: one~, with: {invoice~: "${invoice~}"}}
      - wait: {signal: approved~, timeout: 2d, returns: {by~: text}}
      - {fail: Too many, only_when: count~ > 99}
      - {stop: yes, only_when: count~ > 9}
      - return: {total~: "${count~}"}
  one~:
    parameters: {invoice~: Invoice~}
    steps:
      - {change: invoice~, set: {plan: Pro}}
  monthly~:
    cron: 0 9 * * MON-FRI
    steps:
      - {create: Invoice~, set: {name~: "name~"}}
      - http: {service: payments~, url: /charges~}
  hook~:
    parameters: {event~: Event~}
    expose: public
    webhook: {body: event~, signature: {header: X-Signature, secret: "${env KEY~}"}}
    steps: []
  watch~:
    trigger: Invoice~
    steps: []
""".replace("~", TAIL)


@pytest.mark.parametrize("server", [WORDY], ids=["wordy"], indirect=True)
def test_nothing_is_cut_off_and_nothing_scrolls_sideways(server, page):
    def look():
        for width in 1280, 390:
            page.set_viewport_size({"width": width, "height": 800})
            wrong.extend(f"{width} {each}" for each in page.evaluate(CUT_OFF))
            if page.evaluate("document.documentElement.scrollWidth") > width:
                wrong.append(f"{width} {page.url} scrolls sideways")

    def visit(section, name="", *rest):
        path = [section, name + TAIL, *rest] if name else [section]
        page.goto(f"/editor/{'/'.join(path[:2])}?{urlencode({'at': json.dumps(path)})}")
        look()

    wrong = []
    for section in grammar.APP.keys:
        visit(section)
    for section, name in ("types", "Invoice"), ("options", "Plan"), ("shapes", "Event"), ("services", "payments"):
        visit(section, name)
    for name in "all", "hook", "watch", "monthly":
        visit("workflows", name, "start")
    click(page, "Try it", "link")
    click(page, "Try it")
    page.locator("#stepper").wait_for()
    look()
    for index in 5, 13, 1:  # a list, a call and a search
        visit("workflows", "all", "steps", index)
    field(page, "Value").click()
    page.locator(".assist[aria-busy=false] .search").wait_for()
    look()
    page.keyboard.press("Escape")
    click(page, "Add a step")
    look()
    visit("types", "Invoice")
    field(page, "Name of the data type").fill("Bill" + TAIL)
    page.keyboard.press("Enter")
    settled(page)
    look()
    click(page, "Make live…", "link")
    look()
    page.goto("/import")
    field(page, "The type's name").fill("Customer")
    page.locator("[type=file]").set_input_files(
        {"name": "a.csv", "mimeType": "text/csv", "buffer": f"a{TAIL}\n1\n".encode()}
    )
    page.get_by_role("button", name="Import", exact=True).click()
    page.get_by_role("button", name="Add it to the draft").wait_for()
    look()
    visit("options")
    add(page, "option set", "Empty" + TAIL)
    page.locator("#issues > summary").click()
    look()
    assert wrong == []


def test_a_field_stays_in_sight_above_a_panel_that_is_too_tall(page):
    page.set_viewport_size({"width": 390, "height": 480})
    page.goto("/editor/workflows/plan")
    page.locator("#step-1").click()
    settled(page)
    field(page, "Only when").fill("search for Task(rank > 1, name is not empty)")
    page.locator(".assist[aria-busy=false] .search").wait_for()
    bar = page.locator("#bar").bounding_box()
    assert field(page, "Only when").bounding_box()["y"] >= bar["y"] + bar["height"]
