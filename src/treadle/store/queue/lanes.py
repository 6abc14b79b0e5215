"""SQL for finding work by lane.

A job's own row holds its place in line in the default lane. For each other lane it has a row in `treadle_turn`, with
the same columns. So work in one lane is never read past on the way to that in another.
"""

from treadle.definition.lanes import DEFAULT_QUEUE, Queues, read_queue

TURNS = "treadle_turn"
# Each ends a FROM clause, and is as its index has it.
IN_LINE = f"{TURNS} WHERE root_wake IS NOT NULL"
AT_LIMITERS = "treadle_queue WHERE gate IS NOT NULL AND lane <> ''"


def ranges(queues: Queues) -> list[str]:
    """Returns a test of `lane` for each queue. An index can serve each, but not all together."""
    if queues is None:
        return ["TRUE"]
    names = ("" if name == DEFAULT_QUEUE else read_queue(name) for name in sorted(queues))
    return [f"lane >= '{name}' AND lane < '{name}!'" for name in names]


def exists(source: str, queues: Queues) -> str:
    """Returns a test for a row in one of these queues. `source` is a table with its WHERE clause."""
    # Not `EXISTS`, for which PostgreSQL reads the table wherever it expects to come to such a row soon.
    firsts = (f"(SELECT lane FROM {source} AND {test} ORDER BY lane LIMIT 1) IS NOT NULL" for test in ranges(queues))
    return f"({' OR '.join(firsts)})"


def walk(name: str, source: str) -> str:
    """Returns a recursive table whose column `one` has each lane of a source, and then NULL."""
    following = f"SELECT lane FROM {source} AND lane > {{}} ORDER BY lane LIMIT 1"
    first, rest = following.format("''"), following.format("one")
    return f"{name}(one) AS (SELECT ({first}) UNION ALL SELECT ({rest}) FROM {name} WHERE one IS NOT NULL)"
