"""Sends one HTTP request, on httpx's own connections (httpcore) but without its client and pool.

The client cannot put a deadline on a whole call or connect to an address that was checked, it logs URLs and keeps
cookies, and its pool looks at every connection for every request.
"""

import gzip
import logging
import socket
import ssl
import zlib
from collections.abc import Callable
from contextlib import suppress
from io import BytesIO
from threading import Lock
from typing import Any

import httpcore

from treadle.outside import permits
from treadle.outside.model import Ending, Failure
from treadle.outside.reply import Reply
from treadle.outside.request import Request
from treadle.outside.sockets import connect, time_left
from treadle.outside.url import origin

MAX_IDLE, IDLE_SECONDS = 128, 30.0
CUT = (httpcore.NetworkError, httpcore.RemoteProtocolError)

logging.getLogger("httpcore.http11").setLevel(logging.INFO)  # below that, it logs the headers of replies


class _Stream(httpcore.NetworkStream):
    """A socket on which everything ends by one deadline, however slowly the bytes drip."""

    def __init__(self, opened: socket.socket) -> None:
        self._socket, self.deadline = opened, 0.0

    def read(self, max_bytes: int, timeout: float | None = None) -> bytes:
        try:
            self._socket.settimeout(time_left(self.deadline))
            return self._socket.recv(max_bytes)
        except TimeoutError:
            raise httpcore.ReadTimeout from None
        except OSError:
            raise httpcore.ReadError from None

    def write(self, buffer: bytes, timeout: float | None = None) -> None:
        rest = memoryview(buffer)
        try:
            while rest:
                self._socket.settimeout(time_left(self.deadline))
                rest = rest[self._socket.send(rest) :]
        except TimeoutError:
            raise httpcore.WriteTimeout from None
        except OSError:
            raise httpcore.WriteError from None

    def close(self) -> None:
        self._socket.close()

    def get_extra_info(self, info: str) -> Any:
        """Tells httpcore whether an idle connection is readable: closed, or holding bytes that are no reply."""
        if info != "is_readable":
            return None
        self._socket.settimeout(0)
        try:
            self._socket.recv(1)
        except (BlockingIOError, ssl.SSLWantReadError):
            return False
        except OSError:
            pass
        return True


class _Connection:
    def __init__(self, request: Request, deadline: float, tls: Callable[[], ssl.SSLContext]) -> None:
        self.key = _key(request)
        scheme, host, port = self._origin = origin(request.url)
        secure = tls if scheme == b"https" else None
        self._stream = _Stream(connect(host.decode(), port, deadline, public_only=request.public_only, tls=secure))
        self.http = httpcore.HTTP11Connection(httpcore.Origin(scheme, host, port), self._stream, IDLE_SECONDS)

    def ask(self, request: Request, deadline: float) -> httpcore.Response:
        try:
            self._stream.deadline = deadline + permits.wait_for(permits.current.get() if request.is_counted else None)
        except permits.Refused:
            self.http.close()
            raise
        scheme, host, port = self._origin
        url = httpcore.URL(scheme=scheme, host=host, port=port, target=request.url.raw_path)
        return self.http.handle_request(
            httpcore.Request(request.method, url, headers=_headers(request), content=request.body)
        )


class Connections:
    """Sends requests for all threads, and keeps their idle connections.

    A server may close an idle connection just as a request goes out, and nobody can tell whether it was read. So only
    calls that are safe to repeat use kept connections, and retry at once on a new one. Any other call gets its own.
    """

    def __init__(self, tls: Callable[[], ssl.SSLContext]) -> None:
        self._tls = tls
        self._idle: list[_Connection] = []  # the latest last
        self._lock = Lock()

    def send(self, request: Request, deadline: float) -> Reply:
        try:
            connection, response, is_repeat = self._ask(request, deadline)
            reply = _read(response, request, is_repeat)
        except httpcore.TimeoutException:
            raise Failure(Ending.IN_DOUBT, "was sent, but not answered within the step's `timeout`.") from None
        except CUT:
            raise Failure(Ending.IN_DOUBT, "was sent, but the connection broke before a whole reply came.") from None
        self._keep(connection)
        return reply

    def close(self) -> None:
        with self._lock:
            while self._idle:
                self._idle.pop().http.close()

    def _ask(self, request: Request, deadline: float) -> tuple[_Connection, httpcore.Response, bool]:
        """Returns the response with its connection, and whether the request went twice."""
        if kept := self._take(_key(request)) if request.safe_to_repeat else None:
            with suppress(*CUT):
                return kept, kept.ask(request, deadline), False
        try:
            connection = _Connection(request, deadline, self._tls)
            return connection, connection.ask(request, deadline), kept is not None
        except Failure as failure:
            raise Failure(Ending.IN_DOUBT, failure.reason) if kept else failure from None

    def _take(self, key: object) -> _Connection | None:
        with self._lock:
            found = next((connection for connection in reversed(self._idle) if connection.key == key), None)
            if found is None:
                return None
            self._idle.remove(found)
        if found.http.has_expired():
            found.http.close()
            return None
        return found

    def _keep(self, connection: _Connection) -> None:
        if connection.http.is_idle():
            with self._lock:
                self._idle.append(connection)
                if len(self._idle) > MAX_IDLE:
                    self._idle.pop(0).http.close()


def _key(request: Request) -> object:
    return origin(request.url), request.public_only  # a connection that was never checked is no good to the guard


def _headers(request: Request) -> list[tuple[bytes, bytes]]:
    headers = {"host": request.url.netloc.decode(), **request.headers, "accept-encoding": "gzip"}
    headers.pop("transfer-encoding", None)
    headers.pop("content-length", None)
    if request.body or request.method in ("POST", "PUT", "PATCH"):
        headers["content-length"] = str(len(request.body))
    if not request.safe_to_repeat:
        headers["connection"] = "close"
    return [(name.title().encode(), value.encode()) for name, value in headers.items()]


def _read(response: httpcore.Response, request: Request, is_repeat: bool) -> Reply:
    received = bytearray()
    try:
        for chunk in response.iter_stream():
            received += chunk
            if len(received) > request.max_reply:
                break
    finally:
        response.close()
    headers: dict[str, str] = {}
    for raw_name, raw_value in response.headers:
        name, value = raw_name.decode().lower(), raw_value.decode(errors="replace")
        headers[name] = f"{headers[name]}, {value}" if name in headers else value
    body = bytes(received)
    if headers.get("content-encoding", "").lower() == "gzip" and len(body) <= request.max_reply:
        try:
            body = gzip.GzipFile(fileobj=BytesIO(body)).read(request.max_reply + 1)
        except (OSError, EOFError, zlib.error):
            raise Failure(Ending.IN_DOUBT, f"answered {response.status}, but the reply came damaged.") from None
    return Reply(response.status, headers, body, is_repeat)
