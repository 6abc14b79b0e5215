"""The small app that the tests of expressions, and the examples in docs/expressions.md, read."""

from zoneinfo import ZoneInfo

from support.memory import MemoryContext

from treadle.expression.compiler import compile_expression
from treadle.expression.model import Binding, Constant, Scope
from treadle.values.types import (
    DATE,
    FILE,
    MAP,
    NUMBER,
    TEXT,
    YES_NO,
    Field,
    Kind,
    OptionSet,
    Schema,
    ThingType,
    ValueType,
    list_of,
    thing,
)

STATUS, PAGE = ValueType(Kind.OPTION, "Status"), ValueType(Kind.SHAPE, "Page")
TASK, PROJECT, USER = thing("Task"), thing("Project"), thing("User")
BERLIN = ZoneInfo("Europe/Berlin")

_FIELDS = {
    "User": {"email": TEXT},
    "Project": {"name": TEXT},
    "Task": {
        "name": TEXT,
        "rank": NUMBER,
        "done": YES_NO,
        "due date": DATE,
        "project": PROJECT,
        "status": STATUS,
        "tags": list_of(TEXT),
        "cost ($)": NUMBER,
    },
}
SCHEMA = Schema(
    {
        name: ThingType(name, {field: Field(field, type_) for field, type_ in fields.items()})
        for name, fields in _FIELDS.items()
    },
    {"Status": OptionSet("Status", {"Open": {"color": "red"}, "In review": {}, "Done": {}}, {"color": TEXT})},
    {"Page": {"names": list_of(TEXT), "next": NUMBER}},
)
THINGS = {
    "User": {"u1": {"email": "Ada@Example.com"}, "u2": {"email": "bo@example.com"}},
    "Project": {"p1": {"name": "Launch"}},
    "Task": {
        "t1": {"name": "Plan", "rank": 2.0, "done": True, "project": "p1", "status": "Done", "tags": ("a", "b")},
        "t2": {"name": "Build", "rank": 5.0, "done": False, "project": "p1", "status": "Open", "tags": ("b",)},
        "t3": {"name": "Ship", "rank": 4.0, "project": "p1", "status": "Open", "cost ($)": 9.5},
        "t4": {"name": "Rest"},
    },
}
NAMES = {
    "i": (NUMBER, 2.0),
    "prices": (list_of(NUMBER), (10.0, 20.0, 30.0)),
    "project": (PROJECT, "p1"),
    "task": (TASK, "t3"),
    "tasks": (list_of(TASK), ("t1", "t2", "t3", "t4")),
    "user": (USER, "u1"),
    "users": (list_of(USER), ("u1", "u2")),
    "gone": (TASK, "deleted"),
    "page": (PAGE, {"names": ("x", "y")}),
    "headers": (MAP, {"content-type": "text/csv"}),
    "upload": (FILE, "https://example.com/f/Q1%20report.pdf?v=2"),
}


def prepare(*, things=THINGS, allow_env=False, **more):
    """A scope and a context, with more names given as (type, value)."""
    names = NAMES | more
    bindings = {name: Binding(name, type_) for name, (type_, _) in names.items()}
    scope = Scope(SCHEMA, bindings, {"page_size": Constant(100.0, NUMBER)}, BERLIN, allow_env)
    values = {name: value for name, (_, value) in names.items()}
    return scope, MemoryContext(SCHEMA, values, things, user="u2", environ={"API_KEY": "s3cret"})


def evaluate(source, **more):
    scope, context = prepare(**more)
    return compile_expression(source, scope).evaluate(context)
