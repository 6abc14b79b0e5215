"""The steps that write things, name values and end a run."""

import textwrap

import pytest
from support.progress import counts, notes, only

APP = """
types:
  Note: {text: text}
  Task:
    name: text
    rank: {type: number, default: 7}
    tags: list of text
    parent: Task
    children: list of Task
  Code: {code: {type: text, unique: yes}}
workflows:
  double:
    parameters: {n: number, by: {type: number, default: 2}}
    only_when: n is not 0
    steps:
      - create: Note
        set: {text: "doubling ${n}"}
      - {stop: yes, only_when: n < 0}
      - {fail: "${n} is too large", only_when: n > 99}
      - return: {value: "${n * by}", all: "${[n, by]}"}
  go:
    steps:
"""


@pytest.fixture
def perform(start):
    """Runs some steps. Returns the harness, with the job's report as `job`."""

    def perform(steps, state="done"):
        app = start(APP + textwrap.indent(textwrap.dedent(steps), " " * 6))
        app.job = app.run("go")
        assert app.job.state == state, app.runs()
        return app

    return perform


def test_create_fills_defaults_and_built_in_fields(perform):
    app = perform("- {create: Task, set: {name: 01234}}")
    task = only(app.eval("search for Task"))
    assert task.pop("unique id")
    assert task == {
        "name": "01234", "rank": 7, "tags": [], "parent": None, "children": [], "Slug": None, "Created By": None,
        "Created Date": "2027-01-04T09:00:00.000Z", "Modified Date": "2027-01-04T09:00:00.000Z",
    }  # fmt: skip


def test_an_empty_value_overrides_a_default(perform):
    assert perform('- {create: Task, set: {rank: "${empty}"}}').eval("search for Task's rank") == [None]


def test_create_for_each_keeps_order_and_repeats(perform):
    app = perform("""
        - {create: Task, for_each: "[3, 1, 3]", set: {rank: "${this}"}, as: made}
        - return: {ranks: "${made's rank}"}
    """)
    assert app.job.to_json()["result"] == {"ranks": [3, 1, 3]}
    assert app.eval("search for Task's rank") == [3, 1, 3]
    assert counts(app.job) == {"done": 1}


def test_match_changes_only_the_given_fields_of_the_thing_that_matches(perform):
    app = perform("""
        - {create: Task, set: {name: a, rank: 1, tags: [x]}, as: old}
        - {create: Task, match: [name], set: {name: a, rank: 2}, as: new}
        - {create: Task, match: [name], set: {name: b, rank: 3}}
        - return: {same: "${old is new}"}
    """)
    assert app.job.result == {"same": True}
    assert [(task["rank"], task["tags"]) for task in app.eval("search for Task")] == [(2, ["x"]), (3, [])]


def test_match_sees_earlier_items_of_the_same_step(perform):
    app = perform('- {create: Task, for_each: "[1, 2, 1]", match: [rank], set: {rank: "${this}"}}')
    assert app.eval("search for Task's rank") == [1, 2]


@pytest.mark.parametrize(("name", "error"), [("a", "More than one Task matches"), ("${empty}", "nothing to go by")])
def test_match_does_not_guess(perform, name, error):
    app = perform(
        f"""
        - {{create: Task, for_each: "[1, 2]", set: {{name: a}}}}
        - {{create: Task, match: [name], set: {{name: "{name}"}}}}
        """,
        "failed",
    )
    assert error in only(app.runs()).error


def test_change_works_out_every_field_from_the_thing_as_it_was(perform):
    app = perform("""
        - {create: Task, for_each: "[1, 2]", set: {rank: "${this}"}}
        - {change: search for Task, set: {rank: "${this's rank * 10}", name: "was ${this's rank}"}}
    """)
    assert [(task["rank"], task["name"]) for task in app.eval("search for Task")] == [(10, "was 1"), (20, "was 2")]


def test_add_and_remove_take_an_item_or_a_list(perform):
    app = perform("""
        - {create: Task, set: {tags: [a]}, as: task}
        - {change: task, add: {tags: b}}
        - {change: task, add: {tags: [a, c, d, e]}}
        - {change: task, remove: {tags: a}}
        - {change: task, remove: {tags: [c, e, z]}}
    """)
    assert app.eval("search for Task's tags") == ["b", "d"]


def test_modified_date_moves_only_when_something_differs(start):
    app = start(APP + "      - {change: search for Task, set: {rank: 2}}\n      - {create: Task, set: {rank: 1}}")
    for _ in range(3):
        app.run("go")
        app.work("1m")
    assert [date[11:16] for date in app.eval("search for Task's Modified Date")] == ["09:01", "09:02", "09:02"]


def test_writing_to_nothing_does_nothing(perform):
    app = perform("""
        - {let: "search for Task:first item", as: task}
        - {change: task, set: {name: a}}
        - {delete: task}
        - {copy: task, as: twin}
        - return: {twin: "${twin}"}
    """)
    assert (app.job.result, app.eval("search for Task")) == ({"twin": None}, [])


def test_delete_clears_references_in_the_same_run(perform):
    app = perform("""
        - {create: Task, for_each: "[1, 2]", set: {rank: "${this}"}, as: pair}
        - {create: Task, set: {parent: "${pair:first item}", children: "${pair}"}, as: holder}
        - delete: pair:first item
        - return: {parent: "${holder's parent}", ranks: "${holder's children's rank}"}
    """)
    assert app.job.to_json()["result"] == {"parent": None, "ranks": [2]}
    assert app.eval("search for Task's parent") == [None, None]


def test_a_copy_is_a_new_thing_with_lists_of_its_own(perform):
    app = perform("""
        - {create: Task, set: {name: a, tags: [x], Slug: a}, as: task}
        - {copy: task, as: twin}
        - {change: twin, add: {tags: y}}
        - copy: search for Task
    """)
    assert [(task["name"], task["tags"], task["Slug"]) for task in app.eval("search for Task")] == [
        ("a", ["x"], "a"), ("a", ["x", "y"], None), ("a", ["x"], None), ("a", ["x", "y"], None),
    ]  # fmt: skip


@pytest.mark.parametrize("step", ["{create: Code, set: {code: a}}", "copy: search for Code"])
def test_a_unique_value_cannot_be_written_twice(perform, step):
    app = perform(f"- {{create: Code, set: {{code: a}}}}\n- {step}", "failed")
    assert "`code` is unique" in only(app.runs()).error


@pytest.mark.parametrize(
    ("text", "slug"), [("Crème Brûlée!", "creme-brulee"), (" a_b  c ", "a-b-c"), ("?!", None), ("한국 가", "한국-가")]
)
def test_a_slug_is_made_of_lower_case_words(perform, text, slug):
    assert perform(f'- {{create: Task, set: {{Slug: "{text}"}}}}').eval("search for Task's Slug") == [slug]


def test_a_slug_that_is_taken_gets_a_number_and_keeps_it(perform):
    app = perform("""
        - {create: Task, for_each: "[1, 2, 3, 4, 5, 6]", set: {Slug: Go}}
        - {change: search for Task, set: {Slug: Go}}
    """)
    assert app.eval("search for Task's Slug") == ["go", "go-1", "go-2", "go-3", "go-4", "go-5"]


def test_let_keeps_the_value_that_it_had_while_a_search_sees_later_writes(perform):
    app = perform("""
        - {let: search for Task, as: before}
        - create: Task
        - return: {before: "${before:count}", step: "${result of step 1:count}", now: "${search for Task:count}"}
    """)
    assert app.job.result == {"before": 0, "step": 0, "now": 1}


def test_a_skipped_step_gives_an_empty_result(perform):
    app = perform("""
        - {create: Task, only_when: no, as: one}
        - {create: Task, for_each: "[1]", only_when: no, as: many}
        - return: {one: "${one}", many: "${many:count}"}
    """)
    assert (app.job.result, app.eval("search for Task")) == ({"one": None, "many": 0}, [])


def test_use_runs_inline_and_gives_what_is_returned(perform):
    app = perform("""
        - {let: 1, as: n}
        - {use: double, with: {n: 4}, as: first}
        - {use: double, with: {n: "${first's value}", by: 3}, as: second}
        - return: {value: "${second's value}", n: "${n}"}
    """)
    assert (app.job.result, counts(app.job)) == ({"value": 24, "n": 1}, {"done": 1})
    assert notes(app) == ["doubling 4", "doubling 8"]


@pytest.mark.parametrize("n", [0, -1])
def test_a_used_workflow_that_ends_early_ends_only_itself(perform, n):
    app = perform(f"""
        - {{use: double, with: {{n: {n}}}, as: got}}
        - return: {{value: "${{got's value}}", count: "${{got's all:count}}"}}
    """)
    assert app.job.result == {"value": None, "count": 0}


@pytest.mark.parametrize("end", ["stop: yes", "return: {a: 1}"])
def test_stop_and_return_keep_what_came_before(perform, end):
    app = perform(f"- {{create: Note, set: {{text: a}}}}\n- {{{end}, only_when: yes}}\n- create: Note")
    assert notes(app) == ["a"]


def test_fail_names_its_step_and_undoes_the_run(perform):
    app = perform("- create: Task\n- {use: double, with: {n: 100}}", "failed")
    assert only(app.runs()).error == "Step 2.3 (fail): 100 is too large"
    assert app.eval("search for Task") == notes(app) == []


def test_on_error_undoes_all_of_one_step_and_no_more(perform):
    app = perform("""
        - {create: Note, set: {text: before}}
        - {create: Task, for_each: "[2, 1, 0]", set: {rank: "${1 / this}"}, on_error: continue, as: made}
        - {use: double, with: {n: 100}, on_error: continue}
        - {create: Note, set: {text: "${made:count} and ${search for Task:count}"}}
    """)
    assert notes(app) == ["before", "0 and 0"]


def test_on_error_undoes_a_change_that_was_read_back(perform):
    app = perform("""
        - {create: Task, for_each: "[1, 0]", set: {rank: "${this}", tags: [a]}, as: tasks}
        - change: tasks
          set: {name: "${search for Task(name is empty):count / this's rank}"}
          add: {tags: b}
          on_error: continue
        - return: {names: "${tasks's name}", tags: "${tasks's tags}"}
    """)
    assert app.job.to_json()["result"] == {"names": ["", ""], "tags": ["a", "a"]}
