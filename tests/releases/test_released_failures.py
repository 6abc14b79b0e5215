"""Runs that 0.1.0 left failed recorded no cause, and are grouped by what it did store."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from support.error_bodies import REPLIES

from treadle.app import Engine
from treadle.app.view import View

RELEASE = Path(__file__).with_name("0.1.0")
UNIQUE = "Step 2 (create User): User's `{}` is unique, and 1798x{} already has `{}`. Give another value."
TRACEBACK = 'Traceback (most recent call last):\n  File "/srv/app.py", line {}, in greet\n'


def answered(kind, n):
    status, body = REPLIES[kind](n)
    return f"Step 3 (http POST): POST https://pay.example/{'abc'[n]} answered {status} No: {json.dumps(body)[:300]}…"


GROUPS = [
    [(f"Step 1 (fail): {name} has no email", "") for name in ("Ann", "bob", "Émile de la Cruz", "Dee")],
    [(UNIQUE.format("email", n, f"{name}@example.com"), "") for n, name in enumerate("abc")],
    [(UNIQUE.format("phone", n, n), "") for n in range(2)],
    *([(answered(kind, n), "") for n in range(3)] for kind in ("stripe declined", "stripe expired", "request id")),
    *([(answered(kind, n), "") for n in range(2)] for kind in ("code 402", "code 404")),
    *(
        [(f"Step 4 (python greet): ValueError: {name} is odd.", TRACEBACK.format(line)) for name in "AB"]
        for line in (7, 9)
    ),
]


def test_they_are_grouped_and_each_group_can_be_given_up(tmp_path):
    shutil.copy(RELEASE / "app.yaml", tmp_path)
    (tmp_path / ".treadle").mkdir()
    with closing(sqlite3.connect(shutil.copy(RELEASE / "treadle.db", tmp_path / ".treadle"))) as database, database:
        database.row_factory = sqlite3.Row
        row = dict(database.execute("SELECT * FROM treadle_queue WHERE state = 'failed'").fetchone())
        database.execute("UPDATE treadle_version SET source = replace(source, 'Not yet', '${who} has no email')")
        database.execute("DELETE FROM treadle_queue WHERE state = 'failed'")
        errors = [each for group in GROUPS for each in group]
        for number, (error, traceback) in enumerate(errors, 10_000):
            row |= {
                "id": number,
                "last": number,
                "error": error,
                "trace": json.dumps([["#1", None, "failed", traceback]]),
            }
            database.execute(f"INSERT INTO treadle_queue VALUES ({', '.join('?' * len(row))})", [*row.values()])
        database.execute("UPDATE treadle_job SET failed = ? WHERE id = ?", (len(errors), row["job"]))
    with Engine(tmp_path, environ={"OWNER": "owner@example.com"}) as engine:
        with engine.database.view(View) as view:
            causes = sorted(view.troubles(row["job"], 100).causes, key=lambda cause: cause.texts[0].run)
        assert [[each.text for each in cause.texts] for cause in causes] == [
            [text for text, _ in each] for each in GROUPS
        ]
        assert [engine.cancel([cause.group]).runs for cause in causes] == [len(group) for group in GROUPS]
