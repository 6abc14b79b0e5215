"""Works out what a rename changes: the declaration, each use that the compiler reads as one, and stored data."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

from treadle.app.model import DataChange
from treadle.definition.naming.compiled_app import shape_field
from treadle.definition.naming.references import Reference
from treadle.definition.naming.uses import Use
from treadle.editing.checking.checked import Checked
from treadle.editing.renaming.references import references, uses
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.document import Splice
from treadle.editing.text.paths import AppPath, EditError, is_within
from treadle.expression.fields import DISPLAY
from treadle.values.types import USER


@dataclass
class Rewrite:
    parts: dict[AppPath, list[Splice]] = field(default_factory=lambda: defaultdict(list))
    keys: dict[AppPath, str] = field(default_factory=dict)
    read: list[Reference] = field(default_factory=list)  # all that were looked at


@dataclass(frozen=True)
class Renamed:
    old: str
    new: str
    uses: int  # that were rewritten
    is_option: bool
    displays: tuple[AppPath, ...]  # where an option's name is read as text, in ways that no rewrite can follow


@dataclass(frozen=True)
class Renaming:
    target: AppPath  # as references name it
    declared: tuple[AppPath, ...]  # an attribute is declared under each option
    old: str
    is_key: bool

    @classmethod
    def at(cls, files: AppFiles, path: AppPath) -> "Renaming | None":
        """Returns the renaming of what is declared at a path, or None for a key that nothing refers to by type."""
        match path:
            case ("types", name) | ("types", name, "email") if name == USER:
                raise EditError(f"`{path[-1]}` is built in, so it keeps its name.")
            case ("workflows", _, "steps", int(), "as"):
                return cls(path, (path,), str(files.get(path)).strip(), is_key=False)
            case ("options", name, int()):
                option = str(files.get(path))
                return cls(("options", name, option), (path,), option, is_key=False)
            case ("options", name, str(), str() as attribute):
                each = ((*path[:2], option, attribute) for option in files.get(path[:2]) or ())
                declared = tuple(place for place in each if files.get(place) is not None)
                return cls(("options", name, "*", attribute), declared, attribute, is_key=True)
            case ("workflows", _, "steps", int(), "return", *_, str() as old):
                return cls(shape_field(path), (path,), old, is_key=True)
            case ("workflows", _, "steps", int(), "http" | "wait", "returns", str() as old):
                return cls(path, (path,), old, is_key=True)
            case ("settings", *_):
                return None
            case (_, old) | ("types" | "options" | "shapes", _, old) | ("workflows", _, "parameters", old):
                return cls(path, (path,), str(old), is_key=True)
        return None

    def _names(self, new: str) -> tuple[str, ...]:
        """Returns the names without which a text is not affected."""
        return (self.old, new, DISPLAY) if self.target[0] == "options" else (self.old, new)

    def rewrite(self, checked: Checked, new: str) -> Rewrite:
        rewrite = rewriting_uses(checked, self.target, new, names=self._names(new))
        if self.is_key:
            rewrite.keys = dict.fromkeys(self.declared, new) | rewrite.keys
        else:
            rewrite.parts[self.declared[0]] = [Splice(0, len(str(checked.files.get(self.declared[0]))), new)]
        return rewrite

    def verify(self, rewrite: Rewrite, before: Checked, after: Checked, new: str) -> None:
        """Raises unless every name still means what it did, and the app has no new problem."""
        if len(after.problems) > len(before.problems):
            known = {each.message for each in before.problems}
            problem = next((each for each in after.problems if each.message not in known), after.problems[0])
            raise EditError(f"`{self.old}` cannot become `{new}`. {problem.place(after.files)}: {problem.message}")
        renamed = self.target if self.target[-1] == "as" and not self.is_key else (*self.target[:-1], new)

        def moved(target: AppPath) -> AppPath:
            return (*renamed, *target[len(renamed) :]) if is_within(target, self.target) else target

        if Counter(moved(each.target) for each in rewrite.read) - Counter(
            each.target for each in _references(after, self.target, self._names(new))
        ):
            raise EditError(f"`{new}` would make an expression mean something else. Choose another name.")
        if self.target[0] == "constants" and before.constants.get(self.old) != after.constants.get(new):
            raise EditError(
                f"A TREADLE_CONSTANT_ variable gives `{self.old}` another value than `{new}` would have. "
                "Set the variable for both names, restart, and rename it then."
            )

    def outcome(self, rewrite: Rewrite, new: str) -> Renamed:
        count = sum(map(len, rewrite.parts.values())) + len(rewrite.keys) - len(self.declared)
        is_option = self.target[0] == "options" and len(self.target) == 3
        displays = (each.path for each in rewrite.read if is_option and each.target == (*self.target[:2], "*", DISPLAY))
        return Renamed(self.old, new, count, is_option, tuple(dict.fromkeys(displays)))

    def data_change(self, new: str) -> DataChange | None:
        return DataChange.renaming(self.target, new)


def places_using(checked: Checked, path: AppPath) -> list[AppPath]:
    """Returns the places outside a declaration that name it, or a part of it."""
    if path in (("types", USER), ("types", USER, "email")) or (renaming := Renaming.at(checked.files, path)) is None:
        return []
    found: list[Use | Reference] = [*uses(checked), *_references(checked, renaming.target)]
    places = (each.path for each in found if is_within(each.target, renaming.target))
    return [place for place in dict.fromkeys(places) if not is_within(place, path)]


def rewriting_uses(
    checked: Checked, target: AppPath, new: str, within: AppPath = (), names: Collection[str] = ("",)
) -> Rewrite:
    """Returns the changes that make the uses of a declaration, in the app or in one part of it, say another name."""
    rewrite = Rewrite(read=_references(checked, target, names))
    for use in uses(checked, within):
        if use.target == target and use.span:
            rewrite.parts[use.path].append(Splice(*use.span, new))
        elif use.target == target:
            rewrite.keys[use.path] = new
    for each in rewrite.read:
        if each.target == target and is_within(each.path, within):
            rewrite.parts[each.path].append(Splice(each.start, each.end, each.written(new)))
    return rewrite


def _references(checked: Checked, target: AppPath, names: Collection[str] = ("",)) -> list[Reference]:
    """Returns the references in all expressions that could name a declaration."""
    match target:
        case ("workflows" | "services", _):
            return []
        case ("workflows", _, "parameters", _) | ("workflows", _, "steps", _, "as"):
            return list(references(checked, target[:2], names))
    return list(references(checked, (), names))
