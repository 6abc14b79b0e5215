"""Each kind of problem links to the field where it is mended, and marks that field."""

import re

import pytest
from support.editor import BLANK, PLAN, step
from support.mistakes import APPS, KEYS, STEPS
from support.written import with_steps

HOOK = "workflows: {w: {parameters: {n: text}, expose: public, steps: [], %s}}"
SIGNED = "signature: {header: X-A, secret: '${env A}'}"
# Each app, with the labels of the fields to which its problems lead.
FIELDS = [
    (with_steps("- schedule: other"), ["task"]),
    (with_steps("- use: other"), ["task"]),
    (with_steps("- {schedule: main, then: {schedule: other}}"), ["task"]),
    (with_steps("- {cancel_key: k, undo: {schedule: other}}"), ["task"]),
    ("workflows: {a: {parameters: {x: text, y: date}, steps: []}, b: {steps: [{schedule: a}]}}", ["x", "y"]),
    (with_steps("- {schedule: other, with: {taks: a}}"), ["Name of taks"]),
    (with_steps("- {create: Task, set: {nmae: a}}"), ["Name of nmae"]),
    (with_steps("- {create: Task, set: {name: a}, match: [rank]}"), ["rank"]),
    (with_steps("- change: task"), ["name"]),
    (with_steps("- let: n"), ["Name the result"]),
    (with_steps("- {stop: yes, onlywhen: yes}"), ["Name of onlywhen"]),
    (with_steps("- craete: Task"), ["Name of craete"]),
    (with_steps("- email: {subject: Hi}"), ["To"]),
    (with_steps("- wait: {}"), ["For a signal"]),
    (with_steps("- recur: other"), ["For", "Every"]),
    (with_steps("- http: {}"), ["URL"]),
    (with_steps("- http: {service: crm, json: {a: 1}}"), ["Method"]),
    (with_steps("- http: {service: crm, headers: {X Key: a}}"), ["Name of X Key"]),
    (with_steps("- http: {service: crm, timeout: 0s}"), ["Timeout"]),
    ("workflows: {a: {rate: 1/s, steps: []}, b: {steps: [{use: a}]}}", ["Workflow"]),
    ("workflows: {w: {parameters: {n: text}, cron: 0 9 * * *, steps: []}}", ["Default"]),
    ("workflows: {w: {parameters: {job: text}, steps: []}}", ["Name of job"]),
    ("workflows: {w: {parameters: {n: txet}, steps: []}}", ["Type of n"]),
    ("workflows: {w: {parameters: {n: text}, trigger: User, steps: []}}", ["Parameters"]),
    ("workflows: {'#w': {steps: []}}", ["Name of the workflow"]),
    (HOOK % "webhook: {key: {secret: '${env A}'}}", ["Parameter"]),
    (HOOK % "webhook: {signature: {header: X-A}}", ["Secret"]),
    (HOOK % f"method: [GET, POST], webhook: {{{SIGNED}}}", ["Parameter"]),
    ("services: {crm: {}}", ["URL"]),
    ("services: {crm: {url: 'https://a.example', oauth2: {token_url: a, client_id: b}}}", ["Client secret"]),
    ("types: {A: {slug: text}}", ["Name of slug"]),
    ("types: {A: {n: {type: list of text, unique: yes}}}", ["Unique of n"]),
    ("types: {A: {n: {type: P, index: yes}}}\nshapes: {P: {a: text}}", ["Type of n"]),
    ("types: {user: {}}", ["Name of the data type"]),
    ("options: {S: [A, A]}", ["Name of A"]),
    ("options: {S: []}", ["Name of a new option"]),
    ("options: {S: {A: {'#p': 1}}}", ["Name of #p"]),
    ("constants: {this: 1}", ["Name of this"]),
]


@pytest.fixture
def led_to(editing):
    """Yields the element that has the focus after a click on each problem of an app, with whether it is marked."""
    tab = editing(BLANK)

    def follow(text):
        tab.file.write_text(text)
        links = [each for each in tab.open("settings").elements if "data-problem" in each]
        assert links, text
        for link in links:
            tab.go(link["href"])
            [place] = [at for at, each in enumerate(tab.elements) if each.get("id") == tab.root["data-focus"]] or [0]
            row = next((each for each in tab.elements[place::-1] if each.get("id", "").endswith("-row")), {})
            groups = [each["id"][:-3] for each in tab.elements if "wrong" in each.get("class", "").split()]
            is_in_a_marked_group = any(row.get("id", "").startswith(group) for group in groups)
            yield tab.elements[place], tab.elements[place].get("aria-invalid") == "true" or is_in_a_marked_group

    return follow


def test_a_problem_leads_to_the_field_where_it_is_mended(led_to):
    found = [(text, [each.get("aria-label") for each, is_marked in led_to(text) if is_marked]) for text, _ in FIELDS]
    assert [
        (text[-90:], labels) for (text, labels), wanted in zip(found, FIELDS, strict=True) if labels != wanted[1]
    ] == []


def test_every_kind_of_problem_marks_the_field_that_it_leads_to(led_to):
    apps = [with_steps(steps) for steps, _, _ in STEPS] + [with_steps("- stop: yes", keys) for keys, _ in KEYS]
    apps += [text for text, _ in APPS]
    unmarked = [(text[-70:], each.get("id")) for text in apps for each, is_marked in led_to(text) if not is_marked]
    assert unmarked == [("workflows: {w: {}}", "gap-0")]  # where its first step is added


def test_problems_are_listed_in_the_order_of_the_steps(editing):
    tab = editing(BLANK)
    tab.file.write_text("workflows: {w: {steps: [{wait: {}}, {cancel: ''}, {signal: ''}]}}")
    assert re.findall(r"w, step (\d)", tab.open("settings").text) == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("options: {S: {A: {p: 1}, B: {p: '1,200'}}}", "choose “as text” beside each value"),
        ("constants: {c: [1, a]}", "choose “as text” beside each item"),
        ("constants: {c: 12345678901234567890123}", "Choose “as text” beside it"),
        ("workflows: {w: {parameters: {u: User}, steps: [{fail: u's email}]}}", "write ${u's email}."),
    ],
)
def test_nobody_is_told_to_type_quotes_that_would_become_text(editing, text, advice):
    tab = editing(BLANK)
    tab.file.write_text(text)
    assert advice in tab.open("workflows").text and "quote" not in tab.text


def test_a_step_that_cancels_by_a_blank_key_is_pointed_out(editing):
    tab = editing()
    tab.open(*PLAN).do("insert", step(2), "cancel_key")
    assert "it cancels nothing" in tab.text
    tab.set(step(2, "cancel_key"), "reminder")
    assert "it cancels nothing" not in tab.text
