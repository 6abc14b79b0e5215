"""Helpers for tests of jobs in short form, and of starts through an application's own connection."""

import sqlalchemy as sa


def count_starts(engine):
    with engine.database.read() as unit:
        return unit.tx.journal.value("SELECT count(*) FROM treadle_start")


def with_driver(url, postgres, sqlite):
    return sa.make_url(url).set(drivername=sqlite if url.startswith("sqlite") else postgres)
