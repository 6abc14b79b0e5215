"""For a long run: CHAOS_FAULTS=1000 CHAOS_SEED=7 pytest -s tests/concurrency/test_chaos.py"""

import os

import pytest
from concurrency import wrappers
from concurrency.chaos import Chaos

FAULTS = int(os.environ.get("CHAOS_FAULTS", 50))
SEED = int(os.environ.get("CHAOS_SEED", 1))


def test_no_fault_loses_or_repeats_any_work(tmp_path, durable_postgres):
    with Chaos(tmp_path, durable_postgres, SEED) as chaos:
        chaos.deal(FAULTS)
        chaos.finish()
        separate = chaos.separate
        runs = sum(job.runs["done"] for job in chaos.site.app.jobs())
        print(
            f"\nSeed {SEED}: {dict(chaos.dealt)}; {chaos.rounds} rounds, {runs} runs, {len(chaos.web.requests)} calls, "
            f"{chaos.retried.total()} POSTs held and retried; {len(separate.started)} separate jobs, "
            f"{len(separate.in_doubt)} more in doubt, {separate.retried.total()} held and retried"
        )
        assert separate.started and separate.in_doubt
        assert chaos.wrong() == {}


@pytest.mark.parametrize("broken", [True, False], ids=["broken", "whole"])
def test_the_chaos_run_catches_a_broken_fence(tmp_path, durable_postgres, broken):
    """A thawed worker's answer to one call is then taken for the answer to a later one."""
    with Chaos(tmp_path, durable_postgres, SEED, [(wrappers.without_fence,)] if broken else []) as chaos:
        for _ in range(5 if broken else 1):
            chaos.freeze_a_caller()
            chaos.finish()
            if wrong := chaos.wrong():
                break
        assert set(wrong) == ({"Receipt"} if broken else set())
