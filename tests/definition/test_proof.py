"""The proof that a loop ends, against the loop's real expressions."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from treadle.definition import from_source, load
from treadle.definition.analysis import conditions, progress
from treadle.definition.model import Let, Schedule
from treadle.errors import RunFailure
from treadle.values.lists import ListView

EXAMPLES = Path(__file__).parents[2] / "examples"
PATIENCE = 300  # runs


def names(**entries):
    return {"$map": list(entries.items())}


def loop(passes, condition=None, before=(), only_when=None, after=(), **keys):
    """A workflow that schedules itself, from its stored form, which is quicker to make than YAML."""
    again = {"schedule": "loop", "with": names(**{name: f"${{{value}}}" for name, value in passes.items()}), **keys}
    workflow = {
        "parameters": names(
            i={"type": "number", "default": "1"},
            n={"type": "number", "default": "7"},
            xs={"type": "list of number", "default": ["1", "1", "2"]},
        ),
        "steps": [*before, again | ({"only_when": condition} if condition else {}), *after],
    } | ({"only_when": only_when} if only_when else {})
    helper = {"steps": [{"schedule": "loop"}]}
    other = {"parameters": workflow["parameters"], "steps": []}
    source = {"constants": names(two="2"), "workflows": names(loop=workflow, helper=helper, other=other)}
    return from_source(source, {}).workflows["loop"]


def next_arguments(workflow, arguments):
    context = SimpleNamespace(values={name: each.default for name, each in workflow.parameters.items()} | arguments)
    if workflow.only_when and not workflow.only_when.evaluate(context):
        return None
    for step in workflow.steps:
        context.values[step.key] = step.result and step.result.empty
        if step.only_when and not step.only_when.evaluate(context):
            continue
        if isinstance(step.action, Let):
            context.values[step.key] = step.action.value.evaluate(context)
        elif isinstance(step.action, Schedule):
            return {name: value.evaluate(context) for name, value in step.action.start.arguments.items()}
        else:
            break
    return None


def real_runs(workflow, arguments):
    """None for a loop that outlasts our patience."""
    for runs in range(1, PATIENCE + 1):
        if (arguments := next_arguments(workflow, arguments)) is None:
            return runs
    return None


UP = {"i": "i + 1", "n": "n", "xs": "xs"}
REST = {"xs": "xs:minus item:xs:first item"}
FIVE = {"xs": (1.0, 1.0, None, 2.0, 1.0)}


@pytest.mark.parametrize(
    ("written", "arguments", "runs"),
    [
        ((UP, "i < n"), {"n": 20.0}, 20),
        ((UP, "n >= i + 1"), {"n": 20.0}, 20),
        ((UP, "i <= n"), {"n": 20.0}, 21),
        ((UP, "i < n"), {"i": 30.0}, 1),
        ((UP, "i is not n"), {}, 7),
        ((UP, "(i >= n) is no"), {}, 7),
        ((UP, "i < xs:count and n > 0"), FIVE, 5),
        ((UP, "i < n and i < 4"), {}, 4),
        ((UP, "xs:item#(i + 1) is not empty"), {}, 3),
        ((UP, "i * 10 < n"), {"n": 95.0}, 10),
        ((UP, "i < (n / two):ceiling"), {}, 4),
        (({"i": "i - two"}, "i > 0"), {"i": 9.0}, 6),
        (({"i": "0.5 + i"}, "i < 3"), {}, 5),
        (({"i": "i + 0.1"}, "i is not 2"), {}, 11),
        (({"i": "i + 0.1"}, "i < 1"), {"i": 0.0}, 11),
        (({"i": "i - 0.01"}, "i >= 0"), {}, 102),
        (({"i": "i + 0.1"}, "i < 1"), {"i": 1 / 3}, 8),
        ((UP, "i < (1.1 * 100):ceiling"), {}, 110),
        ((UP, "i * 0.1 <= 0.3"), {}, 4),
        ((UP, "i < (0.7 / 0.1):floor"), {}, 7),
        (({"i": "i + 1", "n": "n - 1"}, "i < n"), {}, 4),
        (({"i": "i + 1"}, "i < n"), {"n": 2.0}, 7),
        (({"i": "i + 1"}, "i < n"), {"n": 1.0}, 1),
        ((REST, "xs:count > 1"), FIVE, 5),
        ((REST, "xs is not empty"), FIVE, 6),
        ((REST, "xs:count is not 1"), FIVE, 5),
        (({"xs": "xs:minus item:xs:last item"}, "xs:count > 1"), FIVE, 5),
        (({"xs": "xs:items from#(two + 1)"}, "xs:count > two"), FIVE, 3),
        ((UP, None, (), "i <= n"), {}, 8),
        ((UP, None, [{"stop": "yes", "only_when": "i >= n or n is 0"}]), {}, 7),
        ((REST, None, [{"return": names(), "only_when": "xs is empty"}]), FIVE, 6),
        (({"xs": "rest"}, "rest is not empty", [{"let": "xs:items from# 2", "as": "rest"}]), FIVE, 5),
    ],
)
def test_ordinary_loops_are_counted_exactly(written, arguments, runs):
    workflow = loop(*written)
    assert workflow.count_runs(arguments) == real_runs(workflow, arguments) == runs


def test_the_examples_are_counted_without_reading_their_lists():
    update = load(EXAMPLES / "tasks", {}).workflows["update_tasks"]
    assert update.count_runs({"tasks": ("a",) * 20, "total_tasks": 20.0, "index": 1.0}) == 20
    assert update.count_runs({"total_tasks": 1e15}) == 10**15
    rename = load(EXAMPLES / "rentals", {}).workflows["rename_units"]
    assert rename.count_runs({"rentalunits": ListView(None, 1, 0, 300)}) == 300


@pytest.mark.parametrize(
    ("written", "keys"),
    [
        ((UP,), {}),
        ((UP, "i > 0"), {}),
        ((UP, "i < n or n > 0"), {}),
        ((UP, "i < search for User:count"), {}),
        ((UP, "i * n < 10"), {}),
        (({"i": "i + 0"}, "i < 5"), {}),
        (({"i": "i + n", "n": "n"}, "i < 5"), {}),
        (({"i": "i + 1", "n": "n + 1"}, "i < n"), {}),
        (({"i": "i + 1", "xs": "xs:plus item:i"}, "i < xs:count"), {}),
        (({"n": "n"}, "i < n"), {}),
        ((REST, "xs:count >= 0"), {}),
        (({"xs": "xs:minus item:i"}, "xs:count > 0"), {}),
        (({"xs": "xs:items from# 1"}, "xs:count > 0"), {}),
        (({"i": "next"}, "i < 5", [{"let": "i + 1", "as": "next", "only_when": "n > 0"}]), {}),
        ((UP, None, [{"stop": "yes", "only_when": "i > n", "on_error": "continue"}]), {}),
        ((UP, None, [{"stop": "yes", "only_when": "i > n and n > 0"}]), {}),
        ((UP,), {"after": [{"stop": "yes", "only_when": "i > n"}]}),
        ((UP, "i < n"), {"after": [{"schedule": "loop"}]}),
        ((UP, "i < n"), {"after": [{"use": "helper"}]}),
        ((UP, "i < n"), {"after": [{"schedule": "helper", "then": {"schedule": "loop"}}]}),
        ((UP, "i < n"), {"for_each": "xs"}),
        ((UP, "i < n"), {"detach": "yes"}),
        ((UP, "i < n"), {"then": {"schedule": "helper"}}),
        ((UP, "i < n"), {"schedule": "other", "undo": {"schedule": "loop"}}),
    ],
)
def test_loops_without_a_proof(written, keys):
    assert loop(*written, **keys).count_runs is None


@pytest.mark.parametrize(
    ("written", "arguments"),
    [
        ((UP, "i < n"), {"i": 2.0**53, "n": 2.0**53 + 4}),
        ((UP, "i < n"), {"n": 1e300}),
        ((UP, "i is not n"), {"n": 2.5}),
        ((UP, "i is not n"), {"i": 9.0}),
        (({"i": "i + 0.3"}, "i is not 2"), {}),
        (({"i": "i + 0.1", "n": "n"}, "i < n"), {"i": 1e15, "n": 1e15 + 1}),
        ((UP, None, [{"stop": "yes", "only_when": "i >= n"}]), {"n": None}),
    ],
)
def test_arguments_for_which_the_proof_does_not_hold(written, arguments):
    workflow = loop(*written)
    assert workflow.count_runs(arguments) is None
    assert real_runs(workflow, arguments) is None


def test_names_that_double_an_expression_do_not_stall_the_proof():
    doubling = [{"let": f"a{k} + a{k}" if k else "n", "as": f"a{k + 1}"} for k in range(60)]
    assert loop(UP, "i < a60 and i < 5", doubling).count_runs({}) == 5


_NUMBERS = st.sampled_from([*map(float, range(-3, 13)), 0.1, 1 / 3, 2.5, None, 2.0**53 - 2, 2.0**53 + 4, -1e17, 1e300])
_ARGUMENTS = st.fixed_dictionaries(
    {}, optional={"i": _NUMBERS, "n": _NUMBERS, "xs": st.lists(st.sampled_from([1.0, 2.0, None])).map(tuple)}
)
_NEXT = st.fixed_dictionaries(
    {
        "i": st.sampled_from(["i + 1", "i - 1", "two + i", "i + 0.1", "i - 0.3", "next", "i", "1 - i", "n + 1", None]),
        "n": st.sampled_from(["n", "n", "n", "n + 1", "n - 1", "3", "i", "empty", None]),
        "xs": st.sampled_from(
            [
                "xs",
                "rest",
                "xs:minus item:xs:last item",
                "xs:items from# 3",
                "xs:items from# 1",
                "xs:minus item:2",
                None,
            ]
        ),
    }
).map(lambda passes: {name: value for name, value in passes.items() if value})
_MOVING = st.sampled_from(["i", "i", "next", "n - i", "i * -2", "(i / 2):floor", "i * i", "xs:count", "rest:count"])
_BOUNDS = st.sampled_from(["n", "n", "0", "5", "-2", "2.5", "xs:count", "n * two", "n + i"])
_TESTS = st.builds("{} {} {}".format, _MOVING, st.sampled_from(["<", "<=", ">", ">=", "is", "is not"]), _BOUNDS)
_PRESENCE = st.builds(
    "{} {}".format,
    st.sampled_from(["xs", "rest", "xs:first item", "xs:item#(i)"]),
    st.sampled_from(["is empty", "is not empty"]),
)
_SIMPLE = st.one_of(_TESTS, _TESTS.map(str.strip), _PRESENCE)
_CONDITIONS = st.one_of(
    _SIMPLE,
    st.builds("({}) {} ({})".format, _SIMPLE, st.sampled_from(["and", "or"]), _SIMPLE),
    _SIMPLE.map("({}) is no".format),
)
_LETS = [{"let": "i + 1", "as": "next"}, {"let": "xs:minus item:xs:first item", "as": "rest"}]


def check_generated_loops(examples):
    """Returns how many loops were proven, and how many were endless."""
    seen = {"proven": 0, "endless": 0}

    @settings(max_examples=examples, phases=[Phase.generate])
    @given(_NEXT, _CONDITIONS, st.booleans(), st.lists(_ARGUMENTS, min_size=4, max_size=4))
    def ends_within_its_count(passes, condition, stops, starts):
        if stops:
            workflow = loop(passes, None, [*_LETS, {"stop": "yes", "only_when": condition}])
        else:
            workflow = loop(passes, condition, _LETS)
        for arguments in starts:
            count = workflow.count_runs and workflow.count_runs(arguments)
            try:
                runs = real_runs(workflow, arguments)
            except RunFailure:
                continue
            seen["endless"] += runs is None
            if count is not None:
                seen["proven"] += 1
                assert count > PATIENCE if runs is None else runs <= count

    ends_within_its_count()
    return seen


def test_a_proven_loop_ends_within_its_count():
    seen = check_generated_loops(600)
    assert seen["proven"] > 150 and seen["endless"] > 150


@pytest.mark.parametrize(
    ("owner", "name", "wrong"),
    [
        (conditions, "_ORDERS", conditions._ORDERS | {"<=": conditions._ORDERS["<"]}),
        (conditions, "_ORDERS", conditions._ORDERS | {"is not": conditions._ORDERS["<"]}),
        (progress, "_dropped", lambda term: 1 if term.op in ("minus item", "items from#") else None),
    ],
    ids=["off by one", "a bound that is stepped over", "a list that does not shrink"],
)
def test_generated_loops_catch_a_wrong_proof(monkeypatch, owner, name, wrong):
    monkeypatch.setattr(owner, name, wrong)
    with pytest.raises(AssertionError):
        check_generated_loops(3000)
