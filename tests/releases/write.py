"""Writes a release's database and its backup, with work in every state. Run it once, when the release is made.

python tests/releases/write.py tests/releases/VERSION
"""

import shutil
import sys
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from treadle.app import Engine, VirtualClock
from treadle.app.backups import back_up

START = datetime(2027, 1, 4, 9, tzinfo=UTC)
NAMES = tuple(f"task {number}" for number in range(1, 41))


def write(release):
    with tempfile.TemporaryDirectory() as folder:
        shutil.copy(release / "app.yaml", folder)
        clock = VirtualClock(START)
        with Engine(folder, environ={}, clock=clock) as engine:
            engine.schedule("fill", {"names": NAMES})
            engine.schedule("mail")
            engine.schedule("fussy")
            engine.schedule("note", {"text": "next week"}, at=START + timedelta(days=7), key="later")
            worker = engine.database.worker(engine.caller, calls=1, in_threads=False)
            with worker.present():
                clock.drive(worker, START + timedelta(minutes=10))
            with (release / "backup").open("wb") as out:
                back_up(engine.database, out)
        shutil.copy(Path(folder, ".treadle", "treadle.db"), release)


if __name__ == "__main__":
    write(Path(sys.argv[1]))
