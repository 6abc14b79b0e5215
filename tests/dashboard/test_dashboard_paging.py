"""Going from page to page gives everything once and in order, also where a window ends a page early."""

from datetime import timedelta
from itertools import product

import pytest
from support.dashboard import SHOP

from treadle.app import things
from treadle.expression.model import Search, Test
from treadle.store.queries import listings as listing
from treadle.store.queries import paging
from treadle.store.queries.browsing import Browser
from treadle.store.queries.listings import Listings, RunFilter
from treadle.store.records import run_name
from treadle.values.dates import to_millis
from treadle.values.types import CREATED, ID


@pytest.fixture(autouse=True)
def small_window(monkeypatch):
    monkeypatch.setattr(paging, "WINDOW", 7)


def walk(read, *before):
    items, after = [], None
    while True:
        page = read(*before, 3, after)
        assert len(page.items) <= 3
        items += page.items
        if (after := page.next) is None:
            return items


def test_things(start):
    h = start(SHOP)
    with h.app.database.write(load=True) as unit:
        writer = things.Writer(unit, "Task")
        for n in range(30):
            writer.create(
                {
                    "name": [None, "b", "a", "é"][n % 4],
                    "rank": [2.0, None, 1.0][n % 3],
                    "done": n % 2 == 0,
                    "tags": ("x",) if n % 11 == 0 else (),
                }
            )
    filters = [(), (("rank", Test.EQUAL, 1.0),), (("tags", Test.CONTAINS, "x"),), (("name", Test.NOT_EQUAL, "a"),)]
    with h.app.database.read() as unit:
        for field, descending, rows in product([CREATED, "rank", "name", "done"], [False, True], filters):
            constraints, values = tuple(row[:2] for row in rows), [row[2] for row in rows]
            wanted = unit.tx.things("Task").search(Search("Task", constraints, ((field, False),), descending), values)
            browser = Browser(unit.tx, Search("Task", constraints, ((field, descending),)), values)
            assert tuple(thing[ID] for thing in walk(browser.page)) == wanted != (), (field, descending, rows)


def test_runs_and_jobs(start):
    h = start(SHOP)
    for n in range(12):
        h.run("create_tasks", total=n % 3 + 1)
        h.schedule(
            "remind" if n % 5 else "runaway", None, {"after": timedelta(n % 4 + 1)}, **{"note": "x"} if n % 5 else {}
        )
    with h.app.database.read() as unit:
        listings = Listings(unit.tx)
        for workflow, state in product([None, "runaway", "create_tasks"], [None, "waiting", "done"]):
            wanted = [run.run for run in h.runs(state) if workflow in (None, run.workflow)]
            found = walk(listings.runs, RunFilter(workflow=workflow, state=state), None)
            assert [run_name(run.id) for run in found] == wanted[::-1]
        for workflow in None, "runaway":
            waiting = sorted(
                (run for run in h.runs("waiting") if workflow in (None, run.workflow)), key=lambda r: r.due
            )
            assert [run_name(run.id) for run in walk(listings.waiting, None, workflow)] == [run.run for run in waiting]
        assert walk(lambda *page: listings.jobs(*page, workflow="runaway")) == [22, 12, 2]
        # More than a window of newer runs wait, and an old job's own still come on its first page.
        assert [len(listings.runs(RunFilter(), unit.job(job), 3).items) for job in (1, 2)] == [1, 1]


@pytest.mark.parametrize("most_lists", [2, 1000])
def test_the_later_parts_of_lists(start, monkeypatch, most_lists):
    monkeypatch.setattr(listing, "MOST_LISTS", most_lists)
    h = start(SHOP)
    for n in range(20):  # some lists end before the time, some begin after it, and the others go across it
        when = {"after": timedelta(9 if n % 7 == 0 else 1), "interval": timedelta(2 if n % 3 else 0)}
        h.schedule("remind", ("note", ["a", "b", "c"]), when)
    since = min(run.due for run in h.runs("waiting")) + timedelta(1)
    with h.app.database.read() as unit:
        rows = walk(Listings(unit.tx).waiting, to_millis(since), None)
    found = [run_name(number) for row in rows for number in range(row.id, row.last + 1)]
    assert sorted(found) == sorted(run.run for run in h.runs("waiting") if run.due > since) != []


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_page_that_stops_early_says_so_and_offers_the_rest(shop):
    h = shop()
    h.run("remind", note="needle")
    h.run("create_tasks", total=10)
    page = h.open("/logs", text="needle")
    assert "No run matches so far" in page.text and "Looked through 7 runs" in page.text
    assert len(page.follow("Look further").rows) == 1
    page = h.open("/data/Task", sort="name")
    assert "Only the newest 7 are sorted" in page.text and len(page.rows) == 7
    assert len(page.follow("Sort all of them").rows) == 10
