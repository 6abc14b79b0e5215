"""A function of each kind for separate jobs. Each stores its job's name or adds it to a file, and then returns it.

Every worker imports this as it starts, so it must stay light.
"""

import asyncio
import time
from pathlib import Path

from treadle import Run, Thing

CALL_SECONDS = 0.02  # so that faults find calls on their way


def declare(app, folder):
    """Adds the functions to an app, and returns them."""

    def note(name):
        with Path(folder, "calls").open("a") as file:
            file.write(f"{name}\n")

    @app.type
    class Mark(Thing):
        name: str

    @app.transaction
    def stored(run: Run, name: str) -> str:
        run.create(Mark, name=name)
        return name

    @app.call(safe_to_repeat=True)
    def safe_plain(name: str) -> str:
        note(name)
        time.sleep(CALL_SECONDS)
        return name

    @app.call(safe_to_repeat=True)
    async def safe_async(name: str) -> str:
        note(name)
        await asyncio.sleep(CALL_SECONDS)
        return name

    @app.call
    def unsafe_plain(name: str) -> str:
        note(name)
        time.sleep(CALL_SECONDS)
        return name

    @app.call
    async def unsafe_async(name: str) -> str:
        note(name)
        await asyncio.sleep(CALL_SECONDS)
        return name

    return [stored, safe_plain, safe_async, unsafe_plain, unsafe_async]
