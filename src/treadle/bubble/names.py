"""Bubble's names as names that Treadle takes, and as they are written in an expression."""

from collections.abc import Iterable

from treadle.bubble.secrets import Secrets
from treadle.definition.compile.names import RESERVED, folded
from treadle.expression.syntax.tokens import is_plain

LONGEST = 100  # characters, which leaves room for what tells two names apart

# In a name, these could be read as the language's own words.
_JOINING = frozenset(("is", "and", "or", "then", "else", "contains", "does", "modulo", "ascending", "descending"))
_LEADING = frozenset(("all", "if", "in", "not", "list", "keyword", "keywords", "env", "this", "search", "empty"))


class Names:
    """One namespace."""

    def __init__(self, secrets: Secrets, taken: Iterable[str] = (), *, stand_alone: bool = False) -> None:
        self._secrets, self._stand_alone = secrets, stand_alone
        self._taken = {folded(name) for name in taken}

    def claim(self, wanted: str) -> str:
        text = "".join(char if char.isprintable() else " " for char in self._secrets.hide(wanted)[:LONGEST])
        stem = " ".join(text.replace("`", "'").replace("${", "$ {").lstrip("# ").split()) or "unnamed"
        if stem.startswith(("list of", "search for")):
            stem = stem[0].upper() + stem[1:]
        name, number = stem, 1
        while folded(name) in self._taken or (self._stand_alone and RESERVED.fullmatch(name)):
            name = f"{stem} {(number := number + 1)}"
        self._taken.add(folded(name))
        return name


def spelled(name: str) -> str:
    words = name.lower().split()
    is_clear = is_plain(name) and name == " ".join(name.split()) and not name[0].isdigit()
    return name if is_clear and _JOINING.isdisjoint(words) and words[0] not in _LEADING else f"`{name}`"
