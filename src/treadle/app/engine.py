"""An app: its definition, its database, and all that can be done with them."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, timedelta, tzinfo
from functools import partial
from pathlib import Path
from typing import Protocol, Self

from treadle.app import starting
from treadle.app.auth import Auth
from treadle.app.data import AppData
from treadle.app.database import Database
from treadle.app.grants import StoredGrants
from treadle.app.starting import Started
from treadle.app.status import Status
from treadle.app.view import View
from treadle.definition import Declarations, InvalidApp, from_source, load
from treadle.definition.lanes import Queues
from treadle.definition.model import Definition, Workflow
from treadle.engine.admin import control, reports
from treadle.engine.admin.control import ControlResult, ManualResult, Target
from treadle.engine.admin.reports import JobReport, RecurringReport, RunDetail, RunReport
from treadle.engine.lifecycle import signals
from treadle.engine.lifecycle.from_calls import Calling
from treadle.engine.lifecycle.request import ForEach, StartRequest
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.engine.worker.follower import Follower
from treadle.engine.worker.worker import CALLS, Worker
from treadle.errors import TreadleError, suggest
from treadle.outside import Caller, Environment, LiveCaller
from treadle.outside.bodies import Body
from treadle.store.backends.hosts import Host
from treadle.store.queries.health import Health
from treadle.store.records import STATES, job_name, run_name
from treadle.store.store import Clock, system_clock
from treadle.values.dates import to_millis
from treadle.values.signals import NO_DATA
from treadle.values.types import Value
from treadle.values.words import counted

Ids = Sequence[str] | None  # of jobs and runs; None for all
Command = Callable[[UnitOfWork, Target, ControlResult], None]

MOST_UNFINISHED = 50  # of each kind, in a listing of the latest jobs


class Code(Protocol):
    """An app's Python."""

    imported: int  # by the system's clock
    made: set[str]  # the digests of the apps that `load` has returned

    @property
    def bodies(self) -> Mapping[str, Body]:
        """Filled in by `load` or `bind`."""

    def links(self) -> Mapping[str, Mapping[str, str]]:
        """Returns, for each function, the workflows that its source names, each with how it starts them."""

    def declarations(self, folder: Path) -> Declarations:
        """Returns its part of the app, for a check with other files than the folder's."""

    def load(self, folder: Path, environ: Mapping[str, str]) -> Definition:
        """Returns the app that it makes together with the files in the folder. Raises InvalidApp."""

    def bind(self, folder: Path, definition: Definition) -> None:
        """Fills in `bodies` without reading the files. Raises InvalidApp if the Python itself has problems."""


class Engine:
    """The way in to one app, for the commands, the web layer and Python."""

    database_class: type[Database] = Database

    def __init__(
        self,
        folder: str | Path = ".",
        *,
        environ: Mapping[str, str] = os.environ,
        clock: Clock = system_clock,
        caller: Caller | None = None,
        scratch: Path | None = None,
        database_url: str | None = None,
        code: Code | None = None,
    ) -> None:
        """`scratch` names a database to use in place of the app's own, with no care for power cuts."""
        self.folder = Path(folder)
        self.named = self.folder  # what `--app` takes to find it
        self.environment = Environment(self.folder, environ)
        self._code = code
        self._definition: Definition | None = None
        self._own: Definition | None = None
        self.database = self.database_class(
            self.folder, self.environment, clock, scratch, lambda: self.definition, database_url
        )
        self.caller = caller or LiveCaller(self.folder, self.environment, StoredGrants(self.database, clock))
        if code:
            self.caller.bodies = code.bodies
        self.data, self.auth = AppData(self.database), Auth(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self.caller.close()
        self.database.close()

    @property
    def definition(self) -> Definition:
        """The app as its files have it, checked. Raises InvalidApp."""
        if self._definition is None:
            origin = self.database.loader.origin
            origin.read, origin.made = (self._code.imported, self._code.made) if self._code else (system_clock(), ())
            self._definition = self._own = (self._code.load if self._code else load)(self.folder, self.environment)
        return self._definition

    @property
    def own(self) -> Definition:
        """The app whose names its Python has, whichever it has adopted since. Raises InvalidApp."""
        return self._own or self.definition

    @property
    def zone(self) -> tzinfo:
        """The app's time zone or, while its files are broken, that of the app that was last loaded."""
        try:
            return self.definition.settings.zone
        except InvalidApp:
            with self.database.read() as unit:
                return unit.deployment.definition.settings.zone

    def read_again(self) -> Definition:
        """Returns the app of files that this process has changed, which the next write loads. Raises InvalidApp."""
        self._definition = self._own = self.database.loader.own = None
        return self.definition

    def adopt(self, definition: Definition) -> None:
        """Takes the database's app in place of the files', for a process that lives through a change of the app."""
        self._definition = definition

    def adopt_last_loaded(self) -> None:
        """Takes the current app, or else a blank one, in place of files with problems. Its Python must have none."""
        if self.has_stored_app():
            with self.database.read() as unit:
                definition = unit.deployment.definition
        else:
            definition = from_source({}, self.environment)
        if self._code:
            self._code.bind(self.folder, definition)
        self._definition = self._own = definition

    def adopt_if_passed_over(self) -> None:
        """Takes the current app in place of files that may not be loaded, and refuses those that `load` would."""
        self.adopt(self.database.usable())

    def on_scratch(self, path: Path, clock: Clock, caller: Caller, definition: Definition | None = None) -> "Engine":
        """Returns the same app, or an edit of it, on another database."""
        twin = type(self)(
            self.folder, environ=self.environment, clock=clock, caller=caller, scratch=path, code=self._code
        )
        twin.adopt(definition or self.database.previewed())
        return twin

    def load(self) -> None:
        """Makes the app's files the current app for every worker, unless that would undo a deploy."""
        self.database.load()

    def has_stored_app(self) -> bool:
        """Returns whether any app has been loaded into the database. It does not read the files."""
        return self.database.has_app()

    def workflow(self, name: str) -> Workflow:
        return starting.find_workflow(self.definition, name)

    def schedule(
        self,
        workflow: str,
        arguments: Mapping[str, Value] | None = None,
        *,
        for_each: tuple[str, Sequence[Value]] | None = None,
        at: datetime | None = None,
        after: timedelta | None = None,
        interval: timedelta | None = None,
        key: str | None = None,
        user: str | None = None,
        priority: int | None = None,
        made_with: Definition | None = None,
    ) -> Started:
        """Starts a job. `for_each` is a parameter's name and a list, and `user` an id or an email.

        `made_with` is the app whose names the arguments have, where that may not be this process's own.
        """
        each = ForEach((for_each[0],), for_each[1]) if for_each else None
        given = dict(arguments or {})
        request = StartRequest(workflow, given, at, after, key or None, each, interval, priority=priority)
        return self.start(request, user, made_with=made_with)

    def start(
        self,
        request: StartRequest,
        user: str | None,
        through: Host | None = None,
        calling: Calling | None = None,
        made_with: Definition | None = None,
    ) -> Started:
        """Starts a job from a request.

        `through` is an application's connection, whose transaction it joins. `calling` is the call that starts it.
        """
        app = made_with or self.definition
        own = starting.find_workflow(app, request.workflow)
        short = None if user or calling else starting.plain(own, request)
        if short and (ids := self.database.start(app, own, short, through)):
            return Started(job_name(ids[0]), run_name(ids[1]))
        return self.start_many([request], user, through, calling, app)[0]

    def start_many(
        self,
        requests: Sequence[StartRequest],
        user: str | None,
        through: Host | None = None,
        calling: Calling | None = None,
        made_with: Definition | None = None,
    ) -> list[Started]:
        """Starts a separate job from each request, all in one commit."""
        app = made_with or self.definition
        own = {request.workflow: starting.find_workflow(app, request.workflow) for request in requests}

        def start(unit: UnitOfWork, keys: Sequence[str] = ()) -> list[Started]:
            user_id = starting.find_user(unit.tx, user) if user else None
            renamed = self.database.renamed_since(app, unit)
            fitted = (starting.for_current_app(unit, own[each.workflow], each, renamed) for each in requests)
            if calling is None:
                return [starting.start_own(unit, each, user_id, None) for each in fitted]
            return [
                starting.start_in_call(unit, each, user_id, calling.run, key)
                for each, key in zip(fitted, keys, strict=True)
            ]

        if calling is None:
            return self.database.join(start, through)
        with calling.keys(requests, user) as keys:
            return self.database.join(lambda unit: start(unit, keys), through)

    def signal(
        self, key: str, data: str = NO_DATA, through: Host | None = None, made_with: Definition | None = None
    ) -> bool:
        """Sends a signal with its JSON, and returns whether it is the first with its key.

        `through` is an application's connection, whose transaction it joins. Only then does it load the app.
        `made_with` is the app whose names the key and the data have, where that may not be the current one.
        """

        def send(unit: UnitOfWork) -> bool:
            renamed = made_with and self.database.renamed_since(made_with, unit)
            own, renames = renamed.signal(key) if renamed else (key, None)
            return signals.send(unit.tx, own, data, renames)

        return self.database.join(send, through, load=False)

    def links(self) -> Mapping[str, Mapping[str, str]]:
        """Returns which workflows each Python function starts, and how, if this process has the app's code."""
        return self._code.links() if self._code else {}

    def declarations(self) -> Declarations | None:
        """Returns the part of the app that its Python declares, if this process has any."""
        return self._code.declarations(self.folder) if self._code else None

    def worker(self, *, calls: int | None = None, queues: Queues = None, grace: timedelta | None = None) -> Worker:
        self.load()
        worker = self.database.worker(self.caller, calls=calls or CALLS, queues=queues)
        if grace is not None:
            worker.grace = grace.total_seconds()
        return worker

    def follower(self, name: str, *, calls: int | None = None, queues: Queues = None) -> Follower:
        """Returns a worker for one job: that with this id, or that of the run with this id."""
        with self.database.read() as unit:
            job = unit.job(control.find(unit.tx, name).job)
        self.load()
        worker = self.database.worker(self.caller, calls=calls or CALLS, root=job.root, queues=queues)
        return Follower(worker, lambda: self.job(job_name(job.id)))

    def job(self, name: str, app: Definition | None = None) -> JobReport:
        """With an `app`, its workflow and its result have the names that they had in that."""
        with self.database.read() as unit:
            report = reports.job_report(unit, control.find_job(unit, name))
            if app and (back := self.database.renamed_back_to(app, unit)):
                workflow, result = back.result(report.workflow, report.result)
                return replace(report, workflow=workflow, result=result)
            return report

    def then(self, name: str, app: Definition | None = None) -> reports.ThenReport:
        """`app` is as for `job`."""
        with self.database.read() as unit:
            report = reports.then_report(unit, control.find_job(unit, name))
            if app and report.run and (back := self.database.renamed_back_to(app, unit)):
                workflow, result = back.result(report.run.workflow, report.result)
                return replace(report, run=replace(report.run, workflow=workflow), result=result)
            return report

    def awaited(self, name: str) -> str | None:
        """Returns, in words, the signals that one of a job's runs waits for; None if none does."""
        with self.database.read() as unit:
            found = reports.awaited_in(unit, control.find(unit.tx, name).job)
            return found.signals if found else None

    def jobs(self, *, latest: int | None = None, parent: str | None = None) -> list[JobReport]:
        """Returns the jobs at the top, or a job's child jobs, oldest first.

        `latest` keeps that many, and at the top also up to MOST_UNFINISHED each of the unfinished, the failed or held,
        and the next due.
        """
        with self.database.read() as unit:
            jobs, most = unit.tx.jobs, 2**62 if latest is None else latest
            if parent is None:
                numbers = sorted({*jobs.latest_roots(most), *jobs.notable_roots(MOST_UNFINISHED)})
            else:
                numbers = jobs.children(control.find(unit.tx, parent).job, most)
            return [reports.job_report(unit, number) for number in numbers]

    def runs(
        self,
        *,
        job: str | None = None,
        state: str | None = None,
        after: datetime | None = None,
        failed_steps: bool = False,
    ) -> Iterator[RunReport]:
        """Yields runs, oldest first. `after` keeps those due later than that, and `failed_steps` those with any."""
        if state is not None and state not in STATES:
            raise TreadleError(f"A run cannot be `{state}`. {suggest(state, STATES)}")
        with self.database.read() as unit:
            number = control.find(unit.tx, job).job if job else None
            since = to_millis(after) if after else None
            yield from reports.run_reports(unit, number, state, since, failed_steps=failed_steps)

    def run(self, name: str) -> RunDetail:
        with self.database.read() as unit:
            return reports.run_detail(unit, _run_named(unit, name))

    def flow_steps(self, name: str, start: int = 1, limit: int = 2**62) -> list[reports.FlowStepReport]:
        """Returns a flow's steps in the order that they began, from the one with the number `start` on."""
        with self.database.read() as unit:
            return reports.flow_step_reports(unit, _run_named(unit, name), start, limit)

    def recurring(self) -> list[RecurringReport]:
        with self.database.read() as unit:
            return reports.recurring_reports(unit)

    def status(self) -> Status:
        with self.database.view(View) as view:
            return view.status()

    def is_paused(self) -> bool:
        with self.database.view(View) as view:
            return view.is_paused

    # These three do not load the app's files: a broken app must not stand between a person and stopping a job.

    def cancel(self, ids: Ids, *, descendants: bool = False, through: Host | None = None) -> ControlResult:
        """Ends jobs or runs. `descendants` takes in the detached jobs that descend from these jobs.

        `through` is an application's connection, whose transaction it joins. It takes ids, and loads the app.
        """
        if ids is not None:
            command = partial(control.cancel, descendants=descendants)
            return self.database.join(partial(_apply, command, ids), through, load=False)
        with self.database.write(load=False) as unit:
            unit.tx.expand_starts()
            control.cancel_jobs(unit, unit.tx.jobs.unfinished_roots(), effect := ControlResult())
        return effect

    def pause(self, ids: Ids) -> ControlResult:
        """Holds back jobs. With None, work that is scheduled later is paused too."""
        if ids is not None:
            return self._control(ids, control.pause, load=False)
        with self.database.write(load=False) as unit:
            unit.tx.state.paused = True
            return ControlResult(jobs=len(unit.tx.jobs.unfinished_roots()))

    def resume(self, ids: Ids) -> ControlResult:
        """Lets jobs go on. With None, it ends a pause of all work, and leaves the jobs that were paused singly."""
        if ids is not None:
            return self._control(ids, control.resume, load=False)
        with self.database.write(load=False) as unit:
            tx, effect = unit.tx, ControlResult()
            if tx.state.paused:
                effect.jobs = len(tx.jobs.unfinished_roots(with_paused=False))
            tx.state.paused, tx.state.restored = False, None
            if paused := Health(tx).paused_and_held_jobs()[0]:
                effect.note(f"Paused singly, and still so: {counted(paused, 'job')}. Resume each by its id.")
        return effect

    def upgrade(self, ids: Ids) -> ControlResult:
        return self._control(ids, control.upgrade, load=True)

    def retry(self, ids: Ids, *, skip_step: bool = False, result: ManualResult | None = None) -> ControlResult:
        return self._control(ids, partial(control.retry, skip_step=skip_step, result=result), load=True)

    def _control(self, ids: Ids, command: Command, *, load: bool) -> ControlResult:
        """Applies a command to these jobs and runs, locking only their jobs; or to all, as the only writer."""
        if ids is not None:
            return self.database.transact(partial(_apply, command, ids), load=load)
        with self.database.write(load=load) as unit:
            unit.tx.expand_starts()
            return _apply(command, None, unit)


def _run_named(unit: UnitOfWork, name: str) -> int:
    if (number := control.find(unit.tx, name).run) is None:
        raise TreadleError(f"{name} is a job. See it with `treadle jobs {name}`, or `treadle runs --job {name}`.")
    return number


def _apply(command: Command, ids: Ids, unit: UnitOfWork) -> ControlResult:
    tx, effect = unit.tx, ControlResult()
    targets = map(Target, tx.jobs.unfinished_roots()) if ids is None else map(partial(control.find, tx), ids)
    for target in list(targets):
        command(unit, target, effect)
        unit.flush()
    return effect
