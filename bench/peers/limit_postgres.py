"""Usage: DATABASE_URL=postgresql://... python limit_postgres.py chain N [steps_per_transaction] [mode]

The floor under any engine on PostgreSQL. One step is three writes: insert the application
row, mark the job done, insert the next job. No claim, index or payload. Modes:
  plain        one round trip per statement
  pipeline     the same statements, one sync per transaction
  executemany  three executemany calls per transaction, pipelined
  cte          the whole transaction as one set-based statement
All but plain assume that a step needs no answer from the database before the commit.
"""

import contextlib
import json
import os
import sys
import time
import uuid

import psycopg

ROW = "insert into app values (%s::int, %s)"
DONE = "update job set state = 'done' where id = %s::int"
NEXT = "insert into job values (%s::int, 'queued')"
CTE = """
    with step as (select * from unnest(%(ids)s::int[], %(names)s::text[]) as s (id, name)),
         app_rows as (insert into app select * from step),
         done as (update job set state = 'done' where id = %(first)s::int)
    insert into job
    select id + 1, case when id = %(last)s::int then 'queued' else 'done' end from step"""


def statements(cursor, rows):
    cursor.execute("begin")
    for i, name in rows:
        cursor.execute(ROW, (i, name))
        cursor.execute(DONE, (i,))
        cursor.execute(NEXT, (i + 1,))
    cursor.execute("commit")


def executemany(cursor, rows):
    cursor.execute("begin")
    cursor.executemany(ROW, rows)
    cursor.executemany(NEXT, [(i + 1,) for i, _ in rows])
    cursor.executemany(DONE, [(i,) for i, _ in rows])
    cursor.execute("commit")


def cte(cursor, rows):
    ids, names = map(list, zip(*rows, strict=True))
    cursor.execute(CTE, {"ids": ids, "names": names, "first": ids[0], "last": ids[-1]})


def chain(db, n, batch="1", mode="plain"):
    batch, cursor = int(batch), db.cursor()
    write = {"plain": statements, "pipeline": statements, "executemany": executemany, "cte": cte}[mode]
    db.execute("""create table app (id integer, name text);
                  create table job (id integer primary key, state text);
                  insert into job values (0, 'queued')""")
    start = time.perf_counter()
    for first in range(0, n, batch):
        with db.pipeline() if mode in ("pipeline", "executemany") else contextlib.nullcontext():
            write(cursor, [(i, repr(time.time())) for i in range(first, min(first + batch, n))])
    seconds = time.perf_counter() - start
    rows, distinct = db.execute("select count(*), count(distinct id) from app").fetchone()
    assert db.execute("select id from job where state = 'queued'").fetchall() == [(n,)]
    return {
        "peer": "limit_postgres",
        "workload": "chain",
        "n": n,
        "seconds": round(seconds, 3),
        "per_second": round(n / seconds, 1),
        "missing": n - distinct,
        "duplicates": rows - distinct,
        "settings": {"batch": batch, "mode": mode},
    }


if __name__ == "__main__":
    if len(sys.argv) < 3 or sys.argv[1] != "chain":
        raise SystemExit(__doc__)
    schema = f"bench_{uuid.uuid4().hex}"
    with psycopg.connect(os.environ["DATABASE_URL"], autocommit=True) as db:
        db.execute(f"create schema {schema}; set search_path = {schema}")
        try:
            print(json.dumps(chain(db, int(sys.argv[2]), *sys.argv[3:])))
        finally:
            db.rollback()
            db.execute(f"drop schema {schema} cascade")
