"""A text file, a line at a time."""

from collections.abc import Iterator
from pathlib import Path

from treadle.errors import TreadleError

_OTHER_ENCODING = (
    "Save the file as UTF-8, or name its encoding: --encoding cp1252 for Excel's plain CSV in western languages, "
    "--encoding utf-16 for its Unicode Text."
)


def read_lines(path: Path, encoding: str, fix: str = _OTHER_ENCODING) -> Iterator[str]:
    """Yields each line with its line end, whichever kind that is."""
    count = 0
    try:
        with path.open(encoding=encoding, newline="") as file:
            for line in file:
                yield line if count else line.removeprefix("\ufeff")  # `--encoding utf-8` keeps the mark
                count += 1
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):  # bytes are decoded a block ahead of the lines
            count += error.object.count(b"\n", 0, error.start)
        name = encoding.upper().removesuffix("-SIG")
        raise TreadleError(f"{path}, line {count + 1}: This is not {name} text. {fix}") from None
    except LookupError:
        raise TreadleError(f"There is no encoding `{encoding}`. Give --encoding one like cp1252 or utf-16.") from None
    except OSError as error:
        raise TreadleError(f"{path}: {error.strerror}. Check the path, and that you may read the file.") from None
