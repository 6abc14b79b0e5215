import json

import pytest
from support.serving import message, refusal

APP = """
    settings:
      data_api: [Order Line, User]
    options:
      Status: [Open, Done]
    types:
      Order Line:
        name: text
        code: {type: text, unique: yes}
        amount: {type: number, default: 1}
        due date: date
        paid: yes/no
        status: Status
        tags: list of text
        buyer: User
      Log: {text: text}
    workflows:
      log:
        trigger: Order Line
        steps:
          - create: Log
            set:
              text: ${thing before's name} > ${thing now's name}
"""
LINES = "obj/orderline"


@pytest.fixture
def served(serve):
    return serve(APP)


def bulk(api, lines):
    text = "\r\n".join(line if isinstance(line, str) else json.dumps(line) for line in lines) + "\r\n"
    return api.post(f"{LINES}/bulk", content=text, headers={"Content-Type": "text/plain; charset=utf-8"})


def own_fields(api, thing):
    fields = api.get(f"{LINES}/{thing}").json()["response"]
    assert fields.pop("_id") == thing
    assert fields.pop("Created Date") <= fields.pop("Modified Date")
    return fields


def test_create_change_replace_and_delete(served):
    api = served.api
    user = api.post("obj/user", json={"email": "a@example.com"}).json()["id"]
    given = {"name": "a", "due date": "2027-01-31T09:00:00.000Z", "paid": False, "tags": ["x", "x"], "buyer": user}
    created = api.post("obj/Order Line", json=given)
    thing = created.json()["id"]
    assert (created.status_code, created.json()) == (201, {"status": "success", "id": thing})
    assert own_fields(api, thing) == given | {"amount": 1}

    changed = api.patch(f"{LINES}/{thing}", json={"duedate": None, "amount_number": "5", "Slug": "My Line"})
    assert (changed.status_code, changed.content) == (204, b"")
    del given["due date"]
    assert own_fields(api, thing) == given | {"amount": 5, "Slug": "my-line"}

    assert api.put(f"{LINES}/{thing}", data={"status": "Done"}).status_code == 204
    assert own_fields(api, thing) == {"status": "Done", "amount": 1, "Slug": "my-line"}

    assert api.delete(f"{LINES}/{thing}").status_code == 204
    for method in ("GET", "PATCH", "PUT", "DELETE"):
        reply = api.request(method, f"{LINES}/{thing}")
        assert refusal(reply) == (404, "MISSING_DATA")
        assert message(reply) == f"Missing object of type orderline: object with id {thing} does not exist"
    assert refusal(api.get(f"{LINES}/a%00b")) == (404, "MISSING_DATA")


def test_a_bad_write_changes_nothing(served):
    api = served.api
    api.post(LINES, json={"code": "taken"})
    thing = api.post(LINES, json={"name": "a"}).json()["id"]
    for fields, status, words in [
        ({"colour": 1}, "ERROR", "Unrecognized field: colour"),
        ({"_id": "1x1"}, "ERROR", "cannot be set"),
        ({"Created By": None}, "ERROR", "cannot be set"),
        ({"amount": "lots"}, "INVALID_DATA", "key amount: `lots` is not a number"),
        ({"Name": "c"}, "INVALID_DATA", "given twice"),
        ({"buyer": "1x1"}, "MISSING_DATA", "orderline, key buyer: object with this id does not exist: 1x1"),
        ({"code": "taken"}, "INVALID_DATA", "is unique"),
    ]:
        for method, path in [("POST", LINES), ("PATCH", f"{LINES}/{thing}")]:
            reply = api.request(method, path, json={"name": "b", "tags": ["t"], **fields})
            assert refusal(reply) == (400, status)
            assert words in message(reply)
    assert own_fields(api, thing) == {"name": "a", "amount": 1}
    assert served.eval("search for Order Line:count") == 2


def test_writes_fire_triggers(served):
    created = served.api.post(LINES, json={"name": "a"})
    path = f"{LINES}/{created.json()['id']}"
    assert "Link" not in served.api.patch(path, json={"name": "a"}).headers
    replies = [created, served.api.patch(path, json={"name": "b"}), served.api.delete(path)]
    for reply in [*replies, bulk(served.api, [{"name": "c"}, {"buyer": "1x1"}, {"name": "d"}])]:
        assert served.ended(served.job_of(reply)).state == "done"
    assert sorted(served.eval("search for Log's text")) == [" > a", " > c", " > d", "a > b", "b > "]


def test_bulk_keeps_good_lines_and_answers_each(served):
    reply = bulk(served.api, [{"code": "a"}, "{", {"code": "a", "tags": ["t"]}, "", '{"name": "x\u2028y"}'])
    assert (reply.status_code, reply.headers["Content-Type"]) == (200, "text/plain")
    results = [json.loads(line) for line in reply.text.split("\n")]
    assert [result["status"] for result in results] == ["success", "error", "error", "error", "success"]
    assert results[1]["message"].startswith("Could not parse as JSON: ")
    assert served.eval("search for Order Line's unique id") == [results[0]["id"], results[4]["id"]]
    assert refusal(bulk(served.api, [{}] * 1001)) == (400, "ERROR")
    assert refusal(served.api.post(f"{LINES}/bulk", json={})) == (400, "ERROR")
    assert served.eval("search for Order Line:count") == 2


def test_fields_in_the_address_of_a_write_are_refused(served):
    thing = served.api.post(LINES, json={"name": "Tea"}).json()["id"]
    for method, path in [("POST", LINES), ("PUT", f"{LINES}/{thing}"), ("PATCH", f"{LINES}/{thing}")]:
        assert refusal(served.api.request(method, path, params={"name": "Jam"})) == (400, "INVALID_DATA")
    assert served.eval("search for Order Line's name") == ["Tea"]


def test_text_contains_finds_whole_words_in_any_order_and_case(served):
    names = ["Buy Milk", "milk,\nthen buy", "buttermilk", "Éclair (2.2.6)", "東京都", "a[b]\\c 🙂", None]
    bulk(served.api, [{"name": name} for name in names])

    def search(test, words):
        constraints = json.dumps([{"key": "name", "constraint_type": test, "value": words}])
        return served.api.get(LINES, params={"constraints": constraints})

    for words, places in [
        ("milk", [0, 1]),
        (" MILK, buy!", [0, 1]),
        ("milk then", [1]),
        ("butter", []),
        ("éCLAIR 2.2.6", [3]),
        ("clair", []),
        ("m.lk", []),
        ("京", [4]),
        ("A[b]\\c 🙂", [5]),
        ("é" * 256, []),
        (" ".join(map(chr, range(0x400, 0x480))), []),
        (" ", [6]),
    ]:
        for test, wanted in [("text contains", True), ("not text contains", False)]:
            found = [thing.get("name") for thing in search(test, words).json()["response"]["results"]]
            assert found == [name for place, name in enumerate(names) if (place in places) == wanted], words
    assert refusal(search("text contains", "a" * 257)) == (400, "INVALID_DATA")


def test_constraints_and_sorting(served):
    bulk(
        served.api,
        [
            {"name": "a", "amount": 1, "tags": ["x"], "paid": True, "due date": "2027-01-01", "code": "50% off"},
            {"name": "b", "amount": 2, "tags": ["x", "y"], "status": "Open", "due date": "2027-03-01"},
            {"name": "c", "amount": 2, "code": "full"},
        ],
    )

    def names(*constraints, **options):
        entries = [dict(zip(("key", "constraint_type", "value"), each, strict=False)) for each in constraints]
        reply = served.api.get(LINES, params={"constraints": json.dumps(entries), **options})
        assert reply.status_code == 200, reply.text
        return "".join(thing["name"] for thing in reply.json()["response"]["results"])

    for constraint, found in [
        (("amount", "equals", "2"), "bc"),
        (("amount", "not equal", 2), "a"),
        (("paid", "equals", "True"), "a"),
        (("code", "equals"), "b"),
        (("status", "is_empty"), "ac"),
        (("status", "is_not_empty"), "b"),
        (("name", "in", ["a", "c", "'"]), "ac"),
        (("_id", "not in", ["nonsense"]), "abc"),
        (("code", "text contains", "%"), "a"),
        (("code", "not text contains", "full"), "ab"),
        (("duedate", "greater than", "2027-02-01T00:00:00.000000Z"), "b"),
        (("name", "less than", "b"), "a"),
        (("tags", "contains", "y"), "b"),
        (("tags", "not contains", "x"), "c"),
        (("tags", "empty"), "c"),
        (("tags", "not empty"), "ab"),
        (("buyer", "equals", "1x1"), ""),
    ]:
        assert names(constraint) == found, constraint
    assert names(("amount", "equals", 2), ("tags", "empty")) == "c"
    assert names(sort_field="", descending="False") == "abc"
    assert names(descending="true") == "cba"
    assert names(sort_field="amount", descending="true") == "bca"
    more = json.dumps([{"sort_field": "name", "descending": "true"}])
    assert names(sort_field="amount", additional_sort_fields=more) == "acb"


def test_bad_searches(served):
    for options, expected in [
        ({"constraints": "["}, (400, "INVALID_DATA")),
        ({"constraints": "[1]"}, (400, "INVALID_DATA")),
        ({"constraints": '[{"key": "colour", "constraint_type": "equals"}]'}, (404, "NOT_FOUND")),
        ({"constraints": '[{"key": "amount", "constraint_type": "text contains"}]'}, (404, "NOT_FOUND")),
        ({"constraints": '[{"key": "amount", "constraint_type": "in", "value": 1}]'}, (400, "INVALID_DATA")),
        ({"constraints": json.dumps([{"key": "name", "constraint_type": "is_empty"}] * 101)}, (400, "INVALID_DATA")),
        ({"sort_field": "tags"}, (400, "INVALID_DATA")),
        ({"cursor": "-1"}, (400, "INVALID_DATA")),
        ({"sort_field": "name", "descending": "down"}, (400, "INVALID_DATA")),
    ]:
        assert refusal(served.api.get(LINES, params=options)) == expected, options


def test_paging_has_no_ceiling(serve):
    served = serve(APP, works=False)
    with served.app.database.write(load=True) as unit:
        for number in range(50_150):
            unit.tx.things("Order Line").create({"amount": float(number)})

    def page(**options):
        found = served.api.get(LINES, params=options).json()["response"]
        assert found["count"] == len(found["results"])
        return found["cursor"], found["count"], found["remaining"], [thing["amount"] for thing in found["results"][:1]]

    assert page() == page(limit=5000) == (0, 100, 50_050, [0])
    assert page(cursor=50_010) == (50_010, 100, 40, [50_010])
    assert page(cursor=50_050) == (50_050, 100, 0, [50_050])
    assert page(cursor=60_000) == (60_000, 0, 0, [])
    assert page(limit=0) == (0, 0, 50_150, [])
    assert page(limit=2, exclude_remaining="true") == (0, 2, 1, [0])


def test_only_listed_types_and_present_fields_are_served(served):
    thing = served.api.post(LINES, json={"name": "a", "code": "left behind"}).json()["id"]
    assert message(served.api.get("obj/log")) == "Type not found log"
    assert refusal(served.stranger.get("obj/log")) == refusal(served.stranger.get(LINES)) == (401, "NO_TOKEN")
    served.load(APP.replace("        code: {type: text, unique: yes}\n", ""))
    assert own_fields(served.api, thing) == {"name": "a", "amount": 1}
    served.load(APP.replace("data_api: [Order Line, User]", ""))
    assert message(served.api.get(LINES)) == "This application does not expose a Data API"


def test_meta(served):
    meta = served.api.get("meta").json()
    assert meta["get"] == ["orderline", "user"]
    fields = meta["types"]["orderline"]["fields"]
    assert {"id": "tags_list_text", "display": "tags", "type": "list.text"} in fields
    assert {"id": "due_date_date", "display": "due date", "type": "date"} in fields
    assert {field["type"] for field in fields} >= {"boolean", "user", "option.status"}
    assert served.stranger.get("meta").json()["types"] == {}
