"""What a thing is called where people read it."""

from treadle.values.types import USER, Kind, ThingType

WORDS = (Kind.TEXT, Kind.FILE, Kind.OPTION, Kind.THING)  # the kinds that are shown as a name or other text
ID_END = 6  # characters of its id, by which a thing without a name is called


def name_fields(thing_type: ThingType) -> list[str]:
    """Returns the fields that a thing is called by. The first that is not empty holds its name."""
    texts = [name for name, field in thing_type.declared.items() if field.type.kind is Kind.TEXT]
    named = [name for word in ("name", "title") for name in texts if name.lower() == word]
    return list(dict.fromkeys((named or texts)[:1] + (["email"] if thing_type.name == USER else [])))


def unnamed(type_name: str, thing: str) -> str:
    return f"{type_name} …{thing[-ID_END:]}"
