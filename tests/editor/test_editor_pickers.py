"""The menus for schedules, lengths of time, rates and sizes, and the keys that a form offers."""

import json
import re
from datetime import UTC, date, datetime
from itertools import product

import pytest
from cronsim import CronSim
from support.drafts import files_of
from support.editor import APP, PLAN, step

from treadle.definition.read import scalars
from treadle.definition.read.cron import cron_warnings, read_cron
from treadle.editing.checking.checker import Checker
from treadle.editing.checking.outlook import next_ticks
from treadle.editing.drafts.draft import Draft
from treadle.web.editor import words
from treadle.web.editor.pickers import PICKERS

TICK = ("workflows", "tick")
TICKING = APP + "  tick:\n    steps: []\n"


def saved(tab, path):
    return Draft(tab.file.parent).state().files.get(path)


def choose(tab, path, **changed):
    """Changes some parts of a picker, and sends all that it shows. None clears a tick."""
    parts = [each for each in tab.open(*path).elements if each.get("data-path") == tab.field(*path)["data-path"]]
    shown = {
        each["name"]: each["value"]
        for each in parts
        if "name" in each and (each.get("type") != "checkbox" or "checked" in each)
    }
    assert changed.keys() <= {each.get("name") for each in parts}
    tab.do("set", path, **{name: value for name, value in (shown | changed).items() if value is not None})
    return saved(tab, path)


def offered(tab, within):
    """Returns the keys for which a form has a button, and those in its menu."""
    links = [each for each in tab.elements if re.match(rf"{within}(-\w+)?-offer-", each.get("id", ""))]
    return [
        [each["id"].partition("-offer-")[2] for each in links if ("class" in each) == wanted]
        for wanted in (True, False)
    ]


def has_field(tab, *path):
    return any(json.loads(each.get("data-path", "[]"))[: len(path)] == list(path) for each in tab.elements)


def test_a_schedule_is_chosen_from_menus(editing):
    tab, cron = editing(TICKING), (*TICK, "cron")
    assert choose(tab, cron, repeats="minutes") == "*/15 * * * *"
    assert choose(tab, cron, minutes="1") == "* * * * *"
    assert choose(tab, cron, repeats="hours") == "0 * * * *"
    assert choose(tab, cron, hours="6", minute="30") == "30 */6 * * *"
    assert choose(tab, cron, repeats="day") == "30 9 * * *"
    assert choose(tab, cron, repeats="week", hour="17") == "30 17 * * MON"
    assert choose(tab, cron, MON=None) == "30 17 * * MON" and "needs a day" in tab.refusal
    assert choose(tab, cron, TUE="on", WED="on", THU="on", FRI="on", SUN="on") == "30 17 * * MON-FRI,SUN"
    assert choose(tab, cron, repeats="month") == "30 17 1 * *"
    assert choose(tab, cron, day="#1") == "30 17 * * MON#1" and "on the first Monday of the month" in tab.text
    assert choose(tab, cron, day="#L", weekday="SUN") == "30 17 * * 7L" and "on the last Sunday" in tab.text
    assert choose(tab, cron, repeats="year", day="#4") == "30 17 * 1 SUN#4"
    assert choose(tab, cron, repeats="month", day="L") == "30 17 L * *"
    assert choose(tab, cron, repeats="year", day="31") == "30 17 31 1 *"
    assert choose(tab, cron, month="4") == "30 17 L 4 *"  # which has no day 31
    assert choose(tab, cron, repeats="month") == "30 17 L * *"
    tab.do("set", (*TICK, "timezone"), "Asia/Tokyo")
    assert "At 17:30 on the last day of every month. Next, in Asia/Tokyo:" in tab.text
    tab.make_live()


def test_every_choice_is_an_even_schedule_that_the_menus_show_again():
    picker, blank = PICKERS["cron"], dict.fromkeys(PICKERS["cron"].names, "")
    for repeats, _ in picker.parts({})[0].choices[1:]:
        start = picker.read(picker.write(blank | {"repeats": repeats}, {}))
        for part in picker.parts(start)[1:]:
            for value, _ in part.choices:
                line = picker.write(blank | start | {"MON": "on", part.name: value}, {})
                weekday = {"weekday": "MON"} if value.startswith("#") else {}
                assert picker.read(line) == start | {part.name: value} | weekday
                assert read_cron(line) == line and not list(cron_warnings(line))


def test_a_counted_day_of_the_week_ticks_on_that_day():
    picker, blank = PICKERS["cron"], dict.fromkeys(PICKERS["cron"].names, "")
    for week, weekday in product("1234L", range(7)):
        days = [day for day in (date(2027, 3, number) for number in range(1, 32)) if day.weekday() == weekday]
        day = days[-1 if week == "L" else int(week) - 1]
        chosen = {"repeats": "month", "day": f"#{week}", "weekday": f"{day:%a}".upper(), "hour": "9", "minute": "0"}
        line = picker.write(blank | chosen, {})
        assert picker.read(line) == chosen and next(CronSim(line, datetime(2027, 3, 1, tzinfo=UTC))).date() == day
    assert [picker.read(f"0 9 * * {each}")["weekday"] for each in ("0L", "sunday#2", "7#1")] == ["SUN"] * 3


@pytest.mark.parametrize(
    ("line", "days"), [("0 9 * * 1-5", "MON,TUE,WED,THU,FRI"), ("00 09 * * Saturday, 7", "SAT,SUN")]
)
def test_a_line_in_another_spelling_is_shown_and_kept(editing, line, days):
    assert PICKERS["cron"].read(line) == {"repeats": "week", "minute": "0", "hour": "9", "days": days}
    assert choose(editing(f"{TICKING}    cron: {line}\n"), (*TICK, "cron")) == line


@pytest.mark.parametrize(
    "line",
    [
        *("0 9 1 1,7 *", "0 9 * 1 *", "*/7 * * * *", "0 0 9 * * *", "0 9 1 * MON", "x"),
        *("0 9 * * MON#5", "0 9 * * 1#1,5L", "0 9 1 * MON#1", "0 * * * MON#1", "0 0 * * * 5L"),
    ],
)
def test_the_menus_never_stand_for_a_line_that_means_something_else(line):
    assert PICKERS["cron"].read(line) is None


def test_cron_can_still_be_typed(editing):
    tab, cron = editing(TICKING), (*TICK, "cron")
    tab.go(next(each["href"] for each in tab.open(*cron).page.links if each["text"] == "Type cron"))
    tab.do("set", cron, "0 9 * * MON#5")
    assert tab.open(*cron).field(*cron)["value"] == "0 9 * * MON#5" and "fifth Monday" in tab.text
    assert "Start again with menus" in tab.text


def test_the_next_times_follow_the_zones_clock():
    checked = Checker().check(files_of("workflows: {w: {cron: 30 2 * * *, timezone: Europe/Berlin, steps: []}}"))
    assert words.coming(next_ticks(checked, "w", datetime(2027, 3, 27, tzinfo=UTC))).replace("\xa0", " ") == (
        "Next, in Europe/Berlin: Sat 27 Mar 2027 at 02:30 · Sun 28 Mar 2027 at 03:00 · Mon 29 Mar 2027 at 02:30"
    )


def test_a_number_and_a_unit_give_what_the_app_reads():
    readers = {"duration": scalars.duration, "rate": scalars.gap, "size": scalars.size}
    for (notation, read), amount in product(readers.items(), ("1", "20")):
        picker, units = PICKERS[notation], PICKERS[notation].parts({})[1].choices
        texts = {unit: picker.write({"amount": amount, "unit": unit}, {}) for unit, _ in units}
        assert len(set(map(read, texts.values()))) == len(units)
        assert all(picker.read(text) == {"amount": amount, "unit": unit} for unit, text in texts.items())
    assert PICKERS["duration"].read("1M") is None  # which may be a month


@pytest.mark.parametrize(("typed", "text"), [(".5", "0.5h"), ("1,5", "1,5h"), (" 1h30m ", "1h30m"), ("", "")])
def test_a_number_keeps_its_unit_however_it_is_typed(typed, text):
    assert PICKERS["duration"].write({"amount": typed, "unit": "h"}, {}) == text


def test_a_delay_takes_a_number_and_a_unit_or_dynamic_data(editing):
    tab, after = editing(APP + "  go: {steps: [{schedule: go}]}\n"), step(0, "after", workflow="go")
    assert choose(tab, after, amount="1", unit="h") == "1h" and "Schedule go after 1 hour" in tab.text
    assert choose(tab, after, amount="") is None
    assert choose(tab, after, amount="${2 + 3}") == "${2 + 3}"
    assert tab.field(*after)["tag"] == "textarea"


@pytest.mark.parametrize("type_", ["date", "interval"])
def test_the_example_in_an_empty_field_can_be_typed(editing, type_):
    tab = editing(
        APP.replace("note: text", f"note: {type_}").replace(
            "rank: {type: number, d", f"at: {type_}\n      rank: {{type: number, d"
        )
    )
    for path in step(0, "set", "note"), ("types", "Task", "note", "default"), (*PLAN, "parameters", "at", "default"):
        tab.set(path, tab.open(*path).field(*path)["placeholder"].removeprefix("such as "))
    tab.make_live()


def test_a_form_has_a_few_buttons_and_a_menu_that_explains_the_rest(editing):
    tab = editing()
    tab.open(*PLAN).do("insert", step(2), "http")
    assert "json" not in offered(tab, "s2")[0]
    tab.do("set", step(2, "http", "method"), "POST")
    buttons, menu = offered(tab, "s2")
    assert buttons == ["headers", "json", "returns", "as"] and {"query", "timeout", "undo"} <= set(menu)
    assert "Timeout How long the call may take." in tab.text
    assert offered(tab, "limits")[0] == ["max_loops", "retry", "rate"]


@pytest.mark.parametrize(
    ("workflow", "place", "absent"),
    [
        ("{trigger: Task, steps: []}", ("start",), {"parameters", "cron", "expose"}),
        ("{parameters: {a: text}, steps: []}", ("start",), {"trigger", "overlap", "webhook"}),
        ("{cron: '@daily', steps: []}", ("start",), {"trigger"}),
        ("{expose: token, steps: [{reply: {}}]}", ("start",), {"trigger", "respond"}),
        ("{steps: [{schedule: w, after: 5s, key: k}]}", ("steps", 0), {"at", "for_each", "batch"}),
        ("{parameters: {t: Task}, steps: [{change: t, set: {name: a}}]}", ("steps", 0), {"add", "remove"}),
        ("{steps: [{wait: {after: 5s}}]}", ("steps", 0), {"signal", "at", "as"}),
        ("{steps: [{email: {to: a@example.com}}]}", ("steps", 0), {"as", "max_files"}),
        ("{steps: [{http: {method: PUT, form: {a: 1}}}]}", ("steps", 0), {"json", "body", "multipart", "service"}),
        ("{steps: [{http: {method: GET}}]}", ("steps", 0), {"json", "form", "body", "multipart"}),
    ],
)
def test_what_cannot_apply_is_not_offered(editing, workflow, place, absent):
    tab = editing()
    tab.file.write_text(f"{APP}  w: {workflow}\n")
    ids = [each.get("id", "") for each in tab.open("workflows", "w", *place).elements]
    shown = {part for each in ids if each.startswith(("start-", "s0-")) for part in each.split("-")}
    assert "only_when" in shown and not absent & shown
    assert "in Python" not in tab.text


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("webhook: {}", {"body", "headers", "signature", "key"}),
        ("method: GET, webhook: {}", {"headers", "key"}),
        ("webhook: {key: {header: K, secret: '${env K}'}}", {"body", "headers"}),
        ("webhook: {signature: {header: K, secret: '${env K}'}}", {"body", "headers"}),
        ("method: [GET, POST], webhook: {key: {header: K, secret: '${env K}'}}", {"body", "headers", "signature"}),
    ],
)
def test_a_webhook_is_offered_what_its_methods_allow(editing, keys, expected):
    tab = editing()
    tab.file.write_text(f"{APP}  w: {{expose: public, parameters: {{a: text}}, {keys}, steps: []}}\n")
    buttons, menu = offered(tab.open("workflows", "w", "start"), "start-webhook")
    assert {*buttons, *menu} & {"body", "headers", "signature", "key"} == expected


def test_only_a_workflow_that_takes_one_thing_can_be_repeated(editing):
    tab = editing()
    tab.open(*PLAN).do("insert", step(2), "recur")
    assert tab.field(*step(2, "recur"))["choices"] == ["", "finish"]


def test_only_a_python_call_is_offered_safe_to_repeat(editing, tmp_path):
    functions = "@app.call\ndef fetch() -> None: ...\n@app.transaction\ndef grant(run: Run) -> None: ...\n"
    (tmp_path / "app.py").write_text(f"from treadle import App, Run\napp = App()\n{functions}")
    tab = editing(f"{APP}  w: {{steps: [{{python: fetch}}, {{python: grant}}]}}\n")
    assert ["Safe to repeat" in tab.open(*step(index, workflow="w")).text for index in (0, 1)] == [True, False]


def test_a_constant_can_become_a_list_but_not_a_map(editing):
    text = editing(f"{APP}constants: {{most: 3}}\n").open("constants").text
    assert "Make it a list" in text and "Make it keys" not in text


def test_a_list_field_has_no_boxes_for_index_and_unique(editing):
    tab = editing(APP.replace("note: text", "note: list of text")).open("types", "Task")
    assert [has_field(tab, "types", "Task", name, "unique") for name in ("name", "note")] == [True, False]
