"""A text file, a line or a block at a time."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from treadle.errors import TreadleError

BLOCK = 1 << 16  # characters

_OTHER_ENCODING = (
    "Save the file as UTF-8, or name its encoding: --encoding cp1252 for Excel's plain CSV in western languages, "
    "--encoding utf-16 for its Unicode Text."
)


def read_lines(path: Path, encoding: str, fix: str = _OTHER_ENCODING) -> Iterator[str]:
    """Yields each line with its line end, whichever kind that is."""
    return _read(path, encoding, fix, in_blocks=False)


def read_blocks(path: Path, encoding: str) -> Iterator[str]:
    return _read(path, encoding, _OTHER_ENCODING, in_blocks=True)


def _read(path: Path, encoding: str, fix: str, *, in_blocks: bool) -> Iterator[str]:
    count, is_first = 0, True
    try:
        with path.open(encoding=encoding, newline="") as file:
            for text in iter(partial(file.read, BLOCK), "") if in_blocks else file:
                yield text.removeprefix("\ufeff") if is_first else text  # `--encoding utf-8` keeps the mark
                count += text.count("\n") if in_blocks else 1
                is_first = False
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # bytes are decoded a block ahead of the lines
            count += error.object.count(b"\n", 0, error.start)
        name = encoding.upper().removesuffix("-SIG")
        raise TreadleError(f"{path}, line {count + 1}: This is not {name} text. {fix}") from None
    except LookupError:
        raise TreadleError(f"There is no encoding `{encoding}`. Give --encoding one like cp1252 or utf-16.") from None
    except OSError as error:
        raise TreadleError(f"{path}: {error.strerror}. Check the path, and that you may read the file.") from None
