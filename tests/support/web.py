"""A web server on the loopback address that records its requests and answers as a test says."""

import json
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

PATIENCE = 30  # seconds after which a wait is a failure
HANG_UP = object()  # as an answer: close the connection without a word


class ScriptedServer:
    """Records what arrives, and answers as a test says: set `answer` to a function of what arrived, or call `script`.

    After `block()`, what arrives is recorded but gets no answer until `release()`.
    """

    def __init__(self, usual_answer):
        self.received = []
        self.script(usual_answer)
        self._arrived, self.answering = threading.Condition(), threading.Event()
        self.release()

    def script(self, *answers):
        """Answers with these in turn, and with the last from then on."""
        waiting = list(answers)
        self.answer = lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]

    def block(self):
        self.answering.clear()

    def release(self):
        self.answering.set()

    def record(self, arrival):
        with self._arrived:
            self.received.append(arrival)
            self._arrived.notify_all()

    def wait_for(self, count):
        with self._arrived:
            assert self._arrived.wait_for(lambda: len(self.received) >= count, PATIENCE), len(self.received)


@dataclass(frozen=True)
class Received:
    method: str
    path: str  # with its query, as it was sent
    headers: Message
    body: bytes
    connection: int  # the client's port
    at: float

    @property
    def json(self):
        return json.loads(self.body)

    @property
    def query(self):
        return parse_qs(urlsplit(self.path).query, keep_blank_values=True)


class WebServer(ScriptedServer, ThreadingHTTPServer):
    """`requests` holds every request that arrived. An answer is one of:

    - `(status, body)` or `(status, body, headers)`, where a body that is not bytes is sent as JSON;
    - `HANG_UP`;
    - an iterator of bytes, which are written as they are before the connection is closed.
    """

    request_queue_size = 256

    def __init__(self, tls=None):
        ScriptedServer.__init__(self, (200, {}))
        ThreadingHTTPServer.__init__(self, ("127.0.0.1", 0), _Handler)
        self.port, self._tls = self.server_address[1], tls
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.port}"
        self.requests, self._sockets = self.received, set()

    def drop_connections(self):
        for connection in list(self._sockets):
            with suppress(OSError):
                socket.socket.shutdown(connection, socket.SHUT_RDWR)

    def receive(self, request):
        self.record(request)
        self.answering.wait()
        return self.answer(request)

    def finish_request(self, request, client_address):
        with suppress(OSError), self._tls.wrap_socket(request, server_side=True) if self._tls else request as opened:
            self._sockets.add(opened)
            try:
                super().finish_request(opened, client_address)
            finally:
                self._sockets.discard(opened)

    def server_bind(self):
        self.socket.bind(self.server_address)  # the standard one also asks the DNS for our name
        self.server_address = self.socket.getsockname()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.drop_connections()
        self.release()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Received(self.command, self.path, self.headers, body, self.client_address[1], time.monotonic())
        answer = self.server.receive(request)
        if answer is HANG_UP or isinstance(answer, Iterator):
            self.close_connection = True
            for piece in () if answer is HANG_UP else answer:
                self.wfile.write(piece)
            return
        status, reply, *extra = answer
        data = reply if isinstance(reply, bytes) else json.dumps(reply).encode()
        self.send_response_only(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(data), **dict(*extra)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = respond


@contextmanager
def closed_port():
    """A loopback port that refuses connections, held so that nothing else can take it."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


def certificate(path, *names):
    """A server's TLS context. The authority that a client must trust is written to `path`."""
    import trustme

    authority = trustme.CA()
    authority.cert_pem.write_to_path(str(path))
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert(*(names or ("127.0.0.1", "localhost"))).configure_cert(context)
    return context
