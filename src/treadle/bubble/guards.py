"""Finds the part of an exposed workflow's condition that compares what the caller sends with a fixed key."""

from dataclasses import dataclass

from treadle.bubble.export import Json, chained, dig, is_set, label, messages_of, objects

_FIXED = ("", "TextExpression", "ArbitraryText", "Message", "Empty", "PageData", "OptionValue", "OneOptionValue")
_HEADER = "_wf_headers."


@dataclass(frozen=True, slots=True)
class Comparison:
    """`sent is fixed`, as one of the tests that a condition joins with `and`."""

    sent: str  # a parameter's id, or a header's name
    is_header: bool
    fixed: Json
    others: list[Json]  # the other tests

    @property
    def literals(self) -> list[str]:
        """Returns what `fixed` is, or the entries of its texts, such as a key for each version of the app."""
        entries = (value for node in objects([self.fixed]) for key, value in node.items() if key.isdigit())
        return [str(value) for value in entries if isinstance(value, str | int)]


def comparisons(condition: Json, joined_by: tuple[str, ...] = ("and_",)) -> list[Comparison]:
    tests, found = _tests(condition, joined_by), []
    for place, test in enumerate(tests):
        messages = messages_of(test)
        if messages and label(messages[-1], "name") == "is_true":
            messages.pop()
        if not messages or label(messages[-1], "name") != "equals":
            continue
        left, right = chained(test, messages[:-1]), messages[-1].get("args")
        for one, other in ((left, right), (right, left)):
            if (sent := _sent(one)) and all(label(node, "type") in _FIXED for node in objects(other)):
                others = tests[:place] + tests[place + 1 :]
                found.append(Comparison(sent.removeprefix(_HEADER), sent.startswith(_HEADER), other, others))
    return found


def _tests(condition: Json, joined_by: tuple[str, ...], depth: int = 0) -> list[Json]:
    messages, later = messages_of(condition), list[Json]()
    while messages and label(messages[-1], "name") in joined_by and depth < 10:
        later[:0] = _tests(messages.pop().get("args"), joined_by, depth + 1)
    return [chained(condition, messages) if later else condition, *later]


def _sent(node: Json) -> str:
    """Returns the parameter or header that an expression is, if it is nothing more."""
    if label(node, "type") == "TextExpression" and isinstance(entries := node.get("entries"), dict):
        filled = [entry for entry in entries.values() if entry != "" and is_set(entry)]
        node = filled[0] if len(filled) == 1 and not messages_of(node) else None
    if label(node, "type") != "APIEventParameter":
        return ""
    names = [label(dig(node, "properties"), "param_id"), *(label(each, "name") for each in messages_of(node))]
    return names[-1] if len(names) == 1 or (len(names) == 2 and names[1].startswith(_HEADER)) else ""
