"""An app that may have renamed a type or a field does not load until a person says whether it has."""

import io
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
import sqlalchemy as sa
from support.processes import PATIENCE, wait_until

from treadle.app import deploying
from treadle.app.model import StartRequest
from treadle.app.simulation import Simulation
from treadle.errors import TreadleError
from treadle.python.connections import connection_of

APP = """
options:
  Status: [Open, Shut]
types:
  Task: {title: text, note: text, rank: number, spare: text, status: Status}
  Board: {top: Task}
  Wall: {board: Board}
workflows:
  seed:
    steps:
      - {create: Task, set: {title: Bolt, note: old, rank: 3, status: Open}}
      - {create: Board, set: {top: "${result of step 1}"}}
      - {create: Wall, set: {board: "${result of step 2}"}}
  show:
    steps:
      - return: {first: "${search for Task:first item's title}"}
"""


def edited(**names):
    text = APP
    for old, new in names.items():
        text = text.replace(old, new)
    return text


@pytest.fixture
def app(start):
    app = start(APP)
    app.run("seed")
    return app


def test_a_renamed_field_is_refused_while_workers_keep_the_current_app(app):
    job = app.schedule("show")
    app.write(edited(title="name"))
    for command in app.app.load, lambda: app.schedule("show"), lambda: app.eval("search for Task's name"):
        with pytest.raises(TreadleError, match=r"(?s)`treadle rename Task --field title --to name`.*`treadle deploy`"):
            command()
    app.work()
    assert app.app.job(job).result == {"first": "Bolt"}
    assert app.app.data.rename("Task", "title", "name") is None
    assert app.run("show").result == {"first": "Bolt"}


@pytest.mark.parametrize(
    "command",
    [
        lambda app: app.eval("search for Task's name"),
        lambda app: app.app.data.export("Task", io.BytesIO(), "csv"),
        lambda app: Simulation(app.app, app.now),
    ],
    ids=["eval", "export", "simulate"],
)
def test_a_command_that_only_reads_does_not_show_a_renamed_field_as_empty(app, command):
    app.write(edited(title="name"))
    with pytest.raises(TreadleError, match="treadle rename Task --field title --to name"):
        command(app)


@pytest.mark.parametrize(
    ("names", "command"),
    [
        ({"Wall": "Side Wall"}, "rename Wall --to 'Side Wall'"),
        ({"Wall": "Side", "board:": "part:"}, "rename Wall --to Side"),
        ({"Status": "Stage", "status": "stage"}, "rename Task --field status --to stage"),
        ({"title": "name", "spare": "extra"}, "rename Task --field title --to NEW"),
    ],
)
def test_what_else_may_be_a_rename(app, names, command):
    app.write(edited(**names))
    with pytest.raises(TreadleError, match=command):
        app.app.load()


@pytest.mark.parametrize(
    "text",
    [
        edited(spare="extra"),
        APP.replace("note: text", "due: date").replace("note: old, ", ""),
        APP.replace("Wall: {board: Board}", "Log: {a: text, b: text}").replace("- {create: Wall", "#"),
    ],
)
def test_what_holds_no_data_or_is_unlike_the_new_loads_by_itself(app, text):
    app.write(text)
    assert app.run("seed").state == "done"


@pytest.mark.parametrize("way", ["deploy", "drop"])
def test_a_person_says_that_it_is_new(app, caplog, way):
    app.write(edited(title="name"))
    deploying.deploy(app.app.database, dry_run=True)
    assert "--field title --to name" in caplog.text
    deploying.deploy(app.app.database) if way == "deploy" else app.app.data.drop("Task", "title")
    assert app.eval("search for Task's name") == [None]
    assert app.run("seed").state == "done"


def test_an_earlier_app_comes_back_with_its_names(app):
    app.write(edited(spare="extra").replace("note: old", "note: old, extra: new"))
    app.run("seed")
    app.write(APP)
    app.app.load()
    app.write(edited(title="name"))
    app.app.data.rename("Task", "title", "name")
    app.write(APP)
    with pytest.raises(TreadleError, match="Run `treadle deploy` first"):
        app.eval("search for Task's title")
    app.app.load()
    assert app.eval("search for Task's title") == ["Bolt", "Bolt"]


def test_a_person_may_give_the_way_back(app):
    app.write(edited(title="name"))
    app.app.data.rename("Task", "title", "name")
    app.write(APP)
    assert app.app.data.rename("Task", "name", "title") is None
    assert app.eval("search for Task's title") == ["Bolt"]


def test_an_earlier_app_does_not_load_over_data_that_has_its_name_now(app):
    app.write(edited(title="name"))
    app.app.data.rename("Task", "title", "name")
    app.write(
        edited(title="name").replace("spare: text", "spare: text, title: text").replace("old,", "old, title: Dr,")
    )
    app.run("seed")
    app.write(APP)
    with pytest.raises(TreadleError, match="Task's `title` has since been given to other data"):
        app.app.load()


def test_several_renames_take_effect_together(app):
    job = app.schedule("show")
    app.write(edited(Task="Card", Board="Panel", title="name", note="memo"))
    assert "--to Panel" in app.app.data.rename("Task", None, "Card")
    assert app.app.data.rename("Board", None, "Panel")
    assert app.app.data.rename("Card", "title", "memo")  # a slip, which the next replaces
    assert "--field note --to memo" in app.app.data.rename("Card", "title", "name")
    with pytest.raises(TreadleError, match="No field `nope`"):
        app.app.data.rename("Card", "nope", "memo")
    app.work()
    assert app.app.job(job).result == {"first": "Bolt"}
    assert app.app.data.rename("Card", "note", "memo") is None
    [card] = app.eval("search for Wall's board's top")
    assert (card["name"], card["memo"]) == ("Bolt", "old")


def test_a_deploy_makes_the_renames_that_were_given_and_takes_the_rest_as_new(app):
    app.write(edited(title="name", note="memo"))
    app.app.data.rename("Task", "title", "name")
    deploying.deploy(app.app.database)
    assert [(task["name"], task["memo"]) for task in app.eval("search for Task")] == [("Bolt", None)]


def test_a_rename_beside_a_retype(app):
    app.write(edited(Task="Card", title="name").replace("rank: number", "rank: text"))
    with pytest.raises(TreadleError, match="treadle rename"):
        app.app.data.retype()
    app.app.data.rename("Task", None, "Card")
    assert "treadle retype" in app.app.data.rename("Card", "title", "name")
    app.app.data.retype()
    assert [(card["name"], card["rank"]) for card in app.eval("search for Board's top")] == [("Bolt", "3")]


WORK = """
options:
  State: [Open, Shut]
shapes:
  Move: {goal: State}
types:
  Task: {state: State, rank: number}
workflows:
  walk:
    parameters: {turn: number, move: Move}
    only_when: turn <= 3
    once_per: turn
    steps:
      - {create: Task, set: {state: "${move's goal}", rank: "${turn}"}}
      - {schedule: walk, with: {turn: "${turn + 1}", move: "${move}"}, after: 1h}
"""


@pytest.mark.parametrize("is_loaded", [False, True], ids=["at once", "after the app has loaded"])
@pytest.mark.parametrize(
    "rename",
    [
        ("walk", None, "tour"),
        ("walk", "turn", "lap"),
        ("State", "Open", "New"),
        ("Move", "goal", "end"),
        ("Move", None, "Leg"),
    ],
)
def test_a_loop_goes_on_under_a_name_that_a_person_gives(start, rename, is_loaded):
    app, (owner, part, new) = start(WORK), rename
    job = app.run("walk", turn=1, move={"goal": "Open"}).job
    app.edit(part or owner, new)
    if is_loaded:
        app.app.load()
    if is_loaded and new == "tour":
        app.work("1h")
        assert len(app.runs("held")) == 1
    assert app.app.data.rename(*rename) is None
    app.work("4h")
    assert app.app.job(job).state == "done"
    assert app.eval("search for Task's rank") == [1, 2, 3]
    assert app.eval("search for Task's state") == ["New" if part == "Open" else "Open"] * 3
    assert app.schedule(new if new == "tour" else "walk", **{"lap" if part == "turn" else "turn": 1}, move={}) == job


def test_the_command_refuses_a_used_value_that_cannot_follow_until_it_is_told_to_keep_it(treadle):
    file, text = treadle.folder / "app.yaml", WORK.replace("per: turn", "per: move's goal's display:truncated to 2")
    file.write_text(text)
    treadle("schedule", "walk", "turn=1", 'move={"goal": "Open"}')
    file.write_text(text.replace("Open", "New"))
    rename = "rename", "State", "--option", "Open", "--to", "New"
    assert "The `once_per` of `walk` has used `Op`" in treadle.refusal(*rename)
    assert "Renamed" in treadle(*rename, "--keep-text").out
    file.write_text(text)
    treadle("deploy")  # the way back does not ask again
    treadle("work", "--until-idle")
    assert treadle("eval", "search for Task's state").out == "Open\n"


def test_the_command_renames_any_declaration_and_names_a_mistake(treadle):
    file = treadle.folder / "app.yaml"
    file.write_text(WORK)
    treadle("deploy")
    file.write_text(WORK.replace("walk", "tour").replace("Shut", "Done").replace("State", "Stage"))
    for words, said in {
        "wlak --to tour": "The app had no `wlak`",
        "walk --to trip": "The app has no `trip`",
        "Stage --option Open --to Done": "The app still has `Open` in `Stage`",
    }.items():
        assert said in treadle.refusal("rename", *words.split())
    assert "`treadle rename walk --to tour`" in treadle("rename", "State", "--to", "Stage").out
    assert "`treadle rename Stage --option Shut --to Done`" in treadle("rename", "walk", "--to", "tour").out
    assert "Renamed Stage's `Shut`" in treadle("rename", "Stage", "--option", "Shut", "--to", "Done").out


@pytest.mark.parametrize("database", ["postgres"])
def test_a_rename_waits_for_an_open_start_and_holds_up_nobody_meanwhile(start, environ):
    app = start(WORK.replace("    once_per: turn\n", ""))
    old, url = app.app, environ["TREADLE_DATABASE_URL"]
    host = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"), poolclass=sa.NullPool)

    def walk(connection=None, **options):
        old.start(StartRequest("walk", {"turn": 9.0, "move": {}}, **options), None, connection_of(connection))

    with ThreadPoolExecutor() as threads, psycopg.connect(url, autocommit=True) as watcher, host.connect() as request:
        walk(request)
        app.edit("turn <= 3", "turn <= 4")
        threads.submit(app.app.load).result(PATIENCE)  # a deploy without renames does not wait
        app.edit("walk", "tour")
        renamed = threads.submit(app.app.data.rename, "walk", None, "tour")
        waiting = "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'advisory'"
        wait_until(lambda: watcher.execute(waiting).fetchone())
        threads.submit(walk).result(PATIENCE)
        walk(request, key="a key")
        assert not renamed.done()
        request.commit()
        renamed.result()
    walk()
    assert [run.workflow for run in app.runs()] == ["tour"] * 4


def test_the_renames_of_one_edit_are_made_together(start):
    app = start(WORK.replace("once_per: turn", "once_per: move's goal").replace("turn <= 3", "turn <= 1"))
    job = app.run("walk", turn=1, move={"goal": "Open"}).job
    app.write(
        (app.folder / "app.yaml").read_text().replace("walk", "tour").replace("Open", "New").replace("turn", "lap")
    )
    assert "rename State --option Open --to New" in app.app.data.rename("tour", "turn", "lap")
    assert "rename walk --to tour" in app.app.data.rename("State", "Open", "New")
    assert app.app.data.rename("walk", None, "tour") is None
    assert app.schedule("tour", lap=1, move={"goal": "New"}) == job


def test_runs_from_both_sides_of_a_load_follow_a_late_rename(start):
    app = start(WORK.replace("${move's goal}", "Open"))
    old = app.run("walk", turn=1, move={"goal": "Open"}).job
    app.edit("Open", "New")
    new = app.run("walk", turn=2, move={"goal": "New"}).job
    app.app.data.rename("State", "Open", "New")
    app.work("4h")
    assert [app.app.job(job).state for job in (old, new)] == ["done", "done"]
    assert app.eval("search for Task's state") == ["New"] * 5
