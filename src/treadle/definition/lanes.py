"""Queues and priorities. A lane is one of each, as a text that runs are stored and looked up by.

The default queue at priority 0 is the empty text, so an app that uses neither stores nothing for them.
"""

import re
from collections.abc import Iterable
from functools import lru_cache

from treadle.errors import BadValue

DEFAULT_QUEUE, DEFAULT_LANE = "default", ""
HIGHEST = 100

Queues = frozenset[str] | None  # that a worker takes; None for all

_NAME = re.compile(r"[A-Za-z0-9_.:-]{1,100}")


def read_queue(name: object) -> str:
    if not (isinstance(name, str) and _NAME.fullmatch(name)):
        raise BadValue(f"`{name}` is not a queue's name. Write up to 100 letters, digits and `_ - . :`, as in `gpu`.")
    return name


def read_priority(given: object) -> int:
    """Returns a priority from a whole number, or from its digits."""
    if not (re.fullmatch(r"[+-]?[0-9]{1,3}", text := str(given)) and abs(int(text)) <= HIGHEST):
        raise BadValue(f"`{given}` is not a priority. Write a whole number from -{HIGHEST} to {HIGHEST}.")
    return int(text)


def lane_of(queue: str, priority: int) -> str:
    if queue == DEFAULT_QUEUE:
        return f" {priority}" if priority else DEFAULT_LANE
    return f"{queue} {priority}"


@lru_cache(maxsize=1024)
def split_lane(lane: str) -> tuple[str, int]:
    """Returns a lane's queue and priority."""
    queue, _, priority = lane.partition(" ")
    return queue or DEFAULT_QUEUE, int(priority or 0)


def read_queues(given: str | Iterable[str] | None) -> Queues:
    """Returns the queues that a worker takes, from their names or from a text with commas between them."""
    if given is None:
        return None
    names = [name.strip() for name in given.split(",")] if isinstance(given, str) else list(given)
    if not any(names):
        raise BadValue("No queue is named, so a worker would take none. Name one, or leave this out to take all.")
    return frozenset(map(read_queue, names))


def takes(queues: Queues, lane: str) -> bool:
    return queues is None or split_lane(lane)[0] in queues


def priority_of(lane: str) -> int:
    return split_lane(lane)[1]
