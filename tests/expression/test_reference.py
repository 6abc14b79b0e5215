"""Runs the examples in docs/expressions.md."""

import json
import re
from pathlib import Path

import pytest
from support.sample import evaluate

from treadle.expression.model import ExpressionError
from treadle.expression.operators import OPERATORS
from treadle.values.convert import to_json

PAGE = (Path(__file__).parents[2] / "docs" / "expressions.md").read_text(encoding="utf-8")


def examples():
    for table in re.findall(r"^.*\| example \| result \|\n.*\n((?:\|.*\n)+)", PAGE, re.MULTILINE):
        for row in table.splitlines():
            *_, example, result, _ = row.split("|")
            yield example.strip().strip("`").strip(), result.strip().strip("`")


@pytest.mark.parametrize(("source", "result"), list(examples()))
def test_example(source, result):
    if result.startswith("error: "):
        with pytest.raises(ExpressionError, match=result.removeprefix("error: ")):
            evaluate(source)
    else:
        assert json.dumps(to_json(evaluate(source))) == json.dumps(json.loads(result))


def test_every_operator_is_described():
    assert [operator.name for operator in OPERATORS if f"`:{operator.name}`" not in PAGE] == []
    assert len(list(examples())) > len(OPERATORS)
