from datetime import UTC

import pytest

from treadle.errors import TreadleError
from treadle.transfer import items, read_items
from treadle.values.types import NUMBER, TEXT, Schema


@pytest.fixture
def read(tmp_path):
    def read(content, type=TEXT):
        (tmp_path / "items").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_items(tmp_path / "items", type, Schema(), UTC)

    return read


@pytest.mark.parametrize(
    ("content", "type", "expected"),
    [
        ("\ufeff007\r\n\r\n a b \r\n007", TEXT, ("007", "a b", "007")),
        ("1\n2.5\n", NUMBER, (1, 2.5)),
        ('\ufeff\r\n [ " a",\r\n\r\n null , 1.50]\r\n\r\n', TEXT, (" a", None, "1.50")),
        ("[ ]", NUMBER, ()),
        ("", NUMBER, ()),
    ],
)
def test_items(read, content, type, expected):
    assert read(content, type) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("1\n\nx\n", "line 3, item 2: `x` is not a number"),
        ('\n[1,\n2,\n\n"x"]', "line 5, item 3: `x` is not a number"),
        ("[1,\n2,\n]", "line 3: .*one JSON array"),
        ("[1]\n[2]", "line 2: .*one JSON array"),
        ("[1, 2", "line 1: .*one JSON array"),
        ("[" * 100_000, "nested too deeply"),
        (b"1\n\xff", "line 2: This is not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_item_names_its_line(read, content, message):
    with pytest.raises(TreadleError, match=message):
        read(content, NUMBER)


@pytest.mark.parametrize("form", ["{}", "[{}]"])
def test_too_many_items_are_refused_before_any_is_read(read, monkeypatch, form):
    monkeypatch.setattr(items, "MAX_ITEMS", 3)
    separator = "\n" if form == "{}" else ","
    assert read(form.format(separator.join("123")), NUMBER) == (1, 2, 3)
    with pytest.raises(TreadleError, match="at most 3 items"):
        read(form.format(separator.join(['"x"', "1", "2", "3"])), NUMBER)


def test_a_missing_file(tmp_path):
    with pytest.raises(TreadleError, match="No such file"):
        read_items(tmp_path / "nowhere", TEXT, Schema(), UTC)
