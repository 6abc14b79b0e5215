"""Ways to stop work that takes too long, for the editor's previews and trials. Each calls a `check`, which raises."""

from __future__ import annotations

import dis
import sys
import sysconfig
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from types import CodeType, FrameType
from typing import Any

from treadle.values.types import Value

_JUMP_TO_ITSELF = bytes([dis.opmap["JUMP_BACKWARD"], 1])  # `while True: pass`, where Python 3.11 begins no line
_LONGEST_TURN = 0.0002  # seconds


def sharing_the_gil(check: Callable[[], None]) -> Callable[[], None]:
    """Returns a check that also lets other threads run. A busy thread otherwise costs them 5 ms after each query."""
    next_pause = time.monotonic() + _LONGEST_TURN

    def check_and_pause() -> None:
        nonlocal next_pause
        check()
        if time.monotonic() >= next_pause:
            time.sleep(0)
            next_pause = time.monotonic() + _LONGEST_TURN

    return check_and_pause


class TimedValues(dict[str, Value]):
    """An expression's values. An operator sets `this` for each item, so that is when to check the time."""

    def __init__(self, values: Mapping[str, Value], check: Callable[[], None]) -> None:
        super().__init__(values)
        self._check = check

    def __setitem__(self, key: str, value: Value) -> None:
        self._check()
        super().__setitem__(key, value)

    def copy(self) -> TimedValues:
        return TimedValues(self, self._check)


@contextmanager
def timed_loops(check: Callable[[], None]) -> Iterator[None]:
    """Checks wherever the app's own Python loops or recurses in this thread, and at the end, since that may catch it.

    Any other line, or a library, may be about to release a lock that the rest of the process needs.
    """
    folders = *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")), Path(__file__).parents[2]
    libraries = ("<", *(f"{folder}/" for folder in folders))
    running = Counter[CodeType]()

    def on_call(frame: FrameType, event: str, argument: Any) -> Any:
        code, last = frame.f_code, frame.f_lasti
        if code.co_filename.startswith(libraries):
            return None
        if running[code]:
            check()
        running[code] += 1
        frame.f_trace_opcodes = _JUMP_TO_ITSELF in code.co_code

        def on_event(frame: FrameType, event: str, argument: Any) -> Any:
            nonlocal last
            if event == "return":
                running[code] -= 1
            elif event == "line":
                if frame.f_lasti <= last:
                    check()
                last = frame.f_lasti
            elif event == "opcode" and code.co_code.startswith(_JUMP_TO_ITSELF, frame.f_lasti):
                check()
            return on_event

        return on_event

    outer = sys.gettrace()
    sys.settrace(on_call)
    try:
        yield
    finally:
        sys.settrace(outer)
        check()
