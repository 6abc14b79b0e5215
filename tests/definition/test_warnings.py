import pytest
from support.written import FIRST_LINE, with_steps

from treadle.definition import InvalidApp

EMAIL = "- email: {to: a@example.com}\n"
COUNTING = "- schedule: main\n  with: {n: '${n + 1}'}\n  only_when: n < 5\n"


@pytest.fixture
def warnings(app):
    return lambda *parts: [str(warning) for warning in app(with_steps(*parts)).warnings]


@pytest.mark.parametrize(
    "keys",
    ["", "after: 59m", "after: '${n}h'", "at: due + days:1", "at: current date/time + days:0", "detach: yes"],
)
def test_a_loop_with_no_provable_end(app, keys):
    [warning] = app(with_steps(f"- schedule: main\n  {keys}")).warnings
    assert (warning.place, warning.workflow) == (f"app.yaml:{FIRST_LINE}", "main")
    assert "no provable end, so it is held at depth 10" in warning.message


@pytest.mark.parametrize(
    ("steps", "keys"),
    [
        (COUNTING, ""),
        ("- schedule: main", "max_loops: 100"),
        ("- schedule: main", "max_loops: none"),
        ("- schedule: main\n  after: 1h", ""),
        ("- schedule: main\n  after: ${size}d", ""),
        ("- schedule: main\n  at: scheduled date/time + months:1", ""),
        ("- let: current date/time + weeks:1\n  as: next\n- schedule: main\n  at: next", ""),
    ],
)
def test_a_loop_that_ends_or_is_meant_to_go_on(warnings, steps, keys):
    assert warnings(steps, keys) == []


def test_a_loop_through_other_workflows(app):
    text = """
        workflows:
          a: {steps: [{use: inner}]}
          inner: {steps: [{schedule: b}]}
          b: {steps: [{schedule: end, then: {schedule: c}}]}
          c: {steps: [{schedule: a, after: 1s}]}
          end: {steps: []}
    """
    found = app(text).warnings
    assert [warning.workflow for warning in found] == ["a", "b", "c"]
    assert "a → b → c → a" in found[0].message
    assert app(text.replace("1s", "1d")).warnings == ()


WATCHED = """
    types:
      Item: {price: number, note: text}
      Other: {note: text}
    workflows:
      watch:
        trigger: Item
        only_when: CONDITION
        steps: [{schedule: touch}]
      touch:
        parameters: {item: {type: Item, optional: yes}}
        steps: [WRITE]
"""
REPRICED = "thing before's price is not thing now's price"
PRICE, NOTE = "{change: item, set: {price: 1}}", "{change: item, set: {note: seen}}"


def watched(write, condition="yes"):
    return WATCHED.replace("WRITE", write).replace("CONDITION", condition)


def test_a_loop_through_a_trigger(app):
    found = app(watched(NOTE)).warnings
    assert [warning.workflow for warning in found] == ["watch", "touch"]
    assert "watch → touch → watch has no provable end, so it is held at depth 10" in found[0].message
    assert "fires the trigger `watch` again" in found[1].message
    assert app(watched(NOTE).replace("schedule: touch", "schedule: touch, after: 1h")).warnings == ()
    assert app(watched(NOTE).replace("schedule: touch", "use: touch")).warnings == ()


@pytest.mark.parametrize(
    ("write", "condition", "loops"),
    [
        ("{create: Item}", REPRICED, True),
        ("{copy: item}", "thing before is empty", True),
        ("{delete: item}", "thing now is empty", True),
        ("{create: Item, match: [price], set: {price: 1}}", "thing before is not empty", True),
        (PRICE, REPRICED, True),
        (PRICE, "thing now's price is 1 and thing before's price is not 1", True),
        (NOTE, f"{REPRICED} or thing now's price > 1", True),
        (NOTE, "thing before's Modified Date is not thing now's Modified Date", True),
        ("{create: Other}", "yes", False),
        ("{create: Item}", "thing before is not empty", False),
        ("{delete: item}", "thing now is not empty", False),
        (NOTE, "thing before is empty", False),
        (NOTE, f"thing now is not empty and {REPRICED}", False),
        (NOTE, "thing now's price is 1 and thing before's price is not 1", False),
    ],
)
def test_a_write_that_a_triggers_condition_rules_out_makes_no_loop(app, write, condition, loops):
    assert bool(app(watched(write, condition)).warnings) == loops


def test_a_self_schedule_before_an_outside_step(warnings):
    [warning] = warnings(COUNTING + EMAIL)
    assert warning.startswith(f"app.yaml:{FIRST_LINE}: `main` schedules itself before step 2 (email)")
    assert warnings(EMAIL + COUNTING) == []
    assert warnings(COUNTING + EMAIL + "  only_when: 5 is n") == []
    assert len(warnings(COUNTING + EMAIL + "  only_when: n <= 5")) == 1


@pytest.mark.parametrize("steps", ["[{use: again}, {use: call}]", "[{use: both}]"])
def test_a_self_schedule_before_an_outside_step_through_use(app, steps):
    [warning] = app(f"""
        workflows:
          main: {{max_loops: 5, steps: {steps}}}
          both: {{steps: [{{use: again}}, {{use: call}}]}}
          again: {{steps: [{{schedule: main}}]}}
          call: {{steps: [{{http: {{url: "https://example.com"}}}}]}}
    """).warnings
    assert warning.workflow == "main" and "before step 2 (use call)" in warning.message


@pytest.mark.parametrize(
    ("search", "fix"),
    [
        ('(name = "a")', "`name: {type: text, index: yes}`"),
        (":sorted by rank", "`rank: {type: number, index: yes}`"),
        ('(code contains "a")', "Add a constraint"),
        ('(code is not "a")', "Add a constraint"),
        ("(owner is empty)", "Add a constraint"),
        ("", None),
        (":sorted by Created Date descending", None),
        ('(name = "a", code = "b")', None),
        ("(owner = current user)", None),
        ("(Created By = current user)", None),
        ('(tags contains "a")', None),
        ("(unique id is in ids)", None),
        ('(Slug = "a")', None),
        ("(Created Date > due)", None),
    ],
)
def test_a_search_in_a_loop(warnings, search, fix):
    step = f"- delete: search for Task{search}\n"
    assert warnings(step) == []
    found = warnings(step + COUNTING)
    assert [fix in warning and warning.startswith(f"app.yaml:{FIRST_LINE}: ") for warning in found] == [True] * bool(
        fix
    )


def test_a_match_for_each_item(app):
    text = """
        types: {Contact: {code: text}}
        workflows:
          all: {steps: [{schedule: one, for_each: [1, 2]}]}
          one: {steps: [{use: save}]}
          save: {steps: [{create: Contact, set: {code: a}, match: code}]}
          inline: {steps: [{create: Contact, for_each: [1, 2], set: {code: a}, match: code}]}
    """
    assert [warning.workflow for warning in app(text).warnings] == ["save", "inline"]
    assert app(text.replace("code: text", "code: {type: text, unique: yes}")).warnings == ()


def test_an_expression_that_is_left_as_text(app):
    def warnings(subject):
        steps = f"- create: User\n  as: user\n- email:\n    to: a@example.com\n    subject: {subject}"
        return [warning.message for warning in app(with_steps(steps)).warnings]

    for subject in ("user's email", "current user's email:lowercase"):
        [message] = warnings(subject)
        assert f"write `${{{subject}}}`" in message
    for subject in ("${user's email}", '"user\'s email"', "user's guide", "Ada's email"):
        assert warnings(subject) == []


def test_an_endless_line_that_every_tick_begins_anew(app):
    text = "workflows: {tick: {cron: 0 * * * *, steps: [schedule: poll]}, poll: {steps: [{schedule: poll, after: 2h}]}}"
    [warning] = app(text).warnings
    assert "each tick of `tick` can start it once more" in warning.message
    assert app(text.replace("2h", "2h, key: poll")).warnings == ()


def test_a_part_of_a_day_that_is_written_out_is_an_error(app):
    with pytest.raises(InvalidApp, match=r"whole days, and `days:0\.5` is not that"):
        app(with_steps("- let: current date/time + days:0.5\n  as: noon"))
