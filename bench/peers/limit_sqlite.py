"""Usage: python limit_sqlite.py chain N [steps_per_transaction] [FULL|NORMAL]

The floor under any engine on SQLite (WAL). One step is three statements: insert the
application row, mark the job done, insert the next job. No claim, index or payload.
"""

import json
import sqlite3
import sys
import tempfile
import time
from pathlib import Path


def chain(path, n, batch="1", synchronous="FULL"):
    batch = int(batch)
    db = sqlite3.connect(path, isolation_level=None)
    db.executescript(f"""
        pragma journal_mode=wal;
        pragma synchronous={synchronous};
        create table app (id integer, name text);
        create table job (id integer primary key, state text);
        insert into job values (0, 'queued');""")
    start = time.perf_counter()
    for first in range(0, n, batch):
        db.execute("begin immediate")
        for i in range(first, min(first + batch, n)):
            db.execute("insert into app values (?, ?)", (i, repr(time.time())))
            db.execute("update job set state = 'done' where id = ?", (i,))
            db.execute("insert into job values (?, 'queued')", (i + 1,))
        db.execute("commit")
    seconds = time.perf_counter() - start
    rows, distinct = db.execute("select count(*), count(distinct id) from app").fetchone()
    db.close()
    return {
        "seconds": round(seconds, 3),
        "per_second": round(n / seconds, 1),
        "missing": n - distinct,
        "duplicates": rows - distinct,
        "settings": {"batch": batch, "synchronous": synchronous},
    }


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] != "chain":
        raise SystemExit(__doc__)
    workload, n = sys.argv[1], int(sys.argv[2])
    with tempfile.TemporaryDirectory() as folder:
        result = chain(Path(folder, "bench"), n, *sys.argv[3:])
    print(json.dumps({"peer": "limit_sqlite", "workload": workload, "n": n, **result}))
