"""Fields, and the list operators that evaluate something for each item."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from treadle.expression.fields import field_reader, field_type
from treadle.expression.model import THIS, Context, Term
from treadle.expression.running.model import Build, Evaluate
from treadle.values.convert import join_text
from treadle.values.lists import check_length
from treadle.values.types import Kind, Schema, Value

_ONE_ITEM = ("first item", "last item", "random item", "item#")
_WINDOWS = ("items until#", "items from#")


def maps_one_to_one(term: Term, schema: Schema) -> bool:
    """Whether a term is `list's field` for a field that is not itself a list."""
    if term.op != "field" or (item := term.operands[0].type.item) is None:
        return False
    return field_type(item, term.detail, schema).item is None


def before_mapping(term: Term, schema: Schema) -> Term | None:
    """`users's email:item# 3` as `users:item# 3's email`, and so on: the same value, without reading every item."""
    if term.op not in (*_ONE_ITEM, *_WINDOWS, "count", "is empty"):
        return None
    mapped, *arguments = term.operands
    if mapped.op in _WINDOWS:
        mapped = before_mapping(mapped, schema) or mapped
    if not maps_one_to_one(mapped, schema):
        return None
    [items] = mapped.operands
    inner = replace(term, operands=(items, *arguments))
    if term.op in ("count", "is empty"):
        return inner
    inner = replace(inner, type=items.type if term.op in _WINDOWS else items.type.single)
    return replace(mapped, type=term.type, operands=(inner,))


def _field(build: Build, term: Term) -> Evaluate:
    [owner], name, schema = term.operands, term.detail, build.scope.schema
    subject, read = build(owner), field_reader(owner.type.single, name, schema)
    if owner.type.kind is Kind.THING:
        type_name = owner.type.name
        return lambda context: context.field(type_name, subject(context), name)
    if not owner.type.item:
        return lambda context: read(context, subject(context))
    if maps_one_to_one(term, schema):
        return lambda context: tuple([read(context, item) for item in subject(context)])

    def flatten(context: Context) -> tuple[Value, ...]:
        entries: list[Value] = []
        for item in subject(context):
            entries += read(context, item)
            check_length(len(entries))
        return tuple(entries)

    return flatten


@contextmanager
def _each(context: Context, items: Iterable[Value]) -> Iterator[Iterator[Value]]:
    """The items, each being `this` while it is the current one. The outer `this` comes back afterwards."""
    values = context.values
    outer = {THIS: values[THIS]} if THIS in values else {}

    def bound() -> Iterator[Value]:
        for item in items:
            values[THIS] = item
            yield item

    try:
        yield bound()
    finally:
        values.pop(THIS, None)
        values.update(outer)


def _filtered(build: Build, term: Term) -> Evaluate:
    subject, condition = map(build, term.operands)

    def filtered(context: Context) -> tuple[Value, ...]:
        with _each(context, subject(context)) as items:
            return tuple([item for item in items if condition(context)])

    return filtered


def _format_as_text(build: Build, term: Term) -> Evaluate:
    subject, content, separator = map(build, term.operands)

    def formatted(context: Context) -> str | None:
        between = separator(context) or ""
        with _each(context, subject(context)) as items:
            return join_text((content(context) or "" for _ in items), between) or None

    return formatted


def _sorted_by(build: Build, term: Term) -> Evaluate:
    subject, *keys = map(build, term.operands)
    passes = list(zip(keys, term.detail, strict=True))[::-1]  # each sort is stable, so the first key goes last

    def ordered(context: Context) -> tuple[Value, ...]:
        result = list(subject(context))
        for key, descending in passes:
            with _each(context, result) as items:
                keyed = [(key(context), item) for item in items]
            empty = [item for value, item in keyed if value is None]
            pairs = sorted(
                (pair for pair in keyed if pair[0] is not None), key=lambda pair: pair[0], reverse=descending
            )
            rest = [item for _, item in pairs]
            result = rest + empty if descending else empty + rest
        return tuple(result)

    return ordered


FORMS: dict[str, Callable[[Build, Term], Evaluate]] = {
    "field": _field,
    "filtered": _filtered,
    "format as text": _format_as_text,
    "sorted by": _sorted_by,
}
