import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.memory import StoredList

from treadle.values.lists import CHUNK

PLACES = st.integers(-3 * CHUNK, 3 * CHUNK) | st.sampled_from([0, 1, -1, CHUNK - 1, CHUNK, CHUNK + 1])
SLICES = st.builds(slice, st.none() | PLACES, st.none() | PLACES, st.sampled_from([None, None, None, 2, -1]))


@given(st.integers(0, 3 * CHUNK), st.lists(SLICES, max_size=3), PLACES)
def test_a_view_behaves_like_the_list_behind_it(length, slices, index):
    model = tuple(range(length))
    view = StoredList(model).view
    for part in slices:
        view, model = view[part], model[part]
    assert (len(view), tuple(view), index in view) == (len(model), model, index in model)
    if -len(model) <= index < len(model):
        assert view[index] == model[index]
    else:
        with pytest.raises(IndexError):
            view[index]
