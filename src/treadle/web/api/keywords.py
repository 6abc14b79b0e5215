"""Bubble's `text contains`, as a regular expression that Python and PostgreSQL read alike in any locale."""

import re
import string

from treadle.errors import BadValue

LONGEST = 256  # characters

# Of the scripts that put spaces between their words. In the others, any part of a text is found.
_LETTERS = r"0-9A-Za-z\u00c0-\u0dff\u1e00-\u1fff"
_LETTER = re.compile(f"[{_LETTERS}]")


def pattern_for(text: str) -> str | None:
    """Returns a pattern for texts with all these words, in any order and letter case; None if there is no word."""
    if len(text) > LONGEST:
        raise BadValue(f"The words to find have at most {LONGEST} characters. Give fewer, or use `equals`.")
    words = dict.fromkeys(word.strip(string.punctuation) or word for word in text.split())
    return "(?s)^" + "".join(f"(?={_anywhere(word)})" for word in words) if words else None


def _anywhere(word: str) -> str:
    before = f"(?:.*[^{_LETTERS}])?" if _LETTER.match(word[0]) else ".*"
    after = f"(?:[^{_LETTERS}]|$)" if _LETTER.match(word[-1]) else ""
    return before + "".join(map(_in_any_case, word)) + after


def _in_any_case(character: str) -> str:
    forms = sorted({character, character.lower(), character.upper()})
    return "[" + "".join(rf"\U{ord(form):08x}" for form in forms if len(form) == 1) + "]"
