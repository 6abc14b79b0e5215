"""A comparison as SVG: everyday work above the loops, with a row for each engine and a scale for each measure."""

from html import escape

from engines import ENGINES, TREADLE
from results import EVERYDAY, LATENCY, LOOPS, amount

MARGIN, NAMES, COLUMN, BAR, CRASH, ROW = 20, 130, 160, 96, 190, 24  # pixels
WIDTH = MARGIN + NAMES + len(LOOPS) * COLUMN + CRASH + MARGIN
INK, FAINT, RULE, OWN, PEER, FAULT = "#1f2328", "#59636e", "#d1d9e0", "#0b62c4", "#a9b2bc", "#b3261e"


def render(results):
    shapes, y = _panel(results, (*EVERYDAY, LATENCY), 32, with_crash=False)
    loops, y = _panel(results, LOOPS, y + 64, with_crash=True)
    shapes += loops
    if results.is_quick:
        y += 36
        shapes.append(_text(MARGIN, y, "--quick figures: too small to judge by", FAULT))
    height = y + 30
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" '
            'role="img" font-family="Helvetica, Arial, sans-serif">',
            "<title>Treadle beside other Python job engines</title>",
            f'<rect width="{WIDTH}" height="{height}" rx="6" fill="#fff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _panel(results, measures, y, *, with_crash):
    """Returns its shapes, and the height at which it ends."""
    lefts = {measure: MARGIN + NAMES + place * COLUMN for place, measure in enumerate(measures)}
    crash_left, shapes = MARGIN + NAMES + len(measures) * COLUMN, []
    for measure, x in lefts.items():
        shapes += _heading(x, y, measure.title, "per second" if measure.is_rate else "ms, less is better")
    if crashes := [run for engine in ENGINES for run in results.runs(engine, "crash") if with_crash]:
        shapes += _heading(crash_left, y, "crash test", f"{crashes[0]['n']} steps, 5 kills")
    y += 6
    for database in TREADLE:
        y += ROW
        shapes.append(f'<path d="M{MARGIN} {y}H{WIDTH - MARGIN}" stroke="{RULE}"/>')
        y += 20
        shapes.append(_text(MARGIN, y, f"On {database}", FAINT, size=12))
        for engine in ENGINES:
            if engine.database != database or not any(results.figure(engine, each) for each in measures):
                continue
            y += ROW
            is_own = engine is TREADLE[database]
            shapes.append(_text(MARGIN, y, engine.name, bold=is_own))
            for measure, x in lefts.items():
                shapes += _bar(x, y, results, engine, measure, is_own)
            if crashes and (faults := results.crash(engine)) is not None:
                shapes.append(_text(crash_left, y, faults or "each step once", FAULT if faults else INK, bold=is_own))
        y -= 8
    return shapes, y


def _heading(x, y, title, unit):
    return [_text(x, y, title[0].upper() + title[1:], size=14, bold=True), _text(x, y + 17, unit, FAINT, size=12)]


def _bar(x, y, results, engine, measure, is_own):
    if not (figure := results.figure(engine, measure)):
        return []
    figures = filter(None, (results.figure(each, measure) for each in ENGINES))
    length = max(1, BAR * figure.value / max(each.value for each in figures))
    return [
        f'<rect x="{x}" y="{y - 12}" width="{length:.1f}" height="15" fill="{OWN if is_own else PEER}"/>',
        _text(round(x + length + 5), y, amount(figure.value, measure), bold=is_own),
    ]


def _text(x, y, words, colour=INK, *, size=13, bold=False):
    weight = ' font-weight="bold"' if bold else ""
    return f'<text x="{x}" y="{y}" font-size="{size}" fill="{colour}"{weight}>{escape(words)}</text>'
