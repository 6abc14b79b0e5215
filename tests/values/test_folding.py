import re

from hypothesis import given
from hypothesis import strategies as st

from treadle.values.folding import fold, pattern

LETTERS = st.text(st.characters(max_codepoint=0x1EFF, categories=("L", "N", "P", "S", "Zs")), min_size=1, max_size=8)


@given(LETTERS, LETTERS)
def test_a_text_is_found_by_itself(text, other):
    assert re.search(pattern(text, whole=True), text) and re.search(pattern(text), f"{other} {text}")


def test_spellings_of_one_name_find_each_other():
    for names in [
        ["Émile", "emile", "E\u0301MILE"],
        ["Straße", "STRASSE"],
        ["Łódź", "lodz"],
        ["Ærø", "aero"],
        ["ΟΔΌΣ", "οδος"],
        ["Щукин", "ЩУКИН"],
        ["O\u2019Neil", "o'neil"],
    ]:
        assert len(set(map(fold, names))) == 1
        assert all(re.search(pattern(typed, whole=True), stored) for typed in names for stored in names), names
        assert not re.search(pattern(names[0], whole=True), f"{names[0]}s")
