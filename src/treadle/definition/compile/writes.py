"""The steps that write things: `create`, `change`, `delete` and `copy`."""

from collections.abc import Iterator, Mapping

from treadle.definition.compile.compiler import BROKEN, Compiler, sound
from treadle.definition.compile.conversions import is_one_expression
from treadle.definition.model import Change, Copy, Create, Delete, Expressions
from treadle.definition.read.nodes import Mistake, Node
from treadle.expression.model import THIS, Binding, Expression
from treadle.values.types import BUILT_IN_FIELDS, SLUG, Field, Kind, ThingType, ValueType, list_of, thing


def read_create(compiler: Compiler, node: Node) -> tuple[Create, ValueType]:
    type_ = compiler.look_up(node["create"].text, compiler.scope.schema.types, node["create"], "a type")
    for_each, per_item = read_for_each(compiler, node)
    create = Create(type_.name, _set(per_item, type_, node), _match(compiler, type_, node), for_each)
    return create, thing(type_.name) if for_each is None else list_of(thing(type_.name))


def read_change(compiler: Compiler, node: Node) -> tuple[Change, ValueType]:
    target = _things(compiler, node, "change")
    if not ("set" in node or "add" in node or "remove" in node or node.lost):
        compiler.problems.add(node.lacking("set"), "This step changes nothing. Add `set`, `add` or `remove`.")
    type_ = compiler.scope.schema.types[target.type.single.name]
    compiler = compiler.naming({THIS: Binding(THIS, target.type.single)})
    added, removed = (_items(compiler, type_, node.section(key)) for key in ("add", "remove"))
    return Change(target, _set(compiler, type_, node), added, removed), target.type


def read_delete(compiler: Compiler, node: Node) -> tuple[Delete, None]:
    return Delete(_things(compiler, node, "delete")), None


def read_copy(compiler: Compiler, node: Node) -> tuple[Copy, ValueType]:
    target = _things(compiler, node, "copy")
    return Copy(target), target.type


def read_for_each(compiler: Compiler, step: Node) -> tuple[Expression | None, Compiler]:
    """Returns a step's list, if it has one, and a compiler that knows `this`."""
    if "for_each" not in step:
        return None, compiler.losing([THIS] if step.lost else [])
    with compiler.problems.at(step["for_each"]):
        items = sound(compiler.expression(step["for_each"]))
        if items.type.kind is not Kind.LIST:
            raise Mistake(step["for_each"], f"`for_each` needs a list, and this returns {items.type}. Give it a list.")
        return items, compiler.naming({THIS: Binding(THIS, items.type if "batch" in step else items.type.single)})
    return BROKEN, compiler.losing([THIS])


def _things(compiler: Compiler, step: Node, key: str) -> Expression:
    if (name := step[key].text) in compiler.scope.schema.types and name not in compiler.scope.names:
        raise Mistake(step[key], f"`{name}` is a type. Say which things to {key}, as in `search for {name}(…)`.")
    target = sound(compiler.expression(step[key]))
    if target.type.single.kind is not Kind.THING:
        raise Mistake(step[key], f"`{key}` needs a thing or a list of things, and this returns {target.type}.")
    return target


def _fields(compiler: Compiler, type_: ThingType, nodes: Mapping[str, Node]) -> Iterator[tuple[Field, Node]]:
    for name, node in nodes.items():
        field = None
        with compiler.problems.at(node):
            if name in BUILT_IN_FIELDS and name != SLUG:
                raise Mistake(node.as_name(), f"Treadle sets `{name}` itself. Remove it, or use a field of your own.")
            settable = {**type_.declared, SLUG: BUILT_IN_FIELDS[SLUG]}
            field = compiler.look_up(name, settable, node, f"a field of {type_.name}")
        if field is not None:
            yield field, node


def _set(compiler: Compiler, type_: ThingType, step: Node) -> Expressions:
    return {
        field.name: compiler.value(node, field.type) for field, node in _fields(compiler, type_, step.section("set"))
    }


def _items(compiler: Compiler, type_: ThingType, nodes: Mapping[str, Node]) -> Expressions:
    values = {}
    for field, node in _fields(compiler, type_, nodes):
        with compiler.problems.at(node):
            if field.type.kind is not Kind.LIST:
                raise Mistake(node.as_name(), f"`{field.name}` is {field.type}, not a list. Change it with `set`.")
            if is_one_expression(node):
                given = compiler.value(node, None)
                values[field.name] = compiler.convert(given, field.type if given.type.item else field.type.single)
            else:
                is_list = isinstance(node.content, tuple)
                values[field.name] = compiler.value(node, field.type if is_list else field.type.single)
    return values


def _match(compiler: Compiler, type_: ThingType, step: Node) -> tuple[str, ...]:
    names = []
    for node in step.listed("match"):
        with compiler.problems.at(node):
            field = compiler.look_up(node.text, type_.fields, node, f"a field of {type_.name}")
            if field.type.kind is Kind.LIST:
                raise Mistake(node, f"`{field.name}` is a list, so it cannot tell things apart. Match another field.")
            given = step.section("set")
            if field.name not in given and given.keys() <= type_.fields.keys() and not step.lost:
                raise Mistake(
                    node.asking_for(step, "set", field.name),
                    f"`{field.name}` has no value to match. Give it one under `set`.",
                )
            names.append(field.name)
    return tuple(dict.fromkeys(names))
