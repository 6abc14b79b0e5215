"""Finds keys in an export's text. It errs toward hiding: a false alarm costs a variable, and a miss is a leak."""

import re
from collections.abc import Iterator

from treadle.bubble.export import Json, dig, label, objects

SHORTEST = 6  # characters; a shorter value of `settings.secure` would be found in ordinary words
HIDDEN = "hidden"

_WORDS = r"(?:secret|password|passwd|pwd|passphrase|token|api[ _-]?key|access[ _-]?key|private[ _-]?key)"
_SECRET_NAME = re.compile(rf"(?:^|[^a-z])(?:{_WORDS}|authorization|auth|credentials?|signature|cookie)$")
_PATTERNS = [
    re.compile(pattern)
    for pattern in (
        r"(?s)(-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*-----|\Z))",
        r"(?<![\w-])((?:[sr]k_(?:live|test)_|whsec_|sk-|xox[a-z]-|gh[a-z]_|github_pat_|glpat-|AIza|SG\.|eyJ)[\w.-]{8,})",
        r"\b((?:AKIA|ASIA)[A-Z0-9]{16})",
        r"\b(?i:Bearer) +([\w.~+/=-]{8,})",
        r"\b(?:Basic|Token) +(?![A-Za-z][a-z]*\b)([\w.~+/=-]{8,})",
        r"://[^\s/:@]{0,200}:([^\s/@]{1,500})@",
        rf"(?i)(?:{_WORDS}|[?&](?:[\w-]{{1,40}}[_-])?(?:key|sig|signature|auth))=([^\s&\"'<>\[\]]+)",
        rf"(?i){_WORDS}\"\s*:\s*\"([^\"<>]+)\"",
        r"(?i)[\"_-](?:key|sig|auth)\"\s*:\s*\"(?=[^\s\"<>]{0,100}[0-9])([^\s\"<>]{6,})\"",
        rf"(?i){_WORDS}: *(?=[^\s\"<>]{{0,100}}[0-9])([^\s\"<>]{{6,}})",
        r"(?i)\b([0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})\b",
    )
]
_TOKEN = re.compile(r"[A-Za-z0-9_+-]{16,}=*")
_BUBBLE_ID = re.compile(r"f?[0-9]{13}x[0-9]{10,20}")
# What looks random and is public: the host of an app's files, and the ids of Stripe's and OpenAI's objects.
_PUBLIC = re.compile(r"[0-9a-f]{32}\.cdn\.bubble\.io/|(?:price|prod|plan|txr|shr|cus|acct|bpc|asst|vs)_[A-Za-z0-9]+\b")
_PARAMETERS = ("url_params", "params", "body_params", "headers", "shared_params", "shared_headers")
_MEDIA_TYPE = re.compile(r"(?:application|text|multipart)/[\w.+-]+(?:; ?charset=[\w-]+)?")


def is_secret_name(name: str, *, is_sent: bool = False) -> bool:
    """Returns whether whatever is given under this name should be taken for a secret."""
    if is_sent and re.search(r"(?i)(?:^|[_-])(?:key|sig)$", name):  # in an app's own data, these are seldom secret
        return True
    return bool(_SECRET_NAME.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))


class Secrets:
    def __init__(self, export: Json) -> None:
        self.variables: dict[str, str] = {}  # where the value of each is to be found
        self._named: dict[str, str] = {}  # each literal's variable
        self._known: set[str] = set()
        for value in (*_texts(dig(export, "settings", "secure")), *_private(dig(export, "settings", "client_safe"))):
            self.add(value)

    def add(self, secret: str) -> None:
        if not _MEDIA_TYPE.fullmatch(secret) and secret.strip() != "Bearer":
            self._known.update(part for part in (secret, *secret.split()[-1:]) if len(part) >= SHORTEST)

    def split(self, text: str) -> Iterator[tuple[bool, str]]:
        """Yields the pieces in order, each with whether it is a secret."""
        spans = [found.span(1) for pattern in _PATTERNS for found in pattern.finditer(text)]
        tokens = (found for found in _TOKEN.finditer(text) if not _PUBLIC.match(text, found.start()))
        spans += [found.span() for found in tokens if _is_random(found[0])]
        spans += [
            found.span() for known in self._known if known in text for found in re.finditer(re.escape(known), text)
        ]
        merged: list[list[int]] = []
        for start, end in sorted(spans):
            if merged and start <= merged[-1][1]:
                merged[-1][1] = max(merged[-1][1], end)
            else:
                merged.append([start, end])
        position = 0
        for start, end in merged:
            yield from ((False, text[position:start]), (True, text[start:end]))
            position = end
        yield False, text[position:]

    def are_in(self, text: str) -> bool:
        return any(is_secret for is_secret, _ in self.split(text))

    def hide(self, text: str) -> str:
        return "".join(HIDDEN if is_secret else piece for is_secret, piece in self.split(text))

    def variable(self, identity: str, name: str, where: str) -> str:
        """Returns the name of an environment variable. Equal identities, such as equal literals, share one."""
        if identity not in self._named:
            stem = re.sub("[^A-Z0-9]+", "_", self.hide(name).upper()).strip("_")[:60]
            stem = stem if stem[:1].isalpha() and not stem.startswith("TREADLE") else f"KEY_{stem}".rstrip("_")
            free, number = stem, 1
            while free in self.variables:
                free = f"{stem}_{(number := number + 1)}"
            self._named[identity], self.variables[free] = free, where
        return self._named[identity]


def _is_random(token: str) -> bool:
    """Returns whether it has a long part that switches between digits and letter cases more often than words do."""
    for part in re.split("[_+=-]", token):
        with_digits = len(re.findall("[0-9][A-Za-z]|[A-Za-z][0-9]", part))
        with_case = len(re.findall("[a-z][A-Z]", part))
        if len(part) >= 16 and not _BUBBLE_ID.fullmatch(part) and (with_digits >= 3 or with_case * 5 >= len(part)):
            return True
    return len(re.findall("[0-9][A-Za-z]|[a-z][A-Z]", token)) * 5 >= len(token) >= 24


def _texts(secure: Json) -> Iterator[str]:
    """Yields the secure settings, but for names, and for the fixed parts of addresses that are only private."""
    groups = [(key, node[key]) for node in objects(secure) for key in _PARAMETERS if isinstance(node.get(key), dict)]
    parameters = {id(parameter): group for group, entries in groups for parameter in entries.values()}
    for node in objects(secure):
        if parameters.get(id(node)) == "url_params" and not is_secret_name(label(node, "key"), is_sent=True):
            continue
        labels = ("name", "human", "token_param_name", *["key"] * ("value" in node or id(node) in parameters))
        yield from (value for key, value in node.items() if isinstance(value, str) and key not in labels)


def _private(settings: Json) -> Iterator[str]:
    for node in objects(settings):
        if node.get("private") is True and isinstance(node.get("value"), str):
            yield node["value"]
