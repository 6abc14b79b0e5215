"""Python's values as JSON, for a signal or a reply."""

import json
from datetime import datetime, timedelta
from typing import Any

from treadle.errors import BadValue
from treadle.python.things import Thing
from treadle.python.types.converters import DATETIME, Items
from treadle.values.dates import iso_duration
from treadle.values.signals import checked_data, checked_key


def dump_signal(key: str, data: Any) -> tuple[str, str]:
    """Returns the key, and the data as JSON. Raises BadValue."""
    if not isinstance(key, str):
        raise BadValue(f'A signal\'s key is a text, such as "shipped-7", and not a {type(key).__name__}.')
    return checked_key(str.__str__(key)), checked_data(dump_json(data, "this signal's data"))


def dump_json(data: Any, what: str) -> str:
    try:
        return json.dumps(data, ensure_ascii=False, separators=(",", ":"), allow_nan=False, default=_plain)
    except (TypeError, ValueError, RecursionError) as error:
        raise BadValue(
            f"JSON cannot hold {what}: {error}. Use scalars, dates, things, lists, dicts or models."
        ) from None


def _plain(value: Any) -> Any:
    """Returns what JSON lacks as a `wait` reads it: a thing by its id, and a length of time as in ISO 8601."""
    from pydantic import BaseModel  # 80 ms, which plain data does not need
    from pydantic_core import to_jsonable_python

    match value:
        case Thing():
            return value.id
        case Items():
            return list(value)
        case timedelta():
            return iso_duration(value)
        case datetime():
            DATETIME.dump(value)  # refuses one without a time zone
        case BaseModel():
            return value.model_dump(by_alias=True)
    return to_jsonable_python(value)
