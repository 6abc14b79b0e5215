"""The editor says what a newcomer must do next."""

import re

import pytest
from support.editor import APP, click, field, make_live

from treadle.editing.drafts.draft import Draft


def test_making_live_names_the_secrets_that_are_not_set(editing, tmp_path):
    (tmp_path / ".env").write_text("CRM_KEY=hush\n")
    tab = editing(APP + "services:\n  crm: {url: 'https://example.com', headers: {A: '${env CRM_KEY}', B: b}}\n")
    tab.set(("services", "crm", "headers", "B"), "c")
    assert "not set" not in tab.go("/editor/live").text
    tab.set(("services", "crm", "headers", "B"), "${env CRM_ID}")
    assert "1 secret is not set: CRM_ID." in tab.go("/editor/live").text and "hush" not in tab.page.source
    tab.make_live()


def test_a_trial_says_why_there_is_no_thing_to_choose(editing):
    tab = editing()
    assert "is not live yet" not in tab.go("/editor/try/finish").text
    with Draft(tab.file.parent).edit("Add a type") as edit:
        edit.set(("types", "Bill"), {"total": "number"})
        edit.set(("workflows", "finish", "parameters", "bills"), "list of Bill")
    assert "Bill is not live yet, so there is none to choose." in tab.go("/editor/try/finish").text


def test_a_file_that_cannot_be_read_is_not_shown_as_an_empty_live_app(editing):
    tab = editing()
    tab.file.write_text(APP + "  oops: [1\n")
    text = tab.go("/editor/workflows").text
    assert re.search(r"app\.yaml:\d+ must be mended in a text editor", text)
    assert "Not live" in text and "No changes" not in text


@pytest.mark.parametrize("server", [APP.replace("${rank}", "${1 / (rank - 1)}")], ids=["failing"], indirect=True)
def test_once_its_step_is_mended_and_live_the_way_leads_back_to_the_failed_run(server, page):
    run = server.app.schedule("plan", {"title": "A"})
    server.ended(run.job)
    page.goto(f"/runs/{run.run}")
    click(page, "Open its step in the editor", "link")
    field(page, "rank").fill("2")
    make_live(page)
    page.get_by_role("link", name=f"Back to {run.run}, to retry it").click()
    page.get_by_role("button", name="Retry", exact=True).wait_for()
