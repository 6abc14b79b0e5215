"""Loops in one click: edits that give a workflow the parameters, the step and the end condition of a common loop."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from treadle.definition import parse_type
from treadle.definition.compile.compiler import BROKEN
from treadle.definition.compile.names import RESERVED, folded
from treadle.definition.model import THING_NOW, Workflow
from treadle.editing.checking.checked import Checked
from treadle.editing.edits import Edit, unused_name
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.paths import AppPath, Bare, Data, EditError, data_at
from treadle.errors import quoted
from treadle.expression.syntax.spelling import spelled
from treadle.values.types import NUMBER, USER, Kind, ValueType, list_of, thing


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

    def free_name(self, about: str) -> str:
        """Returns a name, made of a word or a type's name, that nothing has here or in the language."""
        name, taken = "_".join(re.findall(r"\w+", about.lower())) or "item", [*self.taken, *self.checked.constants]
        free = (each for each in (name, f"the_{name}") if folded(each) not in map(folded, taken))
        return next((each for each in free if not RESERVED.fullmatch(each)), None) or unused_name(name, taken)

    def parameter(self, about: str, type_: ValueType, default: str | None = None) -> str:
        """Adds a parameter, and returns its name."""
        written: Data = str(type_) if default is None else {"type": str(type_), "default": Bare(default)}
        self.edit.set((*self.path, "parameters", name := self.free_name(about)), written)
        self.taken.append(name)
        return name

    def spelled(self, name: str) -> str:
        return spelled(name, "", "", self.taken)

    def require(self, condition: str) -> None:
        """Makes a run do nothing unless a condition holds, besides any that it has."""
        if isinstance(own := self.edit.files.get((*self.path, "only_when")), str) and own.strip():
            known = self.workflow.only_when
            is_simple = known and known is not BROKEN and known.term.op not in ("or", "if")
            condition = f"{condition} and {own.strip() if is_simple else f'({own.strip()})'}"
        self.edit.set((*self.path, "only_when"), condition)

    def add_step(self, step: Data, index: int | None = None) -> AppPath:
        """Adds a step: by default the last that a run comes to."""
        if index is None:
            steps = self.edit.files.get((*self.path, "steps")) or []
            ends = (i for i, each in enumerate(steps) if isinstance(each, dict) and _always_ends(each))
            index = next(ends, len(steps))
        self.edit.insert(path := (*self.path, "steps", index), step)
        return path

    def go_on(self, condition: str, changed: Mapping[str, str]) -> None:
        """Adds the step that schedules the next run, which gets each other parameter as it is."""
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


def _in_order(writer: _Writer, subject: str) -> AppPath:
    name = subject if subject in _lists(writer.workflow) else writer.parameter("items", list_of(writer.type(subject)))
    items = writer.spelled(name)
    writer.require(f"{items} is not empty")
    writer.add_step({"let": f"{items}:first item", "as": writer.free_name("item")}, 0)
    writer.go_on(f"{items}:count > 1", {name: f"{items}:items from# 2"})
    return writer.path


def _count(writer: _Writer, _: str) -> AppPath:
    counter, total = writer.parameter("i", NUMBER, "1"), writer.parameter("total", NUMBER, "10")
    writer.require(f"{counter} <= {total}")
    writer.go_on(f"{counter} < {total}", {counter: f"{counter} + 1", total: total})
    return *writer.path, "parameters", total, "default"


def _at_once(writer: _Writer, subject: str) -> AppPath:
    item = writer.free_name(subject)
    each = writer.add_workflow("each", item, thing(subject))
    step: Data = {"schedule": each, "for_each": f"search for {spelled(subject)}", "with": {item: "${this}"}}
    return *writer.add_step(step), "for_each"


def _monthly(writer: _Writer, _: str) -> AppPath:
    writer.edit.set(path := (*writer.path, "cron"), "0 9 1 * *")
    return path


def _monthly_for_a_thing(writer: _Writer, subject: str) -> AppPath:
    type_, item = thing(subject), writer.free_name(subject)
    name = _things(writer.workflow).get(subject) or writer.parameter(item, type_)
    each = writer.add_workflow("monthly", item, type_)
    return *writer.add_step({"recur": each, "for": writer.spelled(name), "every": "month"}), "every"


def _lists(workflow: Workflow) -> list[str]:
    return [name for name, each in workflow.parameters.items() if each.type.kind is Kind.LIST]


def _things(workflow: Workflow) -> dict[str, str]:
    """Returns, for each type of which a workflow has one thing, the name of the last."""
    named: list[tuple[str, ValueType | None]] = [(name, each.type) for name, each in workflow.parameters.items()]
    named += [(step.name or f"result of step {step.number}", step.result) for step in workflow.steps]
    named += [(THING_NOW, thing(workflow.trigger))] if workflow.trigger else []
    return {type_.name: name for name, type_ in named if type_ and type_.kind is Kind.THING}


def _types(checked: Checked) -> list[str]:
    """Returns the types to choose from. The built-in one is no rival to an app's only type."""
    own = [name for name in checked.schema.types if name != USER]
    return own if len(own) == 1 else [*own, USER]


def _is_given_values(workflow: Workflow) -> bool:
    return not (workflow.trigger or workflow.cron)


def _for_in_order(checked: Checked, workflow: Workflow) -> list[str]:
    if _lists(workflow) or not _is_given_values(workflow):
        return _lists(workflow)
    types = _types(checked)
    return ["text"] if types == [USER] else types if len(types) == 1 else [*types, "text", "number"]


def _for_monthly(_: Checked, workflow: Workflow) -> list[str]:
    needs_values = any(each.required for each in workflow.parameters.values())
    return [""] if _is_given_values(workflow) and not needs_values else []


@dataclass(frozen=True, slots=True)
class Recipe:
    label: str
    help: str
    # What it can be about in a workflow, such as each type: one if there is no choice, and none if it does not fit.
    subjects: Callable[[Checked, Workflow], list[str]]
    write: Callable[[_Writer, str], AppPath]  # returns the place that is most likely to be changed next


RECIPES = {
    "in_order": Recipe(
        "Repeat for each item, in order",
        "This workflow takes a list, and runs for one item after another. What schedules it gives it the list, "
        "such as a search.",
        _for_in_order,
        _in_order,
    ),
    "count": Recipe(
        "Count up to",
        "This workflow runs so many times, with a counter that starts at 1.",
        lambda _, workflow: [] if workflow.trigger else [""],
        _count,
    ),
    "at_once": Recipe(
        "For all at once",
        "A new workflow runs for each thing that a search finds, and none waits for another.",
        lambda checked, _: _types(checked),
        _at_once,
    ),
    "monthly": Recipe(
        "Every month", "This workflow starts by itself, on one day of each month.", _for_monthly, _monthly
    ),
    "monthly_for_a_thing": Recipe(
        "Every month, for one thing",
        "A new workflow runs each month for a thing, such as a subscription, until that is deleted.",
        lambda checked, workflow: [*_things(workflow)] or (_types(checked) if _is_given_values(workflow) else []),
        _monthly_for_a_thing,
    ),
}


def offered_loops(checked: Checked, name: str) -> dict[str, list[str]]:
    """Returns the recipes that fit a workflow, each with its subjects."""
    workflow = checked.workflows.get(name)
    if workflow is None or name in workflow.schedules:
        return {}
    return {key: found for key, recipe in RECIPES.items() if (found := recipe.subjects(checked, workflow))}


def add_loop(edit: Edit, checked: Checked, workflow: str, recipe: str, subject: str = "") -> AppPath:
    """Writes an offered loop into a workflow of the checked draft. Returns the place to show."""
    is_written = isinstance(edit.files.get(("workflows", workflow)), dict | str)
    if not is_written or subject not in offered_loops(checked, workflow).get(recipe, ()):
        raise EditError(f"That loop does not fit {quoted(workflow)}. Reload the page.")
    return RECIPES[recipe].write(_Writer(edit, checked, workflow), subject)


def usual_place(files: AppFiles, workflow: str) -> int:
    """Returns the index for a new step: the last, but in a loop before the step that starts its next round."""
    steps = files.get(("workflows", workflow, "steps"))
    if not steps or not isinstance(steps, list):
        return 0
    return len(steps) - (data_at(steps[-1], ("schedule",)) == workflow)
