"""Reads and replaces an app's YAML files, byte for byte. Nothing else in its folder can be named."""

import os
import re
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from secrets import token_hex

from treadle import fault_points
from treadle.definition.read.files import APP_FILE, MAX_BYTES, folder_lock, workflow_files
from treadle.editing.text.paths import EditError

_NAME = re.compile(r"app\.yaml|workflows/[^./\x00][^/\x00]*\.yaml")
_SETTLED_NS = 2 * 10**9  # a file system's clock may be this coarse, so a newer file can change and keep its time


class Disk:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: dict[str, tuple[tuple[int, int, int], str]] = {}

    def read(self) -> dict[str, str]:
        """Returns each file's text, in the order in which an app is read. Bytes that are not UTF-8 survive."""
        with folder_lock(self.folder):
            return self._read()

    def require_writable(self, name: str) -> None:
        path = self.folder / name
        if not _NAME.fullmatch(name):
            raise EditError(f"{name} is not one of an app's files, which are app.yaml and workflows/*.yaml.")
        if path.is_symlink() or (name != APP_FILE and path.parent.is_symlink()):
            raise EditError(
                f"{name} is reached through a symbolic link, and the editor writes only in the app's own folder. "
                "Put the file itself there, or change it in a text editor."
            )
        if path.exists() and not (path.is_file() and path.stat().st_mode & 0o222):
            raise EditError(f"{name} is read-only, or is not a file. Make it a file that can be written.")

    def write(self, old: Mapping[str, str], new: Mapping[str, str]) -> None:
        """Replaces the files that differ between two reads: all of them, or none if one is no longer as in `old`."""
        names = [name for name in {**old, **new} if old.get(name) != new.get(name)]
        with ExitStack() as stack, explained("The app's files were not changed"):
            for name in names:
                self.require_writable(name)
            # The way back is staged too, since a full disk would not allow it later.
            ahead, back = (
                {name: stack.enter_context(staged(self.folder / name, texts[name])) for name in names if name in texts}
                for texts in (new, old)
            )
            with folder_lock(self.folder, exclusive=True), ExitStack() as undo:
                now = self._read()
                if changed := [name for name in names if now.get(name) != old.get(name)]:
                    raise Conflict(changed)
                for name in names:
                    self._put(name, ahead.get(name))
                    undo.callback(self._put, name, back.get(name))
                    fault_points.reach(fault_points.after_writing_files)
                undo.pop_all()
            for folder in {(self.folder / name).parent for name in names}:
                _sync(folder)

    def remove_staged(self) -> None:
        """Deletes the hidden files that a killed write has left."""
        for folder in self.folder, self.folder / "workflows":
            for path in folder.glob(".treadle-" + "[0-9a-f]" * 16):
                path.unlink(missing_ok=True)

    def _put(self, name: str, source: Path | None) -> None:
        if source:
            source.replace(self.folder / name)
        else:
            (self.folder / name).unlink()

    def _read(self) -> dict[str, str]:
        texts = {}
        for name in [APP_FILE, *(f"workflows/{path.name}" for path in workflow_files(self.folder))]:
            with explained(f"{name} cannot be read"), suppress(FileNotFoundError):
                status = os.stat(f"{self.folder}/{name}")  # noqa: PTH116 (a Path for each of 500 files is slow)
                stamp = status.st_ctime_ns, status.st_size, status.st_ino
                if name in self._known and self._known[name][0] == stamp:
                    texts[name] = self._known[name][1]
                elif stat.S_ISREG(status.st_mode):
                    with (self.folder / name).open("rb") as file:
                        texts[name] = file.read(MAX_BYTES + 4).decode(errors="surrogateescape")
                    if time.time_ns() - status.st_ctime_ns > _SETTLED_NS:
                        self._known[name] = stamp, texts[name]
        return texts


class Conflict(EditError):
    def __init__(self, names: list[str]) -> None:
        super().__init__(
            f"{' and '.join(names)} changed on disk after the draft began, so nothing was written. "
            "Merge the two, or discard the draft."
        )
        self.names = names


@contextmanager
def staged(path: Path, text: str, mode: int = 0o666) -> Iterator[Path]:
    """Yields a hidden file that holds the text and can take a file's place, with its permissions and its owner."""
    path.parent.mkdir(exist_ok=True)
    hidden = path.with_name(f".treadle-{token_hex(8)}")
    try:
        with os.fdopen(os.open(hidden, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            with suppress(FileNotFoundError):
                status = path.stat()
                with suppress(PermissionError):
                    os.fchown(file.fileno(), status.st_uid, status.st_gid)
                os.fchmod(file.fileno(), stat.S_IMODE(status.st_mode))
            file.write(text.encode(errors="surrogateescape"))
            file.flush()
            os.fsync(file.fileno())
        yield hidden
    finally:
        hidden.unlink(missing_ok=True)


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise EditError(f"{what}: {error.strerror}. Check the permissions and the free space.") from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):  # some file systems cannot, and the files are in place by now
            os.fsync(descriptor)
    finally:
        os.close(descriptor)
