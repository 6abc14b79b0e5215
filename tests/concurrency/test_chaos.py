"""For a long run: CHAOS_FAULTS=5000 CHAOS_SEED=7 pytest -s tests/concurrency/test_chaos.py -k no_fault"""

import os
import time

import pytest
from concurrency import wrappers
from concurrency.chaos import Chaos

FAULTS = int(os.environ.get("CHAOS_FAULTS", 50))
SEED = int(os.environ.get("CHAOS_SEED", 1))

pytestmark = pytest.mark.usefixtures("postgres", "open_pooler")  # so as to be skipped where those are


def runs_done(chaos):
    return sum(job.runs["done"] for job in chaos.site.app.jobs())


def test_no_fault_loses_or_repeats_any_work(tmp_path):
    with Chaos(tmp_path, SEED) as chaos:
        began = time.monotonic()
        chaos.deal(FAULTS)
        seconds, meanwhile = time.monotonic() - began, runs_done(chaos)
        chaos.finish()
        separate = chaos.separate
        print(
            f"\nSeed {SEED}: {dict(chaos.dealt)} in {seconds:.0f} s, of which {chaos.paused:.0f} s without faults; "
            f"{dict(chaos.fed)} jobs, {runs_done(chaos)} runs ({meanwhile} before the faults ended), "
            f"{len(chaos.web.requests)} calls, {dict(chaos.parts)} parts of shared lists, "
            f"{chaos.retried.total()} POSTs held and retried; {len(separate.started)} separate jobs, "
            f"{len(separate.in_doubt)} more in doubt, {separate.retried.total()} held and retried"
        )
        assert separate.started and separate.in_doubt
        assert chaos.wrong() == {}


@pytest.mark.parametrize("broken", [True, False], ids=["broken", "whole"])
def test_the_chaos_run_catches_a_broken_fence(tmp_path, broken):
    """A thawed worker's answer to one call is then taken for the answer to a later one."""
    with Chaos(tmp_path, SEED, [(wrappers.without_fence,)] if broken else []) as chaos:
        for _ in range(5 if broken else 1):
            chaos.freeze_a_caller()
            chaos.finish()
            if wrong := chaos.wrong():
                break
        assert set(wrong) == ({"Receipt"} if broken else set())
