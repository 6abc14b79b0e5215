"""What a good app compiles to."""

import json
import math
from datetime import UTC, datetime, timedelta
from pathlib import Path

import jsonschema
import pytest
from ruamel.yaml import YAML
from support.written import value_of, with_steps

from treadle.definition import json_schema, load, parse_type
from treadle.definition.model import JOB, THING_NOW, Cron, Limits, Retry
from treadle.errors import RunFailure
from treadle.values.types import NUMBER, TEXT, YES_NO, Field, list_of, record, thing

ROOT = Path(__file__).parents[2]
EXAMPLES = sorted(path.parent for path in ROOT.glob("examples/*/app.yaml"))
DUE = datetime(2027, 1, 31, 9, tzinfo=UTC)


@pytest.fixture
def steps(app):
    return lambda text: app(with_steps(text)).workflows["main"].steps


def test_declarations(app):
    schema = app("""
        settings: {timezone: Europe/Berlin}
        constants: {first: 5}
        types:
          Rental Unit:
            rank: {type: number, default: "${first}", index: yes}
            zips: {type: list of text, default: [01234, "no ${first}"]}
            from: {type: date, default: 2027-01-31 10:00}
            plan: {type: Plan, default: Free}
            next: Rental Unit
        options:
          Answer: [yes, no]
          Plan:
            Free:
            Pro: {price: 9.5, code: "1", extras: [a]}
    """).schema
    fields = schema.types["Rental Unit"].declared
    assert [field.default for field in fields.values()] == [5, ("01234", "no 5"), DUE, "Free", None]
    assert schema.types["User"].declared == {"email": Field("email", TEXT, index=True)}
    assert list(schema.options["Answer"].options) == ["yes", "no"]
    assert schema.options["Plan"].attributes == {"price": NUMBER, "code": TEXT, "extras": list_of(TEXT)}
    assert schema.options["Plan"].options["Free"] == {"price": None, "code": None, "extras": ()}
    assert parse_type("list of  Rental Unit", schema) == list_of(thing("Rental Unit"))


def test_an_app_can_make_email_unique(app):
    assert app("types: {User: {email: {type: text, unique: yes}}}").schema.types["User"].declared["email"].unique


def test_constants_are_typed_as_written_and_overridden_by_that_type(app, problems):
    text = "constants: {page size: 100, zip: 01234, code: '7', live: no, sizes: [1, 2], day: 2024-06-20}"
    written = app(text)
    assert [constant.type for constant in written.constants.values()] == [
        *(NUMBER, TEXT, TEXT, YES_NO, list_of(NUMBER), TEXT)
    ]
    overrides = {"PAGE_SIZE": "5", "CODE": "8", "LIVE": "yes", "SIZES": "[3]"}
    changed = app(text, {f"TREADLE_CONSTANT_{name}": value for name, value in overrides.items()})
    assert [constant.value for constant in changed.constants.values()] == [5, "01234", "8", True, (3,), "2024-06-20"]
    assert (changed.source, changed.digest) == (written.source, written.digest)
    [problem] = problems(text, {"TREADLE_CONSTANT_PAGE_SIZE": "many"})
    assert "TREADLE_CONSTANT_PAGE_SIZE" in problem and "not a number" in problem


def test_settings_and_services(app):
    loaded = app("""
        settings:
          max_depth: none
          allow_hosts: [Intranet.Example.com, "[::1]"]
          email: {from: "${env SENDER}", server: outbox, alerts: [a@example.com, b@example.com]}
        services:
          crm:
            url: https://crm.example.com
            rate: 5/10s
            headers:
              Authorization: Bearer ${env CRM_KEY}
        workflows:
          call:
            steps:
              - http: {url: "${env HOOK}"}
    """)
    assert loaded.settings.max_depth == math.inf
    assert loaded.settings.allow_hosts == {"intranet.example.com", "::1"}
    assert loaded.settings.email.outbox
    assert value_of(loaded.settings.email.alerts) == "a@example.com, b@example.com"
    assert loaded.services["crm"].limits == Limits(gap=timedelta(seconds=2))
    assert loaded.env_names == {"SENDER", "CRM_KEY", "HOOK"}


def test_workflow_keys(app):
    keys = """
        cron: 30 0 9 * * MON
        catch_up: all
        timezone: Asia/Tokyo
        max_loops: ${size}
        budget: 2.5
        rate: 100/minute
        concurrency: 2
        per: n
        once_per: due
        retry: {attempts: 3, backoff: 2h}
    """
    main = app(with_steps("- stop: yes", keys)).workflows["main"]
    assert (main.cron, main.zone.key) == (Cron("30 0 9 * * MON", "wait", "all"), "Asia/Tokyo")
    assert (main.max_loops, main.budget, main.limits) == (10, 2.5, Limits(timedelta(seconds=0.6), 2))
    assert main.retry == Retry(3, timedelta(hours=2), timedelta(hours=2))
    assert (value_of(main.per, n=7.0), value_of(main.once_per, due=DUE)) == ("7", "2027-01-31T09:00:00.000Z")
    assert app(with_steps("- stop: yes", "retry: 1")).workflows["main"].retry == Retry(attempts=1)


def test_keys_tell_apart_values_that_are_shown_alike(app):
    main = app(with_steps("- stop: yes", "concurrency: 1\nper: n\nonce_per: ids")).workflows["main"]
    assert value_of(main.per, n=1234567890123456.0) != value_of(main.per, n=1234567890123457.0)
    assert value_of(main.once_per, ids=("a, b",)) != value_of(main.once_per, ids=("a", "b"))


def test_a_trigger_sees_the_thing(app):
    audit = app("workflows: {audit: {trigger: User, steps: [{delete: thing now}]}}").workflows["audit"]
    assert (audit.trigger, audit.steps[0].action.target.reads) == ("User", {THING_NOW})


def test_results_have_one_key_under_both_names(steps):
    made, by_name, by_number = steps("- {create: Task, as: made}\n- delete: made\n- delete: result of step 1")
    assert (made.key, made.label, made.result) == ("#1", "create Task", thing("Task"))
    assert by_name.action.target.reads == by_number.action.target.reads == {"#1"}


def test_add_and_remove_take_an_item_or_a_list(steps):
    values = ["a", "${n}", "[a, b]", "${ids}"]
    found = steps("\n".join(f"- change: task\n  add:\n    tags: {value}" for value in values))
    assert [step.action.add["tags"].type for step in found] == [TEXT, TEXT, list_of(TEXT), list_of(TEXT)]


def test_lists_and_maps_as_values(app):
    [step] = (
        app("""
        shapes: {Page: {names: list of text, next: number}}
        workflows:
          show:
            parameters: {pages: list of Page, n: {type: number, default: 1}}
            steps:
              - schedule: show
                with:
                  pages:
                    - names: [01, "${n}"]
                      next: ${n + 1}
    """)
        .workflows["show"]
        .steps
    )
    assert value_of(step.action.start.arguments["pages"], n=7.0) == ({"names": ("01", "7"), "next": 8},)


def test_on_a_list_in_batches(steps):
    [step] = steps("""
        - schedule: main
          for_each: ids
          batch: ${size}
          with: {ids: "${this}"}
          then: {schedule: other, with: {task: "${task}", n: "${job's failed}"}}
    """)
    assert (step.result, step.action.batch) == (list_of(TEXT), 10)
    assert value_of(step.action.then.arguments["n"], **{JOB: {"done": 3.0, "failed": 2.0}}) == 2


@pytest.mark.parametrize(
    ("written", "seconds"), [("1m30s", 90), ("${n}", 7), ("${n}m", 420), ("${due - due}", 0), ("${size}h", 36_000)]
)
def test_lengths_of_time(steps, written, seconds):
    [step] = steps(f"- schedule: main\n  after: {written}")
    assert value_of(step.action.after, n=7.0, due=DUE) == timedelta(seconds=seconds)


@pytest.mark.parametrize(("written", "n"), [("${n}s", None), ("${n}", 1e300)])
def test_a_bad_length_of_time_fails_the_run(steps, written, n):
    [step] = steps(f"- schedule: main\n  after: {written}")
    with pytest.raises(RunFailure, match="length of time"):
        value_of(step.action.after, n=n)


def test_returns_are_one_record(app):
    main = app(with_steps("- {return: {a: '${empty}', b: '1'}, only_when: n > 1}\n- return: {a: 2, c: yes}"))
    assert main.workflows["main"].returns == record({"a": NUMBER, "b": TEXT, "c": YES_NO})


def test_http(steps):
    [step] = steps("""
        - http:
            method: post
            service: crm
            url: /at/${due}
            query: {since: "${due}", big: "${n > 1}", id: "${ids}", note: "n is ${n}"}
            json: {n: 1, zip: 01234, text: "1", flag: no, nothing: null, list: [true, "${n}"]}
            accept: 404
            max_reply: 1.5 kB
            returns: {status: text}
          safe_to_repeat: yes
    """)
    http, values = step.action, {"due": DUE, "n": 7.0, "ids": ("a", "b")}
    assert (http.method, http.accept, http.max_reply, http.safe_to_repeat) == ("POST", {404}, 1500, True)
    assert (http.url[0], value_of(http.url[1], **values)) == ("/at/", "2027-01-31T09:00:00.000Z")
    query = [value_of(value, **values) for value in http.query.values()]
    assert query == ["2027-01-31T09:00:00.000Z", "true", ("a", "b"), "n is 7"]
    *scalars, items = http.json.values()
    assert json.dumps([value_of(item, **values) for item in (*scalars, *items)]) == (
        '[1.0, "01234", "1", false, null, true, 7.0]'
    )
    failure = "error: text, error_status: number, error_phrase: text, error_body: text"
    assert str(step.result) == f"{{status: text, headers: map, {failure}, next_link: text}}"


def test_http_defaults(steps):
    get, post = steps("- http: {service: crm, returns: list of Page}\n- http: {service: crm, method: POST}")
    assert (get.action.timeout, get.action.max_reply) == (timedelta(seconds=30), 10_000_000)
    assert (get.action.safe_to_repeat, post.action.safe_to_repeat) == (True, False)
    assert str(dict(get.result.fields)["body"]) == "list of Page"


def test_the_published_schema_is_current():
    """After changing the grammar, write `json.dumps(json_schema(), indent=1)` to that file."""
    jsonschema.Draft7Validator.check_schema(json_schema())
    assert json.loads((ROOT / "docs/app.schema.json").read_text(encoding="utf-8")) == json_schema()


@pytest.mark.parametrize("folder", EXAMPLES, ids=lambda folder: folder.name)
def test_examples_pass_check_and_the_schema(folder):
    assert load(folder, {}).workflows
    jsonschema.validate(YAML(typ="safe").load(folder / "app.yaml"), json_schema())


@pytest.mark.parametrize("step", ["{create: Task, wiht: {}}", "{create: Task, delete: task}", "{let: n}", "{stop: no}"])
def test_the_schema_refuses_bad_steps(step):
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(YAML(typ="safe").load(with_steps(f"- {step}")), json_schema())
