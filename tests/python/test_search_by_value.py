"""Fields that are stored as text are searched, sorted and matched by their values."""

from datetime import UTC, date, time, timedelta, timezone
from decimal import Decimal
from enum import Enum, IntEnum
from ipaddress import IPv4Address
from typing import Literal
from uuid import UUID

import pytest
from pydantic import BaseModel

from treadle import Run, Thing, TreadleError, field


class Rank(IntEnum):
    LOW, MIDDLE, HIGH = 1, 2, 3


class Size(Enum):
    SMALL, MEDIUM, LARGE = 1, 2, 3


class Price(BaseModel):
    amount: Decimal


PARIS = timezone(timedelta(hours=1))
ASCENDING = {
    Decimal: [Decimal("9.50"), Decimal("10.00"), Decimal("1E+2")],
    Rank: list(Rank),
    Size: list(Size),
    time: [time(12, 30, tzinfo=PARIS), time(12, tzinfo=UTC), time(12, 10, tzinfo=UTC)],
    bytes: [b"\0", b"a", b"\xff"],
    Literal[2, 10, 100]: [2, 10, 100],
    tuple[int, int]: [(2, 0), (10, 0), (10, 1)],
    IPv4Address: [IPv4Address(f"10.0.0.{last}") for last in (9, 10, 100)],
    date: [date(999, 1, 1), date(2030, 2, 1), date(2030, 10, 1)],
    UUID: [UUID(int=number) for number in (9, 10, 100)],
}
# Equal values whose texts differ, and another value.
EQUAL = {
    Decimal: [Decimal("9.50"), Decimal("9.5"), Decimal(95)],
    time: [time(13, tzinfo=PARIS), time(12, tzinfo=UTC), time(13, tzinfo=UTC)],
    dict[str, int]: [{"a": 1, "b": 2}, {"b": 2, "a": 1}, {"a": 1}],
    Price: [Price(amount=Decimal(text)) for text in ("1.0", "1", "2")],
}


@pytest.fixture
def declare(app, sandbox):
    def declare(annotation, **options):
        annotations = {"value": annotation | None, "values": list[annotation], "group": int}
        cls = app.type(type("Item", (Thing,), {"__annotations__": annotations, "value": field(**options), "group": 0}))
        sandbox()
        return cls

    return declare


@pytest.mark.parametrize("annotation", ASCENDING, ids=str)
def test_things_are_ordered_by_value(app, declare, annotation):
    Item, (low, middle, high) = declare(annotation), ASCENDING[annotation]
    for value in (middle, None, high, low):
        app.create(Item, value=value, group=int(value == middle))

    def found(**query):
        return [item.value for item in app.search(Item, **query)]

    assert found(order_by="value") == [None, low, middle, high]
    assert found(order_by="-value", skip=1, limit=2) == [middle, low]
    assert found(order_by=["-group", "value"]) == [middle, None, low, high]
    assert (found(value__gt=middle), found(value__gte=middle)) == ([high], [middle, high])
    assert (found(value__lt=middle), found(value__lte=middle)) == ([low], [middle, low])
    assert found(value__gt=low, order_by="group", limit=1) == found(value__gt=low, group=0) == [high]
    assert app.count(Item, value__lt=high) == 2


@pytest.mark.parametrize("annotation", EQUAL, ids=str)
def test_equal_values_match_whatever_their_text(app, declare, annotation):
    Item, (stored, same, other) = declare(annotation), EQUAL[annotation]
    first, second = (app.create(Item, value=value, values=[value]) for value in (stored, other))
    blank = app.create(Item)

    assert app.search(Item, value=same) == app.search(Item, values__contains=same) == [first]
    assert app.search(Item, value__in=[same, None]) == [first, blank]
    assert app.search(Item, value__ne=same) == app.search(Item, value__not_in=[same]) == [second, blank]
    assert app.search(Item, value=None) == [blank]
    assert app.create_or_change(Item, {"value": same}, group=7) == first
    assert (first.group, app.count(Item)) == (7, 3)

    app.add([first, blank], values=[same, stored, other])
    assert first.values == blank.values == [stored, other]
    app.change(second, values=[stored, other, same])
    app.remove([first, second], values=[same])
    assert first.values == second.values == [other]

    app.change(first, slug="A b")
    assert app.create_or_change(Item, {"slug": "A b", "value": same}) == first

    app.create(Item, value=same)
    with pytest.raises(TreadleError, match="More than one Item matches on `value`"):
        app.create_or_change(Item, {"value": same})


def test_a_run_finds_the_text_that_was_stored_and_its_own_writes(app, sandbox):
    @app.type
    class Product(Thing):
        price: Decimal = field(name="Unit price")

    @app.transaction
    def dear(run: Run) -> list[Decimal]:
        run.create(Product, price=Decimal(21))
        return [product.price for product in run.search(Product, price__gt=Decimal(20), order_by="price")]

    test = sandbox()
    for text in ("9.50", "100", "10.00"):
        app.create(Product, **{"Unit price": text})
    assert test.run(dear.given()) == [21, 100]
    assert app.search(Product, price=Decimal("9.5"))[0]["Unit price"] == "9.50"

    broken = app.create(Product, **{"Unit price": "free"})
    with pytest.raises(TreadleError, match=f"The `price` of Product.'{broken.id}'.: It is not a valid Decimal"):
        app.search(Product, order_by="price")


@pytest.mark.parametrize("values", [[{"a": 1}, {"a": 2}], [{1}, {2}]], ids=str)
def test_values_with_no_order_are_refused(app, declare, values):
    Item = declare(dict[str, int] if isinstance(values[0], dict) else set[int])
    for value in values:
        app.create(Item, value=value)
    for query in ({"order_by": "value"}, {"value__gt": values[0]}):
        with pytest.raises(TreadleError, match=r"Item's `value` holds values of .* that have no order"):
            app.search(Item, **query)
    with pytest.raises(TreadleError, match="`__contains` is for text and lists"):
        app.search(Item, value__contains=values[0])


@pytest.mark.parametrize("annotation", EQUAL, ids=str)
def test_unique_is_refused_where_equal_values_can_differ_as_text(declare, annotation):
    with pytest.raises(TreadleError, match=r"Item's `value` cannot be unique.*create_or_change"):
        declare(annotation, unique=True)


@pytest.mark.parametrize("annotation", [Rank, bytes, Literal[2, 10, 100], IPv4Address, date, UUID], ids=str)
def test_unique_holds_where_a_value_has_one_text(app, declare, annotation):
    Item, value = declare(annotation, unique=True), ASCENDING[annotation][0]
    app.create(Item, value=value)
    with pytest.raises(TreadleError, match="is unique"):
        app.create(Item, value=value)


def test_a_matched_field_may_have_two_underscores_in_its_name(app):
    @app.type
    class Price(Thing):
        shop__code: str
        amount: Decimal

    first = app.create_or_change(Price, {"shop__code": "a", "amount": Decimal("9.50")})
    assert app.create_or_change(Price, {"shop__code": "a", "amount": Decimal("9.5")}) == first
