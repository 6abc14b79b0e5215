"""The emails that were kept as files."""

import os
import re
from dataclasses import dataclass
from datetime import datetime
from email import policy
from email.message import EmailMessage
from email.parser import BytesParser
from itertools import islice
from pathlib import Path

from treadle.store.queries.paging import Key, Page
from treadle.values.dates import from_millis

MOST_LISTED = 5000

_NAME = re.compile(r"[0-9a-f]+")


@dataclass(frozen=True, slots=True)
class KeptEmail:
    name: str
    time: datetime
    message: EmailMessage

    def text(self, kind: str) -> str | None:
        """Returns its `plain` or its `html` body."""
        part = self.message.get_body((kind,))
        return None if part is None else str(part.get_content())


class Outbox:
    def __init__(self, folder: Path) -> None:
        self._folder = folder / ".treadle" / "outbox"

    def page(self, limit: int, after: Key | None, *, whole: bool) -> Page[KeptEmail]:
        """Returns the newest emails' headers. A folder has no order, so without `whole` a large one is read in part."""
        if not self._folder.is_dir():
            return Page([])
        with os.scandir(self._folder) as entries:
            seen = list(islice(entries, None if whole else MOST_LISTED + 1))
        names = {
            (entry.stat().st_mtime_ns // 1000, entry.inode() % 10**18): name
            for entry in seen
            if (name := entry.name.removesuffix(".eml")) != entry.name
        }
        keys = sorted((key for key in names if after is None or key < after), reverse=True)
        kept = [each for key in keys[:limit] if (each := self.find(names[key], headers_only=True))]
        window = MOST_LISTED if not whole and len(seen) > MOST_LISTED else None
        return Page(kept, keys[limit - 1] if len(keys) > limit else None, window)

    def find(self, name: str, *, headers_only: bool = False) -> KeptEmail | None:
        path = self._folder / f"{name}.eml"
        if not (_NAME.fullmatch(name) and len(name) <= 64 and path.is_file()):
            return None
        with path.open("rb") as file:
            message = BytesParser(EmailMessage, policy=policy.default).parse(file, headers_only)
        return KeptEmail(name, from_millis(path.stat().st_mtime_ns // 1_000_000), message)
