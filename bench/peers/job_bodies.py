"""What a separate job does, the same for every engine: nothing, or one GET where BENCH_API names a server.

The request is written straight to a connection that is kept, so that the figures compare engines and not HTTP clients.
"""

import asyncio
import mmap
import os
import socket
import threading
import time
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

API = urlsplit(os.environ.get("BENCH_API", ""))
REQUEST, END_OF_REPLY = b"GET /%d HTTP/1.1\r\nHost: localhost\r\n\r\n", b"\r\n\r\n{}"
_local, _idle = threading.local(), []


class Tally:
    """When each job's call began and ended, and how often it was made, in a file that driver and worker both map."""

    def __init__(self, path):
        with path.open("r+b") as file:
            cells = memoryview(mmap.mmap(file.fileno(), 0)).cast("d")
        self.began, self.ended, self.calls = cells[0::3], cells[1::3], cells[2::3]

    @classmethod
    def create(cls, path, jobs):
        path.write_bytes(bytes(3 * 8 * jobs))
        return cls(path)

    def called(self):
        return sum(map(bool, self.calls))


def call(i):
    began = time.monotonic()
    if API.port:
        _get(i)
    _note(i, began)


async def call_async(i):
    began = time.monotonic()
    if API.port:
        await _get_async(i)
    _note(i, began)


@cache
def _tally():
    return Tally(Path(os.environ["BENCH_TALLY"]))


def _note(i, began):
    tally = _tally()
    tally.began[i], tally.ended[i] = began, time.monotonic()
    tally.calls[i] += 1


def _get(i):
    if not hasattr(_local, "connection"):
        _local.connection = socket.create_connection((API.hostname, API.port))
    _local.connection.sendall(REQUEST % i)
    if not (reply := _local.connection.recv(4096)).endswith(END_OF_REPLY):
        raise ConnectionError(f"The server answered {reply!r}.")


async def _get_async(i):
    reader, writer = _idle.pop() if _idle else await asyncio.open_connection(API.hostname, API.port)
    writer.write(REQUEST % i)
    await reader.readuntil(END_OF_REPLY)
    _idle.append((reader, writer))
