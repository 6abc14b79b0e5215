"""New apps, new databases and wrong addresses, beside processes that are already at work."""

import signal
import time

import pytest
from concurrency import wrappers
from support.processes import FORKS, Site, wait_until
from support.web import closed_port

from treadle.store.migrations import HEAD, VERSION_TABLE

OLD = """
types:
  Note: {text: text}
workflows:
  note:
    steps:
      - {create: Note, set: {text: old}}
  old_tick:
    cron: 0 0 1 1 *
    steps: [{stop: yes}]
"""
NEW = OLD.replace("text: old", "text: new, rank: 1").replace("{text: text}", "{text: text, rank: number}")
NEW = NEW.replace("old_tick", "new_tick")

on_postgres = pytest.mark.parametrize("database", ["postgres"])


def test_a_worker_on_the_old_app_follows_the_new_one_and_does_not_undo_it(open_site, request, environ, tmp_path):
    old, proxy = open_site(OLD), request.getfixturevalue("proxy") if environ else None
    variables = {"TREADLE_DATABASE_URL": proxy.url} if proxy else {}
    old_worker = old.start("work", wrappers=[(wrappers.say_at_work,)], **variables)
    wait_until(lambda: wrappers.AT_WORK in old_worker.stderr)
    (folder := tmp_path / "new").mkdir()
    address = environ.get("TREADLE_DATABASE_URL") or f"sqlite:///{old.app.database.address}"
    with Site(folder, NEW, {"TREADLE_DATABASE_URL": address}) as new:
        schedules = new.app.recurring()
        if proxy:
            proxy.cut()
        assert new.ended(new.schedule("note")).state == "done"  # only the old worker is there to do it
        new.workers(1)
        assert new.ended(old.schedule("note")).state == "done"
        old_worker.signal(signal.SIGTERM)
        assert old_worker.wait() == 0

        assert (new.eval("search for Note's text"), new.eval("search for Note's rank")) == (["new"] * 2, [1, 1])
        assert [schedule.workflow for schedule in schedules] == ["new_tick"]
        assert new.app.recurring() == schedules


@on_postgres
def test_a_new_field_waits_for_a_long_read_of_its_type(open_site, postgres):
    site = open_site(OLD)
    (site.folder / "app.yaml").write_text(NEW)
    with site.app.database.read() as unit:
        assert not unit.tx.things("Note").exists("nothing")
        command = site.start("schedule", "note")
        wait_until(lambda: postgres.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        time.sleep(1.5)  # longer than one wait for a lock
    assert command.wait() == 0, command.stderr


@on_postgres
def test_commands_that_open_an_empty_database_together_set_it_up_once(open_site, postgres_url):
    site, barrier = open_site(OLD), FORKS.Barrier(4)
    together = [(wrappers.meet_before_migrating, barrier)]
    started = [site.start("schedule", "note", wrappers=together, TREADLE_DATABASE_URL=postgres_url) for _ in range(4)]
    assert [command.wait() for command in started] == [0] * 4, [command.stderr for command in started]
    with Site(site.folder, OLD, {"TREADLE_DATABASE_URL": postgres_url}) as opened:
        assert (len(opened.app.jobs()), len(opened.app.recurring())) == (4, 1)


@on_postgres
@pytest.mark.parametrize("words", [("work",), ("schedule", "note"), ("jobs",)], ids=" ".join)
def test_a_database_of_a_newer_treadle_is_refused(open_site, postgres, environ, words):
    site, url = open_site(OLD), environ["TREADLE_DATABASE_URL"]
    postgres.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'", url)
    command = site.start(*words)
    assert command.wait() == 2
    assert "newer Treadle" in command.stderr
    postgres.execute(f"UPDATE {VERSION_TABLE} SET version_num = '{HEAD}'", url)
    assert site.app.jobs() == []


@on_postgres
def test_a_worker_ends_when_a_newer_treadle_migrates_its_database(open_site, postgres, environ):
    [worker] = open_site(OLD).workers(1)
    postgres.execute(f"UPDATE {VERSION_TABLE} SET version_num = '9999'", environ["TREADLE_DATABASE_URL"])
    assert worker.wait() == 2
    assert "newer Treadle" in worker.stderr


@on_postgres
@pytest.mark.parametrize(
    "address",
    [
        "postgresql://treadle:sesame@127.0.0.1:{closed}/app",
        "postgresql://treadle:sesame@127.0.0.1:{port}/missing",
        "postgresql://stranger:sesame@127.0.0.1:{port}/postgres",
        "postgresql://treadle@127.0.0.1:{closed}/app?password=sesame",
        "postgresql://treadle:sesame%zz@127.0.0.1:{closed}/app",
        "postgresql://treadle:sesame@127.0.0.1:{closed}/app?unknown=1",
        # libpq would take the user's name for the host here, so it is one that stays on loopback.
        "postgresql://127.0.0.1:sesame/sesame@127.0.0.1:{closed}/app",
        "mysql://treadle:sesame@127.0.0.1:{closed}/app",
    ],
)
def test_no_message_about_a_wrong_address_shows_its_password(open_site, postgres, address):
    with closed_port() as closed:
        command = open_site(OLD).start("jobs", TREADLE_DATABASE_URL=address.format(closed=closed, port=postgres.port))
        assert command.wait() == 2
    assert command.stderr and "sesame" not in command.stderr


@on_postgres
def test_no_message_about_an_outage_shows_the_password(open_site, proxy):
    url = proxy.url.replace("treadle@", "treadle:sesame@")
    worker = open_site(OLD).start("work", wrappers=[(wrappers.say_at_work,)], TREADLE_DATABASE_URL=url)
    wait_until(lambda: wrappers.AT_WORK in worker.stderr)
    proxy.refuses = True
    proxy.cut()
    wait_until(lambda: "keeps trying" in worker.stderr)
    assert "sesame" not in worker.stderr
