"""Triggers: which writes fire them, when, and what they see."""

import textwrap

import pytest

APP = """
types:
  Maker: {name: text}
  Item: {price: number, tags: list of text, maker: Maker}
  Log: {text: text, item: Item}
workflows:
  add:
    steps:
      - {create: Maker, as: maker}
      - create: Item
        set: {price: 5, tags: [a], maker: "${maker}"}
  set_price:
    parameters: {item: Item, price: number}
    steps:
      - change: item
        set: {price: "${price}"}
  log_price:
    parameters: {item: Item}
    steps:
      - create: Log
        set: {text: "passed ${item's price}"}
  write:
    parameters: {item: Item}
    steps:
WRITE
  audit:
    trigger: Item
    steps:
      - create: Log
        set:
          text: ${thing before's price}>${thing now's price}
AUDIT
"""
CALL = '- http: {method: POST, url: "${env API}"}'
LATER = (503, {}, {"Retry-After": 60})


def price(value):
    return f"- {{change: item, set: {{price: {value}}}}}"


@pytest.fixture
def shop(start, web):
    """An app with one item at a price of 5. Its trigger comes in afterwards, so nothing is logged yet."""

    def shop(*write, audit=()):
        text = APP
        for name, steps in (("WRITE", write or ["- stop: yes"]), ("AUDIT", audit)):
            text = text.replace(name, textwrap.indent("\n".join(steps), " " * 6))
        h = start(text[: text.index("  audit:")], API=web.url)
        h.run("add")
        h.write(text)
        h.item = h.eval("search for Item:first item's unique id")
        return h

    return shop


def logs(h):
    return h.eval("search for Log's text")


@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ([price(6)], ["5>6"]),
        ([price(6), price(7)], ["5>7"]),
        ([price(5)], []),
        ([price(6), price(5)], []),
        (["- {change: item, add: {tags: b}}"], ["5>5"]),
        (["- {change: item, add: {tags: b}}", "- {change: item, remove: {tags: b}}"], []),
        (["- {create: Item, set: {price: 1}}", "- {change: result of step 1, set: {price: 2}}"], [">2"]),
        (["- create: Item", "- delete: result of step 1"], []),
        (["- {create: Item, for_each: '[1, 2]', set: {price: '${this}'}}"], [">1", ">2"]),
        (["- {create: Item, match: [price], set: {price: 5}}"], []),
        (["- copy: item"], [">5"]),
        ([price(6), "- delete: item"], ["5>"]),
        (["- delete: item's maker"], []),
        (["- {use: set_price, with: {item: '${item}', price: 6}}"], ["5>6"]),
        ([price(6), "- fail: no"], []),
        ([price(6), CALL, price(7)], ["5>7"]),
        ([price(6), CALL, price(5)], []),
        ([price(6), CALL, price(7), "- fail: no"], ["5>6"]),
    ],
)
def test_it_fires_once_for_each_thing_that_a_run_leaves_different(shop, steps, expected):
    h = shop(*steps)
    h.run("write", item=h.item)
    assert logs(h) == expected


def test_a_step_that_was_undone_fires_nothing(shop):
    h = shop("- {use: set_price, with: {item: '${item}', price: 6}, on_error: continue}")
    h.edit('set: {price: "${price}"}', 'set: {price: "${price}"}\n      - fail: no')
    assert (h.run("write", item=h.item).state, logs(h)) == ("done", [])


LATE_WRITE = "- {create: Item, only_when: no}"


def test_many_changes_wait_through_a_call_for_the_end_of_their_run(shop, web):
    web.script(LATER, (200, {}))
    h = shop(f"- {{create: Item, for_each: '{list(range(40))}', set: {{price: '${{this}}'}}}}", CALL, LATE_WRITE)
    h.run("write", item=h.item)
    assert logs(h) == []
    h.work("1m")
    assert logs(h) == [f">{n}" for n in range(40)]


def test_a_held_run_fires_what_it_committed_and_not_again_after_retry(shop, web):
    web.script((500, {}), (200, {}))
    h = shop(price(6), CALL, price(7))
    job = h.run("write", item=h.item).job
    assert logs(h) == ["5>6"]
    h.app.retry([job])
    h.work()
    assert logs(h) == ["5>6", "6>7"]


@pytest.mark.parametrize("after_the_call", [[], [price(5)]], ids=["nothing", "back to the start"])
def test_the_last_trigger_sees_the_last_value_when_another_run_writes_during_a_call(shop, web, after_the_call):
    web.script(LATER, (200, {}))
    h = shop(price(6), CALL, *after_the_call)
    h.run("write", item=h.item)
    h.run("set_price", item=h.item, price=7)
    h.work("1m")
    assert logs(h)[-1].endswith(f">{h.eval('search for Item:first item')['price']}"), logs(h)


def test_fields_are_as_they_were_at_the_write(shop):
    tags = "- {create: Log, set: {text: \"${thing before's tags:count}>${thing now's tags:count}\"}}"
    h = shop(
        f"- {{change: item, set: {{price: 6}}, add: {{tags: [{', '.join(f't{n}' for n in range(40))}]}}}}",
        audit=["- {change: thing now, set: {price: 9, tags: []}}", tags],
    )
    h.run("write", item=h.item)
    assert logs(h) == ["5>6", "1>41"]


@pytest.mark.parametrize(
    "step",
    [
        "- {schedule: log_price, with: {item: '${thing before}'}}",
        "- {schedule: log_price, for_each: '[thing before]', with: {item: '${this}'}}",
    ],
    ids=["schedule", "list"],
)
def test_passed_to_another_workflow_it_is_the_thing_as_it_is(shop, step):
    h = shop(price(6), audit=[step])
    h.run("write", item=h.item)
    assert logs(h) == ["5>6", "passed 6"]


def test_a_deleted_thing_can_be_read_and_leaves_no_reference(shop):
    h = shop("- delete: item", audit=["- {create: Log, set: {item: '${thing before}'}}"])
    assert h.run("write", item=h.item).state == "done"
    assert [(log["text"], log["item"]) for log in h.eval("search for Log")] == [("5>", None), (None, None)]


def test_its_run_joins_the_writers_job_and_there_is_none_unless_only_when_holds(shop):
    h = shop()
    h.edit("trigger: Item", "trigger: Item\n    only_when: thing now's price > 6")
    jobs = [h.run("set_price", item=h.item, price=value).job for value in (6, 7)]
    assert [[run.workflow for run in h.runs(job=job)] for job in jobs] == [["set_price"], ["set_price", "audit"]]


def test_an_error_in_its_condition_fails_its_own_run_and_not_the_writer(shop):
    h = shop(price(0))
    h.edit("trigger: Item", "trigger: Item\n    only_when: 1 / thing now's price > 0")
    job = h.run("write", item=h.item).job
    assert [(run.workflow, run.state) for run in h.runs(job=job)] == [("write", "done"), ("audit", "failed")]
    h.edit("1 / thing now's price > 0", "thing now's price is 0")
    h.app.retry([job])
    h.work()
    assert logs(h) == ["5>0"]


def test_then_waits_for_the_triggers_of_its_job(shop):
    h = shop(
        "- schedule: set_price",
        "  for_each: '[6, 7]'",
        "  with: {item: '${item}', price: '${this}'}",
        "  then: {schedule: log_price, with: {item: '${item}'}}",
    )
    h.run("write", item=h.item)
    assert logs(h) == ["5>6", "6>7", "passed 7"]


def test_its_own_writes_fire_nothing(shop):
    h = shop(price(6), audit=["- {change: thing now, set: {price: 9}}"])
    h.run("write", item=h.item)
    assert (logs(h), h.eval("search for Item's price")) == (["5>6"], [9])


def test_a_cycle_through_a_scheduled_workflow_meets_the_depth_guard(shop):
    h = shop(
        price(6), audit=["- {schedule: set_price, with: {item: '${thing now}', price: \"${thing now's price + 1}\"}}"]
    )
    assert h.run("write", item=h.item).state == "held"
    assert (len(logs(h)), h.runs("held")[0].depth) == (5, 11)


@pytest.mark.parametrize(("triggers", "expected"), [(False, []), (True, ["5>6", ">1"])])
def test_import_fires_triggers_only_when_asked(shop, triggers, expected):
    h = shop()
    file = h.folder / "items.csv"
    file.write_text(f"unique id,price\n{h.item},6\n,1\n")
    _, job = h.app.data.import_file(file, "Item", triggers=triggers)
    h.work()
    assert sorted(logs(h)) == expected
    assert [run.job for run in h.runs() if run.workflow == "audit"] == [job] * len(expected)
