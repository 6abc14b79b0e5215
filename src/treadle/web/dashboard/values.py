"""Values and dates as HTML. Users' text only ever passes through `Markup.format` or `escape`."""

from collections.abc import Callable, Mapping
from datetime import datetime

from markupsafe import Markup, escape

from treadle.app.dashboard import DashboardView
from treadle.app.model import Sample
from treadle.definition.model import Definition
from treadle.errors import RunFailure
from treadle.values.convert import to_text
from treadle.values.dates import iso, local
from treadle.values.lists import ListView
from treadle.values.types import USER, Kind, ThingType, Value, ValueType, thing
from treadle.web.dashboard.rendering import clip

SHORT, LONG = 80, 10_000  # characters of a text
_UNITS = (86400, "d"), (3600, "h"), (60, "m"), (1, "s")
_EMPTY = Markup('<span class="nil">empty</span>')


def title_field(thing_type: ThingType) -> str | None:
    """Returns the field that a thing is called by."""
    return next((name for name, field in thing_type.declared.items() if field.type.kind is Kind.TEXT), None)


class ValueFormatter:
    """Formats values for templates, which call it `show`. With a view, it looks up the titles of things."""

    def __init__(
        self, definition: Definition, view: DashboardView | None, url: Callable[..., str], now: datetime
    ) -> None:
        self._schema, self._zone = definition.schema, definition.settings.zone
        self._view, self._url, self._now = view, url, now

    def value(self, value: Value, value_type: ValueType | None = None, most: int = SHORT) -> Markup:
        """Returns a value as HTML, with texts cut at `most` characters. With its type, a thing is a link."""
        match value:
            case None:
                return _EMPTY
            case datetime():
                return self.date(value)
            case Sample():
                return self._list(value.first, value.count, value_type, most)
            case tuple() | list() | ListView():
                return self._list(value[: 3 if most == SHORT else 20], len(value), value_type, most)
            case dict():
                is_shape = (
                    value_type and value_type.kind is Kind.SHAPE and value_type.name in ("", *self._schema.shapes)
                )
                return self.named(value, self._schema.shape_fields(value_type) if value_type and is_shape else {}, most)
        if value_type and value_type.kind is Kind.THING and value_type.name in self._schema.types:
            return self._thing(value_type.name, str(value))
        text = to_text(value, self._zone)
        if most == LONG and len(text) > most:
            return Markup('{}<span class="nil">… {:,} characters in all</span>').format(text[:most], len(text))
        return escape(clip(text, most))

    def whole(self, value: Value, value_type: ValueType | None = None) -> Markup:
        return self.value(value, value_type, LONG)

    def named(self, values: Mapping[str, Value], types: Mapping[str, ValueType], most: int = SHORT) -> Markup:
        pair = Markup('<span class="pair"><span class="name">{}</span> {}</span>')
        return Markup(" ").join(
            pair.format(name, self.value(value, types.get(name), most)) for name, value in values.items()
        )

    def user(self, user: str | None) -> Markup:
        return self.value(user, thing(USER)) if user else Markup()

    def date(self, date: datetime) -> Markup:
        return Markup('<time datetime="{0}" title="{0}">{1}</time>').format(iso(date), self._local(date))

    def ago(self, date: datetime) -> Markup:
        seconds = (date - self._now).total_seconds()
        size, unit = next((each for each in _UNITS if abs(seconds) >= each[0]), _UNITS[-1])
        length = f"{abs(seconds) / size:,.0f}{unit}"
        words = "now" if abs(seconds) < 1 else f"in {length}" if seconds > 0 else f"{length} ago"
        return Markup('<time datetime="{}" title="{}">{}</time>').format(iso(date), self._local(date), words)

    def _local(self, date: datetime) -> str:
        try:
            return local(date, self._zone).replace(tzinfo=None).isoformat(" ", "seconds")
        except RunFailure:  # at the very edge of the calendar
            return iso(date)

    def _list(self, first: Value, count: int, value_type: ValueType | None, most: int) -> Markup:
        items = [self.value(item, value_type.item if value_type else None, most) for item in first]
        if count > len(items):
            items.append(Markup('<span class="nil">… {:,} in all</span>').format(count))
        return Markup("[{}]").format(Markup(", ").join(items))

    def _thing(self, type_name: str, thing_id: str) -> Markup:
        title = None
        if self._view:
            if not self._view.exists(type_name, thing_id):
                return Markup('<span class="nil" title="{}">deleted {}</span>').format(thing_id, type_name)
            field = title_field(self._schema.types[type_name])
            title = field and self._view.redacted_field(type_name, thing_id, field)
        return Markup('<a href="{}" title="{}">{}</a>').format(
            self._url("/thing", type=type_name, id=thing_id),
            thing_id,
            clip(title or f"{type_name} …{thing_id[-6:]}", 40),
        )
