"""Runs a second, each creating one thing, beside the database's fastest peer. It is a part of compare.py's run."""

from engines import FASTEST, TREADLE, take_turns
from report import Figure


def chain(setting):
    return _compare(setting, "chain")


def on_a_list(setting):
    return _compare(setting, "list")


def _compare(setting, workload):
    database = setting.database.name
    pair = TREADLE[database], FASTEST[database]
    results = take_turns(pair, workload, setting.database.variables, setting.quick)
    own, peer = (
        Figure.median(f"{engine.name}, {runs[0]['n']:,} runs", [run["per_second"] for run in runs], "/s")
        for engine, runs in zip(pair, results.values(), strict=True)
    )
    yield from (own, peer)
    yield Figure(f"Treadle against {pair[1].name}", own.value / peer.value, "x")
