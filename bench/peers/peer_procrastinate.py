"""Procrastinate with async tasks on psycopg 3 and uvloop, woken by LISTEN/NOTIFY."""

import asyncio
import contextlib
import logging
import os
import time

import procrastinate
import uvloop
from peers import job_bodies
from peers.harness import Client, Tables, main, one_at_a_time, scratch_database

OPT = {"procs": 1, "workers": 1, "poll": 5.0, "delete": "successful"}
BULK = {"procs": 2, "workers": 2}
TUNED = {"jobs": {"workers": 4}, "http": {"workers": 4}, "list": BULK, "change": BULK}  # overrides of OPT, by workload


async def autocommit(conn):
    await conn.set_autocommit(True)  # saves a BEGIN and a COMMIT round trip per query


def build(is_worker=False):
    logging.getLogger("procrastinate").setLevel(logging.ERROR)
    connector = procrastinate.PsycopgConnector(
        conninfo=os.environ["BENCH_URL"],
        min_size=2,
        max_size=OPT["workers"] + 2,
        configure=autocommit if is_worker else None,
    )
    app = procrastinate.App(connector=connector)

    @app.task(name="step")
    async def step(i, n=0, pause=0):
        name = repr(time.time())
        async with connector.pool.connection() as conn:
            await conn.execute("insert into app values (%s, %s)", (i, name))
        if pause:
            await asyncio.sleep(pause)
        if i + 1 < n:
            await step.defer_async(i=i + 1, n=n, pause=pause)

    @app.task(name="visit")
    async def visit(i):
        async with connector.pool.connection() as conn:
            await conn.execute("update things set visits = visits + 1 where id = %s", (i,))

    return app, step, visit, app.task(name="call")(job_bodies.call_async)


async def serve():
    app, *_ = build(is_worker=True)
    async with app.open_async():
        await app.run_worker_async(
            concurrency=OPT["workers"], delete_jobs=OPT["delete"], fetch_job_polling_interval=OPT["poll"]
        )


def work():
    uvloop.run(serve())


@contextlib.contextmanager
def client():
    with scratch_database() as db:
        app, step, visit, call = build()
        with app.open():
            app.schema_manager.apply_schema()
            yield Client(
                Tables(db),
                lambda n, pause: step.defer(i=0, n=n, pause=pause),
                lambda ids: step.batch_defer(*({"i": i} for i in ids)),
                lambda ids: visit.batch_defer(*({"i": i} for i in ids)),
                one_at_a_time(lambda i: call.defer(i=i)),
            )


if __name__ == "__main__":
    main(OPT, TUNED, client, work)
