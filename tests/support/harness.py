"""The real engine on a real database, with a clock that moves only when a test moves it."""

import textwrap
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

from treadle.app import Engine, VirtualClock
from treadle.definition.lanes import read_queues
from treadle.values.convert import from_json
from treadle.values.dates import from_millis, parse_duration

EXAMPLES = Path(__file__).parents[2] / "examples"
START = datetime(2027, 1, 4, 9, tzinfo=UTC)


def example(name):
    return (EXAMPLES / name / "app.yaml").read_text()


class Harness(ExitStack):
    """Its worker makes each call on the spot, to whatever loopback server the app names."""

    def __init__(self, folder, text, environ):
        super().__init__()
        self.folder, self.environ, self.clock = folder, environ, VirtualClock(START)
        self.write(text)
        self.worker = self.new_worker()

    @property
    def now(self):
        return from_millis(self.clock.millis)

    def write(self, text):
        """Replaces the app's file, and opens the app again as a new command would."""
        (self.folder / "app.yaml").write_text(textwrap.dedent(text), encoding="utf-8")
        self.app = self.enter_context(Engine(self.folder, environ=self.environ, clock=self.clock))

    def edit(self, old, new):
        text = (self.folder / "app.yaml").read_text(encoding="utf-8")
        assert old in text
        self.write(text.replace(old, new))

    def new_worker(self, *, calls=50, in_threads=False, queues=None):
        self.app.load()
        worker = self.app.database.worker(
            self.app.caller, calls=calls, in_threads=in_threads, queues=read_queues(queues)
        )
        self.enter_context(worker.present())
        return worker

    def schedule(self, workflow, for_each=None, options=None, /, **arguments):
        """Arguments are given as JSON would hold them. Returns the job's id."""
        definition, parameters = self.app.definition, self.app.workflow(workflow).parameters

        def value(name, data):
            return from_json(data, parameters[name].type, definition.schema, definition.settings.zone)

        if for_each:
            for_each = (for_each[0], tuple(value(for_each[0], item) for item in for_each[1]))
        values = {name: value(name, data) for name, data in arguments.items()}
        return self.app.schedule(workflow, values, for_each=for_each, **(options or {})).job

    def work(self, duration="0s", worker=None):
        """Does all that is due now, and then all that comes due in that time."""
        self.clock.drive(worker or self.worker, self.now + parse_duration(duration))

    def run(self, workflow, for_each=None, options=None, /, **arguments):
        """Schedules, does all that is due now, and gives the job's report."""
        job = self.schedule(workflow, for_each, options, **arguments)
        self.work()
        return self.app.job(job)

    def eval(self, expression):
        return self.app.data.evaluate_as_json(expression)

    def runs(self, state=None, job=None):
        return list(self.app.runs(state=state, job=job))
