"""What a simulation came to."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime, tzinfo

from treadle.app.simulation import Changes, SimulatedRun, SimulationReport
from treadle.cli.views.causes import MOST_CAUSES, cause_lines
from treadle.cli.views.text import clipped, columns, counts_text, date_text, value_text
from treadle.values.types import BUILT_IN_FIELDS
from treadle.values.words import counted, with_failed_steps, workload_text

MOST_SHOWN = 10
WIDEST_VALUE, WIDEST_BODY = 40, 200


def simulation_lines(report: SimulationReport, start: datetime, until: datetime, zone: tzinfo) -> Iterator[str]:
    yield f"From {date_text(start, zone)} to {date_text(until, zone)}. Nothing was sent or changed."
    later = f", and {report.later:,} more due after the end" if report.later else ""
    yield f"\nRuns: {len(report.runs):,}{later}"
    yield from columns((_run_row(group, zone) for group in report.groups()), "  ")
    if report.causes:
        yield "\nErrors"
        others = sum(cause.count for cause in report.causes[MOST_CAUSES:])
        yield from (f"  {line}" for line in cause_lines(report.causes[:MOST_CAUSES], others))
    if replies := [(run.workflow, run.reply) for run in report.runs if run.reply]:
        yield f"\nReplies to requests: {len(replies):,}"
        yield from _first_few([(name, str(it["status"]), clipped(it["body"], WIDEST_BODY)) for name, it in replies])
    for name, changes in report.things.items():
        yield from _change_lines(name, changes, zone)
    if report.emails:
        yield f"\nEmails: {len(report.emails):,}"
        yield from _first_few([(", ".join(email["to"]), email["subject"] or "") for email in report.emails])
    if report.unanswered:
        yield f"\nCalls with no reply: {len(report.unanswered):,}. Give them one with --replies FILE."
        calls = Counter((call["method"], call["url"]) for call in report.unanswered)
        yield from _first_few([(*call, counted(count, "time")) for call, count in calls.most_common()])
    yield f"\nWorkload: {workload_text(report.workload)}"


def _run_row(runs: Sequence[SimulatedRun], zone: tzinfo) -> tuple[str, ...]:
    ends = dict.fromkeys(date_text(run.at, zone) for run in (runs[0], runs[-1]))
    outcome = with_failed_steps(f"{len(runs):,} {runs[0].state}", sum(run.failed_steps for run in runs))
    return runs[0].workflow, outcome, " to ".join(ends)


def _change_lines(name: str, changes: Changes, zone: tzinfo) -> Iterator[str]:
    counts = {"created": changes.created, "changed": changes.changed, "deleted": changes.deleted}
    yield f"\n{name}: {counts_text(counts)}"
    rows = []
    for example in changes.examples:
        is_new, fields = example["was"] == "created", []
        for field, values in example["fields"].items():
            if not (is_new and field in BUILT_IN_FIELDS):
                texts = (clipped(value_text(value, zone), WIDEST_VALUE) for value in values[is_new:])
                fields.append(f"{field}: {' → '.join(texts)}")
        rows.append((example["was"], example["thing"], ", ".join(fields)))
    yield from _first_few(rows, sum(counts.values()))


def _first_few(rows: Sequence[Sequence[str]], total: int | None = None) -> Iterator[str]:
    shown = rows[:MOST_SHOWN]
    yield from columns(shown, "  ")
    if more := (total or len(rows)) - len(shown):
        yield f"  and {more:,} more"
