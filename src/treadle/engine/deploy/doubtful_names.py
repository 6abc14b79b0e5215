"""Notices files in which a name may mean something else than it does in the database. A person then decides.

Nothing here renames on a guess. The guess only chooses whether to ask, and what to propose.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

from treadle.definition.model import Definition
from treadle.definition.naming.fingerprints import Fingerprint, Part, mentions, parts_of, with_names
from treadle.definition.naming.new_names import Declared, NewNames, declarations
from treadle.definition.read.nodes import AppPath
from treadle.definition.read.source import digest
from treadle.engine.deploy.data_plan import Effect, aside
from treadle.engine.deploy.earlier_apps import backwards, fingerprints, renames_back_to
from treadle.engine.deploy.following import DataChange, moved, names_between, new_names
from treadle.store import Transaction
from treadle.store.deploys import Deploys

Names: TypeAlias = dict[AppPath, dict[str, str]]  # for each owner in the current app, what its names may have become

MOST_SHOWN = 20

_EARLIER = "These files look like ones from before a rename. If they are"
_SWAPPED = "Names in these files have changed places, and so have their uses. If they were renamed"
_RESTORED = "Names in these files seem to have moved since the backup that was restored. If they were renamed"


@dataclass(frozen=True)
class Doubt:
    why: str
    names: Names

    @property
    def renames(self) -> list[DataChange]:
        """What is inside goes before its owner, and each name goes through a spare one, since two may swap."""
        steps = []
        for owner, names in sorted(self.names.items(), key=lambda each: -len(each[0])):
            steps += [DataChange.renaming((*owner, old), aside(old)) for old in names]
            steps += [DataChange.renaming((*owner, aside(old)), new) for old, new in names.items()]
        return [*filter(None, steps)]

    @property
    def text(self) -> str:
        each = [
            f"`{old}` to `{new}`{f' in {owner[1]}' if owner[1:] else ''}"
            for owner, names in self.names.items()
            for old, new in names.items()
        ]
        more = f", and {len(each) - MOST_SHOWN} more" * (len(each) > MOST_SHOWN)
        return f"{self.why}, stored data and work need these renames: {', '.join(each[:MOST_SHOWN])}{more}."

    @property
    def question(self) -> str:
        return (
            f"{self.text}\nTo make them, run `treadle deploy --rename`. "
            "If each name is to keep its data and work, run `treadle deploy --no-rename`."
        )

    def answered(self, changes: Sequence[DataChange]) -> tuple[Effect, list[DataChange]]:
        """Returns the editor's question, and a draft's changes as its answer leaves them."""
        about = digest(self.renames)  # an answer does not hold for another question
        none, yes, no = (DataChange(kind, "these names", None, about) for kind in ("keep", "move names", "leave names"))
        choices = (none, "Choose…"), (yes, "Make these renames"), (no, "Leave the names")
        if yes in changes:
            return Effect("renamed", self.text, choices, yes), [*self.renames, *changes]
        if no in changes:
            return Effect("kept", self.text, choices, no), [*changes]
        return Effect("blocked", self.text, choices, none), [*changes]


def find_doubt(tx: Transaction, current: Definition, app: Definition, given: Sequence[DataChange]) -> Doubt | None:
    """Returns what to ask before an app is loaded, with the renames that a person has `given`."""
    files = _Files(current, app, [each for each in given if each.is_rename])
    if app.digest == current.digest and not files.given:
        return None
    found = [(earlier, names) for earlier, since in fingerprints(tx) if (names := files.taken_back(earlier, since))]
    if found:
        return Doubt(_EARLIER, min(found, key=lambda each: files.distance(each[0]))[1])
    why, names = (_RESTORED, files.moved()) if Deploys(tx).lacks_renames() else (_SWAPPED, files.swapped())
    return Doubt(why, names) if names else None


def going_back(tx: Transaction, current: Definition, app: Definition) -> list[DataChange] | None:
    """Returns the renames that lead back to an app that has been current, if there are any and it can mean no other.

    Files that only put the current app in another order may be the very ones from before a swap, by chance.
    """
    back = renames_back_to(tx, app.digest)
    return back if back and parts_of(app) != parts_of(current) else None


class _Files:
    """An app beside the current one, leaving out what the `given` renames explain."""

    def __init__(self, current: Definition, app: Definition, given: Sequence[DataChange]) -> None:
        self._current, self._app, self.given = current, app, given

    @cached_property
    def _now(self) -> Declared:
        return declarations(self._current)

    @cached_property
    def _declared(self) -> Declared:
        back = new_names(self._app, None, backwards(self.given))
        declared = declarations(self._app).items()
        return {back.owner(owner): [back.of(owner, name) for name in names] for owner, names in declared}

    @cached_property
    def _parts(self) -> dict[Part, str]:
        """Its parts, with their digests."""
        return {part: digest(part) for part in self._unrenamed(self._app)}

    @cached_property
    def _current_parts(self) -> set[Part]:
        return self._unrenamed(self._current)

    def _unrenamed(self, app: Definition) -> set[Part]:
        names = {name for each in self.given for name in (str(each.path[-1]), each.new)}
        return {part for part in parts_of(app) if not mentions(part, names)}

    def distance(self, earlier: Fingerprint) -> int:
        return len(set(self._parts.values()).symmetric_difference(earlier.parts))

    def taken_back(self, earlier: Fingerprint, since: Sequence[DataChange]) -> Names:
        """Returns the renames to take back, if the files are nearer to an earlier app where those left their marks."""
        taken = {each.path[-1] for each in since}
        owners = {owner: names for owner, names in earlier.names.items() if not taken.isdisjoint(names)}
        renamed = names_between(owners, self._now, since)
        back, kept, is_nearer = Names(), Names(), False
        for owner, names in renamed.by_owner.items():
            now = self._now.get(renamed.owner(owner), ())
            declared = self._declared.get(NewNames(kept).owner(owner), ())
            for linked in _linked({old: new for old, new in names.items() if new in now}):
                signs = self._signs(earlier, {*linked, *linked.values()}, earlier.names[owner], now, declared)
                if signs < 0:
                    kept.setdefault(owner, {}).update(linked)
                elif olds := {new: old for old, new in linked.items() if old in declared}:
                    back.setdefault(renamed.owner(owner), {}).update(olds)
                    is_nearer |= signs > 0
        return back if is_nearer else {}

    def _signs(self, earlier: Fingerprint, names: Collection[str], *declarations: Collection[str]) -> int:
        """Returns how many more signs there are that the files lack the renames among some names, than have them.

        Each part that mentions one of them, and that only one of the two apps has, is a sign. So is their order.
        """
        was, now, declared = ([name for name in each if name in names] for each in declarations)
        if not set(declared) <= set(was):
            return -1
        signs = ((part, (each in earlier.parts) - (part in self._current_parts)) for part, each in self._parts.items())
        uses = sum(sign for part, sign in signs if sign and mentions(part, names))
        return uses + (declared == was) - (declared == now)

    def moved(self) -> Names:
        """Returns the current names that the files still have, but seemingly for something else."""
        found, before, after = Names(), _contents(parts_of(self._current)), _contents(parts_of(self._app))
        ahead = new_names(self._current, None, self.given)
        for owner, stored in self._now.items():
            declared = self._declared.get(now := NewNames(found).owner(owner), ())
            was = {name: before[(*owner, name)] for name in stored}
            written = {name: after[ahead.owner((*now, name))] for name in declared}
            names = dict(self._moved(was, written))
            if names := {old: new for old, new in names.items() if new in names or new not in was}:
                found[owner] = names
        return found

    def swapped(self) -> Names:
        """Returns those of the `moved` names that have taken each other's places, where some use has gone along."""
        groups = [(owner, each) for owner, names in self.moved().items() for each in _linked(names) if len(each) > 1]
        found, together = Names(), {old: new for _, each in groups for old, new in each.items()}
        followed = self._followed(together) if groups else []
        for owner, names in groups:
            if any(mentions(part, names) for part in followed):
                found.setdefault(owner, {}).update(names)
        return found

    def _moved(self, was: Mapping[str, set[Part]], now: Mapping[str, set[Part]]) -> Iterator[tuple[str, str]]:
        """Takes what is written under each of an owner's names. A rename leaves that, and its place, as they were."""

        def shared(old: str, new: str) -> int:
            return len(was[old] & now.get(new, set()))

        order = zip((name for name in was if name in now), (name for name in now if name in was), strict=True)
        places = moved(dict(zip(was, now, strict=False)))
        for old, other in order:
            own, new = shared(old, old), other if other != old else places.get(old, old)
            best = max([new, *now], key=partial(shared, old)) if own < len(was[old]) else old
            if shared(old, best) > own:
                yield old, best
            elif new == old or shared(old, new) < own:
                continue
            elif new == other or (new not in was and self._followed({old: new})):
                yield old, new
        for chain in _linked(places):
            is_whole = len(chain) > 1 and next(iter(chain)) not in now and [*chain.values()][-1] not in was
            if is_whole and all(shared(old, new) >= shared(old, old) for old, new in chain.items()):
                yield from chain.items()

    def _followed(self, names: Mapping[str, str]) -> list[Part]:
        """Returns the current parts that the files have only with these new names."""
        return [part for part in self._current_parts - self._parts.keys() if with_names(part, names) in self._parts]


def _linked(names: Mapping[str, str]) -> Iterator[dict[str, str]]:
    """Splits renames into swaps, chains in which each takes the next one's name, and single ones."""
    left = dict(names)
    for name in sorted(names, key=set(names.values()).__contains__):  # a chain is found from its start
        linked = {}
        while name in left:
            linked[name] = left.pop(name)
            name = linked[name]
        if linked:
            yield linked


def _contents(parts: Collection[Part]) -> dict[AppPath, set[Part]]:
    """Returns what is written under each path."""
    found = defaultdict[AppPath, set[Part]](set)
    for part in parts:
        for end in range(2, len(part)):
            found[part[:end]].add(part[end:])
    return found
