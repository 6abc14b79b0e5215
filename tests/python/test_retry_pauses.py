"""`Retry(after=)` pauses the runs that share the function's limit, and every attempt keeps its rate."""

import pytest
from support.harness import START

from treadle import Given, Retry, Run, each


@pytest.fixture
def seconds_of_calls(app, sandbox):
    """Calls a function for some accounts, and for more a second later. The first call raises `error`."""

    def seconds_of_calls(error, first, later, *, way="send", **limits):
        calls = []

        @app.call(**limits)
        def send(account: str) -> None:
            calls.append((account, round((box.now - START).total_seconds())))
            if len(calls) == 1:
                raise error

        @app.transaction
        def returning(run: Run, account: str) -> Given[None]:
            return send.given(account)

        box = sandbox()
        for accounts, wait in ((first, "1s"), (later, "1h")):
            app.schedule(app.workflow(way).given(account=each(list(accounts))))
            box.advance(wait)
        return sorted(calls)

    return seconds_of_calls


@pytest.mark.parametrize("way", ["send", "returning"])
def test_it_pauses_those_with_the_same_key_and_no_others(seconds_of_calls, way):
    calls = seconds_of_calls(Retry(after="1m"), "a", "ab", way=way, concurrency=5, per="account")
    assert calls == [("a", 0), ("a", 60), ("a", 60), ("b", 1)]


@pytest.mark.parametrize("way", ["send", "returning"])
@pytest.mark.parametrize("more", [{}, {"concurrency": 2}])
def test_after_the_pause_the_attempt_and_its_siblings_share_the_rate(seconds_of_calls, way, more):
    calls = seconds_of_calls(Retry(after="1m"), "a", "bcdef", way=way, rate="1/10s", **more)
    assert sorted(second for _, second in calls) == [0, 60, 70, 80, 90, 100, 110]
    assert calls[1][1] <= 70  # the line does not keep the attempt waiting


def test_without_a_time_it_pauses_for_the_back_off(seconds_of_calls):
    calls = seconds_of_calls(Retry(after=0), "a", "b", concurrency=5, retry={"backoff": "20s"})
    assert 20 <= calls[1][1] == calls[2][1] <= 22


@pytest.mark.parametrize(("error", "limits"), [(Retry(), {"concurrency": 5}), (Retry(after="1m"), {})])
def test_without_after_or_without_a_limit_only_that_call_waits(seconds_of_calls, error, limits):
    calls = seconds_of_calls(error, "a", "b", retry={"backoff": "20s"}, **limits)
    assert calls[1][1] >= 20 and calls[2] == ("b", 1)
