"""A waiting run's page: its timeline, and the form that sends its signal."""

from datetime import timedelta

import pytest
from playwright.sync_api import expect
from support.browsing import press
from support.processes import wait_until
from support.progress import only

from treadle.app.dashboard import timeline

APP = """
settings: {timezone: Europe/Paris}
types:
  Person: {name: text}
workflows:
  expense:
    parameters: {n: {type: text, default: "7"}}
    steps:
      - use: reserve
        undo: {schedule: release}
      - schedule: release
        detach: yes
      - wait:
          signal: approved-${n}
          timeout: 3d
          returns: {approved: yes/no, amount: number, by: Person, pay_on: date, note: text}
        as: answer
      - fail: Nobody answered.
        only_when: answer's timed_out
      - wait: {signal: "paid-${n}"}
      - return: {amount: "${answer's amount}", by: "${answer's by's name}", pay_on: "${answer's pay_on}"}
  reserve:
    steps: [{create: Person, set: {name: Ada}}]
  release:
    steps: [{let: "1", as: one}]
  rest:
    steps: [{use: nap}, {let: "1", as: one}, {wait: {after: 1h}}]
  needs_person:
    steps:
      - wait: {after: 2h}
      - {fail: Nobody is there., only_when: "search for Person:count is 0"}
      - {let: "1", as: one}
  nap:
    steps: [{let: "1", as: one}, {wait: {after: 2h}}]
"""
SEND = "Send the signal"


def begin(h, workflow="expense", **arguments):
    job = h.run(workflow, **arguments).job
    return only(h.runs(job=job)).run


def hours(h, run):
    """Returns each step's start and end, in whole hours since the run began."""
    detail = h.app.run(run)

    def since(time):
        return time and round((time - detail.started) / timedelta(hours=1))

    return {step.step: (since(step.began), since(step.ended)) for step in detail.all_steps}


def rows(page, kind):
    return [" ".join(row["text"].split()) for row in page.rows if row["id"].startswith(kind)]


def test_form_sends_the_signal_with_its_fields_once(shop):
    h = shop(APP)
    run = begin(h)
    page, stale = h.open(f"/runs/{run}"), h.open(f"/runs/{run}")
    assert "Waits for the signal approved-7, until 2027-01-07 10:00:00 (in 3d)" in page.text
    given = {"value:amount": "12.5", "value:by": "Ada", "value:pay_on": "2027-02-01 12:00"}
    assert "Sent the signal approved-7." in page.press(SEND, given).text
    assert "had already been sent" in page.press(SEND, given).text
    assert "approved-7 has been sent before" in stale.press(SEND, {"value:amount": "1"}).text
    h.work()
    assert "approved-7 has been sent before" in stale.press(SEND, {"value:amount": "2"}).text
    assert "Sent the signal paid-7." in h.open(f"/runs/{run}").press(SEND).text
    h.work()
    result = h.app.job(run).to_json()["result"]
    assert result == {"amount": 12.5, "by": "Ada", "pay_on": "2027-02-01T11:00:00.000Z"}
    assert not h.open(f"/runs/{run}").can_press(SEND)


@pytest.mark.parametrize("database", ["sqlite"])
def test_bad_input_names_its_field_and_sends_nothing(shop):
    h = shop(APP)
    page = h.open(f"/runs/{begin(h)}")
    for name, text in {"amount": "lots", "by": "Nobody", "pay_on": "soon", "approved": "maybe"}.items():
        refused = page.press(SEND, {f"value:{name}": text, "value:note": "kept <b>"})
        assert (refused.status, f"{name}:" in refused.text, "kept <b>" in refused.text) == (400, True, True)
    assert page.press(SEND, {"csrf": "wrong"}).status == 403
    assert "no longer waits for other" in page.press(SEND, {"key": "other"}).text
    h.clock.millis += 3 * 86_400_000
    assert "no longer waits for approved-7" in page.press(SEND).text
    assert h.app.signal("approved-7")


def test_data_that_does_not_fit_is_replaced_on_the_page(shop):
    h = shop(APP)
    h.app.signal("approved-7", '{"amount": "lots"}')
    run = begin(h)
    page = h.open(f"/jobs/{h.app.job(run).job}").follow("Replace the data")
    assert "--result" not in page.text
    assert not page.can_press("Go on with this result")
    page.press("Go on with this data", {"value:amount": "3"})
    h.app.signal("paid-7")
    h.work()
    assert h.app.job(run).result["amount"] == 3


@pytest.mark.parametrize("database", ["sqlite"])
def test_secret_in_a_key_stays_hidden_and_the_form_still_sends_it(shop):
    h = shop(APP.replace("Paris}", "Paris, email: {from: '${env SECRET}'}}"), SECRET="hunter2-hunter2@example.com")
    page = h.open(f"/runs/{begin(h, n='hunter2-hunter2@example.com')}")
    assert "hunter2" not in page.source + page.press(SEND).source
    assert not h.app.signal("approved-hunter2-hunter2@example.com")


@pytest.mark.parametrize("database", ["sqlite"])
def test_lists_say_what_runs_wait_for(shop):
    h = shop(APP)
    job = h.app.job(begin(h)).job
    for path in "/logs", "/scheduler", f"/jobs/{job}":
        assert "the signal approved-7, until 2027-01-07 10:00:00" in h.open(path).text
    assert "run-1 waits for the signal approved-7" in h.open(f"/jobs/{job}").text


def test_steps_have_their_times_also_inside_a_use(shop):
    h = shop(APP)
    run = begin(h, "rest")
    h.work("30m")
    assert hours(h, run) == {"1.1": (0, 0), "1.2": (0, None), "1": (0, None), "2": (None, None), "3": (None, None)}
    h.work("2h")
    assert hours(h, run) == {"1.1": (0, 0), "1.2": (0, 2), "1": (0, 2), "2": (2, 2), "3": (2, None)}
    assert rows(h.open(f"/runs/{run}"), "step-")[-1] == "3 wait for 1h waiting 12:00:00 30m so far"
    h.work("1h")
    assert hours(h, run)["3"] == (2, 3)


def test_the_time_until_a_retry_is_not_that_of_the_step_before_the_failure(shop):
    h = shop(APP)
    run = begin(h, "needs_person")
    h.work("5h")
    h.app.retry([run])
    h.work("3h")
    h.run("reserve")
    h.app.retry([run])
    h.work()
    assert {step: hours(h, run)[step] for step in "13"} == {"1": (0, 2), "3": (8, 8)}


def test_timeline_has_a_time_out_the_failure_the_jobs_and_the_undos(shop):
    h = shop(APP)
    run = begin(h)
    h.work("3d")
    assert {step: times for step, times in hours(h, run).items() if step in "34"} == {"3": (0, 72), "4": (72, 72)}
    page, (detached, undo) = h.open(f"/runs/{run}"), (each for each in h.runs() if each.workflow == "release")
    *_, scheduled, waited, failed = rows(page, "step-")
    assert scheduled.endswith(detached.job)
    assert waited == "3 wait for approved-${n} timed out 2027-01-04 10:00:00 to 10:00:00 3d"
    assert failed.startswith("4 fail failed")
    assert [(row.split()[1:3], row.split()[-1]) for row in rows(page, "undo-")] == [(["release", "done"], undo.run)]


@pytest.mark.parametrize("database", ["sqlite"])
def test_long_timeline_shows_its_latest_steps_and_leads_to_the_others(shop, monkeypatch):
    monkeypatch.setattr(timeline, "MOST_SPANS", 2)
    h = shop(APP)
    run = begin(h, "rest")
    h.work("3h")
    page = h.open(f"/runs/{run}")
    assert "Steps 4 to 5 of 5" in page.text
    assert "Steps 3 to 4 of 5" in page.follow("First").follow("Later").text
    assert [h.open(f"/runs/{run}", step=step).status for step in ("999", "x", "-1", "9" * 30)] == [200, 400, 400, 400]


@pytest.mark.parametrize("setting", ["direct"])
@pytest.mark.parametrize("server", [APP], ids=["app"], indirect=True)
def test_in_a_browser_what_is_typed_outlasts_a_refresh_and_the_next_form_appears(server, page):
    started = server.app.schedule("expense", {})
    wait_until(lambda: server.app.awaited(started.job))
    page.goto(f"/runs/{started.run}")
    page.get_by_label("amount").fill("12")
    page.get_by_label("approved").select_option("yes")
    page.get_by_label("by").fill("Ad")
    page.get_by_role("option", name="Ada").click()
    server.app.pause([started.job])
    expect(page.locator("#facts")).to_contain_text("Resume")
    server.app.resume([started.job])
    press(page, SEND)
    expect(page.get_by_role("heading", name=f"{SEND} paid-7")).to_be_visible()
    press(page, SEND)
    assert server.ended(started.job).result == {"amount": 12, "by": "Ada", "pay_on": None}
