"""All of Treadle's SQL. The layers above see transactions, things, runs and jobs, and never a statement."""

from treadle.store.connection import Busy, Conflict, Disconnected, Mode, StoreError
from treadle.store.store import Store
from treadle.store.transaction import Transaction

__all__ = ["Busy", "Conflict", "Disconnected", "Mode", "Store", "StoreError", "Transaction"]
