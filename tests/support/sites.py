"""The ways in which a browser reaches a dashboard: directly, through an HTTPS proxy, or in another application."""

import http.client
import ssl
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme
import uvicorn
from starlette.applications import Starlette
from starlette.routing import Mount
from support.web import PATIENCE

from treadle.app import Engine
from treadle.web.dashboard import Dashboard
from treadle.web.server import address_of, configure, listen

PROXY_HOST = "ops.localhost"  # which a browser takes for the loopback address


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
    trustme.CA().issue_cert(PROXY_HOST).configure_cert(tls)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Forward) as proxy:
        proxy.upstream, proxy.block_on_close = url.removeprefix("http://"), False
        proxy.socket = tls.wrap_socket(proxy.socket, server_side=True, do_handshake_on_connect=False)
        threading.Thread(target=proxy.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"https://{PROXY_HOST}:{proxy.server_port}"
        finally:
            proxy.shutdown()


@contextmanager
def mounted(folder, environ, port=0):
    """Yields the address of a dashboard that another application has mounted under a path."""
    with ExitStack() as stack:
        dashboard = stack.enter_context(closing(Dashboard(stack.enter_context(Engine(folder, environ=environ)))))
        host = uvicorn.Server(configure(Starlette(routes=[Mount("/admin/work", dashboard)])))
        listener = stack.enter_context(listen("127.0.0.1", port))
        stack.enter_context(ThreadPoolExecutor(1)).submit(host.run, [listener.dup()])
        stack.callback(setattr, host, "should_exit", True)
        yield f"{address_of(listener)}/admin/work"
