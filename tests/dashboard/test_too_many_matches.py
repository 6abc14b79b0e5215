"""A command on more matches than one request takes is refused."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import press
from support.dashboard import SHOP

from treadle.app.dashboard.scheduler import MOST_MATCHES


@pytest.mark.parametrize("setting", ["direct"])
def test_an_upgrade_of_too_many_matches_points_to_their_job(server, page):
    job = server.app.schedule("remind", for_each=("note", ["a"] * (MOST_MATCHES + 1)), after=timedelta(1)).job
    server.load(SHOP.replace("Remember:", "Mind:"))
    page.goto("/scheduler?workflow=remind")
    press(page, "Upgrade all matches…")
    expect(page.locator("main")).to_contain_text(f"do this to whole jobs on their pages, such as {job}")
    page.goto(f"/jobs/{job}")
    press(page, "Upgrade")
    expect(page.get_by_text(f"Upgraded {MOST_MATCHES + 1:,} runs.")).to_be_visible()
