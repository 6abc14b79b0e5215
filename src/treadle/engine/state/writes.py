"""Creates, changes and deletes things, given values. Steps, Python, the Data API and the dashboard all write here."""

import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

import regex

from treadle.engine.state import prices
from treadle.engine.state.reader import Reader
from treadle.errors import BadValue, RunFailure
from treadle.store import Transaction
from treadle.store.data.things import Things
from treadle.values.types import CREATOR, SLUG, Value

Values = Mapping[str, Value]  # by field

LONGEST_SLUG = 240  # Bubble's 250, less room for the number that tells clashes apart
MANY_CLASHES = 8  # after which more are likely

_NONE: Values = {}


def create(reader: Reader, things: Things, values: dict[str, Value], match: Sequence[str] = ()) -> str:
    """Creates a thing, or changes the one that has the same values in the fields of `match`. Returns its id."""
    if match and (thing := _match(reader, things, values, match)):
        change(reader, things, thing, values)
        return thing
    values[CREATOR] = reader.user  # in place: every caller makes the dict for this call
    if SLUG in values:
        values[SLUG] = _free_slug(things, values[SLUG], None)
    reader.workload += prices.THING_WRITTEN
    return things.create(values)


def change(
    reader: Reader, things: Things, thing: str, set: Values = _NONE, add: Values = _NONE, remove: Values = _NONE
) -> None:
    """Sets fields of a thing, and adds and removes items of its list fields."""
    if SLUG in set:
        set = {**set, SLUG: _free_slug(things, set[SLUG], thing)}
    if things.change(thing, set, add, remove):
        reader.workload += prices.THING_WRITTEN


def delete(reader: Reader, things: Things, thing: str) -> None:
    if things.delete(thing):
        reader.workload += prices.THING_DELETED


def existing(things: Things, ids: Sequence[str | None]) -> Iterator[str]:
    """Yields the ids whose things exist, each as the thing itself and not as a trigger saw it."""
    things.cache.expect(ids)
    return (str(thing) for thing in ids if thing is not None and things.exists(thing))


@contextmanager
def all_or_nothing(tx: Transaction) -> Iterator[None]:
    """Undoes the writes inside it if one is refused, for a caller that may go on after the error."""
    mark = tx.savepoint()
    try:
        yield
    except (BadValue, RunFailure):
        tx.rollback_to(mark)
        raise
    tx.release(mark)


def _match(reader: Reader, things: Things, values: Values, match: Sequence[str]) -> str | None:
    type_name = things.type_name
    wanted = [slugify(values[name]) if name == SLUG else values[name] for name in match]
    names = ", ".join(f"`{name}`" for name in match)
    if all(value is None for value in wanted):
        raise RunFailure(
            f"`match` has nothing to go by, since {names} is empty here, and it would overwrite another {type_name} "
            "that has none. Leave such items out with `only_when` or `:filtered`."
        )
    found = reader.matches(type_name, tuple(match), tuple(wanted))
    if len(found) > 1:
        raise RunFailure(
            f"More than one {type_name} matches on {names}: {found[0]} and {found[1]}. "
            "Delete all but one, or match on more fields."
        )
    return found[0] if found else None


def slugify(text: str | None) -> str | None:
    plain = regex.sub(r"(?<=\p{Latin})\p{M}+", "", unicodedata.normalize("NFKD", text or ""))
    words = regex.sub(r"[^\p{L}\p{M}\p{N}]+", "-", unicodedata.normalize("NFC", plain).lower())
    return words[:LONGEST_SLUG].strip("-") or None


def _free_slug(things: Things, text: str | None, thing: str | None) -> str | None:
    """Returns a slug that no other thing has. As in Bubble, one that is taken gets -1, -2 and so on."""
    slug = slugify(text)
    if slug is None or things.holder(SLUG, slug) in (None, thing):
        return slug
    own = things.get(thing, SLUG)
    if own and regex.fullmatch(rf"{regex.escape(slug)}-[0-9]+", own):
        return str(own)
    # By doubling and then halving, so that the thousandth clash does not take a thousand tries.
    taken, free = 0, 1
    while things.holder(SLUG, f"{slug}-{free}"):
        taken, free = free, free * 2
    while free - taken > 1:
        middle = (taken + free) // 2
        taken, free = (middle, free) if things.holder(SLUG, f"{slug}-{middle}") else (taken, middle)
    if free > MANY_CLASHES:
        things.expect_holders(SLUG, (f"{slug}-{free + more}" for more in range(1, MANY_CLASHES**2)))
    return f"{slug}-{free}"
