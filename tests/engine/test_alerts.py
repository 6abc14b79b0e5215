"""The email at a job's first failed or held run."""

import pytest

APP = """
settings:
  email: {from: app@example.com, alerts: ops@example.com}
workflows:
  broken:
    parameters: {n: {type: number, default: 1}}
    steps:
      - fail: Item ${n} is wrong
  parent:
    steps:
      - {schedule: broken, for_each: "[1, 2]"}
      - {schedule: broken, for_each: "[3, 4]"}
  runaway:
    steps:
      - schedule: runaway
  costly:
    budget: 2
    max_loops: none
    steps:
      - schedule: costly
  careless:
    steps:
      - {fail: no, on_error: continue}
"""


@pytest.fixture
def h(start, mail):
    return start(APP, TREADLE_SMTP_URL=mail.url)


def subjects(mail):
    return [each.message["Subject"] for each in mail.mails]


@pytest.mark.parametrize(
    ("workflow", "cause"),
    [("broken", "Item 1 is wrong"), ("parent", "is wrong"), ("runaway", "11 hops deep"), ("costly", "budget")],
)
def test_one_email_names_the_job_the_cause_and_the_way_on(h, mail, workflow, cause):
    job = h.schedule(workflow)
    h.work("3d")
    [alert] = mail.mails
    assert alert.recipients == ["ops@example.com"] and job in alert.message["Subject"]
    assert cause in alert.message.get_content() and f"treadle retry {job}" in alert.message.get_content()


def test_each_job_counts_once_and_an_alert_is_not_a_run(h, mail):
    first = h.run("broken", ("n", range(20))).job
    for _ in range(2):
        h.schedule("broken", ("n", range(20)))
    h.work("3d")
    assert subjects(mail) == [f"Treadle: {first} needs you", "Treadle: 2 more jobs need you (broken)"]
    assert len(h.runs()) == 60


def test_there_is_none_for_an_error_that_was_passed_over_a_cancel_or_without_the_setting(h, mail):
    h.run("careless")
    h.app.cancel([h.schedule("broken")])
    h.edit(", alerts: ops@example.com", "")
    assert h.run("broken").state == "failed"
    assert mail.mails == []


def test_a_job_that_fails_again_is_reported_again_and_at_once_for_a_new_cause(h, mail):
    job = h.run("broken").job
    h.app.retry([job])
    h.work("59m")
    assert len(mail.mails) == 1
    h.work("1m")
    assert len(mail.mails) == 2
    h.edit("is wrong", "is missing")
    h.app.retry([job])
    h.work()
    assert len(mail.mails) == 3 and "Item 1 is missing" in mail.mails[2].message.get_content()


def test_it_is_tried_again_with_the_same_message_id(h, mail):
    mail.script("451 Later", "451 Later", "250 OK")
    h.schedule("broken")
    h.work("1d")
    assert len(mail.mails) == 3 and len({each.message["Message-ID"] for each in mail.mails}) == 1


def test_a_refused_one_is_logged_and_given_up(h, mail, caplog):
    mail.script("550 No")
    job = h.schedule("broken")
    h.work("1d")
    assert len(mail.mails) == 1 and f'The alert "Treadle: {job} needs you" was not sent' in caplog.text


def test_it_waits_for_a_mail_server_to_be_set(start, mail):
    start(APP).run("broken")
    start(APP, TREADLE_SMTP_URL=mail.url).work("1m")
    assert len(mail.mails) == 1


def test_another_worker_sends_it_only_after_the_first_has_lost_its_lease(h, mail):
    h.schedule("broken")
    h.new_worker().step()
    h.work("9s")
    assert len(mail.mails) == 1
    h.work("1s")
    assert len(mail.mails) == 2 and len({each.message["Message-ID"] for each in mail.mails}) == 1


def test_it_is_sent_before_following_its_job_ends(h, mail):
    assert h.app.follower(h.schedule("broken")).run().state == "failed"
    assert len(mail.mails) == 1


def test_it_is_sent_while_all_work_is_paused(h, mail):
    mail.script("451 Later", "250 OK")
    h.run("broken")
    h.app.pause(None)
    h.work("1m")
    assert len(mail.mails) == 2
