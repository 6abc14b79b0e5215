"""The thing that a cell refers to, by its id or by a name."""

import re
from functools import cached_property

from treadle.errors import BadValue, quoted
from treadle.store import Transaction
from treadle.transfer.names import fold
from treadle.values.types import ID, SLUG, TEXT, ThingType

_USUAL_NAMES = ("name", "title", "email")
_SEVERAL = ""  # in place of an id
_AN_ID = re.compile("[0-9]{13}x[0-9]{10,20}")


def name_fields(type: ThingType) -> list[str]:
    """Returns the fields that people know a thing by. Bubble's export does not say which one it shows."""
    texts = [field for field in type.declared.values() if field.type == TEXT]
    usual = [field.name for field in texts if fold(field.name) in _USUAL_NAMES] or [field.name for field in texts[:1]]
    return list(dict.fromkeys([*usual, *(field.name for field in texts if field.unique), SLUG]))


class Directory:
    """The things of one type."""

    def __init__(self, tx: Transaction, type: ThingType, skipped_names: set[str] | None = None) -> None:
        self._type = type
        self._things = tx.things(type.name)
        self._skipped_names = skipped_names or set()

    @cached_property
    def _ids(self) -> set[str]:
        return {id for (id,) in self._things.scan([ID])}

    @cached_property
    def _by_name(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for id, *names in self._things.scan([ID, *name_fields(self._type)]):
            for name in map(fold, filter(None, names)):
                if found.setdefault(name, id) != id:
                    found[name] = _SEVERAL
        return found

    def find(self, reference: str) -> str | None:
        if reference in self._ids:
            return reference
        id = self._by_name.get(name := fold(reference))
        if id == _SEVERAL or (id and name in self._skipped_names):
            raise BadValue(f"{quoted(reference)} names more than one {self._type.name}. Write its unique id instead.")
        return id

    def is_dangling(self, reference: str) -> bool:
        """Returns whether a reference that was not found is an id that no row had. A name might still mean a thing."""
        return bool(_AN_ID.fullmatch(reference)) and reference not in self._skipped_names

    def missing(self, reference: str) -> str:
        fields = ", ".join(f"`{name}`" for name in name_fields(self._type))
        return f"No {self._type.name} has {quoted(reference)} as its {fields} or `{ID}`."
