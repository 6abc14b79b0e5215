"""A small file cannot make a huge model: what multiplies is shared or refused."""

import json

from treadle.definition import from_source
from treadle.engine.state.deployment import version_of


def chain(length, steps, first=({"stop": True},)):
    """Returns an app in which each workflow's steps are made from the name of the one before."""
    workflows = {f"w{n}": {"steps": steps(f"w{n - 1}")} for n in range(1, length)}
    return json.dumps({"workflows": {"w0": {"steps": first}, **workflows}}, indent=1)


def test_workflows_that_each_use_the_last_many_times_are_refused_once(problems):
    [problem] = problems(chain(15, lambda last: [{"use": last}] * 6))
    assert "`use` repeats more than 100,000 steps" in problem and "Schedule `w5` instead" in problem


def test_the_limit_counts_the_steps_that_versions_list(app, problems, monkeypatch):
    text = chain(4, lambda last: [{"use": last}] * 3)
    workflows = app(text).workflows.values()
    repeated = sum(len(version_of(each).outline["steps"]) - len(each.steps) for each in workflows)
    monkeypatch.setattr("treadle.definition.compile.expansion.MAX_USED_STEPS", repeated)
    app(text)
    monkeypatch.setattr("treadle.definition.compile.expansion.MAX_USED_STEPS", repeated - 1)
    assert len(problems(text)) == 1


def test_long_text_that_is_used_many_times_is_refused(problems):
    [problem] = problems(chain(2, lambda last: [{"use": last}] * 500, first=[{"fail": "x" * 50_000}]))
    assert "20,000,000 characters" in problem


def test_an_app_that_is_already_stored_goes_on_past_the_limit(app, monkeypatch):
    stored = app(chain(4, lambda last: [{"use": last}] * 3))
    monkeypatch.setattr("treadle.definition.compile.expansion.MAX_USED_STEPS", 1)
    assert from_source(stored.source, {}).digest == stored.digest


def test_a_chain_that_is_too_long_is_still_refused_for_its_length(problems):
    backwards = dict(reversed(json.loads(chain(30, lambda last: [{"use": last}]))["workflows"].items()))
    assert "more than 20 deep" in problems(json.dumps({"workflows": backwards}))[0]


def test_results_that_each_hold_the_last_many_times_are_refused(problems):
    def steps(last):
        return [{"use": last, "as": "inner"}, {"return": dict.fromkeys("abcdef", "${inner}")}]

    [problem] = problems(chain(15, steps, first=[{"return": {"a": "text"}}]))
    assert "returns at most 10,000 fields" in problem


def test_shapes_that_each_hold_the_last_many_times_are_shared(app):
    shapes = {"S0": {"a": "text"}, **{f"S{n}": dict.fromkeys("abcdef", f"S{n - 1}") for n in range(1, 40)}}
    workflow = {"parameters": {"whole": "S39"}, "steps": [{"return": {"whole": "${whole}"}}]}
    loaded = app(json.dumps({"shapes": shapes, "workflows": {"echo": workflow}}))
    assert str(loaded.workflows["echo"].returns) == "{whole: S39}"
