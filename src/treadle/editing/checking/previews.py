"""A field's value on the live data, with where each name in it got its own."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from treadle.app import Engine
from treadle.app.model import DataChange
from treadle.app.past_runs import PastRun
from treadle.app.previews import PreviewReader, PreviewView
from treadle.definition import InvalidApp
from treadle.definition.compile.compiler import BROKEN
from treadle.definition.model import JOB, Change, Create, Let, Schedule, Step
from treadle.definition.read.nodes import AppPath
from treadle.editing.checking.checked import Checked
from treadle.editing.checking.fields import Field, field_at
from treadle.editing.checking.past_runs import live_name
from treadle.errors import RunFailure, TreadleError
from treadle.expression.compiler import compile_expression, compile_value
from treadle.expression.model import THIS, Expression, ExpressionError, Search
from treadle.values.convert import to_text
from treadle.values.types import Kind, Value, ValueType

MOST_ITEMS = 5  # of a list, to show or to take as a sample
LONGEST = 500  # characters


@dataclass(frozen=True, slots=True)
class Preview:
    """It has neither a value nor a problem where there is nothing to work out: for a literal, or for a mistake."""

    value: str | None = None
    origins: tuple[str, ...] = ()
    problem: str | None = None


def preview(
    engine: Engine,
    checked: Checked,
    path: AppPath,
    text: str,
    run: str | None = None,
    pending: Sequence[DataChange] = (),
) -> Preview:
    """Evaluates a text for the field at a path, with the arguments of `run`, or else of the workflow's latest."""
    if (field := field_at(checked, path)) is None or not field.spans(text):
        return Preview()
    try:
        expression = compile_expression(text, field.scope) if field.is_bare else compile_value(text, field.scope, None)
    except ExpressionError:
        return Preview()
    origins: dict[str, None] = {}
    try:
        with engine.database.view(PreviewView) as view:
            value, problem = _Evaluation(view, field, run, pending, origins).show(expression)
    except InvalidApp:
        value, problem = None, "No app is live yet, so there is no data to show."
    except TreadleError as error:
        value, problem = None, str(error)
    return Preview(value, tuple(origins), problem)


class _Evaluation:
    """Gives each name the value that a past run had. A `let` is worked out anew, and a thing falls back on a sample."""

    _reader: PreviewReader

    def __init__(
        self, view: PreviewView, field: Field, run: str | None, pending: Sequence[DataChange], origins: dict[str, None]
    ) -> None:
        self._view, self._field, self._origins = view, field, origins
        self._workflow = field.checked.workflows.get(str(field.path[1])) if field.path[0] == "workflows" else None
        self._run: PastRun | None = None
        if workflow := self._workflow:
            live = live_name("rename workflow", workflow.name, pending)
            self._run = view.past_run(run, pending) if run else view.latest_run(live, pending)
            if self._run and not run and self._run.workflow != workflow.name:  # the draft has renamed that one
                self._run = None
            if self._run and self._run.workflow != workflow.name:
                raise TreadleError(f"{run} is not a run of `{workflow.name}`.")
        self._steps = {step.key: step for step in self._workflow.steps} if self._workflow else {}

    def show(self, expression: Expression) -> tuple[str | None, str | None]:
        """Returns the value as text, or why there is none."""
        view = self._view
        try:
            with view.reading(self._field.scope.schema, self._find, self._run) as self._reader:
                text = view.without_secrets(self._text(self._evaluate(expression), expression.type))
        except RunFailure as failure:
            return None, view.without_secrets(str(failure))
        except RecursionError:
            return None, "It depends on too long a chain of earlier steps to be shown."
        return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…", None

    def _evaluate(self, expression: Expression) -> Value:
        if expression is BROKEN:
            raise RunFailure("It depends on a field that has a problem. Mend that first.")
        if self._run and any(term.op in ("current user", "scheduled date/time") for term in expression.term.walk()):
            self._origins[f"with the user and the time of {self._run.name}"] = None
        return expression.evaluate(self._reader)

    def _find(self, key: str) -> Value:
        name, binding = next(
            (name, each) for name, each in reversed([*self._field.scope.names.items()]) if each.key == key
        )
        step, run = self._steps.get(key), self._run
        if key == THIS:
            return self._this()
        if key == JOB:
            raise RunFailure("`job` has a value only once the list or the loop has ended.")
        if step and isinstance(step.action, Let | Change):
            if step.only_when and not self._evaluate(step.only_when):
                return binding.type.empty
            return self._evaluate(step.action.value if isinstance(step.action, Let) else step.action.target)
        if run and step and (past := run.results.get(key)) and _is_alike(past[0], step):
            self._origins[f"with the results of {run.name}"] = None
            return past[1]
        if run and key in run.arguments and run.types.get(key) == binding.type:
            self._origins[f"with the arguments of {run.name}"] = None
            return run.arguments[key]
        if self._workflow and (parameter := self._workflow.parameters.get(key)) and not parameter.required:
            self._origins[f"with the default of `{name}`"] = None
            return parameter.default
        return self._sample(name, binding.type)

    def _this(self) -> Value:
        step = self._steps.get(f"#{int(self._field.path[3]) + 1}")
        match action := step and step.action:
            case Create(for_each=Expression() as items) | Schedule(for_each=Expression() as items):
                pass
            case _:
                items = action.target if isinstance(action, Change) else BROKEN
        value = self._evaluate(items)
        if not items.type.item:
            return value
        if not value:
            raise RunFailure(f"`{items.source}` is empty, so there is no `this` to show it with.")
        batch = action.batch if isinstance(action, Schedule) else None
        self._origins[f"with the first {'batch' if batch else 'item'} as `this`"] = None
        return value[:batch] if batch else value[0]

    def _sample(self, name: str, type_: ValueType) -> Value:
        if type_.single.kind is not Kind.THING:
            raise RunFailure(f"`{name}` has no value to show until the workflow has run with it.")
        owner = type_.single.name
        if not (things := self._reader.search(Search(owner, backward=True), (), 0, MOST_ITEMS if type_.item else 1)):
            raise RunFailure(f"There is no {owner} yet to show it with.")
        self._origins[f"with the newest {'things of ' * bool(type_.item)}{owner} as a sample for `{name}`"] = None
        return things if type_.item else things[0]

    def _text(self, value: Value, type_: ValueType) -> str:
        self._reader.check_time()
        if value is None:
            return "empty"
        if type_.item:
            items = [self._text(item, type_.item) for item in value[:MOST_ITEMS]]
            return f"[{', '.join(items)}{f', … {len(value):,} in all' if len(value) > MOST_ITEMS else ''}]"
        if type_.kind is Kind.THING:
            exists = self._reader.exists(type_.name, value)
            return f"{self._view.names(type_.name, [value])[value]} ({type_})" if exists else f"a deleted {type_}"
        if fields := self._field.scope.schema.known_fields(type_):
            known = [name for name in fields if value.get(name) is not None][: 2 * MOST_ITEMS]
            return "{" + ", ".join(f"{name}: {self._text(value[name], fields[name])}" for name in known) + "}"
        # Hidden before it is cut, since the start of a secret would not be recognised.
        is_json = type_.kind in (Kind.SHAPE, Kind.MAP)
        text = json.dumps(value, ensure_ascii=False) if is_json else to_text(value, self._field.scope.zone)
        return self._view.without_secrets(text)[: LONGEST + 1]


def _is_alike(past: Step, step: Step) -> bool:
    return (past.fingerprint, past.result) == (step.fingerprint, step.result)
