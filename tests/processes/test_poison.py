"""A call that kills its worker is found among many, and puts as few others in doubt as it can."""

import signal

import pytest
from support.processes import notice_deaths_at_once, wait_until

APP = """
workflows:
  crash:
    steps:
      - http:
          url: ${env API}/crash
  fetch:
    parameters: {n: number}
    steps:
      - http:
          url: ${env API}/fetch
  pay:
    parameters: {n: number}
    steps:
      - http:
          method: POST
          url: ${env API}/pay
"""
CALLS = 5


def test_it_is_held_after_five_deaths_with_only_the_first_two_in_company(open_site, web):
    site = open_site(APP)
    workers = []

    def is_crashing():
        return bool(list(site.app.runs(job=culprit, state="running")))

    def answer(request):
        worker, is_early = workers[-1], len(workers) <= 2
        if request.path == "/crash":
            wait_until(lambda: not is_early or len(list(site.app.runs(state="running"))) == CALLS)
            worker.kill()
        elif is_crashing():
            wait_until(lambda: worker is not workers[-1])
        return 200, {}

    def restart_the_dead():
        if not workers or not workers[-1].is_alive:
            assert not workers or workers[-1].wait() == -signal.SIGKILL
            workers.append(site.start("work", "--calls", str(CALLS), wrappers=[(notice_deaths_at_once,)]))
        return all(job.state != "active" for job in site.app.jobs())

    web.answer = answer
    culprit = site.schedule("crash")
    fetches = site.schedule("fetch", ("n", (1.0, 2.0)))
    payments = site.schedule("pay", ("n", tuple(map(float, range(40)))))
    wait_until(restart_the_dead, 90)

    assert len(workers) - 1 == 5
    [held] = site.app.runs(job=culprit)
    assert held.state == "held" and "keeps killing its worker" in held.error
    assert [step.outcome for step in site.app.run(held.run).steps] == ["cut off"] * 5
    assert site.app.job(fetches).state == "done"
    counts = site.app.job(payments).runs
    assert counts["held"] <= 2 * (CALLS - 1)
    assert counts["done"] == 40 - counts["held"]
    paid = [request.headers["Idempotency-Key"] for request in web.requests if request.path == "/pay"]
    assert len(paid) == len(set(paid)) >= counts["done"]


@pytest.mark.parametrize("kills", [2, 3])
def test_calls_that_were_cut_off_by_chance_all_end(open_site, web, kills):
    site = open_site(APP)
    web.block()
    job = site.schedule("fetch", ("n", (1.0, 2.0, 3.0)))
    for kill in range(1, kills + 1):
        worker = site.start("work", wrappers=[(notice_deaths_at_once,)])
        web.wait_for(3 * kill)  # side by side, also after two deaths
        worker.kill()
    web.release()
    site.start("work", wrappers=[(notice_deaths_at_once,)])
    assert site.ended(job).state == "done"
    for run in site.app.runs():
        steps = site.app.run(run.run).steps
        assert [step.outcome for step in steps] == ["cut off"] * kills + ["done"]
        assert steps[0].note == "Its worker died during the call."
