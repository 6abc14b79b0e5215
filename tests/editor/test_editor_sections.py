"""The pages of types, option sets, shapes, constants and services, and the choices about stored data."""

import json
import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect
from support.editor import APP, BLANK, add, click, field, settled, step

from treadle.definition.read import grammar
from treadle.definition.read.forms import Key
from treadle.editing.drafts.draft import Draft

TASK, STATUS = ("types", "Task"), ("options", "Status")
NOTE = step(0, "set", "note", workflow="finish")


def draft(tab):
    return Draft(tab.file.parent).state().files


def run(tab, workflow, **arguments):
    job = tab.app.schedule(workflow, arguments).job
    tab.app.worker().run(until=lambda: tab.app.job(job).state != "active")


def test_a_new_key_of_a_field_is_a_new_column(editing, monkeypatch):
    keys = grammar.APP.keys["types"].form.value.value.long.keys
    monkeypatch.setitem(keys, "hidden", Key(grammar.FLAG, "Whether exports leave it out."))
    tab = editing()
    assert "Field Type Default Index Unique Hidden" in tab.open(*TASK).text
    tab.set((*TASK, "note", "hidden"), "yes")
    assert draft(tab).get((*TASK, "note")) == {"type": "text", "hidden": "yes"}


def test_a_default_is_chosen_where_its_type_has_few_values(editing):
    tab = editing()
    tab.open(*TASK).do("add", TASK, "paid", type="yes/no")
    assert tab.field(*TASK, "paid", "default")["choices"] == ["", "yes", "no"]
    assert tab.field(*TASK, "status", "default")["choices"] == ["", "Open", "Done"]


@pytest.mark.parametrize(
    ("path", "written"),
    [
        (TASK, "[a, b]"),
        (TASK, "{a: [b]}"),
        (TASK, "{a: {typ: text, indx: maybe, index: [a], default: {a: b}}}"),
        (TASK, "{a: {}, b: }"),
        (STATUS, "Open"),
        (STATUS, "[[a], {b: c}]"),
        (STATUS, "{Open: red}"),
        (STATUS, "{Open: {a: {b: c}}, Done: {a: [1, x]}, Late: }"),
        (("shapes", "Line"), "{a: {type: text}}"),
    ],
)
def test_a_declaration_of_the_wrong_structure_is_shown_with_its_problem(editing, path, written):
    tab = editing(BLANK)
    tab.file.write_text(f"{path[0]}:\n  {path[1]}: {written}\n")
    assert 'class="message bad"' in tab.open(*path).page.source


def test_an_attribute_is_a_column(editing):
    tab = editing()
    tab.open(*STATUS).do("add", STATUS, "Late")
    assert draft(tab).get(STATUS) == ["Open", "Done", "Late"]
    assert tab.do("add", STATUS, "Late") == 400 and "already one called" in tab.refusal
    tab.do("add", (*STATUS, "Open"), "points")
    tab.set((*STATUS, "Done", "points"), "3")
    assert "No problems" in tab.text and "number" in tab.text
    tab.set(NOTE, "${task's status's points}")
    tab.open(*STATUS).do("rename", (*STATUS, "Done", "points"), "score")
    assert "Renamed points to score, and rewrote 1 use." in tab.text
    assert draft(tab).get(NOTE) == "${task's status's score}"
    tab.set((*STATUS, "Open", "score"), "")
    tab.set((*STATUS, "Done", "score"), "")  # the last value leaves its column
    assert draft(tab).get(STATUS) == {"Open": {}, "Done": {"score": ""}, "Late": {}}
    tab.do("unset column", (*STATUS, "Done", "score"))
    assert "Deleted score, which is still used in 1 place: finish, step 1, Set, note." in tab.text
    assert draft(tab).get(STATUS) == {"Open": {}, "Done": {}, "Late": {}}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("task's status's display is \"Open\"", "task's status's display is \"To do\""),
        ("“Open” is not task's status's display", "\"To do\" is not task's status's display"),
        ('All Status:filtered(this\'s display is "Open")', 'All Status:filtered(this\'s display is "To do")'),
        ("1 < 2 and task's status's display is \"Open\"", "1 < 2 and task's status's display is \"To do\""),
        ('task\'s name is "Open"', None),
        ("task's status's display:lowercase is \"open\"", None),
        ("task's status's display is task's name", None),
    ],
)
def test_an_options_display_follows_its_name_or_is_pointed_out(editing, before, after):
    tab = editing()
    tab.set(NOTE, f"${{{before}}}")
    tab.set((*STATUS, 0), "To do")
    assert draft(tab).get(NOTE) == f"${{{after or before}}}"
    assert f"rewrote {'2 uses' if after else '1 use'}." in tab.text
    assert ("Check where its display is read: finish, step 1" in tab.text) == (not after and "display" in before)


@pytest.mark.parametrize(
    ("path", "said"),
    [
        (TASK, "Deleted Task, which is still used in 6 places: plan, step 1, Type; plan, step 1, Set, name;"),
        ((*TASK, "rank"), "Deleted rank, which is still used in 1 place: plan, step 1, Set, rank."),
        ((*STATUS, 1), "Deleted Done, which is still used in 1 place: finish, step 1, Set, status."),
        (("constants", "most"), "Deleted most, which is still used in 1 place: plan, step 2, Only when."),
        (("constants", "spare"), "Deleted spare. Undo brings it back."),
    ],
)
def test_a_deletion_says_where_it_is_used(editing, path, said):
    tab = editing(APP.replace("rank > 1", "rank > most") + "constants: {most: 1, spare: 2}\n")
    tab.open(*path).do("unset", path)
    assert said in tab.text


def test_a_service_shows_which_secrets_are_set_and_never_their_values(editing, tmp_path):
    (tmp_path / ".env").write_text("CRM_ID=hunter2\n")
    tab, oauth2 = editing(), ("services", "crm", "oauth2")
    tab.open("services").do("add", ("services",), "crm")
    tab.set((*oauth2, "client_id"), "${env CRM_ID}")
    tab.set((*oauth2, "client_secret"), "${env CRM_SECRET}")
    assert "set CRM_ID not set CRM_SECRET" in tab.text and "CRM_SECRET=…" in tab.text
    assert "hunter2" not in tab.page.source
    panel = tab.post("/editor/assist", (*oauth2, "refresh_token"), id="f", text="${}", cursor=2)  # before it is whole
    assert panel.status_code == 200 and "env" in panel.text


def test_an_import_puts_its_type_into_the_draft(editing):
    tab = editing()
    page = tab.go("/editor")
    sent = {"csrf": page.root["data-csrf"], "type": "Order"}
    file = {"file": ("orders.csv", b'code,"<total>"\nA,1.5\nB,2\n')}
    proposal = tab.client.post("/import", data=sent, files=file).text
    names = {key: re.findall(rf'name="{key}" value="(.*?)"', proposal) for key in ("field", "field_type")}
    assert names == {"field": ["code", "&lt;total&gt;"], "field_type": ["text", "number"]}
    form = sent | names | {"field": ["code", "<total>"]}
    for said in "Added", "already has":
        assert said in tab.client.post("/editor/proposal", data=form).text
    assert tab.client.post("/editor/proposal", data=form | {"type": "Task"}).status_code == 400
    assert tab.file.read_text() == APP
    tab.make_live()
    tab.client.post("/import", data=sent, files=file)
    assert tab.app.data.evaluate_as_json("search for Order's code") == ["A", "B"]


def test_a_new_or_renamed_type_is_one_line_among_the_changes(editing):
    tab = editing()
    tab.open("types").do("add", ("types",), "Bill")
    for name in "due", "amount":
        tab.do("add", ("types", "Bill"), name)
    tab.open(*TASK).do("rename", TASK, "Job")
    tab.do("rename", ("types", "Job", "note"), "remark")
    tab.set(("workflows", "plan", "parameters", "title", "default"), "A")
    tab.set(("workflows", "plan", "cron"), "@daily")
    assert (
        "in the app added schedule of plan At 00:00 every day (UTC) renamed field Task's note → Job's remark text "
        "added data type Bill with amount, due renamed data type Task → Job changed workflow finish"
    ).lower() in tab.go("/editor/live").text.lower()


def test_data_is_lost_only_by_a_choice_that_can_be_undone(editing):
    tab = editing()
    run(tab, "plan", title="<b>A</b>")
    tab.open("workflows", "plan").do("unset", ("workflows", "plan"))
    tab.set((*TASK, "name"), "number")
    assert "in 1 thing, such as <b>A</b>" in tab.go("/editor/live").text and not tab.find("live")
    tab.post("/editor/live")
    assert "The draft did not go live" in tab.go("/editor/live").until_live().text and tab.file.read_text() == APP
    for value in "x", "[]", json.dumps(["rename", "Task", "name", "note"]), json.dumps(["drop", 1, None, ""]):
        assert tab.do("decide", value=value) == 400
    tab.do("decide", value=tab.find("decide")["choices"][1])
    assert "Make live, and delete data" in tab.text
    tab.do("undo")
    assert not tab.find("live")
    tab.do("redo")
    tab.do("live")
    assert "emptied for good" in tab.text and tab.app.data.evaluate_as_json("search for Task:first item's name") is None


def test_files_from_before_a_swap_go_live_only_with_an_answer(editing):
    tab = editing()
    run(tab, "plan", title="A")
    for old, new in ("name", "spare"), ("note", "name"), ("spare", "note"):
        tab.open(*TASK).do("rename", (*TASK, old), new)
    tab.go("/editor/live").do("live")
    tab.file.write_text(APP)
    tab.open(*TASK).do("rename", TASK, "Job")
    assert "look like ones from before a rename" in tab.go("/editor/live").text and not tab.find("live")
    tab.do("decide", value=tab.find("decide")["choices"][1])
    tab.do("live")
    assert tab.app.data.evaluate_as_json("search for Job:first item's name") == "A"


def test_data_that_was_kept_earlier_is_shown_and_can_be_deleted(editing):
    tab = editing()
    run(tab, "plan", title="A")
    tab.open("workflows", "plan").do("unset", ("workflows", "plan"))
    tab.open(*TASK).do("unset", (*TASK, "name"))
    tab.go("/editor/live").do("live")
    assert "Data kept from earlier" in tab.go("/editor/live").text and not tab.find("live")
    tab.do("decide", value=tab.find("decide")["choices"][1])
    assert "has 1 value. Its data is deleted for good" in tab.text and "kept from earlier" not in tab.text
    tab.do("live")
    assert "kept from earlier" not in tab.go("/editor/live").text
    with tab.app.database.read() as unit:
        assert "name" not in unit.tx.catalog.columns("Task")


def test_a_type_is_built_and_changed_in_a_browser(server, page):
    files, task = lambda: Draft(server.folder).state().files, server.app.schedule("plan", {"title": "7"})
    server.ended(task.job)
    server.app.schedule("plan", {"title": "8"}, at=datetime.now(UTC) + timedelta(days=1))
    page.goto("/editor/options/Status")
    add(page, "option", "Late")
    expect(field(page, "Name of a new option")).to_be_focused()
    click(page, "Move Late up")
    add(page, "attribute", "points")
    page.keyboard.type("5\n")
    settled(page)
    assert list(files().get(STATUS).items()) == [("Open", {"points": "5"}), ("Late", {}), ("Done", {})]

    page.goto("/editor/types/Task")
    field(page, "Type of the new field").select_option("date")
    add(page, "field", "due")
    for label in "Index of due", "Unique of due", "Index of rank":
        field(page, label).click()
    field(page, "Default of status").select_option("Late")
    field(page, "Name of name").fill("title")
    page.keyboard.press("Enter")
    expect(page.locator("#notice")).to_contain_text("rewrote 2 uses")
    assert files().get((*TASK, "due")) == {"type": "date", "index": "yes", "unique": "yes"}
    assert files().get((*TASK, "rank")) == "number"
    with Draft(server.folder).edit("Stop using it") as edit:
        edit.unset(step(0, "set", "rank"))
    page.reload()
    click(page, "Remove rank")

    click(page, "Make live…", "link")
    page.get_by_label("is deleted, and has 1 value").select_option(label="Delete the data")
    click(page, "Make live, and delete data")
    expect(page.locator("#sheet")).to_contain_text("Its data is deleted for good")
    expect(page.locator("#sheet")).to_contain_text("Upgraded 1 waiting run")
    assert server.eval("search for Task's title") == ["7"]


def test_undo_and_redo_stay_with_what_was_renamed_and_say_what_they_did(editing):
    tab, task = editing(), ("types", "Task")
    tab.open(*task).do("rename", task, "To do")
    for do, name, notice in ("undo", "Task", "Undone"), ("redo", "To do", "Redone"), ("discard", "Task", "discarded"):
        tab.do(do)
        assert tab.find("rename", ("types", name)) and notice in tab.text
    tab.open("types").do("add", ("types",), "Note")
    tab.do("undo")
    assert tab.find("add", ("types",)) and "Undone: Add Note" in tab.text


def test_a_new_service_asks_for_its_address(editing):
    tab = editing().open("services")
    tab.do("add", ("services",), "crm")
    assert tab.root["data-focus"] == tab.field("services", "crm", "url")["id"]
