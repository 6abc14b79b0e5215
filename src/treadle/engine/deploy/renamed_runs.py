"""Works out what runs, their versions and their values are under new names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, lru_cache, partial
from typing import NamedTuple

from treadle.definition import InvalidApp, compile_version, parse_type
from treadle.definition.model import (
    JOB,
    RESULTS,
    Action,
    CancelKey,
    Definition,
    Schedule,
    Signal,
    Step,
    Template,
    Use,
    Workflow,
)
from treadle.definition.model import Wait as WaitStep
from treadle.definition.naming.new_names import SERVICES, WORKFLOWS, NewNames, declarations
from treadle.definition.naming.old_names import with_old_names
from treadle.definition.naming.versions import renamed_version
from treadle.definition.read.source import digest
from treadle.engine.deploy.following import deleted
from treadle.engine.deploy.renamed_keys import KeyForm, KeyForms
from treadle.engine.execute.context import NotHere
from treadle.engine.execute.flows import replay
from treadle.engine.execute.limits import renamed_limiter
from treadle.engine.lifecycle.request import StartRequest
from treadle.engine.state.deployment import gone, parameters_of, steps_by_path, types_of, version_of
from treadle.engine.state.guards import own_key
from treadle.engine.state.kept_reads import renamed_reads
from treadle.engine.state.renamed_signals import with_renames
from treadle.engine.state.renamed_values import Translation, name_in_json, translated, translation
from treadle.errors import BadValue, TreadleError, quoted
from treadle.expression.model import Expression
from treadle.store import Transaction
from treadle.store.codec import encode
from treadle.store.queue.flow_steps import FlowStep
from treadle.store.records import (
    Answered,
    Checkpoint,
    Frame,
    Position,
    PythonOrigin,
    Refused,
    Run,
    StepOrigin,
    Then,
    ThenOrigin,
    UnfitArguments,
    Wait,
)
from treadle.store.versions import Version
from treadle.values.continuation import Continuation
from treadle.values.lists import ListView
from treadle.values.types import Kind, Value, ValueType, thing

MOST_REMEMBERED = 1000  # copies of stored lists


class Outdated(TreadleError, NotHere):
    """What a process with an earlier app has asked for cannot be given new names. A run goes to another worker."""


def outdated(problem: str) -> Outdated:
    return Outdated(f"{problem}, and this process has the app from before that. Restart it with the current code.")


class _Renamed(NamedTuple):
    id: str  # under the new names
    old: Workflow | None
    parameters: Mapping[str, str]  # their types, by the old names
    results: Mapping[str, ValueType | None]  # of its steps, by their paths


class RenamedRuns:
    """It only reads, until `stores_lists` is set."""

    def __init__(
        self, tx: Transaction, before: Definition, after: Definition, names: NewNames, *, keeps_text: bool = False
    ) -> None:
        """`keeps_text` says that a person has found the text that cannot follow to be right as it is."""
        self._tx, self._after, self.keeps_text = tx, after, keeps_text
        self.names = names = _with_earlier_holders(names, before)
        self.old_names = [old for each in names.in_values().values() for old in each]  # of options and shapes' fields
        self.has_functions = any(each.function for each in before.workflows.values())
        self.before = with_old_names(before, names) if names else before
        self.versions: dict[str, Version] = {}  # those that runs have moved to
        self.stores_lists = False
        self._renamed = cache(self._rename_version)
        self._translations: dict[str, Translation] = {}
        self._type = cache(self._parse_type)
        self._copies: dict[tuple[int, int, int], int] = {}
        self._form = cache(self._form_of)
        self._errors = {str(gone(old)): str(gone(new)) for old, new in names.within(WORKFLOWS).items()}

    def version(self, version: str) -> str:
        return self._renamed(version).id if self.names else version

    def run(self, run: Run) -> None:
        """Changes a run in place."""
        if not self.names:
            return
        names, name, (version, old, given, results) = self.names, run.workflow, self._renamed(run.version)
        if run.checkpoint:
            if isinstance(stage := run.checkpoint.stage, UnfitArguments):
                given = stage.given
            self._checkpoint(run.checkpoint, name, old)
        run.workflow, run.version = names.workflow(name), version
        run.arguments = self.arguments(name, run.arguments, given)
        run.trace = run.trace.with_results(lambda path, result: self.value(result, results.get(path)))
        if fan_out := run.fan_out:
            batched = tuple(names.parameter(name, each) for each in fan_out.batched)
            run.fan_out = replace(fan_out, each=self.arguments(name, fan_out.each, given), batched=batched)
        if key := own_key(run):
            run.key = self.run_keys.renamed(key)
        run.error, run.lineage = self._errors.get(run.error or "", run.error), self._lineage(run.lineage)
        run.limiter, run.holds, run.service = (
            each and self.limiter(each) for each in (run.limiter, run.holds, run.service)
        )
        run.also_holds = run.also_holds and tuple(map(self.limiter, run.also_holds))

    def changes_values(self, version: str) -> bool:
        """Returns whether a finished run of a version may have more to change than that version."""
        _, old, given, results = self._renamed(version)
        if old is None:
            return False
        types = filter(None, [*map(self._type, given.values()), *results.values()])
        whole = (each for each in types if old.trigger or each.single.kind is not Kind.THING)  # others have only ids
        return any(self.names.parameter(old.name, name) != name for name in given) or any(map(self.translation, whole))

    def request(self, request: StartRequest) -> StartRequest:
        """Returns a start that was made with the old names."""
        name, each, then = request.workflow, request.for_each, request.then
        given = types_of(self.before.workflows[name].parameters, request.given)
        of_then = then[1].arguments if then and isinstance(then[1], PythonOrigin) else None
        if old := self.in_json((request.arguments, each and each.items, of_then)):
            raise outdated(f"An argument of `{name}` has `{old}` in JSON text, which cannot follow a rename")
        if each:
            parameters = tuple(self.names.parameter(name, parameter) for parameter in each.parameters)
            items = self.value(each.items, self._type(given[each.parameters[0]])) if parameters else each.items
            each = replace(
                each, parameters=parameters, items=items, computed=self.arguments(name, each.computed, given)
            )
        return replace(
            request,
            workflow=self.names.workflow(name),
            arguments=self.arguments(name, request.arguments, given),
            for_each=each,
            key=request.key and self._sure_key(self.run_keys, request.key),
            then=then and (self.names.workflow(then[0]), self._origin(then[1], then[0])),
        )

    def signal(self, key: str) -> tuple[str, str | None]:
        """Returns the key and the renames of a signal that was made with the old names."""
        return self._sure_key(self.signal_keys, key) if self.old_names else key, with_renames(None, self.names)

    def in_json(self, value: Value) -> str | None:
        """Returns an old name that a value of Python's has in JSON text, where it cannot follow."""
        return name_in_json(value, self.old_names) if self.has_functions and not self.keeps_text else None

    def answer(self, value: Value, workflow: Workflow | None, path: str) -> Value:
        """Returns what the call of a step has returned."""
        result = step.result if (step := _step(workflow, path)) else None
        return self.continuation(value, result) if isinstance(value, Continuation) else self.value(value, result)

    def result(self, name: str, value: Value) -> tuple[str, Value]:
        """Returns a workflow and its result, for a process that has the app with the other names."""
        workflow = self.before.workflows.get(name)
        if old := self.in_json(value):
            raise outdated(f"The result of `{name}` has `{old}` in JSON text, which cannot follow a rename")
        return self.names.workflow(name), translated(value, self.translation(workflow.returns if workflow else None))

    def flow_step(self, step: FlowStep, name: str) -> None:
        """Changes a flow's step in place. `name` is the workflow that it has started, if any."""
        decode = self._tx.codec.decode
        if step.key is not None:
            step.key = self.signal_keys.renamed(step.key)
            if "key" in (given := decode(step.arguments)):
                step.arguments = replay.digest(given | {"key": step.key})
            step.renames = step.result and with_renames(step.renames, self.names)
            if name_in_json(step.fields, self.old_names):  # its form takes JSON instead
                step.fields = None
        elif step.job is not None:
            step.name = self.names.workflow(name) if step.name == name else step.name
            workflow = self.before.workflows.get(name)
            types = {key: each.type for key, each in workflow.parameters.items()} if workflow else {}
            step.arguments = replay.digest(
                {
                    self.names.parameter(name, key): self._compared(each, types.get(key))
                    for key, each in decode(step.arguments).items()
                }
            )
            step.result = step.result and encode(
                self.value(decode(step.result), workflow.returns if workflow else None)
            )

    def then(self, then: Then) -> Then:
        """Returns a job's `then`, or an undo."""
        if not self.names:
            return then
        origin, lineage = self._origin(then.origin, then.workflow), self._lineage(then.lineage)
        return replace(then, workflow=self.names.workflow(then.workflow), origin=origin, lineage=lineage)

    def continuation(self, left: Continuation, result: ValueType | None) -> Continuation:
        names, step = self.names, left.next
        step = step and replace(
            step,
            function=names.workflow(step.function),
            arguments=self.arguments(step.function, step.arguments, step.given),
            given=names.parameters(step.function, step.given),
            texts=step.texts and names.types(step.texts),
        )
        sender, claims = names.workflow(left.sender), tuple(map(names.workflow, left.claims))
        return replace(left, result=self.value(left.result, result), next=step, sender=sender, claims=claims)

    def arguments(self, workflow: str, values: Mapping[str, Value], given: Mapping[str, str]) -> dict[str, Value]:
        return {
            self.names.parameter(workflow, name): self.value(each, self._type(given.get(name)))
            for name, each in values.items()
        }

    def value(self, value: Value, type_: ValueType | None) -> Value:
        return translated(value, self.translation(type_), 0, self._copy)

    def step_result(self, undo: Then, value: Value) -> Value:
        """Returns what a step returned, given the undo that takes it."""
        assert isinstance(undo.origin, PythonOrigin)
        return self.value(value, self._type(undo.origin.given.get(next(iter(undo.origin.counts), ""))))

    def translation(self, type_: ValueType | None) -> Translation:
        if (key := repr(type_)) not in self._translations:  # equal types may be declared in different places
            self._translations[key] = translation(type_, self.before.schema, self.names)
        return self._translations[key]

    def limiter(self, name: str) -> str:
        return renamed_limiter(name, self.names, lambda workflow, key: self.form(workflow, "per", key))

    def form(self, workflow: str, key: str, text: str) -> str:
        """Returns a value of a workflow's `per` or `once_per`."""
        return form.renamed(text) if (form := self._form(workflow, key)) else text

    def forms(self, key: str) -> Iterator[tuple[str, KeyForm]]:
        return ((name, form) for name in self.before.workflows if (form := self._form(name, key)))

    @cached_property
    def signal_keys(self) -> KeyForms:
        return self._keys_of(WaitStep, Signal)

    @cached_property
    def run_keys(self) -> KeyForms:
        return self._keys_of(Schedule, CancelKey)

    @cached_property
    def _actions(self) -> list[Action]:
        older = filter(None, (self._renamed(version).old for version in self._tx.versions.in_use()))
        return [step.action for each in (*self.before.workflows.values(), *older) for _, step in steps_by_path(each)]

    def _keys_of(self, *kinds: type[WaitStep | Signal | Schedule | CancelKey]) -> KeyForms:
        actions = (each for each in self._actions if isinstance(each, kinds))
        return KeyForms((self._key_form(each.key) for each in actions if each.key), self.names)

    def _sure_key(self, forms: KeyForms, key: str) -> str:
        if not self.keeps_text and forms.is_in_doubt(key):
            raise outdated(f"The key {quoted(key)} may have been made from an option that has been renamed")
        return forms.renamed(key)

    def _compared(self, value: Value, type_: ValueType | None) -> Value:
        """Returns an argument of a flow's step, as a replay compares it."""
        if replay.is_shortened(value):
            return replay.RENAMED if self.translation(type_) else value
        if isinstance(value, dict) and [*map(type, value.values())] == [tuple]:
            [(way, items)] = value.items()
            if way == "each" or way.startswith("batches of "):
                return {way: self.value(items, type_)}
        return self.value(value, type_)

    def _key_form(self, template: Template | Expression) -> KeyForm:
        return KeyForm(template, self.before.schema, self.names)

    def _form_of(self, workflow: str, key: str) -> KeyForm | None:
        expression = getattr(self.before.workflows.get(workflow), key, None)
        return self._key_form(expression) if expression else None

    def _rename_version(self, version: str) -> _Renamed:
        if (stored := self._tx.versions.find(version)) is None:
            return _Renamed(version, None, {}, {})
        source, old = renamed_version(stored.source, self.before, self.names)
        try:
            outline = version_of(compile_version(source, self._after)).outline
        except InvalidApp:
            parameters, texts = stored.outline["parameters"], stored.outline.get("texts")
            parameters = self.names.parameters(old.name, parameters)
            outline = stored.outline | {"parameters": parameters, "texts": texts and self.names.types(texts)}
        self.versions[digest(source)] = Version(source, outline)
        results = {path: step.result for path, step in steps_by_path(old)}
        return _Renamed(digest(source), old, stored.outline["parameters"], results)

    def _parse_type(self, written: str | None) -> ValueType | None:
        with suppress(BadValue):
            return parse_type(written, self.before.schema) if written else None
        return None

    def _copy(self, items: ListView, steps: Translation, entry: int) -> Sequence[Value]:
        """Returns the same window on a copy of a stored list. Runs that shared the list share the copy."""
        change = partial(translated, steps=steps, entry=entry, copy=self._copy)
        if not self.stores_lists:
            read = lru_cache(maxsize=1)(lambda *chunk: change(items.read(*chunk)))
            return ListView(read, items.list_id, items.start, items.stop)
        if (key := (items.list_id, id(steps), entry)) not in self._copies:
            if len(self._copies) >= MOST_REMEMBERED:
                self._copies.clear()
            self._copies[key] = self._tx.codec.copy_list(items.list_id, change)
        return ListView(items.read, self._copies[key], items.start, items.stop)

    def _lineage(self, lineage: Value) -> Value:
        return lineage and tuple((self.names.workflow(name), *rest) for name, *rest in lineage)

    def _checkpoint(self, checkpoint: Checkpoint, name: str, workflow: Workflow | None) -> None:
        names, stage = self.names, checkpoint.stage
        if isinstance(stage, UnfitArguments):
            checkpoint.stage = UnfitArguments(names.parameters(name, stage.given))
        elif isinstance(stage, Position):
            self._position(stage, workflow)
        elif stage:
            checkpoint.stage = self._origin(stage, name)
        checkpoint.hops = checkpoint.hops and {names.workflow(key): count for key, count in checkpoint.hops.items()}
        checkpoint.changes = tuple(
            (names.type(type_name), own, *self.value(states, thing(type_name)))
            for type_name, own, *states in checkpoint.changes
        )
        checkpoint.changes = self._tx.codec.share(checkpoint.changes) if self.stores_lists else checkpoint.changes
        checkpoint.received = tuple(self.signal_keys.renamed(key) for key in checkpoint.received)
        if checkpoint.undo_reads:
            checkpoint.undo_reads = renamed_reads(checkpoint.undo_reads, self.before.schema, names, self.value)

    def _position(self, position: Position, workflow: Workflow | None) -> None:
        frames, step = [], None
        for place, values in position.frames:
            frames.append(Frame(place, self._values(values, workflow)))
            step = _step(workflow, f"#{place + 1}")
            workflow = step.action.workflow if step and isinstance(step.action, Use) else None
        call, result = position.call, step.result if step else None
        position.frames, call.service = tuple(frames), call.service and self.names.of(SERVICES, call.service)
        position.continuation = position.continuation and self.continuation(position.continuation, result)
        if position.flow and position.flow.step:
            position.flow.step = self.names.workflow(position.flow.step[0]), position.flow.step[1]
        match status := call.status:
            case Answered(Continuation() as left):
                call.status = Answered(self.continuation(left, result))
            case Answered() | Refused():
                call.status = status._replace(value=self.value(status.value, result))
            case Wait(keys, given=given):
                keys = tuple(map(self.signal_keys.renamed, keys))
                call.status = replace(status, keys=keys, renames=given and with_renames(status.renames, self.names))

    def _values(self, values: Mapping[str, Value], workflow: Workflow | None) -> dict[str, Value]:
        """Returns a workflow's arguments and the results of its steps."""
        if workflow is None:
            return dict(values)
        types = {step.key: step.result for step in workflow.steps}
        types |= {name: each.type for name, each in parameters_of(workflow).items()}
        return {
            self.names.parameter(workflow.name, key): self.value(each, types.get(key)) for key, each in values.items()
        }

    def _origin(self, origin: ThenOrigin, target: str) -> ThenOrigin:
        names = self.names
        if isinstance(origin, PythonOrigin):
            takes = next((name for name, field in origin.counts.items() if field == RESULTS), "")
            return PythonOrigin(
                self.arguments(target, origin.arguments, origin.given),
                names.parameters(target, origin.given),
                {names.parameter(target, name): field for name, field in origin.counts.items()},
                origin.values | self._counts(origin, self._type(origin.given.get(takes))),
                origin.texts and names.types(origin.texts),
            )
        version, outermost, *_ = self._renamed(origin.version)
        outer, step = _step(outermost, origin.path.rpartition("#")[0]), _step(outermost, origin.path)
        values = self._values(
            origin.values, outer.action.workflow if outer and type(outer.action) is Use else outermost
        )
        values |= self._counts(origin, step.action.results if step and isinstance(step.action, Schedule) else None)
        return StepOrigin(names.workflow(origin.workflow), version, origin.path, values)

    def _counts(self, origin: ThenOrigin, results: ValueType | None) -> dict[str, Value]:
        job = origin.values.get(JOB)
        return {JOB: job | {RESULTS: self.value(job[RESULTS], results)}} if results and job and RESULTS in job else {}


def _with_earlier_holders(names: NewNames, before: Definition) -> NewNames:
    """Sets aside each new name in values, where stored work may still have it from something that was deleted."""
    declared, found = declarations(before) if names.in_values() else {}, dict(names.by_owner)
    for owner, new in names.in_values().items():
        free = (name for name in new.values() if name not in declared.get(owner, [name]))
        found[owner] = {name: deleted(name) for name in free if name not in map(deleted, new)} | dict(new)
    return NewNames(found)


def _step(workflow: Workflow | None, path: str) -> Step | None:
    return next((step for each, step in steps_by_path(workflow) if each == path), None) if workflow else None
