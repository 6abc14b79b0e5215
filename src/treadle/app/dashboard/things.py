"""Things as the dashboard lists them."""

from collections.abc import Sequence

from treadle.app.view import View
from treadle.expression.model import Search
from treadle.store.queries.browsing import Browser, Fields, count_up_to, list_start
from treadle.store.queries.paging import Key, Page
from treadle.values.lists import check_length
from treadle.values.types import ID, Value


class ThingView(View):
    """Queries about things. A search comes with a value for each constraint, and goes by what a table shows."""

    def exists(self, type_name: str, thing: str) -> bool:
        return self._unit.tx.things(type_name).exists(thing)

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
        return Browser(self._unit.tx, search, values).count()

    def count_up_to(self, type_name: str, most: int) -> int:
        return count_up_to(self._unit.tx, type_name, most)

    def matches(self, search: Search, values: Sequence[Value]) -> tuple[str, ...]:
        found = Browser(self._unit.tx, search, values).ids()
        check_length(len(found))
        return tuple(found)
