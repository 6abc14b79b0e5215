"""Four workers under a seeded series of faults, with rounds of work and separate jobs fed in while the faults last.

The seed fixes the faults and the work. Where each fault lands is up to the machine.
"""

import itertools
import random
import signal
import time
from collections import Counter
from contextlib import ExitStack

from concurrency import wrappers
from support import job_functions
from support.processes import SHORT_LEASE, Process, Site, wait_until
from support.proxy import Proxy
from support.separate_jobs import SeparateJobs
from support.web import WebServer

APP = """
types:
  Account: {n: number, balance: number}
  Hop: {name: text}
  Item: {name: text}
  Receipt: {name: text}
  End: {name: text}
workflows:
  open_account:
    parameters: {n: number}
    steps:
      - {create: Account, set: {n: "${n}", balance: 0}}
  round:
    parameters:
      round: text
      items: list of number
      orders: list of number
      places: list of number
      sources: list of number
      targets: list of number
    steps:
      - schedule: hop
        with: {round: "${round}", n: 1}
        then: {schedule: end, with: {name: "${round} hops ${job's done}"}}
      - schedule: item
        for_each: items
        with: {name: "${round}-${this}"}
        then: {schedule: end, with: {name: "${round} items ${job's done}"}}
      - schedule: transfer
        for_each: places
        with: {source: "${sources:item# this}", target: "${targets:item# this}", amount: "${this}"}
        then: {schedule: end, with: {name: "${round} transfers ${job's done}"}}
      - schedule: order
        for_each: orders
        with: {name: "${round}-${this}"}
        then: {schedule: end, with: {name: "${round} orders ${job's done}"}}
  hop:
    parameters: {round: text, n: number}
    steps:
      - {create: Hop, set: {name: "${round}-${n}"}}
      - {schedule: hop, with: {round: "${round}", n: "${n + 1}"}, only_when: n < 30}
  item:
    parameters: {name: text}
    steps:
      - {create: Item, set: {name: "${name}"}}
  transfer:
    parameters: {source: number, target: number, amount: number}
    steps:
      - {change: search for Account(n = source), set: {balance: "${this's balance - amount}"}}
      - {change: search for Account(n = target), set: {balance: "${this's balance + amount}"}}
  order:
    parameters: {name: text}
    steps:
      - {http: {url: "${env API}/a/${name}", headers: {Seat: "${env SEAT}"}, returns: {path: text}}, as: a}
      - {http: {url: "${env API}/b/${name}", returns: {path: text}}, as: b}
      - {http: {url: "${env API}/c/${name}", returns: {path: text}}, as: c}
      - {http: {method: POST, url: "${env API}/pay/${name}", returns: {path: text}}, as: paid}
      - {create: Receipt, set: {name: "${a's path} ${b's path} ${c's path} ${paid's path}"}}
  end:
    parameters: {name: text}
    steps:
      - {create: End, set: {name: "${name}"}}
"""

WORKERS, ACCOUNTS, ROUNDS_AT_ONCE = 4, 8, 4
SIZES = {"hops": 30, "items": 30, "transfers": 10, "orders": 4}  # of a round
FAULTS = {"kill": 30, "freeze": 15, "long freeze": 10, "cut": 25, "strand": 7, "lost reply": 10, "crash": 3}  # weights
CALL_SECONDS = 0.25
PATIENCE = 120


class Seat:
    """A place for one worker, with a way to the database of its own."""

    def __init__(self, number, site, proxy, wrapped, outputs):
        self.proxy, self.thaws, self._number = proxy, None, number
        self._site, self._wrapped, self._outputs = site, wrapped, outputs
        self._start()

    def tend(self):
        if self.thaws and time.monotonic() >= self.thaws:
            self.thaws = None
            self.send(signal.SIGCONT)
        if not self.worker.is_alive:  # it may give up only where it could not reach the database to begin with
            assert self.worker.wait() == 2 and wrappers.AT_WORK not in self.worker.stderr, self.worker.stderr
            self.replace()

    def send(self, number):
        try:
            self.worker.signal(number)
        except (AssertionError, ProcessLookupError):
            assert not self.worker.is_alive  # `tend` judges why

    def freeze(self, seconds):
        self.send(signal.SIGSTOP)
        self.thaws = self.thaws or time.monotonic() + seconds

    def replace(self):
        self.close()
        self._start()

    def close(self):
        self.worker.close()
        assert "Traceback" not in self.worker.stderr, self.worker.stderr

    def _start(self):
        variables = self._site.environ | {"TREADLE_DATABASE_URL": self.proxy.url, "SEAT": str(self._number)}
        self.worker = Process(["work", "--app", str(self._site.folder)], variables, self._wrapped, next(self._outputs))
        self.thaws = None


class Chaos(ExitStack):
    def __init__(self, folder, server, seed, wrapped=()):
        super().__init__()
        self.dealt, self.retried = Counter(), Counter()  # faults by kind; POSTs that a person had made again
        self.rounds, self._active, self._balances = 0, [], [0] * ACCOUNTS
        self._server, self._faults, self._work = server, random.Random(seed), random.Random(seed)
        self.web, url = self.enter_context(WebServer()), server.create()
        self.web.answer = _echo
        environ = {"TREADLE_DATABASE_URL": url, "API": self.web.url}
        self.site = self.enter_context(Site(folder, APP, environ, job_functions.declare))
        self._starts_proxy = self.enter_context(Proxy(url))
        self.separate = self.enter_context(SeparateJobs(self.site, self._starts_proxy.url))
        self.site.app.follower(self.site.schedule("open_account", ("n", _numbers(ACCOUNTS)))).run()
        outputs = (folder / f"worker-{number}" for number in itertools.count())
        wrapped = [(wrappers.hurried,), (wrappers.batches_of, 15), (wrappers.say_at_work,), *wrapped]
        self._seats = []
        for number in range(WORKERS):
            self._seats.append(seat := Seat(number, self.site, self.enter_context(Proxy(url)), wrapped, outputs))
            self.callback(seat.close)

    def deal(self, count):
        """Every kind of fault comes at least once. Each finds an application's transaction open, with starts in it."""
        chance = self._faults
        kinds = [*FAULTS, *chance.choices(list(FAULTS), list(FAULTS.values()), k=count)][:count]
        chance.shuffle(kinds)
        for kind in kinds:
            self._feed()
            self._pass(chance.uniform(0.05, 0.35))
            self.separate.start_alone()
            self.separate.start_together()
            with self.separate.transaction(commits=chance.random() < 0.5):
                self._strike(kind, chance.choice(self._seats), chance.random())
            self.dealt[kind] += 1

    def freeze_a_caller(self):
        """The worker that has last made an order's first call, until another has gone on to that order's second."""
        known = len(self.web.requests)
        self._feed()
        first = self._next_request(known, lambda request: request.path.startswith("/a/"))
        seat = self._seats[int(first.headers["Seat"])]
        seat.freeze(PATIENCE)
        self._next_request(known, lambda request: request.path == first.path.replace("/a/", "/b/"))
        seat.thaws = time.monotonic()

    def finish(self):
        """Lets the work end, with a person to retry what was held."""
        app = self.site.app
        while True:
            wait_until(self._is_quiet, PATIENCE, every=0.1)
            if not (held := list(app.runs(state="held"))):
                return
            assert not self.repeated_posts()
            for run in held:
                if self.separate.owns(run):
                    self.separate.before_retry(run)
                elif "may have taken effect" in run.error:
                    self.retried[f"/pay/{app.run(run.run).arguments['name']}"] += 1
                else:
                    assert "keeps killing its worker" in run.error
            app.retry([run.run for run in held])

    def repeated_posts(self):
        posts = Counter(request.path for request in self.web.requests if request.method == "POST")
        return [path for path, count in posts.items() if count > 1 + self.retried[path]]

    def wrong(self):
        """What is not as it would be without any faults."""
        site, rounds = self.site, range(self.rounds)

        def names(size):
            return [f"{round}-{n}" for round in rounds for n in range(1, SIZES[size] + 1)]

        expected = {
            "Hop": names("hops"),
            "Item": names("items"),
            "Receipt": [f"/a/{name} /b/{name} /c/{name} /pay/{name}" for name in names("orders")],
            "End": [f"{round} {part} {size}" for round in rounds for part, size in SIZES.items()],
        }
        wrong = {}
        for type_name, wanted in expected.items():
            surplus = Counter(site.eval(f"search for {type_name}'s name"))
            surplus.subtract(wanted)
            wrong[type_name] = {name: count for name, count in surplus.items() if count}
        balances = site.eval("(search for Account:sorted by n)'s balance")
        wrong["balances"] = balances != self._balances and (balances, self._balances)
        wrong["POSTs"] = self.repeated_posts()
        keys = {(request.path, request.headers["Idempotency-Key"]) for request in self.web.requests}
        wrong["keys"] = [path for path, count in Counter(path for path, _ in keys).items() if count > 1]
        runs = sum(SIZES.values()) + len(SIZES) + 1
        jobs = [job for job in site.app.jobs()[1:] if not self.separate.owns(job)]
        wrong["jobs"] = [job for job in jobs if (job.state, job.runs["done"]) != ("done", runs)]
        wrong["separate jobs"] = self.separate.wrong()
        return {what: details for what, details in wrong.items() if details}

    def _strike(self, kind, seat, share):
        match kind:
            case "kill":
                seat.replace()
            case "freeze":
                seat.freeze(share * SHORT_LEASE / 2)
            case "long freeze":
                seat.freeze(SHORT_LEASE + 0.4 + share)
            case "cut":
                seat.proxy.cut()
                self._starts_proxy.cut()
            case "strand":
                for link in seat.proxy.links:
                    link.strand()
            case "lost reply":
                seat.proxy.lose_commit_reply()
                self._starts_proxy.lose_commit_reply(after=int(share * 3))  # so that each way to start meets it
            case "crash":
                self._server.stop()
                self._server.start()

    def _feed(self):
        self._active = [job for job in self._active if self.site.app.job(job).state == "active"]
        while len(self._active) < ROUNDS_AT_ONCE:
            places = _numbers(SIZES["transfers"])
            sources, targets = (tuple(self._work.choices(_numbers(ACCOUNTS), k=len(places))) for _ in range(2))
            for source, target, amount in zip(sources, targets, places, strict=True):
                self._balances[int(source) - 1] -= amount
                self._balances[int(target) - 1] += amount
            lists = {"items": _numbers(SIZES["items"]), "orders": _numbers(SIZES["orders"]), "places": places}
            job = self.site.schedule("round", round=str(self.rounds), sources=sources, targets=targets, **lists)
            self._active.append(job)
            self.rounds += 1

    def _next_request(self, known, is_wanted):
        return wait_until(lambda: next(filter(is_wanted, reversed(self.web.requests[known:])), None), PATIENCE)

    def _pass(self, seconds):
        end = time.monotonic() + seconds
        while time.monotonic() < end:
            for seat in self._seats:
                seat.tend()
            time.sleep(0.02)

    def _is_quiet(self):
        self._pass(0.02)
        frozen = any(seat.thaws for seat in self._seats)
        return not frozen and all(job.state != "active" for job in self.site.app.jobs(latest=0))


def _numbers(count):
    return tuple(map(float, range(1, count + 1)))


def _echo(request):
    time.sleep(CALL_SECONDS)  # so that faults find calls on their way
    return 200, {"path": request.path}
