"""Amounts as the command line and the dashboard both put them."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def with_failed_steps(text: str, count: int) -> str:
    """Returns what is said of a job or a run, followed by its failed steps if it has any."""
    return f"{text}, with {counted(count, 'failed step')}" if count else text


def workload_text(units: float) -> str:
    return f"{units:,.0f}" if units >= 100 else f"{round(units, 2):g}"
