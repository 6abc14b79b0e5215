"""Records in a run's trace what a step was given: when it fails or is held, and when it makes a call.

A step that only succeeds in the database records nothing, and so pays nothing.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from treadle.definition import model
from treadle.engine.execute.context import RunContext
from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.closures import Builder, Evaluate
from treadle.expression.model import THIS, Expression, Scope, Term
from treadle.expression.reads import is_random, reads
from treadle.outside import Scrubber, scrub_urls
from treadle.outside.scrubber import HIDDEN
from treadle.outside.sent import LONGEST_LINE, clipped, is_secret_name
from treadle.store.codec import INLINE, SAMPLE, Sample
from treadle.store.trace import GIVEN, Inputs
from treadle.values.exact import Exact
from treadle.values.lists import ListView
from treadle.values.types import Kind, Value, ValueType

MOST_CHARACTERS = 8000  # of one step's inputs
MOST_LEVELS = 8

_PLAIN = frozenset({float, bool, type(None)})

Named = Iterable[tuple[str, Expression | None]]  # an expression without a name is shown only by what it reads
Found = Iterable[tuple[str, Value, ValueType]]


def record_stop(context: RunContext, action: model.Action) -> None:
    """Records the inputs of a step that has just failed or been held. Call it before the rollback."""
    if not isinstance(action, model.Use | model.Python):
        record(context, _written(action, in_item=THIS in context.values))
    elif not context.trace.ends_with(context.path, GIVEN):  # they record what they pass on, when they do
        record(context, ())


def record(context: RunContext, expressions: Named) -> None:
    """Records the values of expressions, and of all that they read, as they are now."""
    context.trace.add_inputs(context.path, GIVEN, _kept(context, _found(context, expressions)))


def passed_on(context: RunContext, arguments: model.Expressions) -> dict[str, Value]:
    """Returns the arguments that a step gives to another workflow. Records them if one fails."""
    try:
        return {name: given.evaluate(context) for name, given in arguments.items()}
    except RunFailure:
        record(context, _under("with", arguments))
        raise


def before_step(context: RunContext, step: model.Step) -> tuple[Inputs, Inputs]:
    """Returns what a step's condition reads, and its inputs unless it will be skipped. A call's are traced anyway."""
    action, condition = step.action, _kept(context, _found(context, [("only_when", step.only_when)]))
    given: Named = ()
    if condition.values.pop("only_when", True) and not isinstance(action, model.Outside):
        given = _written(action, in_item=False)
    return condition, _kept(context, _found(context, given))


def of_function(context: RunContext, function: model.Function, arguments: Mapping[str, Value]) -> Inputs:
    found = [(name, arguments[name], each.type) for name, each in function.parameters.items() if name in arguments]
    return _kept(context, found)


def _found(context: RunContext, expressions: Named) -> Found:
    """Yields each value that can be worked out. A random one is left out, since it would differ from the step's."""
    reader = Reader(context.tx, context.values.copy(), context.user, context.scheduled)  # so that it adds no workload
    build = Builder(Scope(context.unit.deployment.definition.schema, zone=context.workflow.zone))
    written = [(name, each) for name, each in expressions if each]
    wanted: dict[str, tuple[Term, Evaluate]] = {
        name: (each.term, each.evaluate) for name, each in written if name and not is_random(each.term)
    }
    names = {step.key: step.name or f"result of step {step.number}" for step in context.inside[-1].steps}
    for _, expression in written:
        for spelling, term in reads(expression.term, names):
            name, count = spelling, 1
            while name in wanted and (wanted[name][0].operands, wanted[name][0].detail) != (term.operands, term.detail):
                count += 1
                name = f"{spelling} ({count})"
            wanted[name] = term, build(term)
    for name, (term, evaluate) in wanted.items():
        with suppress(RunFailure, KeyError):  # the latter for `this`, outside its list
            yield name, evaluate(reader), term.type


def _kept(context: RunContext, found: Found) -> Inputs:
    inputs, room = Inputs({}, {}), _Room(context.unit.scrubber)
    for name, value, type_ in found:
        if room.left <= 0:
            break
        inputs.values[name] = room.fit(name, value)
        if type_.single.kind is Kind.THING:
            inputs.things[name] = type_.single.name
    return inputs


class _Room:
    """Cuts values down to what is left of one step's characters, and hides their secrets first."""

    def __init__(self, scrubber: Scrubber | None) -> None:
        self._scrubber, self.left = scrubber, MOST_CHARACTERS

    def fit(self, name: str, value: Value, level: int = 0) -> Value:
        self.left -= len(name) + 10
        if type(value) in _PLAIN:
            return value
        if isinstance(value, str):
            return self._text(name, str(value))  # without the fields that a trigger's thing carries
        if isinstance(value, Exact):
            return self.fit(name, value.value, level) if value.unset else value
        if not isinstance(value, tuple | ListView | dict):
            return value
        if level == MOST_LEVELS:
            return "…"
        if isinstance(value, dict):
            fields = {key: self.fit(key, each, level + 1) for key, each in value.items() if self.left > 0}
            return fields if len(fields) == len(value) else fields | {"…": f"{len(value):,} fields in all"}
        first = value if len(value) <= INLINE else value[:SAMPLE]
        items = tuple([self.fit(name, each, level + 1) for each in first if self.left > 0])
        return items if len(items) == len(value) else Sample(len(value), items)

    def _text(self, name: str, text: str) -> str:
        if is_secret_name(name):
            return HIDDEN
        text = clipped(self._scrubber.text(text) if self._scrubber else text, LONGEST_LINE)
        self.left -= len(text)
        return scrub_urls(text) if "://" in text else text


def _written(action: model.Action, *, in_item: bool) -> Iterator[tuple[str, Expression | None]]:
    """Yields a step's expressions, under the keys that the app file has.

    A step that is `in_item` has worked out its list already, and may since have changed what that was made from.
    """
    match action:
        case model.Create():
            yield from (("for_each", None if in_item else action.for_each), *_under("set", action.set))
        case model.Change():
            yield "change", _item(action.target) if in_item else action.target
            yield from (*_under("set", action.set), *_under("add", action.add), *_under("remove", action.remove))
        case model.Delete() | model.Copy():
            yield type(action).__name__.lower(), action.target
        case model.Let():
            yield "", action.value
        case model.Return():
            yield from _under("return", action.values)
        case model.Reply():
            yield from (("status", action.status), *_inside((action.text, action.json)))
        case model.Fail():
            yield "", action.message
        case model.Schedule():
            yield from _under("with", action.start.arguments)
            yield from ((key, getattr(action, key)) for key in ("for_each", "at", "after", "interval", "key"))
        case model.Use() | model.Python():
            yield from _under("with", action.arguments or {})
        case model.Cancel():
            yield "cancel", action.runs
        case model.CancelKey():
            yield "cancel_key", action.key
        case model.Recur():
            yield from (("for", action.thing), ("at", action.at))
        case model.Wait():
            yield from _inside((action.key, action.after, action.at))
        case model.Signal():
            yield from _inside((action.key, action.data))
        case model.Email():
            parts = (action.to, action.cc, action.bcc, action.reply_to, action.subject, action.body, action.html)
            yield from _inside((parts, action.attachments))
        case model.Http():  # not its headers, which is where a token from the data goes
            yield from _inside(action.expressions)


def _item(target: Expression) -> Expression:
    """Returns the expression for the thing that a `change` has come to."""
    return Expression(THIS, Term("literal", target.type.single), lambda context: context.values[THIS], frozenset())


def _under(key: str, expressions: model.Expressions) -> Named:
    return ((f"{key} {name}", expression) for name, expression in expressions.items())


def _inside(part: object) -> Iterator[tuple[str, Expression]]:
    return (("", expression) for expression in model.expressions_in(part))
