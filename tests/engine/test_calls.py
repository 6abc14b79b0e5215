"""Outside steps: checkpoints, attempts, calls in doubt, leases, and what a person can do about them."""

import time
from contextlib import suppress
from itertools import pairwise

import pytest
from support.smtp import MailServer
from support.web import HANG_UP, PATIENCE, closed_port

from treadle.engine.admin.control import ManualResult
from treadle.errors import TreadleError

APP = """
settings:
  email: {from: app@example.com}
services:
  api:
    url: ${env API}
types:
  Note: {text: text}
workflows:
  pay:
    retry: {attempts: 4, backoff: 10s, max_backoff: 30s}
    parameters: {n: {type: number, default: 1}}
    steps:
      - create: Note
        set: {text: before}
      - http: {service: api, method: POST, url: /pay, returns: {code: text}}
        as: reply
      - create: Note
        set:
          text: after ${reply's code}
  nested:
    steps:
      - let: '"outer"'
        as: word
      - use: middle
        as: inner
        only_when: search for Note:count is 0
      - create: Note
        set:
          text: ${word} ${inner's codes}
  middle:
    steps:
      - use: pay
      - http: {service: api, url: /first, returns: {code: text}}
        as: first
      - http: {service: api, url: /second, returns: {code: text}}
        as: second
      - return:
          codes: ${first's code}${second's code}
  note:
    steps:
      - create: Note
        set: {text: plain}
  mail:
    steps:
      - email: {to: ada@example.com, subject: Hello, body: Hello}
"""
CALL, LAST = "      - http: {service: api, method: POST", "          text: after ${reply's code}\n"
GET = APP.replace("method: POST", "method: GET")
CONTINUES = APP.replace("as: reply", "as: reply\n        on_error: continue")
FAILS = "      - fail: not yet\n"
OK = (200, {"code": "ok"})


@pytest.fixture
def web(web):
    web.script(OK)
    return web


@pytest.fixture
def start(start, web):
    return lambda text=APP, **variables: start(text, **{"API": web.url} | variables)


def notes(h):
    return h.eval("search for Note's text")


def keys(web):
    return [request.headers["Idempotency-Key"] for request in web.requests]


def paths(web):
    return [request.path for request in web.requests]


def retry(h, job, **options):
    effect = h.app.retry([job], **options)
    h.work()
    return effect


def seconds_between_calls(h, web, *answers):
    times = []
    web.script(*answers)
    answer = web.answer
    web.answer = lambda request: times.append(h.now) or answer(request)
    h.schedule("pay")
    h.work("3d")
    return [(later - earlier).total_seconds() for earlier, later in pairwise(times)]


def die_during_the_call(h):
    worker = h.app.database.worker(h.app.caller, calls=1, in_threads=False)
    with suppress(InterruptedError), worker.present():
        worker.step()
        raise InterruptedError


def test_steps_before_a_call_are_committed_and_the_database_is_free_during_it(start, web):
    h, seen = start(), []

    def answer(request):
        seen.append((notes(h), [run.state for run in h.runs()]))
        h.schedule("note")
        return OK

    web.answer = answer
    assert h.run("pay").state == "done"
    assert seen == [(["before"], ["running"])]
    assert sorted(notes(h)) == ["after ok", "before", "plain"]


def test_a_run_goes_on_inside_use_with_its_values_and_without_asking_conditions_again(start, web):
    web.script(OK, (200, {"code": "a"}), (503, {}), (200, {"code": "b"}))
    h = start()
    h.schedule("nested")
    h.work("1m")
    assert paths(web) == ["/pay", "/first", "/second", "/second"]
    assert notes(h) == ["before", "after ok", "outer ab"]
    steps = [step.step for step in h.app.run("run-1").steps]
    assert steps == ["1", "2.1.1", "2.1.2", "2.1.3", "2.1", "2.2", "2.3", "2.4", "2", "3"]


def test_each_call_has_a_key_of_its_own(start, web):
    h = start()
    h.run("nested")
    h.run("pay", ("n", [1, 2]))
    assert len(set(keys(web))) == 5


def test_back_off_doubles_up_to_its_most_and_then_the_step_fails(start, web):
    h = start(GET)
    gaps = seconds_between_calls(h, web, (500, {}))
    assert all(least <= gap <= least * 1.1 for gap, least in zip(gaps, [10, 20, 30], strict=True))
    [run] = h.runs("failed")
    assert "Step 2" in run.error and "500" in run.error and "after 4 attempts" in run.error
    assert (len(set(keys(web))), notes(h)) == (1, ["before"])


@pytest.mark.parametrize(("status", "told", "gap"), [(429, 120, 120), (503, 120, 120), (429, 10**9, 86_400)])
def test_a_post_that_surely_did_nothing_waits_as_told(start, web, status, told, gap):
    h = start()
    assert seconds_between_calls(h, web, (status, {}, {"Retry-After": told}), OK) == [gap]
    assert (notes(h), h.runs()[0].error, len(set(keys(web)))) == (["before", "after ok"], None, 1)


def test_a_run_between_attempts_says_so(start):
    with closed_port() as port:
        h = start(API=f"http://127.0.0.1:{port}")
        h.run("pay")
    [run] = h.runs("waiting")
    assert run.waiting_for == "its next attempt" and run.error.startswith("Attempt 1 of 4")


def test_retry_gives_as_many_attempts_again_with_the_same_key(start, web):
    web.script(*[(500, {})] * 7, OK)
    h = start(GET)
    job = h.schedule("pay")
    h.work("1h")
    h.app.retry([job])
    h.work("1h")
    assert (notes(h), len(keys(web)), len(set(keys(web)))) == (["before", "after ok"], 8, 1)


def test_a_refused_call_fails_at_once(start, web):
    web.script((404, {}))
    h = start()
    assert h.run("pay").state == "failed"
    assert (len(web.requests), notes(h)) == (1, ["before"])


@pytest.mark.parametrize("answer", [(500, {}), (503, {}), HANG_UP], ids=["500", "503", "hang-up"])
@pytest.mark.parametrize("text", [APP, CONTINUES], ids=["plain", "on_error"])
def test_a_post_in_doubt_is_held_until_a_person_retries_it(start, web, text, answer):
    web.script(answer, OK)
    h = start(text)
    job = h.schedule("pay")
    h.work("1d")
    [run] = h.runs("held")
    assert "treadle retry run-1 --result" in run.error and len(web.requests) == 1
    retry(h, job)
    assert (notes(h), len(keys(web)), len(set(keys(web)))) == (["before", "after ok"], 2, 1)


def test_a_post_that_is_safe_to_repeat_goes_again(start, web):
    h = start(APP.replace("method: POST", "method: POST, safe_to_repeat: yes"))
    assert len(seconds_between_calls(h, web, HANG_UP, OK)) == 1
    assert notes(h) == ["before", "after ok"]


@pytest.mark.parametrize("workflow", ["pay", "nested"])
@pytest.mark.parametrize(
    ("options", "note"), [({"result": ManualResult({"code": "told"})}, "after told"), ({"skip_step": True}, "after ")]
)
def test_a_call_in_doubt_can_be_settled_without_making_it(start, web, workflow, options, note):
    web.script((500, {}), OK)
    h = start()
    job = h.run(workflow).job
    retry(h, job, **options)
    assert (h.app.job(job).state, notes(h)[:2], paths(web).count("/pay")) == ("done", ["before", note], 1)


@pytest.mark.parametrize(
    ("items", "result", "message"), [([1], {"cod": "x"}, "code"), ([1, 2], {"code": "x"}, "Name the run")]
)
def test_a_result_that_does_not_fit_changes_nothing(start, web, items, result, message):
    web.script((500, {}))
    h = start()
    job = h.run("pay", ("n", items)).job
    with pytest.raises(TreadleError, match=message):
        h.app.retry([job], result=ManualResult(result))
    assert len(h.runs("held")) == len(items)


def test_on_error_lets_later_steps_read_the_status_and_the_error(start, web):
    web.script((402, {"why": "declined"}))
    h = start(CONTINUES.replace("${reply's code}", "${reply's status} ${reply's error}"))
    assert h.run("pay").state == "done"
    assert notes(h)[1].startswith("after 402 POST") and "declined" in notes(h)[1]


def test_on_error_around_use_keeps_what_its_checkpoints_committed(start, web):
    web.script(OK, (404, {}))
    h = start(APP.replace("as: inner", "as: inner\n        on_error: continue"))
    assert h.run("nested").state == "done"
    assert (paths(web), notes(h)) == (["/pay", "/first"], ["before", "after ok", "outer "])


@pytest.mark.parametrize("answer", [OK, (402, {})], ids=["answered", "refused"])
def test_retrying_a_later_step_does_not_make_the_call_again(start, web, answer):
    web.script(answer)
    h = start(CONTINUES.replace(LAST, LAST + FAILS))
    job = h.run("pay").job
    assert (h.app.job(job).state, notes(h)) == ("failed", ["before"])
    with pytest.raises(TreadleError, match="did not stop at a call"):
        h.app.retry([job], result=ManualResult({"code": "x"}))
    h.edit(FAILS, "")
    retry(h, job)
    assert (h.app.job(job).state, len(notes(h)), len(web.requests)) == ("done", 2, 1)


@pytest.mark.parametrize("workflow", ["pay", "nested"])
def test_retry_takes_up_a_mended_call(start, web, workflow):
    web.script((404, {}), OK)
    h = start()
    job = h.run(workflow).job
    h.edit("url: /pay", "url: /v2/pay")
    retry(h, job)
    assert (paths(web)[:2], notes(h)[:2]) == (["/pay", "/v2/pay"], ["before", "after ok"])
    assert keys(web)[0] != keys(web)[1]  # the first was refused, and the request has changed


def test_retry_keeps_the_old_version_where_a_committed_step_changed(start, web):
    web.script((404, {}), OK)
    h = start()
    job = h.run("pay").job
    h.write(APP.replace("text: before", "text: first").replace("text: after", "text: last"))
    assert "keeps its version" in retry(h, job).notes[0]
    assert notes(h) == ["before", "after ok"]


@pytest.mark.parametrize("step", ["use: note", "http: {service: api, method: PUT, url: /other}"], ids=["use", "http"])
def test_a_call_in_doubt_keeps_its_key_when_a_step_is_put_before_it(start, web, step):
    web.script((500, {}), OK)
    h = start()
    job = h.run("pay").job
    h.edit(CALL, f"      - {step}\n{CALL}")
    retry(h, job)
    assert [path for path, key in zip(paths(web), keys(web), strict=True) if key == keys(web)[0]] == ["/pay", "/pay"]


def test_a_missing_variable_holds_the_run_until_it_is_set(start, web):
    h = start(CONTINUES, API="")
    job = h.run("pay").job
    assert "`env API` is not set" in h.runs("held")[0].error
    h = start(CONTINUES)
    retry(h, job)
    assert notes(h) == ["before", "after ok"]


GUARDED = """
types:
  Note: {text: text}
workflows:
  enter:
    parameters: {code: text}
    only_when: code is not env OLD
    steps:
      - {create: Note, set: {text: in}, only_when: code is env CODE, on_error: continue}
  misread:
    steps:
      - {stop: yes, only_when: "env CODE:truncated to 8:converted to number is 1"}
"""


def test_a_condition_reads_a_variable_and_never_shows_it(start):
    h = start(GUARDED)
    job = h.run("enter", code="open-sesame").job
    for variables, missing in (({"OLD": "swordfish"}, "OLD"), ({"OLD": "swordfish", "CODE": "open-sesame"}, "CODE")):
        assert f"`env {missing}` is not set" in h.runs("held")[0].error
        h = start(GUARDED, **variables)
        retry(h, job)
    assert [h.run("enter", code=code).state for code in ("swordfish", "guess")] == ["done", "done"]
    h.run("misread")
    [failed] = h.runs("failed")
    assert (notes(h), "reads a secret" in failed.error, "open-ses" in str(failed)) == (["in"], True, False)


def test_an_email_goes_again_with_the_same_message_id(start):
    with MailServer() as mail:
        mail.script("451 Later", HANG_UP, "250 OK")
        h = start(TREADLE_SMTP_URL=mail.url)
        job = h.schedule("mail")
        h.work("1m")
    assert (h.app.job(job).state, len(mail.mails)) == ("done", 3)
    assert len({each.message["Message-ID"] for each in mail.mails}) == 1


def test_an_email_with_nowhere_to_go_is_held(start):
    h = start()
    h.run("mail")
    assert "TREADLE_SMTP_URL" in h.runs("held")[0].error


# One step of a worker makes the call, and only its next step records the answer: in between, the call is on its way.


@pytest.mark.parametrize(
    ("text", "state", "calls", "written"),
    [(GET, "done", 2, ["before", "after second"]), (APP, "held", 1, ["before"])],
    ids=["GET", "POST"],
)
def test_a_frozen_worker_loses_its_lease_and_records_nothing(start, web, text, state, calls, written):
    web.script((200, {"code": "first"}), (200, {"code": "second"}))
    h = start(text)
    job, frozen = h.schedule("pay"), h.new_worker()
    frozen.step()
    h.clock.millis += 9_000
    h.work()
    assert h.runs()[0].state == "running"
    h.clock.millis += 1_000
    h.worker.step()
    frozen.step()
    h.work("1m")
    assert (h.app.job(job).state, len(web.requests), notes(h)) == (state, calls, written)


def test_a_call_that_lasts_many_leases_is_made_once(start, web):
    h = start(GET)
    job, caller = h.schedule("pay"), h.new_worker(in_threads=True)
    web.block()
    for _ in range(10):
        caller.step()
        h.clock.millis += 5_000
        h.work()
    web.release()
    finish(h, caller, job)
    assert (len(web.requests), notes(h)) == (1, ["before", "after ok"])


@pytest.mark.parametrize(("text", "state", "calls"), [(GET, "done", 2), (APP, "held", 1)], ids=["GET", "POST"])
def test_a_dead_workers_call_is_taken_over_without_waiting_for_its_lease(start, web, text, state, calls):
    h = start(text)
    job = h.schedule("pay")
    die_during_the_call(h)
    h.work("4s")
    h.clock.millis += 1000
    h.work()
    assert (h.app.job(job).state, len(keys(web)), len(set(keys(web)))) == (state, calls, 1)
    assert notes(h).count("before") == 1


@pytest.mark.parametrize("target", ["job-1", "run-1"])
def test_cancel_during_a_call_drops_its_answer(start, web, target):
    h = start()
    job = h.schedule("pay")
    h.worker.step()
    h.app.cancel([target])
    h.work("1h")
    assert (h.app.job(job).state, len(web.requests), notes(h)) == ("cancelled", 1, ["before"])


@pytest.mark.parametrize("target", [["job-1"], None])
def test_pause_during_a_call_keeps_its_answer_for_later(start, web, target):
    h = start()
    job = h.schedule("pay")
    h.worker.step()
    h.app.pause(target)
    h.work("1h")
    assert (h.app.job(job).state, notes(h)) == ("paused", ["before"])
    h.app.resume(target)
    h.work()
    assert (len(web.requests), notes(h)) == (1, ["before", "after ok"])


def test_database_work_goes_on_while_calls_take_all_the_room(start, web):
    h = start()
    job, worker = h.schedule("pay", ("n", range(10))), h.new_worker(calls=3, in_threads=True)
    web.block()
    h.clock.drive(worker, h.now)
    web.wait_for(3)
    other = h.schedule("note")
    h.clock.drive(worker, h.now)
    assert (h.app.job(other).state, h.app.job(job).runs["running"]) == ("done", 3)
    assert {run.waiting_for for run in h.runs("waiting")} == {"a worker with room for another call"}
    assert not worker.is_busy and not worker.is_idle
    web.release()
    finish(h, worker, job)
    assert (len(web.requests), notes(h).count("before"), notes(h).count("after ok")) == (10, 10, 10)


def test_jobs_take_turns_at_the_room_for_calls(start, web):
    h = start(APP.replace("url: /pay", 'url: "/${n}"'))
    worker = h.new_worker(calls=1)
    h.schedule("pay", ("n", range(50)))
    worker.step()
    h.schedule("pay", n=99)
    h.clock.drive(worker, h.now)
    assert len(web.requests) == 51 and paths(web).index("/99") < 5


def finish(h, worker, job):
    deadline = time.monotonic() + PATIENCE
    while h.app.job(job).state == "active":
        assert time.monotonic() < deadline
        worker.step()


def test_a_fault_in_a_call_leaves_it_in_doubt_and_not_open_for_ever(start, monkeypatch):
    monkeypatch.setattr("treadle.outside.exchange.Exchange.__call__", lambda self: 1 / 0)
    h = start(APP)
    assert h.run("pay").state == "held"
    assert "ZeroDivisionError" in h.runs("held")[0].error
