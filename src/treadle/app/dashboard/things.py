"""Things as the dashboard lists, saves and deletes them."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime

from treadle.app import things
from treadle.app.database import Database
from treadle.app.view import View
from treadle.engine.state.redaction import redact
from treadle.engine.state.unit_of_work import UnitOfWork
from treadle.expression.model import Search, Test
from treadle.store.queries.browsing import Browser, Fields, count_up_to, list_start
from treadle.store.queries.paging import Key, Page
from treadle.values.types import CREATED, ID, Value


class ThingView(View):
    """Queries about things. A search comes with a value for each of its constraints."""

    def thing(self, type_name: str, thing: str | None) -> things.Whole | None:
        return things.read(self._unit.tx, self.definition.schema, type_name, thing)

    def exists(self, type_name: str, thing: str) -> bool:
        return self._unit.tx.things(type_name).exists(thing)

    def redacted_field(self, type_name: str, thing: str, field: str) -> Value:
        return redact(self._unit.scrubber, self._unit.tx.things(type_name).get(thing, field))

    def sort_limit(self, search: Search, values: Sequence[Value]) -> int | None:
        """Returns how many of the newest things a page sorts, or None if sorting all of them is quick."""
        return Browser(self._unit.tx, search, values).sorts_some()

    def browse(
        self, search: Search, values: Sequence[Value], limit: int, after: Key | None, newest: int | None, items: int
    ) -> Page[Fields]:
        """Returns a page of the matches among the `newest` things, each with the first `items` of its lists."""
        tx = self._unit.tx
        page = Browser(tx, search, values).page(limit, after, newest=newest)
        for name, field in self.definition.schema.types[search.type].declared.items():
            for thing in page.items if field.type.item else ():
                thing[name] = list_start(tx, search.type, thing[ID], name, items) if thing[name] else ()
        return page

    def count(self, search: Search, values: Sequence[Value]) -> int:
        return int(self._unit.tx.things(search.type).aggregate(search, values, "count"))

    def count_up_to(self, type_name: str, most: int) -> int:
        return count_up_to(self._unit.tx, type_name, most)

    def matches(self, search: Search, values: Sequence[Value], as_of: datetime | None) -> tuple[str, ...]:
        """Returns the ids of the matches, without those that have been created since `as_of`."""
        stored = self._unit.tx.things(search.type)
        since = replace(search, constraints=(*search.constraints, (CREATED, Test.GREATER), (CREATED, Test.AT_MOST)))
        newer = set(stored.search(since, [*values, as_of, self.now]) if as_of else ())
        return tuple(thing for thing in stored.search(search, values) if thing not in newer)


def save_thing(
    database: Database, type_name: str, thing: str | None, values: Mapping[str, Value]
) -> tuple[str, int | None]:
    """Changes a thing, or creates one. Returns its id, and the job of the triggers that fired."""

    def save(unit: UnitOfWork) -> tuple[str, int | None]:
        with things.writing(unit, type_name) as writer:
            if thing:
                writer.change(thing, values)
            saved = thing or writer.create(values)
        return saved, writer.job

    return database.transact(save)


def delete_things(database: Database, type_name: str, ids: Sequence[str]) -> int | None:
    """Deletes all of these things or none. Returns the job of the triggers that fired."""

    def delete(unit: UnitOfWork) -> int | None:
        with things.writing(unit, type_name) as writer:
            for thing in ids:
                writer.delete(thing)
        return writer.job

    return database.transact(delete)
