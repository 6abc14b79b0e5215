"""Who is working. A worker holds a lock on a file of its own, which the system lets go of when the process dies."""

import fcntl
import os
import secrets
from pathlib import Path

from treadle.store.journal import Journal


class Presence:
    def __init__(self, folder: Path) -> None:
        self.worker = f"{os.getpid()}-{secrets.token_hex(4)}"
        folder.mkdir(exist_ok=True)
        self._path = folder / self.worker
        self._file = self._path.open("w")
        fcntl.flock(self._file, fcntl.LOCK_EX)

    def close(self) -> None:
        self._path.unlink(missing_ok=True)
        self._file.close()


class Workers:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._folder = journal.connection.path.parent / "workers"

    def enter(self, now: int) -> Presence:
        presence = Presence(self._folder)
        self._journal.all("INSERT INTO treadle_worker (id, started) VALUES (?, ?)", presence.worker, now)
        return presence

    def leave(self, worker: str) -> None:
        self._journal.all("DELETE FROM treadle_worker WHERE id = ?", worker)
        (self._folder / worker).unlink(missing_ok=True)

    def dead(self) -> list[str]:
        return [worker for (worker,) in self._journal.all("SELECT id FROM treadle_worker") if not self._lives(worker)]

    def _lives(self, worker: str) -> bool:
        try:
            with (self._folder / worker).open() as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
        except FileNotFoundError:
            pass
        return False
