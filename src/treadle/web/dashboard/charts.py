"""Stacked bar charts, worked out in percent so that the template's SVG fits any width."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Bar:
    x: float
    title: str
    parts: list[tuple[str, float, float]]  # each one's colour, top and height


@dataclass(frozen=True, slots=True)
class Chart:
    bars: list[Bar]  # only those with something in them
    width: float  # of a bar
    ticks: tuple[str, str]  # at the top and half way
    labels: tuple[str, str, str]  # at the start, the middle and the end
    total: float


def chart(
    starts: Sequence[int],
    amounts: Mapping[int, Mapping[tuple[str, str], float]],
    label: Callable[[int], str],
    words: Callable[[float], str],
) -> Chart:
    """Returns a bar for each start. `amounts` has, for a bar's start, how much there is of each (colour, name)."""
    totals = {start: sum(amounts[start].values()) for start in starts if start in amounts}
    top, slot, bars = _round_up(max(totals.values(), default=0)), 100 / len(starts), []
    for place, start in enumerate(starts):
        if totals.get(start):
            parts, told, y = [], [label(start)], 100.0
            for (colour, name), amount in sorted(amounts[start].items()):
                if amount:
                    height = max(100 * amount / top, 1)  # one failure among thousands must still show
                    parts.append((colour, round(y := y - height, 2), round(height, 2)))
                    told.append(f"{name}: {words(amount)}")
            bars.append(Bar(round(slot * (place + 0.14), 2), "\n".join(told), parts))
    labels = label(starts[0]), label(starts[len(starts) // 2]), label(starts[-1])
    return Chart(bars, round(slot * 0.72, 2), (_short(top), _short(top / 2)), labels, sum(totals.values()))


def _round_up(amount: float) -> float:
    power = 10.0 ** math.floor(math.log10(max(amount, 2)))
    return next(step * power for step in (1, 2, 4, 6, 8, 10) if step * power >= max(amount, 2))


def _short(amount: float) -> str:
    size, mark = next(each for each in ((1e9, "B"), (1e6, "M"), (1e3, "k"), (1, "")) if amount >= each[0])
    return f"{amount / size:g}{mark}"
