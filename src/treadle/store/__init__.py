"""All of Treadle's SQL. The layers above see transactions, things, runs and jobs, and never a statement.

A `Store` opens a `Transaction`, whose tables (`queue/`, `data/`) write through its `Journal` to one of the `backends/`.
"""

import sys

from treadle.errors import NEEDS_WSL

if sys.platform == "win32":  # before the import of `fcntl` fails
    raise ImportError(NEEDS_WSL)

from treadle.store.backends.base import LEASE, Mode
from treadle.store.backends.errors import Blocked, Busy, Conflict, Disconnected, Rejected, Reserved, StoreError
from treadle.store.store import Store
from treadle.store.transaction import Transaction

__all__ = [
    "LEASE",
    "Blocked",
    "Busy",
    "Conflict",
    "Disconnected",
    "Mode",
    "Rejected",
    "Reserved",
    "Store",
    "StoreError",
    "Transaction",
]
