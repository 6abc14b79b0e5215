"""Loops in one click: edits that give a workflow the parameters, the step and the end condition of a common loop."""

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from treadle.definition import parse_type
from treadle.definition.compile.compiler import BROKEN
from treadle.definition.compile.names import check_name, check_not_reserved, folded
from treadle.definition.read.forms import Choice, Form, Scalar
from treadle.definition.read.nodes import Node
from treadle.editing.checking.checked import Checked
from treadle.editing.edits import Edit, unused_name
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.paths import Bare, Data, EditError, data_at
from treadle.errors import TreadleError, quoted, suggest
from treadle.expression.syntax.spelling import spelled
from treadle.values.types import NUMBER, ValueType, list_of, thing

_TIME = re.compile(r"([01]?[0-9]|2[0-3]):([0-5][0-9])")
_DAYS = (*map(str, range(1, 29)), "last")  # every month has these


class _Writer:
    """Adds the parts of a loop to one workflow."""

    def __init__(self, edit: Edit, checked: Checked, name: str) -> None:
        self.edit, self.checked, self.name, self.path = edit, checked, name, ("workflows", name)
        self.workflow = checked.workflows[name]
        node = checked.compiled[name].node  # it also has the parts that have a problem
        self.parameters = list(node.section("parameters"))
        self.taken = [*self.parameters, *(str(step["as"].content) for step in node.listed("steps") if "as" in step)]

    def type(self, text: str) -> ValueType:
        return parse_type(text, self.checked.schema)

    def thing_type(self, text: str) -> ValueType:
        if text not in self.checked.schema.types:
            raise EditError(f"{quoted(text)} is not a type of thing. {suggest(text, self.checked.schema.types)}")
        return thing(text)

    def new_name(self, name: str) -> str:
        """Returns a name for a parameter or a result, if it can have it."""
        for check in (check_name, check_not_reserved):
            check(name, Node("", 0, name))
        if folded(name) in map(folded, (*self.taken, *self.checked.constants)):
            raise EditError(f"`{name}` already names something in `{self.name}`. Choose another name.")
        return name

    def free_name(self, about: str) -> str:
        """Returns a name, made of a word or a type's name, that nothing has here or in the language."""
        name = "_".join(re.findall(r"\w+", about.lower())) or "item"
        for each in (name, f"the_{name}"):
            with suppress(TreadleError):
                return self.new_name(each)
        return unused_name(name, [*self.taken, *self.checked.constants])

    def parameter(self, name: str, type_: ValueType, default: str | None = None) -> str:
        """Adds a parameter, unless it has one of that name and type. Returns the name for an expression."""
        if (known := self.workflow.parameters.get(name)) is None or known.type != type_:
            if self.workflow.trigger or (self.workflow.cron and default is None):
                starter = "a write" if self.workflow.trigger else "the calendar"
                raise EditError(
                    f"`{self.name}` is started by {starter}, which gives it no `{name}`. "
                    "Put the loop in another workflow, and schedule that one from here."
                )
            written: Data = str(type_) if default is None else {"type": str(type_), "default": Bare(default)}
            self.edit.set((*self.path, "parameters", self.new_name(name)), written)
            self.taken.append(name)
        return self.spelled(name)

    def spelled(self, name: str) -> str:
        return spelled(name, "", "", self.taken)

    def require(self, condition: str) -> None:
        """Makes a run do nothing unless a condition holds, besides any that it has."""
        if isinstance(own := self.edit.files.get((*self.path, "only_when")), str) and own.strip():
            known = self.workflow.only_when
            is_simple = known and known is not BROKEN and known.term.op not in ("or", "if")
            condition = f"{condition} and {own.strip() if is_simple else f'({own.strip()})'}"
        self.edit.set((*self.path, "only_when"), condition)

    def add_step(self, step: Data, index: int | None = None) -> None:
        """Adds a step: by default the last that a run comes to."""
        if index is None:
            steps = self.edit.files.get((*self.path, "steps")) or []
            ends = (i for i, each in enumerate(steps) if isinstance(each, dict) and _always_ends(each))
            index = next(ends, len(steps))
        self.edit.insert((*self.path, "steps", index), step)

    def go_on(self, condition: str, changed: Mapping[str, str]) -> None:
        """Adds the step that schedules the next run, which gets each other parameter as it is."""
        if self.name in self.workflow.schedules:
            raise EditError(f"`{self.name}` already schedules itself. Delete that step, or use another workflow.")
        passed = {name: self.spelled(name) for name in self.parameters} | dict(changed)
        arguments = {name: f"${{{expression}}}" for name, expression in passed.items()}
        self.add_step({"schedule": self.name, "with": arguments, "only_when": condition})

    def add_workflow(self, suffix: str, parameter: str, type_: ValueType) -> str:
        name = f"{self.name}{' ' if ' ' in self.name else '_'}{suffix}"
        name = unused_name(name, self.checked.workflows) if name in self.checked.workflows else name
        self.edit.set(("workflows", name), {"parameters": {parameter: str(type_)}, "steps": []})
        return name


def _always_ends(step: Mapping[str, object]) -> bool:
    return "only_when" not in step and any(kind in step for kind in ("return", "stop", "fail"))


def _in_order(writer: _Writer, answers: Mapping[str, str]) -> None:
    type_ = writer.type(answers["type"]).single
    items = writer.parameter(answers["list"], list_of(type_))
    writer.require(f"{items} is not empty")
    writer.add_step({"let": f"{items}:first item", "as": writer.new_name(answers["item"])}, 0)
    writer.go_on(f"{items}:count > 1", {answers["list"]: f"{items}:items from# 2"})


def _count(writer: _Writer, answers: Mapping[str, str]) -> None:
    if not re.fullmatch("[0-9]{1,15}", answers["total"]):
        raise EditError(f"{quoted(answers['total'])} is not a whole number. Write one such as 10.")
    counter = writer.parameter(answers["counter"], NUMBER, "1")
    total = writer.parameter(writer.free_name("total"), NUMBER, str(int(answers["total"])))
    writer.require(f"{counter} <= {total}")
    writer.go_on(f"{counter} < {total}", {answers["counter"]: f"{counter} + 1", total: total})


def _at_once(writer: _Writer, answers: Mapping[str, str]) -> None:
    type_ = writer.thing_type(answers["type"])
    item = writer.free_name(type_.name)
    each = writer.add_workflow("each", item, type_)
    writer.add_step({"schedule": each, "for_each": f"search for {spelled(type_.name)}", "with": {item: "${this}"}})


def _monthly(writer: _Writer, answers: Mapping[str, str]) -> None:
    if answers["day"] not in _DAYS:
        raise EditError(f"Not every month has a day {quoted(answers['day'])}. Choose from 1 to 28, or `last`.")
    if not (time := _TIME.fullmatch(answers["time"])):
        raise EditError(f"{quoted(answers['time'])} is not a time of day. Write one such as 09:00 or 17:30.")
    if writer.workflow.trigger or any(each.required for each in writer.workflow.parameters.values()):
        raise EditError(
            f"`{writer.name}` needs values that the calendar cannot give it. Choose a workflow that has no trigger, "
            "and a default for each parameter."
        )
    day = "L" if answers["day"] == "last" else answers["day"]
    writer.edit.set((*writer.path, "cron"), f"{int(time[2])} {int(time[1])} {day} * *")


def _monthly_for_a_thing(writer: _Writer, answers: Mapping[str, str]) -> None:
    type_, workflow = writer.thing_type(answers["type"]), writer.workflow
    known = [name for name, each in workflow.parameters.items() if each.type == type_]
    known += [step.name or f"result of step {step.number}" for step in workflow.steps if step.result == type_]
    known += ["thing now"] if workflow.trigger == type_.name else []
    item = writer.free_name(type_.name)
    subject = writer.spelled(known[-1]) if known else writer.parameter(item, type_)
    writer.add_step({"recur": writer.add_workflow("monthly", item, type_), "for": subject, "every": "month"})


@dataclass(frozen=True, slots=True)
class Ask:
    key: str
    label: str
    form: Form
    default: str


@dataclass(frozen=True, slots=True)
class Recipe:
    label: str
    help: str
    asks: tuple[Ask, ...]
    write: Callable[[_Writer, Mapping[str, str]], None]


_THINGS = Ask("type", "Type of thing", Scalar("Task", names="type"), "")
RECIPES = {
    "in_order": Recipe(
        "Repeat for each item, in order",
        "This workflow takes a list, and runs for one item after another. What schedules it gives it the list, "
        "such as a search.",
        (
            Ask("type", "Type of the items", Scalar("Task", names="value type"), "text"),
            Ask("list", "Name of the list", Scalar("items"), "items"),
            Ask("item", "Name of one item", Scalar("item"), "item"),
        ),
        _in_order,
    ),
    "count": Recipe(
        "Count up to",
        "This workflow runs so many times, with a counter that starts at 1.",
        (Ask("total", "How many times", Scalar("10"), "10"), Ask("counter", "Name of the counter", Scalar("i"), "i")),
        _count,
    ),
    "at_once": Recipe(
        "For all at once",
        "A new workflow runs for each thing that a search finds, and none waits for another.",
        (_THINGS,),
        _at_once,
    ),
    "monthly": Recipe(
        "Every month",
        "This workflow starts by itself, on one day of each month.",
        (Ask("day", "Day of the month", Choice(_DAYS), "1"), Ask("time", "Time", Scalar("09:00"), "09:00")),
        _monthly,
    ),
    "monthly_for_a_thing": Recipe(
        "Every month, for one thing",
        "A new workflow runs each month for a thing, such as a subscription, until that is deleted.",
        (_THINGS,),
        _monthly_for_a_thing,
    ),
}


def add_loop(edit: Edit, checked: Checked, workflow: str, recipe: str, answers: Mapping[str, str]) -> None:
    """Writes a loop into a workflow of the checked draft. An answer that is missing or blank takes its default."""
    if workflow not in checked.workflows or not isinstance(edit.files.get(("workflows", workflow)), dict | str):
        raise EditError(f"The app's YAML files have no workflow {quoted(workflow)}. Reload the page.")
    chosen, trial = RECIPES[recipe], Edit(edit.files)
    given = {ask.key: answers.get(ask.key, "").strip() or ask.default for ask in chosen.asks}
    try:
        chosen.write(_Writer(trial, checked, workflow), given)
    except TreadleError as error:
        raise EditError(str(error)) from None
    edit.files = trial.files


def usual_place(files: AppFiles, workflow: str) -> int:
    """Returns the index for a new step: the last, but in a loop before the step that starts its next round."""
    steps = files.get(("workflows", workflow, "steps"))
    if not steps or not isinstance(steps, list):
        return 0
    return len(steps) - (data_at(steps[-1], ("schedule",)) == workflow)
