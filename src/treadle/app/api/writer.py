"""The writes of callers on a network, who may send a request twice."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from typing import TypeVar

from treadle.app import starting, things
from treadle.app.api.answers import Answer, answer_of, answer_to_repeat
from treadle.app.auth import may_reach_job
from treadle.app.idempotency import IdempotencyKey
from treadle.app.starting import Started
from treadle.app.view import View
from treadle.engine.execute.contention import Contention
from treadle.engine.execute.flows.replay import Executions
from treadle.engine.execute.limits import Limiters
from treadle.engine.execute.spans import runner_class
from treadle.engine.lifecycle import signals
from treadle.engine.lifecycle.once_per import Ids
from treadle.engine.lifecycle.request import StartRequest
from treadle.outside import Caller
from treadle.store.auth.tokens import Token
from treadle.store.records import WAITING
from treadle.values.types import list_of

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Call:
    """A request to start a job, with its idempotency key and its sender."""

    request: StartRequest
    key: IdempotencyKey | None = None
    token: Token | None = None  # the caller's, if it may start the workflow
    user: str | None = None  # the id or email of `current user`


class ApiWriter(View):
    """What one request may write, inside the transaction that a `Batcher` has opened."""

    def schedule(self, call: Call) -> Started | None:
        """Starts a job. Returns None for a repeat that the caller may not reach."""
        (job, run), is_repeat, is_foreign = self._start(call)
        return None if is_foreign else Started.of(job, run, repeat=is_repeat)

    def begin(self, call: Call, caller: Caller | None) -> Answer:
        """Starts a job that is due now. With a caller, it also performs the first run up to its first call or limit.

        That spares most calls the queue and a second commit.
        """
        unit, tx, name = self._unit, self._unit.tx, call.request.workflow
        parameters = self.definition.workflows[name].parameters
        arguments = {key: call.request.arguments.get(key, each.default) for key, each in parameters.items()}
        request = StartRequest(name, arguments, keep_ready=caller is not None and not tx.state.paused)
        ids, is_repeat, is_foreign = self._start(replace(call, request=request), is_for_user=True)
        unit.open_to = None
        if is_repeat:
            return answer_to_repeat(unit, ids, arguments, is_foreign=is_foreign)
        if not (caller and unit.ready):
            return Answer(*ids, WAITING)
        run, limiters = unit.ready.pop(), Limiters(tx, room=0)  # with no room, a call waits for a worker
        contention = Contention(may_wait=False)  # and so does a blocked run, since other requests share this commit
        with closing(Executions()) as executions:
            runner_class(unit)(unit, limiters, caller, "", contention, executions).perform(run, unit.job(run.job))
        return answer_of(unit, run, run.id)

    def signal(self, key: str, data: str) -> bool:
        """Sends a signal with its JSON, and returns whether it is the first with its key."""
        return signals.send(self._unit.tx, key, data)

    def write_things(
        self, type_name: str, key: IdempotencyKey | None, work: Callable[[things.Writer], T], user: str | None = None
    ) -> tuple[T, int | None]:
        """Calls `work`, once for each key. Returns its result and the job of the triggers that it fired."""
        if key and (earlier := key.earlier(self._unit.tx)):
            return earlier[0], earlier[1]
        outcome = things.write(self._unit, type_name, work, user and starting.find_user(self._unit.tx, user))
        if key:
            key.claim(self._unit.tx, outcome)
        return outcome

    def _start(self, call: Call, *, is_for_user: bool = False) -> tuple[Ids, bool, bool]:
        """Starts a job unless the call is a repeat. Returns the ids, whether it is one, and whether it is foreign.

        With `is_for_user`, the answer goes to the user that the call names, so another user's job is foreign too.
        """
        unit, tx, definition, request = self._unit, self._unit.tx, self.definition, call.request
        if call.key and (sent := call.key.earlier(tx)):
            return (sent[0], sent[1]), True, sent[2]
        parameters = definition.workflows[request.workflow].parameters
        for name, value in request.arguments.items():
            things.require_things(tx, definition.schema, value, parameters[name].type, name)
        for name, items in request.for_each.columns.items() if request.for_each else ():
            things.require_things(tx, definition.schema, items, list_of(parameters[name].type), name)
        user = call.user and starting.find_user(tx, call.user)
        job, run, is_repeat = starting.start(unit, request, user)
        is_foreign = is_repeat and not may_reach_job(call.token, unit.job(job))
        if is_repeat and is_for_user and user and unit.job(job).user_id != user:
            is_foreign = True
        if call.key:
            call.key.claim(tx, (job, run, is_foreign), job)
        if not is_repeat:
            unit.job(job).token = call.token.id if call.token else None
        return (job, run), is_repeat, is_foreign
