"""Constants and options' attributes: values that are typed by how they are written."""

import re
from collections.abc import Mapping
from datetime import UTC

from treadle.definition.compile.compiler import common_type
from treadle.definition.compile.names import check_name, check_not_reserved
from treadle.definition.read import scalars
from treadle.definition.read.nodes import Mistake, Node, Problems
from treadle.errors import BadValue
from treadle.expression.model import Constant
from treadle.values.convert import from_text
from treadle.values.types import EMPTY, TEXT, Schema, ValueType, list_of


def read_constants(nodes: Mapping[str, Node], environ: Mapping[str, str], problems: Problems) -> dict[str, Constant]:
    constants: dict[str, Constant] = {}
    variables: dict[str, str] = {}
    for name, node in nodes.items():
        with problems.at(node):
            check_name(name, node)
            check_not_reserved(name, node)
            variable = "TREADLE_CONSTANT_" + re.sub(r"\W", "_", name).upper()
            if (other := variables.setdefault(variable, name)) != name:
                raise Mistake(
                    node.as_name(), f"{variable} would override both `{other}` and `{name}`. Rename one of them."
                )
            written = read_written(node)
            constants[name] = Constant(written.value, or_text(written.type))
            if variable in environ:
                constants[name] = _override(variable, environ[variable], constants[name].type)
    return constants


def read_written(node: Node) -> Constant:
    if isinstance(node.content, tuple):
        items = [read_written(item) for item in node.items]
        return Constant(tuple(item.value for item in items), list_of(common_type((item.type for item in items), node)))
    if isinstance(node.content, Mapping):
        raise Mistake(node, "This must be one value or a list, not a map. Give each entry a name of its own.")
    if "${" in node.text:
        raise Mistake(node, "This is a literal, so it cannot hold `${…}`. Write the expression where it is used.")
    return Constant(*scalars.untyped(node.text, node.quoted))


def or_text(type_: ValueType) -> ValueType:
    """Returns the type, with text in place of the unknown type of a blank value."""
    return {EMPTY: TEXT, list_of(EMPTY): list_of(TEXT)}.get(type_, type_)


def _override(variable: str, text: str, type_: ValueType) -> Constant:
    try:
        return Constant(from_text(text, type_, Schema(), UTC), type_)
    except BadValue as error:
        raise BadValue(f"{variable} overrides this constant, so it must be {type_} too. {error}") from None
