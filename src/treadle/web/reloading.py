"""Notices that an app's files have changed, and makes them the current app if they are sound.

They are loaded by a process of their own, so that a new app.py never runs inside a server that has the old one.
"""

import json
import logging
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import TypeAlias

from treadle.app import Engine
from treadle.app.view import View
from treadle.definition.model import Problem
from treadle.errors import TreadleError
from treadle.python.opening import open_engine

Stamps: TypeAlias = dict[Path, tuple[int, int, int]]

LOAD_SECONDS = 600  # adding an index to a large table takes its time

_MARK = "treadle loaded:"  # an app.py may print too

log = logging.getLogger("treadle")


@dataclass(frozen=True, slots=True)
class Findings:
    """What came of changes to the files, for the dashboard. The stored app has no lines for its warnings to name."""

    digest: str | None = None  # of the last app that was loaded
    warnings: tuple[Problem, ...] = ()
    refusal: str | None = None  # why the files are not that app


class Reloader:
    def __init__(self, app: Engine, opened: int) -> None:
        """Make it before the app's files are read. `opened` is the time, in nanoseconds, before its code was."""
        self._folder, self._named = app.folder.absolute(), app.named
        self.findings = Findings()
        self._database = app.database
        self._failed_under: str | None = None  # the app that was current when the files last failed to load
        self._running = self._stamps(self._read_once())
        for path, (changed, *_) in self._running.items():
            if opened <= changed <= time.time_ns():  # perhaps just after it was read
                self._running[path] = (0, 0, 0)
        self._tried = self._seen = self._running | self._stamps(self._read_on_load())

    def look(self) -> bool:
        """Loads files that have changed and then lain still since the last look. Returns whether to restart."""
        once = self._stamps(self._read_once())
        for path in once.keys() - self._running.keys() - {self._folder / "app.py", self._folder / ".env"}:
            self._running[path] = self._tried[path] = once[path]  # a module that the app has just imported
        before, self._seen = self._seen, once | self._stamps(self._read_on_load())
        if self._seen != before or (self._seen == self._tried and not self._may_load_now()):
            return False
        self._tried, current = dict(self._seen), self._current()
        is_loaded = self._load()
        self._failed_under = None if is_loaded else current
        return is_loaded and once != self._running

    def _may_load_now(self) -> bool:
        """Returns whether another app has become current since the files failed to load, as by `treadle rename`."""
        return self._failed_under is not None and self._current() not in (None, self._failed_under)

    def _current(self) -> str | None:
        with suppress(TreadleError), self._database.view(View) as view:
            return view.definition.digest
        return None

    def _load(self) -> bool:
        command = [sys.executable, "-P", "-m", __name__, str(self._named)]
        try:
            done = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=LOAD_SECONDS)
        except subprocess.TimeoutExpired:
            log.error("The changed app took over %d s to load, so the last good one goes on.", LOAD_SECONDS)
            self.findings = replace(self.findings, refusal=f"They took over {LOAD_SECONDS} s to load.")
            return False
        told = f"\n{done.stderr.strip()}".rstrip()
        if done.returncode:
            log.error("The changed app has problems, so the last good one goes on.%s", told)
            self.findings = replace(self.findings, refusal=told.strip() or "The process that loads them was stopped.")
        elif said := done.stdout.partition(_MARK)[2]:
            log.info("Loaded the changed app.%s", told)
            digest, warnings = json.loads(said.partition("\n")[0])
            self.findings = Findings(digest, tuple(Problem(*each) for each in warnings))
        else:
            log.warning("The changed files were not loaded.%s", told)
            self.findings = replace(self.findings, refusal=told.strip())
        return not done.returncode

    def _read_on_load(self) -> Iterable[Path]:
        return [self._folder / "app.yaml", *self._folder.glob("workflows/[!.]*.y*ml")]

    def _read_once(self) -> Iterable[Path]:
        """Returns the files that only a restart can take in: .env, app.py, and the modules from the app's folder."""
        inside = f"{self._folder}/"
        files = (getattr(module, "__dict__", {}).get("__file__") for module in list(sys.modules.values()))
        own = (file for file in files if isinstance(file, str) and file.startswith(inside))
        return [self._folder / ".env", self._folder / "app.py", *(Path(f) for f in own if "/site-packages/" not in f)]

    def _stamps(self, paths: Iterable[Path]) -> Stamps:
        stamps = {}
        for path in paths:
            with suppress(OSError):
                status = path.stat()
                stamps[path] = status.st_ctime_ns, status.st_size, status.st_ino
        return stamps


if __name__ == "__main__":
    try:
        with open_engine(sys.argv[1]) as app:
            app.load()
            if (own := app.definition).digest == app.database.usable().digest:
                print(_MARK, json.dumps([own.digest, [astuple(each) for each in own.warnings]]))
    except TreadleError as error:
        sys.exit(str(error))
