"""Figures, and the machine that they were measured on."""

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
    samples: tuple[float, ...] = ()

    @classmethod
    def median(cls, name, samples, unit):
        return cls(name, statistics.median(samples), unit, tuple(samples))

    def __str__(self):
        extent = f" ({_number(min(self.samples))} to {_number(max(self.samples))})" if len(self.samples) > 1 else ""
        return _number(self.value) + self.unit + extent


def show(figures):
    """Prints a Markdown table, each row as it is measured."""
    _row("case", "figure", "measured")
    _row(*["---"] * 3)
    for case, figure in figures:
        _row(case, figure.name, str(figure))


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


def _row(case, name, measured):
    print(f"| {case:<7} | {name:<48} | {measured:<30} |", flush=True)
