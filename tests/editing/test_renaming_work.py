"""Work that is under way goes on through a rename, and means what it did. Most tests swap names."""

import io
import json
import tracemalloc
from datetime import timedelta

import pytest
from support.processes import Site, wait_until
from support.progress import notes, only

from treadle.app import deploying
from treadle.app.backups import back_up, restore
from treadle.app.past_runs import PastRunView
from treadle.editing.drafts.draft import Draft
from treadle.editing.drafts.going_live import describe, make_live
from treadle.errors import TreadleError

# An option's `means` never changes, so the notes show what a run took it for.
APP = """
constants: {broken: nothing, first: one, second: two}
options:
  State:
    Open: {means: open, other: x}
    Closed: {means: closed, other: y}
shapes:
  Move: {from: State, to: State, rest: list of Move}
services:
  crm: {url: URL, concurrency: 1}
  erp: {url: URL/wrong}
types:
  Note: {text: text}
  Task: {state: State, title: text, remark: text}
  Other: {n: number}
workflows:
  note:
    parameters: {a: State, b: {type: State, default: Closed}}
    steps:
      - {fail: It is broken., only_when: broken is "yes"}
      - {create: Note, set: {text: "${a's means} ${b's means}"}}
      - return: {x: "${a}", y: "${b}"}
  main:
"""
NOTE = ("workflows", "note")
SWAPS = [
    (("options", "State", "Open"), "means", "other"),
    (("options", "State"), "Open", "Closed"),
    (("shapes", "Move"), "from", "to"),
    (("types", "Task"), "title", "remark"),
    (("types",), "Task", "Other"),
    (("constants",), "first", "second"),
    (("services",), "crm", "erp"),
    ((*NOTE, "parameters"), "a", "b"),
    ((*NOTE, "steps", 2, "return"), "x", "y"),
    (("workflows",), "note", "main"),
]
WAIT = "{wait: {after: 1h}}"
ASK = "{http: {service: crm, url: /ask, returns: {move: Move}}, as: reply}"
SAY_REPLY = """{use: note, with: {a: "${reply's move's from}", b: "${reply's move's to}"}}"""
MOVE = {"from": "Open", "to": "Closed"}


def swaps(*chosen):
    for outer, one, other in chosen or SWAPS:
        yield from (((*outer, old), new) for old, new in ((one, "spare"), (other, one), ("spare", other)))


def go_live(app, renames, held=0):
    draft = Draft(app.folder)
    with draft.edit("Rename") as edit:
        for path, new in renames:
            edit.delete(path) if new is None else edit.rename(path, new)
    forecast = describe(draft, app.app).forecast
    assert held or not (forecast.held or forecast.outdated)
    said = make_live(draft, app.app)
    return forecast, said


@pytest.fixture
def main(start, web):
    def main(*steps, keys=(), more=""):
        web.script((200, {"move": MOVE}))
        lines = [*(f"    {each}\n" for each in keys), "    steps:\n", *(f"      - {each}\n" for each in steps)]
        return start((APP + "".join(lines) + more).replace("URL", web.url))

    return main


def swap_all(app):
    go_live(app, swaps())
    app.edit("", "")


@pytest.mark.parametrize(
    ("steps", "said"),
    [
        (["{schedule: note, with: {a: Open}, after: 1h}"], ["open closed"]),
        (
            ["{let: State.Open, as: it}", WAIT, """{use: note, with: {a: "${it}", b: Open}}"""],
            ["open open"],
        ),
        (
            [WAIT, """{create: Note, set: {text: "${first}"}, only_when: 'State.Open''s display is "Open"'}"""],
            ["one"],
        ),
        ([ASK, WAIT, SAY_REPLY, ASK.replace("as: reply", "as: again")], ["open closed"]),
        (
            ["{use: note, with: {a: Open}, as: it}", WAIT, """{use: note, with: {a: "${it's y}", b: "${it's x}"}}"""],
            ["open closed", "closed open"],
        ),
        (["{cancel_key: x, undo: {schedule: note, with: {a: Open}}}", WAIT, "{fail: Late.}"], ["open closed"]),
        (
            [
                "{let: State.Open, as: it}",
                """{schedule: note, for_each: All State, with: {a: "${this}"}, interval: 1h, then: {schedule: note, """
                """with: {a: "${job's results:first item's x}", b: "${it}"}}}""",
            ],
            ["open closed", "closed closed", "open open"],
        ),
    ],
    ids=["arguments", "a result", "an old step", "a reply", "a use", "an undo", "a list and its then"],
)
def test_stored_values_keep_their_meaning(main, web, steps, said):
    app = main(*steps)
    app.run("main")
    swap_all(app)
    app.work("3h")
    assert (notes(app), app.runs("held")) == (said, [])
    assert {each.path for each in web.requests} <= {"/ask"}


def test_starts_shapes_and_long_lists_follow_two_renames_in_a_row(main):
    given = """{a: "${this's from}", b: "${this's rest:last item's to}"}"""
    step = f"{{schedule: note, for_each: moves, with: {given}, interval: 1m}}"
    app = main(step, keys=["parameters: {moves: list of Move}"])
    app.run("main", moves=[{"from": "Open", "rest": [{"to": "Open"}] * 20}] * 40)
    app.schedule("main", None, {"after": timedelta(hours=2)}, moves=[MOVE | {"rest": [MOVE]}] * 20)
    app.schedule("note", a="Closed", b="Open")
    swap_all(app)
    go_live(app, [(("options", "State", "Closed"), "New"), (("options", "State", "New"), "To do")])
    app.edit("", "")
    app.work("3h")
    assert sorted(notes(app)) == ["closed open", *["open closed"] * 20, *["open open"] * 40]


def test_the_fields_inside_a_result_follow(main):
    more = """  pair:\n    steps: [{return: {both: {x: "${State.Open}", y: "${State.Closed}"}}}]\n"""
    say = """{use: note, with: {a: "${it's both's y}", b: "${it's both's x}"}}"""
    app = main("{use: pair, as: it}", WAIT, say, more=more)
    app.run("main")
    both = ("workflows", "pair", "steps", 0, "return", "both")
    go_live(app, [*swaps((both, "x", "y")), (both, "two sides"), (both[:2], "couple")])
    app.work("1h")
    assert notes(app) == ["closed open"]


def test_a_failed_run_that_has_begun_can_be_retried(main):
    app = main("{let: State.Open, as: it}", WAIT, """{use: note, with: {a: "${it}"}}""")
    app.edit("broken: nothing", "broken: 'yes'")
    job = app.run("main").job
    app.work("1h")
    swap_all(app)
    app.edit("broken: 'yes'", "broken: nothing")
    assert app.app.retry([job]).notes == []
    app.work()
    assert notes(app) == ["open closed"]


def test_a_reply_to_a_call_in_flight_is_read_by_the_names_that_it_went_out_with(main, web):
    app = main(ASK, SAY_REPLY)
    web.answer = lambda _: (go_live(app, swaps(SWAPS[1], SWAPS[6], SWAPS[9])), (200, {"move": MOVE}))[1]
    app.run("main")
    assert (notes(app), len(web.requests)) == (["open closed"], 1)


def test_signals_follow_with_their_keys_and_their_data(main):
    wait = """{wait: {signal: "moved ${state} ${n}", returns: {move: Move}}, as: reply}"""
    app = main("{wait: {after: '${n}h'}}", wait, SAY_REPLY, keys=["parameters: {state: State, n: number}"])
    app.run("main", state="Open", n=0)
    app.run("main", state="Open", n=1)
    app.app.signal("moved Open 1", '{"move": {"from": "open", "to": "Open"}}')
    swap_all(app)
    app.app.signal("moved Closed 0", '{"move": {"from": "Closed", "to": "Open"}}')
    app.work("1h")
    assert notes(app) == ["closed open", "open open"]


def test_a_triggers_things_follow_while_it_waits_and_before_it_fires(main, web):
    watch = """
  watch:
    trigger: Task
    steps:
      - {wait: {after: 1h}}
      - {create: Note, set: {text: "${thing before's state's means}>${thing now's state's means} ${thing now's title}"}}
"""
    steps = (
        "{create: Task, set: {state: Open, title: t, remark: r}, as: it}",
        WAIT,
        "{change: it, set: {state: Closed}}",
    )
    app = main(*steps, ASK, "{change: it, set: {title: u}}", more=watch)
    app.run("main")
    web.answer = lambda _: (go_live(app, swaps()), (200, {}))[1]
    app.work("3h")
    assert notes(app) == [">open t", "open>closed u"]


def test_an_undo_still_sees_the_data_as_its_step_did(main):
    found = 'search for Task(state = State.Open, title = \\"t\\"):first item\'s state'
    undo = f"""undo: {{schedule: note, with: {{a: "${{it's state}}", b: "${{{found}}}"}}}}"""
    more = """
  later:
    steps: [{create: Other}, {wait: {after: 1h}}]
  close:
    steps: [{change: search for Task, set: {state: Closed}}]
"""
    app = main("{create: Task, set: {state: Open, title: t}, as: it}", f"{{use: later, {undo}}}", more=more)
    job = app.run("main").job
    app.run("close")
    swap_all(app)
    app.app.cancel([job])
    app.work()
    assert notes(app) == ["open open"]


@pytest.mark.parametrize(
    "once_per",
    [
        "state",
        """'"to ":append state''s display'""",
        """'[state''s display, "x"]'""",
        "state's display:uppercase",
        "state's means",
    ],
)
def test_keys_and_used_values_follow_their_options(main, once_per):
    step = """{schedule: note, with: {a: "${state}"}, key: "remind ${state}", after: 1h}"""
    more = """  forget:\n    parameters: {state: State}\n    steps: [{cancel_key: "remind ${state}"}]\n"""
    app = main(step, keys=["parameters: {state: State}", f"once_per: {once_per}"], more=more)
    first = app.run("main", state="Open").job
    swap_all(app)
    assert app.run("note", state="Closed").job == first != app.run("note", state="Open").job
    app.run("forget", state="Closed")
    app.work("1h")
    assert notes(app) == ["closed closed"]


CUT = "state's display:truncated to 2"
LATER = "{schedule: note, with: {a: Open}, after: 1h, key: "


@pytest.mark.parametrize(
    ("keys", "steps", "said"),
    [
        ([f"once_per: {CUT}"], [], "`once_per` of `main` has used `Op`"),
        (["once_per: state's display:append long"], [], "`once_per` of `main` has used `Openxxx"),
        ([f"per: {CUT}", "concurrency: 1"], [], "`per` of `main` counts `Op`"),
        ([f"per: {CUT}", "rate: 1/h"], [], "`per` of `main` counts `Op`"),
        ([], [f'{LATER}"to ${{{CUT}}}"}}'], "`key` `to Op`"),
        ([], ["{let: state's display, as: it}", f'{LATER}"to ${{it}}"}}'], "`key` `to Open`"),
        ([], ["{let: All State, as: it}", f'{LATER}"to ${{it}}"}}'], "`key` `to "),
        ([], [f'{{wait: {{signal: "to ${{{CUT}}}"}}}}'], "signal's key `to Op`"),
        ([], [f'{{signal: "to ${{{CUT}}}"}}'], "signal's key `to Op`"),
    ],
)
def test_a_key_that_cannot_follow_stops_the_rename_until_a_person_decides(main, keys, steps, said):
    app = main(*steps, WAIT, keys=["parameters: {state: State, long: text}", *keys])
    app.run("main", state="Open", long="x" * 400)
    with pytest.raises(TreadleError, match=said):
        go_live(app, swaps(SWAPS[1]))
    assert app.eval("State.Open's means") == "open"
    draft = Draft(app.folder)
    with draft.edit("Decide") as edit:
        edit.change_data(only(describe(draft, app.app).forecast.data).choices[1][0])
    assert said in only(make_live(draft, app.app))


def test_a_key_that_cannot_follow_is_no_obstacle_while_none_is_stored(main):
    app = main(WAIT, keys=["parameters: {state: State}", f"once_per: {CUT}"])
    app.app.load()
    assert go_live(app, swaps(SWAPS[1]))[1] == []


def test_keys_follow_in_another_letter_case(main):
    wait = """{wait: {signal: "to ${state's display:lowercase}", returns: {move: Move}}, as: reply}"""
    keys = ["parameters: {state: State}", "concurrency: 1", "per: state's display:uppercase"]
    app = main(wait, SAY_REPLY, keys=keys)
    app.run("main", state="Open")
    swap_all(app)
    app.run("note", state="Closed")
    app.app.signal("to open", '{"move": {"from": "Open", "to": "Open"}}')
    app.work()
    assert notes(app) == []
    app.app.signal("to closed", '{"move": {"from": "Closed", "to": "Closed"}}')
    app.work()
    assert notes(app) == ["open open"] * 2


def test_a_signal_goes_by_the_type_of_the_wait_that_gets_it(main):
    other = """  other:\n    steps: [{wait: {after: 1h}}, {wait: {signal: it, returns: {a: text}}, as: it},
      {create: Note, set: {text: "${it's a}"}}]\n"""
    say = """{use: note, with: {a: "${it's a}"}}"""
    app = main(WAIT, "{wait: {signal: it, returns: {a: State}}, as: it}", say, more=other)
    app.run("main")
    app.run("other")
    app.app.signal("it", '{"a": "Open"}')
    swap_all(app)
    app.work("1h")
    assert sorted(notes(app)) == ["Open", "open closed"]


def test_limits_go_on_counting(main):
    keys = ["parameters: {state: State}", "concurrency: 1", "per: state"]
    app = main(WAIT, """{use: note, with: {a: "${state}"}}""", keys=keys)
    app.run("main", ("state", ["Open", "Open"]))
    swap_all(app)
    app.run("note", state="Closed")
    app.run("note", state="Open")
    for count in 2, 3, 4:
        app.work("1h")
        assert len(notes(app)) == count


def test_cron_history_and_a_loops_progress_go_with_the_workflow(main):
    loop = """
  count:
    parameters: {n: number}
    only_when: n <= 5
    budget: 1000
    steps:
      - {create: Other, set: {n: "${n}"}}
      - {schedule: count, with: {n: "${n + 1}"}, after: 10m}
"""
    app = main("{use: note, with: {a: Open}}", keys=["cron: 0 * * * *"], more=loop)
    job = app.run("count", n=1).job
    app.work("20m")
    tick, before = only(app.app.recurring()), app.app.job(job)
    renames = [(("workflows", "count", "parameters", "n"), "i"), (("workflows", "count"), "tally")]
    go_live(app, [*renames, (("workflows", "main"), "count")])
    app.edit("", "")
    assert [(each.workflow, each.next) for each in app.app.recurring()] == [("count", tick.next)]
    assert (app.app.job(job).progress, app.app.job(job).total) == (before.progress, before.total)
    app.work("1h")
    report, runs = app.app.job(job), app.runs(job=job)
    assert (report.workflow, report.state, report.progress) == ("tally", "done", before.total)
    assert (app.eval("search for Other's n"), notes(app)) == ([1, 2, 3, 4, 5], ["open closed"])
    assert {run.workflow for run in runs} == {"tally"} and app.app.run(runs[0].run).steps


def test_what_was_deleted_is_not_taken_for_what_has_its_name_now(main):
    app = main(
        WAIT, keys=["parameters: {state: State}"], more="  old:\n    steps: [{wait: {after: 1h}}, {schedule: old}]\n"
    )
    app.edit("    Closed:", "    Lost: {means: lost}\n    Closed:")
    app.run("old")
    app.schedule("main", state="Lost")
    lost = [(("options", "State", "Lost"), None), (("options", "State", "Open"), "Lost")]
    forecast, _ = go_live(app, [*lost, (("workflows", "old"), None), (("workflows", "main"), "old")], held=True)
    assert "`Lost (deleted)` is no longer an option" in only(forecast.held).reason
    app.work("1h")
    assert sorted(run.workflow for run in app.runs("held")) == ["old", "old (deleted)"]


def test_an_older_version_keeps_its_own_steps(main):
    app = main(WAIT, "{use: note, with: {a: Open}}")
    app.run("main")
    app.edit("with: {a: Open}", "with: {a: Closed}")
    app.app.load()
    forecast, _ = go_live(app, swaps(), held=True)
    assert [(each.is_held, each.why_not_upgraded) for each in forecast.outdated] == [(False, None)]
    app.work("1h")
    assert notes(app) == ["open closed"]


def test_a_version_that_could_not_be_read_stays_held(main):
    app = main(WAIT, "{create: Other, set: {n: 1}}", "{use: note, with: {a: Open}}")
    app.run("main")
    app.edit("Other: {n: number}", "Other: {}")
    app.edit(", set: {n: 1}", "")
    app.app.load()
    go_live(app, swaps(SWAPS[1]), held=True)
    app.edit("Other: {}", "Other: {n: number}")
    app.app.load()
    app.work("1h")
    assert "has come to mean something else" in only(app.runs("held")).error


def test_memory_does_not_grow_with_the_waiting_runs(main, monkeypatch):
    monkeypatch.setattr("treadle.store.journal.MOST_PENDING", 100)
    monkeypatch.setattr("treadle.store.renaming.PAGE", 50)
    app, peaks = main("""{schedule: note, with: {a: Open}, after: 1h}"""), []
    for count, old, new in (200, "Open", "Was"), (1000, "Was", "New"):
        with app.app.database.write(load=False) as unit:
            copies = f"SELECT job + 1 FROM copy WHERE job < {count * 1001}"
            unit.tx.journal.execute(
                f"WITH RECURSIVE copy(job) AS (SELECT {count * 1000} UNION ALL {copies}) INSERT INTO treadle_start "
                "(job, run, created, due, dated, workflow, version, arguments, workload) "
                "SELECT job, job, 0, 0, FALSE, 'note', ?, ?, 0 FROM copy",
                *(unit.deployment.definition.workflows["note"].version, json.dumps({"a": old, "b": "x" * 2000})),
            )
        app.edit(old, new)
        tracemalloc.start()
        app.app.data.rename("State", old, new)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert {app.app.run(f"run-{number}").arguments["a"] for number in (200_000, 1_001_000)} == {"New"}
    assert peaks[1] < peaks[0] + 500_000  # the added runs have 2 MB of arguments


TASK = "{create: Task, set: {title: Bolt, remark: old, state: Open}}"
SAY_TASK = """{create: Note, set: {text: "${search for Task's title} ${search for Task's state's means}"}}"""


def test_earlier_files_and_later_ones_each_get_their_own_names(main):
    app = main(TASK, "{schedule: note, with: {a: Open}, after: 1h}", WAIT, SAY_TASK, keys=["once_per: State.Open"])
    job, texts = app.run("main").job, [(app.folder / "app.yaml").read_text()]
    swap_all(app)
    texts.append((app.folder / "app.yaml").read_text())
    for text, name in zip([*texts, texts[0]], ["main", "note", "main"], strict=True):
        app.write(text)
        assert deploying.deploy(app.app.database).held == ()
        assert app.schedule(name) == job
    app.work("1h")
    assert sorted(notes(app)) == ["Bolt open", "open closed"]


@pytest.mark.parametrize("is_swapped", [False, True], ids=["from before", "from after"])
def test_a_restored_backup_follows_the_files(main, is_swapped):
    app = main(TASK, "{schedule: note, with: {a: Open}, after: 1h}", WAIT, SAY_TASK)
    app.run("main")
    text, before, after = (app.folder / "app.yaml").read_text(), io.BytesIO(), io.BytesIO()
    back_up(app.app.database, before)
    swap_all(app)
    back_up(app.app.database, after)
    if is_swapped:
        app.write(text)
        app.app.load()
    app.close()
    app.edit("", "")
    restore(app.app.database, io.BytesIO((after if is_swapped else before).getvalue()), "it", replace=True, resume=True)
    app.edit("", "")
    app.work("1h", app.new_worker())
    assert sorted(notes(app)) == ["Bolt open", "open closed"]


def test_a_process_with_the_old_names_starts_what_it_meant(main):
    app = main(WAIT)
    old = app.app
    app.edit("", "")
    swap_all(app)
    old.cancel([old.schedule("main").job])  # it has now seen the current app
    old.schedule("note", {"a": "Open"})
    old.schedule("note", {"b": "Open"}, for_each=("a", ("Closed",)))
    app.work()
    assert sorted(notes(app)) == ["closed open", "open closed"]


def test_a_start_whose_workflow_reads_the_same_follows_a_swap_too(main):
    app = main("""{create: Note, set: {text: "${a's means}"}}""", keys=["parameters: {a: State}"])
    old = app.app
    app.edit("", "")
    go_live(app, swaps(SWAPS[1]))
    for _ in range(2):
        old.schedule("main", {"a": "Open"})
    app.work()
    assert notes(app) == ["open", "open"]


@pytest.mark.parametrize("is_live", [False, True], ids=["in the draft", "live"])
def test_a_past_run_has_the_new_names(main, is_live):
    app = main(ASK, keys=["parameters: {a: State, b: Move}"])
    app.run("main", a="Open", b=MOVE)
    renames = [*swaps(SWAPS[2], (("workflows", "main", "parameters"), "a", "b")), (("options", "State", "Open"), "New")]
    draft = Draft(app.folder)
    with draft.edit("Rename") as edit:
        for path, new in [*renames, (("workflows", "main"), "ask")]:
            edit.rename(path, new)
    if is_live:
        make_live(draft, app.app)
    with app.app.database.view(PastRunView) as view:
        past = view.past_run(only(app.runs()).run, draft.state().pending)
    move = {"to": "New", "from": "Closed"}
    assert (past.workflow, past.arguments["b"], str(past.types["b"])) == ("ask", "New", "State")
    for each in past.arguments["a"], past.results["#1"][1]["move"]:
        assert {name: each[name] for name in move} == move


def test_the_list_of_changes_calls_a_rename_a_rename(main):
    app = main(WAIT)
    draft = Draft(app.folder)
    with draft.edit("Rename") as edit:
        for path, new in (("services", "erp"), "books"), (("constants", "first"), "top"), (("types", "Task"), "Card"):
            edit.rename(path, new)
        edit.set(("types", "Card", "title"), "number")
    assert [*map(str, describe(draft, app.app).forecast.changed)] == [
        "renamed constant first → top",
        "changed field Card's title: text -> number",
        "renamed service erp → books",
        "renamed type Task → Card",
    ]


SENDING = """
types:
  Other: {n: number, by: text}
workflows:
  send:
    parameters: {n: number, unused: {type: number, default: 0}}
    only_when: n <= 60
    steps:
      - {http: {url: "URL/${n}"}}
      - {create: Other, set: {n: "${n}", by: loop}}
      - {schedule: send, with: {n: "${n + 1}"}}
  each:
    parameters: {n: number}
    steps: [{create: Other, set: {n: "${n}", by: list}}]
"""


def test_workers_that_started_with_the_old_names_do_each_item_once(tmp_path, environ, web):
    with Site(tmp_path, SENDING.replace("URL", web.url), environ) as site:
        workers = site.workers(2)

        def answer(request):
            if request.path == "/30":
                jobs.append(site.schedule("each", ("n", tuple(map(float, range(3000))))))
                wait_until(lambda: site.app.job(jobs[1]).progress)
                parameters = (("workflows", "send", "parameters"), "n", "unused")
                go_live(site, swaps(parameters, (("workflows",), "send", "each")))
            return 200, {}

        web.answer, jobs = answer, []
        jobs.append(site.schedule("send", n=1.0))
        assert [(each.state, each.workflow) for each in map(site.ended, jobs)] == [("done", "each"), ("done", "send")]
        assert [each.path for each in web.requests] == [f"/{n}" for n in range(1, 61)]
        for by, items in ("loop", range(1, 61)), ("list", range(3000)):
            assert sorted(site.eval(f'search for Other(by = "{by}")\'s n')) == [*items]
        assert all(each.is_alive for each in workers)
