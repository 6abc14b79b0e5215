"""What a comparison found, as the table and the chart read it. Any workload or engine may be absent."""

from dataclasses import dataclass
from typing import NamedTuple

from engines import ENGINES, FASTEST, TREADLE
from report import Figure


class Measure(NamedTuple):
    title: str
    workload: str
    key: str
    unit: str

    @property
    def is_rate(self):
        return self.unit == "/s"


STARTS = Measure("starting jobs", "jobs", "started_per_second", "/s")
CALLS = Measure("empty jobs", "jobs", "per_second", "/s")
HTTP = Measure("HTTP jobs", "http", "per_second", "/s")
CHAIN = Measure("chain", "chain", "per_second", "/s")
LIST = Measure("on a list", "list", "per_second", "/s")
CHANGE = Measure("changing things", "change", "per_second", "/s")
LATENCY = Measure("idle latency", "latency", "median_ms", " ms")
IDLE_CPU = Measure("idle CPU", "latency", "idle_cpu_percent", "%")
PAUSE = Measure("longest pause in the crash test", "crash", "longest_pause_seconds", " s")
EVERYDAY, LOOPS = (STARTS, CALLS, HTTP), (CHAIN, LIST, CHANGE)
FAULTS = ("missing", "duplicates")


@dataclass(frozen=True)
class Results:
    parts: dict  # by workload

    @property
    def is_quick(self):
        return any(part["quick"] for part in self.parts.values())

    def runs(self, engine, workload):
        return self.parts.get(workload, {}).get("runs", {}).get(engine.label, [])

    def figure(self, engine, measure):
        samples = [run[measure.key] for run in self.runs(engine, measure.workload)]
        return Figure.median(engine.label, samples, measure.unit) if samples else None

    def crash(self, engine):
        """What went wrong in the crash test: "" if nothing did, and None if it was not run."""
        if not (runs := self.runs(engine, "crash")):
            return None
        words = {"missing": "not done", "duplicates": "repeated"}
        return ", ".join(f"{runs[0][fault]:,} {words[fault]}" for fault in FAULTS if runs[0][fault])

    def speedup(self, database, measure):
        """Returns Treadle's rate divided by the fastest peer's, or None without both."""
        own, peer = self.figure(TREADLE[database], measure), self.figure(FASTEST[database], measure)
        return own and peer and own.value / peer.value

    def peers_ahead(self):
        """Yields a measure, a peer's figure and Treadle's on the same database, wherever the peer's is better."""
        for measure in (*EVERYDAY, *LOOPS, LATENCY, IDLE_CPU, PAUSE):
            for engine in ENGINES:
                own, peer = self.figure(TREADLE[engine.database], measure), self.figure(engine, measure)
                if not (own and peer) or (measure is PAUSE and self.crash(engine)):
                    continue  # a chain that has died does not pause
                if peer.value > own.value if measure.is_rate else peer.value < own.value:
                    yield measure, peer, own


def amount(value, measure):
    return f"{value:,.0f}" if measure.is_rate else f"{value:.1f}"
