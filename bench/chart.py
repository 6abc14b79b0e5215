"""A comparison as SVG: a row for each engine, and a column of bars, on its own linear scale, for each measure."""

from html import escape

from engines import ENGINES, TREADLE
from results import CHAIN, CHANGE, LATENCY, LIST, amount

COLUMNS = (CHAIN, LIST, CHANGE, LATENCY)
MARGIN, NAMES, COLUMN, BAR, CRASH, ROW = 20, 130, 160, 96, 190, 24  # pixels
INK, FAINT, RULE, OWN, PEER, FAULT = "#1f2328", "#59636e", "#d1d9e0", "#0b62c4", "#a9b2bc", "#b3261e"


def render(results):
    measures = [measure for measure in COLUMNS if measure.workload in results.parts]
    lefts = {measure: MARGIN + NAMES + place * COLUMN for place, measure in enumerate(measures)}
    crash_left = MARGIN + NAMES + len(measures) * COLUMN
    width = crash_left + (CRASH if "crash" in results.parts else 0) + MARGIN

    shapes, y = [], 32
    for measure, x in lefts.items():
        shapes += _heading(x, y, measure.title, "runs a second" if measure.is_rate else "ms, less is better")
    if "crash" in results.parts:
        steps = results.runs(ENGINES[0], "crash")[0]["n"]
        shapes += _heading(crash_left, y, "crash test", f"{steps} steps, 5 kills")
    y += 6
    for database in TREADLE:
        y += ROW
        shapes.append(f'<path d="M{MARGIN} {y}H{width - MARGIN}" stroke="{RULE}"/>')
        y += 20
        shapes.append(_text(MARGIN, y, f"On {database}", FAINT, size=12))
        for engine in (engine for engine in ENGINES if engine.database == database):
            y += ROW
            is_own = engine is TREADLE[database]
            shapes.append(_text(MARGIN, y, engine.name, bold=is_own))
            for measure, x in lefts.items():
                shapes += _bar(x, y, results, engine, measure, is_own)
            if (faults := results.crash(engine)) is not None:
                shapes.append(_text(crash_left, y, faults or "each step once", FAULT if faults else INK, bold=is_own))
        y -= 8
    if results.is_quick:
        y += 36
        shapes.append(_text(MARGIN, y, "--quick figures: too small to judge by", FAULT))
    height = y + 30
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" '
            'role="img" font-family="Helvetica, Arial, sans-serif">',
            "<title>Treadle beside other Python job engines</title>",
            f'<rect width="{width}" height="{height}" rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _heading(x, y, title, unit):
    return [_text(x, y, title.capitalize(), size=14, bold=True), _text(x, y + 17, unit, FAINT, size=12)]


def _bar(x, y, results, engine, measure, is_own):
    value = results.figure(engine, measure).value
    length = max(1, BAR * value / max(results.figure(each, measure).value for each in ENGINES))
    return [
        f'<rect x="{x}" y="{y - 12}" width="{length:.1f}" height="15" fill="{OWN if is_own else PEER}"/>',
        _text(round(x + length + 5), y, amount(value, measure), bold=is_own),
    ]


def _text(x, y, words, colour=INK, *, size=13, bold=False):
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y}" font-size="{size}" fill="{colour}"{weight}>{escape(words)}</text>'
