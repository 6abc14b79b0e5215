"""Where a database is: a file's path for SQLite, or a URL for PostgreSQL."""

import re
from pathlib import Path

from treadle.errors import TreadleError
from treadle.store.backends.base import Connection
from treadle.store.backends.sqlite import SqliteConnection

Address = Path | str

_URL = re.compile(r"(sqlite|postgres|postgresql)(?:\+\w+)?://(.*)", re.DOTALL)


def parse_address(url: str, source: str) -> Address:
    """Takes SQLAlchemy's spellings too, so that an application's own URL will do. `source` names it in errors."""
    match = _URL.fullmatch(url.strip())
    if match and match[1] != "sqlite":
        return f"postgresql://{match[2]}"
    if match and match[2].startswith("/") and (path := match[2][1:].partition("?")[0]) not in ("", ":memory:"):
        return Path(path).absolute()
    raise TreadleError(
        f"{source} must look like postgresql://user:password@host/database, or sqlite:///path/to/file.db. "
        "It is not shown here, since it may hold a password."
    )


def connect(address: Address, *, durable: bool, shared_file: bool) -> Connection:
    if isinstance(address, Path):
        return SqliteConnection(address, durable=durable, shared_file=shared_file)
    try:
        from treadle.store.backends.postgres import PostgresConnection
    except ImportError:
        raise TreadleError(
            "PostgreSQL needs the `postgres` extra. In Treadle's folder, run: pip install '.[postgres]'"
        ) from None
    return PostgresConnection(address)
