"""Types change, and their data is kept whole unless a person says otherwise."""

import pytest
from support.progress import OUTBOX, only

from treadle.errors import TreadleError

APP = (
    OUTBOX
    + """
options:
  Status: {Open: {cost: 1}, Shut: {cost: 2}}
types:
  Task: {title: text, rank: number, tags: list of text, status: Status}
  Board: {top: Task, cards: list of Task}
workflows:
  seed:
    steps:
      - {create: Task, set: {title: "12", rank: 0, tags: ["1", x], status: Open}}
      - {create: Task, set: {title: "n/a", rank: 0.1, status: Shut}}
      - {create: Task}
      - {create: Board, set: {top: "${result of step 1}", cards: "${search for Task}"}}
  touch:
    parameters: {card: Task}
    steps:
      - {change: card, set: {rank: "${card's status's cost}"}}
  mail:
    steps:
      - {create: Task, set: {title: new}, as: made}
      - email: {to: a@example.com, subject: hi, body: hi}
      - {fail: oops, only_when: "search for Board:count > 0"}
"""
)
TYPES = APP[: APP.index("workflows:")]


@pytest.fixture
def app(start):
    app = start(APP)
    app.run("seed")
    app.work("1m")  # so that a write would show in `Modified Date`
    app.tasks, app.boards = app.eval("search for Task"), app.eval("search for Board")
    return app


def load(app, text):
    app.write(text)
    app.app.load()


def test_a_new_field_is_empty_in_old_things_and_a_running_worker_fills_it_in_new_ones(app):
    load(app, APP.replace("{title: text,", "{size: {type: number, default: 3}, title: text,"))
    app.run("seed")
    assert app.eval("search for Task's size") == [None] * 3 + [3] * 3


@pytest.mark.parametrize(
    ("gone", "hint"),
    [("tags: list of text, ", '--field "tags"'), ("  Board: {top: Task, cards: list of Task}\n", '"Board"')],
)
def test_what_leaves_the_app_keeps_its_data_and_says_so(app, caplog, gone, hint):
    load(app, TYPES.replace(gone, ""))
    assert hint in only(caplog.messages)
    load(app, APP)
    assert (app.eval("search for Task"), app.eval("search for Board")) == (app.tasks, app.boards)


@pytest.mark.parametrize("loaded_first", [False, True])
@pytest.mark.parametrize(
    ("type_name", "field"), [("Task", "rank"), ("Task", "tags"), ("Board", "top"), ("Board", "cards")]
)
def test_renaming_a_field_moves_its_values_and_nothing_else(app, type_name, field, loaded_first):
    before = app.eval(f"search for {type_name}")
    app.write(APP.replace(f"{field}:", "moved:"))
    if loaded_first:
        app.app.database.deploy()
    app.app.data.rename(type_name, field, "moved")
    expected = [{"moved" if name == field else name: value for name, value in thing.items()} for thing in before]
    assert app.eval(f"search for {type_name}") == expected
    assert app.run("seed").state == "done"


def test_a_rename_that_would_overwrite_a_value_changes_nothing(app):
    app.write(APP.replace("rank:", "moved:").replace("moved: 0,", "moved: 5,"))
    app.app.database.deploy()
    app.run("touch", card=app.tasks[0]["unique id"])
    with pytest.raises(TreadleError, match="a value under both names"):
        app.app.data.rename("Task", "rank", "moved")
    load(app, APP)
    assert app.eval("search for Task's rank") == [0, 0.1, None]


def test_renaming_a_type_keeps_its_things_and_the_references_to_them(app):
    app.write(APP.replace("Task", "Card"))
    with pytest.raises(TreadleError, match="treadle rename"):
        app.app.load()
    app.app.data.rename("Task", None, "Card")
    assert (app.eval("search for Card"), app.eval("search for Board")) == (app.tasks, app.boards)
    assert app.run("seed").state == "done"


def test_runs_that_were_waiting_can_go_on_after_their_parameter_s_type_is_renamed(app):
    job = app.schedule("touch", card=app.tasks[1]["unique id"])
    app.write(APP.replace("Task", "Card"))
    app.app.data.rename("Task", None, "Card")
    app.work()
    assert (only(app.runs(job=job)).error, app.eval("search for Card's rank")) == (None, [0, 2, None])


def test_a_begun_run_can_be_retried_after_a_rename(app):
    job = app.run("mail").job
    app.write(APP.replace("title:", "name:").replace("count > 0", "count > 9"))
    app.app.data.rename("Task", "title", "name")
    app.app.retry([job])
    app.work()
    assert app.app.job(job).state == "done"


@pytest.mark.parametrize(
    ("old", "new", "values"),
    [
        ("rank: number", "rank: text", ["0", "0.1", None]),
        ("rank: number", "rank: list of number", [[0], [0.1], []]),
        ("status: Status", "status: text", ["Open", "Shut", None]),
    ],
)
def test_a_retyped_field_is_refused_until_its_data_is_converted(app, old, new, values):
    field = old.split(":")[0]
    app.write(TYPES.replace(old, new))
    with pytest.raises(TreadleError, match="treadle retype"):
        app.app.load()
    assert app.app.data.retype() == {f"Task's {field}": 2}
    assert app.eval("search for Task") == [task | {field: value} for task, value in zip(app.tasks, values, strict=True)]
    app.write(TYPES)
    app.app.data.retype()
    assert app.eval("search for Task") == app.tasks


@pytest.mark.parametrize(
    ("old", "new", "cleared"),
    [
        ("title: text", "title: number", [12, None, None]),
        ("tags: list of text", "tags: text", [None, None, None]),
        ("tags: list of text", "tags: list of number", [[1, None], [], []]),
    ],
)
def test_a_value_that_does_not_convert_stops_a_retype_unless_it_is_to_be_cleared(app, old, new, cleared):
    app.write(TYPES.replace(old, new))
    with pytest.raises(TreadleError, match=r"--clear-bad. Nothing was changed"):
        app.app.data.retype()
    app.write(APP)
    assert app.eval("search for Task") == app.tasks
    app.write(TYPES.replace(old, new))
    app.app.data.retype(clear_bad=True)
    assert [task[old.split(":")[0]] for task in app.eval("search for Task")] == cleared


def test_a_field_without_data_changes_type_by_itself(start):
    app = start(APP)
    load(app, APP.replace("title: text", "title: file"))
    assert app.run("seed").state == "done"


def test_a_field_with_repeats_cannot_become_unique(app):
    app.run("seed")
    with pytest.raises(TreadleError, match="cannot be unique: 2 things"):
        load(app, APP.replace("title: text", "title: {type: text, unique: yes}"))
    app.write(APP)
    assert app.run("seed").state == "done"


def test_drop_deletes_only_what_has_left_the_app(app):
    for field in "tags", None:
        with pytest.raises(TreadleError, match="The app still has"):
            app.app.data.drop("Task", field)
    app.write(TYPES.replace("tags: list of text, ", "").replace("Board", "Wall"))
    app.app.data.drop("Board", None)
    app.app.data.drop("Task", "tags")
    load(app, APP)
    assert (app.eval("search for Task"), app.eval("search for Board")) == (
        [task | {"tags": []} for task in app.tasks],
        [],
    )


def test_removing_an_option_that_things_hold_keeps_their_value_and_says_so(app, caplog):
    load(app, APP.replace(", Shut: {cost: 2}", "").replace(", status: Shut", ""))
    assert app.eval("search for Task") == app.tasks
    assert app.run("touch", card=app.tasks[1]["unique id"]).state == "done"
    assert "Shut" in only(caplog.messages)
