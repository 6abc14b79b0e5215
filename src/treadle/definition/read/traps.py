"""Explains the places where YAML reads a line in a way that its writer did not mean."""

import re

from ruamel.yaml.error import MarkedYAMLError

from treadle.definition.read.nodes import Node

_LINE = re.compile(r"\s*(?:- +)*(?:(?P<key>[^\s:#'\"{\[][^:]*):\s+)?(?P<value>.*)")
_QUOTED = re.compile(r"""(?<!\w)(?:"[^"]*"|'[^']*')""")
_NEEDS_HASH = re.compile(r":\s*(item|items\s+from|items\s+until)$")
_NOT_PROSE = re.compile(r"\$\{[^}]*\}|[-+\d.]+\w{0,2}|yes|no|true|false")
_ODD_SPACE = re.compile(r" *(?:-|[\w -]+:)?[\u00a0\u2000-\u200b\u202f\u3000]")


def odd_space(line: str) -> str | None:
    if _ODD_SPACE.match(line):
        return "This line has a non-breaking space where YAML needs an ordinary one. Replace it, or quote the text."
    return None


def in_quotes(text: str) -> str:
    """Returns the text as a YAML scalar that is read exactly as it stands."""
    if '"' in text or "\\" in text:
        return "'" + text.replace("'", "''") + "'"
    return f'"{text}"'


def explain_syntax(error: MarkedYAMLError, text: str) -> tuple[int, str]:
    """Returns the line of a syntax error, and its cause and fix."""
    lines = [*text.split("\n"), ""]
    stopped, began = error.problem_mark, error.context_mark
    context = error.context or ""
    # What is left open, such as a quote, is noticed only some lines later.
    left_open = began is not None and ("scanning" in context or "flow" in context)
    for mark in (stopped, began) if left_open else (stopped,):
        if trap := _trap(lines[mark.line], error.problem or ""):
            return mark.line + 1, trap
    for number in range(max(stopped.line - 1, 0), stopped.line + 1):
        if trap := odd_space(lines[number]):
            return number + 1, trap
    if "single document" in context:
        return stopped.line + 1, "A second YAML document starts here. Remove the `---`."
    cause = f"This is not valid YAML: {error.problem}."
    if left_open:
        return began.line + 1, f"{cause} Look for a missing quote, bracket or `: ` from this line on."
    return stopped.line + 1, f"{cause} Check that the line is indented like its neighbours, and has `: ` after its key."


def _trap(line: str, problem: str) -> str | None:
    parts = _LINE.match(line)
    assert parts is not None
    value = parts["value"].rstrip()
    quote = f"Put the whole value in quotes: {in_quotes(value)}"
    if "\t" in line and ("\\t" in problem or re.match(r" *\t", line)):
        return "YAML does not allow a tab here. Use spaces."
    if line.startswith("```"):
        return "This is a Markdown fence, not YAML. Remove the line."
    if "escape" in problem:
        return "Inside double quotes, YAML reads `\\` as an escape. Use single quotes, or write `\\\\`."
    if "but got '{'" in problem and "${" in _QUOTED.sub("", line):
        return (
            "YAML cannot read `${…}` inside `{…}` or `[…]`. "
            'Write one entry a line without the brackets, or put the value in quotes: "${…}".'
        )
    if value.startswith("*") and ("alias" in problem or not re.fullmatch(r"\*[\w-]+", value)):
        return f"YAML reads a leading `*` as an alias. {quote}"
    if value.startswith(("`", "@", "%", "!", "&")) or re.match(r"[>|][-+]?\s*[^\s#\d+-]", value):
        return f"In YAML a bare value cannot start with the sign {value[0]}. {quote}"
    if parts["key"] and re.match(r"""("[^"]*"|'(?:[^']|'')*+'|\[[^\]]*\])\s*[^\s#,\]}]""", value):
        return f"YAML ends this value at its closing quote or bracket. {quote}"
    if "mapping values" in problem and parts["key"] and re.search(r":(\s|$)", value):
        return f"YAML reads the `: ` inside this value as the start of a map. {quote}"
    return None


def swallowed_expression(node: Node) -> str | None:
    """Explains a ` #` that cuts a bare expression short."""
    if not node.comment:
        return None
    if _NEEDS_HASH.search(node.text):
        return _swallowed(node, "Write the `#` with no space before it, as in `:item# 1`, or put")
    if re.search(r'["`]', re.sub(r'"(?:[^"\\]|\\.)*"|`[^`]*`', "", node.text)):
        return _swallowed(node)
    return None


def swallowed_value(node: Node) -> str | None:
    """Explains a ` #` that cuts a value short. A remark after the value is left alone."""
    if not node.comment:
        return None
    text, remark = node.text, node.comment.lstrip()[1:]
    if "${" in text and "}" not in text.rpartition("${")[2]:
        return swallowed_expression(node) or _swallowed(node)
    # People set a remark apart, so a `#` that sits in running text like any other sign is part of that text.
    in_text = not text or (node.comment.startswith(" #") and not _NOT_PROSE.fullmatch(text))
    attached = remark[:1].isalnum()
    if "${" in remark and (in_text or attached or remark.lstrip().startswith("${")):
        return _swallowed(node)
    return _swallowed(node) if in_text and attached else None


def _swallowed(node: Node, fix: str = "Put") -> str:
    whole = (node.text + node.comment).strip()
    return (
        f"YAML reads ` #` as the start of a comment, so `{node.comment.strip()}` is lost. "
        f"{fix} the whole value in quotes: {in_quotes(whole)}. A real comment can go on a line of its own."
    )
