"""The forms that the grammar makes, and the edits that they ask for."""

import json
from pathlib import Path

import pytest
from support.editor import APP, BLANK, PLAN, step

from treadle.definition.read import grammar
from treadle.definition.read.forms import Choice, Either, Items, Key, Keys, Names, Steps
from treadle.editing.drafts.draft import Draft
from treadle.editing.text.places import form_at, short_key

STEPS = grammar.WORKFLOW.keys["steps"].form.item
EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*/app.yaml"))


def draft(tab):
    return Draft(tab.file.parent).state().files


def keys_under(form, path):
    """Yields the path of each of Treadle's keys, with the key."""
    form = form.long if isinstance(form, Either) else form
    if isinstance(form, Keys):
        for name, key in form.keys.items():
            yield (*path, name), key
            yield from keys_under(key.form, (*path, name))


def has_a_field(tab, path, key):
    """Returns whether the page offers a way to fill in a key, once what it needs is there."""
    if key.needs and draft(tab).get((*path[:-1], key.needs[0])) is None:
        with Draft(tab.file.parent).edit("Add what it needs") as edit:
            edit.set((*path[:-1], key.needs[0]), "x")
    if isinstance(key.form, Keys):
        return True  # it holds only other keys
    path = path[:-1] if short_key(form_at(draft(tab).data, path[:-1])) == path[-1] else path
    offered = (json.loads(each.get("data-path", "[]")) for each in tab.open(*path).elements if "data-do" in each)
    return any(tuple(each[: len(path)]) == path for each in offered)


def test_every_key_of_every_step_has_a_field(editing):
    tab, seen, missing = editing(APP.replace("note: text", "tags: list of text")), set(), []
    works_on = {"create": "Task", "change": "result of step 1"} | dict.fromkeys(("schedule", "use", "python"), "finish")
    for kind, form in STEPS.kinds.items():
        assert tab.open(*PLAN).do("insert", step(2), kind) == 200
        keys = {path: key for path, key in keys_under(form, step(2)) if (path[4:], key.meaning) not in seen}
        seen.update((path[4:], key.meaning) for path, key in keys.items())
        with Draft(tab.file.parent).edit("Say what it works on") as edit:
            for path in keys:
                if path[-1] in works_on and (path[4:] == (kind,) or path[-1] == "schedule"):
                    edit.set(path, works_on[path[-1]])
        missing += [path[4:] for path, key in keys.items() if not has_a_field(tab, path, key)]
        Draft(tab.file.parent).discard()
    assert len(seen) > 70
    assert missing == [("stop",)]  # which can only be yes


def test_every_key_of_a_workflow_a_field_a_service_and_the_settings_has_a_field(editing):
    tab = editing(APP + "services:\n  crm: {url: 'https://example.com'}\n")
    sections = {name: key.form for name, key in grammar.APP.keys.items()}
    found = [
        *keys_under(grammar.WORKFLOW, PLAN),
        *keys_under(grammar.PARAMETERS.value, (*PLAN, "parameters", "rank")),
        *keys_under(sections["types"].value.value, ("types", "Task", "rank")),
        *keys_under(sections["services"].value, ("services", "crm")),
        *keys_under(sections["settings"], ("settings",)),
    ]
    assert len(found) > 50
    assert [path for path, key in found if not has_a_field(tab, path, key)] == []


def test_a_new_step_and_a_new_key_need_no_code_in_the_editor(editing, monkeypatch):
    inner = {"sheet": Key(grammar.TEXT, "Which.", required=True), "cells": Key(Names(grammar.TEXT), "What.")}
    keys = {
        "add_row": Key(Keys("`add_row`", inner), "Adds a row to a sheet.", required=True),
        "tint": Key(Items(Choice(("red", "green"))), "Its colours."),
    }
    assert isinstance(STEPS, Steps)
    tab = editing()
    monkeypatch.setitem(STEPS.kinds, "add_row", Keys("the step `add_row`", keys))
    monkeypatch.setitem(grammar.WORKFLOW.keys, "team_name", Key(grammar.DURATION, "Who looks after it."))
    assert "Add row Adds a row to a sheet." in tab.open(*PLAN).text
    tab.do("insert", step(2), "add_row")
    tab.set(step(2, "add_row", "sheet"), "Orders")
    tab.page.follow("Cells")
    tab.open(*step(2, "add_row", "cells")).do("add", step(2, "add_row", "cells"), "A1")
    tab.set(step(2, "add_row", "cells", "A1"), "${title}")
    tab.open(*step(2, "tint")).do("insert", step(2, "tint", 0))
    assert tab.field(*step(2, "tint", 0))["choices"] == ["", "red", "green"]
    assert draft(tab).get(step(2)) == {"add_row": {"sheet": "Orders", "cells": {"A1": "${title}"}}, "tint": ["red"]}
    assert "3 Add row" in tab.open(*PLAN).text and "Sheet Orders Cells A1 title Tint red" in tab.text
    assert "Team name Who looks after it." in tab.text


@pytest.mark.parametrize("file", EXAMPLES, ids=lambda file: file.parent.name)
def test_every_part_of_an_example_opens_and_saving_its_fields_changes_nothing(editing, file):
    tab = editing(BLANK)
    tab.file.write_bytes(file.read_bytes())
    data, places = draft(tab).data, [("settings",), ("constants",)]
    places += [(section, name) for section in data.keys() - {"settings", "constants"} for name in data[section]]
    for name, workflow in data.get("workflows", {}).items():
        places += [("workflows", name, "start"), *(step(n, workflow=name) for n in range(len(workflow["steps"])))]
    for place in places:
        for field in [each for each in tab.open(*place).elements if each.get("data-state") == "filled"][:3]:
            beside = [each for each in tab.elements if each.get("data-path") == field["data-path"] and "name" in each]
            sent = {each["name"]: each.get("value", "on") for each in beside if "checked" in each or "type" not in each}
            tab.client.follow_redirects = False
            assert tab.post("/editor/edit", json.loads(field["data-path"]), do="set", **sent).status_code == 303
    assert not Draft(tab.file.parent).state().is_changed


def test_steps_read_as_sentences(editing):
    text = editing().open(*PLAN).text
    assert "Start when it is scheduled or run title text rank number, default 1" in text
    assert "1 Create a new Task name title rank rank" in text
    assert "only when rank > 1 2 Send an email to you@example.com Subject Made result of step 1's name" in text


def test_a_schedule_is_said_in_words(editing):
    tab = editing()
    tab.set(("workflows", "plan", "cron"), "@daily")
    assert "Start at 00:00 every day" in tab.text
    tab.set(("workflows", "plan", "cron"), "61 * * * *")
    assert "is not a cron line" in tab.text


def test_a_short_declaration_grows_and_shrinks(editing):
    tab, name = editing(), ("types", "Task", "note")
    tab.set((*name, "default"), "none yet")
    tab.set((*name, "type"), "text", list="on")
    assert draft(tab).get(name) == {"type": "list of text", "default": "none yet"}
    tab.set((*name, "default"), "")
    tab.set(name, "text")
    assert draft(tab).texts["app.yaml"] == APP


@pytest.mark.parametrize("text", ["01234", "no", "a # b", "Re: x", "- *", " two\nlines ", "<b>'\"</textarea>", "😀"])
def test_what_is_typed_stays_that_text(editing, text):
    tab = editing()
    tab.set(step(0, "set", "note"), text)
    assert tab.field(*step(0, "set", "note"))["value"] == text
    tab.make_live()
    job = tab.app.schedule("plan", {"title": "A"}).job
    tab.app.worker().run(until=lambda: tab.app.job(job).state != "active")
    assert tab.app.data.evaluate_as_json("search for Task:first item's note") == text


def test_where_a_place_has_no_type_a_number_can_be_made_text(editing):
    tab, size = editing(), ("constants", "size")
    tab.open("constants").do("add", ("constants",), "size")
    tab.set(size, "12")
    assert "size: 12\n" in draft(tab).texts["app.yaml"] and "as number" in tab.text
    tab.set(size, "12", quoted="yes")
    tab.make_live()
    assert tab.app.data.evaluate_as_json("size") == "12"


def test_a_value_changes_its_structure_and_keeps_what_it_held(editing):
    tab, sizes = editing(APP + "constants: {sizes: big}\n"), ("constants", "sizes")
    tab.open(*sizes).do("reshape", sizes, "list")
    tab.open(*step(1)).do("insert", step(1, "email", "to", 1))
    tab.set(step(1, "email", "to", 1), "me@example.com")
    assert draft(tab).get(sizes) == ["big"]
    assert draft(tab).get(step(1, "email", "to")) == ["you@example.com", "me@example.com"]


def test_typing_over_an_option_renames_it(editing):
    tab = editing()
    tab.set(("options", "Status", 1), "Closed")
    assert draft(tab).get(step(0, "set", "status", workflow="finish")) == "Closed"


def test_problems_are_counted_and_lead_to_their_fields(editing):
    tab = editing()
    tab.open(*PLAN).do("insert", step(2), "create")
    tab.set(step(1, "only_when"), "rnak > 1")
    assert "2 problems" in tab.open("settings").text and "plan, step 3, Type Choose a type." in tab.text
    link = next(each["href"] for each in tab.page.links if "step 2, Only when" in each["text"])
    field = tab.go(link).field(*step(1, "only_when"))
    assert tab.root["data-focus"] == field["id"] and field["aria-invalid"] == "true"
    assert "Mend these first" in tab.go("/editor/live").text and not tab.find("live")
    tab.post("/editor/live")
    assert "The draft did not go live" in tab.go("/editor/live").until_live().text and tab.file.read_text() == APP


def test_a_problem_calls_keys_what_the_page_calls_them(editing):
    tab = editing()
    tab.open(*PLAN).do("insert", step(2), "wait")
    assert "“Wait” needs something to wait for. Add “For a signal”, “For a time” or “Until a date”." in tab.text
    tab.set(step(1, "only_when"), "subject is empty")
    assert "Nothing here is named subject." in tab.text


def test_what_a_text_editor_got_wrong_can_be_mended(editing):
    tab = editing()
    tab.file.write_text(APP.replace("only_when: rank", "onlywhen: rank").replace("{change:", "{chnage:"))
    assert tab.open(*step(1)).do("rename", step(1, "onlywhen"), "only_when") == 200
    other = step(0, "chnage", workflow="finish")
    assert "A step of no known kind" in tab.open(*other).text
    tab.do("rename", other, "change")
    assert draft(tab).texts["app.yaml"] == APP
    tab.do("discard")
    tab.file.write_text(APP + "  broken: [\n")
    assert "Mend it in a text editor" in tab.go("/editor").text


def test_workflows_are_made_renamed_copied_and_deleted(editing):
    tab = editing()
    assert tab.do("add", ("workflows",), "plan") == 400 and "already one called" in tab.refusal
    assert tab.do("add", ("workflows",), "a `b`") == 400
    assert "with a backtick cannot be a name. Leave the backtick out." in tab.refusal
    tab.do("add", ("workflows",), " Send  a/b? ")
    assert tab.find("rename", ("workflows", "Send a/b?"))
    tab.do("insert", step(0, workflow="Send a/b?"), "schedule")
    tab.do("set", step(0, "schedule", workflow="Send a/b?"), "finish")
    tab.open("workflows", "finish").do("rename", ("workflows", "finish"), "close")
    tab.do("copy", ("workflows", "close"))
    assert list(draft(tab).get(("workflows",))) == ["plan", "close", "close_2", "Send a/b?"]
    assert draft(tab).get(step(0, "schedule", workflow="Send a/b?")) == "close"
    tab.do("unset", ("workflows", "close_2"))
    assert "Deleted close_2" in tab.text and draft(tab).get(("workflows", "close_2")) is None


def test_a_python_workflow_is_shown_and_can_only_be_used(editing, tmp_path):
    code = "import treadle\napp = treadle.App()\n\n@app.call\ndef double(n: int) -> int:\n    return 2 * n\n"
    (tmp_path / "app.py").write_text(code)
    tab = editing()
    assert "is a Python function" in tab.open("workflows", "double").text and "n number" in tab.text
    assert {each["data-do"] for each in tab.elements if "data-do" in each} == {"undo", "redo", "discard"}
    tab.open(*PLAN).do("insert", step(2), "python")
    assert tab.field(*step(2, "python"))["choices"] == ["", "double"]
    tab.do("set", step(2, "python"), "double")
    tab.do("set", step(2, "with", "n"), "${rank}")
    tab.make_live()
    assert (tmp_path / "app.py").read_text() == code


def test_making_live_says_what_it_does_first(editing, environ, monkeypatch):
    for name, value in environ.items():
        monkeypatch.setenv(name, value)
    tab = editing()
    tab.app.schedule("plan", {"title": "A"})
    tab.set(step(0, "set", "note"), "new")
    tab.open("types", "Task").do("add", ("types", "Task"), "due")
    text = tab.go("/editor/live").text
    assert "changed workflow plan" in text and "added field Task's due" in text
    assert "1 run of plan will keep the steps from before" in text
    assert "<ins>          note: new</ins>" in tab.page.source
    assert tab.file.read_text() == APP
    tab.do("live")
    assert "Your changes are live" in tab.text and "note: new" in tab.client.get("/workflows/plan").text


def test_a_page_that_is_out_of_date_changes_nothing(editing):
    tab = editing()
    tab.open(*PLAN)
    with Draft(tab.file.parent).edit("In another tab") as edit:
        edit.move(step(1), 0)
    assert tab.do("delete", step(0)) == 400 and "has changed since" in tab.refusal
    assert tab.post("/editor/live").status_code == 400
    assert len(draft(tab).get((*PLAN, "steps"))) == 2 and tab.file.read_text() == APP
