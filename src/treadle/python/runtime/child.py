"""A child process: it makes the app as its parent did, and then one call after another. See `processes.py`."""

import fcntl
import os
import signal
import sys
import threading
from contextlib import suppress
from dataclasses import replace
from datetime import timedelta
from multiprocessing import spawn
from multiprocessing.connection import Connection
from pathlib import Path

from treadle import tracing
from treadle.errors import TreadleError
from treadle.outside.model import BodyCall, Ending, Outcome
from treadle.python.declaring.importing import explaining, import_module
from treadle.python.runtime.processes import LOOK_EVERY, READY, Recipe, Request, pack
from treadle.python.runtime.runtime import Runtime

NEVER = timedelta(days=36_500)  # the parent keeps the time-out


def main() -> None:
    own, lifeline = map(int, sys.argv[2:])
    os.set_inheritable(own, False)
    os.set_inheritable(lifeline, False)
    _end_with_parent(lifeline)
    # A service manager may signal every process, and it is for the worker to say how long a call has.
    signal.signal(signal.SIGTERM, lambda *_: None)
    os.register_at_fork(after_in_child=lambda: signal.signal(signal.SIGTERM, signal.SIG_DFL))
    connection, runtime = Connection(own), None
    with suppress(EOFError, OSError):
        while True:
            request: Request = connection.recv()
            try:
                runtime = runtime or _make_app(request)
            except TreadleError as error:
                outcome = Outcome(Ending.NOT_SET_UP, reason=f"`{request.name}` cannot run in a process. {error}")
            else:
                if request.traceparent and tracing.is_on():
                    with tracing.continuing(request.traceparent):
                        outcome = _call(runtime, request, connection)
                    tracing.flush()
                else:
                    outcome = _call(runtime, request, connection)
            for stream in sys.stdout, sys.stderr:  # since a child ends by being killed
                with suppress(OSError, ValueError, AttributeError):
                    stream.flush()
            connection.send_bytes(pack(outcome))
    os.killpg(0, signal.SIGKILL)


def _end_with_parent(lifeline: int) -> None:
    """Has the system signal this process group when the pipe closes. On Linux that ends even code that has the GIL."""
    signal.signal(signal.SIGIO, signal.SIG_DFL)
    fcntl.fcntl(lifeline, fcntl.F_SETOWN, -os.getpid())
    fcntl.fcntl(lifeline, fcntl.F_SETFL, os.O_ASYNC)


def _make_app(request: Request) -> Runtime:
    _import(request.recipe)
    declaring = [each for each in Runtime.instances if each.program.may_declare(request.name)]
    if not declaring:
        raise TreadleError(
            "A new process imports the app's modules, and they do not declare it. Declare it at the top level of a "
            "module that can be imported, or remove `process=True`."
        )
    runtime = next((each for each in declaring if each.engine.database.address == request.recipe.address), None)
    if runtime is None:
        raise TreadleError(
            "In a new process the app has another database than its worker's. Name the database in the environment or "
            "where the app is made, and do not change it afterwards."
        )
    runtime.engine.database.loader.own = runtime.engine.definition  # so that it never loads files that have changed
    return runtime


def _import(recipe: Recipe) -> None:
    sys.argv[:], folder, Runtime.is_importing = recipe.argv, Path.cwd(), True
    if recipe.set_up:
        with explaining("the project", folder):
            recipe.set_up()
    with explaining("__main__", folder):
        spawn.prepare(recipe.main)
    for module in recipe.modules:
        import_module(module, folder)
    Runtime.is_importing = False


def _call(runtime: Runtime, request: Request, connection: Connection) -> Outcome:
    body = runtime.program.bodies.get(request.name)
    if body is None or body.signature != request.signature:
        reason = f"The code of `{request.name}` has changed since its worker started. Restart the worker."
        return Outcome(Ending.NOT_DONE, reason=reason)
    declared = runtime.engine.definition.workflows[request.name].function
    assert declared is not None
    function = replace(declared, process=False, safe_to_repeat=request.safe_to_repeat, timeout=NEVER)
    call, outcomes, ended = body.prepare(function, request.arguments, request.attempt), [], threading.Event()
    assert isinstance(call, BodyCall)

    def report(outcome: Outcome) -> None:
        outcomes.append(outcome)
        ended.set()

    connection.send(READY)
    if not connection.recv():
        return Outcome(Ending.NOT_SENT)
    call.begin(report)
    sent, has_ended = None, False
    while not has_ended:
        has_ended = ended.wait(LOOK_EVERY)
        if connection.poll():  # the parent says nothing during a call, so it has gone
            raise EOFError
        if (progress := call.status.progress) != sent:
            connection.send(sent := progress)
    return outcomes[0]
