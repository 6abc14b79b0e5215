"""What each edit writes."""

from textwrap import dedent

import pytest

from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.paths import Bare, EditError

W = ("workflows", "w")
STEPS = (*W, "steps")


def editing(text):
    return Edit(AppFiles().with_texts({"app.yaml": dedent(text).removeprefix("\n")}))


def text_of(edit):
    return edit.files.texts["app.yaml"]


def after(text, action, *arguments):
    edit = editing(text)
    getattr(edit, action)(*arguments)
    return text_of(edit)


def test_an_app_built_from_nothing_looks_like_the_docs():
    edit = Edit(AppFiles())
    edit.set(W, {"steps": []})
    edit.set(("types", "Task", "title"), "text")
    edit.set(("types", "Task", "size"), "number")
    edit.set(("types", "Task", "size", "default"), "1")
    edit.set(("options", "Status"), ["open", "done"])
    edit.set((*W, "parameters", "title"), "text")
    edit.insert((*STEPS, 0), {"create": "Task"})
    edit.set((*STEPS, 0, "only_when"), 'title is not "x"')
    edit.set((*STEPS, 0, "set", "title"), "${title}")
    edit.insert((*STEPS, 1), {"email": {"to": "a@example.com", "subject": "Re: this", "body": "Hello,\n\nBye\n"}})
    edit.insert((*STEPS, 1, "email", "to", 1), "b@example.com")
    edit.set(("workflows", "other"), {"steps": [{"stop": "yes"}]})
    assert text_of(edit) == dedent("""\
        types:
          Task:
            title: text
            size: {type: number, default: 1}

        options:
          Status: [open, done]

        workflows:
          w:
            parameters:
              title: text
            steps:
              - create: Task
                set:
                  title: ${title}
                only_when: title is not "x"
              - email:
                  to: [a@example.com, b@example.com]
                  subject: "Re: this"
                  body: |
                    Hello,

                    Bye

          other:
            steps:
              - stop: yes
        """)


@pytest.mark.parametrize(
    ("value", "written"),
    [
        ("01234", "01234"),
        ("no", '"no"'),
        ("12", '"12"'),
        (Bare("12"), "12"),
        ("a #b", '"a #b"'),
        ("a#b", "a#b"),
        ("a: b", '"a: b"'),
        ("  a", '"  a"'),
        ("", '""'),
        ("${a's b}", "${a's b}"),
        ('"a" is b', "'\"a\" is b'"),
        ("C:\\new: 1", "'C:\\new: 1'"),
        ("Grüße 👩‍👩‍👧", "Grüße 👩‍👩‍👧"),
        ("a\u00a0b\u2028", '"a\\u00a0b\\u2028"'),
        (" a\nb", '" a\\nb"'),
        ("a\nb", "|-\n    a\n    b"),
        ("*a", '"*a"'),
        ("-5 °C", "-5 °C"),
    ],
)
def test_text_is_quoted_only_where_it_must_be(value, written):
    assert after("constants:\n  a: x\n", "set", ("constants", "a"), value) == f"constants:\n  a: {written}\n"


A, B, C = (("constants", name) for name in "abc")


@pytest.mark.parametrize(
    ("before", "edit", "expected"),
    [
        ("a: 'x'   # why", ("set", A, "y"), "a: 'y'   # why"),
        ('a: "x: 1"', ("set", A, "y"), "a: y"),
        ('a: "1"', ("set", A, Bare("1")), "a: 1"),
        ("a:  # why", ("set", A, "y"), "a: y  # why"),
        ("a: 5 #why", ("set", A, "five"), 'a: "five" #why'),
        ("a: Order #5", ("set", A, "Order #5"), 'a: "Order #5"'),
        ("a: x  # why", ("set", A, {"k": "v"}), "a:  # why\n    k: v"),
        ("a:  # why\n    k: v\n  b: x", ("set", A, "y"), "a: y  # why\n  b: x"),
        ("a: |  # why\n    one\n\n  b: x", ("set", A, "y"), "a: y  # why\n\n  b: x"),
        ("a: x\n      # more", ("set", A, "1\n2"), 'a: "1\\n2"\n      # more'),
        ("a: {k: v}", ("set", (*A, "n"), "${x}"), 'a: {k: v, n: "${x}"}'),
        ("a: { k: v, n: w }", ("delete", (*A, "k")), "a: { n: w }"),
        ("a: [k: v]", ("set", (*A, 0, "n"), "w"), "a: [{k: v, n: w}]"),
        ("a: {k: }", ("set", (*A, "n"), "w"), "a: {k: , n: w }"),
        ("a: &n {k: v, m: w}\n  b: {x: y, <<: *n, k: z}", ("delete", A), "b: {k: z, m: w, x: y}"),
        ("a: {k}", ("set", (*A, "k"), "v"), "a: {k: v}"),
        ("a: [x, y, z]", ("move", (*A, 0), 2), "a: [y, z, x]"),
        ("a: [\n    x,  # 1\n    y  # 2\n  ]", ("move", (*A, 0), 1), "a: [\n    y,  # 2\n    x  # 1\n  ]"),
        ("a: [\n    x,\n  ]", ("insert", (*A, 1), "y"), "a: [\n    x,\n    y,\n  ]"),
        ("a:\n  - x", ("insert", (*A, 0), {"k": ["v", "${w}"]}), "a:\n  - k:\n    - v\n    - ${w}\n  - x"),
        ("a:\n    - k: v\n      n: w", ("delete", (*A, 0, "k")), "a:\n    - n: w"),
        ("a:\n    - k: v\n      # why\n      n: w", ("delete", (*A, 0, "k")), "a:\n      # why\n    - n: w"),
        ("a:\n    # apart\n\n    - x", ("delete", (*A, 0)), "a: []\n    # apart\n"),
        ("a: x\n\n  # Heading\n\n  b: y\n  c: z", ("delete", B), "a: x\n\n  # Heading\n\n  c: z"),
        ("'a': x", ("rename_key", A, "it's"), "'it''s': x"),
        ("a: &n x\n  b: *n", ("set", A, "y"), "a: y\n  b: x"),
        ("a: &n x\n  b: *n", ("set", B, "y"), "a: x\n  b: y"),
        ("a: &n x\n  b: *n\n  c: *n", ("delete", B), "a: &n x\n  c: *n"),
        ("a: &n [x]\n  b: *n", ("insert", (*B, 1), "y"), "a: &n [x]\n  b: [x, y]"),
        ("a: &n [x]\n  b: *n", ("delete", A), "b: [x]"),
        ("a: &n {k: v}\n  b: {<<: *n}", ("set", (*B, "k"), "w"), "a: &n {k: v}\n  b: {<<: *n, k: w}"),
        ("a: &n {k: v, m: w}\n  b: {<<: *n}", ("delete", (*B, "k")), "a: &n {k: v, m: w}\n  b: {m: w}"),
        ("a: &n {k: v}\n  b:\n    <<: *n", ("set", (*A, "k"), "w"), "a: &n {k: w}\n  b:\n    k: v"),
        ("a: &n {k: v}\n  b:\n    <<: *n  # 1", ("set", (*A, "k"), "w"), "a: &n {k: w}\n  b:\n    # 1\n    k: v"),
        ("a:  # 1\n    x", ("set", A, "y\nz"), "a: |-  # 1\n    y\n    z"),
    ],
)
def test_an_edit_changes_only_its_span(before, edit, expected):
    assert after(f"constants:\n  {before}\n", *edit) == f"constants:\n  {expected}\n"


@pytest.mark.parametrize(
    ("before", "edit", "expected"),
    [
        ("\ufeffconstants:\r\n  a: x", ("set", B, "y"), "\ufeffconstants:\r\n  a: x\r\n  b: y"),
        ("constants:\r\n  a: x\n  b: y\r\n", ("set", B, "z"), "constants:\r\n  a: x\n  b: z\r\n"),
        ("constants:\n  a: x\n  b: y", ("delete", B), "constants:\n  a: x"),
        ("constants:\n  a: |\n    x", ("set", B, "y"), "constants:\n  a: |-\n    x\n  b: y\n"),
        ("# Nothing yet", ("set", A, "x"), "# Nothing yet\nconstants:\n  a: x"),
        ("# Mine\nconstants:\n  a: x\n", ("unset", A), "# Mine\n"),
        ("constants:\n    a: x\n", ("set", (*B, "k"), "v"), "constants:\n    a: x\n    b:\n        k: v\n"),
        ('{"constants": {"a": "x"}}', ("set", A, "y"), '{"constants": {"a": "y"}}'),
    ],
)
def test_a_file_stays_as_it_was_saved(before, edit, expected):
    assert after(before, *edit) == expected


def test_a_scalar_grows_and_shrinks_again():
    before = "types:\n  Task:\n    title: text  # shown\n"
    edit = editing(before)
    edit.set(("types", "Task", "title", "index"), "yes")
    assert text_of(edit) == "types:\n  Task:\n    title: {type: text, index: yes}  # shown\n"
    edit.unset(("types", "Task", "title", "index"))
    assert text_of(edit) == before


def test_a_short_form_is_edited_by_the_path_of_the_long_one():
    edit = editing("settings:\n  data_api: A\nworkflows:\n  w:\n    retry: 3\n    steps: []\n")
    edit.set(("settings", "data_api", 0), "B")
    edit.unset((*W, "retry", "attempts"))
    assert text_of(edit) == "settings:\n  data_api: B\nworkflows:\n  w:\n    steps: []\n"


def test_a_list_of_options_becomes_a_map_for_an_attribute():
    written = after("options:\n  S:\n  - a  # first\n  - b\n", "set", ("options", "S", "b", "rank"), Bare("2"))
    assert written == "options:\n  S:\n    a: {}  # first\n    b:\n      rank: 2\n"


NUMBERED = """
    workflows:
      w:
        steps:
          # The first.
          - create: A  # one

          - create: B
            undo: {schedule: u, with: {b: "${Result of Step 2}"}}
            # Still the second.

          # The third.
          - fail: result of step 1 is ${result of step 1's x} ${"result of step 2"}
            only_when: >-
              result of step 2
              is result of step 1
    """


def test_a_step_moves_with_its_comments_and_its_number():
    assert after(NUMBERED, "move", (*STEPS, 0), 1) == dedent("""\
        workflows:
          w:
            steps:
              - create: B
                undo: {schedule: u, with: {b: "${Result of Step 1}"}}
                # Still the second.

              # The first.
              - create: A  # one

              # The third.
              - fail: result of step 1 is ${result of step 2's x} ${"result of step 2"}
                only_when: >-
                  result of step 1
                  is result of step 2
        """)


def test_what_read_a_deleted_step_reads_no_other():
    edit = editing(NUMBERED)
    edit.delete((*STEPS, 0))
    assert edit.files.get((*STEPS, 1, "only_when")) == "result of step 1 is result of step 0"
    assert "first" not in text_of(edit)


def test_inserting_and_copying_keep_the_numbers():
    edit = editing(NUMBERED)
    edit.insert((*STEPS, 1), {"stop": "yes"})
    assert edit.copy((*STEPS, 2)) == (*STEPS, 3)
    assert edit.files.get((*STEPS, 4, "only_when")) == "result of step 3 is result of step 1"
    assert [edit.files.get((*STEPS, n, "undo", "with", "b")) for n in (2, 3)] == [
        "${Result of Step 3}",
        "${Result of Step 4}",
    ]


def test_an_edit_goes_to_the_file_that_has_the_name():
    texts = {"app.yaml": "types: {}\n", "workflows/a.yaml": "workflows:\n  w:\n    steps: []\n"}
    edit = Edit(AppFiles().with_texts(texts))
    edit.set((*W, "rate"), "1/s")
    assert edit.files.texts == texts | {"workflows/a.yaml": "workflows:\n  w:\n    rate: 1/s\n    steps: []\n"}
    assert edit.files.place(STEPS) == "workflows/a.yaml:4"


def test_other_entries_are_not_read_again():
    edit = editing("workflows:\n" + "".join(f"  w{n}:\n    steps: []\n" for n in range(3)))
    before = edit.files
    edit.insert(("workflows", "w1", "steps", 0), {"stop": "yes"})
    same = [edit.files.node(("workflows", f"w{n}")) is before.node(("workflows", f"w{n}")) for n in range(3)]
    assert same == [True, False, True]


@pytest.mark.parametrize(
    ("text", "edit", "message"),
    [
        ("constants:\n  a: [\n", ("set", A, "x"), r"app.yaml:\d: This is not valid YAML.* text editor"),
        ("constants:\n  a: x\n", ("set", (*A, "k"), "x"), "app.yaml:2: `constants > a` has no keys"),
        ("constants:\n  a: x\n", ("set", A, "\0"), "cannot be stored"),
        ("constants:\n  a: x\n", ("set", A, "x" * 10**6), "larger than 1,000,000 bytes"),
        ("constants:\n  a: x\n  b: y\n", ("rename_key", A, "b"), "already one called `b`"),
        ("constants:\n  a: [x]\n", ("move", (*A, 0), 1), "has no `constants > a > 2`"),
    ],
    ids=range(6),
)
def test_a_refused_edit_says_why_and_changes_nothing(text, edit, message):
    made = editing(text)
    with pytest.raises(EditError, match=message):
        getattr(made, edit[0])(*edit[1:])
    assert text_of(made) == text
