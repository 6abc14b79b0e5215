"""Starts a job from the body of a Python call, as a detached hop of the run that makes the call."""

import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from hashlib import sha256
from heapq import heappop, heappush

from treadle.engine.lifecycle.enqueue import Enqueued, admit, count_hops, enqueue
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state.guards import Parent
from treadle.engine.state.reader import Reader
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.errors import TreadleError
from treadle.store.codec import encode
from treadle.store.records import CANCELLED, Run, run_name
from treadle.values.lists import ListView
from treadle.values.types import Value


class Calling:
    """One attempt at a call. It gives each of its starts a key, which a later attempt gives that start too."""

    def __init__(self, run: Run, key: str) -> None:
        self.run, self._key, self._lock = run, key, threading.Lock()
        self._counts: dict[str, int] = defaultdict(int)
        self._unused: dict[str, list[int]] = defaultdict(list)  # the occurrences of starts that raised

    @contextmanager
    def keys(self, requests: Sequence[StartRequest], user: str | None) -> Iterator[list[str]]:
        """Yields a key for each start, by its workflow, arguments and occurrence. An exception takes them back."""
        digests = [self._digest(request, user) for request in requests]
        with self._lock:
            taken = [(digest, self._take(digest)) for digest in digests]
        try:
            yield [f"{digest} {occurrence}" for digest, occurrence in taken]
        except BaseException:
            with self._lock:
                for digest, occurrence in taken:
                    heappush(self._unused[digest], occurrence)
            raise

    def _take(self, digest: str) -> int:
        if unused := self._unused.get(digest):
            return heappop(unused)
        self._counts[digest] += 1
        return self._counts[digest]

    def _digest(self, request: StartRequest, user: str | None) -> str:
        lists = request.for_each and (request.for_each.columns, request.for_each.batch)
        return sha256(
            encode(_by_content((self._key, request.workflow, user, request.arguments, lists))).encode()
        ).hexdigest()


def _by_content(value: Value) -> Value:
    """Returns a value in a form that does not depend on the order of its fields, or on where its lists are stored."""
    if isinstance(value, dict):
        return {name: _by_content(value[name]) for name in sorted(value)}
    return tuple(map(_by_content, value)) if isinstance(value, tuple | ListView) else value


def enqueue_from_call(unit: UnitOfWork, request: StartRequest, reader: Reader, calling: Run) -> Enqueued:
    """Starts what the request asks for. `calling` is the run as it was when its call began.

    Only a loop's hop locks the calling job, since the start may be in an application's long transaction.
    """
    tx, loops = unit.tx, unit.deployment.definition.loops
    parent = Parent(calling, {}, has_ended=False, in_call=True)
    tx.jobs.share_calls(calling.root)
    is_loop = any(parent.is_led_to_by(name, loops) for name in request.workflows)
    if is_loop:
        tx.expand_start("job", calling.job)
    is_short = tx.has_starts and tx.starts.has(calling.job)  # first, since it may move to the queue at any time
    stored = tx.queue.find(calling.id, lock=is_loop)
    if stored is None and not is_short:  # the body, or a task that it left, has outlived the run
        if (ended := tx.history.find(calling.id)) and ended.state == CANCELLED:
            raise TreadleError(f"{run_name(calling.id)} is cancelled, so its call cannot start `{request.workflow}`.")
        if tx.jobs.find(calling.job) is None:
            return enqueue(unit, request, reader)
    start = enqueue(unit, replace(request, detach=True), reader, calling)
    if start.is_repeat:
        return start
    if stored and stored.checkpoint:
        parent.hops.update(stored.checkpoint.hops or ())
    count_hops(parent, [start])
    if is_loop:
        parent.multiplying = unit.origin(unit.job(calling.job)).multiplying or ()
        if stored and stored.checkpoint:  # for its later hops to tell whether the loop multiplies
            stored.checkpoint.hops = parent.hops
            tx.queue.save(stored)
    admit(unit, start, parent, reader.user)
    unit.guard(unit.job(start.job))  # or its own call would start the next before a guard is looked at
    return start
