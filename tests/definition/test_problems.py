"""One mistake gives one problem, with its line and its fix."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.mistakes import APPS, KEYS, STEPS
from support.written import FIRST_LINE, HEAD, with_steps

from treadle.definition import InvalidApp, from_source

USES_EVERYTHING = with_steps("""
    - http: {service: crm, returns: Page}
      as: page
    - create: Task
      set:
        rank: ${page's next + size + n}
    - use: other
      with:
        task: ${search for Task(rank > 1):first item}
      as: got
    - schedule: main
      with:
        n: ${got's answer}
""")


@pytest.mark.parametrize(("steps", "line", "said"), STEPS)
def test_in_a_step(problems, steps, line, said):
    [problem] = problems(with_steps(steps))
    assert problem.startswith(f"app.yaml:{FIRST_LINE + line}: ")
    assert said in problem


@pytest.mark.parametrize(("keys", "said"), KEYS)
def test_in_a_workflow(problems, keys, said):
    [problem] = problems(with_steps("- stop: yes", keys))
    assert problem.startswith(f"app.yaml:{FIRST_LINE + 1}: ")
    assert said in problem


@pytest.mark.parametrize(("text", "said"), APPS)
def test_in_an_app(problems, text, said):
    [problem] = problems(text)
    assert said in problem


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("types:", "typs:"),
        ("types:", "tables:"),
        ("rank: number", "rank: nmber"),
        ("next: number", "next: nmber"),
        ("size: 10", "size: [1, a]"),
        ("constants:", "variables:"),
        ("services:", "apis:"),
        ("{task: Task,", "{task: Tsk,"),
        ("      n: {type: number", "      n: {type: nmber"),
        ("      n: {type: number", "      n: {tpye: number"),
        ("    parameters:\n", "    paramters:\n"),
        ("    parameters:\n", "    takes:\n"),
        ("{answer: 42}", "{answer: '${nothing}'}"),
        ("- return:", "- retrun:"),
    ],
)
def test_a_mistake_in_a_definition_is_not_repeated_where_it_is_used(app, problems, right, wrong):
    app(USES_EVERYTHING)
    [problem] = problems(USES_EVERYTHING.replace(right, wrong, 1))
    assert problem.startswith(f"app.yaml:{HEAD[: HEAD.index(right)].count(chr(10)) + 1}: ")


def test_all_problems_come_at_once_in_order(problems):
    steps = "- create: Task\n  set:\n    rank: x\n    nope: 1\n  only_when: m\n- delete: n\n  colour: red"
    found = problems(with_steps(steps, "rate: fast").replace("tags: list of text", "tags: list"))
    lines = [int(problem.split(":")[1]) for problem in found]
    assert lines == [6, *(FIRST_LINE + offset for offset in (2, 3, 4, 5, 6, 7))]


@pytest.mark.parametrize("order", [list, reversed])
def test_a_long_chain_of_uses_is_refused(problems, order):
    chain = [f"  w{n}: {{steps: [{{use: w{n + 1}}}]}}" for n in range(300)] + ["  w300: {steps: []}"]
    assert "more than 20 deep" in problems("\n".join(["workflows:", *order(chain)]))[0]


_GOOD = USES_EVERYTHING.splitlines()
_ODD_VALUES = [
    "",
    "[]",
    "{}",
    "[[a]]",
    "[a, {b: c}]",
    "{a: {b: [c]}}",
    "${",
    "${empty}",
    "${[]}",
    "empty",
    "~",
    "''",
    "1",
]
_MORE = [line for steps, _, _ in STEPS for line in with_steps(steps).splitlines()[FIRST_LINE - 1 :]]


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.data())
def test_any_slip_gives_problems_or_an_app_that_can_be_stored(app, data):
    lines = [*_GOOD, *with_steps(data.draw(st.sampled_from(STEPS))[0]).splitlines()[FIRST_LINE - 1 :]]
    index = data.draw(st.integers(0, len(lines) - 1))
    key = lines[index].partition(":")[0]
    changed = st.sampled_from(_ODD_VALUES).map(lambda value: f"{key}: {value}")
    lines[index] = data.draw(changed | st.sampled_from(["", lines[index][2:], *_MORE]))
    try:
        loaded = app("\n".join(lines))
    except InvalidApp as error:
        assert error.problems and all(problem.place.startswith("app.yaml:") for problem in error.problems)
    else:
        assert from_source(loaded.source, {}).digest == loaded.digest


@pytest.mark.parametrize("date", ["2027-01-31", "2027-01-31 09:00"])
def test_a_bare_date_is_shown_as_an_expression(app, date):
    with pytest.raises(InvalidApp, match=f'Write `date "{date}"`'):
        app(with_steps(f"- schedule: main\n  at: {date}"))
