"""JSON arrays, and the JSON that Bubble writes."""

import json
import tracemalloc
from pathlib import Path

import pytest

from treadle.errors import TreadleError
from treadle.transfer.json_array import DECODER, array_items
from treadle.transfer.json_file import read_json

ROWS = [
    {"name": 'a "]}, \\ 😀', "price": -1.25e-7, "done": False},
    {"name": "B", "tags": ["x", None], "price": 1234567},
]


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_array_gives_the_same_things_as_lines(site, indent, encoding):
    text = "\r\n " + json.dumps(ROWS, indent=indent, ensure_ascii=False).replace("\n", "\r\n") + "\n"
    site.load(text.encode(encoding), file="in.json", encoding=encoding.removesuffix("-sig"))
    expected = [(ROWS[0]["name"], -1.25e-7, False, ()), ("B", 1234567, None, ("x", None))]
    assert site.rows("name", "price", "done", "tags") == expected


def blocks(text, size):
    return (text[start : start + size] for start in range(0, len(text), size))


def test_a_block_may_end_anywhere():
    text = json.dumps([*ROWS, 12345678901234567890123456789, 1.5e300, "😀" * 9, None, True, [], {}], indent=1)
    for size in range(1, len(text) + 1):
        found = list(array_items(Path("a"), blocks(text, size)))
        assert [item for _, item in found] == DECODER.decode(text)
        assert [line for line, _ in found[:3]] == [2, 7, 15]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('[{"a": 1},\n {"a": 2} {"a": 3}]', "line 2: Expecting `,` or a final `]` at character 11"),
        ('[{"a": 1},\n\n{"a": tru}' + " " * 40 + "]", "line 3: Expecting value at character 7"),
        ('[{"a": 1},]', "line 1: Expecting value at character 11"),
        ('[{"a": "cut off', "line 1: Unterminated string starting at character 8"),
        ('[{"a": 1}]\n[{"a": 2}]', "line 2: Expecting nothing after the final `]` at character 1"),
    ],
)
def test_broken_json_is_placed_wherever_the_blocks_end(text, message):
    for size in range(1, len(text) + 1):
        with pytest.raises(TreadleError, match=message):
            list(array_items(Path("a"), blocks(text, size)))


def test_an_early_mistake_is_reported_without_reading_on():
    rest = iter(['[{"a": oops}, ', *['{"a": 1}, '] * 1000])
    with pytest.raises(TreadleError):
        list(array_items(Path("a"), rest))
    assert len(list(rest)) > 990


def test_bad_items_are_named_by_their_number_and_can_be_skipped(site):
    text = '[{"name": "A"}, 5, {"name": "B", "name": "C"}, {"price": "x"}, {}, {"name": "D"}]'
    assert "in.json, item 2: This is not an object" in site.refusal(text, file="in.json")
    skipped = site.load(text, file="in.json", skip_bad_rows=True).skipped
    assert [problem.place[-6:] for problem in skipped] == ["item 2", "item 3", "item 4", "item 5"]
    assert site.column("name") == ["A", "D"]


def test_a_cut_off_array_imports_nothing_even_when_skipping(site):
    assert "final `]`" in site.refusal('[{"name": "A"}, {"name": "B"}', file="in.json", skip_bad_rows=True)
    assert "nested too deeply" in site.refusal("[" * 100_000, file="in.json", skip_bad_rows=True)


def test_an_empty_array_is_an_empty_file(site):
    assert "The file is empty" in site.load(" [ ]\n", file="in.json").notes[0]


def test_an_array_on_one_line_is_not_held_in_memory(tmp_path):
    (path := tmp_path / "in.json").write_text(json.dumps([{"name": "x" * 2000}] * 4000))
    tracemalloc.start()
    try:
        count = sum(1 for _ in read_json(path, "utf-8").rows())
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert (count, peak < 1_000_000) == (4000, True)


@pytest.mark.parametrize("more", [{}, {"Creation Date": "Jan 5, 2030 3:00 pm"}])
def test_list_items_keep_their_spaces_in_each_format(site, more):
    row = {"tags": " red , blue ", "scores": "1 , 2 "} | more
    site.load("".join(",".join(f'"{cell}"' for cell in cells) + "\n" for cells in (row, row.values())))
    site.load(json.dumps(row), file="in.ndjson")
    site.load(json.dumps([row]), file="in.json")
    assert site.rows("tags", "scores") == [((" red", "blue "), (1, 2))] * 3


def test_bubbles_json_has_bubbles_notation(site):
    row = {"price": "1.234", "tags": "a, b", "photo": "//cdn.example.com/a.png", "Creator": "(App admin)"}
    site.load(json.dumps([row]), file="in.json")
    assert site.rows("price", "tags", "photo") == [(1.234, ("a, b",), "https://cdn.example.com/a.png")]
