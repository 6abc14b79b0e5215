"""A snapshot as a file: gzipped JSON Lines, with a header, a line for each page of rows, and an end marker."""

import gzip
import re
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import orjson

from treadle.errors import TreadleError
from treadle.store.backup.snapshot import Header, TableRows
from treadle.store.migrations import HEAD

FORMAT = 1

_START = re.compile(rb'\{"treadle backup":(\d{1,9}),')


def write(out: BinaryIO, header: Header, pages: Iterable[TableRows]) -> int:
    """Writes a snapshot, and returns the number of rows."""
    count = 0
    with gzip.GzipFile("", "wb", compresslevel=1, fileobj=out) as file:
        file.write(_line({"treadle backup": FORMAT, **asdict(header)}))
        for table, rows in pages:
            file.write(_line([table, rows]))
            count += len(rows)
        file.write(_line({"end": count}))
    return count


def is_backup(path: Path) -> bool:
    """Returns whether a file starts as a backup does."""
    with suppress(EOFError, gzip.BadGzipFile, zlib.error), gzip.open(path) as file:
        return bool(_START.match(file.read(32)))
    return False


class BackupFile:
    def __init__(self, source: BinaryIO, name: str) -> None:
        """Reads the file through once, so that one that is cut or damaged is refused before anything changes."""
        self._source, self._name = source, name
        start = None
        if source.read(2) == b"\x1f\x8b":
            with self._unpacked() as file:
                start = _START.match(file.read(32))
        if start is None:
            raise TreadleError(f"{name} is not a backup. Name a file just as `treadle backup` wrote it.")
        if int(start[1]) > FORMAT:
            raise self._too_new()
        with self._unpacked() as file:
            fields = orjson.loads(file.readline())
            del fields["treadle backup"]
            self.header = Header(**fields)
        self.rows = sum(len(rows) for _, rows in self.pages())
        if self.header.revision > HEAD:
            raise self._too_new()

    def pages(self) -> Iterator[TableRows]:
        count, entry = 0, None
        with self._unpacked() as file:
            file.readline()
            for line in file:  # to the very end, where gzip checks its sum
                if isinstance(entry := orjson.loads(line), list):
                    table, rows = entry
                    count += len(rows)
                    yield table, rows
        if entry != {"end": count}:
            raise self._damaged()

    @contextmanager
    def _unpacked(self) -> Iterator[gzip.GzipFile]:
        self._source.seek(0)
        try:
            with gzip.GzipFile(mode="rb", fileobj=self._source) as file:
                yield file
        except (EOFError, gzip.BadGzipFile, zlib.error, ValueError, TypeError):
            raise self._damaged() from None

    def _too_new(self) -> TreadleError:
        return TreadleError(f"{self._name} was made by a newer Treadle. Upgrade Treadle; nothing was changed.")

    def _damaged(self) -> TreadleError:
        return TreadleError(f"{self._name} is cut short or damaged. Use another copy; nothing was changed.")


def _line(entry: object) -> bytes:
    return orjson.dumps(entry, option=orjson.OPT_APPEND_NEWLINE)
