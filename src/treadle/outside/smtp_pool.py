"""The few connections to the mail server that all of a worker's emails share."""

import ssl
import time
from collections.abc import Callable
from smtplib import SMTP
from threading import Lock, Semaphore, Timer

from treadle.outside import smtp
from treadle.outside.message import Message
from treadle.outside.model import Ending, Failure

IDLE = 5.0  # seconds for which an unused connection is kept. It counts toward the server's limit for all workers
LONGEST_WAIT = 60.0  # seconds for a connection, after which the run goes back in line
QUOTA_PAUSE = 60.0  # seconds for which a reply about the quota also stands for other emails


class SmtpPool:
    def __init__(self, server: smtp.Server, tls: Callable[[], ssl.SSLContext]) -> None:
        self._server, self._tls = server, tls
        self._turns, self._lock = Semaphore(server.connections), Lock()
        self._idle: dict[SMTP, Timer] = {}  # each with the timer that closes it
        self._over_quota: tuple[Failure, float] | None = None  # and until when

    def send(self, message: Message) -> None:
        """Waits for a connection, and sends one email on it. Raises Failure."""
        if not self._turns.acquire(timeout=LONGEST_WAIT):
            raise Failure(Ending.NOT_SENT, "All connections to the mail server were busy.")
        try:
            self._refuse_over_quota()
            self._send(message)
        finally:
            self._turns.release()

    def close(self) -> None:
        for connection in list(self._idle):
            self._close_idle(connection)

    def _refuse_over_quota(self) -> None:
        if (over := self._over_quota) and time.monotonic() < over[1]:
            raise Failure(Ending.OVER_QUOTA, over[0].reason, over[0].cause, retry_after=over[0].retry_after)

    def _send(self, message: Message) -> None:
        try:
            smtp.send(message, self._server, self._tls, self._take(), self._keep)
        except Failure as failure:
            if failure.ending is Ending.OVER_QUOTA:
                self._over_quota = failure, time.monotonic() + QUOTA_PAUSE
            raise

    def _take(self) -> SMTP | None:
        with self._lock:
            if not self._idle:
                return None
            connection, timer = self._idle.popitem()
        timer.cancel()
        return connection

    def _keep(self, connection: SMTP) -> None:
        timer = Timer(IDLE, self._close_idle, [connection])
        timer.daemon = True
        with self._lock:
            self._idle[connection] = timer
            timer.start()

    def _close_idle(self, connection: SMTP) -> None:
        with self._lock:  # held until it is closed, so that no other is opened in its place before that
            if timer := self._idle.pop(connection, None):
                timer.cancel()
                smtp.leave(connection)
