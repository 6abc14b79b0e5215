"""A comparison as Markdown."""

from engines import ENGINES, FASTEST, LIMITS, TREADLE
from results import CHAIN, CHANGE, IDLE_CPU, LATENCY, LIST, PAUSE, amount

COLUMNS = (CHAIN, LIST, CHANGE, LATENCY, IDLE_CPU)
NOTES = """\
- A figure with a range is the median of 3 measurements, in which Treadle, Huey and PgQueuer took turns. The others are
  single measurements. N is the number of runs, or of latency samples.
- docs/benchmarks.md explains each column, and the limits of the crash test."""


def render(results):
    sections = [_table(results), NOTES, _speedups(results), _peers_ahead(results), _machine(results)]
    if results.is_quick:
        sections.insert(0, "**There are --quick figures here: too small to judge by, and not as the notes say.**")
    return "\n\n".join(filter(None, sections))


def _table(results):
    titles = [f"{measure.title}, {'runs/s' if measure.is_rate else measure.unit.strip()}" for measure in COLUMNS]
    rows = [["engine", "database", *titles, "crash test"], ["---", "---", *["--:"] * len(COLUMNS), "---"]]
    for database in TREADLE:
        for engine in ENGINES + LIMITS:
            cells = [*(_cell(results, engine, measure) for measure in COLUMNS), _crash(results, engine)]
            if engine.database == database and any(cells):
                rows.append([f"**{engine.name}**" if engine is TREADLE[database] else engine.name, database, *cells])
    return _markdown(rows)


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
    measures = [measure for measure in (CHAIN, LIST) if measure.workload in results.parts]
    rows = [["Treadle's speed relative to", *(each.title for each in measures)], ["---", *["--:"] * len(measures)]]
    for database, peer in FASTEST.items():
        speedups = (f"{results.speedup(database, each):.1f}\N{MULTIPLICATION SIGN}" for each in measures)
        rows.append([f"{peer.name}, on {database}", *speedups])
    return measures and _markdown(rows)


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
