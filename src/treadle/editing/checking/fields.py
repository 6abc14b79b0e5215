"""Help with one field of a draft while it is filled in: its pieces, its type, its mistakes and what can come next."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from operator import attrgetter

from treadle.definition.compile.compiler import Place
from treadle.definition.read.forms import AnyValue, BareExpression, Either, Text
from treadle.definition.read.nodes import AppPath
from treadle.editing.checking.checked import Checked, Recompiled
from treadle.editing.text.places import form_at
from treadle.expression.model import Scope
from treadle.expression.syntax.completion import Completion, complete
from treadle.expression.syntax.outline import Mark, Outline, outline
from treadle.expression.syntax.pieces import Piece, Slot
from treadle.expression.syntax.swapping import replacements
from treadle.expression.syntax.tokens import find_inserts
from treadle.expression.terms import TEXTS, printable
from treadle.values.types import YES_NO, Kind, ValueType

_NEED_A_RUN = ("Search", "Run")  # groups of completions
_KNOWN_BEFOREHAND = ("Constants", "Arithmetic", "Parentheses")


@dataclass(frozen=True, slots=True)
class Reading:
    """What a text for a field holds."""

    expressions: tuple[Outline, ...]  # the bare expression, or what is in each `${…}`
    errors: tuple[Mark, ...]
    is_unfinished: bool


@dataclass(frozen=True)
class Field:
    """A place that holds a bare expression, or a value in which expressions stand inside `${…}`."""

    checked: Checked
    path: AppPath
    is_bare: bool
    is_fixed: bool  # it must be known before anything runs
    scope: Scope
    wanted: ValueType | None

    def spans(self, text: str) -> list[tuple[int, int]]:
        """Returns where the expressions are in a text for this field."""
        return [(0, len(text))] if self.is_bare else list(find_inserts(text))

    def outlines(self, text: str) -> tuple[Outline, ...]:
        wanted = self._wanted_in(text)
        return tuple(outline(text, self.scope, wanted, span) for span in self.spans(text))

    def read(self, text: str) -> Reading:
        outlines = self.outlines(text)
        errors = [mark for each in outlines for mark in each.mistakes]
        is_open = not self.is_bare and bool(outlines) and outlines[-1].end == len(text)
        is_unfinished = is_open or any(each.is_unfinished for each in outlines)
        if text and not errors and not is_unfinished:
            has_wrong_type = attrgetter("needs_another_type") if self._is_alone(text) else _cannot_be_text
            misfits = (each.slot.pieces[-1] for each in outlines if has_wrong_type(each.slot))
            start, end = next(((piece.start, piece.end) for piece in misfits), (0, len(text)))
            found = self.checked.recompile(self.path, text).problems
            errors = [Mark(start, end, message) for node, message in found if node.path == self.path]
        return Reading(outlines, tuple(dict.fromkeys(errors)), is_unfinished)

    def offers(self, text: str, cursor: int, replaced: Piece | None = None) -> list[Completion]:
        """Returns what can be written at a cursor, or in place of the piece that is there."""
        span = next((span for span in self.spans(text) if span[0] <= cursor <= span[1]), None)
        if span is None:
            found = [*self._literals(text, cursor), *self._inserts(text, cursor)]
        elif replaced:
            found = replacements(text, replaced, self.scope, self._wanted_in(text), span)
        else:
            found = complete(text, cursor, self.scope, self._wanted_in(text), span[0])
        return list(filter(self._may_stand_here, found))

    @property
    def takes_text(self) -> bool:
        """Whether an expression can stand here with text around it."""
        return not self.is_bare and (self.wanted is None or self.wanted.kind in (*TEXTS, Kind.INTERVAL))

    def _is_alone(self, text: str) -> bool:
        """Returns whether a text is one expression and no more, which then keeps its type."""
        spans = self.spans(text)
        return len(spans) == 1 and text[: spans[0][0]].strip() + text[spans[0][1] :].strip() in ("", "${}", "${")

    def _wanted_in(self, text: str) -> ValueType | None:
        return self.wanted if self._is_alone(text) else None

    def _may_stand_here(self, offer: Completion) -> bool:
        if self.is_fixed:
            return offer.group in (*_KNOWN_BEFOREHAND, "Choices") or offer.label in ("number", "text")
        return self.path[0] == "workflows" or not (offer.group in _NEED_A_RUN or offer.label == "random string")

    @property
    def _few_valued(self) -> ValueType | None:
        """The field's type, if all of its values can be listed."""
        return self.wanted if self.wanted and (self.wanted == YES_NO or self.wanted.kind is Kind.OPTION) else None

    def _literals(self, text: str, cursor: int) -> Iterator[Completion]:
        """Offers the few values that the field's type has."""
        if (wanted := self._few_valued) is None or "${" in text:
            return
        choices = ["yes", "no"] if wanted == YES_NO else [*self.scope.schema.options[wanted.name].options]
        typed = "" if text in choices else text[:cursor].strip().casefold()
        for choice in choices:
            if typed in choice.casefold() and choice != text:
                yield Completion(
                    choice, f"One value of {wanted}.", wanted, "Choices", True, 0, len(text), choice, len(choice)
                )

    def _inserts(self, text: str, cursor: int) -> Iterator[Completion]:
        """Offers each source inside `${…}`: at the cursor in a text, or in place of a value of another type."""
        if not self.takes_text and "${" in text:
            return
        start, end = (cursor, cursor) if self.takes_text else (0, len(text))
        for offer in complete("", 0, self.scope, self.wanted):
            if offer.group in ("Options", "Values") and offer.type and offer.type == self._few_valued:
                continue  # it is among the literals
            yield replace(offer, start=start, end=end, insert=f"${{{offer.insert}}}", cursor=start + 2 + offer.cursor)


def _cannot_be_text(slot: Slot) -> bool:
    return slot.type is not None and not printable(slot.type)


def field_at(checked: Checked, path: AppPath) -> Field | None:
    """Returns the field at a path, which may be absent from the draft; or None if no expression can stand there."""
    if len(path) < 2 or form_at(checked.files.data, path) is None:
        return None
    # A `then` knows the type of `job's results` only if it reads them, which is a mistake where there are none.
    for sample in ("${job's results}", "${empty}")[0 if "then" in path else 1 :]:
        place = place_in(checked, checked.recompile(path, sample), path)
        if place is None or "job" in place.scope.names:
            break
    if place is None:
        return None
    return Field(checked, path, place.holds == "expression", place.holds == "setting", place.scope, place.expected)


def place_in(checked: Checked, recompiled: Recompiled, path: AppPath) -> Place | None:
    """Returns what the compiler knows of a place. After a mistake, it has the scope of its step or its service."""
    if (place := recompiled.places.get(path)) and place.holds != "step":
        return place
    near = (*path[:2], "url") if path[0] == "services" else path[:4]
    step, form = recompiled.places.get(near), form_at(checked.files.data, path)
    form = form.short if isinstance(form, Either) else form
    if step is None or not isinstance(form, BareExpression | Text | AnyValue):
        return None
    return replace(step, holds="expression" if isinstance(form, BareExpression) else "value")
