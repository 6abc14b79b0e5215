"""Usage: python slow_server.py SECONDS

Answers every HTTP request on a loopback port after that long. It prints its address and, when its input ends, what it
saw as JSON.
"""

import asyncio
import json
import re
import statistics
import sys
import time
from contextlib import closing, suppress

REPLY = b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: 2\r\n\r\n{}"
LENGTH = re.compile(rb"content-length: *(\d+)", re.IGNORECASE)


async def serve(delay):
    paths, times, most_at_once = [], [], 0

    async def answer(reader, writer):
        nonlocal most_at_once
        with closing(writer), suppress(asyncio.IncompleteReadError, ConnectionError, asyncio.CancelledError):
            while head := await reader.readuntil(b"\r\n\r\n"):
                began = time.monotonic()
                paths.append(head.split()[1])
                most_at_once = max(most_at_once, len(paths) - len(times))
                if length := LENGTH.search(head):
                    await reader.readexactly(int(length[1]))
                await asyncio.sleep(delay)
                writer.write(REPLY)
                times.append(time.monotonic() - began)

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=1024)
    print(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", flush=True)
    await asyncio.to_thread(sys.stdin.read)
    server.close()
    seen = {"calls": len(paths), "distinct": len(set(paths)), "most_at_once": most_at_once}
    print(json.dumps(seen | {"mean_seconds": statistics.fmean(times or [0])}))


if __name__ == "__main__":
    asyncio.run(serve(float(sys.argv[1])))
