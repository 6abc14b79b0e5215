"""What an app may call its types, fields, parameters and results."""

import re
from collections.abc import Iterable

from treadle.definition.read.nodes import Mistake, Node, Problems

MAX_NAME = 200

RESERVED = re.compile(
    r"this|job|thing (before|now)|current user|(current|scheduled) date/time|result of step \d+|random string"
    r"|yes|no|true|false|empty|if|then|else|and|or|is|not|env|search for( .*)?"
)


def folded(name: str) -> str:
    """Returns a name without case and spaces, which a column header, a URL or some databases would ignore."""
    return "".join(name.casefold().split())


def check_name(name: str, node: Node) -> None:
    if not name or name != " ".join(name.split()) or not name.isprintable() or len(name) > MAX_NAME:
        raise Mistake(
            node.as_name(),
            f"`{name[:MAX_NAME]}` cannot be a name. Use 1 to {MAX_NAME} characters, with single spaces inside.",
        )
    if "`" in name:  # pages set what is between backticks as code, so the name cannot be shown
        raise Mistake(node.as_name(), "A text with a backtick cannot be a name. Leave the backtick out.")
    if "${" in name or name.startswith("#"):
        raise Mistake(node.as_name(), f"`{name}` cannot be a name. Leave out any `${{` or leading `#`.")


def check_not_reserved(name: str, node: Node) -> None:
    """Refuses a name that has its own meaning where it stands alone in an expression."""
    if RESERVED.fullmatch(name):
        raise Mistake(node.as_name(), f"`{name}` has its own meaning in expressions. Choose another name.")


def check_names(named: Iterable[tuple[str, Node]], problems: Problems, built_in: Iterable[str] = ()) -> None:
    """Checks names that share one namespace."""
    taken: dict[str, tuple[str, str]] = {folded(name): (name, "which is built in") for name in built_in}
    for name, node in named:
        with problems.at(node):
            check_name(name, node)
            if clash := taken.get(folded(name)):
                why = "" if clash[0] == name else " Names must differ by more than case and spaces."
                raise Mistake(
                    node.as_name(), f"`{name}` clashes with `{clash[0]}`, {clash[1]}.{why} Choose another name."
                )
            taken[folded(name)] = name, f"defined at {node.place}"


def mentions(text: str, names: Iterable[str]) -> bool:
    return any(name in text and re.search(rf"(?<!\w){re.escape(name)}(?!\w)", text) for name in names)
