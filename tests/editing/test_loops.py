"""Each loop that the editor writes, checked and then run; and what the editor tells of a workflow beforehand."""

import pytest
from support.drafts import edited, files_of

from treadle.editing.checking.checker import Checker
from treadle.editing.checking.outlook import Ending, cost, ending
from treadle.editing.edits import Edit
from treadle.editing.loops import add_loop, offered_loops
from treadle.editing.text.paths import EditError

APP = """\
types:
  Note: {text: text, size: number}
  To-do: {name: text}
workflows:
  go:
    parameters:
      sign-off: {type: text, default: "!"}
    steps:
      - create: Note
        set: {text: "-"}
      - return: {made: "${result of step 1}"}
  seed:
    steps:
      - create: To-do
        for_each: ["a", "b", "c"]
        set: {name: "${this}"}
"""
STEPS = ("workflows", "go", "steps")


def looped(recipe, files=None, subject=""):
    edit = Edit(files or files_of(APP))
    add_loop(edit, Checker().check(edit.files), "go", recipe, subject)
    return edit.files


def sound(files):
    checked = Checker().check(files)
    assert (checked.problems, checked.warnings) == ((), ())
    return checked


def test_each_item_in_order(start):
    listed = edited(files_of(APP), ("workflows", "go", "parameters", "to do"), "list of text")
    files = edited(looped("in_order", listed, "to do"), (*STEPS, 1, "set", "text"), "${item}${`sign-off`}")
    assert ending(sound(files), "go") == Ending(
        True, True, "Each run takes 1 item off `to do`, so `to do is not empty` ends the loop."
    )
    app, letters = start(files.texts["app.yaml"]), list("a loop of more than ten".replace(" ", ""))
    job = app.run("go", **{"to do": letters, "sign-off": "?"})
    assert (job.state, job.total) == ("done", len(letters))
    assert app.run("go", **{"to do": []}).state == "done"
    assert app.eval("search for Note's text") == [f"{letter}?" for letter in letters]


def test_counting_up(start):
    files = edited(looped("count"), (*STEPS, 0, "set", "size"), "${i}")
    assert ending(sound(files), "go").reason == (
        "Each run adds 1 to `i`, so `i <= total` ends the loop. With its defaults it has at most 10 runs."
    )
    app = start(files.texts["app.yaml"])
    assert [app.run("go", **given).state for given in ({}, {"total": 0}, {"total": 1})] == ["done"] * 3
    assert app.eval("search for Note's size") == [*range(1, 11), 1]


def test_all_at_once(start):
    files = looped("at_once", subject="To-do")
    files = edited(files, ("workflows", "go_each", "steps", 0), {"change": "to_do", "set": {"name": "${this's name}!"}})
    sound(files)
    app = start(files.texts["app.yaml"])
    app.run("seed")
    assert app.run("go").state == "done"
    assert app.eval("search for `To-do`'s name") == ["a!", "b!", "c!"]


def test_every_month(start):
    files = looped("monthly")
    files = edited(files, (*STEPS, 0, "set", "text"), '${scheduled date/time:formatted as("MM-dd HH:mm")}')
    assert "calendar" in ending(sound(files), "go").reason
    app = start(files.texts["app.yaml"])
    app.work("60d")
    assert app.eval("search for Note's text") == ["02-01 09:00", "03-01 09:00"]


def test_every_month_for_a_thing(start):
    files = looped("monthly_for_a_thing", subject="Note")
    step = {"change": "note", "set": {"size": "${this's size + 1}"}}
    files = edited(files, ("workflows", "go_monthly", "steps", 0), step)
    sound(files)
    app = start(files.texts["app.yaml"])
    app.run("go")
    app.work("95d")
    assert app.eval("search for Note's size") == [3]


def test_a_condition_that_the_workflow_has_stays():
    files = edited(files_of(APP), ("workflows", "go", "only_when"), "no or yes")
    assert sound(looped("count", files)).workflows["go"].only_when.source == "i <= total and (no or yes)"


def test_counting_leaves_a_total_that_the_workflow_has(start):
    files = edited(files_of(APP), ("workflows", "go", "parameters", "total"), {"type": "number", "default": "50"})
    app = start(edited(looped("count", files), (*STEPS, 0, "set", "size"), "${total}").texts["app.yaml"])
    app.run("go")
    assert app.eval("search for Note's size") == [50] * 10


def test_a_loop_keeps_the_parts_that_have_a_problem():
    go = {"parameters": {"n": {"type": "numbr", "default": "1"}}, "only_when": "no or ye", "steps": []}
    found = looped("count", edited(files_of(APP), ("workflows", "go"), go)).get(("workflows", "go"))
    assert (found["only_when"], found["steps"][-1]["with"]["n"]) == ("i <= total and (no or ye)", "${n}")


TYPES, AS_IT_IS = ["Note", "To-do", "User"], [""]


@pytest.mark.parametrize(
    ("keys", "in_order", "count", "monthly", "for_a_thing"),
    [
        ({}, [*TYPES, "text", "number"], AS_IT_IS, AS_IT_IS, TYPES),
        ({"cron": "@daily"}, None, AS_IT_IS, None, None),
        ({"trigger": "Note"}, None, None, None, ["Note"]),
        ({"parameters": {"a": "list of date", "b": "list of Note", "c": "User"}}, ["a", "b"], AS_IT_IS, None, ["User"]),
    ],
)
def test_the_loops_that_are_offered_fit_and_no_other_is_written(keys, in_order, count, monthly, for_a_thing):
    files = edited(files_of(APP), ("workflows", "go"), keys | {"steps": []})
    wanted = {"in_order": in_order, "count": count, "at_once": TYPES, "monthly": monthly}
    wanted["monthly_for_a_thing"] = for_a_thing
    assert offered_loops(sound(files), "go") == {recipe: subjects for recipe, subjects in wanted.items() if subjects}
    for recipe, subjects in wanted.items():
        for subject in subjects or ():
            sound(looped(recipe, files, subject))
        with pytest.raises(EditError, match="does not fit"):
            looped(recipe, files, "Nte" if subjects else "")


@pytest.mark.parametrize(
    ("types", "items", "things"), [("{}", "text", "User"), ("{Task: {}, User: {}}", "Task", "Task")]
)
def test_with_one_type_or_none_there_is_nothing_to_choose(types, items, things):
    files = files_of(f"types: {types}\nworkflows: {{go: {{steps: []}}}}\n")
    assert [*offered_loops(sound(files), "go").values()] == [[items], [""], [things], [""], [things]]
    assert offered_loops(sound(looped("in_order", files, items)), "go") == {}


@pytest.mark.parametrize(
    ("steps", "loops", "reason"),
    [
        ("[{stop: yes}]", False, "No run of it leads to another."),
        ("[{schedule: a}]", True, "Step 1 always schedules the next run."),
        ("[{schedule: a, only_when: n < 5}]", True, "Nothing shows that `n < 5` ever changes."),
        ("[{schedule: a}, {schedule: a}]", True, "2 steps schedule the next run"),
        ("[{schedule: a, detach: yes}]", True, "Step 1 has `for_each`, `then` or `detach`"),
        (
            "[{schedule: a, with: {n: '${n + 1}'}, only_when: n < 5}, {schedule: b}]",
            True,
            "It leads back to itself through `b`",
        ),
        ("[{schedule: a, only_when: nn < 5}]", True, "It has a problem."),
    ],
)
def test_why_a_loop_is_not_proven(steps, loops, reason):
    text = "workflows:\n  b: {steps: [{schedule: a}]}\n  a:\n    parameters: {n: {type: number, default: 1}}\n"
    text += f"    steps: {steps}\n"
    found = ending(Checker().check(files_of(text)), "a")
    assert (found.loops, found.ends, found.reason[: len(reason)]) == (loops, not loops, reason)


PRICED = """\
types:
  Task: {size: number, parent: Task}
  Log: {size: number}
workflows:
  one:
    steps:
      - create: Task
        set: {size: "${search for Task:count}", parent: "${search for Task:last item}"}
        as: task
      - use: note
        with: {task: "${task}"}
      - copy: task
      - delete: result of step 3
  note:
    parameters: {task: Task}
    steps:
      - create: Log
        set: {size: "${task's size + task's size + search for Task's size:sum}"}
  many:
    parameters: {tasks: list of Task}
    steps:
      - change: tasks
        set: {size: "${this's size + 1}"}
      - schedule: note
        for_each: tasks
        with: {task: "${this}"}
  watch:
    trigger: Log
    only_when: "no"
    steps: []
"""


@pytest.mark.parametrize("database", ["sqlite"])
def test_the_cost_is_what_a_job_is_charged(start):
    app, checked = start(PRICED), sound(files_of(PRICED))
    starting = 0.1
    charged = [app.run("one").workload for _ in range(4)]
    assert cost(checked, "one").per_run == pytest.approx(charged[-1] - starting, abs=0.001)
    tasks, many = app.eval("search for Task's unique id"), cost(checked, "many")
    for count in (0, 1, 4):
        charged = app.run("many", tasks=tasks[:count]).workload
        assert many.per_run + count * many.per_item == pytest.approx(charged - starting, abs=0.001)
    assert many.varies_with == ("the runs of the triggers on Log",)
