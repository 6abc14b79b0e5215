"""Where a database is: a file's path for SQLite, or a URL for PostgreSQL."""

import re
from pathlib import Path

from treadle.errors import TreadleError
from treadle.store.backends.base import Backend
from treadle.store.backends.postgres.backend import PostgresBackend
from treadle.store.backends.sqlite.backend import SqliteBackend

Address = Path | str

_URL = re.compile(r"(sqlite|postgres|postgresql)(?:\+\w+)?://(.*)", re.DOTALL)


def parse_address(url: str, source: str) -> Address:
    """Returns the address in a URL, which may be an application's own for SQLAlchemy. `source` names it in errors."""
    match = _URL.fullmatch(url.strip())
    if match and match[1] != "sqlite":
        return f"postgresql://{match[2]}"
    if match and match[2].startswith("/") and (path := match[2][1:].partition("?")[0]) not in ("", ":memory:"):
        return Path(path).absolute()
    raise TreadleError(
        f"{source} must look like postgresql://user:password@host/database, or sqlite:///path/to/file.db. "
        "It is not shown here, since it may hold a password."
    )


def backend_for(address: Address) -> Backend:
    return SqliteBackend(address) if isinstance(address, Path) else PostgresBackend(address)
