"""From an app's files to a checked, immutable model. No database and no network."""

from treadle.definition.compile.declarations import parse_type
from treadle.definition.loading import Declarations, compile_version, from_source, load
from treadle.definition.read.grammar import json_schema
from treadle.definition.read.nodes import InvalidApp

__all__ = ["Declarations", "InvalidApp", "compile_version", "from_source", "json_schema", "load", "parse_type"]
