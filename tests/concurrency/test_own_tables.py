"""Workers that change the application's own rows side by side change each exactly once, whatever befalls them."""

from collections import Counter

import psycopg
import pytest
from support import accounts
from support.processes import PATIENCE, notice_deaths_at_once, wait_until

pytestmark = pytest.mark.parametrize("database", ["postgres"])

TRANSFERS, AUDITS = 200, 10
WRAPPERS = [(notice_deaths_at_once,)]


@pytest.mark.parametrize("count", [3, 100], ids=["few rows", "many rows"])
def test_transfers_are_made_once_through_deadlocks_and_a_kill(open_site, environ, count):
    with psycopg.connect(environ["TREADLE_DATABASE_URL"], autocommit=True) as own:
        own.execute(accounts.TABLES)
        site = open_site("", accounts.declare)
        workers = site.workers(4, wrappers=WRAPPERS)
        listed, separate = range(TRANSFERS - 20), range(TRANSFERS - 20, TRANSFERS)
        jobs = [site.schedule("transfer", ("number", list(listed)), accounts=count)]
        wait_until(lambda: own.execute("SELECT count(*) FROM entry").fetchone()[0])
        workers[0].kill()
        jobs += [site.schedule("transfer", number=number, accounts=count) for number in separate]
        jobs += [site.schedule("audit", number=number) for number in range(AUDITS)]
        assert {site.ended(job, 4 * PATIENCE).state for job in jobs} == {"done"}

        expected = Counter({0: AUDITS})
        for number in range(TRANSFERS):
            source, target = accounts.ends_of(number, count)
            expected[source] -= number
            expected[target] += number
        assert own.execute("SELECT * FROM account ORDER BY id").fetchall() == [(n, expected[n]) for n in range(100)]
        assert own.execute("SELECT * FROM entry ORDER BY 1").fetchall() == [(n,) for n in range(TRANSFERS)]
        assert [run.error for run in site.app.runs()] == [None] * (TRANSFERS + AUDITS)
