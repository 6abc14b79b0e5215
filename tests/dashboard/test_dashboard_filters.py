"""Filters, sorting and the logs' search go by what a page shows, and agree on both databases."""

from datetime import timedelta

import pytest
from support.people import PEOPLE, create, populate, utc

from treadle.store.queries import paging
from treadle.web.dashboard.pages import data

EVERYONE = ["Zoë", "de la Cruz", "Émile", "Ann Smith", "Unit 10", "Unit 9", "Straße"]


@pytest.fixture
def people(shop):
    h = shop(PEOPLE)
    h.ids = populate(h.app)
    h.names = lambda page: [next(name for name, thing in h.ids.items() if thing == box) for box in page.boxes]
    return h


def all_but(*names):
    return [name for name in EVERYONE if name not in names]


def test_a_filter_matches_what_the_table_shows_and_so_do_its_count_and_its_bulk_delete(people):
    h = people
    for field, test, value, expected in [
        ("company", "=", "Acme", ["Zoë"]),
        ("company", "=", " acme ", ["Zoë"]),
        ("company", "is not", "Acme", all_but("Zoë")),
        ("company", "contains", "ACME", ["Zoë", "Ann Smith"]),
        ("company", "doesn't contain", "ebene", all_but("Émile")),
        ("company", "=", "Twin", ["Unit 10", "Unit 9"]),
        ("company", "=", h.ids["York"], ["Unit 9"]),
        ("company", "=", f"Twin #{h.ids['Leeds']}", ["Unit 10"]),
        ("company", "<", "f", ["Zoë", "Émile", "Ann Smith"]),
        ("company", "=", "", ["Straße"]),
        ("company", "is not empty", "ignored", all_but("Straße")),
        ("unique id", "=", f"…{h.ids['Zoë'][-8:]}", ["Zoë"]),
        ("unique id", "is not", f"…{h.ids['Zoë'][-8:]}", all_but("Zoë")),
        ("boss", "contains", "zoe", all_but("Zoë")),
        ("clients", "contains", "acme", ["de la Cruz", "Ann Smith"]),
        ("clients", "=", "Acme", ["de la Cruz"]),
        ("clients", "is not", "Acme", all_but("de la Cruz")),
        ("clients", "is empty", "", all_but("de la Cruz", "Ann Smith")),
        ("tags", "contains", "vip", ["Zoë", "Émile"]),
        ("tags", "=", "vip", ["Zoë"]),
        ("name", "contains", "smith", ["Ann Smith"]),
        ("name", "contains", "emile", ["Émile"]),
        ("name", "contains", "ZOË", ["Zoë"]),
        ("name", "contains", "strasse", ["Straße"]),
        ("name", "contains", ".*", []),
        ("name", "contains", "[%\\^", []),
        ("name", "contains", "x" * 5000, []),
        ("name", "=", "de la  cruz", ["de la Cruz"]),
        ("name", ">=", "unit 10", ["Zoë", "Unit 10"]),
        ("tier", "=", "gold", ["Zoë"]),
        ("tier", "contains", "L", ["Zoë", "de la Cruz"]),
        ("tier", "is not", "Gold", all_but("Zoë")),
        ("active", "=", "no", ["de la Cruz"]),
        ("active", "is empty", "", all_but("de la Cruz", "Ann Smith")),
        ("score", "=", "0.3", ["Zoë", "Unit 10"]),
        ("score", "=", "2", ["Unit 9"]),
        ("score", ">", "0.3", ["Unit 9"]),
        ("born", "=", "1970-05-26", ["Zoë", "Émile"]),
        ("born", "is not", "May 26, 1970", all_but("Zoë", "Émile")),
        ("born", "<", "1970-05-26", []),
        ("born", "<=", "1970-05-26", ["Zoë", "Émile"]),
        ("born", ">", "1970-05-26", ["Ann Smith", "Unit 9", "Straße"]),
        ("born", ">=", "1970-05-27", ["Ann Smith", "Unit 9", "Straße"]),
        ("born", "=", "1970-05-26 23:59:59", ["Émile"]),
        ("born", "=", "2027-10-31 01:30", ["Unit 9", "Straße"]),
        ("born", "=", "2027-10-31 01:30+00:00", ["Unit 9"]),
        ("born", "<=", "9999-12-31", all_but("de la Cruz", "Unit 10")),
        ("visits", "contains", "2027-07-02", ["Unit 10"]),
        ("Created Date", "=", "today", EVERYONE),
        ("Created Date", ">", "yesterday", EVERYONE),
        ("Created Date", "is not", "Today", []),
    ]:
        page = h.open("/data/Person", field=field, test=test, value=value, order="up", count="yes")
        assert h.names(page) == expected and f"Person {len(expected)} matching" in page.text, (field, test, value)
        asked = page.press("On all matches…", {"action": "delete"}).text
        assert (f"Delete {len(expected)} thing" if expected else "nothing to do") in asked, (field, test, value)


def test_the_creator_and_a_thing_without_a_name_go_by_what_they_are_shown_as(people):
    h = people
    ann, bare = create(h.app, "User", name="Ann", email="ann@example.com"), create(h.app, "Company")
    h.run("hire", None, {"user": ann}, company=bare)
    shown = f"Company …{bare[-6:]}"
    for field, value in [("Created By", "ann"), ("Created By", "ann@example.com"), ("company", shown)]:
        [row] = h.open("/data/Person", field=[field, "Created By"], test=["=", "is not empty"], value=value).rows
        assert all(word in row["text"] for word in ("Recruit", "Ann", shown))


def test_sorting_goes_by_name_and_pages_through_everything_once(people, monkeypatch):
    monkeypatch.setattr(data, "PAGE", 2)
    for field, expected in {
        "name": ["Ann Smith", "de la Cruz", "Émile", "Straße", "Unit 9", "Unit 10", "Zoë"],
        "company": ["Straße", "Zoë", "Ann Smith", "Émile", "Unit 10", "Unit 9", "de la Cruz"],
        "tier": ["Ann Smith", "Unit 10", "Unit 9", "Straße", "Émile", "Zoë", "de la Cruz"],
        "clients": [*all_but("Ann Smith", "de la Cruz"), "Ann Smith", "de la Cruz"],
        "active": [*all_but("Ann Smith", "de la Cruz"), "de la Cruz", "Ann Smith"],
    }.items():
        for order, wanted in ("up", expected), ("down", expected[::-1]):
            pages = [people.open("/data/Person", sort=field, order=order)]
            while "Next" in pages[-1].text:
                pages.append(pages[-1].follow("Next"))
            assert [name for page in pages for name in people.names(page)] == wanted, (field, order)


def test_the_logs_find_what_the_arguments_show(people):
    h, ids = people, people.ids
    crowd = [create(h.app, "Person", name=f"Guest {letter}") for letter in "abcdefghijklmnopqrst"]
    h.run("note", person=ids["Émile"])
    h.run("note", people=crowd)
    h.run("note", words=[f"word{number}" for number in range(600)] + ['"Ärger"'])
    h.run("note", day="2027-07-01T23:30:00Z", urgent=True, people=[ids["Zoë"]])
    h.run("note", person=ids["Straße"])
    h.app.data.write("Person", lambda writer: writer.delete(ids["Straße"]))
    h.schedule("note", ("person", [ids["Unit 9"], ids["Ann Smith"]]), {"after": timedelta(1)})
    for text, expected in {
        "emile": ["run-1"],
        ids["Émile"]: ["run-1"],
        "guest T": ["run-2"],
        crowd[-1]: ["run-2"],
        "WORD599": ["run-3"],
        '"arger"': ["run-3"],
        "2027-07-02 00:30": ["run-4"],
        "urgent yes": ["run-4"],
        "Zoë": ["run-4"],
        "deleted Person": ["run-5"],
        "smith": ["run-6"],
        "nobody": [],
    }.items():
        page = h.open("/logs", text=text)
        assert [link["href"].rpartition("/")[2] for link in page.links if "/runs/" in link["href"]] == expected, text


def test_a_search_of_long_lists_stops_early_and_goes_on(people, monkeypatch):
    monkeypatch.setattr(paging, "WINDOW", 7)
    for first in "needle", "hay", "hay":
        people.run("note", words=[first, *map(str, range(40))])
    page = people.open("/logs", text="needle")
    assert not page.rows and "Looked through 2 runs" in page.text
    assert len(page.follow("Look further").rows) == 1


def test_a_loop_over_a_long_list_is_found_for_as_long_as_it_has_the_item(shop, monkeypatch):
    monkeypatch.setattr(paging, "WINDOW", 7)
    h = shop("""
        workflows:
          eat:
            max_loops: 10
            parameters: {words: list of text}
            steps:
              - schedule: eat
                with: {words: "${words:items from# 401}"}
                only_when: words:count > 400
        """)
    h.run("eat", words=[f"<{number}>" for number in range(2000)])
    assert [len(h.open("/logs", text=f"<{number}>").rows) for number in (0, 399, 400, 1999, 2000)] == [1, 1, 2, 5, 0]


def test_the_logs_and_the_scheduler_take_whole_days_in_the_zone(people):
    for due in "2030-06-30 22:59:59", "2030-06-30 23:00", "2030-07-01 22:59:59.999", "2030-07-01 23:00":
        people.schedule("note", None, {"at": utc(due)})
    rows = people.open("/logs", since="2030-07-01", until="2030-07-01").rows
    assert len(rows) == 2 and "2030-07-01 23:59:59" in rows[0]["text"] and "2030-07-01 00:00:00" in rows[1]["text"]
    [row] = people.open("/scheduler", after="2030-07-01").rows
    assert "2030-07-02 00:00:00" in row["text"]
    assert "This is before From" in people.open("/logs", since="tomorrow", until="today").text


def test_the_picker_goes_through_the_things_a_window_at_a_time(people, monkeypatch):
    monkeypatch.setattr(paging, "WINDOW", 3)

    def replies(text):
        found = [people.client.get("/ops/names/Person", params={"text": text}).json()]
        while found[-1]["next"]:
            found.append(people.client.get(found[-1]["next"]).json())
        return [[thing["name"] for thing in reply["things"]] for reply in found]

    assert replies("zo") == [[], [], ["Zoë"]]
    assert replies("Zoë")[0] == replies(people.ids["Zoë"])[0] == ["Zoë"]
    assert replies("smith ann") == [[], ["Ann Smith"], []]
