"""Treadle works in a database that publishes all its tables, as logical replication and change capture have it do."""

from contextlib import closing
from pathlib import Path

import pytest

from treadle.store import Store
from treadle.store.backends.address import backend_for
from treadle.store.backends.base import Mode
from treadle.store.migrations import migrate

pytestmark = pytest.mark.parametrize("database", ["postgres"])

RELEASE = Path(__file__).parent.parent / "releases" / "0.1.0"
PUBLISH = "CREATE PUBLICATION everything FOR ALL TABLES"
APP = """
    types:
      Note: {text: text, tags: list of text}
    workflows:
      add:
        steps:
          - create: Note
            set: {text: first, tags: [a, b]}
"""


@pytest.fixture
def environ(postgres_url, database):
    """A database that has not been migrated yet."""
    return {"TREADLE_DATABASE_URL": postgres_url, "OWNER": "owner@example.com"}


@pytest.fixture
def change_every_table(postgres, postgres_url):
    """Returns the tables' names. The server refuses a DELETE from one that it cannot publish, whatever the rows."""

    def change():
        tables = [name for (name,) in postgres.execute("SELECT tablename FROM pg_publication_tables", postgres_url)]
        postgres.execute("; ".join(f"DELETE FROM {name} WHERE FALSE" for name in tables), postgres_url)
        return " ".join(tables)

    return change


def test_a_new_database_and_its_restore(treadle, postgres, postgres_url, change_every_table, tmp_path):
    postgres.execute(PUBLISH, postgres_url)
    treadle.write(APP)
    treadle("run", "add")
    tables = change_every_table()
    assert all(f"treadle_{kind}" in tables for kind in ("state", "migration", "thing_", "items_"))
    treadle("backup", str(tmp_path / "backup"))
    treadle("restore", str(tmp_path / "backup"), "--replace", "--resume")
    change_every_table()
    treadle("run", "add")
    assert treadle.json("eval", "search for Note:count") == 2


def test_a_database_of_the_first_release(postgres, postgres_url, change_every_table, database):
    with closing(backend_for(postgres_url).connect(durable=False, shared_file=False)) as connection:
        connection.begin(Mode.SOLE, 1)
        migrate(connection, "0003")
        for (table,) in connection.query("SELECT relname FROM pg_class WHERE relreplident = 'f'"):
            connection.execute(f"ALTER TABLE {table} REPLICA IDENTITY DEFAULT")  # as that release left them
        connection.commit(wrote=False)
    postgres.execute(PUBLISH, postgres_url)
    Store(postgres_url).close()
    assert "treadle_state" in change_every_table()


def test_a_backup_of_the_first_release(treadle, postgres, postgres_url, change_every_table):
    postgres.execute(PUBLISH, postgres_url)
    treadle.write((RELEASE / "app.yaml").read_text(encoding="utf-8"))
    treadle("restore", str(RELEASE / "backup"))
    assert "treadle_thing_" in change_every_table()
