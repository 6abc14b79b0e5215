"""Failed and held runs are grouped by the cause that was recorded, and a group is acted on as it was shown."""

from urllib.parse import unquote

import pytest
from support.error_bodies import REPLIES

from treadle.app.model import number_in
from treadle.app.view import View
from treadle.causes import cause_of_reply, codes_in, values_in

APP = """
services:
  api: {url: "${env API}"}
types:
  Person: {name: text, email: {type: text, unique: yes}, phone: {type: text, unique: yes}, code: text}
  Note: {text: text}
shapes:
  Problem: {code: text, message: text}
workflows:
  greet:
    parameters: {name: text}
    steps:
      - {create: Person, set: {email: "${name}"}, only_when: name contains "@"}
      - {create: Person, set: {phone: "${name}"}, only_when: name contains "+"}
      - {fail: "${name} has no email", only_when: search for Note:count is 0}
  both:
    parameters: {name: text}
    steps:
      - create: Person
        set: {email: '${if name contains "@" then name else empty}', phone: "${name}"}
  said:
    parameters: {n: number}
    steps: [{fail: "Refused with code ${n}"}]
  call:
    retry: {attempts: 1}
    parameters: {name: text}
    steps: [{http: {service: api, method: POST, url: "/${name}"}}]
  status:
    parameters: {name: text}
    steps:
      - {http: {service: api, url: "/${name}", accept: [402, 404]}, as: reply}
      - {let: reply's status, as: got}
      - fail: ${name} got ${got}
  slack:
    parameters: {name: text}
    steps:
      - {http: {service: api, url: "/${name}", returns: {ok: yes/no, error_name: text, error_code: text}}, as: reply}
      - fail: Could not tell ${name} (${reply's error_code})
  passed_on:
    retry: {attempts: 1}
    parameters: {name: text}
    steps:
      - {http: {service: api, url: "/${name}"}, as: reply, on_error: continue}
      - fail: "No luck for ${name}: ${reply's error}"
  deep:
    max_loops: 1
    parameters: {name: text}
    steps: [{schedule: deep, with: {name: "${name}"}}]
  ready:
    steps: [{create: Note}]
"""
MAIL = """
settings: {email: {from: app@example.com}}
workflows:
  tell:
    parameters: {name: text}
    steps: [{email: {to: "${name}@example.com", subject: Hello, body: Hello}}]
"""
PEOPLE = ["Ann", "bob", "Émile de la Cruz", "john_doe"]


@pytest.fixture
def h(start, web):
    return start(APP, API=web.url)


def causes(h, job):
    with h.app.database.view(View) as view:
        return view.troubles(number_in(job, "job"), 100).causes


def counts(h, workflow, items, parameter="name"):
    return [cause.count for cause in causes(h, h.run(workflow, (parameter, items)).job)]


def test_names_do_not_split_a_cause_and_each_text_is_shown(h):
    taken = ["a@example.com", "b@example.com", "c@example.com"]
    h.run("both", ("name", taken))
    no_email, unique = causes(h, h.run("greet", ("name", PEOPLE + taken)).job)
    assert [each.text for each in no_email.texts] == [f"Step 3 (fail): {name} has no email" for name in PEOPLE]
    assert (no_email.count, unique.count, len(unique.texts)) == (4, 3, 3)


def test_two_unique_fields_of_one_step_are_two_causes(h):
    values = ["a@example.com", "b@example.com", "+1", "+2", "+3"]
    h.run("both", ("name", values))
    assert counts(h, "both", values) == [3, 2]


def test_replies_of_real_apis(h, web):
    kinds = list(REPLIES)
    web.answer = lambda request: REPLIES[kinds[(n := int(request.path[1:])) // 4]](n % 4)
    found = causes(h, h.run("call", ("name", map(str, range(4 * len(kinds))))).job)
    firsts = {kinds[(number_in(cause.texts[0].run, "run") - 1) // 4]: cause.count for cause in found}
    assert (firsts, len(found)) == (dict.fromkeys(kinds, 4), len(kinds))


def test_a_name_that_was_sent_does_not_split_the_replies_that_repeat_it(h, web):
    def answer(request):
        name = unquote(request.path[1:])
        return 404, {"message": f"Customer {name} {'is closed' if name == 'bob' else 'was not found'}"}

    web.answer = answer
    assert counts(h, "call", PEOPLE) == [3, 1]


@pytest.mark.parametrize(
    ("query", "body"),
    [("who=Zo%C3%AB+Lee", b""), ("", b"who=Zo%C3%AB+Lee"), ("", b'{"who": ["Zo\\u00eb Lee"], "n": 1}')],
)
def test_a_value_is_found_wherever_it_was_sent(query, body):
    assert values_in("/people", query, body) == ["", "people", "Zoë Lee"]


def test_a_code_in_a_message_splits_it(h):
    assert counts(h, "said", [402, 404, 402], "n") == [2, 1]


@pytest.mark.parametrize("text", ["Zip code 9021{} is far", "Ann returned {} items", "Error: {} are missing"])
def test_other_numbers_are_no_codes(text):
    assert codes_in(text.format(3)) == []


def test_a_mail_servers_codes_split_its_refusals(start, mail):
    h = start(MAIL, TREADLE_SMTP_URL=mail.url)
    mail.script("550 5.1.1 No, id 1a", "550 5.1.1 No, id 2b", "550 5.7.1 No, id 3c", "552 No", "554 No")
    assert counts(h, "tell", "abcde") == [2, 1, 1, 1]


def test_a_status_that_is_inserted_in_a_message_splits_it(h, web):
    web.script((402, {}), (404, {}), (402, {}), (402, {}))
    assert counts(h, "status", PEOPLE) == [3, 1]


def test_an_error_under_200_splits_a_message_that_names_it(h, web):
    web.script(*[(200, {"ok": False, "error_code": code}) for code in ("not_in_channel", "ratelimited", "ratelimited")])
    assert counts(h, "slack", PEOPLE) == [3, 1]


def test_a_failed_call_that_a_message_quotes_splits_it(h, web):
    declined, expired = REPLIES["stripe declined"], REPLIES["stripe expired"]
    web.script(declined(0), expired(1), declined(2), declined(3))
    assert counts(h, "passed_on", PEOPLE) == [3, 1]


def test_held_runs_are_grouped(h):
    assert [(cause.state, cause.count) for cause in causes(h, h.run("deep", ("name", PEOPLE)).job)] == [("held", 4)]


@pytest.mark.parametrize("body", ["[" * 100_000, '{"a": "' + '\\"' * 50_000, "<a>" * 30_000, "'a " * 30_000, "\ud800"])
def test_any_body_has_a_cause(body):
    assert cause_of_reply(400, body) != cause_of_reply(404, body)


def test_a_group_is_just_the_runs_that_it_showed(h, web):
    web.answer = lambda request: (404 if "x" in request.path else 402, {})
    job = h.run("call", ("name", ["a", "x", "b", "c"])).job
    shown, _ = causes(h, job)
    h.app.retry(["run-1"])
    h.work()  # it has failed again, which whoever looks at the old group has not seen
    assert h.app.cancel([shown.group]).runs == 2
    assert [run.state for run in h.runs()] == ["failed", "failed", "cancelled", "cancelled"]
    again = h.app.retry([shown.group])
    assert again.runs == 0 and "since they were shown" in again.notes[0]
    assert h.app.retry([causes(h, job)[0].group]).runs == 1
    assert [run.state for run in h.runs()][:2] == ["waiting", "failed"]


def test_a_large_group_is_counted_and_retried_whole(h):
    job = h.run("greet", ("name", [f"p{n}" for n in range(700)])).job
    [cause] = causes(h, job)
    assert (cause.count, len(cause.texts), cause.others) == (700, 5, 695)
    h.run("ready")
    assert h.app.retry([cause.group]).runs == 700
    h.work()
    assert h.app.job(job).state == "done"


def test_giving_up_on_the_held_rest_of_a_list_counts_each_item(start):
    h = start("""
        types: {Note: {text: text}}
        workflows:
          item:
            parameters: {n: number}
            steps: [{stop: yes}]
          all:
            steps:
              - schedule: item
                for_each: "[1, 2, 3, 4, 5]"
                interval: 1h
                with: {n: "${this}"}
                then: {schedule: report, with: {text: "${job's done} done"}}
          report:
            parameters: {text: text}
            steps: [{create: Note, set: {text: "${text}"}}]
    """)
    job = h.run("all").job
    h.edit("{n: number}", "{n: text}")
    h.app.upgrade([job])
    [cause] = causes(h, job)
    assert cause.count == h.app.cancel([cause.group]).runs == 4
    h.work()
    assert h.eval("search for Note's text") == ["1 done"]
