"""Figures, their targets, and the machine that they were measured on."""

import os
import platform
import statistics
import tempfile
import time
from dataclasses import dataclass

import psutil


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str
    at_least: float | None = None
    at_most: float | None = None
    samples: tuple[float, ...] = ()

    @classmethod
    def median(cls, name, samples, unit, **target):
        return cls(name, statistics.median(samples), unit, samples=tuple(samples), **target)

    @property
    def is_missed(self):
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)

    @property
    def cells(self):
        fan_out = f" ({_number(min(self.samples))} to {_number(max(self.samples))})" if len(self.samples) > 1 else ""
        bounds = [("at least", self.at_least), ("at most", self.at_most)]
        target = ", ".join(f"{words} {bound:g}{self.unit}" for words, bound in bounds if bound is not None)
        return (
            self.name,
            _number(self.value) + self.unit + fan_out,
            target,
            target and ("MISS" if self.is_missed else "ok"),
        )


def show(figures):
    """Prints a Markdown table, each row as it is measured. Gives whether any target was missed."""
    _row("case", "figure", "measured", "target", "")
    _row(*["---"] * 5)
    missed = False
    for case, figure in figures:
        _row(case, *figure.cells)
        missed |= figure.is_missed
    return missed


def describe_machine(*servers):
    return (
        f"{platform.system()} on {platform.machine()}, {psutil.cpu_count()} cores, "
        f"{psutil.virtual_memory().total / 1e9:.0f} GB, load {os.getloadavg()[0]:.1f}; "
        f"Python {platform.python_version()}; {', '.join(server.version for server in servers)}\n"
        f"Appending 4 KiB and fsync: {_fsync_seconds() * 1000:.3f} ms, in {tempfile.gettempdir()} (TMPDIR changes that)"
    )


def _fsync_seconds():
    samples = []
    with tempfile.TemporaryFile(buffering=0) as file:
        for _ in range(200):
            began = time.perf_counter()
            file.write(bytes(4096))
            os.fsync(file.fileno())
            samples.append(time.perf_counter() - began)
    return statistics.median(samples)


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.2f}"


def _row(case, name, measured, target, verdict):
    print(f"| {case:<7} | {name:<48} | {measured:<30} | {target:<14} | {verdict:<4} |", flush=True)
