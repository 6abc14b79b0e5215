"""The ways in which a browser reaches a dashboard: directly, through an HTTPS proxy, or in another application."""

import base64
import hashlib
import http.client
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme
import uvicorn
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_pem_private_key
from starlette.applications import Starlette
from starlette.routing import Mount
from support.web import PATIENCE

from treadle.app import Engine
from treadle.web.backend import Backend
from treadle.web.dashboard import Dashboard
from treadle.web.server import address_of, configure, create_site, listen

PROXY_HOST = "ops.localhost"  # which a browser takes for the loopback address
MOUNT = "/admin/work"

_CERTIFICATE = trustme.CA().issue_cert(PROXY_HOST)


def trust_the_proxy():
    """Returns the option that makes Chromium trust it. Were its errors merely ignored, no page would be cached."""
    key = load_pem_private_key(_CERTIFICATE.private_key_pem.bytes(), None).public_key()
    digest = hashlib.sha256(key.public_bytes(Encoding.DER, PublicFormat.SubjectPublicKeyInfo)).digest()
    return f"--ignore-certificate-errors-spki-list={base64.b64encode(digest).decode()}"


class _Forward(BaseHTTPRequestHandler):
    """Passes a request on with the headers that nginx and Caddy are set up to add."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with suppress(OSError):  # a browser hangs up when it likes
            super().handle()

    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {**self.headers, "X-Forwarded-Proto": "https", "X-Forwarded-For": self.client_address[0]}
        try:
            with closing(http.client.HTTPConnection(self.server.upstream, timeout=PATIENCE)) as upstream:
                upstream.request(self.command, self.path, body or None, headers)
                reply = upstream.getresponse()
                status, headers, body = reply.status, reply.getheaders(), reply.read()
        except OSError:
            status, headers, body = 502, [("Content-Type", "text/html")], b"<h1>502 Bad Gateway</h1>"
        self.send_response_only(status)
        for name, value in headers:
            if name.lower() not in ("content-length", "transfer-encoding", "connection"):
                self.send_header(name, value)
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    do_POST = do_GET


@contextmanager
def proxied(url):
    """Yields the address of a reverse proxy that takes HTTPS, and speaks HTTP to `url`."""
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    _CERTIFICATE.configure_cert(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forward) as proxy:
        proxy.upstream, proxy.block_on_close = url.removeprefix("http://"), False
        proxy.socket = tls.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"https://{PROXY_HOST}:{proxy.server_port}"
        finally:
            proxy.shutdown()


class Site(ExitStack):
    """A dashboard in one of the three settings, at `url`."""

    def __init__(self, setting, folder, environ):
        super().__init__()
        app = self.enter_context(Engine(folder, environ=environ))
        if setting == "mounted":
            dashboard = self.enter_context(closing(Dashboard(app)))
            self._application = Starlette(routes=[Mount(MOUNT, dashboard)])
        else:
            self._application = create_site(self.enter_context(closing(Backend(app))))
        self._serving, self._port = self.enter_context(ExitStack()), 0
        self.url = self._start() + (MOUNT if setting == "mounted" else "")
        if setting == "proxied":
            self.url = self.enter_context(proxied(self.url))

    @contextmanager
    def down(self):
        """Stops the server, and starts it again on the same port. A proxy stays up."""
        self._serving.close()
        yield
        self._start()

    def _start(self):
        server, listener = uvicorn.Server(configure(self._application)), listen("127.0.0.1", self._port)
        self._port = self._serving.enter_context(listener).getsockname()[1]
        self._serving.enter_context(ThreadPoolExecutor(1)).submit(server.run, [listener.dup()])
        self._serving.callback(setattr, server, "should_exit", True)
        return address_of(listener)
