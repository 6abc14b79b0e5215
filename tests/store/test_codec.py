"""Values as they are stored in runs, and long lists by reference."""

from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from treadle.store.codec import INLINE, SAMPLE, Sample, Snapshot, encode, sampled
from treadle.values.dates import from_millis
from treadle.values.lists import CHUNK, ListView

NAMES = st.text(min_size=1, max_size=5)
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.text(min_size=1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.integers(-62_135_596_800_000, 253_402_300_799_999).map(from_millis),  # the years 1 to 9999
    st.integers(-(10**13), 10**13).map(lambda millis: timedelta(milliseconds=millis)),
)
VALUES = st.recursive(
    SCALARS,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3).map(tuple),
        st.lists(inner, min_size=1, max_size=2).map(lambda items: tuple(items) * INLINE),
        st.dictionaries(NAMES, inner, max_size=3),
        st.builds(Snapshot.of, NAMES, st.dictionaries(NAMES, inner, max_size=2)),
    ),
    max_leaves=6,
)


def exact(value):
    """Equal only for values of the same types throughout. A stored list counts as a tuple."""
    if isinstance(value, tuple | ListView):
        return [exact(item) for item in value]
    if isinstance(value, dict):
        return {name: exact(field) for name, field in value.items()}
    if isinstance(value, Snapshot):
        return str(value), exact(value.fields)
    return repr(value)


def test_any_value_comes_back_the_same_on_another_connection(store, connect):
    other = connect()

    @given(VALUES)
    def check(value):
        with store.write() as tx:
            text = encode(tx.codec.share(value))
        with other.read() as tx:
            assert exact(tx.codec.decode(text)) == exact(value)

    check()


@pytest.mark.parametrize("length", [INLINE + 1, CHUNK - 1, CHUNK, CHUNK + 1, 3 * CHUNK])
def test_a_long_list_and_its_windows_are_passed_by_reference(store, connect, length):
    items = tuple(f"item {number}" for number in range(length))
    with store.write() as tx:
        view = tx.codec.share(items)
        window = tx.codec.share(view[1:-1])
        text = encode({"whole": view, "window": window})
    assert window.list_id == view.list_id
    assert "item" not in text
    with connect().read() as tx:
        found = tx.codec.decode(text)
        assert (tuple(found["whole"]), tuple(found["window"])) == (items, items[1:-1])
        assert found["whole"][-1] == items[-1]


def test_a_list_stored_after_an_undo_is_not_mistaken_for_the_one_undone(store):
    with store.dry_run() as tx:
        assert tx.codec.share(("undone",) * 20)[0] == "undone"
    with store.write() as tx:
        assert tuple(tx.codec.share(("kept",) * 20)) == ("kept",) * 20


def test_the_ids_of_a_list_of_runs_need_no_storage(store, connect):
    with store.dry_run() as tx:
        text = encode(tx.codec.run_names(CHUNK - 1, 3))
    with connect().read() as tx:
        assert list(tx.codec.decode(text)) == [f"run-{CHUNK + step}" for step in (-1, 0, 1)]


def test_history_keeps_the_length_and_the_start_of_a_long_list(store):
    items = tuple(map(float, range(100)))
    with store.read() as tx:
        found = tx.codec.decode(encode(sampled({"long": items, "short": items[:INLINE]})))
    assert found == {"long": Sample(100, items[:SAMPLE]), "short": items[:INLINE]}
