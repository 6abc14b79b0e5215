"""An id that is not that of a thing is refused wherever it stands in an argument."""

import pytest

APP = """
    types:
      Note: {text: text}
    shapes:
      Link: {note: Note, more: list of Link}
    workflows:
      add:
        steps:
          - create: Note
      follow:
        parameters: {link: Link}
        steps:
          - stop: yes
"""


@pytest.mark.parametrize(
    "words",
    [
        ['link={"note": "ID"}'],
        ['link={"more": [{"note": "ID"}]}'],
        ["--for-each", 'link=[{}, {"note": "ID"}]'],
    ],
)
def test_a_missing_thing_inside_a_shape_is_refused(treadle, words):
    treadle.write(APP)
    treadle("run", "add")
    said = treadle.refusal("schedule", "follow", *(word.replace("ID", "1x2") for word in words))
    assert "Argument `link`: No Note has the id `1x2`" in said
    assert len(treadle.json("jobs")) == 1

    note = treadle.json("eval", "search for Note:first item's unique id")
    treadle("schedule", "follow", *(word.replace("ID", note) for word in words))
    assert len(treadle.json("jobs")) == 2
