"""Runs the bodies of `process=True` calls in child processes, which are kept for the next call.

A child is a new interpreter that imports the app's modules. A fork would copy the locks of the host's other threads.
"""

import io
import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from math import inf
from multiprocessing import Pipe
from time import monotonic
from typing import Any, NamedTuple

from treadle import tracing
from treadle.definition.model import Function
from treadle.outside import permits
from treadle.outside.bodies import Attempt
from treadle.outside.model import BodyCall, CallStatus, Ending, Outcome, Progress
from treadle.values.dates import duration_text
from treadle.values.lists import ListView
from treadle.values.types import Value

READY = "ready"
LOOK_EVERY = 0.05  # seconds
START_WITHIN = 300  # seconds, for a child's imports

_BOOT = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from treadle.python.runtime.child import main; main()"


class Recipe(NamedTuple):
    """How a child makes the app that its parent has."""

    set_up: Callable[[], object] | None  # a framework's
    main: dict[str, str]  # the main script as multiprocessing names it, if it declares anything
    modules: Sequence[str]
    argv: Sequence[str]
    address: object  # of the database


class Request(NamedTuple):
    """A call for a child to make. It says READY and is told whether to begin, then any Progress, then an Outcome."""

    recipe: Recipe
    name: str
    signature: str
    safe_to_repeat: bool
    arguments: Mapping[str, Value]
    attempt: Attempt
    traceparent: str | None


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        return (tuple, (list(value),)) if type(value) is ListView else NotImplemented


def pack(message: object) -> bytes:
    """Returns a message for the other side, with each stored list read in full."""
    _Pickler(buffer := io.BytesIO()).dump(message)
    return buffer.getvalue()


def _close_lifelines() -> None:
    """Keeps a fork, such as one that `multiprocessing` makes in a call, from keeping its parent's children alive."""
    for lifeline in list(_lifelines):
        lifeline.close()


_lifelines: weakref.WeakSet[Any] = weakref.WeakSet()
os.register_at_fork(after_in_child=_close_lifelines)


class _Child:
    def __init__(self) -> None:
        # Nothing is written to the second pipe. It closes when this process ends in any way, which ends the child.
        (self.connection, theirs), (watched, self._lifeline) = Pipe(), Pipe(duplex=False)
        _lifelines.add(self._lifeline)
        with theirs, watched:
            fds = theirs.fileno(), watched.fileno()
            command = [sys.executable, "-P", "-c", _BOOT, json.dumps(sys.path, default=str), *map(str, fds)]
            # In a session of its own, it gets no Ctrl-C, and can be killed with all that it has started.
            self.process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=fds, start_new_session=True)

    def kill(self) -> None:
        """Kills it and all that it has started, which may outlive it."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def close(self) -> None:
        self.kill()
        self.connection.close()
        self._lifeline.close()


class Processes:
    """An app's idle children. Workers bound how many there are, by leasing only the calls that they have a core for."""

    def __init__(self, declaring: Callable[[], list[str]], set_up: Callable[[], object] | None) -> None:
        """`declaring` returns the modules that declare the app's types and functions."""
        self._declaring, self._set_up = declaring, set_up
        self.address: object = None
        self._idle: dict[int, list[_Child]] = {}  # by parent, since a fork inherits this

    def recipe(self) -> Recipe:
        modules, script, main = self._declaring(), sys.modules["__main__"], {}
        if "__main__" in modules:
            modules.remove("__main__")
            if script.__spec__ and not script.__spec__.name.endswith("__main__"):
                main = {"init_main_from_name": script.__spec__.name}
            elif path := getattr(script, "__file__", None):
                main = {"init_main_from_path": path}
        return Recipe(self._set_up, main, modules, sys.argv, self.address)

    def take(self) -> _Child:
        while child := self._pop():
            if child.process.poll() is None:
                return child
            child.close()
        return _Child()

    def give_back(self, child: _Child) -> None:
        self._idle.setdefault(os.getpid(), []).append(child)

    def close(self) -> None:
        while child := self._pop():
            child.close()

    def _pop(self) -> _Child | None:
        with suppress(KeyError, IndexError):
            return self._idle[os.getpid()].pop()
        return None


class ProcessCall(BodyCall):
    """One attempt at a call in a child. Its thread keeps the time-out, which counts from when the body begins."""

    timeout, in_process = inf, True

    def __init__(
        self, processes: Processes, function: Function, arguments: Mapping[str, Value], attempt: Attempt
    ) -> None:
        self._processes, self._function, self._arguments, self._attempt = processes, function, arguments, attempt
        self.status = CallStatus()
        self._traceparent = tracing.traceparent(tracing.current_span()) if tracing.is_on() else None
        self._has_begun = self._is_late = False

    def begin(self, report: Callable[[Outcome], None]) -> None:
        threading.Thread(target=lambda: report(self._make()), name="treadle-process", daemon=True).start()

    def time_out(self) -> bool:
        return False  # nobody else keeps its time

    def cancel(self, *, repeatable: bool) -> None:
        self.status.cancelled = True

    def timed_out(self) -> Outcome:
        name, timeout = self._function.name, duration_text(self._function.timeout)
        reason = f"`{name}` did not end within its `timeout` of {timeout}, so its process was killed."
        return Outcome(Ending.IN_DOUBT, reason=reason)

    def _make(self) -> Outcome:
        function, processes = self._function, self._processes
        try:
            known = function.name, function.signature, function.safe_to_repeat
            request = pack(Request(processes.recipe(), *known, self._arguments, self._attempt, self._traceparent))
            child = processes.take()
        except Exception as error:
            return Outcome(Ending.NOT_DONE, reason=f"No process could be started for `{function.name}`: {error}")
        try:
            outcome = self._attend(child, request)
        except (EOFError, OSError):
            outcome = None
        except Exception as error:  # else its lease would stay open for ever
            child.close()
            return Outcome(Ending.IN_DOUBT, reason=f"The call met a fault in Treadle ({type(error).__name__}).")
        if outcome and (self._has_begun or outcome.ending is Ending.NOT_SENT):
            processes.give_back(child)
            return outcome
        if outcome is None:
            with suppress(subprocess.TimeoutExpired):  # for its own exit status
                child.process.wait(1)
        child.close()
        return outcome or self._without_outcome(child.process.returncode)

    def _attend(self, child: _Child, request: bytes) -> Outcome | None:
        """Passes on what the child says until its outcome, or returns None if it ends without one."""
        connection, deadline = child.connection, monotonic() + START_WITHIN
        connection.send_bytes(request)
        while True:
            self._is_late = self._is_late or monotonic() >= deadline
            if self._is_late or self.status.cancelled:
                child.kill()
            has_ended = child.process.poll() is not None  # a process that it forked may keep the connection open
            if not connection.poll(0 if has_ended else LOOK_EVERY):
                if has_ended:
                    return None
            elif isinstance(message := connection.recv(), Outcome):
                return message
            elif isinstance(message, Progress):
                self.status.progress = message
            else:
                with suppress(permits.Refused):
                    permits.wait_for(self.permit)
                    self._has_begun, deadline = True, monotonic() + self._function.timeout.total_seconds()
                connection.send(self._has_begun)

    def _without_outcome(self, code: int) -> Outcome:
        name = self._function.name
        if self._is_late and self._has_begun:
            return self.timed_out()
        if self._is_late:
            how = f"took over {START_WITHIN} s to import the app"
        elif self.status.cancelled:
            how = "was killed"
        elif code >= 0:
            how = f"exited with status {code}"
        else:
            how = f"was ended by signal {-code} ({signal.strsignal(-code)})"
            how += ", perhaps for lack of memory" if -code == signal.SIGKILL else ""
        if self._has_begun:
            return Outcome(Ending.IN_DOUBT, reason=f"The process of `{name}` {how}.")
        return Outcome(Ending.NOT_DONE, reason=f"Before `{name}` began, its process {how}.")
