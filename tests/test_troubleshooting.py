"""Every message that docs/troubleshooting.md quotes is one that the source can give."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGE = (ROOT / "docs" / "troubleshooting.md").read_text(encoding="utf-8")


def texts(node):
    """Its strings, but for docstrings. What an f-string inserts is `…`."""
    match node:
        case ast.Expr(ast.Constant()):
            return
        case ast.Constant(str(text)):
            yield text
        case ast.JoinedStr(parts):
            yield "".join(part.value if isinstance(part, ast.Constant) else "…" for part in parts)
    for child in ast.iter_child_nodes(node):
        yield from texts(child)


def test_each_quoted_message_is_in_the_source():
    files = (ROOT / "src" / "treadle").rglob("*.py")
    source = "\n".join(text for path in files for text in texts(ast.parse(path.read_bytes())))
    quotes = re.findall("“(.*?)”", PAGE)
    assert len(quotes) > 40
    patterns = {quote: ".*".join(re.escape(part.strip()) for part in quote.split("…")) for quote in quotes}
    assert [quote for quote, pattern in patterns.items() if not re.search(pattern, source)] == []
