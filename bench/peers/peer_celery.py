"""Celery on the Redis at REDIS_URL, application rows in SQLite. Durability is the Redis server's own
setting; it is read, never changed, and is reported under "settings".
"""

import contextlib
import os
import tempfile
import time
import uuid

import redis
from celery import Celery, group
from peers import job_bodies
from peers.harness import Client, Tables, app_db, main, one_at_a_time

OPT = {"procs": 1, "workers": 1, "pool": "solo", "prefetch": 64, "acks_late": 0, "visibility": 3600}
TUNED = {}  # overrides of OPT, by workload


def build():
    app = Celery("bench", broker=os.environ["REDIS_URL"])
    app.conf.update(
        task_ignore_result=True,
        task_acks_late=bool(OPT["acks_late"]),
        worker_prefetch_multiplier=OPT["prefetch"],
        worker_disable_rate_limits=True,
        worker_enable_remote_control=False,
        broker_transport_options={
            "global_keyprefix": os.environ["BENCH_PREFIX"],
            "visibility_timeout": OPT["visibility"],
        },
    )

    @app.task(name="step")
    def step(i, n=0, pause=0):
        name = repr(time.time())
        app_db().execute("insert into app values (?, ?)", (i, name))
        if pause:
            time.sleep(pause)
        if i + 1 < n:
            step.delay(i + 1, n, pause)

    @app.task(name="visit")
    def visit(i):
        app_db().execute("update things set visits = visits + 1 where id = ?", (i,))

    return app, step, visit, app.task(name="call")(job_bodies.call)


def work():
    app, *_ = build()
    app.worker_main(
        [
            "--quiet",
            "worker",
            "-P",
            OPT["pool"],
            "-c",
            str(OPT["workers"]),
            "-l",
            "ERROR",
            "--without-gossip",
            "--without-mingle",
            "--without-heartbeat",
        ]
    )


@contextlib.contextmanager
def client():
    prefix = os.environ["BENCH_PREFIX"] = f"bench_{uuid.uuid4().hex}:"
    server = redis.Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
    OPT.update(server.config_get("appendonly"), **server.config_get("appendfsync"))
    _, step, visit, call = build()

    def items(ids):
        if len(ids) == 1:
            step.delay(ids[0])
        else:
            group(step.s(i) for i in ids).apply_async()

    def change(ids):
        group(visit.s(i) for i in ids).apply_async()

    try:
        with tempfile.TemporaryDirectory() as os.environ["BENCH_DIR"]:
            yield Client(
                Tables(app_db()), lambda n, pause: step.delay(0, n, pause), items, change, one_at_a_time(call.delay)
            )
    finally:
        for key in server.scan_iter(prefix + "*"):
            server.delete(key)


if __name__ == "__main__":
    main(OPT, TUNED, client, work)
