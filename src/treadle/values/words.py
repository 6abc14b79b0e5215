"""Amounts as the command line and the dashboard both put them."""


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def workload_text(units: float) -> str:
    return f"{units:,.0f}" if units >= 100 else f"{round(units, 2):g}"
