"""Help with a field: what is in scope at its path, and what can be written there."""

import pytest
from support.drafts import TANGLED, edited, files_of

from treadle.editing.checking.checker import Checker
from treadle.editing.checking.fields import field_at
from treadle.editing.renaming.references import references

FILES = files_of(TANGLED)
NIGHTLY, SCORE, REPORT = (("workflows", name, "steps") for name in ("nightly", "score", "report"))


def offers(path, marked, files=FILES):
    return field_at(Checker().check(files), path).offers(marked.replace("|", ""), marked.index("|"))


def choose(path, marked, label):
    [chosen] = [each for each in offers(path, marked) if each.label == label]
    text = chosen.applied(marked.replace("|", ""))
    return f"{text[: chosen.cursor]}|{text[chosen.cursor :]}"


@pytest.mark.parametrize(
    ("path", "names", "wanted", "is_bare"),
    [
        ((*REPORT, 0, "only_when"), {"total", "page"}, "yes/no", True),
        ((*REPORT, 1, "set", "rank"), {"total", "page", "reply", "result of step 1"}, "number", False),
        ((*REPORT, 0, "http", "query", "q"), {"total", "page"}, "None", False),
        ((*NIGHTLY, 1, "with", "task"), {"result of step 1", "this"}, "Task", False),
        ((*NIGHTLY, 1, "then", "with", "page"), {"result of step 1", "job"}, "number", False),
        ((*NIGHTLY, 0, "undo", "only_when"), {"result of step 1"}, "yes/no", True),
        ((*NIGHTLY, 2, "let"), {"result of step 1", "result of step 2"}, "None", True),
        (("workflows", "audit", "once_per"), {"thing now", "thing before"}, "None", True),
        (("workflows", "report", "parameters", "total", "default"), set(), "number", False),
        (("types", "Task", "plan", "default"), set(), "Plan", False),
        (("services", "crm", "headers", "Key"), set(), "None", False),
    ],
)
def test_a_path_has_its_scope_and_type_whether_or_not_it_is_filled(path, names, wanted, is_bare):
    field = field_at(Checker().check(FILES), path)
    assert (set(field.scope.names), str(field.wanted), field.is_bare) == (names, wanted, is_bare)


@pytest.mark.parametrize(
    "path", [(), ("nonsense", "a"), (*REPORT, 1, "create"), (*REPORT, 0, "as"), ("constants", "limit")]
)
def test_some_places_take_no_expression(path):
    assert field_at(Checker().check(FILES), path) is None


def test_a_then_knows_the_results_before_it_reads_them():
    files = edited(FILES, (*NIGHTLY, 1, "then", "with", "total"), "1")
    [found] = field_at(Checker().check(files), (*NIGHTLY, 1, "then", "with", "total")).outlines(
        "${job's results's points}"
    )
    assert str(found.slot.type) == "list of number"
    files = edited(files, (*SCORE, 1), {"stop": "yes"})
    found = offers((*NIGHTLY, 1, "then", "with", "total"), "${job's |}", files)
    assert [each.label for each in found] == ["done", "failed"]


def test_it_helps_beside_mistakes():
    files = edited(edited(FILES, (*REPORT, 1, "create"), "Tsak"), ("types", "Task", "rank"), "numbr")
    assert "names" in [each.label for each in offers((*REPORT, 1, "set", "name"), "${reply's |}", files)]


@pytest.mark.parametrize(
    ("key", "before", "label", "after"),
    [
        ("name", "Hi |!", "total", "Hi ${total|}!"),
        ("name", "${total} of ${pa|}", "page", "${total} of ${page|}"),
        ("name", "No. ${total|", "floor", "No. ${total:floor|"),
        ("rank", "12|", "limit", "${limit|}"),
        ("rank", "${total + page|}", "*", "${(total + page) * |}"),
        ("plan", "Free|", "Paid", "Paid|"),
    ],
)
def test_choosing_in_a_value(key, before, label, after):
    assert choose((*REPORT, 1, "set", key), before, label) == after


def test_settings_are_offered_only_what_they_can_read():
    labels = {each.label for each in offers(("services", "crm", "headers", "Key"), "|")}
    assert {"env", "limit"} <= labels
    assert not {"current user", "search for User"} & labels
    labels = {each.label for each in offers(("workflows", "report", "budget"), "${|}")}
    assert labels == {"limit", "pause", "number", "text"}


@pytest.mark.parametrize(
    ("path", "text", "marked", "is_unfinished"),
    [
        ((*REPORT, 1, "set", "name"), "${totl} and ${reply's nxt}", ["totl", "nxt"], False),
        ((*REPORT, 1, "set", "name"), "a ${total + }", [], True),
        ((*REPORT, 1, "set", "name"), "a ${total", [], True),
        ((*REPORT, 1, "set", "name"), "a ${total}", [], False),
        ((*REPORT, 1, "set", "rank"), "many", ["many"], False),
        ((*REPORT, 1, "for_each"), "total", ["total"], False),
        ((*REPORT, 1, "only_when"), "total", ["total"], False),
        ((*REPORT, 1, "only_when"), "total:floor", [":floor"], False),
        ((*REPORT, 1, "set", "name"), "${total} and ${reply}!", ["reply"], False),
    ],
)
def test_errors_are_in_place(path, text, marked, is_unfinished):
    found = field_at(Checker().check(FILES), path).read(text)
    assert ([text[each.start : each.end] for each in found.errors], found.is_unfinished) == (marked, is_unfinished)


def test_the_keys_of_a_step():
    files = edited(FILES, (*SCORE, 0), {"change": "task"})
    checked = Checker().check(edited(files, ("types", "Task", "tags"), "list of text"))
    assert list(checked.keys_at((*SCORE, 0, "set"))) == ["name", "rank", "plan", "owner", "tags", "Slug"]
    assert list(checked.keys_at((*SCORE, 0, "add"))) == ["tags"]
    assert "tags" not in checked.keys_at((*REPORT, 1, "match"))
    given = checked.keys_at((*NIGHTLY, 1, "then", "with"))
    assert [(name, each.required, each.default) for name, each in given.items()] == [
        ("total", True, None),
        ("page", False, 3),
    ]


def test_references_name_their_declarations():
    text = "[total, result of step 1's next, 1 + `limit`, All Plan:count, Plan.Paid's seats, reply's status]"
    files = files_of(
        TANGLED.replace("only_when: page > 0\n", f"only_when: page > 0\n      - let: {text}\n        as: all\n")
    )
    found = list(references(Checker().check(files)))
    assert [(text[each.start : each.end], each.target) for each in found if each.path == (*REPORT, 3, "let")] == [
        ("total", ("workflows", "report", "parameters", "total")),
        ("1", (*REPORT, 0)),
        ("next", ("shapes", "Page", "next")),
        ("`limit`", ("constants", "limit")),
        ("Plan", ("options", "Plan")),
        ("Plan", ("options", "Plan")),
        ("Paid", ("options", "Plan", "Paid")),
        ("seats", ("options", "Plan", "*", "seats")),
        ("reply", (*REPORT, 0, "as")),
        ("status", ("built in", "status")),
    ]
    by_path = {}
    for each in found:
        by_path.setdefault(each.path, []).append(each.target)
    assert by_path["workflows", "count", "steps", 0, "return", "same"] == [
        ("types", "Task"),
        ("types", "Task", "name"),
        ("workflows", "count", "parameters", "name"),
    ]
    assert by_path["workflows", "report", "parameters", "page", "default"] == [("constants", "limit")]
    assert [found[0].written(name) for name in ("To do", "to-do")] == ["To do", "`to-do`"]
