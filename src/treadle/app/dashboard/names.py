"""Things by name, as the dashboard shows, finds and offers them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from treadle.app.view import View
from treadle.engine.state.redaction import redact
from treadle.store.queries.names import Names
from treadle.store.queries.paging import Key, Page
from treadle.values.convert import to_text
from treadle.values.local_dates import shown_date
from treadle.values.names import ID_END, name_fields
from treadle.values.types import CREATED, Field, Kind

MOST_DETAILS = 2
LONGEST_DETAIL = 40  # characters


class Candidate(NamedTuple):
    """A thing to choose, with what tells it from others of its name."""

    id: str
    name: str
    detail: str


class NameView(View):
    def names(self, type_name: str, things: Iterable[str]) -> dict[str, str]:
        """Returns the name of each of these things that exists, without secrets."""
        found = Names(self._unit.tx, type_name).of(things)
        return {thing: redact(self._unit.scrubber, name) for thing, name in found.items()}

    def called(self, type_name: str, text: str, most: int) -> list[str]:
        """Returns the thing whose id is the text, or else up to `most` things whose name it is."""
        return Names(self._unit.tx, type_name).called(text, most)

    def search_names(self, type_name: str, text: str, limit: int, after: Key | None) -> Page[str]:
        return Names(self._unit.tx, type_name).search(text, limit, after)

    def candidates(self, type_name: str, things: Sequence[str]) -> list[Candidate]:
        """Describes things to choose from. Fields in which things of one name differ come first."""
        thing_type, names = self.definition.schema.types[type_name], self.names(type_name, things)
        fields = [
            field
            for field in (*thing_type.declared.values(), thing_type.fields[CREATED])
            if not field.type.item and field.name not in name_fields(thing_type)[:1]
        ]
        texts = {thing: {field.name: self._text(type_name, thing, field) for field in fields} for thing in things}
        found = []
        for thing, own in texts.items():
            namesakes = [texts[other] for other in things if names[other] == names[thing]]
            differing = [field for field, text in own.items() if any(each[field] != text for each in namesakes)]
            details = [
                f"{field} {own[field][:LONGEST_DETAIL]}"
                for field in dict.fromkeys([*differing, *(field for field in own if field != CREATED)])
                if own[field] not in ("", names[thing])
            ]
            found.append(Candidate(thing, names[thing], " · ".join([*details[:MOST_DETAILS], f"…{thing[-ID_END:]}"])))
        return found

    def _text(self, type_name: str, thing: str, field: Field) -> str:
        value, zone = self._unit.tx.things(type_name).get(thing, field.name), self.definition.settings.zone
        if value and field.type.kind is Kind.THING:
            return self.names(field.type.name, [value]).get(value, "")
        if value and field.type.kind is Kind.DATE:
            return shown_date(value, zone)
        return to_text(redact(self._unit.scrubber, value), zone)
