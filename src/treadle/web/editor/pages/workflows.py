"""A workflow as a diagram, in which the start or one step is open."""

from dataclasses import dataclass

from starlette.responses import Response

from treadle.definition.read import grammar
from treadle.definition.read.forms import Key, Scalar, Steps
from treadle.definition.read.nodes import Node
from treadle.editing.checking.outlook import cost, ending
from treadle.editing.loops import RECIPES, offered_loops, usual_place
from treadle.editing.text.paths import AppPath, is_within
from treadle.editing.text.places import form_at
from treadle.web.editor import choices, sentences, words
from treadle.web.editor.context import EditorContext, Issue
from treadle.web.editor.fields import Field, Fields
from treadle.web.editor.pages.sections import gone
from treadle.web.editor.pages.trials import origin
from treadle.web.editor.sentences import Summary, Word


@dataclass(frozen=True, slots=True)
class Card:
    """The start, or a step."""

    path: AppPath
    summary: Summary
    issues: list[Issue]
    form: Field | None  # while it is open
    is_outside: bool = False
    targets: tuple[str, ...] = ()  # the workflows that it names


def show(context: EditorContext) -> Response:
    name = context.request.path["name"]
    path, node = ("workflows", name), context.files.node(("workflows", name))
    came_from = origin(context, context.past_run)
    if node is None:
        if name not in context.checked.workflows:
            return gone(context, path)
        return context.render(
            "function.html", path=path, workflow=context.checked.workflows[name], focus="", origin=came_from
        )
    issues = [issue for issue in context.issues if is_within(issue.path, path)]
    fields, keys, at = Fields(context), grammar.WORKFLOW.keys, context.at
    steps = form_at(context.files.data, (*path, "steps", 0))
    assert isinstance(steps, Steps)
    listed = node["steps"].items if "steps" in node and isinstance(node["steps"].content, tuple) else ()
    cards = [_step(context, steps, (*path, "steps", index), each, issues) for index, each in enumerate(listed)]

    starting = {name: key for name, key in keys.items() if key.group == grammar.START}
    start_issues = [issue for issue in issues if issue.path[2:3] and issue.path[2] in starting]
    is_starting = at == (*path, grammar.START) or (len(at) > 2 and at[2] in starting)
    start_form = fields.of_keys(starting, path, "start") if is_starting else None
    start = Card((*path, grammar.START), sentences.of_keys(starting, node), start_issues, start_form)
    if start_form:
        start_form.take(start_issues)

    others = {name: key for name, key in keys.items() if name not in starting and name != "steps"}
    limits = fields.of_keys(others, path, "limits", keys)
    limits.take(issue for issue in issues if not any(issue in card.issues for card in (start, *cards)))
    general, limits.issues = limits.issues, []

    opened = next((card.form for card in (start, *cards) if card.form), limits)
    focus = opened.focus_for(at) if len(at) > 2 else "" if cards else "gap-0"
    return context.render(
        "diagram.html",
        path=path,
        origin=came_from,
        start=start,
        cards=cards,
        loop_end=max((place + 1 for place, card in enumerate(cards) if name in card.targets), default=0),
        usual_gap=usual_place(context.files, name),
        elsewhere=[each for each in context.files.get(("workflows",)) or () if each != name],
        limits=limits,
        general=general,
        menu=_menu(context, steps, path),
        recipes=[(key, RECIPES[key], subjects) for key, subjects in offered_loops(context.checked, name).items()],
        ending=ending(context.checked, name),
        cost=cost(context.checked, name),
        focus=focus or (f"step-{at[3]}" if len(at) > 3 else "gap-0" if at[2:] == ("steps",) else ""),
    )


def _step(context: EditorContext, steps: Steps, path: AppPath, node: Node, issues: list[Issue]) -> Card:
    own = [issue for issue in issues if is_within(issue.path, path)]
    form = Fields(context).make(steps, path, f"s{path[-1]}") if is_within(context.at, path) else None
    if form:
        form.take(own)
    if (kind := words.kind_of(steps, context.files.get(path))) is None:
        return Card(path, Summary([Word("blank", "A step of no known kind")]), own, form)
    summary = sentences.of_step(kind, steps.kinds[kind], node)
    named = (word.text for word in summary.sentence if word.kind == "name")
    key = steps.kinds[kind].keys[kind]
    targets = tuple(name for name in named if name in context.checked.workflows)[:1]
    names_one = isinstance(key.form, Scalar) and key.form.names == "workflow"
    return Card(path, summary, own, form, key.group == "Outside", targets if names_one else ())


def _menu(context: EditorContext, steps: Steps, path: AppPath) -> dict[str, list[tuple[str, Key]]]:
    menu: dict[str, list[tuple[str, Key]]] = {}
    for kind, form in steps.kinds.items():
        if choices.can_be_filled(context, (key := form.keys[kind]).form, path):
            menu.setdefault(key.group or "Other", []).append((kind, key))
    return menu
