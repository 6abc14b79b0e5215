"""A comparison as Markdown."""

from itertools import permutations

from engines import ENGINES, FASTEST, LIMITS, TREADLE
from results import CHAIN, EVERYDAY, IDLE_CPU, LATENCY, LIST, LOOPS, PAUSE, amount

HEADLINE = (*EVERYDAY, CHAIN, LIST)
NOTES = """\
- A figure with a range is the median of 3 measurements, in which Treadle, Huey and PgQueuer took turns. The others are
  single measurements. N is the number of jobs or runs, or of latency samples.
- docs/benchmarks.md explains each column, and the limits of the crash test."""


def render(results):
    sections = [
        _table(results, (*EVERYDAY, LATENCY, IDLE_CPU), with_crash=False),
        _table(results, LOOPS, with_crash=True),
        NOTES,
        _speedups(results),
        _peers_ahead(results),
        "For README.md:",
        _summary(results),
        _machine(results),
    ]
    if results.is_quick:
        sections.insert(0, "**There are --quick figures here: too small to judge by, and not as the notes say.**")
    return "\n\n".join(filter(None, sections))


def _table(results, measures, *, with_crash):
    titles = [f"{measure.title}, {'per s' if measure.is_rate else measure.unit.strip()}" for measure in measures]
    rows = [
        ["engine", "database", *titles, *["crash test"] * with_crash],
        ["---", "---", *["--:"] * len(measures), *["---"] * with_crash],
    ]
    for database in TREADLE:
        for engine in ENGINES + LIMITS:
            cells = [_cell(results, engine, measure) for measure in measures] + [_crash(results, engine)] * with_crash
            if engine.database == database and any(cells):
                rows.append([_name(engine), database, *cells])
    return _markdown(rows)


def _summary(results):
    """Returns Treadle beside each database's fastest peer, with the better figure of each pair in bold."""
    rows = [["", *(each.title for each in HEADLINE), "after five `kill -9`"], ["---", *["--:"] * len(HEADLINE), "---"]]
    for database, own in TREADLE.items():
        for engine, rival in permutations((own, FASTEST[database])):
            cells = [_marked(results.figure(engine, each), results.figure(rival, each), each) for each in HEADLINE]
            crash = {None: "", "": "each step once"}.get(faults := results.crash(engine), faults)
            rows.append([f"{_name(engine)} on {database}", *cells, crash])
    return _markdown(rows)


def _marked(figure, rival, measure):
    if not figure:
        return ""
    text = amount(figure.value, measure)
    return f"**{text}**" if rival and figure.value > rival.value else text


def _name(engine):
    return f"**{engine.name}**" if engine in TREADLE.values() else engine.name


def _cell(results, engine, measure):
    if not (figure := results.figure(engine, measure)):
        return ""
    details = []
    if len(figure.samples) > 1:
        details.append(f"{amount(min(figure.samples), measure)} to {amount(max(figure.samples), measure)}")
    if measure is not IDLE_CPU:
        details.append(f"N={results.runs(engine, measure.workload)[0]['n']:,}")
    return amount(figure.value, measure) + (f" ({'; '.join(details)})" if details else "")


def _crash(results, engine):
    if (faults := results.crash(engine)) is None:
        return ""
    (run,) = results.runs(engine, "crash")
    outcome = faults or f"each step once; longest pause {amount(run[PAUSE.key], PAUSE)} s"
    return f"{outcome} (kills that hit: {run['live_kills']})"


def _speedups(results):
    measures = (*EVERYDAY, *LOOPS)
    rows = [["Treadle's speed relative to", *(each.title for each in measures)], ["---", *["--:"] * len(measures)]]
    for database, peer in FASTEST.items():
        speedups = (results.speedup(database, each) for each in measures)
        rows.append([f"{peer.name}, on {database}", *(_times(each) if each else "" for each in speedups)])
    return _markdown(rows)


def _times(ratio):
    return f"{ratio:.{1 if ratio >= 2 else 2}f}\N{MULTIPLICATION SIGN}"


def _markdown(rows):
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _peers_ahead(results):
    lines = [
        f"- {measure.title}: {peer.name} has {amount(peer.value, measure)}{measure.unit}, "
        f"and Treadle {amount(own.value, measure)}{measure.unit}"
        for measure, peer, own in results.peers_ahead()
    ]
    if not lines:
        return "No peer is ahead of Treadle on the same database in these figures."
    return "\n".join(["Where other engines win, on the same database:\n", *lines])


def _machine(results):
    """For each workload, since the pieces may have been taken at different times."""
    versions = dict.fromkeys(part["versions"] for part in results.parts.values())
    machines = ["- {}: {}".format(name, part["machine"].replace("\n", ". ")) for name, part in results.parts.items()]
    return "\n".join([f"Measured with {'; '.join(versions)}, on:\n", *machines])
