"""Real `treadle` processes, to be signalled, frozen and killed.

They are forked from a parent that has done the imports, so hundreds can start in a test. Each may first run wrappers:
functions that change a constant or hook a fault point, since a test's own module cannot be imported there.
"""

import itertools
import multiprocessing
import multiprocessing.connection
import os
import signal
import sys
import sysconfig
import textwrap
import threading
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from support.web import PATIENCE

from treadle import App, fault_points
from treadle.app import Engine
from treadle.cli import main
from treadle.engine.execute import poison
from treadle.engine.worker import worker
from treadle.store.backends.postgres import backend, connection
from treadle.store.data.things import Things
from treadle.store.queue import workers

FORKS = multiprocessing.get_context("forkserver")
_LIBRARIES = ["pytest", "psutil", "http.server", "pydantic.main", "typer"]
FORKS.set_forkserver_preload([*_LIBRARIES, "treadle.app", "treadle.cli.program", App.__module__, connection.__name__])

PROGRAM = "from {0} import {1}\nfrom treadle import App\n\napp = App()\n{1}(app, {2!r})\n"
SHORT_LEASE = 1.5  # seconds
IDLE, IN_A_BATCH, ISOLATING = range(3)
_POLLING = threading.Lock()  # a fork's exit code can be read only once, and a second thread would get 255


def wait_until(condition, patience=PATIENCE, every=0.005):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {patience} s"
        time.sleep(every)
    return value


class Process:
    def __init__(self, arguments, variables, wrappers, output):
        self._output = output
        self._fork = FORKS.Process(target=_main, args=(arguments, variables, wrappers, output), daemon=True)
        with _POLLING:  # it polls all the others
            self._fork.start()

    @property
    def is_alive(self):
        with _POLLING:
            return self._fork.is_alive()

    @property
    def is_frozen(self):
        return psutil.Process(self._fork.pid).status() == psutil.STATUS_STOPPED

    @property
    def stderr(self):
        path = self._output.with_suffix(".err")
        return path.read_text() if path.exists() else ""

    def signal(self, number):
        assert self.is_alive, self.stderr
        os.kill(self._fork.pid, number)

    def wait(self):
        """Returns the exit code, or minus the signal that ended it."""
        multiprocessing.connection.wait([self._fork.sentinel], PATIENCE)
        assert not self.is_alive, self.stderr
        assert "Traceback" not in self.stderr, self.stderr
        return self._fork.exitcode

    def kill(self):
        self.signal(signal.SIGKILL)
        assert self.wait() == -signal.SIGKILL

    def freeze(self):
        self.signal(signal.SIGSTOP)
        wait_until(lambda: self.is_frozen)

    def close(self):
        self._fork.kill()
        self._fork.join()
        self._fork.close()


class Site(ExitStack):
    """An app's folder and its processes. `app` is the test's own way in, and does no work.

    `declare` adds functions to the app: it takes an App and the folder, and must be importable.
    """

    def __init__(self, folder, text, environ, declare=None):
        super().__init__()
        self.folder, self.environ, self._started = folder, environ, 0
        (folder / "app.yaml").write_text(textwrap.dedent(text), encoding="utf-8")
        if declare:
            (folder / "app.py").write_text(PROGRAM.format(declare.__module__, declare.__name__, str(folder)))
            self.python = self.enter_context(App(folder, environ=environ))
            declare(self.python, folder)
        self.app = self.python.engine if declare else self.enter_context(Engine(folder, environ=environ))
        self.app.load()
        self.eval = self.app.data.evaluate_as_json

    def start(self, *arguments, wrappers=(), **variables):
        self._started += 1
        output = self.folder / f"process-{self._started}"
        process = Process([*arguments, "--app", str(self.folder)], self.environ | variables, wrappers, output)
        return self.enter_context(closing(process))

    def workers(self, count, *arguments, wrappers=()):
        """Returns them once they are all at work. Each has its number in the variable WORKER."""
        ready = FORKS.Semaphore(0)
        wrappers = [*wrappers, (announce, ready)]
        started = [self.start("work", *arguments, wrappers=wrappers, WORKER=str(number)) for number in range(count)]
        for _ in started:
            assert ready.acquire(timeout=PATIENCE), [each.stderr for each in started]
        return started

    def schedule(self, workflow, for_each=None, /, **arguments):
        return self.app.schedule(workflow, arguments, for_each=for_each).job

    def ended(self, job, patience=PATIENCE):
        """Returns the job's report once it is no longer active."""
        wait_until(lambda: self.app.job(job).state != "active", patience)
        return self.app.job(job)


def _main(arguments, variables, wrappers, output):
    for descriptor, suffix in [(1, ".out"), (2, ".err")]:
        os.dup2(os.open(output.with_suffix(suffix), os.O_WRONLY | os.O_CREAT), descriptor)
    for name in [name for name in os.environ if name.startswith("TREADLE_")]:
        del os.environ[name]
    os.environ.update(variables)
    sys.argv = ["treadle", *arguments]
    for wrapper, *values in wrappers:
        wrapper(*values)
    sys.exit(main())


def once(action):
    """Returns a hook that does something the first time that it is called."""
    left = [action]
    return lambda *facts: left and left.pop()()


def die_at(point, passes=0):
    """Kills the process at the fault point with this name, once it has passed it so many times."""
    reached = itertools.count()
    getattr(fault_points, point).append(lambda *facts: next(reached) < passes or os.kill(os.getpid(), signal.SIGKILL))


def afresh():
    """Becomes the installed command, with nothing of the test in it."""
    os.execv(Path(sysconfig.get_path("scripts"), "treadle"), sys.argv)


def announce(ready):
    fault_points.after_batch.append(once(ready.release))


def short_leases():
    for module in (connection, workers):
        module.LEASE = int(SHORT_LEASE * 1000)
    worker.TASKS_EVERY = 100


def isolate_for(runs):
    poison.ISOLATED_RUNS = poison.MOST_ISOLATED_RUNS = runs


def notice_deaths_at_once():
    """On PostgreSQL a worker whose connections are gone otherwise has a few seconds to come back."""
    backend.RECONNECT = 0


def grace(seconds):
    worker.GRACE = seconds


def signal_on(marked, number):
    """Signals itself when a thing with that value is created, as if that took all the memory there is."""

    create = Things.create

    def creating(things, values):
        thing = create(things, values)
        if marked in values.values():
            os.kill(os.getpid(), number)
        return thing

    Things.create = creating


def show_work(doing):
    """Keeps a shared number at what the worker is in the middle of, so it can still be read after a kill."""
    fault_points.before_run.append(lambda isolated: setattr(doing, "value", ISOLATING if isolated else IN_A_BATCH))
    fault_points.after_batch.append(lambda isolated: setattr(doing, "value", ISOLATING if isolated else IDLE))


def open_together(opener, barrier):
    barrier.wait(PATIENCE)
    with closing(opener()) as store, store.write() as tx:
        tx.new_job()
