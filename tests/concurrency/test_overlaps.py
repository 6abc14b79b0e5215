"""Runs on different workers give the same result as if they went one at a time.

Each case also runs with the locks switched off, where its result must be wrong: that shows that the runs did overlap.
SQLite has one writer at a time, so there the workers are only started together.
"""

import random
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest
from concurrency import wrappers
from support.apps import EVERY_SECOND
from support.processes import FORKS, wait_until

APP = """
types:
  Doctor: {name: text, on call: yes/no, wards: list of text}
  Left: {saw: number}
  Right: {saw: number}
  Tag: {name: text}
  Post: {tag: Tag}
  Counter: {value: number}
  Entry: {loop: number, n: number}
  Checking: {n: number, balance: number}
  Savings: {n: number, balance: number}
workflows:
  prepare:
    steps:
      - {create: Doctor, for_each: '["Ada", "Bo"]', set: {name: "${this}", on call: yes}}
      - {create: Tag, set: {name: old}}
      - {create: Counter, set: {value: 0}}
      - {create: Checking, for_each: "[0, 1, 2, 3]", set: {n: "${this}", balance: 0}}
      - {create: Savings, for_each: "[0, 1, 2, 3]", set: {n: "${this}", balance: 0}}
  go_home:
    parameters: {who: Doctor, other: Doctor}
    steps:
      - {change: who, set: {on call: no}, only_when: other's on call}
  go_home_unless_last:
    parameters: {who: Doctor}
    steps:
      - {change: who, set: {on call: no}, only_when: "search for Doctor(on call = yes):count > 1"}
  take_ward:
    parameters: {who: Doctor, ward: text}
    steps:
      - {change: who, add: {wards: "${ward}"}}
  leave_ward:
    parameters: {who: Doctor, ward: text}
    steps:
      - {change: who, remove: {wards: "${ward}"}}
  delete_this_tag:
    parameters: {tag: Tag}
    steps:
      - delete: tag
      - {let: "search for Post:count", as: posts}
  refer_to_this_tag:
    parameters: {tag: Tag}
    steps:
      - {create: Post, set: {tag: "${tag}"}}
  go_home_if_both_are_on:
    parameters: {who: Doctor, one: Doctor, other: Doctor}
    steps:
      - {change: who, set: {on call: no}, only_when: one's on call and other's on call}
  refer_or_delete:
    parameters: {tag: Tag, n: number}
    steps:
      - {create: Post, set: {tag: "${tag}"}, only_when: n is 0}
      - {delete: tag, only_when: n is 1}
      - {let: "search for Post:count", as: posts, only_when: n is 1}
  count_on:
    parameters: {counter: Counter, n: number}
    steps:
      - {change: counter, set: {value: "${this's value + 1}"}}
      - {create: Entry, set: {n: "${counter's value}"}}
  open_accounts:
    parameters: {n: number}
    steps:
      - {create: Counter, set: {value: 0}}
  move:
    parameters: {source: Counter, target: Counter}
    steps:
      - {change: source, set: {value: "${this's value - 1}"}}
      - {change: target, set: {value: "${this's value + 1}"}}
  left:
    steps:
      - {create: Left, set: {saw: "${search for Right:count}"}}
  right:
    steps:
      - {create: Right, set: {saw: "${search for Left:count}"}}
  create_if_none:
    steps:
      - {create: Tag, set: {name: new}, only_when: 'search for Tag(name = "new"):count is 0'}
  match:
    steps:
      - {create: Tag, set: {name: new}, match: [name]}
  delete_tag:
    steps:
      - delete: search for Tag
      - {let: "search for Post:count", as: posts}  # which sends the writes before the two runs meet
  refer_to_tag:
    steps:
      - {create: Post, set: {tag: "${search for Tag:first item}"}}
  remind:
    steps:
      - {schedule: tag, after: 1d, key: reminder}
  tag:
    steps:
      - {create: Tag, set: {name: new}}
  ask_for_welcome:
    steps:
      - {schedule: welcome, with: {name: new}}
  welcome:
    parameters: {name: text}
    once_per: name
    steps:
      - {create: Tag, set: {name: "${name}"}}
  hourly:
    rate: 1/h
    steps:
      - {create: Tag, set: {name: new}}
  alone:
    concurrency: 1
    steps:
      - http: {url: "${env API}"}
  count:
    parameters: {n: number}
    steps:
      - {let: "search for Counter:first item", as: counter}
      - {change: counter, set: {value: "${this's value + 1}"}}
      - {create: Entry, set: {n: "${counter's value}"}}
  loop:
    parameters: {loop: number, n: number, last: number}
    steps:
      - {create: Entry, set: {loop: "${loop}", n: "${n}"}}
      - {schedule: loop, with: {loop: "${loop}", n: "${n + 1}", last: "${last}"}, only_when: n < last}
  save:
    parameters: {source: number, target: number, amount: number}
    steps:
      - {change: search for Checking(n = source), set: {balance: "${this's balance - amount}"}}
      - {change: search for Savings(n = target), set: {balance: "${this's balance + amount}"}}
  withdraw:
    parameters: {source: number, target: number, amount: number}
    steps:
      - {change: search for Savings(n = source), set: {balance: "${this's balance - amount}"}}
      - {change: search for Checking(n = target), set: {balance: "${this's balance + amount}"}}
"""

NEW_TAGS = 'search for Tag(name = "new"):count'

with_and_without_locks = pytest.mark.parametrize(
    ("database", "locked"),
    [("sqlite", True), ("postgres", True), ("postgres", False)],
    ids=["sqlite", "postgres", "postgres without locks"],
)
on_postgres = pytest.mark.parametrize("database", ["postgres"])


@pytest.fixture
def site(open_site):
    site = open_site(APP)
    site.app.follower(site.schedule("prepare")).run()
    return site


@pytest.fixture
def locks(locked):
    return [(wrappers.among_others if locked else wrappers.without_locks,)]


@pytest.fixture
def overlapping(database, locks):
    """The wrappers that make the first runs of two workers overlap."""
    return [*locks, (wrappers.meet_after_a_run, FORKS.Barrier(2))] if database == "postgres" else []


def work_off(site, count, wrappers):
    """Returns what the workers wrote to stderr."""
    started = [site.start("work", "--until-idle", wrappers=wrappers) for _ in range(count)]
    assert [worker.wait() for worker in started] == [0] * count
    assert not [run.error for state in ("failed", "held") for run in site.app.runs(state=state)]
    return "".join(worker.stderr for worker in started)


def conflicts(stderr):
    return [line for line in stderr.splitlines() if line.startswith("Conflict:")]


@with_and_without_locks
def test_two_runs_that_each_read_one_thing_and_change_the_other(site, overlapping, locked):
    ada, bo = site.eval("search for Doctor's unique id")
    site.schedule("go_home", who=ada, other=bo)
    site.schedule("go_home", who=bo, other=ada)
    work_off(site, 2, overlapping)
    assert site.eval("search for Doctor(on call = yes):count") == (1 if locked else 0)


@with_and_without_locks
def test_a_search_is_not_overtaken_by_a_change_to_one_thing(site, overlapping, locked):
    ada, bo = site.eval("search for Doctor's unique id")
    site.schedule("go_home", who=ada, other=bo)
    site.schedule("go_home_unless_last", who=bo)
    work_off(site, 2, overlapping)
    assert site.eval("search for Doctor(on call = yes):count") == (1 if locked else 0)


@with_and_without_locks
def test_no_change_to_a_list_field_is_lost(site, overlapping, locked):
    ada = site.eval("search for Doctor:first item's unique id")
    site.app.follower(site.schedule("take_ward", ("ward", ("A", "B")), who=ada)).run()
    for ward in "AB":
        site.schedule("leave_ward", who=ada, ward=ward)
    work_off(site, 2, overlapping)
    assert site.eval("search for Doctor(wards is empty):count") == (2 if locked else 1)


@with_and_without_locks
def test_no_reference_is_left_to_a_thing_that_another_run_deletes_by_its_id(site, overlapping, locked):
    tag = site.eval("search for Tag:first item's unique id")
    site.schedule("refer_to_this_tag", tag=tag)
    site.schedule("delete_this_tag", tag=tag)
    work_off(site, 2, overlapping)
    assert site.eval("search for Tag:count") == 0
    assert site.eval("search for Post(tag is empty):count") == (1 if locked else 0)


@with_and_without_locks
def test_two_runs_that_each_search_one_type_and_create_the_other(site, overlapping, locked):
    site.schedule("left")
    site.schedule("right")
    work_off(site, 2, overlapping)
    saw = site.eval("search for Left's saw") + site.eval("search for Right's saw")
    assert sorted(saw) == ([0, 1] if locked else [0, 0])


@with_and_without_locks
@pytest.mark.parametrize("workflow", ["create_if_none", "match", "ask_for_welcome"])
def test_what_is_to_be_made_once_is_made_once(site, overlapping, locked, workflow):
    site.schedule(workflow)
    site.schedule(workflow)
    work_off(site, 2, overlapping)
    assert site.eval(NEW_TAGS) == (1 if locked else 2)


@with_and_without_locks
def test_no_reference_is_left_to_a_thing_that_another_run_deletes(site, overlapping, locked):
    site.schedule("refer_to_tag")
    site.schedule("delete_tag")
    work_off(site, 2, overlapping)
    assert site.eval("search for Tag:count") == 0
    assert site.eval("search for Post(tag is empty):count") == (1 if locked else 0)


@with_and_without_locks
@pytest.mark.parametrize("case", ["write skew", "search", "counter", "reference"])
def test_the_items_of_a_shared_list_end_as_if_they_went_one_at_a_time(site, overlapping, locked, case):
    ada, bo, tag, counter = (
        thing for name in ("Doctor", "Tag", "Counter") for thing in site.eval(f"search for {name}'s unique id")
    )
    doctors, two, on_call = ("who", (ada, bo)), ("n", (0.0, 1.0)), "search for Doctor(on call = yes):count is 1"
    workflow, items, arguments, is_right = {
        "write skew": ("go_home_if_both_are_on", doctors, {"one": ada, "other": bo}, on_call),
        "search": ("go_home_unless_last", doctors, {}, on_call),
        "counter": ("count_on", two, {"counter": counter}, "search for Counter:first item's value is 2"),
        "reference": ("refer_or_delete", two, {"tag": tag}, "search for Post(tag is empty):count is 1"),
    }[case]
    job = site.schedule(workflow, items, **arguments)
    work_off(site, 2, [(wrappers.among_others,), *overlapping])
    assert (site.app.job(job).progress, site.eval(is_right)) == (2, locked)


@with_and_without_locks
def test_one_run_waits_under_a_key(site, overlapping, locked):
    site.schedule("remind")
    site.schedule("remind")
    work_off(site, 2, overlapping)
    assert len(list(site.app.runs(state="waiting"))) == (1 if locked else 2)


@with_and_without_locks
@pytest.mark.parametrize("workflow", ["hourly", "alone"])
def test_a_limit_lets_one_of_two_runs_through(site, web, overlapping, locked, workflow):
    web.block()
    jobs = [site.schedule(workflow), site.schedule(workflow)]
    site.workers(2, wrappers=overlapping)

    def runs():
        return [run for job in jobs for run in site.app.runs(job=job)]

    wait_until(lambda: all(run.state != "waiting" or run.waiting_for for run in runs()))
    assert sum(run.state != "waiting" for run in runs()) == (1 if locked else 2)


@with_and_without_locks
def test_a_tick_that_two_workers_see_is_one_run(open_site, database, locks, locked):
    site = open_site(EVERY_SECOND)
    meeting = [(wrappers.meet_at_a_tick, FORKS.Barrier(2))] if database == "postgres" else []
    site.workers(2, wrappers=[*locks, *meeting])
    wait_until(lambda: len(set(site.eval("search for Tick's due"))) >= 3)
    ticks = site.eval("search for Tick's due")
    assert (len(ticks) == len(set(ticks))) == locked


@with_and_without_locks
@pytest.mark.parametrize("is_named", [False, True], ids=["searched for", "named"])
def test_a_counters_log_is_in_creation_order(site, overlapping, locked, is_named):
    counter = {"counter": site.eval("search for Counter:first item's unique id")} if is_named else {}
    for _ in range(8):
        site.schedule("count_on" if is_named else "count", ("n", (0.0,) * 25), **counter)
    work_off(site, 2, [*overlapping, (wrappers.batches_of, 3)])
    assert (site.eval("search for Entry's n") == list(range(1, 201))) == locked


@on_postgres
def test_a_loop_that_moves_to_a_worker_with_an_older_transaction_still_creates_in_order(site):
    first, second = wrappers.Stop(), wrappers.Stop()
    site.schedule("loop", loop=1.0, n=1.0, last=2.0)
    site.schedule("loop", loop=2.0, n=1.0, last=1.0)
    leaving = site.start("work", wrappers=[(wrappers.batches_of, 1), (wrappers.stop_before_a_run, first)])
    first.wait()
    site.start("work", wrappers=[(wrappers.batches_of, 2), (wrappers.stop_after_a_run, second)])
    second.wait()
    leaving.signal(signal.SIGTERM)
    first.release()
    assert leaving.wait() == 0
    second.release()
    wait_until(lambda: site.eval("search for Entry:count") == 3)
    assert site.eval("search for Entry(loop = 1)'s n") == [1, 2]


@with_and_without_locks
def test_random_transfers_add_up_without_deadlocks(site, request, environ, overlapping, locked):
    chance, expected = random.Random(1), {"Checking": [0] * 4, "Savings": [0] * 4}
    # Without locks, opposite orders would only deadlock, a second at a time.
    ways = [("save", "Checking", "Savings"), ("withdraw", "Savings", "Checking")][: 2 if locked else 1]
    for number in range(20):
        workflow, out_of, into = ways[number % len(ways)]
        source, target = (chance.randrange(4), chance.randrange(4)) if locked else (0, 0)
        amounts = tuple(float(chance.randint(1, 99)) for _ in range(15))
        site.schedule(workflow, ("amount", amounts), source=float(source), target=float(target))
        expected[out_of][source] -= sum(amounts)
        expected[into][target] += sum(amounts)
    stderr = work_off(site, 4, [(wrappers.batches_of, 3), (wrappers.note_conflicts,), *overlapping[: not locked]])

    assert ({name: site.eval(f"search for {name}'s balance") for name in expected} == expected) == locked
    if locked and environ:
        print(len(conflicts(stderr)), "retries")
        assert len(conflicts(stderr)) <= 100  # as many as there are slices
        sql = "SELECT deadlocks FROM pg_stat_database WHERE datname = current_database()"
        assert request.getfixturevalue("postgres").execute(sql, environ["TREADLE_DATABASE_URL"]) == [(0,)]
        assert "deadlock" not in stderr


@with_and_without_locks
def test_lists_that_move_between_things_of_one_type_add_up_without_deadlocks(site, overlapping, locked):
    site.app.follower(site.schedule("open_accounts", ("n", (0.0,) * 29))).run()
    chance, expected = random.Random(1), dict.fromkeys(site.eval("search for Counter's unique id"), 0)
    accounts = list(expected) if locked else list(expected)[:2]  # opposite orders would then only deadlock
    for _ in range(12):
        source = chance.choice(accounts) if locked else accounts[0]
        targets = chance.choices([each for each in accounts if each != source], k=20)
        site.schedule("move", ("target", tuple(targets)), source=source)
        expected[source] -= len(targets)
        for target in targets:
            expected[target] += 1
    meeting = overlapping[:1] if locked else overlapping
    stderr = work_off(site, 4 if locked else 2, [(wrappers.batches_of, 3), (wrappers.note_conflicts,), *meeting])
    assert (site.eval("search for Counter's value") == list(expected.values())) == locked
    assert "deadlock" not in stderr


@on_postgres
def test_jobs_that_change_other_things_of_one_type_go_side_by_side(site):
    stop, (ada, bo) = wrappers.Stop(), site.eval("search for Doctor's unique id")
    site.workers(1, wrappers=[(wrappers.among_others,), (wrappers.stop_after_a_run, stop)])
    first = site.schedule("take_ward", who=ada, ward="A")
    stop.wait()
    site.start("work")
    waiting, free = site.schedule("take_ward", who=ada, ward="B"), site.schedule("take_ward", who=bo, ward="C")
    assert site.ended(free).state == "done"
    assert [site.app.job(job).state for job in (first, waiting)] == ["active", "active"]
    stop.release()
    assert site.ended(waiting).state == "done"
    assert site.eval("search for Doctor's wards") == ["A", "B", "C"]


@with_and_without_locks
def test_once_cancel_returns_a_running_job_commits_nothing_more(site, request, environ, locked):
    stop, job = wrappers.Stop(), site.schedule("loop", loop=1.0, n=1.0, last=1e9)
    with site.app.database.write(load=False):  # which gives the job a row, in place of the start that a worker deletes
        pass
    unlocked = [] if locked else [(wrappers.without_job_locks,)]
    worker = site.start("work", wrappers=[*unlocked, (wrappers.stop_after_a_run, stop)])
    stop.wait()

    def cancel():
        site.app.cancel([job])
        return site.eval("search for Entry:count")

    with ThreadPoolExecutor() as pool:
        cancelled = pool.submit(cancel)
        if environ:
            server = request.getfixturevalue("postgres")
            wait_until(lambda: cancelled.done() or server.execute("SELECT 1 FROM pg_locks WHERE NOT granted"))
        waited = not cancelled.done()
        stop.release()
    assert waited == locked
    if locked:
        worker.signal(signal.SIGTERM)
        assert worker.wait() == 0
        assert (site.app.job(job).state, site.eval("search for Entry:count")) == ("cancelled", cancelled.result())


@on_postgres
@pytest.mark.parametrize("workflows", [("count", "match"), ("tag", "tag")], ids=["other types", "adding to one type"])
def test_jobs_that_need_not_wait_for_each_other_do_not(site, workflows):
    stop = wrappers.Stop()
    first = site.schedule(workflows[0], **{"n": 0.0} if workflows[0] == "count" else {})
    site.start("work", wrappers=[(wrappers.stop_after_a_run, stop)])
    stop.wait()
    site.start("work")
    assert site.ended(site.schedule(workflows[1])).state == "done"
    assert site.app.job(first).state == "active"
    stop.release()
    assert site.ended(first).state == "done"


@on_postgres
def test_a_job_that_waits_for_a_long_step_does_not_keep_other_jobs_waiting(site):
    stop = wrappers.Stop()
    site.schedule("count", n=0.0)
    site.start("work", wrappers=[(wrappers.stop_after_a_run, stop)])
    stop.wait()
    waiting, free = site.schedule("count", n=0.0), site.schedule("tag")
    site.start("work")
    assert site.ended(free).state == "done"
    stop.release()
    assert site.ended(waiting).state == "done"
    assert site.eval("search for Entry's n") == [1, 2]
