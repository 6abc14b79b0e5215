"""Calls of a workflow that creates a thing, each answered after its commit, against an endpoint that does nothing.

The client writes ready-made bytes and counts status lines, so that it is not what limits the empty endpoint.
"""

import asyncio
import json
import re
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import uvloop
from driver import PATIENCE, TREADLE
from report import Figure

SIZE, CONNECTIONS, WARM_UP = 50_000, 50, 1000
LENGTH = re.compile(rb"content-length: (\d+)")
APP = """
types:
  Row: {number: number, name: text}
workflows:
  item:
    expose: token
    parameters: {number: number}
    steps:
      - create: Row
        set:
          number: ${number}
          name: Row ${number}
"""


def measure(setting):
    size = setting.size(SIZE)
    empty, calls = zip(*((_empty(size), _treadle(setting, size)) for _ in setting.rounds), strict=True)
    yield Figure.median(f"an empty endpoint, {CONNECTIONS} connections", empty, "/s")
    yield Figure.median("a workflow call that creates a thing", calls, "/s")
    share = 100 * statistics.median(calls) / statistics.median(empty)
    yield Figure("the call against the empty endpoint", share, "%")


def _empty(size):
    with _server([sys.executable, Path(__file__).parents[1] / "empty_server.py"]) as url:
        return _rate(url, "0" * 56, size)


def _treadle(setting, size):
    with setting.place() as (folder, environ):
        (folder / "app.yaml").write_text(APP)
        place = {"cwd": folder, "env": environ}

        def command(*words):
            return json.loads(subprocess.check_output([TREADLE, *words, "--json"], **place))

        token = command("token", "create", "bench")["token"]
        with _server([TREADLE, "serve", "--port", "0", "--json"], stderr=subprocess.DEVNULL, **place) as url:
            rate = _rate(url, token, size)
        found = command("eval", "[search for Row:count, search for Row's number:unique elements:count]")
        if found != [WARM_UP + size] * 2:
            sys.exit(
                f"After kill -9 there are {found[0]:,} rows, {found[1]:,} distinct, for {WARM_UP + size:,} replies."
            )
        return rate


@contextmanager
def _server(command, **options):
    with subprocess.Popen(command, stdout=subprocess.PIPE, **options) as server:
        try:
            yield json.loads(server.stdout.readline())["url"]
        finally:
            server.kill()


def _rate(url, token, size):
    def requests(numbers):
        head = f"POST /api/1.1/wf/item HTTP/1.1\r\nHost: bench\r\nAuthorization: Bearer {token}\r\n"
        head += "Content-Type: application/json\r\nContent-Length: 19\r\n\r\n"
        return iter([f'{head}{{"number": {number:7}}}'.encode() for number in numbers])

    async def send(requests):
        loop, began = asyncio.get_running_loop(), time.monotonic()
        clients = [_Client(requests, loop.create_future()) for _ in range(CONNECTIONS)]
        for client in clients:
            await loop.create_connection(lambda client=client: client, "127.0.0.1", urlsplit(url).port)
        if any(problems := await asyncio.wait_for(asyncio.gather(*(client.ended for client in clients)), PATIENCE)):
            sys.exit(f"The server did not answer 200: {next(filter(None, problems))}")
        return time.monotonic() - began

    uvloop.run(send(requests(range(WARM_UP))))
    return size / uvloop.run(send(requests(range(WARM_UP, WARM_UP + size))))


class _Client(asyncio.Protocol):
    """Has one request open at a time. `ended` gets what went wrong, or None."""

    def __init__(self, requests, ended):
        self._requests, self.ended, self._received, self._problem = requests, ended, b"", "It hung up."

    def connection_made(self, transport):
        self._transport = transport
        self._send()

    def data_received(self, data):
        self._received += data
        head, _, body = self._received.partition(b"\r\n\r\n")
        if body and len(body) == int(LENGTH.search(head)[1]):
            if head.startswith(b"HTTP/1.1 200"):
                self._send()
            else:
                self._end(self._received)

    def connection_lost(self, error):
        self.ended.set_result(self._problem)

    def _send(self):
        self._received = b""
        if request := next(self._requests, None):
            self._transport.write(request)
        else:
            self._end(None)

    def _end(self, problem):
        self._problem = problem
        self._transport.close()
