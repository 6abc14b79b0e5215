"""The panel under an expression field, and the loops, over HTTP."""

import html
import json
import re

import pytest
from support.dashboard import Page
from support.editor import PLAN, step

from treadle.editing.loops import RECIPES

CONDITION, NOTE = step(1, "only_when"), step(0, "set", "note")


def panel(tab, path, text, **more):
    reply = tab.post("/editor/assist", path, id="f", text=text, **{"cursor": len(text)} | more)
    assert reply.status_code == 200
    return Page(tab.client, reply)


def test_the_list_holds_only_what_fits(editing):
    tab = editing()
    assert "Choose a value of the type yes/no" in (sources := panel(tab, CONDITION, "").text)
    assert sources.index("search for Task") < sources.index("random string")
    number, text = panel(tab, CONDITION, "rank").text, panel(tab, CONDITION, "title").text
    assert (
        "Its type is number, and yes/no is needed" in number
        and 'role="alert"' not in panel(tab, CONDITION, "rank").source
    )
    assert number.index("Comparisons") < number.index("rounded to") and "uppercase" not in number
    assert "uppercase" in text and "rounded to" not in text
    assert "Its type is yes/no ✓" in panel(tab, CONDITION, "rank > 1").text


def test_a_mistake_is_marked_where_it_is(editing):
    found = panel(editing(), NOTE, "Hi ${titel} <b>", cursor=0)
    assert "[5, 10, &#34;wrong&#34;]" in found.source and "Did you mean title?" in found.text and "b" not in found.tags


@pytest.mark.parametrize(
    ("path", "marked", "button", "after"),
    [
        (NOTE, "a ${title:upp|ercase:trimmed} b", "Remove", "a ${title|:trimmed} b"),
        (NOTE, "a ${ti|tle} b", "Remove", "a | b"),
        (NOTE, "a ${ti|tle:trimmed} b", "Remove", None),
        (NOTE, "a ${ti|tle:trimmed} b", "More…", "a ${title:trimmed|} b"),
        (NOTE, "a ${title:sh|out:trimmed}", "Remove", "a ${title|:trimmed}"),
        (NOTE, "${title:append(|)}", "Remove last", "${title|}"),
        (NOTE, '${title:find replace("a", |)}', "Remove last", None),
        (NOTE, "${HO|ME} and ${title}", "Keep ${ as text", '${"${"}HO|ME} and ${title}'),
        (NOTE, "costs ${ 5|", "Keep ${ as text", 'costs ${"${"} 5|'),
        (NOTE, "${title|}", "Keep ${ as text", None),
        (CONDITION, "rank > |", "Remove last", "rank|"),
        (CONDITION, "rank > 1|0", "Remove", "rank > |"),
        (step(0, "set", "rank"), "${rank + 1}|", "Remove last", "${rank + |}"),
    ],
)
def test_what_a_button_does(editing, path, marked, button, after):
    text = marked.replace("|", "")
    source = panel(editing(), path, text, cursor=marked.index("|"), moved="yes").source
    made = None
    if found := re.search(f"<button([^>]*)>{re.escape(button)}<", source):
        does = {"start": 0, "end": 0, "insert": ""} | dict(re.findall(r'data-(\w+)="([^"]*)"', found[1]))
        text = text[: int(does["start"])] + html.unescape(does["insert"]) + text[int(does["end"]) :]
        made = f"{text[: int(does['cursor'])]}|{text[int(does['cursor']) :]}"
    assert made == after


def test_plain_text_gets_a_list_only_when_it_asks(editing):
    tab = editing()
    assert panel(tab, NOTE, "Hello").text == ""
    assert 'data-insert="${title}"' in panel(tab, NOTE, "Hello", list="yes").source


def test_a_search_is_rewritten_from_its_rows(editing):
    tab, text = editing(), "search for Task(rank > 3):count > 0"
    rows = json.dumps([["status", ">", ""], ["rank", ">", "3"]])  # an option cannot be greater
    found = panel(tab, CONDITION, text, search="0", rows=rows, sort='[["rank", true]]')
    written = "search for Task(status = , rank &gt; 3):sorted by rank descending:count &gt; 0"
    assert f'data-text="{written}"' in found.source and "Choose status of the type Status" in found.text
    for bad in "", "[[1]]", '[["nothing", "=", ""]]':
        assert tab.post("/editor/assist", CONDITION, text=text, search="0", rows=bad, sort="[]").status_code == 400
    assert tab.post("/editor/assist", ("nothing", 1), text="").status_code == 404


@pytest.mark.parametrize("recipe", RECIPES)
def test_each_loop_can_be_added_to_a_new_workflow_and_made_live(editing, recipe):
    tab, path = editing(), ("workflows", "go")
    tab.do("add", ("workflows",), "go")
    assert RECIPES[recipe].label in tab.text
    [button] = (each for each in tab.elements if each.get("data-do") == "loop" and each["data-value"] == recipe)
    assert tab.do("loop", path, recipe, subject=button["data-subject"]) == 200, tab.refusal
    assert ("provably ends" in tab.text) == (recipe in ("in_order", "count"))
    tab.make_live()


def test_a_loop_that_may_not_end_says_so(editing):
    tab = editing()
    tab.open(*PLAN).do("loop", PLAN, "count")
    tab.set(step(2, "with", "i"), "${i}")
    assert "not proven to end" in tab.text and "units a run" in tab.text
    tab.set(step(1, "email", "to"), "")
    assert "Fill this in." in tab.text and "not proven to end" not in tab.text


def test_a_loop_starts_from_the_apps_own_type_and_opens_its_search(editing):
    tab, path = editing(), ("workflows", "go")
    tab.do("add", ("workflows",), "go")
    tab.do("loop", path, "at_once", subject="Task")
    assert tab.root["data-focus"] == tab.field(*step(0, "for_each", workflow="go"))["id"]


def test_a_step_is_copied_into_another_workflows_loop(editing):
    tab, finish = editing(), ("workflows", "finish")
    tab.open(*finish).do("loop", finish, "count")
    assert tab.open(*step(1)).do("copy to", step(1), "nowhere") == 400
    assert tab.open(*step(1)).do("copy to", step(1), "finish") == 200, tab.refusal
    assert tab.field(*step(1, "email", "to", workflow="finish"))["value"] == "you@example.com"
    # Its own step 1 is another step, which must not be read by accident.
    assert tab.field(*step(1, "email", "subject", workflow="finish"))["value"] == "Made ${result of step 0's name}"
    assert "3 Schedule finish" in tab.text
    assert tab.open(*step(1)).field(*step(1, "email", "subject"))["value"] == "Made ${result of step 1's name}"
