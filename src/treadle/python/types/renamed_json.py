"""Gives new names to the options and the fields in a signal's JSON, by the annotation that a flow reads it as."""

import json
from functools import lru_cache
from typing import Any

from pydantic import TypeAdapter

from treadle.engine.state.renamed_signals import Renames, renamed_fields
from treadle.errors import BadValue

Schema = dict[str, Any]  # a JSON schema

_TYPES: dict[type, str] = {str: "string", list: "array", dict: "object"}


def renamed_json(annotation: Any, text: str, renames: Renames) -> str:
    """Raises BadValue where a union leaves open what the data is."""
    schema, data = _schema_of_list(annotation), json.loads(text)
    changed = _Renamer(schema.get("$defs", {}), renames).renamed(data, schema["items"])
    return text if changed == data else json.dumps(changed, ensure_ascii=False)


@lru_cache(maxsize=256)
def _schema_of_list(annotation: Any) -> Schema:
    """In that of a list, even the outermost class is referred to by its name."""
    return TypeAdapter(list[annotation]).json_schema()


class _Renamer:
    def __init__(self, classes: dict[str, Schema], renames: Renames) -> None:
        self._classes, self._renames = classes, renames

    def renamed(self, data: Any, schema: Any) -> Any:
        if type(data) not in _TYPES or not isinstance(schema, dict):
            return data
        name, schema = self._resolved(schema)
        if choices := schema.get("anyOf") or schema.get("oneOf"):
            readings = [new for each in choices if self._may_fit(new := self.renamed(data, each), each)]
            if any(each != readings[0] for each in readings):
                raise BadValue("It is from before a rename, and the types of its union would follow that differently.")
            return readings[0] if readings else data
        own = self._renames.get(name, {})
        if isinstance(data, str):
            return own.get(data, data) if "enum" in schema else data
        if isinstance(data, list):
            places = dict(enumerate(schema.get("prefixItems", ())))
            return [self.renamed(each, places.get(place, schema.get("items"))) for place, each in enumerate(data)]
        fields, others = schema.get("properties", {}), schema.get("additionalProperties")
        return {
            self.renamed(key, schema.get("propertyNames")): self.renamed(each, fields.get(key, others))
            for key, each in renamed_fields(data, own).items()
        }

    def _may_fit(self, data: Any, schema: Schema) -> bool:
        schema = self._resolved(schema)[1]
        if schema.get("type", kind := _TYPES[type(data)]) != kind or data not in schema.get("enum", [data]):
            return False
        fields = schema.get("properties", {}).items()
        tags = all(data[name] == each["const"] for name, each in fields if "const" in each and name in data)
        return tags and all(name in data for name in schema.get("required", ()))

    def _resolved(self, schema: Schema) -> tuple[str, Schema]:
        """Returns the name of the class that a schema refers to, if any, and that class's own schema."""
        key = schema.get("$ref", "").rpartition("/")[2]
        found = self._classes.get(key, schema)
        return found.get("title", key) if "__" in key else key, found  # where two have one name, keys have a module too
