"""Wakes a flow, in the same commit, when the job of one of its steps ends. The flow then looks at its steps itself."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto

from treadle.store import Transaction
from treadle.store.records import FAILED, HELD, WAITING, Job, Run


class _Phase(Enum):
    OPEN = auto()
    FAILED = auto()
    ENDED = auto()


class StepJobs:
    """The jobs of flows' steps in a unit of work, each as its flow last knew it."""

    def __init__(self, tx: Transaction) -> None:
        self._tx = tx
        self.known: dict[Job, _Phase] = {}

    def note(self, job: Job) -> None:
        """Notes how a job stands, so that only a later change wakes its flow."""
        self.known[job] = _phase(job) if job.stored or job in self.known else _Phase.OPEN

    def count_failed(self, flow: Run) -> int:
        """Returns how many runs have failed in those of a flow's steps that the unit has."""
        return sum(job.runs[FAILED] + job.undone for job in self.known if job.flow == flow.id)

    def wake_flows(self) -> Iterator[Run]:
        """Wakes the waiting flows whose steps have ended.

        Yields the failed ones whose steps have been retried, for the caller to make them wait again.
        """
        ended, failed, retried = Counter[int](), set(), set()
        for job, before in self.known.items():
            if job.flow is not None and (now := _phase(job)) is not before:
                ended[job.flow] += now is not _Phase.OPEN
                if now is _Phase.OPEN:
                    retried.add(job.flow)
                elif now is _Phase.FAILED or job.cancelled or job.cut_short:
                    failed.add(job.flow)
        self.known.clear()
        for run in self._tx.queue.numbered(ended).values():
            if not (place := run.position and run.position.flow):
                continue
            if run.state == FAILED and run.id in retried:
                assert run.checkpoint is not None
                del run.trace[run.kept :]
                run.note("", run.state, run.error)
                run.blocks, run.checkpoint.stopped_at, run.wake = False, None, self._tx.millis
                yield run
            elif run.state == WAITING and run.wait:
                place.left -= ended[run.id]
                if place.left <= 0 or run.id in failed:
                    run.wake = min(run.wake, self._tx.millis)
                self._tx.queue.save(run)


def _phase(job: Job) -> _Phase:
    if job.live or job.runs[HELD]:
        return _Phase.OPEN
    return _Phase.FAILED if job.runs[FAILED] or job.undone else _Phase.ENDED
