"""Starts whose connection to PostgreSQL fails."""

import pytest
from support import job_functions
from support.processes import wait_until
from support.separate_jobs import IN_A_TRANSACTION, TOGETHER, SeparateJobs

pytestmark = pytest.mark.parametrize("database", ["postgres"])

LONE, MANY = SeparateJobs.start_alone, SeparateJobs.start_together


@pytest.fixture
def site(open_site):
    return open_site("", job_functions.declare)


@pytest.fixture
def jobs(site, proxy):
    with SeparateJobs(site, proxy.url) as jobs:
        jobs.start_alone()  # it loads the app, so that the next start is one statement
        yield jobs


def assert_each_is_done_once(site, jobs, count):
    site.workers(1)
    wait_until(lambda: all(job.state != "active" for job in jobs.jobs()))
    assert (len(jobs.jobs()), jobs.wrong()) == (count, {})


@pytest.mark.parametrize("earlier", [0, 8], ids=["new connection", "used connection"])
@pytest.mark.parametrize(("start", "size"), [(LONE, 1), (MANY, TOGETHER)])
def test_a_start_whose_reply_is_lost_says_so_and_is_not_repeated(site, jobs, proxy, start, size, earlier):
    for _ in range(earlier):
        start(jobs)
    proxy.lose_commit_reply()
    start(jobs)
    assert proxy.struck.is_set()
    assert len(jobs.in_doubt) == size

    jobs.start_alone()
    assert len(jobs.started) == 2 + earlier * size
    assert_each_is_done_once(site, jobs, 2 + (earlier + 1) * size)


def cut(proxy, postgres):
    proxy.cut()


def end_on_the_server(proxy, postgres):
    """The server says why before it hangs up, as it does at a restart or an idle time-out."""
    name = proxy.url.rpartition("/")[2]
    postgres.execute(f"SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity WHERE datname = '{name}'")


@pytest.mark.parametrize("fault", [cut, end_on_the_server])
@pytest.mark.parametrize(("start", "size"), [(LONE, 1), (MANY, TOGETHER)])
def test_a_start_on_a_connection_that_died_while_idle_succeeds(site, jobs, proxy, postgres, fault, start, size):
    fault(proxy, postgres)
    wait_until(lambda: not proxy.links)
    start(jobs)
    assert (len(jobs.started), jobs.in_doubt) == (1 + size, set())
    assert_each_is_done_once(site, jobs, 1 + size)


def test_starts_in_a_transaction_that_loses_its_connection_do_not_exist(site, jobs, proxy):
    with jobs.transaction(commits=True):
        proxy.cut()
    assert len(jobs.in_doubt) == IN_A_TRANSACTION
    assert_each_is_done_once(site, jobs, 1)


def test_starts_in_a_transaction_whose_commit_got_no_reply_all_exist(site, jobs, proxy):
    with jobs.transaction(commits=True):
        for link in proxy.links:
            link.loses_reply = True
    assert len(jobs.in_doubt) == IN_A_TRANSACTION
    assert_each_is_done_once(site, jobs, 1 + IN_A_TRANSACTION)
