"""Output that is written whole or not at all."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import BinaryIO

from treadle.cli.output import say
from treadle.errors import TreadleError


@contextmanager
def whole_file(path: Path) -> Iterator[BinaryIO]:
    """Yields a draft that takes the file's place only at the end, with the old file's permissions."""
    try:
        if path.exists() and not path.is_file():
            raise TreadleError(f"{path} is a folder, a pipe or a device. Name a file, or leave it out for stdout.")
        target = Path(os.path.realpath(path))
        with TemporaryDirectory(prefix=".treadle-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("wb") as out:
                yield out
                out.flush()
                os.fsync(out.fileno())
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as error:
        raise TreadleError(
            f"{path} was not written: {error.strerror}. Check its folder, its permissions and the free space."
        ) from None


@contextmanager
def whole_stdout() -> Iterator[BinaryIO]:
    """Yields a draft that is printed at the end: byte for byte, or to a terminal without control codes."""
    with TemporaryFile() as draft:
        yield draft
        draft.seek(0)
        if sys.stdout.isatty():
            for line in draft:
                say(line.decode().removesuffix("\n"))
        else:
            shutil.copyfileobj(draft, sys.stdout.buffer)
