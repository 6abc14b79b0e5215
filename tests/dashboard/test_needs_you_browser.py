"""In Chromium: whatever waits for a person is listed, and a group's buttons act on what it showed."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import press
from support.processes import wait_until

APP = """
settings: {allow_hosts: [127.0.0.1]}
types:
  Person: {email: {type: text, unique: yes}}
workflows:
  add:
    parameters: {email: text}
    steps: [{create: Person, set: {email: "${email}"}}]
  greet:
    parameters: {name: text}
    steps:
      - {create: Person, set: {email: "${name}"}, only_when: name contains "@"}
      - {fail: "Refused with code ${name}", only_when: name contains "4"}
      - fail: ${name} has no email
  charge:
    parameters: {address: text, n: number}
    steps: [{http: {url: "${address}/${n}"}}]
  costly:
    budget: 3
    parameters: {n: number}
    steps: [{create: Person}]
  later:
    steps: [{stop: yes}]
  spend:
    steps:
      - {schedule: later, after: 1d}
      - {schedule: costly, for_each: "[1, 2, 3, 4, 5]", with: {n: "${this}"}}
  plan:
    steps:
      - {schedule: later, after: 1d}
      - {schedule: add, for_each: '["a", "b"]', after: 1d, with: {email: "${this}"}}
"""
EMAILS = ("a@example.com", "b@example.com", "c@example.com")
NAMES = ("Ann", "Bob", "Cy", "Dee")
LATER = timedelta(days=1)

pytestmark = pytest.mark.parametrize("server", [APP], indirect=True, ids=[""])


def test_failures_are_grouped_and_give_up_cancels_one_group(server, page):
    server.ended(server.app.schedule("add", for_each=("email", EMAILS)).job)
    job = server.app.schedule("greet", for_each=("name", (*NAMES, *EMAILS, "402", "402", "404"))).job
    server.ended(job)
    expect(page.locator(f"#needs-{job}")).to_contain_text(
        "4 runs failed greet For example: Step 3 (fail): Ann has no email"
    )
    expect(page.locator(f"#needs-{job}")).to_contain_text("And 1 run with 1 other cause.")
    page.get_by_role("link", name="Review").click()
    groups = page.locator("#causes li")
    expect(groups.locator(".state")).to_have_text(
        [f"{count} failed" for count in ("4 runs", "3 runs", "2 runs", "1 run")]
    )
    expect(groups.first.locator(".text")).to_contain_text([f"{name} has no email" for name in NAMES])
    groups.filter(has_text="code 402").get_by_role("button", name="Give up…").click()
    expect(page.locator("h1")).to_have_text("Cancel 2 runs?")
    press(page, "Yes, cancel")
    expect(groups).to_have_count(3)
    assert [run.error for run in server.app.runs(state="cancelled")] == ["Step 2 (fail): Refused with code 402"] * 2


def test_replies_are_grouped_by_their_status_and_not_by_their_request_id(server, page, web):
    ids = iter(["req_8Kq2LmZx41", "req_Zt5Vb0Qw93", "req_Hn7Yc3Rd28", "req_Pa1Ue6Js50"])

    def refuse(request):
        return 404 if request.path.endswith("4") else 402, {"message": "Refused.", "request_id": next(ids)}

    web.answer = refuse
    job = server.app.schedule("charge", {"address": web.url}, for_each=("n", (1.0, 2.0, 3.0, 4.0))).job
    server.ended(job)
    page.goto(f"/jobs/{job}")
    groups = page.locator("#causes li")
    expect(groups.locator(".state")).to_have_text(["3 runs failed", "1 run failed"])
    expect(groups.first.locator(".text")).to_contain_text(["req_"] * 3)


@pytest.mark.parametrize("javascript", [False])
def test_a_button_leaves_runs_that_failed_after_the_page_was_shown(server, page):
    job = server.ended(server.app.schedule("greet", for_each=("name", NAMES)).job).job
    page.goto(f"/jobs/{job}")
    first = next(server.app.runs(job=job)).run
    server.app.retry([first])
    server.ended(job)
    press(page, "Give up…")
    press(page, "Yes, cancel")
    expect(page.get_by_text("Cancelled 3 runs.")).to_be_visible()
    assert [run.run for run in server.app.runs(state="failed")] == [first]


def test_every_cause_and_every_run_of_one_can_be_reached(server, page):
    names = (*(f"p{'x' * n}" for n in range(60)), *map(str, range(400, 412)))
    job = server.ended(server.app.schedule("greet", for_each=("name", names)).job).job
    page.goto(f"/jobs/{job}")
    page.get_by_role("link", name="More causes").click()
    expect(page.locator("#causes li")).to_contain_text(["code 409", "code 410", "code 411"])
    page.get_by_role("link", name="First page").click()
    page.get_by_role("link", name="See all 60 runs").click()
    page.get_by_role("link", name="Later").click()
    expect(page.locator("tbody tr")).to_have_count(10)
    press(page, "Skip the step")
    expect(page.get_by_text("None of these runs is still failed or held")).to_be_visible()
    assert server.ended(job).runs["failed"] == 12


def test_a_list_that_is_held_by_its_budget_needs_you(server, page):
    job = server.app.schedule("spend").job
    expect(page.locator(f"#needs-{job}")).to_contain_text("It has used its budget of 3")
    assert server.app.job(job).state == "active"  # its other run still waits
    page.goto("/jobs?show=troubled")
    expect(page.locator("tbody")).to_contain_text("It has used its budget of 3")
    page.locator(f"#{job}").get_by_role("link").first.click()
    press(page, "Retry this job")
    expect(page.locator("#children")).to_contain_text("5 of 5")
    page.goto("/jobs?show=troubled")
    expect(page.get_by_text("No such jobs")).to_be_visible()


def test_paused_jobs_are_listed_however_they_were_paused(server, page):
    app = server.app

    def expect_listed(*jobs, parent=None):
        page.goto("/jobs?show=paused" + (f"&parent={parent}" if parent else ""))
        expect(page.locator("tbody .lead .id")).to_have_text(jobs)

    single = app.schedule("later", after=LATER).job
    whole, partly = app.schedule("plan").job, app.schedule("plan").job
    wait_until(lambda: app.jobs(parent=whole) and app.jobs(parent=partly))
    [through], [child] = app.jobs(parent=whole), app.jobs(parent=partly)
    app.pause([single, whole, child.job])
    newer = [app.schedule("later", after=LATER).job for _ in range(20)]
    page.goto("/")
    expect(page.locator("#paused-jobs .lead .id")).to_have_text([child.job, whole, single])
    expect_listed(child.job, whole, single)
    expect_listed(through.job, parent=whole)
    app.pause(None)
    expect_listed(*newer[::-1], partly, whole, single)
