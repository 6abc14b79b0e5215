"""What a field offers where the grammar says that it names something."""

from functools import cache
from zoneinfo import available_timezones

from treadle.definition.compile.declarations import SIMPLE_TYPES
from treadle.definition.model import Parameter, Workflow
from treadle.definition.read.forms import Choice, Either, Form, Named, Names, Scalar
from treadle.editing.text.paths import AppPath
from treadle.values.convert import to_text
from treadle.values.types import BUILT_IN_FIELDS, Kind
from treadle.web.editor import words
from treadle.web.editor.context import EditorContext

SELDOM = BUILT_IN_FIELDS  # fields that a step rarely sets


def of(context: EditorContext, form: Form, path: AppPath) -> list[tuple[str, str]]:
    """Returns the values for the field at a path, each with its label."""
    match form:
        case Choice():
            return list(zip(form.choices, form.labels or form.choices, strict=True))
        case Scalar(names=what) if what:
            names = _names(context, what, path)
            if form.takes_a_thing:
                names = [name for name in names if _takes_a_thing(context.checked.workflows[name])]
            return words.unlabelled(name for name in names if not (form.is_other and name == path[1]))
        case Scalar():
            return list(form.suggested)
    return []


def can_be_filled(context: EditorContext, form: Form, path: AppPath) -> bool:
    """Returns False for a field that would have nothing to choose from, or would name a result that its step lacks."""
    form = form.short if isinstance(form, Either) else form
    if isinstance(form, Scalar) and form.declares:
        workflow = context.checked.workflows.get(str(path[1]))
        return any(step.result and step.number - 1 == path[-2] for step in (workflow.steps if workflow else ()))
    if isinstance(form, Names) and form.of:
        return bool(context.checked.keys_at(path))
    return not (isinstance(form, Scalar) and form.names) or bool(of(context, form, path))


def default_of(parameter: Parameter, context: EditorContext) -> str:
    """Returns what a field or a parameter holds if it is not set, in words."""
    if parameter.default is None or isinstance(parameter.default, dict):
        return ""
    text = to_text(parameter.default, context.request.zone)
    return f"{text}, by default" if text else ""


def _names(context: EditorContext, what: Named, path: AppPath) -> list[str]:
    checked = context.checked
    match what:
        case "type":
            return sorted(checked.schema.types, key=str.casefold)
        case "value type":
            shapes = () if path[0] == "types" else checked.schema.shapes  # a shape is never stored
            return [*SIMPLE_TYPES, *sorted([*checked.schema.types, *checked.schema.options, *shapes], key=str.casefold)]
        case "workflow":
            return [name for name, each in checked.workflows.items() if not each.trigger]
        case "function":
            return [name for name, each in checked.workflows.items() if each.function]
        case "service":
            return context.names("services")
        case "field":
            return list(checked.keys_at(path[:-1] if isinstance(path[-1], int) else path))
        case "parameter":
            return list(checked.workflows[str(path[1])].parameters)
    return _zones()


def _takes_a_thing(workflow: Workflow) -> bool:
    return [each.type.kind for each in workflow.parameters.values() if each.required] == [Kind.THING]


@cache
def _zones() -> list[str]:
    return ["UTC", *sorted(name for name in available_timezones() if "/" in name and not name.startswith("Etc/"))]
