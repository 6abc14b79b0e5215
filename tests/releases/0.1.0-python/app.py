"""An app whose work 0.1.0 left waiting, in `treadle.db.gz` and `backup`. Running this file under 0.1.0 wrote them."""

import gzip
import tempfile
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path

from pydantic import BaseModel

from treadle import JOB_DONE, App, Fail, Given, Run, each

START = datetime(2027, 1, 4, 9, tzinfo=UTC)


class Reason(Enum):
    LATE = "Late"


class Line(BaseModel):
    name: str
    note: str | None = None


class Refund(BaseModel):
    cents: int
    reason: Reason = Reason.LATE
    lines: list[Line] = []
    marks: list[int] | None = None


@dataclass
class Point:
    x: int
    day: date


REFUND = Refund(cents=500, lines=[Line(name=""), Line(name="b", note="c")], marks=[1])
SCALARS = ("", None, 2**53, b"caf\xc3\xa9", START, timedelta(minutes=90), Decimal("1.10"), Point(1, date(2027, 1, 31)))


def declare(app, received, *, mended):
    @app.call
    def scalars(
        text: str, none: str | None, number: int, data: bytes, at: datetime, gap: timedelta, price: Decimal, to: Point
    ) -> None:
        received.append((text, none, number, data, at, gap, price, to))

    @app.transaction(once_per="what's cents")
    def refund(run: Run, what: Refund, tags: tuple[str, ...] = ("a", "b"), mark: str = "${x}") -> Refund:
        received.append((what, tags, mark))
        return what

    @app.transaction(max_loops=100)
    def walk(run: Run, names: list[str]) -> None:
        received.append(names[0])
        if names[1:]:
            run.schedule(walk.given(names[1:]), after="1m")

    @app.call
    def fetch() -> Given[Refund]:
        assert not mended, "its answer is stored"
        return store.given(REFUND)

    @app.transaction
    def store(run: Run, what: Refund) -> Refund:
        if not mended:
            raise Fail("Not yet.")
        return what

    @app.transaction
    def line(run: Run, line: Line) -> None:
        received.append(line)

    @app.transaction
    def report(run: Run, done: int, what: Refund) -> None:
        received.append((done, what))

    return [
        (scalars.given(*SCALARS), {"after": "1h"}),
        (refund.given(REFUND), {"after": "2h"}),
        (walk.given([f"n{number}" if number else "" for number in range(20)]), {"after": "3h"}),
        (line.given(each(REFUND.lines * 10)), {"after": "4h", "then": report.given(JOB_DONE, REFUND)}),
        (fetch.given(), {}),
    ]


if __name__ == "__main__":
    from treadle.app.backups import back_up
    from treadle.testing import Sandbox

    with tempfile.TemporaryDirectory() as folder, App(folder, environ={}) as app:
        starts, here, database = declare(app, [], mended=False), Path(__file__).parent, Path(folder, "treadle.db")
        with Sandbox(app, start=START, database_url=f"sqlite:///{database}") as box:
            for given, options in starts:
                app.schedule(given, **options)
            box.work()
            with (here / "backup").open("wb") as out:
                back_up(app.engine.database, out)
        assert not Path(f"{database}-wal").exists()
        (here / "treadle.db.gz").write_bytes(gzip.compress(database.read_bytes()))
