"""Follows each name through a series of renames. Only where it ends up counts."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Literal, NamedTuple, TypeAlias

from treadle.definition.model import Definition
from treadle.definition.naming.new_names import OPTIONS, SHAPES, TYPES, WORKFLOWS, Declared, NewNames, declarations
from treadle.definition.read.nodes import AppPath

Renaming: TypeAlias = Literal[
    "rename", "rename option", "rename attribute", "rename workflow", "rename parameter", "rename result",
    "rename constant", "rename service",
]  # fmt: skip
Deciding: TypeAlias = Literal["keep", "drop", "clear", "replace option", "move names", "leave names", "keep text"]


class DataChange(NamedTuple):
    """A rename, by the names of the moment of its edit; or a decision about data, by the names that it is stored under.

    `clear` empties the values that do not convert. `replace option` without a new one empties those that have it.
    `move names` and `leave names` answer whether names that are in doubt were renamed.
    """

    kind: Renaming | Deciding
    name: str  # of a type, an option set or a shape; or of a workflow, a constant or a service
    part: str | None = None  # a field, an option, an attribute or a parameter; or a result's keys, a line each
    new: str = ""

    @property
    def is_rename(self) -> bool:
        return self.kind.startswith("rename")

    @property
    def opposite(self) -> "DataChange":
        """The rename that takes this one back."""
        if self.part is None:
            return self._replace(name=self.new, new=self.name)
        *outer, old = self.part.split("\n") if self.kind == "rename result" else [self.part]
        return self._replace(part="\n".join([*outer, self.new]), new=old)

    @classmethod
    def renaming(cls, path: AppPath, new: str) -> "DataChange | None":
        """Returns the rename of what is declared at a path, or None where only one version can know the name."""
        match path:
            case ("types" | "options" | "shapes", str() as name):
                return cls("rename", name, None, new)
            case ("types" | "options" | "shapes" as section, str() as name, str() as part):
                return cls("rename option" if section == "options" else "rename", name, part, new)
            case ("options", str() as name, "*", str() as part):
                return cls("rename attribute", name, part, new)
            case ("workflows", str() as name):
                return cls("rename workflow", name, None, new)
            case ("workflows", str() as name, "parameters", str() as part):
                return cls("rename parameter", name, part, new)
            case ("workflows", str() as name, "steps", "*", "return", *keys):
                return cls("rename result", name, "\n".join(map(str, keys)), new)
            case ("constants" | "services" as section, str() as name):
                return cls("rename constant" if section == "constants" else "rename service", name, None, new)
        return None

    @property
    def path(self) -> AppPath:
        """The path that a rename was made from, with option sets and shapes among the types, whose names they share."""
        section, *between = _PATHS[self.kind]
        return section, self.name, *between, *(self.part.split("\n") if self.part else ())


# Says that the text which cannot follow some renames is right as it is. It is its own opposite.
KEEP_TEXT = DataChange("keep text", "stored text", None, "stored text")

_PATHS = {
    "rename": ["types"],
    "rename option": ["types"],
    "rename attribute": ["types", "*"],
    "rename workflow": ["workflows"],
    "rename parameter": ["workflows", "parameters"],
    "rename result": ["workflows", "steps", "*", "return"],
    "rename constant": ["constants"],
    "rename service": ["services"],
}


def follow(
    changes: Iterable[DataChange], owner: AppPath, stored: Collection[str], declared: Collection[str]
) -> dict[str, str]:
    """Returns the new name of each stored one that the app still declares. `owner` is the stored path around them."""
    owner = (*TYPES, *owner[1:]) if owner[:1] in (OPTIONS, SHAPES) else owner
    holders = {name: name for name in stored}  # by their names of the moment
    for path, new in ((each.path, each.new) for each in changes if each.is_rename):
        if owner[: len(path)] == path:
            owner = (*path[:-1], new, *owner[len(path) :])
        elif owner[: len(path)] == (*path[:-1], new):
            break  # it was deleted, and another took its name
        elif owner == path[:-1]:
            holders.pop(new, None)
            if held := holders.pop(str(path[-1]), None):
                holders[new] = held
    found = {old: new for new, old in holders.items() if new in declared}
    free = set(declared) - set(found.values())
    return {name: found.get(name, name) for name in stored if name in found or name in free}


def new_names(before: Definition, after: Definition | None, changes: Sequence[DataChange]) -> NewNames:
    """Returns where the names of one app are in the next, or with None in one that has deleted nothing.

    What was deleted, and has lost its name to another, gets a name that the app lacks. So its runs are held.
    """
    if not any(each.is_rename for each in changes):
        return NewNames()
    return names_between(declarations(before), declarations(after) if after else None, changes)


def names_between(before: Declared, after: Declared | None, changes: Sequence[DataChange]) -> NewNames:
    """Does as `new_names`, with what the two apps declare."""
    found = dict[AppPath, dict[str, str]]()
    for owner, stored in before.items():
        now = NewNames(found).owner(owner)
        wanted = after.get(now, ()) if after else {each.new for each in changes}
        if names := moved(follow(changes, owner, stored, wanted)):
            has_versions = owner[:1] == WORKFLOWS and owner[-1] == "parameters"  # an older one may have the name
            taken = (name for name in names.values() if name not in names and (name in stored or has_versions))
            found[owner] = names | {name: deleted(name) for name in taken}
    return NewNames(found)


def reused_names(changes: Sequence[DataChange]) -> list[str]:
    """Returns the names that renames have taken from one thing and given to another."""
    renames, found = [each for each in changes if each.is_rename], []
    for owner in dict.fromkeys(each.path[:-1] for each in renames):
        own = [each for each in renames if each.path[:-1] == owner]
        names = moved(follow(own, owner, [str(each.path[-1]) for each in own], [each.new for each in own]))
        found += [name for name in names if name in names.values()]
    return found


def deleted(name: str) -> str:
    return f"{name} (deleted)"


def moved(names: Mapping[str, str]) -> dict[str, str]:
    return {old: new for old, new in names.items() if old != new}
