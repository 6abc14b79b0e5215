"""Alerts about many jobs are grouped by cause, and every job is counted."""

import re
import string
from itertools import product

import pytest

APP = """
settings:
  email: {from: app@example.com, alerts: ops@example.com}
workflows:
  broken:
    parameters: {why: text, early: {type: yes/no, default: no}}
    steps:
      - {fail: Too early., only_when: early}
      - fail: ${why}
  spawn:
    parameters: {n: number}
    steps:
      - {schedule: broken, with: {why: "Order ${n} is gone."}, detach: yes}
"""
CRON = """
  sync:
    cron: "*/5 * * * *"
    steps: [{fail: The other side is down.}]
"""
LOOP = """
  hourly:
    parameters: {n: {type: number, default: 1}}
    steps:
      - {schedule: broken, with: {why: No card., early: "${n is 1}"}, only_when: n is 1 or n > 5}
      - {schedule: hourly, with: {n: "${n + 1}"}, after: 1h}
"""
WORDS = ["".join(letters) for letters in product(string.ascii_lowercase, repeat=2)]


@pytest.fixture
def h(start, mail):
    return start(APP, TREADLE_SMTP_URL=mail.url)


def counts(mail):
    """Returns how many jobs each email is about, after checking that its subject and its body agree."""
    found = []
    for each in mail.mails:
        body, many = each.message.get_content(), re.match(r"Treadle: (\d+) ", each.message["Subject"])
        found.append(int(many[1]) if many else 1)
        assert body.count("See where it is") + sum(map(int, re.findall(r"And (\d+) more", body))) == found[-1]
    return found


def test_a_failing_cron_is_reported_at_once_and_then_each_hour(start, mail):
    h = start(APP + CRON, TREADLE_SMTP_URL=mail.url)
    h.work("5m")
    assert counts(mail) == [1]
    h.work("170m")
    h.write(APP)
    h.app.load()
    h.work("2d")
    assert (len(mail.mails), sum(counts(mail))) == (4, 35)
    assert "The other side is down." in mail.mails[-1].message.get_content()


def test_a_new_cause_is_reported_at_once_and_an_old_one_after_a_day(h, mail):
    for why in "Down.", "Down.", "Down.", "No card.":
        h.run("broken", why=why)
    assert counts(mail) == [1, 3] and "No card." in mail.mails[1].message.get_content()
    h.work("24h")
    h.run("broken", why="No stock.")
    h.run("broken", why="Down.")
    assert counts(mail) == [1, 3, 1, 1]


def test_an_unmended_failure_does_not_hide_later_ones_in_a_long_job(start, mail):
    h = start(APP + LOOP, TREADLE_SMTP_URL=mail.url)
    job = h.schedule("hourly")
    h.work("20h")
    assert counts(mail) == [1, 1] and job in mail.mails[1].message["Subject"]
    assert "No card." in mail.mails[1].message.get_content()
    h.work("1d")
    assert counts(mail) == [1, 1, 1]


def test_errors_that_always_differ_neither_flood_nor_hide_another_step(h, mail):
    for word in WORDS[:60]:
        h.run("broken", why=word)
    assert counts(mail) == [1] * 5
    h.run("broken", why="", early=True)
    assert counts(mail) == [1] * 5 + [56]
    assert all(text in mail.mails[-1].message.get_content() for text in ("Too early.", "34 more with other causes"))


def test_detached_jobs_on_several_workers_are_each_counted_once(h, mail, monkeypatch):
    monkeypatch.setattr("treadle.engine.worker.alerts.AT_A_TIME", 7)
    workers = [h.worker, h.new_worker(), h.new_worker()]
    for turn in range(4):
        h.schedule("spawn", ("n", range(10 * turn, 10 * turn + 10)))
        for worker in workers * 2:
            worker.step()
    for worker in workers:  # each may have leased a part of a list
        h.clock.drive(worker, h.now)
    h.work("2h")
    assert (len(mail.mails), sum(counts(mail))) == (2, 40)


def test_failures_while_an_email_cannot_be_sent_are_in_the_next(h, mail):
    mail.script("451 Later", "250 OK")
    for why in "Down.", "Down.", "No card.":
        h.run("broken", why=why)
    h.work("5m")
    assert counts(mail) == [1, 1, 2]  # the first is the attempt that was put off
