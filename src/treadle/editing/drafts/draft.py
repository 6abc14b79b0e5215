"""The draft of an app: its files with the edits that are not live yet. It is saved after each one."""

import fcntl
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from difflib import unified_diff
from pathlib import Path
from typing import NamedTuple

from treadle import fault_points
from treadle.app.model import DataChange, reused_names
from treadle.definition.read.files import folder_lock
from treadle.editing.checking.checker import Checker
from treadle.editing.drafts.history import History, Version, differing
from treadle.editing.drafts.merging import Side, merged
from treadle.editing.edits import Edit
from treadle.editing.text.app_files import AppFiles
from treadle.editing.text.disk import Conflict, Disk, explained, staged
from treadle.editing.text.paths import EditError

_REQUESTS_KEPT = 50
_NOT_KEPT = "The draft cannot be kept in .treadle/draft"


class Stale(EditError):
    def __init__(self) -> None:
        super().__init__("The app has changed since this page was drawn, so nothing was done. Look, and try again.")


class GoingLive(EditError):
    def __init__(self) -> None:
        super().__init__("The draft is going live, so nothing was done. Try again when that has ended.")


class Overlap(EditError):
    """The draft and the disk have changed the same lines."""


@dataclass(frozen=True)
class DraftState:
    files: AppFiles
    revision: int  # rises with each change to `files` or `pending`, but for going live, after which each path holds
    changed: tuple[str, ...]  # the files that it has edited
    conflicts: tuple[str, ...]  # those of them that have changed on disk since
    pending: tuple[DataChange, ...]
    undo_label: str | None
    redo_label: str | None
    is_going_live: bool

    @property
    def is_changed(self) -> bool:
        return bool(self.changed or self.pending)


class FileDiff(NamedTuple):
    name: str
    lines: list[str]  # of a unified diff, without its two headings and without line ends
    on_disk: str | None
    in_draft: str | None


class Draft:
    """Threads and processes may share it. A file that it has not edited follows the disk.

    A `revision` is that of the state which the caller saw. If the draft has moved on, the call raises Stale.
    """

    def __init__(self, folder: Path, checker: Checker | None = None) -> None:
        self.disk, self.checker = Disk(folder), checker
        self._folder = folder / ".treadle" / "draft"
        self._file = self._folder / "draft.json"
        self._lock = threading.RLock()
        self._mark = self._folder / "going-live"  # locked by whoever is making it live, so a kill frees it
        self._is_locked = self._is_going_live = False
        self._stamp: tuple[int, int, int] | None = None
        self._history, self._files = History(), AppFiles()
        self._on_disk: dict[str, str] = {}
        self._request = ""

    def state(self) -> DraftState:
        with self._current():
            history, now = self._history, self._history.now
            self._files = self._files.with_texts(now.texts)
            undo, redo = (stack[-1].label if stack else None for stack in (history.undo, history.redo))
            changed, conflicts = (tuple(differing(now.base, texts)) for texts in (now.texts, self._on_disk))
            return DraftState(
                self._files, history.revision, changed, conflicts, now.pending, undo, redo, self._is_going_live
            )

    @contextmanager
    def once(self, request: str) -> Iterator[bool]:
        """Yields whether the request with this id has changed the draft already. A change in the block is its own."""
        with self._current():
            self._request = request
            try:
                yield request in self._history.requests
            finally:
                self._request = ""

    @contextmanager
    def edit(self, label: str, revision: int | None = None) -> Iterator[Edit]:
        """Yields an Edit. All that the block does with it is one entry to undo; if the block raises, it is none."""
        with self._changing(revision):
            now = self._history.now
            edit = Edit(self._files.with_texts(now.texts), now.pending, self.checker)
            yield edit
            for name in differing(now.texts, edit.files.texts):
                self.disk.require_writable(name)
            self._advance(label, Version(edit.files.texts, now.base, tuple(edit.pending)))
            self._files = edit.files

    def undo(self, revision: int | None = None) -> None:
        with self._changing(revision):
            if self._history.undo:
                self._save(self._history.undone())

    def redo(self, revision: int | None = None) -> None:
        with self._changing(revision):
            if self._history.redo:
                self._save(self._history.redone())

    def discard(self, revision: int | None = None) -> None:
        """Goes back to the files on disk. It can be undone."""
        with self._changing(revision):
            self._advance("Discard the draft", Version(self._on_disk, self._on_disk))

    def diff(self) -> list[FileDiff]:
        """Returns how the draft differs from the files on disk."""
        with self._current():
            old, new = self._on_disk, self._history.now.texts
        return [
            FileDiff(name, _diff(old.get(name, ""), new.get(name, "")), old.get(name), new.get(name))
            for name in differing(old, new)
        ]

    def merge(self, revision: int | None = None, prefer: Side | None = None) -> list[Path]:
        """Takes what has changed on disk into the draft. It can be undone.

        Where both have changed the same lines, it raises Overlap unless one side is preferred. It then keeps a copy of
        the other side's file, and returns where.
        """
        with self._changing(revision):
            now, losers = self._history.now, {}
            if reused := reused_names(now.pending):  # lines from the two sides would mean different things by it
                raise EditError(
                    f"The draft has given the name `{reused[0]}` to something else, so it cannot be combined with the "
                    "changes on disk. Undo that rename, or discard the draft. Rename again afterwards."
                )
            texts = dict(now.texts)
            for name in differing(now.base, self._on_disk):
                base, sides = (
                    now.base.get(name, ""),
                    {"draft": texts.get(name, ""), "disk": self._on_disk.get(name, "")},
                )
                text = merged(base, sides["draft"], sides["disk"])
                if text is None or not self._is_yaml(name, text):
                    if prefer is None:
                        raise Overlap(
                            f"The draft and the disk have changed the same part of {name}. Choose which to take "
                            "there. A copy of the other is kept."
                        )
                    text = merged(base, sides["draft"], sides["disk"], prefer)
                    text = text if text is not None and self._is_yaml(name, text) else sides[prefer]
                    losers[name] = sides["disk" if prefer == "draft" else "draft"]
                texts[name] = text
                if not text and name not in self._on_disk:  # it was deleted there
                    del texts[name]
            copies = [self._keep_copy(name, text) for name, text in losers.items()]
            self._advance("Merge the changes on disk", Version(texts, self._on_disk, now.pending))
            return copies

    @contextmanager
    def going_live(self, revision: int | None = None) -> Iterator[tuple[DraftState, Callable[[], None]]]:
        """Yields the state, and a function that writes its files. The draft then starts anew, at the same revision.

        Meanwhile it can be read, and a change raises GoingLive. If the block raises after the writing, the files are
        put back and the draft stays.
        """
        with ExitStack() as stack:
            with self._changing(revision):
                state, old, written = self.state(), self._on_disk, []
                if state.conflicts:
                    raise Conflict(list(state.conflicts))
                with explained(_NOT_KEPT):
                    fcntl.flock(stack.enter_context(self._mark.open("w")), fcntl.LOCK_EX)

            def write() -> None:
                with self._current():
                    self._save(replace(self._history, is_writing=True))
                    self.disk.write(old, state.files.texts)
                    written.append(True)

            try:
                yield state, write
            except BaseException:
                with self._current():
                    if written:
                        self.disk.write(state.files.texts, old)
                    if self._history.is_writing:
                        self._save(replace(self._history, is_writing=False))
                raise
            fault_points.reach(fault_points.after_going_live)
            if written:
                with self._current():
                    self._start_anew()

    def _start_anew(self) -> None:
        texts = self._history.now.texts
        self._save(History(Version(texts, texts), revision=self._history.revision))

    def _recover(self) -> None:
        """After a kill on the way to going live: if any file was written, writes the rest. Their load does the data."""
        self.disk.remove_staged()
        now, disk = self._history.now, self.disk.read()
        edited = differing(now.base, now.texts)
        left = [name for name in edited if disk.get(name) == now.base.get(name)]
        if left == edited:
            self._save(replace(self._history, is_writing=False))
        else:
            self.disk.write(*({name: texts[name] for name in left if name in texts} for texts in (disk, now.texts)))
            self._start_anew()

    def _is_yaml(self, name: str, text: str) -> bool:
        return not self._files.with_texts({name: text}).problems

    def _keep_copy(self, name: str, text: str) -> Path:
        path = self._folder / f"{datetime.now(UTC):%Y%m%d-%H%M%S-%f}-{name.replace('/', '-')}"
        self._write(path, text)
        return path

    def _advance(self, label: str, version: Version) -> None:
        if version != self._history.now:
            self._save(self._history.then(label, version))

    @contextmanager
    def _changing(self, revision: int | None) -> Iterator[None]:
        with self._current():
            if revision not in (None, self._history.revision):
                raise Stale
            if self._is_going_live:
                raise GoingLive
            yield

    @contextmanager
    def _current(self) -> Iterator[None]:
        """Locks the draft, and brings it up to date with its own file and with the app's."""
        with self._lock:
            if self._is_locked:
                yield
                return
            with explained(_NOT_KEPT):
                for folder in (self._folder.parent, self._folder):  # the database may go in the outer one later
                    if not folder.is_dir():
                        folder.mkdir(0o700, exist_ok=True)
                        (folder / ".gitignore").write_text("*\n")
            with folder_lock(self._folder, exclusive=True):
                self._load()
                self._is_going_live = _is_held(self._mark)
                if self._is_going_live:  # its files may be written already, and may yet be put back
                    self._on_disk = dict(self._history.now.base)
                else:
                    if self._history.is_writing:
                        self._recover()
                    self._follow_disk()
                self._is_locked = True
                try:
                    yield
                finally:
                    self._is_locked = False

    def _follow_disk(self) -> None:
        disk, now = self.disk.read(), self._history.now
        self._on_disk = disk
        moved = differing(now.base, disk) if now.base != disk else []
        if names := [name for name in moved if now.texts.get(name) in (now.base.get(name), disk.get(name))]:
            self._save(self._history.following(disk, names))

    def _load(self) -> None:
        if (stamp := self._read_stamp()) != self._stamp:
            try:
                empty = History(revision=self._history.revision + 1)
                self._history = History.from_json(self._file.read_text()) if stamp else empty
            except (OSError, ValueError, KeyError, TypeError) as error:
                raise EditError(f"{self._file} cannot be read: {error}. To begin a new draft, delete it.") from None
            self._stamp = stamp

    def _save(self, history: History) -> None:
        requests = *self._history.requests, *filter(None, [self._request])
        history = replace(history, requests=requests[-_REQUESTS_KEPT:])
        self._write(self._file, history.to_json())
        self._history, self._stamp = history, self._read_stamp()

    def _write(self, path: Path, text: str) -> None:
        with explained("The draft was not saved"), staged(path, text, 0o600) as new:
            new.replace(path)

    def _read_stamp(self) -> tuple[int, int, int] | None:
        status = self._file.stat() if self._file.exists() else None
        return status and (status.st_mtime_ns, status.st_size, status.st_ino)


def _is_held(path: Path) -> bool:
    try:
        with path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _diff(old: str, new: str) -> list[str]:
    lines = unified_diff(old.splitlines(keepends=True), new.splitlines(keepends=True))
    return [line.encode(errors="replace").decode().rstrip("\r\n") for line in lines][2:]
