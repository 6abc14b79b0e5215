"""The command line starts quickly."""

import subprocess
import sys
import time

from driver import TREADLE
from report import Figure

STARTS = 30


def measure(setting):
    commands = {"python -c pass": [sys.executable, "-c", "pass"], "treadle --help": [TREADLE, "--help"]}
    turns = [[_milliseconds(command) for command in commands.values()] for _ in range(setting.size(STARTS))]
    bare, own = (
        Figure.median(name, samples, " ms") for name, samples in zip(commands, zip(*turns, strict=True), strict=True)
    )
    yield from (bare, own, Figure("against a bare start of Python", own.value / bare.value, "x", at_most=5))


def _milliseconds(command):
    began = time.perf_counter()
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    return (time.perf_counter() - began) * 1000
