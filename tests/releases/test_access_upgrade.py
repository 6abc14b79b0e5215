"""Tokens, Idempotency-Keys, unsent alerts and failed steps that 0.1.0 stored."""

import io
import json
import shutil
from pathlib import Path

from treadle.app import Engine
from treadle.app.backups import restore
from treadle.app.idempotency import IdempotencyKey
from treadle.store.backup import backup_file

RELEASE = Path(__file__).parent / "0.1.0"
KEY = IdempotencyKey.of("k", "shop", "note", None)  # 0.1.0 stored it under the token's name
PASSED, LOOKALIKE = ["#1", None, "continued", "No."], ["#2", "continued", [1, 1]]


def backup_with_more():
    """Returns the release's backup with a row of each kind added, and failed steps in two of its runs."""
    with (RELEASE / "backup").open("rb") as source:
        file = backup_file.BackupFile(source, "backup")
        pages = dict(file.pages())
    history, queue = (list(file.header.tables[name]) for name in ("treadle_history", "treadle_queue"))
    in_child_job = next(row for row in pages["treadle_history"] if row[history.index("job")] == 5)
    in_child_job[history.index("trace")] = json.dumps([PASSED, LOOKALIKE, PASSED])
    held = pages["treadle_queue"][0]
    held[queue.index("trace")] = json.dumps([PASSED, PASSED])  # only the first was committed
    pages["treadle_once"] += [["#idempotency key", digest, 2, 2] for digest in (KEY.alone, KEY.with_request)]
    pages["treadle_token"] = [["shop", "digest", 0, None]]
    pages["treadle_alert"] = [[2, 0, 1, "token", "Treadle: job-2 needs you", "Held."]]
    backup_file.write(out := io.BytesIO(), file.header, pages.items())
    out.seek(0)
    return out


def test_they_are_carried_over(tmp_path, environ):
    shutil.copy(RELEASE / "app.yaml", tmp_path)
    with Engine(tmp_path, environ=environ) as engine:
        restore(engine.database, backup_with_more(), "backup", replace=False)
        assert [engine.job(f"job-{number}").failed_steps for number in range(1, 6)] == [2, 1, 0, 0, 2]
        assert [run.failed_steps for run in engine.runs(failed_steps=True)] == [1, 2]
        [token] = engine.auth.tokens()
        with engine.database.read() as unit:
            assert IdempotencyKey.of("k", token.id, "note", None).earlier(unit.tx) == [2, 2, False]
            alert = unit.tx.alerts.due(None, 0)
            assert (alert.token, alert.body, alert.attempts) == ("token", "Held.", 1)
