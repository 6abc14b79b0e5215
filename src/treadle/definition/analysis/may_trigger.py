"""Whether a step's write may fire a trigger, as far as the trigger's `only_when` plainly says."""

from collections.abc import Container, Iterator
from dataclasses import replace

from treadle.definition.model import THING_BEFORE, THING_NOW, Action, Change, Copy, Create, Delete, Workflow
from treadle.expression.model import Term
from treadle.values.types import MODIFIED


def may_fire(action: Action, trigger: Workflow) -> bool:
    def holds(absent: str | None, written: Container[str] | None = None) -> bool:
        if trigger.only_when is None:
            return True
        condition = trigger.only_when.term
        return _may_hold(condition if written is None else _keeping(condition, written), absent)

    match action:
        case Create() if action.type == trigger.trigger:
            return holds(THING_BEFORE) or (bool(action.match) and holds(None, {*action.set, MODIFIED}))
        case Change() | Copy() | Delete() if action.target.type.single.name == trigger.trigger:
            if isinstance(action, Change):
                return holds(None, {*action.set, *action.add, *action.remove, MODIFIED})
            return holds(THING_BEFORE if isinstance(action, Copy) else THING_NOW)
    return False


def _keeping(term: Term, written: Container[str]) -> Term:
    """Spells a field that is not written in one way, since it is the same before and now."""
    match term.op, term.operands:
        case "field", (Term(op="name") as owner,) if owner.detail == THING_BEFORE and term.detail not in written:
            return replace(term, operands=(replace(owner, detail=THING_NOW),))
    return replace(term, operands=tuple(_keeping(operand, written) for operand in term.operands))


def _may_hold(term: Term, absent: str | None) -> bool:
    """Returns whether a condition can hold. `absent` names `thing before` or `thing now` if one is empty."""
    match term.op, term.operands:
        case "or", operands:
            return any(_may_hold(operand, absent) for operand in operands)
        case "and", _:
            parts = list(_parts(term))
            clash = any(part.op == "is" and replace(part, op="is not") in parts for part in parts)
            return not clash and all(_may_hold(part, absent) for part in parts)
        case "is not" | "<" | ">", (left, right):
            return left != right
        case "is empty" | "is not empty", (Term(op="name", detail=name),) if name in (THING_BEFORE, THING_NOW):
            return bool(name == absent) == (term.op == "is empty")
    return True


def _parts(term: Term) -> Iterator[Term]:
    if term.op == "and":
        for operand in term.operands:
            yield from _parts(operand)
    else:
        yield term
