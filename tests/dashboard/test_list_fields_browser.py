"""In Chromium: lists of dates and options are picked, and a refusal names the thing that has a unique value."""

import pytest
from playwright.sync_api import expect
from support.browsing import press
from support.people import create, utc

APP = """
settings: {timezone: America/Los_Angeles}
options:
  Tier: [Gold, Silver, Bronze]
types:
  Member:
    name: text
    email: {type: text, unique: yes}
    days: list of date
    tiers: list of Tier
workflows:
  join:
    parameters:
      name: text
      days: {type: list of date, optional: yes}
      tiers: {type: list of Tier, default: [Gold, Silver]}
    steps:
      - {create: Member, set: {name: "${name}", email: same@example.com, days: "${days}", tiers: "${tiers}"}}
"""

pytestmark = pytest.mark.parametrize("server", [APP], indirect=True, ids=[""])


def field(page, name):
    return page.get_by_label(name).first


def stored(server):
    member = server.eval("search for Member:first item")
    return member["days"], member["tiers"]


def test_lists_of_dates_and_options_are_picked_an_item_at_a_time(server, page):
    page.goto("/workflows/join")
    expect(field(page, "tiers")).to_have_attribute("placeholder", "Gold, Silver")
    assert field(page, "tiers").evaluate("box => [...box.list.options].map(each => each.value)")[2] == "Bronze"
    field(page, "name").fill("Ann")
    box = field(page, "days").locator("..")
    for day in "2030-01-05T00:00", "2030-07-05T09:30":  # the calendar is outside the page, so this does what it would
        box.get_by_role("button", name="Open the calendar").click()
        box.locator("[type^=date]").evaluate(
            "(it, day) => { it.value = day; it.dispatchEvent(new Event('change')); }", day
        )
        page.keyboard.press("Escape")
    for tier in "Bronze", "Silver", "Platinum":
        field(page, "tiers").fill(tier)
        field(page, "tiers").press("Enter")
    press(page, "Run")
    expect(page.get_by_role("alert")).to_contain_text("Platinum")
    expect(page.locator(".items span")).to_have_text(["2030-01-05", "2030-07-05 09:30", "Bronze", "Silver", "Platinum"])
    press(page, "Remove Platinum")
    press(page, "Run")
    expect(page.locator("h1")).to_have_text("join done")
    assert stored(server) == (["2030-01-05T08:00:00.000Z", "2030-07-05T16:30:00.000Z"], ["Bronze", "Silver"])


@pytest.mark.parametrize("javascript", [False])
def test_without_a_script_such_a_list_has_an_item_on_each_line(server, page):
    server.app.load()
    member = create(server.app, "Member", days=(utc("2030-01-05 08:00"),), tiers=("Gold", "Bronze"))
    page.goto(f"/thing?type=Member&id={member}")
    expect(field(page, "tiers")).to_have_value("Gold\nBronze")
    expect(field(page, "days")).to_have_value("2030-01-05")
    field(page, "tiers").fill("")
    field(page, "days").fill("2030-01-05\n\nJul 5, 2030 9:30 am")
    press(page, "Save")
    expect(page.get_by_text("Saved.")).to_be_visible()
    assert stored(server) == (["2030-01-05T08:00:00.000Z", "2030-07-05T16:30:00.000Z"], [])


def test_a_taken_value_is_refused_with_the_name_of_the_thing_that_has_it(server, page):
    job = server.ended(server.app.schedule("join", for_each=("name", ("<b>Ann</b>", "Bob"))).job).job
    page.goto(f"/jobs/{job}")
    expect(page.locator("li[id^=cause-]")).to_contain_text("is unique, and <b>Ann</b> already has")
    expect(page.locator("#summary")).to_contain_text("Failed since")
    expect(page.locator("#summary")).not_to_contain_text("Ended")
    page.goto("/thing?type=Member")
    field(page, "email").fill("same@example.com")
    press(page, "Save")
    page.get_by_role("alert").get_by_role("link", name="<b>Ann</b>").click()
    expect(page.locator("h1")).to_have_text("<b>Ann</b>")
