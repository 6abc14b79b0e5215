"""What the owner gets to finish an app with: guarded endpoints, comments, the report and `check`."""

import json

import pytest
from support.command import Command
from support.exports import (
    NOW,
    THIS,
    action,
    crm,
    export,
    given,
    new_task,
    numbered,
    option,
    result,
    schedule,
    search,
    source,
    text,
    where,
    workflow,
)
from support.serving import Served

KEY = "Zq8" + "xT4vB7" * 4
PLUGIN = "1488796042609x768734193128308700-AAg"
OPEN = {"expose": True, "auth_unecessary": True}
X, CODE, REQUEST = given("x"), given("code"), given("_wf_request_data")


@pytest.fixture
def treadle(tmp_path, capsys):
    return Command(tmp_path, capsys)


def test_a_key_in_a_condition_guards_the_endpoint(moved, environ):
    says = action("APIReturnData", return_plain_text=True, text=text("Hello, ", X))
    both = {"code": "text", "x": "text"}
    sample = json.dumps({"headers": {"x-token": "sample"}, "body": {}})
    detected = {"parameter_def": "auto", "include_headers": True, "raw_data": sample}
    events = [
        workflow("door", both, says, new_task(name_text=X), condition=X.is_not_empty().and_(CODE.equals(KEY)), **OPEN),
        workflow("plain", both, condition=text("sesame").equals(CODE), expose=True),
        workflow("hook", {}, condition=(REQUEST / "_wf_headers.x-token").equals(KEY), **detected, **OPEN),
        workflow("kind", both, condition=X.equals("invoice.paid"), **OPEN),
        workflow("inside", {}, schedule("door", code=text(KEY), x="Bo")),
    ]
    h = moved(export(*events))
    assert (KEY in h.text, "sesame" in h.text, list(h.report.variables)) == (False, False, ["DOOR_CODE", "PLAIN_CODE"])
    endpoints = h.app.definition.endpoints
    assert {name: (each.public, bool(each.key)) for name, each in endpoints.items()} == {
        "door": (True, True),
        "plain": (False, True),
        "hook": (True, True),
        "kind": (False, False),
    }
    h.run("inside")
    with Served(h.folder, (h.folder / "app.yaml").read_text(), environ | {"DOOR_CODE": KEY}) as server:
        sent = [{"x": "Ada", "code": "guess"}, {"x": "Ada"}, {"code": KEY}, {"x": "Ada", "code": KEY}]
        replies = [server.stranger.post("/wf/door", json=body) for body in sent]
    assert ([each.status_code for each in replies], replies[-1].text) == ([401, 401, 400, 200], "Hello, Ada")
    assert sorted(h.eval("search for Task's Name")) == ["Ada", "Bo"]


def test_a_header_that_bubbles_proxy_set_is_reported(moved):
    sample = {"headers": {"cf-connecting-ip": "203.0.113.1"}, "body": {"at": 5, "note": None}}
    types = {"types": {"w": {"fields": {"_wf_body.at": {"ret_btype": "date_unix"}}}}}
    allowed = (REQUEST / "_wf_headers.cf-connecting-ip").is_contained_by_list(
        (option("open") / "code").split_by(separator=",")
    )
    make = new_task(due_date=REQUEST / "_wf_body.at", name_text=REQUEST / "_wf_body.note")
    detected = {"parameter_def": "auto", "raw_data": json.dumps(sample), "data_type": json.dumps(types)}
    h = moved(export(workflow("hook", {}, make, condition=allowed, include_headers=True, **detected, **OPEN)))
    assert (h.app.definition.endpoints["hook"].public, "whatever the caller sends" in h.text) == (False, True)
    h.run("hook", cf_connecting_ip="12", request={"at": 86400, "note": "hi"})
    assert (h.eval("search for Task's Due"), h.eval("search for Task's Name")) == (["1970-01-02T00:00:00.000Z"], ["hi"])


def test_pages_are_listed_with_the_call_that_replaces_them(moved, environ):
    whole = export(
        workflow("greet", {"x": "text", "y": "text"}, new_task(name_text=text(X, source("CurrentUser").email())))
    )
    on_a_list = schedule("greet", date=NOW.plus_hours(1), x=text(THIS), y=text(KEY)) | {
        "type": "ScheduleAPIEventOnList"
    }
    on_a_list["properties"] |= {"data_source": search() / "name_text", "interval": 2}
    steps = numbered(action("HideElement"), schedule("greet", x=source("CurrentUser").email(), gone=1))
    clicked = {"type": "ButtonClicked", "properties": {"element_id": "b"}, "actions": steps}
    whole["pages"] = {
        "p": {"name": "index", "elements": {"e": {"id": "b", "name": "Save"}}, "workflows": {"w": clicked}}
    }
    loaded = {"type": "PageLoaded", "actions": numbered(on_a_list, schedule("deleted"))}
    whole["element_definitions"] = {"r": {"name": "Header", "workflows": {"w": loaded}}}
    h = moved(whole)
    now, later = (start["call"] for start in h.report.as_json()["starts"])
    assert now.splitlines() == [
        "POST /api/1.1/wf/greet",
        "Authorization: Bearer TOKEN",
        "Treadle-User: <Current User's unique id>",
        "Content-Type: application/json",
        "",
        '{"x": <x>, "y": <y>}',
    ]
    assert "    treadle token create bubble --as-user --workflow=greet\n" in h.text
    assert "| page index | ButtonClicked Save | 2 | x: Current User:email |" in h.text
    assert '| reusable element Header | PageLoaded | 1 | x: This item; y: "hidden"; (date): Current Date/' in h.text
    (h.folder / "users.csv").write_text("email\nada@example.com\n")
    h.app.data.import_file(h.folder / "users.csv", "User")
    with Served(h.folder, (h.folder / "app.yaml").read_text(), environ) as server:
        assert server.stranger.post("/wf/greet", json={}).status_code == 401
        user = {"Treadle-User": h.eval("search for User:first item's unique id")}
        values = {"<y>": "null", "[<x>]": '["A ", "B "]', "<x>": '"Hi "', "<date>": "2027-01-04", "<interval>": "2"}
        for call in (now, later):
            for name, value in values.items():
                call = call.replace(name, value)
            first, *_, body = call.splitlines()
            assert server.api.post(first.partition("/1.1")[2], json=json.loads(body), headers=user).is_success
    h.work("1h")
    assert sorted(h.eval("search for Task's Name")) == [f"{word} ada@example.com" for word in ("A", "B", "Hi")]


def test_a_gap_has_its_original_step_and_its_cause_and_check_counts_it(treadle):
    found = search(where("rank_number", "equals", 3)).first_element() / "name_text"
    apis = crm("https://example.com")
    apis["crm"]["auth"] = "oauth2_user"
    steps = [
        action(PLUGIN, "p", condition=X.is_not_empty(), AAa=text("To\n", found), AAb=text(KEY), password="sesame"),
        action(PLUGIN, AAa=result("p") / "_p_size"),
        action("apiconnector2-crm.list", params_q=text(X)),
    ]
    file = treadle.write(json.dumps(export(workflow("w", {"x": "text"}, *steps), apiconnector2=apis)), "app.bubble")
    assert [gap["cause"] for gap in treadle.json("from-bubble", file)["gaps"]][1:] == [
        "A plugin's action",
        "An API's login",
    ]
    written = (treadle.folder / "workflows/w.yaml").read_text()
    comments = [line.strip().removeprefix("# ") for line in written.splitlines() if line.strip().startswith("#")]
    assert comments[:7] == [
        f"Bubble's step 1: {PLUGIN}",
        "  Only when: x:is_not_empty",
        '  AAa: ("To\\n" + Search(type_to_find: Task, constraints: ((key: Rank, constraint_type: equals, value: 3)))'
        ":first_element's Name)",
        '  AAb: "hidden"',
        "  password: hidden",
        f"Bubble's step 2: {PLUGIN}",
        "  AAa: Result of step 1's size",
    ]
    assert {'  API Connector, url: "https://example.com/v1/people"', "  params_q: x"} <= set(comments)
    report = (treadle.folder / "from-bubble.md").read_text()
    assert "### A plugin's action (2)\n\nCall the plugin's service" in report
    assert "| w, step 1; w, step 2 |" in report

    said = treadle("check")
    assert ("3 gaps from Bubble left" in said.out, "No problems" in said.out) == (True, False)
    assert [gap["place"] for gap in treadle.json("check")["gaps"]] == ["w, step 1", "w, step 2", "w, step 3"]
    treadle.write("workflows: {w: {steps: [{fail: Mine}]}}", "workflows/w.yaml")
    assert "No problems" in treadle("check").out
