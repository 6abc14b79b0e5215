"""Whoever stores a new text must say whether it can hold one of an app's names or values, and so must follow renames.

This shows only that the question was asked. That they do follow is tested in editing/test_renaming_work.py.
"""

import re
import sqlite3
from contextlib import closing

from treadle.store import Store, records
from treadle.values import continuation

# By table or record. After the bar are those that hold no name that work depends on, or only prose for people.
COLUMNS = """
alert: workflow | token subject body reported unsent
app: source |
delivery: key |
deploy: | app folder functions
failure: workflow | state summary error cause step
field: type_name field target | table_name column_name kind index_kind
fingerprint: | app fingerprint
flow_step: name arguments result key fields renames | kind state error
gate: name |
grant: | id tokens
history: workflow version arguments trace spread result | state error lane progress
holder: gate |
idempotency_key: digest | outcome
job: workflow budget_of result afterwards multiplying | user_id hold token routing reply undos
list: items |
migration: | version_num
once: workflow value result |
place: gate | worker
queue: workflow version key gate holds service error arguments trace spread checkpoint lineage also_holds |
queue: | state worker cause lane progress traceparent
recheck: gate |
renamed: renames | app
retention: | stage keep
revocation: | digest
schedule: workflow | thing rule user_id error
selection: | id things
session: | digest kind token
signal: key data renames |
site: | prefix key url
start: workflow version arguments budget_of | lane routing traceparent worker
state: key_scopes | app upgraded_tokens renames data_changes
tally: workflow |
token: limits | name digest id
turn: | lane
undo: start result |
version: workflow source outline | id
wait: key |
worker: | id host app folder functions queues
"""
FIELDS = """
Answered: value |
CallState: service | token
Checkpoint: hops changes received undo_reads | stopped_at skip undo_at
Continuation: result sender claims | emails
FanOut: each batched |
FlowPlace: step |
Frame: values |
HttpReply: | body
NextFunction: function arguments given texts |
Position: | path
PythonOrigin: arguments given counts values texts |
Refused: value | reason cause raised
Routing: | queue first lanes
StandIn: | begun
StepOrigin: workflow version values | path
Then: workflow lineage | hold
UnfitArguments: given |
Wait: keys given renames |
"""
ADVICE = "Have it follow renames in engine/deploy/carrying.py if it must, and then list it here."


def listed(text):
    lines = (line.split(":") for line in text.strip().splitlines())
    return {(owner, name) for owner, names in lines for name in names.split() if name != "|"}


def test_every_text_column_is_accounted_for(tmp_path):
    Store(tmp_path / "new.db").close()
    with closing(sqlite3.connect(tmp_path / "new.db")) as database:
        columns = database.execute(
            "SELECT substr(t.name, 9), c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c "
            "WHERE t.type = 'table' AND t.name GLOB 'treadle_*' AND (c.type GLOB '*TEXT*' OR c.type GLOB '*CHAR*')"
        )
        assert set(columns) == listed(COLUMNS), ADVICE


def test_every_text_in_a_stored_record_is_accounted_for():
    rows = records.Run, records.Job, records.Schedule  # whose fields are columns
    fields = {
        (kind.__name__, name)
        for module in (records, continuation)
        for kind in vars(module).values()
        if isinstance(kind, type) and kind.__module__ == module.__name__ and kind not in rows
        for name, written in kind.__annotations__.items()
        if re.search(r"\b(str|Value|Any|Lineage)\b", str(written))
    }
    assert fields == listed(FIELDS), ADVICE
