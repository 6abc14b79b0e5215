"""The app that the database calls current, and older versions of its workflows, compiled once each."""

from collections.abc import Iterator, Mapping
from typing import Any

from treadle.definition import InvalidApp, compile_version, from_source
from treadle.definition.lanes import lane_of
from treadle.definition.model import THING_BEFORE, THING_NOW, Definition, Parameter, Step, Use, Workflow, is_outside
from treadle.errors import TreadleError
from treadle.outside import Environment, Scrubber
from treadle.store import Transaction
from treadle.store.versions import Version
from treadle.values.fitting import ValueChecker, can_change
from treadle.values.types import Value, thing

Outline = dict[str, Any]


class Hold(TreadleError):
    """Holds a run for a person. `on_error` never swallows this."""


def gone(name: str) -> Hold:
    return Hold(f"`{name}` is no longer in the app. Put it back, and the run goes on; or cancel the run.")


class Deployment:
    def __init__(self, environment: Environment, definition: Definition | None = None) -> None:
        self._environment = environment
        self._unstored: Mapping[str, Version] = {}
        self._adopt(definition or from_source({}, environment))

    @property
    def scrubber(self) -> Scrubber | None:
        """Hides the app's secrets; None where it has none."""
        return self._environment.scrubber(self.definition.env_names) or None

    def follow(self, tx: Transaction, known: Definition | None = None) -> None:
        """Adopts the database's current app. `known` is one that the caller has compiled already."""
        if tx.state.app is not None and tx.state.app != self.definition.digest:
            if known is None or known.digest != tx.state.app:
                known = from_source(tx.versions.app() or {}, self._environment)
            self._adopt(known)
        tx.catalog.use(self.definition.schema)

    def of(self, definition: Definition, versions: Mapping[str, Version]) -> "Deployment":
        """Returns the deployment that there would be if another app were current, and these versions were stored."""
        other = Deployment(self._environment, definition)
        other._unstored = versions
        return other

    def workflow(self, tx: Transaction, version: str) -> Workflow:
        if (workflow := self._compiled.get(version)) is None:
            if (stored := self._unstored.get(version) or tx.versions.find(version)) is None:
                raise Hold("Its workflow is no longer in the app. Put it back, and the run goes on; or cancel the run.")
            try:
                workflow = self._compiled[version] = compile_version(stored.source, self.definition)
            except InvalidApp as invalid:
                raise Hold(
                    f"Its version no longer fits the app: {invalid.problems[0].message} "
                    "Retry the run to move it to the current version."
                ) from None
        return workflow

    def has_changeable_parameters(self, workflow: Workflow) -> bool:
        """Returns whether it takes a shape or an option. This is asked before every run."""
        if (found := self._changeable.get(workflow.version)) is None:
            found = any(can_change(each.type) for each in workflow.parameters.values())
            self._changeable[workflow.version] = found
        return found

    def is_single_call(self, version: str) -> bool:
        """Returns whether a version is known to have one step, which is a call."""
        if (found := self._single_calls.get(version)) is None and (workflow := self._compiled.get(version)):
            found = self._single_calls[version] = len(workflow.steps) == 1 and is_outside(workflow.steps[0].action)
        return bool(found)

    def outline(self, tx: Transaction, version: str) -> Outline:
        if version not in self._outlines:
            stored = self._unstored.get(version) or tx.versions.find(version)
            self._outlines[version] = stored.outline if stored else {"parameters": {}, "steps": {}}
        return self._outlines[version]

    def leads_to(self, source: str, target: str) -> bool:
        """Returns whether one workflow's steps can lead to a run of another. Python is taken to loop."""
        if source not in self._reach:
            reached: set[str] = set()
            ahead = [source]
            while ahead:
                if workflow := self.definition.workflows.get(ahead.pop()):
                    ahead += workflow.schedules - reached
                    reached |= workflow.schedules | ({workflow.name} if workflow.schedules_unknown else set())
            self._reach[source] = reached
        return target in self._reach[source]

    def _adopt(self, definition: Definition) -> None:
        self.definition = definition
        self.triggers: dict[str, list[Workflow]] = {}
        for workflow in definition.workflows.values():
            if workflow.trigger:
                self.triggers.setdefault(workflow.trigger, []).append(workflow)
        lanes = {name: lane_of(each.queue, each.priority) for name, each in definition.workflows.items()}
        self.lanes = {name: lane for name, lane in lanes.items() if lane}  # but for the default one
        self._compiled = {workflow.version: workflow for workflow in definition.workflows.values()}
        self._outlines: dict[str, Outline] = {}
        self._changeable: dict[str, bool] = {}
        self._single_calls: dict[str, bool] = {}
        self.values = ValueChecker(definition.schema)
        self._reach: dict[str, set[str]] = {}


def steps_by_path(workflow: Workflow, prefix: str = "") -> Iterator[tuple[str, Step]]:
    for step in workflow.steps:
        yield prefix + step.key, step
        if isinstance(step.action, Use):
            yield from steps_by_path(step.action.workflow, prefix + step.key)


def step_number(path: str) -> str:
    """Returns a step's number: 2.1 is the first step of the workflow that step 2 uses."""
    return path[1:].replace("#", ".")


def parameters_of(workflow: Workflow) -> Mapping[str, Parameter]:
    if workflow.trigger is None:
        return workflow.parameters
    return {name: Parameter(name, thing(workflow.trigger), True, None) for name in (THING_BEFORE, THING_NOW)}


def types_of(parameters: Mapping[str, Parameter], names: Mapping[str, Value] | set[str]) -> dict[str, str]:
    return {name: str(parameters[name].type) for name in names}


def version_of(workflow: Workflow) -> Version:
    parameters = parameters_of(workflow)
    steps = {
        path: {
            "label": step.label,
            "fingerprint": step.fingerprint,
            "only_when": step.only_when and step.only_when.source,
        }
        for path, step in steps_by_path(workflow)
    }
    outline = {
        "parameters": types_of(parameters, parameters),
        "texts": workflow.function and workflow.function.texts,
        "only_when": workflow.only_when and workflow.only_when.source,
        "steps": steps,
    }
    return Version(workflow.source, outline)


def check_texts(given: Mapping[str, str], workflow: Workflow) -> None:
    """Raises Hold where a function would read a stored text as something else, such as a dict's JSON as a str."""
    current = workflow.function.texts if workflow.function else {}
    for name, form in given.items():
        if current.get(name, form) != form:
            raise _misfit(workflow, f"{name} was given as {form}, and is now {current[name]}. Change it back")


def _misfit(workflow: Workflow, problem: str) -> Hold:
    return Hold(f"Its arguments no longer fit `{workflow.name}`: {problem} and retry the run, or cancel the run.")


def fit(arguments: Mapping[str, Value], given: Mapping[str, str], workflow: Workflow) -> dict[str, Value]:
    """Returns another version's arguments as this one takes them, or raises Hold. `given` has their types."""
    parameters = parameters_of(workflow)
    missing = [parameter for name, parameter in parameters.items() if name not in given]
    unknown = [name for name in given if name not in parameters]
    problem = None
    for name, type_name in given.items():
        if name in parameters and str(parameters[name].type) != type_name:
            problem = f"`{name}` was given as {type_name}, and is now {parameters[name].type}. Change it back"
    if missing and unknown:  # perhaps a new name for it: falling back to a default could start a loop over
        problem = f"it was given `{unknown[0]}`, which is gone, and not `{missing[0].name}`. Put the parameter back"
    elif required := [parameter for parameter in missing if parameter.required]:
        problem = f"it was not given `{required[0].name}`. Give that parameter a default"
    if problem:
        raise _misfit(workflow, problem)
    kept = {name: value for name, value in arguments.items() if name in parameters}
    return kept | {parameter.name: parameter.default for parameter in missing}
