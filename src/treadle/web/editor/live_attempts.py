"""Makes the draft live in a thread of its own, so that no page waits for it, and keeps what came of that."""

import logging
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from treadle.editing.drafts.draft import GoingLive
from treadle.errors import TreadleError

log = logging.getLogger("treadle")


@dataclass(slots=True)
class LiveAttempt:
    """One try at making the draft live."""

    revision: int
    ended: threading.Event = field(default_factory=threading.Event)
    notes: Sequence[str] | None = None  # what became of stored data and waiting runs, once it is live
    problem: str | None = None


class LiveAttempts:
    """All tabs share them, as they do the draft."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self.latest: LiveAttempt | None = None

    def begin(self, revision: int, work: Callable[[], Sequence[str]]) -> LiveAttempt:
        """Returns a new attempt, or else the one that is under way or has made this revision live."""
        with self._lock:
            last = self.latest
            if last and (not last.ended.is_set() or (last.revision == revision and last.notes is not None)):
                return last
            attempt = LiveAttempt(revision)
            # It is no daemon, so a server that is told to stop finishes it first.
            threading.Thread(target=_run, args=(attempt, work), name="treadle-going-live", daemon=False).start()
            self.latest = attempt
            return attempt


def _run(attempt: LiveAttempt, work: Callable[[], Sequence[str]]) -> None:
    try:
        attempt.notes = work()
    except GoingLive:  # another server is at it, which the page shows
        pass
    except TreadleError as error:
        attempt.problem = str(error)
    except Exception:
        log.exception("Making the draft live met a fault in Treadle")
        attempt.problem = "The server met a fault. Its log has the details."
    finally:
        attempt.ended.set()
