"""The form that starts a workflow."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from treadle.app import Engine
from treadle.app.data import about
from treadle.app.model import Started
from treadle.definition.model import Workflow
from treadle.definition.start_options import OptionConflict
from treadle.errors import BadValue, TreadleError
from treadle.values.dates import parse_duration
from treadle.values.types import USER, Value, list_of, thing
from treadle.web.dashboard.acting import Done
from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.entries import Entry, as_entered


class StartForm:
    """The form that starts a workflow. A parameter takes a value, an expression, or a list with a run for each item."""

    def __init__(self, context: RequestContext, workflow: Workflow, without: str | None = None) -> None:
        self._context, self._workflow = context, workflow
        self.parameters = {name: each for name, each in workflow.parameters.items() if name != without}
        self.entries = [Entry.sent(context, name, each.type) for name, each in self.parameters.items()]
        self.defaults = {
            name: as_entered(each.default, each.type, context.zone, ", ") for name, each in self.parameters.items()
        }
        self.user = Entry.sent(context, "As user", thing(USER), "user")

    @property
    def is_past(self) -> bool:
        """Whether the start that was typed is before the current minute."""
        with suppress(TreadleError):
            at = self._context.date("Start at", self._context.field("at").strip())
            return at is not None and at < self._context.now.replace(second=0, microsecond=0)
        return False

    def read(
        self, app: Engine, given: Mapping[str, Value] | None = None, for_each: tuple[str, Sequence[Value]] | None = None
    ) -> Callable[[], Started]:
        """Returns what starts the job. Searches are done here, so that no writer waits for them."""
        context, values = self._context, dict(given or {})
        with about(self.user.name):
            user = self.user.read()
        for each in self.entries:
            how = context.field(f"how:{each.name}")
            with about(f"`{each.name}`"):
                if not each.text:
                    if self.parameters[each.name].required:
                        raise BadValue(f"It has no default. Give it a value ({each.type}).")
                elif how == "each":
                    if for_each or each.type.item:
                        raise BadValue("A job goes over one list, with one item for each run. Give this as a value.")
                    for_each = each.name, app.data.evaluate(each.text, list_of(each.type), user=user)
                elif how == "expression":
                    values[each.name] = app.data.evaluate(each.text, each.type, user=user)
                else:
                    values[each.name] = each.read()
        with about("Interval"):
            gap = parse_duration(text) if (text := context.field("interval").strip()) else None
        at = context.date("Start at", context.field("at").strip())

        def start() -> Started:
            name, every = self._workflow.name, gap or None
            try:
                return app.schedule(
                    name, values, for_each=for_each, at=at, interval=every, user=user, made_with=context.definition
                )
            except OptionConflict as conflict:
                raise BadValue(conflict.message(interval="Interval", for_each="a “for each” parameter")) from None

        return start

    def read_job(
        self, given: Mapping[str, Value] | None = None, for_each: tuple[str, Sequence[Value]] | None = None
    ) -> Callable[[], Done]:
        """Returns what starts the real job, for `act`."""
        context = self._context
        start = self.read(context.app, given, for_each)
        if self.is_past and context.field("past") != context.field("at"):
            raise TreadleError("The start is in the past, so nothing was started. Change it, or agree to start now.")

        def done() -> Done:
            started = start()
            notice = ["`once_per` has seen this value, so nothing new was started."] if started.repeat else []
            return Done(context.url("/jobs", started.job), notice)

        return done
