"""Searches, from their text through SQL, give what they give on plain dictionaries."""

import random
from datetime import UTC, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.memory import MemoryContext

from treadle.engine.state.reader import Reader
from treadle.errors import RunFailure
from treadle.expression.compiler import compile_expression
from treadle.expression.model import Binding, Scope, Test
from treadle.values.types import ID, Kind, list_of

# Case, accents, wildcards, quotes, digits, and a pair that UTF-16 would sort the other way round.
TEXTS = ["a", "A", "ab", "a ", "é", "e\u0301", "%", "_", "\\", "'\"", "10", "9", "\uff5e", "😀"]
POOLS = {
    "name": TEXTS,
    "rank": [0.0, 1.0, -2.5, 0.3, 0.1 + 0.2, 1e-7, 8.988465674311579e30],
    "due": [datetime(year, 1, 1, tzinfo=UTC) for year in (1, 1970, 2027)],
    "done": [True, False],
    "status": ["Open", "Done"],
    "project": ["p1", "p2"],
}
LISTS = {"tags": "name", "scores": "rank", "days": "due", "flags": "done", "projects": "project"}
EQUALITIES = ["is", "is not", "is in", "is not in", "is empty", "is not empty"]
ORDERINGS = ["<", "<=", ">", ">="]
CONTAINS = ["contains", "doesn't contain"]
CONSTRAINTS = [
    *((field, test) for field in POOLS for test in EQUALITIES),
    *((field, test) for field in ("name", "rank", "due") for test in ORDERINGS),
    *(("name", test) for test in CONTAINS),
    *((field, test) for field in LISTS for test in [*CONTAINS, "is empty", "is not empty"]),
]
ENDS = [
    *("", ":count", " is empty", ":first item", ":last item", ":item# 2", ":items from# 2:items until# 2"),
    *(f"'s {field}" for field in POOLS),
    *(f"'s rank:{function}" for function in ("sum", "average", "min", "max")),
    *("'s due:min", "'s due:max", "'s name:sorted descending"),
]


def pool(field):
    return [None, *POOLS[LISTS.get(field, field)]]


def some(field):
    return st.lists(st.sampled_from(pool(field)), max_size=3).map(tuple)


@st.composite
def constraints(draw):
    field, test = draw(st.sampled_from(CONSTRAINTS))
    return field, test, draw(some(field) if test.endswith(" in") else st.sampled_from(pool(field)))


TASKS = st.lists(
    st.fixed_dictionaries({name: st.sampled_from(pool(name)) for name in POOLS} | {name: some(name) for name in LISTS}),
    max_size=6,
)
ORDERS = st.lists(
    st.tuples(st.sampled_from(["name", "rank", "due", "done", "status"]), st.sampled_from(["", " descending"])),
    max_size=2,
)


@pytest.fixture(params=[False, True], ids=["no index", "indexed"])
def store(store, schema, schema_of, request):
    fields = {
        name: {"type": str(field.type), "index": request.param and field.type.kind is not Kind.LIST}
        for name, field in schema.types["Task"].declared.items()
        if name != "status"
    }
    with store.write() as tx:
        tx.catalog.follow(schema_of({"Project": {"name": "text"}, "Task": fields}))
        for project in POOLS["project"]:
            tx.things("Project").create({ID: project})
    return store


class Comparison:
    def __init__(self, tx, schema, tasks):
        self.tx, self.schema = tx, schema
        # Ids fall as things are made, so that their order cannot pass for creation order.
        self.things = {"Task": {f"t{999 - place}": task for place, task in enumerate(tasks)}}
        self.things["Project"] = {project: {} for project in POOLS["project"]}
        for task, fields in self.things["Task"].items():
            tx.things("Task").create({ID: task, **fields})

    def compile(self, constraints, rest=""):
        names, written = {}, []
        for place, (field, test, _) in enumerate(constraints):
            single, name = self.schema.types["Task"].fields[field].type.single, f"v{place}"
            names[name] = Binding(name, list_of(single) if test.endswith(" in") else single)
            written.append(f"{field} {test}" + ("" if test.endswith("empty") else f" {name}"))
        text = "search for Task" + (f"({', '.join(written)})" if written else "") + rest
        return compile_expression(text, Scope(self.schema, names))

    def check(self, constraints, rest=""):
        expression = self.compile(constraints, rest)
        values = {f"v{place}": value for place, (_, _, value) in enumerate(constraints)}
        found = expression.evaluate(Reader(self.tx, values))
        wanted = expression.evaluate(MemoryContext(self.schema, values, self.things))
        if rest.endswith(("sum", "average")) and wanted is not None:  # the order of adding is not promised
            assert found == pytest.approx(wanted, rel=1e-12, abs=1e-12)
        else:
            assert repr(found) == repr(wanted), (expression.source, values)


def test_every_constraint_with_every_value(store, schema):
    tasks = [{field: value} for field in POOLS for value in pool(field)]
    tasks += [{field: items} for field in LISTS for item in pool(field) for items in [(item,), (pool(field)[1], item)]]
    tests = set()
    with store.dry_run() as tx:
        comparison = Comparison(tx, schema, tasks)
        for field, test in CONSTRAINTS:
            values = pool(field)
            if test.endswith(" in"):
                values = [(), tuple(values), *((value,) for value in values), *((value, None) for value in values)]
            for value in values:
                comparison.check([(field, test, value)])
            tests.add(comparison.compile([(field, test, None)]).term.detail.constraints[0][1])
    assert tests == set(Test) - {Test.MATCHES, Test.NOT_MATCHES}  # which only the Data API makes


def test_constraints_sorting_windows_and_aggregates_together(store, schema):
    @settings(max_examples=80)
    @given(TASKS, st.lists(constraints(), max_size=2), ORDERS)
    def check(tasks, chosen, order):
        sort = f":sorted by {', '.join(field + way for field, way in order)}" if order else ""
        with store.dry_run() as tx:
            comparison = Comparison(tx, schema, tasks)
            for end in ENDS:
                comparison.check(chosen, sort + end)

    check()


def test_any_number_is_found_in_a_list_of_itself(store, schema):
    @given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=20))
    def check(numbers):
        with store.dry_run() as tx:
            Comparison(tx, schema, [{"rank": n} for n in numbers]).check([("rank", "is in", tuple(numbers[::2]))])

    check()


@pytest.mark.parametrize("test", ["is", "is in", "is not in", "contains", "<", ">="])
def test_long_texts_that_differ_only_at_the_end_are_told_apart(store, schema, test):
    stem = random.Random(0).randbytes(5000).hex()  # too long for an index's entry, and it does not compress
    with store.dry_run() as tx:
        comparison = Comparison(tx, schema, [{"name": stem + end} for end in ("c", "", "b", "a")])
        comparison.check([("name", test, (stem + "b",) if test.endswith(" in") else stem + "b")], ":sorted by name")


def test_a_list_of_values_may_be_longer_than_a_statement_takes_parameters(store, schema):
    with store.dry_run() as tx:
        comparison = Comparison(tx, schema, [{"name": name} for name in ("7", "x", "299999")])
        comparison.check([("name", "is in", tuple(map(str, range(300_000))))])


def test_a_sum_too_large_for_a_number_fails_the_run_and_not_the_transaction(store, schema):
    with store.dry_run() as tx:
        expression = Comparison(tx, schema, [{"rank": 1e308}] * 2).compile([], "'s rank:sum")
        mark = tx.savepoint()
        with pytest.raises(RunFailure, match="too large"):
            expression.evaluate(Reader(tx, {}))
        tx.rollback_to(mark)
        assert len(list(tx.things("Task").scan([ID]))) == 2
