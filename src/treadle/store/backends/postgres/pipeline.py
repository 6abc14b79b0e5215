"""Sends several statements in one round trip, in libpq's pipeline mode.

psycopg's own pipeline writes to the socket once for each statement, and takes several times as long as this.
"""

import selectors
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import PyFormat, Transformer
from psycopg.pq import ExecStatus, Format
from psycopg.pq.abc import PGresult

from treadle.store.backends.base import OnRows

MOST_STATEMENTS = 1000
MOST_BYTES = 4_000_000


class Statement(NamedTuple):
    sql: bytes
    values: "Sequence[Buffer | None]"  # in psycopg 3.2, `Buffer` is a string
    types: tuple[int, ...] | None
    formats: list[Format] | None
    then: OnRows | None


class Pipeline:
    """The statements that wait to be sent on one connection."""

    def __init__(self, raw: psycopg.Connection[Any]) -> None:
        self._pgconn, self._transformer = raw.pgconn, Transformer(raw)
        self.waiting: list[Statement] = []
        self._bytes = 0

    @property
    def is_full(self) -> bool:
        return len(self.waiting) >= MOST_STATEMENTS or self._bytes >= MOST_BYTES

    def add(self, sql: str, values: Sequence[Any], then: OnRows | None) -> None:
        transformer = self._transformer
        dumped = transformer.dump_sequence(values, [PyFormat.AUTO] * len(values))
        self.waiting.append(Statement(sql.encode(), dumped, transformer.types, transformer.formats, then))
        self._bytes += sum(map(len, filter(None, dumped)))

    def clear(self) -> None:
        self.waiting, self._bytes = [], 0

    def send(self) -> Iterator[tuple[Statement, PGresult]]:
        """Sends all that waits, and returns each statement with its result. Those after an error are not run."""
        statements, pgconn = self.waiting, self._pgconn
        self.clear()
        try:
            pgconn.enter_pipeline_mode()
            for sql, values, types, formats, _ in statements:
                pgconn.send_query_params(sql, values, types, formats)
            pgconn.pipeline_sync()
            results = self._receive()
            pgconn.exit_pipeline_mode()
        except BaseException:
            pgconn.finish()  # replies may be on their way, which the next statement would take for its own
            raise
        return zip(statements, results, strict=True)

    def rows(self, result: PGresult) -> list[tuple[Any, ...]]:
        self._transformer.set_pgresult(result)
        rows = self._transformer.load_rows(0, result.ntuples, tuple)
        self._transformer.set_pgresult(None)
        return rows

    def _receive(self) -> list[PGresult]:
        pgconn, results = self._pgconn, list[PGresult]()
        with selectors.PollSelector() as selector:
            selector.register(socket := pgconn.socket, selectors.EVENT_READ | selectors.EVENT_WRITE)
            while pgconn.flush():
                selector.select()
                pgconn.consume_input()
            selector.modify(socket, selectors.EVENT_READ)
            while True:
                while pgconn.is_busy():
                    selector.select()
                    pgconn.consume_input()
                if (result := pgconn.get_result()) is None:  # which ends each statement's results
                    if pgconn.status == psycopg.pq.ConnStatus.BAD:
                        raise psycopg.OperationalError("the server closed the connection")
                elif result.status == ExecStatus.PIPELINE_SYNC:
                    return results
                else:
                    results.append(result)
