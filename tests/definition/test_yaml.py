"""YAML as people type it."""

import pytest
from support.written import FIRST_LINE, value_of, with_steps

from treadle.definition import InvalidApp, load
from treadle.definition.read.files import MAX_BYTES


def setting_name(value):
    return with_steps(f"- create: Task\n  set:\n    name: {value}")


@pytest.mark.parametrize(
    ("value", "said"),
    [
        ("Task #${n}", 'in quotes: "Task #${n}"'),
        ("Task # ${n}", "start of a comment"),
        ("Your # is ${n}", "start of a comment"),
        ("${n} #${n}", "start of a comment"),
        ("Task #1", "`#1` is lost"),
        ("#ff0000", "`#ff0000` is lost"),
        ("${ids:item # n}", "no space before it"),
        ('${"a # b"}', """'${"a # b"}'"""),
        ("Note: call back", 'in quotes: "Note: call back"'),
        ("Note:", "`: ` inside this value"),
        ("*important*", "leading `*`"),
        ("!important thing", "starts with `!`"),
        ("&co thing", "starts with `&`"),
        ("@home", "cannot start with"),
        ('"Big" deal', "closing quote"),
        ("[urgent] call", "closing quote or bracket"),
        ("[urgent]", "reads this as a list"),
        ("[${n}]", "inside `{…}` or `[…]`"),
        (r'"\d+"', "single quotes"),
        (r'"\ud800"', "not a character"),
        ('"never closed', "missing quote"),
    ],
)
def test_a_value_that_yaml_would_misread_is_refused(problems, value, said):
    [problem] = problems(setting_name(value))
    assert problem.startswith(f"app.yaml:{FIRST_LINE + 2}: ")
    assert said in problem


@pytest.mark.parametrize(
    ("steps", "line", "said"),
    [
        ('- stop: yes\n  only_when: ids:item # n is "a"', 1, "no space before it"),
        ("- let: ids:items from # 2\n  as: rest", 0, "no space before it"),
        ('- stop: yes\n  only_when: ids contains "a # b"', 1, "start of a comment"),
        ("- create: Task\n  set: {rank: ${n}}", 1, "inside `{…}`"),
        ("- create: Task\n  set: {name: a,\n    rank: ${n}}", 2, "inside `{…}`"),
        ("- create: Task\n\tas: made", 1, "tab"),
        ("- create: Task\n\u00a0 as: made", 1, "non-breaking space"),
        ("- create: Task\n  set:\n    name:\u00a0x", 2, "non-breaking space"),
        ("- create: Task\n  as: a\n  as: b", 2, f"already defined at app.yaml:{FIRST_LINE + 1}"),
        ("- let: `n` + 1\n  as: next", 0, "in quotes"),
        ('- let: "hello"\n  as: word', 0, """write '"hello"'"""),
        ("- stop: yes\n  only_when: ${n > 1}", 1, "Remove the `${`"),
        ("- create: Task\n  delete: task", 1, "Start each with `- `"),
    ],
)
def test_a_step_that_yaml_would_misread_is_refused(problems, steps, line, said):
    [problem] = problems(with_steps(steps))
    assert problem.startswith(f"app.yaml:{FIRST_LINE + line}: ")
    assert said in problem


@pytest.mark.parametrize("line", ["*/5 * * * *", "* * * * *"])
def test_cron_that_starts_with_a_star_needs_quotes(app, problems, line):
    [problem] = problems(with_steps("- stop: yes", f"cron: {line}"))
    assert problem.startswith(f"app.yaml:{FIRST_LINE + 1}: ") and f'"{line}"' in problem
    assert app(with_steps("- stop: yes", f'cron: "{line}"')).workflows["main"].cron.line == line


@pytest.mark.parametrize(
    ("value", "meant"),
    [
        ("01234", "01234"),
        ("1.50", "1.50"),
        ("no", "no"),
        ("null", "null"),
        ("2027-01-31", "2027-01-31"),
        ("Task # a remark", "Task"),
        ("Task  #remark", "Task"),
        ("Task  # ends in ${n} later", "Task"),
        ("${n} # was ${n + 1}", "7"),
        ("5 #remark", "5"),
        ('"Task #${n}" # a remark', "Task #7"),
        ("C# and F#", "C# and F#"),
        ("${ids:item# 1} # the first", "a"),
        ("|-\n      Task #${n}\n      Prix:\u00a05", "Task #7\nPrix:\u00a05"),
        ("# nothing yet", None),
    ],
)
def test_text_stays_as_written_and_remarks_stay_remarks(app, value, meant):
    [step] = app(setting_name(value)).workflows["main"].steps
    assert value_of(step.action.set["name"], n=7.0, ids=("a",)) == meant


def test_remarks_after_expressions(app):
    steps = app(with_steps("- let: ids:first item # the first item\n  as: one\n- let: [1, n] # two\n  as: two"))
    one, two = (value_of(step.action.value, n=7.0, ids=("a",)) for step in steps.workflows["main"].steps)
    assert (one, two) == ("a", (1, 7))


def test_anchors_and_merges(app):
    loaded = app("""
        types:
          A: &shared {name: &kind text}
          B:
            <<: *shared
            note: *kind
    """)
    assert list(loaded.schema.types["B"].declared) == ["name", "note"]


@pytest.mark.parametrize(
    "save", [lambda text: text.replace("\n", "\r\n").encode(), lambda text: f"---\n{text}".encode("utf-8-sig")]
)
def test_line_ends_and_byte_order_marks_change_nothing(app, tmp_path, save):
    text = setting_name("|\n      Grüße\n      ${n}")
    clean = app(text)
    (tmp_path / "app.yaml").write_bytes(save(text))
    assert load(tmp_path, {}).digest == clean.digest


_ALIASES = "".join(f"  a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 9)}]\n" for n in range(1, 12))


@pytest.mark.parametrize(
    ("data", "said"),
    [
        (b"", "is empty"),
        ("types: {}\n# Grüße".encode("cp1252"), "app.yaml:2: This is not UTF-8"),
        ("types: {}".encode("utf-16"), "not UTF-8"),
        (b"types: {}\nconstants: {a: \x07}", "app.yaml:2: YAML does not allow the character U\\+0007"),
        (b"types: {}\n---\ntypes: {}", "app.yaml:2: A second YAML document"),
        (b"- types", "needs `key: value` lines"),
        (b'constants: {a: "\\UFFFFFFFF"}', "not valid YAML"),
        (b"%YAML 1.9\n---\ntypes: {}", "not valid YAML"),
        (b"#" * (MAX_BYTES + 1), "larger than"),
        (b"constants: " + b"[" * 100_000, "nested more than"),
        (b"constants: &a [*a]", "nested more than"),
        (f"constants:\n  a0: &a0 [x]\n{_ALIASES}".encode(), "Aliases repeat too much"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read(tmp_path, data, said):
    (tmp_path / "app.yaml").write_bytes(data)
    with pytest.raises(InvalidApp, match=said):
        load(tmp_path, {})


def test_a_missing_or_misnamed_file(tmp_path):
    with pytest.raises(InvalidApp, match="treadle init"):
        load(tmp_path, {})
    (tmp_path / "app.yml").write_text("types: {}")
    with pytest.raises(InvalidApp, match=r"Rename app\.yml"):
        load(tmp_path, {})
    (tmp_path / "app.yml").rename(tmp_path / "app.yaml")
    (tmp_path / "workflows").mkdir()
    (tmp_path / "workflows" / "more.yml").write_text("workflows: {}")
    with pytest.raises(InvalidApp, match=r"Rename more\.yml"):
        load(tmp_path, {})


def test_several_files_are_one_app(app, problems):
    first = "types: {Task: {name: text}}\nworkflows: {a: {steps: [{schedule: b}]}}"
    assert list(app(first, more="workflows: {b: {steps: [{create: Task}]}}").workflows) == ["a", "b"]
    [problem] = problems(first, more="workflows:\n  b: {steps: []}\n  a: {steps: []}")
    assert problem.startswith("workflows/more.yaml:3: `a` is already defined at app.yaml:2")
