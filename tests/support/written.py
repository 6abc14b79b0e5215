"""Small apps as text, and a way to evaluate what they compile to."""

import textwrap
from types import SimpleNamespace

HEAD = """\
types:
  Task:
    name: text
    rank: number
    code: {type: text, index: yes}
    tags: list of text
    owner: User
shapes:
  Page: {names: list of text, next: number}
constants:
  size: 10
services:
  crm: {url: "https://crm.example.com"}
workflows:
  other:
    parameters: {task: Task, n: {type: number, default: 1}}
    steps:
      - return: {answer: 42}
  main:
    parameters:
      n: {type: number, default: 1}
      ids: {type: list of text, optional: yes}
      task: {type: Task, optional: yes}
      due: {type: date, optional: yes}
    steps:
"""
FIRST_LINE = HEAD.count("\n") + 1


def with_steps(steps, keys=""):
    """An app whose workflow `main` has these steps, from FIRST_LINE on, and these further keys."""
    steps, keys = (textwrap.dedent(text).strip("\n") for text in (steps, keys))
    return f"{HEAD}{textwrap.indent(steps, ' ' * 6)}\n{textwrap.indent(keys, ' ' * 4)}\n"


def value_of(expression, **values):
    return expression.evaluate(SimpleNamespace(values=values))
