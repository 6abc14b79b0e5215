"""What a restore leaves paused, and what it keeps of the database that it replaces."""

import gzip
import json
from contextlib import closing
from pathlib import Path

import pytest

from treadle.engine.worker.pruning import KEEP
from treadle.store import Mode
from treadle.store.backends.address import backend_for
from treadle.store.migrations import migrate

RELEASE = Path(__file__).parents[1] / "releases" / "0.1.0"


def tokens(treadle):
    return sorted(token["name"] for token in treadle.json("token", "list"))


def states(treadle):
    return [job["state"] for job in treadle.json("jobs")]


def test_work_stays_paused_until_all_is_resumed_and_a_single_pause_outlasts_that(treadle, tmp_path):
    treadle("schedule", "add", "text=a")
    treadle("pause", treadle.json("schedule", "add", "text=b")["job"])
    treadle("backup", backup := tmp_path / "backup")
    assert "treadle resume --all" in treadle("restore", backup, "--replace").out
    treadle("work", "--until-idle")
    [problem] = treadle.json("status", "--min-workers", 0, code=1)["problems"]
    assert "a backup was restored" in problem and states(treadle) == ["paused", "paused"]

    assert "still so: 1 job" in treadle("resume", "--all").out
    treadle("work", "--until-idle")
    assert states(treadle) == ["done", "paused"]
    treadle("pause", "--all")
    assert treadle.json("status", code=1)["restored"] is None

    assert not treadle.json("restore", backup, "--replace", "--resume")["paused"]
    treadle("work", "--until-idle")
    assert states(treadle) == ["done", "paused"]


def test_revocations_outlast_any_order_of_restores_and_other_tokens_come_back(treadle, tmp_path):
    treadle("run", "add", "text=a")
    treadle("backup", early := tmp_path / "early")
    treadle("token", "create", "leaked"), treadle("token", "create", "good")
    treadle("backup", late := tmp_path / "late")
    treadle("token", "revoke", "leaked")
    for backup, revoked, left in [(late, ["leaked"], ["good"]), (early, [], []), (late, ["leaked"], ["good"])]:
        assert (treadle.json("restore", backup, "--replace")["revoked"], tokens(treadle)) == (revoked, left)


def test_the_stored_length_of_history_outlasts_a_restore(treadle, tmp_path, monkeypatch):
    treadle("run", "add", "text=a")
    treadle("backup", backup := tmp_path / "backup")
    monkeypatch.setenv(KEEP, "forever")
    treadle("work", "--until-idle")
    treadle("restore", backup, "--replace")
    assert treadle.json("status", code=1)["keep_history"] == "forever"


def released_backup(path, *names, site=None):
    """Returns the path of the release's backup, with tokens added, and the prefix and key of a site."""
    header, *pages, end = map(json.loads, gzip.decompress((RELEASE / "backup").read_bytes()).splitlines())
    added = [["treadle_token", [[name, name, 0, None]]] for name in names]
    added += [["treadle_site", [site]]] if site else []
    lines = [header, *pages, *added, {"end": end["end"] + len(added)}]
    path.write_bytes(gzip.compress("".join(json.dumps(line, separators=(",", ":")) + "\n" for line in lines).encode()))
    return path


class TestBackupsWithoutRecords:
    @pytest.fixture
    def environ(self, request, database, tmp_path):
        """A database that has not been migrated yet."""
        url = request.getfixturevalue("postgres_url") if database == "postgres" else f"sqlite:///{tmp_path / 'old.db'}"
        return {"TREADLE_DATABASE_URL": url, "OWNER": "owner@example.com"}

    @pytest.fixture
    def write_as_released(self, environ, database, tmp_path):
        def write(site=None):
            address = environ["TREADLE_DATABASE_URL"] if database == "postgres" else tmp_path / "old.db"
            with closing(backend_for(address).connect(durable=False, shared_file=False)) as connection:
                connection.begin(Mode.SOLE, 1)
                migrate(connection, "0003")
                connection.execute("INSERT INTO treadle_token VALUES ('good', 'good', 0, NULL)")
                connection.execute_many("INSERT INTO treadle_site VALUES (?, ?)", [site] if site else [])
                connection.commit(wrote=False)

        return write

    @pytest.mark.parametrize(
        ("site", "left"),
        [(("", "key"), []), (("/version-test", "switched"), []), (("", "other"), ["theirs"]), (None, ["theirs"])],
        ids=["same", "switched", "another", "never served"],
    )
    def test_the_backup_of_another_database_keeps_its_tokens(self, treadle, write_as_released, tmp_path, site, left):
        write_as_released(site)
        for _ in range(2):
            treadle("restore", released_backup(tmp_path / "backup", "theirs", site=("", "key")), "--replace")
            assert tokens(treadle) == left

    def test_a_token_that_the_database_lacked_at_its_upgrade_stays_revoked(self, treadle, write_as_released, tmp_path):
        write_as_released()
        for names, left in [(["leaked"], []), (["leaked", "lost", "good"], ["good"])]:
            treadle("restore", released_backup(tmp_path / "backup", *names), "--replace")
            assert tokens(treadle) == left

    def test_a_new_database_knows_of_no_revocation(self, treadle, tmp_path):
        treadle("run", "add", "text=a")
        for names in (["a"], ["a", "b"]):
            treadle("restore", released_backup(tmp_path / "backup", *names), "--replace")
            assert tokens(treadle) == names
