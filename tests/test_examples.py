"""Every example passes check, and does what its first line says."""

from datetime import UTC, datetime, timedelta
from email import message_from_bytes, policy

import pytest
from support.harness import EXAMPLES, START, example

from treadle.app import Simulation
from treadle.definition import load

NAMES = sorted(path.parent.name for path in EXAMPLES.glob("*/app.yaml"))


def outbox(h):
    files = h.folder.glob(".treadle/outbox/*.eml")
    messages = [message_from_bytes(file.read_bytes(), policy=policy.default) for file in files]
    return sorted((message["To"], message["Subject"], message.get_content().strip()) for message in messages)


def ids(h, type_name):
    return h.eval(f"search for {type_name}'s unique id")


@pytest.mark.parametrize("name", NAMES)
def test_passes_check_without_warnings_and_is_listed(name):
    assert list(load(EXAMPLES / name, {}).warnings) == []
    assert f"[{name}]({name}/app.yaml)" in (EXAMPLES / "README.md").read_text()


def test_tasks_are_created_renamed_and_reported(start):
    h = start(example("tasks"))
    assert h.run("start_project", name="Roof", tasks=30).state == "done"
    assert h.run("update_tasks", tasks=ids(h, "Task"), total_tasks=30).state == "done"
    assert h.eval("search for Task's name") == [f"Task {n} - updated" for n in range(1, 31)]
    assert outbox(h) == [("owner@example.com", "Update complete", "30 tasks were renamed.")]


def test_files_walks_four_lists_in_step(start):
    h = start(example("files"))
    parts = ("ids", "names", "mime_types", "urls")
    h.run("process_large_list", **{f"file_{part}": [f"{part}{n}" for n in range(30)] for part in parts})
    fields = ("fileId", "fileName", "fileMimeType", "fileUrl")
    assert [[file[field] for field in fields] for file in h.eval("search for GoogleDriveFile")] == [
        [f"{part}{n}" for part in parts] for n in range(30)
    ]


def test_rentals_renames_every_unit(start):
    h = start(example("rentals"))
    h.run("add_unit", ("name", ["old"] * 30))
    assert h.run("rename_units", rentalunits=ids(h, "Rental Unit")).runs["done"] == 30
    assert [len(name) for name in h.eval("search for Rental Unit's Unit name")] == [12] * 30


def test_rentals_bills_every_month(start):
    h = start(example("rentals"))
    h.schedule("bill_monthly")
    h.work("360d")
    assert [date[:10] for date in h.eval("search for Invoice's issued")] == [f"2027-{n:02}-04" for n in range(1, 13)]


def test_mailing_paces_its_loops(start):
    h = start(example("mailing"))
    h.run("add_user", ("address", ["a@example.com", "b@example.com", "c@example.com"]))
    h.schedule("email_users", users=ids(h, "User"))
    h.schedule("create_ships", names=list("ABCDEFG"))
    h.work("9s")
    assert [body for _, _, body in outbox(h)] == ["You are number 1 of 3.", "You are number 2 of 3."]
    assert h.eval("search for Ship's name") == list("ABCDE")
    h.work("3s")
    assert (len(outbox(h)), h.eval("search for Ship:count"), h.runs("waiting")) == (3, 7, [])


def test_mailing_reports_on_its_list(start):
    h = start(example("mailing"))
    h.run("add_user", ("address", ["a@example.com", "owner@example.com", "c@example.com"]))
    assert h.run("deactivate_everyone").state == "failed"
    assert h.eval("search for User's active") == [False, True, False]
    assert [(report["done"], report["failed"]) for report in h.eval("search for Report")] == [(2, 1)]


def test_trials_end_unless_paid(start):
    h = start(example("trials"))
    h.run("sign_up", ("address", ["a@example.com", "b@example.com"]))
    h.run("pay", user=ids(h, "User")[0])
    h.work("30d")
    assert h.eval("search for User's plan") == ["paid", "trial"]
    h.work("1d")
    assert h.eval("search for User's plan") == ["paid", "expired"]


def test_daisy_chain_gives_every_seat_a_ticket(start):
    h = start(example("daisy-chain"))
    job = h.run("open_hall", seats=40)
    assert (job.state, job.progress, job.total) == ("done", 80, 80)
    assert h.eval("search for Ticket's seat's number") == list(range(1, 41))


@pytest.mark.parametrize("tasks", [0, 30])
def test_cascade_deletes_one_project_and_all_below_it(start, tasks):
    h = start(example("cascade"))
    h.run("add_project", name="Old", tasks=["old"] * tasks)
    h.run("add_project", name="New", tasks=["new"])
    assert h.run("delete_project", project=ids(h, "Project")[0]).state == "done"
    assert h.eval("search for Project's name") == ["New"]
    assert h.eval("search for Task's name") == h.eval("search for Comment's task's name") == ["new"]
    assert h.eval("search for Comment:count") == 1


def test_nightly_puts_idle_users_to_sleep_once(start):
    h = start(example("nightly"))
    h.run("add_user", address="old@example.com")
    h.work("30d")
    h.run("add_user", address="new@example.com")
    h.work("3d")
    assert h.eval("search for User's active") == [False, True]
    assert [(to, body) for to, _, body in outbox(h)] == [
        ("old@example.com", "Nothing has happened in it for 30 days."),
        *[("ops@example.com", "1 checked, 0 failed.")] * 30,
        *[("ops@example.com", "2 checked, 0 failed.")] * 3,
    ]


def test_contacts_syncs_every_page_and_updates_by_outside_id(start, web):
    people = [{"id": f"c{n}", "name": f"Person {n}"} for n in range(40)]

    def page(request):
        first = int(request.query.get("cursor", [0])[0])
        return 200, {"people": people[first : first + 3], "next": str(first + 3) if first + 3 < len(people) else None}

    web.answer = page
    h = start(example("contacts"), CRM_URL=web.url, CRM_TOKEN="crm-token")
    for name in ("Ada", "Ada Lovelace"):
        people[20]["name"] = name
        job = h.schedule("sync_contacts")
        h.work("1m")
        assert (h.app.job(job).state, h.app.job(job).runs["done"]) == ("done", 14)
        assert h.eval("search for Contact's name") == [person["name"] for person in people]
    assert {request.headers["Authorization"] for request in web.requests} == {"Bearer crm-token"}


def test_contacts_can_be_simulated_with_its_replies(start):
    with Simulation(start(example("contacts")).app, START, EXAMPLES / "contacts" / "replies.yaml") as simulation:
        simulation.app.schedule("sync_contacts")
        report = simulation.run(START + timedelta(minutes=1))
    assert (report.things["Contact"].created, report.unanswered) == (3, ())


def test_billing_tries_a_declined_card_again_in_three_days(start):
    first = datetime(2027, 1, 31, 9, tzinfo=UTC)
    with Simulation(start(example("billing")).app, first, EXAMPLES / "billing" / "replies.yaml") as simulation:
        simulation.app.schedule("subscribe", {"address": "ada@example.com", "price": 12.0})
        report = simulation.run(first + timedelta(days=60))
        paid = simulation.app.data.evaluate_as_json("search for Invoice's paid")
    assert [f"{run.at:%m-%d}" for run in report.runs if run.workflow == "charge"] == [
        "01-31",
        "02-28",
        "03-03",
        "03-31",
    ]
    assert [date[5:10] for date in paid] == ["01-31", "03-03", "03-31"]


def test_billing_ends_after_three_refusals(start, web):
    web.script((402, {"code": "declined"}))
    h = start(example("billing"), PAYMENTS_URL=web.url, PAYMENTS_KEY="payments-key")
    h.schedule("subscribe", address="ada@example.com", price=12)
    h.work("100d")
    assert [request.json for request in web.requests] == [{"customer": "ada@example.com", "amount": 12}] * 3
    assert len({request.headers["Idempotency-Key"] for request in web.requests}) == 3
    assert outbox(h) == [("ada@example.com", "Your subscription has ended", "Your card was declined three times.")]
    assert (h.eval("search for Invoice:count"), h.app.recurring()) == (1, [])


def test_reminders_follow_their_meetings(start):
    h = start(example("reminders"))
    for guest in ("kept", "moved", "gone"):
        h.run("book", guest=f"{guest}@example.com", starts="2027-01-10T14:00:00Z")
    _, moved, gone = ids(h, "Meeting")
    h.run("move", meeting=moved, starts="2027-01-20T15:30:00Z")
    h.run("call_off", meeting=gone)
    assert [f"{run.due:%d %H:%M}" for run in h.runs("waiting")] == ["09 14:00", "19 15:30"]
    h.work("30d")
    assert outbox(h) == [
        ("kept@example.com", "See you on January 10", "Your meeting starts at 14:00."),
        ("moved@example.com", "See you on January 20", "Your meeting starts at 15:30."),
    ]
