"""Where expressions name what the app declares, as the parser reads them."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field

from treadle.definition.compile.compiler import Place
from treadle.definition.naming.compiled_app import shape_field
from treadle.definition.read.nodes import AppPath, Node, node_at
from treadle.expression.fields import DISPLAY
from treadle.expression.model import Scope
from treadle.expression.syntax.outline import Mention, outline
from treadle.expression.syntax.parser import PLACED
from treadle.expression.syntax.pieces import Piece, Slot
from treadle.expression.syntax.spelling import quoted_text, spelled
from treadle.expression.syntax.tokens import find_inserts
from treadle.values.types import Kind, Schema


@dataclass(frozen=True, slots=True)
class Reference:
    """A span of the text at a path, with any backticks. `target` is the path of the declaration that it names.

    That of an attribute or of `display` is `("options", set, "*", name)`, and that of the number in `result of step 2`
    is the step's.
    """

    path: AppPath
    start: int
    end: int
    target: AppPath
    before: str = field(repr=False)  # the rest of its expression
    after: str = field(repr=False)
    among: Collection[str] = field(repr=False)
    is_text: bool = False  # the text in quotes that an option's `display` is compared with

    def written(self, name: str) -> str:
        """Returns the text that puts another name in its place."""
        if self.is_text:
            return quoted_text(name)
        text = spelled(name, self.before, self.after, self.among)
        if not text.startswith("`"):  # a name in backticks may have touched the words beside it
            text = " " * self.before[-1:].isalnum() + text + " " * self.after[:1].isalnum()
        return text


def references_in(path: AppPath, text: str, place: Place, app: Node) -> Iterator[Reference]:
    """Yields the references in one text. Of an expression that cannot be read, it yields those before the mistake."""
    for start, end in [(0, len(text))] if place.holds == "expression" else find_inserts(text):
        found, compared = outline(text, place.scope, span=(start, end)), set()
        for display, literal, option in _comparisons(found.slot, place.scope.schema):
            compared.add(display.end)
            yield Reference(path, literal.start, literal.end, option, "", "", (), is_text=True)
        for mention in found.mentions:
            if mention.end not in compared and (target := _target(mention, path[:2], place.scope, app)):
                before, after = text[start : mention.start], text[mention.end : end]
                among = [name for name in mention.among if name != mention.name]
                yield Reference(path, mention.start, mention.end, target, before, after, among)


def _comparisons(slot: Slot, schema: Schema) -> Iterator[tuple[Piece, Piece, AppPath]]:
    """Yields each option's `display` that `is` or `is not` compares with a text, that text, and the option it names."""
    for index, piece in enumerate(slot.pieces):
        for inner in piece.slots:
            yield from _comparisons(inner, schema)
        if piece.kind != "operator" or piece.label not in ("is", "is not") or not piece.slots:
            continue
        sides = slot.pieces[:index], piece.slots[0].pieces
        for one, other in sides, sides[::-1]:
            if len(one) > 1 and [each.kind for each in other] == ["text"] and (owner := one[-2].type):
                is_display = (owner.kind, one[-1].kind, one[-1].label) == (Kind.OPTION, "field", DISPLAY)
                if is_display and DISPLAY not in schema.options[owner.name].attributes:
                    yield one[-1], other[0], ("options", owner.name, other[0].label)


def _target(mention: Mention, workflow: AppPath, scope: Scope, app: Node) -> AppPath | None:
    name, owner = mention.name, mention.owner
    match mention.kind:
        case "name" if name in scope.names and (step := scope.names[name].step):
            return *workflow, "steps", step - 1, "as"
        case "name" if name not in PLACED:
            return *workflow, "parameters", name
        case "step" if name.isdecimal() and int(name):
            return *workflow, "steps", int(name) - 1
        case "constant" | "type":
            return f"{mention.kind}s", name
        case "option set":
            return "options", name
        case "option" if owner:
            return "options", owner.name, name
        case "field" if owner and owner.kind is Kind.THING and name in scope.schema.types[owner.name].declared:
            return "types", owner.name, name
        case "field" if owner and owner.kind is Kind.OPTION:
            return "options", owner.name, "*", name
        case "field" if owner and owner.declared_at:
            target = shape_field((*owner.declared_at, name))
            is_added = (
                not owner.name and target[3:4] != ("*",) and node_at(app, target) is None
            )  # as a reply's `error` is
            return ("built in", name) if is_added else target
    return None
