"""Which versions the waiting runs are on."""

from treadle.store.queue import runs
from treadle.store.transaction import Transaction


def waiting_by_version(tx: Transaction) -> list[tuple[str, str, int]]:
    """Returns each workflow and version that has waiting runs, with their count."""
    source = tx.journal.source(runs.TABLE)
    sql = f"SELECT workflow, version, sum(count) FROM {source} WHERE state = 'waiting' GROUP BY workflow, version"
    return [(workflow, version, int(count)) for workflow, version, count in tx.journal.query(sql)]
