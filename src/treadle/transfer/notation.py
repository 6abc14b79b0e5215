"""The ways in which people write numbers, dates and lists, and every reading that a text has under them."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from treadle.transfer.amounts import split_amount
from treadle.values.numbers import MAX_EXACT

BUBBLE_SEPARATOR = " , "


@dataclass(frozen=True, slots=True)
class Notation:
    """Something that a file does not state. A text that has one reading only is evidence for the rest of its column."""

    flag: str
    readings: Callable[[str], dict[str, str]]  # what a text means under each value of the flag that fits it


_NUMBERS = {
    mark: re.compile(
        rf"[+-]?(?:(?:\d+(?:[{mark}]\d*)?|[{mark}]\d+)(?:[eE][+-]?\d+)?"
        rf"|(?!0)\d{{1,3}}([{other} '])(?:(?:\d{{3}}\1)*|(?:\d\d\1)+)\d{{3}}(?:[{mark}]\d*)?)"  # India's 1,23,456 too
    )
    for mark, other in (".,", ",.")
}
_NUMERIC_DATE = re.compile(r"(\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)((?:[ ,T].*)?)")


def _number_readings(text: str) -> dict[str, str]:
    if not (amount := split_amount(text)):
        return {}
    plain, readings = amount.digits, {}
    for mark, form in _NUMBERS.items():
        if found := form.fullmatch(plain):
            digits = plain.replace(found[1], "") if found[1] else plain
            readings[mark] = _plain_number(digits.replace(",", "."))
    return readings


def _plain_number(digits: str) -> str:
    """Returns one spelling for equal numbers. A long one stays as written, so that no digit is lost unseen."""
    return repr(number + 0.0) if abs(number := float(digits)) < MAX_EXACT else digits


def _date_readings(text: str) -> dict[str, str]:
    if not (found := _NUMERIC_DATE.fullmatch(text)):
        return {}
    first, _, second, third, time = found.groups()
    orders = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
    return {
        order: f"{_full_year(year)}-{int(month):02}-{int(day):02}{time}"
        for order, (year, month, day) in orders.items()
        if len(year) > 1 and 1 <= int(month) <= 12 and 1 <= int(day) <= 31 and len(day) <= 2
    }


def _full_year(year: str) -> str:
    """Returns a year in four digits. As in POSIX, 69 is 1969 and 68 is 2068."""
    return year if len(year) == 4 else ("19" if int(year) >= 69 else "20") + year


def has_short_year(text: str) -> bool:
    return (found := _NUMERIC_DATE.fullmatch(text)) is not None and len(found[4]) < 4


def _list_readings(text: str) -> dict[str, str]:
    if BUBBLE_SEPARATOR in text:
        return {BUBBLE_SEPARATOR: "a list"}
    split = {mark: f"{text.count(mark) + 1} items" for mark in ",;" if mark in text}
    return {**split, BUBBLE_SEPARATOR: "one item"} if split else {}


DECIMAL_MARK = Notation("--decimal-mark", _number_readings)
DATE_ORDER = Notation("--date-order", _date_readings)
LIST_SEPARATOR = Notation("--list-separator", _list_readings)
