"""`process=True`: a call's body in a child process."""

import os
import signal
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest
from support.processes import wait_until

from treadle import JobError, TreadleError, User, each

TASKS = """
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from treadle import App, Given, Retry, current, idempotency_key

app = App(database_url={url!r})
here = Path(__file__).parent


@app.call
def note(text: str) -> str:
    return text


@app.call(process=True, retry={{"attempts": 2, "backoff": "1ms"}})
async def describe(numbers: list[int]) -> Given[list[str]]:
    run = current()
    started = await app.schedule_async(note.given(idempotency_key()))
    if run.attempt == 1:
        raise Retry
    run.progress(sum(numbers), 10_000)
    return passed_on.given([run.id, run.user.email, started.id, str(os.getpid())])


@app.call
def passed_on(facts: list[str]) -> list[str]:
    return facts


@app.call(process=True)
def wait_for(name: str) -> int:
    current().progress(1)
    while not (here / name).exists():
        time.sleep(0.01)
    return os.getpid()


@app.call(process=True)
def spin() -> None:
    helper = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
    (here / "new").write_text(f"{{os.getpid()}} {{helper.pid}}")
    (here / "new").rename(here / "ids")
    re.match("(a+)+b", "a" * 99) if sys.platform == "linux" else time.sleep(600)  # the first keeps the GIL


@app.call
def fork() -> None:
    if not (pid := os.fork()):
        time.sleep(600)
        os._exit(0)
    (here / "pid").write_text(str(pid))
    (here / "pid").rename(here / "forked")


@app.call(process=True, timeout="50ms")
def slow() -> None:
    time.sleep(600)


@app.call(process=True)
def die(how: str) -> None:
    {{"exit": lambda: os._exit(3), "kill": lambda: os.kill(os.getpid(), 9), "raise": lambda: 1 / 0}}[how]()
"""


@pytest.fixture
def tasks(tmp_path, url, monkeypatch):
    (tmp_path / "heavy.py").write_text(TASKS.format(url=url), encoding="utf-8")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr("treadle.engine.worker.calls.PROCESSES", 2)
    with (module := import_module("heavy")).app:
        yield module
    del sys.modules["heavy"]


def wait_for_end_of(ids):
    def is_alive(pid):
        try:
            os.kill(pid, 0)
            return sys.platform != "linux" or ") Z " not in Path(f"/proc/{pid}/stat").read_text(encoding="utf-8")
        except (ProcessLookupError, FileNotFoundError):
            return False

    wait_until(lambda: not any(is_alive(int(pid)) for pid in ids.read_text().split()))


def test_the_body_has_its_run_and_starts_a_job_once(tasks):
    ada = tasks.app.create(User, email="ada@example.com")
    job = tasks.app.schedule(tasks.describe.given(list(range(100))), user=ada)
    with tasks.app.worker():
        run, email, started, pid = job.wait(120)
    assert (run, email, job.progress) == (job.run, "ada@example.com", (4950, 10_000))
    assert [each.job for each in tasks.app.engine.runs() if each.workflow == "note"] == [started]
    assert int(pid) != os.getpid()


def test_calls_wait_for_a_process_without_running_or_keeping_others_out(tasks, tmp_path):
    app = tasks.app
    jobs = [app.schedule(tasks.wait_for.given("go")) for _ in range(5)]
    jobs.append(app.schedule(tasks.wait_for.given(each(["go"] * 45))))
    with app.worker(calls=3, grace=0):
        wait_until(lambda: sum(run.progress == 1 for run in app.engine.runs()) == 2)
        assert app.schedule(tasks.note.given("mail")).wait(120) == "mail"
        wait_until(lambda: sum(run.waiting_for == "a worker with a free process" for run in app.engine.runs()) == 48)
        (tmp_path / "go").touch()
        jobs[-1].wait(120)
        assert len({job.wait(120) for job in jobs[:5]}) <= 2


def test_a_time_out_or_a_death_is_a_clear_outcome(tasks):
    reasons = {
        "within its `timeout` of 50ms, so its process was killed": tasks.slow.given(),
        "The process of `die` exited with status 3": tasks.die.given("exit"),
        "ended by signal 9 .* perhaps for lack of memory": tasks.die.given("kill"),
        "ZeroDivisionError": tasks.die.given("raise"),
    }
    with tasks.app.worker():
        for reason, job in zip(reasons, tasks.app.schedule_many(reasons.values()), strict=True):
            with pytest.raises(JobError, match=f"held.*{reason}"):
                job.wait(120)


def test_a_cancel_kills_it_with_all_that_it_started(tasks, tmp_path):
    job = tasks.app.schedule(tasks.spin.given())
    with tasks.app.worker(grace=0):
        wait_until((tmp_path / "ids").exists)
        job.cancel()
        wait_for_end_of(tmp_path / "ids")
        [step] = wait_until(lambda: tasks.app.engine.run(job.run).steps)
    assert "The process of `spin` was killed." in step.note


def test_none_is_left_after_its_worker_is_killed(tasks, tmp_path):
    tasks.app.schedule(tasks.spin.given())
    with subprocess.Popen([sys.executable, "-m", "treadle", "work", "--app", tmp_path / "heavy.py"]) as worker:
        try:
            wait_until((tmp_path / "ids").exists)
            tasks.app.schedule(tasks.fork.given())  # which inherits the worker's pipes, and outlives it
            wait_until((tmp_path / "forked").exists)
        finally:
            worker.send_signal(signal.SIGKILL)
    try:
        wait_for_end_of(tmp_path / "ids")
    finally:
        os.kill(int((tmp_path / "forked").read_text()), signal.SIGKILL)


@pytest.mark.parametrize(
    ("guard", "said"), [('if __name__ == "__main__": ', "4"), ("", "uses the app while it is being imported")]
)
def test_a_script_needs_its_guard(tmp_path, guard, said):
    (tmp_path / "script.py").write_text(
        "import treadle\napp = treadle.App()\n@app.call(process=True)\ndef square(n: int) -> int: return n * n\n"
        f"{guard}print(app.run(square.given(2)))",
        encoding="utf-8",
    )
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=120)
    assert said in (done.stdout if guard else done.stderr)


def test_a_function_that_no_import_declares_is_held_but_runs_in_a_sandbox(app, new_app, sandbox):
    def pid() -> int:
        return os.getpid()

    pid.__module__ = "os"  # which can be imported, unlike this file
    with pytest.raises(JobError, match=r"held.*`pid` cannot run in a process.*top level of a module"):
        app.run(app.call(process=True)(pid).given())
    given = (other := new_app()).call(process=True)(pid).given()
    box = sandbox(other)
    job = other.schedule(given)
    box.advance("1m")
    assert job.result == os.getpid()


def test_a_transaction_function_cannot_have_a_process(app):
    app.transaction(process=True)(lambda run: None)
    with pytest.raises(TreadleError, match=r"`process` is for an `@app\.call`"):
        app.engine.load()
