"""The commands and the web layer hold no transaction. `lint-imports` cannot see one that a method returns."""

import ast
from pathlib import Path

import treadle
from treadle.app.database import Database

WITHOUT_A_TRANSACTION = {"view", "usable", "once"}


def test_they_open_only_views_of_the_database():
    root = Path(treadle.__file__).parent
    used = {
        node.attr
        for path in (*root.glob("cli/**/*.py"), *root.glob("web/**/*.py"))
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        if isinstance(node, ast.Attribute) and ast.unparse(node.value).endswith("database")
    }
    assert used.intersection(dir(Database)) == WITHOUT_A_TRANSACTION
