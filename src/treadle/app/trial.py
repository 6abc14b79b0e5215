"""One job of an app that is not live, on a scratch copy, with what each of its steps did. It ends within limits."""

import json
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice, repeat
from pathlib import Path
from typing import NamedTuple

from treadle.app.dashboard import DashboardView
from treadle.app.dashboard.runs import StepLine
from treadle.app.engine import Engine
from treadle.app.past_runs import PastRun
from treadle.app.simulation import ScratchCopy
from treadle.definition import model
from treadle.definition.model import THING_BEFORE, THING_NOW, Definition
from treadle.engine.admin.reports import RunDetail
from treadle.engine.deploy.following import DataChange
from treadle.engine.execute.observer import Observed, Observer, SlowStep
from treadle.engine.lifecycle.triggers import fire
from treadle.errors import TreadleError
from treadle.expression.model import Context
from treadle.outside import Call, Environment, FakeCaller
from treadle.outside.bodies import Attempt
from treadle.outside.caller import Prepared
from treadle.outside.script import FunctionRule, http_rule
from treadle.store.codec import Sample, Snapshot
from treadle.store.records import FAILED, HELD
from treadle.values.signals import parsed
from treadle.values.types import Value, ValueType

__all__ = ["DraftTrial", "MadeUp", "Observed", "TrialReport", "TrialRun", "answer_key"]

COPY_SECONDS, RUN_SECONDS, STEP_SECONDS = 60.0, 10.0, 10.0
MOST_RUNS = 10_000
LENGTH = timedelta(days=366)
FIRST_RUNS, LAST_RUNS, FAILED_RUNS = 200, 20, 30  # that a report has

_STOPPED = "It was stopped."


class MadeUp(NamedTuple):
    """A made-up reply to a request, result of a function, or signal."""

    body: str
    status: int = 200


def answer_key(action: model.Action) -> str | None:
    """Returns what a step's made-up answer is kept under, if it takes one. Moving the step does not change that."""
    match action:
        case model.Http():
            return " ".join(filter(None, (action.method, action.service, _as_written(action.url))))
        case model.Wait(key=tuple() as key):
            return f"signal {_as_written(key)}"
        case model.Python(function=function) if function.is_call:
            return f"python {function.name}"
        case model.Python(function=function) if function.is_flow:
            return f"signal in {function.name}"
    return None


@dataclass(frozen=True, slots=True)
class TrialRun:
    position: int  # among all of the trial's runs, from 1
    detail: RunDetail
    types: Mapping[str, ValueType]
    steps: list[tuple[StepLine, Observed | None]]


@dataclass(frozen=True, slots=True)
class TrialReport:
    runs: list[TrialRun]  # the first, the last, and some that failed or were held
    states: Counter[str]  # of all runs
    emails: int
    stopped: str | None  # why it did not go on to its end
    names: Mapping[tuple[str, str], str]  # of the things that it wrote


class DraftTrial(ScratchCopy):
    """Start the job on `app`, which is the copy, and then call `run`. Setting `stopping` ends it early."""

    def __init__(
        self,
        original: Engine,
        draft: tuple[Definition, Sequence[DataChange]],
        start: datetime,
        replies: Path | None,
        answers: Mapping[str, MadeUp],
        stopping: threading.Event,
    ) -> None:
        self._answers, self._stopping, self._until = answers, stopping, start + LENGTH
        end = time.monotonic() + COPY_SECONDS

        def check() -> None:
            if stopping.is_set():
                raise TreadleError("It was stopped while the data was being copied.")
            if time.monotonic() >= end:
                raise TreadleError(
                    f"Copying the data took over {COPY_SECONDS:g} s, so nothing was tried. "
                    "Edit the app on a smaller database."
                )

        caller = _Answering(original.environment, replies, answers)
        super().__init__(original, start, caller, alone=True, draft=draft, check=check)
        with self.app.database.write(load=False) as unit:
            unit.tx.once.clear()  # or a past run's arguments would start nothing
            self._before_first = unit.tx.new_runs()

    def repeat_change(self, type_name: str, past: PastRun, fits: Callable[[str], bool]) -> None:
        """Fires a type's triggers as a past run of one saw its thing. A field that no longer `fits` is as it is now."""
        with self.app.database.write(load=False) as unit:
            seen = [past.arguments.get(name) for name in (THING_BEFORE, THING_NOW)]
            thing, fields = str(seen[0] or seen[1]), self.app.definition.schema.types[type_name].fields
            now = unit.tx.things(type_name).view(thing) or {name: each.type.empty for name, each in fields.items()}
            before, after = (
                {**now, **{k: v for k, v in each.fields.items() if fits(k) and not isinstance(v, Sample)}}
                if isinstance(each, Snapshot)
                else None
                for each in seen
            )
            fire(unit, [(type_name, thing, before, after)], None, past.user)

    def run(self) -> TrialReport:
        observer, stopped = Observer(STEP_SECONDS, self._stopping, self._signal_for), None
        worker, end = self._worker(), time.monotonic() + RUN_SECONDS
        worker.around_step = observer

        def goes_on() -> bool:
            nonlocal stopped
            if self._stopping.is_set():
                stopped = _STOPPED
            elif worker.runs >= MOST_RUNS or time.monotonic() >= end:
                limit = f"{MOST_RUNS:,} runs and calls" if worker.runs >= MOST_RUNS else f"{RUN_SECONDS:g} s"
                stopped = f"A trial stops after {limit}, and this one had more to do. Check that its loops end."
            return stopped is None

        try:
            with worker.present():
                self._clock.drive(worker, self._until, goes_on=goes_on)
        except SlowStep as slow:
            why = f"{slow}, so the trial was stopped there. Check that it ends, or try it with fewer things."
            stopped = _STOPPED if self._stopping.is_set() else why
        with self.app.database.view(_CopyView) as view:
            runs, states = view.runs_after(self._before_first, observer)
        return TrialReport(runs, states, len(self._caller.emails), stopped, observer.names)

    def _signal_for(self, action: model.Action) -> str | None:
        answer = self._answers.get(answer_key(action) or "")
        return answer and answer.body


class _CopyView(DashboardView):
    def runs_after(self, last: int, observer: Observer) -> tuple[list[TrialRun], Counter[str]]:
        """Returns some of the runs that are newer than one, and how many of them all are in each state."""
        states, blocks, failed = Counter[str](), list[range](), list[tuple[int, int]]()
        for run in self._unit.tx.history.listing(None, None):
            if run.id > last:
                blocks.append(range(run.id, run.last + 1))
                if run.state in (FAILED, HELD) and len(failed) < FAILED_RUNS:
                    failed.append((states.total() + 1, run.id))
                states[run.state] += run.count
        first = enumerate((number for block in blocks for number in block), 1)
        backward = (number for block in reversed(blocks) for number in reversed(block))
        latest = zip(range(states.total(), 0, -1), backward, strict=True)
        wanted = sorted({*islice(first, FIRST_RUNS), *islice(latest, LAST_RUNS), *failed})
        return list(self._runs(wanted, observer)), states

    def _runs(self, wanted: Sequence[tuple[int, int]], observer: Observer) -> Iterator[TrialRun]:
        for position, number in wanted:
            if found := self.run_with_steps(number):
                detail, lines, types, _ = found
                steps = [(line, observer.steps.get((number, line.report.step))) for line in lines]
                yield TrialRun(position, detail, types, steps)


class _Answering(FakeCaller):
    """Gives a step its made-up answer, if it has one. The replies file answers the others."""

    def __init__(self, environment: Environment, replies: Path | None, answers: Mapping[str, MadeUp]) -> None:
        super().__init__(environment, replies)
        self._answers = answers

    def prepare(
        self,
        action: model.Email | model.Http,
        context: Context,
        definition: Definition,
        key: str,
        *,
        is_repeat: bool = False,
    ) -> Prepared:
        own = self
        if answer := self._answers.get(answer_key(action) or ""):
            rule = {"url": "*", "status": answer.status, "text": answer.body}
            with suppress(ValueError, RecursionError):
                json.loads(answer.body)
                rule["headers"] = {"content-type": "application/json"}
            own = self.with_only(http_rule(rule))
        return FakeCaller.prepare(own, action, context, definition, key, is_repeat=is_repeat)

    def prepare_function(
        self, function: model.Function, arguments: Mapping[str, Value], definition: Definition, attempt: Attempt
    ) -> Call:
        own = self
        if answer := self._answers.get(answer_key(model.Python(function, None, None)) or ""):
            own = self.with_only(FunctionRule(function.name, {}, repeat(parsed(answer.body))))
        return FakeCaller.prepare_function(own, function, arguments, definition, attempt)


def _as_written(template: model.Template) -> str:
    return "".join(piece if isinstance(piece, str) else f"${{{piece.source}}}" for piece in template)
