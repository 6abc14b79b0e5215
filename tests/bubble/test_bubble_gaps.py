"""What cannot be translated fails with its reason; secrets stay out; a damaged export never gives a traceback."""

import json
import random
import re

import pytest
from support.command import Command
from support.exports import (
    NOW,
    THIS,
    action,
    advanced,
    change,
    crm,
    event,
    export,
    field,
    given,
    new_task,
    numbered,
    option,
    parameters,
    reply,
    result,
    schedule,
    search,
    source,
    text,
    where,
    workflow,
)

from treadle.bubble import convert
from treadle.bubble.gaps import remaining_gaps
from treadle.bubble.secrets import Secrets
from treadle.definition import load
from treadle.errors import TreadleError

N = given("n")
KEY = "Zq8" + "xT4vB7" * 4
GAPS = [
    (action("1488796042609x768734193128308700-AAg"), "plugin 1488796042609x768734193128308700"),
    *((action(kind), "Bubble's login") for kind in ("SendPasswordResetEmail", "LogIn")),
    (action("DeleteUploadedFile", url_to_delete=text("//x")), "Bubble's storage"),
    (action("Teleport"), "The action `Teleport`"),
    (action("DeleteThing", to_delete=search().first_element(), softly=True), "setting `softly`"),
    (action("APIReturnData", return_plain_text="custom_content", text=text("hi")), "content type"),
    (action("apiconnector2-crm.gone"), "does not describe"),
    (action("SendEmail", to=text("a@example.com"), body=text("[youtube]a[/youtube]")), "formatting codes"),
    (action("SendEmail", to=text("nobody")), "does not pass `check`: `nobody` is not an email address"),
    ({**new_task(), "disabled": True}, "setting `disabled`"),
    (action("NewThing", thing_type="custom.job", initial_values=numbered({"key": "name_text", "to": 1})), "`to`"),
    (new_task(rank_number=search(where("rank_number", "equals", 1) | {"negated": True}).count()), "`negated`"),
    (new_task(rank_number=(search() / "rank_number").max(3)), "has an argument"),
    (new_task(name_text=search() / "name_text"), "a list of text where text is needed"),
    (schedule("elsewhere"), "not among the backend workflows"),
    (new_task(name_text=source("GetElement", element_id="e")), "a page"),
    (new_task(name_text=source("ElementParent")), "a page"),
    (new_task(name_text=source("Oracle")), "The source `Oracle`"),
    (new_task(lost_text="x"), "no field `lost_text`"),
    (new_task(name_text=search().first_element() / "old_text"), "which is deleted"),
    (new_task(state_option=option("gone")), "an option that State does not have"),
    (new_task(rank_number=N.cubed()), "`cubed` on a number"),
    (new_task(rank_number=NOW), "a date where a number is needed"),
    (new_task(name_text=(search().first_element() / "photo_image").to_base64()), "contents of a file"),
    (new_task(tags_list_text=text("a").extract_regex(regex="(")), "does not pass `check`"),
    (new_task(name_text=text("key ", KEY)), "looks like a secret"),
]


def test_a_gap_fails_under_its_own_condition_and_is_reported(moved):
    steps = [
        {**step, "properties": {**step["properties"], "condition": N.equals(n)}} for n, (step, _) in enumerate(GAPS, 1)
    ]
    h = moved(
        export(workflow("mixed", {"n": "number"}, *steps, new_task()), apiconnector2=crm("https://example.com")),
        gaps=len(GAPS),
    )
    for number, (gap, (_, reason)) in enumerate(zip(h.report.gaps, GAPS, strict=True), 1):
        assert (gap.place, gap.step, reason in gap.text) == ("mixed", number, True), gap
        [run] = h.runs("failed", h.run("mixed", n=number).job)
        assert f"Bubble's step {number} was not translated. {gap.text}" in run.error
    assert (h.run("mixed", n=0).state, h.eval("search for Task:count")) == ("done", 1)
    assert f"Translated 1 of {len(GAPS) + 1} steps (3%)" in h.text


def test_a_condition_or_a_start_that_is_a_gap_always_fails(moved):
    page, refused = source("GetElement").is_empty(), search(advanced(N.equals(1))).is_empty()
    events = [
        workflow("step", {}, new_task(condition=page)),
        workflow("refused step", {"n": "number"}, new_task(condition=refused)),
        workflow("unfinished", {}, new_task(condition=source("Empty").is_true())),
        {**workflow("switched off", {}, new_task()), "disabled": True},
        workflow("start", {}, new_task(), condition=page),
        workflow("refused start", {"n": "number"}, new_task(), condition=refused),
        workflow("zone", {}, new_task(), tz_type="static", tz_static="Mars/Olympus"),
        event("RecurringEvent", "recurring", [new_task()], event_name="recurring"),
        event("CustomEvent", "circle", [action("TriggerCustomEvent", custom_event="id-circle")], event_name="circle"),
    ]
    h = moved(export(*events), gaps=len(events))
    assert {h.run(gap.place).state for gap in h.report.gaps} == {"failed"}
    assert (h.eval("search for Task:count"), h.report.whole_workflows) == (0, 0)


def test_what_a_caller_must_know_is_not_written(moved):
    password = given("password")
    checks = [
        text("sesame").equals(password),
        password.trimmed().equals(text("sesame")),
        password.equals(24681357),
        given("key").equals(text("sesame")),
    ]
    steps = [new_task(condition=check, rank_number=n) for n, check in enumerate(checks)]
    door = workflow("door", {"password": "text", "key": "text"}, *steps[:2], steps[3], steps[2], expose=True)
    h = moved(export(door), gaps=1, DOOR_PASSWORD="sesame")
    assert ("sesame" in h.text, "24681357" in h.text) == (False, False)


def test_a_condition_reads_its_secret_from_a_variable(moved):
    code = given("code")
    steps = [
        reply(code.equals(KEY), said=("text", text("old"))),
        new_task(condition=text(KEY).equals(code), name_text="old"),
        new_task(condition=code.not_equals(KEY), name_text="new"),
    ]
    door = workflow(
        "door", {"code": "text"}, *steps, expose=True, condition=code.equals(KEY).or_(code.equals("sesame"))
    )
    h = moved(export(door), DOOR_CODE="one", DOOR_CODE_2="two")
    assert (KEY in h.text, "sesame" in h.text, len(h.report.variables)) == (False, False, 2)
    assert [h.run("door", code=each).state for each in ("one", "two", "three", None)] == ["done"] * 4
    assert h.eval("search for Task's Name") == ["old", "new"]


def test_steps_that_read_a_gap_are_translated_and_work_once_it_is_filled_in(moved):
    read, wanted = result("p"), N.equals(1)
    rename = numbered(change("name_text", text(read / "_p_title", "!")), change("rank_number", text(read / "_p_size")))
    steps = [
        action("1488796042609x768734193128308700-AAg", "p", condition=wanted),
        new_task("t", wanted, name_text=source("GetElement")),
        action("ChangeThing", to_change=result("t"), changes=rename),
        new_task(
            condition=(read / "_p_ok").is_false(),
            name_text=text((read / "_p_parts").count(), read / "_p_title"),
            due_date=(read / "_p_when").plus_days(1),
            owner_user=result("t") / "owner_user",
            state_option=read / "_p_state",
        ),
    ]
    h = moved(export(workflow("w", {"n": "number"}, *steps)), gaps=2)
    assert (h.run("w", n=0).state, h.run("w", n=1).state) == ("done", "failed")
    assert (h.eval("search for Task's Name"), h.report.translated_steps) == (["0"], 2)
    assert "Translated 2 of 4 steps (50%), 2 of them waiting for the result of a gap." in h.text
    file = h.folder / "workflows/w.yaml"
    before, comment, after = file.read_text().partition("Result of step 1's title\n      - let: ")
    file.write_text(before + comment + after.replace('""', '" parts"', 1))
    h.edit("settings:", "settings: ")
    h.run("w", n=0)
    assert h.eval("search for Task's Name") == ["0", "0 parts"]


def test_nothing_runs_on_an_empty_stand_in_once_its_gap_is_rewritten(moved):
    plugin = action("1488796042609x768734193128308700-AAg", "p", condition=search().count().equals(0))
    h = moved(export(workflow("w", {}, plugin, new_task(name_text=text("Got ", result("p") / "_p_out")))), gaps=1)
    file = h.folder / "workflows/w.yaml"

    def rewrite(old, new):
        file.write_text(re.sub(old, new, file.read_text()))
        h.edit("settings:", "settings: ")
        return len(list(remaining_gaps(h.app.definition))), h.run("w").state, h.eval("search for Task's Name")

    assert len(list(remaining_gaps(h.app.definition))) == 1
    assert rewrite("fail: .*plugin.*", "create: Task") == (1, "failed", [])
    rewrite("let: .*", """let: '"it"'""")
    assert rewrite("- fail: .*\n.*only_when.*", "") == (0, "done", [None, "Got it"])


def test_a_filter_reads_the_outer_item(moved):
    constraints = numbered(
        where("name_text", "equals", THIS / "name_text"), advanced((THIS / "rank_number").less_than(4))
    )
    alike = search(sort_field="rank_number", descending=True).limit_to(4).filtered(constraints=constraints)
    steps = [new_task(name_text=name, rank_number=n) for n, name in enumerate("aabaa")]
    ranks = text((alike / "rank_number").format_as_text(content=text(THIS), delimiter=" ")).split_by(separator=",")
    steps.append(action("ChangeListOfThings", to_change=search(), changes=numbered(change("tags_list_text", ranks))))
    h = moved(export(workflow("w", {}, *steps)))
    assert (h.run("w").state, h.eval("search for Task's Tags")) == ("done", ["3 1", "3 1", "2", "3 1", "3 1"])


@pytest.mark.parametrize(
    ("written", "secret"),
    [
        ("Bearer {}", "plain-words-only"),
        ("use {} here", "sk_" + "live_" + "abcdefghij"),
        ("https://ada:{}@example.com/", "hunter"),
        ("https://example.com/?api_key={}&x=1", "abc"),
        ('{{"client_secret": "{}"}}', "open sesame"),
        ("https://example.com/?app_key={}", "abc"),
        ('{{"key": "{}"}}', "hunter22"),
        ("Password: {}", "hunter22"),
        ("{}", "0123456789abcdef0123456789abcdef"),
        ("{}", "123e4567-e89b-12d3-a456-426614174000"),
        ("https://hooks.example.com/T1/{}", "aBcDeFgHiJkLmNoPqRsTuVwX"),
        ("a {} b", "swordfish"),
    ],
)
def test_secrets_are_found(written, secret):
    secrets = Secrets({"settings": {"secure": {"any": [{"key": "Authorization", "value": "Token swordfish"}]}}})
    assert [piece for is_secret, piece in secrets.split(written.format(secret)) if is_secret] == [secret]


@pytest.mark.parametrize(
    "plain",
    [
        "1671702337369x488321592367327900",
        "create_stripe_checkout_session_v2",
        "Basic information",
        "getCustomerOrderHistory",
        "application/x-www-form-urlencoded",
        "gpt-4o-mini-2024-07-18",
    ],
)
def test_ordinary_text_is_no_secret(plain):
    assert not Secrets({}).are_in(plain)


def rich():
    """An export with some of everything, and with secrets wherever one can be."""
    apis = crm("https://example.com")
    apis["crm"]["shared_headers"] = parameters(["X-Private"], **{"X-Private": "swordfish2", "X-Api-Key": "marlin"})
    apis["crm"]["calls"]["list"]["url"] += f"/{KEY}?token=herring"
    rest = given("tags").minus_element(given("tags").first_element())
    steps = [
        action(
            "apiconnector2-crm.add", "add", body_params_name=text("Hi ", N, KEY), body_params_more=text("[", N, "]")
        ),
        action("apiconnector2-crm.list", params_q=text("swordfish")),
        action("apiconnector2-crm.drop", "drop"),
        new_task(
            "t",
            result("drop") / "_api_c2_returned_an_error",
            name_text=result("add") / "_api_c2_data.id",
            state_option=option("open") / "next",
        ),
        reply(n=("text", N.divide(N).format_number(decimal_place=1))),
        action(
            "ChangeThing",
            to_change=result("t"),
            changes=numbered(
                change(
                    "parts_list_custom_job", search(where("rank_number", "gte", N), sort_field="due_date"), "add_list"
                )
            ),
        ),
        action("SendEmail", to=text("a@example.com"), body=text("Your key: ", KEY)),
        action("TriggerCustomEvent", "u", custom_event="id-c", arguments=numbered({"param_id": "p", "arg_value": N})),
        schedule("w", condition=(result("u") / "r").less_than(3), date=NOW.plus_seconds(1), tags=rest),
        new_task(name_text="swordfish"),
        new_task(condition=given("password").equals("letmein")),
        action(KEY, "gap", AAa=text("swordfish"), password="letmein"),
        new_task(name_text=(result("gap") / "_p_list").first_element()),
    ]
    ends = action("TerminateWorkflow", return_values=numbered({"return_id": "r", "return_value": 1}))
    request = given("_wf_request_data")
    whole = export(
        workflow("w", {"n": "number", "tags": "list.text", "password": "text"}, *steps, expose=True),
        workflow(
            KEY,
            {},
            new_task(name_text=request / "_wf_body.a"),
            parameter_def="auto",
            raw_data='{"a": "sardine"}',
            expose=True,
        ),
        workflow("door", {"code": "text"}, condition=given("code").equals("opensesame"), expose=True),
        event(
            "CustomEvent",
            "c",
            [ends],
            event_name="c",
            parameters=numbered({"param_id": "p", "param_name": "p", "btype_id": "number"}),
            return_types=numbered({"return_id": "r", "display": "r", "btype_id": "number"}),
        ),
        event(
            "DatabaseTriggerEvent",
            "t",
            [new_task(name_text=source("OldDataItem") / "name_text")],
            data_trigger_type="custom.job",
        ),
        apiconnector2=apis,
        secure={"apiconnector2": {"crm": {"private_key": "Bearer swordfish"}}},
    )
    starts = json.loads(json.dumps(numbered(schedule("w", password=text("letmein"), n=text(KEY)))))
    whole["pages"] = {"p": {"name": "index", "workflows": {"w": {"type": "PageLoaded", "actions": starts}}}}
    whole["user_types"]["job"]["fields"]["key"] = field("API token", "text", default_val="mackerel")
    whole["option_sets"]["state"]["values"]["bA"]["code"] = KEY
    return whole


SECRETS = (KEY, "swordfish", "marlin", "herring", "letmein", "sardine", "mackerel", "opensesame")


def test_secrets_become_variables_or_gaps_and_are_never_written(moved):
    h = moved(rich(), gaps=3)
    everything = (h.text + json.dumps(h.report.as_json())).lower()
    assert [secret for secret in SECRETS if secret.lower() in everything] == []
    assert set(h.report.variables) == h.app.definition.env_names
    assert len(h.report.variables) == 9
    assert (h.folder / ".gitignore").read_text() == ".env\n"


def test_a_gaps_comment_hides_a_value_whose_place_has_a_secret_name(moved):
    apis = crm("https://example.com")
    apis["crm"]["auth"] = "oauth2_user"
    apis["crm"]["calls"]["add"] |= {
        "url": "https://example.com/?token=[a]",
        "url_params": parameters(a="herring"),
        "body": '{"client_secret": "<b>", "city": "<c>"}',
        "body_params": parameters(b="marlin", c="Rome"),
    }
    step = action("apiconnector2-crm.add", body_params_b=text("sardine"), body_params_c=text("Oslo"))
    h = moved(export(workflow("w", {}, step), apiconnector2=apis), gaps=1)
    assert [word for word in (*SECRETS, "Rome", "Oslo") if word in h.text] == ["Rome", "Oslo"]


def places(node):
    for key, child in node.items() if isinstance(node, dict) else ():
        yield node, key
        yield from places(child)


@pytest.mark.parametrize("seed", range(5))
def test_a_damaged_export_gives_an_app_that_passes_check_or_a_clear_error(tmp_path, seed):
    chance = random.Random(seed)
    junk = [
        None,
        True,
        0,
        -1,
        1e999,
        10**400,
        "",
        " ",
        "x",
        "list.list.text",
        "user",
        "${",
        "a: #b\n`\0\ud800",
        "é" * 300,
        [],
        [1],
        {},
        {"type": "Empty"},
        {"0": 5},
    ]
    for attempt in range(4):
        whole = rich()
        spots = list(places(whole))
        for node, key in chance.sample(spots, chance.choice((2, 8, 30))):
            other, other_key = chance.choice(spots)
            value = json.loads(json.dumps(other.get(other_key))) if chance.random() < 0.3 else chance.choice(junk)
            node.pop(key, None)
            if chance.random() < 0.85:
                node[key if chance.random() < 0.9 else str(chance.choice(junk))] = json.loads(json.dumps(value))
        (tmp_path / "app.bubble").write_text(json.dumps(whole))
        folder = tmp_path / str(attempt)
        try:
            report = convert(tmp_path / "app.bubble", folder)
        except TreadleError as error:
            assert "the export is damaged" in str(error)
            assert not folder.exists()
            continue
        assert len(load(folder, {}).workflows) == report.workflows
        assert report.steps - report.translated_steps == sum(gap.step is not None for gap in report.gaps)
        assert not any(KEY in path.read_text() for path in folder.rglob("*.*"))


@pytest.fixture
def treadle(tmp_path, capsys):
    return Command(tmp_path, capsys)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "line 1, column 1: This is not JSON"),
        (b'{"api": {"secret": "swordfish', "cut short"),
        (b"PK\x03\x04\xff\xfe\xfd", "not JSON in UTF-8"),
        (b"[" * 100_000, "nested too deeply"),
        (b'{"name": "a package"}', "it is no export"),
        (b'{"api": 5}', "`api` is not a JSON object"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_export_is_refused(treadle, content, cause):
    (treadle.folder / "app.bubble").write_bytes(content)
    said = treadle.refusal("from-bubble", treadle.folder / "app.bubble")
    assert (cause in said, "swordfish" in said, len(list(treadle.folder.iterdir()))) == (True, False, 1)


def test_the_commands_bring_an_app_and_its_data_and_overwrite_nothing(treadle):
    file = treadle.write(json.dumps(export(workflow("w", {}, new_task(), action("LogIn")))), "app.bubble")
    said = treadle("from-bubble", file).out
    assert "Translated 1 of 2 steps (50%)" in said
    assert "w, step 2: `LogIn`" in said
    treadle("check")
    treadle.write("# mine", "from-bubble.md")
    assert "is there already, so nothing was written" in treadle.refusal("from-bubble", file)
    assert (treadle.folder / "from-bubble.md").read_text() == "# mine"
    assert treadle.json("from-bubble", file, treadle.folder / "again")["gaps"][0]["step"] == 2

    (data := treadle.folder / "data").mkdir()
    treadle.write(
        '"Name","Done?","State","Owner","Parts","unique id"\n"Plan","yes","Open","ada@example.com","t2","t1"\n',
        "data/export_All-Tasks_2025-08-07_15-22-01.csv",
    )
    treadle.write(
        '"email","Last Task","unique id"\n"ada@example.com","t1","u1"\n',
        "data/export_All-Users_2025-08-07_15-22-09.csv",
    )
    assert "No Task has `t2`" in treadle.refusal("import", data)
    assert "Leave out --type" in treadle.refusal("import", data, "--type", "Task")
    said = treadle("import", data, "--clear-missing-references")
    assert ("`t2` is not a Task" in said.err, "1 created, 0 changed, 1 reference left out" in said.out) == (True, True)
    assert treadle.json("eval", "search for User's Last Task's Owner's email") == ["ada@example.com"]
    assert [each["type"] for each in treadle.json("import", data, "--clear-missing-references")["files"]] == [
        "Task",
        "User",
    ]
