"""In Chromium: each waiting item and each recurrence can be seen and found, and an item can be cancelled."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import press

APP = """
types:
  Person: {name: text, early: yes/no}
workflows:
  remind:
    parameters: {note: text}
    steps: [{stop: yes}]
  greet:
    parameters: {person: Person}
    steps: [{stop: yes}]
  bill:
    parameters: {person: Person}
    steps: [{stop: yes}]
  join:
    parameters: {n: number}
    steps:
      - {create: Person, set: {name: "Member ${n}.", early: "${n <= 20}"}, as: person}
      - {recur: bill, for: person, every: day, at: "current date/time + hours:1 + minutes:n"}
  leave:
    steps: [{delete: search for Person(early = yes)}]
  nightly:
    cron: 0 0 29 2 *
    steps: [{stop: yes}]
"""
LATER = {"after": timedelta(days=1), "interval": timedelta(minutes=1)}

pytestmark = pytest.mark.parametrize("server", [APP], indirect=True, ids=[""])


def find(page, text):
    page.get_by_label("Find").fill(text)
    press(page, "Filter")
    return page.locator("#waiting tr[id]")


def test_a_list_opens_and_its_items_are_cancelled_singly_or_by_selection(server, page):
    job = server.app.schedule("remind", for_each=("note", tuple(f"note {n}." for n in range(1, 61))), **LATER).job
    runs = list(server.app.runs(job=job))
    page.goto("/scheduler")
    page.get_by_role("link", name="Open", exact=True).click()
    rows = page.locator("#waiting tr[id]")
    expect(rows).to_have_count(50)
    expect(rows.nth(6)).to_contain_text(f"remind {runs[6].run}")
    expect(rows.nth(6)).to_contain_text("note 7.")
    expect(rows.nth(6)).to_contain_text(f"{runs[6].due:%F %T}")
    for place in 2, 6, 40:
        page.get_by_label(f"Select {runs[place].run}", exact=True).check()
    page.locator("#selection").get_by_role("button", name="Cancel…").click()
    expect(page.locator("h1")).to_have_text("Cancel 3 runs?")
    press(page, "Yes, cancel")
    expect(page.get_by_role("heading", name="57 waiting runs")).to_be_visible()
    page.get_by_role("link", name="Later").click()
    expect(rows).to_have_count(7)
    rows.last.get_by_role("button", name="Cancel…").click()
    press(page, "Yes, cancel")
    expect(rows).to_have_count(6)
    left = [(run.run, run.due) for place, run in enumerate(runs) if place not in (2, 6, 40, 59)]
    assert [(run.run, run.due) for run in server.app.runs(state="waiting")] == left


def test_an_item_is_found_by_a_word_or_by_its_id(server, page):
    notes = [f"note {n}." for n in range(60_000)]
    notes[30_000] = notes[59_999] = "Call ÉMILE"
    first = int(server.app.schedule("remind", for_each=("note", tuple(notes)), **LATER).run.removeprefix("run-"))
    page.goto("/scheduler")
    expect(find(page, f"run-{first + 777}")).to_contain_text(["note 777."])
    expect(find(page, "émile").locator(".lead .id")).to_have_text([f"run-{first + 30_000}", f"run-{first + 59_999}"])
    press(page, "Cancel all matches…")
    press(page, "Yes, cancel")
    expect(page.get_by_text("No waiting run matches")).to_be_visible()
    assert len(list(server.app.runs(state="cancelled"))) == 2


def test_an_item_is_found_by_the_name_of_its_thing(server, page):
    server.ended(server.app.schedule("join", for_each=("n", tuple(map(float, range(30))))).job)
    server.app.schedule("greet", for_each=("person", tuple(server.eval("search for Person's unique id"))), **LATER)
    page.goto("/scheduler")
    expect(find(page, "member 27")).to_contain_text(["Member 27."])
    expect(page.locator("#recurring tbody tr")).to_contain_text(["Member 27."])


def test_recurring_work_is_paged_and_filtered_and_outlasts_deleted_things(server, page):
    server.ended(server.app.schedule("join", for_each=("n", tuple(map(float, range(1, 101))))).job)
    server.ended(server.app.schedule("leave").job)
    page.goto("/scheduler")
    rows = page.locator("#recurring tbody tr")
    expect(rows).to_contain_text([f"Member {n}." for n in range(21, 41)])
    page.get_by_role("link", name="More recurring work").click()
    expect(rows).to_contain_text([f"Member {n}." for n in range(41, 91)])
    page.get_by_role("link", name="Later").click()
    expect(rows).to_contain_text([*(f"Member {n}." for n in range(91, 101)), "nightly"])
    page.get_by_label("Workflow").select_option("nightly")
    press(page, "Filter")
    expect(rows).to_have_count(1)
