"""Rules about the source's shape that import-linter cannot state."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
SOURCE = ROOT / "src" / "treadle"
TREES = {path.relative_to(SOURCE): ast.parse(path.read_bytes()) for path in sorted(SOURCE.rglob("*.py"))}


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def defined_in(tree):
    for node in ast.walk(tree):
        match node:
            case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
                yield name
            case ast.Name(id=name, ctx=ast.Store()) | ast.Attribute(ast.Name("self"), name, ast.Store()):
                yield name


def read_from_others(tree):
    """Yields the names that a file imports, or reads of anything but `self` and its base classes."""
    for node in ast.walk(tree):
        match node:
            case ast.ImportFrom(module=module, names=names) if module.startswith("treadle"):
                yield from (each.name for each in names)
            case ast.Attribute(ast.Name("self" | "cls" | "os" | "sys") | ast.Call(ast.Name("super"))):
                pass
            case ast.Attribute(attr=name):
                yield name


def test_no_files_import_each_other_in_a_circle():
    graph = grimp.build_graph("treadle", cache_dir=None)
    TopologicalSorter({module: graph.find_modules_directly_imported_by(module) for module in graph.modules}).prepare()


def test_no_file_reads_the_private_names_of_another():
    # `_make` and `_replace` are also public methods of every NamedTuple.
    ours = {name for tree in TREES.values() for name in defined_in(tree) if is_private(name)} - {"_make", "_replace"}
    found = {str(path): ours.intersection(read_from_others(tree)) - {*defined_in(tree)} for path, tree in TREES.items()}
    assert {path: names for path, names in found.items() if names} == {}


def test_a_class_name_has_one_meaning_in_the_core():
    files = defaultdict(list)
    for path, tree in TREES.items():
        for node in tree.body if path.parts[0] in ("engine", "store", "app", "python") else ():
            if isinstance(node, ast.ClassDef) and not is_private(node.name):
                files[node.name].append(str(path))
    # Users know these two as their view of the store's records.
    assert {name for name, paths in files.items() if len(paths) > 1} == {"Run", "Job"}


def test_the_architecture_page_names_only_files_that_exist():
    page = (ROOT / "docs" / "architecture.md").read_text()
    paths = re.findall(r"`([a-z_]+/[\w/.]*|\w+\.py)`", page)
    assert len(paths) > 20
    assert [path for path in paths if not any((base / path).exists() for base in (SOURCE, ROOT))] == []
