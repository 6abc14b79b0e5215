"""A first run whose data the database refuses fails like any other."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from support.serving import message, refusal

APP = """
types: {Note: {text: text}}
settings: {data_api: [Note]}
workflows:
  note:
    expose: token
    parameters: {text: text}
    steps: [{create: Note, set: {text: "${text}"}}]
"""


def test_it_is_stored_as_failed_and_its_neighbours_are_done(serve, database, request, environ):
    served = serve(APP)
    if database == "sqlite":
        with closing(sqlite3.connect(served.app.database.address)) as connection:
            connection.execute("CREATE UNIQUE INDEX one ON treadle_thing_note (text)")
    else:
        deferred = "ALTER TABLE treadle_thing_note ADD UNIQUE (text) DEFERRABLE INITIALLY DEFERRED"
        request.getfixturevalue("postgres").execute(deferred, environ["TREADLE_DATABASE_URL"])
    with ThreadPoolExecutor(12) as threads:
        replies = list(threads.map(lambda text: served.api.post("/wf/note", json={"text": text}), "aabcdefghijk"))
    [refused] = [reply for reply in replies if reply.status_code != 200]
    assert refusal(refused) == (400, "ERROR")
    assert "unique" in message(refused).lower()
    assert sorted(job.state for job in served.app.jobs()) == ["done"] * 11 + ["failed"]
    assert refusal(served.api.post("/obj/note", json={"text": "a"})) == (400, "ERROR")
