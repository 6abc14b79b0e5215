"""Runs on a list, loops over one, and the totals that they give."""

from datetime import timedelta

import pytest
from support.progress import advance, counts, notes, only

from treadle.errors import TreadleError
from treadle.store.backends.sqlite.connection import SqliteConnection as Connection
from treadle.values.lists import MAX_ITEMS

APP = """
types:
  Note: {text: text}
workflows:
  note:
    parameters: {text: text, tail: {type: text, default: "."}}
    steps:
      - {create: Note, set: {text: "${text}${tail}"}}
  notes:
    parameters: {texts: list of text, tail: {type: text, default: "."}}
    steps:
      - {create: Note, set: {text: "${texts}${tail}"}}
  by_index:
    parameters: {items: list of number, i: {type: number, default: 1}}
    steps:
      - {create: Note, set: {text: "${items:item# i}"}}
      - {schedule: by_index, with: {items: "${items}", i: "${i + 1}"}, only_when: "i < items:count"}
  shrinking:
    parameters: {items: list of number}
    only_when: items is not empty
    steps:
      - {create: Note, set: {text: "${items:first item}"}}
      - {stop: yes, only_when: "items:first item is 0"}
      - {schedule: shrinking, with: {items: "${items:minus item:items:first item}"}}
  go:
    parameters: {items: {type: list of number, optional: yes}}
    steps:
"""
NUMBERS = list(range(1, 1101))  # several of a stored list's chunks, and of a worker's batches


def going(*steps):
    return APP + "".join(f"      - {step}\n" for step in steps)


def on_items(extra="", text="${this}"):
    return f'{{schedule: note, for_each: items, with: {{text: "{text}"}}, {extra}}}'


def test_each_item_gets_one_run_in_order_with_repeats_and_empty_entries(start):
    app = start(going(on_items()))
    job = app.run("go", items=[2, None, 2, *NUMBERS])
    assert notes(app) == ["2.", ".", "2.", *(f"{n}." for n in NUMBERS)]
    assert (counts(job), job.progress, job.total) == ({"done": 1104}, 1103, 1103)
    assert only(app.app.jobs(parent=job.job)).workflow == "note"


def test_the_step_gives_the_ids_of_its_runs(start):
    app = start(going(on_items("as: ids"), 'return: {ids: "${ids}"}'))
    job = app.run("go", items=NUMBERS[:20])
    assert job.to_json()["result"] == {"ids": [run.run for run in app.runs()[1:]]}


@pytest.mark.parametrize("given", [{"items": []}, {}])
def test_an_empty_list_is_done_at_once(start, given):
    app = start(going(on_items()))
    job = app.run("go", **given)
    assert (job.state, counts(job), job.total) == ("done", {"done": 1}, 0)


@pytest.mark.parametrize("texts", [[], ["a", "b"]])
def test_a_start_can_be_on_a_list(start, texts):
    app = start(going("stop: yes"))
    job = app.run("note", ("text", texts), tail="!")
    assert (job.state, job.total, notes(app)) == ("done", len(texts), [f"{text}!" for text in texts])


def test_arguments_are_worked_out_when_the_list_is_scheduled(start):
    app = start(going(on_items(text="${this + search for Note:count}")))
    app.run("go", items=[1, 2, 3])
    assert notes(app) == ["1.", "2.", "3."]


def test_each_item_gets_its_own_random_value(start):
    app = start(going(on_items(text="${random string(20)}")))
    app.run("go", items=[1, 1, 1])
    assert len(set(notes(app))) == 3


def test_batches_hold_up_to_so_many_items_and_progress_counts_items(start):
    step = '{schedule: notes, for_each: items, batch: 2, with: {texts: "${this}", tail: "/${this:sum}"}}'
    app = start(going(step))
    job = app.run("go", items=[1, 2, 3, 4, 5])
    assert notes(app) == ["1, 2/3", "3, 4/7", "5/5"]
    assert (counts(job), job.progress, job.total) == ({"done": 4}, 5, 5)


def test_batches_of_a_long_list_leave_nothing_out(start):
    app = start(going('{schedule: by_index, for_each: items, batch: 300, with: {items: "${this}"}}'))
    job = app.run("go", items=NUMBERS)
    assert sorted(map(int, notes(app))) == NUMBERS
    assert (job.progress, job.total) == (1100, 1100)


def test_an_interval_spaces_the_items_from_the_first_due_time(start):
    app = start(going(on_items("after: 1m, interval: 10s")))
    job = app.run("go", items=[1, 2, 3]).job
    assert [run.due - app.now for run in app.runs("waiting")] == [timedelta(seconds=n) for n in (60, 70, 80)]
    assert [run.run for run in app.app.runs(after=app.now + timedelta(seconds=70))] == ["run-4"]
    app.work("79s")
    assert (notes(app), app.app.job(job).progress) == (["1.", "2."], 2)
    app.work("1s")
    assert app.app.job(job).state == "done"


def test_a_step_can_cancel_some_items(start):
    app = start(going(on_items("as: ids"), 'cancel: "[ids:item# 2, ids:last item, ids:first item]"'))
    assert counts(app.run("go", items=[1, 2, 3, 4, 5])) == {"done": 3, "cancelled": 3}
    assert notes(app) == ["3.", "4."]


def test_an_item_can_cancel_items_of_its_own_list(start):
    app = start(going("stop: yes") + "  veto:\n    parameters: {id: text}\n    steps: [cancel: id]")
    app.run("veto", ("id", ["run-3", "run-5", "run-4", "run-4", "run-6", "run-6"]))
    assert [run.state for run in app.runs()] == ["done", "done", "cancelled", "done", "cancelled", "done"]


@pytest.mark.parametrize(("loop", "runs"), [("by_index", 1100), ("shrinking", 1101)])
def test_a_proven_loop_knows_its_total_from_the_start(start, loop, runs):
    app = start(going("stop: yes"))
    job = app.schedule(loop, items=NUMBERS)
    assert (app.app.job(job).progress, app.app.job(job).total) == (0, runs)
    advance(app, 7)
    assert (app.app.job(job).progress, app.app.job(job).total) == (7, runs)
    app.work()
    assert (app.app.job(job).progress, app.app.job(job).total) == (runs, runs)
    assert notes(app) == [str(n) for n in NUMBERS]


def test_a_loop_that_stops_early_ends_at_its_total(start):
    job = start(going("stop: yes")).run("shrinking", items=[1, 0, 3, 4])
    assert (job.progress, job.total) == (2, 2)


def test_totals_add_up_over_loops_and_lists(start):
    app = start(going(on_items(), '{schedule: by_index, with: {items: "${items}"}}'))
    job = app.run("go", items=[1, 2, 3])
    assert (job.progress, job.total) == (6, 6)
    assert app.run("note", text="a").total is None


def test_a_list_past_the_limit_is_refused(start):
    app = start(going("stop: yes"))
    too_many = ("a",) * (MAX_ITEMS + 1)
    with pytest.raises(TreadleError, match="at most 1,000,000"):
        app.app.schedule("note", for_each=("text", too_many))
    with pytest.raises(TreadleError, match="at most 1,000,000"):
        app.app.schedule("notes", {"texts": too_many})
    assert app.app.jobs() == []


@pytest.fixture
def written(monkeypatch):
    """The size of each row of values that goes to the database."""
    sizes, one, many = [], Connection.query, Connection.execute_many

    def measured(rows):
        for row in rows:
            sizes.append(len(repr(row)))
            yield row

    monkeypatch.setattr(Connection, "query", lambda self, sql, row=(): one(self, sql, *measured([row])))
    monkeypatch.setattr(Connection, "execute_many", lambda self, sql, rows: many(self, sql, list(measured(rows))))
    return sizes


@pytest.mark.parametrize(
    "step",
    [
        '{schedule: by_index, with: {items: "${items}"}}',
        '{schedule: shrinking, with: {items: "${items}"}}',
        '{schedule: idle, for_each: items, with: {all: "${items:sorted}"}}',
        "{schedule: nested, for_each: items}",
    ],
)
@pytest.mark.parametrize("database", ["sqlite"])
def test_what_is_written_grows_no_faster_than_the_list(start, written, monkeypatch, step):
    monkeypatch.setattr("treadle.engine.worker.batch.SECONDS", 60)  # batches of the same size on any machine
    app = start(
        going(step)
        + "  idle:\n    parameters: {all: {type: list of number, optional: yes}}\n    steps: [stop: yes]\n"
        + "  nested:\n    steps: [{schedule: idle, for_each: search for User, then: {schedule: idle}}]"
    )
    sizes = []
    for length in 60, 240:
        written.clear()
        assert app.run("go", items=NUMBERS[:length]).state == "done"
        sizes.append(sum(written))
    assert sizes[1] < 5 * sizes[0]


def test_a_list_may_hold_more_text_than_one_text_can(start):
    app = start("""
        workflows:
          count:
            parameters: {texts: list of text, one: {type: text, optional: yes}}
            steps: [return: {count: "${texts:count}"}]
    """)
    texts = ["x" * 600_000] * 20
    assert app.run("count", texts=texts).result == {"count": 20}
    assert app.run("count", ("one", texts), texts=[]).runs["done"] == 20
