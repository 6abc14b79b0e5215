"""Bubble's expression language: parsed, typed and compiled to closures once. No database, no network."""

from treadle.expression.compiler import (
    compile_expression,
    compile_value,
    convert,
    list_expression,
    literal,
    record_expression,
)
from treadle.expression.syntax.tokens import split_template

__all__ = [
    "compile_expression",
    "compile_value",
    "convert",
    "list_expression",
    "literal",
    "record_expression",
    "split_template",
]
