"""Counts, spans and rates as text, for the command line and the dashboard."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_failed_steps(text: str, count: int, cancelled: int = 0) -> str:
    """Returns what is said of a job or a run, followed by its cancelled runs and failed steps if it has any."""
    flaws = [counted(number, noun) for number, noun in ((cancelled, "cancelled run"), (count, "failed step")) if number]
    return f"{text}, with {' and '.join(flaws)}" if flaws else text


def span_text(seconds: float, gap: str = "") -> str:
    """Returns a length of time in its two largest units, as 1h5m. `gap` goes between those, and before `ms`."""
    if (millis := seconds * 1000) < 999:
        return f"{millis:.{2 if millis < 1 else 0}f}{gap}ms"
    rest = round(seconds)
    parts: list[str] = []
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60), ("s", 1)):
        count, rest = divmod(rest, size)
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return gap.join(filter(None, parts[:2]))


def rate_text(per_second: float) -> str:
    """Returns a rate for each second, minute or hour: the first in which it is at least 1."""
    for unit, seconds in (("s", 1), ("min", 60)):
        if (count := per_second * seconds) >= 1:
            return f"{count:,.{0 if count >= 10 else 1}f}/{unit}"
    return f"{per_second * 3600:.1f}/h"


def workload_text(units: float) -> str:
    return f"{units:,.0f}" if units >= 100 else f"{round(units, 2):g}"
