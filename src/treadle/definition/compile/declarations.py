"""Types, option sets, shapes and parameters."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from treadle.definition.compile.compiler import Compiler
from treadle.definition.compile.constants import or_text, read_written
from treadle.definition.compile.names import check_name, check_names, check_not_reserved
from treadle.definition.model import Parameter
from treadle.definition.read.nodes import AlreadyReported, Mistake, Node, Problems
from treadle.errors import BadValue, suggest
from treadle.values.types import (
    BUILT_IN_FIELDS,
    DATE,
    EMPTY,
    FILE,
    INTERVAL,
    NUMBER,
    TEXT,
    USER,
    YES_NO,
    Field,
    Kind,
    OptionSet,
    Schema,
    ThingType,
    Value,
    ValueType,
    list_of,
)

SIMPLE_TYPES = {str(type_): type_ for type_ in (TEXT, NUMBER, DATE, YES_NO, FILE, INTERVAL)}
_ELSEWHERE = {"string": "text", "str": "text", "image": "file", "datetime": "date"}
_ELSEWHERE |= dict.fromkeys(("int", "integer", "float"), "number") | dict.fromkeys(("bool", "boolean"), "yes/no")

BUILT_IN = Schema({USER: ThingType(USER, {"email": Field("email", TEXT, index=True)})})


@dataclass(frozen=True)
class Signature:
    """All that a workflow which starts this one may know of it."""

    parameters: Mapping[str, Parameter]
    lost: frozenset[str]  # parameters with a reported mistake


def is_built_in_type(name: str) -> bool:
    return name in SIMPLE_TYPES or name.startswith("list of")


def parse_type(text: str, schema: Schema) -> ValueType:
    name = " ".join(text.split())
    if name.startswith("list of "):
        if name.startswith("list of list"):
            raise BadValue("A list cannot hold lists. Use a list of a type or shape that has a list as a field.")
        return list_of(parse_type(name.removeprefix("list of "), schema))
    if name in SIMPLE_TYPES:
        return SIMPLE_TYPES[name]
    for kind, declared in ((Kind.THING, schema.types), (Kind.OPTION, schema.options), (Kind.SHAPE, schema.shapes)):
        if name in declared:
            return ValueType(kind, name)
    known = [*SIMPLE_TYPES, *schema.types, *schema.options, *schema.shapes]
    if name.lower().startswith("list"):
        known = [f"list of {item}" for item in known]
    raise BadValue(f"`{name}` is not a type. {suggest(_ELSEWHERE.get(name.lower(), name), known)}")


def read_type(compiler: Compiler, node: Node) -> ValueType:
    node = node["type"] if node.entries else node
    with compiler.explaining(node):
        try:
            return parse_type(node.text, compiler.scope.schema)
        except BadValue as error:
            raise Mistake(node, str(error)) from None


def is_set(node: Node, key: str) -> bool:
    return key in node and node[key].content == "yes"


def declare_schema(compiler: Compiler, app: Node) -> Compiler:
    """Returns a compiler that knows the app's types, option sets and shapes."""
    problems = compiler.problems
    type_nodes, option_nodes, shape_nodes = (app.section(key) for key in ("types", "options", "shapes"))
    named = [*(item for item in type_nodes.items() if item[0] != USER), *option_nodes.items(), *shape_nodes.items()]
    check_names(named, problems, built_in=[USER])
    for name, node in named:
        if is_built_in_type(name):
            problems.add(node.as_name(), f"`{name}` already has a meaning as a type. Choose another name.")

    # Declarations refer to each other, so the names come first and are filled in after.
    types = {name: BUILT_IN.types.get(name) or ThingType(name, {}) for name in (USER, *type_nodes)}
    shapes: dict[str, Mapping[str, ValueType]] = {name: {} for name in shape_nodes}
    options = {name: _option_set(name, node, problems) for name, node in option_nodes.items()}
    compiler = replace(compiler, scope=replace(compiler.scope, schema=Schema(types, options, shapes)))
    lost = {name for node in (*type_nodes.values(), *shape_nodes.values()) for name in node.lost}
    lost.update(name for name, node in option_nodes.items() if node.content is None)
    for name, node in shape_nodes.items():
        shapes[name] = read_shape(compiler, node)
        lost.update(node.entries.keys() - shapes[name].keys())
    for name, node in type_nodes.items():
        types[name] = _thing_type(compiler, types[name], node)
        lost.update(node.entries.keys() - types[name].declared.keys())
    return compiler.losing(lost)


def read_shape(compiler: Compiler, node: Node) -> dict[str, ValueType]:
    """Reads a shape's fields. Their names are another program's JSON keys, so any will do."""
    fields = {}
    for name, part in node.entries.items():
        with compiler.problems.at(part):
            fields[name] = read_type(compiler, part)
    return fields


def read_signature(compiler: Compiler, node: Node | None) -> Signature:
    if node is None:
        return Signature({}, frozenset())
    check_names(node.entries.items(), compiler.problems)
    parameters = {}
    for name, part in node.entries.items():
        with compiler.problems.at(part):
            check_not_reserved(name, part)
            type_ = read_type(compiler, part)
            required = not ("default" in part or is_set(part, "optional") or part.lost)
            parameters[name] = Parameter(name, type_, required, _default(compiler, part, type_))
    return Signature(parameters, node.lost.union(node.entries.keys() - parameters.keys()))


def _default(compiler: Compiler, node: Node, type_: ValueType) -> Value:
    if "default" in node:
        with compiler.problems.at(node["default"]):
            return compiler.fixed(node["default"], type_)
    return type_.empty


def _thing_type(compiler: Compiler, given: ThingType, node: Node) -> ThingType:
    fields = dict(given.declared)
    added = [(name, part) for name, part in node.entries.items() if name not in fields]
    check_names(added, compiler.problems, built_in=[*BUILT_IN_FIELDS, *fields])
    for name, part in node.entries.items():
        with compiler.problems.at(part):
            field = _field(compiler, name, part)
            if name in given.declared and field.type != TEXT:
                raise Mistake(
                    part.get("type") or part,
                    f"`{name}` of {given.name} is always text. Write `{name}: text`, or leave it out.",
                )
            fields[name] = replace(field, index=True) if name in given.declared else field
    return ThingType(given.name, fields)


def _field(compiler: Compiler, name: str, node: Node) -> Field:
    type_ = read_type(compiler, node)
    if type_.single.kind is Kind.SHAPE:
        raise Mistake(
            node.get("type") or node,
            f"{type_.single} is a shape, which is never stored. Declare it under `types` instead.",
        )
    index, unique = is_set(node, "index"), is_set(node, "unique")
    if type_.kind is Kind.LIST and (index or unique):
        raise Mistake(
            node["index" if index else "unique"],
            "A list field takes neither `index` nor `unique`. Remove it: `contains` is always indexed.",
        )
    return Field(name, type_, _default(compiler, node, type_), index, unique)


def _option_set(name: str, node: Node, problems: Problems) -> OptionSet:
    listed = [(item.content, item) for item in node.items if isinstance(item.content, str)]
    named = listed if isinstance(node.content, tuple) else list(node.entries.items())
    with problems.at(node):
        check_not_reserved(name, node)
        if node.content is None:
            raise AlreadyReported
        if not named:
            raise Mistake(node, f"`{name}` has no options. List them, as in [Open, Done].")
    options: dict[str, dict[str, Value]] = {}
    attributes: dict[str, ValueType] = {}
    for option, part in named:
        with problems.at(part):
            check_name(option, part)
            if option in options:
                raise Mistake(part, f"`{option}` is listed twice in {name}. Remove one.")
        options[option] = {}
        for attribute, value in part.entries.items():
            with problems.at(value):
                check_name(attribute, value)
                written = read_written(value)
                attributes[attribute] = _agreed(attributes.get(attribute, EMPTY), written.type, attribute)
                options[option][attribute] = written.value
    attributes = {attribute: or_text(type_) for attribute, type_ in attributes.items()}
    filled = {
        option: {key: type_.empty if values.get(key) is None else values[key] for key, type_ in attributes.items()}
        for option, values in options.items()
    }
    return OptionSet(name, filled, attributes)


def _agreed(earlier: ValueType, given: ValueType, attribute: str) -> ValueType:
    for vague, exact in ((earlier, given), (given, earlier)):
        if vague in (exact, EMPTY) or (vague == list_of(EMPTY) and exact.kind is Kind.LIST):
            return exact
    raise BadValue(f"`{attribute}` is {given} here, but {earlier} for an earlier option. For text, quote each value.")
