"""Runs that share a transaction keep answers and read ahead, and still end as they would one at a time."""

import logging
import random
import re
import textwrap
from collections import Counter
from contextlib import contextmanager, suppress
from datetime import timedelta

import pytest
from support.harness import START
from support.proxy import Proxy

from treadle import App, Fail, Run, Thing, TreadleError, batches, each, field
from treadle.engine.state import read_ahead
from treadle.engine.worker import batch
from treadle.store.data import cache
from treadle.store.data.answers import Answers
from treadle.store.locks import Locks
from treadle.testing import Sandbox

YAML = """
workflows:
  match:
    parameters: {i: number}
    steps:
      - create: Contact
        match: [team, n]
        set: {team: "t${i modulo 7}", n: "${i}"}
  match_each:
    parameters: {numbers: list of number}
    steps:
      - create: Contact
        for_each: numbers
        match: [email]
        set: {email: "e${this}", n: "${this}"}
  guarded:
    parameters: {address: text}
    only_when: Search for Contact (email = address):count is 0
    steps:
      - create: Contact
        set: {email: "${address}"}
  copy_email:
    parameters: {order: Order}
    steps:
      - change: order
        set: {note: "${order's customer's email}"}
  one_by_one:
    parameters: {orders: list of Order, i: number}
    steps:
      - {change: "orders:item# i", set: {amount: "${this's amount + 1}"}}
      - {schedule: one_by_one, with: {orders: "${orders}", i: "${i + 1}"}, only_when: "i < orders:count"}
  passes_failures:
    parameters: {order: Order}
    steps:
      - {change: order, set: {note: Seen}}
      - {fail: Unlucky., only_when: order's amount modulo 50 is 0, on_error: continue}
  total:
    parameters: {i: number}
    steps:
      - create: Order
        set: {amount: "${i / 7}"}
      - create: Contact
        set: {n: "${Search for Order:each item's amount:sum}"}
  mixed:
    parameters: {i: number}
    steps:
      - create: Contact
        match: [team, active]
        set: {team: "t${i modulo 60}", active: "${i modulo 2 is 0}", email: "e${i modulo 90}"}
        on_error: continue
        as: contact
      - create: Order
        set:
          customer: ${contact}
          amount: ${Search for Order (customer = contact):each item's amount:sum + 1}
          note: ${Search for Contact (n = i modulo 50):last item's email}
      - fail: Unlucky.
        only_when: i modulo 13 is 0
"""


class Contact(Thing):
    email: str | None = field(unique=True)
    code: float | None = field(unique=True)
    team: str | None = None
    n: float = 0
    active: bool | None = None
    wait: timedelta | None = None
    tags: list[str]


class Order(Thing):
    customer: Contact | None = None
    watchers: list[Contact]
    amount: float = field(index=True, default=0)
    note: str | None = None


@pytest.fixture(autouse=True)
def whole_batches(monkeypatch):
    """How much a batch does then depends on no clock."""
    for module, name in ((batch, "SECONDS"), (read_ahead, "MOST_SECONDS"), (cache, "SEARCH_SECONDS")):
        monkeypatch.setattr(module, name, 1000)


@contextmanager
def sandbox_of(folder, url, *functions):
    folder.mkdir(exist_ok=True)
    (folder / "app.yaml").write_text(textwrap.dedent(YAML), encoding="utf-8")
    with App(folder, environ={}) as app:
        app.type(Contact), app.type(Order)
        declared = [app.transaction(function) for function in functions]
        with Sandbox(app, start=START, database_url=url) as box:
            yield box, *declared


# The same results


def anything(run: Run, seed: int) -> None:
    """Does a few things that depend on the seed, and logs what it reads."""
    for step in range(1 + seed % 3):
        one, other, kind = (seed // 3**step // divisor for divisor in (3, 701, 90001))
        with suppress(*[TreadleError] * (seed % 5 == 0)):
            run.log(act(run, kind % 16, one % 80, other % 80))
    if seed % 11 == 0:
        raise Fail("Unlucky.")


def act(run, kind, one, other):
    email, team = f"e{one}", f"t{other % 30}"
    if kind < 3:
        return run.create_or_change(Contact, {"email": email}, team=team, n=other).n
    if kind == 3:
        match = {"team": team, "active": [None, False, True][one % 3], "wait": timedelta(microseconds=one % 2 + 1)}
        return run.create_or_change(Contact, match, n=one, tags=[email]).n
    if kind == 4:
        return run.create(Contact, email=email, code=other, slug=f"Name {other % 2}").slug
    if kind == 5:
        return run.count(Contact, team=team), run.count(Contact, active=one % 2 == 0), run.count(Order, amount__gt=one)
    if kind == 6:
        return [each.email for each in run.search(Contact, team=team, order_by="-n", limit=3)]
    contact = run.search(Contact, email=email)[0]
    if kind == 7:
        run.change(contact, email=f"e{other}", team=team)
    elif kind == 8:  # passes unique values round, which one statement could not
        second = run.search(Contact, team=team)[0]
        codes = contact.code, second.code
        for thing, code in ((contact, 1000), (second, codes[0]), (contact, codes[1])):
            run.change(thing, code=code)
    elif kind == 9:
        run.delete(contact)
    elif kind in (10, 11):
        run.create(Order, customer=contact, amount=other, watchers=run.search(Contact, team=team))
    elif kind == 12:
        run.add(contact, tags=[team, f"t{one % 3}"])
    elif kind == 13:
        run.remove(contact, tags=[f"t{other % 3}"])
    elif kind == 14:
        run.delete(run.search(Order, customer=contact, limit=1))
    return contact.tags, [(each.amount, len(each.watchers)) for each in run.search(Order, customer=contact)]


def outcome(folder, url, seed):
    """Returns all that the runs did and left, with things numbered in the order of their first mention."""
    chance = random.Random(seed)
    with sandbox_of(folder, url, anything) as (box, function):
        app = box.app
        for given in (
            function.given(each([chance.randrange(10**9) for _ in range(350)])),
            app.workflow("mixed").given(i=each([chance.randrange(1000) for _ in range(100)])),
            app.workflow("match_each").given(numbers=[chance.randrange(120) for _ in range(100)]),
        ):
            app.schedule(given)
            box.work()
        app.schedule_many(function.given(chance.randrange(10**9)) for _ in range(100))
        box.work()
        lines = [
            *((run.state, run.error, round(run.workload, 6), [step.note for step in run.steps]) for run in box.runs()),
            *((c, c.email, c.code, c.team, c.n, c.active, c.tags, c.slug) for c in app.search(Contact)),
            *((o, o.customer, o.watchers, o.amount, o.note) for o in app.search(Order)),
        ]
    numbers = {}
    return [re.sub(r"\d{13}x\d+", lambda id: f"#{numbers.setdefault(id[0], len(numbers))}", str(x)) for x in lines]


@pytest.mark.parametrize("seed", range(2))
def test_runs_in_a_batch_end_as_they_do_one_at_a_time(tmp_path, environ, monkeypatch, seed):
    with monkeypatch.context() as plainly:
        plainly.setattr(batch, "MOST_RUNS", 1)
        plainly.setattr(Answers, "keep", lambda *arguments, **options: None)
        expected = outcome(tmp_path / "plain", None, seed)
    monkeypatch.setattr(batch, "MOST_RUNS", 150)
    for name, value in (("REST", 0), ("ENOUGH", 1000), ("WORTH", 0.01)):  # so that it always reads ahead
        monkeypatch.setattr(read_ahead, name, value)
    assert outcome(tmp_path / "batched", environ.get("TREADLE_DATABASE_URL"), seed) == expected
    assert all(any(words in line for line in expected) for words in ("is unique", "More than one", "Unlucky"))


# Round trips

RUNS = 1000
NUMBERS = list(range(RUNS))
SHUFFLED = random.Random(1).sample(NUMBERS, RUNS)


@pytest.fixture
def proxy(migrated_url):
    with Proxy(migrated_url) as proxy:
        yield proxy


def fill(run: Run) -> None:
    for i in range(RUNS):
        contact = run.create(Contact, n=i, team=f"t{i}", tags=["a", "b"])
        run.create(Order, customer=contact, amount=i)


def trips_a_run(box, proxy, given, runs=RUNS):
    job = box.app.schedule(given)
    before = proxy.round_trips
    box.work()
    trips = proxy.round_trips - before
    assert job.state == "done", job.report()
    return trips / runs


def by_unique(run: Run, i: int) -> None:
    run.create_or_change(Contact, {"email": f"{i // 2:05}@example.com"}, n=i)


def by_plain_field(run: Run, i: int) -> None:
    run.create_or_change(Contact, {"team": f"t{SHUFFLED[i] * 2}"}, email=f"e{i}")


def by_two_fields(run: Run, i: int) -> None:
    run.create_or_change(Contact, {"team": f"t{i % 400}", "n": i % 400}, code=i)


def unique_and_slug(run: Run, i: int) -> None:
    run.create(Contact, email=f"e{i}", slug=f"Name {i}")


def one_slug(run: Run, i: int) -> None:
    run.create(Contact, slug="Name")


def clashes(run: Run, i: int) -> None:
    with suppress(TreadleError):
        run.create(Contact, code=i - (i % 10 == 0))


def through_a_reference(run: Run, i: int) -> None:
    order = run.search(Order, amount=SHUFFLED[i], limit=1)[0]
    run.change(order, note=order.customer.team)


def range_of_another_type(run: Run, i: int) -> None:
    run.create(Contact, n=run.count(Order, amount__gt=i))


def list_fields(run: Run, i: int) -> None:
    contact = run.search(Contact, n=i)[0]
    run.add(contact, tags=["c"])
    run.remove(contact, tags=["a"])
    run.change(contact, n=-len(contact.tags))


def one_list(run: Run, i: int) -> None:
    run.add(run.search(Contact, n=0)[0], tags=[f"t{i}"])


def deletes(run: Run, i: int) -> None:
    contact = run.search(Contact, n=SHUFFLED[i])[0]
    run.delete(run.search(Order, customer=contact))
    run.delete(contact)


def last_of_its_own_type(run: Run, i: int) -> None:
    run.create(Order, amount=run.search(Order, amount__gt=0, order_by="-amount", limit=1)[0].amount + 1)


def long_list_of_its_own_type(run: Run, i: int) -> None:
    run.change(run.create(Order, amount=-1), note=str(len(run.search(Order, amount__lt=300))))


@pytest.mark.parametrize(
    ("function", "most"),
    [
        *((each, 0.1) for each in (by_unique, by_plain_field, by_two_fields, unique_and_slug, clashes, one_list)),
        *((each, 0.15) for each in (one_slug, through_a_reference, range_of_another_type, list_fields, deletes)),
        *((each, 1.1) for each in (last_of_its_own_type, long_list_of_its_own_type)),
    ],
)
def test_round_trips_of_a_list_in_python(tmp_path, proxy, function, most):
    with sandbox_of(tmp_path, proxy.url, fill, function) as (box, filling, work):
        box.run(filling.given())
        assert trips_a_run(box, proxy, work.given(each(NUMBERS))) <= most


def test_round_trips_in_the_app_file(tmp_path, proxy):
    with sandbox_of(tmp_path, proxy.url, fill) as (box, filling):
        box.run(filling.given())
        workflow, orders = box.app.workflow, box.app.search(Order)
        for given, most in (
            (workflow("match").given(i=each(NUMBERS)), 0.1),
            (workflow("match").given(i=each(SHUFFLED)), 0.1),
            (workflow("guarded").given(address=each([f"a{i // 2}" for i in NUMBERS])), 0.1),
            (workflow("match_each").given(numbers=SHUFFLED), 0.1),
            (workflow("copy_email").given(order=each([orders[i] for i in SHUFFLED])), 0.1),
        ):
            assert trips_a_run(box, proxy, given) <= most, given.name
        assert trips_a_run(box, proxy, workflow("total").given(i=each(NUMBERS[:300])), 300) <= 1.2


def test_round_trips_of_a_chain_a_trigger_and_separate_jobs(tmp_path, proxy):
    def link(run: Run, i: int) -> None:
        by_unique(run, i * 2)
        if i:
            run.schedule(chain.given(i - 1))

    def watch(run: Run, now: Order | None) -> None:
        run.create_or_change(Contact, {"email": f"order {now.amount}"})

    def orders(run: Run) -> None:
        for i in range(300):
            run.create(Order, amount=i)

    with App(tmp_path, environ={}) as app:
        app.type(Contact), app.type(Order), app.transaction(trigger=Order)(watch)
        chain = app.transaction(max_loops=300)(link)
        ordering, single = app.transaction(orders), app.transaction(range_of_another_type)
        with Sandbox(app, start=START, database_url=proxy.url) as box:
            assert trips_a_run(box, proxy, chain.given(299), 300) <= 1.2
            assert trips_a_run(box, proxy, ordering.given(), 300) <= 0.2
            app.schedule_many(single.given(i) for i in range(299))
            assert trips_a_run(box, proxy, single.given(299), 300) <= 0.25
            for i in range(299):  # a key keeps a start out of the short form
                app.schedule(single.given(i), key=f"key {i}")
            assert trips_a_run(box, proxy, single.given(299), 300) <= 0.3


def in_batches(run: Run, numbers: list[int]) -> None:
    for i in numbers:
        by_unique(run, i * 2)


def over_a_search(run: Run) -> None:
    run.log(sum(order.customer.n for order in run.search(Order, order_by="-amount", limit=200)))


def test_round_trips_of_loops_inside_a_run(tmp_path, proxy):
    with sandbox_of(tmp_path, proxy.url, fill, in_batches, over_a_search) as (box, filling, batched, looping):
        box.run(filling.given())
        assert trips_a_run(box, proxy, batched.given(batches(NUMBERS, 20))) <= 0.1
        assert trips_a_run(box, proxy, looping.given(), 200) <= 0.25


# With locks on single things


@pytest.fixture
def by_thing(monkeypatch):
    """Things are locked as where there are several workers."""
    note_workers = Locks.note_workers
    monkeypatch.setattr(Locks, "note_workers", lambda locks, count: note_workers(locks, 2))


def by_id(run: Run, one: Contact, other: Contact, order: Order, seed: int) -> None:
    """Does a few things that need no search, and logs what it reads."""
    for kind in (seed % 7, seed // 7 % 7):
        if kind < 2:
            run.change(one, n=one.n + other.n)
        elif kind == 2:
            run.add(other, tags=[f"t{seed % 5}"])
        elif kind == 3:
            run.change(order, customer=run.create(Contact, n=one.n), watchers=[one, other])
        elif kind == 4:
            run.change(order.customer, n=order.amount, tags=other.tags)
        run.log(f"{one.n} {other.tags} {order.customer.n} {[each.n for each in order.watchers]}")
    if seed % 31 == 0:
        raise Fail("Unlucky.")


def outcome_by_id(folder, url):
    chance = random.Random(1)

    def of_one(run: Run, one: Contact, others: list[Contact], orders: list[Order]) -> None:
        seed = int(one.n) * 7919 % 10007
        by_id(run, one, others[seed % len(others)], orders[seed % len(orders)], seed)

    with sandbox_of(folder, url, fill, of_one) as (box, filling, function):
        box.run(filling.given())
        contacts, orders = box.app.search(Contact)[:150], box.app.search(Order)[:15]
        box.app.schedule(function.given(each(chance.choices(contacts, k=200)), contacts[:15], orders))
        box.work()
        return [(run.state, [step.note for step in run.steps]) for run in box.runs()], [
            (contact.n, contact.tags) for contact in box.app.search(Contact)
        ]


def test_runs_that_lock_single_things_end_as_they_do_one_at_a_time(tmp_path, migrated_url, monkeypatch, by_thing):
    with monkeypatch.context() as plainly:
        plainly.setattr(batch, "MOST_RUNS", 1)
        runs, contacts = outcome_by_id(tmp_path / "plain", None)
    monkeypatch.setattr(batch, "MOST_RUNS", 40)
    assert outcome_by_id(tmp_path / "locked", migrated_url) == (runs, contacts)
    assert {state for state, _ in runs} == {"done", "failed"}


def reads(run: Run, order: Order) -> None:
    run.log(order.amount)


def changes(run: Run, order: Order) -> None:
    run.change(order, amount=order.amount + 1)


def changes_some(run: Run, order: Order) -> None:
    if order.amount % 10 == 3:
        run.change(order, note="Some")


def changes_through_a_reference(run: Run, order: Order) -> None:
    run.change(order.customer, n=order.customer.n + order.amount)


def changes_a_batch(run: Run, orders: list[Order]) -> None:
    for order in orders:
        changes(run, order)


def test_locks_on_single_things_cost_no_round_trip_each(tmp_path, proxy, by_thing):
    functions = reads, changes, changes_some, changes_through_a_reference
    with sandbox_of(tmp_path, proxy.url, fill, changes_a_batch, *functions) as (box, filling, *lists):
        box.run(filling.given())
        orders = box.app.search(Order)
        shuffled = [orders[i] for i in SHUFFLED]
        for given in (
            box.app.workflow("one_by_one").given(orders=orders, i=1),
            lists[0].given(batches(shuffled, 5)),
            *(function.given(each(items)) for function in lists[1:] for items in (orders, shuffled)),
            box.app.workflow("copy_email").given(order=each(shuffled)),
            box.app.workflow("passes_failures").given(order=each(shuffled)),
        ):
            assert trips_a_run(box, proxy, given) <= 0.1, given.name
        for order in orders[:299]:
            box.app.schedule(lists[2].given(order))
        assert trips_a_run(box, proxy, lists[2].given(orders[299]), 300) <= 0.3


# What a probe leaves alone


def test_a_probe_repeats_nothing_that_a_function_does_besides_using_its_run(tmp_path, proxy, capsys, caplog):
    seen, counts, log, total = set(), {"calls": []}, logging.getLogger("shop"), 0

    path = f"{tmp_path}/lines"

    def note(i):
        counts["calls"].append(i)

    def noisy(run: Run, i: int) -> None:
        nonlocal total
        total += 1
        note(i)
        print(i)
        log.warning("%s", i)
        if i not in seen:
            seen.add(i)
            run.create_or_change(Contact, {"email": f"e{i}"})
        with open(path, "a", encoding="utf-8") as file:  # noqa: PTH123
            file.write(f"{i}\n")

    def writes_first(run: Run, i: int) -> None:
        with (tmp_path / "lines").open("a", encoding="utf-8") as file:
            file.write(f"{i}\n")
        run.create_or_change(Contact, {"team": f"t{i}"})

    with sandbox_of(tmp_path, proxy.url, noisy, writes_first) as (box, first, second):
        trips = trips_a_run(box, proxy, first.given(each(NUMBERS)))
        trips_a_run(box, proxy, second.given(each(NUMBERS)))
        assert box.app.count(Contact) == 2 * RUNS
    lines = [str(i) for i in NUMBERS]
    assert (total, counts["calls"], capsys.readouterr().out.split()) == (RUNS, NUMBERS, lines)
    assert [record.message for record in caplog.records if record.name == "shop"] == lines
    assert Counter((tmp_path / "lines").read_text().split()) == Counter(lines * 2)
    assert trips <= 0.1
