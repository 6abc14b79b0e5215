"""Where in a workflow an expression stands: what it can read there, and how its literals keep secrets out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from treadle.bubble.code import NOTHING, Code, constant, fitted, template
from treadle.bubble.events import Catalog, Event
from treadle.bubble.export import Json, Table, is_set, table
from treadle.bubble.gaps import Cause, Gap
from treadle.bubble.names import spelled
from treadle.bubble.report import INFERRED
from treadle.bubble.schema import Member
from treadle.bubble.secrets import SHORTEST, is_secret_name
from treadle.bubble.stand_ins import StandIns
from treadle.values.types import TEXT, ValueType

MAX_NESTING = 30


@dataclass
class Result:
    """What a step returns. It gets a name when a later step first reads it."""

    step: dict[str, Any]
    hint: str
    type: Callable[[], ValueType]  # asked only where it is read, so that a reply which nothing reads is not described
    field: str | None = None  # of what the step returns, where Bubble's result is only that
    returns: dict[str, Member] | None = None  # of a custom event
    read: Callable[[Place, str], Code | None] | None = None  # the fields that a call has besides those of its type


@dataclass(frozen=True)
class Place:
    """Where an expression stands."""

    catalog: Catalog
    event: Event
    translate: Callable[[Place, Table, str], Code]  # any expression that is not a literal
    step: int | None = None
    results: dict[str, Result | StandIns] = field(default_factory=dict)  # by the action's id
    fetch: Callable[[Place, Json], Result] | None = None  # puts a call before the step, where there is a step
    this: Code | Gap | None = None
    is_sent: bool = False  # in a call or an email
    is_tested: bool = False  # in a condition
    expected: ValueType | None = None  # of the value, which a stand-in for a gap's result then has
    depth: int = 0

    def note(self, text: str) -> None:
        self.catalog.report.note(self.event.name, text, self.step)

    def infer(self, text: str) -> None:
        """Notes a translation that neither the export nor Bubble's manual confirms."""
        self.note(INFERRED + text)

    def read(self, node: Json, needed: ValueType | None = None, name: str = "") -> Code:
        """Translates an expression. `name` is the field or parameter that the value is for, or is compared with."""
        if self.depth > MAX_NESTING:
            raise Gap("An expression in it is nested too deeply.")
        if not is_set(node):
            return NOTHING
        if isinstance(node, str):
            code = self.text(node, name)
        elif isinstance(node, bool | int | float):
            code = constant(node)
            if self.catalog.secrets.are_in(code.text):
                raise Gap("A number in it is also among the app's secrets.", Cause.SECRET)
            if len(code.text) >= SHORTEST and self._is_suspect(name):
                raise Gap(f"The number that it has for `{name}` looks like a secret.", Cause.SECRET)
        else:
            code = self.translate(
                replace(self, depth=self.depth + 1, expected=needed or self.expected), table(node), name
            )
        return code if needed is None else fitted(code, needed)

    def require(self, properties: Table, key: str, needed: ValueType | None = None) -> Code:
        if (code := self.read(properties.get(key), needed)) is NOTHING:
            raise Gap(f"Its `{key}` is not set.", Cause.DELETED)
        return code

    def text(self, text: str, name: str = "") -> Code:
        """Returns a literal, with a variable in place of each secret."""
        pieces = list(self.catalog.secrets.split(text))
        if len(pieces) == 1 and self._is_suspect(name) and text.strip() not in ("", "Bearer", "Basic", "Token"):
            pieces = [(True, text)]
        return template(self._secret(piece, name) if is_secret else piece for is_secret, piece in pieces)

    def named(self, result: Result) -> Code:
        type = result.type()
        if "as" not in result.step:
            result.step["as"] = self.event.names.claim(result.hint)
        code = Code(spelled(result.step["as"]), type)
        return code.field(result.field, type) if result.field else code

    def _is_suspect(self, name: str) -> bool:
        """Returns whether a literal for this name may be a secret, such as an exposed workflow's `key` parameter."""
        is_received = self.event.is_exposed and any(name == member.name for member in self.event.parameters.values())
        return is_secret_name(name, is_sent=self.is_sent or is_received)

    def variable(self, identity: str, hint: str, where: str) -> Code:
        """Returns the variable for a secret. `where` says where its value is in Bubble."""
        return self.from_env(self.catalog.secrets.variable(identity, hint, where))

    def _secret(self, text: str, name: str) -> Code:
        part = f"step {self.step}" if self.step else "in its condition"
        where = f"The text that stands in its place in `{self.event.name}`, {part}{f', for `{name}`' if name else ''}."
        return self.variable(text, f"{self.event.name} {name or 'secret'}", where)

    def from_env(self, variable: str) -> Code:
        if not (self.is_sent or self.is_tested):
            reason = "A text in it looks like a secret, and only calls, emails and conditions can read `env`."
            raise Gap(reason, Cause.SECRET)
        return Code(f"env {variable}", TEXT)
