"""The new names of what an app declares."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TypeAlias

from treadle.definition.model import Definition
from treadle.definition.naming.compiled_app import shape_field
from treadle.definition.read.nodes import AppPath
from treadle.values.types import ValueType

Declared: TypeAlias = Mapping[AppPath, Collection[str]]  # names, by their owners

TYPES, OPTIONS, SHAPES = ("types",), ("options",), ("shapes",)
WORKFLOWS, SERVICES, CONSTANTS = ("workflows",), ("services",), ("constants",)


@dataclass(frozen=True)
class NewNames:
    """They all hold at once, so two may swap. An owner is the path around some declarations, by its old names."""

    by_owner: Mapping[AppPath, Mapping[str, str]] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.by_owner)

    def within(self, owner: AppPath) -> Mapping[str, str]:
        return self.by_owner.get(owner, {})

    def of(self, owner: AppPath, name: str) -> str:
        return self.within(owner).get(name, name)

    def owner(self, owner: AppPath) -> AppPath:
        """Returns an owner by its new names."""
        return tuple(self.of(owner[:place], str(part)) for place, part in enumerate(owner))

    def workflow(self, name: str) -> str:
        return self.of(WORKFLOWS, name)

    def parameter(self, workflow: str, name: str) -> str:
        return self.of((*WORKFLOWS, workflow, "parameters"), name)

    def type(self, written: str) -> str:
        """Renames a type as the app file spells it."""
        name = written.removeprefix("list of ")
        new = (self.within(section)[name] for section in (TYPES, OPTIONS, SHAPES) if name in self.within(section))
        return written.removesuffix(name) + next(new, name)

    def types(self, written: Mapping[str, str]) -> dict[str, str]:
        return {name: self.type(each) for name, each in written.items()}

    def parameters(self, workflow: str, written: Mapping[str, str]) -> dict[str, str]:
        """Renames a workflow's parameters, and their types."""
        return {self.parameter(workflow, name): self.type(each) for name, each in written.items()}

    def in_values(self) -> dict[AppPath, Mapping[str, str]]:
        """Returns the new names of options and of shapes' fields, by their owners."""
        return {own: new for own, new in self.by_owner.items() if len(own) == 2 and own[:1] in (OPTIONS, SHAPES)}

    @property
    def reused(self) -> set[str]:
        """The old names that now mean something else."""
        return {old for names in self.by_owner.values() for old in names.keys() & set(names.values())}

    def with_other_meanings(self, before: Definition, after: Definition) -> list[str]:
        """Returns the old names that both apps have, of the kinds that Python can name."""
        was, now = map(declarations, (before, after)) if self else ({}, {})
        return [
            old
            for owner, names in self.by_owner.items()
            if owner not in (SERVICES, CONSTANTS)
            for old in names
            if old in was.get(owner, ()) and old in now.get(self.owner(owner), ())
        ]


def owner_of_fields(shape: ValueType) -> AppPath:
    return shape_field((*shape.declared_at, ""))[:-1]


def declarations(app: Definition) -> dict[AppPath, Collection[str]]:
    """Returns the names that work in progress can depend on, by their owners. An owner comes before those inside it."""
    schema = app.schema
    found: dict[AppPath, Collection[str]] = {
        TYPES: schema.types,
        OPTIONS: schema.options,
        SHAPES: schema.shapes,
        WORKFLOWS: app.workflows,
        SERVICES: app.services,
        CONSTANTS: app.constants,
    }
    found |= {(*TYPES, name): each.declared for name, each in schema.types.items()}
    found |= {(*OPTIONS, name): each.options for name, each in schema.options.items()}
    found |= {(*OPTIONS, name, "*"): each.attributes for name, each in schema.options.items()}
    found |= {(*SHAPES, name): fields for name, fields in schema.shapes.items()}
    for name, workflow in app.workflows.items():
        found[(*WORKFLOWS, name, "parameters")] = workflow.parameters
        found |= _results(workflow.returns, (*WORKFLOWS, name, "steps", "*", "return"))
    return found


def _results(result: ValueType | None, owner: AppPath) -> Iterator[tuple[AppPath, Collection[str]]]:
    if result and owner_of_fields(result) == owner:
        yield owner, dict(result.fields)
        for name, inner in result.fields:
            yield from _results(inner.single, (*owner, name))
