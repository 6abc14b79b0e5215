"""The overview, and workload by workflow and by day."""

from collections import Counter, defaultdict
from datetime import datetime, tzinfo

from starlette.responses import Response

from treadle.app.dashboard import DashboardView
from treadle.app.model import ACTIVE, DAY, MINUTE, PAUSED
from treadle.values.dates import from_millis, to_millis
from treadle.values.words import workload_text
from treadle.web.dashboard.charts import Chart, chart
from treadle.web.dashboard.context import RequestContext
from treadle.web.dashboard.pages.jobs import CAUSES_IN_BRIEF
from treadle.web.dashboard.rendering import number

MOST_TROUBLED, MOST_ACTIVE, MOST_PAUSED, MOST_ENDED = 10, 8, 8, 5
MINUTES = 60
PERIODS = (7, 30, 90)  # days
COLOURS = 5  # workflows beyond these share one

Amounts = defaultdict[int, defaultdict[tuple[str, str], float]]


def show(context: RequestContext) -> Response:
    with context.reading() as view:
        troubled = view.jobs(MOST_TROUBLED, kind="troubled")
        paused = view.jobs(MOST_PAUSED, kind=PAUSED)
        unfinished = view.jobs(MOST_ACTIVE, kind="unfinished")
        numbers = {
            *troubled.items,
            *paused.items,
            *unfinished.items,
            *view.busy_jobs(MOST_ACTIVE),
            *view.jobs(10).items,
        }
        lines = {number: context.rates.line(view, number) for number in sorted(numbers, reverse=True)}
        going = [line for line in lines.values() if line.job.state == ACTIVE]
        going.sort(key=lambda line: not line.rate)
        throughput, workload = _last_hour(view, context.zone)
        return context.render(
            "overview.html",
            troubled=[(lines[number], view.troubles(number, CAUSES_IN_BRIEF)) for number in troubled.items],
            refused=view.refused_ticks(MOST_TROUBLED),
            more_troubled=troubled.next,
            paused=[lines[number] for number in paused.items],
            more_paused=paused.next,
            going=going[:MOST_ACTIVE],
            ended=[line for line in lines.values() if line.job.ended and not line.troubles][:MOST_ENDED],
            status=view.status(),
            throughput=throughput,
            workload=workload,
        )


def workload(context: RequestContext) -> Response:
    days = next((days for days in PERIODS if str(days) == context.option("days")), 30)
    with context.reading() as view:
        starts = _starts(view.now, DAY, days)
        tallies = view.tallies(starts)
    by_workflow: defaultdict[str, Counter[str]] = defaultdict(Counter)
    by_day: defaultdict[int, Counter[str]] = defaultdict(Counter)
    for tally in tallies:
        for sums in by_workflow[tally.workflow], by_day[tally.start]:
            sums.update({"done": tally.done, "failed": tally.failed, "workload": tally.workload})
    ranked = sorted(by_workflow, key=lambda name: -by_workflow[name]["workload"])
    colours = {name: f"c{min(place, COLOURS)}" for place, name in enumerate(ranked)}
    amounts: Amounts = defaultdict(lambda: defaultdict(float))
    for tally in tallies:
        name = tally.workflow if tally.workflow in ranked[:COLOURS] else "others"
        amounts[tally.start][colours[tally.workflow], name] += tally.workload
    return context.render(
        "workload.html",
        days=days,
        periods=PERIODS,
        chart=chart(starts, amounts, _day, workload_text),
        workflows=[(name, colours[name], by_workflow[name]) for name in ranked],
        by_day=[(f"{from_millis(start):%a, %Y-%m-%d}", by_day[start]) for start in sorted(by_day, reverse=True)],
    )


def _last_hour(view: DashboardView, zone: tzinfo) -> tuple[Chart, Chart]:
    """Returns the charts of throughput and of workload."""
    starts = _starts(view.now, MINUTE, MINUTES)
    runs: Amounts = defaultdict(lambda: defaultdict(float))
    spent: Amounts = defaultdict(lambda: defaultdict(float))
    for tally in view.tallies(starts):
        runs[tally.start]["done", "done"] += tally.done
        runs[tally.start]["failed", "failed"] += tally.failed
        spent[tally.start]["c0", "units"] += tally.workload

    def label(start: int) -> str:
        return f"{from_millis(start).astimezone(zone):%H:%M}"

    return chart(starts, runs, label, number), chart(starts, spent, label, workload_text)


def _starts(now: datetime, span: int, count: int) -> range:
    latest = to_millis(now) // span * span
    return range(latest - (count - 1) * span, latest + 1, span)


def _day(start: int) -> str:
    date = from_millis(start)
    return f"{date:%b} {date.day}"
