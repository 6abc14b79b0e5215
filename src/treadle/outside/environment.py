"""The variables that an app may read: the process's own, over those in the app's `.env`."""

import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from urllib.parse import unquote

from treadle.errors import TreadleError
from treadle.outside.scrubber import Scrubber

SMTP_URL = "TREADLE_SMTP_URL"

_SITE = re.compile(r"https?://[^/@?#\s]+(/[a-z0-9.-]{0,12}){0,4}")  # no login, query or part that could be a token


class MissingSetting(TreadleError):
    """A step needs something that a person must set. The run is held."""


class Environment(Mapping[str, str]):
    def __init__(self, folder: Path, environ: Mapping[str, str]) -> None:
        self._values = {**_read(folder / ".env"), **environ}
        self._read: frozenset[str] = frozenset()  # a run on an older version may read one that the current app does not
        self._scrubbers: dict[tuple[frozenset[str], frozenset[str], bool], Scrubber] = {}

    def __getitem__(self, name: str) -> str:
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def secret(self, name: str) -> str:
        if value := self.get(name):
            if name not in self._read:
                self._read |= {name}
            return value
        raise MissingSetting(
            f"`env {name}` is not set. Add the line `{name}=...` to the app's .env file, or set it in the "
            "environment. Then start the worker again and retry the run."
        )

    def scrubber(self, names: Iterable[str], *, addresses: bool = True) -> Scrubber:
        """Hides the values of these variables and of all that have been read, and the mail server's password.

        Without `addresses` it leaves a site's plain address alone, so that the links in headers can be followed.
        """
        key = (frozenset(names), self._read, addresses)
        if key not in self._scrubbers:
            password = self.get(SMTP_URL, "").partition("://")[2].rpartition("@")[0].partition(":")[2]
            labels = dict.fromkeys((password, unquote(password)), label(SMTP_URL))
            values = {self[name]: name for name in sorted(self._read.union(names)) if name in self}
            labels |= {value: label(name) for value, name in values.items() if addresses or not _SITE.fullmatch(value)}
            self._scrubbers[key] = Scrubber(labels)
        return self._scrubbers[key]


def label(name: str) -> str:
    """Returns what is shown in place of a variable's value."""
    return f"[env {name}]"


def _read(path: Path) -> dict[str, str]:
    if not path.is_file():
        return {}
    from dotenv import dotenv_values  # here, to save an app without the file 2 ms

    try:
        values = dotenv_values(path, interpolate=False, encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise TreadleError(f"{path} is not UTF-8 text. Save it again as UTF-8.") from None
    except OSError as error:
        raise TreadleError(f"{path} cannot be read: {error.strerror}. Check its permissions.") from None
    return {name: value for name, value in values.items() if value is not None}
