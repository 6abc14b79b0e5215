"""Things by name and dates in the app's zone, in a browser."""

import pytest
from playwright.sync_api import expect
from support.browsing import press
from support.people import PEOPLE, create, populate, utc

pytestmark = pytest.mark.parametrize("server", [PEOPLE], ids=["people"], indirect=True)


@pytest.fixture
def ids(server):
    return populate(server.app)


def person(server, name):
    return server.eval(f'search for Person(name = "{name}"):first item')


def field(page, name):
    return page.get_by_label(name).first


def pick(page, name, typed, offered):
    field(page, name).fill(typed)
    page.get_by_role("option", name=offered).click()


def choose_in_calendar(page, name, value):
    """The calendar itself is outside the page, so this opens it and then does what it would."""
    box = field(page, name).locator("..")
    box.get_by_role("button", name="Open the calendar").click()
    calendar = box.locator("[type^=date]")
    opened_at = calendar.input_value()
    calendar.evaluate("(input, value) => { input.value = value; input.dispatchEvent(new Event('change')); }", value)
    page.keyboard.press("Escape")
    return opened_at


def expect_names(page, *names):
    expect(page.locator("tbody td:nth-child(3)")).to_have_text(list(names))


def test_a_job_is_simulated_started_and_found_by_names(server, page, ids):
    ann = create(server.app, "User", name="Ann Lee", email="ann@example.com")
    page.goto("/workflows/hire")
    expect(field(page, "starts")).to_have_attribute("placeholder", "2027-06-01 09:00")
    company = page.get_by_role("combobox", name="company Company", exact=True)
    company.fill("twi")
    expect(page.get_by_role("listbox").get_by_role("option")).to_contain_text(["Twin city York", "Twin city Leeds"])
    for key in "ArrowDown", "ArrowDown", "Enter":
        company.press(key)
    expect(company).to_have_value("Twin")
    pick(page, "clients", "ebe", "ébène")
    pick(page, "clients", "twin", "York")
    field(page, "clients").fill(ids["Acme"])
    page.get_by_text("Schedule for later").click()
    pick(page, "As user", "ann@", "Ann Lee")
    press(page, "Simulate")
    expect(page.locator(".rows")).to_contain_text("company Twin clients [ébène, Twin, Acme]")
    expect(page.locator(".rows")).to_contain_text("Created By Ann Lee")
    page.go_back()
    expect(page.get_by_role("button", name="Remove ébène")).to_be_visible()
    press(page, "Run")
    expect(page.locator("h1")).to_have_text("hire done")
    expect(page.get_by_role("link", name="Ann Lee")).to_be_visible()
    made = person(server, "Recruit")
    assert (made["company"], made["Created By"], made["born"]) == (ids["Leeds"], ann, "2027-06-01T08:00:00.000Z")
    assert made["clients"] == [ids["ébène"], ids["York"], ids["Acme"]]
    page.goto("/logs")
    page.get_by_label("Text or id").fill("EBENE")
    page.get_by_label("From").fill("today")
    page.get_by_label("Until").fill("today")
    press(page, "Search")
    page.locator("tbody a").first.click()
    expect(page.get_by_role("link", name="ébène").first).to_be_visible()


@pytest.mark.parametrize("javascript", [False])
def test_without_a_script_a_name_is_typed_and_an_ambiguous_one_is_asked_about(server, page, ids):
    page.goto(f"/thing?type=Person&id={ids['de la Cruz']}")
    expect(field(page, "clients")).to_have_value("Zenith\nAcme")
    field(page, "company").fill("Twin")
    field(page, "clients").fill("Acme\nEBENE\nAcme Lt")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("More than one Company is called Twin")
    assert person(server, "de la Cruz")["company"] == ids["Zenith"]
    page.get_by_role("radio", name="Leeds").check()
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("No Company has the name or id Acme Lt")
    page.get_by_role("radio", name="Acme Ltd").check()
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    saved = person(server, "de la Cruz")
    assert (saved["company"], saved["clients"]) == (ids["Leeds"], [ids["Acme"], ids["ébène"], ids["Acme Ltd"]])


def test_an_edit_takes_the_zone_and_leaves_all_else_as_it_was(server, page, ids):
    fields = {
        "company": ids["York"],
        "clients": (ids["York"], ids["Leeds"], create(server.app, "Company", name=" two\r\nlines "), ids["Acme"]),
        "born": utc("2027-10-31 01:30:15.250"),
        "visits": (utc("2027-10-31 00:30"), utc("1800-01-01 00:00:00.001")),
        "score": 0.1 + 0.2,
        "notes": "\nfirst\r\nsecond\r" + "long " * 5000,
    }
    page.goto(f"/thing?type=Person&id={create(server.app, 'Person', name='Exact', **fields)}")
    before = person(server, "Exact")
    expect(field(page, "born")).to_have_value("2027-10-31 01:30:15.250+00:00")
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert person(server, "Exact") == before
    pick(page, "company", "Twin", "Leeds")
    press(page, "Remove Acme")
    field(page, "visits").fill("2027-07-01")
    with page.expect_navigation():
        press(page, "Save")
    after = person(server, "Exact")
    assert after == before | {
        "company": ids["Leeds"],
        "clients": before["clients"][:3],
        "visits": [*before["visits"], "2027-06-30T23:00:00.000Z"],
        "Modified Date": after["Modified Date"],
    }
    page.goto(f"/thing?type=Person&id={ids['Zoë']}")
    expect(field(page, "born")).to_have_value("1970-05-26")
    assert choose_in_calendar(page, "born", "1970-05-28T00:00") == "1970-05-26T00:00"
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert person(server, "Zoë")["born"] == "1970-05-27T23:00:00.000Z"


def test_a_table_is_sorted_filtered_and_deleted_from_by_name(server, page, ids):
    page.goto("/data/Person")
    page.get_by_role("link", name="name", exact=True).click()
    expect_names(page, "Ann Smith", "de la Cruz", "Émile", "Straße", "Unit 9", "Unit 10", "Zoë")
    page.get_by_role("link", name="company", exact=True).click()
    expect(page.locator("tbody td:nth-child(4)")).to_have_text(
        ["", "Acme", "Acme Ltd", "ébène", "Twin", "Twin", "Zenith"]
    )
    page.goto("/data/Person?sort=name&order=up&field=Created+Date&test==&value=today")
    expect(page.locator("tbody tr")).to_have_count(7)
    field(page, "Field").select_option("company")
    pick(page, "Value", "tw", "York")
    press(page, "Filter")
    expect_names(page, "Unit 9")
    field(page, "Field").select_option("name")
    field(page, "Test").select_option("contains")
    field(page, "Value").fill("smith")
    press(page, "Filter")
    expect_names(page, "Ann Smith")
    field(page, "Field").select_option("born")
    choose_in_calendar(page, "Value", "1970-05-26")
    press(page, "Filter")
    expect_names(page, "Émile", "Zoë")
    page.goto("/data/Person?field=company&test=is+not&value=Acme")
    page.get_by_label("Bulk action").select_option("delete")
    press(page, "On all matches…")
    press(page, "Delete 6 things")
    expect_names(page, "Zoë")


def test_a_bad_date_or_number_keeps_the_page_and_is_explained_beside_its_field(server, page, ids):
    for path, name, message in [
        ("/logs?text=kept&until=soonish", "Until", "is not a date"),
        ("/scheduler?workflow=hire&after=soonish", "Due after", "is not a date"),
        ("/data/Person?field=born&test=<&value=soonish", "Value", "is not a date"),
        ("/data/Person?field=score&test=<&value=soonish", "Value", "is not a number"),
    ]:
        page.goto(path)
        expect(field(page, name)).to_have_value("soonish")
        described_by = field(page, name).get_attribute("aria-describedby")
        expect(page.locator(f"#{described_by}")).to_contain_text(f"soonish {message}")
        expect(page.get_by_role("button", name="matches")).to_have_count(0)
