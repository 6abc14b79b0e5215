"""Several folders and processes on one database: who loads an app, and who works with the current one."""

import logging
from contextlib import ExitStack

import pytest
import sqlalchemy as sa
from support.command import Command
from support.harness import START

from treadle import App, Run
from treadle.app import Engine, VirtualClock
from treadle.app.database import URL
from treadle.app.status import status
from treadle.engine.deploy.loading import Decision, decide
from treadle.web.reloading import Reloader

OLD = """
    types:
      Grant: {who: text, level: text}
    workflows:
      release:
        steps: [{return: {name: old}}]
      grant:
        expose: public
        parameters: {who: text}
        steps: [{create: Grant, set: {who: "${who}"}}]
"""
NEW = (
    OLD.replace("name: old", "name: new").replace("public", "token").replace("level: text", "level: text, rank: number")
    + """
      nightly:
        cron: 0 3 * * *
        steps: [{stop: yes}]
"""
)
SOON = ("--start", "2100-01-01", "--until", "2100-01-03")


@pytest.fixture
def url(tmp_path, environ, monkeypatch):
    monkeypatch.setenv(URL, url := environ.get(URL) or f"sqlite:///{tmp_path / 'shared.db'}")
    return url


@pytest.fixture
def checkout(tmp_path, url, capsys):
    def make(name, text):
        (tmp_path / name).mkdir()
        command = Command(tmp_path / name, capsys)
        command.write(text)
        return command

    return make


@pytest.fixture
def old(checkout):
    (old := checkout("old", OLD))("run", "grant", "who=ada")
    return old


@pytest.fixture
def new(checkout, old):
    (new := checkout("new", NEW))("work", "--until-idle")
    return new


def release(command):
    return command.json("run", "release")["result"]["name"]


def stored(command):
    with Engine(command.folder) as app, app.database.read() as unit:
        tables = ("treadle_app", "treadle_deploy", "treadle_field", "treadle_schedule")
        return [sorted(unit.tx.journal.query(f"SELECT * FROM {table}"), key=repr) for table in tables]


@pytest.mark.parametrize(
    ("is_outdated", "is_local", "was_current", "for_a_service", "for_a_command"),
    [
        (False, False, False, "LOAD", "REFUSE"),
        (False, False, True, "EARLIER", "EARLIER"),
        (False, True, False, "LOAD", "LOAD"),
        (False, True, True, "LOAD", "LOAD"),
        (True, False, False, "OUTDATED", "OUTDATED"),
        (True, False, True, "OUTDATED", "OUTDATED"),
        (True, True, False, "OUTDATED", "OUTDATED"),
        (True, True, True, "OUTDATED", "OUTDATED"),
    ],
)
def test_who_loads(is_outdated, is_local, was_current, for_a_service, for_a_command):
    facts = {"is_outdated": is_outdated, "is_local": is_local, "was_current": was_current}
    assert decide(**facts, is_command=False) is Decision[for_a_service]
    assert decide(**facts, is_command=True) is Decision[for_a_command]


def test_the_folder_that_loaded_the_app_loads_an_edit_and_its_undoing(old):
    for text, name in [(NEW, "new"), (OLD, "old")]:
        old.write(text)
        assert release(old) == name


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_folder_that_holds_the_database_always_loads(new, tmp_path, capsys):
    (home := Command(tmp_path, capsys)).write(OLD)
    assert release(home) == "old"


def test_no_command_of_a_stale_checkout_changes_the_app(old, new):
    before, rows = stored(new), old.write("who,rank\nbo,2\n", "rows.csv")
    for words in [
        ("schedule", "nightly"),
        ("run", "grant", "who:=search for Grant(rank is empty):first item's who"),
        ("follow", "job-2"),
        ("work", "--until-idle"),
        ("retry", "--all"),
        ("upgrade", "--all"),
        ("import", rows, "--type", "Grant"),
        ("retype",),
    ]:
        assert old(*words).err.count("are an earlier app") == 1, words
    assert "still has Grant's `rank`" in old.refusal("drop", "Grant", "--field", "rank", "--yes")
    assert "still has Grant's `rank`" in old.refusal("rename", "Grant", "--field", "rank", "--to", "level")
    assert (stored(new), release(old), new.json("eval", "search for Grant's rank:sum")) == (before, "new", 2)


def test_commands_refuse_new_files_from_elsewhere(old, checkout):
    other, before = checkout("other", NEW.replace("level: text", "grade: text")), stored(old)
    for words in [
        ("schedule", "release"),
        ("run", "nightly"),
        ("follow", "job-1"),
        ("retry", "--all"),
        ("upgrade", "--all"),
        ("import", other.write("who\nbo\n", "rows.csv"), "--type", "Grant"),
        ("retype",),
        ("rename", "Grant", "--field", "level", "--to", "grade"),
        ("drop", "Grant", "--field", "level", "--yes"),
    ]:
        assert "`treadle deploy`" in other.refusal(*words), words
    assert (stored(old), len(old.json("jobs"))) == (before, 1)


def test_a_retyped_field_is_deployed_from_elsewhere_and_a_stale_checkout_still_reads_it(old, checkout):
    old("import", old.write("who,level\nbo,7\n", "rows.csv"), "--type", "Grant")
    new = checkout("new", NEW.replace("level: text", "level: number"))
    assert "cannot be deployed yet" in new("deploy", "--dry-run").err
    assert "add --deploy" in new.refusal("deploy")
    new("retype", "--deploy")
    before = stored(new)
    assert old.json("eval", "search for Grant's level:sum") == 7
    assert '"level":7' in old("export", "Grant", "--json").out.replace(" ", "")
    assert {run["state"] for run in old.json("simulate", "release", *SOON)["runs"]} == {"done"}
    assert old.json("deploy", "--dry-run")["changed"]
    assert (stored(new), release(new)) == (before, "new")


def test_a_simulation_tries_the_files_of_any_folder(old, new, checkout):
    other, before = checkout("other", OLD.replace("{return: {name: old}}", "{fail: Other}")), stored(new)
    assert "Other" in other("simulate", "release", *SOON, "--json").out
    assert "nightly" not in old("simulate", *SOON, "--json").out
    assert stored(new) == before


def test_deploy_lists_what_changes_and_what_it_holds(old, checkout):
    started = old.json("schedule", "grant", "--for-each", 'who=["a", "b"]', "--at", "2100-01-01")
    old("schedule", "release", "--at", "2100-01-01")
    new, before = (
        checkout("new", NEW.replace("{who: text, l", "{name: text, l").replace('{who: "', '{name: "')),
        stored(old),
    )
    listed = new.json("deploy", "--dry-run")
    assert [tuple(change.values()) for change in listed["changed"]] == [
        ("cron", "nightly", "added", None, "0 3 * * * (UTC)"),
        ("endpoint", "grant", "changed", "public", "token"),
        ("field", "Grant's name", "added", None, "text"),
        ("field", "Grant's rank", "added", None, "number"),
        ("field", "Grant's who", "removed", "text", None),
        ("workflow", "grant", "changed", None, None),
        ("workflow", "nightly", "added", None, None),
        ("workflow", "release", "changed", None, None),
    ]
    assert [(each["run"], each["count"]) for each in listed["held"]] == [(started["run"], 2)]
    assert f"{started['run']} and 1 more (grant)" in new("deploy", "--dry-run").out
    assert stored(old) == before
    assert new.json("deploy") == listed
    assert (release(old), new.json("deploy")["changed"]) == ("new", [])
    old("deploy")
    assert release(new) == "old"


@pytest.mark.parametrize("database", ["sqlite"])
def test_deploy_names_a_changed_service_or_setting_without_its_value(old):
    old.write(
        f"{OLD}    services:\n      pay: {{url: 'https://example.com/sesame'}}\n    settings: {{max_depth: 20}}\n"
    )
    said = old("deploy", "--dry-run").out
    assert "added service pay\nadded setting max_depth\n" in said and "sesame" not in said


def test_a_database_without_a_record_of_deploys(old, checkout):
    release(old)  # so that history keeps that version
    (new := checkout("new", NEW))("work", "--until-idle")
    with Engine(new.folder) as app, app.database.write(load=False) as unit:  # as the migration leaves it
        unit.tx.journal.execute("DELETE FROM treadle_deploy")
        unit.tx.journal.execute("INSERT INTO treadle_deploy SELECT app, NULL, NULL, 0 FROM treadle_state")
    old("work", "--until-idle")
    assert (release(old), release(new)) == ("new", "new")
    newer = checkout("newer", NEW.replace("name: new", "name: newer"))
    assert "`treadle deploy`" in newer.refusal("run", "release")
    newer("work", "--until-idle")
    assert release(new) == "newer"


def test_a_restored_database_takes_the_newest_app_again_and_no_other(old, checkout, tmp_path):
    old("backup", backup := tmp_path / "backup")
    middle, new = checkout("middle", NEW.replace("name: new", "name: middle")), checkout("new", NEW)
    middle("deploy"), new("deploy")
    new("restore", backup, "--replace", "--resume")
    middle("work", "--until-idle")
    assert (release(middle), release(new), release(old)) == ("old", "new", "new")


@pytest.mark.parametrize("database", ["sqlite"])
def test_a_server_does_not_reload_an_earlier_app_over_a_deploy(old, new):
    with Engine(old.folder) as app:
        reloader = Reloader(app, 0)
        for text, current in [(f"{OLD}\n", "new"), (OLD.replace("name: old", "name: edited"), "edited")]:
            old.write(text)
            reloader.look(), reloader.look()
            assert release(new) == current
            assert ("earlier app" in (reloader.findings.refusal or "")) == (current == "new")


# An application's process


def declare(folder, *, nightly):
    app = App(folder)

    @app.transaction
    def ping(run: Run) -> None: ...

    if nightly:

        @app.transaction(cron="0 3 * * *")
        def tidy(run: Run) -> None: ...

    return app, ping.given()


def connect(url):
    return sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool).connect()


@pytest.mark.parametrize("way", ["schedule", "connection", "worker"])
def test_code_from_before_a_deploy_works_with_the_current_app(url, tmp_path, caplog, way):
    before, ping = declare(tmp_path, nightly=False)
    with before, declare(tmp_path, nightly=True)[0] as after, connect(url) as connection:
        after.engine.load()
        if way == "worker":
            with before.worker():
                pass
        for _ in range(2):
            before.schedule(ping, connection=connection if way == "connection" else None)
            connection.commit()
        assert [each.workflow for each in after.engine.recurring()] == ["tidy"]
        assert len(after.engine.jobs()) == 2
    assert caplog.text.count("before the last deploy") == 1


def test_a_load_that_its_callers_transaction_undid_is_done_again(url, tmp_path):
    with declare(tmp_path, nightly=False)[0] as first:
        first.engine.load()
    app, ping = declare(tmp_path, nightly=True)
    with app, connect(url) as connection:
        for end in (connection.rollback, connection.commit):
            app.schedule(ping, connection=connection), app.schedule(ping, connection=connection)
            end()
        assert [each.workflow for each in app.engine.recurring()] == ["tidy"]


def test_a_process_whose_code_is_current_loads_changed_files_when_it_opens_again(url, tmp_path):
    app, ping = declare(tmp_path, nightly=False)
    with app:
        app.schedule(ping)
    (tmp_path / "app.yaml").write_text("workflows: {added: {steps: [{stop: yes}]}}")
    with app:
        app.run(app.workflow("added").given())


def test_a_deploy_that_is_dated_in_the_future_stops_no_load(url, tmp_path):
    with declare(tmp_path, nightly=False)[0] as first, first.engine.database.write(load=True) as unit:
        unit.tx.journal.execute("UPDATE treadle_deploy SET loaded = loaded + 7200000")
    with declare(tmp_path, nightly=True)[0] as app:
        app.engine.load()
        assert len(app.engine.recurring()) == 1


# Workers


class Workers(ExitStack):
    """On one clock, which `run` moves."""

    def __init__(self):
        super().__init__()
        self.clock, self.running = VirtualClock(START), []

    def start(self, command):
        self.app = self.enter_context(Engine(command.folder, clock=self.clock))
        worker, heartbeat = self.app.worker(), self.enter_context(ExitStack())
        heartbeat.enter_context(worker.present())
        heartbeat.callback(self.running.remove, worker)
        self.running.append(worker)
        self.run(0)
        return heartbeat

    def run(self, seconds):
        for second in range(seconds + 1):
            self.clock.millis += 1000 if second else 0
            for worker in self.running:
                worker.step()

    @property
    def lack_current_code(self):
        with self.app.database.read() as unit:
            return status(unit.tx).lacks_current_code


@pytest.fixture
def workers(url):
    with Workers() as workers:
        yield workers


def test_a_platforms_rollback_takes_effect_30_seconds_after_the_last_current_worker(old, new, workers, caplog):
    current = workers.start(new)
    workers.start(old)
    workers.run(40)
    assert not workers.lack_current_code
    current.close()
    workers.run(30)
    assert workers.lack_current_code and new.json("recurring")
    with caplog.at_level(logging.WARNING, "treadle"):
        workers.run(1)
    assert "removed cron nightly" in caplog.text and "changed endpoint grant: token -> public" in caplog.text
    assert (workers.lack_current_code, release(new)) == (False, "old")


@pytest.mark.parametrize("was_stale", [False, True])
def test_a_worker_from_before_the_last_deploy_never_rolls_back(old, checkout, workers, was_stale):
    new = checkout("new", NEW)
    if was_stale:
        new("deploy")
    workers.start(old)
    new("deploy")
    workers.run(40)
    assert workers.lack_current_code and release(old) == "new"
    assert any("current code" in each for each in new.json("status", code=1)["problems"])


def test_a_worker_has_the_app_that_its_own_folder_loads(old, workers):
    workers.start(old)
    old.write(NEW)
    assert (release(old), workers.lack_current_code) == ("new", False)


def test_a_worker_lacks_a_function_that_its_own_folder_has_added(url, tmp_path):
    with declare(tmp_path, nightly=False)[0] as before, (worker := before.engine.worker()).present():
        worker.step()
        with declare(tmp_path, nightly=True)[0] as after, after.engine.database.write(load=True) as unit:
            assert status(unit.tx).lacks_current_code


def test_a_platforms_rollback_takes_back_a_rename(old, checkout, workers):
    new = checkout("new", NEW.replace("who", "person"))
    new("rename", "Grant", "--field", "who", "--to", "person", "--deploy")
    new("rename", "grant", "--parameter", "who", "--to", "person", "--deploy")
    assert old.json("eval", "search for Grant's person") == ["ada"]
    workers.start(old)
    workers.run(40)
    assert (release(old), old.json("eval", "search for Grant's who")) == ("old", ["ada"])


def test_a_rollback_that_the_data_does_not_allow_is_logged_once(old, checkout, workers, caplog):
    (new := checkout("new", NEW.replace("level: text", "level: number")))("deploy")
    new("import", new.write("who,level\nbo,7\n", "rows.csv"), "--type", "Grant")
    workers.start(old)
    workers.run(40)
    assert caplog.text.count("cannot be loaded") == 1 and release(old) == "new"
