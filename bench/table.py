"""A comparison as Markdown."""

from engines import ENGINES, LIMITS, TREADLE
from results import CHAIN, CHANGE, IDLE_CPU, LATENCY, LIST, PAUSE, amount

COLUMNS = (CHAIN, LIST, CHANGE, LATENCY, IDLE_CPU)
NOTES = """\
- A figure with a range is a median of 3, with Treadle, Huey and PgQueuer taking turns. **The others are single runs.**
  N is the number of runs, or of samples of latency. Every figure comes from a run that made each write once.
- In "changing things" each run adds 1 to a field of one of 100,000 things. Where N is less, the table is as large.
- Idle CPU is the worker's share of one core over 2 s, to the nearest 0.5%. It leaves out the database's server.
- The crash test is one chain of 500 steps of 2 ms, with five `kill -9` of the worker, each engine's default recovery
  and 45 s to finish. The tests overlap, which lengthens the pauses. PgQueuer recovers after 30 s, so what it has not
  done may only be late. Where the kills land is chance, so one clean test is no guarantee.
- Celery's queue is in Redis with `appendfsync always`. DBOS's rates are with plain steps, its fastest way; its latency
  and crash test are with transactions, which take effect once.
- "No engine" is the database alone, making a step's three writes with no claim, arguments or history."""


def render(results):
    sections = [_table(results), NOTES, _targets(results), _peers_ahead(results), _machine(results)]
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
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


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


def _targets(results):
    lines = [
        f"- {ratio.name}: **{ratio.value:.1f}x** (target {ratio.at_least}x: {'MISSED' if ratio.is_missed else 'met'})"
        for ratio in results.ratios()
    ]
    return lines and "\n".join(["Treadle against the fastest peer on each database:\n", *lines])


def _peers_ahead(results):
    lines = [
        f"- {measure.title}: {peer.name} has {amount(peer.value, measure)}{measure.unit}, "
        f"and Treadle {amount(own.value, measure)}{measure.unit}"
        for measure, peer, own in results.peers_ahead()
    ]
    if not lines:
        return "No peer is ahead of Treadle on the same database in these figures."
    return "\n".join(["Where a peer wins, on the same database:\n", *lines])


def _machine(results):
    """For each workload, since the pieces may have been taken at different times."""
    versions = dict.fromkeys(part["versions"] for part in results.parts.values())
    machines = ["- {}: {}".format(name, part["machine"].replace("\n", ". ")) for name, part in results.parts.items()]
    return "\n".join([f"Measured with {'; '.join(versions)}, on:\n", *machines])
