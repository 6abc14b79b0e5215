"""Runs a second, each creating one thing, beside the database's peers."""

import time

from report import Figure

SIZE = 20_000


def chain(setting):
    return _compare(setting, "chain", lambda app, size: app.schedule("chain", {"total": float(size)}))


def on_a_list(setting):
    def start(app, size):
        app.schedule("item", for_each=("number", tuple(map(float, range(size)))))

    return _compare(setting, "list", start)


def _compare(setting, workload, start):
    size, own, theirs = setting.size(SIZE), [], {peer.name: [] for peer in setting.database.peers}
    for _ in setting.rounds:
        own.append(_rate(setting, start, size))
        for peer in setting.database.peers:
            theirs[peer.name].append(peer.rate(workload, size))
    yield (treadle := Figure.median(f"Treadle, {size:,} runs", own, "/s"))
    for peer in setting.database.peers:
        yield (other := Figure.median(f"{peer.name}, {size:,} runs", theirs[peer.name], "/s"))
        yield Figure(f"Treadle against {peer.name}", treadle.value / other.value, "x", at_least=peer.targets[workload])


def _rate(setting, start, size):
    with setting.site() as site:
        began = time.monotonic()
        start(site.app, size)
        site.wait(site.rows, size)
        seconds = time.monotonic() - began
        site.verify(size)
    return size / seconds
