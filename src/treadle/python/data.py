"""Reading and writing things. A run and an app offer the same methods."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from types import CodeType
from typing import Any, TypeVar, cast

from treadle.engine.state import writes
from treadle.engine.state.reader import Reader
from treadle.errors import BadValue
from treadle.python.binding.bindings import Bindings
from treadle.python.binding.searches import Query, as_listed, as_matched
from treadle.python.binding.tables import How, Table
from treadle.python.things import Thing
from treadle.python.types.converters import STR, Items, dump_items, mismatch

T = TypeVar("T")
ThingT = TypeVar("ThingT", bound=Thing)


class DataAccess(ABC):
    """Does work on the database: in transactions of its own for an app, and in the run's for a run."""

    __slots__ = ()

    @abstractmethod
    def read(self, work: Callable[..., T], *arguments: Any) -> T:
        """Calls `work` with a Reader, the Bindings and the arguments."""

    @abstractmethod
    def write(self, work: Callable[..., T], *arguments: Any) -> T:
        """Does the same, for work that writes."""

    def write_fields(self, work: Callable[..., T], target: Any, fields: Mapping[str, Any], how: Any) -> T:
        """Does the same, for work that writes these fields of a type's new thing, or of some things."""
        return self.write(work, target, fields, how)

    def field(self, cls: type[Thing], id: str, name: str, by: CodeType | None = None) -> Any:
        """Returns a thing's field. `by` is the code that reads it as an attribute."""
        return self.read(lambda reader, bindings: bindings.table(cls).read(reader, id, name))

    def exists(self, cls: type[Thing], id: str) -> bool:
        return bool(self.read(lambda reader, bindings: reader.exists(bindings.table(cls).name, id)))


class DataMethods:
    """The methods for things that `App` and `Run` share."""

    __slots__ = ("_access",)

    def __init__(self, access: DataAccess) -> None:
        self._access = access

    def create(self, type: type[ThingT], /, **fields: Any) -> ThingT:
        """Creates a thing and returns it. Fields that are left out get their defaults."""
        return cast(ThingT, self._access.write_fields(_create, type, fields, ()))

    def create_or_change(self, type: type[ThingT], match: Mapping[str, Any], /, **fields: Any) -> ThingT:
        """Changes the thing whose fields are as in `match`, or creates it if there is none."""
        if not match:
            raise BadValue('`create_or_change` needs fields to match by, such as {"email": email}.')
        return cast(ThingT, self._access.write_fields(_create, type, {**fields, **match}, tuple(match)))

    def change(self, things: Thing | Iterable[Thing], /, **fields: Any) -> None:
        self._access.write_fields(_change, _several(things), fields, "set")

    def add(self, things: Thing | Iterable[Thing], /, **items: Iterable[Any]) -> None:
        """Adds items to list fields, without copying the lists."""
        self._access.write_fields(_change, _several(things), items, "add")

    def remove(self, things: Thing | Iterable[Thing], /, **items: Iterable[Any]) -> None:
        self._access.write_fields(_change, _several(things), items, "remove")

    def delete(self, things: Thing | Iterable[Thing], /) -> None:
        self._access.write(_delete, _several(things))

    def get(self, type: type[ThingT], id: str, /) -> ThingT | None:
        return cast("ThingT | None", self._access.read(_get, type, id))

    def search(
        self,
        type: type[ThingT],
        /,
        *,
        order_by: str | Sequence[str] = (),
        limit: int | None = None,
        skip: int = 0,
        **where: Any,
    ) -> Sequence[ThingT]:
        """Returns the matching things, in creation order unless `order_by` names fields, with "-" for descending.

        `rank=3` compares for equality; the other comparisons are `rank__gt=3`, `__gte`, `__lt`, `__lte`, `__ne`,
        `__in`, `__not_in` and `__contains`.
        """
        if skip < 0 or (limit or 0) < 0:
            raise BadValue("`limit` and `skip` cannot be below 0.")
        order = (order_by,) if isinstance(order_by, str) else order_by
        return self._access.read(_search, type, where, order, skip, limit)

    def count(self, type: type[Thing], /, **where: Any) -> int:
        return self._access.read(lambda reader, bindings: Query(reader, bindings.table(type), where).count())


def _several(things: Thing | Iterable[Thing]) -> Sequence[Thing]:
    if isinstance(things, Thing):
        return (things,)
    if not isinstance(things, Iterable):
        raise mismatch(things, "a thing or a list of things")
    return things if isinstance(things, Sequence) else list(things)


def _ids(bindings: Bindings, things: Sequence[Thing]) -> tuple[Table, Sequence[str]]:
    table = bindings.table(type(things[0]))
    return table, dump_items(table.thing, things)


def _create(reader: Reader, bindings: Bindings, cls: type, fields: Mapping[str, Any], match: tuple[str, ...]) -> Any:
    table = bindings.table(cls)
    values, keys = table.dump(fields), [table.single(name, "match") for name in match]
    if match:
        values |= as_matched(reader, table, {name: fields[name] for name in match})
    return table.thing.load(writes.create(reader, reader.tx.things(table.name), values, keys))


def _change(reader: Reader, bindings: Bindings, things: Sequence[Thing], fields: Mapping[str, Any], how: How) -> None:
    if things:
        table, ids = _ids(bindings, things)
        values, stored = table.dump(fields, how), reader.tx.things(table.name)
        groups = [(ids, values)] if how == "set" else as_listed(reader, table, ids, values, tuple(fields))
        # The function may catch a failure, and must then not find half of them changed.
        with writes.all_or_nothing(reader.tx) if len(ids) > 1 else nullcontext():
            for ids, values in groups:
                for thing in writes.existing(stored, ids):
                    writes.change(reader, stored, thing, **{how: values})


def _delete(reader: Reader, bindings: Bindings, things: Sequence[Thing]) -> None:
    if things:
        table, ids = _ids(bindings, things)
        stored = reader.tx.things(table.name)
        for thing in writes.existing(stored, ids):
            writes.delete(reader, stored, thing)


def _get(reader: Reader, bindings: Bindings, cls: type, id: str) -> Any:
    table, thing = bindings.table(cls), STR.dump(id)
    return table.thing.load(thing) if thing and reader.exists(table.name, thing) else None


def _search(reader: Reader, bindings: Bindings, cls: type, where: Mapping[str, Any], *page: Any) -> Items[Any]:
    table = bindings.table(cls)
    return Items(Query(reader, table, where).ids(*page), table.thing)
