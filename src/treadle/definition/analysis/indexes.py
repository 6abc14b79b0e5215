"""Which searches an index serves."""

from treadle.expression.model import Search, Test
from treadle.values.types import Field, Kind, Schema

_LOOK_UPS = (Test.EQUAL, Test.IN, Test.LESS, Test.AT_MOST, Test.GREATER, Test.AT_LEAST)


def missing_index(search: Search, schema: Schema) -> str | None:
    """Returns the fix for a search that must read every thing of its type, or None for any other."""
    type_ = schema.types[search.type]
    fields = type_.fields
    if search.constraints:
        if any(test is Test.CONTAINS and fields[name].type.kind is Kind.LIST for name, test in search.constraints):
            return None
        useful = [fields[name] for name, test in search.constraints if _is_look_up(fields[name], test)]
    elif search.order:
        useful = [fields[search.order[0][0]]]
    else:
        return None
    if any(map(_has_index, useful)):
        return None
    for field in useful:
        if field.name in type_.declared and field.type.kind is not Kind.LIST:
            return f"Declare the field as `{field.name}: {{type: {field.type}, index: yes}}`."
    return "Add a constraint with `=` on a field that has an index."


def _is_look_up(field: Field, test: Test) -> bool:
    if test is Test.EMPTY:  # only an index that the app asks for holds the empty values too
        return not field.unique and (field.index or not _has_index(field))
    return test in _LOOK_UPS


def _has_index(field: Field) -> bool:
    return field.index or field.unique or field.type.kind is Kind.THING
