"""Each event and action is translated and run."""

import json
from email import message_from_bytes, policy

from support.exports import (
    NOW,
    THIS,
    action,
    arbitrary,
    change,
    crm,
    event,
    export,
    field,
    given,
    new_task,
    numbered,
    option,
    reply,
    result,
    schedule,
    search,
    source,
    text,
    workflow,
)
from support.web import WebServer

N, TAGS = given("n"), given("tags")


def names(h):
    return h.eval("search for Task's Name")


def returned(job):
    return job.result


def test_types_and_options_keep_their_names_defaults_and_order(moved):
    whole = export(workflow("make", {}, new_task()), max_recursive_workflow_depth_live=25.0)
    whole["option_sets"]["state"]["values"]["bA"]["sort_factor"] = "1"
    h = moved(whole)
    assert h.app.definition.settings.max_depth == 25
    h.run("make")
    task = h.eval("search for Task:first item")
    assert list(task)[:9] == ["Name", "Rank", "Done?", "Tags", "Due", "State", "Owner", "Parts", "Photo"]
    assert (task["Done?"], task["State"], h.eval("All State")) == (False, "Open", ["Open", "In review (2nd)"])
    assert set(h.app.definition.schema.types) == {"Task", "User"}


def test_names_that_clash_or_are_reserved_are_told_apart(moved):
    whole = export(
        workflow("a/b", {"this": "text", "x.y": "text"}, new_task(name_text=text(given("this"), given("x.y")))),
        workflow("A/B", {}, schedule("a/b", this="1", **{"x^{p1}y": "2", "stale": source("Nonsense")})),
    )
    whole["user_types"]["job"]["fields"] |= {
        "b": field("name", "text"),
        "c": field("Slug", "text"),
        "d": field("#a`b", "date"),
    }
    whole["user_types"]["other"] = {"display": "state", "fields": {"at": field("Place", "geographic_address")}}
    whole["option_sets"]["state"]["values"]["bB"]["display"] = "Open"
    whole["api"]["more"] = workflow("show", {}, reply(it=("text", option("review").display())))
    h = moved(whole, gaps=1)
    h.run("A/B 2")
    assert names(h) == ["12"]
    assert list(h.app.definition.schema.types["Task"].declared)[-3:] == ["name 2", "Slug 2", "a'b"]
    assert (h.eval("All `State 2`"), returned(h.run("show"))) == (["Open", "Open 2"], {"it": "Open"})
    assert "The field `Place` is text" in h.report.gaps[0].text


def test_things_are_made_changed_and_deleted(moved):
    def tags(*changes):
        return action(
            "ChangeThing",
            "c",
            to_change=result("t"),
            changes=numbered(*(change("tags_list_text", *each) for each in changes)),
        )

    def keep(key):
        return new_task(name_text=text(key, ": ", result("t") / "tags_list_text"))

    h = moved(
        export(
            workflow(
                "edit",
                {"tags": "list.text", "blank": "text"},
                action(
                    "NewThing",
                    "t",
                    thing_type="custom.job",
                    initial_values=numbered(
                        change("tags_list_text", "x", "add"), change("tags_list_text", given("blank"), "add")
                    ),
                ),
                keep("made"),
                tags((TAGS, "set_list"), ("c", "add"), ("d", "add")),
                keep("set"),
                tags(("c", "remove")),
                keep("removed"),
                tags((arbitrary("d,e").split_by(separator=","), "add_list"), (TAGS, "remove_list")),
                keep("lists"),
                tags((None, "clear_list")),
                keep("cleared"),
                action("ChangeThing", "same", to_change=result("c")),
                action("DeleteThing", to_delete=result("same")),
                action(
                    "ChangeListOfThings",
                    "all",
                    to_change=search(),
                    type_to_change="custom.job",
                    changes=numbered(change("rank_number", (THIS / "name_text").length())),
                ),
                action("DeleteListOfThings", to_delete=result("all").limit_to(0), type_to_delete="custom.job"),
            ),
            workflow("wipe", {}, action("DeleteListOfThings", to_delete=search(), type_to_delete="custom.job")),
        )
    )
    assert h.run("edit", tags=["a", "b", "a"]).state == "done"
    assert names(h) == ["made: x", "set: a, b, a, c, d", "removed: a, b, a, d", "lists: d, e", "cleared: "]
    assert h.eval("search for Task's Rank") == [len(name) for name in names(h)]
    h.run("wipe")
    assert names(h) == []


def test_the_current_user_is_changed(moved, tmp_path):
    mine = action("MakeChangeCurrentUser", changes=numbered(change("last_custom_job", result("t"))))
    h = moved(export(workflow("mine", {}, new_task("t", name_text=source("CurrentUser").email()), mine)))
    (tmp_path / "users.csv").write_text("email\nada@example.com\n")
    h.app.data.import_file(tmp_path / "users.csv", "User")
    h.run("mine", None, {"user": "ada@example.com"})
    assert h.eval("search for User's Last Task's Name") == ["ada@example.com"]


def test_a_counter_loop_is_proven(moved):
    again = schedule("tick", condition=N.less_than(30), n=N.plus(1))
    h = moved(export(workflow("tick", {"n": "number"}, new_task(name_text=text("Task ", N)), again)))
    assert h.run("tick", n=1).total == 30
    assert (names(h), "max_loops" in h.text) == ([f"Task {n}" for n in range(1, 31)], False)


def test_a_shrinking_loop_is_proven_and_drops_repeats_as_bubble_does(moved):
    rest = TAGS.minus_element(TAGS.first_element())
    again = schedule("eat", condition=rest.count().greater_than(0), tags=rest)
    h = moved(export(workflow("eat", {"tags": "list.text"}, new_task(name_text=TAGS.first_element()), again)))
    items = [f"t{n}" for n in range(40)]
    assert h.run("eat", tags=[*items, "t3", "t20"]).state == "done"
    assert (names(h), "max_loops" in h.text) == (items, False)


def test_a_loop_with_no_provable_end_gets_the_apps_limit(moved):
    settings = {"max_recursive_workflow_depth_live": (limit := 25)}
    monthly = workflow("monthly", {}, schedule("monthly", date=NOW.plus_months(1)))
    h = moved(export(workflow("spin", {}, new_task(), schedule("spin")), monthly, **settings))
    assert (h.run("spin").state, len(names(h))) == ("held", limit)
    notes = {note.place: note.text for note in h.report.notes}
    assert notes.keys() == {"spin", "monthly"}
    assert f"held after {limit} runs" in notes["spin"]
    assert "it goes on until" in notes["monthly"]


def test_where_no_limit_is_stated_only_a_loop_without_a_delay_gets_one(moved):
    def loop(name, date):
        return workflow(name, {}, new_task(name_text=name), schedule(name, date=date))

    midnight = NOW.plus_days(1).change_hours(0).change_minutes(0).change_seconds(0)
    loops = {
        "poll": NOW.plus_minutes(20),
        "daily": NOW.plus_hours(24).change_minutes(0),
        "night": midnight,
        "spin": NOW,
    }
    h = moved(export(*(loop(*each) for each in loops.items())))
    limits = {name: each.max_loops for name, each in h.app.definition.workflows.items()}
    assert limits == {"poll": float("inf"), "daily": None, "night": None, "spin": 1000}
    assert {note.place for note in h.report.notes if note.text.startswith("Inferred")} == {"poll", "spin"}
    h.run("poll")
    h.work("5h")
    assert len(names(h)) == 16


def test_a_deleted_field_is_passed_over_and_the_last_of_two_values_stands(moved):
    values = [change("name_text", "first"), change("old_text", "x"), change("gone", None), change("name_text", "last")]
    h = moved(export(workflow("w", {}, action("NewThing", thing_type="custom.job", initial_values=numbered(*values)))))
    h.run("w")
    assert names(h) == ["last"]
    assert ["deleted field `old_text`" in h.text, "the last value stands" in h.text] == [True, True]


def test_an_account_is_made_once_and_one_that_exists_is_left_as_it_is(moved):
    def invite(name, **more):
        fields = numbered(change("last_custom_job", result("t")))
        account = action("CreateUserAccount", "u", email=text(given("to")), changes=fields, **more)
        own = action("ChangeThing", to_change=result("t"), changes=numbered(change("owner_user", result("u"))))
        return workflow(name, {"to": "text"}, new_task("t", name_text=given("to")), account, own)

    h = moved(export(invite("invite", return_user_if_already_exists=True), invite("strict")))
    h.run("invite", to="ada@example.com"), h.run("invite", to=" Ada@Example.com")
    assert h.eval("search for User's Last Task's Name") == ["ada@example.com"]
    assert h.eval("search for Task's Owner's email") == ["ada@example.com"] * 2
    assert [h.run("strict", to=to).state for to in ("ada@example.com", "bo@example.com")] == ["failed", "done"]


def test_options_keep_their_images_and_price_ids_and_get_a_variable_for_each_secret(moved):
    icon = "//0a1b2c3d4e5f60718293a4b5c6d7e8f9.cdn.bubble.io/f1700000000000x111111111111111111/a.svg"
    state, price = given("state"), "price_1Aa2Bb3Cc4Dd5Ee6Ff7Gg8Hh"
    every = source("OptionValue", option_set="option.state", option_value="all values")
    shown = text(every.count(), (state / "icon").file_name(), state / "price")
    steps = [action("apiconnector2-crm.form", params_a=text(state / "token"), params_b=shown)]
    with WebServer() as web:
        whole = export(workflow("w", {"state": "option.state"}, *steps), apiconnector2=crm(web.url))
        states = whole["option_sets"]["state"]
        states["attributes"] |= {"icon": field("Icon", "image"), "price": field("Price", "text")}
        states["attributes"]["token"] = field("API token", "text")
        states["values"]["bA"] |= {"icon": icon, "price": price, "token": "herring"}
        states["values"]["bB"]["token"] = "sardine"
        h = moved(whole, CRM_PRIVATE_KEY="k", STATE_OPEN_API_TOKEN="one", STATE_IN_REVIEW_2ND_API_TOKEN="two")
        h.run("w", state="Open"), h.run("w", state="In review (2nd)")
    assert [request.body.decode() for request in web.requests] == [f"a=one&b=2a.svg{price}", "a=two&b=2"]
    assert ("herring" in h.text, "sardine" in h.text) == (False, False)


def test_formats_keep_their_zones_separators_and_symbols(moved):
    when, money = given("when"), {"formatting_type": "currency", "decimal_place": 2}
    values = [
        when.extract_from_date(component_to_extract="UNIX", tz_type="static", tz_static="GMT+0"),
        when.extract_from_date(component_to_extract="hour", tz_type="static", tz_static="Asia/Tokyo"),
        when.format_date(formatting_type="HH:MM", tz_type="static", tz_static="Europe/Berlin"),
        N.format_number(decimal_place=2, decimal_separator="comma", thousand_separator="dot"),
        N.format_number(**money, currency_symbol="$", thousand_separator="comma"),
        N.format_number(**money, currency_symbol="EUR "),
    ]
    h = moved(export(workflow("w", {"when": "date", "n": "number"}, *(new_task(name_text=text(x)) for x in values))))
    h.run("w", when="2027-01-31T09:00:00Z", n=-1234.5)
    assert names(h) == ["1801386000000", "18", "10:00", "-1.234,50", "-$1,234.50", "-EUR 1234.50"]


def test_an_email_keeps_its_reply_address_attachments_and_formatting(moved):
    send = action(
        "SendEmail",
        to=text("ada@example.com"),
        body=text("[b]Hi ", given("who"), '[/b] & co\n[url="https://example.com/', N, '"]Open[/url]'),
        replyTo=text("help@example.com"),
        different_reply_to=True,
        list_of_attachments=numbered({"value": text(given("file"))}, {"value": text("")}),
    )
    h = moved(export(workflow("mail", {"who": "text", "n": "number", "file": "file"}, send)))
    h.edit("settings:\n", "settings:\n  email: {from: a@example.com, server: outbox}\n  allow_hosts: [127.0.0.1]\n")
    with WebServer() as web:
        web.script((200, b"%PDF"))
        h.run("mail", who="<Ada>", n=3, file=f"{web.url}/bill.pdf")
    [path] = h.folder.glob(".treadle/outbox/*")
    letter = message_from_bytes(path.read_bytes(), policy=policy.default)
    assert (letter["Reply-To"], [each.get_filename() for each in letter.iter_attachments()]) == (
        "help@example.com",
        ["bill.pdf"],
    )
    assert letter.get_body(["html"]).get_content().splitlines() == [
        "<b>Hi &lt;Ada&gt;</b> &amp; co<br>",
        '<a href="https://example.com/3">Open</a>',
    ]


def test_an_email_whose_formatting_an_expression_chooses(moved):
    few = N.equals(1).format_boolean(formatting_for_true=text("[i]one[/i]"), formatting_for_false=text("<none>"))
    many = text("[b]", given("who"), "[/b]\n", N)
    body = text("A ", N.greater_than(1).format_boolean(formatting_for_true=many, formatting_for_false=text(few)))
    h = moved(
        export(workflow("w", {"who": "text", "n": "number"}, action("SendEmail", to=text("a@example.com"), body=body)))
    )
    h.edit("settings:\n", "settings:\n  email: {from: a@example.com, server: outbox}\n")
    for n in range(3):
        h.run("w", who="<Ada>", n=n)
    letters = (
        message_from_bytes(each.read_bytes(), policy=policy.default) for each in h.folder.glob(".treadle/outbox/*")
    )
    assert sorted(letter.get_body(["html"]).get_content().splitlines() for letter in letters) == [
        ["A &lt;none&gt;"],
        ["A <b>&lt;Ada&gt;</b><br>", "2"],
        ["A <i>one</i>"],
    ]


def test_a_workflow_that_may_have_been_exposed_is_reported(moved):
    unsaid = workflow("unsaid", {})
    unsaid["properties"].pop("expose", None)
    h = moved(export(unsaid))
    assert (h.app.definition.endpoints, "whether it is exposed" in h.report.notes[0].text) == ({}, True)


def test_runs_are_scheduled_on_a_list_and_cancelled(moved):
    each = action(
        "ScheduleAPIEventOnList",
        api_event="id-one",
        date=NOW.plus_hours(1),
        data_source=TAGS,
        type_of_list="text",
        interval=60,
        _wf_param_tag=THIS,
        ignore_privacy_rules=True,
    )
    later = schedule("one", "s", date=NOW.plus_minutes(1), tag="never")
    h = moved(
        export(
            workflow(
                "all",
                {"tags": "list.text"},
                each,
                later,
                action("CancelScheduledAPIEvent", scheduled_id=text(result("s"))),
            ),
            workflow(
                "one",
                {"tag": "text"},
                new_task(name_text=given("tag"), due_date=NOW),
                condition=given("tag").not_equals("b"),
            ),
        )
    )
    h.run("all", tags=["a", "b", "c"])
    h.work("2h")
    assert names(h) == ["a", "c"]
    assert h.eval("search for Task's Due") == ["2027-01-04T10:00:00.000Z", "2027-01-04T10:02:00.000Z"]


def test_a_custom_event_returns_and_ends_only_itself(moved):
    n = source("CurrentWorkflowItem", param_id="p1", param_name="n")

    def ends(value, **more):
        return action("TerminateWorkflow", return_values=numbered({"return_id": "r1", "return_value": value}), **more)

    size = event(
        "CustomEvent",
        "size",
        [ends("big", condition=n.greater_than(9)), ends(text(n)), new_task()],
        event_name="Size of",
        parameters=numbered({"param_id": "p1", "param_name": "n", "btype_id": "number"}),
        return_types=numbered({"return_id": "r1", "display": "size", "btype_id": "text"}),
    )
    use = action(
        "TriggerCustomEvent", "u", custom_event="id-size", arguments=numbered({"param_id": "p1", "arg_value": N})
    )
    h = moved(
        export(
            size,
            workflow(
                "ask",
                {"n": "number"},
                use,
                new_task(name_text=result("u") / "r1"),
                action("TerminateWorkflow"),
                new_task(),
            ),
        )
    )
    h.run("ask", n=10), h.run("ask", n=3)
    assert names(h) == ["big", "3"]


def test_steps_after_return_data_still_run(moved):
    count = ("number", search().count())
    h = moved(
        export(
            workflow(
                "ask",
                {"n": "number"},
                reply(N.greater_than(0), before=count),
                new_task(),
                action("TerminateWorkflow", condition=N.equals(2)),
                new_task(),
                reply(after=count),
            )
        )
    )
    assert (returned(h.run("ask", n=1))["before"], len(names(h))) == (0, 2)
    assert (returned(h.run("ask", n=2))["before"], len(names(h))) == (2, 3)
    assert returned(h.run("ask", n=0))["after"] == 5


def test_a_trigger_sees_before_and_now(moved):
    before, now = source("OldDataItem") / "rank_number", source("CurrentDataItem") / "rank_number"
    audit = event(
        "DatabaseTriggerEvent",
        "audit",
        [new_task(name_text=text(before, " to ", now))],
        data_trigger_type="custom.job",
        condition=before.less_than(now),
    )
    raise_ = action("ChangeThing", to_change=search().first_element(), changes=numbered(change("rank_number", 4)))
    h = moved(export(audit, workflow("make", {}, new_task(rank_number=1)), workflow("raise", {}, raise_)))
    h.run("make"), h.run("raise")
    assert names(h) == [None, "1 to 4"]


def test_nothing_is_public_and_no_type_is_served(moved):
    h = moved(
        export(
            workflow("open", {}, expose=True, auth_unecessary=True, trigger_option="get", return_200_if_not_run=True),
            workflow(
                "inside",
                {},
                reply(hour=("number", NOW.extract_from_date(component_to_extract="hour"))),
                tz_type="static",
                tz_static="Asia/Tokyo",
            ),
        )
    )
    [(name, endpoint)] = h.app.definition.endpoints.items()
    assert (name, endpoint.public, endpoint.methods, endpoint.not_run_status) == ("open", False, ("GET",), 200)
    assert (h.app.definition.api.types, returned(h.run("inside"))) == ((), {"hour": 18})
    assert "expose: public" in h.report.notes[0].text


def test_detected_data_becomes_a_webhook_without_its_sample(moved):
    sample = {"headers": {"x-event": "sample"}, "body": {"data": {"who": "Grace Sample", "lines": [{"qty": 1}]}}}
    request = given("_wf_request_data")
    make = new_task(
        name_text=text(request / "_wf_headers.x-event", given("_wf_body.data.who")),
        rank_number=(request / "_wf_body.data.lines" / "_wf_qty").sum(),
    )
    h = moved(
        export(
            workflow(
                "hook", {}, make, expose=True, parameter_def="auto", include_headers=True, raw_data=json.dumps(sample)
            )
        )
    )
    endpoint = h.app.definition.endpoints["hook"]
    assert (endpoint.body, endpoint.headers, "Grace" in h.text) == ("request", {"x_event": "x-event"}, False)
    h.run("hook", x_event="paid ", request={"data": {"who": "Ada", "lines": [{"qty": 2}, {"qty": 3}]}})
    assert (names(h), h.eval("search for Task's Rank")) == (["paid Ada"], [5])


def test_an_email_is_sent(moved):
    send = action(
        "SendEmail", to=text(given("to")), subject=text("Re: ", N), body=text("Hello\n\nBye"), sender_name=text("Shop")
    )
    h = moved(export(workflow("mail", {"to": "text", "n": "number"}, send)))
    h.edit("settings:\n", "settings:\n  email: {from: shop@example.com, server: outbox}\n")
    h.run("mail", to="ada@example.com", n=3)
    [letter] = [
        message_from_bytes(each.read_bytes(), policy=policy.default) for each in h.folder.glob(".treadle/outbox/*")
    ]
    assert (letter["To"], letter["Subject"], letter.get_content().split()) == (
        "ada@example.com",
        "Re: 3",
        ["Hello", "Bye"],
    )
    assert "settings.email.from" in h.report.notes[0].text


def test_api_connector_calls_send_and_read_what_bubble_would(moved):
    who = given("who")
    add = action(
        "apiconnector2-crm.add",
        "add",
        url_params_team=text(arbitrary("a b").format_text(formatting_type="url_encode")),
        body_params_name=text(who),
        body_params_note=text(who.format_json_encode()),
        body_params_n=text(N),
        body_params_on=text(N.equals(2).format_boolean(formatting_for_true="true", formatting_for_false="false")),
        body_params_more=text('{"a": [', N, "]}"),
    )
    people = source("GetDataFromAPI", provider="apiconnector2.crm.list", params_q=text(who)) / "_api_c2_people"
    steps = [
        add,
        new_task(
            name_text=result("add") / "_api_c2_data.id",
            due_date=result("add") / "_api_c2_data.made",
            tags_list_text=people / "_api_c2_name",
        ),
        new_task(condition=N.equals(0), tags_list_text=people / "_api_c2_name"),
        action("apiconnector2-crm.drop", "drop"),
        new_task(
            condition=result("drop") / "_api_c2_returned_an_error",
            name_text=text(result("drop") / "_api_c2_error.status_code", result("drop") / "_api_c2_body.id"),
        ),
        action("apiconnector2-crm.form", "form", params_a=text(N.equals(2))),
        new_task(name_text=result("form")),
    ]
    with WebServer() as web:
        web.script(
            (200, {"data": {"id": "c1", "made": 86400}, "unread": "?"}),
            (200, {"people": [{"name": "Bo"}]}),
            (404, {}),
            (200, b"thanks"),
        )
        whole = export(workflow("sync", {"who": "text", "n": "number"}, *steps), apiconnector2=crm(web.url))
        h = moved(whole, CRM_PRIVATE_KEY="Bearer key-one", CRM_ADD_PERSON_X_ACCOUNT="account-two")
        assert h.run("sync", who='A "B"', n=2).state == "done", h.runs()
    post, get, delete, form = web.requests
    assert (post.path, get.query, delete.method, form.body) == (
        "/v1/a%20b/people?source=treadle%20test",
        {"q": ['A "B"']},
        "DELETE",
        b"a=yes&b=2",
    )
    assert post.json == {
        "name": 'Dear A "B"',
        "note": 'A "B"',
        "n": 2,
        "on": True,
        "more": {"a": [2]},
        "fixed": ["12", 1.5, True, None],
    }
    assert (get.headers["Authorization"], post.headers["X-Account"]) == ("Bearer key-one", "account-two")
    assert names(h) == ["c1", "404", "thanks"]
    assert h.eval("search for Task:first item's Due") == "1970-01-02T00:00:00.000Z"
    assert h.eval("search for Task's Tags") == ["Bo"]
    assert (list(h.app.definition.services), set(h.report.variables)) == (
        ["CRM"],
        {"CRM_PRIVATE_KEY", "CRM_ADD_PERSON_X_ACCOUNT"},
    )
