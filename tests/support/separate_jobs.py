"""Separate jobs of every kind of function, started in every way, and a check of what became of them."""

import itertools
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress

import sqlalchemy
from sqlalchemy.exc import DBAPIError
from support import job_functions

from treadle import App
from treadle.store import Disconnected, StoreError

TOGETHER = 2  # jobs in one `schedule_many`
IN_A_TRANSACTION = 1 + TOGETHER
COMMITTED_IN_A_FEED = 1 + TOGETHER + IN_A_TRANSACTION


class SeparateJobs(ExitStack):
    """An application that starts jobs for a Site with `declare`, through each of the `urls` if given."""

    def __init__(self, site, *urls, declare=job_functions.declare):
        super().__init__()
        self.started = {}  # the job's id by its name, for each start that is known to have committed
        self.in_doubt, self.retried = set(), Counter()  # by name
        self.feeds = 0
        self._site, self._declare, self._numbers = site, declare, itertools.count()
        self._ways = itertools.cycle([self._open(url) for url in urls or [None]])
        self.change_way()
        self._workflows = {function.name for function in self._functions}

    def change_way(self):
        """Goes on to the next of its URLs."""
        self._app, self._functions, self._own = next(self._ways)

    def feed(self):
        """Starts jobs in each way. Over five feeds, each function is started in each."""
        self.feeds += 1
        self.start_alone()
        self.start_together()
        for commits in (True, False):
            with self.transaction(commits=commits):
                pass

    def start_alone(self):
        name, given = self._new()
        with self._outcome([name]):
            self.started[name] = self._app.schedule(given).id

    def start_together(self):
        with self._outcome(new := self._several()):
            self.started |= self._many(new, None)

    @contextmanager
    def transaction(self, *, commits):
        """Starts jobs through `connection=`, and ends their transaction after the block."""
        with ExitStack() as stack:
            ids = {}
            try:
                ids = self._start_through(connection := stack.enter_context(self._own.connect()))
            except (Disconnected, DBAPIError):
                pass
            except StoreError as error:
                if not getattr(error.__cause__, "connection_invalidated", False):
                    raise
            yield
            if ids and commits:
                try:
                    connection.commit()
                    self.started |= ids
                except DBAPIError:
                    self.in_doubt |= set(ids)
            with suppress(DBAPIError):  # the block may have broken the connection
                stack.close()

    def owns(self, run_or_job):
        return run_or_job.workflow in self._workflows

    def before_retry(self, run):
        """Allows a held run one more call, if it is held because its last may have taken effect."""
        name = self._site.app.run(run.run).arguments["name"]
        assert self._calls()[name] <= 1 + self.retried[name] or run.workflow.startswith("safe"), name
        if "may have taken effect" in run.error:
            assert run.workflow.startswith("unsafe"), run
            self.retried[name] += 1
        else:
            assert "keeps killing its worker" in run.error, run

    def jobs(self):
        return list(filter(self.owns, self._site.app.jobs()))

    def wrong(self):
        """Returns what is not as it should be once every job has ended."""
        app, jobs = self._site.app, self.jobs()
        runs = list(app.runs())
        results, known = {job.job: job.result for job in jobs}, set(self.started.items())

        def name_of(run):  # a result that is the expected one saves a query
            return name if (name := results.get(run.job), run.job) in known else app.run(run.run).arguments["name"]

        found = [(name_of(run), run.job) for run in runs if self.owns(run)]
        names = Counter(name for name, _ in found)
        effects = self._calls() + Counter(self._site.eval("search for Mark's name"))
        wrong = {
            "lost": known - set(found),
            "never committed": set(names) - set(self.started) - self.in_doubt,
            "started twice": _repeated(names.elements()),
            "ids used twice": _repeated([*(run.run for run in runs), *(job.job for job in app.jobs())]),
            "jobs without their run": {job.job for job in jobs} ^ {job for _, job in found},
            "not done": [job for job in jobs if (job.state, +Counter(job.runs)) != ("done", {"done": 1})],
            "effects": {name: effects[name] for name in names | effects if not self._fits(name, names, effects[name])},
        }
        if not wrong["not done"]:
            wrong["results"] = [name for name, job in found if results[job] != name]
        return {what: details for what, details in wrong.items() if details}

    def _open(self, url):
        site = self._site
        environ = site.environ | ({"TREADLE_DATABASE_URL": url} if url else {})
        app = self.enter_context(App(site.folder, environ=environ))
        own = environ.get("TREADLE_DATABASE_URL", f"sqlite:///{site.folder}/.treadle/treadle.db")
        unprepared = {"prepare_threshold": None} if url else {}  # for a pooler
        own = own.replace("postgresql://", "postgresql+psycopg://")
        engine = sqlalchemy.create_engine(own, pool_pre_ping=True, connect_args=unprepared)
        self.callback(engine.dispose)
        return app, self._declare(app, site.folder), engine

    def _fits(self, name, names, effects):
        most = effects if name.startswith("safe") else 1 + self.retried[name]
        return name in names and 1 <= effects <= most

    def _new(self):
        """Returns a name and what to start for it. The functions take turns."""
        number = next(self._numbers)
        function = self._functions[number % len(self._functions)]
        name = f"{function.name} {number}"
        return name, function.given(name)

    def _several(self):
        return dict(self._new() for _ in range(TOGETHER))

    def _many(self, new, connection):
        jobs = self._app.schedule_many(new.values(), connection=connection)
        return {name: job.id for name, job in zip(new, jobs, strict=True)}

    def _start_through(self, connection):
        name, given = self._new()
        job = self._app.schedule(given, connection=connection)
        with connection.begin_nested() as savepoint:
            self._app.schedule(self._new()[1], connection=connection)
            savepoint.rollback()
        return {name: job.id} | self._many(self._several(), connection)

    @contextmanager
    def _outcome(self, names):
        """A start that fails must not exist, unless its error says that it may."""
        try:
            yield
        except Disconnected as error:
            if "may or may not have been done" in str(error):
                self.in_doubt |= set(names)

    def _calls(self):
        path = self._site.folder / "calls"
        return Counter(path.read_text().splitlines() if path.exists() else ())


def _repeated(values):
    return [value for value, count in Counter(values).items() if count > 1]
