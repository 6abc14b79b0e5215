"""What came of a trial, with its values as HTML, so that the scratch copy need not be kept."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from markupsafe import Markup

from treadle.app.dashboard import DashboardView
from treadle.app.dashboard.runs import StepLine
from treadle.app.model import Sample
from treadle.app.trial import Observed, TrialReport, TrialRun, answer_key
from treadle.definition import model
from treadle.editing.text.paths import AppPath
from treadle.values.dates import iso
from treadle.values.types import Kind, Value, ValueType, list_of, thing
from treadle.web.dashboard.rendering import clip
from treadle.web.dashboard.values import SHORT, ValueFormatter

Values = dict[str, Markup]

_STOPPED = ("failed", "held", "waiting")
_BLANKS: dict[Kind, Any] = {Kind.NUMBER: 0, Kind.YES_NO: False, Kind.TEXT: "", Kind.MAP: {}}


class Write(NamedTuple):
    was: str
    type: str
    name: Markup
    fields: dict[str, tuple[Markup, Markup]]


class Question(NamedTuple):
    """A step's call for a made-up answer."""

    key: str
    noun: str  # "reply", "result" or "signal"
    example: str


@dataclass(slots=True)
class ShownStep:
    number: str
    path: AppPath
    label: str
    outcome: str
    note: str | None
    is_outside: bool
    attempts: int
    logged: list[str]
    question: Question | None
    condition: Values = field(default_factory=dict)
    inputs: Values = field(default_factory=dict)
    result: Markup | None = None
    writes: list[Write] = field(default_factory=list)
    more_writes: int = 0
    starts: list[str] = field(default_factory=list)  # the first few runs
    more_starts: int = 0
    inner: list["ShownStep"] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class ShownRun:
    position: int
    name: str
    workflow: str
    state: str
    due: datetime
    arguments: Values
    brief: Markup  # its arguments, cut short
    note: str | None  # what no step says: why it was skipped, held or is waiting
    is_skipped: bool
    steps: list[ShownStep]
    stopped_at: str | None


@dataclass(frozen=True, slots=True)
class Outcome:
    runs: list[ShownRun]
    states: Counter[str]
    emails: int
    stopped: str | None
    workflows: set[str]  # that it went through


class Presenter(ValueFormatter):
    """Makes an Outcome. A thing is no link, since the real one may differ or not exist."""

    def __init__(self, copy: DashboardView, report: TrialReport, scrub: Callable[[str], str]) -> None:
        super().__init__(copy.definition, copy, str, copy.now)
        self._workflows, self._report, self._scrub = copy.definition.workflows, report, scrub
        self._seen: set[str] = set()

    def outcome(self) -> Outcome:
        report = self._report
        return Outcome([*map(self._run, report.runs)], report.states, report.emails, report.stopped, self._seen)

    def value(self, value: Value, value_type: ValueType | None = None, most: int = SHORT) -> Markup:
        return super().value(self._scrub(value) if isinstance(value, str) else value, value_type, most)

    def thing(self, type_name: str, thing_id: str) -> Markup:
        name = self.name(type_name, thing_id) or self._report.names.get((type_name, thing_id)) or f"deleted {type_name}"
        return Markup('<span class="thing" title="{}">{}</span>').format(thing_id, clip(self._scrub(name), SHORT))

    def _run(self, run: TrialRun) -> ShownRun:
        detail, by_number = run.detail, defaultdict[str, list[tuple[StepLine, Observed | None]]](list)
        for line, observed in run.steps:
            by_number[line.report.step].append((line, observed))
        waiting = "The trial ended before this run did." if detail.state == "waiting" else None
        if detail.waiting_for and not self._report.stopped:
            waiting = f"It waits for {detail.waiting_for}."
        reason, stopped = self._words(detail.error or waiting), list[ShownStep]()

        def steps(workflow: model.Workflow, prefix: str) -> list[ShownStep]:
            self._seen.add(workflow.name)
            shown = []
            for step in workflow.steps:
                if entries := by_number.get(number := f"{prefix}{step.number}"):
                    shown.append(own := self._step(number, workflow, step, entries))
                    if isinstance(step.action, model.Use):
                        own.inner = steps(step.action.workflow, f"{number}.")
                    if own.outcome in _STOPPED and detail.state in _STOPPED:
                        stopped.append(own)
            return shown

        workflow = self._workflows.get(detail.workflow)
        shown = steps(workflow, "") if workflow else []
        if stopped:
            stopped[-1].note = stopped[-1].note or reason
        whole = [line.report for line, _ in by_number[""]]
        is_skipped = any(each.outcome == "skipped" for each in whole)
        note = None if stopped else reason or self._words(next((each.note for each in whole if each.note), None))
        arguments = {name: self.whole(value, run.types.get(name)) for name, value in detail.arguments.items()}
        return ShownRun(
            run.position, detail.run, detail.workflow, detail.state, detail.due, arguments,
            self.named(detail.arguments, run.types), note, is_skipped, shown, stopped[-1].number if stopped else None,
        )  # fmt: skip

    def _step(
        self, number: str, workflow: model.Workflow, step: model.Step, entries: list[tuple[StepLine, Observed | None]]
    ) -> ShownStep:
        logged = [self._scrub(line.report.note or "") for line, _ in entries if line.report.outcome == "logged"]
        tries = [each for each in entries if each[0].report.outcome != "logged"] or entries
        (line, observed), path = tries[-1], ("workflows", workflow.name, "steps", step.number - 1)
        report, is_outside = line.report, model.is_outside(step.action)
        attempts = sum(each.report.outcome == "attempted" for each, _ in tries) + 1
        shown = ShownStep(
            number, path, step.label, report.outcome, self._words(report.note), is_outside, attempts, logged,
            self._question(step.action),
        )  # fmt: skip
        shown.inputs = {name: self.whole(*each) for name, each in line.inputs.items()}
        if observed:
            shown.condition = self._inputs(*observed.condition)
            shown.inputs = shown.inputs or self._inputs(*observed.inputs)
            shown.writes = [self._write(each.was, each.type, each.thing, each.fields) for each in observed.writes]
            shown.more_writes = observed.more_writes
        shown.inputs = {name: each for name, each in shown.inputs.items() if not _is_repeat(name, shown)}
        if line.result is None or report.has_void_result:
            return shown
        if isinstance(step.action, model.Schedule):
            value = line.result.value
            first = value.first if isinstance(value, Sample) else value if isinstance(value, tuple) else (value,)
            shown.starts = [*first[:3]]
            shown.more_starts = (value.count if isinstance(value, Sample) else len(first)) - len(shown.starts)
        elif not (shown.writes and isinstance(step.action, model.Write)):
            shown.result = self.whole(*line.result)
        return shown

    def _inputs(self, values: Mapping[str, Value], things: Mapping[str, str]) -> Values:
        def type_of(name: str) -> ValueType | None:
            if name not in things:
                return None
            return list_of(thing(things[name])) if isinstance(values[name], tuple | Sample) else thing(things[name])

        return {name: self.whole(value, type_of(name)) for name, value in values.items()}

    def _write(self, was: str, type_name: str, thing_id: str, fields: Mapping[str, tuple[Value, Value]]) -> Write:
        known = self._schema.types[type_name].fields
        shown = {
            name: (self.whole(before, known[name].type), self.whole(after, known[name].type))
            for name, (before, after) in fields.items()
            if name in known
        }
        return Write(was, type_name, self.thing(type_name, thing_id), shown)

    def _question(self, action: model.Action) -> Question | None:
        if (key := answer_key(action)) is None:
            return None
        assert isinstance(action, model.Http | model.Wait | model.Python)
        noun, returns = "reply" if isinstance(action, model.Http) else "signal", None
        if not isinstance(action, model.Python):
            returns = action.returns
        elif action.function.is_call:
            noun, returns = "result", action.function.returns
        example = self._example(returns, 3) if returns else None if noun == "result" else {}
        return Question(key, noun, "" if example == "" and noun == "reply" else json.dumps(example, ensure_ascii=False))

    def _example(self, type_: ValueType, depth: int) -> Any:
        """Returns JSON data of a type, to be filled in."""
        if type_.item:
            return [self._example(type_.item, depth - 1)] if depth > 0 else []
        if (fields := self._schema.known_fields(type_)) and depth > 0:
            return {name: self._example(each, depth - 1) for name, each in fields.items()}
        return iso(self._now) if type_.kind is Kind.DATE else _BLANKS.get(type_.kind)

    def _words(self, message: str | None) -> str | None:
        return message and self._scrub(message).replace("to simulate with. Add one to the replies file.", "yet.")


def _is_repeat(name: str, step: ShownStep) -> bool:
    """Returns whether a step shows an input elsewhere too: in its condition, as an argument, or in what it writes."""
    is_written = bool(step.writes) and (name == "change" or name.startswith("set "))
    return is_written or step.inputs[name] in (step.condition.get(name), step.inputs.get(f"with {name}"))
