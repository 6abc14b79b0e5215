"""No label, tag or id is cut off, however long the names or narrow the screen."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import CUT_OFF, press
from support.dashboard import SHOP

LONG = "send_the_reminder_to_everyone_who_has_not_yet_paid_the_invoice_of_the_month_before_last"
WORDY = SHOP.replace("remind:", f"{LONG}:")


@pytest.mark.parametrize("server", [WORDY], ids=["wordy"], indirect=True)
def test_nothing_is_cut_off_on_any_page(server, page):
    def look():
        for width in 1280, 360:
            page.set_viewport_size({"width": width, "height": 740})
            cut.extend(f"{width} {each}" for each in page.evaluate(CUT_OFF))

    cut = []
    server.ended(server.app.schedule("create_tasks", {"total": 2.0}).job)
    nameless, _ = server.app.data.write("Task", lambda writer: writer.create({}))
    failed = server.ended(server.app.schedule("finish_all").job).job
    server.ended(server.app.schedule(LONG, {"note": "Now"}).job)
    later = [server.app.schedule(LONG, {"note": note}, after=timedelta(1)) for note in ("One", "Two")][-1]
    server.load(WORDY.replace("Remember:", "Mind:"))
    paths = (
        f"/ /jobs /jobs/{failed} /jobs/{later.job} /runs/{later.run} /runs/{next(server.app.runs(state='failed')).run} "
        f"/logs /workflows /workflows/{LONG} /workload /data/Task /thing?type=Task&id={nameless} /import/Task /outbox "
        "/nowhere /scheduler"
    )
    for path in paths.split():
        page.goto(path)
        page.evaluate("for (const each of document.querySelectorAll('main details:not(.menu)')) each.open = true")
        look()
    expect(page.locator("tbody .tag", has_text="outdated")).to_have_count(2)
    page.get_by_label("Select all on this page").check()
    expect(page.get_by_text("2 selected")).to_be_visible()
    for path, button in ("/scheduler", "Upgrade all…"), (f"/jobs/{later.job}", "Cancel…"):
        page.goto(path)
        with page.expect_navigation():
            press(page, button)
        look()
    page.goto(f"/workflows/{LONG}")
    for how in "expression", "each", "value":
        page.get_by_label("How it is given").select_option(how)
        look()
    page.get_by_label("note").fill("x")
    with page.expect_navigation():
        press(page, "Simulate")
    look()
    assert cut == []
