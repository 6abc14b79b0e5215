"""An app as written, beside what the compiler has made of it."""

from collections.abc import Mapping
from dataclasses import dataclass

from treadle.definition.compile.declarations import Signature
from treadle.definition.compile.workflows import Compiled
from treadle.definition.model import Parameter
from treadle.definition.read.nodes import AppPath, Node, node_at
from treadle.expression.model import Scope
from treadle.values.types import BUILT_IN_FIELDS, SLUG, Kind


@dataclass(frozen=True, eq=False)
class CompiledApp:
    """It may have problems. Its nodes have their paths."""

    app: Node
    compiled: Mapping[str, Compiled]
    signatures: Mapping[str, Signature]
    scope: Scope

    def keys_at(self, path: AppPath) -> Mapping[str, Parameter]:
        """Returns the fields or the parameters that may go in a `set`, `add`, `remove`, `match` or `with`."""
        around, key = node_at(self.app, path[:-1]), path[-1]
        if around is None or path[0] != "workflows":
            return {}
        if key not in ("set", "add", "remove", "match"):
            named = (around[each].content for each in ("schedule", "use", "python") if each in around)
            signature = self.signatures.get(str(next(named, None) if key == "with" else path[1]))
            return signature.parameters if signature else {}
        if not (type_ := self.scope.schema.types.get(self.type_written(around))):
            return {}
        return {
            name: Parameter(name, each.type, required=False, default=each.default)
            for name, each in {**type_.declared, SLUG: BUILT_IN_FIELDS[SLUG]}.items()
            if key == "set" or (each.type.kind is Kind.LIST) == (key != "match")
        }

    def type_written(self, step: Node) -> str:
        """Returns the name of the type that a `create` or a `change` writes, or "" if that is not known."""
        if "create" in step:
            return str(step["create"].content)
        compiled, path = self.compiled.get(str(step.path[1])), (*step.path, "change")
        types = (each.type.single for node, each in (compiled.expressions if compiled else ()) if node.path == path)
        return next((type_.name for type_ in types if type_.kind is Kind.THING), "")


def shape_field(path: AppPath) -> AppPath:
    """Returns the one name for a field of a shape. A workflow's result has the fields of all its `return` steps."""
    if path[4:5] != ("return",):
        return path
    return *path[:3], "*", *(part for part in path[4:] if isinstance(part, str))
