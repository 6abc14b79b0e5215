"""Translates `:formatted as` for numbers, dates and text, whose settings become patterns."""

import re

from treadle.bubble.code import Code, as_text, constant
from treadle.bubble.export import Table, is_set, label, settings_of, word
from treadle.bubble.gaps import Gap
from treadle.bubble.place import Place
from treadle.values.types import DATE, NUMBER, TEXT

_SEPARATORS = {"comma": ",", "period": ".", "dot": ".", "space": " "}
ZONE_SETTINGS = ("tz_type", "tz_static", "tz_dynamic")
# From the letters of Bubble's date formats to Unicode's.
_DATE_LETTERS = {
    **{same: same for same in ("yyyy", "yy", "dd", "d", "HH", "H", "hh", "h", "ss", "s")},
    **{"m" * size: "M" * size for size in range(1, 5)},
    "MM": "mm",
    "M": "m",
    "dddd": "EEEE",
    "ddd": "EEE",
    "TT": "a",
}


def formatted(place: Place, subject: Code, name: str, message: Table) -> Code | None:
    match name:
        case "format_number" if subject.type == NUMBER:
            keys = ("formatting_type", "decimal_place", "thousand_separator", "decimal_separator", "currency_symbol")
            return _formatted_number(place, subject, settings_of(message, *keys))
        case "format_date" if subject.type == DATE:
            return _formatted_date(
                place, subject, settings_of(message, "formatting_type", "custom_format", *ZONE_SETTINGS)
            )
        case "format_text" if word(settings_of(message, "formatting_type"), "formatting_type") == "url_encode":
            return subject.apply("formatted as URL-encoded", TEXT)
        case "format_boolean_number":
            defaults = {"formatting_for_true": 1, "formatting_for_false": 0}
            properties = settings_of(message, *defaults)
            numbers = [place.read(properties.get(key, default), NUMBER) for key, default in defaults.items()]
            return subject.apply("formatted as number", NUMBER, *numbers)
    return None


def zone_arguments(place: Place, properties: Table) -> list[Code]:
    """Returns the last arguments of `:formatted as` for an operator that has a time zone of its own."""
    if (kind := label(properties, "tz_type")) not in ("static", "dynamic"):
        return []
    return [constant("en"), place.require(properties, f"tz_{kind}", TEXT)]


def _formatted_number(place: Place, number: Code, properties: Table) -> Code:
    kind, places = label(properties, "formatting_type") or "number", properties.get("decimal_place")
    if kind == "number" and not any(is_set(properties[key]) for key in properties.keys() - {"formatting_type"}):
        return as_text(number)
    thousands, point = label(properties, "thousand_separator"), label(properties, "decimal_separator") or "period"
    symbol = label(properties, "currency_symbol") if kind == "currency" else ""
    is_known = kind in ("number", "percentage") or bool(re.fullmatch(r"[^0-9.,'%¤]{1,8}", symbol))
    is_known &= point in _SEPARATORS and thousands in ("", *_SEPARATORS)
    if not is_known or places.__class__ is not int or not 0 <= places <= 20:
        raise Gap("Its number format has no translation. Write it with `:formatted as` or `:formatted as currency`.")
    pattern = f"{'#,##0' if thousands else '0'}{'.' if places else ''}{'0' * places}{'%' * (kind == 'percentage')}"
    if symbol:
        place.infer("The currency's symbol goes before the number.")
        pattern = f"'{symbol}'{pattern}"
    is_german = point == "comma"  # its separators are the other way round
    code = number.apply("formatted as", TEXT, constant(pattern), *[constant("de")] * is_german)
    if thousands and _SEPARATORS[thousands] != (given := "." if is_german else ","):
        return code.apply("find replace", TEXT, constant(given), constant(_SEPARATORS[thousands]))
    return code


def _formatted_date(place: Place, date: Code, properties: Table) -> Code:
    written = label(properties, "formatting_type")
    if not written and not zone_arguments(place, properties):
        return as_text(date)
    if written == "iso_date":
        return date.apply("formatted as ISO", TEXT)
    given = place.require(properties, "custom_format", TEXT) if written == "custom" else place.text(written)
    parts = [found[0] for found in re.finditer(r"(?s)([A-Za-z'\"])\1*|.", str(given.literal or "'"))]
    if any(re.match("[A-Za-z'\"]", part) and part not in _DATE_LETTERS for part in parts):
        raise Gap("Its date format has no translation. Write it with `:formatted as`.")
    pattern = constant("".join(_DATE_LETTERS.get(part, part) for part in parts))
    return date.apply("formatted as", TEXT, pattern, *zone_arguments(place, properties))
