"""Versions and the stored form of an app."""

import json

import pytest
from support.written import value_of

from treadle.definition import InvalidApp, compile_version, from_source

APP = """
    types:
      Task: {name: text}
    constants: {step: 1}
    workflows:
      main:
        parameters: {b: number, a: text}
        steps:
          - create: Task
            set: {name: first}
          - use: helper
          - return: {text: "1", number: 1, step: "${step}"}
      helper:
        steps:
          - schedule: later
            with: {n: 1}
      later:
        parameters: {n: number}
        steps:
          - fail: not yet
      apart:
        steps:
          - stop: yes
"""


def stored(source):
    """Through a store that keeps no order of keys."""
    return json.loads(json.dumps(source, sort_keys=True))


def test_the_stored_form_does_not_drift(app):
    main = app(APP).workflows["main"]
    assert main.source == {
        "name": "main",
        "workflows": {
            "main": {
                "parameters": {"$map": [["b", "number"], ["a", "text"]]},
                "steps": [
                    {"create": "Task", "set": {"$map": [["name", "first"]]}},
                    {"use": "helper"},
                    {"return": {"$map": [["text", {"$text": "1"}], ["number", "1"], ["step", "${step}"]]}},
                ],
            },
            "helper": {"steps": [{"schedule": "later", "with": {"$map": [["n", "1"]]}}]},
        },
        "parameters": {"later": {"$map": [["n", "number"]]}},
    }
    assert main.version == "a1cb55ceeedf76b9"
    assert main.schedules == {"later"}


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("set: {name: first}", "set:   # a remark\n\n              name: 'first'", set()),
        ("- schedule: later\n            with: {n: 1}", "- {with: {n: '1'}, schedule: later}", set()),
        ("stop: yes", "stop: true", set()),
        ("{step: 1}", "{step: 2}", set()),
        ("not yet", "never", {"later"}),
        ("{n: number}", "{n: text}", {"later", "helper", "main"}),
        ("with: {n: 1}", "with: {n: 2}", {"helper", "main"}),
        ("{b: number, a: text}", "{a: text, b: number}", {"main"}),
        ('text: "1"', "text: 1", {"main"}),
    ],
)
def test_which_versions_an_edit_changes(app, old, new, changed):
    assert old in APP
    before, after = app(APP).workflows, app(APP.replace(old, new)).workflows
    assert {name for name in before if before[name].version != after[name].version} == changed


def test_a_stored_app_is_the_same_app(app):
    loaded = app(APP)
    again = from_source(stored(loaded.source), {})
    assert (again.digest, again.schema) == (loaded.digest, loaded.schema)
    assert [each.version for each in again.workflows.values()] == [each.version for each in loaded.workflows.values()]
    assert list(again.workflows["main"].parameters) == ["b", "a"]
    assert again.workflows["main"].returns == loaded.workflows["main"].returns


def test_an_old_version_meets_todays_constants_and_its_own_neighbours(app):
    old = app(APP).workflows["main"]
    today = app("types: {Task: {name: text}}\nconstants: {step: 5, a: hidden}")
    revived = compile_version(stored(old.source), today)
    assert revived.version == old.version
    assert [step.fingerprint for step in revived.steps] == [step.fingerprint for step in old.steps]
    assert value_of(revived.steps[2].action.values["step"]) == 5
    assert list(revived.steps[1].action.workflow.steps[0].action.start.parameters) == ["n"]


def test_an_old_version_that_no_longer_fits(app):
    old = app(APP).workflows["main"]
    with pytest.raises(InvalidApp, match="workflow main, steps 1, set, name: `name` is not a field of Task"):
        compile_version(old.source, app("types: {Task: {title: text}}\nconstants: {step: 1}"))


def test_fingerprints_change_only_with_the_step_or_what_it_uses(app):
    before, after = (app(text).workflows["main"].steps for text in (APP, APP.replace("{n: 1}", "{n: 2}")))
    assert [old.fingerprint == new.fingerprint for old, new in zip(before, after, strict=True)] == [True, False, True]
