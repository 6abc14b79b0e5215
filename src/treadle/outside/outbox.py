"""Keeps emails as files, for an app without a mail server."""

import os
from pathlib import Path
from uuid import uuid4

from treadle.outside.message import Message
from treadle.outside.model import Ending, Failure


def save(message: Message, folder: Path) -> None:
    """Writes the message as a file, whole and on disk before the step counts as done. A repeat replaces it."""
    draft = folder / f".{uuid4().hex}.tmp"
    try:
        if not folder.is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            _sync(folder.parent)
        try:
            with draft.open("xb") as file:
                file.write(message.as_bytes(to_keep=True))
                file.flush()
                os.fsync(file.fileno())
            draft.replace(folder / f"{message.token}.eml")
        finally:
            draft.unlink(missing_ok=True)
        _sync(folder)
    except OSError as error:
        raise Failure(
            Ending.NOT_SET_UP, f"The email cannot be written to {folder}: {error.strerror}. Fix that, then retry."
        ) from None


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
