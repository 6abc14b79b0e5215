"""A rename rewrites each use, and nothing that only looks like one."""

import random
import re
from pathlib import Path

import pytest

from treadle.editing.checking.checker import Checker
from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.paths import EditError

# Everything is called `it`, and «n» marks the ones that belong together.
MARKED = """\
settings:
  data_api: [It«type»]
constants:
  limit«constant»: 5
services:
  it«service»: {url: "https://example.com/it"}
options:
  Its«set»:
    it«option»: {it«attribute»: it}
    other: {it«attribute»: Its}
  Listed: [it«listed», other]
shapes:
  Event«shape»: {it«shape field»: Its«set», rest: list of It«type»}
types:
  It«type»:
    it«field»: text  # it
    state: {type: Its«set», default: it«option»}
    tags: list of Listed
  Other: {it: It«type»}
workflows:
  it«workflow»:
    expose: token
    webhook: {body: event, headers: {it«parameter»: X-It}}
    budget: ${limit«constant»}
    parameters:
      it«parameter»: text
      event: {type: Event«shape», default: {it«shape field»: it«option»}}
    steps:
      - create: It«type»
        as: made«result»
        match: it«field»
        set:
          it«field»: it is ${it«parameter»}, ${"it"} and ${event's it«shape field»'s it«attribute»}
          state: it«option»
          tags: [it«listed», other]
        undo: {schedule: undo, with: {it: "${made«result»}"}}
      - change: search for Other(it = made«result»)'s it
        set: {it«field»: "${this's it«field»}"}
        add: {tags: it«listed»}
        only_when: >-
          made«result»'s state is Its«set».it«option»
          and search for It«type»(it«field» = it«parameter»):count < limit«constant»
      - http: {service: it«service», method: POST, returns: Event«shape», json: {it: it}}
        only_when: made«result»'s it«field» is not "it"
      - schedule: it«workflow»
        with: {it«parameter»: it}
        only_when: no
  undo:
    parameters: {it: It«type»}
    steps:
      - return: {it: "${it's it«field»}", state: "${it's state}"}
      - return: {state: it«option»}
  watch:
    trigger: It«type»
    steps:
      - use: undo
        with: {it: "${thing now}"}
        only_when: thing now's it«field» is not thing before's it«field»
"""
PATHS = {
    "type": ("types", "It"),
    "field": ("types", "It", "it"),
    "constant": ("constants", "limit"),
    "service": ("services", "it"),
    "set": ("options", "Its"),
    "option": ("options", "Its", "it"),
    "listed": ("options", "Listed", 0),
    "attribute": ("options", "Its", "other", "it"),
    "shape": ("shapes", "Event"),
    "shape field": ("shapes", "Event", "it"),
    "workflow": ("workflows", "it"),
    "parameter": ("workflows", "it", "parameters", "it"),
    "result": ("workflows", "it", "steps", 0, "as"),
}


def app(renamed=None, marked=MARKED):
    return re.sub(r"(\w+)«(.*?)»", lambda found: "fresh" if found[2] == renamed else found[1], marked)


def editing(text):
    return Edit(AppFiles().with_texts({"app.yaml": text}))


def problems(edit):
    return [each.message for each in Checker().check(edit.files).problems]


@pytest.mark.parametrize("kind", PATHS)
def test_a_rename_rewrites_its_own_uses_only(kind):
    edit = editing(app())
    assert problems(edit) == []
    edit.rename(PATHS[kind], "fresh")
    assert edit.files.texts["app.yaml"] == app(kind)


@pytest.mark.parametrize("name", ['e-mail: "it\'s", [a] #1', "2 or more"])
@pytest.mark.parametrize("kind", PATHS)
def test_any_name_is_written_so_that_it_is_read_back(kind, name):
    edit = editing(app())
    edit.rename(PATHS[kind], name)
    assert problems(edit) == []


@pytest.mark.parametrize(
    ("path", "name", "message"),
    [
        (PATHS["field"], "state", "already one called `state`"),
        (PATHS["field"], "State", "cannot become `State`.* clashes"),
        (PATHS["parameter"], "this", "its own meaning"),
        (PATHS["parameter"], "limit", "already names a constant"),
        (PATHS["result"], "event", "already names a parameter"),
        (PATHS["listed"], "other", "listed twice"),
        (PATHS["type"], "", "cannot become"),
    ],
)
def test_a_name_that_does_not_fit_is_refused(path, name, message):
    edit = editing(app())
    with pytest.raises(EditError, match=message):
        edit.rename(path, name)
    assert (edit.files.texts["app.yaml"], edit.pending) == (app(), [])


UNNAMED = """\
workflows:
  inner:
    steps:
      - http: {url: "https://example.com", returns: {it«reply»: text}}
        as: reply
      - wait: {signal: it, returns: {it«signal»: text}}
        only_when: reply's it«reply» is reply's error
      - return: {it«returned»: "${result of step 2's it«signal»}", rows: [{it«nested»: 1}], whole: "${reply}"}
        only_when: no
      - return: {it«returned»: it, rows: [{it«nested»: 2}]}
  outer:
    steps:
      - use: inner
        as: got
      - fail: ${got's it«returned»} ${got's rows:first item's it«nested»} ${got's whole's it«reply»}
        only_when: no
      - schedule: inner
        for_each: [1]
        then: {schedule: last, with: {it: "${job's results's it«returned»}"}}
  last:
    parameters: {it: list of text}
    steps:
      - return: {it: "${it}"}
"""
INNER = ("workflows", "inner", "steps")
UNNAMED_PATHS = {
    "reply": (*INNER, 0, "http", "returns", "it"),
    "signal": (*INNER, 1, "wait", "returns", "it"),
    "returned": (*INNER, 3, "return", "it"),
    "nested": (*INNER, 3, "return", "rows", 0, "it"),
}


@pytest.mark.parametrize("kind", UNNAMED_PATHS)
def test_the_fields_of_a_result_are_renamed_with_their_uses(kind):
    edit = editing(app(marked=UNNAMED))
    assert problems(edit) == []
    edit.rename(UNNAMED_PATHS[kind], "fresh")
    assert edit.files.texts["app.yaml"] == app(kind, UNNAMED)


def test_a_field_of_a_reply_cannot_hide_a_built_in_one_that_is_read():
    with pytest.raises(EditError, match="mean something else"):
        editing(app(marked=UNNAMED)).rename(UNNAMED_PATHS["reply"], "error")


def test_a_rename_works_beside_a_problem_and_across_files():
    edit = Edit(
        AppFiles().with_texts(
            {
                "app.yaml": "types:\n  T: {a: text}\n",
                "workflows/w.yaml": "workflows:\n  w:\n    parameters: {t: T}\n    steps:\n      - let: nothing\n"
                "      - &s {change: t, set: {a: \"${t's a}\"}}\n      - *s\n      - {let: [t's a], as: all}\n",
            }
        )
    )
    edit.rename(("types", "T", "a"), "b")
    steps = edit.files.get(("workflows", "w", "steps"))
    assert steps[1:] == [*[{"change": "t", "set": {"b": "${t's b}"}}] * 2, {"let": "[t's b]", "as": "all"}]
    assert "- *s" in edit.files.texts["workflows/w.yaml"]


def test_a_copy_refers_to_itself():
    edit = editing(app())
    step = edit.copy(("workflows", "it", "steps", 0))
    step = edit.files.get(step)
    assert (step["as"], step["undo"]["with"]) == ("made_2", {"it": "${made_2}"})
    assert edit.copy(("workflows", "it")) == ("workflows", "it_2")
    assert edit.files.get(("workflows", "it_2", "steps", 4, "schedule")) == "it_2"
    assert problems(edit) == []


def declarations(data):
    for section in data.keys() - {"settings"}:
        for name, entry in data[section].items():
            yield section, name
            if section in ("types", "shapes", "options"):
                yield from ((section, name, part) for part in (entry if isinstance(entry, dict) else range(len(entry))))
            elif section == "workflows":
                yield from ((section, name, "parameters", each) for each in entry.get("parameters", ()))
                yield from ((section, name, "steps", n, "as") for n, step in enumerate(entry["steps"]) if "as" in step)


@pytest.mark.parametrize(
    "file", sorted(Path(__file__).parents[2].glob("examples/*/app.yaml")), ids=lambda path: path.parent.name
)
def test_renaming_there_and_back_restores_an_example(file, most=3):
    edit = editing(text := file.read_text())
    before = len(problems(edit))
    paths = sorted(
        (path for path in declarations(edit.files.data) if path[1:] not in (("User",), ("User", "email"))), key=str
    )
    for path in random.Random(text).sample(paths, min(most, len(paths))):
        is_key = isinstance(path[-1], str) and path[-1] != "as"
        old = path[-1] if is_key else edit.files.get(path)
        edit.rename(path, "zebra")
        assert len(problems(edit)) == before
        edit.rename((*path[:-1], "zebra") if is_key else path, old)
        assert edit.files.texts["app.yaml"] == text
