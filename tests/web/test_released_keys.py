"""Requests that 0.1.0 answered under an Idempotency-Key get the same answers after an upgrade.

The backup was taken by that release, after it had served these requests for the limited token `shop`.
"""

from pathlib import Path

from treadle.app import Engine
from treadle.app.backups import restore

BACKUP = Path(__file__).parents[1] / "releases" / "0.1.0-api" / "backup"
APP = """
workflows:
  book:
    expose: token
    parameters: {row: text}
    steps:
      - return: {row: "${row}"}
"""
CALL = {"row": "A"}
START = {"workflow": "book", "for_each": {"row": ["B", "C"]}, "at": "2100-01-01T00:00:00Z", "interval": "2s"}


def test_a_resend_gets_the_first_answer(serve, tmp_path, environ):
    (tmp_path / "app.yaml").write_text(APP)
    with Engine(tmp_path, environ=environ) as engine, BACKUP.open("rb") as backup:
        restore(engine.database, backup, "backup")
    shop = serve(APP).client("shop")
    called = shop.post("wf/book", json=CALL, headers={"Idempotency-Key": "call"})
    assert called.json() == {"status": "success", "response": CALL}
    started = shop.post("jobs", json=START, headers={"Idempotency-Key": "start"})
    assert (started.status_code, started.json()["job"]) == (200, "job-2")
