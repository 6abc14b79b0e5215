"""Signals, pipes and terminals, with real processes."""

import os
import pty
import re
import select
import signal
import tracemalloc
from contextlib import redirect_stdout
from pathlib import Path

import pytest
from support.command import PATIENCE
from support.web import WebServer

from treadle.cli import main


@pytest.fixture
def server(treadle):
    """Holds back its answer to the workflow `charge` until it is released."""
    with WebServer() as server:
        server.block()
        step = f'http: {{method: POST, url: "{server.url}"}}'
        treadle.edit("workflows:\n", f"workflows:\n  charge:\n    steps:\n      - {step}\n")
        yield server


@pytest.fixture
def terminal():
    """Our end and the command's."""
    ends = pty.openpty()
    yield ends
    for end in ends:
        os.close(end)


def read_until(screen, pattern):
    seen = b""
    while not re.search(pattern, seen.decode(errors="replace")):
        assert select.select([screen], [], [], PATIENCE)[0], seen
        seen += os.read(screen, 4096)
    return seen.decode(errors="replace")


def many_runs(treadle, count):
    treadle("schedule", "add", "--for-each", f"n@{treadle.write(str(list(range(count))), 'n.json')}")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_one_signal_lets_the_call_end(treadle, server, number):
    treadle("schedule", "charge")
    worker = treadle.spawn("work")
    server.wait_for(1)
    worker.send_signal(number)
    read_until(worker.stderr.fileno(), "Stopping")
    server.release()
    assert "Go on with: treadle work --app" in worker.communicate(timeout=PATIENCE)[1]
    assert worker.returncode == 0
    assert (treadle.json("follow", "job-1")["state"], len(server.requests)) == ("done", 1)


def test_a_second_signal_cuts_the_call_off(treadle, server):
    process = treadle.spawn("run", "charge")
    server.wait_for(1)
    process.send_signal(signal.SIGINT)
    read_until(process.stderr.fileno(), "another Ctrl-C")
    process.send_signal(signal.SIGINT)
    out, err = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert "is held" in out and "Stopping now." in err and "stopped during the call" in err


def test_calls_limits_how_many_are_open(treadle, server):
    for _ in range(3):
        treadle("schedule", "charge")
    treadle.spawn("work", "--calls", "2")
    server.wait_for(2)
    assert [run["state"] for run in treadle.json("runs")] == ["running", "running", "waiting"]


def test_a_terminal_gets_a_bar_and_its_cursor_back(treadle, terminal):
    screen, tty = terminal
    process = treadle.spawn("run", "add", "--for-each", "n=[1, -1, 3]", "--at", "2099-01-01", stderr=tty)
    read_until(screen, "━.*0 of 3, next run in .*, at 2099-01-01 00:00:00 CET")
    process.send_signal(signal.SIGINT)
    assert "\x1b[?25h" in read_until(screen, "Go on:  treadle follow job-1 --app")
    assert process.communicate(timeout=PATIENCE)[0].startswith("job-1 (add) is active\n")
    assert process.returncode == 1


def test_work_goes_on_when_nobody_reads_its_log(treadle):
    treadle("schedule", "add")
    unread, log = os.pipe()
    os.close(unread)
    worker = treadle.spawn("work", "--until-idle", stderr=log)
    os.close(log)
    assert worker.wait(PATIENCE) == 0
    assert treadle.json("jobs", "job-1")["state"] == "done"


def test_a_command_runs_with_its_streams_closed(treadle):
    assert treadle.spawn("run", "add", preexec_fn=lambda: os.closerange(0, 3)).wait(PATIENCE) == 0
    assert treadle.json("eval", "search for Note:count") == 1


@pytest.mark.parametrize("words", ["runs", "runs --json", "export Note", "jobs"])
def test_a_closed_pipe_ends_a_command_quietly(treadle, words):
    many_runs(treadle, 1000)
    unread, out = os.pipe()
    os.close(unread)
    process = treadle.spawn(*words.split(), stdout=out)
    os.close(out)
    assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == ("", 141)


def test_ctrl_c_ends_a_listing_without_a_traceback(treadle):
    many_runs(treadle, 20_000)
    process = treadle.spawn("runs")
    read_until(process.stdout.fileno(), "run-1 ")
    process.send_signal(signal.SIGINT)
    assert (process.communicate(timeout=PATIENCE)[1], process.returncode) == ("Stopped.\n", 130)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_listing_runs_does_not_hold_them(treadle, flags):
    def peak():
        with Path(os.devnull).open("w") as nowhere, redirect_stdout(nowhere):
            tracemalloc.start()
            try:
                assert main(["runs", *flags, "--app", str(treadle.folder)]) == 0
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    many_runs(treadle, 600)
    few = peak()
    many_runs(treadle, 6000)
    assert peak() < few + 400_000


def test_export_sends_no_control_codes_to_a_terminal(treadle, terminal):
    screen, tty = terminal
    treadle("run", "add", "text=a\x1b[2Jb")
    treadle.spawn("export", "Note", stdout=tty)
    assert "\x1b" not in read_until(screen, r"a\\x1b\[2Jb")
    assert treadle.spawn("export", "Note", "--format", "xlsx", stdout=tty).wait(PATIENCE) == 2


@pytest.mark.parametrize(("answer", "code", "left"), [(b"y\n", 0, 0), (b"\n", 2, 1), (b"\x04", 130, 1)])
def test_drop_asks_first(treadle, terminal, answer, code, left):
    screen, tty = terminal
    treadle.write("types: {Item: {size: text}}")
    treadle("import", treadle.write("size\n12\n", "items.csv"), "--type", "Item")
    treadle.edit("Item", "Other")
    process = treadle.spawn("drop", "Item", stdin=tty, stderr=tty)
    read_until(screen, r"Delete all the data of the type Item for good\?")
    os.write(screen, answer)
    assert process.wait(PATIENCE) == code
    treadle.edit("Other", "Item")
    assert treadle.json("eval", "search for Item:count") == left
