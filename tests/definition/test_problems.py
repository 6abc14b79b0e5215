"""One mistake gives one problem, with its line and its fix."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.written import FIRST_LINE, HEAD, with_steps

from treadle.definition import InvalidApp, from_source

STEPS = [
    ("- craete: Task\n  as: made\n- delete: made", 0, "Did you mean `create`?"),
    ("- email:\n  to: a@example.com\n  subject: Hi", 1, "belongs under `email`"),
    ("- python: fetch", 0, "not a function"),
    ("- create: Tsak\n  as: made\n- delete: made\n- delete: result of step 1", 0, "Did you mean `Task`?"),
    ("- create: Task\n  sett: {name: a}", 1, "Did you mean `set`?"),
    ("- create: Task\n  set: {nmae: a}\n  match: [name]", 1, "Did you mean `name`?"),
    ("- create: Task\n  set: {rank: high}", 1, "not a number"),
    ("- create: Task\n  set: {Created Date: 2027-01-01}", 1, "Treadle sets `Created Date` itself"),
    ("- create: Task\n  set: {name: a}\n  match: [rank]", 2, "under `set`"),
    ("- create: Task\n  set: {tags: [a]}\n  match: tags", 2, "is a list"),
    ("- create: Task\n  set:\n    name: ${env SECRET}", 2, "`env` cannot be read here"),
    ("- create: Task\n  for_each: n\n  set:\n    name: ${this}", 1, "needs a list"),
    ("- create: Task\n  foreach: ids\n  set:\n    name: ${this}", 1, "Did you mean `for_each`?"),
    ("- change: task", 0, "changes nothing"),
    ("- change: n\n  set: {name: a}", 0, "needs a thing"),
    ("- change: task\n  add: {name: a}", 1, "not a list"),
    ("- delete: Task", 0, "`search for Task"),
    ("- let: n + 1", 0, "`as` is missing"),
    ("- let: m + 1\n  as: next\n- let: next + 1\n  as: last", 0, "named `m`"),
    ("- let: 1\n  as: n", 1, "already names a parameter"),
    ("- let: 1\n  as: size", 1, "already names a constant"),
    ("- let: 1\n  as: this", 1, "its own meaning"),
    ("- delete: task\n  as: gone", 1, "returns no result"),
    ("- stop: no", 0, "must be `yes`"),
    ("- stop: yes\n  if: n > 1", 1, "Did you mean `only_when`?"),
    ("- stop: yes\n  only_when: n", 1, "yes/no"),
    ("- stop: yes\n  on_error: ignore", 1, "must be `continue`"),
    ("- schedule: othr", 0, "Did you mean `other`?"),
    ("- schedule: other", 0, "needs `task`"),
    ("- schedule: other\n  with:\n    taks: ${task}", 2, "Did you mean `task`?"),
    ("- schedule: main\n  after: 5", 1, "not a length of time"),
    ("- schedule: main\n  after: ${due}", 1, "use `at`"),
    ("- schedule: main\n  at: due\n  after: 5s", 2, "Remove one"),
    ("- schedule: main\n  batch: 5", 1, "Add `for_each`"),
    ("- schedule: main\n  for_each: ids\n  batch: 0", 2, "from 1 up"),
    ("- schedule: main\n  for_each: ids\n  key: a", 2, "cannot go with `for_each`"),
    ("- schedule: main\n  for_each: ids\n  interval: ${this}", 2, "no `this` here"),
    ("- schedule: main\n  with:\n    n: ${job's done}", 2, "no `job` here"),
    ("- schedule: main\n  then: {schedule: nobody}", 1, "not a workflow"),
    ("- cancel: n", 0, "id or ids"),
    ("- use: main", 0, "main → main"),
    ("- recur: main\n  for: task\n  every: day", 0, "exactly one required parameter"),
    ("- recur: other\n  for: current user\n  every: day", 0, "of type User"),
    ("- recur: other\n  for: task\n  every: hour", 2, "`quarter`"),
    ("- return: {a: 1}\n- return: {a: word}", 1, "not a number"),
    ("- email: {subject: Hi}", 0, "`to` is missing"),
    ("- email: {to: owner}", 0, "not an email address"),
    ("- email:\n    to: ${task's owner}", 1, "add `'s email`"),
    ("- email:\n    to: a@example.com\n    body: |\n      Hello\n      ${n}\n      ${tsak}", 5, "`task`"),
    ("- http: {method: GET}", 0, "needs an address"),
    ("- http: {url: example.com}", 0, "https://"),
    ("- http: {service: cmr}", 0, "Did you mean `crm`?"),
    ("- http: {service: crm, url: 'https://example.com'}", 0, "only the path"),
    ("- http: {service: crm, json: {a: 1}}", 0, "Add `method: POST`"),
    ("- http: {service: crm, method: POST, json: {a: 1}, form: {a: 1}}", 0, "one body"),
    ("- http: {service: crm, method: POST, json: {id: 12345678901234567891}}", 0, "in quotes"),
    ("- http: {service: crm, headers: {X Key: a}}", 0, "header's name"),
    ("- http: {service: crm, accept: [4xx]}", 0, "not an HTTP status"),
    ("- http: {service: crm, max_reply: big}", 0, "not a size"),
    ("- http: {service: crm, timeout: 0s}", 0, "above 0"),
    ("- http: {service: crm, returns: Task}", 0, "under `shapes`"),
    ("- http: {service: crm, returns: {a: txt}}\n  as: reply\n- let: reply's a\n  as: a", 0, "Did you mean `text`?"),
]

KEYS = [
    ("expose: yes", "must be `token` or `public`"),
    ("cron: 0 25 * * *", "bad hour"),
    ("cron: 0 9 * *", "wrong number of fields"),
    ("overlap: skip", "without `cron`"),
    ("per: n", "without `rate` or `concurrency`"),
    ("rate: 10", "not a rate"),
    ("rate: 10/fortnight", "not a rate"),
    ("concurrency: 1.5", "whole number"),
    ("max_loops: 10,000", "digits only"),
    ("budget: -1", "above 0"),
    ("retry: {backoff: 1m, max_backoff: 1s}", "at least as long"),
    ("timezone: Europe/Berln", "Did you mean `Europe/Berlin`?"),
    ("once_per: env SECRET", "`env` cannot be read here"),
]

APPS = [
    ("settings: {theme: dark}", "not a key of `settings`"),
    ("settings: {timezone: ../etc}", "not a time zone"),
    ("settings: {allow_hosts: ['http://a.example.com']}", "no scheme"),
    ("""settings: {email: {from: "${current user's email}"}}""", "only constants and `env`"),
    ("services: {crm: {url: crm.example.com}}", "https://"),
    ("types: {A: {n: int}}", "Did you mean `number`?"),
    ("types: {A: {n: list of list of text}}", "cannot hold lists"),
    ("types: {A: {n: P}}\nshapes: {P: {a: text}}", "is a shape"),
    ("types: {A: {n: {type: list of text, unique: yes}}}", "neither"),
    ("types: {A: {n: {type: date, default: '${current date/time}'}}}", "known before anything runs"),
    ("types: {A: {n: {type: S, default: Opne}}}\noptions: {S: [Open]}", "Did you mean `Open`?"),
    ("types: {A: {First name: text, firstname: text}}", "more than case and spaces"),
    ("types: {A: {slug: text}}", "`Slug`, which is built in"),
    ("types: {User: {Email: text}}", "`email`, which is built in"),
    ("types: {User: {email: number}}", "always text"),
    ("types: {user: {}}", "`User`, which is built in"),
    ("types: {text: {}}", "already has a meaning"),
    ("types: {Big Task: {}}\nshapes: {bigtask: {}}", "clashes with `Big Task`"),
    ("options: {S: [A, A]}", "listed twice"),
    ("options: {S: []}", "has no options"),
    ("options: {S: {A: {p: 1}, B: {p: x}}}", "quote each value"),
    ("constants: {a: [1, x]}", "mixes number and text"),
    ("constants: {a: {b: 1}}", "not a map"),
    ("constants: {page size: 1, page_size: 2}", "TREADLE_CONSTANT_PAGE_SIZE"),
    ("workflows: {w: {parameters: {job: text}, steps: []}}", "its own meaning"),
    ("workflows: {w: {parameters: {'#1': text}, steps: []}}", "cannot be a name"),
    ("workflows: {w: {parameters: {n: text, N: text}, steps: []}}", "clashes with `n`"),
    ("workflows: {w: {parameters: {n: text}, cron: 0 9 * * *, steps: []}}", "Give it a `default`"),
    ("workflows: {w: {parameters: {n: text}, trigger: User, steps: []}}", "A trigger has no parameters"),
    ("workflows: {t: {trigger: User, steps: []}, w: {steps: [{schedule: t}]}}", "is a trigger"),
    ("workflows: {t: {trigger: User, steps: []}, w: {steps: [{use: t}]}}", "is a trigger"),
    ("workflows: {t: {trigger: Usr, steps: [{delete: thing now}]}}", "Did you mean `User`?"),
    ("workflows: {a: {steps: [{use: b}]}, b: {steps: [{use: a}]}}", "a → b → a"),
    ("workflows: {w: {}}", "`steps` is missing"),
]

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
