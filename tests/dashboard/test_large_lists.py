"""Lists that a page reads only a part of go on to their end, and the Overview has what no job stands for."""

from datetime import timedelta

import pytest

from treadle.engine.lifecycle.recurring import put_off

APP = """
types: {Plan: {n: number}}
workflows:
  remind: {parameters: {note: text}, steps: [{stop: yes}]}
  renew: {parameters: {plan: Plan}, steps: [{stop: yes}]}
  nightly: {cron: 0 0 * * *, steps: [{stop: yes}]}
  subscribe:
    parameters: {n: number}
    steps:
      - {create: Plan, set: {n: "${n}"}, as: plan}
      - {recur: renew, for: plan, every: day}
  leave: {steps: [{delete: search for Plan(n < 25)}]}
"""
LATER = {"after": timedelta(days=1)}


def pages(page):
    yield page
    while link := next((link for link in page.links if link.get("rel") == "next"), None):
        yield (page := page.follow(link["text"]))


@pytest.mark.parametrize(("bound", "size"), [("MOST_RUNS", 7), ("MOST_ROWS", 2)])
def test_a_search_of_waiting_runs_goes_on_where_it_stopped(shop, monkeypatch, bound, size):
    monkeypatch.setattr(f"treadle.app.dashboard.scheduler.{bound}", size)
    h = shop(APP)
    for _ in range(3):
        h.schedule("remind", ("note", ["pin", "hay", "hay"] * 7), LATER)
        h.schedule("remind", None, LATER, note="pin")
    found = list(pages(h.open("/scheduler", text="pin")))
    wanted = [run.run for run in h.runs() if h.app.run(run.run).arguments["note"] == "pin"]
    assert [row["id"].replace("row", "run") for page in found for row in page.rows] == wanted
    assert "Look further" in found[0].text


def test_recurrences_with_one_time_are_each_listed_once(shop, monkeypatch):
    monkeypatch.setattr("treadle.app.dashboard.scheduler.MOST_RECURRENCES", 10)
    h = shop(APP)
    h.run("subscribe", ("n", range(60)))
    h.run("leave")
    found = pages(h.open("/scheduler", show="recurring", workflow="renew"))
    things = [link["href"] for page in found for link in page.links if "/thing" in link["href"]]
    assert len(things) == len(set(things)) == 35


def test_a_tick_that_the_database_refuses_needs_you(shop):
    h = shop(APP)
    with h.app.database.write(load=False) as unit:
        put_off(unit.tx, unit.tx.schedules.find("nightly", ""), "The disk is full.")
    page = h.open("/")
    assert "Needs you nightly" in page.text and "The disk is full." in page.follow("Review").text


def test_a_bad_date_keeps_the_schedulers_filter(shop):
    page = shop(APP).open("/scheduler", after="soon", text="pin")
    assert "Due after:" in page.text and 'value="pin"' in page.source
