"""The form that starts a trial: the dashboard's start form for the draft, or for a trigger a change to a thing."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from json import dumps

from starlette.datastructures import FormData

from treadle.app import Engine
from treadle.app.dashboard import DashboardView
from treadle.app.data import about
from treadle.app.model import DataChange
from treadle.app.past_runs import PastRun, PastRunView
from treadle.app.things import Writer
from treadle.app.trial import DraftTrial
from treadle.definition.model import Definition, Workflow
from treadle.editing.checking.past_runs import draft_name, live_name
from treadle.errors import BadValue, TreadleError
from treadle.values.types import USER, Kind, Value, ValueType, list_of, thing
from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.entries import Entry, as_entered
from treadle.web.dashboard.forms import StartForm

MOST_ITEMS, LONGEST = 200, 20_000  # of a past argument that goes into a field

Fields = list[tuple[str, str]]


class DraftRequest(RequestContext):
    """A request as the dashboard's forms need it: with the draft as its app, and with these fields."""

    def __init__(self, request: RequestContext, app: Engine, definition: Definition, fields: Fields) -> None:
        vars(self).update(vars(request), app=app, definition=definition, form=FormData([*fields]), _view=None)

    @contextmanager
    def reading(self) -> Iterator[DashboardView]:
        with self.app.database.view(DashboardView) as view:
            yield view


class _StartForm(StartForm):
    is_past = False  # a trial's clock can start at any time


class TrialForm:
    """The field `run` names a past run. Its arguments that no field can hold are `kept`, and passed as they are."""

    def __init__(
        self, request: RequestContext, draft: Definition, pending: Sequence[DataChange], workflow: str, fields: Fields
    ) -> None:
        self._request, self._pending, self.fields = request, pending, fields
        self.workflow: Workflow = draft.workflows[workflow]
        self.context = DraftRequest(request, request.app, draft, fields)
        self.scrub = request.app.environment.scrubber(draft.env_names | request.definition.env_names).text
        self.past: PastRun | None = None
        self.kept: dict[str, Value] = {}
        self._past_fields: dict[str, str] = {}

    def take_past(self, *, fill: bool) -> None:
        """Reads the run that the form names, if any. With `fill`, its arguments go into the fields."""
        if not (name := self.context.field("run")):
            return
        with self._request.app.database.view(PastRunView) as view:
            past = view.past_run(name, self._pending).detached()
        if past.workflow != self.workflow.name:
            raise TreadleError(f"{name} is a run of `{past.workflow}`, and not of `{self.workflow.name}`.")
        self.past = past
        for key, parameter in self.workflow.parameters.items():
            if key in past.arguments:
                self._show(key, f"value:{key}", parameter.type, past.arguments[key])
        if past.user:
            self._show("As user", "user", thing(USER), past.user)
        if fill:
            self.fields = [*self.fields, *self._past_fields.items()]
            self.context.form = FormData([*self.fields])

    @property
    def not_from_past(self) -> list[str]:
        """The parameters whose values are not those of the past run."""
        field, past = self.context.field, self._past_fields
        return [
            name
            for name in self.workflow.parameters
            if name not in self.kept
            and (past.get(f"value:{name}") != field(f"value:{name}") or field(f"how:{name}") not in ("", "value"))
        ]

    def start_form(self) -> StartForm:
        """Returns the fields to show for a workflow that is no trigger."""
        form = self._start_form(self.context)
        form.entries = [self._for_live(each) for each in form.entries]
        return form

    def change_form(self) -> tuple[Entry, list[Entry]]:
        """Returns the fields to show for a trigger: the thing, and its new values."""
        chosen, entries = self._change_entries(self.context)
        return self._for_live(chosen), [self._for_live(each) for each in entries]

    def start(self, trial: DraftTrial) -> None:
        context = DraftRequest(self._request, trial.app, self.context.definition, self.fields)
        if not (type_name := self.workflow.trigger):
            self._start_form(context).read(trial.app, self.kept)()
        elif self.past:
            trial.repeat_change(type_name, self.past, self._is_as_live)
        else:
            self._change(context, type_name)

    def _start_form(self, context: RequestContext) -> StartForm:
        form = _StartForm(context, self.workflow)
        form.entries = [each for each in form.entries if each.name not in self.kept]
        return form

    def _change_entries(self, context: RequestContext) -> tuple[Entry, list[Entry]]:
        thing_type = context.thing_type(self.workflow.trigger or "")
        entries = [Entry.sent(context, name, each.type) for name, each in thing_type.declared.items()]
        return Entry.sent(context, "Which one", thing(thing_type.name), "thing"), entries

    def _change(self, context: RequestContext, type_name: str) -> None:
        (chosen, entries), how, values = self._change_entries(context), context.field("change"), {}
        with about(chosen.name):
            if not (target := chosen.read() if how in ("changed", "deleted") else "new"):
                raise BadValue(f"Choose the {type_name} that is {how}.")
        for each in entries:
            if each.text.strip() and how != "deleted":
                with about(f"`{each.name}`"):
                    values[each.name] = each.read()

        def write(writer: Writer) -> None:
            if how == "deleted":
                writer.delete(target)
            elif how == "changed":
                writer.change(target, values)
            else:
                writer.create(values)

        context.app.data.write(type_name, write)

    def _show(self, name: str, field: str, type_: ValueType, value: Value) -> None:
        """Notes the text that gives a field a past value, or else keeps the value."""
        items = value if isinstance(value, tuple) else (value,)
        if len(items) > MOST_ITEMS:
            self.kept[name] = value
            return
        is_things = all(isinstance(each, str) for each in items) and bool(type_.item) == isinstance(value, tuple)
        if is_things and (live := self._live_type(type_)):
            picker = Entry.showing(self.context, name, live, value).picker
            assert picker is not None
            self._past_fields |= {field: picker.text, f"picked:{field}": dumps(picker.picked)}
            return
        text = as_entered(self._renamed(value, type_), type_, self.context.zone)
        is_one_line = "\n" not in text or type_.item  # a browser would drop the breaks
        if text and is_one_line and len(text) <= LONGEST and self.scrub(text) == text:
            self._past_fields[field] = text
        elif not text and not (parameter := self.workflow.parameters[name]).required and parameter.default == value:
            self._past_fields[field] = ""
        elif self.past and self.past.types.get(name, type_).kind == type_.kind:
            self.kept[name] = value

    def _renamed(self, value: Value, type_: ValueType) -> Value:
        """Returns options by the names that the draft has for them."""
        if isinstance(value, tuple):
            return tuple(self._renamed(each, type_) for each in value)
        for place, each in enumerate(self._pending):
            is_of_set = draft_name("rename", each.name, self._pending[place:]) == type_.single.name
            value = each.new if each.kind == "rename option" and is_of_set and value == each.part else value
        return value

    def _is_as_live(self, field: str) -> bool:
        """Returns whether the trigger's type has a field that the draft leaves as it is."""
        name = self.workflow.trigger or ""
        with suppress(KeyError):
            live = self._request.definition.schema.types[live_name("rename", name, self._pending)].fields[field].type
            own = self.context.definition.schema.types[name].fields[field].type
            is_touched = any(
                each.part and (field in (each.part, each.new) or each.name == live.single.name)
                for each in self._pending
            )
            return (self._live_type(own) or own) == live and not is_touched
        return False

    def _live_type(self, type_: ValueType) -> ValueType | None:
        """Returns a type of things as the live app has it, which is where a picker finds them."""
        name = live_name("rename", type_.single.name, self._pending)
        if type_.single.kind is not Kind.THING or name not in self._request.definition.schema.types:
            return None
        return list_of(thing(name)) if type_.item else thing(name)

    def _for_live(self, entry: Entry) -> Entry:
        if not entry.picker:
            return entry
        if (live := self._live_type(entry.type)) is None:
            return replace(entry, picker=None)
        return replace(entry, type=live, type_name=str(entry.type), picker=replace(entry.picker, type=live))
