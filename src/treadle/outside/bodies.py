"""What the engine needs of a Python function's body, and what a body returns."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol

from treadle.definition.model import Definition, Function
from treadle.errors import BadValue, suggest
from treadle.outside.model import Call
from treadle.values.continuation import Continuation, NextFunction
from treadle.values.convert import from_json
from treadle.values.types import Value, as_exact


class Attempt(NamedTuple):
    """One attempt at a function's call."""

    token: str  # the same for all attempts
    run: Any  # as the store has it
    number: int
    user: str | None
    key: str | None = None  # for idempotency, where that is not the token


class Body(Protocol):
    """The code of a Python function, as this process has it."""

    signature: str
    app: str  # the digest of the app that it came with

    def is_outdated(self, unit: Any) -> bool:
        """Returns whether a rename since that app may have changed what its code means."""

    def warm_up(self) -> None:
        """Does now what its first run would otherwise do while other writers wait."""

    def check(self, name: str, value: Value) -> None:
        """Raises BadValue where the function could not take this argument."""

    def transact(self, context: Any, arguments: Mapping[str, Value]) -> Continuation:
        """Runs a transaction function in the run's context."""

    def for_probes(self, definition: Definition) -> Callable[[Any, Mapping[str, Value]], Value]:
        """Returns a transaction function as probes call it, with a reader and the arguments."""

    def begin(self, definition: Definition, run: Any, arguments: Mapping[str, Value]) -> Any:
        """Returns a new execution of a flow."""

    def with_defaults(self, arguments: Mapping[str, Value]) -> dict[str, Value]:
        """Returns those of a flow's arguments that may lack a default such as a new id, with it filled in."""

    def prepare(self, function: Function, arguments: Mapping[str, Value], attempt: Attempt) -> Call:
        """Returns the call to make for the run. Its outcome's value is a Continuation."""


def continue_with(function: Function, arguments: Mapping[str, Value]) -> Continuation:
    """Returns the continuation of a function that returned another."""
    given = {name: str(function.parameters[name].type) for name in arguments}
    return Continuation(next=NextFunction(function.name, arguments, given, texts=function.texts or None))


def continuation_from_json(function: Function, data: Any, definition: Definition) -> Continuation:
    """Reads what a person says that a call returned: its result, or {"continue": name, "with": {…}}."""
    schema, zone = definition.schema, definition.settings.zone
    if not (isinstance(data, dict) and "continue" in data):
        if function.returns is None and data not in (None, {}):
            raise BadValue(f'`{function.name}` has no result. Give null, or {{"continue": "name", "with": {{…}}}}.')
        return Continuation(function.returns and from_json(data, as_exact(function.returns), schema, zone))
    functions = {name: each.function for name, each in definition.workflows.items() if each.function}
    functions = {name: each for name, each in functions.items() if not each.is_flow}
    name, given = str(data["continue"]), data.get("with") or {}
    if name not in functions:
        raise BadValue(f"`{name}` is not a function to continue with. {suggest(name, functions)}")
    parameters = functions[name].parameters
    if not isinstance(given, dict):
        raise BadValue(f"`with` must name the arguments of `{name}`.")
    for key in given:
        if key not in parameters:
            raise BadValue(f"`{key}` is not a parameter of `{name}`. {suggest(str(key), parameters)}")
    for key, parameter in parameters.items():
        if parameter.required and key not in given:
            raise BadValue(f"`{name}` needs `{key}`. Add it under `with`.")
    arguments = {key: from_json(value, parameters[key].type, schema, zone) for key, value in given.items()}
    return continue_with(functions[name], arguments)
